"""The builder's rule: keep all that the user gave, and fill in the rest so that the job starts now and bills least."""

from bisect import insort
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.gpus.names import read_name
from gputui.model.choices import UserChoices
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Said
from gputui.model.request import Request, Tool
from gputui.suggest.filling import left_out, with_defaults
from gputui.suggest.gpu_choice import Suits, gpu_item, restrict_to_gpu, with_gpu
from gputui.suggest.partitions import (
    allowed_nodes,
    candidate_partitions,
    offered_partitions,
    usable_kinds,
    with_free_gpus,
)
from gputui.suggest.ranking import Rank, rank_of
from gputui.suggest.resize import Changes, resized
from gputui.suggest.whole_nodes import on_whole_nodes
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.access import account_and_qos_in, associations_in, likeliest_first, usable_account_qos_pairs
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.hidden_nodes import may_use_hidden
from gputui.verdict.judge import judge
from gputui.verdict.result import Cause, Verdict

_MOST_JUDGED = 12
_WHERE = ("clusters", "partition", "account", "qos", "nodes")
_ORDER = (*_WHERE, *TASK_OPTIONS, *GPU_OPTIONS, "constraint", "exclude", *CPU_OPTIONS, *MEMORY_OPTIONS, "time")
_LIMITS = (
    Code.JOB_LIMIT,
    Code.LIMIT_IN_USE,
    Code.TIME_LIMIT,
    Code.PARTITION_LIMIT,
)  # another account or QOS may lift them


class Built(NamedTuple):
    request: Request
    verdict: Verdict


class Ranked(NamedTuple):
    rank: Rank
    built: Built


def suits(choices: UserChoices) -> Suits:
    """Whether a kind of GPU is what the user chose. A card whose size is unsettled counts at its smallest."""
    return lambda kind: choices.kind in (None, kind.key) and kind.has_vram_for(choices)


def complete(cluster: Cluster, choices: UserChoices) -> Built:
    return ranked_requests(cluster, choices)[0].built


def ranked_requests(cluster: Cluster, choices: UserChoices) -> list[Ranked]:
    """Those that were tried, the best first."""
    given = choices.request.edited(dict.fromkeys(left_out(cluster, choices)))
    names_gpus = gpu_item(given) or any(name in given for name in GPU_OPTIONS if name != "gres")
    # Options that count for each GPU are at fault only until the default GPU is added.
    plain = given.edited({"cpus-per-gpu": None, "mem-per-gpu": None})
    adds_gpu = not (choices.as_written or names_gpus or parse_resources(plain, cluster.config.release).faults)
    if adds_gpu:
        given = with_gpu(given, spelling=cluster.site.gpu_option or _gpu_option_allowed(cluster))
    kinds = _kinds_to_try(cluster, choices, given)
    if not kinds:
        verdict = Verdict("never", (_too_little_vram(cluster, choices, given),))
        return [Ranked(rank_of(cluster, given, verdict), Built(given, verdict))]
    tried = _tried(cluster, choices, given, kinds)
    best = tried[0].rank
    causes = (cause for ranked in tried for cause in ranked.built.verdict.causes)
    # A limit may demand a type of GPU, or rule out the nodes that Slurm would pick for any.
    is_limited = best.never_starts and any(cause.code == Code.JOB_LIMIT for cause in causes)
    may_name_a_type = kinds == [None] and not choices.as_written and _asks_for_any_gpu(given)
    if may_name_a_type and (is_limited or best.misuses_whole_nodes or (adds_gpu and best.may_get_mig_slice)):
        whole = [kind for kind in _usable(cluster, given) if kind.is_whole and kind.type]
        typed = (ranked for ranked in _tried(cluster, choices, given, whole) if not ranked.rank.never_starts)
        tried = sorted([*tried, *typed], key=attrgetter("rank"))
    return [Ranked(rank, presented(cluster, choices, built)) for rank, built in tried]


def _asks_for_any_gpu(request: Request) -> bool:
    asked = gpu_item(request)
    return bool(asked and asked.item.name == "gpu" and asked.item.count and not asked.item.type)


def _gpu_option_allowed(cluster: Cluster) -> str | None:
    return next((name for name in GPU_OPTIONS[:3] if name not in cluster.site.forbidden), None)


def _tried(cluster: Cluster, choices: UserChoices, given: Request, kinds: Sequence[GpuKind | None]) -> list[Ranked]:
    tried: list[Ranked] = []
    for kind in kinds:
        for at, built in enumerate(_candidates(cluster, choices, given, kind)):
            insort(tried, Ranked(rank_of(cluster, built.request, built.verdict), built), key=attrgetter("rank"))
            starts = tried[0].built.verdict.outcome == "starts" and not tried[0].rank.may_be_closed
            if at >= 2 and len(tried) >= (_MOST_JUDGED // 3 if starts else _MOST_JUDGED):
                break
        best = tried[0].rank
        strays = best.leaves_default_partition and "partition" not in given
        is_cut = best.cuts_default_time and "time" not in given
        starves = best.starves_gpus and not choices.vram and not given.first_of(*CPU_OPTIONS)
        if starts and not (best.broken_site_rules or best.may_get_mig_slice or strays or is_cut or starves):
            break  # the smallest card that starts
    return tried


def presented(cluster: Cluster, choices: UserChoices, built: Built) -> Built:
    """A partition that is left out stays in the verdict, as where the site's plugin is expected to send the job."""
    request = built.request.edited(dict.fromkeys(left_out(cluster, choices)))
    return in_users_terms(choices, Built(request if choices.as_written else in_usual_order(request), built.verdict))


def in_users_terms(choices: UserChoices, built: Built) -> Built:
    causes = (_in_vram_terms(choices, cause) for cause in built.verdict.causes)
    return built._replace(verdict=built.verdict._replace(causes=tuple(causes))) if choices.vram else built


def in_usual_order(request: Request) -> Request:
    ordered = {name: request.options[name] for name in (*_ORDER, "job-name", *request.options) if name in request}
    return Request(ordered, request.program, request.tool)


def _usable(cluster: Cluster, given: Request) -> list[GpuKind]:
    return usable_kinds(cluster, parse_resources(given, cluster.config.release).partitions)


def _in_vram_terms(choices: UserChoices, cause: Cause) -> Cause:
    """The user named a size, and not the card that stands for it."""
    if cause.code != Code.NO_GPU_HERE or not choices.request.get("partition") or choices.kind:
        return cause
    return cause._replace(message=Said("for-this-vram", mib=choices.vram, cause=cause.message))


def _kinds_to_try(cluster: Cluster, choices: UserChoices, given: Request) -> Sequence[GpuKind | None]:
    """In turn; None leaves the choice to Slurm."""
    topology, asked = cluster.topology, gpu_item(given)
    type = asked.item.type if asked else None
    needs_type = cluster.site.typed_gpus and not type and not choices.as_written
    if topology.has_undeclared_gpus and asked and asked.item.count and not choices.as_written:
        card = read_name(type or "").card
        usable = [kind for kind in _usable(cluster, given) if not type or (card and kind.identity.card == card)]
        usable = list(filter(suits(choices), usable))
        return usable if usable or choices.vram else [None]
    if not (choices.kind or choices.vram or needs_type):
        return [None]
    suitable = list(filter(suits(choices), topology.kinds))
    if not choices.kind:
        suitable = [kind for kind in suitable if kind.gres == "gpu" and type in (None, kind.type)]
    resources = parse_resources(given, cluster.config.release)
    within = eligible_nodes(cluster, resources).nodes
    if resources.partitions:
        within &= topology.in_partition.get(resources.partitions[0]) or topology.everything
    usable = [kind for kind in _usable(cluster, given) if kind in suitable]
    kinds = [kind for kind in usable if kind.nodes & within] or usable or (suitable if choices.kind else [])
    if not kinds:
        return [] if choices.vram else [None]
    # Slices do not add up, so several GPUs mean whole ones.
    wants_whole = bool(asked and asked.item.count > 1) or not choices.vram
    return sorted(kinds, key=lambda kind: (wants_whole and not kind.is_whole, kind.identity.least_gb))


def _too_little_vram(cluster: Cluster, choices: UserChoices, given: Request) -> Cause:
    usable = [kind for kind in _usable(cluster, given) if kind.gres == "gpu"]
    chosen = [kind for kind in usable if kind.key == choices.kind]
    if not choices.kind and (asked := gpu_item(given)) and asked.item.type:
        chosen = [kind for kind in usable if kind.type == asked.item.type]
    largest = max(chosen or usable, key=lambda kind: kind.identity.least_gb, default=None)
    if largest is None or not largest.identity.sizes:
        return Cause("never", Code.VRAM_TOO_SMALL, Said("no-known-vram", mib=choices.vram))
    fact = Said("too-little-vram", kind=largest, mib=choices.vram, model_mib=choices.model_vram, is_chosen=bool(chosen))
    return Cause("never", Code.VRAM_TOO_SMALL, fact, GPU_OPTIONS if chosen else ())


def _candidates(cluster: Cluster, choices: UserChoices, given: Request, kind: GpuKind | None) -> Iterator[Built]:
    topology, typed = cluster.topology, with_gpu(given, kind.gres, kind.type) if kind else given
    resources = parse_resources(typed, cluster.config.release)
    nodes = kind.nodes if kind else topology.everything
    if resources.gpu and not kind:
        nodes = topology.having(resources.gpu.name, resources.gpu.type) or topology.having("gpu")
    nodes = nodes & allowed_nodes(cluster, resources) or nodes
    unfilled = left_out(cluster, choices)
    partitions: Sequence[Partition | None] = [None]
    if resources.partitions:
        partitions = [cluster.partitions.get(resources.partitions[0])]
    elif "partition" in unfilled and not cluster.config.submit_plugins:
        partitions = [partition for partition in cluster.partitions.values() if partition.is_default] or partitions
    elif kind or not choices.as_written:
        partitions = _partitions_to_try(cluster, given.tool, resources, nodes) or partitions

    for partition in partitions:
        request, within = typed, topology.everything
        if partition and not resources.partitions:
            request = typed.edited({"partition": partition.name or None})
        if partition and len(resources.partitions) < 2:
            within = topology.in_partition[partition.name]
        if kind and not kind.is_declared and partition:
            if not within & nodes:
                fact = Said("partition-lacks-gpus", partition=partition.name)
                yield Built(request, Verdict("never", (Cause("never", Code.NO_GPU_HERE, fact, ("partition",)),)))
                continue
            request = on_whole_nodes(cluster, request, partition, kind, suits(choices))
        elif kind:
            among = within if within & nodes else topology.everything
            request = restrict_to_gpu(cluster, request, kind, among, suits(choices))
        if choices.as_written:
            yield Built(request, judge(cluster, request))
            continue
        request = with_defaults(cluster, choices, request, partition, nodes & within)
        for account_and_qos in accounts_to_try(cluster, request, partition)[:8]:
            filled = request.edited(account_and_qos | dict.fromkeys(unfilled - {"partition"}))
            built = _adjusted(cluster, filled, {*given.options, *unfilled})
            yield built
            if not any(cause.code in _LIMITS for cause in built.verdict.causes):
                break


def _partitions_to_try(cluster: Cluster, tool: Tool, resources: Resources, nodes: NodeSet) -> list[Partition]:
    """Failing all else a closed one, whose verdict says why."""
    shown = candidate_partitions(cluster, nodes, with_free_gpus(cluster, resources), tool, resources.minutes)
    others = [partition for partition in offered_partitions(cluster) if partition not in shown]
    asleep = [partition for partition in others if may_use_hidden(cluster, resources, partition)]
    members = cluster.topology.in_partition
    unhidden = (other for other in cluster.partitions.values() if other.name not in cluster.site.hidden_partitions)
    return shown + asleep or [closed for closed in unhidden if members[closed.name] & nodes][:1]


def accounts_to_try(cluster: Cluster, request: Request, partition: Partition | None) -> list[Changes]:
    if partition is None:
        return [{}]
    names_account = len(associations_in(cluster, partition.name)) > 1 or "account" in cluster.site.required
    found: list[Changes] = []
    pairs = usable_account_qos_pairs(cluster, partition, request.get("account"), request.get("qos"))
    for account, qos in likeliest_first(cluster, request, partition, pairs):
        effective = account_and_qos_in(cluster, partition, account, qos)
        account = account or (effective.account if names_account else None)
        qos = qos or (effective.qos if "qos" in cluster.site.required else None)
        found.append({"account": account or None, "qos": qos or None})
    return found or [{}]


def _adjusted(cluster: Cluster, request: Request, settled: Collection[str]) -> Built:
    """A default gives way to a limit, and by up to a half to what is free just now."""
    best = built = Built(request, judge(cluster, request))
    for _ in range(3):
        resources, waits = parse_resources(request, cluster.config.release), built.verdict.outcome == "waits"
        smaller = [
            changes
            for cause in built.verdict.causes
            for shortfall in cause.shortfalls
            if shortfall.resource in ("cpu", "mem", "time", "billing")
            and (not waits or 2 * shortfall.allowed >= shortfall.asked)
            for changes in resized(request, resources, shortfall, waits=waits)
            if not any(name in settled or name in GPU_OPTIONS or name in TASK_OPTIONS for name in changes)
        ]
        if not smaller:
            break
        request = request.edited(smaller[0])
        built = Built(request, judge(cluster, request))
        best = built if built.verdict.prospect < best.verdict.prospect else best
    return best
