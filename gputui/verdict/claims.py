"""The nodes that backfill has promised to queued jobs.

It plans for each task of an array and for each partition of a list, but squeue shows only one plan for a job. The
others are worked out here as backfill does: the first time at which a node has room, and is promised to no other job.
"""

from collections.abc import Iterator
from contextlib import suppress
from heapq import heapify, heappop, heappush

from gputui.cluster.nodeset import NodeSet, positions, union
from gputui.cluster.state import Cluster, remembered
from gputui.cluster.timeline import NEVER, Block, Blocks
from gputui.model.errors import InputError
from gputui.model.scheduling import Needs, QueueRow, Rival
from gputui.syntax.constraint import read_constraint
from gputui.syntax.tasks import task_count
from gputui.verdict.eligible import nodes_meeting
from gputui.verdict.reservations import admits, reserved_block
from gputui.verdict.result import AllocatedGres, NodeAllocation
from gputui.verdict.timeline import room_after

_MOST_NODES_TRIED = 1500  # for all the jobs together, the soonest first


@remembered
def blocks_for(cluster: Cluster, ahead: tuple[Rival, ...], account: str, reservation: str | None) -> Blocks:
    reserved = [
        reserved_block(cluster, other)
        for other in cluster.reservations
        if other.name != reservation and not ("MAGNETIC" in other.flags and admits(cluster, other, account))
    ]
    claims = _claims(cluster)
    return Blocks([*filter(None, reserved), *(block for rival in ahead for block in claims.get(rival.id, ()))])


@remembered
def _claims(cluster: Cluster) -> dict[str, list[Block]]:
    """By the job's id."""
    scheduler, members = cluster.config.scheduler, cluster.topology.in_partition
    claims: dict[str, list[Block]] = {}
    for job in (job for job in cluster.jobs if job.pending):
        if job.nodes and job.start:
            claims[job.id] = [_claim(cluster, job.id, cluster.topology.named(job.nodes), job.start, job.end or NEVER)]
        elif job.reason == "Resources" and not scheduler.max_job_test:
            nodes = union(members.get(name, 0) for name in job.partition.split(","))
            claims[job.id] = [Block(0, NEVER, nodes, job.id, False)]
    planned = (job for job in cluster.jobs if job.nodes and job.id in claims)
    several: set[str] = {job.id for job in planned if "[" in job.id or "," in job.partition}
    if not several:
        return claims
    promised: dict[int, list[Block]] = {}
    _note(promised, [blocks[0] for blocks in claims.values()])
    wanted, tried = cluster.occupancy.free_gres("gpu", None).at_least(1), 0
    for row in sorted(cluster.rows_of(several), key=lambda row: row.start or NEVER):
        tasks, shown = min(task_count(row.id), max(1, scheduler.max_array_tasks)), claims[row.id][0].nodes
        for name in row.needs.partition.split(","):
            nodes = members.get(name, 0)
            count, shown = (tasks - 1, 0) if shown and not shown & ~nodes else (tasks, shown)
            nodes &= _suited(cluster, row)
            if count and nodes & wanted and (tried := tried + nodes.bit_count()) <= _MOST_NODES_TRIED:
                found = list(_further_claims(cluster, row, nodes, count * row.needs.nodes, promised))
                claims[row.id] += found
                _note(promised, found)
    return claims


def _claim(cluster: Cluster, job_id: str, nodes: NodeSet, start: float, end: float) -> Block:
    resolution = cluster.config.scheduler.resolution  # backfill rounds down to it
    return Block(start // resolution * resolution, end, nodes, job_id, False)


def _note(promised: dict[int, list[Block]], blocks: list[Block]) -> None:
    for block in blocks:
        for at in positions(block.nodes):
            promised.setdefault(at, []).append(block)


def _suited(cluster: Cluster, row: QueueRow) -> NodeSet:
    topology, needs = cluster.topology, row.needs
    nodes = topology.named(row.nodes) if needs.nodelist or needs.reservation else ~cluster.occupancy.in_state("out")
    for gres in needs.gres:
        nodes &= topology.having(gres.name, gres.type)
    with suppress(InputError):
        if needs.constraint:
            nodes &= nodes_meeting(cluster, read_constraint(needs.constraint))
    return nodes


def _further_claims(
    cluster: Cluster, row: QueueRow, nodes: NodeSet, count: int, promised: dict[int, list[Block]]
) -> Iterator[Block]:
    """Slurm does not always take the earliest node, so each that is earlier than the plan in sight counts too."""
    length, scheduler = row.needs.time_limit, cluster.config.scheduler

    def first_gap(at: int, moment: float) -> tuple[float, int]:
        for block in sorted(promised.get(at, ())):
            if block.start + scheduler.resolution < moment + length and moment < block.end:
                moment = block.end
        return moment, at

    rooms = ((at, _room_for(cluster, at, row.needs)) for at in positions(nodes))
    gaps = [first_gap(at, max(room, cluster.now)) for at, room in rooms if room is not None]
    gaps = [gap for gap in gaps if gap[0] > cluster.now]  # what it could have now and has not taken does not suit it
    heapify(gaps)
    last = cluster.now + scheduler.window
    while gaps and gaps[0][0] <= last:
        moment, at = heappop(gaps)
        yield _claim(cluster, row.id, 1 << at, moment, moment + length)
        if (count := count - 1) > 0:
            heappush(gaps, first_gap(at, moment + length))
        elif count == 0:
            last = max(moment, (row.start or 0) - scheduler.resolution)


def _room_for(cluster: Cluster, at: int, needs: Needs) -> float | None:
    node = cluster.nodes[at]
    cpus, memory = max(1, needs.cpus // needs.nodes), needs.memory // needs.nodes
    gres = tuple(AllocatedGres(name, type, total // needs.nodes) for name, type, total in needs.gres)
    lacks_gres = any(number > node.hardware.count(name, type) for name, type, number in gres)
    if lacks_gres or cpus > node.hardware.cpus or memory > node.hardware.memory:
        return None
    partition = cluster.partitions.get(needs.partition)
    if needs.exclusive or (partition and partition.exclusive == "node"):
        cpus = node.hardware.cpus
    allocation = NodeAllocation(cpus, memory, gres, 1, cpus, cpus, memory)
    return room_after(node, allocation, cluster.occupancy.running_on.get(node.name, ()))
