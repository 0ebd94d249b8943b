"""The default for each thing that the user left out, in one partition."""

import os
from collections.abc import Callable
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.gpus.need import ModelNeed
from gputui.lint.guidance import PerGpuShare, share_of
from gputui.lint.site_rules import rules_on
from gputui.model import releases
from gputui.model.base import UNLIMITED
from gputui.model.choices import UserChoices
from gputui.model.cluster import Partition
from gputui.model.errors import InputError
from gputui.model.node import Hardware
from gputui.model.request import Request
from gputui.model.script_options import SCRIPT_LAUNCHERS
from gputui.model.site import Site
from gputui.suggest.card_need import need_for
from gputui.suggest.gpu_choice import Changes, telling_features
from gputui.suggest.loss import least_vram
from gputui.syntax.options import CPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS, TASK_OPTIONS, options_of
from gputui.syntax.quantities import write_size, write_time
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.layout import Layout, is_lone_task, kinds_on, layout_of

MINUTES = 30  # the default time, unless the site's file has one
_EDITOR_MINUTES = 240  # it ends by itself once it is unused
_SHELLS = ("bash", "zsh", "fish", "sh", "csh", "tcsh", "ksh", "python", "python3", "ipython", "R", "julia")
_MAY_BE_FORBIDDEN = (*MAY_BE_LEFT_OUT, *TASK_OPTIONS, "nodes", "time", "job-name")
_LEAST_MEMORY = 16 * 1024  # for each GPU; a larger card gets as much RAM as it has VRAM


def with_defaults(
    cluster: Cluster, choices: UserChoices, request: Request, partition: Partition | None, nodes: NodeSet
) -> Request:
    """Fills in what the request leaves out, so that it fits any of these nodes of the partition."""
    release = cluster.config.release
    resources = parse_resources(request, release)
    added = _nodes(cluster, choices, resources, partition, nodes)
    node_count = resources.min_nodes or int(added.get("nodes") or 0)
    if node_count and not request.first_of(*TASK_OPTIONS) and not resources.tasks:
        added |= _tasks(cluster, choices, request.edited(added), node_count)
    resources = parse_resources(request.edited(added), release)
    layout = layout_of(resources._replace(exclusive=None))
    if "ntasks" in cluster.site.required and "ntasks" not in request:
        added["ntasks"] = str(layout.tasks)
    if not _takes_whole_nodes(cluster, resources, nodes):
        on_node = _on_each_node(cluster, resources, layout, nodes, has_node_count=bool(node_count))
        least = _to_load(cluster, need_for(choices).model, nodes, on_node.gpus)
        added |= _cpus_and_memory(cluster, request, resources, partition, on_node, least)
    if "time" not in request:
        minutes = min(_default_minutes(cluster.site, choices), partition.max_minutes if partition else UNLIMITED)
        added["time"] = write_time(max(resources.min_minutes, minutes))
    added |= _required(cluster, request, nodes)
    return request.edited({"job-name": request.get("job-name") or _job_name(request, resources), **added})


def _default_minutes(site: Site, choices: UserChoices) -> int:
    is_editor = choices.script_options and choices.script_options.editor
    usual = site.default_time or (_EDITOR_MINUTES if is_editor else MINUTES)
    return min(usual, site.max_interactive_time or usual) if choices.is_interactive else usual


def _nodes(
    cluster: Cluster, choices: UserChoices, resources: Resources, partition: Partition | None, nodes: NodeSet
) -> Changes:
    gres, models = _gres_of(resources), _hardware(cluster, nodes)
    if not resources.min_nodes and _fits_one_node(resources, gres, models):
        return {"nodes": str(max(1, partition.min_nodes if partition else 1))}
    if choices.script_options and SCRIPT_LAUNCHERS[choices.script_options.launcher].spans_nodes:
        return _evenly_spread(resources, max((hardware.count(gres) for hardware in models), default=0))
    return {}


def _tasks(cluster: Cluster, choices: UserChoices, request: Request, node_count: int) -> Changes:
    if not choices.script_options:
        return {"ntasks" if node_count == 1 else "ntasks-per-node": "1"}
    if SCRIPT_LAUNCHERS[choices.script_options.launcher].task_per_gpu:
        return {"ntasks-per-node": str(_task_for_each_gpu(parse_resources(request, cluster.config.release)))}
    return {"ntasks-per-node": "1"}


def _takes_whole_nodes(cluster: Cluster, resources: Resources, nodes: NodeSet) -> bool:
    """Whether it is for nodes whose GPUs Slurm is not told of. Those bring all their CPUs and RAM."""
    return cluster.topology.has_undeclared_gpus and not resources.gpu and bool(kinds_on(cluster, resources, nodes))


class _OnEachNode(NamedTuple):
    """What a job has on one node, and how much each of its GPUs may bring."""

    gpus: int  # at least 1
    tasks: int
    sharing_tasks: int  # those that the CPUs are divided among
    cpus_per_gpu: float
    memory_per_gpu: float


def _on_each_node(
    cluster: Cluster, resources: Resources, layout: Layout, nodes: NodeSet, *, has_node_count: bool
) -> _OnEachNode:
    gres, tasks = _gres_of(resources), layout.tasks_per_node
    gpus = (resources.gpu.per_node if resources.gpu and gres != "gpu" else layout.gpus_per_node) or 1
    if not has_node_count:  # spread over as few nodes as hold it
        gpus = min(gpus, max((hardware.count(gres) for hardware in _hardware(cluster, nodes)), default=gpus))
    sharing = tasks if has_node_count else min(tasks, gpus)
    return _OnEachNode(gpus, tasks, sharing, *_for_each_gpu(cluster, resources, nodes, gpus))


def _cpus_and_memory(
    cluster: Cluster,
    request: Request,
    resources: Resources,
    partition: Partition | None,
    node: _OnEachNode,
    least_mib: int,
) -> Changes:
    added: Changes = {}
    cpus = int(node.cpus_per_gpu)
    if not request.first_of(*CPU_OPTIONS):
        if resources.tasks_per_gpu and cluster.config.release in releases.TASKS_PER_GPU_IS_ERRATIC:
            added["cpus-per-gpu"] = str(max(cpus, resources.tasks_per_gpu))
        else:
            cpus = max(1, int(node.cpus_per_gpu * node.gpus) // node.sharing_tasks)
            added["cpus-per-task"] = str(cpus)
    if not request.first_of(*MEMORY_OPTIONS):
        memory = node.memory_per_gpu * node.gpus
        if cap := partition and (partition.rules.max_memory or cluster.config.rules.max_memory):
            on_node = resources.cpus_per_gpu * node.gpus or node.tasks * (resources.cpus_per_task or cpus)
            memory = min(memory, cap.mib * (on_node if cap.per == "cpu" else 1))
        added["mem"] = write_size(max(int(memory // 1024 * 1024 or memory), least_mib, 1))
    return added


def _to_load(cluster: Cluster, model: ModelNeed | None, nodes: NodeSet, gpus: int) -> int:
    """The MiB in which a node loads its part of a model. That may pass the GPUs' share, but no rule of the site."""
    if not model:
        return 0
    allowed = (rule.memory_per_gpu * gpus for rule, _ in rules_on(cluster, nodes) if rule.memory_per_gpu)
    return min(model.ram_mib_for(gpus), *allowed, UNLIMITED)


def _gres_of(resources: Resources) -> str:
    return resources.gpu.name if resources.gpu else "gpu"


def _hardware(cluster: Cluster, nodes: NodeSet) -> list[Hardware]:
    return [hardware for hardware, _ in cluster.topology.by_hardware(nodes)]


def left_out(cluster: Cluster, choices: UserChoices) -> frozenset[str]:
    """The options that get no default: the user has given them an empty value, or the site's file forbids them."""
    given = choices.request
    names = {name for name in cluster.site.forbidden if name in _MAY_BE_FORBIDDEN and not given.get(name)}
    if not choices.as_written:
        names |= {name for name in MAY_BE_LEFT_OUT if given.get(name) == ""}
    for group in (CPU_OPTIONS, MEMORY_OPTIONS):
        names |= {name for name in group if names.intersection(group) and not given.get(name)}
    return frozenset(names)


def _fits_one_node(resources: Resources, gres: str, models: list[Hardware]) -> bool:
    if 0 < resources.tasks_per_node < resources.tasks:
        return False
    gpus = resources.gpu.per_job or resources.gpu.per_task * resources.tasks if resources.gpu else 0
    cpus = resources.tasks * (resources.cpus_per_task or 1)
    return not models or any(hardware.count(gres) >= gpus and hardware.cpus >= cpus for hardware in models)


def _task_for_each_gpu(resources: Resources) -> int:
    gpus = layout_of(resources).gpus_per_node
    if resources.gpu and resources.gpu.per_socket and not gpus:
        raise InputError("--launcher=per-gpu must know each node's GPUs; use --gpus-per-node, not --gpus-per-socket")
    return gpus or 1


def is_shell(program: tuple[str, ...]) -> bool:
    """Whether the user will type into it. No program means a shell."""
    return not program or (len(program) == 1 and os.path.basename(program[0]) in _SHELLS)


def _job_name(request: Request, resources: Resources) -> str:
    """The default name. Lightning starts a worker for each GPU only if the job's name is `interactive` or `bash`."""
    runs_once = is_shell(request.program) or is_lone_task(resources)
    return "interactive" if request.tool != "sbatch" and runs_once else "gputui"


def _evenly_spread(resources: Resources, most: int) -> Changes:
    """Puts as many GPUs on every node, which a launcher counts on. Slurm may deal --gpus out unevenly."""
    gpu = resources.gpu
    if not gpu or not gpu.per_job or gpu.per_task or resources.max_nodes == 1:
        return {}
    each = gpu.per_node or (resources.tasks_per_node if resources.tasks_per_node > 1 else 0)
    each = each or next(n for n in range(max(1, min(most, gpu.per_job)), 0, -1) if gpu.per_job % n == 0)
    nodes = resources.min_nodes or max(1, gpu.per_job // each)
    if gpu.per_job % nodes or resources.min_nodes < resources.max_nodes:
        raise InputError(f"this launcher needs as many GPUs on every node; give one --nodes that divides {gpu.per_job}")
    spread: Changes = {} if resources.min_nodes else {"nodes": str(nodes)}
    if not gpu.per_node:
        spread["gpus-per-node"] = ":".join(filter(None, (gpu.type, str(gpu.per_job // nodes))))
    return spread


def _for_each_gpu(cluster: Cluster, resources: Resources, nodes: NodeSet, count: int) -> tuple[float, float]:
    """The CPUs and MiB for one GPU: within its share of every node that it could land on, and the site's ceilings."""
    gres = _gres_of(resources)
    models = [hardware for hardware in _hardware(cluster, nodes) if hardware.count(gres) >= count]
    # What is asked for a GPU is spread over its shards.
    parts = max((hardware.count(gres) / max(1, hardware.count("gpu")) for hardware in models), default=1) or 1
    vram = least_vram(kinds_on(cluster, resources, nodes)) * 1024
    fewest_cpus, _ = cluster.site.cpus_per_gpu
    ceilings = [PerGpuShare(fewest_cpus, max(_LEAST_MEMORY, vram)), *map(share_of, models)]
    for rule, _ in rules_on(cluster, nodes):
        ceilings.append(PerGpuShare(rule.cpus_per_gpu or UNLIMITED, rule.memory_per_gpu or UNLIMITED))
    return min(share.cpus for share in ceilings) / parts, min(share.memory for share in ceilings) / parts


def default_log(request: Request) -> str:
    """Slurm's own name for the job's log, without its ending."""
    return "slurm-%A_%a" if "array" in request else "slurm-%j"


def _required(cluster: Cluster, request: Request, nodes: NodeSet) -> Changes:
    """Values for the other options that the site's file requires."""
    log = default_log(request)
    fillers: dict[str, Callable[[], str]] = {
        "output": lambda: f"{log}.out",
        "error": lambda: f"{log}.err",
        "constraint": lambda: telling_features(cluster, nodes & _with_features(cluster), 0),
    }
    missing = [name for name in cluster.site.required if name not in request and name in options_of(request.tool)]
    return {name: fillers[name]() or None for name in missing if name in fillers}


@remembered
def _with_features(cluster: Cluster) -> NodeSet:
    return cluster.topology.named(node.name for node in cluster.nodes if node.features)
