"""Changing the request, and saving it."""

import os
import shlex
from dataclasses import replace

from textual.app import SuspendNotSupported

from gputui.flow.offers import with_environment
from gputui.gpus.kinds import GpuKind
from gputui.host import presets, process
from gputui.model import format
from gputui.model.choices import ScriptOptions, UserChoices
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.report.fix_rows import in_brief
from gputui.ui.form import draft_runs
from gputui.ui.form.draft import FRESH, Draft, Run
from gputui.ui.form.opening import Notice, Opening, opening_on, pasted
from gputui.ui.form.outlook import is_being_asked, is_foreign_script
from gputui.ui.form.saving import replaces_preset, save_preset
from gputui.ui.store import Store


class Editing:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._without_script: Draft | None = None
        self._first_script: UserChoices | None = None

    @property
    def _draft(self) -> Draft:
        return self._store.state.draft

    def type(self, key: str, text: str) -> None:
        self._store.edit(self._draft.typed(key, text))

    def choose(self, kind: GpuKind | None) -> None:
        self._store.edit(self._draft.on_card(kind))

    def run(self, run: Run) -> None:
        self._store.edit(draft_runs.running(self._draft, run, self._store.state.offers))

    def turn_run(self, step: int) -> None:
        runs = draft_runs.runs_for(self._draft)
        self.run(runs[(runs.index(self._draft.run) + step) % len(runs)])

    def switch_tool(self) -> None:
        self._store.edit(draft_runs.with_other_tool(self._draft))

    def write_script(self) -> None:
        draft = self._without_script = self._draft
        if draft.run == "shell" and not draft.opened and not draft.choices.request.program:
            draft = draft_runs.running(draft, "program", self._store.state.offers)
        self._store.edit(draft.with_script_options(draft.choices.script_options))
        self._first_script = self._draft.choices

    def drop_unused_script(self) -> None:
        """After a mere look at the script's page."""
        before, self._without_script = self._without_script, None
        if before and self._draft.choices == self._first_script and not before.choices.request.program:
            self._store.edit(before.reloaded(self._draft.reading))

    def turn(self, key: str, value: object) -> None:
        """A tick box, or one of several words."""
        draft, before = self._draft, self._draft.choices.script_options or ScriptOptions()
        if key == "keep":
            draft = draft.becoming(replace(draft.choices, keep=bool(value)))
        elif key == "environment":
            named = (found for found in self._store.state.offers.environments if found.name == value)
            options = with_environment(ScriptOptions(), next(named, None))
            draft = draft.with_script_options(before._replace(venv=options.venv, conda=options.conda))
        else:
            draft = draft.with_script_options(before._replace(**{key: value}))  # type: ignore[arg-type, unused-ignore]
        self._store.edit(draft)

    def fix(self) -> None:
        state, draft = self._store.state, self._draft
        if draft.errors:
            return
        if is_being_asked(draft, state.outlook):
            raise InputError("The site has not answered yet. A fix shows once it has.")
        fixes = draft.build.assessment.fixes if state.outlook.fixes is None else state.outlook.fixes
        offers = [None, *fixes] if is_foreign_script(draft) else [*fixes]
        if not offers:
            raise InputError("There is no fix to apply.")
        if fix := offers[state.fix_at % len(offers)]:
            self._store.edit(draft.fixed(fix), f"Applied: {in_brief(fix)}")
        else:
            self._port()

    def _port(self) -> None:
        from gputui.flow.port import port

        draft = self._draft
        assert draft.opened
        found = port(draft.opened._replace(data=draft.build.script), draft.reading, draft.machine)
        lost = "".join(f" {change.message!s}." for change in found.changes if change.code == Code.GIVEN_UP)
        notice = Notice(f"Ported, not yet saved.{lost} F1 lists the changes; F6 saves.", found.gives_up)
        self._store.set(
            self._store.state.with_draft(draft.with_script_text(found.script))._replace(
                notice=notice, ported=found.changes
            )
        )

    def next_fix(self) -> None:
        self._store.update(fix_at=self._store.state.fix_at + 1)

    def afresh(self) -> None:
        self._store.open(Opening(Draft.of(self._draft.reading, FRESH)))

    def paste(self, text: str) -> None:
        self._store.open(pasted(self._draft.reading, text))

    def open_preset(self, name: str) -> None:
        self._store.open(opening_on(Draft.of(self._draft.reading, presets.load_preset(name)), f"Opened {name}."))

    def save_script(self) -> None:
        before, draft = self._draft, self._draft.with_script_saved()
        saved = f"Saved {draft.build.script_name}"
        if before.opened:
            had, has = (script.read_for(draft.reading).request for script in (before.opened, draft.opened) if script)
            gone = [f"--{name}" for name in had.options if name not in has]
            saved += f", without {format.listed(gone)}" if gone else ""
        self._store.note(saved)
        self._store.edit(draft, f"{saved}.")

    def save_preset(self, name: str) -> None:
        warning = f"There is another preset {name}. F6 again replaces it."
        if self._store.state.notice.warns_of != "replacing a preset" and replaces_preset(self._draft, name):
            self._store.update(notice=Notice(warning, urgent=True, warns_of="replacing a preset"))
            return
        save_preset(self._draft, name)
        self._store.tell(f"Saved. Open it with: gputui --preset {shlex.quote(name)}")

    def edit_script(self) -> None:
        if not (self._draft.opened or self._draft.build.choices.script_options):
            raise InputError("There is no script to edit; F3 writes one.")
        self.save_script()
        path = self._draft.build.script_name
        try:
            editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
            with self._store.app.suspend():
                result = process.hand_over([*editor, os.path.abspath(path)])
        except (ValueError, SuspendNotSupported) as error:
            raise InputError(str(error)) from None
        opening = opening_on(Draft.of_script(self._draft.reading, path))
        self._store.set(
            self._store.state.with_draft(opening.draft)._replace(
                notice=Notice(result.err, True) if result.err else opening.notice
            )
        )
