"""What starts first on a full cluster, by the forecast: the builder's choice, and the fixes of a request that waits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from math import inf
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster
from gputui.forecast.wait import NO_WAIT, Forecast, Pause, Wait, no_pause
from gputui.gpus.kinds import GpuKind
from gputui.lint.guidance import are_alike
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.suggest.arrays import needs_one_kind, rounds_of
from gputui.suggest.card_need import need_for
from gputui.suggest.defaults import presented, ranked_requests, suits
from gputui.suggest.fixes import MOST_FIXES, fixes_for, smallest_changes
from gputui.suggest.gpu_choice import Suits, gpu_item
from gputui.suggest.loss import assured_minutes
from gputui.suggest.offers import Fix, fix_of, with_wait
from gputui.suggest.original import Original, is_drastic
from gputui.suggest.search import Built, Candidate, Search, soonest_of, soonest_of_each
from gputui.suggest.variants import in_more_partitions, on_any_card, variants_of, with_more_time
from gputui.verdict.result import Verdict

# More than these would leave each too few runs of the forecast.
_MOST_PLACES, _MOST_FORECAST = 7, 14
_ALIKE = 1.25  # the builder keeps to its other preferences among waits within this factor
_FINALISTS = 4
_EFFORT = 0.6  # of a forecast, for each of the two rounds
# The share of the runs in which a fix must start before the original: to reach the second round, and to be offered.
_PROMISING, _SURE = 0.6, 0.85
_PASSES = 3  # of the backfill scheduler: a smaller lead is luck
_MUCH_SOONER = 0.5  # as a share of the wait
_WORTH_MORE = 0.15  # of the original's wait: what a fix must save over one that gives up less


# The builder


class OnCard(NamedTuple):
    """The builder's request for one card, and its wait."""

    kind: GpuKind | None
    request: Request
    verdict: Verdict
    wait: Wait | None


def soonest(cluster: Cluster, choices: UserChoices, forecast: Forecast, pause: Pause = no_pause) -> Built:
    """The builder's best request; where that waits, the one on the card and in the partitions that start it first."""
    return soonest_of(_finalists(cluster, choices, pause), forecast, _ALIKE, partial(_until_its_last_task, cluster))


def on_each_card(
    cluster: Cluster,
    choices: UserChoices,
    kinds: Sequence[GpuKind | None],
    forecast: Forecast,
    effort: float = 1,
    pause: Pause = no_pause,
) -> list[OnCard]:
    """What `soonest` gives with each of these cards chosen, or with none, all in the same runs."""
    finalists = [_finalists(cluster, replace(choices, kind=kind.key if kind else None), pause) for kind in kinds]
    winners = soonest_of_each(finalists, forecast, _ALIKE, effort, partial(_until_its_last_task, cluster))
    return [OnCard(kind, *built, wait) for kind, (built, wait) in zip(kinds, winners)]


def _until_its_last_task(cluster: Cluster, built: Built) -> float:
    """The seconds from the start of an array's first task to that of its last."""
    return 60 * built.verdict.minutes * (rounds_of(cluster, *built) - 1)


def _finalists(cluster: Cluster, choices: UserChoices, pause: Pause) -> list[Built]:
    """The builder's best, and those that only their wait could put before it: the plainest first."""
    ranked = ranked_requests(cluster, choices, pause)
    preference, best = next(ranked)
    if best.verdict.outcome != "waits":
        return [best]
    alike = [best, *(built for other, built in ranked if other.essentials == preference.essentials)]
    finalists = _one_for_each_place(alike)[:_MOST_PLACES]
    finalists += [built for built in alike if built not in finalists][: _MOST_PLACES - len(finalists)]
    has_partition = "partition" in choices.request or "partition" in cluster.site.forbidden
    if has_partition or choices.as_written or cluster.site.default_partition:
        return finalists
    able = (one for one in _widened(cluster, choices, finalists, pause) if one.can_run)
    wider = (presented(choices, one) for one in able if not needs_one_kind(choices) or are_alike(one.kinds))
    return [*finalists, *_one_for_each_place(wider)]


def _one_for_each_place(requests: Iterable[Built]) -> list[Built]:
    """The first of those that ask for the same type of GPU on the same nodes."""
    first: dict[tuple[str | None, NodeSet], Built] = {}
    for built in requests:
        asked = gpu_item(built.request)
        first.setdefault((asked.item.type if asked else None, built.verdict.capable), built)
    return list(first.values())


def _widened(cluster: Cluster, choices: UserChoices, finalists: list[Built], pause: Pause) -> Iterator[Candidate]:
    """Each finalist in all the partitions that serve it; then, where only a size was asked for, on any such card."""
    originals = [Original(cluster, built, suits(choices), "", pause) for built in finalists]
    for original in originals:
        wider = in_more_partitions(original, original.request)
        if wider and not wider.loss.sliced:
            yield wider
    asked = gpu_item(choices.request)
    names_card = choices.kind or (asked and asked.item.type) or choices.request.first_of("constraint", "nodelist")
    if need_for(choices) and not names_card and (anywhere := on_any_card(originals[0])):
        yield anywhere


# The fixes


class _Price(NamedTuple):
    """What the user gives up for a fix. An earlier field outweighs the later ones."""

    gpu_memory: float
    is_drastic: bool
    cost: float  # all else, on the scale of an edit's cost


class _Runner(NamedTuple):
    """A fix in the race against the original."""

    price: _Price
    fix: Candidate
    wait: Wait | None = None
    share_sooner: float = 0  # of the runs

    @property
    def likely(self) -> float:
        return self.wait.likely if self.wait else inf


def sooner_fixes(
    cluster: Cluster,
    request: Request,
    verdict: Verdict,
    suits: Suits | None = None,
    queued_as: str = "",
    *,
    forecast: Forecast,
    pause: Pause = no_pause,
) -> list[Fix]:
    """The fixes with their waits. A request that waits gets only those that gain much, the soonest first."""
    if verdict.outcome != "waits":
        return with_waits(fixes_for(cluster, request, verdict, suits, queued_as, pause), forecast)
    original = Original(cluster, Built(request, verdict), suits, queued_as, pause)
    runners = _runners(original)
    if not runners:
        return []
    (own,) = forecast([verdict])
    better = _gaining_much(original, own, runners, forecast) if own else _with_better_odds(original, runners, forecast)
    return [with_wait(fix_of(original, runner.fix), runner.wait) for runner in _best(original, own, better)]


def fixes_without_a_forecast(
    cluster: Cluster, request: Request, verdict: Verdict, queued_as: str, pause: Pause = no_pause
) -> list[Fix]:
    """The fixes for long lists of jobs: a request that waits gets only those that find room now."""
    if verdict.outcome != "waits":
        return fixes_for(cluster, request, verdict, None, queued_as, pause)
    original = Original(cluster, Built(request, verdict), None, queued_as, pause)
    with_room = [runner for runner in _runners(original) if runner.fix.verdict.outcome != "waits"]
    return [fix_of(original, runner.fix) for runner in _best(original, None, with_room)]


def with_waits(fixes: Sequence[Fix], forecast: Forecast) -> list[Fix]:
    return list(map(with_wait, fixes, forecast([fix.verdict for fix in fixes])))


class _VariantSearch(Search[Candidate, _Price]):
    """Gathers the fixes that start now, and as many variants that keep the GPUs as one forecast can take."""

    def __init__(self, original: Original) -> None:
        super().__init__(original.judge)
        self._original = original

    def leads(self) -> Iterator[Candidate]:
        original = self._original
        variants = (one for one in variants_of(original) if one.can_run and original.allows(one))
        return chain(smallest_changes(original), (one for one in variants if not one.loss.gpu_memory))

    def candidates(self, lead: Candidate) -> list[Candidate]:
        known = (self._original.request, *(other.request for _, other in self.found))
        return [] if lead.request in known else [lead]

    def order(self, lead: Candidate, candidate: Candidate) -> _Price:
        return _price(self._original, candidate)

    def is_settled(self, next_lead: Candidate) -> bool:
        return sum(other.verdict.outcome == "waits" for _, other in self.found) == _MOST_FORECAST


def _runners(original: Original) -> list[_Runner]:
    return [_Runner(price, fix) for price, fix in _VariantSearch(original).run()]


def _price(original: Original, fix: Candidate) -> _Price:
    loss = fix.loss
    cost = original.drawbacks(fix) / 2 + len(fix.request.changes_from(original.request)) / 2
    cost = cost + 2 * loss.cpus + 4 * loss.ram + 6 * loss.time + min(2, max(0, original.price_ratio(fix) - 1))
    return _Price(loss.gpu_memory, is_drastic(fix), cost)


def _with_better_odds(original: Original, runners: list[_Runner], forecast: Forecast) -> list[_Runner]:
    """Where the original has no forecast: the fixes with room now, and those that end a wait for a person."""
    own_rank = original.verdict.outcome_rank
    better = [runner for runner in runners if original.is_stuck or runner.fix.verdict.outcome_rank < own_rank]
    waits = forecast([runner.fix.verdict for runner in better])
    return [runner._replace(wait=wait) for runner, wait in zip(better, waits) if wait or runner.fix.verdict.may_start]


def _gaining_much(original: Original, own: Wait, runners: list[_Runner], forecast: Forecast) -> list[_Runner]:
    """The fixes that start much sooner. In the first round some win by luck, so the likeliest get a second."""
    at_once = [
        runner._replace(wait=NO_WAIT, share_sooner=_share_sooner(original.cluster, NO_WAIT, own))
        for runner in runners
        if runner.fix.verdict.outcome == "starts"
    ]
    cheapest = min((runner.price for runner in at_once), default=_Price(inf, True, inf))
    later = [runner for runner in runners if runner.fix.verdict.outcome == "waits" and runner.price < cheapest]
    promising = [runner for runner in _raced(original, later, forecast) if runner.share_sooner >= _PROMISING]
    finalists = _undominated(original, own, promising)[:_FINALISTS]
    longer = filter(None, (with_more_time(original, runner.fix) for runner in finalists))
    finalists += [_Runner(_price(original, fix), fix) for fix in longer]
    raced = _raced(original, finalists, forecast)
    return [runner for runner in (*at_once, *raced) if _gains_much(original, own, runner)]


def _raced(original: Original, runners: list[_Runner], forecast: Forecast) -> list[_Runner]:
    """Forecasts each against the original, in the same runs."""
    if not runners:
        return []
    own, *waits = forecast([original.verdict, *(runner.fix.verdict for runner in runners)], _EFFORT)
    return [
        runner._replace(wait=wait, share_sooner=_share_sooner(original.cluster, wait, own))
        for runner, wait in zip(runners, waits)
        if own and wait
    ]


def _share_sooner(cluster: Cluster, wait: Wait, own: Wait) -> float:
    margin = _PASSES * cluster.config.scheduler.interval
    runs = zip_longest(own.samples, wait.samples, fillvalue=0.0)  # what starts now has no runs
    return sum(after + margin < before for before, after in runs) / len(own.samples)


def _gains_much(original: Original, own: Wait, runner: _Runner) -> bool:
    """Whether it surely halves the wait. With fewer GPUs the work takes longer, which counts as waiting."""
    loss = runner.price.gpu_memory
    slower_by = 60 * assured_minutes(original.verdict) * loss / (1 - loss) if loss < 1 else inf
    return runner.likely + slower_by <= _MUCH_SOONER * own.likely and runner.share_sooner >= _SURE


def _undominated(original: Original, own: Wait | None, runners: Iterable[_Runner]) -> list[_Runner]:
    """The fixes worth their price, cheapest first. A dearer one stays if it gains much on those, or starts now."""

    def is_needless(runner: _Runner, cheaper: _Runner) -> bool:
        saved = cheaper.likely - runner.likely
        saves_much = runner.likely <= _MUCH_SOONER * cheaper.likely and saved > _WORTH_MORE * (own.likely if own else 0)
        if saves_much or (runner.likely == 0 < saved and not runner.price.gpu_memory):
            return False
        if cheaper.likely == 0 and original.is_a_smaller_form(runner.fix, cheaper.fix):
            return True
        would_outrank = saved > 0 and runner.price._replace(cost=0) == cheaper.price._replace(cost=0)
        return would_outrank or original.is_outdone(runner.fix, cheaper.fix)

    kept: list[_Runner] = []
    for runner in sorted(runners, key=lambda runner: (runner.price, runner.likely)):
        if not any(is_needless(runner, cheaper) for cheaper in kept):
            kept.append(runner)
    return kept


def _best(original: Original, own: Wait | None, runners: Iterable[_Runner]) -> list[_Runner]:
    """The few to offer. A drastic one is a last resort, and none at all if it also takes GPUs away."""
    kept = _undominated(original, own, runners)
    mild = [runner for runner in kept if not runner.price.is_drastic]
    kept = mild or [runner for runner in kept if not runner.price.gpu_memory]
    return sorted(kept, key=lambda runner: (runner.price.gpu_memory, runner.price.is_drastic, runner.likely))[
        :MOST_FIXES
    ]
