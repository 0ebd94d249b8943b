"""The Jobs tab's log, which shows the lines around a match while it is searched."""

import re
from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message

from gputui.flow.log_search import MOST_MIB, LogMatches
from gputui.ui.controls import TextField, entitle
from gputui.ui.log_panel import LONGEST_LINE, LogPanel
from gputui.ui.state import JobsState, LogSearch
from gputui.ui.text import Part, clipped, lines, text

_LINES_AROUND = 100


class SearchField(TextField):
    DEFAULT_CSS = "SearchField { dock: bottom; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "screen.do('next_match')", show=False),
        Binding("up", "screen.do('previous_match')", show=False),
    ]

    class Sought(Message):
        def __init__(self, words: str) -> None:
            super().__init__()
            self.words = words

    def __init__(self) -> None:
        super().__init__("search")
        self.placeholder, self.display = "search the log", False

    def edit_message(self, value: str) -> Message:
        return self.Sought(value)


class SearchedLog(LogPanel):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.field = SearchField()
        self._last: tuple[JobsState, Part] | None = None

    def compose(self) -> ComposeResult:
        yield self.field

    def on_resize(self) -> None:
        if self._last and self._last[0].search:
            self.show(*self._last)

    def show(self, jobs: JobsState, title: Part) -> None:
        self._last, search = (jobs, title), jobs.search
        self.field.display = bool(search)
        self.field.show_text(search.words if search else "")
        if not search or not (matches := search.matches):
            super().show(jobs, title)
        elif not matches.found:
            super().show(jobs, text(title, _count(search, matches)))
        else:
            entitle(self, text(title, _count(search, matches)), ("" if matches.is_whole else _CUT, "dim"))
            self._show_match(matches, matches.found[search.steps % len(matches.found)])

    def _show_match(self, matches: LogMatches, at: int) -> None:
        shown, width = (matches, at, self.size), max(20, self.size.width)
        if shown == self._shown:
            return

        def rows_of(numbers: Iterable[int]) -> list[Text]:
            marked = (_marked(matches.lines[number], matches.words, number == at) for number in numbers)
            return [
                row for line in marked for row in line.wrap(self.app.console, width, overflow="fold", no_wrap=False)
            ]

        before = rows_of(range(max(0, at - _LINES_AROUND), at))
        rest = rows_of(range(at, min(len(matches.lines), at + _LINES_AROUND)))
        own = next((y for y, row in enumerate(rest) if row.spans), 0)
        self._shown, self._job_id = shown, ""  # the end is followed again afterwards
        self._body.update(lines([*before, *rest]))
        self.anchor(False)
        top = max(0, len(before) + own - (self.size.height - 1) // 2)
        self.set_scroll(None, top)  # scroll_to would stop at the end of the lines that are still laid out
        self.set_reactive(LogPanel.scroll_target_y, top)


_CUT = f"only the last {MOST_MIB} MiB are searched"


def _count(search: LogSearch, matches: LogMatches) -> Text:
    if not matches.found:
        return text((f" · no match{'' if matches.is_whole else f' in its last {MOST_MIB} MiB'}", "not bold"))
    at = search.steps % len(matches.found)
    line = f", line {matches.found[at] + 1:,}" if matches.is_whole else ""
    return text((f" · match {at + 1:,} of {len(matches.found):,}{line}", "not bold"))


def _marked(line: str, words: str, is_current: bool) -> Text:
    """The line with its matches marked. Of a very long one, the part with its first match."""
    if len(line) > LONGEST_LINE and (start := line.lower().find(words.lower()) - LONGEST_LINE // 2) > 0:
        line = f"…{line[start:]}"
    marked = text(clipped(line, LONGEST_LINE))
    marked.highlight_regex(f"(?i){re.escape(words)}", "bold reverse" if is_current else "bold underline")
    return marked
