"""Why a queued job waits: Slurm's reason in plain words, set against our own verdict on the job's request."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple, Protocol

from gputui.cluster.state import Cluster, remembered
from gputui.forecast.wait import NO_WAIT, Forecast, Wait
from gputui.jobs.chains import Obstacle, dead_dependency, still_awaited, stuck_behind
from gputui.jobs.updates import JobCommands, as_submitted
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message
from gputui.model.format import duration, listed
from gputui.model.job import Job, JobId
from gputui.model.reasons import Reason, reason_of
from gputui.model.request import Request, Tool
from gputui.suggest.offers import Fix
from gputui.suggest.sooner import fixes_without_a_forecast, sooner_fixes
from gputui.syntax.dependency import Condition, Dependency
from gputui.verdict.dependencies import Stuck, dependencies_in
from gputui.verdict.judge import judge
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Cause, Outcome, Verdict

_LIMITS = (Code.TIME_LIMIT, Code.PARTITION_LIMIT, Code.JOB_LIMIT)
# Pairs of Slurm's reason and our cause: those in which ours tells more, and the reason that Slurm's then amounts to.
_OUTWEIGHED = ((Reason.NODES_UNAVAILABLE, Code.RESERVED), (Reason.BEGIN_TIME, Code.NODES_OUT))
_AMOUNTS_TO = {
    (Reason.NODES_UNAVAILABLE, Code.RESERVED): Reason.RESERVATION,
    (Reason.RUNNING_TIME_LIMIT, Code.JOB_LIMIT): Reason.PER_JOB_LIMIT,
}
_CLAIMS_SET_ASIDE = 50  # each costs a pass over the queue
_UNPLANNED = "queued"  # for an id: the job is in the queue, and none of the claims on nodes is its own

_Options = tuple[tuple[str, str], ...]


class Waits(Protocol):
    """Forecasts the waits of new requests and of queued jobs."""

    def waits_for(self, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]: ...

    def wait_of_job(self, job: Job, task: int | None = None) -> Wait | None: ...


class ExplainedJob(NamedTuple):
    """One of the user's jobs, with why it waits and what would help."""

    job: Job
    id: JobId  # the job's, or that of one task of its row
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    fixes: tuple[Fix, ...] = ()
    is_held: bool = False
    wait: Wait | None = None


class _Judged(NamedTuple):
    request: Request
    verdict: Verdict  # ours, on its request
    outcome: Outcome  # with Slurm's reason taken into account


@remembered
def _foremost_of_mine(cluster: Cluster) -> set[str]:
    """The ids of the user's jobs that are judged without their own claim on nodes: those first in the plan."""

    def is_next(job: Job) -> bool:
        return reason_of(job.reason) is Reason.RESOURCES

    claiming = [job for job in cluster.my_jobs if job.pending and (job.nodes or is_next(job))]
    claiming.sort(key=lambda job: (not is_next(job), job.start or inf))
    return {job.id for job in claiming[:_CLAIMS_SET_ASIDE]}


@remembered
def _verdict(cluster: Cluster, options: _Options, tool: Tool, queued_as: str) -> Verdict:
    return judge(cluster, Request(dict(options), tool=tool), queued_as)


@remembered
def _fixes(cluster: Cluster, options: _Options, tool: Tool, queued_as: str) -> list[Fix]:
    verdict = _verdict(cluster, options, tool, queued_as)
    return fixes_without_a_forecast(cluster, Request(dict(options), tool=tool), verdict, queued_as)


def explain(
    commands: JobCommands, waits: Waits, job: Job, about: JobId, *, forecasts_fixes: bool = True
) -> ExplainedJob:
    """Explains why one of the user's jobs waits. The fixes' commands touch only `about`: the job, or one task.

    Without `forecasts_fixes`, which is for long lists, a job that waits gets only the fixes that start it now.
    """
    if not job.pending:
        return ExplainedJob(job, about, Verdict("starts"), wait=NO_WAIT)
    cluster = commands.cluster
    job = as_submitted(cluster, job)
    reason, judged = reason_of(job.reason), _judged(cluster, job)
    if obstacle := _obstacle(commands, job, about, judged.outcome):
        cause = _cause(job, obstacle.outcome, obstacle.code, [obstacle.message])
        fixes, is_held = obstacle.fixes, obstacle.outcome == "waits"
    else:
        cause, is_held = _own_cause(cluster, job, judged), bool(reason.releaser)
        changes = _fixes_for(cluster, job, judged, waits.waits_for if forecasts_fixes else None)
        changes = [fix for fix in changes if not _mixes_cards(commands, job, about, judged.verdict, fix.verdict)]
        fixes = _with_commands(commands, job, about, changes)
    wait = waits.wait_of_job(job, about.task) if cause.outcome == "waits" and not is_held else None
    verdict = judged.verdict._replace(outcome=cause.outcome, causes=(cause,))
    return ExplainedJob(job, about, verdict, (cause.as_finding(),), tuple(fixes), is_held, wait)


def with_waits_of_fixes(explained: ExplainedJob, forecast: Forecast) -> ExplainedJob:
    """Gives a wait to each fix that has none. Only the JSON shows those, and each costs a forecast."""
    fixes = (fix if fix.wait else fix._replace(wait=forecast([fix.verdict])[0]) for fix in explained.fixes)
    return explained._replace(fixes=tuple(fixes))


def _own_cause(cluster: Cluster, job: Job, judged: _Judged) -> Cause:
    """The cause of a job that no other job keeps from starting. Our verdict adds to it where the two agree."""
    reason, outcome = reason_of(job.reason), judged.outcome
    agreed = judged.verdict.causes if judged.verdict.outcome == outcome else ()
    knows_better = agreed and (outcome == "never" or (reason, agreed[0].code) in _OUTWEIGHED)
    details = [cause.message for cause in agreed[:2]]
    if reason is Reason.DEPENDENCY and outcome == "waits":
        awaited = still_awaited(cluster, job)
        details = [_may_start(awaited)] if awaited.conditions else []
    return _cause(job, outcome, agreed[0].code if knows_better else reason.code, details)


def _cause(job: Job, outcome: Outcome, code: Code, details: Sequence[Message]) -> Cause:
    reason = reason_of(job.reason)
    told = _AMOUNTS_TO.get((reason, code), reason).sentence
    told += f" ({job.reason})" if job.reason not in ("", "None") else ""
    return Cause(outcome, code, f"{told}: {'; '.join(map(str, details))}" if details else told)


def _may_start(dependency: Dependency) -> str:
    def event(condition: Condition) -> str:
        later = f"{duration(condition.minutes)} after " if condition.minutes else "once "
        end = {"afterok": "succeeds", "aftercorr": "succeeds", "afternotok": "fails"}.get(condition.kind, "ends")
        return f"{later}job {condition.job} {'starts' if condition.awaits_start else end}"

    events = map(event, dependency.conditions)
    return f"it may start {listed(events, 'or' if dependency.any_one else 'and', most=4)}"


def _judged(cluster: Cluster, job: Job) -> _Judged:
    """Judges a job's request, and sets that against Slurm's reason. Alike requests are judged once."""
    assert job.request
    reason, request = reason_of(job.reason), job.request.edited({"job-name": None})
    if "dependency" in request:  # as it bears on this job or task
        request = request.edited({"dependency": str(still_awaited(cluster, job)) or None})
    queued_as = job.id if job.id in _foremost_of_mine(cluster) else _UNPLANNED
    ours = _verdict(cluster, tuple(request.options.items()), request.tool, queued_as)
    outcome = reason.outcome or _by_the_numbers(job, reason, ours)
    is_over_a_limit = any(cause.code in _LIMITS for cause in ours.causes)
    if (
        outcome == "waits"
        and ours.outcome == "never"
        and not job.nodes
        and (reason.code is Code.HELD or is_over_a_limit)
    ):
        outcome = "never"  # even once Slurm's reason has passed
    return _Judged(request, ours, outcome)


def _obstacle(commands: JobCommands, job: Job, about: JobId, outcome: Outcome) -> Obstacle | None:
    """The other job, if any, that this one's dependency waits for in vain."""
    assert job.request
    if "dependency" not in job.request and reason_of(job.reason) is not Reason.DEAD_DEPENDENCY:
        return None
    if found := dead_dependency(commands, job, about):
        return found
    if outcome == "never":
        return None
    never, held = _stuck(commands.cluster)
    found = stuck_behind(commands, job, never, "never")
    return found if found or reason_of(job.reason).releaser else stuck_behind(commands, job, held, "waits")


@remembered
def _stuck(cluster: Cluster) -> tuple[Stuck, Stuck]:
    """The jobs behind one of this user's that never starts, and those behind anyone's that is held."""
    awaited = {JobId(each.job).number for found in dependencies_in(cluster).values() for each in found.conditions}
    mine = (job for job in cluster.my_jobs if job.pending and job.id.number in awaited)
    never = (job.id for job in mine if _judged(cluster, as_submitted(cluster, job)).outcome == "never")
    held = (job.id for job in cluster.pending_jobs if reason_of(job.reason).releaser)
    return Stuck(cluster, never), Stuck(cluster, held)


def _fixes_for(cluster: Cluster, job: Job, judged: _Judged, forecast: Forecast | None) -> list[Fix]:
    reason, (request, ours, outcome) = reason_of(job.reason), judged
    if reason.releaser == "user" and outcome == "waits":
        fixes = [Fix(request, ours, "Release it")]
    elif ours.outcome != outcome or (reason.code is Code.HELD and outcome != "never"):
        return []
    elif forecast and not reason.releaser:
        fixes = sooner_fixes(cluster, request, judge(cluster, request, job.id), queued_as=job.id, forecast=forecast)
    else:
        fixes = _fixes(cluster, tuple(request.options.items()), request.tool, ours.queued_as)
        if reason.releaser:
            fixes = [fix._replace(prospect=f"{fix.prospect}, once it is released") for fix in fixes]
    return fixes


def _mixes_cards(commands: JobCommands, job: Job, about: JobId, before: Verdict, after: Verdict) -> bool:
    """Whether a fix would put a sweep of gputui's on several kinds of card, so that its results do not compare."""
    if not job.id.in_array or before.outcome == "never" or not before.resources or not after.resources:
        return False
    had = kinds_on(commands.cluster, before.resources, before.capable)
    gets = kinds_on(commands.cluster, after.resources, after.capable)
    if len(had) != 1 or had == gets:
        return False
    details = commands.details_of(job)
    return "gputui_sweep_" in details.text and (len(gets) > 1 or about != job.id or details.has_begun)


def _with_commands(commands: JobCommands, job: Job, about: JobId, fixes: list[Fix]) -> list[Fix]:
    """Gives each fix its command. One without takes a new job, so it stays only if it works for a newcomer."""
    assert job.request
    own, found = {name: job.request.get(name) for name in ("dependency", "job-name")}, []
    has_claim = job.id in _foremost_of_mine(commands.cluster)  # which would stand in the new job's way until cancelled
    for fix in fixes:
        wanted, ours = fix.request.edited(own), fix.verdict
        defaults = {"partition": ours.partition, "account": ours.account, "qos": ours.qos}  # an update must name them
        dropped = job.request.options.keys() - wanted.options.keys()
        command = commands.to_change(job, about, wanted.edited({name: defaults.get(name) or None for name in dropped}))
        rests_on_place = ours.outcome == "starts" and ours.queued_as == job.id and not has_claim
        if command or not rests_on_place or judge(commands.cluster, fix.request).outcome == "starts":
            found.append(fix._replace(request=wanted, command=command))
    return found


def _by_the_numbers(job: Job, reason: Reason, ours: Verdict) -> Outcome:
    """The outcome for a reason that may or may not pass, going by our verdict."""
    if ours.outcome == "never" and not job.nodes:
        return "never"
    if reason.code is Code.HIDDEN or (reason.code is Code.LIMIT_IN_USE and ours.outcome != "waits" and ours.doubts):
        return "unknown"
    if reason.code in (Code.PARTITION_LIMIT, Code.NO_SUCH_NODE) and ours.outcome != "waits":
        return "never"
    return "waits"
