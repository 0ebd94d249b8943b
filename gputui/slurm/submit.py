"""The calls that change something, made only when the user asks, and those that look after them."""

import re
import time
from collections.abc import Container, Mapping
from typing import NamedTuple

from gputui.host import process
from gputui.model.errors import InputError
from gputui.model.job import JobId
from gputui.slurm import queries

SUBMIT_SECONDS = 45
_SPANS_IN_A_WORD = 1000  # the kernel limits the length of one argument
_MAY_HAVE_ARRIVED = re.compile(
    "timed out|Zero Bytes|receive failure|send failure|Unexpected (missing socket|message)|Connection reset",
    re.IGNORECASE,
)


class SbatchAnswer(NamedTuple):
    job_id: str = ""
    words: str = ""  # Slurm's own
    uncertain: bool = False  # the job may exist


def submit(
    argv: list[str], name: str, cluster: str | None, known: Container[str], folder: str, env: Mapping[str, str]
) -> SbatchAnswer:
    """Runs sbatch, once. If its answer is lost, the job is looked for among those that are not `known`."""
    began = time.time()
    result = process.run(argv, SUBMIT_SECONDS, env, folder)
    if found := re.search(r"(?m)^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?$", result.out):
        return SbatchAnswer(found[1], result.err.strip())
    if not result.ok and result.status != process.TIMED_OUT and not _MAY_HAVE_ARRIVED.search(result.err):
        return SbatchAnswer(words=result.complaint)
    job_id = find_job(name, began, cluster, known)
    return SbatchAnswer(job_id, result.complaint, uncertain=not job_id)


def find_job(name: str, since: float, cluster: str | None, known: Container[str]) -> str:
    """The id of a new job of this name, or "" if there is none."""
    argv = ["squeue", "-ah", "--states=all", f"--user={queries.user_name()}", "-o", "%F %V %j"]
    earliest = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(since - 2))
    named = re.findall(rf"(?m)^(\d+) (\S+) {re.escape(name)}$", queries.ask(argv, cluster).result().out)
    return next((job_id for job_id, submitted in named if submitted >= earliest and job_id not in known), "")


def has_ended(job_id: str, cluster: str | None) -> bool:
    """Whether the job no longer runs. False where Slurm does not say."""
    result = queries.ask(["squeue", "-ah", "--states=all", f"--jobs={job_id}", "-o", "%T"], cluster).result()
    answered = result.ok or "Invalid job id" in result.err
    return answered and not {"RUNNING", "SUSPENDED"}.intersection(result.out.split())


def cancel(job_id: str, cluster: str | None, *, only_pending: bool = False) -> str:
    """Cancels a job or an array's tasks, and returns Slurm's complaint if it has one."""
    which = ["--state=PENDING"] if only_pending else []
    return change(["scancel", *which, *ids_for_scancel(job_id)], cluster)


def change(argv: list[str], cluster: str | None = None) -> str:
    """Runs scancel or scontrol, and returns Slurm's complaint. For some of an array's tasks it comes with status 0."""
    result = queries.ask(argv, cluster).result()
    return result.complaint if result.err.strip() or not result.ok else ""


def ids_for_scancel(job_id: str) -> list[str]:
    """Names exactly the tasks of a row of squeue's. scancel reads neither the step nor the limit in `48_[1-19:2%4]`."""
    tasks = JobId(job_id).task_list
    if tasks is None and re.fullmatch(r"\d+([_+]\d+)?", job_id):
        return [job_id]
    if tasks is None or tasks.cut or not tasks.ranges:
        raise InputError("squeue gave only a part of this job's id, so nothing was cancelled")
    spans = tasks.without_steps()
    starts = range(0, len(spans), _SPANS_IN_A_WORD)
    return [f"{tasks.array}_[{','.join(spans[start : start + _SPANS_IN_A_WORD])}]" for start in starts]
