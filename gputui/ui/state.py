"""All that the screen shows, as one value. A change makes a new one."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple

from gputui.flow.offers import Offers
from gputui.model.choices import GpuKindKey
from gputui.model.findings import Finding
from gputui.ui.form.draft import Draft
from gputui.ui.form.opening import Notice
from gputui.ui.form.outlook import Outlook
from gputui.ui.keys import Tab

if TYPE_CHECKING:
    from gputui.flow.job_view import JobView
    from gputui.jobs.rows import JobRow

WIDE = 130  # columns from which More and the latest job have panels of their own
Page = Literal["form", "more", "script"]
Stage = Literal["editing", "confirming", "submitting"]


class Jobs(NamedTuple):
    rows: "tuple[JobRow, ...] | None" = None  # None until Slurm has been asked
    trouble: str = ""
    is_stale: bool = False  # Slurm did not answer the last time
    chosen_id: str = ""
    view: "JobView | None" = None  # of the chosen one
    log: tuple[str, ...] = ()
    unseen_failures: frozenset[str] = frozenset()
    is_enlarged: bool = False

    @property
    def chosen(self) -> "JobRow | None":
        return next((row for row in self.rows or () if row.id == self.chosen_id), None)


class ScreenState(NamedTuple):
    draft: Draft
    notice: Notice
    offers: Offers
    prints: bool = False  # stdout is captured, so Launch prints
    tab: Tab = "new"
    page: Page = "form"
    first_of_more: str = "partition"  # the field that has the focus when that page opens
    stage: Stage = "editing"
    outlook: Outlook = Outlook()
    fix_at: int = 0
    ported: tuple[Finding, ...] = ()  # what porting the opened script changed
    is_unfolded: bool = False  # the cards that are too small or closed have rows of their own
    jobs: Jobs = Jobs()
    cluster_card: GpuKindKey | None = None  # whose nodes the Cluster tab lists
    filters: Mapping[Tab, str] = MappingProxyType({})
    is_reading: bool = False
    trouble: str = ""  # why the last reading failed
    submitted: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()  # for after the screen has gone

    def with_draft(self, draft: Draft) -> "ScreenState":
        """Drops what was worked out for the last draft, but for the cards' columns, which would flicker."""
        outlook = Outlook(on_cards=self.outlook.on_cards, queued=self.outlook.queued)
        return self._replace(draft=draft, outlook=outlook, fix_at=0)


def shown_log(row: "JobRow") -> str:
    """The file that tells why it died, or else its output."""
    return (row.evidence_log if row.phase == "ended" else None) or row.log or ""


def passes_filter(state: ScreenState, row: "JobRow") -> bool:
    """Each of the filter's words is somewhere in the row."""
    if not (wanted := state.filters.get("jobs", "").lower().split()):
        return True
    from gputui.report.job_rows import detail_of, state_of

    words = f"{row.id} {row.name} {row.state} {state_of(row)} {detail_of(row)}".lower()
    return all(word in words for word in wanted)


def job_in_view(state: ScreenState) -> "JobRow | None":
    """No key acts on a job that the filter hides."""
    row = state.jobs.chosen
    return row if row and passes_filter(state, row) else None


def unavailable(state: ScreenState) -> set[str]:
    """Of two actions that share a key, the one that does not apply; and those that the footer would offer in vain."""
    row = job_in_view(state)
    is_at_the_top = (state.tab, state.page) == ("new", "form")
    applies = {
        "launch": not state.prints,
        "launch_prints": state.prints,
        "back": not is_at_the_top,
        "leave": is_at_the_top,
        "enter_job": bool(row and row.phase == "running"),
        "cancel_job": bool(row and row.phase != "ended"),
        "retry_job": bool(row and (row.phase == "ended" or row.failed)),
        "load_job": bool(row),
    }
    return {action for action, does in applies.items() if not does}
