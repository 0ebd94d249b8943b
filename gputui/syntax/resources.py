"""A request's options, read into numbers."""

from functools import lru_cache
from typing import Literal

from gputui.model import releases
from gputui.model.cluster import Memory
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.releases import NEWEST, Release
from gputui.model.request import Request, Tool
from gputui.syntax import hostlist, quantities
from gputui.syntax.conflicts import conflicts
from gputui.syntax.constraint import read_constraint
from gputui.syntax.gres import asked_gres
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resource_types import GresRequest, Resources
from gputui.syntax.values import value_fault

__all__ = ["GresRequest", "Resources", "parse_resources", "tres_per_task"]

_SCOPES = dict(zip(GPU_OPTIONS, ("per_node", "per_job", "per_node", "per_task", "per_socket")))
_MEMORY_PER: dict[str, Literal["node", "cpu", "gpu"]] = {"mem": "node", "mem-per-cpu": "cpu", "mem-per-gpu": "gpu"}


def parse_resources(request: Request, release: Release | None) -> Resources:
    """Without a release, every value passes that some release takes, and counts follow the newest one's rules."""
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
        """A path stands for no nodes until its file has been read."""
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
    return resources._replace(faults=(*faults, *conflicts(request, resources, known)))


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
    """The counts of tasks and nodes that follow from the others."""
    low, high, tasks, per_node = resources.min_nodes, resources.max_nodes, resources.tasks, resources.tasks_per_node
    gres, gpu, per_gpu = resources.gres, resources.gpu, resources.tasks_per_gpu
    if not high or high >= len(resources.nodelist):
        low = max(low, len(resources.nodelist))
    if gpu and gpu.per_job and gpu.per_node and gpu.divides_into_nodes(low, high):
        low = high = gpu.per_job // gpu.per_node
    spreads = gpu and gpu.per_job and not low and release in releases.GPUS_SPREAD_DESPITE_TASKS_PER_NODE
    if per_node and not tasks and low == high and not spreads:
        tasks = per_node * max(low, 1)
    if tasks and low and tasks < max(low, high):
        low, high = min(low, tasks), tasks
    gpus_set_tasks = release in releases.TASKS_PER_GPU_ALWAYS_SETS_TASKS or not resources.cpus_per_task
    if per_gpu and not gpu and tasks:
        gres = (*gres, GresRequest("gpu", None, "ntasks-per-gpu", per_job=max(1, tasks // per_gpu)))
    elif per_gpu and gpu and not tasks and gpus_set_tasks:
        tasks = per_gpu * (gpu.per_job or gpu.per_node * max(low, 1))
    if gpu and gpu.per_task and not tasks:
        tasks = gpu.per_job // gpu.per_task or (low if low == high and not resources.cpus_per_task else 0)
    if gpu and gpu.per_task and gpu.per_node:
        per_node = per_node or gpu.per_node // gpu.per_task
    return resources._replace(min_nodes=low, max_nodes=high, tasks=tasks, tasks_per_node=per_node, gres=gres)
