"""Before 23.02 Slurm hides cloud nodes while they sleep, and wakes them for a job all the same."""

from gputui.cluster.state import Cluster, remembered
from gputui.model.cluster import Partition
from gputui.model.findings import Said
from gputui.syntax import hostlist
from gputui.syntax.resources import Resources
from gputui.verdict.result import Cause, uncertainty

_FOR_WANT_OF_A_NODE = frozenset(
    """unknown-gpu unknown-feature no-gpu-here no-such-node too-many-gpus too-many-cpus too-much-memory too-few-nodes
    nodes-busy nodes-out queue-ahead reserved""".split()  # noqa: SIM905
)


@remembered
def hidden_names(cluster: Cluster) -> frozenset[str]:
    return frozenset(name for partition in cluster.partitions.values() for name in partition.hidden_nodes)


def may_use_hidden(cluster: Cluster, resources: Resources, partition: Partition) -> bool:
    """The partition's totals count its hidden nodes, so they tell whether those have GPUs."""
    usable = set(partition.hidden_nodes).difference(resources.exclude)
    if not usable or (len(resources.nodelist) >= max(1, resources.max_nodes) and usable.isdisjoint(resources.nodelist)):
        return False
    if not resources.gpu or "gres/gpu" not in cluster.config.tracked or partition.gpus is None:
        return True
    classes = cluster.topology.by_hardware(cluster.topology.in_partition[partition.name])
    shown = sum(hardware.count("gpu") * nodes.bit_count() for hardware, nodes in classes)
    return partition.gpus - shown >= max(1, resources.gpu.per_node if resources.gpu.name == "gpu" else 1)


def allowing_for_hidden(
    cluster: Cluster, resources: Resources, partitions: list[Partition], causes: list[Cause]
) -> list[Cause]:
    """What the nodes in sight cannot do, a hidden one may."""
    helpful = (partition for partition in partitions if may_use_hidden(cluster, resources, partition))
    names = tuple(name for partition in helpful for name in partition.hidden_nodes)

    def is_in_doubt(cause: Cause) -> bool:
        # No node helps a partition that is down, or a reservation that has not begun.
        is_general = cause.outcome == "waits" and cause.options in (("partition",), ("reservation",))
        return cause.code in _FOR_WANT_OF_A_NODE and not is_general

    doubted = next(filter(is_in_doubt, causes), None) if names else None
    if doubted is None:
        return causes
    shows_nodes = any(cluster.topology.in_partition[partition.name] for partition in partitions)
    fact = Said(
        "hidden-nodes-may-do", hostlist=hostlist.compress(names), otherwise=doubted.message if shows_nodes else None
    )
    return [*(cause for cause in causes if not is_in_doubt(cause)), uncertainty(fact)]
