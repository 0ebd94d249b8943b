"""The controls of a form. They post edits and show results."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import FIELDS
from gputui.ui.text import ACCENT, clipped_in_front, plain, text

STEP_KEYS: list[BindingType] = [
    Binding("up", "app.focus_previous", show=False),
    Binding("down", "app.focus_next", show=False),
]


class Field(Input):
    """One that the user has not set is empty, and shows what it follows as its placeholder."""

    BINDINGS: ClassVar[list[BindingType]] = STEP_KEYS
    offered: tuple[str, ...] = ()  # values that were found here

    class Typed(Message):
        def __init__(self, key: str, value: str) -> None:
            super().__init__()
            self.key, self.value = key, value

    def __init__(self, key: str) -> None:
        super().__init__(compact=True, classes=f"field-{key}")
        self.key, self.cursor_blink, self._told = key, False, ""

    def show(self, draft: Draft, placeholder: str = "") -> None:
        self.placeholder = plain(FIELDS[self.key].shown(draft.choices, draft.build.request) or placeholder)
        self.show_text(draft.texts[self.key])

    def show_text(self, words: str) -> None:
        """Only a change is taken over, or a key that is still on its way to the state would be undone."""
        if words != self._told:
            self._told = words
            if self.value != plain(words):
                with self.prevent(Input.Changed):
                    self.value = plain(words)
                    self.cursor_position = len(self.value)

    def take_offer(self, step: int) -> bool:
        """The next one, or the one before. Never in place of what was typed."""
        ring = ("", *self.offered)
        if not self.offered or self.value not in ring:
            return False
        self.value = ring[(ring.index(self.value) + step) % len(ring)]
        self.cursor_position = len(self.value)
        return True

    def action_cursor_right(self, select: bool = False) -> None:
        if not (self.cursor_at_end and self.take_offer(1)):
            super().action_cursor_right(select)

    def on_input_changed(self, message: Input.Changed) -> None:
        message.stop()
        if message.value != plain(self._told):
            self._told = message.value
            self.post_message(self.Typed(self.key, message.value))


class Choice(Widget, can_focus=True):
    """One line, for a tick box or one of several words. Textual's Select would take Enter, which launches."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *STEP_KEYS,
        Binding("space,right", "turn(1)", show=False),
        Binding("left", "turn(-1)", show=False),
    ]

    class Turned(Message):
        def __init__(self, key: str, value: object) -> None:
            super().__init__()
            self.key, self.value = key, value

    def __init__(self, key: str, label: str, values: Sequence[object] = (False, True)) -> None:
        super().__init__(classes=f"choice-{key}")
        self.key, self.label, self.values, self.value = key, label, values, values[0]
        self._tried = self.value  # the next turn starts here, so that a value that is refused can be passed

    def show(self, value: object) -> None:
        if value != self.value:
            self.value = self._tried = value
            self.refresh()

    def render(self) -> Text:
        style = f"bold reverse {ACCENT}" if self.has_focus else ""
        if isinstance(self.value, bool):
            return text((f"[{'x' if self.value else ' '}] {self.label}", style))
        value = clipped_in_front(str(self.value), self.size.width - len(self.label) - 4)
        return text(self.label, (f"‹ {value} ›", style))

    def action_turn(self, step: int) -> None:
        at = self.values.index(self._tried) if self._tried in self.values else -1
        self._tried = self.values[(at + step) % len(self.values)]
        self.post_message(self.Turned(self.key, self._tried))

    def on_click(self) -> None:
        self.action_turn(1)
