"""Fit in a tall terminal: the request against each kind of node, and a timeline of when it would run there."""

import math
from collections.abc import Sequence
from enum import Enum
from itertools import groupby

from rich.text import Text

from gputui.cluster.nodeset import NodeSet, positions
from gputui.cluster.state import Cluster
from gputui.forecast.node_schedule import Span, spans_on
from gputui.forecast.wait import Wait
from gputui.report.node_rows import Bar, NodeRow, likely_nodes, node_rows, why_out
from gputui.ui.controls import TextBox, entitle
from gputui.ui.new_tab.fit_figures import NO_NODE, figures, how_many_fit
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, TONES, clipped, lines, text
from gputui.verdict.result import Verdict

_MOST_LANES = 8  # a node with more GPUs gets one lane for them all
_SHORTEST_VIEW = 600  # seconds
_TICK = 10  # cells between the labels of the time axis
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (
    *(n * _MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * _HOUR for n in (1, 2, 3, 4, 6, 8, 12)),
    *(n * _DAY for n in (1, 2, 3, 7, 14, 30)),
)


class _Mark(Enum):
    """What a cell can show, in the legend's order. Each has a shape of its own, since colour may be off."""

    NOW = "now", "✓", "green"
    LATER = "later", "◔", "yellow"
    NEVER = "never", "✗", "red"
    IN_USE = "in use", "■", "dim"
    QUEUED = "queued", "░", "yellow"
    RESERVED = "reserved", "▚", "magenta"
    THIS_JOB = "this job", "█", ACCENT
    SHORT = "short", "×", "bold red"
    FREE = "free", "·", "dim"

    def __init__(self, label: str, glyph: str, style: str) -> None:
        self.label, self.glyph, self.style = label, glyph, style


_MARK_OF_OUTCOME = {"starts": _Mark.NOW, "waits": _Mark.LATER, "never": _Mark.NEVER}
_Schedules = dict[str, list[Span]]  # by the name of a row that stands for one node


class FitPanel(TextBox):
    def __init__(self) -> None:
        super().__init__(classes="panel")
        self._state: ScreenState | None = None
        self._drawn_from: tuple[object, ...] = ()

    def on_resize(self) -> None:
        if self._state:
            self.show(self._state)

    def show(self, state: ScreenState) -> None:
        self._state, (width, height) = state, self.size
        build, wait = state.draft.build, state.estimates.wait
        if (build, wait, width, height) == self._drawn_from or not height:
            return
        self._drawn_from = (build, wait, width, height)
        cluster, verdict, room = build.reading.cluster, build.verdict, max(1, height - 2)
        landing = likely_nodes(verdict, wait)
        rows = node_rows(cluster, build.assessment.resources, verdict, room, landing)
        if not rows:
            self.say(text((NO_NODE, "dim")))
            entitle(self, "Fit")
            return
        drawing = _Drawing(rows, _schedules(cluster, rows, verdict, wait, landing), width)
        best = text((f"{rows[0].where}:", "bold"), *(text("   ", part) for part in figures(rows[0], 0)))
        self.say(lines([best if rows[0].outcome else text((NO_NODE, "dim")), drawing.heading(), *drawing.body(room)]))
        title = f" · {how_many_fit(verdict)}" if verdict.capable else ""
        entitle(self, text("Fit", (title, "not bold")), drawing.legend())


def _schedules(
    cluster: Cluster, rows: Sequence[NodeRow], verdict: Verdict, wait: Wait | None, landing: NodeSet
) -> _Schedules:
    """What runs when, on each single node in service that can run the request. This job is put where it lands."""
    schedules = {}
    for row in rows:
        at = next(positions(row.nodes))
        if row.outcome not in ("starts", "waits") or row.nodes.bit_count() > 1 or why_out(cluster.nodes[at]):
            continue
        spans = schedules[row.where] = [span for span in spans_on(cluster, at, verdict, wait) if span.kind != "this"]
        if row.nodes & landing:
            start = wait.likely if wait else 0
            spans.append(Span("this", start, start + verdict.minutes * 60, row.bars.gpus.mine, True))
    return schedules


class _Drawing:
    """Lays out the rows: on the left what is in use now, and on the right the timeline."""

    def __init__(self, rows: Sequence[NodeRow], schedules: _Schedules, width: int) -> None:
        self._rows, self._schedules = rows, schedules
        self._used: set[_Mark] = set()
        self._name_width = min(20, max(4, *(len(row.where) for row in rows)))
        self._gpus_width = min(8, max(4, *(row.bars.gpus.total for row in rows)))
        self._bar_width = 8 if width < 90 else 12
        self._left_width = 2 + self._name_width + 2 + self._gpus_width + 2 + 2 * (self._bar_width + 2)
        self._cells = max(0, width - self._left_width)
        seconds = _seconds_to_show([span for spans in schedules.values() for span in spans])
        self._step = next((step for step in _STEPS if step * self._cells / _TICK >= seconds), _STEPS[-1])

    def heading(self) -> Text:
        axis = _axis(self._step, self._cells) if self._schedules else ""
        bars = f"{'GPUs':<{self._gpus_width + 2}}{'CPUs':<{self._bar_width + 2}}{'RAM':<{self._bar_width + 2}}"
        return text((f"  {'Node':<{self._name_width + 2}}{bars}{axis}", "dim"))

    def body(self, room: int) -> list[Text]:
        """The rows, with a lane for each GPU if all the nodes that matter then still fit."""
        gpus = [max(1, row.bars.gpus.total) for row in self._rows if row.where in self._schedules]
        needed = sum(gpus) - len(gpus) + sum(row.outcome is not None for row in self._rows)
        has_lanes = max(gpus, default=0) <= _MOST_LANES and needed <= room
        return [line for row in self._rows for line in self._lines_of(row, has_lanes)][:room]

    def legend(self) -> Text:
        """Explains the marks that have been drawn."""
        used = (mark for mark in _Mark if mark in self._used)
        return Text("  ").join(text((mark.glyph, mark.style), (f" {mark.label}", "dim")) for mark in used)

    def _lines_of(self, row: NodeRow, has_lanes: bool) -> list[Text]:
        left, spans = self._in_use_now(row), self._schedules.get(row.where)
        if spans is None:
            return [text(left, (row.status, TONES[row.outcome] if row.outcome else "dim"))]
        total = max(1, row.bars.gpus.total)
        first_of_ours = max(0, total - max(1, row.bars.gpus.mine))
        gpus = range(total) if has_lanes else [first_of_ours]
        lanes = [self._marks(_lane(spans, gpu, gpu >= first_of_ours, self._step, self._cells)) for gpu in gpus]
        indent = self._name_width + 4
        status = clipped(row.status, self._left_width - indent - 2).ljust(self._left_width - indent)
        beside = [left, text(" " * indent, (status, "dim")), *[text(" " * self._left_width)] * len(lanes)]
        return [text(words, lane) for words, lane in zip(beside, lanes)]

    def _in_use_now(self, row: NodeRow) -> Text:
        sign = self._marks([_MARK_OF_OUTCOME[row.outcome]]) if row.outcome else " "
        name = (clipped(row.where, self._name_width).ljust(self._name_width), "" if row.outcome else "dim")
        gpus = self._bar(row.bars.gpus, min(self._gpus_width, row.bars.gpus.total))
        cpus, memory = self._bar(row.bars.cpus, self._bar_width), self._bar(row.bars.memory, self._bar_width)
        return text(sign, " ", name, "  ", gpus, " " * (self._gpus_width + 2 - len(gpus)), cpus, "  ", memory, "  ")

    def _bar(self, bar: Bar, cells: int) -> Text:
        """What is in use, what this job would take, and what is left. Any amount shows."""
        if bar.used is None:
            return text(("?", "dim"))
        if not bar.total:
            return self._marks([_Mark.FREE] * cells)
        used, mine = (min(cells, round(part * cells / bar.total) or int(part > 0)) for part in (bar.used, bar.mine))
        if bar.used + bar.mine > bar.total:
            return self._marks([_Mark.IN_USE] * (cells - mine) + [_Mark.SHORT] * mine)
        used = min(used, cells - mine)
        return self._marks([_Mark.IN_USE] * used + [_Mark.THIS_JOB] * mine + [_Mark.FREE] * (cells - used - mine))

    def _marks(self, marks: Sequence[_Mark]) -> Text:
        self._used.update(marks)
        return text(*((mark.glyph * len(list(run)), mark.style) for mark, run in groupby(marks)))


def _seconds_to_show(spans: Sequence[Span]) -> float:
    """Enough for this job's start and a good part of its run. Without this job, enough for the next end."""
    if ours := next((span for span in spans if span.kind == "this"), None):
        longest = max(3 * ours.start, _DAY)
        return max(_SHORTEST_VIEW, ours.start + min(ours.end - ours.start, longest)) * (1.15 if ours.start else 2)
    return max(_SHORTEST_VIEW, 2 * min((span.end for span in spans if span.kind == "running"), default=_HOUR))


def _axis(step: int, cells: int) -> str:
    """The labels of the timeline, `step` seconds apart. One that would be cut off is left out."""
    labels = ["now", *(_label(step * number) for number in range(1, cells // _TICK + 1))]
    whole = [label for number, label in enumerate(labels) if number * _TICK + len(label) <= cells]
    return "".join(label.ljust(_TICK) for label in whole).rstrip()


def _label(seconds: int) -> str:
    if seconds % _DAY == 0:
        return f"+{seconds // _DAY} d"
    return f"+{seconds // _MINUTE} min" if seconds < _HOUR or seconds % (_HOUR // 2) else f"+{seconds / _HOUR:g} h"


def _lane(spans: Sequence[Span], gpu: int, is_ours: bool, step: int, cells: int) -> list[_Mark]:
    """One GPU's coming hours. Running jobs fill a node's GPUs from the first, then queued ones; ours takes the last."""
    seconds, marks = step / _TICK, []
    taken_over = min((span.start for span in spans if span.kind == "this" and is_ours), default=math.inf)
    for cell in range(cells):
        middle = (cell + 0.5) * seconds
        now = [span for span in spans if span.start <= middle < max(span.end, span.start + seconds)]
        if is_ours and any(span.kind == "this" for span in now):
            marks.append(_Mark.THIS_JOB)
        else:
            marks.append(_others_on(gpu, [span for span in now if span.kind != "running" or middle < taken_over]))
    return marks


def _others_on(gpu: int, now: Sequence[Span]) -> _Mark:
    running = sum(span.gpus for span in now if span.kind == "running")
    if gpu < running:
        return _Mark.IN_USE
    if gpu < running + sum(span.gpus for span in now if span.kind == "queued"):
        return _Mark.QUEUED
    return _Mark.RESERVED if any(span.kind == "reserved" for span in now) else _Mark.FREE
