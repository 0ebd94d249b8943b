"""What a starter does to the variables and the folder of the program that it starts."""

import posixpath

from gputui.lint.shell.marks import bare, known
from gputui.lint.shell.model import Starter, Word
from gputui.lint.shell.state import ALLEXPORT, ARGUMENTS, ERREXIT, PIPEFAIL, RANKS, Sight, Slot, State

CLEANING_OPTIONS = ("e", "cleanenv", "C", "containall", "compat")  # of Apptainer
_LONGEST_FOLDER = 512
_MPI_RANKS = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "PMI_RANK")
_SIZES = {
    "SLURM_NTASKS": "ntasks",
    "SLURM_NPROCS": "ntasks",
    "SLURM_NNODES": "nodes",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_CPUS_PER_TASK": "cpus-per-task",
}
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpu-bind", "ntasks-per-gpu")
_FOLDER_OPTIONS = {"srun": ("chdir",), "mpirun": ("wdir", "wd"), "wrapper": ("chdir", "cwd", "directory")}


def change_folder(state: State, target: Word | None) -> None:
    old = state.value("PWD")
    if target is None or target.globs or len(old) > _LONGEST_FOLDER:
        new = state.marks.unknown("computed", "$PWD")
    elif target.text.startswith("/") or known(target.marked[:1]) is None:
        new = target.marked
    else:
        new = f"{old}/{target.marked}"
    if known(new) is not None and bare(new) == new:
        new = posixpath.normpath(new)
    state.assign("OLDPWD", old)
    state.assign("PWD", new, export=True)


def enter(state: State, starter: Starter) -> None:
    if starter.kind == "srun":
        _srun(state, starter)
    elif starter.kind in ("mpirun", "ssh"):
        _elsewhere(state, starter)
    elif starter.kind == "container":
        _container(state, starter)
    elif starter.name == "env":
        if starter.has("i", "ignore-environment"):
            _withhold(state, [], slurm_passes=False)
        for option in starter.options:
            if option.name in ("u", "unset") and option.value:
                state.put(option.value.text, Slot((), True, state.line, state.sight.depth))
            elif option.name == "C":
                change_folder(state, option.value)
    if folder := starter.value(*_FOLDER_OPTIONS.get(starter.kind, ("pwd", "cwd", "workdir"))):
        change_folder(state, folder)


def new_shell(state: State, starter: Starter, arguments: list[Word]) -> None:
    state.sight = state.sight._replace(depth=state.sight.depth + 1)
    state.assign_words(ARGUMENTS, arguments[1:])
    state.assign("0", arguments[0].marked if arguments else starter.name)
    modes = [option.value.text for option in starter.options if option.name == "o" and option.value]
    for name, letter, mode in ((ERREXIT, "e", "errexit"), (PIPEFAIL, "", "pipefail"), (ALLEXPORT, "a", "allexport")):
        state.assign_all(name, ["on" if starter.has(letter) or mode in modes else "off"])


def _withhold(state: State, kept: list[str], slurm_passes: bool) -> None:
    slots = {name: state.get(name) for name in ("PWD", *kept)}
    depth = state.sight.depth + 1
    state.sight = Sight(depth, depth, slurm_passes)
    for name, slot in slots.items():
        if slot and slot.exported is not False:
            state.put(name, slot._replace(depth=depth))


def _export(state: State, settings: list[str]) -> None:
    for setting in settings:
        name, equals, value = setting.partition("=")
        if equals and bare(name).isidentifier():
            state.assign(bare(name), value, export=True)


def _given(state: State, name: str, value: str) -> None:
    state.put(name, Slot((value,), True, 0, state.sight.depth))


def _moves(state: State, under: str, host: Word | None) -> None:
    state.under = under
    if host and "," not in host.text:
        state.host_here = host.marked
    elif state.job.nodes != 1:
        state.host_here = state.marks.unknown("own-host", "$HOSTNAME")
    _given(state, "HOSTNAME", state.host_here)


def _srun(state: State, starter: Starter) -> None:
    if export := starter.value("export"):
        settings = export.marked.split(",")
        if export.value is not None and "ALL" not in export.text.upper().split(","):
            _withhold(state, list(map(bare, settings)), slurm_passes=True)
        _export(state, settings)
    tasks, host = starter.value("ntasks"), starter.value("nodelist")
    if not host and tasks and tasks.number == 1:  # one name for all who are told of it
        host = state.marks.word(state.marks.unknown("symbol", "${node}"))
    _moves(state, "srun", host)
    _given(state, "SLURMD_NODENAME", state.host_here)
    for name in RANKS:
        _given(state, name, state.marks.unknown("per-task", f"${name}"))
    resized = not starter.complete or starter.has("ntasks", "nodes", "ntasks-per-node", "nodelist")
    for name, option in _SIZES.items():
        told = starter.value(option)
        if told and told.number is not None and starter.complete:
            _given(state, name, told.marked)
        elif told or (resized and option in ("ntasks", "nodes") and (option, state.job.nodes) != ("nodes", 1)):
            _given(state, name, state.marks.unknown("symbol", f"${name}"))
    if state.job.gpus_on_node != 0:
        _given(state, "CUDA_VISIBLE_DEVICES", state.marks.unknown("per-task", "$CUDA_VISIBLE_DEVICES"))
    per_task = state.get("SLURM_GPUS_PER_TASK")
    if starter.has(*_GPU_OPTIONS) or not starter.complete or (per_task and per_task.items):
        state.gpus_differ = True
        _given(state, "SLURM_GPUS_ON_NODE", state.marks.unknown("symbol", "$SLURM_GPUS_ON_NODE"))


def _elsewhere(state: State, starter: Starter) -> None:
    _moves(state, starter.kind, starter.operands[0] if starter.operands else None)
    if starter.kind == "ssh":
        state.gpus_differ = True
        _withhold(state, ["HOSTNAME"], slurm_passes=False)
        _given(state, "PWD", state.value("HOME"))
        return
    for name in _MPI_RANKS:
        _given(state, name, state.marks.unknown("per-task", f"${name}"))
    for name in RANKS:  # each MPI leaves something else in these
        _given(state, name, state.marks.unknown("symbol", f"${name}"))
    _export(state, [option.value.marked for option in starter.options if option.name == "x" and option.value])


def _container(state: State, starter: Starter) -> None:
    is_apptainer = starter.name in ("apptainer", "singularity")
    names = ("env",) if is_apptainer else ("env", "e")
    settings = [option.value.marked for option in starter.options if option.name in names and option.value]
    if is_apptainer:
        settings = [setting for group in settings for setting in group.split(",")]
        for name in state.for_containers:
            if (slot := state.get(name)) and slot.items and slot.exported:
                settings.append(f"{name.partition('_')[2]}={slot.items[0]}")
        state.budget -= len(state.for_containers)
    cleans = starter.has(*CLEANING_OPTIONS) if is_apptainer else starter.name != "shifter"
    if cleans:
        _withhold(state, list(map(bare, settings)), slurm_passes=False)
    if (cleans and not is_apptainer) or starter.has("c", "contain", "C", "containall"):
        change_folder(state, None)
    _export(state, settings)
