"""Rules on what a site wants: those of its site file, which Slurm does not enforce, and its own names and answers."""

import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.model.base import UNLIMITED
from gputui.model.choices import EDITOR_NAME
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import count, duration, listed, nearest, size
from gputui.model.request import Request, Tool
from gputui.model.site import NodeRule, Site
from gputui.syntax import hostlist
from gputui.syntax.constraint import features_in
from gputui.syntax.hostlist import where
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, options_of
from gputui.syntax.quantities import write_time
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.script import Script
from gputui.syntax.source import RequestSource
from gputui.verdict.access import account_names
from gputui.verdict.layout import layout_of
from gputui.verdict.result import Verdict

# What only a generated script with this feature has.
_MARKS = {"notebook": "gputui_token=", "editor": f'bash -s "{EDITOR_NAME}-', "checkpoint": "gputui_runs="}


class ScratchCeiling(NamedTuple):
    mib: int
    rule: str


@remembered
def _node_rules(cluster: Cluster) -> list[tuple[NodeRule, NodeSet]]:
    return [(rule, cluster.topology.named(hostlist.expand(rule.names))) for rule in cluster.site.nodes]


def rules_on(cluster: Cluster, nodes: NodeSet) -> list[tuple[NodeRule, NodeSet]]:
    """The site's rules for particular nodes, each with those of `nodes` that it covers."""
    return [(rule, members & nodes) for rule, members in _node_rules(cluster) if members & nodes]


def _broken(breach: str, rule: str, *options: str) -> Finding:
    return Finding(Code.SITE_RULE, f"{breach} (the site's rule: {rule})", options=options, downgrade_to_warning=True)


def features_of(script: str) -> list[str]:
    """Which of a notebook, an editor and checkpoints a generated script has."""
    return [feature for feature, mark in _MARKS.items() if mark in script]


def time_cap(site: Site, tool: Tool, script: str) -> int | None:
    """The most minutes that the site gives a shell, or the notebook or editor job that this script starts."""
    is_session = tool != "sbatch" or not {"notebook", "editor"}.isdisjoint(features_of(script))
    return site.max_interactive_time if is_session else None


def forbidden_use(site: Site, tool: Tool, script: str, minutes: int) -> Iterator[Finding]:
    """Checks the rules that bind gputui: it launches nothing that breaks one."""
    for feature in features_of(script) if tool == "sbatch" else ():
        if site.disables(feature):
            yield Finding(Code.SITE_RULE, site.refusal_of(f"the script's {feature}"))
    if (most := time_cap(site, tool, script)) and minutes > most:
        asked = "no time limit" if minutes >= UNLIMITED else duration(minutes)
        message = (
            f"a shell, notebook or editor may have {duration(most)} here, and this one has {asked}. "
            f"Use --time={write_time(most)} (the site's rule: max_interactive_time)"
        )
        yield Finding(Code.SITE_RULE, message, options=("time",))


def broken_options(site: Site, request: Request, resources: Resources) -> Iterator[Finding]:
    """Checks the site's rules on how a request is written, which need no cluster."""
    missing = [name for name in site.required if name not in request and name in options_of(request.tool)]
    if flags := [f"--{name}" for name in missing if resources.gpu or name not in GPU_OPTIONS]:
        yield _broken(f"add {listed(flags, most=12)}", f"required = {list(site.required)}")
    for name in site.forbidden:
        if name in request:
            yield _broken(f"remove --{name}", f"forbidden = {list(site.forbidden)}", name)
    if (gpu := resources.gpu) and gpu.name == "gpu":
        if site.gpu_option and gpu.option != site.gpu_option:
            yield _broken(f"ask for GPUs with --{site.gpu_option}", f"gpu_option = {site.gpu_option!r}", gpu.option)
        if site.typed_gpus and not gpu.type:
            yield _broken("name the GPU's type", "typed_gpus = true", gpu.option)
    if request.tool != "sbatch":
        yield from _broken_by_interactive_job(site, request, resources)


def _broken_by_interactive_job(site: Site, request: Request, resources: Resources) -> Iterator[Finding]:
    if request.tool == "salloc" and site.interactive_command == "srun":
        yield _broken("use srun --pty instead of salloc", "interactive_command = 'srun'")
    allowed, named = list(site.interactive_partitions), set(resources.partitions)
    if allowed and not (named and named.issubset(allowed)):
        breach = f"work interactively in {listed(allowed, 'or')}"
        yield _broken(breach, f"interactive_partitions = {allowed}", "partition")


def broken_amounts(cluster: Cluster, resources: Resources, verdict: Verdict) -> Iterator[Finding]:
    """Checks the site's ceilings on a user's GPUs, and on the CPUs and RAM for each GPU."""
    most = cluster.site.max_gpus_per_user
    if most is not None:
        layout = layout_of(resources, verdict)
        asked = verdict.totals.get("gres/gpu", layout.nodes * (layout.gpus_per_node or 0))
        held = sum(job.amount("gres/gpu") for job in cluster.my_jobs if not job.pending)
        if asked and asked + held > most:
            beside = f" beside the {held} that you hold" if held else ""
            yield _broken(f"it takes {count(asked, 'GPU')}{beside}", f"max_gpus_per_user = {most}", *GPU_OPTIONS)
    for fit in verdict.fits:
        gpus, cpus, mib = fit.allocation.gpus, fit.allocation.cpus, fit.allocation.memory
        for rule, members in rules_on(cluster, fit.nodes):
            if gpus and (each := rule.cpus_per_gpu) and cpus > each * gpus:
                breach = f"{cpus} CPUs are over the {each * gpus} for {_gpus_on(cluster, gpus, members)}"
                yield _broken(breach, f"per_gpu cpus = {each}", *CPU_OPTIONS)
            if gpus and (each := rule.memory_per_gpu) and mib > each * gpus:
                breach = f"{size(mib)} of RAM is over the {size(each * gpus)} for {_gpus_on(cluster, gpus, members)}"
                yield _broken(breach, f"per_gpu memory = {size(each)}", *MEMORY_OPTIONS)


def _gpus_on(cluster: Cluster, gpus: int, nodes: NodeSet) -> str:
    return f"{count(gpus, 'GPU')} on {where(cluster.topology.few_names(nodes))}"


def scratch_ceiling(cluster: Cluster, verdict: Verdict) -> ScratchCeiling | None:
    """The least scratch space that the job may use on any node that it can get, and the rule that says so."""
    ceilings = [
        ScratchCeiling(each * max(1, fit.allocation.gpus), f"per_gpu scratch = {size(each)} on {rule.names}")
        for fit in verdict.fits
        for rule, _ in rules_on(cluster, fit.nodes)
        if (each := rule.scratch_per_gpu)
    ]
    return min(ceilings, key=lambda ceiling: ceiling.mib, default=None)


def site_findings(verdict: Verdict) -> Iterator[Finding]:
    """Reports what the site's submit plugin said of a request that it takes, and what it changed."""
    if not verdict.answer or not verdict.answer.accepts:
        return
    if verdict.answer.said:
        yield Finding(Code.SITE_NOTICE, f'the site says "{verdict.answer.said}"')
    rewritten = dict(verdict.rewritten)
    partition = rewritten.get("partition")
    cpus = verdict.answer.cpus if rewritten.keys() & {"cpus-per-task", "exclusive"} else 0
    if partition or cpus:
        acts = (partition and f"sends it to the partition {partition}", cpus and f"gives it {count(cpus, 'CPU')}")
        yield Finding(Code.ALLOCATION_DIFFERS, f"the site {listed(act for act in acts if act)}")


def directives_of(script: Script) -> Request:
    return Request({setting.name: setting.value for setting in script.settings})


def is_foreign(cluster: Cluster, request: Request) -> bool:
    """Whether the request names another cluster's partition, account, QOS, feature or GPU."""
    return bool(_foreign_options(cluster, request))


def pointer_to_port(cluster: Cluster | None, source: RequestSource) -> Iterator[Finding]:
    """Suggests `gputui port` for a script that was written for another cluster."""
    script = source.script
    if not cluster or not script or script.heterogeneous:
        return
    if options := _foreign_options(cluster, directives_of(script)):
        named, command = listed(f"--{option}" for option in options), f"gputui port {shlex.quote(source.name)}"
        message = f"by its {named}, this script is for another cluster; `{command}` rewrites it for this one"
        yield Finding(Code.FOREIGN_SCRIPT, message)


def _foreign_options(cluster: Cluster, request: Request) -> tuple[str, ...]:
    """The options with a name that is not known here, and is no slip for one that is."""
    names = _names_in(cluster, request)
    unknown = (option for option, name, known in names if name not in known and not nearest(name, known))
    return tuple(dict.fromkeys(unknown))


def _names_in(cluster: Cluster, request: Request) -> Iterator[tuple[str, str, Collection[str]]]:
    """Each name in the request, with its option and the cluster's names of that sort, unless those are hidden."""
    resources, accounting = parse_resources(request, cluster.config.release), cluster.accounting
    if "partitions" not in cluster.missing:
        yield from (("partition", name, cluster.partitions) for name in resources.partitions)
    if not any(partition.hidden_nodes for partition in cluster.partitions.values()):
        yield from _hardware_names_in(cluster, resources)
    if accounting.mine and (account := request.get("account")):
        yield "account", account.lower(), account_names(cluster).union(accounting.accounts or ())
    if accounting.qos and (qos := request.get("qos")):
        yield from (("qos", name, accounting.qos) for name in qos.lower().split(","))


def _hardware_names_in(cluster: Cluster, resources: Resources) -> Iterator[tuple[str, str, Collection[str]]]:
    gres = [gres for hardware in cluster.topology.alike for gres in hardware.gres]
    names, types = {known.name for known in gres}, {known.type for known in gres if known.type}
    yield from (("constraint", name, cluster.topology.features) for name in features_in(resources.constraint))
    yield from ((asked.option, asked.name, names) for asked in resources.gres)
    yield from ((asked.option, asked.type, types) for asked in resources.gres if asked.type)
