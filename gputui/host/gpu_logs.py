"""What was measured of a job's GPUs over time: the log of --monitor, and the one that gputui keeps of its meters."""

import contextlib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from gputui.host import files, logs, probes
from gputui.jobs.logs.log_files import LogFile
from gputui.model.errors import InputError
from gputui.model.job_record import JobRecord
from gputui.model.usage import Device, Moment
from gputui.scripts.vendors import MONITOR_SECONDS, monitor_log

Extent = Literal["end", "samples", "whole"]  # a list of many jobs cannot read each log whole
_WHOLE, _END = 2 * logs.MIB, logs.MIB // 16  # bytes
_MONITOR_LINES = 320  # five minutes of ten GPUs
_SAMPLES, _SAMPLE_LINES = 20, 24
_DAYS_KEPT = 30
# In the meters' log it stands before each moment's lines, which are as --monitor's. 1 is the format's version.
_HEADING = re.compile(r"meters 1 at=(\d+(?:\.\d+)?) cpus=(\d+(?:\.\d+)?)? ram=(\d+)?")


def monitored(job: JobRecord, extent: Extent) -> tuple[Moment, ...]:
    """What --monitor has logged."""
    return _moments_at(os.path.join(job.folder, monitor_log(job.raw_id)), extent)


def metered(cluster: str, job: JobRecord, extent: Extent) -> tuple[Moment, ...]:
    """What the meters have measured of the job's present or last run, whenever it was on view."""
    return _moments_at(_meters_path(cluster, job), extent)


def keep(cluster: str, job: JobRecord, moment: Moment) -> None:
    """Adds to the meters' log. It never raises: a full home must not stop the meters."""
    path = _meters_path(cluster, job)
    heading = f"meters 1 at={moment.at:.1f} cpus={_written(moment.cpus_busy, 2)} ram={_written(moment.memory)}\n"
    rows = (
        f"{gpu.index}, {_written(gpu.load and gpu.load * 100)}, {_written(gpu.memory_used)}, "
        f"{_written(gpu.memory_total)}\n"
        for gpu in moment.gpus
    )
    with contextlib.suppress(OSError, InputError):
        if not os.path.exists(path):
            files.store(path, b"")
            _forget_old_logs(os.path.dirname(path))
        with open(path, "a") as log:
            log.write("".join((heading, *rows)))


def _written(figure: float | None, decimals: int = 0) -> str:
    return "" if figure is None else f"{figure:.{decimals}f}"


def _meters_path(cluster: str, job: JobRecord) -> str:
    name = re.sub(r"[^\w-]", "_", f"{cluster}-{job.raw_id}-{job.started or 0:.0f}")  # ids come round again
    return os.path.join(files.state_folder(), "meters", f"{name}.log")


def _forget_old_logs(folder: str) -> None:
    for entry in os.scandir(folder):
        if entry.stat().st_mtime < time.time() - _DAYS_KEPT * 86400:
            os.unlink(entry.path)


def _moments_at(path: str, extent: Extent) -> tuple[Moment, ...]:
    return next((_read(file, extent) for file in logs.files_at([path])), ())


@lru_cache(256)
def _read(file: LogFile, extent: Extent) -> tuple[Moment, ...]:
    size = _END if extent == "end" else _WHOLE
    text = files.read_tail(file.path, size)
    lines = text.splitlines()[file.size > size :]  # the first may be cut
    if "meters 1 " in text:  # few jobs have such a log, and its times must stay
        return moments_in(lines, file.written)
    if extent == "samples":
        stride = max(_SAMPLE_LINES, len(lines) // _SAMPLES)
        lines = [line for at in range(0, len(lines), stride) for line in lines[at : at + _SAMPLE_LINES]]
    return moments_in(lines[-_MONITOR_LINES:] if extent == "end" else lines, file.written)


def moments_in(lines: Iterable[str], written_at: float) -> tuple[Moment, ...]:
    """Reads either log. --monitor's has no times: a GPU's next line begins a moment, and the last is the file's."""
    found: list[tuple[re.Match[str] | None, dict[str, Device]]] = []
    for line in lines:
        if heading := _HEADING.fullmatch(line):
            found.append((heading, {}))
        for gpu in () if heading else probes.samples_in(line):
            if not found or gpu.index in found[-1][1]:
                found.append((None, {}))
            found[-1][1][gpu.index] = gpu
    # The tools may count as the node does, and a job's GPUs count from 0.
    indexes = sorted({index for _, gpus in found for index in gpus}, key=int)
    moments = []
    for at, (heading, gpus) in enumerate(found, 1):
        if not heading and 1 < at == len(found) and len(gpus) < len(found[-2][1]):  # it is being written
            continue
        own = tuple(_numbered(gpus[index], number) for number, index in enumerate(indexes) if index in gpus)
        if heading:
            when, cpus, memory = (float(figure) if figure else None for figure in heading.groups())
            moments.append(Moment(when or 0, own, cpus, memory))
        else:
            moments.append(Moment(written_at - MONITOR_SECONDS * (len(found) - at), own))
    return tuple(moments)


def _numbered(gpu: Device, number: int) -> Device:
    return gpu if gpu.index == str(number) else replace(gpu, index=str(number))
