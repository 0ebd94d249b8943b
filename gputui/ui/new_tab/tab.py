"""The New tab: how its panels share the room, and the two panels of fields."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.widget import Widget

from gputui.lint.guidance import likeliest
from gputui.model import format
from gputui.report.inventory import inventory
from gputui.ui.controls import Picker, TextBox, TextField, entitle, set_height
from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import FIELDS
from gputui.ui.form.hints import remark, size_hints
from gputui.ui.new_tab.card_table import CardTable
from gputui.ui.new_tab.fit_figures import FitFigures
from gputui.ui.new_tab.run_panels import RunField, RunPanel, ScriptPage, about_picker
from gputui.ui.new_tab.verdict_panel import TALL, VerdictPanel
from gputui.ui.state import WIDE, ScreenState
from gputui.ui.text import URGENT, action_text, folded, lines, text

if TYPE_CHECKING:
    from gputui.ui.log_panel import LogPanel
    from gputui.ui.new_tab.fit_panel import FitPanel
    from gputui.ui.new_tab.model_panel import ModelPanel

_SIZE_WIDTH, _WIDE_SIZE_WIDTH, _MORE_WIDTH, _LATEST_WIDTH = 29, 44, 36, 56  # as in style.tcss
_SIZE_HEIGHT, _FIGURES_HEIGHT, _LEAST_BELOW = 7, 5, 5
LEAST_MIDDLE_HEIGHT = _SIZE_HEIGHT + 3  # with one row of Fit
_SIZE_FIELDS = ("gpus", "cpus", "memory", "time")
_MORE_FIELDS = ("partition", "nodes", "account", "qos", "constraint", "name", "vram", "preset")
_EXAMPLES = {"constraint": "none", "vram": "such as 40G", "preset": "a name, F6"}
_ABOUT_CARDS = "Arrows choose a card, and / finds one. Its VRAM is fixed, and comes with it."


class NewTab(Widget):
    def __init__(self) -> None:
        super().__init__(id="new")
        self.run, self.cards, self._sizes, self._more = RunPanel(), CardTable(), SizePanel(), MorePanel()
        self._figures, self._verdict = FitFigures(), VerdictPanel()
        self._choose = Widget(self.cards, Widget(self._sizes, self._figures, id="side"), self._more, id="choose")
        self._below = Widget(id="below")
        self._fit: FitPanel | None = None
        self._script: ScriptPage | None = None
        self._model: ModelPanel | None = None
        self._latest: LogPanel | None = None
        self._explains_beside = False  # Size has room to say what the control in use is for

    def compose(self) -> ComposeResult:
        yield from (self.run, self._choose, self._below, self._verdict)

    async def prepare(self, state: ScreenState) -> None:
        """Makes the parts that this state shows for the first time."""
        is_wide, is_tall = self.app.size.width >= WIDE, self.app.size.height >= TALL
        if state.page == "more" or is_wide:
            await self._more.fill()
        if is_tall and not self._fit:
            from gputui.ui.new_tab.fit_panel import FitPanel

            self._fit = FitPanel()
            await self._below.mount(self._fit, before=self._latest)
        if is_wide and is_tall and not self._latest:
            from gputui.ui.log_panel import LogPanel

            self._latest = LogPanel("latest", can_focus=False)
            await self._below.mount(self._latest)
        if state.page == "model" and not self._model:
            from gputui.ui.new_tab.model_panel import ModelPanel

            self._model = ModelPanel()
            await self._below.mount(self._model, before=self._latest)
        if state.page == "script" and not self._script:
            self._script = ScriptPage()
            await self.mount(self._script, before=self._verdict)

    def show_run_and_verdict(self, state: ScreenState) -> int:
        """Shows the top and the bottom panel, which take the room that they need. Gives their height."""
        focused, (width, height) = self.screen.focused, self.app.size
        is_typing = isinstance(focused, TextField) and (bool(focused.value) or not isinstance(focused, RunField))
        self.run.show(state, arrows_choose=not is_typing and state.page != "model")
        return self._verdict.show(state, max(20, width - 4), height) + (4 if state.draft.run == "sweep" else 3)

    def show_middle(self, state: ScreenState, room: int) -> None:
        """Shows the script's page, or else the cards, the fields and Fit, in the rows that are left."""
        on_script = state.page == "script"
        self._choose.display = self._below.display = not on_script
        if self._script:
            self._script.display = on_script
        if self._script and on_script:
            self._script.show(state.draft, state.workspace)
        else:
            self._show_form(state, room)

    def _show_form(self, state: ScreenState, room: int) -> None:
        draft, (width, height) = state.draft, self.app.size
        is_wide = width >= WIDE
        self.set_class(is_wide, "wide")
        self._more.display = is_wide or state.page == "more"
        self.cards.display = is_wide or state.page != "more"
        is_tall, on_model = height >= TALL, state.page == "model"
        self._below.display = is_tall or on_model
        self._figures.display = not self._below.display and room >= LEAST_MIDDLE_HEIGHT
        rows = max(_SIZE_HEIGHT, room)
        if (
            self._below.display
        ):  # the cards' height then depends on the window, so that they stay still under the arrows
            wanted = min(len(inventory(draft.reading.cluster)) + 4, (height - 10) // 2 if is_tall else _SIZE_HEIGHT + 1)
            rows = max(_SIZE_HEIGHT, min(max(wanted, 11 if is_wide else _SIZE_HEIGHT + 1), room - _LEAST_BELOW))
        set_height(self._choose, rows)
        side = _WIDE_SIZE_WIDTH if is_wide else _SIZE_WIDTH
        self.cards.show_state(state, width - side - _MORE_WIDTH * is_wide - 2, rows - 3)
        self._more.show(draft)
        self._show_side(state, side - 4, rows)
        self._show_below(state, width - 4 - _LATEST_WIDTH * (is_wide and is_tall), room - rows)

    def _show_side(self, state: ScreenState, width: int, rows: int) -> None:
        """Shows Size, and Fit's figures if they stand under it."""
        for_figures = min(_FIGURES_HEIGHT, rows - _SIZE_HEIGHT) if self._figures.display else 0
        if for_figures:
            set_height(self._figures, for_figures)
            self._figures.show(state, width, for_figures - 2)
        spare = rows - for_figures - _SIZE_HEIGHT
        self._explains_beside = self.has_class("wide") and spare > 3
        explanation = self._explanation(state.draft, width, spare - 2) if self._explains_beside else text()
        self._sizes.show(state.draft, explanation, is_wide=self.has_class("wide"), has_spare_row=spare > 0)

    def _show_below(self, state: ScreenState, width: int, rows: int) -> None:
        is_tall = self.app.size.height >= TALL
        if self._fit:
            self._fit.display = is_tall and state.page != "model"
            self._fit.show(state)
        if self._model:
            self._model.display = state.page == "model"
        if self._model and self._model.display:
            self._model.show(state.draft, width, rows - 4)
        if self._latest:
            from gputui.ui.log_panel import job_title

            self._latest.display = is_tall and self.has_class("wide")
            row = state.jobs.chosen
            self._latest.show(state.jobs, job_title(row, row.state.lower()) if row else "Latest job")

    def _about_focus(self, draft: Draft) -> tuple[str, str]:
        """What the control in use is for, and what there is to say of its present value."""
        focused = self.screen.focused
        if isinstance(focused, Picker):
            return about_picker(focused), ""
        if isinstance(focused, TextField) and focused.key in FIELDS:
            return FIELDS[focused.key].about, remark(draft, focused.key)
        return _ABOUT_CARDS, remark(draft, "cards")

    def _explanation(self, draft: Draft, width: int, room: int) -> Text:
        general, particular = self._about_focus(draft)
        rows = [text(row) for row in folded(particular, width, max(1, room))]
        rows += [text((row, "dim")) for row in folded(general, width, max(1, room - len(rows)))]
        return lines(rows[: max(0, room)])

    def hint(self, state: ScreenState) -> str:
        """Explains the control in use, for the line above the keys, unless it is an everyday one or has room beside."""
        focused = self.screen.focused
        if not isinstance(focused, TextField | Picker):
            return ""
        if state.page == "model":  # its panel needs the room
            return ""
        is_rare = isinstance(focused, Picker) or focused.key in _MORE_FIELDS
        if state.page == "script" or (is_rare and not self._explains_beside):
            general, particular = self._about_focus(state.draft)
            return particular or general
        return ""

    def control(self, key: str) -> Widget:
        """The field with this key. For "script" it is the first control of that page, and otherwise the cards."""
        if key == "script" and self._script:
            return self.run.program if self.run.program.display else self._script.preview
        fields = {"program": self.run.program, "sweeps": self.run.sweep, **self._sizes.fields, **self._more.fields}
        return (fields | (self._model.fields if self._model else {})).get(key, self.cards)


class SizePanel(TextBox):
    """The four fields that every request has. They lie over its own labels, as each widget fewer speeds the start."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.fields = {key: TextField(key) for key in _SIZE_FIELDS}

    def compose(self) -> ComposeResult:
        yield from self.fields.values()

    def show(self, draft: Draft, explanation: Text, *, is_wide: bool, has_spare_row: bool) -> None:
        """Shows the fields. Without a spare row, the keys to the other pages stand in the border."""
        hints, in_effect, rows = size_hints(draft), _sizes_in_effect(draft), []
        hint_column = 15 if is_wide else 11
        for key, field in self.fields.items():
            field.show(draft, in_effect.get(key, ""))
            hint = (hints[key].text, URGENT if hints[key].urgent else "dim")
            rows.append(text(FIELDS[key].label.ljust(hint_column), hint))
            if key == "memory":
                rows.append(text(("     --mem is not VRAM", "dim")))
        keys = action_text("F3", "Script…", "script")
        if not is_wide:  # a wide screen has the other fields in view
            keys = text(action_text("F2", "More…", "more"), "  ", keys)
        self.say(lines([*rows, keys, text(), explanation]))
        entitle(self, "Size", "" if has_spare_row else keys)


def _sizes_in_effect(draft: Draft) -> dict[str, str]:
    """What Slurm would give, for the fields whose options the request leaves out."""
    sizes = {"gpus": "all"} if draft.reading.cluster.topology.has_undeclared_gpus else {}
    if fit := likeliest(draft.build.verdict):
        sizes["cpus"] = str(fit.allocation.cpus)
        sizes["memory"] = format.size(fit.allocation.memory) if fit.allocation.memory else ""
    return sizes


class MorePanel(Widget):
    """The other fields. They are made when first wanted, which keeps the start quick."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.fields: dict[str, TextField] = {}

    async def fill(self) -> None:
        if not self.fields:
            self.fields = {key: TextField(key) for key in _MORE_FIELDS}
            await self.mount_all(part for key in self.fields for part in (TextBox(FIELDS[key].label), self.fields[key]))

    def show(self, draft: Draft) -> None:
        verdict = draft.build.verdict
        entitle(self, "More", "" if self.app.size.width >= WIDE else action_text("F9", "Model…", "model"))
        in_effect = {"partition": verdict.partition, "account": verdict.account, "qos": verdict.qos}
        for key, field in self.fields.items():
            field.show(draft, in_effect.get(key) or _EXAMPLES.get(key, ""))
            field.set_class(key in _EXAMPLES, "example")
