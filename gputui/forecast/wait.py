"""A forecast's result, and how to ask for one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from gputui.cluster.nodeset import NodeSet
from gputui.model.format import count
from gputui.verdict.result import Verdict

_MINUTE, _HOUR, _DAY = 60, 3600, 86400


class Basis(NamedTuple):
    """What a forecast rests on."""

    jobs_ahead: int = 0  # that want some of the same nodes; each task of an array counts
    used_share: float = 0  # of their limit, by the jobs here
    past_jobs: int = 0  # that this was learned from; with 0 it is assumed
    whole_queue: bool = True  # a snapshot of format 1 has only the jobs that Slurm had planned
    is_sampled: bool = False  # of a very large cluster only a part is simulated

    def __str__(self) -> str:
        ahead = f"{count(self.jobs_ahead, 'job')} ahead" if self.jobs_ahead else "no earlier job wants its nodes"
        if self.is_sampled:
            ahead += ", going by a sample of this large cluster"
        if not self.whole_queue:
            ahead += " in Slurm's plan, which is all that this snapshot has of the queue"
        if self.past_jobs:
            return f"{ahead}; jobs here use {self.used_share:.0%} of their limit"
        return f"{ahead}; with no history to go by, jobs are taken to use {self.used_share:.0%} of their limit"


class Wait(NamedTuple):
    """A forecast, in seconds from now. `likely` is the median, and four waits in five fall between `low` and `high`."""

    likely: int
    low: int
    high: int
    basis: Basis = Basis()
    nodes: NodeSet = 0  # where it most often lands
    samples: tuple[float, ...] = ()  # the wait in each run; inf where it did not start

    @property
    def brief(self) -> str:
        """Such as "~3 h"."""
        return f"~{rough(self.likely)}" if self.high else "now"

    @property
    def about(self) -> str:
        """Such as "about 3 h (1 to 9 h)"."""
        if not self.high:
            return "now"
        if rough(self.low) == rough(self.high):
            return f"about {rough(self.likely)}"
        (number, low_unit), (_, high_unit) = _rounded(self.low), _rounded(self.high)
        low = number if low_unit == high_unit else rough(self.low)
        return f"about {rough(self.likely)} ({low} to {rough(self.high)})"

    @property
    def explanation(self) -> str:
        return str(self.basis) if self.high else "there is room for it now"

    def as_json(self) -> dict[str, object]:
        return {"likely": self.likely, "low": self.low, "high": self.high, "basis": self.explanation}


NO_WAIT = Wait(0, 0, 0)


class Forecast(Protocol):
    """Gives the wait of each request, if it alone were submitted. `effort` scales the work that it may take."""

    def __call__(self, verdicts: Sequence[Verdict], effort: float = 1, /) -> list[Wait | None]: ...


Pause = Callable[[], None]  # long loops call it often, so that the screen can hold them up for a key press


def no_pause() -> None:
    pass


def rough(seconds: float) -> str:
    """Words a duration no finer than a forecast can be."""
    number, unit = _rounded(seconds)
    return f"{number} {unit}"


def _rounded(seconds: float) -> tuple[int, str]:
    if seconds < 55:
        return 10 * max(1, round(seconds / 10)), "s"
    if seconds < 15 * _MINUTE:
        return round(seconds / _MINUTE), "min"
    if seconds < 95 * _MINUTE:
        minutes = 5 * round(seconds / _MINUTE / 5)
        return (1, "h") if 55 < minutes < 70 else (minutes, "min")
    if seconds < 40 * _HOUR:
        return round(seconds / _HOUR), "h"
    return round(seconds / _DAY), "days"
