from gputui.verdict.allocation import submitted_totals as submitted_totals  # FORWARD
from gputui.verdict.allocation import totals_of as totals_of  # FORWARD
from gputui.verdict.allocation import totals_on as totals_on  # FORWARD
