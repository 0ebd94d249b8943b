from gputui.syntax.script import is_batch_script as is_batch_script  # FORWARD
from gputui.syntax.script import is_shell as is_shell  # FORWARD
from gputui.syntax.script import shebang_at as shebang_at  # FORWARD
