"""gputui watch: a job's wait, its log as it grows, and how it ends. Off the screen, only the log goes to stdout."""

import gc
import os
import sys
import time

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.jobs import short_path
from gputui.cli.reading import load_cluster
from gputui.flow.follow import JobEvent, LogNews, follow
from gputui.flow.jobs import job_row, latest_to_watch
from gputui.jobs.logs.troubles.slurm import CANCELLED
from gputui.jobs.rows import EARLIER_TASKS_UNKNOWN, JobRow, ServerAddress, checked_id
from gputui.model import format
from gputui.model.errors import SlurmError
from gputui.report import job_rows

_BAR_PAUSE = 15  # seconds between two showings of a progress bar


def run(args: CliArgs) -> int:
    named = args.arguments(1)
    job_id = checked_id(named[0]) if named else None
    if all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM", "dumb") != "dumb":
        from gputui.cli.screen import open_jobs

        return open_jobs(args, job_id)
    reading = load_cluster(args)
    row = job_row(reading, job_id) if job_id else latest_to_watch(reading)
    gc.enable()
    printer = _Printer()
    try:
        for event in follow(reading, row):
            row = event if isinstance(event, JobRow) else row
            printer.take(event)
            sys.stdout.flush()
    except KeyboardInterrupt:
        output.tell(f"\nJob {row.id} goes on; `scancel {row.id}` would end it.")
        raise
    if row.phase != "ended":
        output.tell(f"It never starts as it is, and stays in the queue; `gputui why {row.id}` tells what to do.")
    if not row.all_completed:
        return 1
    if row.may_lack_tasks:
        raise SlurmError(EARLIER_TASKS_UNKNOWN)
    return 0


class _Printer:
    """Prints a job's events, but nothing that it has told already."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._stage: tuple[str, ...] = ()
        self._shown_path = ""
        self._bar, self._bar_due = "", 0.0

    def take(self, event: JobEvent) -> None:
        if isinstance(event, JobRow):
            self._job(event)
        elif isinstance(event, LogNews):
            self._log(event)
        elif isinstance(event, ServerAddress):
            self._once("\n".join(job_rows.server_lines(event)))  # stdout may be a file that others can read
        else:
            self._once(f"gputui: {event}; trying again")

    def _once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            output.tell(text)

    def _job(self, row: JobRow) -> None:
        job = row.focus
        if row.phase == "ended":
            self._ending(row)
            return
        stage = (job.state, job.reason if row.phase == "queued" and not row.wait else "", str(job.restarts))
        if stage != self._stage and job.state != "COMPLETING":
            self._stage = stage
            output.tell(f"Job {row.id} ({row.name}) is {job.state.lower()}: {job_rows.detail_of(row)}.")
        for concern in row.concerns:
            if concern.mark not in self._told:  # its figures move on
                self._told.add(concern.mark)
                output.tell(f"{format.capitalised(concern.message)}.")
        if row.editor:
            self._once("\n".join(job_rows.access_lines(row)))
        if row.phase == "running" and not row.logs:
            self._once("It has no log to follow. `gputui shell` opens a shell in it.")

    def _ending(self, row: JobRow) -> None:
        job = row.focus
        took = f" after {format.span(job.ended - job.started)}" if job.started and job.ended else ""
        how = f": {job_rows.state_of(row)}" if row.is_array else f" as {job_rows.end_of(job)}{took}"
        output.tell(f"Job {row.id} ({row.name}) ended{how}.")
        if row.diagnosis.trouble is not CANCELLED:
            for line in job_rows.death_lines(row.diagnosis, row.evidence_log and short_path(row.evidence_log)):
                output.tell(line)
        for concern in row.concerns:
            output.tell(f"{format.capitalised(concern.message)}.")
        if row.failed and job.nodes:
            output.tell(f"`gputui review {row.id}` tells how to run it again.")

    def _log(self, news: LogNews) -> None:
        tail, update = news.tail, news.update
        path = short_path(tail.path)
        if tail.trouble:
            self._once(f"gputui: cannot read {path}: {tail.trouble}")
        elif not tail.exists and news.is_last:
            self._once(f"There is no {path}.")
        lines = list(update.lines)
        bar_is_due = tail.is_redrawing and update.partial != self._bar and time.monotonic() >= self._bar_due
        if update.partial and (news.is_last or bar_is_due):
            lines.append(update.partial)
            self._bar, self._bar_due = update.partial, time.monotonic() + _BAR_PAUSE
        if lines and tail.path != self._shown_path:
            self._shown_path = tail.path
            output.tell(f"==> {path} <==")
        if update.restarted:
            output.tell(f"[{path} starts afresh]")
        if update.skipped:
            output.tell(f"[{format.size(max(1, update.skipped / 2**20))} of {path} skipped]")
        if lines:
            output.show("\n".join(lines))
