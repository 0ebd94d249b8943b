"""The app's one state, and the only way to change it."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from textual.app import App

from gputui.model.errors import InputError, SlurmError
from gputui.ui.exit_action import ExitAction
from gputui.ui.form.draft import Draft
from gputui.ui.form.opening import Notice, Opening
from gputui.ui.form.outlook import Outlook
from gputui.ui.state import ScreenState
from gputui.ui.workers import run_worker

IDLE_SECONDS = 600
Listener = Callable[[ScreenState, ScreenState], None]  # takes the state before, and the state now


class Store:
    def __init__(self, app: App[ExitAction], state: ScreenState) -> None:
        self.app, self.state = app, state
        self.listeners: list[Listener] = []
        self.last_touched = time.monotonic()

    def update(self, **changes: Any) -> None:
        before, self.state = self.state, self.state._replace(**changes)
        if self.app.return_value is None:
            for listener in self.listeners:
                listener(before, self.state)

    def update_jobs(self, **changes: Any) -> None:
        self.update(jobs=self.state.jobs._replace(**changes))

    def take(self, draft: Draft, **changes: Any) -> None:
        """What was worked out for the last draft goes with it, but for the cards' columns, which would flicker."""
        outlook = Outlook(on_cards=self.state.outlook.on_cards, queued=self.state.outlook.queued)
        self.update(draft=draft, outlook=outlook, fix_at=0, **changes)

    def edit(self, draft: Draft, notice: str = "") -> None:
        self.take(draft, notice=Notice(notice))

    def open(self, opening: Opening) -> None:
        self.take(opening.draft, notice=opening.notice, tab="new", page="form", is_unfolded=False, ported=())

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
