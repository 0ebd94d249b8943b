"""The request as the user made it, against which each fix is weighed."""

from collections.abc import Sequence

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Pause
from gputui.gpus.catalogue import read_name, size_feature
from gputui.gpus.kinds import GpuKind
from gputui.model.codes import Code
from gputui.model.format import nearest
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Shape, Suits, as_gpus, gpu_item, gpus_of
from gputui.suggest.loss import Amount, Goal, billing_of, broken_site_rules, least_vram, share_kept
from gputui.suggest.partitions import allowed_nodes, nodes_in
from gputui.suggest.search import Built, Candidate, Judge
from gputui.syntax.constraint import features_in
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.values import value_fault
from gputui.verdict.access import is_only_for_shells
from gputui.verdict.layout import kinds_on, layout_of
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Verdict

_DRASTIC = 0.75  # without this share of its time or RAM, a job is unlikely to do its work


class Original:
    """A request that waits or never starts, the goal that it stands for, and the judge of its fixes."""

    def __init__(self, cluster: Cluster, built: Built, suits: Suits | None, queued_as: str, pause: Pause) -> None:
        """`suits` tells the cards that will do, where the user said so."""
        request, verdict = built
        self.cluster, self.request, self.verdict = cluster, request, verdict
        self.resources = parse_resources(request, cluster.config.release)
        self.meant = request.edited({"gres": as_gpus(cluster, request.get("gres") or "") or request.get("gres")})
        meant = parse_resources(self.meant, cluster.config.release)
        self.kinds, goal = _gpus_wanted(cluster, meant, verdict)  # the kinds that it could be given
        self.goal = goal._replace(suits=suits, verdict=verdict)
        self.judge = Judge(cluster, self.goal, queued_as, pause)
        self.wants_gpu = bool(meant.gpu or self.kinds) or _miswrites_gpus(self.meant)
        self.amounts_asked: tuple[Amount, ...] = ("cpu", "mem", "time") if self.resources.minutes else ("cpu", "mem")
        # Waiting does not help it.
        self.is_stuck = verdict.outcome == "never" or any(cause.code == Code.NODES_OUT for cause in verdict.causes)
        self._broken_rules = broken_site_rules(cluster, request, verdict)

    def allows(self, fix: Candidate) -> bool:
        """Whether a fix may be offered at all, however soon it starts."""
        if fix.loss.sliced and fix.verdict.totals.get("gres/gpu", 0) > 1:
            return False  # slices cannot work together
        if self.judge.queued_as and self.wants_gpu and _names_type(fix.request) != _names_type(self.request):
            return False  # Slurm lets a queued job change its GPU type, but not gain or lose one
        if not self.is_stuck and fix.loss.broken_site_rules > self._broken_rules:
            return False
        if not self.is_stuck and self._is_only_for_shells(fix.verdict) > self._is_only_for_shells(self.verdict):
            return False
        if self.wants_gpu and not fix.kinds:
            return False
        return not self.goal.suits or self.is_served_by(fix)

    def is_served_by(self, fix: Candidate) -> bool:
        """Whether every card that the fix can get would do."""
        return all(map(self.goal.is_met_by, fix.kinds))

    def drawbacks(self, fix: Candidate) -> float:
        """What speaks against a fix besides its size, on the scale of an edit's cost."""
        loss = fix.loss
        return (
            5.0 * loss.broken_site_rules
            + 4 * loss.other_card
            + 4 * self._is_only_for_shells(fix.verdict)
            + 3 * loss.sliced
            + 2 * (DEPENDS_ON_NODE_CHOICE in fix.verdict.doubts)
            + 1 * loss.preemptable
            + 0.5 * (0 < least_vram(fix.kinds) < least_vram(self.kinds))
        )

    def price_ratio(self, fix: Candidate) -> float:
        """How many times as much a minute of the fix is billed."""
        had = billing_of(self.cluster, self.verdict)
        return billing_of(self.cluster, fix.verdict) / had if had else 1

    def is_outdone(self, fix: Candidate, other: Candidate) -> bool:
        """Whether nobody would choose the fix, if the other starts as soon."""
        names, others = (set(each.request.changes_from(self.request)) for each in (fix, other))
        shares_cards = not self.wants_gpu or _share_a_card(fix, other)
        if (others <= names and shares_cards) or _is_the_same_job(fix, other):
            return True
        if self._keeps_more(fix, other):
            return False
        return self._keeps_more(other, fix) and (others <= names or not self.is_served_by(fix))

    def is_a_smaller_form(self, fix: Candidate, other: Candidate) -> bool:
        """Whether the fix is on some of the other's cards, with less time, CPUs or RAM, and more of nothing."""
        return self.share_kept(other, fix) < 1 and _share_a_card(fix, other) and not self._keeps_more(fix, other)

    def share_kept(self, fix: Candidate, other: Candidate) -> float:
        """The least that the other keeps of the fix's time, CPUs or RAM."""
        return min(share_kept(fix.verdict, other.verdict, amount) for amount in self.amounts_asked)

    def _keeps_more(self, fix: Candidate, other: Candidate) -> bool:
        """Whether the fix keeps more than the other of anything that the user asked for."""
        return (
            fix.loss.gpu_memory < other.loss.gpu_memory
            or fix.loss.other_card < other.loss.other_card
            or fix.loss.preemptable < other.loss.preemptable
            or self.share_kept(fix, other) < 1
        )

    def _is_only_for_shells(self, verdict: Verdict) -> bool:
        return is_only_for_shells(self.request.tool, verdict.partition, verdict.qos)


def is_drastic(fix: Candidate) -> bool:
    """Whether it leaves so little time or RAM that the job is unlikely to do its work."""
    return max(fix.loss.ram, fix.loss.time) > _DRASTIC


def _share_a_card(fix: Candidate, other: Candidate) -> bool:
    return any(kind in other.kinds for kind in fix.kinds)


def _is_the_same_job(fix: Candidate, other: Candidate) -> bool:
    """Whether they differ only in how they name their card, as by its type and by a feature."""
    differences = fix.request.changes_from(other.request).keys()
    is_alike = fix.kinds == other.kinds and gpus_of(fix.resources) == gpus_of(other.resources)
    return is_alike and differences <= {*GPU_OPTIONS, "constraint", "exclude"}


def _names_type(request: Request) -> bool:
    asked = gpu_item(request)
    return bool(asked and asked.item.type)


def _gpus_wanted(cluster: Cluster, resources: Resources, verdict: Verdict) -> tuple[list[GpuKind], Goal]:
    """The kinds of GPU that a request could be given, and the goal of getting such GPUs."""
    allowed = allowed_nodes(cluster, resources)
    if not resources.gpu:
        undeclared = kinds_on(cluster, resources, allowed & nodes_in(cluster, resources.partitions))
        return undeclared, _goal_like(undeclared)._replace(vram_gb=least_vram(undeclared))
    named, here = _kinds_asked_for(cluster, resources), _kinds_in_its_partitions(cluster, resources)
    # A card that this cluster lacks still tells how much VRAM the job needs.
    unknown = [name for name in features_in(resources.constraint) if name not in cluster.topology.features]
    if not (here or named):
        unknown.append(resources.gpu.type or "")
    vram = max(least_vram(here or named), min(filter(None, map(_vram_by_name, unknown)), default=0))
    large_enough = [kind for kind in named if kind.identity.least_gb >= vram]
    kinds = kinds_on(cluster, resources, verdict.capable) or here or large_enough
    shape = Shape(layout_of(resources).nodes, gpus_of(resources))
    return kinds, _goal_like(kinds)._replace(shape=shape, vram_gb=vram, named_kinds=large_enough or None)


def _goal_like(kinds: Sequence[GpuKind]) -> Goal:
    """What a fix should keep of these cards, besides their VRAM."""
    makers = frozenset(kind.maker for kind in kinds if kind.maker)
    return Goal(makers=makers, wants_whole=all(kind.is_whole for kind in kinds))


def _kinds_asked_for(cluster: Cluster, resources: Resources) -> list[GpuKind]:
    """The cards that a request names by its type, its constraint or its nodes."""
    type = resources.gpu and resources.gpu.type
    if type and cluster.topology.has_undeclared_gpus:
        return kinds_named(cluster, resources)
    if type or resources.constraint or resources.nodelist:
        return kinds_on(cluster, resources, allowed_nodes(cluster, resources)) or kinds_named(cluster, resources)
    return []


def _kinds_in_its_partitions(cluster: Cluster, resources: Resources) -> list[GpuKind]:
    partitions = [nearest(name, cluster.partitions) or name for name in resources.partitions]
    partitions = partitions or [name for name, found in cluster.partitions.items() if found.is_default]
    return kinds_on(cluster, resources, allowed_nodes(cluster, resources) & nodes_in(cluster, partitions))


def kinds_named(cluster: Cluster, resources: Resources) -> list[GpuKind]:
    """The cards that the GPU type names, whatever this cluster calls them."""
    if not resources.gpu or not resources.gpu.type or not (named := read_name(resources.gpu.type)).card:
        return []
    return [
        kind
        for kind in cluster.topology.kinds
        if (kind.gres, kind.identity.card, kind.identity.slice) == (resources.gpu.name, named.card, named.slice)
        and (not named.size or named.size in kind.identity.sizes)
    ]


def _miswrites_gpus(request: Request) -> bool:
    values = ((name, request.options[name]) for name in GPU_OPTIONS if name in request)
    return any(value_fault(name, value) for name, value in values if name != "gres" or "gpu" in value)


def _vram_by_name(word: str) -> int:
    named, feature = read_name(word), size_feature(word)
    if named.card and not named.slice:
        return named.size or min(named.card.sizes)
    return named.size or (feature.gb if feature else 0)
