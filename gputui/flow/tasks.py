"""An array opened into its tasks, each with its values, its log and its cause of death."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from gputui.flow.job_logs import Allowance, logs_of
from gputui.flow.jobs import filled_in, unrecorded_tasks, with_waits
from gputui.flow.load import ClusterReading
from gputui.flow.submissions import choices_of, submission_of
from gputui.jobs.rows import EARLIER_TASKS_UNKNOWN, JobRow, each_task, with_cancelled_tasks
from gputui.jobs.sweep_values import sweeps_in, values_of
from gputui.model.script_options import Sweep
from gputui.slurm import history, log_names

MOST_DEATHS_READ = 1000
_MOST_OTHERS_READ = 200  # of those that run, and of those that Slurm calls COMPLETED or CANCELLED


def sweeps_of(reading: ClusterReading, row: JobRow) -> tuple[Sweep, ...]:
    """The sweeps that an array was submitted with. None where that is not certain. It may ask Slurm for the script."""
    job = row.focus
    if not (row.is_array or job.in_array) or not reading.origin.is_live:
        return ()
    if (choices := choices_of(reading, job)) and choices.script_options:
        return choices.script_options.sweeps
    submission = submission_of(reading, job, may_ask=True)
    if submission.unknown or (submission.edit and submission.edit.of_commands is not False):
        return sweeps_in(history.stored_script(job.raw_id, reading.origin.cluster))
    return sweeps_in(submission.script)


def task_rows(
    reading: ClusterReading,
    array: JobRow,
    sweeps: Sequence[Sweep],
    earlier: Sequence[JobRow] = (),
    *,
    with_every_log: bool = False,
) -> list[JobRow]:
    """A row for each task, in their order. Only so many have their logs read, and only the next to start its wait.

    A cause that one of the `earlier` rows has is not looked for again.
    """
    if reading.origin.is_live:
        missing = unrecorded_tasks(reading, array)
        array = _with_log_patterns(reading, with_cancelled_tasks(array, missing) if missing else array)
    known = {row.id: row for row in earlier if row.phase == "ended" and row.diagnosis.cause}
    rows = [with_values(row, sweeps) for row in each_task(array)]

    def first(most: int, phase: str, *, failed: bool = False) -> list[int]:
        alike = (at for at, row in enumerate(rows) if (row.phase, row.focus.failed) == (phase, failed))
        return list(islice(alike, most))

    if reading.origin.is_live:
        allowance, dead = Allowance(), first(MOST_DEATHS_READ, "ended", failed=True)
        for at in (*dead, *first(_MOST_OTHERS_READ, "running"), *first(_MOST_OTHERS_READ, "ended")):
            before = known.get(rows[at].id)
            rows[at] = before if before and before.focus == rows[at].focus else filled_in(reading, rows[at], allowance)
        if with_every_log:
            rows = [row if row.logs else replace(row, logs=logs_of(reading, row.focus)) for row in rows]
    for at in first(1, "queued"):
        (rows[at],) = with_waits(reading, [rows[at]])
    return rows


def _with_log_patterns(reading: ClusterReading, array: JobRow) -> JobRow:
    """Gives the names of the logs to the tasks for which Slurm forgot them. Each would read the script for itself."""
    forgotten = next((job for job in array.records if job.nodes and not job.log_patterns), None)
    if not forgotten or not (its_logs := logs_of(reading, forgotten)):
        return array
    request = submission_of(reading, forgotten).request
    patterns = (request.get("output") or log_names.default_pattern(in_array=True), request.get("error") or "none")
    if logs_of(reading, replace(forgotten, log_patterns=patterns)) != its_logs:
        return array
    records = (job if job.log_patterns else replace(job, log_patterns=patterns) for job in array.records)
    return replace(array, records=tuple(records))


def in_full(reading: ClusterReading, task: JobRow) -> JobRow:
    """One task with all that `task_rows` may have left out."""
    return with_waits(reading, [filled_in(reading, task) if reading.origin.is_live else task])[0]


def with_values(task: JobRow, sweeps: Sequence[Sweep]) -> JobRow:
    return replace(task, values=values_of(sweeps, task.id.task)) if sweeps and task.id.task is not None else task


def gaps_in(array: JobRow, tasks: Sequence[JobRow]) -> str:
    """What the list of an array's tasks lacks, if anything."""
    gaps = [EARLIER_TASKS_UNKNOWN] if array.may_lack_tasks else []
    if array.unlisted_rest and len(tasks) == sum(array.counts.values()):
        gaps.append("the other tasks ended while they waited, and Slurm no longer says which they were")
    if len(array.failed_records) > MOST_DEATHS_READ:
        gaps.append(f"only the first {MOST_DEATHS_READ:,} failed tasks are listed with their causes")
    return "; ".join(gaps)
