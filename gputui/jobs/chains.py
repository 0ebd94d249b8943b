"""A job that waits for another in vain: which job is at the root of that, and what to do."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.jobs.updates import Commands
from gputui.model.cluster import Job
from gputui.model.codes import Code
from gputui.model.findings import Message, Said
from gputui.model.job_record import number_of
from gputui.suggest.fixes import Fix
from gputui.syntax.dependency import Condition, Dependency, read_dependency
from gputui.syntax.tasks import exact_id
from gputui.verdict.dependencies import Stuck, dependencies_in, row_of, stranded
from gputui.verdict.judge import judge
from gputui.verdict.result import Outcome, Verdict


class Obstacle(NamedTuple):
    outcome: Outcome
    code: Code
    message: Message
    fixes: Sequence[Fix]


def stranded_by(cluster: Cluster, job: Job) -> str | None:
    """The id of the job whose end keeps this pending one from ever starting, through any chain of dependencies."""
    if not (first := stranded(cluster).behind.get(job.id)):
        return None
    return next((condition.job for condition in _failures(cluster, first)), _short(first))


def stranding(commands: Commands, job: Job, about: str) -> Obstacle | None:
    cluster = commands.cluster
    if not (first := stranded(cluster).behind.get(job.id)):
        return None
    failures, is_first = _failures(cluster, first), first == job.id
    jobs = tuple(dict.fromkeys(condition.job for condition in failures))
    why = Said("needed-other-end", jobs=jobs, kind=failures[0].kind) if failures else None
    fact = why if is_first and why else Said("behind-stranded-job", job=_short(first), why=why)
    target = exact_id(about if is_first else first)
    if failures and failures[0].kind != "afternotok":
        update = _pointing_anew(commands, first, target) if target else ""
        change = Said("mend-failed-jobs", jobs=jobs, dependant=_short(first), update=update)
        fixes = [_advice(job, change, commands.line("gputui", "review", jobs[0]))]
    elif not is_first:
        fixes = [_see_to(commands, job, first)]
    else:
        cancel = commands.line("scancel", target) if target else ""
        fixes = [_advice(job, Said("cancel-needless-job"), cancel, "never")] if failures else []
    if is_first and failures:
        fixes.append(_without(commands, job, about, jobs))
    return Obstacle("never", Code.DEAD_DEPENDENCY, fact, fixes)


def behind(commands: Commands, job: Job, stuck: Stuck, outcome: Outcome) -> Obstacle | None:
    """`stuck` are those behind a hold if the outcome is that it waits, and else behind a job that never starts."""
    if (first := stuck.behind.get(job.id, job.id)) == job.id:
        return None
    fixes = [_see_to(commands, job, first)] if row_of(commands.cluster, first).owner == job.owner else []
    if outcome == "waits":
        return Obstacle(outcome, Code.HELD, Said("behind-held-job", job=_short(first)), fixes)
    return Obstacle(outcome, Code.DEAD_DEPENDENCY, Said("behind-job-that-never-starts", job=_short(first)), fixes)


def still_awaited(cluster: Cluster, job: Job) -> Dependency:
    dependency = dependencies_in(cluster).get(job.id, Dependency())
    conditions = stranded(cluster).open_conditions(dependency, job.id)
    return dependency._replace(conditions=tuple(each for each in conditions if each.job))


def _short(row_id: str) -> str:
    return row_id.partition("_[")[0]


def _failures(cluster: Cluster, row_id: str) -> list[Condition]:
    return [each for each in dependencies_in(cluster).get(row_id, Dependency()).conditions if each.has_failed]


def _advice(job: Job, change: Message, command: str, outcome: Outcome = "waits") -> Fix:
    assert job.request
    return Fix(job.request, Verdict(outcome), change, command=command)


def _see_to(commands: Commands, job: Job, first: str) -> Fix:
    return _advice(job, Said("free-that-job", job=_short(first)), commands.line("gputui", "why", _short(first)))


def _pointing_anew(commands: Commands, first: str, target: str) -> str:
    dependency = read_dependency(row_of(commands.cluster, first).dependency)
    renewed = tuple(
        each._replace(job=f"NEW_ID_OF_{number_of(each.job)}") if each.has_failed else each
        for each in dependency.conditions
    )
    text = dependency._replace(conditions=renewed)
    return commands.line("scontrol", "update", f"JobId={target}", f"Dependency={text}")


def _without(commands: Commands, job: Job, about: str, failed: tuple[str, ...]) -> Fix:
    """It goes on waiting for the rest."""
    assert job.request
    dependency = read_dependency(row_of(commands.cluster, job.id).dependency)
    rest = dependency._replace(conditions=tuple(each for each in dependency.conditions if not each.has_failed))
    freed = job.request.edited({"dependency": str(rest) or None})
    verdict, change = judge(commands.cluster, freed, job.id), Said("drop-dead-dependency", jobs=failed)
    return Fix(freed, verdict, change, command=commands.to_change(job, about, freed))
