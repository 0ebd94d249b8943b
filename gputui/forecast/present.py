"""One reading of a cluster → the queue that the runs begin from."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import inf
from statistics import median

from gputui.cluster.giving_way import give_way
from gputui.cluster.nodeset import NodeSet, positions
from gputui.cluster.state import Cluster, remembered
from gputui.cluster.timeline import Block
from gputui.forecast.capacity import Capacity
from gputui.forecast.demands import demands_of
from gputui.forecast.habits import is_session
from gputui.forecast.inputs import Awaited, Demand, Holding, Job, Queue
from gputui.forecast.sample import Sample, sample_of
from gputui.model.job_record import number_of
from gputui.model.reasons import reason_in, reason_of
from gputui.model.scheduling import Needs, QueueRow
from gputui.syntax.dependency import Condition, Dependency
from gputui.syntax.tasks import task_count
from gputui.verdict.dependencies import Stuck, awaited_rows, dependencies_in
from gputui.verdict.judge import judge
from gputui.verdict.priority import age_points
from gputui.verdict.quotas import JOBS, Quota, quotas_of
from gputui.verdict.reservations import reserved_block

_BUSY = ("Resources", "Priority")
_FRESH_PASSES = 3
_OWN_LIMIT = re.compile("PerUser|AssocMaxJobs")
_THROTTLE = re.compile(r"%(\d+)")
_UNSEEN = ""  # the id and the owner of whatever uses a node without showing in the queue


class Present:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._capacity = cluster, Capacity(cluster)
        self._plain_demands = cache(lambda needs: demands_of(cluster, self._capacity, needs))
        self._demands = cache(self._with_quotas)
        self._sample = sample_of(cluster, [row for row in cluster.queue() if row.pending or row.nodes])
        rows = self._sample.rows
        self.is_whole = all(row.priority is not None for row in rows)
        self.by_priority = self.is_whole and not cluster.config.priority.is_first_come
        self._extra_quotas = _unseen_limits(cluster, self._sample) | _throttles(rows)
        unforeseeable = (row.id for row in cluster.queue() if row.pending and not self._is_foreseeable(row))
        self._stuck = Stuck(cluster, unforeseeable)
        self._my_requests = {job.id: job.request for job in cluster.my_jobs}
        self._latest_of = {row.owner: number_of(row.id) for row in rows if not row.pending}
        pending = [row for row in rows if row.pending and row.id not in self._stuck.behind]
        pending.sort(key=lambda row: row.start or inf)  # the plan is all that format 1 has of their order
        self.waiting: dict[str, Job] = {row.id: self._job(row) for row in pending}
        reserved = [block for found in cluster.reservations if (block := reserved_block(cluster, found))]
        backfill = cluster.config.scheduler
        self.queue = Queue(
            self._capacity.amounts,
            self._in_service(reserved),
            (*self.waiting.values(), *self._running([row for row in rows if not row.pending])),
            tuple(block._replace(start=block.start - cluster.now, end=block.end - cluster.now) for block in reserved),
            backfill._replace(max_job_test=backfill.max_job_test * self._sample.share),
            cluster.config.priority,
            self.is_whole,
            self._sample.nodes if self._sample.share < 1 else 0,
        )

    def _in_service(self, reserved: list[Block]) -> NodeSet:
        in_state = self._cluster.occupancy.in_state
        unexplained = in_state("reserved")
        for block in reserved:
            unexplained &= ~block.nodes
        return self._sample.nodes & ~in_state("out") & ~unexplained

    def _is_foreseeable(self, row: QueueRow) -> bool:
        """Not if it waits for a person, or for something that no run plays, such as a licence or a budget."""
        dependency = dependencies_in(self._cluster).get(row.id)
        if dependency and (dependency.has_failed or not all(map(self._is_in_sight, dependency.conditions))):
            return False
        return reason_in(row.reason, row.needs.partition).is_foreseeable

    def _is_in_sight(self, condition: Condition) -> bool:
        """A delay counts from a start that the queue no longer shows, once the job has ended."""
        return not condition.minutes or bool(awaited_rows(self._cluster, condition))

    def awaited(self, dependency: Dependency, dependant: str = "") -> tuple[Awaited, ...] | None:
        """None where it waits for a job that no run starts."""
        if self._stuck.blocker_of(dependency, dependant):
            return None
        return tuple(self._awaited(each) for each in self._stuck.open_conditions(dependency, dependant) if each.job)

    def _awaited(self, condition: Condition) -> Awaited:
        rows, delay = awaited_rows(self._cluster, condition), 60.0 * condition.minutes
        # A task that still shares a row with others is played as one of them.
        job = condition.job if len(rows) == 1 and rows[0].id == condition.job else number_of(condition.job)
        if not rows:
            job = condition.job
        elif not any(row.pending for row in rows):
            delay = max(0, delay + max(row.start or 0 for row in rows) - self._cluster.now) if delay else 0
        return Awaited((job, "starts" if condition.awaits_start else "ends"), delay)

    def _with_quotas(self, needs: Needs, owner: str | None, extra: tuple[Quota, ...]) -> tuple[Demand, ...]:
        return tuple(
            demand._replace(quotas=(*quotas_of(self._cluster, owner, name, needs.account, needs.qos), *extra))
            for name, demand in self._plain_demands(needs).items()
        )

    def _job(self, row: QueueRow) -> Job:
        give_way()
        cluster, number, now = self._cluster, number_of(row.id), self._cluster.now
        extra = tuple(filter(None, map(self._extra_quotas.get, (("array", number), ("unseen", row.owner)))))
        is_mine = cluster.user is not None and row.owner == cluster.user.name
        demands = self._demands(row.needs, row.owner if self.is_whole or is_mine else None, extra)
        started = 0 if row.pending else min(0, (row.start or now) - now)
        submitted = min(started, (row.submitted or now - 1) - now)
        eligible = self._eligible(row)
        standing = 0.0
        if self.by_priority and demands and row.priority:
            # Slurm worked the priority out half a period ago, on average.
            waited = max(0, started - eligible - cluster.config.priority.period / 2)
            standing = (
                row.priority - max(demand.merit for demand in demands) - age_points(cluster.config.priority, waited)
            )
        dependency = dependencies_in(cluster).get(row.id, Dependency())
        after = self.awaited(dependency, row.id) or ()
        # The names of other people's jobs are not read, so their latest job stands for the namesake.
        if Condition("singleton") in dependency.conditions and self._latest_of.get(row.owner, number) != number:
            after += (Awaited((self._latest_of[row.owner], "ends")),)
        if row.pending:
            self._latest_of[row.owner] = number
        request = self._my_requests.get(row.id)
        is_blocked = is_mine and row.pending and self._is_blocked(row)
        return Job(
            number,
            row.owner,
            demands,
            standing,
            submitted,
            eligible,
            self._sample.tasks.get(row.id) or task_count(row.id),
            after,
            started,
            (),
            is_blocked,
            dependency.any_one and bool(after),
            row.id if row.id != number else "",
            runs_to_limit=bool(request and is_session(request.get("job-name") or "")),
            is_at_own_limit=bool(request and row.pending and _OWN_LIMIT.search(row.reason)),
        )

    def _eligible(self, row: QueueRow) -> float:
        """In the past it is when the job began to gain priority by age."""
        now, rules = self._cluster.now, self._cluster.config.priority
        if row.reason == "BeginTime" and row.start:
            return row.start - now
        if row.eligible and row.eligible > now:
            return row.eligible - now
        if row.pending and rules.is_multifactor and reason_of(row.reason).meaning == "running-time-limit":
            return rules.period / 2  # when Slurm next counts the minutes down
        return (row.accrued or now - 1) - now

    def _is_blocked(self, row: QueueRow) -> bool:
        """Of one of this user's jobs. Until backfill has tried it, its reason says nothing of the room for it."""
        cluster = self._cluster
        is_fresh = row.eligible and cluster.now - row.eligible <= _FRESH_PASSES * cluster.config.scheduler.interval
        if is_fresh and row.reason in (*_BUSY, "None") and (request := self._my_requests.get(row.id)):
            return judge(cluster, request, row.id).outcome != "starts"
        return row.reason in _BUSY

    def _running(self, rows: Sequence[QueueRow]) -> list[Job]:
        cluster, capacity = self._cluster, self._capacity
        rows = sorted(rows, key=lambda row: (row.start or 0) + row.needs.time_limit)
        jobs, on_node = [self._job(row) for row in rows], dict[int, list[int]]()
        for number, row in enumerate(rows):
            for name in row.nodes if jobs[number].demands else ():
                if name in cluster.topology.position:
                    on_node.setdefault(cluster.topology.position[name], []).append(number)
        holds: list[list[Holding]] = [[] for _ in jobs]
        for at, numbers in on_node.items():
            for number, holding in zip(
                numbers, capacity.shared_out(at, [jobs[number].demands[0].per_node for number in numbers])
            ):
                holds[number].append(holding)
        running = [job._replace(holds=tuple(held), demands=job.demands[:1]) for job, held in zip(jobs, holds) if held]
        usual_limit = median([job.demands[0].time_limit for job in running] or [inf])
        for at in positions(self._sample.nodes):
            node = cluster.nodes[at]
            if at not in on_node and node.free_cpus < node.hardware.cpus and node.availability != "passing":
                unseen = Demand(0, 1, (), usual_limit, 0)
                running.append(Job(_UNSEEN, _UNSEEN, (unseen,), holds=tuple(capacity.shared_out(at, [()]))))
        return running


@remembered
def present_of(cluster: Cluster) -> Present:
    return Present(cluster)


def _throttles(rows: Sequence[QueueRow]) -> dict[tuple[str, str], Quota]:
    found = ((("array", number_of(row.id)), int(most[1])) for row in rows if (most := _THROTTLE.search(row.id)))
    return {holder: Quota(holder, ((JOBS, most),)) for holder, most in found if most}


def _unseen_limits(cluster: Cluster, sample: Sample) -> dict[tuple[str, str], Quota]:
    """Whoever is at a limit of their own association, which we cannot read, is taken to run no more jobs than now."""
    rows = sample.rows
    running = Counter(row.owner for row in rows if not row.pending)
    limited = {row.owner for row in rows if row.reason.startswith("Assoc") and row.priority is not None}
    accounts = cluster.accounting.accounts or {}
    if any(kind.startswith("Grp") for account in accounts.values() for kind, _ in account.limits):
        limited &= {row.owner for row in rows if row.reason.startswith("AssocMax")}  # the others are the account's
    if sample.share < 1:  # a part of a user's jobs stays under any limit
        limited |= {row.owner for row in rows if row.pending and row.reason.startswith(("QOS", "Assoc"))}
    limited -= {cluster.user.name} if cluster.user else set()
    return {("unseen", owner): Quota(("unseen", owner), ((JOBS, running[owner]),)) for owner in limited}
