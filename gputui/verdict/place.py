"""Where a job stands in the queue, which decides whose promised nodes it must respect."""

from bisect import bisect_right
from collections import Counter
from math import inf
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster, remembered
from gputui.model.cluster import Job, Partition
from gputui.model.reasons import LIMITED, READY, SKIPPED, Readiness, limit_named, reason_in
from gputui.model.scheduling import Rival
from gputui.syntax.tasks import task_count
from gputui.verdict.priority import merit
from gputui.verdict.quotas import is_within_its_limits
from gputui.verdict.totals import totals_on

_ROUNDING = 2  # Slurm cuts a priority to a whole number, and a tie goes to the older job


class Rank(NamedTuple):
    """The lower goes first."""

    minus_tier: float
    minus_priority: float


_ANY, _LAST = "", Rank(inf, inf)


class Place(NamedTuple):
    ahead: tuple[Rival, ...]  # those with a claim on nodes; it overtakes the others
    closed: NodeSet  # nodes that it cannot have at all, since backfill does not look as far down as it stands
    behind_own: bool  # because of this user's own jobs


class _Line(NamedTuple):
    claimants: list[Rival]  # in the scheduler's order
    ranks: list[Rank]  # theirs
    only_backfill: dict[str, NodeSet]  # by id, the claims that the main scheduler knows nothing of
    first_in: dict[str, Rank]  # by partition
    backfill_ends: dict[str, Rank]  # the last job that it looks at, in a partition or in _ANY
    ends_for_me: dict[str, Rank]


def place_in_queue(cluster: Cluster, partition: Partition, priority: float | None, own_job: str) -> Place:
    """Without a priority, it stands behind every job of its tier. `own_job` is its id if it is queued already."""
    line, own, tier = _line(cluster), _priorities_of_mine(cluster).get(own_job), partition.tier
    if own is not None:
        rank = Rank(-tier, -own)
    elif priority is None or cluster.config.priority.is_first_come:
        rank = Rank(-tier, inf)
    else:
        rank = Rank(-tier, _ROUNDING - priority)
    behind_own, is_too_deep = (
        any(rank > ends.get(scope, _LAST) for scope in (partition.name, _ANY))
        for ends in (line.ends_for_me, line.backfill_ends)
    )
    # For the main scheduler each waiting job shuts its whole partition. Those nodes are to be had only from backfill.
    shut = union(cluster.topology.in_partition.get(name, 0) for name, first in line.first_in.items() if first <= rank)
    closed = shut if (behind_own or is_too_deep) and (priority, own) != (None, None) else 0
    ahead = line.claimants[: bisect_right(line.ranks, rank)]
    passed = {own_job, *(id for id, nodes in line.only_backfill.items() if not nodes & shut)}
    return Place(tuple(rival for rival in ahead if rival.id not in passed), closed, behind_own)


@remembered
def _priorities_of_mine(cluster: Cluster) -> dict[str, int | None]:
    return {job.id: job.priority for job in cluster.my_jobs}


@remembered
def _line(cluster: Cluster) -> _Line:
    rules, me = cluster.config.scheduler, cluster.user.name if cluster.user else None
    tiers = {listed: _tier(cluster, listed) for listed in {rival.partition for rival in cluster.rivals}}
    planned, only_backfill = {job.id: job for job in cluster.jobs if job.pending and job.nodes}, {}

    def rank_of(rival: Rival) -> tuple[float, float]:
        priority = rival.priority or 0.0
        if priority and "," in rival.partition:
            priority += _unshown_points(cluster, rival.partition, planned[rival.id].tres if rival.id in planned else ())
        return -tiers[rival.partition], -priority

    ranked = sorted((rank_of(rival), rival) for rival in cluster.rivals)
    claimants, ranks, first_of = [], [], dict[str, Rank]()
    tested, backfill_ends, ends_for_me = Counter[tuple[str, str]](), dict[str, Rank](), dict[str, Rank]()
    for rank, rival in ranked:
        # A job that the scheduler passes over may go on showing the nodes and the start that were once planned for it.
        reason = reason_in(rival.reason, rival.partition)
        job = planned.get(rival.id)
        state = _readiness_of_planned(cluster, job, reason.readiness) if job else reason.readiness
        if state == READY or (cluster.config.limits_stop_queue and reason.is_a_limit):
            if rival.partition not in first_of:
                first_of[rival.partition] = Rank(*rank)
            if rival.is_planned or rival.reason == "Resources":
                claimants.append(rival)
                ranks.append(Rank(*rank))
        elif job and state == LIMITED:
            # Backfill planned for it, having counted less than the main scheduler did, or later. It keeps to its plan.
            claimants.append(rival)
            ranks.append(Rank(*rank))
            only_backfill[rival.id] = cluster.topology.named(job.nodes)
        if state == SKIPPED or _ANY in backfill_ends:
            continue
        for name in rival.partition.split(","):
            depths = {
                (_ANY, _ANY): rules.max_job_test,
                (_ANY, name): rules.max_job_part,
                (rival.owner, _ANY): rules.max_job_user,
                (rival.owner, name): rules.max_job_user_part,
            }
            # Each task of an array counts, whatever its throttle, until one of them gets no plan.
            tasks = min(task_count(rival.id), rules.max_array_tasks) if state == READY and rival.is_planned else 1
            tests = int(min(tasks, *(depth - tested[key] for key, depth in depths.items())))
            for (owner, scope), depth in depths.items() if tests else ():
                tested[owner, scope] += tests
                if tested[owner, scope] >= depth and owner in (_ANY, me):
                    (ends_for_me if owner else backfill_ends)[scope] = Rank(*rank)
    first_in = {name: rank for listed, rank in reversed(first_of.items()) for name in listed.split(",")}
    return _Line(claimants, ranks, dict(only_backfill.items()), first_in, backfill_ends, ends_for_me)


def _readiness_of_planned(cluster: Cluster, job: Job, stated: Readiness) -> Readiness:
    """A limit counts what the job would be given, which is at most the whole of the nodes that are planned for it."""

    def is_within(reason: str, amounts: dict[str, int]) -> bool:
        return is_within_its_limits(
            cluster, job._replace(reason=reason, tres=tuple((dict(job.tres) | amounts).items()))
        )

    if job.reason != "None" and not limit_named(job.reason).is_on_resources_in_use:
        return stated
    whole = totals_on(cluster, cluster.topology.named(job.nodes))
    if job.reason == "None":  # backfill clears a limit's reason, until the main scheduler sets it again
        # A new job has no reason either, so only one that is sure to get whole nodes is taken to be held.
        partition = cluster.partitions.get(job.partition)
        is_over = any(is_within(kind, {}) and not is_within(kind, whole) for kind in ("Assoc", "QOS"))
        return LIMITED if is_over and partition and partition.exclusive == "node" else READY
    # Only the main scheduler renews a reason, and it stops at the first job that waits. So a reason outlasts its limit.
    return READY if is_within(job.reason, whole) else LIMITED


@remembered
def _unshown_points(cluster: Cluster, listed: str, totals: tuple[tuple[str, int], ...]) -> float:
    """A job has a priority in each of its partitions, and squeue may show the lowest."""
    partitions = filter(None, map(cluster.partitions.get, listed.split(",")))
    merits = [merit(cluster, partition, "", dict(totals), 1) for partition in partitions]
    return max(merits, default=0) - min(merits, default=0)


def _tier(cluster: Cluster, listed: str) -> int:
    return max((cluster.partitions[name].tier for name in listed.split(",") if name in cluster.partitions), default=-1)
