"""A site's own rules, which Slurm does not enforce: breaking one is a warning that quotes it."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said
from gputui.model.request import Request
from gputui.model.site import NodeRule, Site
from gputui.syntax import hostlist
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, options_of
from gputui.syntax.resources import Resources
from gputui.verdict.layout import layout_of
from gputui.verdict.result import Verdict


class ScratchCeiling(NamedTuple):
    mib: int
    rule: Message


@remembered
def _node_rules(cluster: Cluster) -> list[tuple[NodeRule, NodeSet]]:
    return [(rule, cluster.topology.named(hostlist.expand(rule.names))) for rule in cluster.site.nodes]


def rules_on(cluster: Cluster, nodes: NodeSet) -> list[tuple[NodeRule, NodeSet]]:
    return [(rule, members & nodes) for rule, members in _node_rules(cluster) if members & nodes]


def _broken(fact: Message, *options: str) -> Finding:
    return Finding(Code.SITE_RULE, fact, options=options)


def broken_options(site: Site, request: Request, resources: Resources) -> Iterator[Finding]:
    """The rules that need no cluster."""
    missing = [name for name in site.required if name not in request and name in options_of(request.tool)]
    missing = [name for name in missing if resources.gpu or name not in GPU_OPTIONS]
    if missing:
        yield _broken(Said("site-requires", missing=tuple(missing), required=tuple(site.required)))
    for name in site.forbidden:
        if name in request:
            yield _broken(Said("site-forbids", option=name, forbidden=tuple(site.forbidden)), name)
    if (gpu := resources.gpu) and gpu.name == "gpu":
        if site.gpu_option and gpu.option != site.gpu_option:
            yield _broken(Said("site-gpu-option", option=site.gpu_option), gpu.option)
        if site.typed_gpus and not gpu.type:
            yield _broken(Said("site-typed-gpus"), gpu.option)
    if request.tool == "salloc" and site.interactive_command == "srun":
        yield _broken(Said("site-wants-srun"))
    allowed, named = tuple(site.interactive_partitions), set(resources.partitions)
    if request.tool != "sbatch" and allowed and not (named and named.issubset(allowed)):
        yield _broken(Said("site-interactive", partitions=allowed), "partition")


def broken_amounts(cluster: Cluster, resources: Resources, verdict: Verdict) -> Iterator[Finding]:
    most = cluster.site.max_gpus_per_user
    if most is not None:
        layout = layout_of(resources, verdict)
        asked = verdict.totals.get("gres/gpu", layout.nodes * (layout.gpus_per_node or 0))
        held = sum(job.amount("gres/gpu") for job in cluster.my_jobs if not job.pending)
        if asked and asked + held > most:
            yield _broken(Said("site-gpus-per-user", asked=asked, held=held, most=most), *GPU_OPTIONS)
    for fit in verdict.fits:
        gpus, cpus, mib = fit.allocation.gpus, fit.allocation.cpus, fit.allocation.memory
        for rule, members in rules_on(cluster, fit.nodes):
            nodes = cluster.topology.few_names(members)
            if gpus and (each := rule.cpus_per_gpu) and cpus > each * gpus:
                yield _broken(Said("site-cpus-per-gpu", cpus=cpus, each=each, gpus=gpus, nodes=nodes), *CPU_OPTIONS)
            if gpus and (each := rule.memory_per_gpu) and mib > each * gpus:
                yield _broken(Said("site-ram-per-gpu", mib=mib, each=each, gpus=gpus, nodes=nodes), *MEMORY_OPTIONS)


def scratch_ceiling(cluster: Cluster, verdict: Verdict) -> ScratchCeiling | None:
    """The least scratch space that the job may use on any node that it can get, and the rule that says so."""
    ceilings = [
        ScratchCeiling(each * max(1, fit.allocation.gpus), Said("site-scratch-rule", each=each, nodes=rule.names))
        for fit in verdict.fits
        for rule, _ in rules_on(cluster, fit.nodes)
        if (each := rule.scratch_per_gpu)
    ]
    return min(ceilings, key=lambda ceiling: ceiling.mib, default=None)
