"""How many workers and tasks start, and whether there are GPUs for them."""

import re
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from gputui.lint.body.launchers import ACCELERATE, HOROVODRUN, Launch, launcher_in
from gputui.lint.body.reading import Body, for_each_step
from gputui.lint.body.steps import Step, count_of
from gputui.lint.shell.model import Word
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said
from gputui.verdict.effective import ceiling

# A program's own options that count its GPUs, on one node or on all.
_COUNTS_GPUS = re.compile(r"(n|num|nb)-?(of-)?gpus?(-per-node)?|gpus(-per-node)?|gpu-(num|count)|tensor-parallel-size")


class Workers(NamedTuple):
    """Those that one copy of a launcher starts."""

    on_a_node: int
    nodes: int = 1  # where it reaches the others itself
    by_default: bool = False  # the 8 of `${GPUS:-8}`


def workers_of(body: Body, step: Step) -> Workers | None:
    """None where they cannot be counted, or follow the GPUs."""
    if not step.launch:
        return None
    launcher, options, _ = step.launch
    factors = step.launch.counts
    numbers = [number for word in factors if (number := word.number or _default(word))]
    may_be_set_elsewhere = not options.complete or options.has(*launcher.settings_file)
    nodes = (options.number(*launcher.nodes) or body.layout.nodes) if reaches_nodes(body, step) else 1
    if not factors:
        if listed := step.launch.listed_gpus:
            return Workers(len(listed))
        return Workers(launcher.default_workers) if launcher.default_workers and not may_be_set_elsewhere else None
    if len(numbers) < len(factors) or (launcher.is_server and may_be_set_elsewhere and body.layout.nodes > 1):
        return None
    workers, by_default = prod(numbers), any(word.number is None for word in factors)
    if launcher.per_node:
        return Workers(workers, nodes, by_default)
    machines = _machines(step, step.launch, nodes)
    return Workers(ceiling(workers, machines), min(nodes, workers), by_default) if machines else None


def _default(word: Word) -> int | None:
    """Slurm's own variables are set, whatever stands in for them."""
    default = word.by_default or ""
    return int(default) if default.isdecimal() and len(default) < 10 and "SLURM_" not in word.text else None


def _machines(step: Step, launch: Launch, reached: int) -> int | None:
    """Over how many the launcher divides its workers."""
    if told := launch.options.number(*launch.launcher.nodes):
        return told
    if launch.launcher.is_server and launch.options.has(*launch.launcher.nodes):
        return None
    if launch.launcher is not ACCELERATE or reached > 1:
        return reached
    if launch.options.has(*launch.launcher.nodes) and not step.starter:
        return None
    return step.spread.nodes if step.spread else None


def reaches_nodes(body: Body, step: Step) -> bool:
    """Whether the launcher may start workers on the other nodes itself."""
    if step.launch and step.launch.launcher.is_server and step.command.started_by("unknown"):
        return body.may_start_workers_unseen  # as behind `ray symmetric-run`
    if not step.launch or (step.spread and step.spread.tasks > 1):
        return False
    launcher, options, _ = step.launch
    if launcher.is_server:
        return options.has(*launcher.nodes) or body.may_start_workers_unseen
    hosts = options.value("H", "hosts") if launcher is HOROVODRUN else None
    if hosts and re.fullmatch(r"(localhost|127\.0\.0\.1):\d+", hosts.text):
        return False
    may_be_told = options.has(*launcher.hosts, *launcher.settings_file) or not options.complete
    return bool(launcher.hosts) and (may_be_told or (not launcher.joins_by_options and options.has(*launcher.nodes)))


def copies_of(body: Body, step: Step) -> int:
    """Of a launcher, on one node."""
    if not step.launch or not step.spread:
        return 1
    # Without a number of nodes, each task may get one of its own.
    awaited = step.launch.options.number(*step.launch.launcher.nodes)
    return 1 if not body.nodes_are_sure and awaited == step.spread.tasks else step.spread.tasks_per_node


@for_each_step
def too_many_workers(body: Body, step: Step) -> Iterator[Finding]:
    if not step.launch or step.is_for_cpus:
        return
    name, workers, copies = step.launch.launcher.name, workers_of(body, step), copies_of(body, step)
    each = workers.on_a_node if workers and step.launch.counts else None
    if copies > 1 and each != 1 and not step.launch.launcher.is_server and not (each and step.own_gpus == each):
        starter = step.starter.name if step.starter else "srun"
        counted = None if workers and workers.by_default else each
        fact = Said("launcher-copies", starter=starter, launcher=name, copies=copies, workers=counted, gpus=step.gpus)
        is_overruled = bool(step.srun and count_of(step.srun, "ntasks-per-node") == 1)
        if is_overruled:
            fact = Said("srun-ignores-tasks-per-node", launcher=name, copies=copies)
        yield Finding(Code.LAUNCHER_TASKS, fact, step.line, downgrade_to_warning=is_overruled)
    elif workers:
        starts = Said("starts-workers", launcher=name, workers=workers.on_a_node, by_default=workers.by_default)
        if shortage := _shortage(body, step, starts, workers.on_a_node):
            is_probable = workers.by_default or step.gpus is None
            yield Finding(Code.MORE_WORKERS_THAN_GPUS, shortage, step.line, downgrade_to_warning=is_probable)


@for_each_step
def launcher_in_a_launcher(body: Body, step: Step) -> Iterator[Finding]:
    if not step.launch or not (inner := launcher_in([word.text for word in step.launch.program])):
        return
    workers = workers_of(body, step)
    # With external_launcher, vLLM starts no workers of its own.
    if (workers.on_a_node if workers else step.gpus) != 1 and not body.mentions("external_launcher"):
        fact = Said("launcher-in-launcher", outer=step.launch.launcher.name, inner=inner)
        yield Finding(Code.LAUNCHER_TASKS, fact, step.line)


def _shortage(body: Body, step: Step, starts: Message, workers: int) -> Message | None:
    may_name_its_own = step.launch and step.launch.options.has(*step.launch.launcher.settings_file)
    named = None if may_name_its_own else step.named_gpus
    if step.gpus and workers > step.gpus:
        return Said("workers-over-gpus", starts=starts, workers=workers, gpus=step.gpus)
    if step.gpus is None and not step.command.started_by("ssh") and workers > body.asked_gpus > 0:
        return Said("workers-over-asked", starts=starts, workers=workers, gpus=body.asked_gpus)
    if step.own_gpus and workers > step.own_gpus:
        return Said("workers-over-bound", starts=starts, gpus=step.own_gpus)
    if step.gpus and named and workers > len(named):
        return Said("workers-over-visible", starts=starts, gpus=len(named))
    return None


class GpuOption(NamedTuple):
    name: str
    gpus: int


def gpu_option(step: Step) -> GpuOption | None:
    """What a program is told of its GPUs, as by `--num_gpus 4`. A 0 or a 1 may well be a GPU's number, or a switch."""
    for word in step.command.words[1:] if not step.launch else ():
        name = word.text.partition("=")[0]
        if name.startswith("-") and _COUNTS_GPUS.fullmatch(plain := name.lstrip("-").replace("_", "-")):
            gpus = step.arguments.number(plain)
            return GpuOption(name, gpus) if gpus and gpus > 1 else None
    return None


@for_each_step
def program_wants_more_gpus(body: Body, step: Step) -> Iterator[Finding]:
    told = gpu_option(step) if step.is_python else None
    if not told or not step.gpus or body.mentions("submitit|--partition.*--ngpus"):
        return
    gpus = step.gpus * (1 if told.name.endswith("node") else body.layout.nodes)
    if told.gpus > gpus:
        fact = Said("option-over-gpus", option=told.name, wanted=told.gpus, gpus=gpus)
        yield Finding(Code.MORE_WORKERS_THAN_GPUS, fact, step.line, downgrade_to_warning=True)
