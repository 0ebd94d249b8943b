from gputui.ui.controls import entitle as entitle  # FORWARD
from gputui.ui.controls import set_height as set_height  # FORWARD
