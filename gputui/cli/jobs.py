"""gputui jobs: running, queued, and those that ended in the last day."""

import os

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.reading import load_cluster
from gputui.flow.jobs import list_jobs
from gputui.jobs.rows import JobRow
from gputui.report import job_rows

_LONGEST_NAME = 20


def run(args: CliArgs) -> int:
    args.arguments(0)
    rows, trouble = list_jobs(load_cluster(args))
    if trouble:
        output.tell(f"gputui: {trouble}")
    if "--json" in args.flags:
        for row in rows:
            output.show_json(job_rows.json_of_row(row))
    elif rows:
        _show(rows)
    else:
        output.tell("You have no job in the queue" + ("." if trouble else ", and none ended in the last day."))
    return 0


def _show(rows: list[JobRow]) -> None:
    names = [" ".join(row.name.split()) for row in rows]
    names = [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..." for name in names]
    id_width, name_width = max(len(row.id) for row in rows), max(map(len, names))
    state_width, indent = max(len(row.state) for row in rows), " " * (id_width + 2)
    for row, name in zip(rows, names):
        heading = f"{row.id:>{id_width}}  {name:<{name_width}}  {row.state:<{state_width}}"
        output.show(f"{heading}  {job_rows.detail_of(row)}".rstrip())
        below = [f"tasks: {job_rows.state_of(row)}"] if row.is_array else []
        below += map(short_path, row.logs)
        for line in (*below, *job_rows.access_lines(row)):
            output.show(f"{indent}{line}")
    if failed := next((row for row in rows if row.failed and row.focus.nodes and row.focus.is_batch), None):
        output.tell(f"\n`gputui review {failed.id}` tells why it died, and how to run it again.")


def short_path(path: str) -> str:
    """The path without the present folder, if it lies in that."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:
        return path
