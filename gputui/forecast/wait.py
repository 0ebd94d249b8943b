"""When a request, or a job in the queue, will start. The simulator is loaded only once something waits."""

from bisect import bisect_left
from collections.abc import Sequence

from gputui.cluster.state import Cluster, remembered
from gputui.forecast import inputs
from gputui.forecast.result import NO_WAIT, Basis, Wait, rough
from gputui.model.cluster import Job
from gputui.syntax.tasks import read_tasks
from gputui.verdict.result import Verdict

__all__ = ["NO_WAIT", "Basis", "Wait", "rough", "wait_for", "wait_of_job", "waits_for"]


def wait_for(cluster: Cluster, verdict: Verdict, effort: float = 1) -> Wait | None:
    (wait,) = waits_for(cluster, [verdict], effort)
    return wait


def waits_for(cluster: Cluster, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:
    """For each as if it alone were submitted, in the same runs. None where a person decides, or too much is hidden."""
    waits = [NO_WAIT if verdict.outcome == "starts" else None for verdict in verdicts]
    waiting = [at for at, verdict in enumerate(verdicts) if verdict.outcome == "waits"]
    if not waiting or cluster.queue_is_hidden:
        return waits
    from gputui.forecast.asking import job_of
    from gputui.forecast.present import present_of

    jobs = {at: job for at in waiting if (job := job_of(cluster, present_of(cluster), verdicts[at]))}
    if jobs:
        distinct = tuple(dict.fromkeys(jobs.values()))
        replaced = frozenset(verdicts[at].queued_as for at in jobs)
        found = dict(zip(distinct, _of_requests(cluster, distinct, replaced, effort)))
        for at, job in jobs.items():
            waits[at] = found[job]
    return waits


def wait_of_job(cluster: Cluster, job: Job, effort: float = 1, task: int | None = None) -> Wait | None:
    """Of one of this user's jobs; for an array's row, that of `task` or else of its next one."""
    if not job.pending:
        return NO_WAIT
    if cluster.queue_is_hidden:
        return None
    tasks = read_tasks(job.id)
    before = sum(bisect_left(span, task) for span in tasks.ranges) if tasks and task is not None else 0
    return _of_my_jobs(cluster, effort, (job.id, before) if before else None).get(job.id)


@remembered
def _of_requests(
    cluster: Cluster, requests: tuple[inputs.Job, ...], replaced: frozenset[str], effort: float
) -> list[Wait | None]:
    from gputui.forecast.estimate import forecast
    from gputui.forecast.present import present_of

    present = present_of(cluster)
    gone = [present.waiting[job_id] for job_id in replaced if job_id in present.waiting]
    queue = present.queue._replace(jobs=tuple(job for job in present.queue.jobs if job not in gone))
    return forecast(queue, cluster.history(), requests, effort=effort)


@remembered
def _of_my_jobs(cluster: Cluster, effort: float, later_task: tuple[str, int] | None) -> dict[str, Wait | None]:
    """All in the same runs, so that they cost no more than one. `later_task`: a row, and its `tasks_before`."""
    from gputui.forecast.estimate import forecast
    from gputui.forecast.present import present_of

    present = present_of(cluster)
    mine: dict[str, inputs.Job] = {
        job.id: present.waiting[job.id] for job in cluster.my_jobs if job.id in present.waiting
    }
    if not mine:
        return {}
    own = set(map(id, mine.values()))
    queue = present.queue._replace(jobs=tuple(job for job in present.queue.jobs if id(job) not in own))
    if later_task and (row := mine.get(later_task[0])):
        mine[later_task[0]] = row._replace(tasks_before=min(later_task[1], row.tasks - 1))
    return dict(zip(mine, forecast(queue, cluster.history(), list(mine.values()), are_queued=True, effort=effort)))
