from gputui.lint.environment import Environment as Environment  # FORWARD
