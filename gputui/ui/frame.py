"""The rows around the tabs: the title, the notice and the keys."""

import time

from rich.style import Style
from rich.text import Text

from gputui.model import format
from gputui.ui.controls import TextBox, set_height
from gputui.ui.form.opening import standing_notice
from gputui.ui.key_rules import Focus, offered_keys
from gputui.ui.keys import Key, TabName
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, BADGES, URGENT, Part, action_text, folded, lines, text
from gputui.verdict.allowance import allowance

STALE_SECONDS = 180
_TABS_WIDTH = 44


class TitleBar(TextBox):
    """The top row: the tabs, the cluster's name, and how fresh its reading is. Textual's Tabs would slow the start."""

    def show(self, state: ScreenState) -> None:
        counts = _job_counts(state)
        if state.tab == "jobs":  # colours would clash with the tab's own
            counts = text(counts.plain)
        labels: dict[TabName, Part] = {
            "new": "New",
            "jobs": text(("F4 ", "not bold"), "Jobs", counts),
            "cluster": text(("F8 ", "not bold"), "Cluster"),
        }
        tabs = (self._tab(name, label, is_shown=name == state.tab) for name, label in labels.items())
        left = text(("gputui  ", f"bold {ACCENT}"), *tabs)
        cluster, freshness = state.draft.reading.cluster, _freshness(state)
        room = self.app.size.width - _TABS_WIDTH - len(counts) - len(freshness) + 2
        hours_left = allowance(cluster, state.draft.build.verdict).brief
        names = [name for name in (cluster.config.name, cluster.user and cluster.user.name, hours_left) if name]
        while len(" · ".join(names)) > max(0, room):  # the user's name goes first, and the hours last
            names.pop(-2 if hours_left and names[1:] else -1)
        status = text(*((f"{name} · ", "dim") for name in names), freshness)
        self.say(text(left, " " * (self.app.size.width - 2 - left.cell_len - status.cell_len), status))

    def _tab(self, name: TabName, label: Part, *, is_shown: bool) -> Text:
        tab = text(" ", label, " ")
        if is_shown:
            tab.stylize_before("bold reverse" if self.app.no_color else "bold bright_white on blue")
        tab.stylize(Style.from_meta({"@click": f"screen.show_tab('{name}')"}))
        return tab


def _job_counts(state: ScreenState) -> Text:
    """How many of the user's jobs run, and how many have failed unseen."""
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
    age = time.time() - cluster.now
    if state.trouble or age > STALE_SECONDS:
        return text((f" STALE: read {_ago(age)}; F5 ", BADGES["never" if state.trouble else "waits"]))
    return text(("limits still loading…" if state.is_reading and cluster.missing else _ago(age), "dim"))


def _ago(seconds: float) -> str:
    if seconds < 10:
        return "just now"
    return f"{seconds // 10 * 10:.0f} s ago" if seconds < 60 else f"{format.duration(seconds // 60)} ago"


class NoticeLine(TextBox):
    """The rows above the keys."""

    def show(self, state: ScreenState, hint: str, spare: int) -> int:
        """Shows the most pressing remark, and gives its height. Only an urgent notice exceeds the `spare` rows."""
        words, style = _most_pressing(state, hint)
        rows = folded(words, self.app.size.width - 2, 3 if state.notice.urgent else min(3, max(1, spare)), " … (F1)")
        self.say(lines(text((row, style)) for row in rows))
        height = max(len(rows), int(self.app.size.height > 30))
        set_height(self, height)
        return height


def _most_pressing(state: ScreenState, hint: str) -> tuple[str, str]:
    """The latest notice, or else the hint on the control in use, or else what is still wrong; and its style."""
    if state.notice.text:
        return state.notice.text, URGENT if state.notice.urgent else "bold"
    if hint:
        return hint, ""
    return state.trouble or (standing_notice(state.draft) if state.tab == "new" else ""), URGENT


class KeyStrip(TextBox):
    """The bottom row. Textual's footer would list every key that is bound, and some only say why they cannot act."""

    def show(self, state: ScreenState, focus: Focus) -> None:
        keys = offered_keys(state, focus)
        if len(_listed(keys)) > self.app.size.width - 2:
            keys = [key for key in keys if key.action != "palette"]  # the help tells of it
        self.say(_listed(keys))


def _listed(keys: list[Key]) -> Text:
    return text(text("  ").join(action_text(key.shown.split()[0], key.label, key.action) for key in keys))
