"""Where a request could go: the partitions, cards, accounts and QOS that this user can reach."""

import re
from collections.abc import Collection, Iterable

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster, remembered
from gputui.gpus.kinds import GpuKind
from gputui.model.cluster import Partition
from gputui.model.request import Request, Tool
from gputui.suggest.gpu_choice import Changes
from gputui.syntax.resources import Resources
from gputui.verdict.access import (
    account_and_qos_in,
    associations_in,
    is_for_whole_nodes,
    is_only_for_shells,
    likeliest_first,
    open_partitions,
    suits_the_tool,
    usable_account_qos_pairs,
)
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.preemption import is_preemptable

_FOR_SPECIAL_WORK = re.compile(r"(?i)mem|fat|gpu|vi[sz]|transfer|xfer|dtn|copy|data|archive|serv|login|cron|build|arm")


@remembered
def offered_partitions(cluster: Cluster) -> list[Partition]:
    """The open partitions, less those that the site hides: they work only when the user names them."""
    return [partition for partition in open_partitions(cluster) if partition.name not in cluster.site.hidden_partitions]


@remembered
def reachable(cluster: Cluster) -> NodeSet:
    """The nodes of the offered partitions."""
    return nodes_in(cluster, (partition.name for partition in offered_partitions(cluster)))


def nodes_in(cluster: Cluster, partitions: Iterable[str]) -> NodeSet:
    return union(cluster.topology.in_partition.get(name, 0) for name in partitions)


def allowed_nodes(cluster: Cluster, resources: Resources) -> NodeSet:
    """The nodes that --constraint, --exclude and --nodelist leave."""
    topology = cluster.topology
    return eligible_nodes(cluster, resources).nodes & (topology.named(resources.nodelist) or topology.everything)


def usable_kinds(cluster: Cluster, named_partitions: Collection[str] = ()) -> list[GpuKind]:
    """The kinds of GPU in the offered partitions, and in any hidden ones that the user named."""
    named = (partition.name for partition in open_partitions(cluster) if partition.name in named_partitions)
    nodes = reachable(cluster) | nodes_in(cluster, named)
    return [kind for kind in cluster.topology.kinds if kind.nodes & nodes]


def candidate_partitions(
    cluster: Cluster, nodes: NodeSet, free: NodeSet, tool: Tool, minutes: int = 0
) -> list[Partition]:
    """The open partitions that have some of these nodes, the most promising first, so that few need judging."""
    interactive = cluster.site.interactive_partitions if tool != "sbatch" else ()
    members = cluster.topology.in_partition
    ready = nodes & free & cluster.occupancy.in_state("up")

    def promise(partition: Partition) -> tuple[object, ...]:
        return (
            bool(interactive) and partition.name not in interactive,
            minutes > partition.max_minutes,
            partition.name != cluster.site.default_partition,
            is_only_for_shells(tool, partition.name),
            not members[partition.name] & ready,
            is_preemptable(cluster, partition, ""),
            partition.hidden,
            partition.exclusive == "node" or is_for_whole_nodes(partition.name),
            sum(weight for name, weight in partition.billing if name.startswith("gres/")),
            bool(members[partition.name] & cluster.topology.having("gpu")),  # a job without GPUs keeps off their nodes
            not suits_the_tool(tool, partition.name),
        )

    return sorted(
        (partition for partition in offered_partitions(cluster) if members[partition.name] & nodes), key=promise
    )


@remembered
def without_any_gpu(cluster: Cluster) -> NodeSet:
    return cluster.topology.everything & ~union(kind.nodes for kind in cluster.topology.kinds)


def unfit_without_gpu(cluster: Cluster, tool: Tool, partition: str, nodes: NodeSet) -> int:
    """How ill these nodes of a partition suit a job without GPUs. On nodes with GPUs it would strand those."""
    if not nodes & without_any_gpu(cluster):
        return 2
    return int(bool(_FOR_SPECIAL_WORK.search(partition)) or (tool == "sbatch" and not suits_the_tool(tool, partition)))


def for_cpu_work_first(cluster: Cluster, tool: Tool, partitions: Iterable[Partition]) -> list[Partition]:
    def order(partition: Partition) -> tuple[int, bool]:
        members = cluster.topology.in_partition[partition.name]
        return unfit_without_gpu(cluster, tool, partition.name, members), not partition.is_default

    return sorted(partitions, key=order)


def with_free(cluster: Cluster, gres: str, type: str | None, count: int) -> NodeSet:
    """The nodes that have this many GPUs free, or may have."""
    by_amount = cluster.occupancy.free_gres(gres, type)
    return by_amount.at_least(count) | by_amount.unknown


def with_free_gpus(cluster: Cluster, resources: Resources) -> NodeSet:
    gpu = resources.gpu
    return with_free(cluster, gpu.name, gpu.type, gpu.per_node or 1) if gpu else cluster.topology.everything


def nodes_for(cluster: Cluster, resources: Resources) -> NodeSet:
    """The nodes that have the request's GPUs. A job without GPUs belongs on nodes without them."""
    topology, gpu = cluster.topology, resources.gpu
    return topology.having(gpu.name, gpu.type) if gpu else without_any_gpu(cluster)


def accounts_to_try(cluster: Cluster, request: Request, partition: Partition | None) -> list[Changes]:
    """Each account and QOS that opens the partition, the likeliest first. A default is named only if it must be."""
    if partition is None:
        return [{}]
    names_account = len(associations_in(cluster, partition.name)) > 1 or "account" in cluster.site.required
    found: list[Changes] = []
    pairs = usable_account_qos_pairs(cluster, partition, request.get("account"), request.get("qos"))
    for account, qos in likeliest_first(cluster, request, partition, pairs):
        effective = account_and_qos_in(cluster, partition, account, qos)
        account = account or (effective.account if names_account else None)
        qos = qos or (effective.qos if "qos" in cluster.site.required else None)
        found.append({"account": account or None, "qos": qos or None})
    return found or [{}]
