"""The request as the user made it, against which each changed one is weighed."""

from functools import cached_property
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.model.codes import Code
from gputui.model.findings import Message, Said
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Suits, gpu_item
from gputui.suggest.needs import gpus_of, least_vram, needs_of
from gputui.suggest.ranking import broken_site_rules
from gputui.suggest.sacrifices import given_up, share_kept
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.judge import judge
from gputui.verdict.layout import kinds_on
from gputui.verdict.purposes import is_only_for_shells
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Verdict


class Changed(NamedTuple):
    request: Request
    verdict: Verdict
    resources: Resources
    kinds: list[GpuKind]  # those that it can be given


class Original:
    def __init__(self, cluster: Cluster, request: Request, verdict: Verdict, suits: Suits | None, queued_as: str):
        self.cluster, self.request, self.verdict, self.queued_as = cluster, request, verdict, queued_as
        self.resources = parse_resources(request, cluster.config.release)
        self.needs = needs_of(cluster, request, verdict, suits)
        self.amounts_asked = ("cpu", "mem", "time") if self.resources.minutes else ("cpu", "mem")
        # Waiting does not help it.
        self.is_stuck = verdict.outcome == "never" or any(cause.code == Code.NODES_OUT for cause in verdict.causes)
        self._judged: dict[tuple[tuple[str, str], ...], Changed] = {}

    def changed_to(self, request: Request) -> Changed:
        """Many chains of edits end in one request."""
        if (key := tuple(request.options.items())) not in self._judged:
            self._judged[key] = self._judge(request)
        return self._judged[key]

    def _judge(self, request: Request) -> Changed:
        verdict = judge(self.cluster, request, self.queued_as)
        resources = verdict.resources or parse_resources(request, self.cluster.config.release)
        return Changed(request, verdict, resources, kinds_on(self.cluster, resources, verdict.capable))

    def allows(self, changed: Changed) -> bool:
        """Whether it may be offered at all, however soon it starts."""
        needs = self.needs
        if needs.is_sliced_by(changed.kinds) and changed.verdict.totals.get("gres/gpu", 0) > 1:
            return False  # slices cannot work together
        if self.queued_as and needs.wants_gpu and _names_type(changed.request) != _names_type(self.request):
            return False  # Slurm lets a queued job change its GPU type, but not gain or lose one
        if not self.is_stuck and self._broken_rules(changed) > self._rules_broken_already:
            return False
        if not self.is_stuck and self._is_only_for_shells(changed.verdict) > self._is_only_for_shells(self.verdict):
            return False
        if needs.wants_gpu and not changed.kinds:
            return False
        return not needs.suits or all(map(needs.suits, changed.kinds))

    def is_served_by(self, changed: Changed) -> bool:
        return all(map(self.needs.is_met_by, changed.kinds))

    def loss(self, changed: Changed) -> float:
        return self.needs.loss(changed.resources, changed.kinds)

    def loses_named_card(self, changed: Changed) -> bool:
        named = self.needs.named_kinds
        return bool(named) and any(kind not in named for kind in changed.kinds)

    def drawbacks(self, changed: Changed) -> float:
        """On the scale of an edit's cost."""
        needs, kinds, verdict = self.needs, changed.kinds, changed.verdict
        cost = 5.0 * self._broken_rules(changed)
        cost += 4 if self.loses_named_card(changed) else 0
        cost += 4 if self._is_only_for_shells(verdict) else 0
        cost += 3 if needs.is_sliced_by(kinds) else 0
        cost += 2 if DEPENDS_ON_NODE_CHOICE in verdict.doubts else 0
        cost += 1 if verdict.preemptable else 0
        return cost + (0.5 if 0 < least_vram(kinds) < least_vram(needs.kinds) else 0)

    def is_outdone(self, changed: Changed, other: Changed) -> bool:
        """Whether nobody would choose it, if the other starts as soon."""
        names, others = (set(each.request.changes_from(self.request)) for each in (changed, other))
        shares_cards = not self.needs.wants_gpu or any(kind in other.kinds for kind in changed.kinds)
        if (others <= names and shares_cards) or _is_the_same_job(changed, other):
            return True
        if self._keeps_more(changed, other):
            return False
        return self._keeps_more(other, changed) and (others <= names or not self.is_served_by(changed))

    def is_a_smaller_form(self, changed: Changed, other: Changed) -> bool:
        """On some of the same cards, with less time, CPUs or RAM, and with more of nothing."""
        has_less = any(share_kept(other.verdict, changed.verdict, amount) < 1 for amount in self.amounts_asked)
        shares_cards = any(kind in other.kinds for kind in changed.kinds)
        return has_less and shares_cards and not self._keeps_more(changed, other)

    def _keeps_more(self, changed: Changed, other: Changed) -> bool:
        """Of anything that the user asked for."""
        return (
            self.loss(changed) < self.loss(other)
            or self.loses_named_card(changed) < self.loses_named_card(other)
            or changed.verdict.preemptable < other.verdict.preemptable
            or any(share_kept(changed.verdict, other.verdict, amount) < 1 for amount in self.amounts_asked)
        )

    def change_to(self, changed: Changed) -> Message:
        needs, kinds, changes = self.needs, changed.kinds, changed.request.changes_from(self.request)
        notes = list(given_up(self.cluster, self.verdict, changed.verdict, needs.gpus))
        resources = self.resources
        names_gpu = resources.gpu and (resources.gpu.type or resources.constraint or resources.nodelist)
        respelt = all(
            (value or "").lower() == (self.request.get(name) or "").lower() for name, value in changes.items()
        )
        is_moved = any(kind not in needs.kinds for kind in kinds)
        if (needs.kinds or names_gpu or needs.vram_gb) and is_moved and not respelt:
            less_than = needs.vram_gb if 0 < least_vram(kinds) < needs.vram_gb else None
            moves = [Said("moves-to-other-gpus", kinds=tuple(kinds), less_than_gb=less_than)]
            if maker := next(filter(None, map(needs.foreign_maker, kinds)), ""):
                moves.append(Said("moves-to-other-maker", maker=maker))
            notes = moves + notes
        return change_between(self.request, changed.request, tuple(notes))

    def _is_only_for_shells(self, verdict: Verdict) -> bool:
        return is_only_for_shells(self.request.tool, verdict.partition, verdict.qos)

    def _broken_rules(self, changed: Changed) -> int:
        return broken_site_rules(self.cluster, changed.request, changed.verdict)

    @cached_property
    def _rules_broken_already(self) -> int:
        return broken_site_rules(self.cluster, self.request, self.verdict)


def _is_the_same_job(changed: Changed, other: Changed) -> bool:
    """Such as one that names its card by type, and one that does so by a feature."""
    differences = changed.request.changes_from(other.request).keys()
    is_alike = changed.kinds == other.kinds and gpus_of(changed.resources) == gpus_of(other.resources)
    return is_alike and differences <= {*GPU_OPTIONS, "constraint", "exclude"}


def _names_type(request: Request) -> bool:
    asked = gpu_item(request)
    return bool(asked and asked.item.type)


def used_and_dropped(before: Request, after: Request) -> tuple[tuple[tuple[str, str], ...], tuple[str, ...]]:
    changes = after.changes_from(before)
    used = tuple((name, value) for name, value in changes.items() if value is not None)
    return used, tuple(name for name, value in changes.items() if value is None)


def change_between(before: Request, after: Request, notes: tuple[Message, ...]) -> Message:
    used, dropped = used_and_dropped(before, after)
    return Said("change-options", used=used, dropped=dropped, notes=notes)
