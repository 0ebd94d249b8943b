"""gputui: the builder on the screen, and what follows once the screen has gone."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.host import process
from gputui.model.errors import InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from gputui.flow.load import ClusterReading
    from gputui.ui.form.draft import Draft
    from gputui.ui.form.opening import Opening


def open_jobs(args: CliArgs, job_id: str | None) -> int:
    """On the Jobs tab, with that job chosen, or else the newest."""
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
    from gputui.ui.app import Gputui
    from gputui.ui.exit_action import ExitAction

    batch = args.batch
    opening = opening_for(args) if job_id is None else _resumed
    while True:
        app = Gputui(args.origin, batch, opening, prints=not os.isatty(1), job_id=job_id)
        try:
            # Textual leaves its handlers for Ctrl-Z and `fg` behind, and they crash without it.
            with process.signals_restored(), _drawing_on_stderr(), _outliving_the_terminal():
                action = app.run() or ExitAction()
        finally:
            if state := app.state:
                from gputui.ui.form.opening import remember

                remember(state.draft)
        if state and state.stage == "submitting":
            output.tell("sbatch had not answered, so the job may exist: see `squeue --me` before you resubmit.")
        for note in dict.fromkeys(state.notes if state else filter(None, [app.trouble])):
            output.tell(note)
        if action.failure:
            raise action.failure
        if action.printed:
            output.show_exact(action.printed + "\n")
        if not action.run or not state:
            return action.status
        status, refusal = action.run(output.tell)
        if not refusal:
            return status
        batch, opening = None, _refused(state.draft, refusal)
        job_id = state.jobs.chosen_id if state.tab == "jobs" else None


def opening_for(args: CliArgs) -> "Callable[[ClusterReading], Opening]":
    if not args.words and not args.flags.keys() - {"--demo", "--from"}:
        return _resumed
    return lambda reading: _as_asked(args, reading)


def _resumed(reading: "ClusterReading") -> "Opening":
    from gputui.ui.form.opening import resumed

    return resumed(reading)


def _as_asked(args: CliArgs, reading: "ClusterReading") -> "Opening":
    from gputui.cli.choices import choices_of
    from gputui.flow.load import load
    from gputui.ui.form.draft import Draft
    from gputui.ui.form.opening import Notice, Opening, opening_on
    from gputui.ui.form.saving import FailingRequestError, save_preset

    saves = "--save-preset" in args.flags
    if saves and reading.origin.is_live and reading.cluster.missing:  # a limit that is still loading may rule it out
        reading = load(args.origin)
    draft = Draft.of(reading, *choices_of(args, reading, scripts=True))
    if saves:
        try:
            save_preset(draft, args.value("--save-preset"))
        except FailingRequestError as error:
            return Opening(draft, Notice(str(error), urgent=True))
    return opening_on(draft)


def _refused(draft: "Draft", words: str) -> "Callable[[ClusterReading], Opening]":
    from gputui.ui.form.opening import Notice, Opening

    def opening(reading: "ClusterReading") -> Opening:
        draft.build.was_refused(words, reading)
        return Opening(draft.reloaded(reading), Notice(f"Slurm refused it: {words}", urgent=True))

    return opening


@contextlib.contextmanager
def _drawing_on_stderr() -> Iterator[None]:
    """Textual takes the window's size from COLUMNS, which goes stale, or from stdout, which `$(gputui)` captures."""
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
    """Textual's writer stops at its first error, and the app would then wait for it for ever."""
    before = sys.__stderr__
    stream = io.TextIOWrapper(io.BufferedWriter(_Terminal(2, "w", closefd=False)), sys.stderr.encoding, "as-utf-8")
    sys.__stderr__ = stream  # type: ignore[misc]
    try:
        yield
    finally:
        sys.__stderr__ = before  # type: ignore[misc]
