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
from gputui.slurm import history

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
    reading: ClusterReading, array: JobRow, sweeps: Sequence[Sweep], *, with_every_log: bool = False
) -> list[JobRow]:
    """A row for each task, in their order. Only so many have their logs read, and only the next to start its wait."""
    if reading.origin.is_live and (missing := unrecorded_tasks(reading, array)):
        array = with_cancelled_tasks(array, missing)
    rows = [with_values(row, sweeps) for row in each_task(array)]

    def first(most: int, phase: str, *, failed: bool = False) -> list[int]:
        alike = (at for at, row in enumerate(rows) if (row.phase, row.focus.failed) == (phase, failed))
        return list(islice(alike, most))

    if reading.origin.is_live:
        allowance, dead = Allowance(), first(MOST_DEATHS_READ, "ended", failed=True)
        for at in (*dead, *first(_MOST_OTHERS_READ, "running"), *first(_MOST_OTHERS_READ, "ended")):
            rows[at] = filled_in(reading, rows[at], allowance)
        if with_every_log:
            rows = [row if row.logs else replace(row, logs=logs_of(reading, row.focus)) for row in rows]
    for at in first(1, "queued"):
        (rows[at],) = with_waits(reading, [rows[at]])
    return rows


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
