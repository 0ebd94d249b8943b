"""How long a job still needs, by the progress bar at the end of its log."""

import re
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from gputui.model import format
from gputui.model.codes import Code
from gputui.model.usage import Concern

_CLOCK = r"(?:\d{1,4}(?: days?, |d ?|-))?\d{1,5}(?::\d\d){1,2}"
_COUNT = r"(?P<done>\d[\d.]{0,12})(?P<unit>[kMGT]?)/(?P<total>\d[\d.]{0,12})(?P<total_unit>[kMGT]?)"
_BARS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(?<![\d.]){_COUNT} \[(?P<elapsed>{_CLOCK})<(?P<left>{_CLOCK}),",  # tqdm
        rf"(?<![\d.]){_COUNT}\]?\s[^/]{{0,120}}?(?i:\beta\b):? *(?P<left>{_CLOCK}|\d{{1,5}}s)",  # Keras 2, and loggers
        rf"(?<![\d.]){_COUNT} ━+ (?P<left>{_CLOCK}|\d{{1,5}}s) \d",  # Keras 3
    )
)
_EPOCH = re.compile(r"(?i)\bepoch\W{0,3}(\d{1,6}) ?(?:/|of) ?(\d{1,6})\b")
_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;]{0,20}[B-Zb-z]")  # all but the one that goes up a line
_GOES_UP = "\x1b[A"  # after a bar that is drawn below another
_UNITS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_DRAWINGS_USED = 25
_SETTLED = 30  # steps, after which a slow start no longer weighs on a bar's guess
_PREPARES = re.compile(r"(?i)B/s\]|download|fetching|loading")  # such a bar says little of the job's pace
_LONGEST_LINE = 400
_SURE_BY = 1.1


class Pace(NamedTuple):
    """What a bar foretold when it was last drawn, in seconds."""

    left: float  # at least, since other work may follow
    counted: float  # that the bar has behind it
    run: float = 0  # that the job had behind it

    @property
    def spans_the_job(self) -> bool:
        """Whether the bar counts the job's main work, and not one epoch of an unknown number."""
        return self.counted >= self.run / 2


class _Drawing(NamedTuple):
    done: float
    total: float
    elapsed: float
    left: float
    epochs: tuple[int, int]  # this one, and how many there are
    is_nested: bool
    line: int


def pace_in(log_end: str, *, has_ended: bool = False) -> Pace | None:
    """The pace of the last bar, or of the one that it is nested in. None unless it has settled.

    A program that has printed on has left its bar behind, though one that is ended prints some last words.
    """
    lines = re.split(r"[\r\n\b]+", _ESCAPE_CODE.sub("", log_end))
    drawings = list(_drawings(lines))
    later = [line for line in lines[drawings[-1].line + 1 :] if line.strip() and "<?" not in line] if drawings else []
    if not drawings or len(later) > (40 if has_ended else 2):
        return None
    outer = [drawing for drawing in drawings if not drawing.is_nested][-1:] if drawings[-1].is_nested else []
    paces = (_pace_of(last, drawings) for last in (drawings[-1], *outer))
    return max(filter(None, paces), default=None)


def _drawings(lines: list[str]) -> Iterator[_Drawing]:
    heading = (0, 0)  # Keras names the epoch on a line of its own
    for at, whole_line in enumerate(lines):
        line = whole_line[:_LONGEST_LINE]
        epoch = _EPOCH.search(line)
        epochs = (int(epoch[1]), int(epoch[2])) if epoch else (0, 0)
        counts = line[epoch.end() :] if epoch and "%|" not in line else line
        if not (bar := next(filter(None, (pattern.search(counts) for pattern in _BARS)), None)):
            heading = epochs if epoch and epoch[0] == line.strip() else heading
            continue
        try:
            done, total = float(bar["done"]) * _UNITS[bar["unit"]], float(bar["total"]) * _UNITS[bar["total_unit"]]
        except ValueError:
            continue
        left, clock = _seconds(bar["left"]), bar.groupdict().get("elapsed")
        if 0 < done <= total and (clock or done < total) and not _PREPARES.search(line):
            elapsed = _seconds(clock) if clock else left * done / (total - done)
            yield _Drawing(done, total, elapsed, left, epochs if epoch else heading, _GOES_UP in whole_line, at)


def _pace_of(last: _Drawing, drawings: list[_Drawing]) -> Pace | None:
    """A bar's own guess leaps after each pause, and sinks after a slow start. So this goes by several drawings."""
    alike = (bar for bar in drawings if bar.total == last.total and bar.done < bar.total)
    rates = [bar.left / (bar.total - bar.done) for bar in alike][-_DRAWINGS_USED:] or [0]
    epoch, epochs = last.epochs
    steps = last.done + last.total * max(0, epoch - 1)
    is_speeding_up = rates[-1] < 0.9 * max(rates[-4:])
    if steps < _SETTLED and (steps < 3 or (last.elapsed < 20 and epoch < 2) or is_speeding_up):
        return None
    left = min(median(rates), rates[-1]) * (last.total - last.done)
    whole = [bar.elapsed for bar in drawings if bar.done == bar.total == last.total and bar.epochs[1] == epochs]
    once = whole[-1] if whole else last.elapsed + left
    left += once * max(0, epochs - epoch)
    return Pace(left, last.elapsed + once * max(0, epoch - 1)) if left else None


def _seconds(clock: str) -> int:
    figures = [int(figure) for figure in re.findall(r"\d+", clock)]
    return sum(figure * unit for figure, unit in zip(reversed(figures), (1, 60, 3600, 86400)))


def too_slow(pace: Pace, age: float, limit: float) -> Concern | None:
    """Says so if a job that has run for so many seconds will not finish within its limit."""
    if pace.left <= _SURE_BY * (limit - pace.run):
        return None
    needs, has = _roughly(pace.run + pace.left - age), _roughly(limit - age)
    message = (
        f"at the pace of its progress bar it will not finish in time: it needs about {needs} more, and has {has}. "
        "Only the cluster's staff can extend a running job. Unless it saves checkpoints, start it again with more time"
    )
    return Concern(Code.TOO_SLOW, "will not finish in time", message)


def _roughly(seconds: float) -> str:
    return format.span(max(0, seconds if seconds < 36000 else round(seconds / 3600) * 3600))
