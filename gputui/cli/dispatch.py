"""Runs one command, so that no traceback reaches the user and no child outlives it."""

import codecs
import errno
import gc
import io
import os
import signal
import sys
from importlib import import_module
from threading import Timer

from gputui.cli.args import program_start, read_args
from gputui.cli.usage import help_or_version
from gputui.host.files import make_stores_private
from gputui.model.errors import InputError, SlurmError


def run(command: str, words: list[str]) -> int:
    """Runs the command, and turns any failure into a message and an exit status."""
    _prepare_process()
    try:
        status = _run(command, words)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 128 + signal.SIGPIPE
    except Exception as error:
        failure = failure_of(error)
        try:
            _tell(str(failure))
        except OSError as unheard:
            if unheard.errno == errno.EIO:  # the terminal has gone
                return 128 + signal.SIGHUP
        return failure.status


def _run(command: str, words: list[str]) -> int:
    ours = words[: program_start(command, words).at] if help_or_version(command, words) else []
    if text := help_or_version(command, ours):
        print(text)
        return 0
    args = read_args(command, words)
    if args.note:
        _tell(args.note)
    make_stores_private()
    status: int = import_module(f"gputui.cli.{command or 'screen'}").run(args)  # while the queries run
    return status


def _prepare_process() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    sys.unraisablehook = _signal_again
    codecs.register_error("as-utf-8", _as_utf_8)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="as-utf-8")
    gc.disable()  # nearly all that is made at the start stays; the screen turns this on again


def failure_of(error: Exception) -> InputError | SlurmError:
    """Gives any error a message for the user and an exit status."""
    if isinstance(error, InputError | SlurmError):
        return error
    if isinstance(error, OSError):
        return InputError(f"{error.filename or 'the output'}: {error.strerror}")
    if os.environ.get("GPUTUI_DEBUG"):
        raise error
    return InputError(
        f"a fault in gputui itself ({type(error).__name__}: {error}). Please report it, with a `gputui snapshot`"
    )


def _signal_again(dropped: "sys.UnraisableHookArgs") -> None:
    """Sends a signal again whose exception Python dropped, as it does inside a finalizer. Every import runs one."""
    match dropped.exc_value:
        case KeyboardInterrupt():
            number = int(signal.SIGINT)
        case SystemExit(code=int(status)):
            number = status - 128
        case _:
            sys.__unraisablehook__(dropped)
            return
    Timer(0.01, os.kill, (os.getpid(), number)).start()


def _as_utf_8(error: UnicodeError) -> tuple[bytes, int]:
    """Prints as UTF-8 what the locale cannot spell: a `?` in its place would name another job or file."""
    assert isinstance(error, UnicodeEncodeError)
    return error.object[error.start : error.end].encode(errors="surrogateescape"), error.end


def _tell(message: str) -> None:
    from gputui.cli.output import tell  # at the top it would hold the queries back

    tell(f"gputui: {message}")
