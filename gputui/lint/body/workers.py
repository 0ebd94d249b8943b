"""Rules on how many workers a launcher starts, and whether there are GPUs for them."""

import re
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from gputui.lint.body.job import JobBody, for_each_run
from gputui.lint.body.launchers import ACCELERATE, HOROVODRUN, LauncherCall, launcher_in
from gputui.lint.body.runs import ProgramRun, TaskSpread, count_of
from gputui.lint.shell.commands import Word
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import count
from gputui.verdict.effective import ceiling

# A program's own options that count its GPUs, on one node or on all.
_COUNTS_GPUS = re.compile(r"(n|num|nb)-?(of-)?gpus?(-per-node)?|gpus(-per-node)?|gpu-(num|count)|tensor-parallel-size")


class Workers(NamedTuple):
    """The workers that one copy of a launcher starts."""

    on_a_node: int
    nodes: int = 1  # where it reaches the others itself
    by_default: bool = False  # the 8 of `${GPUS:-8}`


def workers_of(body: JobBody, run: ProgramRun) -> Workers | None:
    """Counts a launcher's workers. None if they cannot be counted, or if it starts one for each GPU."""
    if not run.launch:
        return None
    launcher, options, _ = run.launch
    factors = run.launch.counts
    numbers = [number for word in factors if (number := word.number or _default(word))]
    may_be_set_elsewhere = not options.complete or options.has(*launcher.settings_file)
    nodes = (options.number(*launcher.nodes) or body.layout.nodes) if reaches_nodes(body, run) else 1
    if not factors:
        if listed := run.launch.listed_gpus:
            return Workers(len(listed))
        return Workers(launcher.default_workers) if launcher.default_workers and not may_be_set_elsewhere else None
    if len(numbers) < len(factors) or (launcher.is_server and may_be_set_elsewhere and body.layout.nodes > 1):
        return None
    workers, by_default = prod(numbers), any(word.number is None for word in factors)
    if launcher.per_node:
        return Workers(workers, nodes, by_default)
    machines = _machines(run, run.launch, nodes)
    return Workers(ceiling(workers, machines), min(nodes, workers), by_default) if machines else None


def _default(word: Word) -> int | None:
    """The number in `${GPUS:-8}`. Slurm's own variables are always set, so their defaults do not count."""
    default = word.by_default or ""
    return int(default) if default.isdecimal() and len(default) < 10 and "SLURM_" not in word.text else None


def _machines(run: ProgramRun, launch: LauncherCall, reached: int) -> int | None:
    """The number of nodes over which the launcher divides its workers."""
    if told := launch.options.number(*launch.launcher.nodes):
        return told
    if launch.launcher.is_server and launch.options.has(*launch.launcher.nodes):
        return None
    if launch.launcher is not ACCELERATE or reached > 1:
        return reached
    if launch.options.has(*launch.launcher.nodes) and not run.starter:
        return None
    return run.spread.nodes if run.spread else None


def reaches_nodes(body: JobBody, run: ProgramRun) -> bool:
    """Whether the launcher may start workers on the other nodes itself."""
    if run.launch and run.launch.launcher.is_server and run.command.started_by("unknown"):
        return body.may_start_workers_unseen  # as behind `ray symmetric-run`
    if not run.launch or (run.spread and run.spread.tasks > 1):
        return False
    launcher, options, _ = run.launch
    if launcher.is_server:
        return options.has(*launcher.nodes) or body.may_start_workers_unseen
    hosts = options.value("H", "hosts") if launcher is HOROVODRUN else None
    if hosts and re.fullmatch(r"(localhost|127\.0\.0\.1):\d+", hosts.text):
        return False
    may_be_told = options.has(*launcher.hosts, *launcher.settings_file) or not options.complete
    return bool(launcher.hosts) and (may_be_told or (not launcher.joins_by_options and options.has(*launcher.nodes)))


def copies_of(body: JobBody, run: ProgramRun) -> int:
    """How many copies of the launcher run on one node."""
    if not run.launch or not run.spread:
        return 1
    # Without a number of nodes, each task may get one of its own.
    awaited = run.launch.options.number(*run.launch.launcher.nodes)
    return 1 if not body.nodes_are_sure and awaited == run.spread.tasks else run.spread.tasks_per_node


@for_each_run
def too_many_workers(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    if not run.launch or run.may_be_for_cpus:
        return
    launcher, workers, copies = run.launch.launcher, workers_of(body, run), copies_of(body, run)
    each = workers.on_a_node if workers and run.launch.counts else None
    if copies > 1 and each != 1 and not launcher.is_server and not (each and run.own_gpus == each):
        yield _launcher_copies(run, launcher.name, copies, None if workers and workers.by_default else each)
    elif workers and (shortage := _shortage(body, run, workers.on_a_node)):
        by_default = "by default " if workers.by_default else ""
        message = f"{by_default}{launcher.name} starts {count(workers.on_a_node, 'worker')}{shortage}"
        is_probable = workers.by_default or run.gpus is None
        yield Finding(Code.MORE_WORKERS_THAN_GPUS, message, run.line, downgrade_to_warning=is_probable)


def _launcher_copies(run: ProgramRun, launcher: str, copies: int, workers: int | None) -> Finding:
    if run.srun and count_of(run.srun, "ntasks-per-node") == 1:
        message = (
            f"srun keeps the job's number of tasks despite --ntasks-per-node=1, and starts {copies} copies of "
            f'{launcher} on a node; add --ntasks="$SLURM_NNODES"'
        )
        return Finding(Code.LAUNCHER_TASKS, message, run.line, downgrade_to_warning=True)
    started = f"and so {copies * workers} workers" if workers else "and each starts its own workers"
    on_gpus = f" on {count(run.gpus, 'GPU')}" if run.gpus else ""
    message = (
        f"{run.starter_name} starts {copies} copies of {launcher} on a node, {started}{on_gpus}. "
        "It wants one task a node: --ntasks-per-node=1"
    )
    return Finding(Code.LAUNCHER_TASKS, message, run.line)


def _shortage(body: JobBody, run: ProgramRun, workers: int) -> str | None:
    """Ends the sentence "torchrun starts 4 workers", if there are too few GPUs for them."""
    may_name_its_own = run.launch and run.launch.options.has(*run.launch.launcher.settings_file)
    named = None if may_name_its_own else run.named_gpus
    if run.gpus and workers > run.gpus:
        return (
            f" on a node with {count(run.gpus, 'GPU')}, and those beyond fail; "
            f"start {run.gpus}, or ask for {workers} GPUs"
        )
    if run.gpus is None and not run.command.started_by("ssh") and workers > body.asked_gpus > 0:
        return (
            f", and the job asks for {count(body.asked_gpus, 'GPU')} on a node. "
            f"That works only if the whole node has {workers}"
        )
    if run.own_gpus and workers > run.own_gpus:
        return (
            f", and its task is bound to {count(run.own_gpus, 'GPU')}; "
            "ask with --gpus-per-node, and for one task a node"
        )
    if run.gpus and named and workers > len(named):
        return (
            f", and CUDA_VISIBLE_DEVICES leaves them {count(len(named), 'GPU')}. "
            "Slurm sets that variable itself; leave it"
        )
    return None


@for_each_run
def launcher_in_a_launcher(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    if not run.launch or not (inner := launcher_in([word.text for word in run.launch.program])):
        return
    workers = workers_of(body, run)
    # With external_launcher, vLLM starts no workers of its own.
    if (workers.on_a_node if workers else run.gpus) != 1 and not body.mentions("external_launcher"):
        outer = run.launch.launcher.name
        message = f"each worker of {outer} runs {inner}, which starts workers of its own; use only one of the two"
        yield Finding(Code.LAUNCHER_TASKS, message, run.line)


class ToldGpus(NamedTuple):
    name: str
    gpus: int


def told_gpus(run: ProgramRun) -> ToldGpus | None:
    """The GPUs that a program is told of, as by `--num_gpus 4`. A 0 or a 1 may be a GPU's number, or a switch."""
    for word in run.command.words[1:] if not run.launch else ():
        name = word.text.partition("=")[0]
        if name.startswith("-") and _COUNTS_GPUS.fullmatch(plain := name.lstrip("-").replace("_", "-")):
            gpus = run.arguments.number(plain)
            return ToldGpus(name, gpus) if gpus and gpus > 1 else None
    return None


@for_each_run
def program_wants_more_gpus(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    told = told_gpus(run) if run.is_python else None
    if not told or not run.gpus or body.mentions("submitit|--partition.*--ngpus"):
        return
    gpus = run.gpus if told.name.endswith("node") else body.gpus_for(run)
    if told.gpus > gpus:
        message = f"the program gets {told.name} {told.gpus}, and the job has {count(gpus, 'GPU')} for it"
        yield Finding(Code.MORE_WORKERS_THAN_GPUS, message, run.line, downgrade_to_warning=True)


def describe_processes(body: JobBody) -> Iterator[Finding]:
    """Tells what the job's main command starts, and which GPUs each process sees."""
    if gap := next((gap for gap in body.gaps if gap.kind == "limit"), None):
        message = "the commands nest or repeat too much here to be followed, so not all are checked"
        yield Finding(Code.PROCESSES, message, gap.line)
    elif body.runs and body.layout.gpus_per_node:
        main = max(reversed(body.main_runs), key=lambda run: run.spread.tasks if run.spread else 0)
        yield _described(body, main)


def _described(body: JobBody, run: ProgramRun) -> Finding:
    (gpus, sees), spread, is_routine = _seen_by(run), run.spread, False
    if run.launch and spread:
        message = _launcher_described(run.launch, workers_of(body, run), spread, sees)
    elif run.command.background:
        message = f"each process that starts here in the background sees {sees}"
    elif not spread:
        message = _cannot_be_counted((run.starter or run.command.started_by("unknown") or run.command).name)
    elif spread.tasks > 1 and run.starter:
        message = (
            f"{run.starter.name} starts {spread.tasks} processes on {count(spread.nodes, 'node')}; each sees {sees}"
        )
    elif not run.starter and body.layout.tasks > 1:
        message = f"1 process starts, and sees {sees}; the other {body.layout.tasks - 1} tasks would need srun"
    else:
        message, is_routine = f"1 process starts, and sees {sees}", gpus in (1, None)
    return Finding(Code.PROCESSES, message, run.line, is_routine=is_routine)


def _launcher_described(launch: LauncherCall, workers: Workers | None, spread: TaskSpread, sees: str) -> str:
    name = launch.launcher.name
    has_unknown_count = (workers and workers.by_default) or any(word.value is None for word in launch.counts)
    if has_unknown_count or not launch.options.complete:
        return _cannot_be_counted(name)
    nodes = max(spread.nodes, workers.nodes if workers else 1)
    started = count(workers.on_a_node * workers.nodes * spread.tasks, "worker") if workers else "its workers"
    return f"{name} starts {started} on {count(nodes, 'node')}; each sees {sees}, and picks by LOCAL_RANK"


def _cannot_be_counted(starter: str) -> str:
    return f"how many processes {starter} starts cannot be worked out from the script, so that is not checked"


def _seen_by(run: ProgramRun) -> tuple[int | None, str]:
    """The GPUs that each of its processes sees, as a number and in words. None where the script names them."""
    variable = run.command.variables.get("CUDA_VISIBLE_DEVICES")
    if variable and variable.line:
        return None, "only what CUDA_VISIBLE_DEVICES names here"
    if run.own_gpus:
        return run.own_gpus, f"only its own {count(run.own_gpus, 'GPU')}"
    gpus = run.gpus or 0
    return gpus, "the node's one GPU" if gpus == 1 else f"all {gpus} GPUs of its node"


RULES = (launcher_in_a_launcher, too_many_workers, program_wants_more_gpus)
