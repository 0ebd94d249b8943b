"""A job that waits for another in vain: which job is at the root of that, and what to do."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.jobs.updates import JobCommands
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.job import Job, JobId
from gputui.suggest.offers import Fix
from gputui.syntax.dependency import Condition, Dependency, read_dependency
from gputui.verdict.dependencies import Stuck, awaited_jobs, dependencies_in, stranded
from gputui.verdict.judge import judge
from gputui.verdict.result import Outcome, Verdict

_END_NEEDED = {"afternotok": "fail", "expand": "be running"}  # by the kind of dependency; the others need success


class Obstacle(NamedTuple):
    """Another job, which keeps this one from starting."""

    outcome: Outcome
    code: Code
    message: str
    fixes: Sequence[Fix]


def stranded_by(cluster: Cluster, job: Job) -> str:
    """The id of the job whose end keeps this pending one from ever starting, through any chain. Empty if none."""
    if not (first := stranded(cluster).behind.get(job.id)):
        return ""
    return next((condition.job for condition in _failures(cluster, first)), JobId(first).short)


def dead_dependency(commands: JobCommands, job: Job, about: JobId) -> Obstacle | None:
    """The dependency that can no longer be met: the job's own, or that of the first link of its chain."""
    if not (found := stranded(commands.cluster).behind.get(job.id)):
        return None
    first = JobId(found)
    failures, is_first = _failures(commands.cluster, first), first == job.id
    message = f"it comes after job {first.short}, which can never start"
    if not failures:
        return Obstacle("never", Code.DEAD_DEPENDENCY, message, [] if is_first else [_see_to(commands, job, first)])

    failed, kind = format.listed(condition.job for condition in failures), failures[0].kind
    why = f"it needed job {failed} to {_END_NEEDED.get(kind, 'succeed')}"
    target = (about if is_first else first).for_scontrol
    if kind != "afternotok":
        fix = _mend_failed_jobs(commands, job, first, target)
    elif is_first:
        cancel = commands.line("scancel", target) if target else ""
        fix = _advice(job, "Cancel it, since the failure that it was meant for did not come", cancel, "never")
    else:
        fix = _see_to(commands, job, first)
    if is_first:
        return Obstacle("never", Code.DEAD_DEPENDENCY, why, [fix, _go_without(commands, job, about, failed)])
    return Obstacle("never", Code.DEAD_DEPENDENCY, f"{message}, as {why}", [fix])


def stuck_behind(commands: JobCommands, job: Job, stuck: Stuck, outcome: Outcome) -> Obstacle | None:
    """The job at the head of its chain, if that is stuck: by a hold, where the outcome is "waits", or for good."""
    first = JobId(stuck.behind.get(job.id, job.id))
    if first == job.id:
        return None
    head = commands.cluster.job(first)
    fixes = [_see_to(commands, job, first)] if head and head.owner == job.owner else []
    if outcome == "waits":
        return Obstacle(outcome, Code.HELD, f"it comes after job {first.short}, which is held", fixes)
    message = f"it comes after job {first.short}, which never starts as it is"
    return Obstacle(outcome, Code.DEAD_DEPENDENCY, message, fixes)


def still_awaited(cluster: Cluster, job: Job) -> Dependency:
    """The conditions of the job's dependency that are still open and name a job."""
    dependency = dependencies_in(cluster).get(job.id, Dependency())
    conditions = stranded(cluster).open_conditions(dependency, job.id)
    return dependency._replace(conditions=tuple(each for each in conditions if each.job))


def arrays_that_must_succeed(cluster: Cluster) -> list[JobId]:
    """The arrays in the queue for which one of the user's jobs waits with `afterok`."""
    mine = (job for job in cluster.my_jobs if job.request and "afterok" in (job.request.get("dependency") or ""))
    conditions = (each for job in mine for each in dependencies_in(cluster).get(job.id, Dependency()).conditions)
    whole = (each for each in conditions if each.kind == "afterok" and not JobId(each.job).in_array)
    arrays = (JobId(each.job) for each in whole if any(row.id.in_array for row in awaited_jobs(cluster, each)))
    return list(dict.fromkeys(arrays))


def _failures(cluster: Cluster, job_id: str) -> list[Condition]:
    return [each for each in dependencies_in(cluster).get(job_id, Dependency()).conditions if each.has_failed]


def _written_dependency(cluster: Cluster, job_id: JobId) -> Dependency:
    job = cluster.job(job_id)
    return read_dependency(job.dependency if job else "")


def _advice(job: Job, change: str, command: str, outcome: Outcome = "waits") -> Fix:
    """A fix that leaves the job's request as it is."""
    assert job.request
    return Fix(job.request, Verdict(outcome), change, command=command)


def _see_to(commands: JobCommands, job: Job, first: JobId) -> Fix:
    return _advice(job, f"Free job {first.short} first", commands.line("gputui", "why", first.short))


def _mend_failed_jobs(commands: JobCommands, job: Job, first: JobId, target: JobId | None) -> Fix:
    """Advises to run the failed jobs again, and to point `target`, of the chain's first link, at the new ones."""
    dependency = _written_dependency(commands.cluster, first)
    conditions = tuple(
        each._replace(job=f"NEW_ID_OF_{JobId(each.job).number}") if each.has_failed else each
        for each in dependency.conditions
    )
    renewed = dependency._replace(conditions=conditions)
    update = f" ({commands.line('scontrol', 'update', f'JobId={target}', f'Dependency={renewed}')})" if target else ""
    failed = [condition.job for condition in _failures(commands.cluster, first)]
    change = (
        f"Mend job {format.listed(failed)} and submit it again, then point job {first.short} at the new one{update}. "
        "To see why it failed"
    )
    return _advice(job, change, commands.line("gputui", "review", failed[0]))


def _go_without(commands: JobCommands, job: Job, about: JobId, failed: str) -> Fix:
    """Drops the conditions that have failed. The job goes on waiting for the rest."""
    assert job.request
    dependency = _written_dependency(commands.cluster, job.id)
    rest = dependency._replace(conditions=tuple(each for each in dependency.conditions if not each.has_failed))
    freed = job.request.edited({"dependency": str(rest) or None})
    change = f"Only if it needs nothing from job {failed}, let it go without"
    return Fix(freed, judge(commands.cluster, freed, job.id), change, command=commands.to_change(job, about, freed))
