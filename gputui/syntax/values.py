"""Which values each option takes, and what a refused one was meant to be."""

import contextlib
import re
from collections.abc import Callable
from functools import lru_cache

from gputui.model.errors import InputError
from gputui.model.findings import Message, Said
from gputui.model.releases import Release
from gputui.model.request import Tool
from gputui.syntax import gres, hostlist, quantities
from gputui.syntax.constraint import read_constraint
from gputui.syntax.keywords import CHOICES, check_availability, check_moment
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS

_SIZES = (*MEMORY_OPTIONS, "tmp")
_TIMES = ("time", "time-min")
_COUNTS = (
    *("cpus-per-task", "cpus-per-gpu", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "ntasks-per-core"),
    *("ntasks-per-socket", "mincpus", "sockets-per-node", "cores-per-socket", "threads-per-core"),
    *("ntasks-per-tres", "thread-spec", "threads", "msg-timeout"),
)
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(_SIZES, quantities.slurm_size),
    **dict.fromkeys(_TIMES, quantities.slurm_time),
    **dict.fromkeys(_COUNTS, quantities.whole_number),
    **dict.fromkeys(GPU_OPTIONS, lambda text: text and gres.asked_gres(text, "gpu:")),
    "gres": lambda text: text and gres.asked_gres(text),
    "delay-boot": quantities.slurm_time,
    "nodes": quantities.node_range,
    "array": lambda text: text and quantities.array_extent(text),
    "constraint": lambda text: text and read_constraint(text),
    **dict.fromkeys(("nodelist", "exclude"), lambda text: "/" in text or hostlist.expand(text)),
    **dict.fromkeys(("begin", "deadline"), check_moment),
    **CHOICES,
}


def check_value(name: str, value: str, release: Release | None = None, tool: Tool = "sbatch") -> None:
    """Raises InputError if Slurm refuses this value. Without a release, only if all of them do."""
    _READERS.get(name, str)(value)
    if release:
        check_availability(name, value, release, tool)


@lru_cache(1024)
def value_fault(name: str, value: str, release: Release | None = None, tool: Tool = "sbatch") -> Message | None:
    """Says why Slurm refuses this value, if it does."""
    try:
        check_value(name, value, release, tool)
    except InputError as error:
        return Said("invalid-value", option=name, problem=str(error))
    return None


def as_slurm_takes(name: str, value: str) -> str:
    """A size or a time as people type it, in Slurm's spelling. Other values stay as they are."""
    if name in _SIZES:
        return quantities.write_size(quantities.typed_size(value))
    if name in _TIMES:
        return quantities.write_time(quantities.typed_time(value))
    return value


def intended_value(name: str, value: str) -> str | None:
    """The one thing that a refused value can have meant."""
    with contextlib.suppress(InputError):
        if name in GPU_OPTIONS and re.fullmatch(r"(gpu:)?[0-9]+[a-z_][\w.+-]*", value, re.IGNORECASE):
            intended = f"{value}:1"
        elif name == "gres":
            intended = value.replace("=", ":")
        else:
            intended = as_slurm_takes(name, value)
        if intended != value and not value_fault(name, intended):
            return intended
    return None
