"""Searches the log of the chosen job."""

import threading

from gputui.flow.log_search import search_log
from gputui.model.errors import InputError
from gputui.ui.runtime import off_thread
from gputui.ui.state import LogSearch, ScreenState, Store, shown_log


class Searching:
    def __init__(self, store: Store) -> None:
        self._store, self._turn = store, threading.Lock()
        store.listeners.append(self._changed)

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        if state.jobs.search and (before.tab, before.jobs.chosen_id) != (state.tab, state.jobs.chosen_id):
            self.end()

    def begin(self) -> None:
        jobs = self._store.state.jobs
        if not jobs.chosen or jobs.chosen.phase == "queued" or not (path := shown_log(jobs.chosen)):
            raise InputError("This job has no log to search.")
        self._store.update_jobs(search=jobs.search or LogSearch(path))

    def end(self) -> None:
        self._store.update_jobs(search=None)

    def look_for(self, words: str) -> None:
        store = self._store
        if not (search := store.state.jobs.search):
            return

        async def look() -> None:
            matches = await off_thread(lambda: search_log(search.path, words), self._turn) if words else None
            if (now := store.state.jobs.search) and (now.path, now.words) == (search.path, words):
                store.update_jobs(search=now._replace(matches=matches))

        store.update_jobs(search=search._replace(words=words, steps=0))
        store.start(look, "search")

    def step(self, step: int) -> None:
        if search := self._store.state.jobs.search:
            self._store.update_jobs(search=search._replace(steps=search.steps + step))
