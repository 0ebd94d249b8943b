"""Why a job died, what it used, and how to run it again."""

import os
import shlex
import time
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.flow.assess import assess
from gputui.flow.concerns import last_pace, lateness, moments_of_whole_run, recent_moments
from gputui.flow.inputs import login_node_for
from gputui.flow.job_logs import Allowance, death_of, logs_of
from gputui.flow.jobs import find_row, history_for
from gputui.flow.load import ClusterReading
from gputui.flow.meters import MeterReading, can_meter, glance_at
from gputui.flow.submissions import submission_of
from gputui.host import gpu_logs, job_files
from gputui.jobs import next_request, review
from gputui.jobs.gpu_use import use_lately, use_over
from gputui.jobs.logs.diagnosis import Cure, Death, Diagnosis
from gputui.jobs.logs.log_files import NO_LOG_FOLDER
from gputui.jobs.logs.troubles.slurm import TIMED_OUT
from gputui.jobs.next_request import Failure, NextRequest
from gputui.jobs.retry import LoadedRequest, PastJob, Retry, for_the_builder, plan_retry, separable_tasks
from gputui.jobs.retry_options import changes_for, unwritten_options
from gputui.jobs.rows import JobRow, tasks_of
from gputui.jobs.submission import PastSubmission
from gputui.lint.site_rules import forbidden_use, time_cap
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Message
from gputui.model.format import span
from gputui.model.job import JobId
from gputui.model.job_record import FORGOTTEN, JobRecord
from gputui.model.request import Request
from gputui.model.usage import Concern, Usage
from gputui.report.assessment import Assessment
from gputui.slurm import history
from gputui.slurm.usage import usage_of
from gputui.suggest.gpu_choice import gpu_item
from gputui.syntax.arguments import option_words
from gputui.syntax.source import RequestSource

_MOST_TASKS_READ = 500


class Rerun(NamedTuple):
    """The next run of a job, or of those tasks of an array that need the same."""

    failures: tuple[Failure, ...]
    wanted: NextRequest
    retry: Retry | str  # or why there is none

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.wanted.notes, *(self.retry.notes if isinstance(self.retry, Retry) else ()))


class Review(NamedTuple):
    """All that there is to say of a job that has run."""

    past: PastJob
    job: JobRecord  # of an array, the first task that died of a known cause, or else that failed
    usage: Usage
    diagnosis: Diagnosis
    log: str | None  # where the evidence stands, or else the job's output
    death: Finding | None  # in short, what a diagnosis tells at length
    other_findings: tuple[Finding, ...]
    shows_use: bool
    vram: float | None  # MiB
    failures: tuple[Failure, ...]  # of an array's tasks
    next_time: Assessment  # of the first rerun
    reruns: tuple[Rerun, ...]  # that of `job` first
    notes: tuple[Message, ...]  # beside the reruns' own
    meters: MeterReading | None = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.death, *self.other_findings) if self.death else self.other_findings

    @property
    def retry(self) -> Retry | str:
        return self.reruns[0].retry


def having_read(accounting: history.JobHistory, job_id: JobId) -> history.JobHistory:
    accounting.read_queue(job_id)
    accounting.await_accounting(job_id)
    return accounting


def review_job(
    reading: ClusterReading, job_id: JobId, accounting: history.JobHistory | None = None, *, measures: bool = False
) -> Review:
    """`accounting` has read the job already. With `measures`, a job that runs is measured for some seconds."""
    cluster, accounting = reading.cluster, accounting or having_read(history_for(reading), job_id)
    row = _row_that_ran(reading, accounting, job_id)
    failures = _failed_tasks(reading, row)
    ran = (job for job in (row.focus, *row.records) if job.nodes)
    job = min(failures, key=lambda failure: not failure.diagnosis.cause).job if failures else next(ran)

    submission, logs = submission_of(reading, job, may_ask=True), logs_of(reading, job)
    usage = usage_of(accounting, job.raw_id)
    unwritten = unwritten_options(cluster, row, submission, usage)
    past = _past_job(row, submission.with_typed(unwritten.options))
    usage = review.with_submitted_options(cluster, usage, past.submission.request)

    death = death_of(job, logs, reading, thorough=True)
    if job.phase != "ended" and not death.diagnosis.cause:
        death = Death()  # an error of its own may yet be dealt with
    diagnosis = death.diagnosis
    meters = glance_at(reading, job) if measures and can_meter(reading, job) and gpu_item(usage.request) else None
    usage, concerns = _with_gpu_use(reading, job, usage, meters)
    shows_use = review.use_tells_something(job, usage, diagnosis)
    late = list(lateness(reading, job, logs)) if job.state == "RUNNING" else []
    concerns = [*late, *(concerns if shows_use else ())]

    own = _failure(job, Diagnosis(TIMED_OUT) if late and not diagnosis.trouble else diagnosis, logs)
    failures = tuple(own if failure.job is job else failure for failure in failures)
    planner = _Planner(cluster, past, death, unwritten, is_starved=any(c.code is Code.STARVED_GPU for c in concerns))
    reruns = planner.reruns(usage, (own, *(failure for failure in failures if failure is not own)))
    wanted = reruns[0].wanted
    source = RequestSource(f"job {usage.job_id}", wanted.request)

    cards = next_request.kinds_used(cluster, usage)
    card = cards[0] if len(cards) == 1 else None
    ending = review.death_finding(job, usage, diagnosis, card, cluster.site)
    found = (*review.hidden_failure(job, diagnosis, ending), *(concern.finding for concern in concerns))
    return Review(
        past=past,
        job=job,
        usage=usage,
        diagnosis=diagnosis,
        log=death.log or next(iter(logs), None),
        death=ending,
        other_findings=(*found, *review.use_findings(job, usage, diagnosis, was_metered=bool(meters))),
        shows_use=shows_use,
        vram=usage.gpu_capacity or (card.identity.sizes[0] * 1024 if card and len(card.identity.sizes) == 1 else None),
        failures=failures,
        next_time=assess(source, reading, login_node_for(reading), judged=wanted.verdict),
        reruns=reruns,
        notes=tuple(review.memory_notes(job, usage, diagnosis)),
        meters=meters,
    )


def _with_gpu_use(
    reading: ClusterReading, job: JobRecord, usage: Usage, meters: MeterReading | None
) -> tuple[Usage, list[Concern]]:
    """The usage with what gputui has measured of the GPUs, and what is amiss with them: of a running job, lately."""
    use = use_over(moments_of_whole_run(reading, job, "whole"))
    source = "mean, from --monitor" if gpu_logs.monitored(job, "end") else ""
    if job.state != "RUNNING":
        usage = review.with_gpu_use(usage, use, source or f"mean of the {span(use.seconds)} measured")
        return usage, review.gpu_concerns(usage, use)
    now, fresh = time.time(), meters.moments if meters else ()
    earlier = (moment for moment in recent_moments(reading, job) if not fresh or moment.at < fresh[0].at - 0.1)
    lately = use_lately([*earlier, *fresh], now)
    usage = review.with_gpu_use(usage, *((use, source) if source else (lately, "mean, as measured lately")))
    if usage.cpu_seconds is None and lately.cpus_busy is not None:
        usage = replace(usage, cpu_seconds=lately.cpus_busy * usage.seconds)
    return usage, review.gpu_concerns(usage, lately, now - (job.started or now))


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
    row = find_row(reading, accounting, job_id)
    if row.state == FORGOTTEN:
        raise history.no_accounting(accounting.accounting_trouble)
    if not any(job.nodes for job in row.records):
        hint = f"; try `gputui why {job_id}`" if row.phase == "queued" else ""
        raise InputError(f"job {job_id} has not run{hint}")
    return row


def _failed_tasks(reading: ClusterReading, row: JobRow) -> tuple[Failure, ...]:
    """An array's tasks that ran and failed. Of very many, the rest are taken to be like one that ended as they did."""
    tasks, allowance = [task for task in row.failed_records if task.nodes and row.is_array], Allowance()
    failures, by_ending = [], {}
    for at, task in enumerate(tasks):
        ending = (task.state, task.exit_code, task.signal)
        if at < _MOST_TASKS_READ or ending not in by_ending:
            logs = logs_of(reading, task)
            by_ending[ending] = _failure(task, death_of(task, logs, reading, allowance).diagnosis, logs)
        failures.append(by_ending[ending]._replace(job=task))
    return tuple(failures)


def _failure(job: JobRecord, diagnosis: Diagnosis, logs: Sequence[str]) -> Failure:
    is_paced = diagnosis.cure is Cure.MORE_TIME and not job.restarts  # a run that resumes another has only the rest
    return Failure(job, diagnosis, last_pace(job, logs) if is_paced else None)


class _Planner(NamedTuple):
    """Works out how to run a job again."""

    cluster: Cluster
    past: PastJob
    death: Death
    unwritten: Request
    is_starved: bool

    def reruns(self, usage: Usage, failures: tuple[Failure, ...]) -> tuple[Rerun, ...]:
        """One for each thing that an array's tasks need. Those that were cancelled or never ran need no change."""
        left, groups = separable_tasks(self.past), next_request.by_cure(self.cluster, usage, failures)
        if not left or len(groups) == 1:
            return (self._rerun(usage, failures),)
        alike: dict[object, list[Failure]] = {}
        for group in groups:
            own = _of_task(usage, group[0].job)
            changes = changes_for(self.cluster, self.past.submission, own, self._wanted(own, group))
            alike.setdefault(frozenset(changes.items()), []).extend(group)
        parts = [(group, tasks_of(failure.job for failure in group)) for group in alike.values()]
        unchanged = next((tasks for group, tasks in parts if not group[0].diagnosis.cure), parts[0][1])
        unchanged |= set(left) - tasks_of(failure.job for failure in failures)
        return tuple(self._rerun(_of_task(usage, group[0].job), tuple(group), tasks) for group, tasks in parts)

    def _rerun(self, usage: Usage, failures: tuple[Failure, ...], tasks: Set[int] = frozenset()) -> Rerun:
        wanted = self._wanted(usage, failures)
        return Rerun(failures, wanted, self._retry(usage, wanted, tasks))

    def _wanted(self, usage: Usage, failures: Sequence[Failure]) -> NextRequest:
        """Less of what went unused, or more of what was lacking. One task's use says too little of an array's."""
        cluster, submission = self.cluster, self.past.submission
        went_well = review.ran_its_course(failures[0].job, failures[0].diagnosis) and not self.is_starved
        if went_well and not self.past.row.is_array:
            wanted = next_request.after_success(cluster, usage)
        else:
            unasked, cap = review.left_to_defaults(submission), time_cap(cluster.site, "sbatch", submission.script)
            wanted = next_request.after_failure(cluster, usage, failures, unasked, time_cap=cap)
        return next_request.with_more_cpus(cluster, wanted, usage) if self.is_starved else wanted

    def _retry(self, usage: Usage, wanted: NextRequest, tasks: Set[int]) -> Retry | str:
        cluster, past, death, unwritten, _ = self
        script = past.submission.script
        if forbidden := next(forbidden_use(cluster.site, "sbatch", script, wanted.verdict.minutes), None):
            return str(forbidden.message)
        retry = plan_retry(cluster, past, usage, wanted, tasks)
        if isinstance(retry, str):
            return retry
        if death.diagnosis.trouble is NO_LOG_FOLDER and death.log:
            retry = retry._replace(log_folder=os.path.dirname(death.log))
        if unwritten.options:
            had = shlex.join(option_words(unwritten))
            note = f"the job had {had}, though neither its line nor its script says so; perhaps from SBATCH_* variables"
            retry = retry._replace(notes=(*retry.notes, note))
        return retry


def _of_task(usage: Usage, task: JobRecord) -> Usage:
    """The usage of one task of an array, as it would be on another's nodes."""
    return replace(usage, nodes=task.nodes)
