from gputui.lint.body.prerequisites import modules_of as modules_of  # FORWARD
from gputui.lint.body.prerequisites import paths_of as paths_of  # FORWARD
from gputui.lint.body.prerequisites import prerequisites_of as prerequisites_of  # FORWARD

needs_of = prerequisites_of  # FORWARD
