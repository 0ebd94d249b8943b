from gputui.suggest.porting.foreign import is_foreign as is_foreign  # FORWARD
from gputui.suggest.porting.foreign import pointer_to_port as pointer_to_port  # FORWARD
