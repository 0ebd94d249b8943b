"""What to ask for next time: more of what a job died for lack of, or less of what it left unused."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.jobs.diagnosis import Diagnosis
from gputui.jobs.log_values import Values
from gputui.model.choices import UserChoices
from gputui.model.findings import Message, Said
from gputui.model.job_record import JobRecord
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.suggest.defaults import complete
from gputui.suggest.fixes import fixes_for
from gputui.suggest.gpu_choice import Suits, gpu_item, on_any_of, restrict_to_gpu, with_gpu
from gputui.suggest.partitions import reachable, usable_kinds
from gputui.syntax import hostlist
from gputui.syntax.quantities import write_size, write_time
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.judge import judge
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Verdict

HEADROOM = 1.25
_NODE_AT_FAULT = ("bad-gpu", "gpu-busy", "node-failed", "driver-mismatch")
_OLDEST_IN_NEW_BUILDS = 7.0  # compute capability
_FIRST_WITH_BFLOAT16 = 8.0
_OFTEN_TOO_NEW = 8.9  # builds that are some years old end before this capability
_MOST_CARDS_TRIED = 6  # once there is one to wait for
_MOST_TIMES_TRIED = 3


class Failure(NamedTuple):
    job: JobRecord
    diagnosis: Diagnosis


class NextRequest(NamedTuple):
    request: Request
    verdict: Verdict
    moves: bool = False  # to other cards, or to another partition
    bad_nodes: tuple[str, ...] = ()
    unmet: tuple[Message, ...] = ()  # what the cause demands, and cannot be had


def kinds_used(cluster: Cluster, usage: Usage) -> list[GpuKind]:
    """Several, where the job's nodes have several and the request named none."""
    return kinds_on(cluster, _resources(cluster, usage.request), cluster.topology.named(usage.nodes))


def _resources(cluster: Cluster, request: Request) -> Resources:
    return parse_resources(request, cluster.config.version)


def after_success(cluster: Cluster, usage: Usage) -> NextRequest:
    nodes, resources = max(1, len(usage.nodes)), _resources(cluster, usage.request)
    changes: dict[str, str | None] = {}
    if usage.peak_memory is not None:
        fullest = usage.peak_node_memory or usage.peak_memory / nodes
        needed = _whole_gib(max(2048, fullest * HEADROOM))
        # What it had was enough. Slurm's figure may count the file cache, and shared pages once for each process.
        if not usage.memory or needed < usage.memory / nodes:
            changes["mem"] = write_size(needed)
    if (cpu := usage.cpu_efficiency) is not None:
        tasks = resources.tasks or nodes * (resources.tasks_per_node or 1)
        needed = max(math.ceil(cpu * usage.cpus * HEADROOM), 2 * usage.gpus, 1)
        changes["cpus-per-task"] = str(max(1, math.ceil(min(usage.cpus, needed) / tasks)))
    if usage.state == "COMPLETED" and usage.runs == 1:  # a run that resumes another tells nothing of the time needed
        quarter_hours = max(1, math.ceil(usage.seconds / 60 * 1.5 / 15))
        changes["time"] = write_time(min(usage.limit_minutes or 2**30, quarter_hours * 15))
    request, verdict = _on_the_same_card(cluster, usage, usage.request.edited(changes))
    if verdict.outcome == "never" and (fixes := fixes_for(cluster, request, verdict)):
        return NextRequest(fixes[0].request, fixes[0].verdict, _moves(request, fixes[0].request))
    return NextRequest(request, verdict)


def _on_the_same_card(cluster: Cluster, usage: Usage, request: Request) -> tuple[Request, Verdict]:
    kinds = kinds_used(cluster, usage)
    if not gpu_item(request):
        return complete(cluster, UserChoices(request, as_written=True))
    same = kinds[0].key if len(kinds) == 1 and "constraint" not in request else None
    return complete(cluster, UserChoices(request, same))


def after_failure(
    cluster: Cluster, usage: Usage, failures: Sequence[Failure], unasked: Collection[str] = ()
) -> NextRequest:
    """`failures` are the job's, or those of an array's tasks, whose demands add up. `unasked` options were defaults."""
    causes = {failure.diagnosis.cause for failure in failures}
    request, used = usage.request, kinds_used(cluster, usage)
    had_a_share = any(kind.gres != "gpu" for kind in used)
    if had_a_share:
        used = kinds_used(cluster, replace(usage, request=with_gpu(request, "gpu")))
    search = _CardSearch(cluster, used, unasked, usage.seconds)
    unmet: list[Message] = []
    if bad_nodes := [node for failure in failures for node in _bad_nodes(cluster, failure)]:
        excluded = (*_resources(cluster, request).exclude, *bad_nodes)
        request = request.edited({"exclude": hostlist.compress(dict.fromkeys(excluded))})
    elif any(failure.diagnosis.remedy in _NODE_AT_FAULT for failure in failures):
        unmet.append(Said("bad-node-unknown", nodes=hostlist.compress(usage.nodes)))

    demands = [demand for failure in failures if (demand := _card_demanded(failure.diagnosis, used, had_a_share))]
    if "no-gpu-visible" in causes and not gpu_item(request):
        request = with_gpu(request, spelling=cluster.site.gpu_option)
        demands.append(lambda kind: kind.is_whole)
    moved = search.best(request, lambda kind: all(demand(kind) for demand in demands)) if demands else None
    if demands and not moved:
        unmet.append(Said("no-larger-card") if "gpu-out-of-memory" in causes else Said("no-suitable-card"))
    found = moved or NextRequest(*_on_the_same_card(cluster, usage, request))

    def suits(kind: GpuKind) -> bool:
        return kind.identity.least_gb >= _least_gb(used) and (not moved or all(demand(kind) for demand in demands))

    if found.verdict.outcome == "never":
        found = search.best(request, suits, may_cut_time=False) or found
    if causes & {"out-of-memory", "shared-memory"} and usage.memory:
        had = usage.memory // max(1, len(usage.nodes))
        larger = _with_more(cluster, found, suits, "mem", lambda mib: write_size(_whole_gib(mib)), had)
        found = larger or found
        if not larger:
            unmet.append(Said("no-more-ram", memory=had))
    if "time-limit" in causes and usage.limit_minutes:
        longer = _with_more(cluster, found, suits, "time", write_time, usage.limit_minutes)
        found = longer or found
        if not longer:
            unmet.append(Said("no-more-time", limit=usage.limit_minutes))
    minutes = _resources(cluster, found.request).minutes
    if 0 < minutes < (usage.limit_minutes or 0):
        unmet.append(Said("less-time-there", minutes=minutes, limit=usage.limit_minutes))
    return found._replace(bad_nodes=tuple(bad_nodes), unmet=tuple(unmet))


def _bad_nodes(cluster: Cluster, failure: Failure) -> Sequence[str]:
    job, diagnosis = failure
    if diagnosis.remedy not in _NODE_AT_FAULT:
        return ()
    if diagnosis.values.node:
        return [diagnosis.values.node]
    return [node.name for node in cluster.nodes if node.name in job.nodes and not node.accepts_jobs]


def _capability(kind: GpuKind) -> float | None:
    """NVIDIA's; AMD's cards have names in its place."""
    compute = kind.identity.card.compute if kind.identity.card else ""
    return float(compute) if compute[:1].isdecimal() else None


def _is_amd(kind: GpuKind) -> bool:
    return bool(kind.identity.card and kind.identity.card.compute.startswith("gfx"))


def _has_bfloat16(kind: GpuKind) -> bool | None:
    return kind.identity.card.bf16 if kind.identity.card else None


def _least_gb(kinds: Sequence[GpuKind]) -> int:
    return min((kind.identity.least_gb for kind in kinds), default=0)


def _card_demanded(diagnosis: Diagnosis, used: Sequence[GpuKind], had_a_share: bool) -> Suits | None:
    if diagnosis.cause == "gpu-out-of-memory" and had_a_share:  # others use the rest of the card
        larger = _larger_card(diagnosis.values, used)
        return lambda kind: kind in used or larger(kind)
    if diagnosis.cause == "gpu-out-of-memory" and diagnosis.remedy != "vram-in-use":
        return _larger_card(diagnosis.values, used)
    return _card_of_another_age(diagnosis, used) if diagnosis.cause == "gpu-too-old-or-new" else None


def _larger_card(values: Values, used: Sequence[GpuKind]) -> Suits:
    """Of the same maker and with bfloat16 as before, or the larger card is the next cause of death."""
    had, wanted = _vram_had(values, used), (values.wanted_mib or 0) / 1024
    makers = {_is_amd(kind) for kind in used} or {False}
    had_bfloat16 = bool(used) and all(map(_has_bfloat16, used))

    def suits(kind: GpuKind) -> bool:
        if not had or _is_amd(kind) not in makers or (had_bfloat16 and _has_bfloat16(kind) is False):
            return False
        return kind.identity.least_gb > max(had, wanted)

    return suits


def _card_of_another_age(diagnosis: Diagnosis, used: Sequence[GpuKind]) -> Suits:
    values = diagnosis.values
    had = values.card_capability or max(filter(None, map(_capability, used)), default=None)
    lowest, highest = values.lowest_capability, values.highest_capability
    if diagnosis.remedy == "no-bfloat16":
        lowest = _FIRST_WITH_BFLOAT16
    if had and not (lowest or highest):
        if diagnosis.remedy == "build-lacks-card" and had >= _OFTEN_TOO_NEW:
            lowest, highest = _OLDEST_IN_NEW_BUILDS, _OFTEN_TOO_NEW - 0.1
        else:
            lowest = max(_FIRST_WITH_BFLOAT16, math.floor(had) + 1)

    def suits(kind: GpuKind) -> bool:
        capability = _capability(kind)
        if not capability or not (lowest or highest) or capability == had:
            return False
        return (lowest or 0) <= capability <= (highest or math.inf)

    return suits


def _vram_had(values: Values, used: Sequence[GpuKind]) -> float:
    """In GB as sold, or 0 where nothing tells. The log's figure picks among the sizes that the node may have."""
    sizes = [size for kind in used for size in kind.identity.sizes]
    if not values.card_mib:
        return max(sizes, default=0)
    reported = values.card_mib / 1024
    return min((size for size in sizes if size >= reported), default=max(sizes, default=reported * 1.08))


class _CardSearch(NamedTuple):
    cluster: Cluster
    used: Sequence[GpuKind]
    unasked: Collection[str]
    seconds: int  # that the job ran

    def best(self, request: Request, suits: Suits, *, may_cut_time: bool = True) -> NextRequest | None:
        """With all that the job had; or else without what it had by default; or else with as much time as there is."""
        if not (asked := gpu_item(request)):
            return None
        count = asked.item.count if asked.item.name == "gpu" else 1
        request = with_gpu(request, "gpu", None, count).edited({"constraint": None, "nodelist": None})
        limits: set[int] = set()
        if found := self._smallest(request, suits, limits):
            return found
        plain = request.edited(dict.fromkeys(self.unasked))
        if self.unasked and (found := self._smallest(plain, suits, limits)):
            return found
        long_enough = [limit for limit in limits if may_cut_time and limit * 60 > self.seconds]
        for minutes in sorted(long_enough, reverse=True)[:_MOST_TIMES_TRIED]:
            for start in (request, plain):
                if found := self._smallest(start.edited({"time": write_time(minutes)}), suits, set()):
                    return found
        return None

    def _smallest(self, request: Request, suits: Suits, limits: set[int]) -> NextRequest | None:
        """That starts now, though waiting is better than a step down. `limits` gathers the time limits in the way."""
        waiting = None
        for at, (choices, is_a_step_down) in enumerate(self._cards(request, suits)):
            if waiting and (is_a_step_down or at >= _MOST_CARDS_TRIED):
                break
            for found in self._placed(choices):
                if found.verdict.outcome == "starts":
                    return found
                if found.verdict.outcome != "never":
                    waiting = waiting or found
                shortfalls = (shortfall for cause in found.verdict.causes for shortfall in cause.shortfalls)
                limits.update(shortfall.allowed for shortfall in shortfalls if shortfall.resource == "time")
        return waiting

    def _cards(self, request: Request, suits: Suits) -> Iterator[tuple[UserChoices, bool]]:
        """With whether each is a step down. A job on several nodes may need those of several kinds."""
        cluster = self.cluster
        kinds = [kind for kind in usable_kinds(cluster) if kind.gres == "gpu" and suits(kind)]
        kinds.sort(key=lambda kind: kind.identity.least_gb)
        good = [kind for kind in kinds if not _is_a_step_down(kind, self.used)]
        yield from ((UserChoices(request, kind.key), False) for kind in good)
        if _resources(cluster, request).min_nodes > 1 and len(good) > 1:
            for kind in {kind.type: kind for kind in good if kind.type}.values():
                yield UserChoices(restrict_to_gpu(cluster, request, kind, reachable(cluster), suits)), False
            if mixed := on_any_of(cluster, request, reachable(cluster), good.__contains__):
                yield UserChoices(mixed), False
        yield from ((UserChoices(request, kind.key), True) for kind in kinds if kind not in good)

    def _placed(self, choices: UserChoices) -> Iterator[NextRequest]:
        """Giving up no more than it must of where the job was."""
        request, left_out = choices.request, [name for name in self.unasked if name not in choices.request]
        for given_up in ("", "partition", "qos", "reservation"):
            if given_up and given_up not in request:
                continue
            request = request.edited({given_up: None})
            built, verdict = complete(self.cluster, UserChoices(request, choices.kind))
            if left_out:  # Slurm's defaults apply again, and not the builder's
                built = built.edited(dict.fromkeys(left_out))
                verdict = judge(self.cluster, built)
            yield NextRequest(built, verdict, moves=True)


def _is_a_step_down(kind: GpuKind, used: Sequence[GpuKind]) -> bool:
    """A slice, less VRAM than before, or a card that is too old for today's builds."""
    is_too_old = (_capability(kind) or math.inf) < _OLDEST_IN_NEW_BUILDS
    return not kind.is_whole or kind.identity.least_gb < _least_gb(used) or is_too_old


def _with_more(
    cluster: Cluster, found: NextRequest, suits: Suits, option: str, write: Callable[[int], str], had: int
) -> NextRequest | None:
    """Twice as much or else, here or elsewhere, as much as is allowed."""
    request = found.request.edited({option: write(2 * had)})
    verdict = judge(cluster, request)
    if verdict.outcome != "never":
        return found._replace(request=request, verdict=verdict)
    fixes = [fix for fix in fixes_for(cluster, request, verdict, suits) if _same_shape(cluster, request, fix.request)]
    fixes.sort(key=lambda fix: _moves(request, fix.request))
    for fix in fixes:
        resources = _resources(cluster, fix.request)
        memory = resources.memory.mib if resources.memory else 0
        if fix.verdict.outcome != "never" and (resources.minutes if option == "time" else memory) > had:
            return NextRequest(fix.request, fix.verdict, found.moves or _moves(request, fix.request))
    return None


def _same_shape(cluster: Cluster, request: Request, other: Request) -> bool:
    """A script is written for its numbers of nodes, tasks and GPUs."""

    def shape(options: Request) -> tuple[int, int, int]:
        resources, asked = _resources(cluster, options), gpu_item(options)
        return resources.min_nodes, resources.tasks_per_node, asked.item.count if asked else 0

    return shape(request) == shape(other)


def _moves(request: Request, other: Request) -> bool:
    return not other.changes_from(request).keys() <= {"mem", "time", "cpus-per-task"}


def _whole_gib(mib: float) -> int:
    return math.ceil(mib / 1024) * 1024
