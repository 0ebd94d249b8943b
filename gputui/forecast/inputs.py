"""The cluster as the simulator sees it.

Durations are in seconds, and moments in seconds from now, so the past is negative.
"""

from math import inf
from typing import Literal, NamedTuple

from gputui.cluster.nodeset import Booking, NodeSet
from gputui.model.cluster import Backfill, PriorityRules
from gputui.model.job import Tres
from gputui.verdict.limits import Quota

CPUS, MEMORY, GPUS, NODES = "cpu", "mem", "gres/gpu", "node"


class SimRequest(NamedTuple):
    """What a job asks of one partition."""

    nodes: NodeSet  # those that could run it when empty
    node_count: int
    per_node: Tres
    time_limit: float  # inf if it has none; its --time-min if it has one
    partition_nodes: NodeSet
    tier: int = 1
    job_priority: float = 0  # the points for its partition, QOS and size, less --nice
    exclusive: bool = False
    reservation: str = ""
    quotas: tuple[Quota, ...] = ()
    partition: str = ""
    qos: str = ""


class NodeUse(NamedTuple):
    """What a running job holds of one node."""

    node: int  # its position
    amounts: Tres


Event = tuple[str, Literal["starts", "ends"]]  # of a job, a task, or the last task of an array


class Awaited(NamedTuple):
    """One condition of a job's --dependency."""

    event: Event
    delay: float = 0  # after it; from now, if it lies in the past


class SimJob(NamedTuple):
    """A job that runs, is pending, or would be submitted."""

    id: str  # an array's tasks share the array's
    owner: str
    requests: tuple[SimRequest, ...]  # one for each partition; a running job has one
    user_priority: float = 0  # the points for its owner's fair share and association
    eligible: float = 0  # from when it may start, and ages
    tasks: int = 1
    after: tuple[Awaited, ...] = ()
    started: float = 0
    holds: tuple[NodeUse, ...] = ()  # while it runs
    is_blocked: bool = False  # known not to start now, whatever a simulation makes of the present
    after_any_one: bool = False
    task_id: str = ""  # where it is one task of an array
    tasks_before: int = 0  # of its own, which go before the one whose wait is asked for
    runs_to_limit: bool = False
    is_at_own_limit: bool = False  # only its owner's running jobs are in its way, and their time limits are certain
    stands_for: int = 1  # so many jobs, deep in a long queue

    def events(self, kind: Literal["starts", "ends"]) -> tuple[Event, Event]:
        return (self.id, kind), (self.task_id, kind)


class SimQueue(NamedTuple):
    """The nodes, the jobs and the scheduler's settings."""

    capacities: tuple[Tres, ...]  # of each node
    in_service: NodeSet
    jobs: tuple[SimJob, ...]  # without those that wait for a person
    reservations: tuple[Booking, ...]
    backfill: Backfill
    priority: PriorityRules
    is_whole: bool = True
    sampled: NodeSet = 0  # where only these nodes are simulated, and their share of the jobs
    share_of_jobs: float = 1

    def user_priorities(self) -> dict[str, float]:
        """Each owner's points, from their job whose priority Slurm worked out last.

        Slurm stops updating a priority when the job starts, and while it waits for another job.
        """

        def as_of(job: SimJob) -> float:
            if job.holds:
                return job.started
            return -inf if job.after else 0

        return {job.owner: job.user_priority for job in sorted(self.jobs, key=as_of)}
