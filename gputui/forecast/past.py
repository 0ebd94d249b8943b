"""The site's recent jobs: those that the accounting lists, brought up to date from the queue."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf
from operator import attrgetter
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.run_times import AccountedJob, Tally
from gputui.model.job import Job, JobId, JobNeeds
from gputui.model.reasons import Reason, reason_in

NOT_THE_JOBS_DOING = ("CANCELLED by 0", "NODE_FAIL", "PREEMPTED", "REQUEUED", "BOOT_FAIL")


class RecentJob(NamedTuple):
    """A job that waits, runs or has ended. Its moments are in epoch seconds, and inf where they are still to come."""

    id: JobId
    owner: str
    needs: JobNeeds
    eligible: float
    start: float
    end: float
    state: str = ""
    submitted: float = 0
    nodes: tuple[str, ...] = ()  # known only while it runs


class History(NamedTuple):
    """All that is kept of the accounting."""

    tallies: Mapping[str, Tally]  # how long jobs ran, by a digest of the owner's name
    span: float  # the seconds that the tallies cover
    jobs: tuple[RecentJob, ...] = ()  # that have started
    whole_since: float = inf  # of those that ended before, only some are kept

    @property
    def begins(self) -> float:
        """Of the jobs that ended before, none is kept."""
        return min((job.end for job in self.jobs), default=inf)

    @property
    def whole_until(self) -> float:
        """A cached history lacks the jobs that have come and gone since."""
        return max((job.end if job.end < inf else job.start for job in self.jobs), default=-inf)


def accounted(jobs: Iterable[RecentJob], now: float, since: float) -> Iterator[AccountedJob]:
    """How much of its limit each job had used by `now`, in a history that begins at `since`."""
    for job in jobs:
        if (limit := job.needs.time_limit) < inf:
            yield AccountedJob(
                job.owner,
                share=(min(job.end, now) - job.start) / limit,
                ended=job.end < inf and job.state not in NOT_THE_JOBS_DOING,
                array=job.id.without_task if job.id.in_array else "",
                seen_from=max(0, since - job.start) / limit,
                time_limit=limit,
                nodes=job.needs.nodes,
            )


def recent_jobs(cluster: Cluster, history: History) -> list[RecentJob]:
    """The jobs in the order in which they became eligible. The queue knows more of a job than the accounting does."""
    until = history.whole_until
    found = {job.id: job if job.end < inf else job._replace(end=until) for job in history.jobs}
    for row in cluster.jobs:
        if row.eligible and row.eligible <= cluster.now and (_competes(row) if row.pending else row.start):
            start, nodes = (inf, ()) if row.pending else (row.start or inf, row.nodes)
            found[row.id] = RecentJob(row.id, row.owner, row.needs, row.eligible, start, inf, nodes=nodes)
    return sorted(found.values(), key=attrgetter("eligible", "start"))


def _competes(row: Job) -> bool:
    """Whether a pending job waits for its turn, and not for a person, another job or its own array."""
    reason = reason_in(row.reason, row.partition)
    return reason.is_foreseeable and reason not in (Reason.DEPENDENCY, Reason.BEGIN_TIME, Reason.ARRAY_THROTTLE)


def firsts_of_bursts(jobs: Iterable[RecentJob], gap: float) -> list[RecentJob]:
    """Leaves out each job that follows one just like it within `gap` seconds, since it waits for that one."""
    firsts, latest = [], dict[tuple[object, ...], float]()
    for job in jobs:
        burst = job.owner, job.needs.partition, job.needs.cpus, job.needs.time_limit
        if job.eligible - latest.get(burst, -inf) > gap:
            firsts.append(job)
        latest[burst] = job.eligible
    return firsts
