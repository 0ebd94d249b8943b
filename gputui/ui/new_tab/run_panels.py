"""What the job runs: the Run panel, and the script's page, which is made from the table of script options."""

import os
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Static

from gputui.host.python_envs import Workspace
from gputui.model import format
from gputui.model.errors import InputError
from gputui.model.script_options import SCRIPT_LAUNCHERS, SCRIPT_OPTIONS, ScriptOptions
from gputui.model.site import FEATURE_OF_OPTION
from gputui.scripts.commands import program_text
from gputui.scripts.option_values import text_of
from gputui.scripts.sweep import task_count
from gputui.ui.controls import Picker, TextBox, TextField, entitle
from gputui.ui.form.draft import Draft, RunKind
from gputui.ui.form.fields import FIELDS
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, URGENT, Part, action_text, clipped_in_front, lines, text

_NO_ENVIRONMENT = "none"
_MOST_SCRIPT_LINES = 2000
_ABOUT = {
    "keep": "The GPU stays yours if the connection drops, and `gputui shell` returns to it. It costs while idle.",
    "environment": "The Python environment that the job activates. With none, it has that of this terminal.",
    "use": "infer runs it; serve adds a long KV cache; lora and qlora train adapters, and full all the weights.",
    "recompute": "Gradient checkpointing: far less VRAM, for a little more time. Your program must turn it on.",
}


class RunStepped(Message):
    """The user asks for the next kind of run, or the one before."""

    def __init__(self, step: int) -> None:
        super().__init__()
        self.step = step


class RunField(TextField):
    """A field of the Run panel. Up and Down go through its offers. While it is empty, Left and Right choose the run."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "offer(-1)", show=False),
        Binding("down", "offer(1)", show=False),
    ]

    def action_offer(self, step: int) -> None:
        if self.take_offer(step):
            return
        if step > 0:
            self.screen.focus_next()
        elif self.key == "sweeps":
            self.screen.focus_previous()

    def action_cursor_left(self, select: bool = False) -> None:
        if self.value:
            super().action_cursor_left(select)
        else:
            self.post_message(RunStepped(-1))

    def action_cursor_right(self, select: bool = False) -> None:
        if self.value:
            Input.action_cursor_right(self, select)
        else:
            self.post_message(RunStepped(1))


class KeepBox(Picker):
    """The tick box for --keep. Left and Right still choose the run."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "run(-1)", show=False),
        Binding("right", "run(1)", show=False),
    ]

    def action_run(self, step: int) -> None:
        self.post_message(RunStepped(step))


class RunPanel(TextBox):
    """The top panel. The kinds of run stand in its title, so that each takes one row and the panels below stay put."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.program, self.sweep = RunField("program"), RunField("sweeps")
        self._keep, self._environment = KeepBox("keep", "Keep if disconnected"), Picker("environment", "Env", [""])

    def compose(self) -> ComposeResult:
        yield from (self.program, self.sweep, self._keep, self._environment)

    def show(self, state: ScreenState, *, arrows_choose: bool) -> None:
        """With `arrows_choose`, the title says that Left and Right choose the run."""
        draft, remark = state.draft, _remark(state.draft)
        self._show_fields(draft, state.workspace)
        self._show_pickers(state, has_room=not remark)
        options, width = draft.build.choices.script_options, self.app.size.width - 4
        prompt = text((f"{'$':>{3 if draft.run == 'sweep' else 1}}", "dim"))
        if not self.program.display:
            prompt, remark = _apart(_description(draft, width - 26), (remark, "dim"), width), ""
        tasks = format.count(task_count(options.sweeps), "task") if options and options.sweeps else ""
        self.say(lines([prompt, _apart(text(("for", "dim")), tasks, width)]))
        buttons = Text("  ").join(_button(draft, run) for run in draft.offered_runs)
        title = text("Run  ", buttons, ("  ←→" if arrows_choose else "", "not bold dim default"))
        self._show_footnote(text((remark, "dim")) if remark else _footnote(draft, state.workspace), title)

    def _show_footnote(self, footnote: Text, title: Text) -> None:
        """Fills the borders. Beside a program's field there is no room, so a picker then lies on the lower one."""
        room = self.app.size.width - 6
        for picker in (self._keep, self._environment):
            is_on_border = self.program.display or picker is self._environment
            width = min(picker.wanted_width + 2 * is_on_border, room // 2)
            picker.set_class(is_on_border, "on-border")
            picker.styles.width = width
            picker.styles.offset = (self.app.size.width - 4 - width, 1 + self.sweep.display if is_on_border else 0)
            room -= (width + 2) * (picker.display and is_on_border)
        footnote.truncate(max(0, room), overflow="ellipsis")
        entitle(self, title, footnote)

    def _show_fields(self, draft: Draft, workspace: Workspace) -> None:
        is_sweep = draft.run == "sweep"
        self.program.display, self.sweep.display = _has_program_field(draft), is_sweep
        self.set_class(is_sweep, "with-sweep")
        self.program.offered = tuple(program_text(program.words) for program in workspace.programs)
        self.program.show(draft, "such as python train.py --lr {lr}" if is_sweep else "such as python train.py")
        self.sweep.show(draft, "such as lr=0.1,0.01 seed=1..3")

    def _show_pickers(self, state: ScreenState, *, has_room: bool) -> None:
        draft, environments = state.draft, state.workspace.environments
        self._keep.display = has_room and draft.run == "shell" and not draft.reading.cluster.site.disables("keep")
        self._keep.show(draft.choices.keep)
        name = state.workspace.name_of(draft.build.choices.script_options)
        has_environments = state.page != "script" and bool(environments or name)
        self._environment.display = has_room and draft.run != "shell" and has_environments
        self._environment.values = [_NO_ENVIRONMENT, *(found.name for found in environments)]
        self._environment.show(name or _NO_ENVIRONMENT)


def _has_program_field(draft: Draft) -> bool:
    return not draft.opened and (draft.run in ("program", "sweep") or bool(draft.choices.request.program))


def _apart(left: Text, right: Part, width: int) -> Text:
    return text(left, " " * max(1, width - len(left) - len(text(right))), right)


def _button(draft: Draft, run: RunKind) -> Text:
    if run == draft.run:
        return text((f"● {run.title()}", f"bold {ACCENT}"))
    button = text((f"○ {run.title()}", "not bold default" if run in draft.possible_runs else "not bold default dim"))
    button.stylize(Style.from_meta({"@click": f"screen.do('run', '{run}')"}))
    return button


def _description(draft: Draft, room: int) -> Text:
    """What runs, where there is no program to type."""
    if draft.opened:
        is_changed = draft.build.needs_saving and draft.build.script != draft.saved
        before, after = "", ", changed: F6 saves it" if is_changed else ""
        if draft.run == "shell":
            before, after = "A shell with what ", " asks for"
        return text(before, (clipped_in_front(draft.opened.name, room - len(before + after)), "bold"), after)
    if draft.run == "notebook":
        return text(f"JupyterLab on {draft.its_node}, in your browser")
    if draft.run == "editor":
        return text(f"VS Code, Cursor, Zed or PyCharm on {draft.its_node}")
    return text(f"A shell on {draft.its_node}, in this terminal")


def _remark(draft: Draft) -> str:
    """What stands at the right, where neither Keep nor Env applies."""
    if draft.opened:
        return "" if draft.run == "shell" else "your script; F3 shows it"
    if draft.choices.request.tool != "sbatch":
        return "attended; ^T for sbatch" if draft.run != "shell" else ""
    return "a batch script" if draft.choices.script_options and not draft.build.choices.script_options else ""


def _footnote(draft: Draft, workspace: Workspace) -> Text:
    """The lower border: the script's options, and then the programs in this folder or the modules that are loaded."""
    options = draft.build.choices.script_options
    in_use = text(" · ".join(_options_in_use(options)) if options else "")
    gap = "  " if in_use else ""
    if _has_program_field(draft) and not draft.choices.request.program and workspace.programs:
        here = " · ".join(program.path for program in workspace.programs[:6])
        return text(in_use, gap, ("↓ ", f"bold {ACCENT}"), (here, "dim"))
    if draft.run != "shell" and workspace.modules and not (options and options.modules):
        return text(in_use, gap, (f"with your modules: {' '.join(workspace.modules)}", "dim"))
    return in_use


def _options_in_use(options: ScriptOptions) -> list[str]:
    """The options that the panel does not show otherwise, so that nothing from a preset or the last visit is unseen."""
    shown = ("jupyter", "editor", "sweeps", *(options.environment or ())[:1])
    return [
        name.replace("_", "-") if row.kind == "tick" else f"{name} {text_of(options, name)}"
        for name, row in SCRIPT_OPTIONS.items()
        if name not in shown and getattr(options, name) != getattr(ScriptOptions(), name)
    ]


class ScriptPage(Widget):
    """The script's options, beside its text. The launcher comes first, then the fields, then the tick boxes."""

    def __init__(self) -> None:
        super().__init__()
        rows = SCRIPT_OPTIONS.items()
        launchers = [Picker(name, row.label, list(SCRIPT_LAUNCHERS)) for name, row in rows if row.kind == "launcher"]
        ticks = [Picker(name, row.label) for name, row in rows if row.kind == "tick" and name != "editor"]
        self._pickers = [*launchers, *ticks]
        self._fields = [TextField(name) for name, row in rows if name in FIELDS and row.kind != "sweeps"]
        labelled = (part for field in self._fields for part in (TextBox(FIELDS[field.key].label), field))
        self._options = VerticalScroll(*launchers, *labelled, *ticks, id="options", classes="panel", can_focus=False)
        self._text = Static()
        self.preview = VerticalScroll(self._text, id="preview", classes="panel")
        self._drawn_from: Draft | None = None
        entitle(self._options, "Around it")

    def compose(self) -> ComposeResult:
        yield from (self._options, self.preview)

    def show(self, draft: Draft, workspace: Workspace) -> None:
        if draft is self._drawn_from:
            return
        self._drawn_from, options = draft, draft.build.choices.script_options
        self._options.display = bool(options)
        for field in self._fields:
            field.offered = tuple(workspace.values_for(SCRIPT_OPTIONS[field.key]))
            field.show(draft, f"→ {field.offered[0]}" if field.offered else "")
            field.set_class(bool(field.offered), "example")
        if options:
            for picker in self._pickers:
                picker.display = not draft.reading.cluster.site.disables(FEATURE_OF_OPTION.get(picker.key))
                picker.show(getattr(options, picker.key))
        keys = text(action_text("F6", "Save", "save"), "  ", action_text("F7", "Edit", "edit"))
        entitle(self.preview, draft.build.script_name if options or draft.opened else "Script", keys)
        self._text.update(lines(_script_lines(draft), wrap=True))


def _script_lines(draft: Draft) -> list[Text]:
    """The script's text, or else why there is none."""
    if not (draft.build.choices.script_options or draft.opened):
        return [text(("This request has no script of gputui's making.", URGENT))]
    try:
        rows = os.fsdecode(draft.build.script).splitlines()[:_MOST_SCRIPT_LINES]
    except InputError as error:
        return [text((format.ended(format.capitalised(str(error))), URGENT))]
    return [text((row, _style_of(row))) for row in rows]


def _style_of(row: str) -> str:
    if row.startswith("#SBATCH"):
        return ACCENT
    return "dim" if row.lstrip().startswith("#") else ""


def about_picker(picker: Picker) -> str:
    """What a tick box is for, or what the chosen launcher does."""
    if picker.key in _ABOUT:
        return _ABOUT[picker.key]
    if SCRIPT_OPTIONS[picker.key].kind == "launcher":
        return next(launcher.about for name, launcher in SCRIPT_LAUNCHERS.items() if name == picker.value)
    return SCRIPT_OPTIONS[picker.key].about
