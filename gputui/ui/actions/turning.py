"""Turning between the tabs and the pages."""

from collections.abc import Awaitable, Callable
from typing import get_args

from gputui.model.errors import InputError
from gputui.ui.actions.editing import Editing
from gputui.ui.form.opening import Notice
from gputui.ui.keys import Tab
from gputui.ui.state import Page
from gputui.ui.store import Store

_UNSAVED = "The script's changes are not saved. F6 saves them; the same key again quits."


class Turning:
    def __init__(self, store: Store, editing: Editing, settle: Callable[[], Awaitable[None]]) -> None:
        """`settle` makes the page and moves the focus there, before the next key is read."""
        self._store, self._editing, self._settle = store, editing, settle

    async def to(self, tab: Tab, page: Page = "form", first_of_more: str = "partition") -> None:
        self._store.update(tab=tab, page=page, first_of_more=first_of_more, notice=Notice())
        await self._settle()

    async def toggle(self, tab: Tab) -> None:
        await self.to("new" if self._store.state.tab == tab else tab)

    async def step(self, step: int) -> None:
        tabs = get_args(Tab)
        await self.to(tabs[(tabs.index(self._store.state.tab) + step) % len(tabs)])

    async def toggle_page(self, page: Page) -> None:
        state = self._store.state
        if (state.tab, state.page) == ("new", page):
            await self.back()
            return
        if page == "script" and not state.draft.choices.script_options:
            self._editing.write_script()
        await self.to("new", page)

    async def save(self) -> None:
        """The script or the preset; without either, to the field for a preset's name."""
        state = self._store.state
        name = state.draft.texts["preset"].strip()
        if state.draft.errors:
            raise InputError("A field cannot be read; mend it first.")
        if state.page == "script" or (state.draft.opened and not name):
            self._editing.save_script()
        elif name:
            self._editing.save_preset(name)
        else:
            await self.to("new", "more", "preset")

    async def back(self) -> None:
        """One step at a time: a filter, the enlarged job, a tab or a page, and then gputui itself."""
        store, state = self._store, self._store.state
        if state.tab in state.filters:
            store.update(filters={tab: words for tab, words in state.filters.items() if tab != state.tab})
            await self._settle()
        elif state.tab == "jobs" and state.jobs.is_enlarged:
            store.update_jobs(is_enlarged=False)
            await self._settle()
        elif (state.tab, state.page) != ("new", "form"):
            if state.page == "script":
                self._editing.drop_unused_script()
            await self.to("new")
        else:
            await self.quit()

    async def quit(self) -> None:
        state = self._store.state
        if state.draft.has_unsaved_script and state.notice.warns_of != "quitting":
            self._store.update(notice=Notice(_UNSAVED, urgent=True, warns_of="quitting"))
        else:
            await self._store.app.run_action("leave")
