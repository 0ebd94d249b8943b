"""The builder's fields: how each reads what people type, and what it shows of the request."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from gputui.flow.build import program_of, program_text
from gputui.gpus.model_size import read_need
from gputui.model.choices import ScriptOptions, UserChoices
from gputui.model.request import Request
from gputui.scripts.sweep import sweeps_of, sweeps_text
from gputui.suggest.gpu_choice import gpu_item, with_gpu
from gputui.syntax import quantities
from gputui.syntax.gres import Item
from gputui.syntax.options import CPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS
from gputui.syntax.values import check_value, value_fault

_NONE = "none"  # typed into a field, it leaves the option out


class Field(NamedTuple):
    label: str
    about: str
    edit: Callable[[UserChoices, str], UserChoices]  # an empty text hands the field back to the builder
    shown: Callable[[UserChoices, Request], str]


def _option(
    label: str, about: str, names: tuple[str, ...], read: Callable[[str], str] = str, show: Callable[[str], str] = str
) -> Field:
    """It edits whichever of these options the request has, so that a script keeps its own spelling."""

    def edit(choices: UserChoices, text: str) -> UserChoices:
        name = choices.request.first_of(*names) or names[0]
        value = read(text) if text and text.lower() != _NONE else None
        if text.lower() == _NONE:
            value = (None if choices.as_written else "") if name in MAY_BE_LEFT_OUT else read(text)
        if value:
            check_value(name, value)
        return replace(choices, request=choices.request.edited({name: value}))

    def shown(_: UserChoices, request: Request) -> str:
        name = request.first_of(*names)
        value = request.get(name or "") or ""
        if name in MAY_BE_LEFT_OUT and not value:
            return _NONE
        return value if not name or not value or value_fault(name, value) else show(value)

    return Field(label, about, edit, shown)


def _script_option(
    label: str, about: str, name: str, read: Callable[[str], Any] = os.path.expanduser, show: Callable[[Any], str] = str
) -> Field:
    def edit(choices: UserChoices, text: str) -> UserChoices:
        value = read(text) if text else getattr(ScriptOptions(), name)
        return replace(choices, script_options=(choices.script_options or ScriptOptions())._replace(**{name: value}))

    return Field(label, about, edit, lambda choices, _: show(getattr(choices.script_options or ScriptOptions(), name)))


def _count(text: str) -> str:
    return str(quantities.whole_number(text))


def _memory(text: str) -> str:
    # Slurm reads a bare 20 as MiB, which nobody means.
    small = text.replace(".", "").isdecimal() and quantities.typed_size(text) < 1024
    return quantities.write_size(quantities.typed_size(text, "g" if small else "m"))


def _gpus(choices: UserChoices, text: str) -> UserChoices:
    return replace(choices, request=with_gpu(choices.request, count=quantities.whole_number(text or "1")))


def _gpu_count(_: UserChoices, request: Request) -> str:
    gpus = asked_gpus(request)
    return str(gpus.count) if gpus else ""


def asked_gpus(request: Request) -> Item | None:
    _, item = gpu_item(request) or ("", None)
    return item


def _model(choices: UserChoices, text: str) -> UserChoices:
    mib = read_need(text).mib if text else 0
    return replace(choices, vram=mib, model_vram=mib)


def _program(choices: UserChoices, text: str) -> UserChoices:
    return replace(choices, request=replace(choices.request, program=program_of(text)))


FIELDS = {
    "gpus": Field(
        "GPUs",
        "How many on each node. Several cards are not one pool of VRAM: your program must be written to use them.",
        _gpus,
        _gpu_count,
    ),
    "cpus": _option(
        "CPUs",
        "They load and prepare the data. Too few starve the GPU; too many leave the node's other GPUs without any.",
        CPU_OPTIONS,
        _count,
    ),
    "memory": _option(
        "RAM",
        "System RAM (--mem), such as 20G or 1.5G. VRAM is the card's own memory: it is fixed, comes with the card, "
        "and no option raises it.",
        MEMORY_OPTIONS,
        _memory,
    ),
    "time": _option(
        "Time",
        "Such as 90m, 2h or 1-12:00:00. The job is ended then. A shorter one often starts sooner, in a gap.",
        ("time",),
        lambda text: quantities.write_time(quantities.typed_time(text)),
        lambda value: quantities.short_time(quantities.slurm_time(value)),
    ),
    "partition": _option(
        "Partition", "A group of nodes with its own limits. It follows the GPU; `none` leaves it out.", ("partition",)
    ),
    "nodes": _option("Nodes", "GPUs, CPUs and RAM count for each node. Most programs use only one.", ("nodes",)),
    "account": _option("Account", "The project that the job is charged to.", ("account",)),
    "qos": _option("QOS", "A set of limits and a priority.", ("qos",)),
    "constraint": _option("Constraint", "Features that the node must have: a, a&b or a|b.", ("constraint",)),
    "name": _option("Job name", "What squeue shows.", ("job-name",)),
    "vram": Field(
        "Min VRAM",
        "Land only on cards this large, such as 60G. The soonest of them is chosen.",
        lambda choices, text: replace(choices, vram=quantities.typed_size(text, "g") if text else 0, model_vram=0),
        lambda choices, _: f"{choices.vram / 1024:.4g}G" if choices.vram else "",
    ),
    "model": Field(
        "Model size",
        "Such as 7B, 70B int4 or 1B fp32 training. It rules out cards that are too small, and promises none.",
        _model,
        lambda *_: "",
    ),
    "program": Field(
        "Program",
        "What to run, or a batch script. Up and Down go through this folder's.",
        _program,
        lambda _, request: program_text(request.program),
    ),
    "sweep": _script_option(
        "Sweep",
        "Such as lr=0.1,0.01 seed=1..5: a task for each combination. {lr} in the program takes the value.",
        "sweeps",
        sweeps_of,
        sweeps_text,
    ),
    "preset": Field(
        "Save as",
        "A name, then F6. Open it again with gputui --preset NAME.",
        lambda choices, _: choices,
        lambda *_: "",
    ),
    "copies": _script_option(
        "Copies",
        "With the share launcher: how many processes, each with $COPY and a log.",
        "copies",
        quantities.whole_number,
    ),
    "runs": _script_option(
        "Runs", "With Checkpoint: the most runs in all, the first included.", "runs", quantities.whole_number
    ),
    "stage": _script_option("Stage", "A folder to copy to each node's local disk, as $DATA_DIR.", "stage"),
    "modules": _script_option(
        "Modules", "Modules to load, with blanks between.", "modules", lambda text: tuple(text.split()), " ".join
    ),
    "venv": _script_option("Venv", "The folder of a virtual environment to activate.", "venv"),
    "conda": _script_option("Conda", "A conda environment to activate.", "conda"),
    "apptainer": _script_option("Image", "An Apptainer image to run inside.", "apptainer"),
}
