"""What takes too long to work out at a key press: a draft's wait, its fixes, and how it would fare on each card."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from gputui.forecast.wait import Wait
from gputui.host.giving_way import give_way
from gputui.lint.site_rules import is_foreign
from gputui.model.choices import GpuKindKey
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.report.inventory import inventory, queued_gpus
from gputui.suggest.offers import Fix
from gputui.suggest.partitions import usable_kinds
from gputui.ui.form.draft import Draft
from gputui.verdict.result import Verdict

QueuedGpus = Mapping[GpuKindKey, int | None]  # the GPUs that pending jobs ask for; None where the queue is hidden


class StartOnCard(NamedTuple):
    """Whether and when the request would start, if it were moved to one card."""

    verdict: Verdict
    wait: Wait | None = None

    def is_clearly_before(self, other: "StartOnCard") -> bool:
        """Whether it is sooner by more than two forecasts of one wait can differ."""
        if self.wait and other.wait and self.verdict.outcome == other.verdict.outcome == "waits":
            return 2 * self.wait.likely < other.wait.likely
        return self.verdict.outcome == "starts" and other.verdict.outcome in ("waits", "never")


class Estimates(NamedTuple):
    """What has been worked out for the draft so far."""

    findings: tuple[Finding, ...] = ()
    wait: Wait | None = None
    is_forecast: bool = False  # the forecast is done, even if it found no wait
    is_asked: bool = False  # the site's submit plugin has had its chance to answer
    fixes: tuple[Fix, ...] | None = None  # None until they have been searched for
    queued: QueuedGpus = MappingProxyType({})
    needs_porting: bool = False  # the opened script is another cluster's
    on_cards: Mapping[GpuKindKey | None, StartOnCard] = MappingProxyType({})  # None: whichever is soonest


def soonest_draft(draft: Draft) -> Draft:
    """Moves a draft that waits to the card or partition that the forecast prefers. Otherwise gives the same draft."""
    from gputui.suggest.sooner import soonest

    if draft.build.verdict.outcome != "waits" or draft.errors:
        return draft
    better = draft.rebuilt(draft.choices, completing=partial(soonest, forecast=draft.reading.waits_for, pause=give_way))
    return draft if better.runs_the_same_as(draft) else replace(better, is_soonest=True)


def is_being_asked(draft: Draft, estimates: Estimates) -> bool:
    return draft.awaits_the_site and not estimates.is_asked


def is_foreign_script(draft: Draft) -> bool:
    """Whether the opened script was written for another cluster."""
    if not draft.opened or draft.build.verdict.is_taken_by_site:
        return False
    return is_foreign(draft.reading.cluster, draft.build.request)


def _with_card_verdicts(draft: Draft, estimates: Estimates) -> Estimates:
    """Judges the request that choosing each card would give. A wait from before stays until its successor has come."""
    on_cards = {}
    for kind in (None, *usable_kinds(draft.reading.cluster)):
        give_way()
        key = kind.key if kind else None
        with contextlib.suppress(InputError):
            verdict, before = draft.on_card(kind).build.verdict, estimates.on_cards.get(key)
            is_alike = before and before.verdict.outcome == verdict.outcome
            wait = before.wait if before and is_alike and before.verdict.resources == verdict.resources else None
            on_cards[key] = StartOnCard(verdict, wait)
    return estimates._replace(on_cards=on_cards)


def _with_queue(draft: Draft, estimates: Estimates) -> Estimates:
    cluster = draft.reading.cluster
    return estimates._replace(queued={row.kind.key: queued_gpus(cluster, row.kind) for row in inventory(cluster)})


def _with_wait(draft: Draft, estimates: Estimates) -> Estimates:
    return estimates._replace(wait=draft.build.assessment.wait, is_forecast=True)


def _with_findings(draft: Draft, estimates: Estimates) -> Estimates:
    return estimates._replace(findings=draft.build.findings(), needs_porting=is_foreign_script(draft))


def _with_fixes(draft: Draft, estimates: Estimates) -> Estimates:
    return estimates._replace(fixes=draft.build.assessment.fixes)


def _with_card_waits(draft: Draft, estimates: Estimates) -> Estimates:
    verdicts = {key: start.verdict for key, start in estimates.on_cards.items()}
    if None in verdicts and draft.chosen_cards:  # choosing Soonest lets the forecast pick
        verdicts[None] = soonest_draft(draft.on_card(None)).build.verdict
    waits = draft.reading.waits_for(list(verdicts.values()), 0.5)
    return estimates._replace(on_cards={key: StartOnCard(verdicts[key], wait) for key, wait in zip(verdicts, waits)})


# The screen shows the result of each step as soon as it is done.
EstimateStep = Callable[[Draft, Estimates], Estimates]
QUICK_STEPS: tuple[EstimateStep, ...] = (_with_card_verdicts, _with_queue)
FORECAST_STEPS: tuple[EstimateStep, ...] = (_with_wait, _with_findings, _with_fixes, _with_card_waits)
