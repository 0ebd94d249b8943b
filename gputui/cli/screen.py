"""gputui without a command: opens the screen, and launches or prints what the user chose there."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from gputui.cli.args import CliArgs
from gputui.host import process
from gputui.model.errors import InputError
from gputui.ui.app import Gputui
from gputui.ui.runtime import ExitAction

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from gputui.flow.load import ClusterReading
    from gputui.ui.form.opening import Opener, Opening


def open_jobs(args: CliArgs, job_id: str | None) -> int:
    """Opens the screen on the Jobs tab, with that job chosen, or else the newest."""
    return run(args, job_id or "")


def run(args: CliArgs, job_id: str | None = None) -> int:
    if not (os.isatty(0) and os.isatty(2)) or os.environ.get("TERM", "dumb") == "dumb":
        raise InputError("the builder needs a terminal that can draw (try ssh -t). Without one, use `gputui build`")
    try:
        status = _run(args, job_id)
    except Exception:
        if os.isatty(2):
            raise
    return status if os.isatty(2) else 128 + signal.SIGHUP  # whatever failed when the terminal went


def _run(args: CliArgs, job_id: str | None) -> int:
    """Shows the screen, and does what the user chose there. If Slurm refuses a shell, the screen opens again."""
    batch, opener = args.batch, opener_for(args) if job_id is None else None
    while True:
        app = Gputui(args.origin, batch, opener, prints=not os.isatty(1), job_id=job_id)
        action = _show(app)
        from gputui.cli import output  # the first paint does not wait for it

        if action.failure:
            raise action.failure
        if action.printed:
            output.show_exact(action.printed + "\n")
        if not action.run or not app.main:
            return action.status
        status, refusal = action.run(output.tell)
        if not refusal:
            return status
        state = app.main.store.state
        batch, opener = None, app.main.opener_after_refusal(refusal)
        job_id = state.jobs.chosen_id if state.tab == "jobs" else None


def _show(app: Gputui) -> ExitAction:
    """Runs the app. However it ends, its request is remembered; then what it had to say is printed."""
    try:
        # Textual leaves its handlers for Ctrl-Z and `fg` behind, and they crash without it.
        with process.signals_restored(), _drawing_on_stderr(), _outliving_the_terminal():
            action = app.run() or ExitAction()
    finally:
        if app.main:
            app.main.remember_request()
    from gputui.cli import output

    if app.main:
        state = app.main.store.state
        if state.stage == "submitting":
            output.tell("sbatch had not answered, so the job may exist: see `squeue --me` before you resubmit.")
        for note in dict.fromkeys(state.notes):
            output.tell(note)
    elif app.trouble:
        output.tell(app.trouble)
    return action


def opener_for(args: CliArgs) -> "Opener | None":
    """Opens the request of the command line. None if that names none."""
    names_request = args.words or args.flags.keys() - {"--demo", "--from"}
    return partial(_as_asked, args) if names_request else None


def _as_asked(args: CliArgs, reading: "ClusterReading") -> "Opening":
    # These bring the builder, which the first paint does not wait for.
    from gputui.cli.choices import choices_of
    from gputui.ui.form.opening import on_command_line

    return on_command_line(reading, partial(choices_of, args, scripts=True), args.value("--save-preset"))


@contextlib.contextmanager
def _drawing_on_stderr() -> Iterator[None]:
    """Points stdout at the terminal, and hides COLUMNS and LINES.

    Textual takes the window's size from those variables, which go stale, or from stdout, which `$(gputui)` captures.
    """
    sys.stdout.flush()
    saved, size = os.dup(1), {name: os.environ.pop(name) for name in ("COLUMNS", "LINES") if name in os.environ}
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        os.environ.update(size)


class _Terminal(io.FileIO):
    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except OSError:  # the connection has dropped
            return memoryview(data).nbytes


@contextlib.contextmanager
def _outliving_the_terminal() -> Iterator[None]:
    """Ignores errors in drawing. Textual's writer stops at the first, and the app would then wait for it for ever."""
    before = sys.__stderr__
    stream = io.TextIOWrapper(io.BufferedWriter(_Terminal(2, "w", closefd=False)), sys.stderr.encoding, "as-utf-8")
    sys.__stderr__ = stream  # type: ignore[misc]
    try:
        yield
    finally:
        sys.__stderr__ = before  # type: ignore[misc]
