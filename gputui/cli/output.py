"""Prints results to stdout, and all else to stderr. Nothing that is printed can drive the terminal."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from gputui.model.findings import Finding
from gputui.model.format import printable

_COLOURS = {
    "error": "1;31",
    "never": "1;31",
    "warning": "1;33",
    "waits": "1;33",
    "starts": "1;32",
    "advice": "36",
    "unknown": "1",
}


def show(text: str = "", stream: TextIO | None = None) -> None:
    print(printable(text), file=stream)


def tell(text: str) -> None:
    sys.stdout.flush()
    print(printable(text), file=sys.stderr)


def show_json(value: object) -> None:
    print(json.dumps(value))


def show_exact(text: str) -> None:
    """Prints a command or a script with every byte, unless it goes to a terminal."""
    if sys.stdout.isatty():  # in an ASCII locale an accent arrives as loose bytes, which are not printable
        text = printable(text.encode(errors="surrogateescape").decode(errors="surrogateescape"))
    sys.stdout.write(text)


def table(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> None:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    fits = (
        not sys.stdout.isatty() or sum(width + 2 for width in widths if width) - 2 <= shutil.get_terminal_size().columns
    )
    for row in rows:
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row))
        show(("  " if fits else " ").join(cells).rstrip())


def marked_line(stream: TextIO, place: str, word: str, kind: str, after: str) -> None:
    """Prints `place: word: after`. On a terminal the word has the colour of `kind`, a severity or an outcome."""
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    marked = f"\x1b[{_COLOURS[kind]}m{word}\x1b[0m" if coloured else word
    print(printable(f"{place}: " if place else "") + marked + printable(f": {after}"), file=stream)


def findings(found: Iterable[Finding], stream: TextIO, name: str = "", lines: Sequence[str] = ()) -> None:
    """Prints findings as a compiler does, with the line at fault. Routine advice is left out."""
    for finding in found:
        if finding.is_routine:
            continue
        place = ":".join(map(str, filter(None, (name, finding.line))))
        marked_line(
            stream, place, finding.severity, finding.severity, f"{finding.brief or finding.message} [{finding.code}]"
        )
        if finding.line and lines and finding.severity != "advice":
            print(printable(f"{finding.line:5} | {lines[finding.line - 1][:200].rstrip()}"), file=stream)
