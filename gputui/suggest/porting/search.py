"""The place on this cluster where a request gives up least."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait, waits_for
from gputui.gpus.kinds import GpuKind
from gputui.lint.site_rules import rules_on
from gputui.model.choices import UserChoices
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.request import Request
from gputui.model.units import UNLIMITED
from gputui.suggest.defaults import Built, accounts_to_try
from gputui.suggest.filling import with_defaults
from gputui.suggest.gpu_choice import restrict_to_gpu
from gputui.suggest.needs import least_vram
from gputui.suggest.partitions import offered_partitions
from gputui.suggest.porting.losses import Goal, Loss, kinds_given, least_loss, loss_of, share_lost
from gputui.suggest.porting.shape import reshaped, shapes_within
from gputui.suggest.porting.shrinking import shrunk, within_rule
from gputui.suggest.ranking import Rank, rank_of
from gputui.suggest.shape import Shape, in_one_option, with_type
from gputui.suggest.whole_nodes import on_whole_nodes
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import parse_resources
from gputui.verdict.hidden_nodes import may_use_hidden
from gputui.verdict.judge import judge

_MOST_PLACES, _MOST_ONCE_FOUND, _MOST_ACCOUNTS, _MOST_FORECASTS = 600, 120, 8, 6


class _Place(NamedTuple):
    least_loss: Loss
    partition: Partition
    kind: GpuKind | None  # None: whichever the partition has
    nodes: NodeSet
    shape: Shape


class _Score(NamedTuple):
    loss: Loss
    prospect: float
    mixes_cards: bool  # several nodes run at the pace of the slowest
    wait: float  # forecast only where all the above are equal
    is_narrowed: bool  # to one card, where any would do
    spare_vram: int
    is_moved: bool
    takes_whole_nodes: bool
    rank: Rank

    def is_level_with(self, other: "_Score") -> bool:
        return (self.loss, self.prospect, self.mixes_cards) == (other.loss, other.prospect, other.mixes_cards)


class _Candidate(NamedTuple):
    score: _Score
    built: Built

    def waiting(self, wait: Wait | None) -> "_Candidate":
        return self._replace(score=self.score._replace(wait=wait.likely if wait else UNLIMITED))


def best_place(cluster: Cluster, goal: Goal, request: Request, partitions: tuple[str, ...]) -> Built:
    """`request` has nothing that places it; `partitions` are those that it named."""
    found = list(_scored(cluster, goal, request, partitions))
    if not found:
        return Built(request, judge(cluster, request))
    found.sort(key=lambda candidate: candidate.score)
    best = found[0].score
    finalists = [candidate for candidate in found if candidate.score.is_level_with(best)][:_MOST_FORECASTS]
    if len(finalists) > 1:
        waits = waits_for(cluster, [candidate.built.verdict for candidate in finalists])
        finalists = [candidate.waiting(wait) for candidate, wait in zip(finalists, waits)]
    return min(finalists, key=lambda candidate: candidate.score).built


def _scored(cluster: Cluster, goal: Goal, request: Request, partitions: tuple[str, ...]) -> Iterator[_Candidate]:
    least = Loss(never_starts=True)
    too_many: dict[tuple[str, GpuKind | None], int] = {}  # GPUs, by a limit
    tried = 0
    for place in sorted(_places(cluster, goal), key=lambda place: place.least_loss):
        if least < place.least_loss or tried >= (_MOST_PLACES if least.never_starts else _MOST_ONCE_FOUND):
            break
        if place.shape.gpus >= too_many.get((place.partition.name, place.kind), UNLIMITED):
            continue
        tried += 1
        attempts = list(_attempts(cluster, goal, request, place))
        for built in attempts:
            kinds = kinds_given(cluster, built)
            score = _Score(
                loss_of(cluster, goal, built),
                built.verdict.prospect,
                mixes_cards=place.shape.nodes > 1 and len({kind.identity.card for kind in kinds}) > 1,
                wait=0,
                is_narrowed=place.kind is not None
                and not (goal.meant.gb or goal.demands.model_gb or goal.demands.bf16),
                spare_vram=least_vram(kinds) if goal.meant.gb else 0,
                is_moved=place.partition.name not in partitions,
                takes_whole_nodes=place.partition.exclusive == "node",
                rank=rank_of(cluster, built.request, built.verdict),
            )
            least = min(least, score.loss)
            yield _Candidate(score, built)
        too_many[place.partition.name, place.kind] = max(map(_gpus_over_limit, attempts))


def _gpus_over_limit(built: Built) -> int:
    """The fewest GPUs that a limit on the whole job is seen to refuse."""
    limits = (cause for cause in built.verdict.causes if cause.code == Code.JOB_LIMIT)
    shortfalls = (short for cause in limits for short in cause.shortfalls[:1] if short.resource.startswith("gres/gpu"))
    total = built.verdict.totals.get("gres/gpu")
    return min((short.allowed + 1 for short in shortfalls if short.allowed < short.asked == total), default=UNLIMITED)


def _places(cluster: Cluster, goal: Goal) -> Iterator[_Place]:
    topology, wanted = cluster.topology, goal.shape
    for partition in offered_partitions(cluster):
        members = topology.in_partition[partition.name]
        kinds = [kind for kind in topology.kinds if kind.gres == "gpu" and kind.nodes & members]
        if not wanted.gpus or (not kinds and may_use_hidden(cluster, goal.resources, partition)):
            yield _Place(least_loss(goal, (), wanted), partition, None, members, wanted)
            continue
        if topology.has_undeclared_gpus:
            time = share_lost(goal.resources.minutes, partition.max_minutes)
            for card in kinds:
                loss = least_loss(goal, [card], wanted)._replace(time=time)
                yield _Place(loss, partition, card, members & card.nodes, wanted)
            continue
        # Untyped is the widest choice, and the right one where no card is meant.
        any_kind = [] if goal.meant.gb or cluster.site.typed_gpus or not kinds else [None]
        for kind in (*any_kind, *kinds):
            alike = [
                other for other in kinds if not kind or (other.type == kind.type and _is_as_good(goal, kind, other))
            ]
            nodes = members & union(other.nodes for other in alike)
            per_node = max(hardware.count("gpu", kind and kind.type) for hardware, _ in topology.by_hardware(nodes))
            most_nodes = min(nodes.bit_count(), partition.max_nodes)
            time = share_lost(goal.resources.minutes, partition.max_minutes)
            for shape in shapes_within(goal.resources, most_nodes, per_node, goal.demands.follows_nodes):
                yield _Place(least_loss(goal, alike, shape)._replace(time=time), partition, kind, nodes, shape)


def _is_as_good(goal: Goal, kind: GpuKind, other: GpuKind) -> bool:
    if least_loss(goal, [kind, other], goal.shape).mixes_cards:
        return False
    return least_loss(goal, [other], goal.shape) <= least_loss(goal, [kind], goal.shape)


def _attempts(cluster: Cluster, goal: Goal, request: Request, place: _Place) -> Iterator[Built]:
    """Under each account and QOS, until one costs nothing more."""
    request = _placed(cluster, goal, request, place)
    accounts = accounts_to_try(cluster, request, place.partition)
    if "account" in request:  # it may not open this partition
        accounts = [*accounts, *accounts_to_try(cluster, request.edited({"account": None}), place.partition)]
    for account_and_qos in accounts[:_MOST_ACCOUNTS]:
        built = shrunk(cluster, request.edited(account_and_qos))
        if "exclusive" in built.request and place.shape.gpus and loss_of(cluster, goal, built).unasked_gpus:
            shared = request.edited({**account_and_qos, "exclusive": None})
            built = shrunk(cluster, _with_defaults_for(cluster, shared, place, (*CPU_OPTIONS, *MEMORY_OPTIONS)))
        yield built
        if loss_of(cluster, goal, built) <= place.least_loss:
            break


def _placed(cluster: Cluster, goal: Goal, request: Request, place: _Place) -> Request:
    site, kind = cluster.site, place.kind
    request = request.edited({"partition": place.partition.name or None})
    if kind and not kind.is_declared:
        request = request.edited({"nodes": str(place.shape.nodes)})
        return on_whole_nodes(cluster, request, place.partition, kind, partial(_is_as_good, goal, kind))
    if place.shape.gpus:
        request = reshaped(request, goal.resources, place.shape)
        option = "gres" if cluster.config.select_type in ("cons_res", "linear") else site.gpu_option
        if option and any(name != option and name in request for name in GPU_OPTIONS):
            request = in_one_option(request, place.shape, option)
        for rule, _ in rules_on(cluster, place.nodes):
            request = within_rule(request, parse_resources(request, cluster.config.release), rule)
    if kind:
        members = cluster.topology.in_partition[place.partition.name]
        request = restrict_to_gpu(cluster, request, kind, members, partial(_is_as_good, goal, kind))
        request = with_type(request, kind.type)
    return _with_defaults_for(cluster, request, place, site.required)


def _with_defaults_for(cluster: Cluster, request: Request, place: _Place, options: tuple[str, ...]) -> Request:
    if not options:
        return request
    filled = with_defaults(cluster, UserChoices(request), request, place.partition, place.nodes)
    return request.edited({name: filled.get(name) for name in options if name not in request})
