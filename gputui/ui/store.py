"""The app's one state, and the only way to change it."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Concatenate, ParamSpec

from textual.app import App

from gputui.model.errors import InputError, SlurmError
from gputui.ui.exit_action import ExitAction
from gputui.ui.form.draft import Draft
from gputui.ui.form.opening import Notice, Opening
from gputui.ui.state import Jobs, ScreenState
from gputui.ui.workers import run_worker

IDLE_SECONDS = 600
Listener = Callable[[ScreenState, ScreenState], None]  # takes the state before, and the state now
_Fields = ParamSpec("_Fields")


def _updating(
    replace: Callable[Concatenate[ScreenState, _Fields], ScreenState],
) -> Callable[Concatenate["Store", _Fields], None]:
    """Makes `Store.update` from `_replace`, so that mypy checks the name and the type of each field."""
    return lambda store, /, *args, **fields: store.set(replace(store.state, *args, **fields))


def _updating_jobs(
    replace: Callable[Concatenate[Jobs, _Fields], Jobs],
) -> Callable[Concatenate["Store", _Fields], None]:
    return lambda store, /, *args, **fields: store.update(jobs=replace(store.state.jobs, *args, **fields))


class Store:
    update = _updating(ScreenState._replace)
    update_jobs = _updating_jobs(Jobs._replace)

    def __init__(self, app: App[ExitAction], state: ScreenState) -> None:
        self.app, self.state = app, state
        self.listeners: list[Listener] = []
        self.last_touched = time.monotonic()

    def set(self, state: ScreenState) -> None:
        before, self.state = self.state, state
        if self.app.return_value is None:
            for listener in self.listeners:
                listener(before, self.state)

    def edit(self, draft: Draft, notice: str = "") -> None:
        self.set(self.state.with_draft(draft)._replace(notice=Notice(notice)))

    def open(self, opening: Opening) -> None:
        state = self.state.with_draft(opening.draft)
        self.set(state._replace(notice=opening.notice, tab="new", page="form", is_unfolded=False, ported=()))

    def tell(self, words: str, *, urgent: bool = False) -> None:
        self.update(notice=Notice(words, urgent))

    def note(self, words: str) -> None:
        self.update(notes=(*self.state.notes, words))

    @contextmanager
    def telling_failures(self) -> Iterator[None]:
        """What cannot be done becomes a notice. Textual would close the screen, and the user's edits with it."""
        try:
            yield
        except (InputError, SlurmError) as error:
            self.tell(str(error), urgent=True)

    def start(self, work: Callable[[], Awaitable[None]], group: str = "") -> None:
        """In a worker, which replaces any other of its `group`."""

        async def told() -> None:
            with self.telling_failures():
                await work()

        run_worker(self.app, told, group)

    def require_live(self) -> None:
        origin = self.state.draft.reading.origin
        if not origin.is_live:
            what = "the demo cluster" if origin.demo else "a snapshot"
            raise InputError(f"This is {what}, so nothing is launched or changed. ^O prints.")

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self.last_touched > IDLE_SECONDS
