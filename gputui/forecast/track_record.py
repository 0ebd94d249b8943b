"""How far to trust each source of a forecast here.

It goes back to recent moments at which jobs began to wait, asks each source as it would have been asked then, and holds
the answers against what happened. A job that still waits counts against the sources that had it start by now.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import exp, inf, log
from operator import mul
from typing import NamedTuple

from gputui.forecast.from_cluster import QueueAtStart
from gputui.forecast.like_jobs import LikeJobs, LikeWaits
from gputui.forecast.past import History, RecentJob
from gputui.forecast.rewind import Rewinder
from gputui.forecast.runs import Played, Player

_MOST_MOMENTS, _JOBS_AT_A_MOMENT, _RUNS, _BUDGET = 12, 4, 3, 300_000
_SETTLED = 0.75  # the moments lie as far back as this share of the waits take
# The weights before any trial, each from its least to its most. `_SOME` like jobs count half as much as very many.
_OF_LIMITS, _OF_LIKE_JOBS, _SOME = (0.1, 0.45), (0.35, 0.9), 4
_FIRMNESS, _PER_TRIAL = 10, 0.2  # of the weights before any trial, and of a trial, which is much like its neighbours
USUAL_ERROR, _USUAL_TRIALS = 0.6, 5
_STEPS = 6


class BySource(NamedTuple):
    """A number for each source: its weight, or the logarithm of the wait that it gives."""

    runs: float
    by_limits: float
    like_jobs: float

    def weighed(self, weights: "BySource") -> float:
        return sum(value * weight for value, weight in zip(self, weights))


_MIXES = [
    BySource(runs / _STEPS, limits / _STEPS, (_STEPS - runs - limits) / _STEPS)
    for runs in range(_STEPS + 1)
    for limits in range(_STEPS + 1 - runs)
]


def answers(played: Played, like: LikeWaits | None, slack: float) -> BySource | None:
    """Each source's wait, plus `slack` so that minutes make no large factor. The runs stand in for a silent one."""
    if (runs := played.median) == inf:
        return None
    waits = runs, played.by_limits if played.by_limits < inf else runs, like.left if like else runs
    return BySource(*(log(wait + slack) for wait in waits))


def believed_weights(said: BySource, like: LikeWaits | None, slack: float) -> BySource:
    """The weights before any trial, by how many jobs are like this one, and how far outside their waits it lies."""
    if not like:
        return BySource(1 - _OF_LIMITS[0], _OF_LIMITS[0], 0)
    known = like.weight / (like.weight + _SOME)
    limits = _part_way(_OF_LIMITS, known)
    planned = _part_way((said.runs, said.by_limits), limits)
    outside = max(0, log(like.low - like.age + slack) - planned, planned - log(like.high - like.age + slack))
    like_jobs = known * _part_way(_OF_LIKE_JOBS, 1 - exp(-2 * outside))
    return BySource((1 - like_jobs) * (1 - limits), (1 - like_jobs) * limits, like_jobs)


def _part_way(ends: tuple[float, float], share: float) -> float:
    return ends[0] + share * (ends[1] - ends[0])


class Trial(NamedTuple):
    """What the sources would have said of one job, and how long it then waited."""

    said: BySource
    waited: float  # as a logarithm too
    still_waits: bool = False

    def error(self, weights: BySource) -> float:
        beyond = self.waited - self.said.weighed(weights)
        return max(0, beyond) if self.still_waits else abs(beyond)


class TrackRecord:
    def __init__(self, trials: Iterable[Trial]) -> None:
        self._trials = list(trials)
        self._misfits = [sum(trial.error(mix) for trial in self._trials) for mix in _MIXES]

    def weights(self, believed: BySource) -> BySource:
        """The mean of all mixes of the sources, each counted by how well it would have done."""
        strangeness = [_FIRMNESS * sum((a - b) ** 2 for a, b in zip(mix, believed)) for mix in _MIXES]
        untried = _mean_mix(strangeness)
        tried = _mean_mix([odd + _PER_TRIAL * misfit for odd, misfit in zip(strangeness, self._misfits)])
        # Only what the trials change is added, since a mean of mixes never lies at an edge.
        runs, limits, like_jobs = (max(0, own + after - before) for own, before, after in zip(believed, untried, tried))
        total = runs + limits + like_jobs
        return BySource(runs / total, limits / total, like_jobs / total)

    def error(self, weights: BySource) -> float:
        """By how much the logarithm of such a mix has been off here, on average."""
        ended = [trial for trial in self._trials if not trial.still_waits]
        errors = sum(trial.error(weights) for trial in ended)
        return (errors + _USUAL_TRIALS * USUAL_ERROR) / (len(ended) + _USUAL_TRIALS)


def _mean_mix(penalties: Sequence[float]) -> list[float]:
    least = min(penalties)
    odds = [exp(least - penalty) for penalty in penalties]
    return [sum(map(mul, odds, weights)) / sum(odds) for weights in zip(*_MIXES)]


def trials(
    present: QueueAtStart, history: History, jobs: Sequence[RecentJob], like_jobs: LikeJobs, player: Player
) -> Iterator[Trial]:
    """The latest first, for as long as the work allows."""
    now, slack, began = present.cluster.now, like_jobs.slack, player.work
    # Of the very latest jobs only the short waits are known, which would flatter whichever source says least.
    waits = sorted(min(job.start, now) - job.eligible for job in like_jobs.waited) or [0]
    until = min(history.whole_until, now - waits[int(_SETTLED * len(waits))])
    untried = [job for job in like_jobs.waited if history.whole_since <= job.eligible <= until]
    if not untried:
        return
    rewinder = Rewinder(present, jobs)
    for _ in range(_MOST_MOMENTS):
        if not untried or player.work - began > _BUDGET:
            return
        moment = untried[-1].eligible
        tried = {job.id: job for job in [job for job in untried if job.start > moment][-_JOBS_AT_A_MOMENT:]}
        untried = [job for job in untried if job.id not in tried]
        asked = [rewinder.job_at(job, moment) for job in tried.values()]
        found = player.play(rewinder.queue_at(moment, tried), asked, _BUDGET / 2, are_queued=True, most_runs=_RUNS)
        for job, as_asked, played in zip(tried.values(), asked, found):
            if said := answers(played, like_jobs.waits(as_asked, moment), slack):
                yield Trial(said, log(min(job.start, now) - moment + slack), job.start == inf)
