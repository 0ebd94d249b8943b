"""gputui jobs: running, queued, and those that ended lately; or the tasks of one array."""

import os
import time
from datetime import datetime

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.reading import poll_cluster
from gputui.flow.jobs import JobList, job_row, list_jobs
from gputui.jobs.rows import JobRow, checked_id
from gputui.jobs.since import read_since, since_in_words
from gputui.model.errors import InputError
from gputui.report import job_rows

_LONGEST_NAME = 20


def run(args: CliArgs) -> int:
    rows, trouble, since, _ = _one_job(args) if args.arguments(1) else _all_jobs(args)
    if trouble:
        output.tell(f"gputui: {trouble}")
    ended = f"ended {since_in_words(since, time.time())}"
    if "--json" in args.flags:
        for row in rows:
            output.show_json(job_rows.json_of_row(row))
    elif rows:
        if since:
            output.tell(f"In the queue, or {ended}:")
        _show(rows)
        _tell_what_next(rows)
    elif not args.words:
        output.tell("You have no job in the queue" + ("." if trouble else f", and none {ended}."))
    return 0


def _all_jobs(args: CliArgs) -> JobList:
    try:
        since = read_since(args.value("--since"), datetime.now()) if "--since" in args.flags else None
    except InputError as error:
        raise InputError(f"--since: {error}") from None
    return list_jobs(poll_cluster(args), since)


def _one_job(args: CliArgs) -> JobList:
    from gputui.flow import tasks

    if "--since" in args.flags:
        raise InputError("give a job's id or --since, not both; a job is found however long ago it ended")
    job_id, reading = checked_id(args.words[0]), poll_cluster(args)
    row = job_row(reading, job_id)
    sweeps = tasks.sweeps_of(reading, row)
    if not row.is_array:
        return JobList([tasks.with_values(row, sweeps)])
    rows = tasks.task_rows(reading, row, sweeps, with_every_log=True)
    return JobList(rows, tasks.gaps_in(row, rows))


def _show(rows: list[JobRow]) -> None:
    names = [" ".join(job_rows.values_in_words(row).split()) or _short_name(row) for row in rows]
    id_width, name_width = max(len(row.id) for row in rows), max(map(len, names))
    state_width, indent = max(len(row.state) for row in rows), " " * (id_width + 2)
    for row, name in zip(rows, names):
        heading = f"{row.id:>{id_width}}  {name:<{name_width}}  {row.state:<{state_width}}"
        output.show(f"{heading}  {job_rows.detail_of(row)}".rstrip())
        below = [f"tasks: {job_rows.state_of(row)}"] if row.is_array else []
        below += [f"! {marks}"] if (marks := job_rows.marks_of(row)) else []
        below += map(short_path, row.logs)
        for line in (*below, *job_rows.access_lines(row)):
            output.show(f"{indent}{line}")


def _short_name(row: JobRow) -> str:
    name = " ".join(row.name.split())
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def _tell_what_next(rows: list[JobRow]) -> None:
    hints = [f"`gputui jobs {row.id}` lists its tasks." for row in rows if row.is_array][:1]
    if failed := next((row for row in rows if row.failed and row.focus.nodes and row.focus.is_batch), None):
        hints.append(f"`gputui review {failed.id}` tells why it died, and how to run it again.")
    if marked := next((row for row in rows if row.concerns), None):
        hints.append(f"`gputui review {marked.focus.id}` tells what its ! means, and what to do.")
    if hints:
        output.tell("\n".join(("", *hints)))


def short_path(path: str) -> str:
    """The path without the present folder, if it lies in that."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:
        return path
