"""Steps that ask srun for more than their job has."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.lint.body.reading import Body, for_each_step
from gputui.lint.body.steps import Step, count_of, gpu_count, gpus_asked_on_node
from gputui.lint.shell.model import Starter
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said


class _Excess(NamedTuple):
    resource: str
    wanted: int
    most: int


@for_each_step
def oversize(body: Body, step: Step) -> Iterator[Finding]:
    srun = step.srun
    if not srun or ((job := srun.value("jobid")) and not job.came_from("SLURM_JOB_ID", "SLURM_JOBID")):
        return
    for resource, wanted, most in _needs(body, srun):
        if wanted > most:
            fact = Said("srun-asks-too-much", resource=resource, wanted=wanted, most=most)
            yield Finding(Code.STEP_TOO_LARGE, fact, srun.line)
            return


def _needs(body: Body, srun: Starter) -> Iterator[_Excess]:
    """The least that the step wants, and the most that the job can have."""
    resources, job = body.resources, body.layout
    nodes = max(resources.max_nodes, job.nodes) if resources.min_nodes else max(job.tasks, job.nodes)
    tasks = count_of(srun, "ntasks") or count_of(srun, "ntasks-per-node") or 1
    yield _Excess("node", count_of(srun, "nodes") or 0, job.nodes if body.nodes_are_sure else nodes)
    if job.gpus_per_node and resources.gpu and resources.gpu.name == "gpu":
        total = job.gpus_per_node * (job.nodes if body.nodes_are_sure else nodes)
        yield _Excess("gpus-per-node", gpus_asked_on_node(srun), job.gpus_per_node if resources.gpu.per_node else total)
        yield _Excess("gres/gpu", max(gpu_count(srun, "gpus"), tasks * gpu_count(srun, "gpus-per-task")), total)
    if "overcommit" in body.request or srun.has("overcommit") or _may_get_more_cpus(body):
        return
    job_tasks = job.tasks if resources.tasks else max(job.tasks, nodes * (resources.tasks_per_node or 1))
    each, wanted = resources.cpus_per_task or 1, tasks * (count_of(srun, "cpus-per-task") or 1)
    # Slurm rounds up to whole cores, which often have two threads.
    rounded = job_tasks * (each + each % 2)
    if wanted > rounded * (2 if resources.threads_per_core else 1):
        yield _Excess("cpu", wanted, job_tasks * each)


def _may_get_more_cpus(body: Body) -> bool:
    """A step may use all that the job is given, which can be far more than it asked for."""
    resources, verdict = body.resources, body.setting.verdict
    fits = verdict.fits if verdict else ()
    if resources.exclusive is not None or resources.min_cpus or resources.cpus_per_gpu:
        return True
    if not fits:
        return not resources.cpus_per_task
    asked = body.layout.tasks_per_node * (resources.cpus_per_task or 1)
    return any(fit.allocation.cpus >= asked + fit.hardware.threads for fit in fits)
