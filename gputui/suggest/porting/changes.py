"""What a port changed and what it gave up, as findings."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said
from gputui.model.request import Request
from gputui.model.units import UNLIMITED
from gputui.suggest.defaults import Built
from gputui.suggest.porting.cleaning import Edit
from gputui.suggest.porting.losses import (
    Goal,
    cpus_given,
    cpus_of,
    kinds_given,
    loss_of,
    maker_of,
    makers_of,
    ram_given,
    ram_of,
)
from gputui.suggest.shape import shape_of
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import parse_resources
from gputui.verdict.layout import layout_of


class Journey(NamedTuple):
    written: Request
    edits: tuple[Edit, ...]
    goal: Goal
    built: Built
    names_gpu_nodes: bool  # and no number of GPUs
    site_words: str  # on what had to change for it to take the request


def changes_of(cluster: Cluster, journey: Journey) -> Iterator[Finding]:
    losses = [edit.why for edit in journey.edits if edit.why and edit.is_loss]
    if journey.built.verdict.outcome != "never":
        yield from (Finding(Code.PORTED, fact) for fact in dict.fromkeys(_changes(cluster, journey)))
        losses += _losses(cluster, journey)
    yield from (Finding(Code.GIVEN_UP, fact) for fact in losses)


def _changes(cluster: Cluster, journey: Journey) -> Iterator[Message]:
    written, (request, verdict), goal = journey.written, journey.built, journey.goal
    changes = request.changes_from(written)
    if not changes:
        yield Said("port-needless")
        return
    if kinds := tuple(kinds_given(cluster, journey.built)):
        named = parse_resources(written, cluster.config.release).gpu
        yield Said("port-card", meant=goal.meant, kinds=kinds, unknown_type=named.type if named else None)
    if kinds and (goal.demands.model_gb or goal.demands.bf16):
        yield Said("port-demands", gb=round(goal.demands.model_gb), bf16=goal.demands.bf16)
    if journey.names_gpu_nodes and not goal.resources.gpu:
        yield Said("port-adds-no-gpu")
    for name, value in changes.items():
        if value is not None:
            yield Said("port-sets", option=name, old=written.get(name), new=value)
    if dropped := tuple((name, written.options[name]) for name, value in changes.items() if value is None):
        yield Said("port-drops", options=dropped)
    yield from (edit.why for edit in journey.edits if edit.why and not edit.is_loss)
    if journey.site_words:
        yield Said("port-follows-site", words=journey.site_words)
    if (given := verdict.totals.get("gres/gpu", 0)) > goal.shape.gpus:
        yield Said("port-more-gpus", asked=goal.shape.gpus, given=given)
    if "time" not in request and 0 < verdict.minutes < UNLIMITED:
        yield Said("port-default-time", minutes=verdict.minutes)
    if not request.first_of(*MEMORY_OPTIONS) and (mib := verdict.totals.get("mem")):
        yield Said("port-default-size", resource="mem", option="mem", given=mib)
    if not request.first_of(*CPU_OPTIONS, "ntasks", "ntasks-per-node") and (cpus := verdict.totals.get("cpu")):
        yield Said("port-default-size", resource="cpu", option="cpus-per-task", given=cpus)
    if address := request.get("mail-user"):
        yield Said("port-keeps-mail", address=address)


def _losses(cluster: Cluster, journey: Journey) -> Iterator[Message]:
    goal, built = journey.goal, journey.built
    before, after = goal.resources, parse_resources(built.request, cluster.config.release)
    loss, kinds = loss_of(cluster, goal, built), tuple(kinds_given(cluster, built))
    if journey.names_gpu_nodes and before.gpu:
        yield Said("port-assumes-gpu")
    if after.gpu and after.gpu.name != "gpu":
        return
    if loss.vram:
        yield Said("port-less-vram", gb=goal.meant.gb, kinds=kinds)
    if loss.room_for_model:
        yield Said("port-model-too-large", gb=round(goal.demands.model_gb), gpus=shape_of(after).gpus, kinds=kinds)
    if loss.cannot_compute:
        yield Said("port-cannot-compute", kinds=kinds)
    if loss.mixes_cards:
        yield Said("unlike-cards", kinds=kinds)
    if loss.gpus or loss.other_gpus_per_node:
        yield Said("port-other-shape", old=goal.shape, new=shape_of(after))
    elif shape_of(after).nodes < goal.shape.nodes:
        yield Said("port-less", resource="node", had=goal.shape.nodes, left=shape_of(after).nodes)
    if loss.time and before.minutes:
        yield Said("port-less-time", had=before.minutes, left=after.minutes)
    if loss.other_maker:
        here = sorted({maker_of(kind.identity.card) for kind in kinds})
        yield Said("port-other-maker", meant=tuple(sorted(makers_of(goal.meant))), here=tuple(here))
    if loss.sliced:
        yield Said("port-sliced")
    if loss.lacks_bf16:
        yield Said("port-lacks-bf16")
    for lost, resource, had, left in (
        (loss.array_tasks, "array task", before.array.tasks, after.array.tasks),
        (loss.tasks, "task", layout_of(before).tasks, layout_of(after).tasks),
        (loss.cpus, "cpu", cpus_of(before), cpus_given(built.verdict, after)),
        (loss.ram, "mem", ram_of(before), ram_given(built.verdict, after)),
        (before.tmp_disk > after.tmp_disk, "tmp", before.tmp_disk, after.tmp_disk),
    ):
        if lost:
            yield Said("port-less", resource=resource, had=had, left=left)
    if before.exclusive is not None and after.exclusive is None:
        yield Said("port-shares-nodes")
