"""What runs where, and what is left, at the time of the reading."""

from collections.abc import Callable, Iterable, Sequence

from gputui.cluster.nodeset import NodesByAmount, NodeSet, grouped, positions, union
from gputui.cluster.topology import Topology
from gputui.gpus.kinds import GpuKind
from gputui.model.cluster import Job
from gputui.model.node import Node

Measure = Callable[[Node], int | None]


def _end(job: Job) -> float:
    return job.end or float("inf")


class Occupancy:
    def __init__(self, topology: Topology, nodes: Sequence[Node], running: Iterable[Job]) -> None:
        """The nodes' free amounts allow for the running jobs already, and for those that Slurm hides."""
        self._topology, self.nodes = topology, nodes
        self._by_state = grouped(enumerate(node.availability for node in nodes))
        self.running = sorted(running, key=_end)  # those that end first come first
        self.running_on: dict[str, list[Job]] = {}  # by node, in the same order
        for job in self.running:
            for name in job.nodes:
                self.running_on.setdefault(name, []).append(job)
        self._sorted: dict[str, NodesByAmount] = {}

    def in_state(self, *states: str) -> NodeSet:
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
        """On the nodes that take jobs; None where Slurm does not tell. Of undeclared GPUs, the idle nodes."""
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

    def _by_amount(self, resource: str, measure: Measure, among: NodeSet | None = None) -> NodesByAmount:
        if resource not in self._sorted:
            members = range(len(self.nodes)) if among is None else positions(among)
            self._sorted[resource] = NodesByAmount((at, measure(self.nodes[at])) for at in members)
        return self._sorted[resource]
