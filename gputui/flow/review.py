"""Why a job died, what it used, and how to run it again."""

import os
import shlex
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.flow.assess import assess
from gputui.flow.inputs import login_node_for
from gputui.flow.job_logs import Allowance, death_of, logs_of
from gputui.flow.jobs import find_row, history_for
from gputui.flow.load import ClusterReading
from gputui.flow.submissions import submission_of
from gputui.host import job_files
from gputui.jobs import next_request, review
from gputui.jobs.logs.diagnosis import Death, Diagnosis
from gputui.jobs.logs.log_files import NO_LOG_FOLDER
from gputui.jobs.next_request import Failure, NextRequest
from gputui.jobs.retry import LoadedRequest, PastJob, Retry, for_the_builder, plan_retry
from gputui.jobs.retry_options import unwritten_options
from gputui.jobs.rows import JobRow
from gputui.jobs.submission import PastSubmission
from gputui.lint.site_rules import forbidden_use, time_cap
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Message
from gputui.model.job import JobId
from gputui.model.job_record import FORGOTTEN, JobRecord
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.report.assessment import Assessment
from gputui.slurm import history
from gputui.slurm.usage import usage_of
from gputui.syntax.arguments import option_words
from gputui.syntax.source import RequestSource

_MOST_TASKS_READ = 50
_MONITOR_BYTES = 2**21


class Review(NamedTuple):
    """All that there is to say of a job that has run."""

    past: PastJob
    job: JobRecord  # of an array, the first task that failed
    usage: Usage
    diagnosis: Diagnosis
    log: str | None  # where the evidence stands, or else the job's output
    death: Finding | None  # in short, what a diagnosis tells at length
    other_findings: tuple[Finding, ...]
    shows_use: bool
    vram: int | None  # MiB
    failures: tuple[Failure, ...]  # of an array's tasks
    next_time: Assessment
    retry: Retry | str  # or why there is none
    notes: tuple[Message, ...]  # on the next request

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.death, *self.other_findings) if self.death else self.other_findings


def review_job(reading: ClusterReading, job_id: JobId) -> Review:
    cluster, accounting = reading.cluster, history_for(reading)
    row = _row_that_ran(reading, accounting, job_id)
    failed_tasks = [task for task in row.failed_records if task.nodes] if row.is_array else []
    job = next(job for job in (*failed_tasks, row.focus, *row.records) if job.nodes)

    submission, logs = submission_of(reading, job, may_ask=True), logs_of(reading, job)
    usage = usage_of(accounting, job.raw_id)
    unwritten = unwritten_options(cluster, row, submission, usage)
    past = _past_job(row, submission.with_typed(unwritten.options))
    usage = review.with_submitted_options(cluster, usage, past.submission.request)
    usage = review.with_monitor_samples(usage, job_files.monitor_samples(job, _MONITOR_BYTES))

    death = death_of(job, logs, reading, thorough=True)
    if job.phase != "ended" and not death.diagnosis.cause:
        death = Death()  # an error of its own may yet be dealt with
    diagnosis = death.diagnosis
    failures = (Failure(job, diagnosis), *_diagnosed(reading, failed_tasks[1:_MOST_TASKS_READ]))

    wanted = _next_request(cluster, past, usage, failures)
    source = RequestSource(f"job {usage.job_id}", wanted.request)
    retry = _retry(cluster, past, usage, wanted, death, unwritten)
    retry_notes = retry.notes if isinstance(retry, Retry) else ()

    cards = next_request.kinds_used(cluster, usage)
    card = cards[0] if len(cards) == 1 else None
    ending = review.death_finding(job, usage, diagnosis, card, cluster.site)
    return Review(
        past=past,
        job=job,
        usage=usage,
        diagnosis=diagnosis,
        log=death.log or next(iter(logs), None),
        death=ending,
        other_findings=(*review.hidden_failure(job, diagnosis, ending), *review.use_findings(job, usage, diagnosis)),
        shows_use=review.use_tells_something(job, usage, diagnosis),
        vram=card.identity.sizes[0] * 1024 if card and len(card.identity.sizes) == 1 else None,
        failures=failures if failed_tasks else (),
        next_time=assess(source, reading, login_node_for(reading), judged=wanted.verdict),
        retry=retry,
        notes=(*wanted.unmet, *retry_notes, *review.memory_notes(job, usage, diagnosis)),
    )


def request_of(reading: ClusterReading, row: JobRow) -> LoadedRequest:
    """A job's request for the builder: as it was submitted, with its script, or failing that as Slurm holds it."""
    doubts: tuple[str, ...] = ()
    if reading.origin.is_live:
        submission = submission_of(reading, row.focus, may_ask=True)
        if not submission.unknown:
            return for_the_builder(_past_job(row, submission))
        doubts = (submission.unknown,) if row.focus.is_batch else ()
    queued = (job.request for job in reading.cluster.my_jobs if job.id.without_task == row.focus.number)
    return LoadedRequest(next(queued, None) or review_job(reading, row.id).usage.request, doubts)


def _past_job(row: JobRow, submission: PastSubmission) -> PastJob:
    return PastJob(row, submission, os.environ, job_files)


def _row_that_ran(reading: ClusterReading, accounting: history.JobHistory, job_id: JobId) -> JobRow:
    accounting.read_queue(job_id)
    accounting.await_accounting(job_id)
    row = find_row(reading, accounting, job_id)
    if row.state == FORGOTTEN:
        raise history.no_accounting(accounting.accounting_trouble)
    if not any(job.nodes for job in row.records):
        hint = f"; try `gputui why {job_id}`" if row.phase == "queued" else ""
        raise InputError(f"job {job_id} has not run{hint}")
    return row


def _diagnosed(reading: ClusterReading, tasks: list[JobRecord]) -> list[Failure]:
    allowance = Allowance()
    return [Failure(task, death_of(task, logs_of(reading, task), reading, allowance).diagnosis) for task in tasks]


def _next_request(cluster: Cluster, past: PastJob, usage: Usage, failures: tuple[Failure, ...]) -> NextRequest:
    """Less of what went unused, or more of what was lacking. One task's use says too little of an array's."""
    if review.ran_its_course(failures[0].job, failures[0].diagnosis) and not past.row.is_array:
        return next_request.after_success(cluster, usage)
    unasked, cap = review.left_to_defaults(past.submission), time_cap(cluster.site, "sbatch", past.submission.script)
    return next_request.after_failure(cluster, usage, failures, unasked, time_cap=cap)


def _retry(
    cluster: Cluster, past: PastJob, usage: Usage, wanted: NextRequest, death: Death, unwritten: Request
) -> Retry | str:
    if forbidden := next(forbidden_use(cluster.site, "sbatch", past.submission.script, wanted.verdict.minutes), None):
        return str(forbidden.message)
    retry = plan_retry(cluster, past, usage, wanted)
    if isinstance(retry, str):
        return retry
    if death.diagnosis.trouble is NO_LOG_FOLDER and death.log:
        retry = retry._replace(log_folder=os.path.dirname(death.log))
    if unwritten.options:
        had = shlex.join(option_words(unwritten))
        note = f"the job had {had}, though neither its line nor its script says so; perhaps from SBATCH_* variables"
        retry = retry._replace(notes=(*retry.notes, note))
    return retry
