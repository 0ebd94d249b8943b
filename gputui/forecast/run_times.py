"""How much of their time limit jobs really use: here, by user, and by a user's kind of job.

The limit is cut into slices, and for each we count the jobs that entered it and those that ended in it. So a job that
still runs counts for as far as it has come, and a young history does not mistake the first to end for the rule.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from gputui.model.choices import EDITOR_NAME, KEPT_NAME

# The first slices are thin, since many jobs fail at once. A job that outlasts them all ends at its limit.
EDGES = (0.0, 0.01, 0.03, 0.06, *(tenth / 10 for tenth in range(1, 10)), 0.99)
# Where nothing is known: a fifth of the jobs fail at once, a tenth run out of time, and half use under 30%.
_PRIOR_SURVIVAL = (1.0, 0.88, 0.8, 0.75, 0.69, 0.58, 0.49, 0.41, 0.34, 0.28, 0.23, 0.18, 0.14, 0.1)
# How many jobs it takes to count as much as what was believed before them.
_PRIOR_JOBS = 10
_PACE_JOBS = 8
_SHAPE_JOBS = 20
_KIND_JOBS = 4
_SHELLS = ("interactive", "bash", "zsh", "tcsh", "fish", KEPT_NAME)
OTHERS = ""  # in a snapshot's history, all who have no job in the queue


class Tally(NamedTuple):
    """For each slice of the time limit, how many jobs entered it, and how many ended in it."""

    entered: tuple[float, ...]
    ended: tuple[float, ...]


class AccountedJob(NamedTuple):
    owner: str
    share: float  # of its time limit, so far
    ended: bool
    array: str = ""  # its id, if the job is a task of one
    seen_from: float = 0  # the share that it had used when the history begins
    time_limit: float = 0
    nodes: int = 0


def is_session(job_name: str) -> bool:
    """Whether a job's name is that of a notebook, an editor or a shell, which does not end by itself."""
    return job_name in _SHELLS or any(word in job_name.lower() for word in ("notebook", "jupyter", EDITOR_NAME))


def digest(owner: str) -> str:
    """A user's stand-in in a history. A list of users would undo it, so it is sealed or relabelled to be stored."""
    from hashlib import blake2s  # it loads OpenSSL

    return blake2s(owner.encode(errors="replace"), digest_size=4).hexdigest()


def merged(tallies: Collection[Tally]) -> Tally:
    entered = tuple(map(sum, zip(*(tally.entered for tally in tallies))))
    return Tally(entered, tuple(map(sum, zip(*(tally.ended for tally in tallies)))))


def tallies_of(jobs: Iterable[AccountedJob]) -> dict[str, Tally]:
    """The run times, by a digest of the owner's name."""
    by_owner: dict[str, list[AccountedJob]] = {}
    for job in jobs:
        by_owner.setdefault(job.owner, []).append(job)
    return {digest(owner): _tally(own) for owner, own in by_owner.items()}


def _tally(jobs: list[AccountedJob]) -> Tally:
    entered, ended = [0.0] * (len(EDGES) - 1), [0.0] * (len(EDGES) - 1)
    tasks = Counter(job.array for job in jobs)
    for job in jobs:
        weight = 1 / tasks[job.array] if job.array else 1  # an array's tasks are alike, and tell no more than one
        last = bisect_right(EDGES, job.share) - 1
        # Of those that began before the history, it has only the long ones, so their beginning must not count.
        first = bisect_right(EDGES, job.seen_from) if job.seen_from else 0
        for passed in range(first, last):
            entered[passed] += weight
        if first <= last < len(ended):
            crossed = (job.share - EDGES[last]) / (EDGES[last + 1] - EDGES[last])
            entered[last] += weight if job.ended else weight * crossed
            ended[last] += weight if job.ended else 0
    return Tally(tuple(entered), tuple(ended))


class RunTimeDistribution:
    """A distribution of the share of its limit that a job uses."""

    def __init__(self, chances: Iterable[float]) -> None:
        """`chances` has, for each slice, the chance that a job which enters it ends there."""
        self.chances = tuple(chances)
        survival = list(accumulate(self.chances, lambda alive, chance: alive * (1 - chance), initial=1.0))
        self._ended_by = [1 - alive for alive in survival]
        self.mean = sum((b - a) * (x + y) / 2 for (a, b), (x, y) in zip(pairwise(EDGES), pairwise(survival)))

    def share(self, luck: float, used: float = 0) -> float:
        """The share that a job uses: the quantile `luck` among the jobs that get further than `used`."""
        ended_by = self._ended_by
        if used >= EDGES[-1]:
            return 1
        if used > 0:
            at = bisect_right(EDGES, used) - 1
            gone = ended_by[at] + (ended_by[at + 1] - ended_by[at]) * (used - EDGES[at]) / (EDGES[at + 1] - EDGES[at])
            luck = gone + luck * (1 - gone)
        if luck >= ended_by[-1]:
            return 1
        at = bisect_right(ended_by, luck) - 1
        return EDGES[at] + (EDGES[at + 1] - EDGES[at]) * (luck - ended_by[at]) / (ended_by[at + 1] - ended_by[at])


PRIOR = RunTimeDistribution(1 - after / before for before, after in pairwise(_PRIOR_SURVIVAL))


class RunTimes:
    """The distributions of a site, its users and their kinds of job. With few jobs, each leans on the one before."""

    def __init__(self, tallies: Mapping[str, Tally], recent: Iterable[AccountedJob] = ()) -> None:
        self._tallies, self._of_kind = tallies, dict[tuple[str, float, int], list[AccountedJob]]()
        for job in recent:
            self._of_kind.setdefault((job.owner, job.time_limit, job.nodes), []).append(job)
        self.of_kind = cache(self._learn_kind)
        self._by_owner: dict[str, RunTimeDistribution] = {}
        self.site = PRIOR
        # Where accounting shows only this user's jobs, they speak for no others.
        self.are_learned = len(tallies) > 1 or OTHERS in tallies
        if self.are_learned:
            self.site = _learned(PRIOR, merged(tallies.values()), _PRIOR_JOBS, _PRIOR_JOBS)

    def of(self, owner: str) -> RunTimeDistribution:
        if owner not in self._by_owner:
            tally = self._tallies.get(digest(owner))
            self._by_owner[owner] = _learned(self.site, tally, _PACE_JOBS, _SHAPE_JOBS) if tally else self.site
        return self._by_owner[owner]

    def _learn_kind(self, owner: str, time_limit: float, nodes: int) -> RunTimeDistribution:
        """A user's jobs with the same limit and number of nodes are mostly the same work."""
        jobs = self._of_kind.get((owner, time_limit, nodes))
        return _learned(self.of(owner), _tally(jobs), _KIND_JOBS, _KIND_JOBS) if jobs else self.of(owner)


def _learned(belief: RunTimeDistribution, tally: Tally, pace_jobs: float, shape_jobs: float) -> RunTimeDistribution:
    """Corrects a belief by past jobs. A few tell whether jobs end sooner or later; it takes many to tell just where."""
    expected = sum(chance * entered for chance, entered in zip(belief.chances, tally.entered))
    pace = (sum(tally.ended) + pace_jobs) / (expected + pace_jobs)
    return RunTimeDistribution(
        (ended + shape_jobs * (1 - (1 - chance) ** pace)) / (entered + shape_jobs)
        for chance, entered, ended in zip(belief.chances, tally.entered, tally.ended)
    )
