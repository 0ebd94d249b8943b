from gputui.flow.follow import JobView as JobView  # FORWARD
