"""The fields: the four that every request has, and the rest."""

from rich.text import Text
from textual.app import ComposeResult
from textual.widget import Widget

from gputui.lint.guidance import likeliest
from gputui.model import format
from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import FIELDS
from gputui.ui.form.hints import hints
from gputui.ui.text import URGENT, action_text, lines, text
from gputui.ui.widgets.controls import Field
from gputui.ui.widgets.panel import Words, entitle

MORE = ("partition", "nodes", "account", "qos", "constraint", "name", "vram", "model", "preset")
_EXAMPLES = {"constraint": "none", "vram": "such as 40G", "model": "such as 7B", "preset": "a name, F6"}


class SizePanel(Words):
    """It writes the labels and hints itself, and its fields lie over them: each widget fewer speeds the start."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.fields = {key: Field(key) for key in ("gpus", "cpus", "memory", "time")}
        entitle(self, "Size")

    def compose(self) -> ComposeResult:
        yield from self.fields.values()

    def show(self, draft: Draft, explanation: Text | None) -> None:
        """Where there is room for an explanation, the other fields are in view already."""
        found, rows = hints(draft), []
        fit = likeliest(draft.build.verdict)
        in_effect = {"cpus": str(fit.allocation.cpus), "memory": format.size(fit.allocation.memory)} if fit else {}
        if fit and not fit.allocation.memory:
            del in_effect["memory"]
        in_effect |= {"gpus": "all"} if draft.reading.cluster.topology.has_undeclared_gpus else {}
        hint_column = 11 if explanation is None else 15
        for key, field in self.fields.items():
            field.show(draft, in_effect.get(key, ""))
            hint = (found[key].text, URGENT if found[key].urgent else "dim")
            rows.append(text(FIELDS[key].label.ljust(hint_column), hint))
            if key == "memory":
                rows.append(text(("     --mem is not VRAM", "dim")))
        script = action_text("F3", "Script…", "script")
        if explanation is None:
            rows.append(text(action_text("F2", "More…", "more"), "  ", script))
        else:
            rows += [script, text(), explanation]
        self.say(lines(rows))


class MorePanel(Widget):
    """Its fields are made when first wanted, which keeps the start quick."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.fields: dict[str, Field] = {}
        entitle(self, "More")

    async def fill(self) -> None:
        if not self.fields:
            self.fields = {key: Field(key) for key in MORE}
            await self.mount_all(part for key in MORE for part in (Words(FIELDS[key].label), self.fields[key]))

    def show(self, draft: Draft) -> None:
        verdict = draft.build.verdict
        in_effect = {"partition": verdict.partition, "account": verdict.account, "qos": verdict.qos}
        for key, field in self.fields.items():
            field.show(draft, in_effect.get(key) or _EXAMPLES.get(key, ""))
            field.set_class(key in _EXAMPLES, "example")
