"""All that the screen shows, as one frozen value, and the store through which it changes."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import TYPE_CHECKING, Concatenate, Literal, NamedTuple, ParamSpec

from textual.app import App

from gputui.host.python_envs import Workspace
from gputui.model.choices import GpuKindKey
from gputui.model.errors import InputError, SlurmError
from gputui.model.findings import Finding
from gputui.suggest.offers import Fix
from gputui.ui.form.draft import Draft
from gputui.ui.form.estimates import Estimates
from gputui.ui.form.opening import Notice, Opening
from gputui.ui.keys import TabName
from gputui.ui.runtime import ExitAction, run_worker

if TYPE_CHECKING:  # the start does not wait for these
    from gputui.flow.follow import JobView
    from gputui.flow.log_search import LogMatches
    from gputui.flow.meters import MeterReading
    from gputui.jobs.rows import JobRow

WIDE = 130  # columns from which More and the latest job have panels of their own
IDLE_SECONDS = 600  # without a key, after which Slurm is left alone
Page = Literal["form", "more", "model", "script"]
Stage = Literal["editing", "confirming", "submitting"]


class LogSearch(NamedTuple):
    path: str
    words: str = ""
    steps: int = 0  # from the first match; they go round
    matches: "LogMatches | None" = None  # of earlier words, until these have been looked for


class OpenArray(NamedTuple):
    """The array whose tasks the list shows."""

    id: str
    tasks: "tuple[JobRow, ...]"
    gaps: str = ""  # what the list lacks


class JobsState(NamedTuple):
    rows: "tuple[JobRow, ...] | None" = None  # None until Slurm has been asked
    since: float | None = None  # from when on the rows have those that ended; None for the last day
    array: OpenArray | None = None
    trouble: str = ""
    is_stale: bool = False  # Slurm did not answer the last time
    chosen_id: str = ""
    view: "JobView | None" = None  # of the chosen one
    meters: "MeterReading | None" = None  # while it is measured
    fix_at: int = 0  # how often the user has asked for its next fix
    log: tuple[str, ...] = ()
    search: LogSearch | None = None
    unseen_failures: frozenset[str] = frozenset()
    is_enlarged: bool = False

    @property
    def listed(self) -> "tuple[JobRow, ...]":
        return self.array.tasks if self.array else self.rows or ()

    @property
    def chosen(self) -> "JobRow | None":
        chosen_id = self.chosen_id
        return next((row for row in self.listed if row.id == chosen_id), None)

    @property
    def followed(self) -> "JobRow | None":
        """The row that Slurm is asked for: the open array, or else the chosen one."""
        return next((row for row in self.rows or () if row.id == self.array.id), None) if self.array else self.chosen

    @property
    def fixes(self) -> tuple[Fix, ...]:
        """Those of the chosen job, from the one that the keys act on. At first that is the first with a command."""
        if not (self.view and self.view.fixes and self.view.job_id == self.chosen_id):
            return ()
        fixes, row = self.view.fixes, self.chosen
        at = (next((at for at, fix in enumerate(fixes) if fix.command), 0) + self.fix_at) % len(fixes)
        return (*fixes[at:], *fixes[:at]) if row and row.phase == "queued" else ()


class ScreenState(NamedTuple):
    draft: Draft
    notice: Notice
    workspace: Workspace
    prints: bool = False  # stdout is captured, so Launch prints
    tab: TabName = "new"
    page: Page = "form"
    first_of_more: str = "partition"  # the field that has the focus when that page opens
    stage: Stage = "editing"
    estimates: Estimates = Estimates()
    fix_at: int = 0  # how often the user has asked for the next fix
    ported: tuple[Finding, ...] = ()  # what porting the opened script changed
    is_unfolded: bool = False  # the cards that are too small or closed have rows of their own
    jobs: JobsState = JobsState()
    cluster_card: GpuKindKey | None = None  # whose nodes the Cluster tab lists
    filters: Mapping[TabName, str] = MappingProxyType({})
    is_reading: bool = False
    trouble: str = ""  # why the last reading failed
    submitted: frozenset[str] = frozenset()  # the ids of the jobs that this screen has submitted
    notes: tuple[str, ...] = ()  # printed after the screen has closed

    def with_draft(self, draft: Draft) -> "ScreenState":
        """Takes a new draft, and drops the estimates of the last. The cards' columns stay, or they would flicker."""
        estimates = Estimates(on_cards=self.estimates.on_cards, queued=self.estimates.queued)
        return self._replace(draft=draft, estimates=estimates, fix_at=0)


def shown_log(row: "JobRow") -> str:
    """The path of the log that tells why a job died, or else of its output."""
    return (row.evidence_log if row.phase == "ended" else None) or row.log or ""


def passes_filter(state: ScreenState, row: "JobRow") -> bool:
    """Whether each word of the Jobs tab's filter is somewhere in the row."""
    from gputui.report.job_rows import detail_of, state_of, values_in_words

    if not (wanted := state.filters.get("jobs", "").lower().split()):
        return True
    words = f"{row.id} {row.name} {values_in_words(row)} {row.state} {state_of(row)} {detail_of(row)}".lower()
    return all(word in words for word in wanted)


def job_in_view(state: ScreenState) -> "JobRow | None":
    """The chosen job, unless the filter hides it: no key may act on a job that is not shown."""
    row = state.jobs.chosen
    return row if row and passes_filter(state, row) else None


Listener = Callable[[ScreenState, ScreenState], None]  # takes the state before, and the state now
_Fields = ParamSpec("_Fields")


def _updating(
    replace: Callable[Concatenate[ScreenState, _Fields], ScreenState],
) -> Callable[Concatenate["Store", _Fields], None]:
    """Makes `Store.update` from `_replace`, so that mypy checks the name and the type of each field."""
    return lambda store, /, *args, **fields: store.set(replace(store.state, *args, **fields))


def _updating_jobs(
    replace: Callable[Concatenate[JobsState, _Fields], JobsState],
) -> Callable[Concatenate["Store", _Fields], None]:
    return lambda store, /, *args, **fields: store.update(jobs=replace(store.state.jobs, *args, **fields))


class Store:
    """Holds the state, and tells the listeners of each change."""

    update = _updating(ScreenState._replace)
    update_jobs = _updating_jobs(JobsState._replace)

    def __init__(self, app: App[ExitAction], state: ScreenState) -> None:
        self.app, self.state = app, state
        self.listeners: list[Listener] = []
        self.last_touched = time.monotonic()

    def set(self, state: ScreenState) -> None:
        before, self.state = self.state, state
        if self.app.return_value is None:
            for listener in self.listeners:
                listener(before, self.state)

    def edit(self, draft: Draft, notice: Notice | None = None) -> None:
        """Shows an edited request, and clears or replaces the notice."""
        self.set(self.state.with_draft(draft)._replace(notice=notice or Notice()))

    def open(self, opening: Opening) -> None:
        """Shows another request, on the first page of New."""
        state = self.state.with_draft(opening.draft)
        self.set(state._replace(notice=opening.notice, tab="new", page="form", is_unfolded=False, ported=()))

    def tell(self, words: str, *, urgent: bool = False) -> None:
        self.update(notice=Notice(words, urgent))

    def note(self, words: str) -> None:
        """Keeps a line to print after the screen has closed."""
        self.update(notes=(*self.state.notes, words))

    @contextmanager
    def telling_failures(self) -> Iterator[None]:
        """Turns what cannot be done into a notice. Textual would close the screen, and the user's edits with it."""
        try:
            yield
        except (InputError, SlurmError) as error:
            self.tell(str(error), urgent=True)

    def start(self, work: Callable[[], Awaitable[None]], group: str = "") -> None:
        """Starts a worker, which cancels any other of its `group`. Its failure becomes a notice."""

        async def told() -> None:
            with self.telling_failures():
                await work()

        run_worker(self.app, told, group)

    def require_live(self) -> None:
        origin = self.state.draft.reading.origin
        if not origin.is_live:
            what = "the demo cluster" if origin.demo else "a snapshot"
            raise InputError(f"This is {what}, so nothing is launched or changed. ^O prints.")

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self.last_touched > IDLE_SECONDS
