"""What the user's choices demand of a card, and what to say where the cards or the RAM fall short of that."""

from collections.abc import Iterator, Sequence

from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import CardNeed, ModelNeed, need_of
from gputui.lint.request_rules import asks_for_no_gpu
from gputui.model import format
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.suggest.gpu_choice import shape_of
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import parse_resources
from gputui.verdict.result import Cause, Verdict

UNMET = (Code.VRAM_TOO_SMALL, Code.UNSUITABLE_CARD)
_FEWEST_TOKENS = 1024  # that are proposed


def need_for(choices: UserChoices) -> CardNeed:
    if (choices.vram or choices.workload.model) and asks_for_no_gpu(choices.request):
        return CardNeed()
    gpus = gpus_in(choices.request) if choices.workload.model else 1
    return need_of(choices.workload, choices.vram, gpus)


def gpus_in(request: Request) -> int:
    """Of the whole job. Without a number, each node has one."""
    shape = shape_of(parse_resources(request, None))
    return shape.gpus or shape.nodes


def vram_words(need: CardNeed) -> str:
    return f"{need.shown} of VRAM"


def unmet(need: CardNeed, usable: Sequence[GpuKind], chosen: Sequence[GpuKind]) -> Cause:
    """Why none of the chosen cards will do, or without a choice none of the usable ones."""
    options = GPU_OPTIONS if chosen and not need.model else ()  # a model's fixes say more than one option
    sized = [kind for kind in chosen or usable if kind.identity.sizes]
    if not sized:
        return Cause("never", Code.VRAM_TOO_SMALL, f"no card that you may use is known to have {vram_words(need)}")
    largest = max(sized, key=lambda kind: (not need.lacking_in(kind), kind.identity.least_gb))
    if need.model and (lacking := need.lacking_in(largest)):
        return Cause("never", Code.UNSUITABLE_CARD, _unsuitable(need.model, largest, lacking, bool(chosen)))
    wanted, has = vram_words(need), largest.identity.vram
    if need.model and largest.identity.least_gb >= need.gb:  # only its real size falls short
        wanted, has = f"{need.model.mib:,} MiB of VRAM", f"{min(largest.identity.real_mib):,} MiB"
    has += ", which counts at its smallest" if len(largest.identity.sizes) > 1 and not chosen else ""
    if need.model and need.model.mib >= need.vram:
        wanted += need.model.on_each
        card = f"{largest.name} has" if chosen else f"the largest card for it, {largest.name}, has"
        message = f"{need.model.model.name} needs about {wanted}, and {card} {has}{_lowered(need, largest)}"
    elif chosen:
        message = f"you ask for {wanted}, and {largest.name} has {has}"
    else:
        message = (
            f"no card that you may use has {wanted}; the largest is {largest.name}, with {has}. "
            "Several cards add up only if the program splits the model; then ask for each card's share"
        )
    return Cause("never", Code.VRAM_TOO_SMALL, message, options)


def _lowered(need: CardNeed, kind: GpuKind) -> str:
    """The mildest change to the work that lets it fit this card, as a further sentence."""
    assert need.model
    model, given = need.model, need.model.given
    changes = [
        *((f"--batch-size {size}", given._replace(batch_size=size)) for size in _halves(model.batch_size, 1)),
        *((f"--tokens {size}", given._replace(tokens=size)) for size in _halves(model.tokens, _FEWEST_TOKENS)),
        *((f"--for {use}", given._replace(use=use)) for use in ("lora", "qlora") if model.trains),
        *([] if model.trains else [("--precision int4", given._replace(precision="int4"))]),
    ]
    fitting = (flag for flag, lower in changes if need_of(lower, need.vram, model.gpus).is_met_by(kind))
    return next((f". With {flag} it fits" for flag in fitting), "")


def _halves(number: int, least: int) -> list[int]:
    return [half for times in range(1, number.bit_length()) if (half := number >> times) >= least]


def _unsuitable(need: ModelNeed, kind: GpuKind, lacking: str, is_chosen: bool) -> str:
    if lacking == "a slice":
        return f"a model cannot be split over MIG slices such as {kind.name}"
    if lacking == "too old":
        cards = kind.name if is_chosen else "every card that you may use"
        return f"{cards} is too old for the libraries that this work takes"
    precision, other = lacking.removeprefix("no "), "fp32" if need.model.overflows_fp16 else "fp16"
    cards = f"{kind.name} lacks it" if is_chosen else "no card that you may use is known to have it"
    if precision == need.model.precision == "fp8":
        return f"{need.model.name} needs fp8, and {cards}. Take a checkpoint in another precision"
    return f"this work needs {precision}, and {cards}. If your program can use {other}, give --precision {other}"


def model_findings(need: ModelNeed, kinds: Sequence[GpuKind], verdict: Verdict) -> Iterator[Finding]:
    """What a request that can run must still mind, on these cards."""
    if older := [kind.name for kind in kinds if need.falls_back_to_fp16(kind)]:
        how = "--dtype half" if need.use == "serve" else "dtype=torch.float16"
        yield Finding(Code.USE_FP16, f"{format.listed(older, 'or', 3)} has no bf16, so load the model in fp16: {how}")
    if any(not kind.identity.sizes for kind in kinds):
        unsized = "nothing tells this cluster's VRAM; see the site's documentation"
        yield Finding(
            Code.MODEL_TOO_LARGE, f"{need.model.name} needs about {vram_words(CardNeed(model=need))}, and {unsized}"
        )
    if not has_ram_for(need, verdict):
        ram, weights = format.size(_ram_on_a_node(verdict)), format.size(need.weight_bytes / 2**20)
        enough = format.size(need.ram_mib_for(verdict.fits[0].allocation.gpus))
        message = (
            f"{ram} of system RAM is less than the model's {weights} of weights, so loading may be killed. "
            f"Use --mem={enough}, which holds its whole download, or load straight to the GPU"
        )
        yield Finding(Code.RAM_FOR_MODEL, message, options=MEMORY_OPTIONS)


def has_ram_for(need: ModelNeed, verdict: Verdict) -> bool:
    return not 0 < _ram_on_a_node(verdict) * verdict.totals.get("node", 1) * 2**20 < need.weight_bytes


def _ram_on_a_node(verdict: Verdict) -> int:
    """0 where that is not known."""
    return min((fit.allocation.memory for fit in verdict.fits), default=0)
