"""What the user came for, and the one measure of how much of it a request gives up.

A new preference about cards is a field of `Goal`, a test in its methods and a field of `Loss`. Every search asks those.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import ModelNeed
from gputui.lint.site_rules import broken_amounts, broken_options
from gputui.model.codes import Code
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Shape, Suits, gpus_of, shape_of
from gputui.suggest.partitions import allowed_nodes, nodes_in
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.layout import kinds_on, layout_of
from gputui.verdict.result import Verdict

Amount = Literal["cpu", "mem", "time"]
USUAL_MAKER = "NVIDIA"  # a program is taken to be for CUDA where nothing tells
_WORTH_IF_UNUSABLE = 0.05  # of a card that the program was not built for
_USEFUL_MINUTES = 60  # for a script that names no time


class Goal(NamedTuple):
    """What a better request should keep. A field that is left at its default asks for nothing."""

    shape: Shape = Shape(1, 0)
    vram_gb: int = 0  # of each card
    unknown_vram_loss: float = 1  # the share of that which a card of unknown size is taken to lack
    model: ModelNeed | None = None  # that a script names
    makers: frozenset[str] = frozenset()  # that the program is built for
    needs_bf16: bool = False  # the program fails without it
    had_bf16: bool = False  # so the program may use it
    wants_whole: bool = False  # no MIG slices or shards
    wants_one_card: bool = False  # its processes work in step, so the slowest and smallest card limits all
    named_kinds: Collection[GpuKind] | None = None  # the cards that the user named, if they named any
    suits: Suits | None = None  # where the user said which cards will do, that alone counts
    # Time, CPUs and RAM are measured against one of these:
    verdict: Verdict | None = None  # what the request gets on this cluster
    foreign: Resources | None = None  # what a script for another cluster asks for

    def is_met_by(self, kind: GpuKind) -> bool:
        """Whether the job would do its work on this card."""
        if self.suits:
            return self.suits(kind)
        return not (self.vram_lost(kind) or self.cannot_use(kind))

    def vram_lost(self, kind: GpuKind) -> float:
        """The share of the VRAM that this card lacks. One whose size is unsettled counts at its smallest."""
        if not self.vram_gb:
            return 0
        return max(0, 1 - kind.identity.least_gb / self.vram_gb) if kind.identity.sizes else self.unknown_vram_loss

    def cannot_use(self, kind: GpuKind) -> bool:
        """Whether the program is known not to run on this card, however large it is."""
        if self.needs_bf16 and kind.has_bf16 is False:
            return True
        return self.is_of_other_maker(kind) and kind not in (self.named_kinds or ())

    def is_of_other_maker(self, kind: GpuKind) -> bool:
        return bool(self.makers and kind.maker) and kind.maker not in self.makers


class Loss(NamedTuple):
    """What a request gives up of a goal. Lower is better, and an earlier field outweighs all later ones.

    A float is the share that is lost, from 0 to 1.
    """

    never_starts: bool = False
    several_slices: bool = False  # they cannot work together
    vram: float = 0
    room_for_model: float = 0
    may_lack_needed_bf16: bool = False
    mixes_cards: bool = False  # in one run
    gpus: float = 0
    other_maker: bool = False
    other_gpus_per_node: bool = False  # the commands count on them
    time: float = 0
    cannot_be_judged: bool = False
    sliced: bool = False
    unasked_gpus: bool = False  # a whole node brings them
    array_tasks: float = 0
    tasks: float = 0
    broken_site_rules: int = 0
    waits_for_staff: bool = False
    ram: float = 0
    preemptable: bool = False
    may_lose_bf16: bool = False
    cpus: float = 0
    other_card: bool = False  # than those that were named
    more_nodes: int = 0
    gpu_memory: float = 0  # the usable VRAM of all its GPUs: the losses of VRAM, GPUs and maker in one figure

    @property
    def of_the_card(self) -> tuple[float, ...]:
        """The losses that make one card a step down from another."""
        return self.vram, self.room_for_model, self.may_lack_needed_bf16, self.sliced, self.other_maker


def least_vram(kinds: Iterable[GpuKind]) -> int:
    """The GB that a job is sure of on any of these cards; 0 if nothing tells."""
    return min((kind.identity.least_gb for kind in kinds), default=0)


def least_loss(goal: Goal, kinds: Sequence[GpuKind], shape: Shape) -> Loss:
    """What these cards in this shape give up. It needs no verdict, which can only add to it."""
    wanted, unfit = goal.shape, [kind for kind in kinds if not goal.is_met_by(kind)]
    vram = max(map(goal.vram_lost, unfit), default=goal.unknown_vram_loss if goal.vram_gb and not kinds else 0)
    gpus = max(0, 1 - shape.gpus / wanted.gpus) if wanted.gpus else 0
    sliced = goal.wants_whole and not all(kind.is_whole for kind in kinds)
    vram_left = _WORTH_IF_UNUSABLE if any(map(goal.cannot_use, unfit)) else 1 - vram
    gpus_left = 1 / wanted.gpus if sliced and wanted.gpus else 1 - gpus  # a program can use only one slice
    without_bf16 = [kind for kind in kinds if not kind.has_bf16]
    return Loss(
        several_slices=sliced and shape.gpus > 1,
        vram=vram,
        room_for_model=_room_lost(goal, kinds, shape),
        may_lack_needed_bf16=goal.needs_bf16 and any(kind.identity.card for kind in without_bf16),
        mixes_cards=goal.wants_one_card and mixes_cards(kinds, shape),
        gpus=gpus,
        other_maker=any(map(goal.is_of_other_maker, unfit)),
        other_gpus_per_node=shape.per_node != wanted.per_node,
        sliced=sliced,
        may_lose_bf16=goal.had_bf16 and bool(without_bf16),
        other_card=goal.named_kinds is not None and not all(map(goal.named_kinds.__contains__, kinds)),
        more_nodes=max(0, shape.nodes - wanted.nodes),
        gpu_memory=round(1 - vram_left * gpus_left, 9),  # so that equal losses tie
    )


def mixes_cards(kinds: Iterable[GpuKind], shape: Shape) -> bool:
    """Whether the job's nodes could have unlike cards."""
    return shape.nodes > 1 and len({kind.identity.card for kind in kinds}) > 1


def _room_lost(goal: Goal, kinds: Sequence[GpuKind], shape: Shape) -> float:
    sized = [kind for kind in kinds if kind.identity.sizes]
    if not goal.model or not sized:
        return 0
    return share_lost(goal.model.on(min(goal.model.gpus, shape.gpus)).gb, least_vram(sized))


def kinds_given(cluster: Cluster, goal: Goal, request: Request, verdict: Verdict) -> list[GpuKind]:
    """The kinds of GPU that a request can get. A port counts those on nodes that are too small for it too."""
    resources = parse_resources(as_run(request, verdict), cluster.config.release)
    if not goal.foreign:
        return kinds_on(cluster, resources, verdict.capable)
    partitions = resources.partitions or [verdict.partition]
    return kinds_on(cluster, resources, allowed_nodes(cluster, resources) & nodes_in(cluster, partitions))


def as_run(request: Request, verdict: Verdict) -> Request:
    """The request with the changes that the site's submit plugin is taken to make."""
    return request.edited(dict(verdict.rewritten)) if verdict.rewritten else request


def loss_of(cluster: Cluster, goal: Goal, request: Request, verdict: Verdict, kinds: Sequence[GpuKind]) -> Loss:
    """All that a request gives up, where it gets one of these kinds of GPU."""
    resources = parse_resources(request, cluster.config.release)
    is_uncounted = bool(kinds) and cluster.topology.has_undeclared_gpus and not resources.gpu
    shape = Shape(layout_of(resources).nodes, goal.shape.gpus if is_uncounted else gpus_of(resources))
    given_gpus = max([verdict.totals.get("gres/gpu", 0), *(fit.allocation.gpus for fit in verdict.fits)])
    on_gpu_nodes = not resources.gpu and bool(verdict.capable) and not verdict.capable & ~cluster.topology.having("gpu")
    loss = least_loss(goal, kinds, shape)._replace(
        never_starts=verdict.outcome == "never",
        cannot_be_judged=verdict.outcome == "unknown" and not verdict.may_start,
        unasked_gpus=given_gpus > shape.gpus or on_gpu_nodes,
        broken_site_rules=broken_site_rules(cluster, request, verdict),
        waits_for_staff=any(cause.code == Code.NODES_OUT for cause in verdict.causes),
        preemptable=verdict.preemptable,
    )
    if before := goal.foreign:
        kept = shape.gpus / goal.shape.gpus if goal.shape.gpus else 1  # fewer GPUs need less of all else
        return _against_script(loss, before, resources, verdict, kept)
    return _against_verdict(loss, goal.verdict, verdict) if goal.verdict else loss


def _against_script(loss: Loss, before: Resources, after: Resources, verdict: Verdict, gpus_kept: float) -> Loss:
    return loss._replace(
        time=share_lost(before.minutes or _USEFUL_MINUTES, after.minutes or verdict.minutes or _USEFUL_MINUTES),
        array_tasks=share_lost(before.array.tasks, after.array.tasks),
        tasks=share_lost(layout_of(before).tasks * gpus_kept, layout_of(after).tasks),
        ram=share_lost(ram_of(before) * gpus_kept, ram_given(verdict, after)),
        cpus=share_lost(cpus_of(before) * gpus_kept, cpus_given(verdict, after)),
    )


def _against_verdict(loss: Loss, before: Verdict, after: Verdict) -> Loss:
    """A request that never starts gets nothing, so it has no time, CPUs or RAM to lose."""
    if before.outcome != "waits":
        return loss
    return loss._replace(
        time=1 - share_kept(before, after, "time"),
        ram=1 - share_kept(before, after, "mem"),
        cpus=1 - share_kept(before, after, "cpu"),
    )


def share_lost(had: float, left: float) -> float:
    """Rounded, so that a trifle is no loss."""
    return round(max(0.0, 1 - left / had), 3) if had else 0


def share_kept(before: Verdict, after: Verdict, amount: Amount) -> float:
    """How much of an amount is left. What a whole node or a default threw in does not count as lost."""
    if not (before.resources and after.resources):
        return 1
    if amount == "time":
        return min(1, assured_minutes(after) / max(1, assured_minutes(before)))
    if amount == "cpu":
        was_changed = _cpus_asked(after.resources) != _cpus_asked(before.resources)
    else:
        was_changed = after.resources.memory != before.resources.memory
    left, had = after.totals.get(amount, 0), before.totals.get(amount, 0)
    return left / had if was_changed and 0 < left < had else 1


def _cpus_asked(resources: Resources) -> tuple[int, ...]:
    return resources.cpus_per_task, resources.cpus_per_gpu, resources.tasks, resources.tasks_per_node


def assured_minutes(verdict: Verdict) -> int:
    """The time that a job is sure of: its --time-min, or else its limit."""
    return (verdict.resources and verdict.resources.min_minutes) or verdict.minutes


def cpus_of(resources: Resources) -> int:
    """The CPUs of the whole job, as it is written."""
    for_gpus = resources.cpus_per_gpu * shape_of(resources).gpus
    return for_gpus or layout_of(resources).tasks * (resources.cpus_per_task or 1)


def ram_of(resources: Resources) -> int:
    """The MiB of the whole job, as it is written; 0 for the default, and for all that a node has."""
    if not resources.memory:
        return 0
    shape = shape_of(resources)
    times = {"node": shape.nodes, "gpu": shape.gpus, "cpu": cpus_of(resources)}
    return resources.memory.mib * times[resources.memory.per]


def cpus_given(verdict: Verdict, resources: Resources) -> int:
    """The CPUs as they are written, or the defaults where the site takes no such option."""
    is_written = resources.cpus_per_task or resources.cpus_per_gpu or not verdict.answer
    return cpus_of(resources) if is_written else verdict.totals.get("cpu", 0)


def ram_given(verdict: Verdict, resources: Resources) -> int:
    """The MiB as they are written, or the default where the site takes no such option."""
    return ram_of(resources) or (verdict.totals.get("mem", 0) if verdict.answer else 0)


def broken_site_rules(cluster: Cluster, request: Request, verdict: Verdict) -> int:
    """How many rules of the site's file the request breaks, before any plugin changes it."""
    judged = None if verdict.rewritten else verdict.resources
    resources = judged or parse_resources(request, cluster.config.release)
    return len([*broken_options(cluster.site, request, resources), *broken_amounts(cluster, resources, verdict)])


def billing_of(cluster: Cluster, verdict: Verdict) -> float:
    """What a minute of the job is billed, with its QOS's usage factor."""
    qos = (cluster.accounting.qos or {}).get(verdict.qos)
    return verdict.totals.get("billing", 0) * (qos.usage_factor if qos else 1)
