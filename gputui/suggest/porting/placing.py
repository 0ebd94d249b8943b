"""Finds the card, the partition and the shape on this cluster in which a script's request gives up least."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.forecast.wait import Forecast
from gputui.gpus.kinds import GpuKind
from gputui.lint.site_rules import rules_on
from gputui.model.base import UNLIMITED
from gputui.model.choices import UserChoices
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.request import Request
from gputui.model.site import NodeRule
from gputui.suggest.defaults import Preference, preference_for
from gputui.suggest.filling import with_defaults
from gputui.suggest.gpu_choice import (
    Changes,
    Shape,
    in_one_option,
    on_whole_nodes,
    restrict_to_gpu,
    shape_of,
    untyped_value,
    with_type,
)
from gputui.suggest.loss import Loss, cpus_of, least_loss, least_vram, mixes_cards, ram_of, share_lost
from gputui.suggest.partitions import accounts_to_try, offered_partitions
from gputui.suggest.search import Built, Candidate, Judge, Search, soonest_of
from gputui.suggest.shrink import resized, shrink
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.quantities import write_size
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.eligible import may_use_hidden
from gputui.verdict.judge import array_index_too_high
from gputui.verdict.layout import layout_of
from gputui.verdict.result import Cause, Shortfall, Verdict

_MOST_PLACES, _MOST_ONCE_FOUND, _MOST_ACCOUNTS, _MOST_FORECASTS = 600, 120, 8, 6
_MOST_CUTS, _WAYS_TO_CUT = 6, 4
_DISPENSABLE = ("gres-flags", "mincpus", "tmp", "sockets-per-node", "exclusive", "hint", "threads-per-core")
_ARRAY_RANGE = re.compile(r"(?P<first>\d+)-\d+(?P<step>:\d+)?(?P<throttle>%\d+)?")


class _Place(NamedTuple):
    """Where a request could go, and the least that it would give up there."""

    least_loss: Loss
    partition: Partition
    kind: GpuKind | None  # None: whichever the partition has
    nodes: NodeSet
    shape: Shape


class _Order(NamedTuple):
    """Lower is better, and an earlier field outweighs all later ones."""

    loss: Loss
    outcome_rank: float
    mixes_cards: bool  # several nodes run at the pace of the slowest
    # Where all the above are equal, the forecast counts before these:
    is_narrowed: bool  # to one card, where any would do
    spare_vram: int
    is_moved: bool
    takes_whole_nodes: bool
    preference: Preference

    def is_level_with(self, other: "_Order") -> bool:
        return (self.loss, self.outcome_rank, self.mixes_cards) == (other.loss, other.outcome_rank, other.mixes_cards)


def best_place(
    judge: Judge, request: Request, old_partitions: tuple[str, ...], forecast: Forecast, *, may_add_nodes: bool
) -> Built:
    """Places a request that has nothing which places it. It may get more nodes only if its commands would use them."""
    found = _PlaceSearch(judge, request, old_partitions, may_add_nodes).run()
    if not found:
        return judge(request).built
    level = [candidate.built for order, candidate in found if order.is_level_with(found[0].order)]
    return soonest_of(level[:_MOST_FORECASTS], forecast)


class _PlaceSearch(Search[_Place, _Order]):
    """Tries the places in the order of their least loss, until none that is left could beat the best."""

    def __init__(self, judge: Judge, request: Request, old_partitions: tuple[str, ...], may_add_nodes: bool) -> None:
        super().__init__(judge)
        self._request, self._old_partitions, self._may_add_nodes = request, old_partitions, may_add_nodes
        self._resources = parse_resources(request, self.cluster.config.release)
        self._too_many_gpus: dict[tuple[str, GpuKind | None], int] = {}  # by a limit, in a partition and of a kind

    def leads(self) -> Iterator[_Place]:
        places = (place for partition in offered_partitions(self.cluster) for place in self._places_in(partition))
        for place in sorted(places, key=lambda place: place.least_loss):
            if place.shape.gpus < self._too_many_gpus.get((place.partition.name, place.kind), UNLIMITED):
                yield place

    def candidates(self, place: _Place) -> Iterator[Candidate]:
        """The request in that place, under each account and QOS, and cut down until it fits."""
        request = self._moved_to(place)
        accounts = accounts_to_try(self.cluster, request, place.partition)
        if "account" in request:  # it may not open this partition
            accounts += accounts_to_try(self.cluster, request.edited({"account": None}), place.partition)
        too_many = 0
        for account_and_qos in accounts[:_MOST_ACCOUNTS]:
            candidate = self._shrunk(request.edited(account_and_qos))
            if "exclusive" in candidate.request and place.shape.gpus and candidate.loss.unasked_gpus:
                shared = request.edited({**account_and_qos, "exclusive": None})
                candidate = self._shrunk(self._with_defaults(shared, place, (*CPU_OPTIONS, *MEMORY_OPTIONS)))
            too_many = max(too_many, _gpus_over_limit(candidate.verdict))
            self._too_many_gpus[place.partition.name, place.kind] = too_many
            yield candidate

    def order(self, place: _Place, candidate: Candidate) -> _Order:
        goal = self.goal
        return _Order(
            candidate.loss,
            candidate.verdict.outcome_rank,
            mixes_cards=mixes_cards(candidate.kinds, place.shape),
            is_narrowed=place.kind is not None and not (goal.vram_gb or goal.model or goal.needs_bf16),
            spare_vram=least_vram(candidate.kinds) if goal.vram_gb else 0,
            is_moved=place.partition.name not in self._old_partitions,
            takes_whole_nodes=place.partition.exclusive == "node",
            preference=preference_for(candidate),
        )

    def ends_lead(self, place: _Place, candidate: Candidate, number: int) -> bool:
        return candidate.loss <= place.least_loss

    def is_settled(self, next_place: _Place) -> bool:
        if not self.found or (least := self.found[0].order.loss).never_starts:
            return self.leads_followed >= _MOST_PLACES
        return least < next_place.least_loss or self.leads_followed >= _MOST_ONCE_FOUND

    def _places_in(self, partition: Partition) -> Iterator[_Place]:
        topology, goal = self.cluster.topology, self.goal
        members = topology.in_partition[partition.name]
        time = share_lost(self._resources.minutes, partition.max_minutes)
        kinds = [kind for kind in topology.kinds if kind.gres == "gpu" and kind.nodes & members]
        if not goal.shape.gpus or (not kinds and may_use_hidden(self.cluster, self._resources, partition)):
            yield _Place(least_loss(goal, (), goal.shape), partition, None, members, goal.shape)
        elif topology.has_undeclared_gpus:
            for card in kinds:
                loss = least_loss(goal, [card], goal.shape)._replace(time=time)
                yield _Place(loss, partition, card, members & card.nodes, goal.shape)
        else:
            for kind, alike in self._choices_of_card(kinds):
                nodes = members & union(other.nodes for other in alike)
                per_node = max(hardware.count("gpu", kind and kind.type) for hardware, _ in topology.by_hardware(nodes))
                most_nodes = min(nodes.bit_count(), partition.max_nodes)
                for shape in _shapes_within(self._resources, most_nodes, per_node, self._may_add_nodes):
                    yield _Place(least_loss(goal, alike, shape)._replace(time=time), partition, kind, nodes, shape)

    def _choices_of_card(self, kinds: list[GpuKind]) -> Iterator[tuple[GpuKind | None, list[GpuKind]]]:
        """Each card to ask for, with all that the job could then get. Where no card is meant, any comes first."""
        if kinds and not (self.goal.vram_gb or self.cluster.site.typed_gpus):
            yield None, kinds
        for kind in kinds:
            yield kind, [other for other in kinds if other.type == kind.type and self._is_as_good(kind, other)]

    def _is_as_good(self, kind: GpuKind, other: GpuKind) -> bool:
        goal = self.goal
        if least_loss(goal, [kind, other], goal.shape).mixes_cards:
            return False
        return least_loss(goal, [other], goal.shape) <= least_loss(goal, [kind], goal.shape)

    def _moved_to(self, place: _Place) -> Request:
        cluster, kind = self.cluster, place.kind
        request = self._request.edited({"partition": place.partition.name or None})
        if kind and cluster.topology.has_undeclared_gpus:
            request = request.edited({"nodes": str(place.shape.nodes)})
            return on_whole_nodes(cluster, request, place.partition, kind, partial(self._is_as_good, kind))
        if place.shape.gpus:
            request = _reshaped(request, self._resources, place.shape)
            option = "gres" if cluster.config.select_type in ("cons_res", "linear") else cluster.site.gpu_option
            if option and any(name != option and name in request for name in GPU_OPTIONS):
                request = in_one_option(request, place.shape, option)
            for rule, _ in rules_on(cluster, place.nodes):
                request = _within_rule(request, parse_resources(request, cluster.config.release), rule)
        if kind:
            members = cluster.topology.in_partition[place.partition.name]
            request = restrict_to_gpu(cluster, request, kind, members, partial(self._is_as_good, kind))
            request = with_type(request, kind.type)
        return self._with_defaults(request, place, cluster.site.required)

    def _with_defaults(self, request: Request, place: _Place, options: tuple[str, ...]) -> Request:
        """Gives the builder's defaults to these options only."""
        if not options:
            return request
        filled = with_defaults(self.cluster, UserChoices(request), request, place.partition, place.nodes)
        return request.edited({name: filled.get(name) for name in options if name not in request})

    def _shrunk(self, request: Request) -> Candidate:
        return shrink(self.judge, request, _cuts_that_keep_the_gpus, steps=_MOST_CUTS, breadth=_WAYS_TO_CUT)[-1]


def _gpus_over_limit(verdict: Verdict) -> int:
    """The fewest GPUs that a limit on the whole job is seen to refuse."""
    limits = (cause for cause in verdict.causes if cause.code == Code.JOB_LIMIT)
    shortfalls = (short for cause in limits for short in cause.shortfalls[:1] if short.resource.startswith("gres/gpu"))
    total = verdict.totals.get("gres/gpu")
    return min((short.allowed + 1 for short in shortfalls if short.allowed < short.asked == total), default=UNLIMITED)


# The same GPUs in another shape


def _shapes_within(resources: Resources, most_nodes: int, most_per_node: int, may_add_nodes: bool) -> Iterator[Shape]:
    """The shapes that fit on such nodes, with as many GPUs as are wanted or fewer."""
    wanted = shape_of(resources)
    fits = wanted.nodes <= most_nodes and wanted.per_node <= most_per_node
    if fits or (_leaves_nodes_to_slurm(resources) and wanted.gpus <= most_nodes * most_per_node):
        yield wanted
    for per_node in range(1, min(most_per_node, wanted.gpus) + 1):
        most = min(most_nodes, wanted.gpus // per_node, most_nodes if may_add_nodes else wanted.nodes)
        for nodes in sorted({most, min(most, wanted.nodes), *(2**power for power in range(most.bit_length()))}):
            if (shape := Shape(nodes, nodes * per_node)) != wanted:
                yield shape


def _leaves_nodes_to_slurm(resources: Resources) -> bool:
    """Whether its tasks bring their GPUs, to however many nodes."""
    is_per_node = resources.tasks_per_node or (resources.gpu and resources.gpu.per_node)
    return resources.tasks > 1 and not (resources.min_nodes or is_per_node)


def _reshaped(request: Request, resources: Resources, shape: Shape) -> Request:
    """The request in another shape. Tasks follow the GPUs, and a node with more GPUs gets more CPUs and RAM."""
    old, old_tasks = shape_of(resources), layout_of(resources).tasks_per_node
    if shape == old:
        return request.edited({"nodes": str(old.nodes)}) if _may_scatter(resources) else request
    has_launcher = old_tasks == 1 and (old.per_node > 1 or not request.first_of("gpus-per-task", "ntasks-per-gpu"))
    tasks = 1 if has_launcher else max(1, old_tasks * shape.per_node // old.per_node)
    changes = _gpus_in_shape(request, shape, tasks) | _tasks_in_shape(request, shape, tasks)
    if (growth := shape.per_node / old.per_node) > 1:
        if has_launcher and resources.cpus_per_task:
            changes["cpus-per-task"] = str(int(resources.cpus_per_task * growth))
        if resources.memory and "mem" in request:
            changes["mem"] = write_size(int(resources.memory.mib * growth))
    return request.edited(changes)


def _gpus_in_shape(request: Request, shape: Shape, tasks_per_node: int) -> Changes:
    counts = {"gres": shape.per_node, "gpus-per-node": shape.per_node, "gpus": shape.gpus}
    changes: Changes = {name: untyped_value(name, count) for name, count in counts.items() if name in request}
    changes |= {"nodes": str(shape.nodes), "gpus-per-socket": None, "gpus-per-task": None}
    if "gpus-per-task" in request and shape.per_node % tasks_per_node == 0:
        changes["gpus-per-task"] = str(shape.per_node // tasks_per_node)
    is_counted = changes["gpus-per-task"] or request.first_of("gres", "gpus-per-node")
    if not is_counted and (shape.nodes > 1 or "gpus" not in request):
        changes["gpus-per-node"] = str(shape.per_node)
    return changes


def _tasks_in_shape(request: Request, shape: Shape, tasks_per_node: int) -> Changes:
    changes: Changes = {"ntasks": str(tasks_per_node * shape.nodes)} if "ntasks" in request else {}
    needs_tasks = "ntasks-per-node" in request or "gpus-per-task" in request or shape.nodes > 1
    if needs_tasks and "ntasks-per-gpu" not in request:
        changes["ntasks-per-node"] = str(tasks_per_node)
    return changes


def _may_scatter(resources: Resources) -> bool:
    """Whether Slurm may add nodes that each bring the GPUs again, or part the GPUs of a single program."""
    gpu = resources.gpu
    if not gpu or resources.max_nodes == shape_of(resources).nodes:
        return False
    if gpu.per_node and not gpu.per_job:
        return bool(resources.max_nodes or resources.tasks > 1)
    return gpu.per_job > 1 and not (gpu.per_node or resources.max_nodes or resources.tasks)


# Less of all else


def _within_rule(request: Request, resources: Resources, rule: NodeRule) -> Request:
    """Cuts the CPUs and RAM to the site's ceilings for each GPU, which Slurm does not enforce."""
    ceilings = (("cpu", cpus_of(resources), rule.cpus_per_gpu), ("mem", ram_of(resources), rule.memory_per_gpu))
    for resource, asked, each in ceilings:
        if each and asked > (allowed := each * shape_of(resources).gpus):
            way = next(resized(request, resources, Shortfall(resource, asked, allowed), waits=False), {})
            request = request.edited(way)
    return request


def _cuts_that_keep_the_gpus(candidate: Candidate) -> Iterator[Changes]:
    """For a request that never starts: drops the option that is likeliest at fault, or asks for less."""
    if candidate.verdict.outcome != "never":
        return
    dispensable = [name for name in _DISPENSABLE if name in candidate.request]
    for cause in candidate.verdict.causes:
        yield from (_without(name) for name in dispensable if name in cause.options[:1])
        if cause.code == Code.TOO_MANY_CPUS:  # these put some of a node's CPUs out of reach
            yield from (_without(name) for name in dispensable if name in ("gres-flags", "mincpus"))
        for shortfall in cause.shortfalls[:2]:
            yield from _less(candidate, cause, shortfall)
        yield from (_without(name) for name in dispensable if name in cause.options[1:])


def _without(option: str) -> Changes:
    return {option: None}


def _less(candidate: Candidate, cause: Cause, shortfall: Shortfall) -> Iterator[Changes]:
    request, resources, gpu = candidate.request, candidate.resources, candidate.resources.gpu
    if shortfall.resource == "submitted":
        yield from _shorter_array(request, cause, shortfall)
    elif shortfall.resource == "node" and not gpu and shortfall.allowed < shortfall.asked:
        tasks = max(1, resources.tasks * shortfall.allowed // shortfall.asked)
        yield {"nodes": str(max(1, shortfall.allowed)), "ntasks": str(tasks) if "ntasks" in request else None}
    else:
        count_gpus = [*GPU_OPTIONS, "nodes"] if gpu else []
        if gpu and gpu.per_task:
            count_gpus += ["ntasks", "ntasks-per-node"]
        ways = resized(request, resources, shortfall, waits=False)
        yield from (way for way in ways if way.keys().isdisjoint(count_gpus))


def _shorter_array(request: Request, cause: Cause, shortfall: Shortfall) -> Iterator[Changes]:
    """Cuts an array at its end, so that the tasks keep their numbers, which the commands may count on."""
    if found := _ARRAY_RANGE.fullmatch(request.get("array") or ""):
        first, step = int(found["first"]), int((found["step"] or ":1")[1:])
        is_index = array_index_too_high.made(cause.message)
        last = shortfall.allowed - 1 if is_index else first + (shortfall.allowed - 1) * step
        if last >= first:
            yield {"array": f"{first}-{last}{found['step'] or ''}{found['throttle'] or ''}"}
