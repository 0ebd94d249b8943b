from gputui.lint.linter import body_of as body_of  # FORWARD
from gputui.lint.linter import code_of as code_of  # FORWARD
