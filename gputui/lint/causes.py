from gputui.verdict.result import Cause

finding_of = Cause.as_finding  # INTERIM: use cause.as_finding()
