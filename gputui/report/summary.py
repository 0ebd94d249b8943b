"""A verdict in one sentence that a newcomer understands."""

from typing import TYPE_CHECKING, NamedTuple

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait
from gputui.lint.guidance import likeliest
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.job_record import number_of
from gputui.model.reasons import reason_of
from gputui.report import waits
from gputui.report.phrases import where
from gputui.suggest.fixes import Fix
from gputui.verdict.dependencies import dependants_in
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Outcome, Verdict

if TYPE_CHECKING:
    from gputui.jobs.pending import QueuedJob
    from gputui.report.assessment import Assessment

_SURE = {"starts": "Starts now", "waits": "Waits", "unknown": "Unknown", "never": "It never starts"}
_DOUBTFUL = _SURE | {"starts": "Probably starts now", "waits": "Probably waits", "never": "It probably never starts"}
_WAITING = {
    "waits": "Waiting helps",
    "never": "Waiting will not help",
    "unknown": "Whether waiting helps cannot be seen",
}


class Summary(NamedTuple):
    outcome: Outcome
    heading: str
    detail: str
    wait: Wait | None = None  # of one that waits
    unforeseen: str = ""  # why it has none

    def __str__(self) -> str:
        return f"{self.heading}: {self.detail}" + (f" It starts in {waits.about(self.wait)}." if self.wait else "")

    @property
    def forecast(self) -> str:
        return f"{waits.about(self.wait)}; {waits.basis(self.wait)}" if self.wait else self.unforeseen


def of_request(cluster: Cluster | None, verdict: Verdict, wait: Wait | None = None) -> Summary:
    doubtful = is_doubtful(cluster, verdict)
    heading = (_DOUBTFUL if doubtful else _SURE)[verdict.outcome]
    if verdict.outcome == "never" and any(cause.refused for cause in verdict.causes):
        heading = "Slurm probably refuses it" if doubtful else "Slurm refuses it"
    told = Summary(verdict.outcome, heading, format.ended(detail(cluster, verdict)))
    return _with_forecast(told, cluster, wait) if cluster else told


def of_assessment(assessment: "Assessment") -> Summary:
    """With the forecast, which takes a moment."""
    return of_request(assessment.cluster, assessment.verdict, assessment.wait)


def _with_forecast(told: Summary, cluster: Cluster, wait: Wait | None) -> Summary:
    if told.outcome != "waits":
        return told
    if "jobs" in cluster.config.private:
        return told._replace(unforeseen="no forecast, since the site hides other people's jobs (PrivateData)")
    if cluster.queue_is_hidden:
        return told._replace(unforeseen="no forecast, since the queue could not be read")
    return told._replace(wait=wait)


def sentence(cluster: Cluster | None, verdict: Verdict) -> str:
    return str(of_request(cluster, verdict))


def of_queued_job(cluster: Cluster, queued: "QueuedJob") -> Summary:
    job, verdict = queued.job, queued.verdict
    if not job.pending:
        nodes = cluster.topology.few_names(cluster.topology.named(job.nodes))
        return Summary(verdict.outcome, "It is not waiting", f"{job.state.lower()} on {where(nodes)}.")
    heading = _WAITING[verdict.outcome]
    if verdict.outcome == "waits" and queued.is_held:
        heading = "Waiting alone will not help"
    elif verdict.outcome == "waits" and not queued.wait and _may_need_a_person(queued):
        heading = "Waiting may help"
    elif verdict.outcome == "waits" and verdict.doubts and cluster.missing & {"associations", "qos"}:
        heading = "Waiting probably helps"
    told = f"{detail(cluster, verdict)}."
    is_unforeseen = verdict.outcome == "waits" and not (queued.wait or queued.is_held or _may_need_a_person(queued))
    if is_unforeseen and job.start and job.start > cluster.now:
        told += f" Slurm's own plan, from time limits: {format.moment(job.start, cluster.now, cluster.zone)}."
    return _with_forecast(Summary(verdict.outcome, heading, told), cluster, queued.wait)


def _may_need_a_person(queued: "QueuedJob") -> bool:
    is_out = any(cause.code == Code.NODES_OUT for cause in queued.verdict.causes)
    return is_out or reason_of(queued.job.reason).meaning == "budget-spent"


def how_to_resubmit(cluster: Cluster, queued: "QueuedJob") -> str:
    """The user's own line serves best, since the queue shows only some of a job's options."""
    which = "A fix without a command" if any(fix.command for fix in queued.fixes) else "This"
    what = "these tasks and submit them" if "_" in queued.id else "the job and submit it"
    told = f"{which} cannot be done in the queue: cancel {what} again with that change."
    if others := dependants_in(cluster).get(number_of(queued.id)):
        return f"{told} Then give the new id to what depends on it: job {format.listed(others)}."
    return told


def detail(cluster: Cluster | None, verdict: Verdict) -> str:
    """What follows the verdict's word."""
    if cluster and verdict.outcome == "starts":
        return "; ".join((_allocation(cluster, verdict), *map(str, verdict.notes)))
    return "; and ".join(str(cause.message) for cause in verdict.causes[:3])


def _allocation(cluster: Cluster, verdict: Verdict) -> str:
    if not likeliest(verdict):
        return ""
    totals, free = verdict.totals, cluster.topology.few_names(union(fit.free_now for fit in verdict.fits))
    resources = filter(totals.get, ("gres/gpu", "gres/shard", "gres/mps", "cpu", "mem"))
    count, nodes = totals["node"], where(free)
    if free.number > count:
        nodes = f"{count} of {nodes}"
    amounts = [format.amount(name, totals[name]) for name in resources]
    if any(not kind.is_declared and kind.nodes & verdict.capable for kind in cluster.topology.kinds):
        amounts.insert(0, "all GPUs")
    return f"{format.listed(amounts)} on {nodes}"


def is_doubtful(cluster: Cluster | None, verdict: Verdict) -> bool:
    """What is hidden can only stand in a job's way, but a submit plugin or a lucky node can also rescue one."""
    if verdict.outcome != "never":
        return bool(verdict.doubts)
    only_limited = all(cause.code == Code.JOB_LIMIT and not cause.refused for cause in verdict.causes)
    by_luck = only_limited and DEPENDS_ON_NODE_CHOICE in verdict.doubts
    if verdict.answer:
        return by_luck and verdict.answer.accepts
    return by_luck or bool(cluster and cluster.config.submit_plugins and verdict.partition)


def of_fix(fix: Fix) -> str:
    return ": ".join(map(str, filter(None, (fix.change, fix.prospect))))
