"""VRAM: the least that a model needs, and how to tell a user what a GPU has."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from gputui.gpus.kinds import GpuKind
from gputui.model import format
from gputui.model.errors import InputError

BYTES_PER_WEIGHT = {"fp32": 4.0, "bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "int8": 1.0, "int4": 0.5}
QUANTISED = ("fp8", "int8", "int4")
_SCALE = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12, "": 1}


class ModelSize(NamedTuple):
    """A model, as far as its VRAM goes. Activations come on top, so this only ever rules cards out."""

    parameters: float
    precision: str
    training: bool

    @property
    def parts(self) -> list[tuple[str, float]]:
        """What is kept for each parameter, and in how many bytes."""
        weight = BYTES_PER_WEIGHT[self.precision]
        if not self.training or self.precision in QUANTISED:
            return [("weights", weight)]
        # PyTorch's AdamW keeps its two moments in the weights' type.
        return [("weights", weight), ("gradients", weight), ("Adam's state", 2 * weight)]

    @property
    def gb(self) -> float:
        return sum(each for _, each in self.parts) * self.parameters / 2**30

    @property
    def mib(self) -> int:
        return math.ceil(self.gb * 1024)


def read_model_size(text: str) -> ModelSize:
    """Reads a description such as "7B", "70b int4" or "1.3B fp32 training"."""
    found = re.fullmatch(r"\s*(?P<number>\d{1,15}(\.\d+)?)\s*((?P<scale>[kmbgt])\b)?(?P<rest>.*)", text.lower())
    if not found or not float(found["number"]) or (not found["scale"] and float(found["number"]) < 1e4):
        raise InputError(f"{text.strip()!r} does not start with a number of parameters, such as 7B or 350M")
    precision, training = "bf16", False
    for word in re.findall(r"\w+", found["rest"]):
        if word in BYTES_PER_WEIGHT:
            precision = word
        elif word in ("train", "training", "inference"):
            training = word != "inference"
        else:
            raise InputError(f"{word!r} is none of {', '.join(BYTES_PER_WEIGHT)}, training or inference")
    return ModelSize(float(found["number"]) * _SCALE[found["scale"] or ""], precision, training)


def arithmetic(model: ModelSize) -> list[str]:
    """Shows how a model's VRAM is worked out, one line for each step."""
    shown = f"{model.parameters / 1e9:g}B"
    lines = [
        f"{name}: {shown} x {each:g} bytes = {each * model.parameters / 2**30:.1f} GB" for name, each in model.parts
    ]
    if model.training and model.precision in QUANTISED:
        lines.append("quantised weights have no gradients; the adapters that you train come on top")
    total = f"at least {model.gb:.1f} GB ({model.mib:,} MiB)"
    return [*lines, f"{total}. Activations come on top, so a larger card may still be too small"]


def vram_span(kinds: Sequence[GpuKind]) -> str:
    """Words the VRAM of these GPUs, as in "40 or 80 GB". Empty if that of any is unknown."""
    sizes = sorted({size for kind in kinds for size in kind.identity.sizes})
    if not sizes or not all(kind.identity.sizes for kind in kinds):
        return ""
    if len(sizes) == 1:
        return f"{sizes[0]} GB"
    return f"{sizes[0]} {'or' if len(sizes) == 2 else 'to'} {sizes[-1]} GB"


def vram_lesson(kinds: Sequence[GpuKind], gpus: int, memory: int, unsized: str = "System RAM") -> tuple[str, str]:
    """Explains that --mem is not VRAM, in two short lines with this request's own numbers."""
    span = vram_span(kinds)
    vram = f"{span} of VRAM" if span else "VRAM"
    ram = f"{format.size(memory)} of system RAM" if memory else unsized
    cure = "Raising --mem never cures CUDA out-of-memory."
    if kinds and kinds[0].gres != "gpu":
        return f"{ram}. A {kinds[0].gres} reserves no VRAM: others share it.", cure
    if gpus > 1:
        return f"{ram}. Each GPU has its own {vram},", f"not one pool. {cure}"
    return f"{ram}; the GPU's {vram} is on top.", cure
