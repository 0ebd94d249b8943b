"""Asking for GPUs where Slurm is told of none: the partition decides the card, and a node brings all that it has."""

from collections.abc import Iterator

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.request import FLAG, Request
from gputui.suggest.gpu_choice import Suits, restrict_to_nodes
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import parse_resources
from gputui.verdict.layout import layout_of

_COUNT_ON_GPUS = (*GPU_OPTIONS, "cpus-per-gpu", "mem-per-gpu", "ntasks-per-gpu", "gpu-bind", "gpu-freq", "gres-flags")


def count_unknown(cluster: Cluster, asked: int, built: Request) -> Iterator[Finding]:
    """For a request of several GPUs on a node, which has become one for whole nodes."""
    if cluster.topology.has_undeclared_gpus and not built.first_of(*GPU_OPTIONS):
        nodes = layout_of(parse_resources(built, cluster.config.release)).nodes
        if asked > nodes:
            yield Finding(Code.GPU_COUNT_UNKNOWN, Said("gpu-count-unknown", asked=asked, nodes=nodes))


def on_whole_nodes(cluster: Cluster, request: Request, partition: Partition, kind: GpuKind, suits: Suits) -> Request:
    """The request for whole nodes of that partition which have this card, or another that suits."""
    members = cluster.topology.in_partition[partition.name]
    right = members & (kind.nodes | union(other.nodes for other in cluster.topology.kinds if suits(other)))
    request = request.edited(dict.fromkeys(_COUNT_ON_GPUS) | {"nodes": request.get("nodes") or "1"})
    if partition.exclusive != "node" and cluster.config.select_type != "linear":
        request = request.edited({"exclusive": FLAG})
    return restrict_to_nodes(cluster, request, right, members & ~right, members)
