"""gputui why: why my pending jobs wait, and whether they ever start."""

import sys

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.reading import load_cluster
from gputui.cli.verdicts import show_verdict
from gputui.cluster.state import Cluster
from gputui.flow.waiting import WaitExplainer, my_jobs
from gputui.jobs.pending import ExplainedJob, with_waits_of_fixes
from gputui.jobs.rows import checked_id
from gputui.model.errors import InputError
from gputui.model.job import Job, JobId
from gputui.report import as_json, queued_job

_FORECAST_FIXES = 3  # for so many jobs of a list, as each costs a forecast


def run(args: CliArgs) -> int:
    wanted = [checked_id(part) for word in args.arguments() for part in word.split(",")]
    reading = load_cluster(args)
    jobs, explainer, in_json = my_jobs(reading), WaitExplainer(reading), "--json" in args.flags
    by_id: dict[JobId, list[Job]] = {}
    for job in jobs:
        by_id.setdefault(job.id.without_task, []).append(job)
    if wanted:
        asked = [(job_id, _rows_named(job_id, by_id.get(job_id.without_task, []))) for job_id in wanted]
    else:
        asked = [(job.id, [job]) for job in jobs if job.pending]
    if not asked:
        output.tell("You have no pending jobs.")
    status = 0
    for at, (job_id, rows) in enumerate(asked):
        if not rows:
            status = _not_in_the_queue(job_id, in_json)
        for job in rows:
            about, forecasts_fixes = _subject(job, job_id), at < _FORECAST_FIXES
            queued = explainer.explain(job, about, forecasts_fixes=forecasts_fixes)
            if _says_no(queued) and (fresh := reading.afresh()) is not reading:
                reading, explainer = fresh, WaitExplainer(fresh)
                queued = explainer.explain(job, about, forecasts_fixes=forecasts_fixes)
            if in_json:
                queued = with_waits_of_fixes(queued, reading.waits_for)
            _show(reading.cluster, queued, in_json)
            status = max(status, int(queued.verdict.outcome == "never"))
    return status


def _says_no(queued: ExplainedJob) -> bool:
    return queued.verdict.outcome == "never" or any(finding.severity == "error" for finding in queued.findings)


def _rows_named(job_id: JobId, rows: list[Job]) -> list[Job]:
    """Those rows of one job or array that the id names. An array's pending tasks are one row, such as 12_[3-9]."""
    if job_id.task is None:
        return [job for job in rows if job.pending] or rows[:1]
    own = [job for job in rows if job.id == job_id]
    return own or [job for job in rows if (tasks := job.id.task_list) and tasks.may_have(job_id.task)]


def _subject(job: Job, named: JobId) -> JobId:
    """The task that was named, if the row surely has it: beyond a cut in the row's id, it may as well have ended."""
    tasks = job.id.task_list
    return named if tasks and named.task is not None and named.task in tasks else job.id


def _not_in_the_queue(job_id: JobId, in_json: bool) -> int:
    message = f"you have no job {job_id} in the queue; if it has ended, try `gputui review {job_id}`"
    output.tell(f"gputui: {message}")
    if in_json:
        output.show_json({"job_id": job_id, **as_json.unanswered(f"job {job_id}", message)})
    return InputError.status


def _show(cluster: Cluster, queued: ExplainedJob, in_json: bool) -> None:
    if in_json:
        output.show_json(queued_job.json_of(cluster, queued))
        return
    show_verdict(queued_job.summary_of(cluster, queued), queued.fixes, sys.stdout, f"job {queued.id}")
    if queued.fixes and queued.id.for_scontrol is None:
        output.show("  No command is given: the list of these tasks is cut short, or too long for one.")
    elif not all(fix.command for fix in queued.fixes):
        output.show(f"  {queued_job.how_to_resubmit(cluster, queued)}")
