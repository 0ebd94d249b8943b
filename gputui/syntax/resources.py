"""What a request's options ask for, as numbers, and which of them Slurm refuses together."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from gputui.model import releases
from gputui.model.cluster import Memory
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.node import GPU_GRES, SHARED_GRES
from gputui.model.releases import NEWEST, Release
from gputui.model.request import Request, Tool
from gputui.syntax import hostlist, quantities
from gputui.syntax.constraint import ConstraintTerm, read_constraint
from gputui.syntax.gres import asked_gres, names_gpus
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.values import value_fault

_SCOPES = dict(zip(GPU_OPTIONS, ("per_node", "per_job", "per_node", "per_task", "per_socket")))
_MEMORY_PER: dict[str, Literal["node", "cpu", "gpu"]] = {"mem": "node", "mem-per-cpu": "cpu", "mem-per-gpu": "gpu"}
_RIVAL_GRES_FLAGS = (("enforce-binding", "disable-binding"), ("one-task-per-sharing", "multiple-tasks-per-sharing"))

_Conflict = tuple[str, tuple[str, ...]]  # the sentence, and the options at fault


class GresRequest(NamedTuple):
    """How much of one GRES a request asks for, and by which option."""

    name: str
    type: str | None
    option: str
    per_node: int = 0
    per_job: int = 0
    per_task: int = 0
    per_socket: int = 0

    @property
    def resource(self) -> str:
        return f"gres/{self.name}" + (f":{self.type}" if self.type else "")

    def divides_into_nodes(self, min_nodes: int, max_nodes: int) -> bool:
        """Whether the count for the job is that for each node times a number of nodes in this range."""
        nodes, left = divmod(self.per_job, self.per_node)
        return not left and min_nodes <= nodes <= (max_nodes or nodes)


class Resources(NamedTuple):
    """A request's options as numbers, before any cluster's defaults. 0 or None stands for what was left out."""

    partitions: tuple[str, ...]
    gres: tuple[GresRequest, ...]
    min_nodes: int
    max_nodes: int
    tasks: int
    tasks_per_node: int
    tasks_per_gpu: int
    tasks_per_core: int
    threads_per_core: int
    sockets_per_node: int
    cpus_per_task: int
    cpus_per_gpu: int
    min_cpus: int
    memory: Memory | None
    tmp_disk: int
    minutes: int
    min_minutes: int
    constraint: tuple[ConstraintTerm, ...]
    nodelist: tuple[str, ...]
    exclude: tuple[str, ...]
    exclusive: str | None
    array: quantities.ArrayExtent
    faults: tuple[Finding, ...]

    @property
    def gpu(self) -> GresRequest | None:
        """The GPUs or shares of one that it asks for first."""
        return next((gres for gres in self.gres if gres.name in GPU_GRES), None)


def parse_resources(request: Request, release: Release | None) -> Resources:
    """Reads a request's options into numbers, with a fault for each that Slurm refuses.

    Without a release, every value passes that some release takes, and counts follow the newest one's rules.
    """
    return _read(tuple(request.options.items()), request.tool, release)


@lru_cache(256)
def _read(options: tuple[tuple[str, str], ...], tool: Tool, known: Release | None) -> Resources:
    request, release = Request(dict(options)), known or NEWEST
    faults, valid = [], {}
    for name, value in request.options.items():
        if fault := value_fault(name, value, known, tool):
            faults.append(Finding(Code.INVALID_VALUE, fault, options=(name,), refused=True))
        else:
            valid[name] = value

    def number(name: str) -> int:
        return int(valid.get(name, 0))

    def nodes(name: str) -> tuple[str, ...]:
        """The nodes that an option lists. A path stands for none until its file has been read."""
        return () if "/" in valid.get(name, "") else hostlist.expand(valid.get(name, ""))

    def minutes(name: str) -> int:
        return quantities.slurm_time(valid[name]) if name in valid else 0

    memory = [Memory(quantities.slurm_size(valid[name]), per) for name, per in _MEMORY_PER.items() if name in valid]
    min_nodes, max_nodes = quantities.node_range(valid["nodes"]) if "nodes" in valid else quantities.NodeRange()
    per_task = tres_per_task(valid.get("tres-per-task", ""))
    hints = valid.get("hint", "").lower().split(",")
    resources = Resources(
        partitions=tuple(filter(None, valid.get("partition", "").split(","))),
        gres=_gres(per_task | valid),
        min_nodes=min_nodes,
        max_nodes=max_nodes,
        tasks=number("ntasks"),
        tasks_per_node=number("ntasks-per-node"),
        tasks_per_gpu=number("ntasks-per-gpu"),
        tasks_per_core=number("ntasks-per-core"),
        threads_per_core=number("threads-per-core") or int(bool({"nomultithread", "compute_bound"} & set(hints))),
        sockets_per_node=number("sockets-per-node"),
        cpus_per_task=number("cpus-per-task") or int(per_task.get("cpus-per-task", 0)),
        cpus_per_gpu=number("cpus-per-gpu"),
        min_cpus=number("mincpus"),
        memory=memory[0] if memory else None,
        tmp_disk=quantities.slurm_size(valid.get("tmp", "0")),
        minutes=minutes("time"),
        min_minutes=minutes("time-min"),
        constraint=read_constraint(valid["constraint"]) if valid.get("constraint") else (),
        nodelist=tuple(dict.fromkeys(nodes("nodelist"))),
        exclude=nodes("exclude"),
        exclusive=valid.get("exclusive"),
        array=quantities.array_extent(valid["array"]) if valid.get("array") else quantities.ArrayExtent(),
        faults=(),
    )
    resources = _with_implied_counts(resources, release)
    return resources._replace(faults=(*faults, *_conflicts(request, resources, known)))


def tres_per_task(text: str) -> dict[str, str]:
    """--tres-per-task, as the older options that say the same."""
    options = {}
    for item in text.replace("=", ":").split(","):
        for prefix, name in (("cpu:", "cpus-per-task"), ("gres/gpu:", "gpus-per-task")):
            if item.startswith(prefix) and not value_fault(name, item.removeprefix(prefix)):
                options[name] = item.removeprefix(prefix)
    return options


def _gres(options: dict[str, str]) -> tuple[GresRequest, ...]:
    found: dict[tuple[str, str | None], GresRequest] = {}
    for option in filter(options.get, reversed(GPU_OPTIONS)):  # --gres last: it overrides --gpus-per-node
        for item in asked_gres(options[option], "" if option == "gres" else "gpu:"):
            earlier = found.get((item.name, item.type), GresRequest(item.name, item.type, option))
            found[item.name, item.type] = earlier._replace(option=option, **{_SCOPES[option]: item.count})  # type: ignore[arg-type]
    return tuple(gres for gres in found.values() if gres.per_node or gres.per_job or gres.per_task or gres.per_socket)


def _with_implied_counts(resources: Resources, release: Release) -> Resources:
    """Fills in the counts of nodes, tasks and GPUs that follow from the others."""
    low, high = _implied_nodes(resources)
    gpu, tasks, per_node = resources.gpu, resources.tasks, resources.tasks_per_node
    spreads = gpu and gpu.per_job and not low and release in releases.GPUS_SPREAD_DESPITE_TASKS_PER_NODE
    if per_node and not tasks and low == high and not spreads:
        tasks = per_node * max(low, 1)
    if tasks and low and tasks < max(low, high):
        low, high = min(low, tasks), tasks
    gres = resources.gres
    if gpu:
        tasks = tasks or _tasks_for_the_gpus(resources, gpu, low, high, release)
        per_node = per_node or (gpu.per_node // gpu.per_task if gpu.per_task else 0)
    elif resources.tasks_per_gpu and tasks:
        gres += (GresRequest("gpu", None, "ntasks-per-gpu", per_job=max(1, tasks // resources.tasks_per_gpu)),)
    return resources._replace(min_nodes=low, max_nodes=high, tasks=tasks, tasks_per_node=per_node, gres=gres)


def _implied_nodes(resources: Resources) -> tuple[int, int]:
    """The range of nodes, narrowed by --nodelist, and by a count of GPUs for both the job and each node."""
    low, high, gpu = resources.min_nodes, resources.max_nodes, resources.gpu
    if not high or high >= len(resources.nodelist):
        low = max(low, len(resources.nodelist))
    if gpu and gpu.per_job and gpu.per_node and gpu.divides_into_nodes(low, high):
        low = high = gpu.per_job // gpu.per_node
    return low, high


def _tasks_for_the_gpus(resources: Resources, gpu: GresRequest, low: int, high: int, release: Release) -> int:
    """The tasks that follow from --ntasks-per-gpu or --gpus-per-task, on `low` to `high` nodes; 0 if none do."""
    gpus = gpu.per_job or gpu.per_node * max(low, 1)
    gpus_set_tasks = release in releases.TASKS_PER_GPU_ALWAYS_SETS_TASKS or not resources.cpus_per_task
    if resources.tasks_per_gpu and gpus and gpus_set_tasks:
        return resources.tasks_per_gpu * gpus
    if not gpu.per_task:
        return 0
    return gpu.per_job // gpu.per_task or (low if low == high and not resources.cpus_per_task else 0)


def _conflicts(request: Request, resources: Resources, release: Release | None) -> Iterator[Finding]:
    """Options that are each valid, and that Slurm refuses together. Without a release, that all of them refuse."""
    gpus = [gres for gres in resources.gres if gres.name == "gpu"]
    found = [
        *_cpu_and_memory_conflicts(request, resources),
        *_gres_conflicts(request, resources, gpus, release),
        *_time_and_node_conflicts(resources),
        *_tasks_per_gpu_conflicts(request, resources, gpus),
        *(conflict for gpu in gpus for conflict in _gpu_count_conflicts(gpu, resources)),
    ]
    for message, options in found:
        given = tuple(name for name in options if name in request)
        yield Finding(Code.CONFLICTING_OPTIONS, message, options=given, refused=True)


def _rivals(first: str, second: str) -> str:
    return f"only one of --{first} and --{second} is allowed"


def _cpu_and_memory_conflicts(request: Request, resources: Resources) -> Iterator[_Conflict]:
    memory = tuple(name for name in request.options if name in MEMORY_OPTIONS)
    if len(memory) > 1:
        yield f"only one of --{' and --'.join(memory)} is allowed. Each is system RAM; none is VRAM", memory[::-1]
    if resources.cpus_per_task and resources.cpus_per_gpu:
        yield _rivals("cpus-per-task", "cpus-per-gpu"), ("cpus-per-gpu", "cpus-per-task")


def _gres_conflicts(
    request: Request, resources: Resources, gpus: list[GresRequest], release: Release | None
) -> Iterator[_Conflict]:
    if "mem-per-gpu" in request and not gpus and not _has_unreadable_gpus(request):
        yield "--mem-per-gpu needs a GPU, and none is asked for", ("mem-per-gpu",)
    if len({gres.type is None for gres in gpus}) > 1:
        yield "GPUs are asked for both with a type and without one", GPU_OPTIONS[::-1]
    if gpus and any(gres.name in SHARED_GRES for gres in resources.gres):
        yield "a job takes whole GPUs or shares of one, not both", GPU_OPTIONS
    if release:
        yield from _gres_conflicts_of_release(request, resources, release)
    flags = set((request.get("gres-flags") or "").lower().split(","))
    for first, second in filter(flags.issuperset, _RIVAL_GRES_FLAGS):
        yield f"--gres-flags takes only one of {first} and {second}", ("gres-flags",)


def _gres_conflicts_of_release(request: Request, resources: Resources, release: Release) -> Iterator[_Conflict]:
    per_node_twice = "gpus-per-node" in request and names_gpus(request.get("gres") or "")
    if per_node_twice and release in releases.GRES_CLASHES_WITH_GPUS_PER_NODE:
        yield _rivals("gres=gpu", "gpus-per-node"), ("gpus-per-node", "gres")
    needs_gpu = resources.cpus_per_gpu and release in releases.TASKS_PER_GPU_ALWAYS_SETS_TASKS
    if needs_gpu and not (resources.gres or resources.tasks_per_gpu or _has_unreadable_gpus(request)):
        yield "--cpus-per-gpu needs a GPU, and none is asked for", ("cpus-per-gpu",)


def _has_unreadable_gpus(request: Request) -> bool:
    return any(value_fault(name, request.get(name) or "1") for name in GPU_OPTIONS)


def _time_and_node_conflicts(resources: Resources) -> Iterator[_Conflict]:
    if resources.min_minutes > resources.minutes > 0:
        yield "--time-min is longer than --time", ("time-min", "time")
    if set(resources.nodelist) & set(resources.exclude):
        yield "a node is both in --nodelist and in --exclude", ("exclude", "nodelist")
    tasks, nodes, per_node = resources.tasks, resources.max_nodes, resources.tasks_per_node
    if 0 < nodes * per_node < tasks:
        yield f"{tasks} tasks do not go into {nodes} x {per_node} per node", ("ntasks", "ntasks-per-node", "nodes")


def _tasks_per_gpu_conflicts(request: Request, resources: Resources, gpus: list[GresRequest]) -> Iterator[_Conflict]:
    if not resources.tasks_per_gpu:
        return
    for other in ("gpus-per-task", "gpus-per-socket", "ntasks-per-node"):
        if other in request:
            yield _rivals("ntasks-per-gpu", other), ("ntasks-per-gpu", other)
    if not gpus:
        yield "--ntasks-per-gpu needs --ntasks or a number of GPUs", ("ntasks-per-gpu",)


def _gpu_count_conflicts(gpu: GresRequest, resources: Resources) -> Iterator[_Conflict]:
    per_job, per_node, per_task, nodes = gpu.per_job, gpu.per_node, gpu.per_task, resources.min_nodes
    if per_task and not resources.tasks:
        yield "--gpus-per-task needs --ntasks or --gpus", ("gpus-per-task",)
    if gpu.per_socket and not resources.sockets_per_node:
        yield "--gpus-per-socket needs --sockets-per-node", (gpu.option,)
    if 0 < per_job < nodes:
        yield f"--gpus counts for the whole job, and {per_job} cannot spread over {nodes} nodes", ("gpus", "nodes")
    if per_job and per_node and not gpu.divides_into_nodes(nodes, resources.max_nodes):
        yield f"{per_job} GPUs in all do not match {per_node} on each node", ("gpus", "gres", "gpus-per-node")
    if per_task and per_job and per_job != per_task * resources.tasks:
        yield f"{per_job} GPUs in all do not match {per_task} for each task", ("gpus-per-task", "gpus")
    if per_task and per_node and per_node != per_task * resources.tasks_per_node:
        message = f"{per_node} GPUs on each node do not match {per_task} for each task"
        yield message, ("gpus-per-task", "gres", "gpus-per-node")
