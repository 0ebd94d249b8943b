"""The one search for a better request.

The builder, the fixes, the sooner fixes, a port and a retry each subclass `Search`, and give it their candidates and
their order. What a candidate gives up is measured in loss.py, and one that is too large is cut down in shrink.py.
"""

from abc import ABC, abstractmethod
from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import inf
from typing import Generic, NamedTuple, TypeVar

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Forecast, Pause, Wait, no_pause
from gputui.gpus.kinds import GpuKind
from gputui.model.request import Request
from gputui.suggest.loss import Goal, Loss, kinds_given, loss_of
from gputui.syntax.resources import parse_resources
from gputui.verdict.judge import judge
from gputui.verdict.result import Verdict

Lead = TypeVar("Lead")
Order = TypeVar("Order", bound=tuple[object, ...])


class Built(NamedTuple):
    """A request with its verdict."""

    request: Request
    verdict: Verdict


class Candidate:
    """A request that was judged, and what it gives up of the goal."""

    def __init__(self, cluster: Cluster, goal: Goal, request: Request, verdict: Verdict) -> None:
        self.cluster, self.goal, self.request, self.verdict = cluster, goal, request, verdict
        self.resources = parse_resources(request, cluster.config.release)

    @property
    def built(self) -> Built:
        return Built(self.request, self.verdict)

    @property
    def can_run(self) -> bool:
        return self.verdict.outcome in ("starts", "waits")

    @cached_property
    def kinds(self) -> list[GpuKind]:
        """The kinds of GPU that it can be given."""
        return kinds_given(self.cluster, self.goal, self.request, self.verdict)

    @cached_property
    def loss(self) -> Loss:
        return loss_of(self.cluster, self.goal, self.request, self.verdict, self.kinds)


class Judge:
    """Turns requests into candidates for one goal, and judges none of them twice."""

    def __init__(self, cluster: Cluster, goal: Goal, queued_as: str = "", pause: Pause = no_pause) -> None:
        """`queued_as` is the id of the queued job that the requests would replace."""
        self.cluster, self.goal, self.queued_as, self.pause = cluster, goal, queued_as, pause
        self._judged: dict[tuple[tuple[str, str], ...], Candidate] = {}

    def __call__(self, request: Request) -> Candidate:
        key = tuple(request.options.items())
        if key not in self._judged:
            self.pause()
            self._judged[key] = self.with_verdict(request, judge(self.cluster, request, self.queued_as))
        return self._judged[key]

    def with_verdict(self, request: Request, verdict: Verdict) -> Candidate:
        """The candidate for a request whose verdict is known already."""
        return Candidate(self.cluster, self.goal, request, verdict)


class Ranked(NamedTuple, Generic[Order]):
    order: Order
    candidate: Candidate


class Search(ABC, Generic[Lead, Order]):
    """Follows leads, the most promising first, and ranks the candidates that they give.

    A lead is whatever a search steps through: a card, a card in a partition, or an edit. Judging is what takes time,
    so leads and candidates are made lazily, and the search stops as soon as it is settled.
    """

    def __init__(self, judge: Judge) -> None:
        self.judge, self.cluster, self.goal = judge, judge.cluster, judge.goal
        self.found: list[Ranked[Order]] = []  # best first; of equals, the one that was found first
        self.leads_followed = 0

    def run(self) -> list[Ranked[Order]]:
        for lead in self.leads():
            if self.is_settled(lead):
                break
            self.leads_followed += 1
            for number, candidate in enumerate(self.candidates(lead), 1):
                insort(self.found, Ranked(self.order(lead, candidate), candidate), key=lambda ranked: ranked.order)
                if self.ends_lead(lead, candidate, number):
                    break
        return self.found

    @abstractmethod
    def leads(self) -> Iterable[Lead]:
        """What to try, the most promising first."""

    @abstractmethod
    def candidates(self, lead: Lead) -> Iterable[Candidate]:
        """The requests that a lead gives."""

    @abstractmethod
    def order(self, lead: Lead, candidate: Candidate) -> Order:
        """The key by which candidates are ranked. Lower is better."""

    @abstractmethod
    def is_settled(self, next_lead: Lead) -> bool:
        """Whether neither this lead nor any after it is worth following."""

    def ends_lead(self, lead: Lead, candidate: Candidate, number: int) -> bool:
        """Whether the lead's other candidates can be skipped after this one, which is its `number`th."""
        return False


def _no_time(_: Built) -> float:
    return 0


def soonest_of(
    finalists: Sequence[Built], forecast: Forecast, within: float = 1, further: Callable[[Built], float] = _no_time
) -> Built:
    """Settles a tie by the forecast: the first finalist whose wait is at most `within` times the shortest."""
    return finalists[0] if len(finalists) == 1 else soonest_of_each([finalists], forecast, within, 1, further)[0][0]


def soonest_of_each(
    groups: Sequence[Sequence[Built]],
    forecast: Forecast,
    within: float,
    effort: float = 1,
    further: Callable[[Built], float] = _no_time,
) -> list[tuple[Built, Wait | None]]:
    """The soonest of each group with its wait, all from the same runs. An unknown wait counts as the longest.

    `further` gives seconds that count as waiting too.
    """
    all_waits = iter(forecast([built.verdict for group in groups for built in group], effort))
    winners = []
    for group in groups:
        waits = [next(all_waits) for _ in group]
        likely = [wait.likely + further(built) if wait else inf for built, wait in zip(group, waits)]
        at = next(at for at, seconds in enumerate(likely) if seconds <= within * min(likely))
        winners.append((group[at], waits[at]))
    return winners
