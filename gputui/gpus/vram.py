"""How to tell a user what VRAM a GPU has."""

from collections.abc import Sequence

from gputui.gpus.kinds import GpuKind
from gputui.model import format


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
