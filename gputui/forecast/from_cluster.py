"""Turns a reading of the cluster, and a request that waits, into the simulator's jobs."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from math import inf
from statistics import median

from gputui.cluster.nodeset import Booking, NodeSet, lowest, positions, union
from gputui.cluster.state import Cluster
from gputui.forecast.inputs import CPUS, MEMORY, Awaited, NodeUse, SimJob, SimQueue, SimRequest
from gputui.forecast.queued_requests import NodeCapacities, gres_amounts, requests_of
from gputui.forecast.run_times import is_session
from gputui.forecast.sampling import Sample
from gputui.forecast.site_factor import SiteFactor
from gputui.forecast.wait import Pause, no_pause
from gputui.model.base import UNLIMITED
from gputui.model.codes import Code
from gputui.model.job import Job, JobId, JobNeeds, Tres
from gputui.model.reasons import Reason, limit_named, reason_in, reason_of
from gputui.syntax.dependency import Condition, Dependency, read_dependency
from gputui.verdict.access import associations_in
from gputui.verdict.dependencies import Stuck, awaited_jobs, dependencies_in
from gputui.verdict.eligible import reservation_bookings
from gputui.verdict.judge import judge
from gputui.verdict.limits import JOBS, Quota, quotas_of
from gputui.verdict.priority import age_points, user_priority, user_priority_bounds
from gputui.verdict.result import Verdict

_BUSY = (Reason.RESOURCES, Reason.PRIORITY)
_FRESH_PASSES = 3
_UNSEEN = ""  # the id and the owner of whatever uses a node without showing in the queue


class QueueAtStart:
    """The queue that every simulation begins from."""

    def __init__(self, cluster: Cluster, pause: Pause = no_pause) -> None:
        self.cluster, self._capacity, self._pause = cluster, NodeCapacities(cluster), pause
        self.plain_requests = cache(lambda needs: requests_of(cluster, self._capacity, needs))
        self.requests = cache(self._with_quotas)
        self.sample = Sample(cluster, [row for row in cluster.jobs if row.pending or row.nodes])
        rows = self.sample.jobs
        self.is_whole = all(row.priority is not None for row in rows)
        self.by_priority = self.is_whole and not cluster.config.priority.is_first_come
        self._extra_quotas = _unseen_limits(cluster, self.sample) | _throttles(rows)
        unforeseeable = (row.id for row in cluster.jobs if row.pending and not self._is_foreseeable(row))
        self._stuck = Stuck(cluster, unforeseeable)
        self._latest_of = {row.owner: row.id.number for row in rows if not row.pending}
        pending = [row for row in rows if row.pending and row.id not in self._stuck.behind]
        pending.sort(key=lambda row: row.expected_start or inf)  # the plan is all that format 1 has of their order
        self.waiting: dict[str, SimJob] = {row.id: self._job(row) for row in pending}
        self.queue = self._whole_queue()

    @cached_property
    def site_factor(self) -> SiteFactor:
        return SiteFactor(self.queue.jobs, *user_priority_bounds(self.cluster))

    def points_of(self, owner: str) -> float:
        """An owner's points as their jobs show them, or else the median of everyone's."""
        by_owner, usual = self._owners_points
        return by_owner.get(owner, usual)

    @cached_property
    def _owners_points(self) -> tuple[dict[str, float], float]:
        by_owner = self.queue.user_priorities()
        return by_owner, median(by_owner.values() or [0])

    def _whole_queue(self) -> SimQueue:
        cluster, backfill = self.cluster, self.cluster.config.scheduler
        reserved = reservation_bookings(cluster)
        return SimQueue(
            self._capacity.amounts,
            self._in_service(reserved),
            (*self.waiting.values(), *self._running([row for row in self.sample.jobs if not row.pending])),
            tuple(
                booking._replace(start=booking.start - cluster.now, end=booking.end - cluster.now)
                for booking in reserved
            ),
            backfill._replace(max_job_test=backfill.max_job_test * self.sample.share),
            cluster.config.priority,
            self.is_whole,
            self.sample.nodes if self.sample.is_a_part else 0,
            self.sample.share,
        )

    def _in_service(self, reserved: Sequence[Booking]) -> NodeSet:
        in_state = self.cluster.occupancy.in_state
        unexplained = in_state("reserved")
        for booking in reserved:
            unexplained &= ~booking.nodes
        return self.sample.nodes & ~in_state("out") & ~unexplained

    def _is_foreseeable(self, row: Job) -> bool:
        """Whether a simulation can start this job: not if it waits for a person, a licence or a budget."""
        dependency = dependencies_in(self.cluster).get(row.id)
        if dependency and (dependency.has_failed or not all(map(self._is_in_sight, dependency.conditions))):
            return False
        return reason_in(row.reason, row.partition).is_foreseeable

    def _is_in_sight(self, condition: Condition) -> bool:
        """Whether the queue shows when this is met. A delay counts from a start, which goes when the job ends."""
        return not condition.minutes or bool(awaited_jobs(self.cluster, condition))

    def awaited(self, dependency: Dependency, dependant: str = "") -> tuple[Awaited, ...] | None:
        """The events that a dependency still needs. None if it waits for a job that no simulation starts."""
        if self._stuck.blocker_of(dependency, dependant):
            return None
        return tuple(self._awaited(each) for each in self._stuck.open_conditions(dependency, dependant) if each.job)

    def _awaited(self, condition: Condition) -> Awaited:
        rows, delay = awaited_jobs(self.cluster, condition), 60.0 * condition.minutes
        # A task that still shares a row with others is simulated as one of them.
        job = condition.job if len(rows) == 1 and rows[0].id == condition.job else JobId(condition.job).number
        if not rows:
            job = condition.job
        elif not any(row.pending for row in rows):
            delay = max(0, delay + max(row.start or 0 for row in rows) - self.cluster.now) if delay else 0
        return Awaited((job, "starts" if condition.awaits_start else "ends"), delay)

    def _with_quotas(self, needs: JobNeeds, owner: str | None, extra: tuple[Quota, ...]) -> tuple[SimRequest, ...]:
        return tuple(
            request._replace(quotas=(*quotas_of(self.cluster, owner, name, needs.account, needs.qos), *extra))
            for name, request in self.plain_requests(needs).items()
        )

    def _job(self, row: Job) -> SimJob:
        self._pause()
        cluster, number, now = self.cluster, row.id.number, self.cluster.now
        extra = tuple(filter(None, map(self._extra_quotas.get, (("array", number), ("unseen", row.owner)))))
        requests = self.requests(row.needs, row.owner if self.is_whole or row.mine else None, extra)
        started = 0 if row.pending else min(0, (row.start or now) - now)
        eligible = self._eligible(row)
        dependency = dependencies_in(cluster).get(row.id, Dependency())
        after = self._awaited_by(row, dependency)
        if row.pending:
            self._latest_of[row.owner] = number
        return SimJob(
            id=number,
            owner=row.owner,
            requests=requests,
            user_priority=self._user_priority(row, requests, age=started - eligible),
            eligible=eligible,
            tasks=self.sample.tasks.get(row.id) or row.id.job_count,
            after=after,
            started=started,
            is_blocked=row.mine and row.pending and self._is_blocked(row),
            after_any_one=dependency.any_one and bool(after),
            task_id=row.id if row.id != number else "",
            runs_to_limit=row.mine and is_session(row.name),
            is_at_own_limit=row.mine and row.pending and limit_named(row.reason).is_per_user,
        )

    def _user_priority(self, row: Job, requests: Sequence[SimRequest], age: float) -> float:
        """What is left of a job's priority without the points for the job itself and for its age."""
        if not (self.by_priority and requests and row.priority):
            return 0.0
        rules = self.cluster.config.priority
        counted_age = max(0, age - rules.period / 2)  # Slurm worked it out half a period ago, on average
        return row.priority - max(request.job_priority for request in requests) - age_points(rules, counted_age)

    def _awaited_by(self, row: Job, dependency: Dependency) -> tuple[Awaited, ...]:
        after, number = self.awaited(dependency, row.id) or (), row.id.number
        # The names of other people's jobs are not read, so their latest job stands for the namesake.
        if Condition("singleton") in dependency.conditions and self._latest_of.get(row.owner, number) != number:
            return (*after, Awaited((self._latest_of[row.owner], "ends")))
        return after

    def _eligible(self, row: Job) -> float:
        """From when a job may start. A moment in the past is when it began to gain priority by age."""
        now, rules, reason = self.cluster.now, self.cluster.config.priority, reason_of(row.reason)
        if reason is Reason.BEGIN_TIME and row.expected_start:
            return row.expected_start - now
        if row.eligible and row.eligible > now:
            return row.eligible - now
        if row.pending and rules.is_multifactor and reason is Reason.RUNNING_TIME_LIMIT:
            return rules.period / 2  # when Slurm next counts the minutes down
        return (row.accrued or now - 1) - now

    def _is_blocked(self, row: Job) -> bool:
        """Whether one of this user's jobs lacks room now. Its reason tells that only once backfill has tried it."""
        cluster, reason = self.cluster, reason_of(row.reason)
        is_fresh = row.eligible and cluster.now - row.eligible <= _FRESH_PASSES * cluster.config.scheduler.interval
        if is_fresh and reason in (*_BUSY, Reason.NONE) and row.request:
            return judge(cluster, row.request, row.id).outcome != "starts"
        return reason in _BUSY

    def _running(self, rows: Sequence[Job]) -> list[SimJob]:
        """The running jobs with what they hold, and a stand-in wherever a node is used by no job that we see."""
        cluster, capacity = self.cluster, self._capacity
        rows = sorted(rows, key=lambda row: (row.start or 0) + row.needs.time_limit)
        jobs, on_node = [self._job(row) for row in rows], dict[int, list[int]]()
        for number, row in enumerate(rows):
            nodes = cluster.topology.named(row.nodes) if jobs[number].requests else 0
            for at in positions(nodes & self.sample.nodes or lowest(nodes)):
                on_node.setdefault(at, []).append(number)
        holds: list[list[NodeUse]] = [[] for _ in jobs]
        for at, numbers in on_node.items():
            for number, use in zip(
                numbers, capacity.shared_out(at, [jobs[number].requests[0].per_node for number in numbers])
            ):
                holds[number].append(use)
        running = [job._replace(holds=tuple(held), requests=job.requests[:1]) for job, held in zip(jobs, holds) if held]
        usual_limit = median([job.requests[0].time_limit for job in running] or [inf])
        for at in positions(self.sample.nodes):
            node = cluster.nodes[at]
            if at not in on_node and node.free_cpus < node.hardware.cpus and node.availability != "passing":
                unseen = SimRequest(0, 1, (), usual_limit, 0)
                running.append(SimJob(_UNSEEN, _UNSEEN, (unseen,), holds=tuple(capacity.shared_out(at, [()]))))
        return running


def _throttles(rows: Sequence[Job]) -> dict[tuple[str, str], Quota]:
    """The limits of arrays such as 0-99%4."""
    found = ((("array", row.id.number), row.id.throttle) for row in rows)
    return {holder: Quota(holder, ((JOBS, most),)) for holder, most in found if most}


def _unseen_limits(cluster: Cluster, sample: Sample) -> dict[tuple[str, str], Quota]:
    """Guesses the limits of other users' associations, which are hidden: who is at one runs no more jobs than now."""
    rows = sample.jobs
    running = Counter(row.owner for row in rows if not row.pending)
    limited = {row.owner for row in rows if limit_named(row.reason).of_association and row.priority is not None}
    accounts = cluster.accounting.accounts or {}
    if any(kind.startswith("Grp") for account in accounts.values() for kind, _ in account.limits):
        limited &= {
            row.owner for row in rows if limit_named(row.reason).of_own_association
        }  # the others are the account's
    if sample.share < 1:  # a part of a user's jobs stays under any limit
        limited |= {row.owner for row in rows if row.pending and _names_a_limit(row)}
    limited -= {cluster.user.name} if cluster.user else set()
    return {("unseen", owner): Quota(("unseen", owner), ((JOBS, running[owner]),)) for owner in limited}


def _names_a_limit(row: Job) -> bool:
    limit = limit_named(row.reason)
    return limit.of_qos or limit.of_association


def job_for_verdict(cluster: Cluster, present: QueueAtStart, verdict: Verdict) -> SimJob | None:
    """The job that a request would be. None if it waits for something that is not simulated."""
    me = cluster.user.name if cluster.user else "me"
    everywhere = [cause for cause in verdict.causes if cause.code == Code.HELD]
    dependency = read_dependency("".join(text for cause in everywhere for text in cause.after))
    after = present.awaited(dependency)
    if any(cause.is_open_ended for cause in everywhere) or after is None:
        return None
    chances = list(filter(_is_simulated, verdict.chances))
    if not chances:
        return None
    requests = tuple(_sim_request(cluster, present, me, verdict, chance) for chance in chances)
    job = SimJob("", me, requests, after=after, after_any_one=dependency.any_one)
    if queued := present.waiting.get(verdict.queued_as):  # a change keeps its place
        job = job._replace(id=queued.id, user_priority=queued.user_priority, eligible=min(0, queued.eligible))
    elif present.by_priority:
        job = job._replace(user_priority=_own_priority(cluster, present, job, verdict))
    if not_before := [cause.until - cluster.now for cause in verdict.causes if cause.until]:
        job = job._replace(eligible=max(not_before))
    is_blocked = all(chance.outcome == "waits" for chance in chances)
    return job._replace(is_blocked=is_blocked, is_at_own_limit=all(cause.is_own_limit for cause in verdict.causes))


def _is_simulated(chance: Verdict) -> bool:
    """Whether the verdict in one partition has nodes, and waits for nothing open-ended."""
    return bool(chance.fits) and chance.outcome != "unknown" and not any(cause.is_open_ended for cause in chance.causes)


def _sim_request(cluster: Cluster, present: QueueAtStart, me: str, verdict: Verdict, chance: Verdict) -> SimRequest:
    assert verdict.resources
    partition, minutes = cluster.partitions[chance.partition], verdict.resources.min_minutes or chance.minutes
    return SimRequest(
        union(fit.nodes for fit in chance.fits),
        chance.totals["node"],
        _per_node(verdict, chance),
        float("inf") if minutes >= UNLIMITED else 60 * minutes,
        cluster.topology.in_partition[partition.name],
        partition.tier,
        chance.job_priority if present.by_priority else 0,
        verdict.resources.exclusive is not None or partition.exclusive == "node",
        verdict.reservation,
        quotas_of(cluster, me, partition.name, chance.account, chance.qos),
        partition.name,
        chance.qos,
    )


def _per_node(verdict: Verdict, chance: Verdict) -> Tres:
    """What a request takes of each node. Where its nodes differ, the least that any of them gives."""
    assert verdict.resources
    count, given = chance.totals["node"], [fit.allocation for fit in chance.fits]
    amounts = {
        CPUS: min(allocation.needs_cpus for allocation in given),
        MEMORY: min(allocation.needs_memory for allocation in given),
        "billing": chance.totals.get("billing", 0) // count,
    }
    for gres in verdict.resources.gres:
        each = (sum(own.number for own in allocation.gres if own.name == gres.name) for allocation in given)
        amounts.update(gres_amounts(gres.name, gres.type, min(each)))
    if count > 1:  # the fits of a job that spreads unevenly show its smallest part
        spread = {name: chance.totals.get(name, 0) // count for name in amounts}
        if all(fit.hardware.cpus >= spread[CPUS] and fit.hardware.memory >= spread[MEMORY] for fit in chance.fits):
            amounts = {name: max(amount, spread[name]) for name, amount in amounts.items()}
    return tuple(amounts.items())


def _own_priority(cluster: Cluster, present: QueueAtStart, job: SimJob, verdict: Verdict) -> float:
    """This user's points. Where the fair share is hidden, the queue tells them."""
    known = user_priority(cluster, associations_in(cluster, verdict.partition).get(verdict.account))
    if known is not None:
        return known + present.site_factor.of(job.owner, job.requests[0])
    return present.points_of(job.owner)
