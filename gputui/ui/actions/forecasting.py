"""Filling in what a key press must not wait for."""

import asyncio
import contextlib
import threading
import time
from functools import partial

from gputui.model.errors import InputError
from gputui.slurm import queries
from gputui.ui.form.outlook import FORECAST_STEPS, QUICK_STEPS, Step, soonest_of
from gputui.ui.state import ScreenState
from gputui.ui.store import Store
from gputui.ui.workers import off_thread

REST_SECONDS = 1.0  # without a change, before the site is asked
_PAUSE = 0.12  # seconds without a change: the verdict is drawn first, and typing starts no work


class Forecasting:
    def __init__(self, store: Store) -> None:
        self._store, self._turn = store, threading.Lock()
        self._own_draft, self._has_been_edited = store.state.draft, False
        store.listeners.append(self._changed)

    def begin(self) -> None:
        self._own_draft = self._store.state.draft
        self._store.start(self._work_out, "outlook")

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        self._has_been_edited |= state.draft.choices != before.draft.choices
        is_back = before.stage != state.stage == "editing" and state.draft.awaits_the_site
        if state.draft is not self._own_draft or is_back:
            self.begin()

    async def _work_out(self) -> None:
        """A newer draft cancels this worker, so each result is of the draft on the screen."""
        store, began = self._store, time.monotonic()
        await asyncio.sleep(_PAUSE)
        await self._take(QUICK_STEPS)
        soonest = await off_thread(partial(soonest_of, self._own_draft), self._turn)
        if soonest is not self._own_draft and store.state.stage == "editing":  # what is being confirmed stays
            self._own_draft = soonest
            store.update(draft=soonest)
        await self._ask_the_site(began)
        await self._take(FORECAST_STEPS)

    async def _ask_the_site(self, began: float) -> None:
        """Once the request has rested. The confirmation asks for itself."""
        store, draft = self._store, self._own_draft
        if not draft.reading.site_check.can_ask(draft.reading.cluster) or draft.errors:
            return
        if draft.awaits_the_site:
            await asyncio.sleep(max(0, began + REST_SECONDS - time.monotonic()) if self._has_been_edited else 0)

        def is_ready() -> bool:
            """Not while answers of the first reading may yet change the request."""
            is_awaited = store.state.is_reading and not draft.reading.cluster.missing.isdisjoint(queries.ALL)
            return store.state.stage == "editing" and not is_awaited

        def is_wanted() -> bool:
            return store.state.draft is draft and is_ready() and draft.reading.site_check.has_questions_to_spare

        with contextlib.suppress(InputError):
            asked = await off_thread(partial(draft.asked, draft.reading.site_check.asker(is_wanted=is_wanted)))
            if store.state.stage == "editing":
                self._own_draft = asked
        store.update(draft=self._own_draft, outlook=store.state.outlook._replace(is_asked=is_ready()))

    async def _take(self, steps: tuple[Step, ...]) -> None:
        for step in steps:
            with contextlib.suppress(InputError):  # a script that cannot be made says so where it is wanted
                outlook = await off_thread(partial(step, self._own_draft, self._store.state.outlook), self._turn)
                self._store.update(outlook=outlook)
