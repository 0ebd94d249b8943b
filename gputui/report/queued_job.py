"""Why a queued job waits, in a sentence and as JSON."""

from gputui.cluster.state import Cluster
from gputui.jobs.pending import ExplainedJob
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.job import JobId
from gputui.model.reasons import Reason, reason_of
from gputui.report import as_json
from gputui.report.summary import Summary, detail, with_forecast
from gputui.syntax.arguments import argv_of
from gputui.syntax.hostlist import where
from gputui.verdict.dependencies import dependants_in


def summary_of(cluster: Cluster, queued: ExplainedJob) -> Summary:
    """Says whether waiting helps, and what the job waits for."""
    job, verdict = queued.job, queued.verdict
    if not job.pending:
        nodes = cluster.topology.few_names(cluster.topology.named(job.nodes))
        return Summary(verdict.outcome, "It is not waiting", f"{job.state.lower()} on {where(nodes)}.")
    told = f"{detail(cluster, verdict, queued.wait)}."
    is_unforeseen = verdict.outcome == "waits" and not (queued.wait or queued.is_held or _may_need_a_person(queued))
    if is_unforeseen and job.start and job.start > cluster.now:
        told += f" Slurm's own plan, from time limits: {format.moment(job.start, cluster.now, cluster.zone)}."
    return with_forecast(Summary(verdict.outcome, _heading(cluster, queued), told), cluster, queued.wait)


def _heading(cluster: Cluster, queued: ExplainedJob) -> str:
    verdict = queued.verdict
    if verdict.outcome != "waits":
        return "Waiting will not help" if verdict.outcome == "never" else "Whether waiting helps cannot be seen"
    if queued.is_held:
        return "Waiting alone will not help"
    if not queued.wait and _may_need_a_person(queued):
        return "Waiting may help"
    if verdict.doubts and cluster.missing & {"associations", "qos"}:
        return "Waiting probably helps"
    return "Waiting helps"


def _may_need_a_person(queued: ExplainedJob) -> bool:
    is_out = any(cause.code == Code.NODES_OUT for cause in queued.verdict.causes)
    return is_out or reason_of(queued.job.reason) is Reason.BUDGET_SPENT


def how_to_resubmit(cluster: Cluster, queued: ExplainedJob) -> str:
    """Says how to apply a fix that takes a new job. It gives no command, as the queue shows only some options."""
    job_id = JobId(queued.id)
    which = "A fix without a command" if any(fix.command for fix in queued.fixes) else "This"
    what = "these tasks and submit them" if job_id.in_array else "the job and submit it"
    told = f"{which} cannot be done in the queue: cancel {what} again with that change."
    if others := dependants_in(cluster).get(job_id.number):
        return f"{told} Then give the new id to what depends on it: job {format.listed(others)}."
    return told


def json_of(cluster: Cluster, queued: ExplainedJob) -> as_json.Json:
    request = queued.job.request
    assert request
    return {
        "job_id": queued.job.id.short,
        **as_json.head(f"job {queued.id}", summary_of(cluster, queued), request, argv_of(request)),
        **as_json.details(cluster, queued.verdict, queued.findings, queued.fixes),
        "wait": queued.wait and queued.wait.as_json(),
    }
