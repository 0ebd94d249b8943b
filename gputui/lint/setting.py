from gputui.lint.environment import JobContext as JobContext  # FORWARD

JobSetting = JobContext  # FORWARD
