"""What the keys do to the form: edit and save its request, and move between its pages and the other tabs."""

import os
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import replace

from textual.app import SuspendNotSupported

from gputui.flow.workload import with_workload_text
from gputui.gpus.kinds import GpuKind
from gputui.host import presets, process
from gputui.host.python_envs import with_environment
from gputui.model import format
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.script_options import ScriptOptions
from gputui.report.fix_rows import in_brief
from gputui.report.inventory import cards_found
from gputui.ui.form.draft import FRESH, Draft, RunKind
from gputui.ui.form.estimates import is_being_asked, is_foreign_script
from gputui.ui.form.opening import Notice, Opening, on_paste, opening_on, replaces_preset, save_preset
from gputui.ui.keys import TAB_NAMES, TabName
from gputui.ui.state import Page, ScreenState, Store


def _without_filter(state: ScreenState, tab: TabName) -> dict[TabName, str]:
    return {other: words for other, words in state.filters.items() if other != tab}


class Editing:
    """Changes the request on the screen, and saves it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._before_script: tuple[Draft, UserChoices] | None = None  # the draft before F3, and the choices just after

    @property
    def _draft(self) -> Draft:
        return self._store.state.draft

    def type(self, key: str, text: str) -> None:
        self._store.edit(self._draft.typed(key, text))

    def pick(self, key: str, value: bool | str) -> None:
        """Takes the new value of a tick box, or of a choice among words."""
        draft, options = self._draft, self._draft.choices.script_options or ScriptOptions()
        if key == "keep":
            draft = draft.rebuilt(replace(draft.choices, keep=bool(value)))
        elif key == "use":
            draft = draft.with_workload(with_workload_text(draft.choices.workload, "use", str(value)))
        elif key == "recompute":
            draft = draft.with_workload(draft.choices.workload._replace(recompute=bool(value)))
        elif key == "environment":
            named = (found for found in self._store.state.workspace.environments if found.name == value)
            draft = draft.with_script_options(with_environment(options, next(named, None)))
        else:
            draft = draft.with_script_options(options._replace(**{key: value}))  # type: ignore[arg-type, unused-ignore]
        self._store.edit(draft)

    def choose_card(self, kind: GpuKind | None) -> None:
        self._store.edit(self._draft.on_card(kind))

    def take_found_card(self) -> None:
        """Ends the search for a card, and moves the request to the first match unless it is on one."""
        state, chosen = self._store.state, self._draft.chosen_cards
        found = [row.kind for row in cards_found(self._draft.reading.cluster, state.filters.get("new", ""))]
        self._store.update(filters=_without_filter(state, "new"))
        if state.filters.get("new", "").strip() and found and not any(kind in found for kind in chosen):
            self.choose_card(found[0])

    def choose_run(self, run: RunKind) -> None:
        self._store.edit(self._draft.with_run(run, self._store.state.workspace))

    def step_run(self, step: int) -> None:
        runs = self._draft.possible_runs
        self.choose_run(runs[(runs.index(self._draft.run) + step) % len(runs)])

    def switch_tool(self) -> None:
        self._store.edit(self._draft.with_other_tool())

    def begin_script(self) -> None:
        """Makes the request a batch job, so that the script's page has something to show."""
        before = draft = self._draft
        if draft.run == "shell" and not draft.opened and not draft.choices.request.program:
            draft = draft.with_run("program", self._store.state.workspace)
        self._store.edit(draft.with_script_options(draft.choices.script_options))
        self._before_script = before, self._draft.choices

    def drop_unused_script(self) -> None:
        """Undoes `begin_script` after a mere look at the script's page."""
        if not self._before_script:
            return
        (before, untouched), self._before_script = self._before_script, None
        if self._draft.choices == untouched and not before.choices.request.program:
            self._store.edit(before.reloaded(self._draft.reading))

    def apply_fix(self) -> None:
        """Applies the fix that is shown. For another cluster's script, the first on offer is to port it."""
        from gputui.ui.dialogs import program_needs_dialog

        state, draft = self._store.state, self._draft
        if draft.errors:
            return
        if is_being_asked(draft, state.estimates):
            raise InputError("The site has not answered yet. A fix shows once it has.")
        fixes = draft.build.assessment.fixes if state.estimates.fixes is None else state.estimates.fixes
        offers = [None, *fixes] if is_foreign_script(draft) else [*fixes]
        if not offers:
            raise InputError("There is no fix to apply.")
        if fix := offers[state.fix_at % len(offers)]:
            self._store.edit(draft.fixed(fix), Notice(f"Applied: {in_brief(fix)}"))
            if fix.program_needs:
                self._store.app.push_screen(program_needs_dialog(fix))
        else:
            self._port()

    def _port(self) -> None:
        from gputui.flow.port import port  # few need it, and it would delay every start

        draft = self._draft
        assert draft.opened
        script = draft.opened._replace(data=draft.build.script)
        ported = port(script, draft.reading, draft.login_node)
        losses = (str(change.message) for change in ported.changes if change.code == Code.GIVEN_UP)
        lost = "".join(f" {format.capitalised(loss)}." for loss in losses)
        notice = Notice(f"Ported, not yet saved.{lost} F1 lists the changes; F6 saves.", ported.gives_up)
        self._store.edit(draft.with_script_text(ported.script), notice)
        self._store.update(ported=ported.changes)

    def next_fix(self) -> None:
        self._store.update(fix_at=self._store.state.fix_at + 1)

    def start_afresh(self) -> None:
        self._store.open(Opening(Draft.of(self._draft.reading, FRESH)))

    def paste(self, text: str) -> None:
        self._store.open(on_paste(self._draft.reading, text))

    def open_preset(self, name: str) -> None:
        self._store.open(opening_on(Draft.of(self._draft.reading, presets.load_preset(name)), f"Opened {name}."))

    def save_preset(self, name: str) -> None:
        if self._store.state.notice.warns_of != "replacing a preset" and replaces_preset(self._draft, name):
            warning = f"There is another preset {name}. F6 again replaces it."
            self._store.update(notice=Notice(warning, urgent=True, warns_of="replacing a preset"))
            return
        save_preset(self._draft, name)
        self._store.tell(f"Saved. Open it with: gputui --preset {shlex.quote(name)}")

    def save_script(self) -> None:
        """Saves the script, and names the directives that an opened one has lost."""
        before, draft = self._draft, self._draft.with_script_saved()
        saved = f"Saved {draft.build.script_name}"
        if before.opened and draft.opened:
            had, has = (script.read_for(draft.reading).request for script in (before.opened, draft.opened))
            gone = [f"--{name}" for name in had.options if name not in has]
            saved += f", without {format.listed(gone)}" if gone else ""
        self._store.note(saved)
        self._store.edit(draft, Notice(f"{saved}."))

    def edit_script(self) -> None:
        """Saves the script, hands the terminal to the user's editor, and opens what that leaves."""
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
        draft, notice = opening_on(Draft.of_script(self._draft.reading, path))
        self._store.edit(draft, Notice(result.err, True) if result.err else notice)


class Navigation:
    """Moves between the tabs and the pages of New, and out of gputui."""

    def __init__(self, store: Store, editing: Editing, settle: Callable[[], Awaitable[None]]) -> None:
        """`settle` makes the page and moves the focus there, before the next key is read."""
        self._store, self._editing, self._settle = store, editing, settle

    async def go_to(self, tab: TabName, page: Page = "form", first_of_more: str = "partition") -> None:
        filters = _without_filter(self._store.state, "new")
        self._store.update(tab=tab, page=page, first_of_more=first_of_more, filters=filters, notice=Notice())
        await self._settle()

    async def step_tab(self, step: int) -> None:
        await self.go_to(TAB_NAMES[(TAB_NAMES.index(self._store.state.tab) + step) % len(TAB_NAMES)])

    async def toggle_page(self, page: Page) -> None:
        state = self._store.state
        if (state.tab, state.page) == ("new", page):
            await self.back()
            return
        if page == "script" and not state.draft.choices.script_options:
            self._editing.begin_script()
        await self.go_to("new", page)

    async def save(self) -> None:
        """Saves the script or the preset. Without either, goes to the field for a preset's name."""
        state = self._store.state
        name = state.draft.texts["preset"].strip()
        if state.draft.errors:
            raise InputError("A field cannot be read; mend it first.")
        if state.page == "script" or (state.draft.opened and not name):
            self._editing.save_script()
        elif name:
            self._editing.save_preset(name)
        else:
            await self.go_to("new", "more", "preset")

    async def back(self) -> None:
        """Leaves one thing: a filter, the enlarged job, a tab or a page, and at last gputui itself."""
        store, state = self._store, self._store.state
        if state.tab in state.filters:
            store.update(filters=_without_filter(state, state.tab))
            await self._settle()
        elif state.tab == "jobs" and state.jobs.is_enlarged:
            store.update_jobs(is_enlarged=False)
            await self._settle()
        elif (state.tab, state.page) != ("new", "form"):
            if state.page == "script":
                self._editing.drop_unused_script()
            await self.go_to("new")
        else:
            await self.quit()

    async def quit(self) -> None:
        state = self._store.state
        if state.draft.has_unsaved_script and state.notice.warns_of != "quitting":
            warning = "The script's changes are not saved. F6 saves them; the same key again quits."
            self._store.update(notice=Notice(warning, urgent=True, warns_of="quitting"))
        else:
            await self._store.app.run_action("leave")
