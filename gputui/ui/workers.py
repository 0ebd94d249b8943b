from gputui.ui.runtime import off_thread as off_thread  # FORWARD
