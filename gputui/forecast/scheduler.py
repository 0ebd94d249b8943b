"""One possible future: jobs end, and Slurm's two schedulers start what they can.

Several asked jobs share a simulation as onlookers, which take nothing and hold no place. When a job from behind an
onlooker is about to take its nodes, that place would matter, so the simulation forks and the onlooker goes on alone.
"""

from bisect import insort
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from heapq import heapify, heappop, heappush
from math import inf
from random import Random
from typing import Literal, NamedTuple

from gputui.cluster.nodeset import NodeSet, positions
from gputui.forecast.backfill import BackfillLimits, BackfillPlan
from gputui.forecast.inputs import Event
from gputui.forecast.packing import NodeShare
from gputui.forecast.simulation_input import QueueEntry, SimulationInput
from gputui.verdict.priority import age_points

_RERANK = 0.3  # priorities are worked out again once the time gone by has grown by this share
_TASKS_APART = 16  # for each of its nodes; of a longer array, several tasks are played as one
_EVENT_WORK, _NODE_WORK, _PASS_WORK = 10, 4, 25  # against 1 for looking at a job or a node


class _End(NamedTuple):
    moment: float
    serial: int  # settles ties
    shares: tuple[NodeShare, ...]
    entry: QueueEntry
    tasks: int = 1


class SimStart(NamedTuple):
    """When an asked job started in one simulation."""

    wait: float
    nodes: NodeSet = 0


class Simulation:
    """The cluster at one moment. It begins as the present, of which `future` gives copies to play."""

    def __init__(self, given: SimulationInput) -> None:
        self._input = given
        self._rng: Random | None = None  # without one, every job runs to its limit
        self._now = self._last_pass = self._ranked_at = 0.0
        self._room, self._usage = given.room, given.usage
        self._freed_at: dict[int, float] = {}  # the nodes on which a job ended since the last pass
        self._tasks = [job.tasks for job in given.jobs]
        self._outstanding = dict(given.outstanding)
        self._ends: list[_End] = []
        self._luck: dict[str, float] = {}  # by job id
        self._serial = len(given.running)
        self._not_yet: list[QueueEntry] = []  # by the moment from which they may start, the latest first
        self._dependants: dict[Event, list[QueueEntry]] = {}
        self._queue = sorted(self._ready(given.waiting, 0), key=self._order)
        self._open = {entry.job for entry in given.waiting if entry.job < given.asked_count}
        self._onlookers = set(self._open) if len(self._open) > 1 and not given.are_queued else set()
        self._held_back: dict[int, NodeSet] = {}  # asked jobs, until a job ends on one of these nodes
        self.starts: dict[int, SimStart] = {}  # by asked job; one that cannot start is left out
        self.work, self._most_work = 0, inf

    def future(self, seed: int | None) -> "Simulation":
        """A copy in which each running job's end has been drawn. Without a seed, all jobs run to their limits."""
        run = self._copy()
        run._rng = None if seed is None else Random(seed)
        run._ends = [
            _End(run._end_of(job.entry, job.started), serial, job.shares, job.entry)
            for serial, job in enumerate(self._input.running)
        ]
        heapify(run._ends)
        run.work += 8 * len(run._ends)
        return run

    def play(self, most_work: float) -> None:
        """Runs until every asked job has started, or the work is used up."""
        self._most_work = most_work
        self._schedule()
        while self._open and self.work < most_work and self._advance():
            self._schedule()

    def _luck_of(self, entry: QueueEntry) -> float:
        """The quantile of a job's run time. An array's tasks share one, as they run about as long as each other."""
        if not self._rng:
            return 1
        return self._luck.setdefault(entry.id, self._rng.random()) if entry.id else self._rng.random()

    def _end_of(self, entry: QueueEntry, started: float) -> float:
        packed = entry.packed
        if self._input.jobs[entry.job].runs_to_limit:
            return max(0, started + packed.time_limit)
        limit = (
            packed.nominal_limit
            if packed.nominal_limit == packed.time_limit
            else max(packed.nominal_limit, -3 * started)
        )
        return max(0, started + limit * packed.run_times.share(self._luck_of(entry), -started / limit))

    def _order(self, entry: QueueEntry) -> tuple[float, float, float]:
        packed = entry.packed
        age = age_points(self._input.queue.priority, self._ranked_at - entry.eligible)
        return -packed.tier, -(entry.user_priority + packed.job_priority + age), entry.turn

    def _ready(self, entries: Iterable[QueueEntry], moment: float, *, in_a_pass: bool = False) -> list[QueueEntry]:
        """The entries that may start. Those that wait for another job or for their time are put aside."""
        ready = []
        for entry in entries:
            if entry.after:
                met = [one for one in entry.after if not self._outstanding.get(one.event)]
                eligible = max([entry.eligible, *(moment + one.delay for one in met)])
                entry = replace(entry, eligible=eligible, after=tuple(one for one in entry.after if one not in met))
            if entry.after:  # the longest delay first, since a later event's time stands for the earlier ones'
                awaited = max(entry.after, key=lambda one: one.delay).event
                self._dependants[awaited] = [*self._dependants.get(awaited, ()), entry]
            elif entry.eligible > self._now or in_a_pass:
                insort(self._not_yet, entry, key=lambda other: -other.eligible)
            else:
                ready.append(entry)
        return ready

    def _happen(self, entry: QueueEntry, kind: Literal["starts", "ends"], moment: float, tasks: int) -> None:
        """Frees the jobs that depended on this start or end."""
        for event in self._input.jobs[entry.job].events(kind) if self._outstanding and entry.id else ():
            if event in self._outstanding:
                self._outstanding[event] -= tasks
                if not self._outstanding[event]:
                    for freed in self._ready(self._dependants.pop(event, ()), moment, in_a_pass=kind == "starts"):
                        self._enqueue(freed)

    def _enqueue(self, entry: QueueEntry) -> None:
        self.work += _EVENT_WORK + 3 * len(self._queue).bit_length()
        insort(self._queue, entry, key=self._order)

    def _advance(self) -> bool:
        """Moves on to the next pass. False if nothing more can happen."""
        queue = self._input.queue
        upcoming = min(
            self._ends[0].moment if self._ends else inf,
            self._not_yet[-1].eligible if self._not_yet else inf,
            self._usage.eases_at,
            *(reservation.end for reservation in queue.reservations if reservation.end > self._now),
        )
        if upcoming == inf:
            return False
        self._last_pass, self._freed_at = self._now, {}
        # A pass starts one job in each place, so passes further apart than jobs run would leave the nodes idle.
        usual = self._input.usual_run_time
        step = min((self._now + usual / 4) * self._input.step, usual / 3)
        self._now = max(upcoming, self._now + step + queue.backfill.interval)
        while self._ends and self._ends[0].moment <= self._now:
            self._finish(heappop(self._ends))
        while self._not_yet and self._not_yet[-1].eligible <= self._now:
            self._enqueue(self._not_yet.pop())
        if self._now >= self._ranked_at * (1 + _RERANK) + queue.priority.period:
            self._rerank()
        return True

    def _finish(self, end: _End) -> None:
        self.work += _EVENT_WORK + _NODE_WORK * len(end.shares)
        for share in end.shares:
            self._room.give_back(share)
            self._freed_at[share.node] = end.moment
            if self._held_back:
                self._held_back = {job: nodes for job, nodes in self._held_back.items() if not nodes >> share.node & 1}
        self._usage.count(end.entry.packed, end.shares[0].until, -1)
        self._happen(end.entry, "ends", end.moment, end.tasks)

    def _rerank(self) -> None:
        """Counts the jobs' ages anew."""
        self._ranked_at = self._now
        if self._input.queue.priority.age:
            self._queue.sort(key=self._order)
            self.work += 3 * len(self._queue)

    def _schedule(self) -> None:
        """One pass of both schedulers: the main one keeps off `closed` nodes, and backfill off promised ones."""
        rules, room, tasks = self._input.queue.backfill, self._room, self._tasks
        plan, limits, closed, usage = BackfillPlan(room, rules, self._now), BackfillLimits(rules), 0, self._usage
        usage.eases_at = inf
        passed_onlookers: list[QueueEntry] = []
        spare, seen = self._spare(), 0
        for entry in self._queue:
            if not spare or (limits.tested >= rules.max_job_test and not spare & ~closed):
                break
            if not seen % 200:
                self._input.pause()
            seen += 1
            packed = entry.packed
            while tasks[entry.job] and usage.admit(packed, self._now):
                backfills = limits.allow_test(packed)
                among = packed.nodes & (room.with_gpus if packed.gpu_need else spare)
                if backfills:
                    nodes = among and plan.backfill(packed, among)
                else:
                    nodes = among & ~closed and plan.fitting(packed, among & ~closed)
                if nodes and not self._is_held_back(entry):
                    self._fork_for(passed_onlookers, nodes)
                    self._start(entry, nodes)
                    if not self._open:
                        return
                    spare = self._spare()
                    continue
                if entry.job not in self._onlookers:
                    closed |= packed.partition_nodes
                    if backfills:
                        self._promise_nodes(entry, plan, limits)
                elif backfills or packed.nodes & ~closed:
                    passed_onlookers.append(entry)
                break
        self._drop_started(seen)
        self.work += _PASS_WORK + 3 * seen + plan.work

    def _promise_nodes(self, entry: QueueEntry, plan: BackfillPlan, limits: BackfillLimits) -> None:
        for _ in range(min(self._tasks[entry.job], self._input.queue.backfill.max_array_tasks)):
            if limits.test(entry.packed, self._deserves_promise(entry)):
                plan.add(entry.packed)

    def _drop_started(self, seen: int) -> None:
        tasks = self._tasks
        self._queue[:seen] = [entry for entry in self._queue[:seen] if tasks[entry.job]]

    def _is_held_back(self, entry: QueueEntry) -> bool:
        """Whether a job that is known not to start now must wait for an end, although the simulation finds room."""
        given = self._input
        if entry.job not in self._open:
            return False
        if self._now == 0 and given.jobs[entry.job].is_blocked:
            for nodes in (entry.packed.nodes, entry.packed.partition_nodes):
                if entry.job not in self._held_back and nodes & given.busy:
                    self._held_back[entry.job] = nodes
        return entry.job in self._held_back

    def _deserves_promise(self, entry: QueueEntry) -> bool:
        queue = self._input.queue
        if queue.backfill.min_age_reserve and self._now - entry.eligible < queue.backfill.min_age_reserve:
            return False
        knows_priority = queue.backfill.min_prio_reserve and queue.is_whole and not queue.priority.is_first_come
        return not knows_priority or -self._order(entry)[1] >= queue.backfill.min_prio_reserve

    def _tasks_before(self, asked: int) -> int:
        """How many tasks of its own array must still start before the asked one."""
        job = self._input.jobs[asked]
        return job.tasks_before - (job.tasks - self._tasks[asked])

    def _spare(self) -> NodeSet:
        """The nodes that have room for the least of the jobs."""
        room, given = self._room, self._input
        return (room.with_gpus | room.with_cpus & given.for_cpu_jobs) & given.queue.in_service

    def _start(self, entry: QueueEntry, nodes: NodeSet) -> None:
        self.work += _EVENT_WORK + _NODE_WORK * entry.packed.node_count
        # One pass stands for several, so the job is dated back to what let it start.
        members = list(positions(nodes))
        causes = [self._freed_at[node] for node in members if node in self._freed_at]
        moment = max([entry.eligible, *causes]) if causes or entry.eligible > self._last_pass else self._now
        if entry.job in self._open and self._tasks_before(entry.job) <= 0:
            self.starts[entry.job] = SimStart(max(moment, self._last_pass), nodes)
            if not self._input.are_queued:
                self._settle(entry.job)
                return
            self._open.remove(entry.job)
        packed = entry.packed
        left = self._tasks_before(entry.job) if entry.job in self._open else self._tasks[entry.job]
        tasks = max(1, left // (_TASKS_APART * len(packed.members)))  # one after the other, in one place
        until = moment + tasks * packed.time_limit
        shares = tuple(NodeShare(node, packed.need, until) for node in members)
        for share in shares:
            self._room.take(share)
        self._usage.count(packed, until)
        self._happen(entry, "starts", moment, tasks)
        self._tasks[entry.job] -= tasks
        self._serial += 1
        end = moment + tasks * packed.nominal_limit * packed.run_times.share(self._luck_of(entry))
        heappush(self._ends, _End(end, self._serial, shares, entry, tasks))

    def _settle(self, asked: int) -> None:
        self._open.remove(asked)
        self._tasks[asked] = 0

    def _fork_for(self, passed_onlookers: list[QueueEntry], nodes: NodeSet) -> None:
        """Plays alone each onlooker that wants some of the nodes which a later job is about to take."""
        for entry in passed_onlookers:
            if entry.packed.nodes & nodes and entry.job in self._open:
                fork = self._alone_with(entry.job)
                fork.play(self._most_work - self.work)
                self.work += fork.work
                self.starts |= fork.starts
                self._settle(entry.job)

    def _alone_with(self, asked: int) -> "Simulation":
        fork = self._copy()
        fork._rng, fork._onlookers = copy(self._rng), set()
        for other in self._open - {asked}:
            fork._settle(other)
        return fork

    def _copy(self) -> "Simulation":
        twin = copy(self)
        twin._room, twin._open, twin.starts = self._room.copy(), set(self._open), {}
        twin._usage, twin._tasks = self._usage.copy(), self._tasks[:]
        twin._ends, twin._queue, twin._not_yet = self._ends[:], self._queue[:], self._not_yet[:]
        twin._outstanding, twin._dependants = dict(self._outstanding), dict(self._dependants)
        twin._luck, twin._held_back = dict(self._luck), dict(self._held_back)
        twin.work = 6 * _PASS_WORK + len(self._tasks) // 4
        return twin

    def jobs_ahead(self) -> dict[int, int]:
        """For each asked job that waits, the jobs before it that want some of its nodes."""
        given, found = self._input, dict.fromkeys(self._open, 0)
        firsts = {entry.job: entry for entry in reversed(self._queue) if entry.job in self._open}
        for nodes in {entry.packed.nodes for entry in firsts.values()}:
            unseen = {entry for entry in firsts.values() if entry.packed.nodes == nodes}
            jobs, counted = 0, set[int]()
            for entry in self._queue:
                packed = entry.packed
                if entry in unseen:
                    found[entry.job] = jobs + self._tasks_before(entry.job)
                    unseen.remove(entry)
                    if not unseen:
                        break
                is_real = given.are_queued or entry.job >= given.asked_count
                if (
                    packed.nodes & nodes
                    and is_real
                    and entry.job not in counted
                    and self._usage.admit(packed, self._now)
                ):
                    counted.add(entry.job)
                    jobs += self._tasks[entry.job] * given.jobs[entry.job].stands_for
        return found
