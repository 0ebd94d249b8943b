"""The job that a body runs in, and what its shell knows when it starts."""

from typing import NamedTuple

from gputui.lint.setting import JobSetting
from gputui.lint.shell.model import Job, Symbol
from gputui.verdict.layout import Layout, layout_of

SPOOL = "/var/spool/slurmd"  # it stands for the site's own folder
SPOOLED_SCRIPT = f"{SPOOL}/job0/slurm_script"
_ALWAYS_SET = ("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURM_JOB_NAME")
_OF_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task", "ntasks-per-node", "cpus-per-task")
_PLACES = ("HOME", "USER", "SCRATCH", "WORK")


class Allocation(NamedTuple):
    layout: Layout  # with all the GPUs of a node that it gets whole
    asked_gpus: int  # whole ones, on each node
    nodes_are_sure: bool


def allocation_of(setting: JobSetting) -> Allocation:
    resources, gpu = setting.resources, setting.resources.gpu
    layout = layout_of(resources, setting.verdict)
    if "ntasks" not in setting.request and resources.tasks_per_node:  # which may follow from the GPUs
        layout = layout._replace(tasks=layout.nodes * resources.tasks_per_node)
    asked = layout_of(resources._replace(exclusive=None, min_nodes=layout.nodes)).gpus_per_node
    may_spread = (resources.tasks > 1 and not resources.tasks_per_node) or bool(gpu and gpu.per_job > 1)
    is_sure = resources.min_nodes == resources.max_nodes if resources.min_nodes else not may_spread
    return Allocation(layout, asked if asked and gpu and gpu.name == "gpu" else 0, is_sure)


def shell_of(setting: JobSetting, allocation: Allocation) -> Job:
    request, (nodes, tasks, gpus) = setting.request, allocation.layout
    variables: dict[str, str | Symbol | None] = dict.fromkeys(_ALWAYS_SET, Symbol.SET)
    variables |= {
        f"SLURM_{name.upper().replace('-', '_')}": request.get(name) for name in _OF_OPTIONS if name in request
    }
    variables |= dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), str(nodes))
    variables |= dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), str(tasks))
    variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(gpus))) if gpus and gpus <= 64 else Symbol.SET
    if gpus:
        variables["SLURM_GPUS_ON_NODE"] = str(gpus)
    if "array" in request:
        variables |= dict.fromkeys(("SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"), Symbol.SET)
    if request.tool == "sbatch":
        variables |= dict.fromkeys(("0", "BASH_SOURCE"), SPOOLED_SCRIPT)
    folder = setting.folder
    if folder:
        variables |= {name: setting.variables[name] for name in _PLACES if name in setting.variables}
        variables["SLURM_SUBMIT_DIR"] = folder
        moved = request.get("chdir") or ""
        folder = moved if moved.startswith("/") else f"{folder}/{moved}".rstrip("/")
    return Job(variables, nodes, gpus, folder=folder)
