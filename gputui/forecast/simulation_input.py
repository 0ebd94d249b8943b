"""What all the simulations of one forecast begin from, worked out once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from statistics import median
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.forecast.inputs import Awaited, Event, SimJob, SimQueue
from gputui.forecast.packing import FreeResources, LimitUsage, NodeShare, PackedRequest, RequestPacker
from gputui.forecast.run_times import RunTimes
from gputui.forecast.wait import Pause
from gputui.verdict.limits import JOBS

# Events within a share of the time gone by are scheduled in one pass. It widens as passes grow dearer.
_STEP, _STEP_PER_JOB, _WIDEST_STEP = 0.06, 1 / 10_000, 0.25


@dataclass(frozen=True, slots=True, eq=False)
class QueueEntry:
    """A job's place in one partition's queue."""

    job: int  # its position among the jobs, of which the asked ones come first
    packed: PackedRequest
    user_priority: float
    eligible: float
    id: str = ""
    turn: float = inf  # among equal priorities the lower goes first
    after: tuple[Awaited, ...] = ()  # all of them; a job that any one will do for has a place for each


class RunningJob(NamedTuple):
    entry: QueueEntry
    shares: tuple[NodeShare, ...]
    nodes: NodeSet
    started: float


class SimulationInput:
    """The nodes, the limits and the queue as they are now."""

    def __init__(
        self, queue: SimQueue, asked_jobs: Sequence[SimJob], are_queued: bool, run_times: RunTimes, pause: Pause
    ) -> None:
        """`asked_jobs` are those whose wait is asked for."""
        self.queue, self.pause = queue, pause
        self.jobs, self.asked_count, self.are_queued = (*asked_jobs, *queue.jobs), len(asked_jobs), are_queued
        with_asked = queue._replace(jobs=(*queue.jobs, *asked_jobs))
        real = with_asked if are_queued else queue
        self.step = min(_STEP + _STEP_PER_JOB * len(self.jobs), _WIDEST_STEP)
        packer = RequestPacker(with_asked, run_times, pause)
        self._packing = packer.node_packing
        self.room = FreeResources(packer.node_packing, queue.capacities)
        self.usage = LimitUsage(packer, queue.priority)
        self.running: list[RunningJob] = []
        self.waiting: list[QueueEntry] = []
        self.for_cpu_jobs: NodeSet = 0
        self._enter_jobs(packer)
        requests = (entry.packed for entry in (*self.waiting, *(job.entry for job in self.running)))
        self.usual_run_time = median([packed.nominal_limit * packed.run_times.mean for packed in requests] or [0])
        self.busy = union(job.nodes for job in self.running)
        self.outstanding = _outstanding(self.jobs, real.jobs)
        self.earliest: dict[int, float] = {}  # by asked job
        for entry in self.waiting:
            if entry.job < self.asked_count:
                self.earliest[entry.job] = min(_earliest(entry), self.earliest.get(entry.job, inf))

    def _enter_jobs(self, packer: RequestPacker) -> None:
        """Puts each job on its nodes, or in the queue of each partition in which it could ever start."""
        unused = LimitUsage(packer, self.queue.priority)
        for number, job in enumerate(self.jobs):
            turn = _turn(job, number, self.queue)
            for request in job.requests:
                packed = packer.of(job.owner, request)
                entry = QueueEntry(number, packed, job.user_priority, job.eligible, job.id, turn, job.after)
                self.for_cpu_jobs |= 0 if packed.gpu_need else packed.nodes
                if job.holds:
                    self._occupy(entry, job)
                elif unused.admit(packed, 0) and len(packed.members) >= packed.node_count:
                    self.waiting += (
                        [replace(entry, after=(one,)) for one in job.after] if job.after_any_one else [entry]
                    )

    def _occupy(self, entry: QueueEntry, job: SimJob) -> None:
        until = max(0, job.started + entry.packed.time_limit)
        shares = tuple(NodeShare(node, self._packing.need((*amounts, (JOBS, 1))), until) for node, amounts in job.holds)
        for share in shares:
            self.room.take(share)
        self.running.append(RunningJob(entry, shares, sum(1 << share.node for share in shares), job.started))
        self.usage.count(entry.packed, until)


def _outstanding(dependants: Sequence[SimJob], jobs: Sequence[SimJob]) -> Counter[Event]:
    """For each event that a job waits for, how many tasks must still start or end."""
    awaited, outstanding = {one.event for job in dependants for one in job.after}, Counter[Event]()
    for job in jobs if awaited else ():
        coming = job.events("ends") if job.holds else (*job.events("ends"), *job.events("starts"))
        for event in awaited.intersection(coming):
            outstanding[event] += job.tasks
    return outstanding


def _turn(job: SimJob, position: int, queue: SimQueue) -> float:
    """A job's place among equal priorities: the order of submission, or of Slurm's plan if priorities are unknown."""
    if not job.id.isdecimal():
        return inf
    return int(job.id) if queue.is_whole else position


def _earliest(entry: QueueEntry) -> float:
    """When a job could start if no other job were there."""
    packed, first = entry.packed, max(0, entry.eligible, *(one.delay for one in entry.after))
    for begin in sorted({first, *(block.end for block in packed.obstacles if block.end > first)}):
        reserved = union(
            block.nodes for block in packed.obstacles if block.start < begin + packed.time_limit and block.end > begin
        )
        if (packed.nodes & ~reserved).bit_count() >= packed.node_count:
            return begin
    return first
