"""Advice on a request that can run: CPUs for each GPU, VRAM against RAM, cost. It never blocks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.lint.cost import estimate_cost
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.format import listed
from gputui.model.node import Hardware
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import Resources
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Fit, Verdict


class Share(NamedTuple):
    """A node's CPUs and RAM, divided by its GPUs."""

    cpus: int
    memory: int


def share_of(hardware: Hardware, gres: str = "gpu") -> Share:
    count = max(1, hardware.count(gres))
    cores = hardware.cpus // count // hardware.threads
    return Share(max(1, cores * hardware.threads or hardware.cpus // count), hardware.memory // count)


def likeliest(verdict: Verdict) -> Fit | None:
    own = [fit for fit in verdict.fits if fit.partition == verdict.partition]
    return next((fit for fit in own if fit.free_now), own[0] if own else None)


def is_same_card(kind: GpuKind, other: GpuKind) -> bool:
    """Whatever Slurm calls them."""
    return (kind.identity.model, kind.identity.sizes) == (other.identity.model, other.identity.sizes)


def unlike_cards(kinds: Iterable[GpuKind]) -> str:
    cards = listed(f"{kind.name} ({kind.identity.vram})" for kind in kinds)
    return f"the nodes could have unlike cards: {cards}. The slowest sets the pace; name a type or a --constraint"


def guidance(cluster: Cluster, resources: Resources, verdict: Verdict) -> Iterator[Finding]:
    fit = likeliest(verdict)
    if not fit:
        return
    yield from _differences(resources, fit)
    kinds = tuple(kinds_on(cluster, resources, verdict.capable))
    if fit.allocation.gpus:
        yield from _balance(cluster, fit, kinds, min(share_of(other.hardware).cpus for other in verdict.fits))
    if any(not kind.is_declared for kind in kinds):
        yield Finding(Code.UNDECLARED_GPUS, Said("gpus-come-with-node", kinds=kinds))
    if kinds:
        gpus = max(fit.allocation.gpus, verdict.totals.get("gres/gpu", 0))
        sources = tuple(kind.identity.source for kind in kinds if kind.identity.sizes)
        yield Finding(
            Code.VRAM, Said("mem-is-not-vram", kinds=kinds, gpus=gpus, memory=fit.allocation.memory, sources=sources)
        )
    if verdict.totals["node"] > 1 and not all(is_same_card(kind, kinds[0]) for kind in kinds):
        yield Finding(Code.UNLIKE_CARDS, unlike_cards(kinds), options=GPU_OPTIONS)
    if verdict.preemptable:
        fact = Said("may-be-preempted", partition=verdict.partition)
        yield Finding(Code.PREEMPTABLE, fact, options=("qos", "partition"))
    if cost := estimate_cost(resources, verdict):
        yield Finding(Code.COST, Said("cost", cost=cost))


def _differences(resources: Resources, fit: Fit) -> Iterator[Finding]:
    given, hardware, asked = fit.allocation, fit.hardware, fit.allocation.asked_cpus
    if given.cpus == hardware.cpus > asked + 1 and given.gpus == hardware.count("gpu"):
        fact = Said("gets-whole-node", cpus=given.cpus, gpus=given.gpus)
        yield Finding(Code.ALLOCATION_DIFFERS, fact, options=("exclusive", "partition"))
    elif given.cpus != asked and (resources.cpus_per_task or resources.cpus_per_gpu or given.cpus > hardware.threads):
        fact = Said("cpus-differ", asked=asked, given=given.cpus, by_cores=0 < given.cpus - asked < hardware.threads)
        yield Finding(Code.ALLOCATION_DIFFERS, fact, options=CPU_OPTIONS)
    if resources.memory and not given.memory:
        yield Finding(Code.ALLOCATION_DIFFERS, Said("ram-not-set-aside"), options=MEMORY_OPTIONS)
    if resources.gpu and not resources.memory and given.memory == hardware.memory:
        yield Finding(Code.ALLOCATION_DIFFERS, Said("gets-whole-ram", mib=given.memory))


def _balance(cluster: Cluster, fit: Fit, kinds: tuple[GpuKind, ...], least_share: int) -> Iterator[Finding]:
    """Enough for the job's GPUs, and enough left for the node's others."""
    given, hardware, (low, high) = fit.allocation, fit.hardware, cluster.site.cpus_per_gpu
    if given.cpus < given.gpus * min(low, least_share) and all(kind.is_whole for kind in kinds):
        fact = Said("starves-gpus", cpus=given.cpus, gpus=given.gpus, low=low, high=high)
        yield Finding(Code.FEW_CPUS, fact, options=CPU_OPTIONS)
    others, share = hardware.count("gpu") - given.gpus, share_of(hardware)
    if others > 0 and (cpus := hardware.cpus - given.cpus) < others * min(low, share.cpus):
        yield Finding(Code.STRANDS_GPUS, Said("leaves-few-cpus", cpus=cpus, gpus=others), options=CPU_OPTIONS)
    if others > 0 and (mib := hardware.memory - given.memory) < others * share.memory / 4:
        yield Finding(
            Code.STRANDS_GPUS, Said("leaves-little-ram", mib=max(0, mib), gpus=others), options=MEMORY_OPTIONS
        )


def ways_to_share(cluster: Cluster) -> Iterator[Finding]:
    offered = ("mig" if kind.identity.slice else kind.gres for kind in cluster.topology.kinds if not kind.is_whole)
    yield Finding(Code.GPU_SHARING, Said("copies-share-a-gpu", offered=tuple(dict.fromkeys(offered))))
