from gputui.scripts.vendors import monitor_log as monitor_log  # FORWARD
