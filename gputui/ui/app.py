"""The application. It paints first, and only then imports the builder, reads the cluster and opens the main screen."""

import asyncio
import codecs
import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.drivers import linux_driver
from textual.filter import LineFilter
from textual.reactive import Reactive
from textual.widgets import Static
from textual.worker import WorkerFailed

from gputui.host.giving_way import key_pressed
from gputui.model.errors import InputError, SlurmError
from gputui.model.format import capitalised
from gputui.slurm import queries
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.runtime import ExitAction, StartScreen, off_thread, run_worker
from gputui.ui.text import ACCENT, ASCII_ONLY, AsciiOnly, one_line, text

if TYPE_CHECKING:
    from gputui.ui.form.opening import Opener
    from gputui.ui.main_screen import MainScreen

_FILTERS = [AsciiOnly()] if ASCII_ONLY else []
# Textual decodes keys strictly, and has no setting for that. Without this patch one key that is not UTF-8, such as é
# from a Latin-1 terminal, ends the app with a traceback and loses the user's edits.
vars(linux_driver)["getincrementaldecoder"] = lambda name: partial(codecs.getincrementaldecoder(name), "replace")


class Gputui(App[ExitAction]):
    ENABLE_COMMAND_PALETTE = False  # the main screen opens its own, with its commands
    ALLOW_SELECT = False
    theme = Reactive("ansi-dark", init=False)  # set later, it would have all the styles parsed again
    CSS = "Screen { overflow: hidden; } #waiting { padding: 0 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c,ctrl+q", "leave", priority=True, show=False),
        Binding("escape,q", "give_up", show=False),
        Binding("f5,r,enter", "start", show=False),
    ]

    def __init__(
        self,
        origin: ClusterSource,
        batch: queries.QueryBatch | None,
        opener: "Opener | None",
        *,
        prints: bool = False,
        job_id: str | None = None,
    ) -> None:
        """Without an `opener` it opens on the last request. A `job_id`, even an empty one, opens the Jobs tab.

        With `prints`, stdout is captured, so Launch prints.
        """
        super().__init__(ansi_color=True)
        self.animation_level = "none"
        self._origin, self._batch, self._opener = origin, batch, opener
        self._prints, self._job_id = prints, job_id
        self.main: MainScreen | None = None
        self.trouble = ""  # why the first reading failed
        self.keys = KeyQueue(self, self._handle_key)
        self._is_starting = False
        self._waiting = Static(_waiting("Reading the cluster…"), id="waiting")

    def get_default_screen(self) -> StartScreen:
        return StartScreen()

    def compose(self) -> ComposeResult:
        yield self._waiting

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *_FILTERS]

    def on_mount(self) -> None:
        if not self.is_headless:
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self.exit, ExitAction(128 + number))
            self.set_interval(1, self._leave_if_hung_up)
        sys.setswitchinterval(0.001)  # a key passes through three threads, and each would wait 5 ms for a forecast
        self.set_timer(4, self._still_waiting)

    def on_ready(self) -> None:
        self.action_start()

    def action_start(self) -> None:
        if not self.main and not self._is_starting:
            self._is_starting = True
            if self.trouble:
                self._waiting.update(_waiting("Trying again…"))
            run_worker(self, self._start)

    async def _start(self) -> None:
        batch, self._batch = self._batch or self._origin.ask(for_screen=True), None
        try:
            make_main_screen = await off_thread(partial(self._load_builder, batch))
        except InputError as error:
            self.exit(ExitAction(failure=error))
            return
        except SlurmError as error:
            self.trouble, self._is_starting = str(error), False
            self._waiting.update(_waiting(capitalised(self.trouble), retry=True))
            return
        self.trouble, self.keys.paused = "", True
        # As a screen's CSS, all would be parsed twice; and after `read` the next screen gets no styles.
        self.stylesheet.add_source(Path(__file__).with_name("style.tcss").read_text())
        self.main = make_main_screen()
        await self.push_screen(self.main)
        self.call_later(self.keys.resume)
        self.set_timer(1, _collect_garbage_again)

    def _load_builder(self, batch: queries.QueryBatch | None) -> "Callable[[], MainScreen]":
        """Imports the builder while Slurm answers, and reads the cluster. Widgets must be made in the main thread."""
        from gputui.ui.main_screen import MainScreen, first_state

        state = first_state(self._origin, batch, self._opener, "new" if self._job_id is None else "jobs")
        return partial(MainScreen, self, state._replace(prints=self._prints), batch, self._job_id)

    def _still_waiting(self) -> None:
        if not self.main and not self.trouble:
            self._waiting.update(_waiting(f"Slurm's controller is slow to answer. Waiting up to {queries.TIMEOUT} s…"))

    async def on_event(self, event: events.Event) -> None:
        if self.main and isinstance(event, events.Key | events.MouseDown | events.Paste) and not event.is_forwarded:
            key_pressed()
            self.main.touched()
            if isinstance(event, events.Paste) or (isinstance(event, events.Key) and event.key != "ctrl+c"):
                await self.keys.put(event)
                return
        await super().on_event(event)

    async def _handle_key(self, event: events.Event) -> None:
        assert self.main
        if self.main.store.state.stage == "submitting":
            return  # until sbatch has answered, only Ctrl-C works
        if isinstance(event, events.Paste):
            if self.main.take_paste(event.text):
                return
            event = events.Paste(one_line(event.text))
        await super().on_event(event)

    def _handle_exception(self, error: Exception) -> None:
        """Hands an error to the caller to word. Textual would print a traceback, and has no public hook for this."""
        if self.is_headless:
            super()._handle_exception(error)
        elif self.return_value is None:  # or else a widget went while it was being made, and the user's choice stands
            self.exit(ExitAction(failure=error.error if isinstance(error, WorkerFailed) else error))

    def action_leave(self) -> None:
        if self.main:
            self.exit(ExitAction(0 if self.main.store.state.submitted or self._job_id is not None else 130))
        else:
            self.exit(ExitAction(SlurmError.status if self.trouble else 130))

    def action_give_up(self) -> None:
        if not self.main:
            self.action_leave()

    def _leave_if_hung_up(self) -> None:
        """Leaves when the terminal has gone. Not every shell passes SIGHUP on, and Textual would spin on reading it."""
        if not os.isatty(0):
            self.exit(ExitAction(128 + signal.SIGHUP))


class KeyQueue:
    """Hands keys on one at a time, each after all the effects of the one before.

    Textual acts on some keys at once and lets others bubble up from the focused widget. When a slow link delivers
    several together, text would land in the field that Tab was about to leave, and Enter would overtake the last digit.
    """

    def __init__(self, app: App[ExitAction], handle: Callable[[events.Event], Awaitable[None]]) -> None:
        self._app, self._handle = app, handle
        self._held: deque[events.Event] = deque()
        self._busy = self.paused = False
        self._one_frame = ExitStack()  # nothing is drawn until a key has had all its effects

    async def put(self, event: events.Event) -> None:
        self._held.append(event)
        if not self._busy:
            await self._next()

    async def resume(self) -> None:
        self.paused = False
        if not self._busy:
            await self._next()

    @property
    def is_empty(self) -> bool:
        return not self._busy and not self._held

    async def _next(self) -> None:
        self._one_frame.close()
        if self._app.return_value is not None or not self._app.screen_stack:  # it is on its way out
            return
        self._app.screen.check_idle()
        self._busy = bool(self._held) and not self.paused
        if self._busy:
            self._one_frame.enter_context(self._app.batch_update())
            way_up = (self._app.focused or self._app.screen).ancestors_with_self
            await self._handle(self._held.popleft())
            self._follow(way_up * 2)  # behind the key, and then behind the messages that it caused

    def _follow(self, nodes: list[DOMNode]) -> None:
        """Passes through the message queue of each node in turn, and then takes the next key."""
        if not nodes:
            self._app.call_next(self._next)
        elif not nodes[0].call_later(self._follow, nodes[1:]):
            self._follow(nodes[1:])


def _waiting(message: str, *, retry: bool = False) -> Text:
    keys = text(("Enter", "bold"), " Retry   ") if retry else text()
    rows = [
        text(("gputui", f"bold {ACCENT}")),
        text((message, "red" if retry else "")),
        text(keys, ("Esc", "bold"), " Quit"),
    ]
    return Text("\n\n").join(rows)


def _collect_garbage_again() -> None:
    """Turns the collector back on, but not for what the start made: on a large cluster each pass would delay a key."""
    gc.freeze()
    gc.enable()
