from gputui.ui.state import Store as Store  # FORWARD
