"""Advice that is true of every request. The commands print it only where it matters; the JSON always has it."""

from collections.abc import Iterable, Iterator
from typing import cast

from gputui.gpus.kinds import GpuKind
from gputui.lint.cost import Cost
from gputui.model.findings import Finding, Message, Said, old

_DEAR = 100  # GPU-hours


def worth_saying(findings: Iterable[Finding]) -> Iterator[Finding]:
    for finding in findings:
        fact = finding.message
        if old(fact).kind == "mem-is-not-vram" and _vram_is_settled(fact):
            kinds, gpus, memory = (old(fact).values[name] for name in ("kinds", "gpus", "memory"))
            yield finding._replace(message=Said("mem-is-not-vram", kinds=kinds, gpus=gpus, memory=memory, sources=()))
        elif not (_is_cheap(fact) or _is_one_process_on_one_gpu(fact)):
            yield finding


def _vram_is_settled(fact: Message) -> bool:
    return all(len(kind.identity.sizes) == 1 for kind in cast(tuple[GpuKind, ...], old(fact).values["kinds"]))


def _is_cheap(fact: Message) -> bool:
    """An array's cost is always worth saying: nobody has multiplied it out."""
    if old(fact).kind != "cost":
        return False
    cost = cast(Cost, old(fact).values["cost"])
    return cost.gpu_hours < _DEAR and cost.array_tasks <= 1


def _is_one_process_on_one_gpu(fact: Message) -> bool:
    if old(fact).kind != "one-process-starts" or old(fact).values["unused"]:
        return False
    return bool(old(old(fact).values["sees"]).values.get("gpus", 1) == 1)
