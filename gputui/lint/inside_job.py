"""Rules for a request that is made inside a job: srun starts a step of it, and a new job inherits its variables."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import amount, listed
from gputui.model.job import Job
from gputui.model.request import Request
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.effective import plain_memory
from gputui.verdict.result import Cause, Verdict, concluded

if TYPE_CHECKING:
    from gputui.lint.body.job import JobBody

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # such as salloc's own shell, which holds nothing
_MEMORY_VARIABLES = {"SLURM_MEM_PER_NODE": "node", "SLURM_MEM_PER_CPU": "cpu", "SLURM_MEM_PER_GPU": "gpu"}
_GPU_VARIABLES = {
    "SLURM_GPUS": "gpus",
    "SLURM_GPUS_PER_NODE": "gpus-per-node",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_GPUS_PER_SOCKET": "gpus-per-socket",
}
_TASK_VARIABLES = {"SLURM_NTASKS": "ntasks", "SLURM_NTASKS_PER_NODE": "ntasks-per-node"}


def judge_step(
    cluster: Cluster, request: Request, job_id: str, environment: Mapping[str, str], is_live: bool
) -> Verdict:
    """Judges an srun that starts a step of a job. It never promises a start, as other steps cannot be seen."""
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
            causes += _beyond_the_job(cluster, request, resources, job)
        elif is_around and not job and "SLURM_HET_SIZE" not in environment:
            message = f"srun would start a step of job {job_id}, which has ended. Unset SLURM_JOB_ID, or log in anew"
            causes.append(Cause("never", Code.ENDED_JOB, message, refused=True))
    step_id = environment.get("SLURM_STEP_ID", "")
    in_step = is_around and step_id.isdecimal() and int(step_id) < _FIRST_SPECIAL_STEP
    if in_step and "overlap" not in request and "SLURM_OVERLAP" not in environment:
        message = (
            f"this is a step of job {job_id}, and it hangs while the srun that started this shell holds the job's "
            "CPUs. Add --overlap, or run the program without srun"
        )
        causes.append(Cause("waits", Code.NESTED_STEP, message))
    message = f"this is a step of job {job_id}, not a new job: it runs on what that job holds, once that is free"
    verdict = concluded([*causes, Cause("unknown", Code.JOB_STEP, message)])
    if verdict.outcome == "waits":
        return verdict._replace(doubts=("that srun may itself overlap, or leave enough free",))
    return verdict


def _beyond_the_job(cluster: Cluster, request: Request, resources: Resources, job: Job) -> Iterator[Cause]:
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
    for resource, asked in wanted.items():
        if job.tres and asked > job.amount(resource):
            message = (
                f"this is a step of job {job.id}, not a new job. "
                f"It asks for {amount(resource, asked)}, and the job has {amount(resource, job.amount(resource))}"
            )
            yield Cause("never", Code.STEP_TOO_LARGE, message, refused=True)


def inherited_variables(body: "JobBody", cluster: Cluster | None) -> Iterator[Finding]:
    """Finds the outer job's variables that the new job's srun trips over. They pass even with --export=NONE."""
    environment = body.context.variables
    watched = (*_MEMORY_VARIABLES, *_GPU_VARIABLES, *_TASK_VARIABLES, "SLURM_TRES_PER_TASK")
    untold = {name: environment[name] for name in watched if name in environment and not _is_cleared(name, body.text)}
    if not untold:
        return
    memory = _memory_kind(body.resources, cluster, body.context.verdict)
    rival_memory = [name for name, per in _MEMORY_VARIABLES.items() if memory not in (None, per)]
    for srun in filter(None, (command.started_by("srun") for command in body.commands if not command.may_be_off)):
        fatal = [] if srun.has(*MEMORY_OPTIONS) else rival_memory
        risky = _not_overridden({*body.request.options, *(option.name for option in srun.options)}, untold)
        for names, is_fatal in ((fatal, True), (risky, False)):
            if found := {name: untold.pop(name) for name in names if name in untold}:
                yield _inherits(found, srun.line, is_fatal)


def _not_overridden(stated: set[str], inherited: Mapping[str, str]) -> list[str]:
    """The variables of GPUs and tasks that srun obeys, since no stated option takes their place."""
    names = [name for name, option in _GPU_VARIABLES.items() if option not in stated]
    if stated.isdisjoint(_TASK_VARIABLES.values()):
        names += [name for name in _TASK_VARIABLES if inherited.get(name) != "1"]
    if stated.isdisjoint(("cpus-per-task", "gpus-per-task", "tres-per-task")):
        names.append("SLURM_TRES_PER_TASK")
    return names


def _inherits(variables: dict[str, str], line: int, is_fatal: bool) -> Finding:
    harm = "dies, since the job has another kind of --mem" if is_fatal else "may fail or start the wrong tasks"
    message = (
        f"the job inherits {listed(f'{name}={value}' for name, value in variables.items())} from this shell, "
        f"so srun {harm}. Submit it from outside the job, or first run: unset {' '.join(variables)}"
    )
    return Finding(Code.INHERITED_VARIABLE, message, line, downgrade_to_warning=not is_fatal)


def _is_cleared(variable: str, code: str) -> bool:
    """Whether the script unsets it: by name, or by a loop or a pattern over all of Slurm's variables."""
    named = re.search(rf"(unset|export -n|env .*-u).*\b{variable}\b", code)
    return bool(named or ("unset" in code and re.search(r"SLURM\w*[*@]|(grep|compgen).*SLURM", code)))


def _memory_kind(resources: Resources, cluster: Cluster | None, verdict: Verdict | None) -> str | None:
    """What the new job's own memory is counted by: node, cpu or gpu. None where that is not known."""
    memory = resources.memory
    partition = cluster.partitions.get(verdict.partition) if cluster and verdict else None
    if cluster and partition and not memory:
        if resources.gpu and (partition.rules.memory_per_gpu or cluster.config.rules.memory_per_gpu):
            return None
        default = plain_memory(cluster, partition)
        memory = default if default and default.mib else None
    return memory.per if memory else None
