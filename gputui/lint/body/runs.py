"""The commands that do a job's work, and how many tasks on how many nodes run each."""

import re
from typing import NamedTuple

from gputui.lint.body.launchers import (
    PYTHON,
    LauncherCall,
    Names,
    ProgramOptions,
    is_unknown,
    launch_of,
    options_in,
    target_of,
)
from gputui.lint.environment import JobContext
from gputui.lint.shell.commands import ShellCommand, Starter, Word
from gputui.verdict.effective import ceiling
from gputui.verdict.layout import Layout

CHORES = frozenset(
    """echo printf date hostname pwd cd ls cat mkdir rm cp mv ln touch chmod set unset source . module ml conda mamba
    pip pip3 which type true false exit return trap test [ : sleep tee grep egrep head tail awk sed sort wc cut tr uniq
    scontrol squeue sacct sstat seff sinfo sbatch scancel nvidia-smi rocm-smi ulimit umask eval read kill disown jobs
    shift break continue printenv whoami wait micromamba uv pixi poetry pipenv pdm spack pyenv workon activate alias
    deactivate shopt pushd popd coproc command env df du free lscpu uname id nproc nvcc export declare local readonly
    typeset let getopts mapfile readarray dirname basename realpath readlink seq expr bc shuf mktemp clear uptime ps
    getent nslookup ip ifconfig host exec virtualenv sbcast rmdir pkill ldd md5sum uuidgen jq paste rev wandb
    sync gpustat nvtop top htop vmstat dstat iostat lsof lsblk lspci lsb_release ibstat quota stat tree
    nvidia-cuda-mps-control huggingface-cli hf sysctl""".split()  # noqa: SIM905
)
# These take time, but are not what the job's GPUs are for.
FILE_TOOLS = frozenset(
    ("tar", "zip", "unzip", "gzip", "gunzip", "pigz", "xz", "zstd", "rsync", "scp", "git", "find", "wget", "curl")
)
_ON_CPUS = re.compile(r" --(cpu|no.cuda|((trainer\.)?accelerator|device)[ =]cpu)(?= -|$| \S+\.py)")
_VARIABLE = re.compile(r"\$\w+")
_GPU_COUNT = re.compile(r"(?:^|,)gpu:(?:[^:,]+:)?(\d{1,9})(?:,|$)")


class _TaskStarter(NamedTuple):
    """The options in which srun or mpirun keeps its numbers."""

    tasks: Names
    per_node: Names
    nodes: Names
    hosts: Names


_TASK_STARTERS = {
    "srun": _TaskStarter(("ntasks",), ("ntasks-per-node", "tasks-per-node"), ("nodes",), ("nodelist", "jobid")),
    "mpirun": _TaskStarter(
        ("np", "n", "c"),
        ("N", "npernode", "ppn", "perhost"),
        (),
        ("H", "host", "hosts", "hostfile", "machinefile", "f"),
    ),
}


class TaskSpread(NamedTuple):
    """How many tasks run a command, and on how many nodes."""

    nodes: int
    tasks: int

    @property
    def tasks_per_node(self) -> int:
        return ceiling(self.tasks, self.nodes)


class ProgramRun(NamedTuple):
    """A command that does the job's work, with the tasks and GPUs that it gets."""

    command: ShellCommand
    starter: Starter | None  # srun or mpirun
    spread: TaskSpread | None  # None where it cannot be worked out
    gpus: int | None  # the most that it has on a node
    own_gpus: int | None  # of each task, where Slurm binds them
    launch: LauncherCall | None

    @property
    def line(self) -> int:
        return self.command.line

    @property
    def srun(self) -> Starter | None:
        return self.command.started_by("srun")

    @property
    def starter_name(self) -> str:
        return self.starter.name if self.starter else "srun"

    @property
    def target(self) -> Word:
        """The script, the module or the program."""
        return target_of(self.command.words)[0]

    @property
    def arguments(self) -> ProgramOptions:
        return options_in(self.launch.program if self.launch else self.command.words[1:])

    @property
    def is_python(self) -> bool:
        return any(PYTHON.fullmatch(word.name) or word.text.endswith(".py") for word in self.command.words)

    @property
    def is_probe(self) -> bool:
        """Whether it only asks or installs, as `python -V` and `python -m pip` do."""
        words = [word.text for word in self.command.words[1:3]]
        return words[:1] in (["-c"], ["-V"], ["--version"]) or words in (["-m", "pip"], ["-m", "venv"])

    @property
    def may_be_for_cpus(self) -> bool:
        """Whether it is told to use no GPU, or may be in some branch."""
        devices = self.command.variables.get("CUDA_VISIBLE_DEVICES")
        if devices and (devices.value.value in ("", "-1") or devices.value.varies):
            return True
        words = (_VARIABLE.sub("cpu", word.text) if word.varies else word.text for word in self.command.words)
        return bool(_ON_CPUS.search(" ".join(words)))

    @property
    def is_several(self) -> bool:
        """Whether it may be one of several processes, or start them."""
        spawns = self.launch or self.command.name in ("parallel", "xargs") or self.command.started_by("unknown")
        return bool(spawns or self.command.background or not self.spread or self.spread.tasks > 1)

    @property
    def named_gpus(self) -> list[str] | None:
        """The GPUs that the script leaves it in CUDA_VISIBLE_DEVICES. None if srun or a launcher sets that anew."""
        variable = self.command.variables.get("CUDA_VISIBLE_DEVICES")
        if self.launch and self.launch.options.has(*self.launch.launcher.devices, "num-gpus"):
            return None
        if not variable or not variable.line or variable.value.value is None:
            return None
        entries = [entry.strip() for entry in variable.value.text.rstrip(",").split(",")]
        return entries if all(map(str.isdecimal, entries)) else None


def does_work(command: ShellCommand) -> bool:
    return command.name not in CHORES if command.words else command.started_by("container") is not None


def is_a_run(command: ShellCommand) -> bool:
    """Whether a command may be what the job's GPUs are for, unlike a chore or a `$(python -c …)`."""
    is_a_query = command.in_substitution and any(word.text == "-c" for word in command.words[1:2])
    return does_work(command) and command.name not in FILE_TOOLS and not is_a_query


def run_of(command: ShellCommand, context: JobContext, job: Layout) -> ProgramRun:
    starter, srun = command.started_by("srun", "mpirun"), command.started_by("srun")
    spread = _spread(command, context, job)
    own = _own_gpus(srun, context) if srun else None
    gpus = job.gpus_per_node
    if srun and (asked := gpus_asked_on_node(srun) or _shared_out(gpu_count(srun, "gpus"), spread)):
        gpus = min(asked, gpus or asked)
    if (ssh := command.started_by("ssh")) and ssh.operands and (ssh.operands[0].value or ssh.operands[0].varies):
        gpus = None  # that host need not be the job's
    return ProgramRun(command, starter, spread, gpus, own, launch_of(command) if command.words else None)


def count_of(starter: Starter, *names: str) -> int | None:
    value = starter.value(*names)
    return value.number if value else None


def gpu_count(srun: Starter, option: str) -> int:
    """The number in one of srun's GPU options: the 2 of `a100:2`. 0 without one."""
    value = srun.value(option)
    found = _GPU_COUNT.search(value.text if option == "gres" else f"gpu:{value.text}") if value else None
    return int(found[1]) if found else 0


def gpus_asked_on_node(srun: Starter) -> int:
    return max(gpu_count(srun, "gres"), gpu_count(srun, "gpus-per-node"))


def _shared_out(gpus: int, spread: TaskSpread | None) -> int:
    return ceiling(gpus, spread.nodes) if spread else gpus


def _own_gpus(srun: Starter, context: JobContext) -> int | None:
    """The GPUs that Slurm binds to each task, if it binds any."""
    resources, told = context.resources, srun.value("gpu-bind", "tres-bind")
    binding = told.text if told else context.request.get("gpu-bind") or context.request.get("tres-bind")
    if not srun.complete:
        return None
    if binding:
        return 1 if re.search(r"single:|per_task:1$|map_gpu:", binding) else None
    if srun.has("gpus-per-task"):
        return gpu_count(srun, "gpus-per-task") or None
    if resources.tasks_per_gpu or srun.has("ntasks-per-gpu"):
        return 1
    return (resources.gpu.per_task or None) if resources.gpu else None


def _spread(command: ShellCommand, context: JobContext, job: Layout) -> TaskSpread | None:
    """Works out the tasks and nodes that run a command. None if that cannot be done."""
    starters = [starter for starter in command.starters if starter.kind in _TASK_STARTERS]
    if not starters:
        # ibrun, aprun and their like start the job's tasks too.
        may_be_started = command.started_by("unknown") or (command.words[1:] and is_unknown(command.words[0]))
        return None if may_be_started and job.tasks > 1 else TaskSpread(1, 1)
    if starters[1:] or not _has_known_counts(starters[0]):
        return None
    return _spread_by(starters[0], command, context, job)


def _has_known_counts(starter: Starter) -> bool:
    row = _TASK_STARTERS[starter.kind]
    given = [name for name in (*row.tasks, *row.per_node, *row.nodes) if starter.has(name)]
    return starter.complete and all(count_of(starter, name) for name in given)


def _spread_by(starter: Starter, command: ShellCommand, context: JobContext, job: Layout) -> TaskSpread | None:
    row = _TASK_STARTERS[starter.kind]
    tasks, per_node, nodes = (count_of(starter, *names) for names in (row.tasks, row.per_node, row.nodes))
    if tasks == 1:
        return TaskSpread(1, 1)
    if starter.has(*row.hosts) and not nodes and job.nodes > 1 and not starter.has("jobid"):
        return TaskSpread(job.nodes, tasks) if tasks == job.tasks else None
    if starter.kind == "mpirun":
        return _mpirun_spread(starter, tasks, per_node, context, job)
    resized = command.variables.get("SLURM_NTASKS")
    if not tasks and ((resized and resized.line) or starter.has("ntasks-per-gpu", "multi-prog")):
        return None
    return _srun_spread(tasks, per_node, nodes, context, job)


def _srun_spread(
    tasks: int | None, per_node: int | None, nodes: int | None, context: JobContext, job: Layout
) -> TaskSpread | None:
    """Spreads srun's tasks. Without --ntasks it takes the job's number, even against --ntasks-per-node."""
    inherited = job.tasks if context.resources.tasks else None
    if not tasks and inherited and nodes and inherited != nodes * (per_node or job.tasks_per_node):
        return None  # the releases differ
    nodes = nodes or job.nodes
    tasks = tasks or inherited or nodes * (per_node or 1)
    return TaskSpread(min(nodes, tasks), tasks)


def _mpirun_spread(
    mpirun: Starter, tasks: int | None, per_node: int | None, context: JobContext, job: Layout
) -> TaskSpread | None:
    """Spreads mpirun's tasks. It fills one node's slots after the other, unless it is told otherwise."""
    mapping = mpirun.value("map-by")
    policy = mapping.text if mapping else ""
    if found := re.match(r"ppr:([1-9]\d{0,5}):node", policy):
        per_node = int(found[1])
    elif mpirun.has("pernode"):
        per_node = 1
    elif policy.startswith("ppr") and not tasks:
        return None
    if not tasks and not per_node and not context.resources.tasks:
        return None
    tasks = tasks or (per_node * job.nodes if per_node else job.tasks)
    on_a_node = 1 if policy.startswith("node") or mpirun.has("bynode") else per_node or job.tasks_per_node
    return TaskSpread(min(job.nodes, ceiling(tasks, on_a_node)), tasks)
