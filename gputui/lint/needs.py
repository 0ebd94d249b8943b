from gputui.lint.environment import MissingPrerequisite as MissingPrerequisite  # FORWARD
from gputui.lint.environment import Prerequisite as Prerequisite  # FORWARD
from gputui.lint.environment import missing_findings as missing_findings  # FORWARD

Need = Prerequisite  # FORWARD
Absent = MissingPrerequisite  # FORWARD
missing = missing_findings  # FORWARD
