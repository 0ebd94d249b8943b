"""How to tell a user what VRAM a GPU has."""

import re
from collections.abc import Sequence

from gputui.gpus.kinds import GpuKind
from gputui.model import format

# Letters are read one by one in L40S and RTX, and as a word in MIG and TITAN.
_TAKES_AN = re.compile(r"[aeio]|un|[fhlmnrsx][a-z]?\d|rt?x|mi\d", re.IGNORECASE)


def vram_span(kinds: Sequence[GpuKind]) -> str:
    """Words the VRAM of these GPUs, as in "40 or 80 GB". Empty if that of any is unknown."""
    sizes = sorted({size for kind in kinds for size in kind.identity.sizes})
    if not sizes or not all(kind.identity.sizes for kind in kinds):
        return ""
    if len(sizes) == 1:
        return f"{sizes[0]} GB"
    return f"{sizes[0]} {'or' if len(sizes) == 2 else 'to'} {sizes[-1]} GB"


def cards_in_words(kinds: Sequence[GpuKind], count: int = 1, widest: int = 80) -> str:
    """Words the GPUs that a job may get, as in "an A100 with 40 GB". Empty where nothing is known of them."""
    if not any(kind.identity.card or kind.type or kind.identity.sizes for kind in kinds):
        return ""
    names, span = list(dict.fromkeys(kind.name for kind in kinds)), vram_span(kinds)
    cards, vram = " or ".join(names), f" with {span}{' each' * (count > 1)}" if span else ""
    if len(names) > 2:
        cards = f"{'any' if count == 1 else f'{count} GPUs'} of {len(names)} kinds"
    elif count > 1:
        cards = f"{count} {cards} GPUs"
    else:
        cards = f"{'an' if _TAKES_AN.match(cards) else 'a'} {cards}"
    return cards + vram if len(cards + vram) <= widest else cards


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
