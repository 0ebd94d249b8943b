"""Fit in figures: what the request takes of the node that it most likely gets, and what is free there."""

from collections.abc import Callable

from rich.text import Text

from gputui.model import format
from gputui.report.node_rows import Bar, NodeRow, likely_nodes, node_rows
from gputui.ui.controls import TextBox, entitle
from gputui.ui.state import ScreenState
from gputui.ui.text import Part, folded, lines, text
from gputui.verdict.result import Verdict

NO_NODE = "No node to compare it with."


class FitFigures(TextBox):
    """The small panel under Size. In a tall terminal, the timeline's panel has its figures."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self._drawn_from: tuple[object, ...] = ()

    def show(self, state: ScreenState, width: int, room: int) -> None:
        build, wait = state.draft.build, state.estimates.wait
        if (build, wait, width, room) == self._drawn_from:
            return
        self._drawn_from, verdict = (build, wait, width, room), build.verdict
        rows = node_rows(build.reading.cluster, build.assessment.resources, verdict, 1, likely_nodes(verdict, wait))
        if not rows or not rows[0].outcome:
            self.say(lines(text((row, "dim")) for row in folded(NO_NODE, width, room)))
            entitle(self, "Fit")
            return
        row = rows[0]
        parts = figures(row, 4)
        if len(parts) > room:  # what is amiss must stay in view
            parts.sort(key=lambda part: not part.plain.startswith(("✗", "◔")))
        self.say(lines(parts))
        is_told = row.outcome == "starts" or row.status.endswith(" free")
        note = how_many_fit(verdict) if is_told else "" if _is_too_small(row) else row.status
        entitle(self, text("Fit", (f" · {row.where}", "not bold")), (note, "dim"))


def how_many_fit(verdict: Verdict) -> str:
    return f"{format.count(verdict.capable.bit_count(), 'node')} can run it"


def _is_too_small(row: NodeRow) -> bool:
    return any(bar.mine > bar.total for bar in row.bars)


def figures(row: NodeRow, name_width: int) -> list[Text]:
    """A few words for each resource that the job takes, such as "✓ GPUs 1 of 3 free"."""
    gpus, cpus, memory = row.bars
    amounts: tuple[tuple[str, Bar, Callable[[int], str]], ...] = (
        (row.gpus_are, gpus, str),
        ("CPUs", cpus, str),
        ("RAM", memory, format.size),
    )
    told = (amount for amount in amounts if amount[1].mine or (amount[1].total and _is_too_small(row)))
    return [_figure(row, name.ljust(name_width), bar, shown) for name, bar, shown in told]


def _figure(row: NodeRow, name: str, bar: Bar, shown: Callable[[int], str]) -> Text:
    mark: Part = ("✓ ", "green") if row.outcome == "starts" else ("· ", "dim")
    free = None if bar.used is None else bar.total - bar.used
    if not bar.mine:  # the node is too small in another way, so the job's share was not worked out
        return text(mark, f"{name} up to {shown(bar.total)}")
    if bar.mine > bar.total:
        mark, rest = ("✗ ", "red"), f", has {shown(bar.total)}"
    elif free is None:
        rest = ", use unknown"
    elif bar.mine > free:
        mark, rest = ("◔ ", "yellow"), f", {shown(free) if free > 0 else 'none'} free"
    else:
        rest = f" of {shown(free)} free"
    return text(mark, f"{name} ", (shown(bar.mine), "bold"), rest)
