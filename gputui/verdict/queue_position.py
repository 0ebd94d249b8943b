"""Where a job stands in the queue, which decides whose planned nodes it must leave alone."""

from bisect import bisect_right
from collections import Counter
from math import inf
from operator import itemgetter
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster, remembered
from gputui.model.cluster import Partition
from gputui.model.job import Job, JobId, Tres
from gputui.model.reasons import LIMITED, READY, SKIPPED, Readiness, Reason, limit_named, reason_in
from gputui.verdict.limits import is_within_quotas
from gputui.verdict.priority import job_priority
from gputui.verdict.totals import totals_on

_Rank = tuple[float, float]  # the partition's tier and the priority, both negated, so that the lower goes first
_LAST: _Rank = (inf, inf)
_ANY = ""  # in place of a partition or a user
_ROUNDING = 2  # Slurm cuts a priority to a whole number, and a tie goes to the older job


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
            for (owner, scope), depth in depths.items():
                tested[owner, scope] += tests
                if tested[owner, scope] >= depth and owner in (_ANY, self._me):
                    (self.last_tested_of_mine if owner else self.last_tested)[scope] = rank


@remembered
def _order_of(cluster: Cluster) -> _QueueOrder:
    return _QueueOrder(cluster)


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
