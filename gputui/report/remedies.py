from collections.abc import Callable

from gputui.jobs.diagnosis import TROUBLES
from gputui.jobs.logs.details import Details
from gputui.jobs.logs.diagnosis import Diagnosis, Trouble


def _advice(trouble: Trouble) -> Callable[[Details], str]:
    return lambda details: Diagnosis(trouble, details=details).advice


REMEDIES = {key: _advice(trouble) for key, trouble in TROUBLES.items()}  # INTERIM: use Diagnosis.advice
