"""Cuts down a request that is too large: from "it takes this much, and that much is allowed" to smaller options."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from gputui.model.request import Request
from gputui.suggest.gpu_choice import Changes, gpu_item, with_gpu
from gputui.suggest.search import Candidate, Judge
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.syntax.quantities import write_size, write_time
from gputui.syntax.resources import Resources
from gputui.verdict.effective import ceiling
from gputui.verdict.result import Cause, Shortfall


class Cut(NamedTuple):
    """One way to meet a shortfall."""

    shortfall: Shortfall
    changes: Changes


def shrink(
    judge: Judge, request: Request, ways: Callable[[Candidate], Iterable[Changes]], *, steps: int, breadth: int = 1
) -> list[Candidate]:
    """Cuts a request down step by step, and returns it with each smaller form that it went through.

    `ways` gives the cuts that the caller allows, and none once it is content. Each step judges the first `breadth` of
    them, and goes on from the one that leaves the fewest obstacles.
    """
    trail, seen = [judge(request)], [request]
    for _ in range(steps):
        smaller = map(trail[-1].request.edited, ways(trail[-1]))
        untried = list(islice((one for one in smaller if one not in seen), breadth))
        if not untried:
            break
        seen += untried
        trail.append(min(map(judge, untried), key=obstacles_to))
    return trail


def obstacles_to(candidate: Candidate) -> int:
    """How many causes keep it from ever starting."""
    return len(candidate.verdict.causes) if candidate.verdict.outcome == "never" else 0


def cuts_for(candidate: Candidate, cause: Cause, most_shortfalls: int | None = None) -> Iterator[Cut]:
    """The ways to meet the shortfalls of one of the candidate's causes."""
    for shortfall in cause.shortfalls[:most_shortfalls]:
        for changes in resized(candidate.request, candidate.resources, shortfall, waits=cause.outcome == "waits"):
            yield Cut(shortfall, changes)


def resized(request: Request, resources: Resources, shortfall: Shortfall, *, waits: bool) -> Iterator[Changes]:
    """The ways to meet one shortfall. A job that `waits` is short of what is free just now, so it gets a margin."""
    resource, allowed = shortfall.resource, shortfall.allowed
    if allowed <= 0:
        return
    if resource == "time":
        yield from _time(resources, allowed, waits=waits)
    elif resource == "mem":
        yield from _memory(request, resources, shortfall)
    elif resource == "cpu":
        yield from _cpus(request, resources, shortfall)
    elif resource == "node":
        yield from _nodes(request, resources, shortfall)
    elif resource == "billing":
        yield from _cpus(request, resources, shortfall)
        yield from _gpus(request, resources, shortfall)
    elif resource.startswith("gres/"):
        yield from _gpus(request, resources, shortfall)
    elif resource == "submitted" and "array" in request:
        yield {"array": f"0-{allowed - 1}"}
    elif resource == "socket":
        yield {"sockets-per-node": str(allowed)}
    elif resource == "tmp":
        yield {"tmp": write_size(allowed)}


def _time(resources: Resources, allowed: int, *, waits: bool) -> Iterator[Changes]:
    step = 30 if allowed > 120 else 5
    minutes = (allowed - 2) // step * step if waits else allowed
    if minutes >= 10 or not waits:
        yield {"time": write_time(minutes), **({"time-min": None} if resources.min_minutes > minutes else {})}


def _scaled(value: int, shortfall: Shortfall) -> int:
    """The largest value that fits, where the job takes a whole multiple of it, perhaps rounded up."""
    if shortfall.allowed > shortfall.asked:  # a minimum
        return ceiling(value * shortfall.allowed, max(1, shortfall.asked))
    if shortfall.resource == "billing" or value > shortfall.asked:
        return value * shortfall.allowed // shortfall.asked
    return min(value - 1, shortfall.allowed // (shortfall.asked // value))


def _memory(request: Request, resources: Resources, shortfall: Shortfall) -> Iterator[Changes]:
    option = request.first_of(*MEMORY_OPTIONS) or "mem"
    memory, gpu = resources.memory, resources.gpu
    if shortfall.resource == "mem":
        mib = _scaled(memory.mib, shortfall) if memory and memory.mib else shortfall.allowed
    else:
        mib = memory.mib * shortfall.allowed // shortfall.asked if memory and memory.mib else 16384
    if mib >= 256:
        whole = mib > 4096 and shortfall.allowed < shortfall.asked
        yield {option: write_size(mib // 1024 * 1024 if whole else mib)}
    if option == "mem-per-gpu" and memory and gpu:  # some limits overlook this option
        gpus = gpu.per_node or gpu.per_job or gpu.per_task * (resources.tasks_per_node or resources.tasks)
        yield {option: None, "mem": write_size(memory.mib * max(1, gpus))}


def _cpus(request: Request, resources: Resources, shortfall: Shortfall) -> Iterator[Changes]:
    option = request.first_of(*CPU_OPTIONS)
    tasks = resources.tasks_per_node or resources.tasks or 1
    count = 0
    if option:
        count = _scaled(resources.cpus_per_task or resources.cpus_per_gpu or 1, shortfall)
    elif shortfall.asked > tasks or shortfall.allowed > shortfall.asked:
        count = min(shortfall.allowed // tasks, 8)
    if count >= 1:
        yield {option or "cpus-per-task": str(count)}
    elif tasks > 1 and (name := request.first_of(*TASK_OPTIONS)):
        if resources.cpus_per_task > 1 and not resources.max_nodes:  # so many small tasks may fit on several nodes
            yield {"cpus-per-task": "1"}
        yield {name: str(max(1, tasks * shortfall.allowed // max(1, shortfall.asked)))}
    if option == "cpus-per-gpu" and shortfall.allowed > shortfall.asked:  # a minimum may overlook this option
        yield {option: None, "cpus-per-task": str(max(resources.cpus_per_gpu, ceiling(shortfall.allowed, tasks)))}
    if shortfall.allowed < shortfall.asked:  # MaxMemPerCPU may be what raised them
        yield from _memory(request, resources, shortfall)


def _nodes(request: Request, resources: Resources, shortfall: Shortfall) -> Iterator[Changes]:
    changes: Changes = {"nodes": str(shortfall.allowed)}
    if "ntasks" in request and resources.tasks < shortfall.allowed:
        changes["ntasks"] = str(shortfall.allowed)
    if resources.gpu and 0 < resources.gpu.per_job < shortfall.allowed:
        changes |= with_gpu(request, count=shortfall.allowed).changes_from(request)
    yield changes


def _gpus(request: Request, resources: Resources, shortfall: Shortfall) -> Iterator[Changes]:
    asked = gpu_item(request)
    if not asked or not asked.item.count:
        return
    count = _scaled(asked.item.count, shortfall)
    if count >= 1:
        yield with_gpu(request, count=count).changes_from(request)
    elif asked.option == "gpus-per-task" and (name := request.first_of(*TASK_OPTIONS)):
        yield {name: str(max(1, shortfall.allowed // asked.item.count))}
    if resources.min_nodes > 1 and shortfall.allowed < shortfall.asked:
        yield {"nodes": str(max(1, resources.min_nodes * shortfall.allowed // shortfall.asked))}
