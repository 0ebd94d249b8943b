"""The nodes that backfill has promised to queued jobs.

It plans for each task of an array and for each partition of a list, but squeue shows only one plan for a job. The
others are worked out here as backfill does: the first time at which a node has room, and is promised to no other job.
"""

from collections.abc import Iterator
from contextlib import suppress
from heapq import heapify, heappop, heappush

from gputui.cluster.nodeset import NEVER, Booking, Bookings, NodeSet, positions, union
from gputui.cluster.state import Cluster, remembered
from gputui.model.errors import InputError
from gputui.model.job import Job, JobId, JobNeeds
from gputui.model.reasons import Reason, reason_of
from gputui.syntax.constraint import read_constraint
from gputui.verdict.eligible import nodes_meeting
from gputui.verdict.reservations import admits, reserved_block
from gputui.verdict.result import AllocatedGres, NodeAllocation
from gputui.verdict.timeline import room_after

_MOST_NODES_TRIED = 1500  # for all the jobs together, the soonest first


@remembered
def bookings_for(cluster: Cluster, ahead: tuple[JobId, ...], account: str, reservation: str | None) -> Bookings:
    """What a job must keep clear of: the plans for the jobs `ahead`, and the reservations that it cannot use."""
    reserved = [
        reserved_block(cluster, other)
        for other in cluster.reservations
        if other.name != reservation and not ("MAGNETIC" in other.flags and admits(cluster, other, account))
    ]
    claims = _claims(cluster)
    return Bookings([*filter(None, reserved), *(claim for job_id in ahead for claim in claims.get(job_id, ()))])


@remembered
def _claims(cluster: Cluster) -> dict[JobId, list[Booking]]:
    """The nodes and times that each pending job has a claim on."""
    claims = {job.id: [claim] for job in cluster.pending_jobs if (claim := _shown_claim(cluster, job))}
    planned = (job for job in cluster.pending_jobs if job.nodes and job.id in claims)
    if with_several := [job for job in planned if job.id.task_list or "," in job.partition]:
        _add_unshown_claims(cluster, with_several, claims)
    return claims


def _shown_claim(cluster: Cluster, job: Job) -> Booking | None:
    """The plan that squeue shows. Without backfill, the job that is next in line shuts its partitions."""
    if job.nodes and job.start:
        return _claim(cluster, job.id, cluster.topology.named(job.nodes), job.start, job.end or NEVER)
    if not cluster.config.scheduler.max_job_test and reason_of(job.reason) is Reason.RESOURCES:
        nodes = union(cluster.topology.in_partition.get(name, 0) for name in job.partition.split(","))
        return Booking(0, NEVER, nodes, job.id, False)
    return None


def _add_unshown_claims(cluster: Cluster, jobs: list[Job], claims: dict[JobId, list[Booking]]) -> None:
    """Adds to `claims` the plans for these jobs' further tasks and partitions, where a GPU is free."""
    promised: dict[int, list[Booking]] = {}
    _note(promised, [shown for (shown,) in claims.values()])
    with_free_gpu, tried = cluster.occupancy.free_gres("gpu", None).at_least(1), 0
    for job in sorted(jobs, key=lambda job: job.start or NEVER):
        tasks, shown = min(job.id.job_count, max(1, cluster.config.scheduler.max_array_tasks)), claims[job.id][0].nodes
        for partition in job.partition.split(","):
            nodes = cluster.topology.in_partition.get(partition, 0)
            count = tasks
            if shown and not shown & ~nodes:  # the plan in sight is for one task in this partition
                count, shown = tasks - 1, 0
            nodes &= _suited(cluster, job)
            if count and nodes & with_free_gpu and (tried := tried + nodes.bit_count()) <= _MOST_NODES_TRIED:
                found = list(_further_claims(cluster, job, nodes, count * job.needs.nodes, promised))
                claims[job.id] += found
                _note(promised, found)


def _claim(cluster: Cluster, job_id: str, nodes: NodeSet, start: float, end: float) -> Booking:
    resolution = cluster.config.scheduler.resolution  # backfill rounds down to it
    return Booking(start // resolution * resolution, end, nodes, job_id, False)


def _note(promised: dict[int, list[Booking]], bookings: list[Booking]) -> None:
    for booking in bookings:
        for at in positions(booking.nodes):
            promised.setdefault(at, []).append(booking)


def _suited(cluster: Cluster, job: Job) -> NodeSet:
    topology, needs = cluster.topology, job.needs
    nodes = topology.named(job.nodes) if needs.nodelist or needs.reservation else ~cluster.occupancy.in_state("out")
    for gres in needs.gres:
        nodes &= topology.having(gres.name, gres.type)
    with suppress(InputError):
        if needs.constraint:
            nodes &= nodes_meeting(cluster, read_constraint(needs.constraint))
    return nodes


def _further_claims(
    cluster: Cluster, job: Job, nodes: NodeSet, count: int, promised: dict[int, list[Booking]]
) -> Iterator[Booking]:
    """Plans `count` more nodes for a job.

    Slurm does not always take the earliest node, so each that is earlier than the plan in sight counts too.
    """
    length, scheduler = job.needs.time_limit, cluster.config.scheduler

    def first_gap(at: int, moment: float) -> tuple[float, int]:
        for booking in sorted(promised.get(at, ())):
            if booking.start + scheduler.resolution < moment + length and moment < booking.end:
                moment = booking.end
        return moment, at

    rooms = ((at, _room_for(cluster, at, job.needs)) for at in positions(nodes))
    gaps = [first_gap(at, max(room, cluster.now)) for at, room in rooms if room is not None]
    gaps = [gap for gap in gaps if gap[0] > cluster.now]  # what it could have now and has not taken does not suit it
    heapify(gaps)
    last = cluster.now + scheduler.window
    while gaps and gaps[0][0] <= last:
        moment, at = heappop(gaps)
        yield _claim(cluster, job.id, 1 << at, moment, moment + length)
        if (count := count - 1) > 0:
            heappush(gaps, first_gap(at, moment + length))
        elif count == 0:
            last = max(moment, (job.start or 0) - scheduler.resolution)


def _room_for(cluster: Cluster, at: int, needs: JobNeeds) -> float | None:
    """When the running jobs leave room on that node. None if never."""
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
