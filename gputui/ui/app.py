"""The application. It paints before anything heavy is imported, then reads the cluster and opens the main screen."""

import asyncio
import codecs
import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.drivers import linux_driver
from textual.filter import LineFilter
from textual.widgets import Static
from textual.worker import WorkerFailed

from gputui.flow.cluster_source import ClusterSource
from gputui.host.giving_way import key_pressed
from gputui.model.errors import InputError, SlurmError
from gputui.model.format import capitalised
from gputui.slurm import queries
from gputui.ui.exit_action import ExitAction
from gputui.ui.key_queue import KeyQueue
from gputui.ui.keys import Tab
from gputui.ui.text import ACCENT, ASCII_ONLY, AsciiOnly, one_line, text
from gputui.ui.workers import off_thread, run_worker

if TYPE_CHECKING:
    from gputui.flow.load import ClusterReading
    from gputui.ui.form.opening import Opening
    from gputui.ui.main_screen import MainScreen
    from gputui.ui.state import ScreenState

_FILTERS = [AsciiOnly()] if ASCII_ONLY else []
# Textual dies of a key that is not UTF-8, such as é from a Latin-1 terminal.
vars(linux_driver)["getincrementaldecoder"] = lambda name: partial(codecs.getincrementaldecoder(name), "replace")


class Gputui(App[ExitAction]):
    ENABLE_COMMAND_PALETTE = False  # the main screen opens its own, with its commands
    ALLOW_SELECT = False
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
        opening: "Callable[[ClusterReading], Opening]",
        *,
        prints: bool = False,
        job_id: str | None = None,
    ) -> None:
        """With `prints`, stdout is captured, so Launch prints. A `job_id`, even an empty one, opens the Jobs tab."""
        super().__init__(ansi_color=True)
        self.theme, self.animation_level = "ansi-dark", "none"
        self._origin, self._asked, self._opening, self._prints, self._job_id = origin, batch, opening, prints, job_id
        self.main: MainScreen | None = None
        self.trouble = ""  # why the first reading failed
        self.keys = KeyQueue(self, self._handle_key)
        self._is_starting = False
        self._waiting = Static(_waiting("Reading the cluster…"), id="waiting")

    @property
    def state(self) -> "ScreenState | None":
        return self.main.store.state if self.main else None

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

    async def on_event(self, event: events.Event) -> None:
        if self.main and isinstance(event, events.Key | events.MouseDown | events.Paste) and not event.is_forwarded:
            key_pressed()
            self.main.touched(time.monotonic())
            if isinstance(event, events.Paste) or (isinstance(event, events.Key) and event.key != "ctrl+c"):
                await self.keys.put(event)
                return
        await super().on_event(event)

    async def _handle_key(self, event: events.Event) -> None:
        if self.main and self.main.store.state.stage == "submitting":
            return  # until sbatch has answered, only Ctrl-C works
        if isinstance(event, events.Paste):
            if self.main and self.main.take_paste(event.text):
                return
            event = events.Paste(one_line(event.text))
        await super().on_event(event)

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback; the caller words it instead."""
        if self.is_headless:
            super()._handle_exception(error)
        elif self.return_value is None:  # or else a widget went while it was being made, and the user's choice stands
            self.exit(ExitAction(failure=error.error if isinstance(error, WorkerFailed) else error))

    def action_leave(self) -> None:
        if self.state:
            self.exit(ExitAction(0 if self.state.submitted or self._job_id is not None else 130))
        else:
            self.exit(ExitAction(SlurmError.status if self.trouble else 130))

    def action_give_up(self) -> None:
        if not self.main:
            self.action_leave()

    def action_start(self) -> None:
        if not self.main and not self._is_starting:
            self._is_starting = True
            if self.trouble:
                self._waiting.update(_waiting("Trying again…"))
            run_worker(self, self._start)

    async def _start(self) -> None:
        batch, self._asked = self._asked or self._origin.ask(for_screen=True), None
        try:
            state = await off_thread(lambda: self._first_state(batch))
        except InputError as error:
            self.exit(ExitAction(failure=error))
            return
        except SlurmError as error:
            self.trouble, self._is_starting = str(error), False
            self._waiting.update(_waiting(capitalised(self.trouble), retry=True))
            return
        from gputui.ui.main_screen import MainScreen
        from gputui.ui.store import Store

        self.trouble, self.keys.paused = "", True
        self.stylesheet.read(Path(__file__).with_name("style.tcss"))  # as a screen's CSS, all would be parsed twice
        self.main = MainScreen(Store(self, state), batch if state.is_reading else None, self._job_id)
        await self.push_screen(self.main)
        self.call_later(self.keys.resume)
        self.set_timer(1, _collect_garbage_again)

    def _first_state(self, batch: queries.QueryBatch | None) -> "ScreenState":
        import_module("gputui.ui.main_screen")  # while Slurm answers
        from gputui.flow.load import load, so_far
        from gputui.flow.offers import offers_here
        from gputui.report.inventory import inventory
        from gputui.ui.state import ScreenState

        if batch:
            batch.wait(["nodes"])
            batch.wait(queries.ESSENTIAL, within=2)
        is_complete = not batch or batch.wait(within=0)
        reading = so_far(self._origin, batch) if batch else load(self._origin)
        reading.cluster.prepare()
        inventory(reading.cluster)
        draft, notice = self._opening(reading)
        tab: Tab = "new" if self._job_id is None else "jobs"
        if tab == "jobs" and not notice.urgent:
            notice = notice._replace(text="")  # it is about New
        return ScreenState(draft, notice, offers_here(), self._prints, tab, is_reading=not is_complete)

    def _leave_if_hung_up(self) -> None:
        """Not every shell passes SIGHUP on, and Textual would go on reading the dead terminal at full speed."""
        if not os.isatty(0):
            self.exit(ExitAction(128 + signal.SIGHUP))

    def _still_waiting(self) -> None:
        if not self.main and not self.trouble:
            self._waiting.update(_waiting(f"Slurm's controller is slow to answer. Waiting up to {queries.TIMEOUT} s…"))


def _waiting(message: str, *, retry: bool = False) -> Text:
    keys = text(("Enter", "bold"), " Retry   ") if retry else text()
    rows = [
        text(("gputui", f"bold {ACCENT}")),
        text((message, "red" if retry else "")),
        text(keys, ("Esc", "bold"), " Quit"),
    ]
    return Text("\n\n").join(rows)


def _collect_garbage_again() -> None:
    """But not among what the start made: on a large cluster each look through that would hold up a key."""
    gc.freeze()
    gc.enable()
