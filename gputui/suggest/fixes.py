"""The smallest changes that make a request run, or start now. Each is judged before it is offered."""

import heapq
from collections.abc import Iterator
from itertools import chain, count
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait
from gputui.model.findings import Message, Said
from gputui.model.request import Request
from gputui.suggest.edits import edits_for, narrowings
from gputui.suggest.gpu_choice import Suits
from gputui.suggest.original import Changed, Original
from gputui.suggest.sacrifices import is_drastic, share_kept
from gputui.verdict.result import Cause, Verdict

MOST = 3
_JUDGED_FOR_ONE, _JUDGED_FOR_MORE = 160, 45
_MOST_LOSS = 0.5
_FAR_LESS = 0.5
_PER_FAULT = 3.0  # a guess at what mending one more fault costs, which steers the search


class Fix(NamedTuple):
    request: Request
    verdict: Verdict
    change: Message
    prospect: Message | None = None  # what the change brings
    command: str = ""  # for a queued job
    wait: Wait | None = None  # where it was forecast


def fixes_for(
    cluster: Cluster, request: Request, verdict: Verdict, suits: Suits | None = None, queued_as: str = ""
) -> list[Fix]:
    """Best first, and with no forecast. `suits` limits the cards that a fix may move to."""
    if verdict.outcome not in ("never", "waits"):
        return []
    original = Original(cluster, request, verdict, suits, queued_as)
    return [fix_of(original, changed) for changed in smallest_changes(original)]


def fix_of(original: Original, changed: Changed) -> Fix:
    prospect = Said("outcome-of-fix", outcome=changed.verdict.outcome)
    return Fix(changed.request, changed.verdict, original.change_to(changed), prospect)


def smallest_changes(original: Original) -> list[Changed]:
    every = list(_search(original))

    def order(found: _Found) -> tuple[float, bool, float]:
        changed = found.changed
        cuts_deep = is_drastic(original.verdict, changed.verdict) or any(
            _cuts_far_deeper(original, changed, other.changed) for other in every
        )
        return original.loss(changed), cuts_deep, found.cost + _burden(original, changed)

    kept: list[Changed] = []
    for found in sorted(every, key=order):
        changed = _pruned(original, found.changed)
        if not any(_is_needless(original, changed, earlier) for earlier in kept):
            kept.append(changed)
        if len(kept) == MOST:
            break
    return kept


def _cuts_far_deeper(original: Original, changed: Changed, other: Changed) -> bool:
    """In the same options. It then goes after the other, even if that one has to wait."""
    names, others = (each.request.changes_from(original.request).keys() for each in (changed, other))
    shares = (share_kept(other.verdict, changed.verdict, amount) for amount in original.amounts_asked)
    return names == others and min(shares) < _FAR_LESS


class _Found(NamedTuple):
    changed: Changed
    cost: float  # of its edits


class _Step(NamedTuple):
    """An edit, and what it is meant to cure."""

    partition: str
    causes: tuple[Cause, ...]
    changes: tuple[tuple[str, str | None], ...]


class _Queued(NamedTuple):
    urgency: float  # the lowest is judged first
    arrival: int  # settles ties
    cost: float
    request: Request
    step: _Step | None


def _search(original: Original) -> Iterator[_Found]:
    """Best first through chains of edits, so that several faults get one fix for all."""
    cluster, needs, arrivals = original.cluster, original.needs, count()
    queue = [_Queued(0.0, next(arrivals), 0.0, original.request, None)]
    seen = {frozenset(original.request.options.items())}
    enough: list[set[tuple[str, str | None]]] = []  # changes that start it, so that adding to them is idle
    futile: set[_Step] = set()
    found = judged = 0
    is_kept = False  # whether some fix keeps the GPUs, and the card that was named
    while queue and judged < (_JUDGED_FOR_MORE if found else _JUDGED_FOR_ONE):
        if is_kept and found >= 2 * MOST:
            break
        queued = heapq.heappop(queue)
        cost, request, step = queued.cost, queued.request, queued.step
        made = set(request.changes_from(original.request).items())
        if step in futile or any(fewer <= made for fewer in enough):
            continue
        judged += 1
        changed = original.changed_to(request) if step else None
        verdict = changed.verdict if changed else original.verdict
        edits = edits_for(cluster, request, verdict, original.request, needs)
        if changed and _is_a_fix(original, changed):
            is_served = original.is_served_by(changed)
            if not is_served:
                edits = chain(narrowings(cluster, request, verdict, needs), edits)
            elif verdict.outcome == "starts":
                enough.append(made)
            # It is better to wait than to run out of VRAM, or to do without most of the GPUs.
            if original.is_stuck or (is_served and original.loss(changed) <= _MOST_LOSS):
                found += 1
                is_kept = is_kept or not (original.loss(changed) or original.loses_named_card(changed))
                yield _Found(changed, cost)
        elif step and (step.partition, step.causes) == (verdict.partition, verdict.causes):
            futile.add(step)
            continue
        faults = 0.3 if original.verdict.outcome == "never" else 0  # a wait is then a small fault
        if verdict.outcome == "never":
            faults = len(verdict.causes) - 1
        for extra, changes in edits:
            edited = request.edited(changes)
            if (key := frozenset(edited.options.items())) not in seen:
                seen.add(key)
                urgency = 0.4 * cost + extra + _PER_FAULT * faults
                step = _Step(verdict.partition, verdict.causes, tuple(changes.items()))
                heapq.heappush(queue, _Queued(urgency, next(arrivals), cost + extra, edited, step))


def _is_a_fix(original: Original, changed: Changed) -> bool:
    good = ("starts", "waits") if original.verdict.outcome == "never" else ("starts",)
    return (changed.verdict.outcome in good or changed.verdict.may_start) and original.allows(changed)


def _burden(original: Original, changed: Changed) -> float:
    return 1.5 * changed.verdict.prospect + original.drawbacks(changed)


def _pruned(original: Original, changed: Changed) -> Changed:
    """Without the changes that a later one made needless."""
    names = changed.request.changes_from(original.request)
    if len(names) < 2:
        return changed
    for name in names:
        plainer = original.changed_to(changed.request.edited({name: original.request.get(name)}))
        if (
            plainer.verdict.outcome == changed.verdict.outcome
            and _is_a_fix(original, plainer)
            and original.loss(plainer) <= original.loss(changed)
            and _burden(original, plainer) <= _burden(original, changed)
        ):
            changed = plainer
    return changed


def _is_needless(original: Original, changed: Changed, earlier: Changed) -> bool:
    if changed.request == earlier.request or any(cause.is_open_ended for cause in changed.verdict.causes):
        return True
    is_sooner = changed.verdict.outcome == "starts" and earlier.verdict.outcome != "starts"
    return not is_sooner and original.is_outdone(changed, earlier)
