from gputui.syntax.arguments import argv_of as argv_of  # FORWARD
from gputui.syntax.arguments import option_words as option_words  # FORWARD
from gputui.syntax.arguments import wrapped as wrapped  # FORWARD
