"""Runs the screen's blocking work in threads, and says what is to happen once the screen has closed.

The first paint needs this module, so it imports nothing of the builder.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeVar

from textual import events
from textual.app import App
from textual.screen import Screen

T = TypeVar("T")
# Takes the terminal, and a way to tell the user something. Gives its status, and Slurm's words if it refused.
TerminalCommand = Callable[[Callable[[str], None]], tuple[int, str]]


class ExitAction(NamedTuple):
    """What is to happen once the screen has closed."""

    status: int = 130
    printed: str = ""
    run: TerminalCommand | None = None
    failure: BaseException | None = None


class StartScreen(Screen[None]):
    """A screen that the start waits for. Its styles are fresh when it first shows, so they are not applied again."""

    AUTO_FOCUS = ""
    _has_resumed = False

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles, self._has_resumed = self._has_resumed, True


def run_worker(app: App[ExitAction], work: Callable[[], Awaitable[None]], group: str = "") -> None:
    """Starts a worker, which cancels any other of its `group`.

    It takes a function, since a coroutine that is cancelled before it starts prints a warning.
    """
    app.run_worker(work, group=group or "default", exclusive=bool(group))


async def off_thread(work: Callable[[], T], turn: AbstractContextManager[object] | None = None) -> T:
    """Does blocking work on a daemon thread. One of Textual's own would hold up quitting for as long as Slurm hangs.

    Work that shares a lock as its `turn` runs one at a time, and is dropped if its worker is cancelled meanwhile.
    """
    answer: Future[T] = Future()

    def run() -> None:
        with turn or nullcontext():
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(work())
                except Exception as error:
                    answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(answer)
