"""What stands around every tab: the title and the tabs above, the notice and the keys below."""

import time

from rich.text import Text
from textual.app import ComposeResult
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer, Tab, Tabs

from gputui.model import format
from gputui.ui.form.opening import standing_notice
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, BADGES, URGENT, Part, folded, lines, text
from gputui.ui.widgets.panel import Words, set_height

STALE_SECONDS = 180
_TABS_WIDTH = 44


class TitleBar(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._jobs, self._status = Tab(_label("F4", "Jobs"), id="tab-jobs"), Words(id="status")
        self._tabs = Tabs(Tab("New", id="tab-new"), self._jobs, Tab(_label("F8", "Cluster"), id="tab-cluster"))
        self._tabs.can_focus = False
        self._counts = Text()

    def compose(self) -> ComposeResult:
        yield from (Words(("gputui", f"bold {ACCENT}"), id="name"), self._tabs, self._status)

    def show(self, state: ScreenState) -> None:
        if self._tabs.active != f"tab-{state.tab}":
            self._tabs.active = f"tab-{state.tab}"
        counts = _job_counts(state)
        if state.tab == "jobs":  # colours would clash with the tab's own
            counts = text(counts.plain)
        if counts != self._counts:
            self._counts = counts
            self._jobs.label = Content.from_rich_text(_label("F4", text("Jobs", counts)))
        cluster, freshness = state.draft.reading.cluster, _freshness(state)
        room = self.app.size.width - _TABS_WIDTH - len(counts) - len(freshness) + 2
        names = [name for name in (cluster.config.name, cluster.user and cluster.user.name) if name]
        while len(" · ".join(names)) > max(0, room):
            names.pop()
        self._status.say(text(*((f"{name} · ", "dim") for name in names), freshness))


def _label(key: str, name: Part) -> Text:
    return text((f"{key} ", "not bold"), name)


def _job_counts(state: ScreenState) -> Text:
    jobs = state.jobs
    if jobs.rows is None:
        running = len({job.id.without_task for job in state.draft.reading.cluster.my_jobs if job.state == "RUNNING"})
    else:
        running = sum(row.phase == "running" for row in jobs.rows)
    counts = ((running, "●", "green"), (len(jobs.unseen_failures), "✗", "red"))
    return text(*((f" {sign}{count}", style) for count, sign, style in counts if count))


def _freshness(state: ScreenState) -> Text:
    cluster, origin = state.draft.reading.cluster, state.draft.reading.origin
    if not origin.is_live:
        return text((f" {'DEMO' if origin.demo else 'SNAPSHOT'}: launches nothing ", BADGES["waits"]))
    age = max(0, time.time() - cluster.now)
    ago = f"{age // 10 * 10:.0f} s ago" if age < 60 else f"{format.duration(age // 60)} ago"
    if age < 10:
        ago = "just now"
    if state.trouble or age > STALE_SECONDS:
        return text((f" STALE: read {ago}; F5 ", BADGES["never" if state.trouble else "waits"]))
    return text(("limits still loading…" if state.is_reading and cluster.missing else f"read {ago}", "dim"))


class NoticeLine(Words):
    def show(self, state: ScreenState, hint: str, spare: int) -> int:
        """The latest notice; else what is wrong for as long as it is; else a hint. Gives its height.

        Only what is urgent takes more than the `spare` rows. The help has it whole.
        """
        words, style = state.notice.text, URGENT if state.notice.urgent else "bold"
        if not words:
            words, style = state.trouble or (standing_notice(state.draft) if state.tab == "new" else ""), URGENT
        if hint and not (state.notice.text and state.notice.urgent):
            words, style = (state.notice.text, "bold") if state.notice.text else (hint, "")
        rows = folded(words, self.app.size.width - 2, 3 if state.notice.urgent else min(3, max(1, spare)), " … (F1)")
        self.say(lines(text((row, style)) for row in rows))
        height = max(len(rows), int(self.app.size.height > 30))
        set_height(self, height)
        return height


class KeyStrip(Footer):
    """Textual builds its footer anew at each move of the focus. This one does so only when its keys change."""

    _listed: object = None

    def bindings_changed(self, screen: Screen[object]) -> None:
        listed = [
            (active.binding.action, active.enabled) for active in screen.active_bindings.values() if active.binding.show
        ]
        if listed != self._listed and screen.app.app_focus:
            self._listed = listed
            super().bindings_changed(screen)
