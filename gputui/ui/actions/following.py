"""Keeping the user's jobs fresh: seldom asking Slurm, and often looking at the chosen job's log."""

import asyncio
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from textual.timer import Timer

from gputui.flow import following
from gputui.flow.job_list import JobList, job_row, list_jobs
from gputui.flow.job_view import view_of
from gputui.flow.jobs import my_jobs
from gputui.flow.load import ClusterReading
from gputui.host import submitted
from gputui.host.logs import LogTail
from gputui.host.notebooks import notebook_of
from gputui.jobs.rows import JobRow, NotebookAddress
from gputui.model.errors import InputError, SlurmError
from gputui.model.format import capitalised
from gputui.report.job_rows import detail_of, headline_of
from gputui.ui.actions.reading import Reading
from gputui.ui.form.opening import Notice, last_left
from gputui.ui.state import WIDE, ScreenState, shown_log
from gputui.ui.store import Store
from gputui.ui.workers import off_thread

_LOG_SECONDS = 1
_LOG_LINES = 300
_DAY = 86400


class Following:
    def __init__(self, store: Store, reading: Reading) -> None:
        self._store, self._cluster = store, reading
        self._since = last_left(self._reading) or time.time()  # a failure after that is news
        self._wanted = ""  # the job to choose once it has a row
        self._problems = ""  # of the last listing
        self._tail: LogTail | None = None
        self._lines: list[str] = []
        self._view_turn = threading.Lock()
        self._timer: Timer | None = None
        self._is_reading_log = False
        store.listeners.append(self._changed)

    @property
    def _reading(self) -> ClusterReading:
        return self._store.state.draft.reading

    @property
    def _rows(self) -> Sequence[JobRow]:
        return self._store.state.jobs.rows or ()

    def begin(self, job_id: str | None) -> None:
        self._store.app.set_interval(_LOG_SECONDS, self._look_at_log)
        if job_id is None and self._store.state.tab != "jobs":
            self._store.start(self._list_if_any, "jobs")
        else:
            self._wanted = job_id or self._wanted
            self._store.update_jobs(chosen_id=self._wanted)
            self.relist()

    async def _list_if_any(self) -> None:
        """Slurm is asked only on behalf of a user who has submitted something lately."""
        reading = self._reading
        if not reading.origin.is_live and not reading.cluster.my_jobs:
            return
        await asyncio.sleep(0.3)
        name = reading.cluster.config.name
        if not reading.origin.is_live or await off_thread(lambda: bool(submitted.latest(name, time.time() - _DAY))):
            await self._list()

    def follow(self, job_id: str) -> None:
        """A job that was just submitted."""
        self._wanted = job_id
        self._cluster.again(after=0)
        self._store.update(tab="jobs", page="form", filters={})
        self._store.update_jobs(is_enlarged=False, chosen_id=job_id, log=(), view=None)
        self.relist()

    async def read_afresh(self) -> str:
        """For a verdict that the user is about to confirm. Gives any trouble."""
        return await self._cluster.afresh()

    def relist(self) -> None:
        self._store.start(self._list, "jobs")

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        if state.draft.reading is not before.draft.reading:
            queue_moved = _states(state.draft.reading) != _states(before.draft.reading)
            if queue_moved or state.tab == "jobs":
                self.relist()
        if before.tab != "jobs" and state.tab == "jobs":
            self.relist()
            self._cluster.again(after=20)
        if before.tab == "jobs" and state.tab != "jobs":
            self._store.update_jobs(unseen_failures=frozenset())
            if _is_outdated(state):
                self._cluster.again(after=0)

    async def _list(self) -> None:
        reading = self._reading

        def read() -> JobList:
            if not reading.origin.is_live:
                my_jobs(reading)  # a snapshot without a queue says so
            return list_jobs(reading)

        try:
            rows, problems = await off_thread(read)
        except (SlurmError, InputError) as error:
            self._store.update_jobs(trouble=str(error), is_stale=reading.origin.is_live)
            return
        self._problems, wanted = " ".join(map(str, problems)), self._wanted
        if wanted and reading.origin.is_live and all(row.id != wanted for row in rows):
            self._take([*(row for row in self._rows if row.id == wanted), *rows])
            await self._add_wanted(wanted)
        else:
            self._take(rows)
        ids = [row.id for row in self._rows]
        if wanted and wanted not in ids and not reading.origin.is_live:
            self._wanted = ""
            self._store.tell(f"This saved queue has no job {wanted}.", urgent=True)
        candidates = (self._store.state.jobs.chosen_id, self._wanted, wanted.partition("_")[0], *ids)
        self.choose(next((job_id for job_id in candidates if job_id in ids), ""))

    async def _add_wanted(self, wanted: str) -> None:
        """One task, or a job that ended long ago. Whatever has become of it, the list stands."""
        try:
            row = await off_thread(partial(job_row, self._reading, wanted))
        except (SlurmError, InputError) as error:
            others = [row for row in self._rows if row.id != wanted]
            was_listed = len(others) < len(self._rows)
            if isinstance(error, SlurmError) or (wanted in self._store.state.submitted and not was_listed):
                self._store.update_jobs(trouble=f"Job {wanted}: {error}")  # it may yet turn up
                return
            self._wanted = ""
            self._take(others)
            news = f"Job {wanted} has left the queue." if was_listed else f"{capitalised(str(error))}."
            self._store.tell(news, urgent=not was_listed)
        else:
            self._wanted = row.id
            self._take([row, *(other for other in self._rows if other.id != row.id)])

    def _take(self, rows: Sequence[JobRow]) -> None:
        state = self._store.state
        before = {row.id: row for row in state.jobs.rows or ()}
        failures, news = set(state.jobs.unseen_failures), Notice()
        for row in reversed(rows):
            earlier = before.get(row.id)
            is_fresh = not earlier and max(record.ended or 0 for record in row.records) > self._since
            if row.failed and (is_fresh or (earlier and not earlier.failed)):
                failures.add(row.id)
            if earlier or row.id in state.submitted:
                news = _news(earlier, row) or news
        self._store.update_jobs(
            rows=tuple(rows), trouble=self._problems, is_stale=False, unseen_failures=frozenset(failures)
        )
        if news.text:
            self._store.app.bell()
            self._store.update(notice=news)
            if state.tab != "jobs" and _is_outdated(self._store.state):
                self._cluster.again()

    def choose(self, job_id: str) -> None:
        if job_id != self._store.state.jobs.chosen_id:
            self._store.update_jobs(chosen_id=job_id, log=(), view=None)
            self._tail = None
        self._look_at_log()
        self._store.start(self._view, "view")
        self._look_again_after(following.pauses())

    def _look_again_after(self, pauses: Iterator[float]) -> None:
        if self._timer:
            self._timer.stop()
        row = self._store.state.jobs.chosen
        if row and row.phase != "ended" and self._reading.origin.is_live:
            is_young = (
                row.id in self._store.state.submitted
                and time.time() - (row.focus.started or row.focus.submitted or 0) < 60
            )
            pause = next(pauses) if is_young else following.LONGEST_PAUSE
            self._timer = self._store.app.set_timer(pause, lambda: self._store.start(lambda: self._look(pauses), "job"))

    async def _look(self, pauses: Iterator[float]) -> None:
        """At the chosen job, while it is in view or ours."""
        state, reading = self._store.state, self._reading
        row = state.jobs.chosen
        if row and (row.id in state.submitted or (state.tab == "jobs" and not self._store.is_idle)):
            try:
                fresh = await off_thread(lambda: job_row(reading, row.id))
            except InputError:  # it is no more
                self.relist()
            except SlurmError as error:
                self._store.update_jobs(trouble=str(error))
            else:
                self._take([fresh if other.id == row.id else other for other in self._rows])
                self._store.start(self._view, "view")
                if (row.phase, fresh.phase) == ("queued", "running"):
                    pauses = following.pauses()  # most jobs that die do so in their first seconds
        self._look_again_after(pauses)

    async def _view(self) -> None:
        reading, row = self._reading, self._store.state.jobs.chosen
        if row and self._store.state.tab == "jobs":
            await asyncio.sleep(0.1)  # the arrows may be passing through
            self._store.update_jobs(view=await off_thread(lambda: view_of(reading, row), self._view_turn))

    def _look_at_log(self) -> None:
        state = self._store.state
        row = state.jobs.chosen
        is_in_view = state.tab == "jobs" or (state.tab == "new" and self._store.app.size.width >= WIDE)
        if row and row.log and row.phase != "queued" and is_in_view and not self._is_reading_log:
            self._is_reading_log = True
            self._store.start(lambda: self._read_log(row))

    async def _read_log(self, row: JobRow) -> None:
        path, cluster = shown_log(row), self._reading.cluster
        if not self._tail or self._tail.path != path:
            self._tail, self._lines = LogTail(path, lines=_LOG_LINES), []
        tail, notebook = self._tail, None
        try:
            update = await off_thread(tail.read)
            if row.state == "RUNNING" and not row.notebook:
                notebook = await off_thread(
                    lambda: notebook_of(cluster.config.name, row.focus.raw_id, cluster.site.login_host)
                )
        finally:
            self._is_reading_log = False
        if tail is not self._tail:
            self._look_at_log()
            return
        self._lines = [*([] if update.restarted else self._lines), *update.lines][-_LOG_LINES:]
        log, jobs = (*self._lines, *filter(None, [update.partial])), self._store.state.jobs
        if log != jobs.log:
            self._store.update_jobs(log=log)
        if notebook:
            address = NotebookAddress(*notebook)
            self._take([replace(other, notebook=address) if other.id == row.id else other for other in jobs.rows or ()])


def _is_outdated(state: ScreenState) -> bool:
    """A job of the user's has started or ended since the cluster was read, so the next verdict would be wrong."""
    jobs, rows = state.draft.reading.cluster.my_jobs, state.jobs.rows
    was_running = {job.id.partition("_")[0].partition("+")[0] for job in jobs if job.state == "RUNNING"}
    is_awaited = any(job.pending and job.id.partition("_")[0] in state.submitted for job in jobs)
    return is_awaited or (
        rows is not None and was_running != {row.focus.number for row in rows if row.state == "RUNNING"}
    )


def _states(reading: ClusterReading) -> set[tuple[str, str]]:
    return {(job.id, job.state) for job in reading.cluster.my_jobs}


def _news(earlier: JobRow | None, row: JobRow) -> Notice | None:
    job, phase = f"Job {row.id} ({row.name})", earlier.phase if earlier else "queued"
    if row.failed and not (earlier and earlier.failed):
        what = f"A task of job {row.id} ({row.name})" if row.is_array else job
        return Notice(f"{what} died: {headline_of(row.diagnosis) or row.state.lower()}.", True)
    if row.notebook and not (earlier and earlier.notebook):
        return Notice(f"The notebook of job {row.id} is ready.")
    if earlier and phase == "queued" and row.phase == "running":
        return Notice(f"{job} has started: {detail_of(row)}.")
    if phase != "ended" and row.state == "COMPLETED":
        return Notice(f"{job} is done.")
    return None
