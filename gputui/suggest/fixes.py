"""The smallest changes that make a request run, or start now. Each is judged before it is offered."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Pause, no_pause
from gputui.model.request import Request
from gputui.suggest.edits import Edit, edits_for, narrowings
from gputui.suggest.gpu_choice import Suits
from gputui.suggest.offers import Fix, fix_of
from gputui.suggest.original import Original, is_drastic
from gputui.suggest.search import Built, Candidate, Search
from gputui.verdict.result import Cause, Verdict

MOST_FIXES = 3
_JUDGED_FOR_ONE, _JUDGED_FOR_MORE = 160, 45
_MOST_LOSS = 0.5  # of the GPUs' memory, for a request that only waits
_FAR_LESS = 0.5  # of the time, CPUs or RAM that another fix keeps
_PER_FAULT = 3.0  # a guess at what mending one more fault costs, which steers the search


def fixes_for(
    cluster: Cluster,
    request: Request,
    verdict: Verdict,
    suits: Suits | None = None,
    queued_as: str = "",
    pause: Pause = no_pause,
) -> list[Fix]:
    """The best few fixes, with no forecast. `suits` limits the cards that a fix may move to."""
    if verdict.outcome not in ("never", "waits"):
        return []
    original = Original(cluster, Built(request, verdict), suits, queued_as, pause)
    return [fix_of(original, candidate) for candidate in smallest_changes(original)]


def smallest_changes(original: Original) -> list[Candidate]:
    """The best few of all that the search finds, without those that a better one makes needless."""
    found = [candidate for _, candidate in _EditSearch(original).run()]

    def cuts_deep(fix: Candidate) -> bool:
        return is_drastic(fix) or any(_cuts_far_deeper(original, fix, other) for other in found)

    kept: list[Candidate] = []
    for candidate in sorted(found, key=lambda fix: (fix.loss.gpu_memory, cuts_deep(fix))):
        fix = _pruned(original, candidate)
        if not any(_is_needless(original, fix, earlier) for earlier in kept):
            kept.append(fix)
        if len(kept) == MOST_FIXES:
            break
    return kept


class _Attempt(NamedTuple):
    """An edit, and what it is meant to cure."""

    partition: str
    causes: tuple[Cause, ...]
    changes: tuple[tuple[str, str | None], ...]


class _Chain(NamedTuple):
    """The original after one or more edits, waiting to be judged."""

    urgency: float  # the lowest is judged first
    arrival: int  # settles ties
    cost: float  # of all its edits
    request: Request
    last: _Attempt | None  # None for the original itself


class _EditSearch(Search[_Chain, tuple[float, float]]):
    """Goes best first through chains of edits, so that several faults get one fix for all."""

    def __init__(self, original: Original) -> None:
        super().__init__(original.judge)
        self._original, self._arrivals = original, count()
        self._queue = [_Chain(0.0, next(self._arrivals), 0.0, original.request, None)]
        self._seen = {frozenset(original.request.options.items())}
        self._enough: list[set[tuple[str, str | None]]] = []  # changes that start it, so that adding to them is idle
        self._futile: set[_Attempt] = set()

    def leads(self) -> Iterator[_Chain]:
        while self._queue:
            lead = heapq.heappop(self._queue)
            made = self._changes_in(lead.request)
            if lead.last not in self._futile and not any(fewer <= made for fewer in self._enough):
                yield lead

    def candidates(self, lead: _Chain) -> Iterator[Candidate]:
        """Gives the edited request if it is a fix, and queues the edits that could follow."""
        original, last = self._original, lead.last
        candidate = self.judge(lead.request) if last else self.judge.with_verdict(original.request, original.verdict)
        verdict, edits = candidate.verdict, edits_for(original, candidate)
        if last and _is_a_fix(original, candidate):
            is_served = original.is_served_by(candidate)
            if not is_served:
                edits = chain(narrowings(candidate), edits)
            elif verdict.outcome == "starts":
                self._enough.append(self._changes_in(lead.request))
            # It is better to wait than to run out of VRAM, or to do without most of the GPUs.
            if original.is_stuck or (is_served and candidate.loss.gpu_memory <= _MOST_LOSS):
                yield candidate
        elif last and (last.partition, last.causes) == (verdict.partition, verdict.causes):
            self._futile.add(last)
            return
        self._enqueue(lead, verdict, edits)

    def order(self, lead: _Chain, candidate: Candidate) -> tuple[float, float]:
        return candidate.loss.gpu_memory, lead.cost + _burden(self._original, candidate)

    def is_settled(self, next_lead: _Chain) -> bool:
        if self.leads_followed >= (_JUDGED_FOR_MORE if self.found else _JUDGED_FOR_ONE):
            return True
        keep_their_gpus = (not (fix.loss.gpu_memory or fix.loss.other_card) for _, fix in self.found)
        return len(self.found) >= 2 * MOST_FIXES and any(keep_their_gpus)

    def _enqueue(self, lead: _Chain, verdict: Verdict, edits: Iterable[Edit]) -> None:
        faults = 0.3 if self._original.verdict.outcome == "never" else 0  # a wait is then a small fault
        if verdict.outcome == "never":
            faults = len(verdict.causes) - 1
        for cost, changes in edits:
            edited = lead.request.edited(changes)
            if (key := frozenset(edited.options.items())) not in self._seen:
                self._seen.add(key)
                urgency = 0.4 * lead.cost + cost + _PER_FAULT * faults
                attempt = _Attempt(verdict.partition, verdict.causes, tuple(changes.items()))
                heapq.heappush(self._queue, _Chain(urgency, next(self._arrivals), lead.cost + cost, edited, attempt))

    def _changes_in(self, request: Request) -> set[tuple[str, str | None]]:
        return set(request.changes_from(self._original.request).items())


def _is_a_fix(original: Original, candidate: Candidate) -> bool:
    good = ("starts", "waits") if original.verdict.outcome == "never" else ("starts",)
    return (candidate.verdict.outcome in good or candidate.verdict.may_start) and original.allows(candidate)


def _burden(original: Original, fix: Candidate) -> float:
    return 1.5 * fix.verdict.outcome_rank + original.drawbacks(fix)


def _cuts_far_deeper(original: Original, fix: Candidate, other: Candidate) -> bool:
    """Whether it keeps far less than another fix to the same options. It then goes after that, even if that waits."""
    names, others = (each.request.changes_from(original.request).keys() for each in (fix, other))
    return names == others and original.share_kept(other, fix) < _FAR_LESS


def _pruned(original: Original, fix: Candidate) -> Candidate:
    """The fix without the changes that a later one made needless."""
    names = fix.request.changes_from(original.request)
    if len(names) < 2:
        return fix
    for name in names:
        plainer = original.judge(fix.request.edited({name: original.request.get(name)}))
        if (
            plainer.verdict.outcome == fix.verdict.outcome
            and _is_a_fix(original, plainer)
            and plainer.loss.gpu_memory <= fix.loss.gpu_memory
            and _burden(original, plainer) <= _burden(original, fix)
        ):
            fix = plainer
    return fix


def _is_needless(original: Original, fix: Candidate, earlier: Candidate) -> bool:
    if fix.request == earlier.request or any(cause.is_open_ended for cause in fix.verdict.causes):
        return True
    is_sooner = fix.verdict.outcome == "starts" and earlier.verdict.outcome != "starts"
    return not is_sooner and original.is_outdone(fix, earlier)
