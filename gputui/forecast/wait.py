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
    has_history: bool = True  # of how long jobs run
    whole_queue: bool = True  # a snapshot of format 1 has only the jobs that Slurm had planned
    is_sampled: bool = False  # of a very large cluster only a part is simulated
    like_jobs: str = ""  # how long they waited, in words
    by_the_queue: float | None = None  # the wait in the simulations, where it is far from theirs

    def __str__(self) -> str:
        ahead = f"{count(self.jobs_ahead, 'job')} ahead" if self.jobs_ahead else "no earlier job wants its nodes"
        if self.is_sampled:
            ahead += ", going by a sample of this large cluster"
        if not self.whole_queue:
            ahead += " in Slurm's plan, which is all that this snapshot has of the queue"
        if self.like_jobs:
            joint = ";" if self.by_the_queue is None else f", so {rough(self.by_the_queue)}; but"
            ahead += f"{joint} {self.like_jobs}"
        return ahead if self.has_history else f"{ahead}; with no history to go by, run times are assumed"


class Wait(NamedTuple):
    """A forecast, in seconds from now. `likely` is the median, and four waits in five fall between `low` and `high`."""

    likely: int
    low: int
    high: int
    basis: Basis = Basis()
    nodes: NodeSet = 0  # where it most often lands
    samples: tuple[float, ...] = ()  # the wait by each run, with the other sources; inf where it did not start
    is_hard_to_tell: bool = False  # the sources are far apart, so that only the range says much

    @property
    def brief(self) -> str:
        """Such as "~3 h", or "~3 h?" where it is hard to tell."""
        return f"~{rough(self.likely)}{'?' if self.is_hard_to_tell else ''}" if self.high else "now"

    @property
    def about(self) -> str:
        """Such as "about 3 h (1 to 9 h)"."""
        if not self.high:
            return "now"
        if self.is_hard_to_tell:
            return f"hard to tell ({between(self.low, self.high)})"
        if rough(self.low) == rough(self.high):
            return f"about {rough(self.likely)}"
        return f"about {rough(self.likely)} ({between(self.low, self.high)})"

    @property
    def prospect(self) -> str:
        """Such as "starts in about 3 h (1 to 9 h)"."""
        return f"its wait is {self.about}" if self.is_hard_to_tell else f"starts in {self.about}"

    @property
    def explanation(self) -> str:
        return str(self.basis) if self.high else "there is room for it now"

    def as_json(self) -> dict[str, object]:
        seconds = {"likely": self.likely, "low": self.low, "high": self.high}
        return {**seconds, "basis": self.explanation, "hard_to_tell": self.is_hard_to_tell}


NO_WAIT = Wait(0, 0, 0)


def plain_wait(verdict: Verdict) -> Wait | None:
    """The wait of a request, as far as it takes no forecast."""
    return NO_WAIT if verdict.outcome == "starts" else None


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


def between(low: float, high: float) -> str:
    """Such as "1 to 9 h" or "20 min to 4 h"."""
    if rough(low) == rough(high):
        return f"about {rough(high)}"
    (number, low_unit), (_, high_unit) = _rounded(low), _rounded(high)
    return f"{number if low_unit == high_unit else rough(low)} to {rough(high)}"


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
