"""Python programs that srun or mpirun starts as several tasks, Lightning's among them."""

import re
from collections.abc import Iterator

from gputui.lint.body.launchers import LIGHTNING, PYTHON
from gputui.lint.body.reading import Body, for_each_step
from gputui.lint.body.steps import Step, count_of
from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said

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


def is_lightning(body: Body, step: Step) -> bool:
    """The name of a folder or an environment says nothing of a program, and a comment only where one can be meant."""
    if step.launch or not step.is_python or step.command.started_by("mpirun"):
        return False
    if not step.srun and not PYTHON.fullmatch(step.command.name):
        return False
    arguments = step.arguments
    return bool(
        (body.main_steps == [step] and body.mentions(_LIGHTNING_COMMENT))
        or "lightning" in step.target.name.lower()
        or arguments.has(*_TRAINER)
        or (arguments.gpus("devices") and arguments.has("strategy", "accelerator"))
    )


@for_each_step
def task_counts(body: Body, step: Step) -> Iterator[Finding]:
    gpus = step.gpus or body.asked_gpus  # a whole node may bring more
    if not gpus or not step.is_python or step.launch or body.runs_beside_others(step) or step.is_for_cpus:
        return
    if is_lightning(body, step):
        yield from _lightning(body, step, step.gpus) if step.gpus else ()
    elif step.spread and step.spread.tasks_per_node > gpus and _each_wants_a_gpu(body, step):
        starter = step.starter.name if step.starter else "srun"
        fact = Said("tasks-share-gpus", starter=starter, tasks=step.spread.tasks_per_node, gpus=gpus)
        yield Finding(Code.TASKS_SHARE_GPUS, fact, step.line)


def _each_wants_a_gpu(body: Body, step: Step) -> bool:
    if not body.asked_gpus or body.resources.tasks_per_gpu or step.own_gpus or body.mentions(_SHARES_GPUS):
        return False
    if body.mentions(_DATA_PARALLEL):
        return body.nodes_are_sure
    # Ranks of MPI often share a GPU on purpose.
    trains_on_several = body.asked_gpus > 1 and _TRAINING.search(step.target.name)
    return bool(step.srun or trains_on_several) and not body.mentions("SLURM_(PROC|LOCAL)ID")


def _lightning(body: Body, step: Step, gpus: int) -> Iterator[Finding]:
    wanted, nodes = step.arguments.gpus(*LIGHTNING.per_node), step.arguments.number(*LIGHTNING.nodes)
    if wanted and wanted > gpus:
        yield Finding(Code.MORE_WORKERS_THAN_GPUS, Said("lightning-over-gpus", devices=wanted, gpus=gpus), step.line)
    elif fact := _lightning_tasks(body, step, wanted or gpus):
        yield Finding(Code.LIGHTNING_TASKS, fact, step.line)
    elif nodes and step.spread and body.nodes_are_sure and nodes != step.spread.nodes:
        fact = Said("wrong-node-count", told=nodes, nodes=step.spread.nodes)
        yield Finding(Code.LIGHTNING_TASKS, fact, step.line)


def _lightning_tasks(body: Body, step: Step, wanted: int) -> Message | None:
    resources, srun = body.resources, step.srun
    if not step.spread:
        return None
    # It raises where SLURM_NTASKS is over 1 and SLURM_NTASKS_PER_NODE, which only that option sets, is missing.
    per_node = resources.tasks_per_node or (srun and srun.has("ntasks-per-node"))
    tasks = step.spread.tasks if srun else resources.tasks
    if tasks > 1 and not per_node and not body.mentions(_LIGHTNING_STEERED):
        rival = "ntasks-per-gpu" if resources.tasks_per_gpu else "ntasks"
        return Said("lightning-refuses-tasks", tasks=tasks, wanted=wanted, rival=rival)
    if not srun and body.layout.tasks > 1:
        return Said("lightning-without-srun", others=body.layout.tasks - 1)
    if (resources.tasks or srun) and step.spread.tasks_per_node != wanted:
        return Said("lightning-task-count", tasks=step.spread.tasks_per_node, wanted=wanted)
    return None


@for_each_step
def size_of_the_group(body: Body, step: Step) -> Iterator[Finding]:
    """A program's world size may count its nodes, its tasks or its GPUs."""
    if not step.spread or step.spread.tasks < 2 or step.launch or not step.is_python or not body.nodes_are_sure:
        return
    if not step.gpus or body.runs_beside_others(step):
        return
    nodes, tasks = step.spread
    size = step.arguments.value("world-size") or step.command.exported("WORLD_SIZE")
    told_nodes = step.arguments.number(*_COUNTS_NODES)
    if size and size.number and size.number not in (nodes, tasks, nodes * step.gpus):
        fact = Said("wrong-world-size", told=size.number, tasks=tasks)
        yield Finding(Code.LAUNCHER_TASKS, fact, step.line, downgrade_to_warning=True)
    elif told_nodes and nodes > 1 and told_nodes not in (nodes, tasks):
        fact = Said("wrong-node-count", told=told_nodes, nodes=nodes)
        yield Finding(Code.LAUNCHER_TASKS, fact, step.line, downgrade_to_warning=True)


def overridden_tasks(body: Body) -> Iterator[Finding]:
    """`srun -n1` is how a job does a chore once, so it counts only for the job's one step."""
    for step in body.steps:
        if not step.srun or step.launch or not (tasks := count_of(step.srun, "ntasks")):
            continue
        per_node = count_of(step.srun, "ntasks-per-node")
        if body.steps == [step] and step.is_python and not step.command.background:
            per_node = per_node or body.resources.tasks_per_node
        if per_node and tasks < per_node:
            yield Finding(Code.OVERRIDDEN_OPTION, Said("step-tasks-win", tasks=tasks, per_node=per_node), step.line)


def srun_forgets_cpus(body: Body) -> Iterator[Finding]:
    release, cpus = body.setting.release, body.resources.cpus_per_task
    if not release or release not in releases.SRUN_FORGETS_CPUS_PER_TASK or cpus < 2:
        return
    if "SRUN_CPUS_PER_TASK" in body.setting.variables or body.mentions("SRUN_CPUS_PER_TASK"):
        return
    for step in body.steps:
        if step.srun and step.srun.complete and not step.srun.has("cpus-per-task"):
            yield Finding(Code.SRUN_CPUS, Said("srun-forgets-cpus", cpus=cpus), step.srun.line)
