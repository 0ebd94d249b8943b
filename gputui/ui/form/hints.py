"""What stands beside each field, and what there is to say about it at more length."""

from typing import NamedTuple

from gputui.cluster.nodeset import union
from gputui.gpus.kinds import GpuKind
from gputui.gpus.model_size import read_need
from gputui.lint import guidance
from gputui.lint.cost import estimate_cost
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.units import UNLIMITED
from gputui.report.card_rows import card_name
from gputui.report.vram import vram_lesson
from gputui.suggest.partitions import offered_partitions
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS
from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import FIELDS
from gputui.verdict.access import associations_in
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.layout import kinds_on

_FOR_EACH = {
    "cpus-per-gpu": ("cpus", "each GPU"),
    "mem-per-cpu": ("memory", "each CPU"),
    "mem-per-gpu": ("memory", "each GPU"),
}
_ABOUT_CARDS = "Arrows choose a card, or type a part of its name. Its VRAM is fixed, and comes with it."


class Hint(NamedTuple):
    text: str = ""
    urgent: bool = False


def hints(draft: Draft) -> dict[str, Hint]:
    """A few words each."""
    cluster, verdict, request = draft.reading.cluster, draft.build.verdict, draft.build.request
    resources, (low, high) = draft.build.assessment.resources, cluster.site.cpus_per_gpu
    amiss = {found.options[0] for found in guidance.guidance(cluster, resources, verdict) if found.code in AMISS}
    gpus = verdict.totals.get("gres/gpu", 0)
    found = {
        "gpus": Hint(f"{gpus} in all" if gpus and verdict.totals["node"] > 1 else ""),
        "cpus": Hint(f"{low} to {high} per GPU", "cpus-per-task" in amiss),
        "memory": Hint("system RAM", "mem" in amiss),
        "time": Hint(),
    }
    partition = cluster.partitions.get(verdict.partition)
    if partition and partition.max_minutes < UNLIMITED:
        found["time"] = Hint(f"up to {format.duration(partition.max_minutes)}")
    for option, (key, unit) in _FOR_EACH.items():
        if option in (draft.choices.request if draft.texts[key] else request):
            found[key] = found[key]._replace(text=f"{unit}: {low} to {high}" if key == "cpus" else f"for {unit}")
    for key, options in (("cpus", CPU_OPTIONS), ("memory", MEMORY_OPTIONS)):
        if not request.first_of(*options) and not draft.opened:
            found[key] = found[key]._replace(text="site's choice")
    return found | {key: Hint("cannot be read", True) for key in draft.errors}


AMISS = (Code.FEW_CPUS, Code.STRANDS_GPUS)  # advice that is worth the user's eye at once
OF_THE_SITE = (Code.SITE_NOTICE, Code.RESPELT)  # what it said, and what was changed for it


def remark(draft: Draft, key: str) -> str:
    """On this request's value of a field, or on its card; empty where there is nothing to add."""
    cluster, verdict, resources = draft.reading.cluster, draft.build.verdict, draft.build.assessment.resources
    fit = guidance.likeliest(verdict)
    match key:
        case _ if key in draft.errors:
            return draft.errors[key]
        case "cards":
            return "; ".join(map(_about_card, _kinds(draft)[:3]))
        case "cpus" if fit and fit.allocation.gpus:
            each, share = fit.allocation.cpus / fit.allocation.gpus, guidance.share_of(fit.hardware).cpus
            return f"{each:.3g} for each GPU; this node's share is {share}"
        case "memory":
            mib = resources.memory.mib if resources.memory and resources.memory.per == "node" else 0
            return " ".join(vram_lesson(_kinds(draft), fit.allocation.gpus if fit else 1, mib))
        case "time" if cost := estimate_cost(resources, verdict):
            return f"At most {format.count(cost.gpu_hours, 'GPU-hour')}"
        case "partition":
            with_gpu, members = union(kind.nodes for kind in _kinds(draft)), cluster.topology.in_partition
            names = [other.name for other in offered_partitions(cluster) if members[other.name] & with_gpu]
            return f"With this GPU: {format.listed(names)}" if names else ""
        case "account" if accounts := associations_in(cluster, verdict.partition):
            return f"You have {format.listed(accounts)}"
        case "qos" if (own := associations_in(cluster, verdict.partition).get(verdict.account)) and own.qos:
            return f"You have {format.listed(own.qos)}"
        case "model" if draft.texts["model"].strip():
            need = read_need(draft.texts["model"])
            sums = " + ".join(f"{each:g} {name}" for name, each in need.parts)
            return f"{need.parameters / 1e9:g}B x ({sums}) bytes = {need.gb:.1f} GB at least; activations come on top"
    return ""


def about(key: str) -> str:
    return FIELDS[key].about if key in FIELDS else _ABOUT_CARDS


def _kinds(draft: Draft) -> list[GpuKind]:
    cluster, verdict, resources = draft.reading.cluster, draft.build.verdict, draft.build.assessment.resources
    members = cluster.topology.in_partition.get(verdict.partition, 0)
    return kinds_on(cluster, resources, verdict.capable or members & eligible_nodes(cluster, resources).nodes)


def _about_card(kind: GpuKind) -> str:
    identity = kind.identity
    vram = identity.vram if identity.sizes else "VRAM unknown"
    return f"{card_name(kind)}: {vram} ({str(identity.source) if identity.source else 'no name tells'})"
