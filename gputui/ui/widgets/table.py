from gputui.ui.controls import Column as Column  # FORWARD
from gputui.ui.controls import Table as Table  # FORWARD
from gputui.ui.controls import width_of as width_of  # FORWARD
