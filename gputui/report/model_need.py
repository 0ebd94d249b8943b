"""A model's need as the user is told it: the sum, its parts, and what it rests on."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.gpus.need import HEADROOM, CardNeed, ModelNeed
from gputui.model.workload import USES

_BASES = {
    "files": "from its config and weights",
    "config": "from its config",
    "weights": "from its weights alone, with a usual shape",
    "name": "from its name alone, with a usual shape",
}
_FLAGS = {"weights": " (--precision)", "activations": " (--batch-size, --tokens)"}


class Part(NamedTuple):
    name: str
    gb: float
    counted: str


def headline(need: ModelNeed) -> str:
    """Such as "Qwen3-8B, LoRA: 27 GB"."""
    return f"{need.model.name}, {USES[need.use]}: {CardNeed(model=need).shown}"


def parts_of(need: ModelNeed) -> list[Part]:
    """Those that this use has."""
    batch = f"{need.batch_size:,} x {need.tokens:,} tokens"
    trained = "every weight" if need.use == "full" else f"adapters of {_billions(need.trained_parameters)} parameters"
    checkpointing = ", recomputed" if need.trains and need.given.recompute else ""
    told = (
        ("weights", f"{_billions(need.model.parameters)} parameters in {need.precision}"),
        ("gradients", f"for {trained}"),
        ("optimizer", "AdamW, and those weights in fp32"),
        ("activations", f"{batch}{checkpointing}"),
        ("KV cache", batch),
        ("overhead", f"CUDA's own share, buffers and {HEADROOM:.0%} of headroom"),
    )
    return [Part(name, gb, counted) for (name, counted), gb in zip(told, need.parts) if gb]


def _billions(number: float) -> str:
    return f"{number / 1e9:,.1f}B".replace(".0B", "B") if number >= 1e9 else f"{number / 1e6:.3g}M"


def part_rows(need: ModelNeed, *, with_flags: bool) -> list[str]:
    """With the flags, a row names those that lower its part."""
    flags = _FLAGS if with_flags else {}
    return [f"{name:<11}{gb:>7,.1f} GB  {counted}{flags.get(name, '')}" for name, gb, counted in parts_of(need)]


def basis(need: ModelNeed) -> str:
    return f"an estimate {_BASES[need.model.known_from]}"


def assumptions(need: ModelNeed) -> Iterator[str]:
    if need.split:
        copied = f" With a whole copy on each, as under DDP, each needs {CardNeed(model=need).on(1).shown}."
        how = {"infer": '; on one node, device_map="auto" does that.', "serve": "."}.get(need.use, f".{copied}")
        yield f"It is split over {need.gpus} GPUs by {need.split}{how}"
    if need.use != need.given.use:
        yield f"Weights in {need.precision} have no gradients, so this counts adapters, as for QLoRA."
    if need.given.precision not in (None, need.precision) and need.use != "qlora":
        yield f"The weights stay in {need.precision}, as they are stored."
    if need.use == "serve" and need.model.packing != "gguf":
        split = [f"--{need.split.replace(' ', '-')}-size {need.gpus}"] if need.split else []
        yield f"Give vLLM {' '.join([*split, f'--max-model-len {need.tokens}'])} to match."
    if 0 < (context := need.model.shape.context) < need.tokens and need.model.shape_is_known:
        yield f"Its config allows only {context:,} tokens."
    if need.model.known_from == "weights":
        yield "Its config is missing, broken or of an unknown kind, so its activations are a guess."


def explanation(need: ModelNeed, *, with_flags: bool = True) -> str:
    rows = (f"  {row}" for row in part_rows(need, with_flags=with_flags))
    return "\n".join((f"{headline(need)} of VRAM{need.on_each}", *rows, f"This is {basis(need)}.", *assumptions(need)))


def as_json(need: CardNeed) -> dict[str, object]:
    """The keys that `gpus` and `build` gain."""
    if not (model := need.model):
        return {"vram_needed_gb": need.gb} if need else {}
    return {
        "vram_needed_gb": need.gb,
        "vram_parts": {name: round(gb, 6) for name, gb in model.parts._asdict().items()},
        "model": {
            "name": model.model.name,
            "parameters": model.model.parameters,
            "weight_bytes": model.weight_bytes,
            "known_from": model.model.known_from,
            "use": model.use,
            "precision": model.precision,
            "batch_size": model.batch_size,
            "tokens": model.tokens,
            "gpus": model.gpus,
            "split": model.split,
            "assumptions": [f"This is {basis(model)}.", *assumptions(model)],
        },
    }
