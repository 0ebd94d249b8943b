"""The batch script: what it does around the program, and its text as it stands."""

import os
from typing import get_args

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from gputui.flow.offers import Offers
from gputui.model import format
from gputui.model.choices import Launcher
from gputui.model.errors import InputError
from gputui.model.format import capitalised
from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import FIELDS
from gputui.ui.text import ACCENT, URGENT, action_text, lines, text
from gputui.ui.widgets.controls import Choice, Field
from gputui.ui.widgets.panel import Words, entitle

_LAUNCHERS = {
    "single": "One process sees all the GPUs.",
    "per-gpu": "One task for each GPU: for Lightning, JAX and MPI.",
    "torchrun": "One torchrun on each node, with a worker for each GPU.",
    "share": "Several processes on one GPU, sharing its VRAM. F1 has the cluster's other ways.",
}
_TICKS = {
    "checkpoint": ("Checkpoint", "Send USR1 before the time limit, and requeue a program that handles it."),
    "monitor": ("Monitor", "Log GPU load and memory, for the Jobs tab and gputui review."),
    "nsys": ("Nsight Systems", "Run under nsys profile."),
    "check_gpus": ("Check GPUs", "Stop at once if no GPU is visible."),
    "jupyter": ("Jupyter", "Start a notebook server beside the program."),
}
_MOST_LINES = 2000


class ScriptPage(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._launcher = Choice("launcher", "Launcher ", get_args(Launcher))
        self._ticks = [Choice(key, label) for key, (label, _) in _TICKS.items()]
        self._fields = [Field(key) for key in ("copies", "stage", "modules", "venv", "conda", "apptainer", "runs")]
        labelled = (part for field in self._fields for part in (Words(FIELDS[field.key].label), field))
        self._options = VerticalScroll(
            self._launcher, *labelled, *self._ticks, id="options", classes="panel", can_focus=False
        )
        self._text = Static()
        self.preview = VerticalScroll(self._text, id="preview", classes="panel")
        self._drawn_from: Draft | None = None
        entitle(self._options, "Around it")

    def compose(self) -> ComposeResult:
        yield from (self._options, self.preview)

    def show(self, draft: Draft, offers: Offers) -> None:
        if draft is self._drawn_from:
            return
        self._drawn_from, options = draft, draft.build.choices.script_options
        self._options.display = bool(options)
        offered = {
            "modules": [" ".join(offers.modules)] if offers.modules else [],
            "venv": [found.value for found in offers.environments if found.kind == "venv"],
            "conda": [found.value for found in offers.environments if found.kind == "conda"],
        }
        for field in self._fields:
            values = offered.get(field.key)
            field.offered = tuple(values or ())
            field.show(draft, f"→ {values[0]}" if values else "")
            field.set_class(bool(values), "example")
        for choice in (self._launcher, *self._ticks) if options else ():
            choice.show(getattr(options, choice.key))
        keys = text(action_text("F6", "Save", "save"), "  ", action_text("F7", "Edit", "edit"))
        entitle(self.preview, draft.build.script_name if options or draft.opened else "Script", keys)
        try:
            if not (options or draft.opened):
                raise InputError("this request has no script of gputui's making")
            rows = os.fsdecode(draft.build.script).splitlines()[:_MOST_LINES]
            self._text.update(lines([text((row, _style_of(row))) for row in rows], wrap=True))
        except InputError as error:
            self._text.update(lines([text((format.ended(capitalised(str(error))), URGENT))], wrap=True))


def about_choice(choice: Choice) -> str:
    return _TICKS[choice.key][1] if choice.key in _TICKS else _LAUNCHERS.get(str(choice.value), "")


def _style_of(row: str) -> str:
    if row.startswith("#SBATCH"):
        return ACCENT
    return "dim" if row.lstrip().startswith("#") else ""
