from gputui.lint.body.job import JobBody as JobBody  # FORWARD

Body = JobBody  # FORWARD
