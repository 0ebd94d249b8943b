"""Preemption: which jobs a job may push aside, and whether it can be pushed aside itself."""

from itertools import islice

from gputui.cluster.nodeset import NodeSet, positions, union
from gputui.cluster.state import Cluster, remembered
from gputui.model.cluster import Partition
from gputui.model.job import Job
from gputui.model.node import Hardware
from gputui.verdict.placement import Room, room_after
from gputui.verdict.result import NodeAllocation

_NODES_TRIED = 64


def _mode(cluster: Cluster, partition: str, qos: str) -> str:
    if cluster.config.preempt_type == "qos":
        own = (cluster.accounting.qos or {}).get(qos)
        return own.preempt_mode if own and own.preempt_mode != "CLUSTER" else cluster.config.rules.preempt_mode
    return cluster.partitions[partition].rules.preempt_mode if partition in cluster.partitions else "OFF"


def _outranks(cluster: Cluster, tier: int, own_qos: tuple[str, ...], other_partition: str, other_qos: str) -> bool:
    if cluster.config.preempt_type == "partition_prio":
        return other_partition in cluster.partitions and cluster.partitions[other_partition].tier < tier
    known = cluster.accounting.qos or {}
    by_qos = cluster.config.preempt_type == "qos"
    return by_qos and any(other_qos in known[name].preempts for name in own_qos if name in known)


def is_preemptable(cluster: Cluster, partition: Partition, qos: str) -> bool:
    return cluster.config.preempt_type != "none" and _can_be_outranked(cluster, partition.name, qos)


@remembered
def _can_be_outranked(cluster: Cluster, partition: str, qos: str) -> bool:
    if _mode(cluster, partition, qos) == "OFF":
        return False
    members = cluster.topology.in_partition
    overlapping = [other for other in cluster.partitions.values() if members[other.name] & members[partition]]
    names = cluster.accounting.qos or [""]
    return any(
        _outranks(cluster, other.tier, (name, other.qos), partition, qos) for other in overlapping for name in names
    )


@remembered
def _victims(cluster: Cluster, tier: int, own_qos: tuple[str, ...]) -> tuple[NodeSet, dict[str, list[Job]]]:
    """The nodes with jobs that must yield, and those jobs by node. A suspended job keeps its GPUs."""
    victims: dict[str, list[Job]] = {}
    for job in cluster.occupancy.running:
        ends = {"CANCEL", "REQUEUE"} & set(_mode(cluster, job.partition, job.qos).split(","))
        if ends and _outranks(cluster, tier, own_qos, job.partition, job.qos):
            for name in job.nodes:
                victims.setdefault(name, []).append(job)
    return cluster.topology.named(victims), victims


def room_by_preemption(cluster: Cluster, partition: Partition, qos: str) -> Room | None:
    """The room there is once the jobs that must yield have gone."""
    if cluster.config.preempt_type == "none":
        return None
    theirs, victims = _victims(cluster, partition.tier, (qos, partition.qos))
    theirs &= cluster.topology.in_partition[partition.name]

    def room(hardware: Hardware, allocation: NodeAllocation) -> NodeSet:
        tried, nodes = (
            islice(positions(theirs & cluster.topology.alike[hardware]), _NODES_TRIED),
            cluster.occupancy.nodes,
        )
        return union(1 << at for at in tried if room_after(nodes[at], allocation, victims[nodes[at].name]) is not None)

    return room if theirs else None
