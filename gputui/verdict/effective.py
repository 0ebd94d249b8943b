"""A request as the controller holds it in one partition: defaults filled in, CPUs raised to cover its memory."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gputui.cluster.state import Cluster
from gputui.model import releases
from gputui.model.base import UNLIMITED
from gputui.model.cluster import Memory, Partition
from gputui.model.codes import Code
from gputui.model.findings import fact
from gputui.model.format import count, duration, sizes_apart
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.syntax.resources import Resources
from gputui.verdict.access import AccountAndQos, enforces_partition_limits
from gputui.verdict.result import Cause, NodeAllocation, Shortfall

WHOLE_MEMORY = Memory(0, "node")
Unit = Literal["cpu", "core", "socket", "node"]
_UNITS: dict[Unit, set[str]] = {
    "socket": {"CR_SOCKET", "CR_SOCKET_MEMORY"},
    "core": {"CR_CORE", "CR_CORE_MEMORY"},
    "cpu": {"CR_CPU", "CR_CPU_MEMORY"},
}


class EffectiveRequest(NamedTuple):
    resources: Resources
    partition: Partition
    release: Release
    min_nodes: int
    max_nodes: int
    tasks: int  # 0: one on each node
    cpus_per_task: int
    cpus_per_gpu: int
    memory_cpus: int  # what MaxMemPerCPU demands on each node
    memory: Memory | None  # None: the default cannot be seen
    default_memory_per_gpu: int  # a node must have it free even for a job with --mem
    counts_memory: bool
    unit: Unit  # the least that Slurm hands out
    one_task_per_core: bool
    bound: bool  # CPUs only from the sockets that the GPUs hang off
    allocations: dict[object, tuple[NodeAllocation, tuple[Shortfall, ...]]]  # a cache, for placement.py

    @property
    def tasks_per_node_fixed(self) -> bool:
        """Whether the number of tasks on a node is settled before Slurm looks at the node."""
        max_nodes = self.resources.max_nodes
        tasks = self.tasks or (max_nodes if self.release in releases.NODE_COUNT_FIXES_TASKS else 0)
        return bool(
            self.resources.tasks_per_node or tasks == 1 or (tasks and max_nodes == self.min_nodes in (1, tasks))
        )


def ceiling(number: int, divisor: int) -> int:
    return -(-number // divisor)


def effective_in(
    cluster: Cluster, request: Request, resources: Resources, partition: Partition, account_qos: AccountAndQos
) -> tuple[EffectiveRequest, list[Cause]]:
    """The request with this partition's defaults, and which of its limits on nodes and memory that breaks."""
    config, rules = cluster.config, partition.rules
    # 0 for each CPU is all of it, as --mem=0 is; for each GPU, the default.
    if resources.memory and not resources.memory.mib:
        resources = resources._replace(memory=None if resources.memory.per == "gpu" else WHOLE_MEMORY)
    select = config.rules.select if "config" not in cluster.missing else frozenset({"CR_CORE_MEMORY"})
    default_cpus_per_gpu = rules.cpus_per_gpu or config.rules.cpus_per_gpu or 0
    default_memory_per_gpu = rules.memory_per_gpu or config.rules.memory_per_gpu or 0
    min_nodes, max_nodes, causes = _node_counts(cluster, resources, partition, account_qos)
    effective = EffectiveRequest(
        resources=resources,
        partition=partition,
        release=config.release,
        min_nodes=min_nodes,
        max_nodes=max_nodes,
        tasks=resources.tasks,
        cpus_per_task=resources.cpus_per_task or 1,
        cpus_per_gpu=resources.cpus_per_gpu or (0 if resources.cpus_per_task else default_cpus_per_gpu),
        memory_cpus=0,
        memory=resources.memory or _default_memory(cluster, resources, partition, default_memory_per_gpu),
        default_memory_per_gpu=0 if resources.memory and resources.memory.per == "gpu" else default_memory_per_gpu,
        counts_memory=any(name.endswith("MEMORY") for name in select),
        unit=_unit(cluster, resources, partition, select),
        allocations={},
        one_task_per_core="CR_ONE_TASK_PER_CORE" in select,
        bound=_enforces_binding(request.get("gres-flags") or "", select),
    )
    effective, over = _within_memory_cap(cluster, effective)
    refused = enforces_partition_limits(cluster)
    return effective, [cause._replace(refused=refused) for cause in (*causes, *over)]


def _unit(cluster: Cluster, resources: Resources, partition: Partition, select: frozenset[str]) -> Unit:
    """The least that Slurm hands out. The partition's SelectTypeParameters beat the cluster's."""
    is_exclusive = partition.exclusive == "node" or resources.exclusive in ("", "exclusive", "topo")
    if is_exclusive or cluster.config.select_type == "linear":
        return "node"
    for parameters in (partition.rules.select, select):
        for unit, names in _UNITS.items():
            if parameters & names:
                return unit
    return "core"


def _enforces_binding(gres_flags: str, select: frozenset[str]) -> bool:
    return "enforce-binding" in gres_flags or ("ENFORCE_BINDING_GRES" in select and "disable-binding" not in gres_flags)


def _default_memory(cluster: Cluster, resources: Resources, partition: Partition, per_gpu: int) -> Memory | None:
    if per_gpu and any(gres.name == "gpu" for gres in resources.gres):
        return Memory(per_gpu, "gpu")
    return plain_memory(cluster, partition)


def plain_memory(cluster: Cluster, partition: Partition) -> Memory | None:
    """The default memory of a job without GPUs. Limits count this one even where DefMemPerGPU takes its place."""
    default = partition.rules.default_memory or cluster.config.rules.default_memory
    return default or (None if cluster.missing & {"config", "partitions"} else WHOLE_MEMORY)


def first_nodes_memory(cluster: Cluster, partition: Partition) -> int:
    """What Slurm takes "all the memory" to be, until it has picked a node."""
    nodes = cluster.topology.in_partition[partition.name]
    return cluster.topology.first(nodes).hardware.memory if nodes else 0


def _node_counts(
    cluster: Cluster, resources: Resources, partition: Partition, account_qos: AccountAndQos
) -> tuple[int, int, list[Cause]]:
    """The fewest and the most nodes that the job can get, and how it breaks MinNodes or MaxNodes."""
    least = 0 if "partitionminnodes" in account_qos.flags else partition.min_nodes
    most = UNLIMITED if "partitionmaxnodes" in account_qos.flags and resources.max_nodes else partition.max_nodes
    low, high = _asked_nodes(resources, partition, cluster.config.release)
    causes = []
    if (asked := max(low, resources.max_nodes)) > most:
        message = _over_max_nodes(partition.name, most, asked)
        causes.append(Cause("never", Code.PARTITION_LIMIT, message, ("nodes",), (Shortfall("node", asked, most),)))
    if (raisable := _raisable_nodes(cluster, resources)) < least:
        causes.append(_too_few_nodes(partition, raisable))
    low = max(low, least)
    return low, max(low, min(high, most)), causes


@fact
def _over_max_nodes(partition: str, allowed: int, asked: int) -> str:
    return f"a job in {partition} may have {count(allowed, 'node')}, not {asked}"


def _asked_nodes(resources: Resources, partition: Partition, release: Release) -> tuple[int, int]:
    """The range of nodes that follows from --nodes and from the counts of tasks and GPUs."""
    low, per_node = resources.min_nodes or max(1, partition.min_nodes), resources.tasks_per_node
    if resources.tasks and per_node:
        low = max(low, ceiling(resources.tasks, per_node))
    gpus = resources.gpu.per_job if resources.gpu else 0
    high = min(filter(None, (resources.max_nodes, resources.tasks, gpus)), default=low)
    if not per_node:
        return low, high
    if not resources.tasks and release in releases.TASKS_PER_NODE_IMPLIES_TASKS:
        return low, min(high, per_node * max(1, resources.min_nodes))  # the tasks of the fewest nodes, one to a node
    if not resources.max_nodes and release not in releases.GPUS_SPREAD_DESPITE_TASKS_PER_NODE:
        return low, low
    return low, high


def _raisable_nodes(cluster: Cluster, resources: Resources) -> int:
    """How far Slurm will raise the job's nodes to meet MinNodes: until something in the request stands against it."""
    strict = enforces_partition_limits(cluster)
    against = [resources.min_nodes if strict else resources.max_nodes, resources.gpu.per_job if resources.gpu else 0]
    if cluster.config.release in releases.TASKS_STAND_AGAINST_MIN_NODES and not resources.min_nodes:
        if strict:
            against.append(1)
        elif not resources.tasks_per_node:
            against.append(resources.tasks)
    return min(filter(None, against), default=UNLIMITED)


def too_few_in_a_list(
    resources: Resources, partition: Partition, account_qos: AccountAndQos, listed: list[Partition]
) -> Iterator[Cause]:
    """The cause if MinNodes is not met. In a list, Slurm raises a job only to the partitions' lowest MinNodes."""
    nodes = max(1, resources.min_nodes, min(other.min_nodes for other in listed))
    if nodes < partition.min_nodes and "partitionminnodes" not in account_qos.flags:
        yield _too_few_nodes(partition, nodes)


def _too_few_nodes(partition: Partition, nodes: int) -> Cause:
    least = partition.min_nodes
    message = f"a job in {partition.name} needs at least {least} nodes, not {nodes}"
    return Cause("never", Code.PARTITION_LIMIT, message, ("nodes", "ntasks"), (Shortfall("node", nodes, least),))


def too_long(
    cluster: Cluster, resources: Resources, minutes: int, partition: Partition, account_qos: AccountAndQos
) -> Iterator[Cause]:
    """The cause if the job is longer than MaxTime. `minutes` is what it asked for, or else was given."""
    strict = enforces_partition_limits(cluster)
    minutes = minutes if strict else resources.min_minutes or minutes
    if minutes > partition.max_minutes and "partitiontimelimit" not in account_qos.flags:
        shortfall = Shortfall("time", minutes, partition.max_minutes)
        message = _over_max_time(partition.name, shortfall, not resources.minutes)
        yield Cause("never", Code.TIME_LIMIT, message, ("time",), (shortfall,), refused=strict)


@fact
def _over_max_time(partition: str, time: Shortfall, by_default: bool) -> str:
    asked = "no limit at all (which --time=0 means)" if time.asked >= UNLIMITED else duration(time.asked)
    how = "without --time your account or QOS gives the job" if by_default else "you ask for"
    return f"{partition} allows {duration(time.allowed)}, and {how} {asked}"


def _within_memory_cap(cluster: Cluster, effective: EffectiveRequest) -> tuple[EffectiveRequest, list[Cause]]:
    """Applies the cap on memory: MaxMemPerCPU adds CPUs to cover it, and MaxMemPerNode stops the job."""
    resources, partition = effective.resources, effective.partition
    cap = partition.rules.max_memory or cluster.config.rules.max_memory
    per_gpu = effective.memory is not None and effective.memory.per == "gpu"
    memory = plain_memory(cluster, partition) if per_gpu else effective.memory
    if not cap or not memory:
        return effective, []
    if memory.per == cap.per == "cpu":
        times = ceiling(memory.mib, cap.mib)
        lowered = effective.memory if per_gpu else Memory(ceiling(memory.mib, times), "cpu")
        return effective._replace(cpus_per_task=effective.cpus_per_task * times, memory=lowered), []

    nodes = cluster.topology.in_partition[partition.name]
    mib = memory.mib or first_nodes_memory(cluster, partition)
    tasks = max(
        1, resources.tasks_per_node, ceiling(resources.tasks, resources.max_nodes) if resources.max_nodes else 1
    )
    cpus = max(tasks * effective.cpus_per_task, resources.min_cpus)
    if cap.per == "cpu":
        return _raised(effective, ceiling(mib, cap.mib)), []
    if memory.per == "cpu":
        mib *= cluster.topology.first(nodes).hardware.cpus if effective.unit == "node" and nodes else cpus
    if mib <= cap.mib:
        return effective, []
    message = _over_max_memory(partition.name, cap.mib, mib, per_gpu)
    options = (*MEMORY_OPTIONS, *CPU_OPTIONS, *TASK_OPTIONS)
    return effective, [Cause("never", Code.PARTITION_LIMIT, message, options, (Shortfall("mem", mib, cap.mib),))]


@fact
def _over_max_memory(partition: str, allowed: int, asked: int, by_default: bool) -> str:
    how = "without --mem or --mem-per-cpu, Slurm counts this as" if by_default else "this comes to"
    most, total = sizes_apart(allowed, asked)
    return f"{partition} allows {most} of RAM on a node, and {how} {total}"


def _raised(effective: EffectiveRequest, needed: int) -> EffectiveRequest:
    """The request with `needed` CPUs on each node. Releases differ in how they spread those over the tasks."""
    resources = effective.resources
    if needed <= max(resources.min_cpus, effective.cpus_per_task):
        return effective
    if resources.tasks_per_node:
        per_task = ceiling(needed, resources.tasks_per_node)
    elif effective.release in releases.MEMORY_CPUS_SPREAD_OVER_TASKS:
        per_task = ceiling(needed * effective.min_nodes, resources.tasks or effective.min_nodes)
    else:
        per_task = effective.cpus_per_task
    per_task = max(per_task, effective.cpus_per_task)
    # Before 24.11, a number of CPUs for each task that is set this way displaces --cpus-per-gpu.
    displaced = effective.release not in releases.MEMORY_CPUS_SPREAD_OVER_TASKS and per_task > effective.cpus_per_task
    return effective._replace(
        memory_cpus=needed, cpus_per_task=per_task, cpus_per_gpu=0 if displaced else effective.cpus_per_gpu
    )
