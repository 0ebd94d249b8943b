"""Choosing nodes for a job, on the empty cluster or on the one of this moment."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from gputui.cluster.nodeset import NEVER, NodesByAmount, NodeSet, lowest, positions, union
from gputui.cluster.state import Cluster, remembered
from gputui.model import releases
from gputui.model.job import Job
from gputui.model.node import SHARED_GRES, Hardware, Node
from gputui.verdict.allocation import allocation_on, cpus_beside_gpus, shortfalls_on
from gputui.verdict.effective import EffectiveRequest, ceiling
from gputui.verdict.eligible import EligibleNodes
from gputui.verdict.result import Misfit, NodeAllocation, NodeGroup, Shortfall, nodes_of

Room = Callable[[Hardware, NodeAllocation], NodeSet]  # the nodes that have so much to give
_MOST_COMPARED = 64  # nodes, to find the best fit


class Placement(NamedTuple):
    chosen: list[NodeGroup]
    candidates: list[NodeGroup]  # every node that could take a part

    @property
    def node_count(self) -> int:
        return sum(group.nodes.bit_count() for group in self.chosen)


def empty(hardware: Hardware, allocation: NodeAllocation) -> NodeSet:
    """The `Room` of a cluster without jobs: every node."""
    return -1


def room_now(cluster: Cluster, effective: EffectiveRequest, *, hopeful: bool = False) -> Room:
    """The `Room` of this moment. With `hopeful`, GPUs whose use Slurm does not tell count as free."""
    occupancy, partition = cluster.occupancy, effective.partition
    shared_cpus = partition.jobs_per_cpu > 1 and effective.resources.exclusive is None
    known: dict[NodeAllocation, NodeSet] = {}

    def for_any_node(allocation: NodeAllocation) -> NodeSet:
        nodes = occupancy.free_cpus.at_least(0 if shared_cpus else allocation.needs_cpus)
        nodes &= occupancy.free_memory.at_least(allocation.needs_memory)
        for name, type, count in allocation.gres:
            free = occupancy.free_gres(name, type)
            enough = occupancy.largest_share.at_least(count) if name in SHARED_GRES else free.at_least(count)
            nodes &= enough & ~free.unknown | (free.unknown if hopeful else 0)
        return nodes

    def room(hardware: Hardware, allocation: NodeAllocation) -> NodeSet:
        if allocation not in known:
            known[allocation] = for_any_node(allocation)
        if partition.max_cpus_per_node < hardware.cpus:
            counted = allocation.asked_cpus if effective.unit == "socket" else allocation.cpus
            return known[allocation] & _cpus_left_to(cluster, partition.name).at_least(counted)
        return known[allocation]

    return room


@remembered
def _cpus_left_to(cluster: Cluster, partition: str) -> NodesByAmount:
    """What MaxCPUsPerNode leaves on each node. It counts all of the partition's jobs there together."""

    def left(node: Node) -> int:
        jobs = (job for job in cluster.occupancy.running_on.get(node.name, ()) if job.partition == partition)
        return cluster.partitions[partition].max_cpus_per_node - sum(
            job.amount("cpu") // len(job.nodes) for job in jobs
        )

    return NodesByAmount(enumerate(map(left, cluster.occupancy.nodes)))


def room_after(node: Node, allocation: NodeAllocation, jobs: Iterable[Job]) -> float | None:
    """When the node has room for this allocation, if these jobs end in turn: 0 for now, None for never."""
    lacking = {"cpu": allocation.needs_cpus - node.free_cpus, "mem": allocation.needs_memory - node.free_memory}
    for name, type, count in allocation.gres:
        free = node.largest_share if name in SHARED_GRES else node.free(name, type)
        lacking[f"gres/{name}"] = lacking.get(f"gres/{name}", 0) + max(0, count - (free or 0))
    if max(lacking.values()) <= 0:
        return 0
    last = None
    for job in jobs:
        last = job.end or NEVER
        for resource in lacking:
            lacking[resource] -= job.amount(resource) // len(job.nodes)
        if max(lacking.values()) <= 0:
            return last
    # Accounting may not count GPUs, but a node without jobs has them all.
    emptied = allocation.needs_cpus - lacking["cpu"] >= node.hardware.cpus
    return last if emptied else None


def even_share(effective: EffectiveRequest, count: int) -> tuple[int, int]:
    """The tasks, and the part of a job-wide number of GPUs, on the fullest of `count` nodes."""
    gpu, per_node = effective.resources.gpu, effective.resources.tasks_per_node
    tasks = ceiling(effective.tasks, count) if effective.tasks else per_node or 1
    if count > 1 and per_node and effective.release not in releases.TASKS_PER_NODE_IS_ONLY_A_CEILING:
        tasks = per_node
    return tasks, ceiling(gpu.per_job, count) if gpu else 0


def survey(
    cluster: Cluster, effective: EffectiveRequest, nodes: NodeSet, share: tuple[int, int]
) -> tuple[list[NodeGroup], list[Misfit]]:
    """Sorts nodes into those that can hold this share of the job and those that cannot.

    All that lack a GRES altogether make one misfit.
    """
    groups, misfits = [], []
    for gres in effective.resources.gres:
        if lacking := nodes & ~cluster.topology.having(gres.name, gres.type):
            misfits.append(Misfit(cluster.topology.first(lacking).hardware, lacking, (Shortfall(gres.resource, 1, 0),)))
            nodes ^= lacking
    for hardware, alike in cluster.topology.by_hardware(nodes):
        allocation, short = _allocation_and_shortfalls(effective, hardware, share)
        if short:
            misfits.append(Misfit(hardware, alike, short))
        else:
            groups.append(NodeGroup(hardware, alike, allocation))
    return groups, misfits


def _allocation_and_shortfalls(
    effective: EffectiveRequest, hardware: Hardware, share: tuple[int, int]
) -> tuple[NodeAllocation, tuple[Shortfall, ...]]:
    if (key := (id(hardware), share)) not in effective.allocations:
        allocation = allocation_on(effective, hardware, *share)
        effective.allocations[key] = allocation, shortfalls_on(effective, hardware, allocation)
    return effective.allocations[key]


def place(
    cluster: Cluster,
    effective: EffectiveRequest,
    eligible: EligibleNodes,
    within: NodeSet,
    room: Room,
    favoured: NodeSet = 0,
) -> Placement | None:
    """Chooses the job's nodes among those `within` that have `room`. None if it does not fit.

    `favoured` nodes are tried before others of the same hardware.
    """
    for choice in eligible.choices:
        nodes = choice & within
        if eligible.required & ~nodes:
            continue
        # Given a range, Slurm takes as many nodes as it can; given none, as few.
        most = min(effective.max_nodes, nodes.bit_count()) if effective.resources.max_nodes else 0
        for count in dict.fromkeys([max(most, effective.min_nodes), effective.min_nodes]):
            if found := _evenly(cluster, effective, eligible, nodes, room, count, favoured):
                return found
        if effective.max_nodes > 1 and (found := _unevenly(cluster, effective, eligible, nodes, room)):
            return found
    return None


def may_miscount_gpus(cluster: Cluster, effective: EffectiveRequest, nodes: NodeSet, placement: Placement) -> bool:
    """Whether Slurm may wrongly hold --gpus on one node: it adds up the GPUs of the nodes that it passes over."""
    gpu, is_one_node = effective.resources.gpu, effective.max_nodes == 1 and not effective.resources.nodelist
    if effective.release not in releases.ONE_NODE_MISCOUNTS_GPUS or not (is_one_node and gpu and gpu.per_job > 1):
        return False
    first = lowest(nodes_of(placement.candidates), 1)
    free = cluster.occupancy.free_gres(gpu.name, gpu.type)
    too_few = nodes & (first - 1) & free.at_least(1) & ~free.at_least(gpu.per_job)
    counts = (cluster.nodes[at].free(gpu.name, gpu.type) or 0 for at in positions(lowest(too_few, gpu.per_job)))
    return sum(counts) >= gpu.per_job


def _with_room(
    cluster: Cluster, effective: EffectiveRequest, nodes: NodeSet, room: Room, share: tuple[int, int]
) -> list[NodeGroup]:
    groups, _ = survey(cluster, effective, nodes, share)
    narrowed = (
        NodeGroup(hardware, alike & room(hardware, allocation), allocation) for hardware, alike, allocation in groups
    )
    return [group for group in narrowed if group.nodes]


def _evenly(
    cluster: Cluster,
    effective: EffectiveRequest,
    eligible: EligibleNodes,
    nodes: NodeSet,
    room: Room,
    count: int,
    favoured: NodeSet,
) -> Placement | None:
    """Places the job on `count` nodes that each take the same share."""
    gpu = effective.resources.gpu
    if effective.tasks % count or (gpu and gpu.per_job % count):
        return None
    groups = _with_room(cluster, effective, nodes, room, even_share(effective, count))
    able = nodes_of(groups)
    taken = eligible.required
    for among, least in eligible.quotas:
        taken |= lowest(among & able & ~taken, least - (among & taken).bit_count())
        if (among & taken).bit_count() < least:
            return None
    put_back = union(group.nodes & ~favoured for group in groups if group.nodes & favoured)
    if count == 1 and not taken and len(groups) > 1:
        taken = _best_fit(cluster, effective, groups, able & ~put_back, room is empty)
    for preferred in (~put_back, -1):
        for group in groups:
            taken |= lowest(group.nodes & preferred & ~taken, count - taken.bit_count())
    if taken & ~able or taken.bit_count() != count:
        return None
    return Placement([group._replace(nodes=group.nodes & taken) for group in groups if group.nodes & taken], groups)


class _Candidate(NamedTuple):
    position: int
    rank: tuple[int, int]  # lower is better
    usable_cpus: int


def _best_fit(
    cluster: Cluster, effective: EffectiveRequest, groups: list[NodeGroup], among: NodeSet, empty: bool
) -> NodeSet:
    """The node that Slurm picks for a one-node job; 0 if there are too many to compare.

    It takes the lowest weight, then the run of neighbours with the fewest usable CPUs, then the smallest node in it.
    Limits meet only the node that was picked, so a job stays pending there even if another would do.
    """
    if among.bit_count() > _MOST_COMPARED:
        return 0
    candidates = []
    for group in groups:
        for at in positions(group.nodes & among):
            free = group.hardware.cpus if empty else cluster.occupancy.nodes[at].free_cpus
            candidates.append(_Candidate(at, _preference(effective, group), _usable_cpus(effective, group, free)))
    runs: dict[int, list[_Candidate]] = {}  # of the best rank; within a run, position and turn rise together
    best_rank = min(node.rank for node in candidates)
    for turn, node in enumerate(sorted(node for node in candidates if node.rank == best_rank)):
        runs.setdefault(node.position - turn, []).append(node)
    run = min(runs.values(), key=lambda run: sum(node.usable_cpus for node in run))
    return 1 << min(run, key=lambda node: node.usable_cpus).position


def _preference(effective: EffectiveRequest, group: NodeGroup) -> tuple[int, int]:
    ignores_spare_gpus = effective.release in releases.FIXED_TASKS_IGNORE_SPARE_GPUS and effective.tasks_per_node_fixed
    most_gpus_first = effective.unit == "node" and not ignores_spare_gpus
    return group.hardware.weight, -group.allocation.gpus if most_gpus_first else 0


def _usable_cpus(effective: EffectiveRequest, group: NodeGroup, free: int) -> int:
    hardware, _, allocation = group
    if effective.tasks_per_node_fixed and allocation.gres:
        return allocation.tasks * effective.cpus_per_task
    free = max(allocation.cpus, min(free, cpus_beside_gpus(hardware, allocation.gpus)))
    if effective.counts_memory and effective.memory and effective.memory.per == "cpu":
        free = min(free, hardware.memory // max(1, effective.memory.mib))
    return free // effective.cpus_per_task * effective.cpus_per_task


class _Offer(NamedTuple):
    """A node, or several alike, with the most tasks and the most GPUs that each can take."""

    tasks: int
    gpus: int
    nodes: NodeSet
    hardware: Hardware


class _Taken(NamedTuple):
    """A node that is held for the job. The least is the first to be given up."""

    required: bool
    gpus: int
    tasks: int
    turn: int
    offer: _Offer


def _unevenly(
    cluster: Cluster, effective: EffectiveRequest, eligible: EligibleNodes, nodes: NodeSet, room: Room
) -> Placement | None:
    """Places the tasks or GPUs that are counted for the whole job wherever there is room for some."""
    resources, gpu = effective.resources, effective.resources.gpu
    gpus = gpu.per_job if gpu and not (gpu.per_node or gpu.per_task) else 0
    if not (effective.tasks or gpus):
        return None
    least_tasks = 1 if effective.tasks else resources.tasks_per_node or 1
    most_tasks = min(effective.tasks, resources.tasks_per_node or effective.tasks)
    groups = _with_room(cluster, effective, nodes, room, (least_tasks, 1))
    able = nodes_of(groups)
    if eligible.required & ~able or able.bit_count() < effective.min_nodes:
        return None
    offers = [offer for group in groups for offer in _offers(effective, group, room, least_tasks, most_tasks, gpus)]
    if not _add_up_to(offers, effective.tasks, gpus):
        return None
    taken = _take_until_enough(effective, eligible, _node_by_node(groups, offers, eligible.required), gpus)
    return Placement(_filled(effective, taken, least_tasks, gpus), groups) if taken else None


def _add_up_to(offers: list[_Offer], tasks: int, gpus: int) -> bool:
    offered_tasks = sum(offer.tasks * offer.nodes.bit_count() for offer in offers)
    return offered_tasks >= tasks and sum(offer.gpus * offer.nodes.bit_count() for offer in offers) >= gpus


def _take_until_enough(
    effective: EffectiveRequest, eligible: EligibleNodes, offers: Iterable[_Offer], gpus: int
) -> list[_Offer]:
    """Takes nodes in turn until they hold the job, giving up the smallest if they get too many. Empty if none do."""
    held: list[_Taken] = []
    taken = held_tasks = held_gpus = 0
    for turn, offer in enumerate(offers):
        heappush(held, _Taken(bool(offer.nodes & eligible.required), offer.gpus, offer.tasks, turn, offer))
        taken, held_tasks, held_gpus = taken | offer.nodes, held_tasks + offer.tasks, held_gpus + offer.gpus
        if len(held) > effective.max_nodes:
            least = heappop(held).offer
            taken, held_tasks, held_gpus = taken ^ least.nodes, held_tasks - least.tasks, held_gpus - least.gpus
        if (
            len(held) >= effective.min_nodes
            and held_tasks >= effective.tasks
            and held_gpus >= gpus
            and not eligible.required & ~taken
            and all((among & taken).bit_count() >= quota for among, quota in eligible.quotas)
        ):
            return [entry.offer for entry in sorted(held, key=lambda entry: entry.turn)]
    return []


def _offers(
    effective: EffectiveRequest, group: NodeGroup, room: Room, least_tasks: int, most_tasks: int, gpus: int
) -> Iterator[_Offer]:
    def able(tasks: int, node_gpus: int) -> NodeSet:
        allocation, short = _allocation_and_shortfalls(effective, group.hardware, (tasks, node_gpus))
        return 0 if short else room(group.hardware, allocation)

    most_gpus = min(gpus, sum(gres.count for gres in group.hardware.gres))
    by_gpus = list(_by_most(group.nodes, 0, most_gpus, lambda count: able(least_tasks, count)))
    for tasks, nodes in _by_most(group.nodes, 0, min(most_tasks, group.hardware.cpus), lambda count: able(count, 1)):
        for node_gpus, others in by_gpus:
            if nodes & others:
                yield _Offer(tasks or least_tasks, node_gpus, nodes & others, group.hardware)


def _by_most(nodes: NodeSet, low: int, high: int, able: Callable[[int], NodeSet]) -> Iterator[tuple[int, NodeSet]]:
    """Splits the nodes by the largest count from `low` to `high` that each is able to take."""
    if nodes and low == high:
        yield low, nodes
    elif nodes:
        middle = (low + high + 1) // 2
        larger = nodes & able(middle)
        yield from _by_most(larger, middle, high, able)
        yield from _by_most(nodes ^ larger, low, middle - 1, able)


def _node_by_node(groups: list[NodeGroup], offers: list[_Offer], required: NodeSet) -> Iterator[_Offer]:
    """Splits the offers into single nodes, in the order in which Slurm tries them."""
    by_hardware: dict[int, list[_Offer]] = {}
    for offer in offers:
        by_hardware.setdefault(id(offer.hardware), []).append(offer)
    for among in (required, ~required):
        for group in groups:
            by_node = {at: offer for offer in by_hardware[id(group.hardware)] for at in positions(offer.nodes & among)}
            for at, (tasks, gpus, _, hardware) in sorted(by_node.items()):
                yield _Offer(tasks, gpus, 1 << at, hardware)


def _filled(effective: EffectiveRequest, taken: list[_Offer], least_tasks: int, gpus: int) -> list[NodeGroup]:
    """Deals the tasks and GPUs out: the least to each node, and the rest to the first that have room."""
    spare_tasks, spare_gpus = max(0, effective.tasks - len(taken)), max(0, gpus - len(taken))
    groups: dict[tuple[int, int, int], NodeGroup] = {}
    for offer in taken:
        more_tasks, more_gpus = min(spare_tasks, offer.tasks - least_tasks), min(spare_gpus, max(0, offer.gpus - 1))
        spare_tasks, spare_gpus = spare_tasks - more_tasks, spare_gpus - more_gpus
        key = id(offer.hardware), more_tasks, more_gpus
        allocation, _ = _allocation_and_shortfalls(effective, offer.hardware, (least_tasks + more_tasks, 1 + more_gpus))
        groups[key] = NodeGroup(offer.hardware, (groups[key].nodes if key in groups else 0) | offer.nodes, allocation)
    return list(groups.values())
