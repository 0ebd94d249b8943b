"""The user's jobs as rows: running, queued and lately ended, with their logs, waits and causes of death."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.flow.concerns import concerns_in
from gputui.flow.job_logs import Allowance, death_of, logs_of
from gputui.flow.kept import is_kept
from gputui.flow.load import ClusterReading
from gputui.flow.reaching import editor_in, server_in
from gputui.flow.submissions import submission_of
from gputui.host import submitted
from gputui.jobs.chains import stranded_by
from gputui.jobs.rows import JobRow, queue_rows, row_named, rows_of, tasks_of, with_cancelled_tasks
from gputui.jobs.script_reads import most_runs
from gputui.jobs.since import DAY
from gputui.model.errors import InputError, SlurmError
from gputui.model.format import span
from gputui.model.job import Job, JobId, tasks_in
from gputui.model.job_record import FORGOTTEN, JobRecord, SubmittedJob
from gputui.model.reasons import Reason, reason_of
from gputui.slurm import history, log_names, queries, submit
from gputui.slurm.history import JobHistory

_MOST_GOOD_LOGS_READ = 50  # of jobs that Slurm calls COMPLETED, for an error that their scripts hid
_JUST_SUBMITTED = 60  # seconds


class NoSuchJobError(InputError):
    pass


class JobList(NamedTuple):
    rows: list[JobRow]
    trouble: str = ""  # why some may be missing
    since: float | None = None  # from when on it has those that ended; None for the last day
    is_whole: bool = True  # the accounting answered


def list_jobs(reading: ClusterReading, since: float | None = None) -> JobList:
    """The jobs in the queue and those that ended since then, or else in the last day. The newest come first."""
    if not reading.origin.is_live:
        return JobList(with_waits(reading, queue_rows(reading.cluster)))
    listed, allowance = _recent(reading, since), Allowance()
    rows = [
        filled_in(reading, row, allowance, reads_good_log=at < _MOST_GOOD_LOGS_READ)
        for at, row in enumerate(listed.rows)
    ]
    return listed._replace(rows=with_waits(reading, rows))


def job_row(reading: ClusterReading, job_id: JobId, *, counts_tasks: bool = True) -> JobRow:
    """Asks Slurm for one job, array or task. Without `counts_tasks`, the accounting is not asked before its end."""
    past = history_for(reading)
    past.read_queue(job_id)
    queued = row_named(job_id, past.records())
    if not queued or queued.phase == "ended":
        past.await_accounting(job_id)
    elif counts_tasks and queued.is_array:
        past.read_accounting(job_id)
    return with_waits(reading, [filled_in(reading, find_row(reading, past, job_id))])[0]


def latest_to_watch(reading: ClusterReading) -> JobRow:
    """The latest batch job, unless that has ended and an earlier one has not."""
    rows = _recent(reading).rows
    if not rows:
        raise InputError("you have no job in the queue, and none ended in the last day")
    batch = [row for row in rows if row.focus.is_batch] or rows
    just_now = time.time() - _JUST_SUBMITTED  # one that died at once is still the one that is meant
    suitable = (row for row in batch if row.phase != "ended" or (row.focus.submitted or 0) > just_now)
    return with_waits(reading, [filled_in(reading, next(suitable, batch[0]))])[0]


def cancel_job(reading: ClusterReading, row: JobRow, *, only_pending: bool = False) -> str:
    """Cancels a job, or an array's tasks. Returns Slurm's complaint, if it has one."""
    if not reading.origin.is_live:
        raise InputError("the jobs of a saved cluster cannot be cancelled")
    return submit.cancel(row.id, reading.origin.cluster, only_pending=only_pending)


def history_for(reading: ClusterReading) -> JobHistory:
    if not reading.origin.is_live:
        raise InputError("a saved cluster has only its queue: no logs, and no jobs that have ended")
    return reading.job_history()


def find_row(reading: ClusterReading, past: JobHistory, job_id: JobId) -> JobRow:
    """Finds a job among those that `past` has read or, if the accounting is down, among gputui's own records."""
    if row := row_named(job_id, past.records()):
        return _checked_for_gaps(past, row)
    if past.has_lost(job_id):
        raise SlurmError(f"job {job_id} has left the queue, but the accounting records do not have its end yet")
    if not past.accounting_trouble:
        no_record = ": a task that is cancelled while it waits leaves none" if job_id.in_array else ""
        raise NoSuchJobError(f"the accounting records have no job {job_id} that you may see{no_record}")
    if job_id == job_id.number and (ours := submitted.find(reading.cluster.config.name, job_id)):
        return rows_of([_forgotten(reading, ours)])[0]
    raise history.no_accounting(past.accounting_trouble)


def _recent(reading: ClusterReading, since: float | None = None) -> JobList:
    past = history_for(reading)
    reached, records = past.read_recent(since), past.records()
    if not past.accounting_trouble:
        rows = [row for row in rows_of(records) if row.phase != "ended" or not 0 < row.last_end < (since or 0)]
        limited = f"the site limits how far back one may look: this goes back {span(time.time() - (reached or 0))}"
        return JobList(rows, "" if reached == since else limited, reached)
    known = {job.number for job in records}
    ours = submitted.latest(reading.cluster.config.name, since or time.time() - DAY)
    records += [_forgotten(reading, job) for job in ours if job.job_id not in known]
    rows = [_checked_for_gaps(past, row) for row in rows_of(records)]
    trouble = f"jobs that ended over some minutes ago may be missing: {past.accounting_trouble}"
    return JobList(rows, trouble, since, is_whole=False)


def _checked_for_gaps(past: JobHistory, row: JobRow) -> JobRow:
    submitted_at = min(job.submitted or 0 for job in row.records)
    return replace(row, may_lack_tasks=row.is_array and past.may_have_forgotten(submitted_at))


def _forgotten(reading: ClusterReading, job: SubmittedJob) -> JobRecord:
    """A job of which only gputui's own record is left."""
    row = {"JobID": job.job_id, "JobIDRaw": job.job_id, "User": queries.user_name(), "JobName": job.name}
    symbols = log_names.symbols_of(row | {"Restarts": "0", "SLUID": ""}, "", reading.cluster.config.release) | {"a": ""}
    record = JobRecord(JobId(job.job_id), job.job_id, job.name, FORGOTTEN, submitted=job.time, folder=job.folder)
    return replace(record, is_batch=job.output is not None, log_symbols=tuple(symbols.items()))


def filled_in(
    reading: ClusterReading, row: JobRow, allowance: Allowance | None = None, *, reads_good_log: bool = True
) -> JobRow:
    """Adds what files tell of a job: its logs, how to reach it, what is amiss with it, and why it died."""
    row = _with_unrecorded_tasks(reading, row)
    job = row.focus
    row = replace(row.at(time.time()), logs=logs_of(reading, job))
    row = replace(row, server=server_in(reading, job), editor=editor_in(reading, job))
    if job.restarts and job.phase != "ended":
        submission = submission_of(reading, job)
        row = replace(row, most_runs=None if submission.edit else most_runs(submission.script))
    if job.state == "RUNNING":
        row = replace(row, kept=is_kept(reading.cluster.config.name, job.id, job.name))
    row = replace(row, concerns=concerns_in(reading, row))
    dead = next(iter(row.failed_records), job)
    if dead.phase != "ended" or not (dead.failed or reads_good_log):
        return row
    death = death_of(dead, row.logs if dead is job else logs_of(reading, dead), reading, allowance)
    row = replace(row, diagnosis=death.diagnosis, evidence_log=death.log)
    died = dead is job and row.failed and job.state != "TIMEOUT"  # its cause matters more than its use
    return replace(row, concerns=()) if died else row


def _with_unrecorded_tasks(reading: ClusterReading, row: JobRow) -> JobRow:
    """Adds the tasks of --array that have no record. They were cancelled, though the array seems to have gone well."""
    missing = unrecorded_tasks(reading, row) if row.all_completed else None
    return with_cancelled_tasks(row, missing) if missing else row


def unrecorded_tasks(reading: ClusterReading, row: JobRow) -> set[int]:
    """The tasks of --array that have no record, where that is certain."""
    if not row.is_array or row.may_lack_tasks:
        return set()
    submission = submission_of(reading, row.focus)
    if submission.edit and "array" not in submission.typed:
        return set()
    return tasks_in(submission.request.get("array")) - tasks_of(row.records)


def with_waits(reading: ClusterReading, rows: Sequence[JobRow]) -> list[JobRow]:
    """Adds when each starts, or that it never will, to the jobs that were pending when the cluster was read."""
    pending: dict[JobId, list[Job]] = {}
    for job in reading.cluster.my_jobs:
        if job.pending:
            pending.setdefault(job.id.without_task, []).append(job)
    return [_with_wait(reading, row, pending.get(row.focus.id.without_task, ())) for row in rows]


def _with_wait(reading: ClusterReading, row: JobRow, pending: Sequence[Job]) -> JobRow:
    """`pending` are the queue's rows of the same job or array."""
    own = next((job for job in pending if row.is_within(job.id)), None)
    # squeue shows an array's last waiting task without its limit, so no forecast can tell when its turn comes.
    is_throttled = own and reason_of(own.reason) is Reason.ARRAY_THROTTLE and not own.id.throttle
    if own and row.phase == "queued" and not is_throttled:
        row = replace(row, wait=reading.wait_of_job(own, row.id.task))
    waiting, by_id = row.unfinished_records, {job.id: job for job in pending}
    dependent = (Reason.DEPENDENCY, Reason.DEAD_DEPENDENCY)
    if not waiting or not all(job.id in by_id and reason_of(job.reason) in dependent for job in waiting):
        return row
    blockers = [stranded_by(reading.cluster, by_id[job.id]) for job in waiting]
    return replace(row, stranded_by=blockers[0]) if all(blockers) else row
