"""Gives the terminal to a job, and looks after the jobs that `--keep` holds for a shell."""

import os
import re
import shlex
import sys
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gputui.flow.kept import is_kept
from gputui.host import process
from gputui.model.errors import InputError
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord
from gputui.report import kept
from gputui.scripts import kept_shell
from gputui.scripts.processes import WorkInJob, read_search, search_step
from gputui.slurm import queries, submit
from gputui.slurm.allocation import Allocation, allocation_of, overlap_shares_gpus, own_jobs, srun_in, steps_in
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax import hostlist

Tell = Callable[[str], None]

_NOT_OF_A_JOB = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_TIME_FORMAT")
_PAUSES_FOR_THE_SHELL_TO_END = (0.2, 0.5, 1)


class ShellExit(NamedTuple):
    """How salloc or srun ended."""

    status: int
    refusal: str = ""  # Slurm's words, if it refused the request


class ShellStep(NamedTuple):
    """A job step that runs a shell or a program beside what the job is doing."""

    job_id: str
    cluster: str | None
    held: Allocation
    program: tuple[str, ...]  # none for a shell
    kept: bool
    has_terminal: bool
    shares_gpus: bool = True

    @property
    def argv(self) -> list[str]:
        terminal = ["--pty"] if self.has_terminal else []
        share = all_gpus(self.held) if self.shares_gpus else ["--gres=none", "--mem=0"]
        step = [*srun_in(self.held, self.cluster), "--nodes=1", "--ntasks=1", f"--nodelist={self.held.node}", *share]
        return [*step, *terminal, *(self.program or [os.environ.get("SHELL") or "/bin/bash"])]


def entry_to(origin: ClusterSource, job_id: str = "", program: Sequence[str] = (), node: str = "") -> ShellStep:
    """The step that enters a running job: without an id, a kept job or else the latest."""
    return step_in(running_job(own_jobs(origin.cluster), job_id, "`gputui`", prefers_kept=True), origin, node, program)


def step_in(job: JobRecord, origin: ClusterSource, node: str = "", program: Sequence[str] = ()) -> ShellStep:
    held = allocation_of(job.id, origin.cluster, node)
    keeps = not held.is_batch and is_kept(job.cluster_name, job.id, job.name)
    # A terminal would mix a program's errors into its output, and end its lines with CR.
    has_terminal = os.isatty(0) and (not program or os.isatty(1))
    shares_gpus = overlap_shares_gpus() or not steps_in(job.raw_id, origin.cluster)
    return ShellStep(job.id, origin.cluster, held, tuple(program), keeps, has_terminal, shares_gpus)


def enter(step: ShellStep, tell: Tell) -> ShellExit:
    """Runs the step. Leaving a kept job's shell on purpose ends the job, unless something else is at work in it."""
    is_shell = step.has_terminal and not step.program
    argv, env = step.argv, outside_any_job()
    if not step.shares_gpus:
        tell(kept.WITHOUT_GPUS)
    if is_shell:
        tell(shlex.join(argv))
        if len(step.held.nodes) > 1:
            tell(f"The job has {hostlist.compress(step.held.nodes)}; `gputui shell --on NODE` enters another of them.")
        if step.kept:
            tell(kept.on_entering(step.job_id))
            argv = [*argv[:-1], *kept_shell.guarded(argv[-1], env)]
    result = process.hand_over(argv, env if step.has_terminal else {"PYTHONUNBUFFERED": "1", **env}, overhear=True)
    if is_shell and step.kept and os.isatty(0):  # a terminal that has hung up is none
        tell(_free_if_idle(step, result, env, tell))
    return exit_of(result)


def outside_any_job() -> dict[str, str]:
    """The environment without the variables of a job that gputui runs in. srun would make a step in that job."""
    if "SLURM_JOB_ID" not in os.environ:
        return dict(os.environ)
    return {
        name: value
        for name, value in os.environ.items()
        if name in _NOT_OF_A_JOB or not name.startswith(("SLURM_", "SLURMD_"))
    }


def exit_of(result: process.Result) -> ShellExit:
    """Tells a refusal of salloc's or srun's from the failure of what they ran."""
    began = re.search(r"job allocation \d+|job \d+ (queued|has been allocated)|task \d+:", result.err)
    if not result.ok and not began and re.search(rf"(?m)^{result.program}: (error|fatal|unrecognized)", result.err):
        return ShellExit(result.status, result.complaint)
    if result.program == "salloc":
        # As it ends, salloc gives the terminal to its parent, even from the background. The user's shell, which would
        # be that parent, logs out if it is left without.
        process.pass_terminal_to_parent()
    return ShellExit(result.status)


def running_job(jobs: list[JobRecord], job_id: str, starter: str, *, prefers_kept: bool) -> JobRecord:
    """The job to enter. An array's own number means its first running task. `starter` is how the user gets a job."""
    meant = [job for job in jobs if job.id == job_id] or [job for job in jobs if _is_meant(job, JobId(job_id))]
    running = sorted((job for job in meant if job.state == "RUNNING"), key=lambda job: job.id.sort_key)
    if running:
        held = [job for job in running if prefers_kept and is_kept(job.cluster_name, job.id, job.name)]
        return max(held or running, key=lambda job: job.id.sort_key[0])
    if waiting := [job for job in meant if job.state in ("PENDING", "CONFIGURING")]:
        shown = job_id or max(job.id.sort_key[0] for job in waiting)
        raise InputError(f"job {shown} has not started yet; `gputui watch {shown}` follows it")
    if meant and job_id:
        raise InputError(f"job {job_id} is {meant[0].state.lower()}, and only a running job has a shell")
    if job_id:
        raise InputError(f"you have no running job {job_id}; `gputui jobs` lists yours")
    raise InputError(f"you have no running job; {starter} starts one")


def _is_meant(job: JobRecord, named: JobId) -> bool:
    if named.task is None:
        return named in ("", job.raw_id, job.id.number)
    waiting = job.id.task_list
    return waiting is not None and job.id.number == named.number and waiting.may_have(named.task)


def all_gpus(held: Allocation) -> list[str]:
    """srun's option for all the GPUs that the job has on the node.

    Left to itself, a step takes over the job's request: one task's GPUs, or more than one node has. It has to be
    --gpus, since a step's --gres must fit every node of the job, even those that it does not use.
    """
    gpus = [item for item in held.gres if item.name == "gpu"]
    if len(held.asked_types) > 1 and gpus:  # a bare count would be held against one of the types
        return [f"--gpus={','.join(f'{item.type}:{item.count}' for item in gpus)}"]
    if gpus:
        return [f"--gpus={sum(item.count for item in gpus)}"]
    shards = sum(item.count for item in held.gres if item.name == "shard")
    return [f"--gres=shard:{shards}"] if shards else []


def _free_if_idle(step: ShellStep, result: process.Result, env: Mapping[str, str], tell: Tell) -> str:
    """Ends a kept job whose shell was left, and says what became of it. In doubt the user decides."""
    job_id, cluster = step.job_id, step.cluster
    if submit.has_ended(job_id, cluster):
        return kept.freed(job_id)
    shell_exited = result.ok or "Exited with exit code" in result.err
    if not shell_exited or result.was_signalled or re.search("aborted|CANCELLED|forcing|Force Terminated", result.err):
        return kept.stays(job_id, cluster)
    work = _work_in(step, env)
    if work.certain:
        return kept.stays(job_id, cluster, work.certain)
    if (work.strays or not work.is_complete) and not _agrees(kept.free_it_anyway(job_id, work.strays), tell):
        return kept.stays(job_id, cluster)
    complaint = submit.cancel(job_id, cluster)
    return f"{complaint}\n{kept.stays(job_id, cluster)}" if complaint else kept.freed(job_id)


def _work_in(step: ShellStep, env: Mapping[str, str]) -> WorkInJob:
    """The job's other steps, or else the user's programs on its nodes."""
    others = steps_in(step.job_id, step.cluster)
    for pause in _PAUSES_FOR_THE_SHELL_TO_END:
        if others:
            time.sleep(pause)
            others = steps_in(step.job_id, step.cluster)
    if others:
        return WorkInJob([f"step {other}" for other in others], [], True)
    nodes = len(step.held.nodes)
    argv = [*srun_in(step.held, step.cluster), *search_step(nodes, os.uname().nodename)]
    work = read_search(process.run(argv, queries.TIMEOUT, env).out, nodes)
    return work._replace(is_complete=False) if others is None or step.held.het_group else work


def _agrees(question: str, tell: Tell) -> bool:
    try:
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed ahead is no answer
        tell(question)
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except (termios.error, OSError, ValueError, KeyboardInterrupt):
        return False
