"""The end of a job's log."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual.containers import VerticalScroll
from textual.widgets import Static

from gputui.ui.controls import entitle
from gputui.ui.state import JobsState, shown_log
from gputui.ui.text import Part, clipped, clipped_in_front, lines, text

if TYPE_CHECKING:
    from gputui.jobs.rows import JobRow

LONGEST_LINE = 1000


class LogPanel(VerticalScroll):
    """It follows the end until the user scrolls away from it."""

    def __init__(self, id: str, *, can_focus: bool = True) -> None:
        self._body = Static()
        super().__init__(self._body, id=id, classes="panel", can_focus=can_focus)
        self._shown: object = None
        self._job_id = ""

    def show(self, jobs: JobsState, title: Part) -> None:
        row = jobs.chosen
        path, room = shown_log(row) if row else "", max(12, self.size.width - 4)
        entitle(self, title, (clipped_in_front(path, room), "dim"))
        evidence = row.diagnosis.evidence.text.strip() if row and row.diagnosis.evidence else None
        shown = (jobs.log, evidence, _why_empty(row))
        if shown == self._shown:
            return
        follows = self.is_vertical_scroll_end or jobs.chosen_id != self._job_id
        self._shown, self._job_id = shown, jobs.chosen_id
        rows = [
            text((clipped(line, LONGEST_LINE), "bold red" if line.strip() == evidence else "")) for line in jobs.log
        ]
        self._body.update(lines(rows or [text((_why_empty(row), "dim"))], wrap=True))
        if follows:
            self.anchor()


def job_title(row: "JobRow", *more: str) -> Text:
    return text(f"Job {row.id}", *((f" · {words}", "not bold") for words in (row.name, *more) if words))


def _why_empty(row: "JobRow | None") -> str:
    if row is None:
        return "The log of a job that you submit shows here."
    if row.phase == "queued":
        return "Its log shows here once it starts."
    return "Nothing has been written yet." if row.log and row.phase == "running" else "It has no log to show."
