"""Options that are each valid, and that Slurm refuses together."""

from collections.abc import Iterator

from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said
from gputui.model.node import SHARED_GRES
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.syntax.gres import names_gpus
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resource_types import GresRequest, Resources
from gputui.syntax.values import value_fault

_RIVAL_GRES_FLAGS = (("enforce-binding", "disable-binding"), ("one-task-per-sharing", "multiple-tasks-per-sharing"))


def conflicts(request: Request, resources: Resources, release: Release | None) -> Iterator[Finding]:
    """Without a release, only those that every release has."""
    for finding in _of_options(request, resources, release):
        yield finding._replace(options=tuple(name for name in finding.options if name in request))


def _conflict(fact: Message, *options: str) -> Finding:
    return Finding(Code.CONFLICTING_OPTIONS, fact, options=options, refused=True)


def _of_options(request: Request, resources: Resources, release: Release | None) -> Iterator[Finding]:
    memory = tuple(name for name in request.options if name in MEMORY_OPTIONS)
    gpus = [gres for gres in resources.gres if gres.name == "gpu"]
    gpus_unread = any(value_fault(name, request.get(name) or "1") for name in GPU_OPTIONS)
    if len(memory) > 1:
        yield _conflict(Said("rival-memory-options", options=memory), *reversed(memory))
    if resources.cpus_per_task and resources.cpus_per_gpu:
        fact = Said("rival-options", first="cpus-per-task", second="cpus-per-gpu")
        yield _conflict(fact, "cpus-per-gpu", "cpus-per-task")
    if "mem-per-gpu" in request and not gpus and not gpus_unread:
        yield _conflict(Said("option-needs-gpu", option="mem-per-gpu"), "mem-per-gpu")
    if len({gres.type is None for gres in gpus}) > 1:
        yield _conflict(Said("gpus-typed-and-untyped"), *reversed(GPU_OPTIONS))
    if gpus and any(gres.name in SHARED_GRES for gres in resources.gres):
        yield _conflict(Said("gpus-whole-and-shared"), *GPU_OPTIONS)
    per_node_twice = "gpus-per-node" in request and names_gpus(request.get("gres") or "")
    if per_node_twice and release and release in releases.GRES_CLASHES_WITH_GPUS_PER_NODE:
        yield _conflict(Said("rival-options", first="gres=gpu", second="gpus-per-node"), "gpus-per-node", "gres")
    lacks_gres = not (resources.gres or resources.tasks_per_gpu or gpus_unread)
    if resources.cpus_per_gpu and lacks_gres and release and release in releases.TASKS_PER_GPU_ALWAYS_SETS_TASKS:
        yield _conflict(Said("option-needs-gpu", option="cpus-per-gpu"), "cpus-per-gpu")
    flags = set((request.get("gres-flags") or "").lower().split(","))
    for rivals in filter(flags.issuperset, _RIVAL_GRES_FLAGS):
        yield _conflict(Said("rival-gres-flags", flags=rivals), "gres-flags")
    if resources.min_minutes > resources.minutes > 0:
        yield _conflict(Said("time-min-over-time"), "time-min", "time")
    if set(resources.nodelist) & set(resources.exclude):
        yield _conflict(Said("node-listed-and-excluded"), "exclude", "nodelist")
    tasks, nodes, per_node = resources.tasks, resources.max_nodes, resources.tasks_per_node
    if 0 < nodes * per_node < tasks:
        fact = Said("tasks-outnumber-places", tasks=tasks, nodes=nodes, per_node=per_node)
        yield _conflict(fact, "ntasks", "ntasks-per-node", "nodes")
    if resources.tasks_per_gpu:
        for other in ("gpus-per-task", "gpus-per-socket", "ntasks-per-node"):
            if other in request:
                yield _conflict(Said("rival-options", first="ntasks-per-gpu", second=other), "ntasks-per-gpu", other)
        if not gpus:
            yield _conflict(Said("tasks-per-gpu-needs-count"), "ntasks-per-gpu")
    for gpu in gpus:
        yield from _of_gpu_counts(gpu, resources)


def _of_gpu_counts(gpu: GresRequest, resources: Resources) -> Iterator[Finding]:
    if gpu.per_task and not resources.tasks:
        yield _conflict(Said("gpus-per-task-needs-count"), "gpus-per-task")
    if gpu.per_socket and not resources.sockets_per_node:
        yield _conflict(Said("gpus-per-socket-needs-sockets"), gpu.option)
    if 0 < gpu.per_job < resources.min_nodes:
        yield _conflict(Said("job-gpus-under-nodes", gpus=gpu.per_job, nodes=resources.min_nodes), "gpus", "nodes")
    if gpu.per_job and gpu.per_node and not gpu.divides_into_nodes(resources.min_nodes, resources.max_nodes):
        fact = Said("job-gpus-against-node", per_job=gpu.per_job, per_node=gpu.per_node)
        yield _conflict(fact, "gpus", "gres", "gpus-per-node")
    if gpu.per_task and gpu.per_job and gpu.per_job != gpu.per_task * resources.tasks:
        fact = Said("job-gpus-against-task", per_job=gpu.per_job, per_task=gpu.per_task)
        yield _conflict(fact, "gpus-per-task", "gpus")
    if gpu.per_task and gpu.per_node and gpu.per_node != gpu.per_task * resources.tasks_per_node:
        fact = Said("node-gpus-against-task", per_node=gpu.per_node, per_task=gpu.per_task)
        yield _conflict(fact, "gpus-per-task", "gres", "gpus-per-node")
