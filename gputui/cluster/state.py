"""One reading of a cluster, as one user sees it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property, wraps
from math import inf
from typing import Any, TypeVar, TypeVarTuple

from gputui.cluster.nodeset import NodesByAmount, NodeSet, grouped, positions, union
from gputui.cluster.topology import Topology
from gputui.gpus.kinds import GpuKind
from gputui.model.cluster import Config, Partition, Reservation, User
from gputui.model.findings import Problem
from gputui.model.job import Job
from gputui.model.limits import Accounting
from gputui.model.node import Availability, Node
from gputui.model.site import Site

Answer = TypeVar("Answer")
Arguments = TypeVarTuple("Arguments")
_MOST_REMEMBERED = 4000
_UNKNOWN = object()


class Occupancy:
    """What runs where, and what is free. The free amounts allow for the jobs that Slurm hides too."""

    def __init__(self, topology: Topology, nodes: Sequence[Node], running: Iterable[Job]) -> None:
        self._topology, self.nodes = topology, nodes
        self._by_state = grouped(enumerate(node.availability for node in nodes))
        self.running = sorted(running, key=lambda job: job.end or inf)  # those that end first come first
        self.running_on: dict[str, list[Job]] = {}  # by node, in the same order
        for job in self.running:
            for name in job.nodes:
                self.running_on.setdefault(name, []).append(job)
        self._sorted: dict[str, NodesByAmount] = {}

    def in_state(self, *states: Availability) -> NodeSet:
        return union(nodes for state, nodes in self._by_state.items() if state in states)

    @property
    def free_cpus(self) -> NodesByAmount:
        return self._by_amount("cpu", lambda node: node.free_cpus)

    @property
    def free_memory(self) -> NodesByAmount:
        return self._by_amount("mem", lambda node: node.free_memory)

    @property
    def largest_share(self) -> NodesByAmount:
        return self._by_amount("share", lambda node: node.largest_share)

    def free_gres(self, name: str, type: str | None) -> NodesByAmount:
        having = self._topology.having(name, type)
        return self._by_amount(f"gres/{name}:{type or ''}", lambda node: node.free(name, type), having)

    def free_of(self, kind: GpuKind) -> int | None:
        """How many GPUs of a kind are free; None if Slurm does not tell. Of undeclared GPUs, the idle nodes."""
        nodes = (node for at in positions(kind.nodes) if (node := self.nodes[at]).accepts_jobs)
        if self._topology.has_undeclared_gpus:
            return sum(node.free_cpus == node.hardware.cpus for node in nodes)
        amounts = [
            free
            for node in nodes
            for gres, free in zip(node.hardware.gres, node.free_gres)
            if (gres.name, gres.type) == (kind.gres, kind.type)
        ]
        return None if None in amounts else sum(filter(None, amounts))

    def _by_amount(
        self, resource: str, measure: Callable[[Node], int | None], among: NodeSet | None = None
    ) -> NodesByAmount:
        if resource not in self._sorted:
            members = range(len(self.nodes)) if among is None else positions(among)
            self._sorted[resource] = NodesByAmount((at, measure(self.nodes[at])) for at in members)
        return self._sorted[resource]


@dataclass(frozen=True)
class Cluster:
    """Everything that Slurm showed this user at one moment, and the site file."""

    nodes: tuple[Node, ...]
    partitions: dict[str, Partition]
    config: Config
    accounting: Accounting
    reservations: tuple[Reservation, ...]
    jobs: tuple[Job, ...]  # everyone's, running and pending, in squeue's order
    user: User | None
    now: float  # epoch seconds
    zone: tzinfo | None  # None: this machine's
    missing: frozenset[str]  # the queries without an answer
    problems: tuple[Problem, ...]
    site: Site
    _answers: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.nodes, self.partitions, self.site.nodes)

    @cached_property
    def occupancy(self) -> Occupancy:
        return Occupancy(self.topology, self.nodes, (job for job in self.jobs if job.nodes and not job.pending))

    @cached_property
    def my_jobs(self) -> list[Job]:
        return [job for job in self.jobs if job.mine]

    @cached_property
    def pending_jobs(self) -> list[Job]:
        return [job for job in self.jobs if job.pending]

    def job(self, job_id: str) -> Job | None:
        """The row that has exactly this id."""
        return self._jobs_by_id.get(job_id)

    @cached_property
    def _jobs_by_id(self) -> dict[str, Job]:
        return {job.id: job for job in self.jobs}

    @property
    def shows_priorities(self) -> bool:
        """Whether a job is pending, and its priority is known. A snapshot of format 1 has none."""
        return bool(self.pending_jobs) and self.pending_jobs[0].priority is not None

    @property
    def queue_is_hidden(self) -> bool:
        return "jobs" in self.missing or "jobs" in self.config.private

    def prepare(self) -> None:
        """Works out ahead, away from the screen's thread, what the first edits would otherwise wait for."""
        for kind in self.topology.kinds:
            self.occupancy.free_gres(kind.gres, kind.type)
        self.topology.with_feature("")


def remembered(compute: Callable[[Cluster, *Arguments], Answer]) -> Callable[[Cluster, *Arguments], Answer]:
    """Like functools.cache, but the answers are kept on the cluster, and go when a newer reading replaces it."""

    @wraps(compute)
    def recall(cluster: Cluster, *arguments: *Arguments) -> Answer:
        answers, key = cluster._answers, (compute, arguments)
        answer: Answer = answers.get(key, _UNKNOWN)  # in one step, since another thread may clear them
        if answer is _UNKNOWN:
            if len(answers) > _MOST_REMEMBERED:
                answers.clear()
            answer = answers[key] = compute(cluster, *arguments)
        return answer

    return recall
