"""The Jobs tab: the list, and for the chosen job its wait or its log, or why it died."""

import time

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from gputui.flow.follow import JobView
from gputui.jobs.rows import JobRow
from gputui.model import format
from gputui.model.format import capitalised
from gputui.report import summary
from gputui.report.job_rows import ENDS_UNUSED, OPEN_IN_EDITOR, PASTE_ONCE, death_lines, detail_of, span, state_of
from gputui.syntax import hostlist
from gputui.ui.controls import Column, FilterField, Table, entitle, set_height, width_of
from gputui.ui.log_panel import LogPanel, job_title
from gputui.ui.state import WIDE, JobsState, ScreenState, passes_filter
from gputui.ui.text import ACCENT, TONES, URGENT, action_text, hanging, lines, meter, text

_MOST_LISTED = 300
_WHICH = "in the queue, or ended in the last day"


class JobsTab(Widget):
    class Chosen(Message):
        def __init__(self, job_id: str) -> None:
            super().__init__()
            self.job_id = job_id

    def __init__(self) -> None:
        super().__init__(id="jobs")
        self.table, self.filter, self.log_panel = Table("list"), FilterField("jobs"), LogPanel("log")
        self._words = Static()
        self._words.auto_links = False
        self._about = VerticalScroll(self._words, id="about", classes="panel", can_focus=False)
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
        width = width // 2 if is_wide else width
        self.filter.show_filter(state)
        self.table.display = not jobs.is_enlarged

        passing = enumerate(row for row in jobs.rows or () if passes_filter(state, row))
        self._listed = [row.at(_now(state)) for at, row in passing if at < _MOST_LISTED or row.id == jobs.chosen_id]
        self._details = [detail_of(row) for row in self._listed]
        chosen = next((row for row in self._listed if row.id == jobs.chosen_id), None)
        if self._listed and jobs.chosen and not chosen:  # the filter hides it
            self.post_message(self.Chosen(self._listed[0].id))

        most_rows = (height - 4) // (8 if chosen and chosen.editor else 4)  # an editor's steps need the room
        self._show_list(jobs, width - 2, most_rows=height // 2 if is_wide else most_rows)
        self._show_about(state, chosen, width - 4)
        task = f" · task {chosen.focus.id}" if chosen and chosen.is_array else ""
        self.log_panel.show(jobs if chosen else JobsState(), text("Log", (task, "not bold")))

    def _show_about(self, state: ScreenState, row: JobRow | None, width: int) -> None:
        said = _about(state, row, width) if row else [_nothing_to_show(state)]
        self._about.set_class(bool(row and (row.editor or row.server)), "with-steps")
        if state.jobs.trouble:
            said += hanging(("! ", URGENT), state.jobs.trouble, width)
        if lines(said) != self._said:
            self._said = lines(said)
            self._words.update(lines(said, wrap=True))
        entitle(self._about, job_title(row) if row else "")

    def _show_list(self, jobs: JobsState, width: int, most_rows: int) -> None:
        cells = [
            [
                text(_sign(row), " ", row.id),
                text(row.name),
                text((state_of(row).lower(), "red" if row.failed else "")),
                text(str(row.focus.gpus or "-")),
                text(detail),
            ]
            for row, detail in zip(self._listed, self._details)
        ]
        widest = [max((len(row[at]) for row in cells), default=0) for at in range(3)]
        columns = [
            Column("  Job", max(5, widest[0]) + 1),
            Column("Name", min(max(4, widest[1]), width // 5) + 1),
            Column("State", min(max(5, widest[2]), width // 3)),
            Column("GPUs", 4, is_right=True),
        ]
        chosen_at = next((at for at, row in enumerate(self._listed) if row.id == jobs.chosen_id), 0)
        self.table.show([*columns, Column("", max(4, width - width_of(columns) - 1))], cells, chosen_at)
        set_height(self.table, 3 + max(1, min(len(cells), most_rows)))
        total = len(jobs.rows or ())
        which = ("STALE: Slurm did not answer; F5", URGENT) if jobs.is_stale else (_WHICH, "not bold")
        count = f"{len(cells)} of {total}" if len(cells) < total else ""
        entitle(self.table, text("Jobs", (" · ", "not bold"), which), (count, "dim"))

    def on_table_moved(self, message: Table.Moved) -> None:
        message.stop()
        if message.at < len(self._listed):
            self.post_message(self.Chosen(self._listed[message.at].id))


def _now(state: ScreenState) -> float:
    """The present, which in a snapshot is the moment it was taken."""
    reading = state.draft.reading
    return time.time() if reading.origin.is_live else reading.cluster.now


def _sign(row: JobRow) -> tuple[str, str]:
    if row.phase == "queued":
        return "◔", "yellow"
    if row.phase == "running":
        return "●", "green"
    if row.failed:
        return "✗", "red"
    return ("✓", "green") if row.state == "COMPLETED" else ("·", "dim")


def _nothing_to_show(state: ScreenState) -> Text:
    if state.jobs.rows is None or (state.jobs.chosen_id and not state.jobs.chosen):
        return text(("Slurm did not list your jobs; F5 asks again." if state.jobs.trouble else "Asking Slurm…", "dim"))
    if state.jobs.rows:
        return text("No job matches the filter.")
    return text("You have no jobs. ", action_text("Esc", "goes to New, where you start one.", "back"))


def _about(state: ScreenState, row: JobRow, width: int) -> list[Text]:
    view = state.jobs.view if state.jobs.view and state.jobs.view.job_id == row.id else JobView(row.id)
    if row.phase == "queued":
        return [*_waiting(row, view, width), *_access(row, width, can_copy=not view.command)]
    rows = _running(row, view, width) if row.phase == "running" else []
    rows += _death(row, width)
    if row.phase == "ended":
        rows.append(text((_ending(row), "dim" if row.diagnosis.trouble else "")))
    return rows


def _death(row: JobRow, width: int) -> list[Text]:
    if not row.diagnosis.trouble:
        return []
    headline, *evidence, advice = death_lines(row.diagnosis)
    if row.failed_records and row.phase == "running":
        headline = f"Task {row.failed_records[0].id} died: {row.diagnosis.headline}."
    return [
        *hanging("", headline, width, "bold red" if row.failed else "bold"),
        *(line for words in evidence for line in hanging(("│ ", "red"), words, width)[:3]),
        *hanging("", capitalised(advice), width),
    ]


def _ending(row: JobRow) -> str:
    job, state = row.focus, capitalised(state_of(row).lower())
    if row.is_array or not job.nodes:
        return f"{state}."
    ran = f" after {span(job.ended - job.started)}" if job.started and job.ended else ""
    return f"{state}{ran} on {hostlist.compress(job.nodes)}."


def _waiting(row: JobRow, view: JobView, width: int) -> list[Text]:
    rows = hanging("", capitalised(detail_of(row)), width, "bold") if row.wait or not view.why_it_waits else []
    if row.wait and row.wait.likely:
        rows += hanging("", capitalised(row.wait.explanation), width, "dim")
    if why := view.why_it_waits:
        rows += hanging("", capitalised(why.detail if row.wait else str(why)), width, TONES[why.outcome])
    for fix in view.fixes[:2]:
        rows += hanging(("fix: ", "dim"), summary.of_fix(fix), width)
        if not fix.command:
            rows.append(text("     ", ("l loads the job, for a new request", "dim")))
        elif fix.command == view.command:
            rows.append(text("  ", action_text("^Y", (fix.command, ACCENT), "copy_job")))
        else:
            rows.append(text("     ", (fix.command, ACCENT)))
    return rows


def _running(row: JobRow, view: JobView, width: int) -> list[Text]:
    job, cells = row.focus, max(8, min(30, width // 3))
    rows = [text(("Time  ", "dim"), capitalised(detail_of(row)))]
    if row.seconds_left is not None and job.limit_minutes:
        limit = job.limit_minutes * 60
        used = meter(max(0, limit - row.seconds_left), limit, cells, "red" if row.seconds_left < 600 else ACCENT)
        rows = [text(("Time  ", "dim"), used, "  ", detail_of(row))]
    if use := view.gpu_use:
        memory = f", {format.size(use.memory_mib)} of VRAM" if use.memory_mib else ""
        rows.append(text(("GPU   ", "dim"), meter(use.load, 1, cells), f"  {use.load:.0%} load{memory}"))
    return [*rows, *_access(row, width)]


def _access(row: JobRow, width: int, *, can_copy: bool = True) -> list[Text]:
    """How to reach the job from the user's own computer."""
    if row.server:
        rows = [text(action_text("^Y", "On your own computer, run:", "copy_job")), text((row.server.tunnel, ACCENT))]
        rows += [text(action_text("u ", "Then open:", "copy_link")), text((row.server.url, ACCENT))]
        return [*rows, *_warning(row.server.warning, width)]
    if not row.editor:
        return []
    rows = [text(PASTE_ONCE, "  ", action_text("^Y", "Copy", "copy_job") if can_copy else "")]
    rows += [text((line, ACCENT)) for line in row.editor.ssh_config.splitlines()]
    rows += [*hanging("", OPEN_IN_EDITOR, width), *hanging("", ENDS_UNUSED, width, "dim")]
    return [*_warning(row.editor.warning, width), *rows]


def _warning(words: str, width: int) -> list[Text]:
    return hanging(("! ", URGENT), words, width, URGENT) if words else []
