"""Pending jobs that have room, and that nothing in sight holds back: a sign of a rule that gputui cannot see."""

from itertools import islice
from typing import NamedTuple

from gputui.cluster.nodeset import Booking, NodeSet, union
from gputui.cluster.state import Cluster, remembered
from gputui.model.findings import Message, fact
from gputui.model.format import count, duration, listed
from gputui.model.job import Job, Tres
from gputui.model.reasons import Reason, reason_of
from gputui.verdict.effective import ceiling
from gputui.verdict.eligible import reservation_bookings
from gputui.verdict.limits import keeps_quotas
from gputui.verdict.queue_position import claims_of, nodes_suited, tested_by_backfill

_LEAST_AGE, _PASSES = 60, 4  # by then backfill has had its chances
_MOST_TRIED = 100
_MANY_OWNERS = 3  # what stops the jobs of so many is no matter of one user's limits or options
_NO_CAUSE = (Reason.PRIORITY, Reason.RESOURCES, Reason.NONE, Reason.NODES_UNAVAILABLE, Reason.UNKNOWN)


class Stall(NamedTuple):
    message: Message
    is_general: bool  # so a new job is likely to meet it too


def stall_beside(cluster: Cluster, partition: str, free: NodeSet, *, wants_gpus: bool, own_job: str) -> Stall | None:
    """What tells against a start on these free nodes: jobs like it that have not been given them."""
    jobs = [
        job
        for job, room in _stalled(cluster)
        if room & free and job.id != own_job and job.partition == partition and bool(job.needs.gres) == wants_gpus
    ]
    if not jobs:
        return None
    minutes = (cluster.now - min(job.eligible or cluster.now for job in jobs)) / 60
    message = _like_jobs_wait(tuple(job.id.short for job in jobs), round(minutes))
    return Stall(message, len({job.owner for job in jobs}) >= _MANY_OWNERS)


@fact
def _like_jobs_wait(ids: tuple[str, ...], minutes: int) -> str:
    has, longest = ("has", duration(minutes)) if len(ids) == 1 else ("have", f"up to {duration(minutes)}")
    jobs = f"{count(len(ids), 'job')} like it ({listed(ids, most=3)})"
    return f"{jobs} {has} room too, and {has} waited {longest} for no reason that gputui can see"


@remembered
def _stalled(cluster: Cluster) -> list[tuple[Job, NodeSet]]:
    """The jobs that could start now, each with the nodes on which."""
    least_age = max(_LEAST_AGE, _PASSES * cluster.config.scheduler.interval)
    promised = list(reservation_bookings(cluster))
    stalled, tried = [], 0
    for job in islice(tested_by_backfill(cluster), 5 * _MOST_TRIED):
        room = _room_for(cluster, job.partition, job.tres) if reason_of(job.reason) in _NO_CAUSE else 0
        if room and (tried := tried + 1) <= _MOST_TRIED and cluster.now - (job.eligible or cluster.now) > least_age:
            room = _open_to(cluster, job, room, promised)
            if room.bit_count() >= job.needs.nodes and keeps_quotas(cluster, job):
                stalled.append((job, room))
        promised += claims_of(cluster).get(job.id, ())
    return stalled


def _room_for(cluster: Cluster, partition: str, totals: Tres) -> NodeSet:
    """The nodes with so much free. This much of a job is known without reading its details."""
    occupancy, amounts = cluster.occupancy, dict(totals)
    each = {name: ceiling(amount, max(1, amounts.get("node", 1))) for name, amount in totals}
    nodes = cluster.topology.in_partition.get(partition, 0) & ~occupancy.in_state("out", "passing", "reserved")
    nodes &= occupancy.free_cpus.at_least(each.get("cpu", 1)) & occupancy.free_memory.at_least(each.get("mem", 0))
    return nodes & occupancy.free_gres("gpu", None).at_least(gpus) if (gpus := each.get("gres/gpu")) else nodes


@remembered
def _nodes_with_jobs(cluster: Cluster) -> NodeSet:
    return cluster.topology.named(cluster.occupancy.running_on)


def _open_to(cluster: Cluster, job: Job, room: NodeSet, promised: list[Booking]) -> NodeSet:
    needs, occupancy = job.needs, cluster.occupancy
    if job.dependency or needs.nodelist or needs.reservation:
        return 0
    for name, type, total in needs.gres:
        room &= occupancy.free_gres(name, type).at_least(ceiling(total, needs.nodes))
    if needs.exclusive or cluster.partitions[job.partition].exclusive:
        room &= ~_nodes_with_jobs(cluster)
    taken = union(booking.nodes for booking in promised if booking.start < cluster.now + needs.time_limit)
    return room & nodes_suited(cluster, job) & ~taken
