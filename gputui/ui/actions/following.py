"""Keeps the list of the user's jobs fresh, and follows the chosen one."""

import asyncio
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from textual.timer import Timer

from gputui.flow import tasks
from gputui.flow.follow import LONGEST_PAUSE, Follower, JobEvent, LogNews, view_of
from gputui.flow.jobs import JobList, job_row, list_jobs
from gputui.flow.load import ClusterReading
from gputui.flow.waiting import my_jobs
from gputui.host import submitted
from gputui.host.logs import LogTail
from gputui.jobs.rows import JobRow, ServerAddress, each_task, newest_first
from gputui.jobs.since import DAY
from gputui.model.errors import InputError, SlurmError
from gputui.model.format import capitalised
from gputui.model.job import JobId
from gputui.model.script_options import Sweep
from gputui.report.job_rows import detail_of, marks_of
from gputui.ui.actions.background import Refresher
from gputui.ui.actions.metering import Metering
from gputui.ui.form.opening import Notice, last_left
from gputui.ui.runtime import off_thread
from gputui.ui.state import WIDE, OpenArray, ScreenState, Store, shown_log

_LOG_SECONDS = 1
_LOG_LINES = 300
_YOUNG = 60  # seconds after its submission or start for which a job from this screen is looked at often
_FURTHEST_BACK = 14 * DAY  # for a user who has not looked for longer


class Following:
    def __init__(self, store: Store, refresher: Refresher) -> None:
        self._store, self._refresher = store, refresher
        looked, now = _last_look(self._reading), time.time()
        self._since = looked or now  # a failure after that is news
        is_long_ago = looked and looked < now - DAY and self._reading.origin.is_live
        self._further_back = max(self._since, now - _FURTHEST_BACK) if is_long_ago else None  # until that is listed
        self._sweeps: dict[str, tuple[Sweep, ...]] = {}  # of the arrays that were opened
        self._wanted = JobId()  # the job to choose once it has a row
        self._list_trouble = ""
        self._follower = Follower(_LOG_LINES)  # of the chosen job
        self._shown_tail: LogTail | None = None
        self._whole_lines: list[str] = []  # of that log
        self._view_turn, self._tasks_turn = threading.Lock(), threading.Lock()
        self._timer: Timer | None = None
        self._is_reading_files = False
        store.listeners += [self._changed, Metering(store, self.relist).changed]

    @property
    def _reading(self) -> ClusterReading:
        return self._store.state.draft.reading

    @property
    def _rows(self) -> Sequence[JobRow]:
        return self._store.state.jobs.rows or ()

    def begin(self, job_id: str | None) -> None:
        """`job_id` is the job to open on, or empty for the newest. With None the screen opens on another tab."""
        self._store.app.set_interval(_LOG_SECONDS, self._look_at_files)
        if job_id is None and self._store.state.tab != "jobs":
            self._store.start(self._list_if_any, "jobs")
        else:
            self._wanted = JobId(job_id or self._wanted)
            self._store.update_jobs(chosen_id=self._wanted)
            self.relist()

    def follow(self, job_id: str) -> None:
        """Turns to a job that was just submitted."""
        self._wanted = JobId(job_id)
        self._refresher.read_again(after=0)
        self._store.update(tab="jobs", page="form", filters={})
        self._store.update_jobs(is_enlarged=False, array=None)
        self._turn_to(job_id)
        self.relist()

    def choose(self, job_id: str) -> None:
        if job_id != self._store.state.jobs.chosen_id:
            self._turn_to(job_id)
        self._look_at_files()
        self._store.start(self._view, "view")
        self._follower.hurry()
        self._ask_later()

    def relist(self) -> None:
        self._store.start(self._list, "jobs")

    async def list_now(self) -> None:
        """Lists the jobs and waits for that, so that no news of them comes after what the caller has to tell."""
        self._store.app.workers.cancel_group(self._store.app, "jobs")
        await self._list()

    async def read_afresh(self) -> str:
        """Reads the cluster for a verdict that the user is about to confirm. Returns any trouble."""
        return await self._refresher.read_afresh()

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        if state.draft.reading is not before.draft.reading:
            queue_moved = _states(state.draft.reading) != _states(before.draft.reading)
            if queue_moved or state.tab == "jobs":
                self.relist()
        if before.tab != "jobs" and state.tab == "jobs":
            self.relist()
            self._refresher.read_again(after=20)
        if before.tab == "jobs" and state.tab != "jobs":
            self._store.update_jobs(unseen_failures=frozenset())
            if _is_outdated(state):
                self._refresher.read_again(after=0)

    # The list

    async def _list_if_any(self) -> None:
        """Lists the jobs only for a user who has submitted something lately, to spare Slurm."""
        reading = self._reading
        if not reading.origin.is_live and not reading.cluster.my_jobs:
            return
        await asyncio.sleep(0.3)
        name, since = reading.cluster.config.name, (self._further_back or time.time()) - DAY
        if not reading.origin.is_live or await off_thread(lambda: bool(submitted.latest(name, since))):
            await self._list()

    async def _list(self) -> None:
        reading, further_back = self._reading, self._further_back

        def read() -> JobList:
            if not reading.origin.is_live:
                my_jobs(reading)  # a snapshot without a queue says so
            listed = list_jobs(reading, further_back)
            if reading.origin.is_live and listed.is_whole and self._store.state.tab == "jobs":
                submitted.note_look(reading.cluster.config.name)
            return listed

        try:
            listed = await off_thread(read)
        except (SlurmError, InputError) as error:
            self._store.update_jobs(trouble=str(error), is_stale=reading.origin.is_live)
            return
        wanted, rows, self._list_trouble = self._wanted, self._with_older(listed), listed.trouble
        if not wanted or any(row.id == wanted for row in rows):
            self._show_rows(rows)
        elif reading.origin.is_live:
            self._show_rows([*(row for row in self._rows if row.id == wanted), *rows])
            await self._add_wanted(wanted)
        else:
            self._show_rows(rows)
            self._wanted = JobId()
            self._store.tell(f"This saved queue has no job {wanted}.", urgent=True)
        ids = [row.id for row in self._store.state.jobs.listed]
        candidates = (self._store.state.jobs.chosen_id, self._wanted, wanted.without_task, *ids)
        self.choose(next((job_id for job_id in candidates if job_id in ids), ""))

    def _with_older(self, listed: JobList) -> list[JobRow]:
        """Keeps the rows from before the last day, so that the accounting is asked for those only once."""
        if listed.since and listed.is_whole:
            self._further_back = None
            self._store.update_jobs(since=listed.since)
        elif self._store.state.jobs.since:
            ids, before = {row.id for row in listed.rows}, time.time() - DAY / 2
            older = (row for row in self._rows if row.phase == "ended" and row.last_end < before and row.id not in ids)
            return newest_first([*listed.rows, *older])
        return listed.rows

    async def _add_wanted(self, wanted: JobId) -> None:
        """Adds a row for one task, or for a job that ended long ago. Whatever has become of it, the list stands."""
        reading = self._reading
        try:
            row = await off_thread(lambda: job_row(reading, wanted))
        except (SlurmError, InputError) as error:
            others = [row for row in self._rows if row.id != wanted]
            was_listed = len(others) < len(self._rows)
            if isinstance(error, SlurmError) or (wanted in self._store.state.submitted and not was_listed):
                self._store.update_jobs(trouble=f"Job {wanted}: {error}")  # it may yet turn up
                return
            self._wanted = JobId()
            self._show_rows(others)
            news = f"Job {wanted} has left the queue." if was_listed else f"{capitalised(str(error))}."
            self._store.tell(news, urgent=not was_listed)
        else:
            self._wanted = row.id
            self._show_rows([row, *(other for other in self._rows if other.id != row.id)])

    def _show_rows(self, rows: Sequence[JobRow]) -> None:
        """Replaces the list, counts the new failures, and announces what has happened to the newest job with news."""
        state = self._store.state
        before = {row.id: row for row in self._rows}
        failures, news = set(state.jobs.unseen_failures), None
        for row in reversed(rows):
            earlier = before.get(row.id)
            if row.failed and (not earlier.failed if earlier else row.last_end > self._since):
                failures.add(row.id)
            if earlier or row.id in state.submitted:
                news = _news(earlier, row) or news
        self._store.update_jobs(
            rows=tuple(rows), trouble=self._list_trouble, is_stale=False, unseen_failures=frozenset(failures)
        )
        if state.jobs.array:
            self._store.start(self._read_tasks, "tasks")
        if news:
            self._store.app.bell()
            self._store.update(notice=news)
            if state.tab != "jobs" and _is_outdated(self._store.state):
                self._refresher.read_again()

    # An array's tasks

    def open_array(self) -> None:
        """Lists the tasks at once, as Slurm has them. Their values and causes follow."""
        array = self._store.state.jobs.chosen
        if not array or not array.is_array:
            raise InputError("Only an array has tasks.")
        if not (rows := each_task(array)):
            raise InputError(f"Slurm no longer says which tasks job {array.id} had.")
        shown = next(iter(array.failed_records), array.focus) if array.phase == "ended" else array.focus
        first = next((row for row in rows if row.focus.id == shown.id), rows[0])
        self._list_instead(OpenArray(array.id, tuple(rows)), first.id)
        self._store.start(self._read_tasks, "tasks")

    def close_array(self) -> None:
        if array := self._store.state.jobs.array:
            self._list_instead(None, array.id if self._store.state.jobs.followed else "")

    def _list_instead(self, array: OpenArray | None, job_id: str) -> None:
        state = self._store.state
        filters = dict(state.filters)
        filters.pop("jobs", None)
        self._store.update(filters=filters, notice=Notice(), jobs=state.jobs._replace(array=array, is_enlarged=False))
        self.choose(job_id)

    async def _read_tasks(self) -> None:
        reading, jobs = self._reading, self._store.state.jobs
        if not jobs.array or not (array := jobs.followed):
            self.close_array()
            return

        def read() -> OpenArray:
            if array.id not in self._sweeps:
                self._sweeps[array.id] = tasks.sweeps_of(reading, array)
            rows = tasks.task_rows(reading, array, self._sweeps[array.id], jobs.listed)
            return OpenArray(array.id, tuple(rows), capitalised(tasks.gaps_in(array, rows)))

        opened = await off_thread(read, self._tasks_turn)
        if (now := self._store.state.jobs.array) and now.id == array.id:
            self._store.update_jobs(array=opened)
            if self._store.state.jobs.chosen:
                self._store.start(self._view, "view")
            elif opened.tasks:
                self.choose(opened.tasks[0].id)

    def _show_task(self, task: JobRow) -> None:
        if array := self._store.state.jobs.array:
            rows = tuple(replace(task, values=row.values) if row.id == task.id else row for row in array.tasks)
            self._store.update_jobs(array=array._replace(tasks=rows))

    # The chosen job

    def _turn_to(self, job_id: str) -> None:
        self._follower = Follower(_LOG_LINES)
        self._store.update_jobs(chosen_id=job_id, log=(), view=None, fix_at=0)

    def _take(self, job_id: JobId, event: JobEvent) -> None:
        """Shows what the follower has found of that job."""
        if isinstance(event, JobRow):
            self._show_rows([event if row.id == job_id else row for row in self._rows])
            self._store.start(self._view, "view")
        elif isinstance(event, LogNews):
            self._show_log(event)
        elif isinstance(event, ServerAddress):
            if any(row.id == job_id and not row.server for row in self._rows):
                self._show_rows([replace(row, server=event) if row.id == job_id else row for row in self._rows])
        else:
            self._store.update_jobs(trouble=str(event))

    def _show_log(self, news: LogNews) -> None:
        if news.is_last:  # another log takes its place
            return
        goes_on = news.tail is self._shown_tail and not news.update.restarted
        self._shown_tail = news.tail
        self._whole_lines = [*(self._whole_lines if goes_on else ()), *news.update.lines][-_LOG_LINES:]
        log = (*self._whole_lines, *filter(None, [news.update.partial]))
        if log != self._store.state.jobs.log:
            self._store.update_jobs(log=log)

    def _ask_later(self) -> None:
        if self._timer:
            self._timer.stop()
        state = self._store.state
        row = state.jobs.followed
        if row and row.phase != "ended" and self._reading.origin.is_live:
            age = time.time() - (row.focus.started or row.focus.submitted or 0)
            pause = self._follower.next_pause() if row.id in state.submitted and age < _YOUNG else LONGEST_PAUSE
            self._timer = self._store.app.set_timer(pause, lambda: self._store.start(self._ask_slurm, "job"))

    async def _ask_slurm(self) -> None:
        """Asks for the chosen job if it was submitted from this screen, or the user is looking at it."""
        state, reading, follower = self._store.state, self._reading, self._follower
        row = state.jobs.followed
        if row and (row.id in state.submitted or (state.tab == "jobs" and not self._store.is_idle)):
            try:
                self._take(row.id, await off_thread(lambda: follower.ask_slurm(reading, row, counts_tasks=True)))
            except InputError:  # it is no more
                self.relist()
        self._ask_later()

    def _look_at_files(self) -> None:
        state = self._store.state
        row = state.jobs.chosen
        is_in_view = state.tab == "jobs" or (state.tab == "new" and self._store.app.size.width >= WIDE)
        if row and row.log and row.phase != "queued" and is_in_view and not self._is_reading_files:
            self._is_reading_files = True
            self._store.start(lambda: self._read_files(row))

    async def _read_files(self, row: JobRow) -> None:
        reading, follower = self._reading, self._follower
        try:
            events = await off_thread(lambda: follower.read_files(reading, row, [shown_log(row)]))
        finally:
            self._is_reading_files = False
        if follower is not self._follower or row.id != self._store.state.jobs.chosen_id:
            self._look_at_files()  # of the job that was chosen meanwhile
            return
        for event in events:
            self._take(row.id, event)

    async def _view(self) -> None:
        reading, row = self._reading, self._store.state.jobs.chosen
        if row and self._store.state.tab == "jobs":
            await asyncio.sleep(0.1)  # the arrows may be passing through
            if self._store.state.jobs.array:
                self._show_task(await off_thread(lambda: tasks.in_full(reading, row), self._view_turn))
                self._look_at_files()
            self._store.update_jobs(view=await off_thread(lambda: view_of(reading, row), self._view_turn))


def _last_look(reading: ClusterReading) -> float | None:
    """When the user last saw the list of their jobs or, failing that, the screen."""
    return (submitted.last_look(reading.cluster.config.name) if reading.origin.is_live else None) or last_left(reading)


def _is_outdated(state: ScreenState) -> bool:
    """Whether a job of the user's has started or ended since the cluster was read, which makes its verdicts wrong."""
    jobs, rows = state.draft.reading.cluster.my_jobs, state.jobs.rows
    if any(job.pending and job.id.without_task in state.submitted for job in jobs):
        return True
    was_running = {job.id.number for job in jobs if job.is_running}
    return rows is not None and was_running != {row.focus.number for row in rows if row.state == "RUNNING"}


def _states(reading: ClusterReading) -> set[tuple[str, str]]:
    return {(job.id, job.state) for job in reading.cluster.my_jobs}


def _news(earlier: JobRow | None, row: JobRow) -> Notice | None:
    """What has happened to a job since it was last seen, if that deserves the bell."""
    job, phase = f"Job {row.id} ({row.name})", earlier.phase if earlier else "queued"
    if row.failed and not (earlier and earlier.failed):
        what = f"A task of job {row.id} ({row.name})" if row.is_array else job
        return Notice(f"{what} died: {row.diagnosis.headline or row.state.lower()}.", True)
    if row.server and not (earlier and earlier.server):
        return Notice(f"The {'notebook' if 'token=' in row.server.url else 'server'} of job {row.id} is ready.")
    if earlier and phase == "queued" and row.phase == "running":
        return Notice(f"{job} has started: {detail_of(row)}.")
    if phase != "ended" and row.state == "COMPLETED":
        return Notice(f"{job} is done: {marks_of(row)}." if row.concerns else f"{job} is done.")
    if earlier and row.phase == "running" and row.concerns and not earlier.concerns:
        return Notice(f"{job}: {marks_of(row)}.")
    return None
