from gputui.flow.shells import is_kept as is_kept  # FORWARD
from gputui.flow.shells import kept_notice as kept_notice  # FORWARD
