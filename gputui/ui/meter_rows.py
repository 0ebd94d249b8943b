"""The meters of a running job: each GPU's load and VRAM, its CPUs and its RAM, with their last minute or two."""

from collections.abc import Callable, Sequence
from statistics import fmean

from rich.text import Text

from gputui.flow.meters import MeterReading
from gputui.model import format
from gputui.model.job import array_of
from gputui.model.usage import Device, Moment
from gputui.ui.text import ACCENT, ASCII_ONLY, meter, text

LABEL = 9  # cells
_LEVELS = "_.-=+*##" if ASCII_ONLY else "▁▂▃▄▅▆▇█"
_CELL_SECONDS = 10  # of the history; --monitor measures no oftener
_STALE = 30  # seconds
_WORDS = 40  # cells of a row that are neither bar nor history
_Share = Callable[[Moment], float | None]


def bar_cells(width: int) -> int:
    return max(4, min(16, (width - _WORDS) // 4))


def meter_rows(meters: MeterReading, cpus: int, now: float, width: int, most_gpus: int) -> list[Text]:
    if not meters.moments or now - meters.moments[-1].at > _STALE:
        told = "unknown" if meters.held or meters.has_stopped else "Measuring…"
        return [text((f"{'Use':<{LABEL}}", "dim"), (told, "dim"))]
    moments, gpus = meters.moments, meters.moments[-1].gpus
    shown = gpus if len(gpus) <= most_gpus else gpus[: most_gpus - 1]
    rows = [_gpu_row(moments, at, width) for at in range(len(shown))]
    if rest := gpus[len(shown) :]:
        rows.append(text((f"{len(rest)} more ".ljust(LABEL), "dim"), _loads_of(rest)))
    memory, last = meters.held.memory if meters.held else 0, moments[-1]
    if last.memory is not None:
        busy = _percent(_share(last.cpus_busy, cpus))
        load = _half(format.count(cpus, "CPU"), moments, lambda moment: _share(moment.cpus_busy, cpus), busy, width)
        used = _half("RAM", moments, lambda moment: _share(moment.memory, memory), _sizes(last.memory, memory), width)
        rows.append(text(load, used))
    return rows


def nodes_of_gpus(meters: MeterReading) -> str:
    """Which GPUs are on which node, for a job with several."""
    by_node: dict[str, list[int]] = {}
    for at, (node, _) in enumerate(meters.gpus):
        by_node.setdefault(node, []).append(at)
    return "; ".join(f"GPU {array_of(own)} on {node}" for node, own in by_node.items()) if len(by_node) > 1 else ""


def _gpu_row(moments: Sequence[Moment], at: int, width: int) -> Text:
    def own(moment: Moment) -> Device:
        return moment.gpus[at] if at < len(moment.gpus) else Device("", "")

    def vram(moment: Moment) -> float | None:
        return _share(own(moment).memory_used, own(moment).memory_total)

    gpu, name = own(moments[-1]), "GPU" if len(moments[-1].gpus) == 1 else f"GPU {at}"
    load = _half(name, moments, lambda moment: own(moment).load, _percent(gpu.load), width)
    return text(load, _half("VRAM", moments, vram, _sizes(gpu.memory_used, gpu.memory_total), width))


def _half(name: str, moments: Sequence[Moment], share: _Share, figure: str, width: int) -> Text:
    """A name, a bar, its figure and its history. Memory is the right half of a row, and turns red when nearly full."""
    is_memory, cells, now = name.endswith("RAM"), bar_cells(width), share(moments[-1])
    label = f"  {name:<5}" if is_memory else f"{name:<{LABEL}}"
    bar = meter(now, 1, cells, "red" if is_memory and (now or 0) >= 0.95 else "green")
    spare = width - _WORDS - 2 * cells
    history = _history(moments, share, min(30, spare // 3 if is_memory else spare - spare // 3))
    return text((label, "dim"), bar, f" {figure:<{13 if is_memory else 7}} ", (history, ACCENT))


def _history(moments: Sequence[Moment], share: _Share, cells: int) -> str:
    """A blank stands where nothing was measured."""
    last, by_cell = int(moments[-1].at // _CELL_SECONDS), dict[int, list[float]]()
    for moment in moments:
        if (value := share(moment)) is not None:
            by_cell.setdefault(last - int(moment.at // _CELL_SECONDS), []).append(value)
    levels = (round(min(1, fmean(by_cell[age])) * 7) if age in by_cell else None for age in reversed(range(cells)))
    return "".join(" " if level is None else _LEVELS[level] for level in levels)


def _share(amount: float | None, total: float | None) -> float | None:
    return min(1, round(amount / total, 2)) if amount is not None and total else None


def _percent(load: float | None) -> str:
    return "unknown" if load is None else f"{load:.0%}"


def _sizes(used: float | None, total: float | None) -> str:
    return "unknown" if used is None else " of ".join(map(format.size, (used, total) if total else (used,)))


def _loads_of(gpus: Sequence[Device]) -> str:
    return " ".join("?" if gpu.load is None else _percent(gpu.load) for gpu in gpus)
