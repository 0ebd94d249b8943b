"""What to run, and all that a script would do around it."""

from typing import ClassVar, get_args

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import Input

from gputui.flow.build import program_text
from gputui.flow.offers import Offers
from gputui.model import format
from gputui.model.script_options import SCRIPT_OPTIONS, ScriptOptions
from gputui.scripts.sweep import task_count
from gputui.ui.form.draft import Draft, Run
from gputui.ui.form.draft_runs import runs_for
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, Part, clipped_in_front, lines, text
from gputui.ui.widgets.controls import Choice, Field
from gputui.ui.widgets.panel import Words, entitle

NO_ENVIRONMENT = "none"
_SHOWN_ELSEWHERE = ("jupyter", "sweeps")


class RunTurned(Message):
    """To the next kind of run, or the one before."""

    def __init__(self, step: int) -> None:
        super().__init__()
        self.step = step


class RunField(Field):
    """Up and Down go through what is offered. While it is empty, Left and Right still choose the run."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "offer(-1)", show=False),
        Binding("down", "offer(1)", show=False),
    ]

    def action_offer(self, step: int) -> None:
        if self.take_offer(step):
            return
        if step > 0:
            self.screen.focus_next()
        elif self.key == "sweep":
            self.screen.focus_previous()

    def action_cursor_left(self, select: bool = False) -> None:
        if self.value:
            super().action_cursor_left(select)
        else:
            self.post_message(RunTurned(-1))

    def action_cursor_right(self, select: bool = False) -> None:
        if self.value:
            Input.action_cursor_right(self, select)
        else:
            self.post_message(RunTurned(1))


class KeepBox(Choice):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "run(-1)", show=False),
        Binding("right", "run(1)", show=False),
    ]

    def action_run(self, step: int) -> None:
        self.post_message(RunTurned(step))


class RunPanel(Words):
    """The kinds of run stand in its title, so that each takes one row and the panels below stay still."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.program, self.sweep = RunField("program"), RunField("sweep")
        self.program.select_on_focus = self.sweep.select_on_focus = False  # one key would replace a long line
        self._keep, self._environment = KeepBox("keep", "Keep if disconnected"), Choice("environment", "Env ", [""])

    def compose(self) -> ComposeResult:
        yield from (self.program, self.sweep, self._keep, self._environment)

    def show(self, state: ScreenState, *, arrows_turn: bool) -> None:
        draft, offers = state.draft, state.offers
        options, remark = draft.build.choices.script_options, _remark(draft)
        has_program = not draft.opened and (draft.run in ("program", "sweep") or bool(draft.choices.request.program))
        has_sweep = draft.run == "sweep"
        self.program.display, self.sweep.display = has_program, has_sweep
        environment = _environment_name(options, offers)
        has_environments = state.page != "script" and (bool(offers.environments) or environment != NO_ENVIRONMENT)
        self._keep.display = draft.run == "shell" and not remark
        self._environment.display = draft.run != "shell" and not remark and has_environments
        self.set_class(has_sweep, "with-sweep")

        width = self.app.size.width - 4
        tasks = format.count(task_count(options.sweeps), "task") if options and options.sweeps else ""
        first = _apart(text(("  $", "dim")) if has_program else _about(draft, width - 26), (remark, "dim"), width)
        self.say(lines([first, _apart(text(("for", "dim")), tasks, width)]))
        self.program.offered = tuple(program_text(program.words) for program in offers.programs)
        self.program.show(draft, "such as python train.py --lr {lr}" if has_sweep else "such as python train.py")
        self.sweep.show(draft, "such as lr=0.1,0.01 seed=1..3")
        self._keep.show(draft.choices.keep)
        self._environment.values = [NO_ENVIRONMENT, *(environment.name for environment in offers.environments)]
        self._environment.show(environment)

        below = text(" · ".join(_additions(options)))
        if has_program and not draft.choices.request.program and offers.programs:
            here = " · ".join(program.path for program in offers.programs[:6])
            below = text(below, "  " if below else "", ("↓ ", f"bold {ACCENT}"), (here, "dim"))
        elif draft.run != "shell" and offers.modules and not (options and options.modules):
            below = text(below, "  " if below else "", (f"with your modules: {' '.join(offers.modules)}", "dim"))
        buttons = Text("  ").join(_button(draft, run) for run in get_args(Run))
        entitle(self, text("Run  ", buttons, ("  ←→" if arrows_turn else "", "not bold dim default")), below)


def _apart(left: Text, right: Part, width: int) -> Text:
    return text(left, " " * max(1, width - len(left) - len(text(right))), right)


def _button(draft: Draft, run: Run) -> Text:
    if run == draft.run:
        return text((f"● {run.title()}", f"bold {ACCENT}"))
    button = text((f"○ {run.title()}", "not bold default" if run in runs_for(draft) else "not bold default dim"))
    button.stylize(Style.from_meta({"@click": f"screen.do('run', '{run}')"}))
    return button


def _about(draft: Draft, room: int) -> Text:
    if draft.opened:
        is_changed = draft.build.needs_saving and draft.build.script != draft.saved
        before, after = "", ", changed: F6 saves it" if is_changed else ""
        if draft.run == "shell":
            before, after = "A shell with what ", " asks for"
        return text(before, (clipped_in_front(draft.opened.name, room - len(before + after)), "bold"), after)
    if draft.run == "notebook":
        return text("JupyterLab on a GPU node, in your browser")
    return text("A shell on a GPU node, in this terminal")


def _remark(draft: Draft) -> str:
    """In place of the choice that does not apply."""
    if draft.opened:
        return "" if draft.run == "shell" else "your script; F3 shows it"
    if draft.choices.request.tool != "sbatch":
        return "attended; ^T for sbatch" if draft.run != "shell" else ""
    return "a batch script" if draft.choices.script_options and not draft.build.choices.script_options else ""


def _environment_name(options: ScriptOptions | None, offers: Offers) -> str:
    value = (options.venv or options.conda) if options else ""
    return next((found.name for found in offers.environments if found.value == value), value or NO_ENVIRONMENT)


def _additions(options: ScriptOptions | None) -> list[str]:
    """By their flags' names, so that nothing that came with a preset or the last request is unseen."""
    found, plain = [], ScriptOptions()
    for name in (name for name in SCRIPT_OPTIONS if options and name not in _SHOWN_ELSEWHERE):
        value = getattr(options, name)
        is_in_the_choice = name == "venv" or (name == "conda" and not (options and options.venv))
        if value != getattr(plain, name) and not is_in_the_choice:
            words = " ".join(value) if isinstance(value, tuple) else value
            found.append(name.replace("_", "-") if value is True else f"{name} {words}")
    return found
