"""The panel that takes a model and its use. It stands in Fit's place, so that the cards stay in view."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget

from gputui.gpus.need import ModelNeed
from gputui.host.model_files import cached_models
from gputui.model.workload import USES
from gputui.report import model_need
from gputui.ui.controls import Picker, TextBox, TextField, entitle
from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import FIELDS
from gputui.ui.text import folded, lines, text

_SETTINGS = ("precision", "batch_size", "tokens")
_INVITATION = "Name a model, and the list above keeps the cards that are enough for it."
_HOW_TO_LOWER = {
    False: "Precision lowers the weights; batch and tokens lower the KV cache.",
    True: "Batch and tokens lower the activations; qlora or more GPUs lower the rest.",
}


class ModelPanel(Widget):
    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.fields = {key: TextField(key) for key in ("model", *_SETTINGS)}
        self.fields["model"].offered = tuple(cached_models())
        self.fields["model"].add_class("example")
        self._use, self._recompute = Picker("use", "for", list(USES)), Picker("recompute", "Checkpointing")
        self._parts = TextBox(id="parts")

    def compose(self) -> ComposeResult:
        yield Horizontal(self.fields["model"], self._use)
        labelled = (part for key in _SETTINGS for part in (TextBox(FIELDS[key].label), self.fields[key]))
        yield Horizontal(*labelled, self._recompute, id="settings")
        yield self._parts

    def show(self, draft: Draft, width: int, room: int) -> None:
        """`room` is the rows below the fields."""
        workload, need, field = draft.choices.workload, draft.build.need.model, self.fields["model"]
        field.show(draft, f"Qwen/Qwen3-8B, a folder or 7B{'; → has your cache' * bool(field.offered)}")
        for key in _SETTINGS:
            self.fields[key].show(draft, str(getattr(need, key)) if need else "")
        self._use.show(workload.use)
        self._recompute.display = workload.trains
        self._recompute.show(workload.recompute)
        if not need:
            entitle(self, "Model")
            self._parts.say(text((_INVITATION, "dim")))
            return
        parts = model_need.part_rows(need, with_flags=False)
        notes = [row for note in model_need.assumptions(need) for row in folded(note, width, max(1, room), " … (F1)")]
        has_room = len(parts) + len(notes) <= room
        entitle(
            self, text("Model", (f" · {model_need.basis(need)}", "not bold default")), "" if has_room else _sum_of(need)
        )
        rows = [*parts, *notes] if has_room else notes
        self._parts.say(lines(map(text, rows)) if rows else text((_HOW_TO_LOWER[need.trains], "dim")))


def _sum_of(need: ModelNeed) -> str:
    return ", ".join(f"{part.name} {part.gb:.{part.gb < 10:d}f}" for part in model_need.parts_of(need))
