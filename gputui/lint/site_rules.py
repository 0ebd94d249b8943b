"""A site's own rules, which Slurm does not enforce: breaking one is a warning that quotes it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said
from gputui.model.format import count, listed, nearest
from gputui.model.request import Request
from gputui.model.site import NodeRule, Site
from gputui.syntax import hostlist
from gputui.syntax.constraint import features_in
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, options_of
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.script import Script
from gputui.syntax.source import Source
from gputui.verdict.access import account_names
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


def site_findings(verdict: Verdict) -> Iterator[Finding]:
    if not verdict.answer or not verdict.answer.accepts:
        return
    if verdict.answer.said:
        yield Finding(Code.SITE_NOTICE, f'the site says "{verdict.answer.said}"')
    rewritten = dict(verdict.rewritten)
    partition, cpus = (
        rewritten.get("partition"),
        verdict.answer.cpus if rewritten.keys() & {"cpus-per-task", "exclusive"} else 0,
    )
    if partition or cpus:
        acts = (partition and f"sends it to the partition {partition}", cpus and f"gives it {count(cpus, 'CPU')}")
        yield Finding(Code.ALLOCATION_DIFFERS, f"the site {listed(act for act in acts if act)}")


def directives_of(script: Script) -> Request:
    return Request({setting.name: setting.value for setting in script.settings})


def is_foreign(cluster: Cluster, request: Request) -> bool:
    return bool(_foreign_options(cluster, request))


def pointer_to_port(cluster: Cluster | None, source: Source) -> Iterator[Finding]:
    script = source.script
    if not cluster or not script or script.heterogeneous:
        return
    if options := _foreign_options(cluster, directives_of(script)):
        named, command = listed(f"--{option}" for option in options), f"gputui port {shlex.quote(source.name)}"
        message = f"by its {named}, this script is for another cluster; `{command}` rewrites it for this one"
        yield Finding(Code.FOREIGN_SCRIPT, message)


def _foreign_options(cluster: Cluster, request: Request) -> tuple[str, ...]:
    """Those with a name that is not known here, and is no slip for one that is."""
    resources = parse_resources(request, cluster.config.release)
    topology, accounting = cluster.topology, cluster.accounting
    gres = [gres for hardware in topology.alike for gres in hardware.gres]
    named: list[tuple[str, str, set[str]]] = []
    if "partitions" not in cluster.missing:
        named += [("partition", name, set(cluster.partitions)) for name in resources.partitions]
    if not any(partition.hidden_nodes for partition in cluster.partitions.values()):
        named += [("constraint", name, set(topology.features)) for name in features_in(resources.constraint)]
        named += [(asked.option, asked.name, {known.name for known in gres}) for asked in resources.gres]
        types = {known.type for known in gres if known.type}
        named += [(asked.option, asked.type, types) for asked in resources.gres if asked.type]
    if accounting.mine and (account := request.get("account")):
        accounts = account_names(cluster).union(accounting.accounts or ())
        named.append(("account", account.lower(), accounts))
    if accounting.qos and (qos := request.get("qos")):
        named += [("qos", name, set(accounting.qos)) for name in qos.lower().split(",")]
    unknown = (option for option, name, known in named if name not in known and not nearest(name, known))
    return tuple(dict.fromkeys(unknown))
