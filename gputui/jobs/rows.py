"""Jobs as a user thinks of them: a job is one row, and so is a whole array."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait
from gputui.jobs.logs.diagnosis import Diagnosis
from gputui.model.base import record
from gputui.model.errors import InputError
from gputui.model.job import Job, JobId, array_of
from gputui.model.job_record import JobRecord, Phase
from gputui.model.reasons import reason_of
from gputui.model.usage import Concern

TYPED_ID = re.compile(r"[0-9]{1,10}([_+][0-9]{1,10})?")
EARLIER_TASKS_UNKNOWN = "earlier tasks are unknown, since the accounting could not be read"


def checked_id(text: str) -> JobId:
    """The id that the user typed, without the zeros with which a log's name may pad it."""
    if not TYPED_ID.fullmatch(text):
        raise InputError(f"{text!r} is not a job id, such as 1234 or 1234_5")
    return JobId(re.sub("[0-9]+", lambda number: str(int(number[0])), text))


class ServerAddress(NamedTuple):
    """How to reach a job's notebook, or the program on its --port."""

    url: str  # with a notebook's token
    tunnel: str  # the ssh line
    warning: str = ""


class EditorAccess(NamedTuple):
    ssh_config: str  # the Host block
    minutes_left_if_unused: int
    warning: str = ""


@record
class JobRow:
    """A job, a whole array or one task, with what is known of its wait, its logs and its end."""

    id: JobId
    records: tuple[JobRecord, ...]
    focus: JobRecord  # the job, or the task that is most worth a look
    seconds_left: int | None = None
    seconds_since_end: float | None = None
    wait: Wait | None = None
    logs: tuple[str, ...] = ()  # of the focus: its output, then a separate file of errors
    diagnosis: Diagnosis = Diagnosis()  # of the focus or, while an array runs, of its first task that failed
    evidence_log: str | None = None
    concerns: tuple[Concern, ...] = ()  # of the focus
    server: ServerAddress | None = None
    editor: EditorAccess | None = None
    kept: bool = False  # it holds a GPU for `gputui shell`
    most_runs: int | None = None  # how often its script lets it be requeued
    stranded_by: str = ""  # the job whose end keeps all of it from ever starting
    may_lack_tasks: bool = False  # the controller may have forgotten some, and the accounting did not answer
    values: Mapping[str, str] | None = None  # of a sweep's task

    @property
    def name(self) -> str:
        return self.focus.name

    @property
    def state(self) -> str:
        return self.focus.state

    @property
    def phase(self) -> Phase:
        return self.focus.phase

    @property
    def log(self) -> str | None:
        return next(iter(self.logs), None)

    @property
    def is_array(self) -> bool:
        """Whether the row is a whole array, and not one of its tasks."""
        return any(job.in_array for job in self.records) and not self.id.in_array

    @property
    def unlisted_rest(self) -> JobRecord | None:
        """An array's tasks that ended while they waited, where Slurm no longer says which they were."""
        return next((job for job in self.records if not job.in_array), None) if self.is_array else None

    @property
    def unfinished_records(self) -> list[JobRecord]:
        return [job for job in self.records if job.phase != "ended"]

    @property
    def failed_records(self) -> list[JobRecord]:
        return [job for job in self.records if job.failed]

    @property
    def failed(self) -> bool:
        """Whether Slurm or the log says that the job, or one of its tasks, died."""
        return bool(self.failed_records) or self.diagnosis.cause is not None

    @property
    def all_completed(self) -> bool:
        return all(job.state == "COMPLETED" for job in self.records)

    @property
    def never_starts(self) -> bool:
        """Whether what is left of it stays in the queue until someone changes it."""
        return bool(self.stranded_by) or all(
            job.state == "PENDING" and reason_of(job.reason).outcome == "never" for job in self.unfinished_records
        )

    @property
    def last_end(self) -> float:
        """When its last task ended, or 0."""
        return max(job.ended or 0 for job in self.records)

    @property
    def counts(self) -> dict[str, int]:
        """How many of an array's tasks are in each state, the most interesting first."""
        counted: Counter[str] = Counter()
        first: dict[str, JobRecord] = {}
        for job in self.records if self.is_array else ():
            counted[job.state] += sum(map(len, job.id.task_ranges)) if "[" in job.id else "_" in job.id
            first.setdefault(job.state, job)
        return {job.state: counted[job.state] for job in sorted(first.values(), key=_dullness) if counted[job.state]}

    def is_within(self, queued_id: JobId) -> bool:
        """Whether that row of squeue's, of the same job or array, speaks for this one."""
        return self.id.task is None or _has_task(queued_id, self.id.task)

    def at(self, now: float) -> "JobRow":
        """The row with the time that is left, or that has passed since its end, at that moment."""
        job = self.focus
        if self.phase == "ended" and self.last_end:
            return replace(self, seconds_since_end=max(0, now - self.last_end))
        if job.state == "RUNNING" and job.ended is not None and job.limit_minutes is not None:
            return replace(self, seconds_left=max(0, round(job.ended - now)))
        return self


def tasks_of(jobs: Iterable[JobRecord]) -> set[int]:
    return {task for job in jobs for task in job.id.tasks}


def rows_of(records: Iterable[JobRecord]) -> list[JobRow]:
    """Groups records into rows, the newest first."""
    by_number: dict[JobId, list[JobRecord]] = {}
    for job in records:
        by_number.setdefault(job.number, []).append(job)
    return newest_first(_row(number, jobs) for number, jobs in by_number.items())


def newest_first(rows: Iterable[JobRow]) -> list[JobRow]:
    return sorted(rows, key=lambda row: (min(job.submitted or 0 for job in row.records), row.id.sort_key), reverse=True)


def queue_rows(cluster: Cluster) -> list[JobRow]:
    """The rows of the user's jobs in the cluster's queue, which is all that a snapshot has."""
    return [row.at(cluster.now) for row in rows_of(map(_record_of, cluster.my_jobs))]


def row_named(job_id: JobId, records: Sequence[JobRecord]) -> JobRow | None:
    """The row of one job, array or task. An array's number is also the raw id of its last task, and means the array."""
    if whole := [job for job in records if job.number == job_id]:
        return _row(job_id, whole)
    for job in records:
        if job_id in (job.id, job.raw_id):
            return _row(job.id, [job])
    for job in records:
        if job_id.task is not None and job.number == job_id.number and _has_task(job.id, job_id.task):
            return _task_row(job, job_id.task)
    return None


def each_task(array: JobRow) -> list[JobRow]:
    """A row for each task of an array, in their order."""
    tasks = {task: job for job in array.records for span in job.id.task_ranges for task in span}
    return [_task_row(tasks[task], task) for task in sorted(tasks)]


def _task_row(job: JobRecord, task: int) -> JobRow:
    """The row of a task, whose record may stand for several. The names of its logs are its own all the same."""
    if job.id.task is None:
        own = {"a": str(task), "b": str(task % 10)}
        job = replace(job, log_symbols=tuple((letter, own.get(letter, value)) for letter, value in job.log_symbols))
    return JobRow(JobId(f"{job.number}_{task}"), (job,), job)


def with_earlier_tasks(row: JobRow, earlier: JobRow) -> JobRow:
    """An array's row, with the tasks that were seen to end and that the controller has since forgotten."""
    listed = tasks_of(row.records)
    gone = [job for job in earlier.records if job.phase == "ended" and job.in_array and not job.id.tasks & listed]
    whole = _row(row.id, [*row.records, *gone])
    lacks_tasks = earlier.may_lack_tasks or not tasks_of(earlier.records) <= tasks_of(whole.records)
    focus = whole.focus if row.phase == "ended" else row.focus
    return replace(row, records=whole.records, focus=focus, may_lack_tasks=lacks_tasks)


def with_cancelled_tasks(row: JobRow, tasks: Set[int]) -> JobRow:
    """An array's row, with a record for tasks that were cancelled while they waited and left none."""
    rest_id = JobId(f"{row.id}_[{array_of(tasks)}]")
    rest = JobRecord(rest_id, row.id, row.name, "CANCELLED", submitted=row.focus.submitted)
    return _row(row.id, (*row.records, rest))


def as_cancelled(row: JobRow) -> JobRow:
    """The row of a waiting task that has left the queue without a record."""
    cancelled = replace(row.focus, state="CANCELLED")
    return JobRow(row.id, (cancelled,), cancelled)


def _row(job_id: JobId, records: Sequence[JobRecord]) -> JobRow:
    in_order = tuple(sorted(_each_task_once(records), key=_task_order))
    # Only the first part of a heterogeneous job has a script and a log.
    focus = min(in_order, key=_dullness) if any(job.in_array for job in records) else in_order[0]
    return JobRow(job_id, in_order, focus)


def _record_of(job: Job) -> JobRecord:
    record = JobRecord(
        job.id, job.id.number, job.name, job.state, job.partition, job.reason, gpus=job.amount("gres/gpu")
    )
    if job.pending:
        return record
    limit = round((job.end - job.start) / 60) if job.start and job.end else None
    return replace(record, nodes=job.nodes, started=job.start, ended=job.end, limit_minutes=limit)


def _each_task_once(records: Sequence[JobRecord]) -> Iterator[JobRecord]:
    """Takes the tasks that started out of the list of those that ended while they waited. sacct has some in both."""
    on_their_own = sorted(task for job in records if (task := job.id.task) is not None)
    for job in records:
        tasks = job.id.task_list if job.phase == "ended" else None
        if tasks and (fewer := tasks.id_without(on_their_own)):
            yield replace(job, id=fewer)
        else:
            yield job


def _has_task(job_id: JobId, task: int) -> bool:
    return any(task in span for span in job_id.task_ranges)


def _task_order(job: JobRecord) -> tuple[int, int]:
    return min((span.start for span in job.id.task_ranges), default=0), int(job.raw_id)


def _dullness(job: JobRecord) -> tuple[bool, ...]:
    """Sorts an array's tasks: running, then waiting, then failed, then those that ran at all."""
    return job.state != "RUNNING", job.phase == "ended", not job.failed, not job.nodes, job.state == "COMPLETED"
