"""What the screen does without a key: it reads the cluster again, works out the estimates, and asks the site."""

import asyncio
import contextlib
import random
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

from gputui.flow.load import ClusterReading, load, so_far
from gputui.model.errors import InputError, SlurmError
from gputui.report.inventory import inventory
from gputui.slurm import queries
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.form.estimates import FORECAST_STEPS, QUICK_STEPS, EstimateStep, soonest_draft
from gputui.ui.runtime import off_thread
from gputui.ui.state import ScreenState, Store

REFRESH_SECONDS = 62  # four queries each time, so at most four a minute
ESTIMATE_AFTER_SECONDS = 0.12  # without a change, so that the verdict is drawn first and typing starts no work
ASK_AFTER_SECONDS = 1.0  # without a change, before the site is asked


def first_reading(origin: ClusterSource, batch: queries.QueryBatch | None) -> tuple[ClusterReading, bool]:
    """Reads the cluster as soon as Slurm has told enough for a verdict. Also tells whether all the answers are in."""
    if not batch:
        return _prepared(load(origin)), True
    batch.wait(["nodes"])
    batch.wait(queries.ESSENTIAL, within=2)
    is_complete = batch.wait(within=0)
    return _prepared(so_far(origin, batch)), is_complete


def _prepared(reading: ClusterReading) -> ClusterReading:
    """Fills the cluster's caches, in the reading's thread, so that the next key need not."""
    reading.cluster.prepare()
    inventory(reading.cluster)
    return reading


class Refresher:
    """Keeps the reading of a live cluster fresh, with few queries."""

    def __init__(self, store: Store) -> None:
        self._store, self._origin = store, store.state.draft.reading.origin
        self._last_asked = time.monotonic()
        self._steady = cycle(queries.STEADY)

    def begin(self, unfinished: queries.QueryBatch | None) -> None:
        """Awaits the rest of the first answers, or replaces those that were kept. Then it reads about once a minute."""
        if unfinished:
            self._store.start(partial(self._take, unfinished))
        if self._origin.is_live:
            self._store.app.set_interval(REFRESH_SECONDS * random.uniform(1, 1.15), self._tick)

    def _tick(self) -> None:
        if not self._store.is_idle:
            self.read_again(after=REFRESH_SECONDS * 0.97)

    def read_again(self, after: float = 2) -> None:
        """Reads what changes fast, and in turn one of the rest, unless the last reading is not `after` seconds old."""
        state = self._store.state
        if self._origin.is_live and not state.is_reading and time.monotonic() - self._last_asked >= after:
            missing = [name for name in queries.STEADY if name in state.draft.reading.cluster.missing]
            self._ask((*queries.CHANGING, random.choice([*missing, next(self._steady)])))

    async def read_afresh(self, is_wanted: Callable[[], bool] = lambda: True) -> str:
        """Reads what changes fast, and gives any trouble. A reading that is under way began too early to count."""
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

    async def until_done(self) -> None:
        while self._store.state.is_reading:
            await asyncio.sleep(0.02)

    def _ask(self, names: Sequence[str]) -> None:
        self._last_asked, batch = time.monotonic(), queries.QueryBatch(self._origin.cluster, names)
        self._store.update(is_reading=True)
        self._store.start(partial(self._take, batch))

    async def _take(self, batch: queries.QueryBatch) -> None:
        store, earlier = self._store, self._store.state.draft.reading

        def read() -> ClusterReading:
            batch.wait()
            return _prepared(so_far(self._origin, batch, earlier).afresh())

        try:
            reading = await off_thread(read)
        except (SlurmError, InputError) as error:
            store.update(is_reading=False, trouble=str(error))
            return
        store.set(store.state.with_draft(store.state.draft.reloaded(reading))._replace(is_reading=False, trouble=""))


class Estimator:
    """Works out the estimates of each new draft, in a thread, and puts it to the site's submit plugin."""

    def __init__(self, store: Store) -> None:
        self._store, self._turn = store, threading.Lock()
        self._draft = store.state.draft  # that it works on; any other on the screen starts the work again
        self._has_been_edited = False

    def begin(self) -> None:
        self._store.listeners.append(self._changed)
        self._restart()

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        self._has_been_edited |= state.draft.choices != before.draft.choices
        is_back_unanswered = before.stage != state.stage == "editing" and state.draft.awaits_the_site
        if state.draft is not self._draft or is_back_unanswered:
            self._restart()

    def _restart(self) -> None:
        self._draft = self._store.state.draft
        self._store.start(self._work_out, "estimates")

    async def _work_out(self) -> None:
        """Takes the steps in turn. A newer draft cancels this worker, so each result is of the draft on the screen."""
        store, began = self._store, time.monotonic()
        await asyncio.sleep(ESTIMATE_AFTER_SECONDS)
        await self._take(QUICK_STEPS)
        soonest = await off_thread(partial(soonest_draft, self._draft), self._turn)
        if soonest is not self._draft and store.state.stage == "editing":  # what is being confirmed stays
            self._draft = soonest
            store.update(draft=soonest)
        await self._ask_once_rested(began)
        await self._take(FORECAST_STEPS)

    async def _take(self, steps: tuple[EstimateStep, ...]) -> None:
        for step in steps:
            with contextlib.suppress(InputError):  # a script that cannot be made says so where it is wanted
                estimates = await off_thread(partial(step, self._draft, self._store.state.estimates), self._turn)
                self._store.update(estimates=estimates)

    async def _ask_once_rested(self, changed_at: float) -> None:
        store, draft = self._store, self._draft
        if not draft.reading.site_check.can_ask(draft.reading.cluster) or draft.errors:
            return
        if draft.awaits_the_site and self._has_been_edited:
            await asyncio.sleep(changed_at + ASK_AFTER_SECONDS - time.monotonic())

        def is_ready() -> bool:
            """Not while the first reading may yet change the request, nor in the confirmation, which asks itself."""
            is_awaited = store.state.is_reading and not draft.reading.cluster.missing.isdisjoint(queries.ALL)
            return store.state.stage == "editing" and not is_awaited

        with contextlib.suppress(InputError):
            await self.ask_site(lambda: store.state.draft is draft and is_ready(), is_routine=True)
        store.update(estimates=store.state.estimates._replace(is_asked=is_ready()))

    async def ask_site(self, is_wanted: Callable[[], bool] = lambda: True, *, is_routine: bool = False) -> None:
        """Asks `--test-only` about the draft on the screen, and shows it as the site takes it. All asking is here.

        A routine question is not put once the hour's ration is spent. The answer to any other starts the estimates
        again.
        """
        store, check = self._store, self._store.state.draft.reading.site_check
        ask = check.asker(is_wanted=lambda: is_wanted() and (check.has_questions_to_spare or not is_routine))
        while is_wanted():  # a reading that arrives meanwhile brings another draft, whose answers are then known
            draft = store.state.draft
            asked = await off_thread(partial(draft.asked, ask))
            if store.state.draft is draft and is_wanted():
                if is_routine:
                    self._draft = asked
                store.update(draft=asked, estimates=store.state.estimates._replace(is_asked=True, fixes=None))
                return
