"""Copies, prints or launches the command that is on the screen. A launch is confirmed first, on a fresh reading."""

import shlex
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from rich.text import Text

from gputui.flow import launch
from gputui.host import clipboard
from gputui.model import format
from gputui.model.errors import InputError, SlurmError
from gputui.report import kept
from gputui.slurm.submit import SbatchAnswer
from gputui.ui.actions.background import Estimator, Refresher
from gputui.ui.dialogs import Dialog, DialogKey, text_width
from gputui.ui.form.draft import Draft
from gputui.ui.form.estimates import is_being_asked
from gputui.ui.form.opening import Notice
from gputui.ui.launch_terms import LaunchTerms
from gputui.ui.new_tab.verdict_panel import headline
from gputui.ui.runtime import ExitAction, off_thread
from gputui.ui.state import ScreenState, Store
from gputui.ui.text import BADGES, lines, text

FRESH_SECONDS = 30  # for so long a confirmation's check holds
FRESH_SECONDS_OF_A_START = 3  # another job, the user's own above all, can take the last GPU at any moment
SECONDS_TO_NOTICE = 1  # an Enter so soon after bad news was on its way before it
_WORSE = "This is worse than the screen showed."


class EmptyFieldError(InputError):
    """A field has to be filled in first."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Launching:
    def __init__(self, store: Store, refresher: Refresher, estimator: Estimator, follow: Callable[[str], None]) -> None:
        """`follow` takes the id of a job that was submitted, which is empty where that is uncertain."""
        self._store, self._refresher, self._estimator, self._follow = store, refresher, estimator, follow
        self._job_of_command: dict[tuple[str, ...], str] = {}

    def _allowed_draft(self) -> Draft:
        """The draft. Raises InputError if the site's file forbids it."""
        draft = self._store.state.draft
        if forbidden := draft.build.forbidden:
            raise InputError(format.ended(format.capitalised(str(forbidden[0].message))))
        return draft

    def _whole_draft(self) -> Draft:
        """The draft. Raises InputError unless it is allowed, and the command on the screen carries all of it."""
        draft = self._allowed_draft()
        if draft.errors:
            raise InputError("A field cannot be read; mend it first.")
        if draft.is_refused_as_written:
            raise InputError("sbatch refuses the script as it stands; mend it first (^F, or F7 to edit).")
        if draft.build.needs_saving and draft.opened:
            raise InputError("The script itself has to change for this; save it first (F6).")
        return draft

    async def _await_the_site(self) -> None:
        """Waits for the site's answer, so that a command that leaves the screen is one that the site takes."""
        if is_being_asked(self._store.state.draft, self._store.state.estimates):
            await self._refresher.until_done()
            await self._estimator.ask_site()

    async def copy(self) -> None:
        await self._await_the_site()
        build = self._allowed_draft().build
        if build.choices.script_options or (self._store.state.page == "script" and build.opened):
            copy(self._store, build.script.decode(errors="replace"), "The script: ")
        else:
            copy(self._store, shlex.join(self._whole_draft().build.assessment.argv))

    async def print(self) -> None:
        await self._await_the_site()
        draft = self._whole_draft()
        if draft.build.needs_saving:
            draft.with_script_saved()
            self._store.note(f"Saved {draft.build.script_name}")
        if draft.build.keeps:
            self._store.note(kept.AFTER_A_PRINTED_LINE)
        self._store.app.exit(ExitAction(0, printed=shlex.join(draft.build.assessment.argv)))

    async def launch(self) -> None:
        store, draft = self._store, self._whole_draft()
        if store.state.prints:
            await self.print()
            return
        options = draft.choices.script_options
        if not draft.choices.is_interactive and not draft.build.request.program:
            raise EmptyFieldError("program", "sbatch needs a program or a script to run: type it, then Enter.")
        if draft.run == "sweep" and not (options and options.sweeps):
            raise EmptyFieldError("sweeps", "A sweep needs its values, such as lr=0.1,0.01: type them, then Enter.")
        store.require_live()
        if options:  # the name that was free for its script may have been taken since
            store.set(store.state.with_draft(draft.reloaded(draft.reading)))
        confirmation = Confirmation(store, self._refresher, self._estimator, self._job_of_command, self._go_ahead)
        await confirmation.open({"ctrl+y": self.copy, "ctrl+o": self.print})

    def _go_ahead(self) -> None:
        store, build, known = self._store, self._store.state.draft.build, self._store.state.submitted
        if build.request.tool != "sbatch":
            store.app.exit(ExitAction(0, run=partial(launch.launch_interactive, build)))
            return

        def submit() -> SbatchAnswer:
            answer = launch.submit_batch(build, known)
            if not (answer.job_id or answer.uncertain):
                build.was_refused(answer.words)
            return answer

        def follow(job_id: str) -> None:
            self._job_of_command[build.assessment.argv] = job_id
            self._follow(job_id)

        send(store, submit, follow)


def send(store: Store, submit: Callable[[], SbatchAnswer], follow: Callable[[str], None]) -> None:
    """Submits a job, once, and tells what sbatch said. No key acts until it has answered."""

    async def submit_once() -> None:
        try:
            answer = await off_thread(submit)
        except (InputError, SlurmError) as error:
            store.update(stage="editing", notice=Notice(str(error), True))
            return
        if not answer.job_id and not answer.uncertain:
            draft, notice = store.state.draft, Notice(f"Slurm refused it: {answer.words}", True)
            store.set(store.state.with_draft(draft.reloaded(draft.reading))._replace(stage="editing", notice=notice))
            return
        if answer.uncertain:
            told = f"{answer.words}. The job may exist all the same: look at your jobs before you submit again."
            notice = Notice(told, True)
        else:
            told = f"Submitted batch job {answer.job_id}"
            notice = Notice(f"{told}. It goes on when you quit. {answer.words}".strip())
        store.note(told)
        store.update(stage="editing", notice=notice, submitted=store.state.submitted | ({answer.job_id} - {""}))
        follow(answer.job_id)

    store.update(stage="submitting", notice=Notice("Submitting…"))
    store.start(submit_once)


def copy(store: Store, words: str, what: str = "") -> None:
    """Copies through the terminal and through a local tool, and tells what is known of the result."""

    async def with_a_local_tool() -> None:
        store.tell(what + await off_thread(lambda: clipboard.copy(words)))

    store.app.copy_to_clipboard(words)
    store.start(with_a_local_tool)


class Confirmation:
    """The question before a launch. It reads the queue and asks the site again, so that nothing old is confirmed."""

    def __init__(
        self,
        store: Store,
        refresher: Refresher,
        estimator: Estimator,
        job_of_command: Mapping[tuple[str, ...], str],
        go_ahead: Callable[[], None],
    ) -> None:
        self._store, self._refresher, self._estimator = store, refresher, estimator
        self._job_of_command, self._go_ahead = job_of_command, go_ahead
        self._checked_at: float | None = None  # None while the check is under way
        self._is_open = self._is_confirmed = False
        self._terms = LaunchTerms(store.state.draft, store.state.workspace)
        self._trouble = ""  # why the check failed
        self._bad_news = ""  # from the check; the user must see it before an Enter counts

    async def open(self, other_keys: Mapping[str, Callable[[], Awaitable[None]]]) -> None:
        """Shows the question. Each of the `other_keys` closes it, and does what it does outside."""
        store = self._store
        self._ways_back = (
            DialogKey(("escape", "n", "q"), "Esc", "Back", self._back),
            *(DialogKey((key,), "", "", partial(self._back, then)) for key, then in other_keys.items()),
        )
        self._dialog = Dialog(self._terms.question, self._body(), self._answers(), "launch")
        self._is_open = True
        store.update(stage="confirming", notice=Notice())
        store.listeners.append(self._changed)
        await store.app.push_screen(self._dialog)
        store.start(self._check)

    @property
    def _never_starts(self) -> bool:
        return self._store.state.draft.build.assessment.verdict.outcome == "never"

    def _answers(self) -> list[DialogKey]:
        """Enter is pressed by habit, so it does not submit what would never start."""
        if self._never_starts:
            return [DialogKey(("y",), "y", "Go ahead anyway", self._confirm, closes=False), *self._ways_back]
        return [DialogKey(("enter",), "Enter", "Go ahead", self._confirm, closes=False), *self._ways_back]

    def _show(self) -> None:
        self._dialog.say(self._body())
        self._dialog.offer(self._answers())

    async def _check(self, *, asks_the_site: bool = True) -> None:
        """Reads the queue and asks the site. An Enter that comes meanwhile counts, unless that brings bad news."""
        store, seen = self._store, self._store.state.draft
        was_final = not seen.awaits_the_site and not (store.state.is_reading and seen.reading.cluster.missing)
        self._trouble = await self._refresher.read_afresh(lambda: self._is_open)
        is_same = store.state.draft.runs_the_same_as(seen)
        if not was_final or (is_same and asks_the_site):
            await self._ask_site_again()
        if not self._is_open:
            return
        if was_final and not is_same:
            self._leave_for_another_look()
            return
        self._bad_news, self._checked_at = self._news_since(seen, was_final), time.monotonic()
        if self._is_confirmed and not self._bad_news:
            self._close()
            self._go_ahead()
        else:
            self._is_confirmed = False
            self._show()

    async def _ask_site_again(self) -> None:
        draft = self._store.state.draft
        if self._is_open and draft.reading.site_check.can_ask(draft.reading.cluster):
            draft.reading.site_check.forget(draft.build.request)
            await self._estimator.ask_site(lambda: self._is_open)

    def _news_since(self, seen: Draft, was_final: bool) -> str:
        """What the check found that the user must know. Unless the command `was_final`, it was expected to change."""
        draft = self._store.state.draft
        before, now = seen.build.assessment.verdict, draft.build.assessment.verdict
        if self._trouble:
            return format.ended(format.capitalised(self._trouble))
        if now.outcome_rank > before.outcome_rank or (now.outcome == "never" and not was_final):
            return _WORSE
        if was_final and not draft.runs_the_same_as(seen):
            return "The site no longer takes the command that you saw. It takes this one."
        return ""

    def _confirm(self) -> None:
        """Takes a yes. It goes ahead if the check is fresh, and otherwise counts once a new check is done."""
        if self._checked_at is not None:
            age = time.monotonic() - self._checked_at
            if self._bad_news and age < SECONDS_TO_NOTICE:
                return
            says_it_starts = self._store.state.draft.build.verdict.outcome == "starts" and not self._trouble
            if age <= (FRESH_SECONDS_OF_A_START if says_it_starts else FRESH_SECONDS):
                self._close()
                self._go_ahead()
                return
            self._checked_at, self._bad_news = None, ""
            self._store.start(partial(self._check, asks_the_site=age > FRESH_SECONDS))
        self._is_confirmed = True
        self._show()

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        """Shows what a routine reading or a late estimate brings while the question stands."""
        if not self._is_open or self._checked_at is None:
            return
        if not state.draft.runs_the_same_as(before.draft):
            self._leave_for_another_look()
        elif before.draft is not state.draft or before.estimates is not state.estimates:
            if state.draft.build.verdict.outcome_rank > before.draft.build.verdict.outcome_rank:
                self._checked_at, self._bad_news = time.monotonic(), _WORSE
            self._show()

    def _leave_for_another_look(self) -> None:
        self._close()
        notice = Notice("The cluster has changed, and with it the command. Look again before you launch.", True)
        self._store.update(stage="editing", notice=notice)

    def _back(self, then: Callable[[], Awaitable[None]] | None = None) -> None:
        self._stop_listening()
        self._store.update(stage="editing")
        if then:
            self._store.start(then)

    def _close(self) -> None:
        self._store.app.pop_screen()
        self._stop_listening()

    def _stop_listening(self) -> None:
        self._is_open = False
        self._store.listeners = [listener for listener in self._store.listeners if listener != self._changed]

    def _body(self) -> Text:
        draft, width = self._store.state.draft, text_width(self._store.app.size.width)
        if draft is not self._terms.draft:
            self._terms = LaunchTerms(draft, self._store.state.workspace)
        news = self._bad_news and f"{self._bad_news} {self._answers()[0].shown} goes ahead all the same."
        twin = self._job_of_command.get(draft.build.assessment.argv, "")
        return lines([self._headline(), *self._terms.rows(width, news, twin)])

    def _headline(self) -> Text:
        if self._checked_at is None:
            then = " It goes ahead if nothing has changed." if self._is_confirmed else ""
            return text((" CHECKING… ", BADGES["unknown"]), (then, "dim"))
        if self._trouble:
            return text((" NOT CHECKED ", BADGES["unknown"]), (" it may have to wait", "dim"))
        return headline(self._store.state.draft, self._store.state.estimates._replace(is_asked=True))
