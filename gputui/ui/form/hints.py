"""What stands beside each field, and what there is to say about its value at more length."""

from typing import NamedTuple

from gputui.cluster.nodeset import union
from gputui.gpus.kinds import GpuKind
from gputui.gpus.vram import vram_lesson
from gputui.lint import guidance
from gputui.model import format
from gputui.model.base import UNLIMITED
from gputui.model.codes import Code
from gputui.suggest.card_need import UNMET
from gputui.suggest.partitions import offered_partitions
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS
from gputui.ui.form.draft import Draft
from gputui.verdict.access import associations_in
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.layout import kinds_on

PRESSING_ADVICE = (Code.FEW_CPUS, Code.STRANDS_GPUS, Code.USE_FP16)  # shown at once; other advice waits for F1
SITE_REMARKS = (Code.SITE_NOTICE, Code.RESPELT)  # what the site said, and what was changed for it


class Hint(NamedTuple):
    text: str = ""
    urgent: bool = False


def size_hints(draft: Draft) -> dict[str, Hint]:
    """A few words for each field of the Size panel."""
    cluster, verdict = draft.reading.cluster, draft.build.verdict
    advice = guidance.guidance(cluster, draft.build.assessment.resources, verdict)
    amiss = {finding.options[0] for finding in advice if finding.code in PRESSING_ADVICE}
    gpus, partition = verdict.totals.get("gres/gpu", 0), cluster.partitions.get(verdict.partition)
    longest = partition.max_minutes if partition else UNLIMITED
    hints = {
        "gpus": Hint(f"{gpus} in all" if gpus and verdict.totals["node"] > 1 else ""),
        "cpus": Hint(_cpus_hint(draft), "cpus-per-task" in amiss),
        "memory": Hint(_memory_hint(draft), "mem" in amiss),
        "time": Hint(f"up to {format.duration(longest)}" if longest < UNLIMITED else ""),
    }
    return hints | {key: Hint("cannot be read", True) for key in draft.errors}


def _cpus_hint(draft: Draft) -> str:
    if _is_left_to_site(draft, CPU_OPTIONS):
        return "site's choice"
    if draft.wants_no_gpu:
        return ""
    low, high = draft.reading.cluster.site.cpus_per_gpu
    return f"each GPU: {low} to {high}" if _field_sets(draft, "cpus", "cpus-per-gpu") else f"{low} to {high} per GPU"


def _memory_hint(draft: Draft) -> str:
    if _is_left_to_site(draft, MEMORY_OPTIONS):
        return "site's choice"
    if _field_sets(draft, "memory", "mem-per-gpu"):
        return "for each GPU"
    return "for each CPU" if _field_sets(draft, "memory", "mem-per-cpu") else "system RAM"


def _is_left_to_site(draft: Draft, options: tuple[str, ...]) -> bool:
    was_filled_in = not any(cause.code in UNMET for cause in draft.build.verdict.causes)
    return was_filled_in and not draft.build.request.first_of(*options) and not draft.opened


def _field_sets(draft: Draft, key: str, option: str) -> bool:
    """Whether the number in a field, typed or filled in, is the value of this option."""
    return option in (draft.choices.request if draft.texts[key] else draft.build.request)


def remark(draft: Draft, key: str) -> str:
    """A sentence on a field's present value, or on the "cards". Empty where there is nothing to add."""
    if key in draft.errors:
        return draft.errors[key]
    return _REMARKS[key](draft) if key in _REMARKS else ""


def _on_cards(draft: Draft) -> str:
    def about(kind: GpuKind) -> str:
        identity = kind.identity
        vram = identity.vram if identity.sizes else "VRAM unknown"
        return f"{kind.name}: {vram} ({identity.source or 'no name tells'})"

    return "; ".join(map(about, _possible_cards(draft)[:3]))


def _on_cpus(draft: Draft) -> str:
    fit = guidance.likeliest(draft.build.verdict)
    if not fit or not fit.allocation.gpus:
        return ""
    each, share = fit.allocation.cpus / fit.allocation.gpus, guidance.share_of(fit.hardware).cpus
    return f"{each:.3g} for each GPU; this node's share is {share}"


def _on_memory(draft: Draft) -> str:
    if draft.wants_no_gpu:
        return ""
    fit, memory = guidance.likeliest(draft.build.verdict), draft.build.assessment.resources.memory
    mib = memory.mib if memory and memory.per == "node" else 0
    return " ".join(vram_lesson(_possible_cards(draft), fit.allocation.gpus if fit else 1, mib))


def _on_time(draft: Draft) -> str:
    cost = guidance.estimate_cost(draft.build.assessment.resources, draft.build.verdict, draft.build.assessment.runs)
    return f"At most {format.count(cost.gpu_hours, 'GPU-hour')}" if cost else ""


def _on_partition(draft: Draft) -> str:
    cluster = draft.reading.cluster
    with_gpu, members = union(kind.nodes for kind in _possible_cards(draft)), cluster.topology.in_partition
    names = [partition.name for partition in offered_partitions(cluster) if members[partition.name] & with_gpu]
    return f"With this GPU: {format.listed(names)}" if names else ""


def _on_account(draft: Draft) -> str:
    accounts = associations_in(draft.reading.cluster, draft.build.verdict.partition)
    return f"You have {format.listed(accounts)}" if accounts else ""


def _on_qos(draft: Draft) -> str:
    verdict = draft.build.verdict
    association = associations_in(draft.reading.cluster, verdict.partition).get(verdict.account)
    return f"You have {format.listed(association.qos)}" if association and association.qos else ""


_REMARKS = {
    "cards": _on_cards,
    "cpus": _on_cpus,
    "memory": _on_memory,
    "time": _on_time,
    "partition": _on_partition,
    "account": _on_account,
    "qos": _on_qos,
}


def _possible_cards(draft: Draft) -> list[GpuKind]:
    """The cards that the request could land on; if there are none, those that it is aimed at."""
    cluster, verdict, resources = draft.reading.cluster, draft.build.verdict, draft.build.assessment.resources
    members = cluster.topology.in_partition.get(verdict.partition, 0)
    return kinds_on(cluster, resources, verdict.capable or members & eligible_nodes(cluster, resources).nodes)
