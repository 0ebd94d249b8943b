from gputui.syntax.script import with_line_edits as with_line_edits  # FORWARD
from gputui.syntax.script import with_options as with_options  # FORWARD

edited = with_line_edits  # FORWARD
