"""The main screen. It shows the state, and hands keys and the widgets' messages to the actions."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from inspect import isawaitable
from typing import TYPE_CHECKING, ClassVar, cast, get_args

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Tabs

from gputui.model.errors import InputError
from gputui.slurm.queries import QueryBatch
from gputui.syntax.source import is_pasted
from gputui.ui.actions.editing import Editing
from gputui.ui.actions.forecasting import Forecasting
from gputui.ui.actions.reading import Reading
from gputui.ui.actions.turning import Turning
from gputui.ui.form.draft import Run
from gputui.ui.frame import KeyStrip, NoticeLine, TitleBar
from gputui.ui.keys import KEYS, TYPED, Tab
from gputui.ui.new.card_table import CardTable
from gputui.ui.new.run_panel import RunTurned
from gputui.ui.new.tab import LEAST_BETWEEN, NewTab
from gputui.ui.state import ScreenState, job_in_view, unavailable
from gputui.ui.store import Store
from gputui.ui.widgets.controls import Choice, Field
from gputui.ui.widgets.table import Table
from gputui.ui.workers import off_thread

if TYPE_CHECKING:
    from gputui.ui.actions.following import Following
    from gputui.ui.actions.job_actions import JobActions
    from gputui.ui.actions.launching import Launching
    from gputui.ui.cluster_tab import ClusterTab
    from gputui.ui.jobs_tab import JobsTab

_TAB_OF = {key.action: key.tab for key in KEYS}


def _bindings() -> list[BindingType]:
    """Letters and signs give way to a field, and all other keys work while typing."""
    found: list[BindingType] = []
    for key in KEYS:
        for at, name in enumerate(filter(None, key.keys.split(","))):
            shown, is_listed = key.shown.split()[0], bool(key.label) and not at
            found.append(Binding(name, f"do('{key.action}')", key.label, is_listed, shown, name not in TYPED))
    return found


def _is_shown(widget: Widget) -> bool:
    return all(node.display for node in widget.ancestors_with_self)


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = _bindings()

    def __init__(self, store: Store, unfinished: QueryBatch | None, job_id: str | None) -> None:
        super().__init__()
        self.store, self._unfinished, self._job_id = store, unfinished, job_id
        self._title, self._new, self._notice = TitleBar(), NewTab(), NoticeLine()
        self._jobs: JobsTab | None = None
        self._cluster: ClusterTab | None = None
        self._editing, self._reading = Editing(store), Reading(store)
        self._turning = Turning(store, self._editing, lambda: self._prepare(refocus=True))
        self._is_drawn = self._has_resumed = False

    # What the first picture does not need is imported after it.

    @cached_property
    def _following(self) -> "Following":
        from gputui.ui.actions.following import Following

        return Following(self.store, self._reading)

    @cached_property
    def _launching(self) -> "Launching":
        from gputui.ui.actions.launching import Launching

        return Launching(self.store, self._reading, lambda job_id: self._following.follow(job_id))

    @cached_property
    def _job_actions(self) -> "JobActions":
        from gputui.ui.actions.job_actions import JobActions

        return JobActions(self.store, self._following)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._new, self._notice, KeyStrip(compact=True, show_command_palette=False))

    @property
    def focus_chain(self) -> list[Widget]:
        """In the order of composing. Textual goes by places, which a burst of keys reaches before they are laid out."""
        focusable = (widget for widget in self.walk_children(Widget) if widget.focusable)
        return [widget for widget in focusable if _is_shown(widget)]

    def on_mount(self) -> None:
        self.store.listeners.append(self._changed)
        self._show()
        self.set_focus(self._new.control(self._unfilled or "cards"))
        self.set_interval(10, lambda: self._title.show(self.store.state))
        self.call_after_refresh(self._begin)

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = self._has_resumed  # at first they are fresh, and applying them again slows the start
        self._has_resumed = True

    async def _begin(self) -> None:
        self._reading.begin(self._unfinished)
        Forecasting(self.store).begin()
        await self._prepare()
        self.store.start(self._begin_following)

    async def _begin_following(self) -> None:
        await off_thread(lambda: import_module("gputui.ui.actions.following"))
        self._following.begin(self._job_id)

    def touched(self, now: float) -> None:
        was_idle, self.store.last_touched = self.store.is_idle, now
        if was_idle:
            self._reading.again()

    # Showing the state

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        self._show()
        if (before.tab, before.page, before.jobs.is_enlarged) != (state.tab, state.page, state.jobs.is_enlarged):
            self.call_next(self._prepare, refocus=True)
        elif self.focused is None or not _is_shown(self.focused):
            self._refocus()
        if (before.tab, unavailable(before)) != (state.tab, unavailable(state)):
            self.refresh_bindings()

    async def _prepare(self, *, refocus: bool = False) -> None:
        """Makes what the state shows for the first time."""
        state = self.store.state
        await self._new.prepare(state)
        if state.tab == "jobs" and not self._jobs:
            from gputui.ui.jobs_tab import JobsTab

            self._jobs, refocus = JobsTab(), True
            await self.mount(self._jobs, after=self._new)
        if state.tab == "cluster" and not self._cluster:
            from gputui.ui.cluster_tab import ClusterTab

            self._cluster = ClusterTab()
            await self.mount(self._cluster, after=self._new)
        self._show()
        if refocus:
            self._refocus()

    def _show(self) -> None:
        state = self.store.state
        self._title.show(state)
        self._new.display = state.tab == "new"
        room = self.app.size.height - 2
        if self._new.display:
            room -= self._new.show_above_and_below(state)
            room -= self._notice.show(state, self._new.hint(state), room - LEAST_BETWEEN)
            self._new.show_between(state, room)
        else:
            self._notice.show(state, "", room)
        for name, tab in (("jobs", self._jobs), ("cluster", self._cluster)):
            if tab:
                tab.display = name == state.tab
                if tab.display and tab.is_mounted:
                    tab.show(state)

    def _refocus(self) -> None:
        state = self.store.state
        if state.tab == "new":
            first = {"form": "cards", "more": state.first_of_more, "script": "script"}[state.page]
            self.set_focus(self._new.control(first))
        elif state.tab == "jobs" and self._jobs:
            self.set_focus(self._jobs.log_panel if state.jobs.is_enlarged else self._jobs.table)
        elif state.tab == "cluster" and self._cluster:
            self.set_focus(self._cluster.table)

    @property
    def _unfilled(self) -> str | None:
        """The first field that this kind of run needs, and that is empty."""
        draft = self.store.state.draft
        if draft.run in ("program", "sweep") and not draft.opened and not draft.choices.request.program:
            return "program"
        return "sweep" if draft.run == "sweep" and not draft.texts["sweep"] else None

    async def on_resize(self) -> None:
        if self._is_drawn:
            await self._prepare()
        self._is_drawn = True

    def on_descendant_focus(self) -> None:
        self._show()

    # The widgets' messages

    def on_field_typed(self, message: Field.Typed) -> None:
        if message.key in get_args(Tab):
            self.store.update(filters={**self.store.state.filters, cast(Tab, message.key): message.value})
        else:
            self._editing.type(message.key, message.value)

    def on_choice_turned(self, message: Choice.Turned) -> None:
        with self.store.telling_failures():
            self._editing.turn(message.key, message.value)

    def on_card_table_chosen(self, message: CardTable.Chosen) -> None:
        with self.store.telling_failures():
            self._editing.choose(message.kind)

    def on_card_table_unfolded(self) -> None:
        self.store.update(is_unfolded=True)

    def on_run_turned(self, message: RunTurned) -> None:
        with self.store.telling_failures():
            self._editing.turn_run(message.step)
        if self._unfilled:
            self.set_focus(self._new.control(self._unfilled))

    def on_jobs_tab_chosen(self, message: "JobsTab.Chosen") -> None:
        self.store.tell("")
        self._following.choose(message.job_id)

    def on_table_moved(self, message: Table.Moved) -> None:
        if self._cluster and message.table is self._cluster.table:
            kind = self._cluster.kind_at(message.at)
            self.store.update(cluster_card=kind.key if kind else None)

    async def on_tabs_tab_activated(self, message: Tabs.TabActivated) -> None:
        tab = cast(Tab, message.tabs.active.removeprefix("tab-"))
        if tab != self.store.state.tab and self.store.state.stage == "editing":
            await self._turning.to(tab)

    def take_paste(self, pasted: str) -> bool:
        """Whether it was a whole request. Anything else goes to the field in use."""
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
        return name not in unavailable(state)

    async def action_do(self, name: str, *arguments: str) -> None:
        editing, turning = self._editing, self._turning
        actions: dict[str, Callable[..., object]] = {
            "launch": self._launch,
            "launch_prints": lambda: self._launching.print(),
            "copy": lambda: self._launching.copy(),
            "print": lambda: self._launching.print(),
            "run": self._run,
            "fix": editing.fix,
            "next_fix": editing.next_fix,
            "switch_tool": editing.switch_tool,
            "more": lambda: turning.toggle_page("more"),
            "script": lambda: turning.toggle_page("script"),
            "save": turning.save,
            "edit": editing.edit_script,
            "afresh": editing.afresh,
            "open_preset": editing.open_preset,
            "show_job": self._show_job,
            "enter_job": lambda: self._job_actions.enter(),
            "retry_job": lambda: self._job_actions.retry(),
            "cancel_job": lambda: self._job_actions.cancel(),
            "load_job": lambda: self._job_actions.load(),
            "copy_job": lambda: self._job_actions.copy(),
            "copy_link": lambda: self._job_actions.copy_link(),
            "print_job": lambda: self._job_actions.print(),
            "use_card": self._use_card,
            "filter": self._find,
            "jobs": lambda: turning.toggle("jobs"),
            "cluster": lambda: turning.toggle("cluster"),
            "next_tab": lambda: turning.step(1),
            "previous_tab": lambda: turning.step(-1),
            "refresh": self._reading.again,
            "palette": self._palette,
            "help": self._help,
            "back": turning.back,
            "leave": turning.back,
            "quit": turning.quit,
        }
        with self.store.telling_failures():
            if _TAB_OF.get(name) == "jobs" and name != "show_job" and not job_in_view(self.store.state):
                raise InputError("No job is chosen.")
            if isawaitable(outcome := actions[name](*arguments)):
                await outcome

    async def _launch(self) -> None:
        from gputui.ui.actions.launching import MissingError

        try:
            await self._launching.launch()
        except MissingError as error:
            self.set_focus(self._new.control(error.key))
            raise

    async def _run(self, run: Run) -> None:
        self._editing.run(run)
        if self.store.state.tab != "new":
            await self._turning.to("new")
        if self._unfilled:
            self.set_focus(self._new.control(self._unfilled))

    def _show_job(self) -> None:
        if self._jobs and self.focused is self._jobs.filter:
            self._refocus()
        elif job_in_view(self.store.state):
            self.store.update_jobs(is_enlarged=True)
            self._refocus()

    async def _use_card(self) -> None:
        if self._cluster and self.focused is self._cluster.filter:
            self._refocus()
        elif self._cluster:
            self._editing.choose(self._cluster.kind_at(self._cluster.table.cursor_row))
            await self._turning.to("new")

    def _find(self) -> None:
        state = self.store.state
        if tab := {"jobs": self._jobs, "cluster": self._cluster}.get(state.tab):
            self.store.update(filters={state.tab: "", **state.filters})
            self.set_focus(tab.filter)
        elif self._new.cards.display and state.page != "script":
            self.set_focus(self._new.cards)
            self._new.cards.start_finding()
            self.store.tell("Type a part of a card's name.")

    async def _palette(self) -> None:
        from gputui.ui.palette import palette

        await self.app.push_screen(palette(self, self.store.state.tab, self.action_do))

    async def _help(self) -> None:
        from gputui.ui.dialogs import Answer, Dialog, text_width
        from gputui.ui.help import help_text

        close = Answer(("escape", "f1", "question_mark", "q", "enter"), "Esc", "Close")
        body = help_text(self.store.state, text_width(self.app.size.width) - 1)
        await self.app.push_screen(Dialog("Help", body, [close], "help"))
