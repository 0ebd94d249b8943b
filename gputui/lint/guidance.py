"""Advice on a request that can run: CPUs for each GPU, VRAM against RAM, cost. It never blocks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.gpus.vram import vram_lesson
from gputui.model.base import UNLIMITED
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import count, listed, size
from gputui.model.node import Hardware
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import Resources
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Fit, Verdict

_DEAR = 100  # GPU-hours
_WAYS_TO_SHARE = {
    "shard": "--gres=shard:N shares a GPU with other jobs and isolates nothing, not even VRAM",
    "mps": "--gres=mps:N caps your share of a GPU's compute, but not its VRAM",
    "mig": "a MIG slice has VRAM and compute of its own",
}


class PerGpuShare(NamedTuple):
    """A node's CPUs and RAM, divided by its GPUs."""

    cpus: int
    memory: int


class Cost(NamedTuple):
    """The most that a job can cost."""

    gpu_hours: float  # of all of an array's tasks and all their runs, rounded up to a tenth
    billing_per_hour: int  # of each
    array_tasks: int


def share_of(hardware: Hardware, gres: str = "gpu") -> PerGpuShare:
    count = max(1, hardware.count(gres))
    cores = hardware.cpus // count // hardware.threads
    return PerGpuShare(max(1, cores * hardware.threads or hardware.cpus // count), hardware.memory // count)


def likeliest(verdict: Verdict) -> Fit | None:
    """The kind of node that the job most likely gets: one that is free now, if there is one."""
    own = [fit for fit in verdict.fits if fit.partition == verdict.partition]
    return next((fit for fit in own if fit.free_now), own[0] if own else None)


def is_same_card(kind: GpuKind, other: GpuKind) -> bool:
    """Whether two kinds of GPU have the same model and VRAM, whatever Slurm calls them."""
    return (kind.identity.model, kind.identity.sizes) == (other.identity.model, other.identity.sizes)


def are_alike(kinds: Sequence[GpuKind]) -> bool:
    """Where the card is unknown, its type tells."""
    return len({(kind.identity.model or kind.type, kind.identity.sizes) for kind in kinds}) < 2


def unlike_cards(kinds: Iterable[GpuKind]) -> str:
    cards = listed(kind.label for kind in kinds)
    return f"the nodes could have unlike cards: {cards}. The slowest sets the pace; name a type or a --constraint"


def gpus_come_with_node(kinds: Iterable[GpuKind]) -> str:
    cards = listed((kind.name for kind in kinds if kind.identity.card), "or") or "some"
    return (
        "Slurm is told of no GPUs here. By the names of its partitions and features, "
        f"a node has {cards} GPUs; how many is unknown"
    )


def guidance(cluster: Cluster, resources: Resources, verdict: Verdict, runs: int = 1) -> Iterator[Finding]:
    fit = likeliest(verdict)
    if not fit:
        return
    yield from _more_than_asked(resources, fit)
    kinds = tuple(kinds_on(cluster, resources, verdict.capable))
    if fit.allocation.gpus:
        yield from _balance(cluster, fit, kinds, min(share_of(other.hardware).cpus for other in verdict.fits))
    if kinds and cluster.topology.has_undeclared_gpus:
        yield Finding(Code.UNDECLARED_GPUS, gpus_come_with_node(kinds))
    if kinds:
        yield _mem_is_not_vram(kinds, max(fit.allocation.gpus, verdict.totals.get("gres/gpu", 0)), fit)
    if verdict.totals["node"] > 1 and not are_alike(kinds):
        yield Finding(Code.UNLIKE_CARDS, unlike_cards(kinds), options=GPU_OPTIONS)
    if verdict.preemptable:
        message = f"other jobs may preempt this one in {verdict.partition}; {cluster.site.checkpoint_advice}"
        yield Finding(Code.PREEMPTABLE, message, options=("qos", "partition"))
    if cost := estimate_cost(resources, verdict, runs):
        yield _cost_finding(cost, runs)


def _mem_is_not_vram(kinds: tuple[GpuKind, ...], gpus: int, fit: Fit) -> Finding:
    """Explains --mem and VRAM. The text tells where the figure comes from only if that is in doubt."""
    lesson = "--mem is " + " ".join(vram_lesson(kinds, gpus, fit.allocation.memory, unsized="system RAM"))
    sources = list(dict.fromkeys(kind.identity.source or "" for kind in kinds if kind.identity.sizes))
    message = f"{lesson} The VRAM figure comes from {'; '.join(sources[:3])}." if sources else lesson
    is_settled = all(len(kind.identity.sizes) == 1 for kind in kinds)
    return Finding(Code.VRAM, message, brief=lesson if is_settled else None)


def _cost_finding(cost: Cost, runs: int) -> Finding:
    is_array = cost.array_tasks > 1  # whose cost nobody has multiplied out
    each = f" for the array's {cost.array_tasks:,} tasks, each" if is_array else ","
    in_runs, billing = f" in {runs} runs" if runs > 1 else "", count(cost.billing_per_hour, "unit")
    message = f"at most {count(cost.gpu_hours, 'GPU-hour')}{in_runs}{each} billed at {billing} an hour"
    return Finding(Code.COST, message, is_routine=cost.gpu_hours < _DEAR and not is_array)


def _more_than_asked(resources: Resources, fit: Fit) -> Iterator[Finding]:
    given, hardware, asked = fit.allocation, fit.hardware, fit.allocation.asked_cpus
    if given.cpus == hardware.cpus > asked + 1 and given.gpus == hardware.count("gpu"):
        gpus = f" and {count(given.gpus, 'GPU')}" if given.gpus else ""
        message = f"you get the whole node, and pay for it: {given.cpus} CPUs{gpus}"
        yield Finding(Code.ALLOCATION_DIFFERS, message, options=("exclusive", "partition"))
    elif given.cpus != asked and (resources.cpus_per_task or resources.cpus_per_gpu or given.cpus > hardware.threads):
        by_cores = 0 < given.cpus - asked < hardware.threads
        why = "whole cores" if by_cores else "the partition's defaults and its memory for each CPU"
        message = f"{count(asked, 'CPU')} {'becomes' if asked == 1 else 'become'} {given.cpus} ({why})"
        yield Finding(Code.ALLOCATION_DIFFERS, message, options=CPU_OPTIONS)
    if resources.memory and not given.memory:
        message = "this cluster sets no RAM aside: jobs on a node share it"
        yield Finding(Code.ALLOCATION_DIFFERS, message, options=MEMORY_OPTIONS)
    if resources.gpu and not resources.memory and given.memory == hardware.memory:
        message = f"without --mem it takes the node's whole {size(given.memory)} of RAM, and waits for an empty node"
        yield Finding(Code.ALLOCATION_DIFFERS, message)


def _balance(cluster: Cluster, fit: Fit, kinds: tuple[GpuKind, ...], least_share: int) -> Iterator[Finding]:
    """Checks that the job has enough CPUs for its GPUs, and leaves enough CPUs and RAM for the node's others."""
    given, hardware, (low, high) = fit.allocation, fit.hardware, cluster.site.cpus_per_gpu
    if given.cpus < given.gpus * min(low, least_share) and all(kind.is_whole for kind in kinds):
        message = f"{count(given.cpus, 'CPU')} may starve {count(given.gpus, 'GPU')}: {low} to {high} keep one fed"
        yield Finding(Code.FEW_CPUS, message, options=CPU_OPTIONS)
    others, share = hardware.count("gpu") - given.gpus, share_of(hardware)
    if others <= 0:
        return
    strands = f"for the node's {count(others, 'other GPU')}, which strands them"
    if (cpus := hardware.cpus - given.cpus) < others * min(low, share.cpus):
        yield Finding(Code.STRANDS_GPUS, f"leaves {count(cpus, 'CPU')} {strands}", options=CPU_OPTIONS)
    if (mib := hardware.memory - given.memory) < others * share.memory / 4:
        yield Finding(Code.STRANDS_GPUS, f"leaves {size(max(0, mib))} of RAM {strands}", options=MEMORY_OPTIONS)


def ways_to_share(cluster: Cluster) -> Iterator[Finding]:
    """Advises on running copies of a program on one GPU."""
    offered = ("mig" if kind.identity.slice else kind.gres for kind in cluster.topology.kinds if not kind.is_whole)
    ways = "; ".join(_WAYS_TO_SHARE[name] for name in dict.fromkeys(offered))
    message = "the copies share the GPU's VRAM and compute, with nothing between them."
    yield Finding(Code.GPU_SHARING, f"{message} This cluster also has: {ways}." if ways else message)


def estimate_cost(resources: Resources, verdict: Verdict, runs: int = 1) -> Cost | None:
    if not verdict.totals.get("gres/gpu") or not 0 < verdict.minutes < UNLIMITED:
        return None
    tasks, _ = resources.array
    gpu_hours = math.ceil(tasks * runs * _most_gpus(resources, verdict) * verdict.minutes / 6) / 10
    return Cost(gpu_hours, verdict.totals["billing"], tasks)


def _most_gpus(resources: Resources, verdict: Verdict) -> int:
    """The most GPUs that the job can get: a range of nodes at its upper end, and whole nodes of the largest kind."""
    gpus = verdict.totals["gres/gpu"]
    nodes = max(verdict.totals["node"], min(resources.max_nodes, verdict.capable.bit_count()))
    if resources.gpu and not resources.gpu.per_node and nodes > 1 and resources.exclusive is None:
        return gpus  # counted for the job or its tasks, however many nodes it gets
    return max(gpus, nodes * max((fit.allocation.gpus for fit in verdict.fits), default=0))
