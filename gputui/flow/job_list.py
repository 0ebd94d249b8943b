"""The user's jobs as rows: running, queued and lately ended, with their logs, waits and causes of death."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.flow.job_logs import Allowance, death_of, logs_of
from gputui.flow.kept import is_kept
from gputui.flow.load import ClusterReading
from gputui.forecast.wait import Wait, wait_of_job
from gputui.host import submitted
from gputui.host.notebooks import notebook_of
from gputui.jobs.chains import stranded_by
from gputui.jobs.rows import JobRow, row_named, row_of, rows_of, tasks_of
from gputui.model.cluster import Job
from gputui.model.errors import InputError, SlurmError
from gputui.model.findings import Message, Said
from gputui.model.job_record import FORGOTTEN, JobRecord, number_of
from gputui.model.submitted import SubmittedJob
from gputui.slurm import history, log_names, queries, submit
from gputui.slurm.history import History
from gputui.syntax.tasks import array_of, task_of, tasks_in

_MOST_GOOD_LOGS_READ = 50  # of jobs that Slurm calls COMPLETED, for an error that their scripts hid


class NoSuchJobError(InputError):
    pass


class JobList(NamedTuple):
    rows: list[JobRow]
    problems: tuple[Message, ...] = ()


def history_for(reading: ClusterReading) -> History:
    if not reading.origin.is_live:
        raise InputError("a saved cluster has only its queue: no logs, and no jobs that have ended")
    return History(reading.origin.cluster, reading.cluster.config.release)


def rows_in(reading: ClusterReading) -> list[JobRow]:
    """From the queue that was read with the cluster. Slurm is not asked."""
    rows = rows_of(map(_record_of, reading.cluster.my_jobs))
    return [row.at(reading.cluster.now) for row in rows]


def _record_of(job: Job) -> JobRecord:
    name = job.request.get("job-name") if job.request else ""
    number = number_of(job.id)
    record = JobRecord(job.id, number, name or "", job.state, job.partition, job.reason, gpus=job.amount("gres/gpu"))
    if job.pending:
        return record
    limit = round((job.end - job.start) / 60) if job.start and job.end else None
    return replace(record, nodes=job.nodes, started=job.start, ended=job.end, limit_minutes=limit)


def list_jobs(reading: ClusterReading, *, waits: bool = True) -> JobList:
    if not reading.origin.is_live:
        return JobList(_with_waits(reading, rows_in(reading)) if waits else rows_in(reading))
    rows, problems = _last_day(reading)
    allowance = Allowance()
    rows = [
        _completed(reading, row, allowance, reads_good_log=at < _MOST_GOOD_LOGS_READ) for at, row in enumerate(rows)
    ]
    return JobList(_with_waits(reading, rows) if waits else rows, problems)


def _last_day(reading: ClusterReading) -> JobList:
    past = history_for(reading)
    past.read_last_day()
    records = past.records()
    if not past.accounting_trouble:
        return JobList(rows_of(records))
    known = {job.number for job in records}
    ours = submitted.latest(reading.cluster.config.name, since=time.time() - history.DAY)
    records += [_forgotten(reading, job) for job in ours if job.job_id not in known]
    rows = [_checked_for_gaps(past, row) for row in rows_of(records)]
    return JobList(rows, (Said("ended-jobs-unknown", trouble=past.accounting_trouble),))


def _checked_for_gaps(past: History, row: JobRow) -> JobRow:
    submitted_at = min(job.submitted or 0 for job in row.records)
    return replace(row, may_lack_tasks=row.is_array and past.may_have_forgotten(submitted_at))


def _forgotten(reading: ClusterReading, job: SubmittedJob) -> JobRecord:
    row = {"JobID": job.job_id, "JobIDRaw": job.job_id, "User": queries.user_name(), "JobName": job.name}
    symbols = log_names.symbols_of(row | {"Restarts": "0", "SLUID": ""}, "", reading.cluster.config.release) | {"a": ""}
    record = JobRecord(job.job_id, job.job_id, job.name, FORGOTTEN, submitted=job.time, folder=job.folder)
    return replace(record, is_batch=job.output is not None, log_symbols=tuple(symbols.items()))


def find_row(reading: ClusterReading, past: History, job_id: str) -> JobRow:
    """Among what `past` has read."""
    if row := row_named(job_id, past.records()):
        return _checked_for_gaps(past, row)
    if past.has_lost(job_id):
        raise SlurmError(f"job {job_id} has left the queue, but the accounting records do not have its end yet")
    if not past.accounting_trouble:
        no_record = ": a task that is cancelled while it waits leaves none" if "_" in job_id else ""
        raise NoSuchJobError(f"the accounting records have no job {job_id} that you may see{no_record}")
    if job_id.isdecimal() and (ours := submitted.find(reading.cluster.config.name, job_id)):
        return rows_of([_forgotten(reading, ours)])[0]
    raise history.no_accounting(past.accounting_trouble)


def job_row(reading: ClusterReading, job_id: str, *, counts: bool = True) -> JobRow:
    """One job, array or task, afresh. Without `counts`, the accounting is left alone until an array is over."""
    past = history_for(reading)
    past.read_queue(job_id)
    queued = row_named(job_id, past.records())
    if not queued or queued.phase == "ended":
        past.await_accounting(job_id)
    elif counts and queued.is_array:
        past.read_accounting(job_id)
    return _with_waits(reading, [_completed(reading, find_row(reading, past, job_id))])[0]


def latest_to_watch(reading: ClusterReading) -> JobRow:
    """The latest batch job, unless that has ended and an earlier one has not."""
    rows = _last_day(reading).rows
    if not rows:
        raise InputError("you have no job in the queue, and none ended in the last day")
    batch = [row for row in rows if row.focus.is_batch] or rows
    just_now = time.time() - 60  # one that died at once is still the one that is meant
    suitable = (row for row in batch if row.phase != "ended" or (row.focus.submitted or 0) > just_now)
    return _with_waits(reading, [_completed(reading, next(suitable, batch[0]))])[0]


def _completed(
    reading: ClusterReading, row: JobRow, allowance: Allowance | None = None, *, reads_good_log: bool = True
) -> JobRow:
    row = _with_unrecorded_tasks(reading, row)
    job, name = row.focus, reading.cluster.config.name
    row = replace(row.at(time.time()), logs=logs_of(reading, job))
    if job.restarts and job.phase != "ended":
        from gputui.flow.submissions import submission_of
        from gputui.jobs.script_reads import most_runs

        submission = submission_of(reading, job)
        row = replace(row, most_runs=None if submission.edit else most_runs(submission.script))
    if job.state == "RUNNING":
        notebook = notebook_of(name, job.raw_id, reading.cluster.site.login_host)
        row = replace(row, notebook=notebook, kept=is_kept(name, job.id, job.name))
    dead = next(iter(row.failed_records), job)
    if dead.phase != "ended" or not (dead.failed or reads_good_log):
        return row
    death = death_of(dead, row.logs if dead is job else logs_of(reading, dead), reading, allowance)
    return replace(row, diagnosis=death.diagnosis, evidence_log=death.log)


def _with_unrecorded_tasks(reading: ClusterReading, row: JobRow) -> JobRow:
    """A task that is cancelled while it waits may leave no record, and the array then seems to have gone well."""
    if not row.is_array or row.may_lack_tasks or any(job.state != "COMPLETED" for job in row.records):
        return row
    from gputui.flow.submissions import submission_of

    submission = submission_of(reading, row.focus)
    missing = tasks_in(submission.request.get("array")) - tasks_of(row.records)
    if not missing or (submission.edit and "array" not in submission.typed):
        return row
    rest = JobRecord(f"{row.id}_[{array_of(missing)}]", row.id, row.name, "CANCELLED", submitted=row.focus.submitted)
    return row_of(row.id, (*row.records, rest))


def _with_waits(reading: ClusterReading, rows: Sequence[JobRow]) -> list[JobRow]:
    """Of the jobs that were already pending when the cluster was read."""
    pending: dict[str, list[Job]] = {}
    for job in reading.cluster.my_jobs:
        if job.pending:
            pending.setdefault(job.id.partition("_")[0], []).append(job)

    def alike(row: JobRow) -> Sequence[Job]:
        return pending.get(row.focus.id.partition("_")[0], ())

    def wait_of(row: JobRow) -> Wait | None:
        job = next((job for job in alike(row) if row.is_within(job.id)), None) if row.phase == "queued" else None
        return wait_of_job(reading.cluster, job, task=task_of(row.id)) if job else None

    return [replace(row, wait=wait_of(row), stranded_by=_stranded_by(reading, row, alike(row))) for row in rows]


def _stranded_by(reading: ClusterReading, row: JobRow, pending: Sequence[Job]) -> str:
    waiting = [job for job in row.records if job.phase != "ended"]
    if not waiting or not all(job.reason.startswith("Dependency") for job in waiting):
        return ""
    queued = {job.id: job for job in pending}
    causes = [job.id in queued and stranded_by(reading.cluster, queued[job.id]) for job in waiting]
    return (all(causes) and causes[0]) or ""


def cancel_job(reading: ClusterReading, row: JobRow, *, only_queued: bool = False) -> str:
    """Slurm's complaint, if it has one. An array's row stands for all of its tasks."""
    if not reading.origin.is_live:
        raise InputError("the jobs of a saved cluster cannot be cancelled")
    if not only_queued:
        return submit.cancel(row.id, reading.origin.cluster)
    result = queries.ask(
        ["scancel", "--state=PENDING", *submit.ids_for_scancel(row.id)], reading.origin.cluster
    ).result()
    return result.complaint if result.err.strip() or not result.ok else ""
