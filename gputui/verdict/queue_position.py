"""Where a job stands in the queue, and the nodes that backfill has promised to the jobs before it.

Backfill plans for each task of an array and for each partition of a list, but squeue shows only one plan for a job. The
others are worked out here as backfill does: the first time at which a node has room, and is promised to no other job.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from heapq import heapify, heappop, heappush
from math import inf
from operator import itemgetter
from typing import NamedTuple

from gputui.cluster.nodeset import NEVER, Booking, Bookings, NodeSet, positions, union
from gputui.cluster.state import Cluster, remembered
from gputui.model.cluster import Partition
from gputui.model.errors import InputError
from gputui.model.job import Job, JobId, JobNeeds, Tres
from gputui.model.reasons import LIMITED, READY, SKIPPED, Readiness, Reason, limit_named, reason_in, reason_of
from gputui.syntax.constraint import read_constraint
from gputui.verdict.allocation import totals_on
from gputui.verdict.eligible import admits, booking_of, nodes_meeting
from gputui.verdict.limits import is_within_quotas
from gputui.verdict.placement import room_after
from gputui.verdict.priority import job_priority
from gputui.verdict.result import AllocatedGres, NodeAllocation

_Rank = tuple[float, float]  # the partition's tier and the priority, both negated, so that the lower goes first
_LAST: _Rank = (inf, inf)
_ANY = ""  # in place of a partition or a user
_ROUNDING = 2  # Slurm cuts a priority to a whole number, and a tie goes to the older job
_MOST_NODES_TRIED = 1500  # for all the jobs together, the soonest first


class QueuePosition(NamedTuple):
    ahead: tuple[JobId, ...]  # the jobs before it that have a claim on nodes; it overtakes the others
    closed: NodeSet  # nodes that it cannot have at all, since backfill does not look as far down as it stands
    behind_own: bool  # because of this user's own jobs


def position_in_queue(cluster: Cluster, partition: Partition, priority: float | None, own_job: str) -> QueuePosition:
    """Where a job of this user's would stand. Without a priority, that is behind every job of its tier.

    `own_job` is its id if it is queued already.
    """
    order, own = _order_of(cluster), _my_priorities(cluster).get(own_job)
    rank: _Rank
    if own is not None:
        rank = (-partition.tier, -own)
    elif priority is None or cluster.config.priority.is_first_come:
        rank = (-partition.tier, inf)
    else:
        rank = (-partition.tier, _ROUNDING - priority)
    behind_own, is_too_deep = (
        any(rank > last.get(scope, _LAST) for scope in (partition.name, _ANY))
        for last in (order.last_tested_of_mine, order.last_tested)
    )
    # For the main scheduler each waiting job shuts its whole partition. Those nodes are to be had only from backfill.
    shut = union(cluster.topology.in_partition.get(name, 0) for name, first in order.first_in.items() if first <= rank)
    closed = shut if (behind_own or is_too_deep) and (priority, own) != (None, None) else 0
    ahead = order.claimants[: bisect_right(order.ranks, rank)]
    passed = {own_job, *(job_id for job_id, nodes in order.only_backfill.items() if not nodes & shut)}
    return QueuePosition(tuple(job_id for job_id in ahead if job_id not in passed), closed, behind_own)


class _QueueOrder:
    """The pending jobs as the two schedulers go through them: which claim nodes, and where backfill stops."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._me = cluster, cluster.user.name if cluster.user else None
        self.claimants: list[JobId] = []
        self.ranks: list[_Rank] = []  # of the claimants
        self.only_backfill: dict[str, NodeSet] = {}  # by id, the claims that the main scheduler knows nothing of
        self.last_tested: dict[str, _Rank] = {}  # by backfill, in a partition or in _ANY
        self.last_tested_of_mine: dict[str, _Rank] = {}
        self.tested: list[Job] = []  # by backfill, of those that are ready to start
        self._first_of_list: dict[str, _Rank] = {}  # by a job's partitions, with commas
        self._tested = Counter[tuple[str, str]]()  # by user and partition
        for rank, _, job in _ranked(cluster):
            readiness = self._note_claim(job, rank)
            if readiness is not SKIPPED and _ANY not in self.last_tested:
                self._count_backfill_tests(job, rank, readiness)
        lists = reversed(self._first_of_list.items())
        self.first_in = {name: rank for listed, rank in lists for name in listed.split(",")}  # by partition

    def _note_claim(self, job: Job, rank: _Rank) -> Readiness:
        # A job that the scheduler passes over may go on showing the nodes and the start that were once planned for it.
        cluster, reason = self._cluster, reason_in(job.reason, job.partition)
        readiness = _readiness_of_planned(cluster, job, reason) if job.nodes else reason.readiness
        if readiness is READY or (cluster.config.limits_stop_queue and reason.is_a_limit):
            self._first_of_list.setdefault(job.partition, rank)
            has_claim = bool(job.nodes) or reason is Reason.RESOURCES
        elif has_claim := bool(job.nodes) and readiness is LIMITED:
            # Backfill planned for it, having counted less than the main scheduler did, or later. It keeps to its plan.
            self.only_backfill[job.id] = cluster.topology.named(job.nodes)
        if has_claim:
            self.claimants.append(job.id)
            self.ranks.append(rank)
        return readiness

    def _count_backfill_tests(self, job: Job, rank: _Rank, readiness: Readiness) -> None:
        """Counts the job against bf_max_job_test and its like, and notes those that it exhausts."""
        rules, tested = self._cluster.config.scheduler, self._tested
        # Each task of an array counts, whatever its throttle, until one of them gets no plan.
        tasks = min(job.id.job_count, rules.max_array_tasks) if readiness is READY and job.nodes else 1
        for partition in job.partition.split(","):
            depths = {
                (_ANY, _ANY): rules.max_job_test,
                (_ANY, partition): rules.max_job_part,
                (job.owner, _ANY): rules.max_job_user,
                (job.owner, partition): rules.max_job_user_part,
            }
            tests = int(min(tasks, *(depth - tested[key] for key, depth in depths.items())))
            if not tests:
                continue
            if readiness is READY and job not in self.tested[-1:]:
                self.tested.append(job)
            for (owner, scope), depth in depths.items():
                tested[owner, scope] += tests
                if tested[owner, scope] >= depth and owner in (_ANY, self._me):
                    (self.last_tested_of_mine if owner else self.last_tested)[scope] = rank


@remembered
def _order_of(cluster: Cluster) -> _QueueOrder:
    return _QueueOrder(cluster)


def tested_by_backfill(cluster: Cluster) -> list[Job]:
    """The pending jobs that backfill tries to start, in its order."""
    return _order_of(cluster).tested


@remembered
def _my_priorities(cluster: Cluster) -> dict[str, int | None]:
    return {job.id: job.priority for job in cluster.my_jobs}


def _ranked(cluster: Cluster) -> list[tuple[_Rank, JobId, Job]]:
    """The pending jobs in the scheduler's order."""
    tiers = {listed: _tier(cluster, listed) for listed in {job.partition for job in cluster.pending_jobs}}
    ranked: list[tuple[_Rank, JobId, Job]] = []
    for job in cluster.pending_jobs:
        priority = job.priority or 0.0
        if priority and "," in job.partition:
            priority += _unshown_points(cluster, job.partition, job.tres if job.nodes else ())
        ranked.append(((-tiers[job.partition], -priority), job.id, job))
    return sorted(ranked, key=itemgetter(0, 1))


def _readiness_of_planned(cluster: Cluster, job: Job, reason: Reason) -> Readiness:
    """What the scheduler does with a planned job, whose reason may be out of date.

    A limit counts what the job would be given, which is at most the whole of the nodes that are planned for it.
    """
    limit = limit_named(job.reason)
    if reason is not Reason.NONE and not limit.is_on_resources_in_use:
        return reason.readiness
    whole = totals_on(cluster, cluster.topology.named(job.nodes))
    if reason is not Reason.NONE:
        # Only the main scheduler renews a reason, and it stops at the first job that waits.
        return READY if is_within_quotas(cluster, job, whole, of_association=limit.of_association) else LIMITED
    # Backfill clears a limit's reason, until the main scheduler sets it again. A new job has no reason either, so only
    # one that is sure to get whole nodes is taken to be held.
    partition = cluster.partitions.get(job.partition)
    if not partition or partition.exclusive != "node":
        return READY
    is_over = any(
        is_within_quotas(cluster, job, {}, of_association=kind)
        and not is_within_quotas(cluster, job, whole, of_association=kind)
        for kind in (True, False)
    )
    return LIMITED if is_over else READY


@remembered
def _unshown_points(cluster: Cluster, listed: str, totals: Tres) -> float:
    """How much higher a job's priority may be than squeue shows: it has one in each partition that it lists."""
    partitions = filter(None, map(cluster.partitions.get, listed.split(",")))
    points = [job_priority(cluster, partition, "", dict(totals), 1) for partition in partitions]
    return max(points, default=0) - min(points, default=0)


def _tier(cluster: Cluster, listed: str) -> int:
    return max((cluster.partitions[name].tier for name in listed.split(",") if name in cluster.partitions), default=-1)


@remembered
def bookings_for(cluster: Cluster, ahead: tuple[JobId, ...], account: str, reservation: str | None) -> Bookings:
    """What a job must keep clear of: the plans for the jobs `ahead`, and the reservations that it cannot use."""
    reserved = [
        booking_of(cluster, other)
        for other in cluster.reservations
        if other.name != reservation and not ("MAGNETIC" in other.flags and admits(cluster, other, account))
    ]
    claims = claims_of(cluster)
    return Bookings([*filter(None, reserved), *(claim for job_id in ahead for claim in claims.get(job_id, ()))])


@remembered
def claims_of(cluster: Cluster) -> dict[JobId, list[Booking]]:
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
            nodes &= nodes_suited(cluster, job)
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


def nodes_suited(cluster: Cluster, job: Job) -> NodeSet:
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
