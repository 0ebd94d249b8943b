from collections.abc import Sequence

from gputui.cluster.state import Cluster, remembered
from gputui.forecast import estimate
from gputui.forecast.result import Wait
from gputui.model.job import Job
from gputui.verdict.result import Verdict


def wait_for(cluster: Cluster, verdict: Verdict, effort: float = 1) -> Wait | None:  # INTERIM: reading.waits_for
    return waits_for(cluster, [verdict], effort)[0]


@remembered
def _forecaster(cluster: Cluster) -> estimate.Forecaster:
    return estimate.Forecaster(cluster, cluster.history())


def waits_for(cluster: Cluster, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:  # INTERIM
    is_needed = any(verdict.outcome == "waits" for verdict in verdicts) and not cluster.queue_is_hidden
    return (_forecaster(cluster) if is_needed else estimate.Forecaster(cluster, None)).waits_for(verdicts, effort)


def wait_of_job(cluster: Cluster, job: Job, task: int | None = None) -> Wait | None:  # INTERIM: reading.wait_of_job
    is_needed = job.pending and not cluster.queue_is_hidden
    return (_forecaster(cluster) if is_needed else estimate.Forecaster(cluster, None)).wait_of_job(job, task)
