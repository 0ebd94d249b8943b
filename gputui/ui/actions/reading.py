"""Keeping the cluster's reading fresh, gently."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from itertools import cycle

from gputui.flow.load import ClusterReading, so_far
from gputui.model.errors import InputError, SlurmError
from gputui.report.inventory import inventory
from gputui.slurm import queries
from gputui.ui.store import Store
from gputui.ui.workers import off_thread

REFRESH_SECONDS = 62  # four queries each time, so at most four a minute


class Reading:
    def __init__(self, store: Store) -> None:
        self._store, self._origin = store, store.state.draft.reading.origin
        self._last_asked = time.monotonic()
        self._steady = cycle(queries.STEADY)

    def begin(self, unfinished: queries.QueryBatch | None) -> None:
        if unfinished:
            self._store.start(lambda: self._take(unfinished))
        if self._origin.is_live:
            self._store.app.set_interval(REFRESH_SECONDS * random.uniform(1, 1.15), self._tick)

    def _tick(self) -> None:
        if not self._store.is_idle:
            self.again(after=REFRESH_SECONDS * 0.97)

    def again(self, after: float = 2) -> None:
        """What changes fast, and in turn one of the rest; never sooner than `after` seconds after the last time."""
        state = self._store.state
        if self._origin.is_live and not state.is_reading and time.monotonic() - self._last_asked >= after:
            missing = [name for name in queries.STEADY if name in state.draft.reading.cluster.missing]
            self._ask((*queries.CHANGING, random.choice([*missing, next(self._steady)])))

    def _ask(self, names: Sequence[str]) -> None:
        self._last_asked, batch = time.monotonic(), queries.QueryBatch(self._origin.cluster, names)
        self._store.update(is_reading=True)
        self._store.start(lambda: self._take(batch))

    async def until_done(self) -> None:
        while self._store.state.is_reading:
            await asyncio.sleep(0.02)

    async def afresh(self, is_wanted: Callable[[], bool] = lambda: True) -> str:
        """What changes fast, as it is from now on: a reading that is under way began too early. Gives any trouble."""
        await self.until_done()
        if not is_wanted():
            return ""
        before = self._store.state.draft.reading.cluster
        self._ask(queries.CHANGING)  # in a worker of its own, which ends even if the caller's is cancelled
        await self.until_done()
        state = self._store.state
        cluster = state.draft.reading.cluster
        lost = (str(found.message) for found in cluster.problems if found.query in cluster.missing - before.missing)
        return state.trouble or next(lost, "")

    async def _take(self, batch: queries.QueryBatch) -> None:
        store, earlier = self._store, self._store.state.draft.reading

        def read() -> ClusterReading:
            batch.wait()
            reading = so_far(self._origin, batch, earlier)
            reading.cluster.prepare()
            inventory(reading.cluster)
            return reading

        try:
            reading = await off_thread(read)
        except (SlurmError, InputError) as error:
            store.update(is_reading=False, trouble=str(error))
            return
        store.set(store.state.with_draft(store.state.draft.reloaded(reading))._replace(is_reading=False, trouble=""))
