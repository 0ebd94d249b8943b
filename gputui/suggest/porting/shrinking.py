"""A request that is too large for one place, cut down to fit there. Its GPUs stay."""

import re
from collections.abc import Iterator

from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.request import Request
from gputui.model.site import NodeRule
from gputui.suggest.defaults import Built
from gputui.suggest.porting.losses import cpus_of, ram_of
from gputui.suggest.resize import Changes, resized
from gputui.suggest.shape import shape_of
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.judge import array_index_too_high, judge
from gputui.verdict.result import Cause, Shortfall

_DISPENSABLE = ("gres-flags", "mincpus", "tmp", "sockets-per-node", "exclusive", "hint", "threads-per-core")
_MOST_STEPS, _MOST_WAYS = 6, 4
_ARRAY_RANGE = re.compile(r"(?P<first>\d+)-\d+(?P<step>:\d+)?(?P<throttle>%\d+)?")


def shrunk(cluster: Cluster, request: Request) -> Built:
    built, seen = Built(request, judge(cluster, request)), [request]
    for _ in range(_MOST_STEPS):
        if built.verdict.outcome != "never":
            break
        resources = parse_resources(built.request, cluster.config.release)
        ways = (way for cause in built.verdict.causes for way in _ways(built.request, resources, cause))
        edited = [smaller for way in ways if (smaller := built.request.edited(way)) not in seen][:_MOST_WAYS]
        if not edited:
            break
        seen += edited
        built = min((Built(smaller, judge(cluster, smaller)) for smaller in edited), key=_obstacles)
    return built


def within_rule(request: Request, resources: Resources, rule: NodeRule) -> Request:
    """The site's ceilings for each GPU, which Slurm does not enforce."""
    ceilings = (("cpu", cpus_of(resources), rule.cpus_per_gpu), ("mem", ram_of(resources), rule.memory_per_gpu))
    for resource, asked, each in ceilings:
        if each and asked > (allowed := each * shape_of(resources).gpus):
            way = next(resized(request, resources, Shortfall(resource, asked, allowed), waits=False), {})
            request = request.edited(way)
    return request


def _obstacles(built: Built) -> int:
    return len(built.verdict.causes) if built.verdict.outcome == "never" else 0


def _ways(request: Request, resources: Resources, cause: Cause) -> Iterator[Changes]:
    gpu = resources.gpu
    fixed = [*GPU_OPTIONS, "nodes"] if gpu else []
    if gpu and gpu.per_task:
        fixed += ["ntasks", "ntasks-per-node"]
    dispensable = [name for name in _DISPENSABLE if name in request]
    yield from (_without(name) for name in dispensable if name in cause.options[:1])
    if cause.code == Code.TOO_MANY_CPUS:  # these put some of a node's CPUs out of reach
        yield from (_without(name) for name in dispensable if name in ("gres-flags", "mincpus"))
    for shortfall in cause.shortfalls[:2]:
        if shortfall.resource == "submitted":
            yield from _shorter_array(request, cause, shortfall)
        elif shortfall.resource == "node" and not gpu and shortfall.allowed < shortfall.asked:
            tasks = max(1, resources.tasks * shortfall.allowed // shortfall.asked)
            yield {"nodes": str(max(1, shortfall.allowed)), "ntasks": str(tasks) if "ntasks" in request else None}
        else:
            ways = resized(request, resources, shortfall, waits=False)
            yield from (way for way in ways if way.keys().isdisjoint(fixed))
    yield from (_without(name) for name in dispensable if name in cause.options[1:])


def _without(option: str) -> Changes:
    return {option: None}


def _shorter_array(request: Request, cause: Cause, shortfall: Shortfall) -> Iterator[Changes]:
    """The first tasks keep their numbers, which the commands may count on."""
    if found := _ARRAY_RANGE.fullmatch(request.get("array") or ""):
        first, step = int(found["first"]), int((found["step"] or ":1")[1:])
        is_index = array_index_too_high.made(cause.message)
        last = shortfall.allowed - 1 if is_index else first + (shortfall.allowed - 1) * step
        if last >= first:
            yield {"array": f"{first}-{last}{found['step'] or ''}{found['throttle'] or ''}"}
