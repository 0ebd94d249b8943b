"""Tells what a port changed and what it gave up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import ModelNeed
from gputui.gpus.vram import vram_span
from gputui.lint.guidance import unlike_cards
from gputui.model.base import UNLIMITED
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import amount, count, duration, listed, size
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Shape, shape_of
from gputui.suggest.loss import USUAL_MAKER, cpus_given, cpus_of, ram_given, ram_of
from gputui.suggest.porting.foreign import Cleanup
from gputui.suggest.porting.intent import IntendedGpu
from gputui.suggest.search import Candidate
from gputui.syntax.arguments import spell
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.layout import layout_of


class PortSteps(NamedTuple):
    """A script's request at each step of its port."""

    written: Request
    intended: IntendedGpu
    names_gpu_nodes: bool  # and no number of GPUs
    cleanups: tuple[Cleanup, ...]
    unplaced: Resources
    result: Candidate
    site_words: str  # on what had to change for the site to take the request


def findings_on(steps: PortSteps) -> Iterator[Finding]:
    """What was changed, and then what was given up. A request that found no place has only its cleanups' losses."""
    losses = [cleanup.why for cleanup in steps.cleanups if cleanup.is_loss]
    if steps.result.verdict.outcome != "never":
        yield from (Finding(Code.PORTED, change) for change in dict.fromkeys(_changes(steps)))
        losses += _losses(steps)
    yield from (Finding(Code.GIVEN_UP, loss) for loss in losses)


# What was changed


def _changes(steps: PortSteps) -> Iterator[str]:
    written, result = steps.written, steps.result
    changes = result.request.changes_from(written)
    if not changes:
        yield "the directives suit this cluster as they are"
        return
    yield from _choice_of_card(steps)
    for name, value in changes.items():
        if value is not None:
            old, new = written.get(name), spell(name, value)
            yield f"added {new}" if old is None else f"{spell(name, old)} is now {new}"
    if dropped := [spell(name, written.options[name]) for name, value in changes.items() if value is None]:
        yield f"dropped {' '.join(dropped)}"
    yield from (cleanup.why for cleanup in steps.cleanups if cleanup.why and not cleanup.is_loss)
    if steps.site_words:
        yield f'some of this is because the site says "{steps.site_words}"'
    yield from _given_unasked(result)


def _choice_of_card(steps: PortSteps) -> Iterator[str]:
    result, goal = steps.result, steps.result.goal
    if result.kinds:
        named = parse_resources(steps.written, result.cluster.config.release).gpu
        yield f"{_card_meant(steps.intended, named.type if named else None)}; here it gets {_cards(result.kinds)}"
    if result.kinds and (goal.model or goal.needs_bf16):
        demands = [f"name {goal.model.model.name}, which needs {_vram_for(goal.model)}"] if goal.model else []
        yield f"the commands {listed(['ask for bf16', *demands] if goal.needs_bf16 else demands)}"
    if steps.names_gpu_nodes and not steps.unplaced.gpu:
        advice = "add --gres=gpu:1 if it needs one"
        yield f"the script names GPU nodes, but asks for no GPU and shows no use of one; {advice}"


def _card_meant(intended: IntendedGpu, type: str | None) -> str:
    if not intended.gb:
        return f"the type {type} does not tell the VRAM" if type else "the script names no card"
    models = listed(sorted(card.short_name for card in intended.cards), "or", 4)
    card = f"a MIG slice of {models}".removesuffix(" of ") if intended.is_sliced else models or "a card"
    has_sizes = any(len(card.sizes) > 1 for card in intended.cards)
    vram = f"at least {intended.gb} GB" if has_sizes and not intended.size_is_stated else f"{intended.gb} GB"
    return f"by {listed(f'--{name}' for name in intended.options)}, the script means {card} with {vram} of VRAM"


def _cards(kinds: Sequence[GpuKind]) -> str:
    return f"{listed((kind.name for kind in kinds), 'or', 4)} ({vram_span(kinds) or 'VRAM unknown'})"


def _given_unasked(result: Candidate) -> Iterator[str]:
    """What this cluster's defaults and whole nodes decide, and the author's address."""
    request, verdict, asked = result.request, result.verdict, result.goal.shape.gpus
    if (given := verdict.totals.get("gres/gpu", 0)) > asked:
        yield f"the job holds {count(given, 'GPU')} here, though it asks for {asked}"
    if "time" not in request and 0 < verdict.minutes < UNLIMITED:
        yield f"the script names no --time, so here it gets {duration(verdict.minutes)}"
    for resource, options in (("mem", MEMORY_OPTIONS), ("cpu", (*CPU_OPTIONS, "ntasks", "ntasks-per-node"))):
        if not request.first_of(*options) and (total := verdict.totals.get(resource)):
            default = amount(resource, total)
            yield f"the script names no --{options[0]}, so here it gets {default}, which may be less than it had"
    if address := request.get("mail-user"):
        yield f"mail still goes to {address}; change --mail-user if that is not you"


# What was given up


def _losses(steps: PortSteps) -> Iterator[str]:
    before, result = steps.unplaced, steps.result
    after, loss = result.resources, result.loss
    if steps.names_gpu_nodes and before.gpu:
        yield "the script asks for GPU nodes but for no number of GPUs; it now asks for 1 on each node"
    if after.gpu and after.gpu.name != "gpu":
        return
    yield from _unfit_cards(result)
    old, new = result.goal.shape, shape_of(after)
    if loss.gpus or loss.other_gpus_per_node:
        yield _other_shape(old, new)
    elif new.nodes < old.nodes:
        yield _smaller("node", old.nodes, new.nodes)
    if loss.time and before.minutes:
        yield f"gave up time: {duration(after.minutes)} instead of {duration(before.minutes)}, the most for these GPUs"
    yield from _other_sort_of_card(result)
    yield from _smaller_sizes(before, result)


def _unfit_cards(result: Candidate) -> Iterator[str]:
    goal, loss, kinds = result.goal, result.loss, result.kinds
    if loss.vram:
        yield _less_vram(goal.vram_gb, kinds)
    if goal.model and loss.room_for_model:
        cards = f"{count(shape_of(result.resources).gpus, 'GPU')}: {_cards(kinds)}"
        yield f"the model needs {_vram_for(goal.model)}, and the job gets {cards}"
    if loss.may_lack_needed_bf16:
        yield f"the commands ask for bf16, which {_cards(kinds)} may lack"
    if loss.mixes_cards:
        yield unlike_cards(kinds)


def _vram_for(need: ModelNeed) -> str:
    return f"about {need.gb:.0f} GB of VRAM{need.on_each}"


def _less_vram(gb: int, kinds: Sequence[GpuKind]) -> str:
    if not vram_span(kinds):
        return f"the script means {gb} GB of VRAM, and this cluster does not say what its card has"
    if min(max(kind.identity.sizes) for kind in kinds) >= gb:
        return f"the script means {gb} GB of VRAM, and this cluster does not say which size {_cards(kinds)} is"
    return f"gave up VRAM: {_cards(kinds)} instead of {gb} GB, since no larger card here takes your job"


def _other_shape(old: Shape, new: Shape) -> str:
    before, after = (f"{count(shape.gpus, 'GPU')} on {count(shape.nodes, 'node')}" for shape in (old, new))
    lost = "GPUs" if new.gpus < old.gpus else "the layout"
    return f"gave up {lost}: {after} instead of {before}. The commands may count on the old numbers"


def _other_sort_of_card(result: Candidate) -> Iterator[str]:
    if result.loss.other_maker:
        meant, here = sorted(result.goal.makers), sorted(kind.maker or USUAL_MAKER for kind in result.kinds)
        makers = f"the script is for {listed(meant, 'or')} cards, and these are {listed(here)}'s"
        yield f"{makers}: its programs need rebuilding"
    if result.loss.sliced:
        yield "the job may get a MIG slice instead of a whole GPU"
    if result.loss.may_lose_bf16:
        yield "the script's card computes in bf16, and this one may not"


def _smaller_sizes(before: Resources, result: Candidate) -> Iterator[str]:
    after, loss = result.resources, result.loss
    if loss.array_tasks:
        yield _smaller("array task", before.array.tasks, after.array.tasks)
    if loss.tasks:
        yield _smaller("task", layout_of(before).tasks, layout_of(after).tasks)
    if loss.cpus:
        yield _smaller("cpu", cpus_of(before), cpus_given(result.verdict, after))
    if loss.ram:
        yield _smaller("mem", ram_of(before), ram_given(result.verdict, after))
    if before.tmp_disk > after.tmp_disk:
        yield f"gave up {size(before.tmp_disk)} of local disk, which these nodes do not promise"
    if before.exclusive is not None and after.exclusive is None:
        yield "gave up --exclusive: a whole node here is more than the job asks for or may have"


def _smaller(resource: str, had: int, left: int) -> str:
    return f"gave up part of its size: {amount(resource, left)} instead of {amount(resource, had)}"
