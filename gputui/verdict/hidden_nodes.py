from gputui.verdict.eligible import allowing_for_hidden as allowing_for_hidden  # FORWARD
from gputui.verdict.eligible import may_use_hidden as may_use_hidden  # FORWARD
