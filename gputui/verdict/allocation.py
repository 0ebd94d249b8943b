"""What a job is given: on one node for its share of the tasks and GPUs, and in all, as accounting counts it."""

from collections import Counter

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.model import releases
from gputui.model.node import SHARED_GRES, Hardware
from gputui.syntax.resources import GresRequest
from gputui.verdict.effective import EffectiveRequest, ceiling, first_nodes_memory, plain_memory
from gputui.verdict.result import AllocatedGres, NodeAllocation, NodeGroup, Shortfall


def allocation_on(effective: EffectiveRequest, hardware: Hardware, tasks: int, spread_gpus: int) -> NodeAllocation:
    """What such a node gives to so many tasks. `spread_gpus` is its part of the GPUs asked for the job as a whole."""
    resources = effective.resources
    gres = [_gres_on_node(asked, resources.sockets_per_node, tasks, spread_gpus) for asked in resources.gres]
    gpus = _gpus_in(gres)
    asked_cpus = max(tasks * (resources.cpus_per_task or 1), gpus * resources.cpus_per_gpu, resources.min_cpus)
    threads = _threads_used(effective, hardware)
    cpus = _rounded(effective, hardware, _wanted_cpus(effective, hardware, tasks, gpus), tasks, gpus, threads)
    cpu_floor = max(effective.memory_cpus, resources.min_cpus)
    if effective.unit != "cpu":
        cpu_floor = ceiling(cpu_floor, threads) * hardware.threads

    other_gpus = 0  # of types that were not asked for
    if effective.unit == "node" and all(count <= hardware.count(name, type) for name, type, count in gres):
        of_the_type = sum(hardware.count(name, type) for name, type, _ in gres if name == "gpu")
        cpu_floor = max(cpu_floor, effective.cpus_per_gpu * of_the_type)
        gres = _with_all_gpus(hardware, gres)
        gpus = _gpus_in(gres)
        other_gpus = gpus - of_the_type
    elif gpu := _gpus_given_to_each_cpu(effective):
        most_tasks = resources.tasks_per_node or asked_cpus
        gpus = max(gpus, min(most_tasks, hardware.count(gpu.name, gpu.type) // gpu.per_task) * gpu.per_task)
        gres = [given._replace(number=gpus) if given.resource == gpu.resource else given for given in gres]

    memory, needs_memory = _memory(effective, hardware, cpus, threads, gpus, other_gpus)
    return NodeAllocation(cpus, memory, tuple(gres), tasks, asked_cpus, max(cpus, cpu_floor), needs_memory)


def _gpus_in(gres: list[AllocatedGres]) -> int:
    return sum(count for name, _, count in gres if name == "gpu")


def _gpus_given_to_each_cpu(effective: EffectiveRequest) -> GresRequest | None:
    """A typed --gpus-per-task, in releases that take each CPU of --cpus-per-gpu for a task and give it its GPUs."""
    if not effective.resources.cpus_per_gpu or effective.release not in releases.CPUS_PER_GPU_COUNT_AS_TASKS:
        return None
    gpu = effective.resources.gpu
    return gpu if gpu and gpu.type and gpu.per_task else None


def _threads_used(effective: EffectiveRequest, hardware: Hardware) -> int:
    """How many of each core's threads the job uses."""
    resources = effective.resources
    threads = min(hardware.threads, resources.threads_per_core or hardware.threads)
    idles_threads = effective.one_task_per_core and effective.release in releases.ONE_TASK_PER_CORE_IDLES_THREADS
    tasks_per_core = resources.tasks_per_core or int(idles_threads and not resources.tasks)
    return min(threads, tasks_per_core) if tasks_per_core and effective.cpus_per_task == 1 else threads


def _memory(
    effective: EffectiveRequest, hardware: Hardware, cpus: int, threads: int, gpus: int, other_gpus: int
) -> tuple[int, int]:
    """The MiB that the job is given on the node, and those that must be free there."""
    memory = effective.memory
    if not effective.counts_memory:
        return 0, 0
    if memory is None:
        given = 0
    elif memory.per == "cpu":
        all_threads = effective.unit == "cpu" or not effective.resources.threads_per_core
        given = memory.mib * (cpus if all_threads else cpus * threads // hardware.threads)
    else:
        given = memory.mib * (gpus if memory.per == "gpu" else 1) or hardware.memory
    # A whole node's GPUs of other types bring their memory too, but the node need not have it.
    unchecked = memory.mib * other_gpus if memory and memory.per == "gpu" else 0
    needed = min(given, max(given - unchecked, hardware.memory))
    return given, max(needed, gpus * effective.default_memory_per_gpu)


def _wanted_cpus(effective: EffectiveRequest, hardware: Hardware, tasks: int, gpus: int) -> int:
    """The CPUs that the job wants on the node, before any rounding."""
    resources, release, per_task = effective.resources, effective.release, effective.cpus_per_task
    wanted = max(tasks * per_task, gpus * effective.cpus_per_gpu)
    floor = max(effective.memory_cpus, resources.min_cpus)
    if effective.memory_cpus and resources.tasks_per_node and release not in releases.MEMORY_CPUS_SPREAD_OVER_TASKS:
        return max(floor, tasks * (resources.cpus_per_task or 1), gpus * effective.cpus_per_gpu)
    # A floor is reached in whole tasks, rounding down, and not at all where a GPU job's tasks are settled.
    if effective.tasks_per_node_fixed and resources.gres and not (effective.one_task_per_core and per_task == 1):
        return wanted
    if release in releases.CPU_FLOOR_STAYS_NEAR_GPUS and wanted <= (beside_gpus := cpus_beside_gpus(hardware, gpus)):
        floor = min(floor, beside_gpus)
    floor = min(floor, max_cpus_per_node(effective, hardware))
    return max(wanted, floor // per_task * per_task)


def may_miscount_cores(effective: EffectiveRequest, hardware: Hardware, allocation: NodeAllocation) -> bool:
    """Whether Slurm may wrongly find this node too small, as some releases do when GPU tasks share a core."""
    memory, per_task, threads = effective.resources.memory, effective.cpus_per_task, hardware.threads
    if effective.release not in releases.TASKS_THAT_SHARE_CORES_MAY_FAIL or not allocation.gpus:
        return False
    tasks_share_cores = per_task > 1 and per_task % threads != 0 and allocation.tasks * per_task % threads == 0
    return tasks_share_cores and (memory is None or memory.per == "cpu")


def cpus_beside_gpus(hardware: Hardware, gpus: int) -> int:
    """The CPUs on the fewest sockets that have so many GPUs; all of them if GPUs are not tied to sockets."""
    if not gpus or not any(gres.sockets for gres in hardware.gres):
        return hardware.cpus
    return ceiling(gpus * hardware.sockets, max(1, hardware.count("gpu"))) * hardware.cpus // hardware.sockets


def _rounded(effective: EffectiveRequest, hardware: Hardware, wanted: int, tasks: int, gpus: int, threads: int) -> int:
    """Rounds the CPUs up to whole cores, sockets or the node."""
    cores, tasks_per_core = ceiling(wanted, threads), effective.resources.tasks_per_core
    if tasks_per_core or effective.one_task_per_core:
        cores = max(cores, ceiling(tasks, tasks_per_core or 1) * ceiling(effective.cpus_per_task, threads))
    cpus = cores * hardware.threads
    if effective.unit == "node":
        return max(cpus, hardware.cpus)
    if effective.unit == "cpu":
        whole_cores = effective.cpus_per_gpu and effective.release in releases.CPUS_PER_GPU_TAKES_WHOLE_CORES
        return cpus if gpus and (effective.bound or (whole_cores and threads == hardware.threads)) else wanted
    if effective.unit == "socket" and cpus <= hardware.cpus:
        sockets = _sockets_touched(effective, hardware, wanted, cores, tasks, gpus)
        size = _cpus_per_socket(hardware)
        return min(hardware.cpus, max(sockets, ceiling(cpus, size)) * size)
    return cpus


def _sockets_touched(
    effective: EffectiveRequest, hardware: Hardware, cpus: int, cores: int, tasks: int, gpus: int
) -> int:
    """How many sockets the cores lie on. Slurm deals them out in turn, unless a task or its GPUs keep to one."""
    per_task, size = effective.cpus_per_task, _cpus_per_socket(hardware)
    tied_to_sockets = any(gres.sockets for gres in hardware.gres)
    if effective.release in releases.EACH_TASK_TAKES_A_SOCKET:
        if per_task > size:
            return cores
        return 1 if tied_to_sockets else tasks
    if tied_to_sockets and gpus:
        return ceiling(cpus_beside_gpus(hardware, gpus), size)
    return 1 if cpus == per_task <= size and not effective.tasks_per_node_fixed else cores


def _cpus_per_socket(hardware: Hardware) -> int:
    return (hardware.cpus + hardware.kept_cpus) // hardware.sockets


def _gres_on_node(asked: GresRequest, sockets: int, tasks: int, spread_gpus: int) -> AllocatedGres:
    number = asked.per_node or asked.per_task * tasks or asked.per_socket * sockets or spread_gpus
    return AllocatedGres(asked.name, asked.type, number)


def _with_all_gpus(hardware: Hardware, asked: list[AllocatedGres]) -> list[AllocatedGres]:
    """The GRES of a whole node, which comes with all of its GPUs, unless the job asks for a share of one."""
    others = [gres for gres in asked if gres.name != "gpu"]
    if any(gres.name in SHARED_GRES for gres in others):
        return asked
    return [AllocatedGres(gres.name, gres.type, gres.count) for gres in hardware.gres if gres.name == "gpu"] + others


def shortfalls_on(effective: EffectiveRequest, hardware: Hardware, allocation: NodeAllocation) -> tuple[Shortfall, ...]:
    """What such a node lacks for this allocation, even when it is empty."""
    resources, memory, shortfalls = effective.resources, effective.memory, []
    for gres in allocation.gres:
        has = hardware.count(gres.name, gres.type)
        if gres.name in SHARED_GRES:  # all from one GPU
            has //= max(1, hardware.count("gpu", gres.type) or hardware.count("gpu"))
        if gres.number > has:
            shortfalls.append(Shortfall(gres.resource, gres.number, has))
    cpus = min(_usable_cpus(effective, hardware), max_cpus_per_node(effective, hardware))
    cpus = min(cpus, _bound_cpus(effective, hardware, allocation))
    rounded_later = effective.unit == "socket" and allocation.cpus <= hardware.cpus
    if (most := max(0 if rounded_later else allocation.cpus, allocation.asked_cpus)) > cpus:
        shortfalls.append(Shortfall("cpu", most, cpus))
    elif allocation.needs_cpus > hardware.cpus:
        shortfalls.append(Shortfall("cpu", allocation.needs_cpus, hardware.cpus))
    # Even where Slurm does not count memory, it refuses a --mem that no node has.
    mib = max(allocation.needs_memory, memory.mib if memory and memory.per == "node" else 0)
    has = hardware.memory if effective.counts_memory else hardware.memory + hardware.kept_memory
    if mib > has:
        shortfalls.append(Shortfall("mem", mib, has))
    if resources.tmp_disk > hardware.tmp_disk:
        shortfalls.append(Shortfall("tmp", resources.tmp_disk, hardware.tmp_disk))
    if resources.sockets_per_node > hardware.sockets:
        shortfalls.append(Shortfall("socket", resources.sockets_per_node, hardware.sockets))
    return tuple(shortfalls)


def _usable_cpus(effective: EffectiveRequest, hardware: Hardware) -> int:
    """The CPUs that a job can get. Where whole sockets are handed out, each core of the system's costs one."""
    if effective.unit != "socket":
        return hardware.cpus
    whole = max(0, hardware.sockets - hardware.kept_cpus // hardware.threads)
    return whole * (hardware.cpus + hardware.kept_cpus) // hardware.sockets


def max_cpus_per_node(effective: EffectiveRequest, hardware: Hardware) -> int:
    """What MaxCPUsPerNode leaves for jobs. From 24.11, the CPUs that the system keeps count against it."""
    kept = hardware.kept_cpus if effective.release in releases.MAX_CPUS_COUNTS_KEPT_CPUS else 0
    return effective.partition.max_cpus_per_node - kept


def _bound_cpus(effective: EffectiveRequest, hardware: Hardware, allocation: NodeAllocation) -> int:
    """The CPUs that enforce-binding leaves to the job: those on the sockets of its GPUs."""
    sockets = {socket for gres in hardware.gres if gres.name == "gpu" for socket in gres.sockets}
    if not (effective.bound and sockets and allocation.gpus) or effective.unit == "node":
        return hardware.cpus
    return min(len(sockets), allocation.gpus) * hardware.cpus // hardware.sockets


def totals_of(cluster: Cluster, effective: EffectiveRequest, groups: list[NodeGroup]) -> dict[str, int]:
    """The job's TRES once it is placed on these nodes. Accounting has its names in lower case."""
    totals: Counter[str] = Counter()
    for _, nodes, allocation in groups:
        count = nodes.bit_count()
        totals.update({"node": count, "cpu": count * allocation.cpus, "mem": count * allocation.memory})
        for name, type, number in allocation.gres:
            totals[f"gres/{name}"] += count * number
            if type:
                totals[f"gres/{name}:{type}".lower()] += count * number
    return {**totals, "billing": _billing(cluster, effective, totals)}


@remembered
def totals_on(cluster: Cluster, nodes: NodeSet) -> Counter[str]:
    """The TRES that these nodes have in all."""
    totals = Counter[str]()
    for hardware, alike in cluster.topology.by_hardware(nodes):
        count = alike.bit_count()
        totals.update({"node": count, "cpu": count * hardware.cpus, "mem": count * hardware.memory})
        for gres in hardware.gres:
            totals[f"gres/{gres.name}"] += count * gres.count
            if gres.type:
                totals[f"gres/{gres.name}:{gres.type}".lower()] += count * gres.count
    return totals


def submitted_totals(cluster: Cluster, effective: EffectiveRequest) -> dict[str, int]:
    """The job's TRES at submission: with no rounding, no whole nodes, and no defaults for each GPU."""
    resources, nodes = effective.resources, effective.min_nodes
    tasks = resources.tasks or (resources.min_nodes or 1) * (resources.tasks_per_node or 1)
    totals = Counter({"node": nodes, "cpu": tasks * (resources.cpus_per_task or 1)})
    for gres in resources.gres:
        per_node = gres.per_node or gres.per_socket * resources.sockets_per_node
        count = max(gres.per_job, per_node * nodes, gres.per_task * tasks)
        totals.update(dict.fromkeys({f"gres/{gres.name}", gres.resource.lower()}, count))
    if effective.release in releases.SUBMISSION_COUNTS_CPUS_PER_GPU:
        totals["cpu"] = max(totals["cpu"], totals["gres/gpu"] * resources.cpus_per_gpu)
    # Memory counts even where Slurm does not hand it out.
    if memory := resources.memory or plain_memory(cluster, effective.partition):
        each = memory.mib or first_nodes_memory(cluster, effective.partition)
        totals["mem"] = each * totals[{"node": "node", "cpu": "cpu", "gpu": "gres/gpu"}[memory.per]]
    return {**totals, "billing": _billing(cluster, effective, totals)}


def _billing(cluster: Cluster, effective: EffectiveRequest, totals: Counter[str]) -> int:
    if not effective.partition.billing:
        return totals["cpu"]
    terms = {name: weight * totals[name] for name, weight in effective.partition.billing}
    flags = cluster.config.priority_flags
    if "max_tres_gres" in flags:
        others = (term for name, term in terms.items() if not name.startswith("gres/"))
        return int(max(others, default=0) + sum(term for name, term in terms.items() if name.startswith("gres/")))
    return int(max(terms.values()) if "max_tres" in flags or effective.partition.bills_largest else sum(terms.values()))
