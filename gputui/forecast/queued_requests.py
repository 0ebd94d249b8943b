"""What each node has, and which nodes could run a job in the queue. Far rougher than a verdict, and far quicker."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from math import inf

from gputui.cluster.nodeset import NodesByAmount, NodeSet, positions, union
from gputui.cluster.state import Cluster, remembered
from gputui.forecast.inputs import CPUS, MEMORY, NODES, NodeUse, SimRequest
from gputui.gpus.kinds import GpuKind
from gputui.model.choices import GpuKindKey
from gputui.model.cluster import Partition
from gputui.model.errors import InputError
from gputui.model.job import GresNeed, JobNeeds, Tres
from gputui.model.node import Hardware, Node
from gputui.syntax import hostlist
from gputui.syntax.constraint import read_constraint
from gputui.verdict.eligible import nodes_meeting
from gputui.verdict.priority import job_priority


def gres_amounts(name: str, type: str | None, count: int) -> Tres:
    """Counts a GRES as accounting does: once in the total, and once for its type."""
    total = (f"gres/{name}".lower(), count)
    return (total, (f"gres/{name}:{type}".lower(), count)) if type else (total,)


class NodeCapacities:
    """The CPUs, memory and GRES of every node."""

    def __init__(self, cluster: Cluster) -> None:
        self._nodes, alike = cluster.nodes, cluster.topology.alike
        # A type is counted apart only if some node has two. Otherwise a job's nodes settle it.
        self._mixed_types = {
            gres.type
            for hardware in alike
            for gres in hardware.gres
            if gres.count < hardware.count(gres.name) and gres.type
        }
        amounts: list[Tres] = [()] * len(cluster.nodes)
        for hardware, nodes in alike.items():
            own = tuple(
                self._summed(hardware, hardware.cpus, hardware.memory, [gres.count for gres in hardware.gres]).items()
            )
            for at in positions(nodes):
                amounts[at] = own
        self.amounts = tuple(amounts)
        self._by_amount = cache(self._sorted)
        self._counted = {name for own in set(amounts) for name, _ in own}

    def able(self, per_node: Tres) -> NodeSet:
        """The nodes that have so much when they are empty."""
        nodes = -1
        for name, amount in per_node:
            if name in self._counted:
                nodes &= self._by_amount(name).at_least(amount)
        return nodes

    def _sorted(self, name: str) -> NodesByAmount:
        of_kind = {own: dict(own).get(name, 0) for own in set(self.amounts)}
        return NodesByAmount(enumerate(map(of_kind.__getitem__, self.amounts)))

    def shared_out(self, at: int, asked: Sequence[Tres]) -> list[NodeUse]:
        """Divides what is in use on a node among its jobs, which come in the order of their end.

        Slurm tells only a job's totals, so its part on one node is a guess. The last one gets what is left over.
        """
        left, uses = self.in_use(self._nodes[at]), []
        for amounts in asked[:-1]:
            held = tuple((name, min(amount, left[name])) for name, amount in amounts if name in left)
            for name, amount in held:
                left[name] -= amount
            uses.append(NodeUse(at, held))
        return [*uses, NodeUse(at, tuple(left.items()))]

    def in_use(self, node: Node) -> dict[str, int]:
        hardware = node.hardware
        used = [gres.count - (free or 0) for gres, free in zip(hardware.gres, node.free_gres)]
        return self._summed(hardware, hardware.cpus - node.free_cpus, hardware.memory - node.free_memory, used)

    def _summed(self, hardware: Hardware, cpus: int, memory: int, counts: Iterable[int]) -> dict[str, int]:
        amounts = {CPUS: max(0, cpus), MEMORY: max(0, memory)}
        for gres, count in zip(hardware.gres, counts):
            if gres.consumable:
                for name, amount in gres_amounts(
                    gres.name, gres.type if gres.type in self._mixed_types else None, count
                ):
                    amounts[name] = amounts.get(name, 0) + max(0, amount)
        return amounts


def nodes_suiting(cluster: Cluster, needs: JobNeeds) -> NodeSet:
    """The nodes with a job's GRES, features, names and reservation, in any partition and of any size."""
    topology = cluster.topology
    nodes = topology.everything
    for gres in needs.gres:
        nodes &= _having(cluster, gres)
    with suppress(InputError):
        if needs.constraint:
            nodes &= nodes_meeting(cluster, read_constraint(needs.constraint))
        if needs.nodelist and len(named := hostlist.expand(needs.nodelist)) >= needs.nodes:
            nodes &= topology.named(named)
    for reservation in cluster.reservations if needs.reservation else ():
        if reservation.name == needs.reservation and "FLEX" not in reservation.flags:
            nodes &= topology.named(reservation.nodes)
    return nodes


def nodes_in_reach(cluster: Cluster, needs: JobNeeds) -> NodeSet:
    """The nodes of the right kind in a job's partitions."""
    members = cluster.topology.in_partition
    return nodes_suiting(cluster, needs) & union(members.get(name, 0) for name in needs.partition.split(","))


def _having(cluster: Cluster, gres: GresNeed) -> NodeSet:
    """The nodes with this GRES. Accounting has its type in lower case, whatever the nodes call it."""
    kinds = (kind for kind in cluster.topology.kinds if kind.gres == gres.name)
    return cluster.topology.having(gres.name, gres.type) or union(
        kind.nodes for kind in kinds if (kind.type or "").lower() == gres.type
    )


def _may_run(cluster: Cluster, partition: Partition, needs: JobNeeds) -> bool:
    qos = (cluster.accounting.qos or {}).get(needs.qos)
    too_long = 60 * partition.max_minutes < needs.time_limit < inf and not (qos and "partitiontimelimit" in qos.flags)
    return partition.state not in ("DOWN", "INACTIVE") and not too_long


def requests_of(cluster: Cluster, capacity: NodeCapacities, needs: JobNeeds) -> dict[str, SimRequest]:
    """What a job asks of each of its partitions, without the limits that it counts against."""
    totals = {CPUS: needs.cpus, MEMORY: needs.memory, "billing": needs.billing}
    for gres in needs.gres:
        totals.update(gres_amounts(*gres))
    per_node = tuple((name, -(-total // needs.nodes)) for name, total in totals.items())
    nodes = nodes_suiting(cluster, needs) & capacity.able(per_node)
    requests = {}
    for name in filter(cluster.partitions.__contains__, needs.partition.split(",")):
        partition, members = cluster.partitions[name], cluster.topology.in_partition[name]
        points = job_priority(cluster, partition, needs.qos, totals | {NODES: needs.nodes}, needs.time_limit / 60)
        requests[name] = SimRequest(
            nodes & members if _may_run(cluster, partition, needs) else 0,
            needs.nodes,
            per_node,
            needs.time_limit,
            members,
            partition.tier,
            points - needs.nice,
            needs.exclusive or partition.exclusive == "node",
            needs.reservation,
            partition=name,
            qos=needs.qos,
        )
    return requests


def gpus_queued_for(cluster: Cluster, kind: GpuKind) -> int | None:
    """How many GPUs of this kind the pending jobs ask for. None where some jobs are hidden.

    A job that several kinds could serve is spread over them by their numbers.
    """
    return round(_gpus_queued_by_kind(cluster).get(kind.key, 0)) if _sees_every_job(cluster) else None


@remembered
def _sees_every_job(cluster: Cluster) -> bool:
    if cluster.queue_is_hidden:
        return False
    if all(job.priority is not None for job in cluster.jobs):
        return True
    # A snapshot of format 1 has only the jobs that Slurm had planned, which may be all.
    counted = cluster.accounting.pending_jobs
    return counted is not None and counted <= sum(job.id.job_count for job in cluster.pending_jobs)


@remembered
def _gpus_queued_by_kind(cluster: Cluster) -> dict[GpuKindKey, float]:
    tasks = Counter[JobNeeds]()
    for job in cluster.jobs:
        if job.pending and job.needs.gres:
            tasks[job.needs] += job.id.job_count
    asked = Counter[tuple[str, str, NodeSet]]()
    for needs, count in tasks.items():
        nodes = nodes_in_reach(cluster, needs)
        for gres in needs.gres:
            asked[gres.name, (gres.type or "").lower(), nodes] += count * gres.total
    queued: dict[GpuKindKey, float] = {}
    for (name, type, nodes), count in asked.items():
        kinds = (
            kind for kind in cluster.topology.kinds if kind.gres == name and type in ("", (kind.type or "").lower())
        )
        within = {kind.key: kind.total * (kind.nodes & nodes).bit_count() / kind.nodes.bit_count() for kind in kinds}
        for key, total in within.items():
            if total:
                queued[key] = queued.get(key, 0) + count * total / sum(within.values())
    return queued
