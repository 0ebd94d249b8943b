"""Following a job, for `watch` and the screen alike: seldom asking Slurm, and often looking at its files."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputui.flow.job_logs import logs_of
from gputui.flow.jobs import NoSuchJobError, job_row
from gputui.flow.load import ClusterReading, load
from gputui.flow.reaching import server_in
from gputui.flow.waiting import WaitExplainer
from gputui.host.logs import MIB, LogTail, LogUpdate, exists
from gputui.jobs.logs.log_files import NO_LOG_FOLDER
from gputui.jobs.rows import JobRow, ServerAddress, as_cancelled, with_earlier_tasks
from gputui.model.errors import SlurmError
from gputui.model.reasons import Reason, reason_of
from gputui.report import queued_job, summary
from gputui.report.summary import Summary
from gputui.slurm.history import with_dead_dependencies
from gputui.suggest.offers import Fix

LONGEST_PAUSE = 20  # seconds between two questions to Slurm
_LOG_PAUSE = 0.5
_LOOKS_FOR_A_LATE_LOG = 10
_JUST_ENDED = 60  # seconds for which NFS may hide a new file
_MOST_TASKS_SHOWN = 50  # at an array's end, of those that ran unseen


class LogNews(NamedTuple):
    tail: LogTail
    update: LogUpdate
    is_last: bool = False  # the file is followed no further


# What a follower finds: the job as it is now, more of its log, its server, or that Slurm did not answer.
JobEvent = JobRow | LogNews | ServerAddress | SlurmError


class Follower:
    """Looks at one job, and gives what it finds as events.

    The caller keeps the time and the latest row: `follow` sleeps between looks, and the screen sets timers.
    """

    def __init__(self, last_lines: int | None = None) -> None:
        """With `last_lines`, a log is taken up so many lines before its end."""
        self._last_lines = last_lines
        self._tails: dict[str, LogTail] = {}
        self._finished_logs: set[str] = set()
        self._pause = 1

    def next_pause(self) -> int:
        """The seconds until Slurm should be asked again. They double each time, up to LONGEST_PAUSE."""
        pause, self._pause = self._pause, min(2 * self._pause, LONGEST_PAUSE)
        return pause

    def hurry(self) -> None:
        """Starts again from the shortest pause."""
        self._pause = 1

    def ask_slurm(self, reading: ClusterReading, row: JobRow, *, counts_tasks: bool) -> JobRow | SlurmError:
        """The job as it is now. Raises NoSuchJobError if it has left no trace.

        An array's earlier tasks come from the accounting with `counts_tasks`, and else from `row`.
        """
        try:
            fresh = job_row(reading, row.id, counts_tasks=counts_tasks)
        except SlurmError as error:
            return error
        if not counts_tasks and fresh.is_array and (fresh.may_lack_tasks or fresh.phase != "ended"):
            fresh = with_earlier_tasks(fresh, row)
        is_a_later_task = fresh.is_array and bool(self._finished_logs)
        if row.phase == "queued" and fresh.phase == "running" and not is_a_later_task:
            self.hurry()  # most jobs that die do so in their first seconds
        return fresh

    def read_files(self, reading: ClusterReading, row: JobRow, logs: Sequence[str]) -> list[JobEvent]:
        """What is new in these logs, and then the job's server for as long as it has one."""
        events: list[JobEvent] = [*self.read_logs(logs)]
        if server := row.server or server_in(reading, row.focus):
            events.append(server)
        return events

    def read_logs(self, paths: Sequence[str]) -> Iterator[LogNews]:
        """What is new in these logs. One that is no longer among them is read for the last time."""
        for path in [path for path in self._tails if path not in paths]:
            tail = self._tails.pop(path)
            self._finished_logs.add(path)
            yield LogNews(tail, tail.read(), is_last=True)
        for path in paths:
            if path not in self._tails:
                self._tails[path] = self._tail_of(path)
            yield LogNews(self._tails[path], self._tails[path].read())

    def read_last_logs(self, reading: ClusterReading, row: JobRow, followed_start: float | None) -> Iterator[LogNews]:
        """The rest of an ended job's logs, and those of the tasks, or of the run, that went by between two looks."""
        if row.is_array:
            yield from self.read_logs(())
            for task in row.records[:_MOST_TASKS_SHOWN]:
                yield from self.read_logs([path for path in logs_of(reading, task) if path not in self._finished_logs])
        elif not self._finished_logs or row.focus.started != followed_start:  # or it was cancelled between two runs
            yield from self.read_logs(row.logs)
        yield from self.read_logs(())

    def _tail_of(self, path: str) -> LogTail:
        if self._last_lines is None:
            return LogTail(path, lines=None, most_bytes=4 * MIB)
        return LogTail(path, lines=self._last_lines)


def follow(reading: ClusterReading, row: JobRow) -> Iterator[JobEvent]:
    """A job's events, as they happen. The last is the row of the job that has ended, or that never starts."""
    follower, chain = Follower(), _ChainWatch(reading)
    followed_start = None
    while row.phase != "ended":
        yield row
        if row.never_starts:
            return
        if row.phase == "running":
            followed_start = row.focus.started
        due = time.monotonic() + follower.next_pause()
        while time.monotonic() < due:
            yield from follower.read_files(reading, row, row.logs if row.phase == "running" else ())
            time.sleep(_LOG_PAUSE)
        try:
            reading = chain.reading_for(row)
            answer = follower.ask_slurm(reading, row, counts_tasks=False)
        except SlurmError as error:
            answer = error
        except NoSuchJobError:
            if not (row.focus.in_array and row.phase == "queued"):
                raise
            answer = as_cancelled(row)
        if isinstance(answer, JobRow):
            row = answer
        else:
            yield answer
    if _log_came_late(row):
        row = job_row(reading, row.id)  # for its cause of death
    yield from follower.read_last_logs(reading, row, followed_start)
    yield row


class _ChainWatch:
    """Reads the cluster again when Slurm gives up on a job's dependency, since the chain of ours may lead to it."""

    def __init__(self, reading: ClusterReading) -> None:
        self._reading = reading
        self._given_up: set[str] = set()

    def reading_for(self, row: JobRow) -> ClusterReading:
        if reason_of(row.focus.reason) is Reason.DEPENDENCY:
            given_up = with_dead_dependencies(self._reading.origin.cluster)
            if given_up - self._given_up:
                self._reading, self._given_up = load(self._reading.origin), given_up
        return self._reading


def _log_came_late(row: JobRow) -> bool:
    """Waits for the missing log of a job that has just ended, which NFS may take some seconds to show here."""
    is_recent = time.time() - (row.focus.ended or 0) < _JUST_ENDED
    if not is_recent or row.diagnosis.trouble is NO_LOG_FOLDER or all(map(exists, row.logs)):
        return False
    for _ in range(_LOOKS_FOR_A_LATE_LOG):
        time.sleep(_LOG_PAUSE)
        if all(map(exists, row.logs)):
            return True
    return False


class JobView(NamedTuple):
    """What the Jobs tab says of a queued job beyond its row."""

    job_id: str
    why_it_waits: Summary | None = None
    fixes: tuple[Fix, ...] = ()


def view_of(reading: ClusterReading, row: JobRow) -> JobView:
    """Why a job waits. It may take a forecast."""
    if row.phase != "queued":
        return JobView(row.id)
    cluster = reading.cluster
    alike = (job for job in cluster.my_jobs if job.pending and job.id.without_task == row.focus.number)
    if not (job := next((job for job in alike if row.is_within(job.id)), None)):
        return JobView(row.id)
    about = job.id if row.id.task is None else row.id  # a task's fix leaves the others alone
    queued = WaitExplainer(reading).explain(job, about)
    why = queued_job.summary_of(cluster, queued)
    if queued.wait:  # which the row has already
        why = why._replace(detail=summary.detail(cluster, queued.verdict, queued.wait))
    return JobView(row.id, why, tuple(queued.fixes))
