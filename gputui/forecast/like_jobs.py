"""How long jobs like a given one have waited here. One that still waits counts for as long as it has so far."""

from collections.abc import Sequence
from functools import cache, partial
from math import exp, inf, log
from statistics import median
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.forecast.from_cluster import QueueAtStart
from gputui.forecast.inputs import CPUS, GPUS, SimJob, SimRequest
from gputui.forecast.past import RecentJob, firsts_of_bursts
from gputui.forecast.wait import between, rough

_MOST_JOBS = 2_000
_LEAST_LIKENESS = 0.01
_OTHER_PARTITION, _OTHER_QOS, _OTHER_OWNER = 0.4, 0.3, 0.5
_DAY = 86400
_FADES_IN = 4 * _DAY
_QUANTILES = (0.1, 0.5, 0.9)
_MOST_SLACK, _SLACK_OF_A_LIMIT = 900, 1 / 12


class LikeWaits(NamedTuple):
    """The waits of like jobs, from when they became eligible. Four in five lie between `low` and `high`."""

    low: float
    median: float
    high: float
    weight: float  # as a number of jobs that are just like it, and recent
    number: float  # how many jobs of equal weight would tell as much
    since: float  # seconds ago
    is_open_ended: bool = False  # so many still wait that `high` is only the least
    age: float = 0  # how long the job in question has waited; they all waited longer

    def __str__(self) -> str:
        when = "this week" if self.since > 2 * _DAY else f"in the last {rough(self.since)}"
        return f"jobs like it waited {between(self.low, self.high)}{' or more' if self.is_open_ended else ''} {when}"

    @property
    def left(self) -> float:
        return self.median - self.age

    @property
    def are_many(self) -> bool:
        return self.weight >= 1 and self.number >= 3


class _Seen(NamedTuple):
    wait: float
    still_waits: bool
    weight: float


class _Shape(NamedTuple):
    """What a job asks for, as far as it tells how long the job waits."""

    nodes: NodeSet
    partitions: frozenset[str]
    qos: str
    has_gpus: bool
    log_size: float
    log_limit: float


def _shape(requests: Sequence[SimRequest]) -> _Shape | None:
    nodes = union(request.nodes for request in requests)
    if not nodes:
        return None
    first = requests[0]
    amounts = dict(first.per_node)
    size = max(1, first.node_count * (amounts.get(GPUS) or amounts.get(CPUS, 1)))
    partitions, limit = frozenset(request.partition for request in requests), min(max(60, first.time_limit), 1e7)
    return _Shape(nodes, partitions, first.qos, bool(amounts.get(GPUS)), log(size), log(limit))


def _likeness(one: _Shape, other: _Shape | None) -> float:
    if not other or one.has_gpus != other.has_gpus:
        return 0
    # By the share of the other's nodes, so that asking for more nodes loses no like job, and cannot look slower for it.
    likeness = (one.nodes & other.nodes).bit_count() / other.nodes.bit_count()
    likeness *= exp(-2 * abs(one.log_size - other.log_size) - abs(one.log_limit - other.log_limit))
    likeness *= _OTHER_PARTITION if one.partitions.isdisjoint(other.partitions) else 1
    return likeness * (1 if one.qos == other.qos else _OTHER_QOS)


class LikeJobs:
    """Finds the recent jobs that are like a given one, among those that had to wait."""

    def __init__(self, present: QueueAtStart, jobs: Sequence[RecentJob], since: float) -> None:
        """Of the jobs that started before `since`, those that ended soon are missing, so none of them counts."""
        limits = [job.needs.time_limit for some in (jobs, present.sample.jobs) for job in some]
        # A time that is too short to matter here: a quarter of an hour, or less where jobs are short.
        self.slack = min(_MOST_SLACK, _SLACK_OF_A_LIMIT * median(limits or [inf]))
        self._since, self._least_wait = since, self.slack / 3
        firsts = firsts_of_bursts(jobs, 2 * self.slack)
        waited = [job for job in firsts if job.start > max(since, job.eligible + self._least_wait)]
        self.waited = waited[:: 1 + len(waited) // _MOST_JOBS]
        shape_of = cache(lambda needs: _shape(list(present.plain_requests(needs).values())))
        self._shapes = [shape_of(job.needs) for job in self.waited]

    def waits(self, asked: SimJob, now: float) -> LikeWaits | None:
        """Of those that waited longer than this job has, as far as that was known at `now`."""
        if not (shape := _shape(asked.requests)):
            return None
        likeness_to, seen, age = cache(partial(_likeness, shape)), list[_Seen](), max(0, -asked.eligible)
        for job, other in zip(self.waited, self._shapes):
            wait = min(job.start, now) - job.eligible
            if job.start > now and job.eligible < self._since:  # those that came with it and have left are not known
                continue
            if wait > max(age + 1, self._least_wait) and (likeness := likeness_to(other)) > _LEAST_LIKENESS:
                recency = exp(max(-20, (job.eligible - now) / _FADES_IN))
                weight = likeness * recency * (1 if job.owner == asked.owner else _OTHER_OWNER)
                seen.append(_Seen(wait, job.start > now, weight))
        if all(one.still_waits for one in seen):
            return None
        found, weight = _quantiles(seen), sum(one.weight for one in seen)
        low, middle, high, *_ = *found, *[max(one.wait for one in seen)] * len(_QUANTILES)
        number = weight**2 / sum(one.weight**2 for one in seen)
        return LikeWaits(low, middle, high, weight, number, now - self._since, len(found) < len(_QUANTILES), age)


def _quantiles(seen: list[_Seen]) -> list[float]:
    """Kaplan and Meier's estimate, as far as it reaches: a job that still waits hands its weight to longer waits."""
    found, waiting, left = list[float](), 1.0, sum(one.weight for one in seen)
    for one in sorted(seen):
        waiting *= 1 if one.still_waits else 1 - one.weight / max(one.weight, left)
        left -= one.weight
        found += [one.wait for share in _QUANTILES[len(found) :] if share <= 1 - waiting]
    return found
