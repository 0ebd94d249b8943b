"""What the measurements of a job's GPUs mean. A load that was not measured is never taken for none."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from gputui.model import format
from gputui.model.codes import Code
from gputui.model.usage import Concern, Device, Moment

_IDLE, _WAITING, _CPUS_FULL, _VRAM_FULL = 0.05, 0.6, 0.85, 0.95  # shares
_LATELY, _LONG_PAUSE, _LONGEST_GAP = 300, 120, 15  # seconds
TOO_SHORT_TO_JUDGE = 300  # seconds, for a job that has not finished: its program may still have been loading


class GpuUse(NamedTuple):
    """A job's use of its GPUs over some time."""

    gpus: tuple[Device, ...]  # each with its mean load, and its memory at the peak
    seconds: float  # that were measured
    cpus_busy: float | None = None

    @property
    def load(self) -> float | None:
        return _mean([gpu.load for gpu in self.gpus])

    @property
    def memory(self) -> float | None:
        return max((gpu.memory_used or 0 for gpu in self.gpus), default=0) or None


def use_over(moments: Sequence[Moment]) -> GpuUse:
    by_gpu: dict[str, list[Device]] = {}
    for gpu in (gpu for moment in moments for gpu in moment.gpus):
        by_gpu.setdefault(gpu.index, []).append(gpu)
    gpus = (
        Device(
            index,
            samples[-1].model,
            memory_used=max((gpu.memory_used for gpu in samples if gpu.memory_used is not None), default=None),
            memory_total=samples[-1].memory_total,
            load=_mean([gpu.load for gpu in samples]),
        )
        for index, samples in by_gpu.items()
    )
    gaps = (later.at - earlier.at for earlier, later in pairwise(moments))
    seconds = sum(gap for gap in gaps if 0 < gap <= _LONGEST_GAP)
    return GpuUse(tuple(gpus), seconds, _mean([moment.cpus_busy for moment in moments]))


def use_lately(moments: Sequence[Moment], now: float) -> GpuUse:
    """The use in the last minutes. A start, and a short pause such as for a checkpoint, are left out."""
    recent = [moment for moment in moments if moment.at > now - _LATELY]
    if recent and not any(gpu.memory_total or gpu.load is not None for gpu in recent[-1].gpus):  # the tool has failed
        return use_over(recent[-1:])
    at_work = [at for at, moment in enumerate(recent) if any((gpu.load or 0) >= _IDLE for gpu in moment.gpus)]
    if not at_work:
        return use_over(recent)
    pause = use_over(recent[at_work[-1] + 1 :])
    return pause if pause.seconds >= _LONG_PAUSE else use_over(recent[at_work[0] : at_work[-1] + 1])


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return fmean(known) if known else None


def concerns_of(use: GpuUse, cpus: int, age: float | None = None) -> Iterator[Concern]:
    """What is amiss. `cpus` are those that the job holds, or 0. `age` is in seconds, for a job that still runs."""
    idle = [gpu for gpu in use.gpus if gpu.load is not None and gpu.load < _IDLE]
    working = [gpu for gpu in use.gpus if gpu.load is not None and gpu.load >= _IDLE]
    if idle and len(idle) == len(use.gpus):
        yield _idle(use, age)
    elif idle:
        yield _partly_idle(len(use.gpus), idle, len(working), age)
    if working and (starved := _starved(use._replace(gpus=tuple(working)), cpus, age)):
        yield starved
    full = [gpu for gpu in use.gpus if gpu.memory_total and (gpu.memory_used or 0) >= _VRAM_FULL * gpu.memory_total]
    if full:
        held = " of ".join(format.size(mib or 0) for mib in (full[0].memory_used, full[0].memory_total))
        which = f" on GPU {full[0].index}" if len(use.gpus) > 1 else ""
        message = (
            f"VRAM {_is(age)} nearly full{which}, at {held}, so one larger batch could end the job. A smaller "
            "batch or a larger card is safer. TensorFlow and vLLM fill it on purpose"
        )
        yield Concern(Code.VRAM_NEARLY_FULL, "VRAM nearly full", message)


def has_lasted(concern: Concern, use: GpuUse, age: float) -> bool:
    """Whether it has gone on for long enough to mark a running job. Every program starts on an idle GPU."""
    if concern.code is Code.VRAM_NEARLY_FULL:
        return True
    is_unused = concern.code is Code.IDLE_GPU and not all(gpu.holds_data for gpu in use.gpus)
    return use.seconds >= 60 or (age >= 60 and use.seconds >= (8 if is_unused else 30))


def _is(age: float | None) -> str:
    return "was" if age is None else "is"


def _idle(use: GpuUse, age: float | None) -> Concern:
    what, (was, has) = ("GPU", ("was", "has")) if len(use.gpus) == 1 else ("GPUs", ("were", "have"))
    if not use.seconds:
        told = f"the {what} {was} idle at the one moment measured"
    elif age is None:
        told = f"the {what} {was} all but idle"
    else:
        told = f"the {what} {has} been idle for the {format.span(use.seconds)} measured"
    if any(gpu.holds_data for gpu in use.gpus):
        cause = f"The program has {format.size(use.memory or 0)} there, so it waits: for data, input or another process"
    else:
        cause = 'The usual cause: the model and the data were never moved to the device, as by model.to("cuda")'
    young = ". But the job is young, and may still be loading" if age is not None and age < TOO_SHORT_TO_JUDGE else ""
    return Concern(Code.IDLE_GPU, f"{what} idle", f"{told}. {cause}{young}")


def _partly_idle(held: int, idle: Sequence[Device], working: int, age: float | None) -> Concern:
    is_all_known = working + len(idle) == held
    mark = f"{working} of {held} GPUs in use" if is_all_known else f"{len(idle)} of {held} GPUs idle"
    verb = _is(age) if len(idle) == 1 else "were" if age is None else "are"
    message = (
        f"{mark}: GPU{'s' * (len(idle) > 1)} {format.listed(gpu.index for gpu in idle)} {verb} idle. A program takes "
        "one GPU unless it is written and started for several, as by torchrun. Or ask for fewer, which starts sooner"
    )
    return Concern(Code.IDLE_GPU, mark, message)


def _starved(use: GpuUse, cpus: int, age: float | None) -> Concern | None:
    if use.load is None or use.load >= _WAITING or not cpus or (use.cpus_busy or 0) < _CPUS_FULL * cpus:
        return None
    busy = f"its only CPU {_is(age)}" if cpus == 1 else f"all {cpus} CPUs {'were' if age is None else 'are'}"
    message = (
        f"the GPU {_is(age)} at {use.load:.0%} load while {busy} busy, so it probably waits for the data loader. "
        "Ask for more CPUs, and give the loader as many workers (num_workers)"
    )
    return Concern(Code.STARVED_GPU, "GPU waits for CPUs", message)
