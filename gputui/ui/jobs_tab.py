"""The Jobs tab: the list of the jobs or of an array's tasks, what there is to say of the chosen one, and its log."""

import time

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from gputui.jobs.rows import JobRow
from gputui.jobs.since import since_in_words
from gputui.report.job_rows import detail_of, marks_of, state_of, values_in_words
from gputui.ui.controls import COMMAND_SIGNS, FilterField, StrayKeys, entitle, set_height
from gputui.ui.job_about import about_job, nothing_to_show
from gputui.ui.keys import TYPED
from gputui.ui.log_panel import job_title
from gputui.ui.searched_log import SearchedLog
from gputui.ui.state import WIDE, JobsState, ScreenState, passes_filter
from gputui.ui.table import Column, Table, width_of
from gputui.ui.text import URGENT, hanging, lines, text

_WORD_PAUSE = 1  # second
_WINDOW = 160  # the rows that the table holds at a time: wording thousands would take seconds


class JobTable(Table):
    """It holds a window of the list, so its own ends are not the list's."""

    class Jumped(Message):
        def __init__(self, at: int) -> None:
            super().__init__()
            self.at = at

    def __init__(self) -> None:
        super().__init__("list")
        self._keys, self._last_key_at = StrayKeys(), 0.0

    def on_key(self, event: events.Key) -> None:
        """Letters amid a word that is typed here are no commands."""
        if event.time - self._last_key_at > _WORD_PAUSE:
            self._keys.forget()
        self._last_key_at = event.time
        if self._keys.is_stray(event, f"{COMMAND_SIGNS}/{''.join(key for key in TYPED if len(key) == 1)}"):
            event.stop()

    def action_jump(self, at: int) -> None:
        self.post_message(self.Jumped(at))


class JobsTab(Widget):
    class Chosen(Message):
        def __init__(self, job_id: str) -> None:
            super().__init__()
            self.job_id = job_id

    def __init__(self) -> None:
        super().__init__(id="jobs")
        self.table, self.filter, self.log_panel = JobTable(), FilterField("jobs"), SearchedLog("log")
        self._words = Static()
        self._words.auto_links = False
        self._about = VerticalScroll(self._words, id="about", classes="panel", can_focus=False)
        self._filtered_from: tuple[object, ...] = ()
        self._passing: list[JobRow] = []
        self._first = 0  # of the window, among those
        self._listed: list[JobRow] = []
        self._said = Text()
        self._state: ScreenState | None = None
        self._details: list[str] = []

    def compose(self) -> ComposeResult:
        yield Vertical(self.filter, self.table, self._about, id="left")
        yield self.log_panel

    def on_mount(self) -> None:
        self.set_interval(1, self._tick)

    def _tick(self) -> None:
        """Draws again when a time has moved on between two readings."""
        state = self._state
        if self.display and state and [detail_of(row.at(_now(state))) for row in self._listed] != self._details:
            self.show(state)

    def show(self, state: ScreenState) -> None:
        self._state, jobs, (width, height) = state, state.jobs, self.app.size
        is_wide = width >= WIDE and not jobs.is_enlarged
        self.set_class(is_wide, "wide")
        width = width * 3 // 5 if is_wide else width
        self.filter.show_filter(state)
        self.table.display, self._about.display = not jobs.is_enlarged, is_wide or not jobs.search

        self._fill_window(state)
        chosen = next((row for row in self._listed if row.id == jobs.chosen_id), None)
        if self._listed and jobs.chosen and not chosen:  # the filter hides it
            self.post_message(self.Chosen(self._listed[0].id))

        most_rows = (height - 4) // (8 if chosen and chosen.editor else 3 if jobs.array else 4)  # its steps need room
        self._show_list(state, width - 2, most_rows=height // 2 if is_wide else most_rows)
        self._show_about(state, chosen, width - 4)
        task = f" · task {chosen.focus.id}" if chosen and chosen.is_array else ""
        name = job_title(chosen) if chosen and not self._about.display else "Log"
        self.log_panel.show(jobs if chosen else JobsState(), text(name, (task, "not bold")))

    def _fill_window(self, state: ScreenState) -> None:
        """Takes the rows around the chosen one, of those that pass the filter. The window moves only near its ends."""
        jobs, filtered_from = state.jobs, (id(state.jobs.listed), state.filters.get("jobs"))
        if filtered_from != self._filtered_from[:2]:
            self._filtered_from = (*filtered_from, jobs.listed)  # which keeps that id from being used again
            self._passing = [row for row in jobs.listed if passes_filter(state, row)]
        at = next((at for at, row in enumerate(self._passing) if row.id == jobs.chosen_id), 0)
        if not _WINDOW // 4 <= at - self._first < _WINDOW - _WINDOW // 4:
            self._first = at - _WINDOW // 2
        self._first = max(0, min(self._first, len(self._passing) - _WINDOW))
        self._listed = [row.at(_now(state)) for row in self._passing[self._first : self._first + _WINDOW]]
        self._details = [detail_of(row) for row in self._listed]

    def _show_about(self, state: ScreenState, row: JobRow | None, width: int) -> None:
        jobs = state.jobs
        is_tall = jobs.is_enlarged or bool(row and (row.editor or row.server or jobs.fixes))
        height = self.app.size.height * (60 if is_tall else 45) // 100
        self._about.styles.max_height = None if self.has_class("wide") else height
        said = about_job(state, row, width, height - 2) if row else [nothing_to_show(state)]
        for trouble in filter(None, (jobs.trouble, jobs.array and jobs.array.gaps)):
            said += hanging(("! ", URGENT), trouble, width)
        if lines(said) != self._said:
            self._said = lines(said)
            self._words.update(lines(said, wrap=True))
        entitle(self._about, job_title(row) if row else "")

    def _show_list(self, state: ScreenState, width: int, most_rows: int) -> None:
        jobs, has_values = state.jobs, bool(state.jobs.array) and any(row.values for row in self._listed)
        cells = [
            [
                text(_sign(row), " ", row.id),
                text(values_in_words(row) if has_values else row.name),
                text((state_of(row).lower(), "red" if row.failed else "")),
                text(str(row.focus.gpus or "-")),
                text(_marks(row), detail),
            ]
            for row, detail in zip(self._listed, self._details)
        ]
        widest = [max((len(row[at]) for row in cells), default=0) for at in range(3)]
        name, share = ("Values", 3) if has_values else ("Name", 5)
        columns = [
            Column("  Task" if jobs.array else "  Job", max(5, widest[0]) + 1),
            Column(name, min(max(len(name), widest[1]), width // share) + 1),
            Column("State", min(max(5, widest[2]), width // 3)),
            Column("GPUs", 4, is_right=True),
        ]
        chosen_at = next((at for at, row in enumerate(self._listed) if row.id == jobs.chosen_id), 0)
        self.table.show([*columns, Column("", max(4, width - width_of(columns) - 1))], cells, chosen_at)
        set_height(self.table, 3 + max(1, min(len(cells), most_rows)))
        passing, total = len(self._passing), len(jobs.listed)
        count = f"{passing:,} of {total:,}" if passing < total else f"{total:,} ↑↓" if total > most_rows else ""
        entitle(self.table, _title(jobs, _now(state)), (count, "dim"))

    def on_table_moved(self, message: Table.Moved) -> None:
        message.stop()
        if message.at < len(self._listed):
            self.post_message(self.Chosen(self._listed[message.at].id))

    def on_job_table_jumped(self, message: JobTable.Jumped) -> None:
        message.stop()
        if self._passing:
            self.post_message(self.Chosen(self._passing[message.at].id))


def _title(jobs: JobsState, now: float) -> Text:
    if jobs.array and (array := jobs.followed):
        what, which = f"Tasks of {array.id}", f"{array.name} · {state_of(array)}"
    else:
        what, which = "Jobs", f"in the queue, or ended {since_in_words(jobs.since, now)}"
    which_now = ("STALE: Slurm did not answer; F5", URGENT) if jobs.is_stale else (which, "not bold")
    return text(what, (" · ", "not bold"), which_now)


def _now(state: ScreenState) -> float:
    """The present, which in a snapshot is the moment it was taken."""
    reading = state.draft.reading
    return time.time() if reading.origin.is_live else reading.cluster.now


def _marks(row: JobRow) -> tuple[str, str]:
    return f"{marks_of(row)} · " if row.concerns else "", URGENT


def _sign(row: JobRow) -> tuple[str, str]:
    if row.phase == "queued":
        return ("!", "red") if row.never_starts else ("◔", "yellow")
    if row.concerns and not row.failed:
        return "!", URGENT
    if row.phase == "running":
        return "●", "green"
    if row.failed:
        return "✗", "red"
    return ("✓", "green") if row.state == "COMPLETED" else ("·", "dim")
