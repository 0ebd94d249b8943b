"""The New tab's panels, and how they share the room."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget

from gputui.report.inventory import inventory
from gputui.ui.form.hints import about, remark
from gputui.ui.new.card_table import CardTable
from gputui.ui.new.fit_panel import FitPanel
from gputui.ui.new.run_panel import RunField, RunPanel
from gputui.ui.new.script_page import ScriptPage, about_choice
from gputui.ui.new.size_panel import MORE, MorePanel, SizePanel
from gputui.ui.new.verdict_panel import VerdictPanel
from gputui.ui.state import WIDE, ScreenState
from gputui.ui.text import folded, lines, text
from gputui.ui.widgets.controls import Choice, Field
from gputui.ui.widgets.log import LogPanel, job_title
from gputui.ui.widgets.panel import set_height

_SIZE_WIDTH, _WIDE_SIZE_WIDTH, _MORE_WIDTH = 29, 44, 36
_SIZE_HEIGHT, _LEAST_FIT_HEIGHT = 8, 4
LEAST_BETWEEN = _SIZE_HEIGHT - 1 + _LEAST_FIT_HEIGHT - 1  # without the last row of one, and the heading of the other
_ABOUT = {
    "keep": "The GPU stays yours if the connection drops, and `gputui shell` returns to it. It costs while idle.",
    "environment": "The Python environment that the job activates. With none, it has that of this terminal.",
}


class NewTab(Widget):
    def __init__(self) -> None:
        super().__init__(id="new")
        self.run, self.cards, self.sizes, self.more = RunPanel(), CardTable(), SizePanel(), MorePanel()
        self._fit, self._verdict = FitPanel(), VerdictPanel()
        self._choose = Horizontal(self.cards, self.sizes, self.more, id="choose")
        self._below = Horizontal(self._fit, id="below")
        self._script: ScriptPage | None = None
        self._latest: LogPanel | None = None

    def compose(self) -> ComposeResult:
        yield from (self.run, self._choose, self._below, self._verdict)

    async def prepare(self, state: ScreenState) -> None:
        """Makes the parts that this state shows for the first time."""
        is_wide = self.app.size.width >= WIDE
        if state.page == "more" or is_wide:
            await self.more.fill()
        if is_wide and not self._latest:
            self._latest = LogPanel("latest", can_focus=False)
            await self._below.mount(self._latest)
        if state.page == "script" and not self._script:
            self._script = ScriptPage()
            await self.mount(self._script, before=self._verdict)

    def show_above_and_below(self, state: ScreenState) -> int:
        """The run and the verdict, which take what they need. Gives their height."""
        focused, (width, height) = self.screen.focused, self.app.size
        is_typing = isinstance(focused, Field) and (bool(focused.value) or not isinstance(focused, RunField))
        self.run.show(state, arrows_turn=not is_typing)
        return self._verdict.show(state, max(20, width - 4), height) + (4 if state.draft.run == "sweep" else 3)

    def show_between(self, state: ScreenState, room: int) -> None:
        draft, (width, height) = state.draft, self.app.size
        is_wide, on_script = width >= WIDE, state.page == "script"
        self._choose.display = self._below.display = not on_script
        if self._script:
            self._script.display = on_script
            if on_script:
                self._script.show(draft, state.offers)
                return
        self.set_class(is_wide, "wide")
        self.more.display = is_wide or state.page == "more"
        self.cards.display = is_wide or state.page != "more"
        # The cards' height depends on the window, so that they stay still under the arrows; but Fit keeps a row.
        wanted = min(len(inventory(draft.reading.cluster)) + 4, (height - 10) // 2)
        rows = max(_SIZE_HEIGHT - 1, min(max(wanted, 11 if is_wide else _SIZE_HEIGHT), room - _LEAST_FIT_HEIGHT))
        set_height(self._choose, rows)
        beside = _WIDE_SIZE_WIDTH + _MORE_WIDTH if is_wide else _SIZE_WIDTH
        self.cards.show_state(state, width - beside - 2, rows - 3)
        self.sizes.show(draft, self._explanation(state, _WIDE_SIZE_WIDTH - 4, rows - 9) if is_wide else None)
        self.more.show(draft)
        self._fit.show(state)
        if self._latest:
            self._latest.display = is_wide
            row = state.jobs.chosen
            self._latest.show(state.jobs, job_title(row, row.state.lower()) if row else "Latest job")

    def on_card_table_argument_begun(self, message: CardTable.ArgumentBegun) -> None:
        program = self.run.program
        if program.display and program.value:
            self.screen.set_focus(program)
            program.cursor_position = len(program.value)
            program.insert_text_at_cursor(f" {message.character.strip()}")

    def _explanation(self, state: ScreenState, width: int, room: int) -> Text:
        general, particular = self._about_focus(state)
        rows = [text(row) for row in folded(particular, width, max(1, room))]
        rows += [text((row, "dim")) for row in folded(general, width, max(1, room - len(rows)))]
        return lines(rows[: max(0, room)])

    def _about_focus(self, state: ScreenState) -> tuple[str, str]:
        """What the control in use is for, and what there is to say of its present value."""
        focused = self.screen.focused
        if isinstance(focused, Choice):
            return _ABOUT.get(focused.key) or about_choice(focused), ""
        key = focused.key if isinstance(focused, Field) else "cards"
        return about(key), remark(state.draft, key)

    def hint(self, state: ScreenState) -> str:
        """For the line above the keys, where the control in use is not one of every day."""
        focused = self.screen.focused
        if state.page == "script" and isinstance(focused, Field | Choice):
            general, particular = self._about_focus(state)
            return particular or general
        is_rare = isinstance(focused, Choice) or (isinstance(focused, Field) and focused.key in MORE)
        if is_rare and self.app.size.width < WIDE:
            general, particular = self._about_focus(state)
            return particular or general
        return ""

    def control(self, key: str) -> Widget:
        """A field by its key; else the page's first control."""
        fields: dict[str, Widget] = {
            "program": self.run.program,
            "sweep": self.run.sweep,
            **self.sizes.fields,
            **self.more.fields,
        }
        if key == "script" and self._script:
            return self.run.program if self.run.program.display else self._script.preview
        return fields.get(key, self.cards)
