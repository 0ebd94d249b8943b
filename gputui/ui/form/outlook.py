"""All about a draft that takes too long for a key press: its wait, its fixes, and how it would fare on each card."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from gputui.forecast.wait import Wait, waits_for
from gputui.model.choices import GpuKindKey
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.report.inventory import inventory
from gputui.suggest.fixes import Fix
from gputui.suggest.partitions import usable_kinds
from gputui.ui.form.draft import Draft
from gputui.verdict.result import Verdict

Queued = Mapping[GpuKindKey, int | None]  # the GPUs that pending jobs ask for; None where the queue is hidden


class Start(NamedTuple):
    verdict: Verdict
    wait: Wait | None = None

    def is_clearly_before(self, other: "Start") -> bool:
        """Two forecasts of one wait can differ by a good deal."""
        if self.wait and other.wait and self.verdict.outcome == other.verdict.outcome == "waits":
            return 2 * self.wait.likely < other.wait.likely
        return self.verdict.outcome == "starts" and other.verdict.outcome in ("waits", "never")


class Outlook(NamedTuple):
    """None is what has not been worked out yet."""

    findings: tuple[Finding, ...] = ()
    wait: Wait | None = None
    is_forecast: bool = False
    is_asked: bool = False  # the site's submit plugin has had its chance to answer
    fixes: tuple[Fix, ...] | None = None
    queued: Queued = MappingProxyType({})
    ports: bool = False  # the opened script is another cluster's
    on_cards: Mapping[GpuKindKey | None, Start] = MappingProxyType({})  # None: whichever is soonest


def soonest_of(draft: Draft) -> Draft:
    """The same draft, unless it waits and the forecast knows a better card or partition for it."""
    if draft.build.verdict.outcome != "waits" or draft.errors:
        return draft
    from gputui.suggest.sooner import soonest

    better = draft.becoming(draft.choices, completing=soonest)
    is_same = (
        better.build.assessment.argv == draft.build.assessment.argv and better.build.request == draft.build.request
    )
    return draft if is_same else replace(better, is_soonest=True)


def is_being_asked(draft: Draft, outlook: Outlook) -> bool:
    return draft.awaits_the_site and not outlook.is_asked


def is_foreign_script(draft: Draft) -> bool:
    if not draft.opened or draft.build.verdict.is_taken_by_site:
        return False
    from gputui.suggest.porting.signs import is_foreign

    return is_foreign(draft.reading.cluster, draft.build.request)


def _with_card_verdicts(draft: Draft, outlook: Outlook) -> Outlook:
    """Each is what choosing that card gives. A wait from before stays until its successor has come."""
    on_cards = {}
    for kind in (None, *usable_kinds(draft.reading.cluster)):
        key = kind.key if kind else None
        with contextlib.suppress(InputError):
            verdict, before = draft.on_card(kind).build.verdict, outlook.on_cards.get(key)
            is_same = (
                before and before.verdict.outcome == verdict.outcome and before.verdict.resources == verdict.resources
            )
            on_cards[key] = Start(verdict, before.wait if before and is_same else None)
    return outlook._replace(on_cards=on_cards)


def _with_queue(draft: Draft, outlook: Outlook) -> Outlook:
    return outlook._replace(queued={row.kind.key: row.queued for row in inventory(draft.reading.cluster)})


def _with_findings(draft: Draft, outlook: Outlook) -> Outlook:
    return outlook._replace(findings=draft.findings(), ports=is_foreign_script(draft))


def _with_wait(draft: Draft, outlook: Outlook) -> Outlook:
    return outlook._replace(wait=draft.build.assessment.wait, is_forecast=True)


def _with_fixes(draft: Draft, outlook: Outlook) -> Outlook:
    return outlook._replace(fixes=draft.build.assessment.fixes)


def _with_card_waits(draft: Draft, outlook: Outlook) -> Outlook:
    verdicts = {key: start.verdict for key, start in outlook.on_cards.items()}
    if None in verdicts and draft.chosen:  # choosing Soonest lets the forecast pick
        verdicts[None] = soonest_of(draft.on_card(None)).build.verdict
    waits = waits_for(draft.reading.cluster, list(verdicts.values()), effort=0.5)
    return outlook._replace(on_cards={key: Start(verdicts[key], wait) for key, wait in zip(verdicts, waits)})


Step = Callable[[Draft, Outlook], Outlook]
QUICK_STEPS: tuple[Step, ...] = (_with_card_verdicts, _with_queue)
FORECAST_STEPS: tuple[Step, ...] = (_with_wait, _with_findings, _with_fixes, _with_card_waits)
