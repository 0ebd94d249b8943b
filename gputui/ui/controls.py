"""The widgets that the tabs are made of. They draw what they are given, and post a message for each edit."""

from collections.abc import Sequence
from typing import ClassVar
from weakref import WeakKeyDictionary

from rich.cells import cell_len
from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import AMOUNTS, FIELDS
from gputui.ui.keys import TabName
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, Part, clipped_in_front, plain, text

_STEP_KEYS: list[BindingType] = [
    Binding("up", "app.focus_previous", show=False),
    Binding("down", "app.focus_next", show=False),
]
COMMAND_SIGNS = "q?[]"  # the printable keys that act on every tab
_titles: WeakKeyDictionary[Widget, tuple[Text, Text]] = WeakKeyDictionary()


def entitle(panel: Widget, title: Part, below: Part = "") -> None:
    """Sets the words in a panel's upper and lower border, if they have changed: setting them redraws the panel."""
    titles = text(title), text(below)
    if _titles.get(panel) != titles:
        _titles[panel] = titles
        panel.border_title, panel.border_subtitle = titles


def set_height(widget: Widget, rows: int) -> None:
    """Sets a widget's height, if it has changed: setting it costs a new layout."""
    if not widget.styles.height or not widget.styles.height.is_cells or widget.styles.height.value != rows:
        widget.styles.height = rows


class TextBox(Widget):
    """Text whose size comes from the stylesheet, so that a change costs no new layout."""

    def __init__(self, words: Part = "", *, id: str | None = None, classes: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self._words, self.auto_links = text(words), False

    def say(self, words: Text) -> None:
        if words != self._words:
            self._words = words
            self.refresh()

    def render(self) -> Text:
        return self._words


class TextField(Input, inherit_css=False):
    """A field to type in. Until the user does, it is empty, and shows the value in effect as its placeholder.

    It has none of Input's styles, nearly all of which it would undo, and which take time at the start.
    """

    BINDINGS: ClassVar[list[BindingType]] = _STEP_KEYS
    COMPONENT_CLASSES: ClassVar[set[str]] = Input.COMPONENT_CLASSES
    offered: tuple[str, ...] = ()  # values that were found on this machine

    class Typed(Message):
        def __init__(self, key: str, value: str) -> None:
            super().__init__()
            self.key, self.value = key, value

    def __init__(self, key: str) -> None:
        # An amount is typed anew, and any other text is edited: one key must not replace a name or a long line.
        classes = f"field-{key} -valid"  # Input would add that one itself, and be styled again
        super().__init__(classes=classes, select_on_focus=key in AMOUNTS)
        self.key, self.cursor_blink = key, False
        self._in_state = ""  # the text that the state has, or is about to get

    def show(self, draft: Draft, placeholder: str = "") -> None:
        self.placeholder = plain(FIELDS[self.key].shown(draft.choices, draft.build.request) or placeholder)
        self.show_text(draft.texts[self.key])

    def show_text(self, words: str) -> None:
        """Takes over the state's text if that has changed. Otherwise a key still on its way there would be undone."""
        if words == self._in_state:
            return
        self._in_state = words
        if self.value != plain(words):
            with self.prevent(Input.Changed):
                self.value = plain(words)
                self.cursor_position = len(self.value)

    def take_offer(self, step: int) -> bool:
        """Fills in the next value on offer, or the one before, unless the user has typed one. Tells whether it did."""
        ring = ("", *self.offered)
        if not self.offered or self.value not in ring:
            return False
        self.value = ring[(ring.index(self.value) + step) % len(ring)]
        self.cursor_position = len(self.value)
        return True

    def action_cursor_right(self, select: bool = False) -> None:
        if not (self.cursor_at_end and self.take_offer(1)):
            super().action_cursor_right(select)

    def on_key(self, event: events.Key) -> None:
        """Lets only the start of a number replace an amount."""
        if self.key in AMOUNTS and self.selected_text and event.is_printable and not _starts_a_number(event):
            event.prevent_default().stop()

    def render_line(self, y: int) -> Strip:
        """Marks each end at which the text is cut off, or `--lr 0.1` would pass for `--lr 0`."""
        strip, width, hidden = super().render_line(y), self.size.width, self.scroll_offset.x
        mark = Strip([Segment("…", self.rich_style)])
        if cell_len(self.value or self.placeholder) - hidden > width > 1:
            strip = Strip.join([strip.crop(0, width - 1), mark])
        return Strip.join([mark, strip.crop(1)]) if hidden and self.value else strip

    def on_input_changed(self, message: Input.Changed) -> None:
        message.stop()
        if message.value != plain(self._in_state):
            self._in_state = message.value
            self.post_message(self.edit_message(message.value))

    def edit_message(self, value: str) -> Message:
        return self.Typed(self.key, value)


def _starts_a_number(event: events.Key) -> bool:
    return (event.character or "") in "0123456789."


class StrayKeys:
    """Tells a key that is meant as a command from the same key in words that were typed where no field is."""

    def __init__(self) -> None:
        self._last = ""  # the last key, if it was a stray one

    @property
    def is_typing(self) -> bool:
        return bool(self._last)

    def is_stray(self, event: events.Key, commands: str) -> bool:
        """Amid stray typing, a command's key acts when it is pressed a second time."""
        key = (event.character or "") if event.is_printable else ""
        self._last = "" if key in commands and self._last in ("", key) else key
        return self.is_typing

    def forget(self) -> None:
        self._last = ""


class FilterField(TextField):
    """The line that narrows a tab's list. It shows from / until Esc."""

    class Filtered(Message):
        def __init__(self, tab: TabName, words: str) -> None:
            super().__init__()
            self.tab, self.words = tab, words

    def __init__(self, tab: TabName) -> None:
        super().__init__(tab)
        self._tab = tab
        self.placeholder = "filter: a part of a name, a state or a reason"

    def show_filter(self, state: ScreenState) -> None:
        self.display = self._tab in state.filters
        self.show_text(state.filters.get(self._tab, ""))

    def edit_message(self, value: str) -> Message:
        return self.Filtered(self._tab, value)


class Picker(Widget, can_focus=True):
    """A tick box, or one of several words, on one line. Textual's Select would take Enter, which launches."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *_STEP_KEYS,
        Binding("space,right", "step(1)", show=False),
        Binding("left", "step(-1)", show=False),
    ]

    class Picked(Message):
        def __init__(self, key: str, value: bool | str) -> None:
            super().__init__()
            self.key, self.value = key, value

    def __init__(self, key: str, label: str, values: Sequence[bool | str] = (False, True)) -> None:
        super().__init__()
        self.key, self.label, self.values, self.value = key, label, values, values[0]
        self._tried = self.value  # the next step starts here, so that a value that is refused can be passed
        self._keys = StrayKeys()

    def on_key(self, event: events.Key) -> None:
        if self._keys.is_stray(event, f" {COMMAND_SIGNS}/"):
            event.stop()

    def show(self, value: bool | str) -> None:
        if value != self.value:
            self.value = self._tried = value
            self.refresh()

    @property
    def wanted_width(self) -> int:
        return len(self.label) + (4 if isinstance(self.value, bool) else cell_len(self.value) + 5)

    def render(self) -> Text:
        style = f"bold reverse {ACCENT}" if self.has_focus else ""
        if isinstance(self.value, bool):
            return text((f"[{'x' if self.value else ' '}] {self.label}", style))
        value = clipped_in_front(self.value, self.size.width - len(self.label) - 5)
        return text(self.label, " ", (f"‹ {value} ›", style))

    def action_step(self, step: int) -> None:
        at = self.values.index(self._tried) if self._tried in self.values else -1
        self._tried = self.values[(at + step) % len(self.values)]
        self.post_message(self.Picked(self.key, self._tried))

    def on_click(self) -> None:
        self.action_step(1)
