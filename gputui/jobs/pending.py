"""Why a queued job waits: Slurm's reason in plain words, set against our own verdict on the job's request."""

from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.forecast.wait import NO_WAIT, Wait, wait_of_job
from gputui.jobs.chains import Obstacle, behind, still_awaited, stranding
from gputui.jobs.updates import Commands, as_submitted
from gputui.lint.causes import finding_of
from gputui.model.cluster import Job
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.job_record import number_of
from gputui.model.reasons import Reason, reason_of
from gputui.model.request import Request, Tool
from gputui.suggest.fixes import Fix
from gputui.suggest.sooner_fixes import fixes_without_a_forecast, sooner_fixes
from gputui.syntax.tasks import task_of
from gputui.verdict.dependencies import Stuck, dependencies_in
from gputui.verdict.judge import judge
from gputui.verdict.result import Cause, Outcome, Verdict

_LIMITS = ("time-limit", "partition-limit", "job-limit")
_OUTWEIGHED = (("nodes-unavailable", "reserved"), ("begin-time", "nodes-out"))  # Slurm's reason, and our cause
_IN_OUR_LIGHT = {("nodes-unavailable", "reserved"): "reservation", ("running-time-limit", "job-limit"): "per-job-limit"}
_CLAIMS_SET_ASIDE = 50  # each costs a pass over the queue
_UNPLANNED = "queued"  # for an id: the job is in the queue, and none of the claims on nodes is its own


_Options = tuple[tuple[str, str], ...]


class QueuedJob(NamedTuple):
    job: Job
    id: str  # the job's, or that of one task of its row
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
    """A job must not stand in its own way. One far down the plan has enough others there to be judged like the rest."""
    claiming = [job for job in cluster.my_jobs if job.pending and (job.nodes or job.reason == "Resources")]
    claiming.sort(key=lambda job: (job.reason != "Resources", job.start or float("inf")))
    return {job.id for job in claiming[:_CLAIMS_SET_ASIDE]}


@remembered
def _verdict(cluster: Cluster, options: _Options, tool: Tool, queued_as: str) -> Verdict:
    return judge(cluster, Request(dict(options), tool=tool), queued_as)


@remembered
def _fixes(cluster: Cluster, options: _Options, tool: Tool, queued_as: str) -> list[Fix]:
    verdict = _verdict(cluster, options, tool, queued_as)
    return fixes_without_a_forecast(cluster, Request(dict(options), tool=tool), verdict, queued_as)


def explain(commands: Commands, job: Job, about: str, *, forecasts_fixes: bool = True) -> QueuedJob:
    """The commands touch only `about`: the job, or one task of its row. Alike requests are judged once.

    Without `forecasts_fixes`, which is for long lists, a job that waits gets only the fixes that start it now.
    """
    assert job.request
    if not job.pending:
        return QueuedJob(job, about, Verdict("starts"), wait=NO_WAIT)
    cluster = commands.cluster
    job = as_submitted(cluster, job)
    reason, judged = reason_of(job.reason), _judged(cluster, job)
    ours, outcome = judged.verdict, judged.outcome
    agreed = ours.causes if ours.outcome == outcome else ()
    knows_better = agreed and (outcome == "never" or (reason.meaning, agreed[0].code) in _OUTWEIGHED)
    code = agreed[0].code if knows_better else Code(reason.code)  # type: ignore[call-arg]
    facts, is_held = tuple(cause.message for cause in agreed[:2]), bool(reason.releaser)
    if obstacle := _obstacle(commands, job, about, outcome):
        outcome, code, facts, fixes = obstacle.outcome, obstacle.code, (obstacle.message,), obstacle.fixes
        is_held = outcome == "waits"
    else:
        fixes = _with_commands(commands, job, about, _fixes_for(cluster, job, judged, forecasts=forecasts_fixes))
        if reason.meaning == "dependency" and outcome == "waits":
            awaited = still_awaited(cluster, job)
            facts = (Said("awaits-jobs", dependency=awaited),) if awaited.conditions else ()
    meaning = _IN_OUR_LIGHT.get((reason.meaning, code), reason.meaning)
    cause = Cause(outcome, code, Said("pending-reason", meaning=meaning, reason=job.reason, causes=facts))
    wait = wait_of_job(cluster, job, task=task_of(about)) if outcome == "waits" and not is_held else None
    verdict = ours._replace(outcome=outcome, causes=(cause,))
    return QueuedJob(job, about, verdict, (finding_of(cause),), tuple(fixes), is_held, wait)


def _judged(cluster: Cluster, job: Job) -> _Judged:
    assert job.request
    reason, request = reason_of(job.reason), job.request.edited({"job-name": None})
    if "dependency" in request:  # as it bears on this job or task
        request = request.edited({"dependency": str(still_awaited(cluster, job)) or None})
    queued_as = job.id if job.id in _foremost_of_mine(cluster) else _UNPLANNED
    ours = _verdict(cluster, tuple(request.options.items()), request.tool, queued_as)
    outcome = reason.outcome or _by_the_numbers(job, reason, ours)
    is_over_a_limit = any(cause.code in _LIMITS for cause in ours.causes)
    if outcome == "waits" and ours.outcome == "never" and not job.nodes and (reason.code == "held" or is_over_a_limit):
        outcome = "never"  # even once Slurm's reason has passed
    return _Judged(request, ours, outcome)


def _obstacle(commands: Commands, job: Job, about: str, outcome: Outcome) -> Obstacle | None:
    """Another job, which its dependency waits for in vain."""
    assert job.request
    if "dependency" not in job.request and reason_of(job.reason).code != "dead-dependency":
        return None
    if found := stranding(commands, job, about):
        return found
    if outcome == "never":
        return None
    never, held = _stuck(commands.cluster)
    found = behind(commands, job, never, "never")
    return found if found or reason_of(job.reason).releaser else behind(commands, job, held, "waits")


@remembered
def _stuck(cluster: Cluster) -> tuple[Stuck, Stuck]:
    """Behind this user's jobs that never start, and behind anyone's that are held."""
    awaited = {number_of(each.job) for found in dependencies_in(cluster).values() for each in found.conditions}
    mine = (job for job in cluster.my_jobs if job.pending and number_of(job.id) in awaited)
    never = (job.id for job in mine if _judged(cluster, as_submitted(cluster, job)).outcome == "never")
    held = (rival.id for rival in cluster.rivals if reason_of(rival.reason).releaser)
    return Stuck(cluster, never), Stuck(cluster, held)


def _fixes_for(cluster: Cluster, job: Job, judged: _Judged, *, forecasts: bool) -> list[Fix]:
    reason, (request, ours, outcome) = reason_of(job.reason), judged
    if reason.releaser == "user" and outcome == "waits":
        fixes = [Fix(request, ours, Said("release-the-job"))]
    elif ours.outcome != outcome or (reason.code == "held" and outcome != "never"):
        return []
    elif forecasts and not reason.releaser:
        fixes = sooner_fixes(cluster, request, judge(cluster, request, job.id), queued_as=job.id)
    else:
        fixes = _fixes(cluster, tuple(request.options.items()), request.tool, ours.queued_as)
        if reason.releaser:
            fixes = [fix._replace(prospect=Said("once-released", prospect=fix.prospect)) for fix in fixes]
    return fixes


def _with_commands(commands: Commands, job: Job, about: str, fixes: list[Fix]) -> list[Fix]:
    """A fix without one takes a new job, which has lost its place in the queue, and must start all the same."""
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
    if ours.outcome == "never" and not job.nodes:
        return "never"
    if reason.code == "hidden" or (reason.code == "limit-in-use" and ours.outcome != "waits" and ours.doubts):
        return "unknown"
    if reason.code in ("partition-limit", "no-such-node") and ours.outcome != "waits":
        return "never"
    return "waits"
