"""What a port gives up, by which the places that it could go to are compared."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.catalogue import Card
from gputui.gpus.kinds import GpuKind
from gputui.lint.site_rules import broken_amounts, broken_options
from gputui.model.codes import Code
from gputui.suggest.defaults import Built
from gputui.suggest.partitions import allowed_nodes, nodes_in
from gputui.suggest.porting.card import Meant
from gputui.suggest.porting.demands import Demands
from gputui.suggest.shape import Shape, shape_of
from gputui.suggest.spelling.verdicts import as_run
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.layout import kinds_on, layout_of
from gputui.verdict.result import Verdict

_UNKNOWN_VRAM = 0.25  # a card of unknown size is a better bet than one that lacks more than this share
_USEFUL_MINUTES = 60  # for a script that names no time


class Goal(NamedTuple):
    meant: Meant
    resources: Resources  # of the request with nothing that places it
    demands: Demands

    @property
    def shape(self) -> Shape:
        return shape_of(self.resources)


class Loss(NamedTuple):
    """Lower is better, and an earlier field outweighs all later ones. A float is the share that is lost."""

    never_starts: bool = False
    several_slices: bool = False  # they cannot work together
    vram: float = 0
    room_for_model: float = 0
    cannot_compute: bool = False  # in bf16, which the commands ask for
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
    lacks_bf16: bool = False
    cpus: float = 0
    other_card: bool = False
    more_nodes: int = 0


def share_lost(had: float, left: float) -> float:
    return round(max(0.0, 1 - left / had), 3) if had else 0


def maker_of(card: Card | None) -> str:
    """A script that names no card is taken to be for CUDA."""
    return card.model.partition(" ")[0] if card else "NVIDIA"


def makers_of(meant: Meant) -> set[str]:
    return {maker_of(card) for card in meant.cards or [None]}


def least_loss(goal: Goal, kinds: Sequence[GpuKind], shape: Shape) -> Loss:
    """What these cards in this shape cost, before Slurm's rules are held against them."""
    meant, wanted = goal.meant, goal.shape
    cards = [kind.identity.card for kind in kinds]
    sliced = not meant.is_sliced and any(kind.identity.slice for kind in kinds)
    needs_bf16 = bool(meant.cards) and all(card.bf16 for card in meant.cards)
    demands, sizes = goal.demands, [kind.identity.least_gb for kind in kinds if kind.identity.sizes]
    return Loss(
        room_for_model=share_lost(demands.model_gb, min(sizes) * shape.gpus) if sizes else 0,
        cannot_compute=demands.bf16 and any(card and not card.bf16 for card in cards),
        mixes_cards=demands.is_one_run and shape.nodes > 1 and len(set(cards)) > 1,
        several_slices=sliced and shape.gpus > 1,
        vram=max((vram_lost(meant, kind) for kind in kinds), default=_UNKNOWN_VRAM if meant.gb else 0),
        gpus=share_lost(wanted.gpus, shape.gpus),
        other_maker=any(maker_of(card) not in makers_of(meant) for card in cards if card),
        other_gpus_per_node=shape.per_node != wanted.per_node,
        sliced=sliced,
        lacks_bf16=needs_bf16 and not all(card and card.bf16 for card in cards),
        other_card=bool(meant.cards) and not meant.cards.issuperset(cards),
        more_nodes=max(0, shape.nodes - wanted.nodes),
    )


def vram_lost(meant: Meant, kind: GpuKind) -> float:
    if meant.gb and not kind.identity.sizes:
        return _UNKNOWN_VRAM
    return share_lost(meant.gb, kind.identity.least_gb)


def kinds_given(cluster: Cluster, built: Built) -> list[GpuKind]:
    resources = parse_resources(as_run(built.request, built.verdict), cluster.config.release)
    partitions = resources.partitions or [built.verdict.partition]
    return kinds_on(cluster, resources, allowed_nodes(cluster, resources) & nodes_in(cluster, partitions))


def loss_of(cluster: Cluster, goal: Goal, built: Built) -> Loss:
    request, verdict = built
    before, after = goal.resources, parse_resources(request, cluster.config.release)
    shape, kinds = shape_of(after), kinds_given(cluster, built)
    if any(not kind.is_declared for kind in kinds) and not after.gpu:  # nobody can count them
        shape = shape._replace(gpus=goal.shape.gpus)
    given_gpus = max([verdict.totals.get("gres/gpu", 0), *(fit.allocation.gpus for fit in verdict.fits)])
    on_gpu_nodes = not after.gpu and bool(verdict.capable) and not verdict.capable & ~cluster.topology.having("gpu")
    broken = [*broken_options(cluster.site, request, after), *broken_amounts(cluster, after, verdict)]
    kept = shape.gpus / goal.shape.gpus if goal.shape.gpus else 1  # fewer GPUs need less of all else
    minutes = after.minutes or verdict.minutes or _USEFUL_MINUTES
    return least_loss(goal, kinds, shape)._replace(
        never_starts=verdict.outcome == "never",
        time=share_lost(before.minutes or _USEFUL_MINUTES, minutes),
        cannot_be_judged=verdict.outcome == "unknown" and not verdict.may_start,
        unasked_gpus=given_gpus > shape.gpus or on_gpu_nodes,
        array_tasks=share_lost(before.array.tasks, after.array.tasks),
        tasks=share_lost(layout_of(before).tasks * kept, layout_of(after).tasks),
        broken_site_rules=len(broken),
        waits_for_staff=any(cause.code == Code.NODES_OUT for cause in verdict.causes),
        ram=share_lost(ram_of(before) * kept, ram_given(verdict, after)),
        preemptable=verdict.preemptable,
        cpus=share_lost(cpus_of(before) * kept, cpus_given(verdict, after)),
    )


def cpus_given(verdict: Verdict, resources: Resources) -> int:
    """As it is written, or as the defaults fill it in where the site takes no such option."""
    is_written = resources.cpus_per_task or resources.cpus_per_gpu or not verdict.answer
    return cpus_of(resources) if is_written else verdict.totals.get("cpu", 0)


def ram_given(verdict: Verdict, resources: Resources) -> int:
    return ram_of(resources) or (verdict.totals.get("mem", 0) if verdict.answer else 0)


def cpus_of(resources: Resources) -> int:
    """Of the whole job, as it is written."""
    return resources.cpus_per_gpu * shape_of(resources).gpus or layout_of(resources).tasks * (
        resources.cpus_per_task or 1
    )


def ram_of(resources: Resources) -> int:
    """Of the whole job, as it is written; 0 for the default, and for all that a node has."""
    if not resources.memory:
        return 0
    shape = shape_of(resources)
    return (
        resources.memory.mib * {"node": shape.nodes, "gpu": shape.gpus, "cpu": cpus_of(resources)}[resources.memory.per]
    )
