"""The fixes that start a waiting request much sooner, by their own forecasts."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from math import inf
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.wait import NO_WAIT, Wait, wait_for, waits_for
from gputui.model.findings import Said
from gputui.model.request import Request
from gputui.suggest.fixes import MOST, Fix, fix_of, fixes_for, smallest_changes
from gputui.suggest.gpu_choice import Suits
from gputui.suggest.original import Changed, Original
from gputui.suggest.sacrifices import assured_minutes, is_drastic, price_ratio, share_kept
from gputui.suggest.variants import variants_of, with_more_time
from gputui.verdict.result import Verdict

_MOST_FORECAST = 14  # more would leave each too few runs
_FINALISTS = 4
_EFFORT = 0.6  # of a forecast, for each of the two rounds
# The share of the runs in which a fix must start before the original: to reach the second round, and to be offered.
_PROMISING, _SURE = 0.6, 0.85
_PASSES = 3  # of the backfill scheduler: a smaller lead is luck
_MUCH_SOONER = 0.5  # as a share of the wait
_WORTH_MORE = 0.15  # of the original's wait: what a fix must save over one that gives up less


class _Price(NamedTuple):
    """What the user gives up for a fix. An earlier field outweighs the later ones."""

    loss: float  # of GPUs and their VRAM
    is_drastic: bool
    cost: float  # all else, on the scale of an edit's cost


class _Offer(NamedTuple):
    changed: Changed
    price: _Price
    wait: Wait | None = None
    share_sooner: float = 0  # of the runs

    @property
    def likely(self) -> float:
        return self.wait.likely if self.wait else inf


def sooner_fixes(
    cluster: Cluster, request: Request, verdict: Verdict, suits: Suits | None = None, queued_as: str = ""
) -> list[Fix]:
    """As `fixes_for`, with their waits. For a request that waits: only those that gain much, the soonest first."""
    if verdict.outcome != "waits":
        return with_waits(cluster, fixes_for(cluster, request, verdict, suits, queued_as))
    original = Original(cluster, request, verdict, suits, queued_as)
    candidates = _candidates(original)
    own = wait_for(cluster, verdict) if candidates else None
    offers = _gaining_much(original, own, candidates) if own else _with_a_better_prospect(original, candidates)
    return [with_wait(fix_of(original, offer.changed), offer.wait) for offer in _best(original, own, offers)]


def fixes_without_a_forecast(cluster: Cluster, request: Request, verdict: Verdict, queued_as: str) -> list[Fix]:
    """As `sooner_fixes`, but a request that waits gets only those that find room now."""
    if verdict.outcome != "waits":
        return fixes_for(cluster, request, verdict, queued_as=queued_as)
    original = Original(cluster, request, verdict, None, queued_as)
    offers = [offer for offer in _candidates(original) if offer.changed.verdict.outcome != "waits"]
    return [fix_of(original, offer.changed) for offer in _best(original, None, offers)]


def with_waits(cluster: Cluster, fixes: Sequence[Fix]) -> list[Fix]:
    return list(map(with_wait, fixes, waits_for(cluster, [fix.verdict for fix in fixes])))


def with_wait(fix: Fix, wait: Wait | None) -> Fix:
    if wait and fix.prospect == Said("outcome-of-fix", outcome="waits"):
        return fix._replace(wait=wait, prospect=Said("wait-of-fix", likely=wait.likely))
    return fix._replace(wait=wait)


def _candidates(original: Original) -> list[_Offer]:
    variants = (
        changed
        for changed in variants_of(original)
        if changed.verdict.outcome in ("starts", "waits") and original.allows(changed) and not original.loss(changed)
    )
    tried: list[Changed] = []
    for changed in chain(smallest_changes(original), variants):
        if changed.request != original.request and all(changed.request != other.request for other in tried):
            tried.append(changed)
        if sum(other.verdict.outcome == "waits" for other in tried) == _MOST_FORECAST:
            break
    return [_Offer(changed, _price(original, changed)) for changed in tried]


def _price(original: Original, changed: Changed) -> _Price:
    before, after = original.verdict, changed.verdict
    cost = original.drawbacks(changed) / 2 + len(changed.request.changes_from(original.request)) / 2
    for resource, weight in (("cpu", 2), ("mem", 4), ("time", 6)):
        cost += weight * (1 - share_kept(before, after, resource))
    cost += min(2, max(0, price_ratio(original.cluster, before, after) - 1))
    return _Price(original.loss(changed), is_drastic(before, after), cost)


def _with_a_better_prospect(original: Original, candidates: list[_Offer]) -> list[_Offer]:
    """With no wait to compare: those with room now, and those that end a wait which only a person could end."""
    better = [
        offer for offer in candidates if original.is_stuck or offer.changed.verdict.prospect < original.verdict.prospect
    ]
    waits = waits_for(original.cluster, [offer.changed.verdict for offer in better])
    return [offer._replace(wait=wait) for offer, wait in zip(better, waits) if wait or offer.changed.verdict.may_start]


def _gaining_much(original: Original, own: Wait, candidates: list[_Offer]) -> list[_Offer]:
    """Many candidates share few runs, and some win by luck. So the likeliest get a second round to themselves."""
    at_once = [
        offer._replace(wait=NO_WAIT, share_sooner=_share_sooner(original.cluster, NO_WAIT, own))
        for offer in candidates
        if offer.changed.verdict.outcome == "starts"
    ]
    cheapest = min((offer.price for offer in at_once), default=_Price(inf, True, inf))
    later = [offer for offer in candidates if offer.changed.verdict.outcome == "waits" and offer.price < cheapest]
    promising = [offer for offer in _raced(original, later) if offer.share_sooner >= _PROMISING]
    finalists = _undominated(original, own, promising)[:_FINALISTS]
    longer = filter(None, (with_more_time(original, offer.changed) for offer in finalists))
    finalists += [_Offer(changed, _price(original, changed)) for changed in longer]
    return [offer for offer in (*at_once, *_raced(original, finalists)) if _gains_much(original, own, offer)]


def _raced(original: Original, offers: list[_Offer]) -> list[_Offer]:
    """Each against the original, in the same runs."""
    if not offers:
        return []
    cluster = original.cluster
    own, *waits = waits_for(cluster, [original.verdict, *(offer.changed.verdict for offer in offers)], _EFFORT)
    return [
        offer._replace(wait=wait, share_sooner=_share_sooner(cluster, wait, own))
        for offer, wait in zip(offers, waits)
        if own and wait
    ]


def _share_sooner(cluster: Cluster, wait: Wait, own: Wait) -> float:
    margin = _PASSES * cluster.config.scheduler.interval
    runs = zip_longest(own.samples, wait.samples, fillvalue=0.0)  # what starts now has no runs
    return sum(after + margin < before for before, after in runs) / len(own.samples)


def _gains_much(original: Original, own: Wait, offer: _Offer) -> bool:
    """With fewer GPUs the work takes longer, which the shorter wait must make up for."""
    loss = offer.price.loss
    slower_by = 60 * assured_minutes(original.verdict) * loss / (1 - loss) if loss < 1 else inf
    return offer.likely + slower_by <= _MUCH_SOONER * own.likely and offer.share_sooner >= _SURE


def _undominated(original: Original, own: Wait | None, offers: Iterable[_Offer]) -> list[_Offer]:
    """Cheapest first. A dearer one may start before a cheaper one only if it gains much on that too, or starts now."""

    def is_needless(offer: _Offer, cheaper: _Offer) -> bool:
        saved = cheaper.likely - offer.likely
        saves_much = offer.likely <= _MUCH_SOONER * cheaper.likely and saved > _WORTH_MORE * (own.likely if own else 0)
        if saves_much or (offer.likely == 0 < saved and not offer.price.loss):
            return False
        if cheaper.likely == 0 and original.is_a_smaller_form(offer.changed, cheaper.changed):
            return True
        would_outrank = saved > 0 and offer.price._replace(cost=0) == cheaper.price._replace(cost=0)
        return would_outrank or original.is_outdone(offer.changed, cheaper.changed)

    kept: list[_Offer] = []
    for offer in sorted(offers, key=lambda offer: (offer.price, offer.likely)):
        if not any(is_needless(offer, cheaper) for cheaper in kept):
            kept.append(offer)
    return kept


def _best(original: Original, own: Wait | None, offers: Iterable[_Offer]) -> list[_Offer]:
    """A drastic one is a last resort, and none at all if it also takes GPUs away."""
    kept = _undominated(original, own, offers)
    mild = [offer for offer in kept if not offer.price.is_drastic]
    kept = mild or [offer for offer in kept if not offer.price.loss]
    return sorted(kept, key=lambda offer: (offer.price.loss, offer.price.is_drastic, offer.likely))[:MOST]
