"""Inside a job, srun starts a step of it."""

from collections.abc import Iterator, Mapping

from gputui.cluster.state import Cluster
from gputui.model.cluster import Job
from gputui.model.codes import Code
from gputui.model.findings import Said
from gputui.model.request import Request
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.result import Cause, Verdict, concluded

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # such as salloc's own shell, which holds nothing


def judge_step(
    cluster: Cluster, request: Request, job_id: str, environment: Mapping[str, str], is_live: bool
) -> Verdict:
    """Which steps hold what cannot be seen, so this never promises a start."""
    resources = parse_resources(request, cluster.config.release)
    is_around = job_id == environment.get("SLURM_JOB_ID")
    causes = [
        Cause("never", fault.code, fault.message, fault.options, refused=True)
        for fault in resources.faults
        if fault.code == Code.INVALID_VALUE
    ]
    if is_live and "jobs" not in cluster.missing:
        task = [environment.get(f"SLURM_ARRAY_{part}_ID") for part in ("JOB", "TASK") if is_around]
        names = (job_id, "_".join(filter(None, task)))
        job = next((job for job in cluster.my_jobs if job.id in names), None)
        if job and not job.pending:
            causes += _excesses(cluster, request, resources, job)
        elif is_around and not job and "SLURM_HET_SIZE" not in environment:
            fact = Said("step-of-ended-job", job=job_id)
            causes.append(Cause("never", Code.ENDED_JOB, fact, refused=True))
    step_id = environment.get("SLURM_STEP_ID", "")
    in_step = is_around and step_id.isdecimal() and int(step_id) < _FIRST_SPECIAL_STEP
    if in_step and "overlap" not in request and "SLURM_OVERLAP" not in environment:
        fact = Said("nested-step", job=job_id)
        causes.append(Cause("waits", Code.NESTED_STEP, fact))
    fact = Said("step-of-job", job=job_id)
    verdict = concluded([*causes, Cause("unknown", Code.JOB_STEP, fact)])
    if verdict.outcome == "waits":
        return verdict._replace(doubts=(Said("outer-step-may-overlap"),))
    return verdict


def _excesses(cluster: Cluster, request: Request, resources: Resources, job: Job) -> Iterator[Cause]:
    nodes, tasks = max(1, resources.min_nodes), max(1, resources.tasks)
    wanted = {"node": resources.min_nodes}
    if "overcommit" not in request:
        wanted["cpu"] = tasks * max(1, resources.cpus_per_task)
    # A job's totals name its GPUs only where the site accounts for them.
    has_no_gpu = job.request and not job.request.first_of(*GPU_OPTIONS, "exclusive")
    if resources.gpu and resources.gpu.name == "gpu" and (job.amount("gres/gpu") or has_no_gpu):
        wanted["gres/gpu"] = max(resources.gpu.per_job, resources.gpu.per_node * nodes, resources.gpu.per_task * tasks)
    counts_memory = any(name.endswith("MEMORY") for name in cluster.config.rules.select)
    if resources.memory and resources.memory.per == "node" and counts_memory:
        wanted["mem"] = resources.memory.mib * nodes
    for resource, amount in wanted.items():
        if job.tres and amount > job.amount(resource):
            fact = Said("step-over-job", job=job.id, resource=resource, asked=amount, has=job.amount(resource))
            yield Cause("never", Code.STEP_TOO_LARGE, fact, refused=True)
