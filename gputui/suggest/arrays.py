"""How long all of an array's tasks take on the nodes that a request can use."""

import heapq
from collections.abc import Iterator, Sequence

from gputui.cluster.nodeset import positions
from gputui.cluster.state import Cluster, remembered
from gputui.gpus.kinds import GpuKind
from gputui.lint.guidance import are_alike
from gputui.lint.request_rules import asks_for_no_gpu
from gputui.model.base import UNLIMITED
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.syntax.resources import GresRequest
from gputui.verdict.layout import kinds_on
from gputui.verdict.limits import jobs_allowed
from gputui.verdict.result import Verdict

_ROUNDS_PLAYED = 20  # beyond these, all places are taken to be in use


def needs_one_kind(choices: UserChoices) -> bool:
    """Whether it is a sweep whose card is the builder's to choose. On unlike cards its results would not compare."""
    if not (choices.script_options and choices.script_options.sweeps) or choices.kind:
        return False
    return not (choices.request.first_of("constraint", "nodelist") or asks_for_no_gpu(choices.request))


def is_one_kind(kinds: Sequence[GpuKind]) -> bool:
    """Whether they are known to be alike. GPUs that nothing names may be of any kind."""
    return are_alike(kinds) and all(kind.type or kind.identity.card for kind in kinds)


def kinds_for(cluster: Cluster, verdict: Verdict) -> list[GpuKind]:
    return kinds_on(cluster, verdict.resources, verdict.capable) if verdict.resources else []


def rounds_of(cluster: Cluster, request: Request, verdict: Verdict) -> int:
    """Roughly how many time limits pass from the start of an array's first task to the end of its last."""
    resources = verdict.resources
    if not resources or resources.array.tasks < 2 or not resources.gpu or not 0 < verdict.minutes < UNLIMITED:
        return 1
    tasks, at_once = resources.array.tasks, (request.get("array") or "").partition("%")[2]
    throttle = int(at_once[:9]) if at_once.isdecimal() else 0
    allowed = int(max(1, min(throttle or tasks, tasks, jobs_allowed(cluster, verdict))))
    places = sorted(_places(cluster, verdict, resources.gpu))[:: verdict.totals.get("node", 1)][:allowed] or [0]
    first, played = places[0], min(tasks, _ROUNDS_PLAYED * len(places))
    for _ in range(played):
        heapq.heapreplace(places, last := places[0] + verdict.minutes)
    return round((last - first) / verdict.minutes + (tasks - played) / len(places))


def _places(cluster: Cluster, verdict: Verdict, gpu: GresRequest) -> Iterator[float]:
    """For each place on a node that a task could take, the minutes until it is free."""
    ends, seen = _ends_by_node(cluster, gpu.name), 0
    for fit in verdict.fits:
        given, hardware = fit.allocation, fit.hardware
        each = max(1, sum(gres.number for gres in given.gres if gres.name == gpu.name))

        def room(gpus: int, cpus: int, mib: int, needs: tuple[int, ...] = (each, given.cpus, given.memory)) -> int:
            return min(has // need for has, need in zip((gpus, cpus, mib), needs) if need)

        total = room(hardware.count(gpu.name, gpu.type), hardware.cpus, hardware.memory)
        for at in positions(fit.nodes & ~seen):
            node = cluster.nodes[at]
            free = room(node.free(gpu.name, gpu.type) or 0, node.free_cpus, node.free_memory) * (fit.free_now >> at & 1)
            yield from [0] * free
            if node.accepts_jobs:  # other people's jobs are taken to win every second place that comes free
                yield from ends.get(node.name, [])[each - 1 :: each][: total - free][::2]
        seen |= fit.nodes


@remembered
def _ends_by_node(cluster: Cluster, gres: str) -> dict[str, list[float]]:
    """The minutes until each of a node's GPUs that is in use comes free, at the latest."""
    ends: dict[str, list[float]] = {}
    for job in cluster.occupancy.running:
        if job.end and job.nodes and (each := job.amount(f"gres/{gres}") // len(job.nodes)):
            for name in job.nodes:
                ends.setdefault(name, []).extend([max(0, job.end - cluster.now) / 60] * each)
    return {name: sorted(minutes) for name, minutes in ends.items()}
