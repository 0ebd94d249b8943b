"""The main screen: the frame around the tabs. It shows the state, and hands keys and messages to the actions."""

import time
from collections.abc import Callable
from functools import cached_property, partial
from inspect import isawaitable
from typing import TYPE_CHECKING, ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from gputui.host.python_envs import read_workspace
from gputui.model.errors import InputError
from gputui.slurm.cluster_source import ClusterSource
from gputui.slurm.queries import QueryBatch
from gputui.syntax.source import is_pasted
from gputui.ui.actions.background import Estimator, Refresher, first_reading
from gputui.ui.actions.form_actions import Editing, Navigation
from gputui.ui.controls import FilterField, Picker, TextField
from gputui.ui.form.draft import RunKind
from gputui.ui.form.opening import Opener, after_refusal, on_last_request, remember
from gputui.ui.frame import KeyStrip, NoticeLine, TitleBar
from gputui.ui.key_rules import Focus, unavailable
from gputui.ui.keys import KEYS, TYPED, TabName
from gputui.ui.new_tab.card_table import CardTable
from gputui.ui.new_tab.run_panels import RunStepped
from gputui.ui.new_tab.tab import LEAST_MIDDLE_HEIGHT, NewTab
from gputui.ui.runtime import ExitAction, StartScreen
from gputui.ui.state import ScreenState, Store, job_in_view
from gputui.ui.table import Table

if TYPE_CHECKING:  # the start does not wait for these
    from gputui.ui.actions.following import Following
    from gputui.ui.actions.launching import Launching
    from gputui.ui.actions.searching import Searching
    from gputui.ui.cluster_tab import ClusterTab
    from gputui.ui.jobs_tab import JobsTab
    from gputui.ui.searched_log import SearchField

_TAB_OF = {key.action: key.tab for key in KEYS}


def first_state(origin: ClusterSource, batch: QueryBatch | None, opener: Opener | None, tab: TabName) -> ScreenState:
    """Reads the cluster, and opens a request on it. This blocks, so it is for a thread."""
    reading, is_complete = first_reading(origin, batch)
    draft, notice = (opener or on_last_request)(reading)
    if draft.build.verdict.outcome == "never" and (fresh := reading.afresh()) is not reading:
        draft, notice = (opener or on_last_request)(fresh)
    is_complete &= draft.reading.is_fresh
    if tab == "jobs" and not notice.urgent:
        notice = notice._replace(text="")  # it is about New
    return ScreenState(draft, notice, read_workspace(), tab=tab, is_reading=not is_complete)


def _bindings() -> list[BindingType]:
    named = ((name, key.action) for key in KEYS for name in key.keys.split(",") if name)
    return [Binding(name, f"do('{action}')", show=False, priority=name not in TYPED) for name, action in named]


def _is_shown(widget: Widget) -> bool:
    return all(node.display for node in widget.ancestors_with_self)


class MainScreen(StartScreen):
    BINDINGS: ClassVar[list[BindingType]] = _bindings()

    def __init__(self, app: App[ExitAction], state: ScreenState, batch: QueryBatch | None, job_id: str | None) -> None:
        """`batch` has the first queries, of which some may still be running. `job_id` is the job to show."""
        super().__init__()
        self.store = store = Store(app, state)
        store.listeners.append(self._changed)
        self._unfinished, self._job_id = batch if state.is_reading else None, job_id
        self._title, self._new, self._notice, self._keys = TitleBar(), NewTab(), NoticeLine(), KeyStrip()
        self._jobs: JobsTab | None = None  # these two are made when first shown, which keeps the start quick
        self._cluster: ClusterTab | None = None
        self._is_drawn = False

        self.refresher, self._estimator = Refresher(store), Estimator(store)
        self._editing = Editing(store)
        self._navigation = Navigation(store, self._editing, partial(self._prepare, refocus=True))

    # These are made after the first picture, which need not wait for all that they import.

    @cached_property
    def _following(self) -> "Following":
        from gputui.ui.actions.following import Following

        return Following(self.store, self.refresher)

    @cached_property
    def _searching(self) -> "Searching":
        from gputui.ui.actions.searching import Searching

        return Searching(self.store)

    @cached_property
    def _launching(self) -> "Launching":
        from gputui.ui.actions.launching import Launching

        return Launching(self.store, self.refresher, self._estimator, self._following.follow)

    @cached_property
    def _actions(self) -> dict[str, Callable[..., object]]:
        """What each action of `KEYS` and of the palette does."""
        from gputui.ui.actions.job_actions import JobActions
        from gputui.ui.actions.job_fixing import JobFixing

        editing, navigation, launching = self._editing, self._navigation, self._launching
        job, fixing = JobActions(self.store, self._following), JobFixing(self.store, self._following)
        return {
            "launch": self._launch,
            "launch_prints": launching.print,
            "take_card": editing.take_found_card,
            "copy": launching.copy,
            "print": launching.print,
            "run": self._choose_run,
            "fix": editing.apply_fix,
            "next_fix": editing.next_fix,
            "switch_tool": editing.switch_tool,
            "more": partial(navigation.toggle_page, "more"),
            "model": partial(navigation.toggle_page, "model"),
            "script": partial(navigation.toggle_page, "script"),
            "save": navigation.save,
            "edit": editing.edit_script,
            "afresh": editing.start_afresh,
            "open_preset": editing.open_preset,
            "end_typing": self._refocus,
            "show_job": self._show_job,
            "open_array": self._following.open_array,
            "close_array": self._following.close_array,
            "search": self._search,
            "next_match": partial(self._searching.step, 1),
            "previous_match": partial(self._searching.step, -1),
            "fix_job": fixing.confirm,
            "next_job_fix": fixing.next_fix,
            "enter_job": job.enter,
            "retry_job": job.retry,
            "cancel_job": job.cancel,
            "load_job": job.load,
            "copy_job": job.copy,
            "copy_link": job.copy_link,
            "print_job": job.print,
            "use_card": self._use_card,
            "filter": self._find,
            "jobs": partial(navigation.go_to, "jobs"),
            "cluster": partial(navigation.go_to, "cluster"),
            "next_tab": partial(navigation.step_tab, 1),
            "previous_tab": partial(navigation.step_tab, -1),
            "refresh": self.refresher.read_again,
            "palette": self._palette,
            "help": self._help,
            "back": self._back,
            "leave": navigation.back,
            "quit": navigation.quit,
        }

    # Starting and ending

    def compose(self) -> ComposeResult:
        yield from (self._title, self._new, self._notice, self._keys)

    def on_mount(self) -> None:
        self._show()
        self.set_focus(self._new.control(self.store.state.draft.empty_field or "cards"))
        self.set_interval(10, lambda: self._title.show(self.store.state))
        self.call_after_refresh(self._begin)

    async def _begin(self) -> None:
        """Starts what the first picture did not have to wait for."""
        self.refresher.begin(self._unfinished)
        self._estimator.begin()
        await self._prepare()
        self._following.begin(self._job_id)

    def touched(self) -> None:
        """Notes a key or a click. The first after a long pause has the cluster read again."""
        was_idle, self.store.last_touched = self.store.is_idle, time.monotonic()
        if was_idle:
            self.refresher.read_again()

    def remember_request(self) -> None:
        remember(self.store.state.draft)

    def opener_after_refusal(self, slurms_words: str) -> Opener:
        """Opens the next screen on this request, which salloc or srun has refused."""
        return partial(after_refusal, self.store.state.draft, slurms_words)

    # Showing the state

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        self._show()
        if (before.tab, before.page, before.jobs.is_enlarged) != (state.tab, state.page, state.jobs.is_enlarged):
            self.call_next(self._prepare, refocus=True)
        elif self.focused is None or not _is_shown(self.focused):
            self._refocus()

    async def _prepare(self, *, refocus: bool = False) -> None:
        """Makes the widgets that the state shows for the first time."""
        from gputui.ui.cluster_tab import ClusterTab
        from gputui.ui.jobs_tab import JobsTab

        state = self.store.state
        await self._new.prepare(state)
        if state.tab == "jobs" and not self._jobs:
            self._jobs, refocus = JobsTab(), True
            await self.mount(self._jobs, after=self._new)
        if state.tab == "cluster" and not self._cluster:
            self._cluster = ClusterTab()
            await self.mount(self._cluster, after=self._new)
        self._show()
        if refocus:
            self._refocus()

    def _show(self) -> None:
        state = self.store.state
        self._title.show(state)
        self._keys.show(state, self._focus)
        self._new.display = state.tab == "new"
        room = self.app.size.height - 2  # without the title and the keys
        if self._new.display:
            room -= self._new.show_run_and_verdict(state)
            room -= self._notice.show(state, self._new.hint(state), room - LEAST_MIDDLE_HEIGHT)
            self._new.show_middle(state, room)
        else:
            self._notice.show(state, "", room)
        for name, tab in (("jobs", self._jobs), ("cluster", self._cluster)):
            if tab:
                tab.display = name == state.tab
                if tab.display and tab.is_mounted:
                    tab.show(state)

    async def on_resize(self) -> None:
        if self._is_drawn:
            await self._prepare()
        self._is_drawn = True

    # The focus

    @property
    def focus_chain(self) -> list[Widget]:
        """The controls in the order of composing. Textual goes by their places, which a burst of keys can outrun."""
        return [widget for widget in self.walk_children(Widget) if widget.focusable and _is_shown(widget)]

    @property
    def _focus(self) -> Focus:
        if isinstance(self.focused, Input):
            return "field"
        return "log" if self._jobs and self.focused is self._jobs.log_panel else "other"

    def _refocus(self) -> None:
        """Puts the focus on the first control of the page."""
        state = self.store.state
        if state.tab == "new":
            first = {"form": "cards", "more": state.first_of_more}.get(state.page, state.page)
            self.set_focus(self._new.control(first))
        elif state.tab == "jobs" and self._jobs:
            self.set_focus(self._jobs.log_panel if state.jobs.is_enlarged or state.jobs.search else self._jobs.table)
        elif state.tab == "cluster" and self._cluster:
            self.set_focus(self._cluster.table)

    def _focus_empty_field(self) -> None:
        if key := self.store.state.draft.empty_field:
            self.set_focus(self._new.control(key))

    def on_descendant_focus(self) -> None:
        self._show()

    # The widgets' messages

    def on_text_field_typed(self, message: TextField.Typed) -> None:
        self._editing.type(message.key, message.value)

    def on_filter_field_filtered(self, message: FilterField.Filtered) -> None:
        self.store.update(filters={**self.store.state.filters, message.tab: message.words})

    def on_search_field_sought(self, message: "SearchField.Sought") -> None:
        self._searching.look_for(message.words)

    def on_picker_picked(self, message: Picker.Picked) -> None:
        with self.store.telling_failures():
            self._editing.pick(message.key, message.value)

    def on_card_table_card_chosen(self, message: CardTable.CardChosen) -> None:
        with self.store.telling_failures():
            self._editing.choose_card(message.kind)

    def on_card_table_unfolded(self) -> None:
        self.store.update(is_unfolded=True)

    def on_run_stepped(self, message: RunStepped) -> None:
        with self.store.telling_failures():
            self._editing.step_run(message.step)
        self._focus_empty_field()

    def on_jobs_tab_chosen(self, message: "JobsTab.Chosen") -> None:
        self.store.tell("")
        self._following.choose(message.job_id)

    def on_table_moved(self, message: Table.Moved) -> None:
        if self._cluster and message.table is self._cluster.table:
            kind = self._cluster.kind_at(message.at)
            self.store.update(cluster_card=kind.key if kind else None)

    async def action_show_tab(self, tab: TabName) -> None:
        if tab != self.store.state.tab and self.store.state.stage == "editing":
            await self._navigation.go_to(tab)

    def take_paste(self, pasted: str) -> bool:
        """Opens a pasted request, and tells whether it was one. Anything else goes to the field in use."""
        is_a_program = self.focused is self._new.run.program and pasted.lstrip().startswith(("srun", "-"))
        if not self.is_active or self.store.state.tab != "new" or not is_pasted(pasted) or is_a_program:
            return False
        with self.store.telling_failures():
            self._editing.paste(pasted)
        return True

    # The keys

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state = self.store.state
        if action != "do":
            return True
        name = str(parameters[0])
        if state.stage == "submitting" or _TAB_OF.get(name) not in (None, state.tab):
            return False
        return name not in unavailable(state, self._focus)

    async def action_do(self, name: str, *arguments: str) -> None:
        with self.store.telling_failures():
            if _TAB_OF.get(name) == "jobs" and name != "close_array" and not job_in_view(self.store.state):
                raise InputError("No job is chosen.")
            if isawaitable(outcome := self._actions[name](*arguments)):
                await outcome

    async def _launch(self) -> None:
        from gputui.ui.actions.launching import EmptyFieldError

        try:
            await self._launching.launch()
        except EmptyFieldError as error:
            self.set_focus(self._new.control(error.key))
            raise

    async def _choose_run(self, run: RunKind) -> None:
        self._editing.choose_run(run)
        if self.store.state.tab != "new":
            await self._navigation.go_to("new")
        self._focus_empty_field()

    def _show_job(self) -> None:
        self.store.update_jobs(is_enlarged=True)
        self._refocus()

    def _search(self) -> None:
        self._searching.begin()
        if self._jobs:
            self.set_focus(self._jobs.log_panel.field, scroll_visible=False)

    async def _back(self) -> None:
        state = self.store.state
        if state.tab == "jobs" and state.jobs.search:
            self._searching.end()
            if self._jobs:
                self.set_focus(self._jobs.log_panel)
        elif state.tab == "jobs" and state.jobs.array and not (state.jobs.is_enlarged or "jobs" in state.filters):
            self._following.close_array()
        else:
            await self._navigation.back()

    async def _use_card(self) -> None:
        if self._cluster:
            self._editing.choose_card(self._cluster.kind_at(self._cluster.table.cursor_row))
            await self._navigation.go_to("new")

    def _find(self) -> None:
        state = self.store.state
        if tab := {"jobs": self._jobs, "cluster": self._cluster}.get(state.tab):
            self.store.update(filters={state.tab: "", **state.filters})
            self.set_focus(tab.filter)
        elif self._new.cards.display and state.page != "script":
            self.set_focus(self._new.cards)
            self.store.update(filters={"new": "", **state.filters})

    async def _palette(self) -> None:
        from gputui.ui.dialogs import open_palette

        await open_palette(self, self.store.state, self.action_do)

    async def _help(self) -> None:
        from gputui.ui.dialogs import help_dialog

        await self.app.push_screen(help_dialog(self.store.state, self.app.size.width))
