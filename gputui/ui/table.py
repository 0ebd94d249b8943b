"""A table with a cursor. It draws only the rows in view: Textual's DataTable would take a twentieth of the start."""

from collections.abc import Collection, Sequence
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from gputui.ui.text import ACCENT, text

_WHEEL_ROWS = 2


class Column(NamedTuple):
    heading: str
    width: int
    is_right: bool = False


def width_of(columns: Sequence[Column]) -> int:
    """The width of a table with these columns, its margins included."""
    return 1 + sum(1 + column.width + column.is_right for column in columns)


class Table(Widget, can_focus=True):
    """It is told its rows, and reports only the moves that the user makes."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home,ctrl+home", "jump(0)", show=False),
        Binding("end,ctrl+end", "jump(-1)", show=False),
    ]

    class Moved(Message):
        def __init__(self, table: "Table", at: int) -> None:
            super().__init__()
            self.table, self.at = table, at

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="panel")
        self._columns: Sequence[Column] = ()
        self._rows: Sequence[Sequence[Text]] = ()
        self._marked: Collection[int] = ()
        self.cursor_row = self._top = 0

    def show(
        self, columns: Sequence[Column], rows: Sequence[Sequence[Text]], at: int, marked: Collection[int] = ()
    ) -> None:
        """Shows the rows, with the cursor on row `at`. That row is marked as chosen, unless others are.

        A row of one cell runs across the columns.
        """
        if (columns, rows, marked or [at]) != (self._columns, self._rows, self._marked) or at != self.cursor_row:
            has_moved = (at, len(rows)) != (self.cursor_row, len(self._rows))
            self._columns, self._rows, self._marked, self.cursor_row = columns, rows, marked or [at], at
            if has_moved:
                self._scroll_to_cursor()
            self.refresh()

    @property
    def _room(self) -> int:
        return max(1, self.size.height - 1)

    def _set_top(self, top: int) -> None:
        self._top = max(0, min(top, len(self._rows) - self._room))
        self.refresh()

    def _scroll_to_cursor(self) -> None:
        if self.size.height:
            self._set_top(min(max(self._top, self.cursor_row + 1 - self._room), self.cursor_row))

    def on_resize(self) -> None:
        self._top = 0  # the rows that were pushed out at the top come back
        self._scroll_to_cursor()

    def _move_to(self, at: int) -> None:
        at = max(0, min(at, len(self._rows) - 1))
        has_moved, self.cursor_row = at != self.cursor_row, at
        self._scroll_to_cursor()
        if has_moved:
            self.post_message(self.Moved(self, at))

    def action_step(self, rows: int) -> None:
        self._move_to(self.cursor_row + rows)

    def action_page(self, pages: int) -> None:
        self._move_to(self.cursor_row + pages * self._room)

    def action_jump(self, at: int) -> None:
        self._move_to(at % max(1, len(self._rows)))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y and self._top + offset.y <= len(self._rows):
            self._move_to(self._top + offset.y - 1)

    def on_mouse_scroll_up(self) -> None:
        self._set_top(self._top - _WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self._set_top(self._top + _WHEEL_ROWS)

    def render_line(self, y: int) -> Strip:
        """A mark stands before each chosen row, since colour may be off."""
        at, over = self._top + y - 1, Style()
        if not y:
            line, over = self._line(" ", [text(column.heading) for column in self._columns]), Style(dim=True)
        elif at < len(self._rows):
            line = self._line("▸" if at in self._marked else " ", self._rows[at])
            over = Style.parse(self._cursor_style) if at == self.cursor_row else over
        else:
            line = text()
        segments = Segment.apply_style(line.render(self.app.console), self.rich_style, over)
        return Strip(segments).crop_extend(0, self.size.width, self.rich_style)

    @property
    def _cursor_style(self) -> str:
        if not self.has_focus:
            return f"bold {ACCENT}"
        return "bold reverse" if self.app.no_color else "bold not dim bright_white on blue"

    def _line(self, mark: str, cells: Sequence[Text]) -> Text:
        if len(cells) == 1:
            return text(mark, " ", cells[0])
        return text(mark, *map(_cell, cells, self._columns))


def _cell(words: Text, column: Column) -> Text:
    cell = words.copy()
    cell.truncate(column.width, overflow="ellipsis")
    cell.align("right" if column.is_right else "left", column.width)
    return text(" ", cell, " " if column.is_right else "")
