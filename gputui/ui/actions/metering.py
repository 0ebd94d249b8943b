"""Runs the meters of the job that is on view, and ends them when it no longer is."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from gputui.flow.concerns import concerns_in
from gputui.flow.meters import MeterReading, Meters, can_meter
from gputui.jobs.rows import JobRow
from gputui.model.usage import Concern
from gputui.ui.runtime import off_thread
from gputui.ui.state import ScreenState, Store, job_in_view

_SETTLING = 0.6  # seconds, since the arrows may be passing through


class Metering:
    def __init__(self, store: Store, relist: Callable[[], None]) -> None:
        self._store, self._relist = store, relist
        self._run: tuple[str, float | None] | None = None  # the raw id and the start of the job that is measured

    def changed(self, _: ScreenState, state: ScreenState) -> None:
        row = job_in_view(state) if state.tab == "jobs" else None
        run = (row.focus.raw_id, row.focus.started) if row and can_meter(state.draft.reading, row.focus) else None
        if run != self._run:
            self._run = run
            self._store.start(lambda: self._measure(row if run else None), "meters")
            self._store.update_jobs(meters=MeterReading() if run else None)

    async def _measure(self, row: JobRow | None) -> None:
        if not row:
            return
        await asyncio.sleep(_SETTLING)
        reading, run, loop = self._store.state.draft.reading, self._run, asyncio.get_running_loop()
        meters = Meters(reading, row.focus)

        def show(latest: MeterReading, concerns: tuple[Concern, ...]) -> None:
            if run == self._run:
                self._show(row.focus.raw_id, latest, concerns)

        def measure() -> None:
            for latest in meters.with_history():
                if not loop.is_closed():
                    loop.call_soon_threadsafe(show, latest, concerns_in(reading, row))

        try:
            await off_thread(measure)
        finally:
            meters.stop()

    def _show(self, raw_id: str, latest: MeterReading, concerns: tuple[Concern, ...]) -> None:
        def marked(rows: tuple[JobRow, ...]) -> tuple[JobRow, ...]:
            return tuple(replace(row, concerns=concerns) if row.focus.raw_id == raw_id else row for row in rows)

        jobs = self._store.state.jobs
        if jobs.chosen and jobs.chosen.concerns != concerns:
            array = jobs.array and jobs.array._replace(tasks=marked(jobs.array.tasks))
            jobs = jobs._replace(rows=marked(jobs.rows or ()), array=array)
        self._store.update(jobs=jobs._replace(meters=latest))
        if latest.has_stopped and latest.held and jobs.meters and not jobs.meters.has_stopped:  # the job may be over
            self._relist()
