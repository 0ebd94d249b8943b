"""The fields that take text: how each reads what people type, and what it shows of the request."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gputui.flow.build import program_of
from gputui.flow.workload import WorkloadField, with_workload_text
from gputui.lint.request_rules import asks_for_no_gpu
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.model.script_options import SCRIPT_OPTIONS, ScriptOptions
from gputui.model.workload import Model
from gputui.scripts.commands import program_text
from gputui.scripts.option_values import text_of, with_text
from gputui.suggest.gpu_choice import gpu_item, with_gpu_count
from gputui.syntax import quantities
from gputui.syntax.gres import GresItem
from gputui.syntax.options import CPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS
from gputui.syntax.values import check_value, value_fault

_NONE = "none"  # typed into a field, it leaves the option out

AMOUNTS = ("gpus", "cpus", "memory", "time", "nodes", "vram", "batch_size", "tokens")  # the fields that take a number


class FormField(NamedTuple):
    label: str
    about: str
    edit: Callable[[UserChoices, str], UserChoices]  # an empty text hands the field back to the builder
    shown: Callable[[UserChoices, Request], str]


def _slurm_option(
    label: str, about: str, names: tuple[str, ...], read: Callable[[str], str] = str, show: Callable[[str], str] = str
) -> FormField:
    """The field for a Slurm option. It edits whichever of `names` the request has, so a script keeps its spelling."""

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

    return FormField(label, about, edit, shown)


def _script_option(name: str) -> FormField:
    """The field for a row of the table of script options."""

    def edit(choices: UserChoices, text: str) -> UserChoices:
        return replace(choices, script_options=with_text(choices.script_options or ScriptOptions(), name, text))

    def shown(choices: UserChoices, _: Request) -> str:
        return text_of(choices.script_options or ScriptOptions(), name)

    return FormField(SCRIPT_OPTIONS[name].label, SCRIPT_OPTIONS[name].about, edit, shown)


def _count(text: str) -> str:
    return str(quantities.whole_number(text))


def _memory(text: str) -> str:
    # Slurm reads a bare 20 as MiB, which nobody means.
    small = text.replace(".", "").isdecimal() and quantities.typed_size(text) < 1024
    return quantities.write_size(quantities.typed_size(text, "g" if small else "m"))


def _gpus(choices: UserChoices, text: str) -> UserChoices:
    return replace(choices, request=with_gpu_count(choices.request, quantities.whole_number(text or "1", 0)))


def _gpu_count(_: UserChoices, request: Request) -> str:
    gpus = asked_gpus(request)
    return str(gpus.count) if gpus else "0" if asks_for_no_gpu(request) else ""


def asked_gpus(request: Request) -> GresItem | None:
    _, item = gpu_item(request) or ("", None)
    return item


def _of_workload(key: WorkloadField, label: str, about: str) -> FormField:
    def edit(choices: UserChoices, text: str) -> UserChoices:
        return replace(choices, workload=with_workload_text(choices.workload, key, text))

    def shown(choices: UserChoices, _: Request) -> str:
        value = getattr(choices.workload, key)
        return value.text if isinstance(value, Model) else str(value or "")

    return FormField(label, about, edit, shown)


def _program(choices: UserChoices, text: str) -> UserChoices:
    return replace(choices, request=replace(choices.request, program=program_of(text)))


FIELDS = {
    "gpus": FormField(
        "GPUs",
        "How many on each node; 0 for a step that needs none. Several cards are not one pool of VRAM: your program "
        "must be written to use them.",
        _gpus,
        _gpu_count,
    ),
    "cpus": _slurm_option(
        "CPUs",
        "They load and prepare the data. Too few starve the GPU; too many leave the node's other GPUs without any.",
        CPU_OPTIONS,
        _count,
    ),
    "memory": _slurm_option(
        "RAM",
        "System RAM (--mem), such as 20G or 1.5G. VRAM is the card's own memory: it is fixed, comes with the card, "
        "and no option raises it.",
        MEMORY_OPTIONS,
        _memory,
    ),
    "time": _slurm_option(
        "Time",
        "Such as 90m, 2h or 1-12:00:00. The job is ended then. A shorter one often starts sooner, in a gap.",
        ("time",),
        lambda text: quantities.write_time(quantities.typed_time(text)),
        lambda value: quantities.short_time(quantities.slurm_time(value)),
    ),
    "partition": _slurm_option(
        "Partition", "A group of nodes with its own limits. It follows the GPU; `none` leaves it out.", ("partition",)
    ),
    "nodes": _slurm_option("Nodes", "GPUs, CPUs and RAM count for each node. Most programs use only one.", ("nodes",)),
    "account": _slurm_option("Account", "The project that the job is charged to.", ("account",)),
    "qos": _slurm_option("QOS", "A set of limits and a priority.", ("qos",)),
    "constraint": _slurm_option("Constraint", "Features that the node must have: a, a&b or a|b.", ("constraint",)),
    "name": _slurm_option("Job name", "What squeue shows.", ("job-name",)),
    "vram": FormField(
        "Min VRAM",
        "Land only on cards this large, such as 60G. The soonest of them is chosen.",
        lambda choices, text: replace(choices, vram=quantities.typed_size(text, "g") if text else 0),
        lambda choices, _: f"{choices.vram / 1024:.4g}G" if choices.vram else "",
    ),
    "model": _of_workload(
        "model", "Model", "A hub name, a folder, a GGUF file or a size. → goes through the models in your cache."
    ),
    "precision": _of_workload("precision", "Precision", "Of the weights: fp32, bf16, fp16, fp8, int8 or int4."),
    "batch_size": _of_workload("batch_size", "Batch", "The sequences on each GPU at once."),
    "tokens": _of_workload("tokens", "Tokens", "In each sequence, prompt and answer together, such as 8192 or 8k."),
    "program": FormField(
        "Program",
        "What to run, or a batch script. Up and Down go through this folder's.",
        _program,
        lambda _, request: program_text(request.program),
    ),
    "preset": FormField(
        "Save as",
        "A name, then F6. Open it again with gputui --preset NAME.",
        lambda choices, _: choices,
        lambda *_: "",
    ),
    **{name: _script_option(name) for name, row in SCRIPT_OPTIONS.items() if row.kind not in ("tick", "launcher")},
}
