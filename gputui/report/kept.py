"""The words for a shell whose GPU survives a dropped connection."""

import shlex
from collections.abc import Sequence

from gputui.model import format
from gputui.model.job import Job
from gputui.syntax import hostlist

TERMS = (
    "If the connection drops, the GPU stays yours until its time limit, and `gputui shell` returns to it.",
    "Programs in the shell end with the connection, unless they run under tmux on the node. "
    "Many sites end a tmux that the shell started too, so start it after `ssh NODE`.",
)
AFTER_A_PRINTED_LINE = (
    "This line only takes the GPU. `gputui shell` then opens the shell, and typing `exit` there frees the GPU."
)
WITHOUT_GPUS = "A step holds the job's GPUs, and before Slurm 22.05 steps cannot share them, so this one has none."


def _ways_on(job_ids: Sequence[str], cluster: str | None) -> str:
    where = f"-M {shlex.quote(cluster)} " if cluster else ""
    if len(job_ids) > 1:
        return f"`gputui shell {where}JOBID` returns to one, `scancel {where}JOBID` frees it."
    return f"`gputui shell {where}{job_ids[0]}` returns to it, `scancel {where}{job_ids[0]}` frees it."


def still_held(jobs: Sequence[Job], now: float, cluster: str | None) -> str:
    ids, gpus = [job.id for job in jobs], sum(job.amount("gres/gpu") for job in jobs)
    nodes = hostlist.compress(sorted({node for job in jobs for node in job.nodes}))
    held = f"{format.count(gpus, 'GPU')} on {nodes}" if gpus else f"a place on {nodes}"
    if len(jobs) > 1:
        return f"Jobs {format.listed(ids)} still hold {held} for you: {_ways_on(ids, cluster)}"
    end = jobs[0].end
    left = f" ({format.duration(max(1, (end - now) // 60))} left)" if end else ""
    return f"Job {ids[0]} still holds {held} for you{left}: {_ways_on(ids, cluster)}"


def on_entering(job_id: str) -> str:
    return f"Job {job_id} is kept if the connection drops. Typing `exit` frees its GPU, if nothing else runs in it."


def free_it_anyway(job_id: str, strays: Sequence[str]) -> str:
    doubt = f"Job {job_id} could not be searched for your programs."
    if strays:
        doubt = f"You also run {format.listed(strays)} where job {job_id} runs, perhaps on its GPU."
    return f"{doubt} End the job anyway? [y/N]"


def freed(job_id: str) -> str:
    return f"Job {job_id} has ended, and its GPU is free."


def stays(job_id: str, cluster: str | None, in_use_by: Sequence[str] = ()) -> str:
    why = (
        f", since {format.listed(in_use_by)} still {'run' if len(in_use_by) > 1 else 'runs'} in it" if in_use_by else ""
    )
    return f"Job {job_id} keeps its GPU{why}: {_ways_on([job_id], cluster)}"
