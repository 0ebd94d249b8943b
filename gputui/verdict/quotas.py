from gputui.model.job import Tres
from gputui.verdict.limits import JOBS as JOBS  # FORWARD
from gputui.verdict.limits import Quota as Quota  # FORWARD
from gputui.verdict.limits import jobs_allowed as jobs_allowed  # FORWARD
from gputui.verdict.limits import quotas_of as quotas_of  # FORWARD

Amounts = Tres  # FORWARD
