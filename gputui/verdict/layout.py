"""How a request's tasks and GPUs lie on its nodes, and which cards it can get."""

from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.syntax.resources import Resources
from gputui.verdict.effective import ceiling
from gputui.verdict.result import Verdict


class Layout(NamedTuple):
    nodes: int
    tasks: int
    gpus_per_node: int | None  # None: it depends on the node

    @property
    def tasks_per_node(self) -> int:
        return ceiling(self.tasks, self.nodes)


def layout_of(resources: Resources, verdict: Verdict | None = None) -> Layout:
    """How many nodes, tasks and GPUs the job has. The verdict settles what the request leaves open."""
    nodes = _node_count(resources, verdict)
    tasks = resources.tasks or nodes * (resources.tasks_per_node or 1)
    gpus = _asked_gpus_per_node(resources, nodes, tasks)
    if resources.gpu and resources.gpu.name == "gpu":
        tasks = max(tasks, resources.tasks_per_gpu * (gpus or 0) * nodes)
    given = {fit.allocation.gpus for fit in verdict.fits} if verdict else set()
    if max(given, default=0) > (gpus or 0):  # whole nodes
        gpus = max(given)
    elif resources.exclusive is not None and not given:
        gpus = None
    return Layout(nodes, tasks, gpus)


def _node_count(resources: Resources, verdict: Verdict | None) -> int:
    if resources.min_nodes:
        return resources.min_nodes
    if verdict and verdict.totals.get("node"):
        return verdict.totals["node"]
    tasks = resources.tasks or 1
    return ceiling(tasks, resources.tasks_per_node or tasks)


def _asked_gpus_per_node(resources: Resources, nodes: int, tasks: int) -> int | None:
    if not resources.gpu:
        return 0
    if resources.gpu.name != "gpu":
        return 1  # the one that it has a share of
    asked, per_node = (gres for gres in resources.gres if gres.name == "gpu"), ceiling(tasks, nodes)
    return sum(gres.per_node or gres.per_task * per_node or ceiling(gres.per_job, nodes) for gres in asked) or None


def is_lone_task(resources: Resources) -> bool:
    """Whether the job is sure to have one task on one node."""
    return resources.max_nodes == 1 and layout_of(resources).tasks == 1


def kinds_on(cluster: Cluster, resources: Resources, nodes: NodeSet) -> list[GpuKind]:
    """The kinds of GPU that the request can be given on these nodes."""
    gpu = resources.gpu
    kinds = (kind for kind in cluster.topology.kinds if kind.nodes & nodes)
    if cluster.topology.has_undeclared_gpus:
        return list(kinds)
    return [kind for kind in kinds if gpu and kind.gres == gpu.name and gpu.type in (None, kind.type)]
