from gputui.ui.runtime import ExitAction as ExitAction  # FORWARD
