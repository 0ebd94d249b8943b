"""Rules on which GPUs a script picks, and on GPUs and nodes that nothing in it can use."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gputui.gpus.catalogue import read_name
from gputui.lint.body.ending import is_monitor
from gputui.lint.body.job import JobBody, for_each_run
from gputui.lint.body.launchers import LIGHTNING, PYTHON, launch_in
from gputui.lint.body.runs import ProgramRun
from gputui.lint.body.tasks import is_lightning
from gputui.lint.body.workers import copies_of, reaches_nodes, told_gpus, workers_of
from gputui.lint.shell.commands import ShellCommand, Word
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import count
from gputui.verdict.effective import ceiling

_DEVICE = re.compile(r"\d{1,9}|-1|(GPU|MIG)-[\w/-]+")
_BY_RANK = re.compile(r"\$(SLURM_(LOCAL|PROC)ID)")
_BY_RANK_IN_PYTHON = re.compile(r"""(?:cuda:|set_device\().{0,30}["'](SLURM_(LOCAL|PROC)ID)""")
_NAMES_GPUS = re.compile(r"(\w+\.)*((gpu|cuda|device)-?(id|idx|index)s?|(gpu|cuda)-device(-id)?|which-gpu|device)")
_PICKS_A_GPU = ("gpu", "gpu-id", "device", "device-id", "cuda-device")
_IS_NO_GPU = "is no GPU, or another job's. Slurm sets CUDA_VISIBLE_DEVICES itself; remove this"
_REMOTE = re.compile(r"\b(srun|mpirun|mpiexec|ssh|pdsh|(?<!--)launcher|hostfile|deepy)\b")
_SPANS_GPUS = re.compile(r"(?i)device.map|(model|tensor|pipeline).parallel|gpus.per.(model|proc|worker|rank)")


def visible_devices(body: JobBody) -> Iterator[Finding]:
    for command in body.commands:
        if value := command.assigned.get("CUDA_VISIBLE_DEVICES"):
            yield from _of_one_value(body, command, value)


def _of_one_value(body: JobBody, command: ShellCommand, value: Word) -> Iterator[Finding]:
    entries = [entry.strip() for entry in value.text.rstrip(",").split(",")]
    if re.fullmatch(r"\$SLURM_(JOB|STEP)_GPUS", value.text):
        message = (
            "that variable has the node's own GPU numbers, which often differ inside a job. "
            "Slurm sets CUDA_VISIBLE_DEVICES already; leave it"
        )
        yield Finding(Code.VISIBLE_DEVICES, message, command.line, downgrade_to_warning=True)
    elif value.text == "$SLURM_ARRAY_TASK_ID":
        gpus, highest = body.layout.gpus_per_node, body.resources.array.highest_index
        if gpus and highest >= gpus and not command.conditional:
            message = f"each task of the array is a job with its own {count(gpus, 'GPU')}, so {highest} {_IS_NO_GPU}"
            yield Finding(Code.VISIBLE_DEVICES, message, command.line)
    elif not value.value or value.text in ("NoDevFiles", ","):
        return
    elif not all(map(_DEVICE.fullmatch, entries)):
        message = (
            f"CUDA knows no device `{value.text}`: it takes numbers with commas between. To share a GPU, "
            "start several processes on it, or ask for shards or MIG"
        )
        yield Finding(Code.VISIBLE_DEVICES, message, command.line)
    elif not command.conditional:
        yield from _visible_beyond_job(body, entries, command.line)


def _visible_beyond_job(body: JobBody, entries: list[str], line: int) -> Iterator[Finding]:
    gpus = body.layout.gpus_per_node
    if gpus and (beyond := [entry for entry in entries if entry.isdecimal() and int(entry) >= gpus]):
        # CUDA keeps the entries before the first that is no GPU, and srun sets the variable anew.
        may_work = entries[0] != beyond[0] or all(run.srun for run in body.main_runs)
        # Another site may not confine a job to its GPUs.
        is_probable = (may_work and bool(body.runs)) or not body.is_for_this_cluster
        message = f"the job has {count(gpus, 'GPU')} on a node, so {beyond[0]} {_IS_NO_GPU}"
        yield Finding(Code.VISIBLE_DEVICES, message, line, downgrade_to_warning=is_probable)


@for_each_run
def index_of_a_bound_gpu(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    if run.own_gpus != 1 or not run.spread or run.spread.tasks_per_node < 2:
        return
    picks = [word for word in run.command.words if "cuda:" in word.text]
    picks += filter(None, [run.arguments.value(*_PICKS_A_GPU), run.command.exported("CUDA_VISIBLE_DEVICES")])
    found = [_BY_RANK.search(word.text) for word in picks]
    code = (*run.command.words, *(redirection.target for redirection in run.command.redirections))
    found += [_BY_RANK_IN_PYTHON.search(word.text) for word in code]
    is_certain = any(found)
    if local_rank := run.arguments.value("local-rank") or run.command.exported("LOCAL_RANK"):
        found.append(_BY_RANK.search(local_rank.text))  # which most programs take for their GPU
    if rank := next(filter(None, found), None):
        message = (
            f"each task is bound to one GPU and sees it as number 0, so ${rank[1]} names none from the second task on. "
            "Use device 0, or ask with --gpus-per-node and no binding"
        )
        yield Finding(Code.HIDDEN_GPU_INDEX, message, run.line, downgrade_to_warning=not is_certain)


@for_each_run
def listed_beyond_job(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    if not run.gpus:
        return
    listed = run.launch.listed_gpus if run.launch else []
    beyond = [gpu for gpu in listed or _picked_by_program(run) if int(gpu) >= run.gpus]
    if beyond and len(listed) <= run.gpus:  # a longer list makes too many workers
        message = (
            f"the job has {count(run.gpus, 'GPU')} on a node, numbered from 0, "
            f"so {beyond[0]} is no GPU, or another job's"
        )
        yield Finding(Code.VISIBLE_DEVICES, message, run.line, downgrade_to_warning=not listed)


def _picked_by_program(run: ProgramRun) -> list[str]:
    """The GPUs that a program's options pick. An option that may be a count or a switch, as `--gpu 1`, is left out."""
    told = [word.value or "" for name, word in run.arguments.values.items() if _NAMES_GPUS.fullmatch(name)]
    words = [word.value or "" for word in run.command.words if not run.is_probe]
    numbers = [number for text in told if re.fullmatch(r"\[?\d(, ?\d)*\]?", text) for number in re.findall(r"\d", text)]
    return numbers + [found[1] for text in words if (found := re.fullmatch(r"(?:\S+=)?cuda:(\d)", text))]


def mig_slices(body: JobBody) -> Iterator[Finding]:
    gpu, slices = body.resources.gpu, body.layout.gpus_per_node or 0
    if not gpu or slices < 2 or not read_name(gpu.type or "").slice or body.resources.exclusive is not None:
        return
    if not any(run.is_several for run in body.runs):
        message = (
            f"MIG slices do not add up: one process uses one of the {slices}. "
            "Take one larger slice, or start a process for each"
        )
        yield Finding(Code.MIG_SLICES_DO_NOT_ADD_UP, message, options=(gpu.option,))


class _Use(NamedTuple):
    """The most GPUs of a node that a run can use, and why."""

    gpus: int
    because: str
    line: int


def unused_gpus(body: JobBody) -> Iterator[Finding]:
    held, runs = body.asked_gpus, _runs_on_gpus(body)
    if held < 2 or not runs or not body.is_whole:
        return
    uses = [use for run in runs if (use := _use(body, run))]
    if len(uses) < len(runs):
        return
    used = _most_at_once(body, runs, uses)
    if used is not None and used < held:
        most, idle = max(uses, key=lambda use: use.gpus), held - used
        message = (
            f"{most.because}, so {idle} of the {held} GPUs on a node {'stays' if idle == 1 else 'stay'} idle; "
            f"use all {held}, or ask for {used}"
        )
        yield Finding(Code.UNUSED_GPUS, message, most.line)


def _most_at_once(body: JobBody, runs: list[ProgramRun], uses: list[_Use]) -> int | None:
    """The most GPUs of a node that the runs can use together. None if a loop may start any number of them."""
    in_front = in_background = 0
    for run, use in zip(runs, uses):
        if not run.command.background or _has_a_node_to_itself(body, run):
            in_front = max(in_front, use.gpus)
        elif run.command.repeats:
            return None
        else:
            in_background += use.gpus
    if all(run.named_gpus for run in runs):
        return min(in_front + in_background, len({gpu for run in runs for gpu in run.named_gpus or ()}))
    return in_front + in_background


def _runs_on_gpus(body: JobBody) -> list[ProgramRun]:
    """The runs that may use GPUs. Beside a launcher or the tasks of a Python program, a plain program seldom does."""
    runs = [run for run in body.runs if not run.is_probe and (run.launch or not is_monitor(run.command))]
    if any(run.launch or (run.is_python and run.spread and run.spread.tasks > 1) for run in runs):
        return [run for run in runs if run.is_several or _is_told_of_gpus(run)]
    return runs


def _is_told_of_gpus(run: ProgramRun) -> bool:
    """Whether a program is told of GPUs, or is a script that may be."""
    is_told = any(re.search(r"gpus|\.sh$", word.text) for word in run.command.words)
    return bool(is_told or "CUDA_VISIBLE_DEVICES" in run.command.assigned or told_gpus(run) or _spans_gpus(run))


def _has_a_node_to_itself(body: JobBody, run: ProgramRun) -> bool:
    """Whether it is one of the launchers that a loop starts, one on each of the job's nodes."""
    if not run.launch or not run.command.started_by("srun", "ssh"):
        return False
    return body.layout.nodes > 1 and run.launch.options.number(*run.launch.launcher.nodes) == body.layout.nodes


def _use(body: JobBody, run: ProgramRun) -> _Use | None:
    return min(_bounds(body, run), key=lambda use: use.gpus, default=None)


def _spans_gpus(run: ProgramRun) -> bool:
    """Whether one process may use several GPUs."""
    return any(_SPANS_GPUS.search(word.text) for word in (run.launch.program if run.launch else run.command.words))


def _bounds(body: JobBody, run: ProgramRun) -> Iterator[_Use]:
    """Each thing that limits the GPUs which a run can use."""
    tasks = run.spread.tasks_per_node if run.spread else None
    if run.gpus and run.gpus < body.asked_gpus:
        yield _Use(run.gpus, f"srun gives the step {count(run.gpus, 'GPU')}", run.line)
    if (named := run.named_gpus) and (tasks == 1 or not run.srun):
        line = run.command.variables["CUDA_VISIBLE_DEVICES"].line
        yield _Use(len(named), f"CUDA_VISIBLE_DEVICES leaves the program {count(len(named), 'GPU')}", line)
    if tasks is None or (_spans_gpus(run) and not run.launch):
        return
    if run.own_gpus:
        because = f"a node runs {count(tasks, 'task')}, each bound to {count(run.own_gpus, 'GPU')}"
        yield _Use(tasks * run.own_gpus, because, run.line)
    yield from _of_the_workers(body, run) if run.launch else _of_the_program(body, run)


def _of_the_program(body: JobBody, run: ProgramRun) -> Iterator[_Use]:
    spread = run.spread
    if is_lightning(body, run) and (devices := run.arguments.gpus(*LIGHTNING.per_node)):
        yield _Use(devices, f"devices says to use {count(devices, 'GPU')}", run.line)
    elif told := told_gpus(run):
        yield _Use(told.gpus, f"{told.name} says to use {count(told.gpus, 'GPU')}", run.line)
    elif run.starter and spread and spread.tasks_per_node > 1 and run.is_python and not run.own_gpus:
        because = f"{run.starter.name} starts {spread.tasks} workers, as a rule one to a GPU"
        yield _Use(ceiling(spread.tasks, spread.nodes if run.srun else body.layout.nodes), because, run.line)


def _of_the_workers(body: JobBody, run: ProgramRun) -> Iterator[_Use]:
    workers = workers_of(body, run)
    if not run.launch or not workers or workers.by_default:
        return
    launcher, options, _ = run.launch
    if launcher.is_server and (not options.complete or options.has(*launcher.settings_file)):
        return  # another factor of its workers may be out of sight
    if not launcher.is_server and any(re.search(r"(?i)vllm|cuda:\d", word.text) for word in run.launch.program):
        return  # a trainer may keep a GPU for something beside its workers
    if (workers.on_a_node == 1 and _spans_gpus(run)) or launch_in(run.launch.program):
        return
    started = workers.on_a_node * copies_of(body, run)
    yield _Use(started, f"{launcher.name} starts {count(started, 'worker')}", run.line)


def unused_nodes(body: JobBody) -> Iterator[Finding]:
    nodes = body.resources.min_nodes
    if nodes < 2 or not (body.layout.gpus_per_node or body.asked_gpus) or not body.runs or not body.is_whole:
        return
    if body.may_start_workers_unseen:
        return
    # A program may be handed the command that starts its workers.
    handed = [value for command in body.commands for value in command.assigned.values()]
    handed += [word for run in body.runs for word in run.command.words]
    reached = [count for run in body.runs if (count := _nodes_reached(body, run))]
    if len(reached) < len(body.runs) or max(reached) >= nodes or any(_REMOTE.search(word.text) for word in handed):
        return
    main, used = body.main_runs[-1], max(reached)
    if used == 1 and not main.starter:
        message = f"without srun this runs on the first of the {nodes} nodes only; put srun before it"
    else:
        message = (
            f"this runs on {used} of the job's {nodes} nodes, and nothing on the others; use all, or ask for {used}"
        )
    yield Finding(Code.UNUSED_NODES, message, main.line)


def _nodes_reached(body: JobBody, run: ProgramRun) -> int | None:
    """The most nodes that a run can use. None if that may be any number."""
    command = run.command
    if not run.spread or command.started_by("ssh") or (run.starter and body.runs_beside_others(run)):
        return None
    if reaches_nodes(body, run):
        workers = workers_of(body, run)
        return workers.nodes if workers else None
    if command.started_by("mpirun"):  # each MPI places its ranks in its own way
        return run.spread.tasks
    if run.starter or run.launch or PYTHON.fullmatch(command.name):
        return run.spread.nodes
    return 1 if body.main_runs[0].launch and command.name not in ("bash", "sh", "ray") else None


RULES = (visible_devices, listed_beyond_job, index_of_a_bound_gpu, mig_slices, unused_nodes, unused_gpus)
