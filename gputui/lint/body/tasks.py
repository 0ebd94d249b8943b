"""Rules on the size of srun's steps, and on Python programs that start as several tasks, Lightning's among them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gputui.lint.body.job import JobBody, for_each_run
from gputui.lint.body.launchers import LIGHTNING, PYTHON
from gputui.lint.body.runs import ProgramRun, count_of, gpu_count, gpus_asked_on_node
from gputui.lint.shell.commands import Starter
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import count

_SHARES_GPUS = r"nvidia-cuda-mps|SLURM_(PROC|LOCAL)ID\W*%"
_DATA_PARALLEL = r"(?i)horovod|(?<![a-z])(hvd|ddp)(?![a-z])|NCCL_|MASTER_ADDR"
_COUNTS_NODES = ("nnodes", "num-nodes", "n-nodes", "nodes", "num-machines")
_TRAINING = re.compile("train|tune|fit")
_TRAINER = ("trainer.devices", "trainer.num-nodes", "trainer.strategy", "trainer.accelerator")
_LIGHTNING_COMMENT = r"(?im)^[ \t]*#(?!SBATCH|!).*(?<![/\w])lightning(?![/\w])"
# Lightning ignores Slurm in a job of such a name, and knows only what these variables say.
_LIGHTNING_STEERED = (
    r"""(-J|--job-name|SLURM_JOB_NAME)[= ]*["']?(bash|interactive)(?![\w.-])"""
    r"|SLURM_NTASKS(_PER_NODE)?=|unset [\w ]{0,200}SLURM_NTASKS\b"
)


class _Amount(NamedTuple):
    noun: str
    wanted: int
    most: int


@for_each_run
def step_too_large(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    srun = run.srun
    if not srun or ((job := srun.value("jobid")) and not job.came_from("SLURM_JOB_ID", "SLURM_JOBID")):
        return
    for noun, wanted, most in _wanted_and_most(body, srun):
        if wanted > most:
            message = (
                f"srun asks for {wanted} {noun}, and the job has {most}, so Slurm refuses the step. "
                "Ask for less here, or for more in the #SBATCH lines"
            )
            yield Finding(Code.STEP_TOO_LARGE, message, srun.line)
            return


def _wanted_and_most(body: JobBody, srun: Starter) -> Iterator[_Amount]:
    """The least that the step wants, and the most that the job can have."""
    resources, job = body.resources, body.layout
    nodes = max(resources.max_nodes, job.nodes) if resources.min_nodes else max(job.tasks, job.nodes)
    tasks = count_of(srun, "ntasks") or count_of(srun, "ntasks-per-node") or 1
    yield _Amount("nodes", count_of(srun, "nodes") or 0, job.nodes if body.nodes_are_sure else nodes)
    if job.gpus_per_node and resources.gpu and resources.gpu.name == "gpu":
        total = job.gpus_per_node * (job.nodes if body.nodes_are_sure else nodes)
        yield _Amount(
            "GPUs on a node", gpus_asked_on_node(srun), job.gpus_per_node if resources.gpu.per_node else total
        )
        yield _Amount("GPUs", max(gpu_count(srun, "gpus"), tasks * gpu_count(srun, "gpus-per-task")), total)
    if "overcommit" in body.request or srun.has("overcommit") or _may_get_more_cpus(body):
        return
    job_tasks = job.tasks if resources.tasks else max(job.tasks, nodes * (resources.tasks_per_node or 1))
    each, wanted = resources.cpus_per_task or 1, tasks * (count_of(srun, "cpus-per-task") or 1)
    # Slurm rounds up to whole cores, which often have two threads.
    rounded = job_tasks * (each + each % 2)
    if wanted > rounded * (2 if resources.threads_per_core else 1):
        yield _Amount("CPUs", wanted, job_tasks * each)


def _may_get_more_cpus(body: JobBody) -> bool:
    """Whether the job may be given more CPUs than it asked for, all of which a step can use."""
    resources, verdict = body.resources, body.context.verdict
    fits = verdict.fits if verdict else ()
    if resources.exclusive is not None or resources.min_cpus or resources.cpus_per_gpu:
        return True
    if not fits:
        return not resources.cpus_per_task
    asked = body.layout.tasks_per_node * (resources.cpus_per_task or 1)
    return any(fit.allocation.cpus >= asked + fit.hardware.threads for fit in fits)


def is_lightning(body: JobBody, run: ProgramRun) -> bool:
    """Whether a program uses Lightning, by its name, its options, or a comment that can only mean it."""
    if run.launch or not run.is_python or run.command.started_by("mpirun"):
        return False
    if not run.srun and not PYTHON.fullmatch(run.command.name):
        return False
    arguments = run.arguments
    return bool(
        (body.is_only_main(run) and body.mentions(_LIGHTNING_COMMENT))
        or "lightning" in run.target.name.lower()
        or arguments.has(*_TRAINER)
        or (arguments.gpus("devices") and arguments.has("strategy", "accelerator"))
    )


@for_each_run
def task_counts(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    gpus = run.gpus or body.asked_gpus  # a whole node may bring more
    if not gpus or not run.is_python or run.launch or body.runs_beside_others(run) or run.may_be_for_cpus:
        return
    if is_lightning(body, run):
        yield from _lightning(body, run, run.gpus) if run.gpus else ()
    elif run.spread and run.spread.tasks_per_node > gpus and _each_wants_a_gpu(body, run):
        message = (
            f"{run.starter_name} starts {run.spread.tasks_per_node} copies of the program on {count(gpus, 'GPU')}. "
            "For more CPUs in one process use --cpus-per-task; to share on purpose, --ntasks-per-gpu"
        )
        yield Finding(Code.TASKS_SHARE_GPUS, message, run.line)


def _each_wants_a_gpu(body: JobBody, run: ProgramRun) -> bool:
    if not body.asked_gpus or body.resources.tasks_per_gpu or run.own_gpus or body.mentions(_SHARES_GPUS):
        return False
    if body.mentions(_DATA_PARALLEL):
        return body.nodes_are_sure
    # Ranks of MPI often share a GPU on purpose.
    trains_on_several = body.asked_gpus > 1 and _TRAINING.search(run.target.name)
    return bool(run.srun or trains_on_several) and not body.mentions("SLURM_(PROC|LOCAL)ID")


def _lightning(body: JobBody, run: ProgramRun, gpus: int) -> Iterator[Finding]:
    wanted, nodes = run.arguments.gpus(*LIGHTNING.per_node), run.arguments.number(*LIGHTNING.nodes)
    if wanted and wanted > gpus:
        message = f"Lightning is told to use {wanted} GPUs on a node that gives {gpus}"
        yield Finding(Code.MORE_WORKERS_THAN_GPUS, message, run.line)
    elif wrong := _wrong_lightning_tasks(body, run, wanted or gpus):
        yield Finding(Code.LIGHTNING_TASKS, wrong, run.line)
    elif nodes and run.spread and body.nodes_are_sure and nodes != run.spread.nodes:
        yield Finding(Code.LIGHTNING_TASKS, _wrong_node_count(nodes, run.spread.nodes), run.line)


def _wrong_node_count(told: int, nodes: int) -> str:
    return f'the program is told of {count(told, "node")}, and runs on {nodes}; give it "$SLURM_NNODES"'


def _wrong_lightning_tasks(body: JobBody, run: ProgramRun, wanted: int) -> str | None:
    resources, srun = body.resources, run.srun
    if not run.spread:
        return None
    # It raises where SLURM_NTASKS is over 1 and SLURM_NTASKS_PER_NODE, which only that option sets, is missing.
    per_node = resources.tasks_per_node or (srun and srun.has("ntasks-per-node"))
    tasks = run.spread.tasks if srun else resources.tasks
    if tasks > 1 and not per_node and not body.mentions(_LIGHTNING_STEERED):
        rival = "ntasks-per-gpu" if resources.tasks_per_gpu else "ntasks"
        return (
            f"Lightning stops with an error when it gets {tasks} tasks without --ntasks-per-node; "
            f"use --ntasks-per-node={wanted} with srun, and no --{rival}"
        )
    if not srun and body.layout.tasks > 1:
        others = body.layout.tasks - 1
        return (
            f"without srun one process starts, and Lightning waits for ever for the other {others}; put srun before it"
        )
    if (resources.tasks or srun) and run.spread.tasks_per_node != wanted:
        return (
            f"Lightning wants one task for each GPU, and gets {run.spread.tasks_per_node} for {wanted}; "
            f"use --ntasks-per-node={wanted} with srun"
        )
    return None


@for_each_run
def size_of_the_group(body: JobBody, run: ProgramRun) -> Iterator[Finding]:
    """Finds a world size or a number of nodes that does not fit. A world size may count nodes, tasks or GPUs."""
    if not run.spread or run.spread.tasks < 2 or run.launch or not run.is_python or not body.nodes_are_sure:
        return
    if not run.gpus or body.runs_beside_others(run):
        return
    nodes, tasks = run.spread
    size = run.arguments.value("world-size") or run.command.exported("WORLD_SIZE")
    told_nodes = run.arguments.number(*_COUNTS_NODES)
    if size and size.number and size.number not in (nodes, tasks, nodes * run.gpus):
        message = (
            f"the program expects {count(size.number, 'worker')}, and {tasks} start, so they hang or fail; "
            'give it "$SLURM_NTASKS"'
        )
        yield Finding(Code.LAUNCHER_TASKS, message, run.line, downgrade_to_warning=True)
    elif told_nodes and nodes > 1 and told_nodes not in (nodes, tasks):
        yield Finding(Code.LAUNCHER_TASKS, _wrong_node_count(told_nodes, nodes), run.line, downgrade_to_warning=True)


def overridden_tasks(body: JobBody) -> Iterator[Finding]:
    """Finds an srun whose --ntasks beats --ntasks-per-node.

    `srun -n1` is how a job does a chore once, so the job's own option counts only against its one run.
    """
    for run in body.runs:
        if not run.srun or run.launch or not (tasks := count_of(run.srun, "ntasks")):
            continue
        per_node = count_of(run.srun, "ntasks-per-node")
        if body.runs == [run] and run.is_python and not run.command.background and not run.command.repeats:
            per_node = per_node or body.resources.tasks_per_node
        if per_node and tasks < per_node:
            message = (
                f"srun's --ntasks={tasks} silently wins over --ntasks-per-node={per_node}, "
                f"so it starts {count(tasks, 'task')}"
            )
            yield Finding(Code.OVERRIDDEN_OPTION, message, run.line)


RULES = (task_counts, size_of_the_group, overridden_tasks)
