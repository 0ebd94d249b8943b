"""Makes one wait and its range of what the sources say. It works on logarithms, since waits are off by factors."""

from math import exp, hypot, inf, log, sqrt
from statistics import quantiles

from gputui.forecast.like_jobs import LikeWaits
from gputui.forecast.runs import Played
from gputui.forecast.track_record import USUAL_ERROR, BySource, TrackRecord, answers, believed_weights
from gputui.forecast.wait import Basis, Wait

_MANY_RUNS = 20
# What goes into half the range's width, besides the spread of the runs.
_OF_PAST_ERRORS, _OF_DISAGREEMENT, _OF_LIKE_JOBS = 0.4, 1.4, 1.7
_WITHOUT_HISTORY, _OF_A_PART, _OF_ONE_RUN = 0.45, 0.4, 0.6
_OVERTAKING = 0.5  # by jobs that are yet to come, which only ever lengthens a wait
_FAR_APART, _WIDE_DISAGREEMENT = log(6), 0.9


def from_runs(played: Played, basis: Basis, interval: float, *, is_bounded: bool = False) -> Wait | None:
    """The wait by the runs alone. Only what comes after the earliest start is a matter of doubt."""
    later = played._replace(runs=tuple(max(0, wait - played.earliest) for wait in played.runs))
    slack = max(1, interval)
    if not (said := answers(later, None, slack)):
        return None
    runs = [log(wait + slack) for wait in later.runs if wait < inf]
    low, high = _range(said.runs, runs, hypot(_OF_PAST_ERRORS * USUAL_ERROR, _unseen(basis, len(runs))))
    if len(runs) >= _MANY_RUNS:  # no wait lies below all of them
        low, high = max(low, min(runs)), min(high, max(runs) if is_bounded else inf)
    likely, low, high = (round(played.earliest + exp(value)) for value in (said.runs, low, high))
    return Wait(likely, low, high, basis, played.nodes, played.runs)


def from_all(
    played: Played, like: LikeWaits | None, record: TrackRecord, basis: Basis, interval: float, slack: float
) -> Wait | None:
    """The wait by the runs, the plan by limits and the like jobs, each as far as it is trusted here."""
    if not played.runs:
        return _from_like_jobs(like, basis)
    if not (said := answers(played, like, slack)):
        return None
    weights = record.weights(believed_weights(said, like, slack))
    likely = said.weighed(weights)
    runs = [said._replace(runs=log(wait + slack)).weighed(weights) if wait < inf else inf for wait in played.runs]
    started = [run for run in runs if run < inf]
    disagreement = sqrt(BySource(*((one - likely) ** 2 for one in said)).weighed(weights))
    doubt = hypot(
        _OF_PAST_ERRORS * record.error(weights),
        _OF_DISAGREEMENT * disagreement,
        _OF_LIKE_JOBS * weights.like_jobs * log((like.high + slack) / (like.low + slack)) / 2 if like else 0,
        weights.runs * _unseen(basis, len(started)),
    )
    low, high = _range(likely, started, doubt, _OVERTAKING)

    def seconds(value: float) -> float:
        return max(0, exp(value) - slack)

    is_disputed = bool(like and like.are_many) and abs(said.runs - said.like_jobs) > _FAR_APART
    if is_disputed:  # either may be right
        low, high = min(low, said.runs, said.like_jobs), max(high, said.runs, said.like_jobs)
    is_hard_to_tell = is_disputed or disagreement > _WIDE_DISAGREEMENT
    basis = basis._replace(by_the_queue=seconds(said.runs) if is_disputed else None)
    likely, low, high = (round(seconds(value) + max(1, interval)) for value in (likely, low, high))
    return Wait(likely, low, high, basis, played.nodes, tuple(map(seconds, runs)), is_hard_to_tell)


def _from_like_jobs(like: LikeWaits | None, basis: Basis) -> Wait | None:
    """Where no run finished, what is known is how long like jobs waited."""
    if not (like and like.are_many):
        return None
    low, high = min(like.low - like.age, like.left / 2), max(like.high - like.age, like.left * 2)
    return Wait(round(like.left), round(low), round(high), basis, samples=(like.left,), is_hard_to_tell=True)


def _unseen(basis: Basis, runs: int) -> float:
    """How far a wait strays for what the runs did not have."""
    is_a_part = basis.is_sampled or not basis.whole_queue
    return hypot(0 if basis.has_history else _WITHOUT_HISTORY, _OF_A_PART if is_a_part else 0, _OF_ONE_RUN / sqrt(runs))


def _range(likely: float, runs: list[float], doubt: float, upwards: float = 0) -> tuple[float, float]:
    """The runs' 10th to 90th percentile, widened by the doubt."""
    low, *_, high = quantiles(runs, n=10, method="inclusive") if len(runs) > 1 else (likely, likely)
    return likely - hypot(likely - low, doubt), likely + hypot(high - likely, doubt, upwards)
