"""A request as the controller holds it in one partition: defaults filled in, CPUs raised to cover its memory."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gputui.cluster.state import Cluster
from gputui.model import releases
from gputui.model.cluster import Memory, Partition
from gputui.model.codes import Code
from gputui.model.findings import Said
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.model.units import UNLIMITED
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.syntax.resources import Resources
from gputui.verdict.access import AccountAndQos
from gputui.verdict.result import Cause, NodeAllocation, Shortfall

WHOLE_MEMORY = Memory(0, "node")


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
    unit: Literal["cpu", "core", "socket", "node"]
    one_task_per_core: bool
    bound: bool  # CPUs only from the sockets that the GPUs hang off
    allocations: dict[object, tuple[NodeAllocation, tuple[Shortfall, ...]]]  # those worked out so far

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
    config, rules = cluster.config, partition.rules
    # 0 for each CPU is all of it, as --mem=0 is; for each GPU, the default.
    if resources.memory and not resources.memory.mib:
        resources = resources._replace(memory=None if resources.memory.per == "gpu" else WHOLE_MEMORY)
    select = config.rules.select if "config" not in cluster.missing else frozenset({"CR_CORE_MEMORY"})
    wants_gpus = any(gres.name == "gpu" for gres in resources.gres)
    exclusive = partition.exclusive == "node" or resources.exclusive in ("", "exclusive", "topo")
    default_cpus_per_gpu = rules.cpus_per_gpu or config.rules.cpus_per_gpu or 0
    default_memory_per_gpu = rules.memory_per_gpu or config.rules.memory_per_gpu or 0
    default_memory = Memory(default_memory_per_gpu, "gpu") if wants_gpus and default_memory_per_gpu else None
    flags = request.get("gres-flags") or ""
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
        memory=resources.memory or default_memory or plain_memory(cluster, partition),
        default_memory_per_gpu=0 if resources.memory and resources.memory.per == "gpu" else default_memory_per_gpu,
        counts_memory=any(name.endswith("MEMORY") for name in select),
        unit="node" if exclusive or config.select_type == "linear" else _unit(rules.select) or _unit(select) or "core",
        allocations={},
        one_task_per_core="CR_ONE_TASK_PER_CORE" in select,
        bound="enforce-binding" in flags or ("ENFORCE_BINDING_GRES" in select and "disable-binding" not in flags),
    )
    effective, over = _within_memory_cap(cluster, effective)
    strict = config.enforce_partition_limits != "NO"
    return effective, [cause._replace(refused=strict) for cause in (*causes, *over)]


def _unit(select: frozenset[str]) -> Literal["cpu", "core", "socket"] | None:
    units: tuple[Literal["cpu", "core", "socket"], ...] = ("socket", "core", "cpu")
    return next((unit for unit in units if select & {f"CR_{unit.upper()}", f"CR_{unit.upper()}_MEMORY"}), None)


def plain_memory(cluster: Cluster, partition: Partition) -> Memory | None:
    """The default for a job without GPUs. Limits meet this one even where memory for each GPU takes its place."""
    default = partition.rules.default_memory or cluster.config.rules.default_memory
    return default or (None if cluster.missing & {"config", "partitions"} else WHOLE_MEMORY)


def first_nodes_memory(cluster: Cluster, partition: Partition) -> int:
    """What Slurm takes "all the memory" to be, until it has picked a node."""
    nodes = cluster.topology.in_partition[partition.name]
    return cluster.topology.first(nodes).hardware.memory if nodes else 0


def _node_counts(
    cluster: Cluster, resources: Resources, partition: Partition, account_qos: AccountAndQos
) -> tuple[int, int, list[Cause]]:
    least = 0 if "partitionminnodes" in account_qos.flags else partition.min_nodes
    most = UNLIMITED if "partitionmaxnodes" in account_qos.flags and resources.max_nodes else partition.max_nodes
    low = resources.min_nodes or max(1, partition.min_nodes)
    if resources.tasks and resources.tasks_per_node:
        low = max(low, ceiling(resources.tasks, resources.tasks_per_node))
    spread = [count for count in (resources.tasks, resources.gpu and resources.gpu.per_job) if count]
    high = min([resources.max_nodes or UNLIMITED, *spread]) if resources.max_nodes or spread else low
    if per_node := resources.tasks_per_node:
        if not resources.tasks and cluster.config.release in releases.TASKS_PER_NODE_IMPLIES_TASKS:
            high = min(high, per_node * max(1, resources.min_nodes))  # the tasks of the fewest nodes, one to a node
        elif not resources.max_nodes and cluster.config.release not in releases.GPUS_SPREAD_DESPITE_TASKS_PER_NODE:
            high = low

    # Slurm raises a job to MinNodes only where nothing else in the request stands against that.
    strict = cluster.config.enforce_partition_limits != "NO"
    against = [resources.min_nodes if strict else resources.max_nodes, resources.gpu.per_job if resources.gpu else 0]
    if cluster.config.release in releases.TASKS_STAND_AGAINST_MIN_NODES and not resources.min_nodes:
        if strict:
            against.append(1)
        elif not resources.tasks_per_node:
            against.append(resources.tasks)
    fewest = min(filter(None, against), default=UNLIMITED)
    causes = []
    if (asked := max(low, resources.max_nodes)) > most:
        fact = Said("partition-max-nodes", partition=partition.name, allowed=most, asked=asked)
        causes.append(Cause("never", Code.PARTITION_LIMIT, fact, ("nodes",), (Shortfall("node", asked, most),)))
    if fewest < least:
        causes.append(_too_few_nodes(partition, fewest))
    low = max(low, least)
    return low, max(low, min(high, most)), causes


def too_few_in_a_list(
    resources: Resources, partition: Partition, account_qos: AccountAndQos, listed: list[Partition]
) -> Iterator[Cause]:
    """For a list of partitions, Slurm raises a job only to the lowest MinNodes among them."""
    nodes = max(1, resources.min_nodes, min(other.min_nodes for other in listed))
    if nodes < partition.min_nodes and "partitionminnodes" not in account_qos.flags:
        yield _too_few_nodes(partition, nodes)


def _too_few_nodes(partition: Partition, nodes: int) -> Cause:
    least = partition.min_nodes
    fact = Said("partition-min-nodes", partition=partition.name, least=least, asked=nodes)
    return Cause("never", Code.PARTITION_LIMIT, fact, ("nodes", "ntasks"), (Shortfall("node", nodes, least),))


def too_long(
    cluster: Cluster, resources: Resources, minutes: int, partition: Partition, account_qos: AccountAndQos
) -> Iterator[Cause]:
    """`minutes` is what the job asked for, or else was given."""
    strict = cluster.config.enforce_partition_limits != "NO"
    minutes = minutes if strict else resources.min_minutes or minutes
    if minutes > partition.max_minutes and "partitiontimelimit" not in account_qos.flags:
        shortfall = Shortfall("time", minutes, partition.max_minutes)
        fact = Said("partition-max-time", partition=partition.name, time=shortfall, by_default=not resources.minutes)
        yield Cause("never", Code.TIME_LIMIT, fact, ("time",), (shortfall,), refused=strict)


def _within_memory_cap(cluster: Cluster, effective: EffectiveRequest) -> tuple[EffectiveRequest, list[Cause]]:
    """MaxMemPerCPU buys memory with CPUs; MaxMemPerNode just says no."""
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
    fact = Said("partition-max-memory", partition=partition.name, allowed=cap.mib, asked=mib, by_default=per_gpu)
    options = (*MEMORY_OPTIONS, *CPU_OPTIONS, *TASK_OPTIONS)
    return effective, [Cause("never", Code.PARTITION_LIMIT, fact, options, (Shortfall("mem", mib, cap.mib),))]


def _raised(effective: EffectiveRequest, needed: int) -> EffectiveRequest:
    """With `needed` CPUs on each node. Releases differ in how they spread those over the tasks."""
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
