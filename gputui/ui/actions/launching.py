"""Copies, prints or launches the command that is on the screen. A launch is confirmed first, on a fresh reading."""

import os
import shlex
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from rich.text import Text

from gputui.flow import launch
from gputui.host import clipboard
from gputui.lint.guidance import estimate_cost
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.errors import InputError, SlurmError
from gputui.report import kept, summary
from gputui.report.job_rows import ENDS_UNUSED
from gputui.scripts.sweep import task_count
from gputui.slurm.submit import SbatchAnswer
from gputui.ui.actions.background import Estimator, Refresher
from gputui.ui.dialogs import Dialog, DialogKey, text_width
from gputui.ui.form.draft import Draft
from gputui.ui.form.estimates import is_being_asked
from gputui.ui.form.hints import SITE_REMARKS
from gputui.ui.form.opening import Notice, wrap_warning
from gputui.ui.new_tab.verdict_panel import command_lines, headline
from gputui.ui.runtime import ExitAction, off_thread
from gputui.ui.state import ScreenState, Store
from gputui.ui.text import BADGES, URGENT, hanging, lines, text

FRESH_SECONDS = 30  # for so long a confirmation's check holds
FRESH_SECONDS_OF_A_START = 3  # another job, the user's own above all, can take the last GPU at any moment
SECONDS_TO_NOTICE = 1  # an Enter so soon after bad news was on its way before it
_WORSE = "This is worse than the screen showed. Enter goes ahead all the same."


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
        self._trouble = ""  # why the check failed
        self._bad_news = ""  # from the check; the user must see it before an Enter counts

    async def open(self, other_keys: Mapping[str, Callable[[], Awaitable[None]]]) -> None:
        """Shows the question. Each of the `other_keys` closes it, and does what it does outside."""
        store = self._store
        answers = (
            DialogKey(("enter",), "Enter", "Go ahead", self._confirm, closes=False),
            DialogKey(("escape", "n", "q"), "Esc", "Back", self._back),
            *(DialogKey((key,), "", "", partial(self._back, then)) for key, then in other_keys.items()),
        )
        question, _ = _question_and_terms(store.state.draft)
        self._dialog = Dialog(question, self._body(), answers)
        self._is_open = True
        store.update(stage="confirming", notice=Notice())
        store.listeners.append(self._changed)
        await store.app.push_screen(self._dialog)
        store.start(self._check)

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
            self._dialog.say(self._body())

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
            return f"{format.ended(format.capitalised(self._trouble))} Enter goes ahead all the same."
        if now.outcome_rank > before.outcome_rank or (now.outcome == "never" and not was_final):
            return _WORSE
        if was_final and not draft.runs_the_same_as(seen):
            return "The site no longer takes the command that you saw. It takes this one."
        return ""

    def _confirm(self) -> None:
        """Takes an Enter. It goes ahead if the check is fresh, and otherwise counts once a new check is done."""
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
        self._dialog.say(self._body())

    def _changed(self, before: ScreenState, state: ScreenState) -> None:
        """Shows what a routine reading or a late estimate brings while the question stands."""
        if not self._is_open or self._checked_at is None:
            return
        if not state.draft.runs_the_same_as(before.draft):
            self._leave_for_another_look()
        elif before.draft is not state.draft or before.estimates is not state.estimates:
            if state.draft.build.verdict.outcome_rank > before.draft.build.verdict.outcome_rank:
                self._checked_at, self._bad_news = time.monotonic(), _WORSE
            self._dialog.say(self._body())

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
        """The dialog's text. Raises InputError where no script can be made, so that Enter never confirms one."""
        draft, width = self._store.state.draft, text_width(self._store.app.size.width)
        _, terms = _question_and_terms(draft)
        points = [*_site_remarks(draft), *terms]
        if twin := self._job_of_command.get(draft.build.assessment.argv):
            points.insert(0, f"You submitted the same command as job {twin}.")
        rows = [self._headline(), text(), *command_lines(draft, width, 4), text()]
        for warning in filter(None, (self._bad_news, wrap_warning(draft), *_warnings(draft))):
            rows += hanging(("! ", URGENT), warning, width, URGENT)
        for point in points:
            rows += hanging(("· ", "dim"), point, width)
        return lines(rows)

    def _headline(self) -> Text:
        if self._checked_at is None:
            then = " It goes ahead if nothing has changed." if self._is_confirmed else ""
            return text((" CHECKING… ", BADGES["unknown"]), (then, "dim"))
        if self._trouble:
            return text((" NOT CHECKED ", BADGES["unknown"]), (" it may have to wait", "dim"))
        return headline(self._store.state.draft, self._store.state.estimates._replace(is_asked=True))


def _question_and_terms(draft: Draft) -> tuple[str, list[str]]:
    """The confirmation's question, and what a newcomer needs to know before such a job starts."""
    build, options = draft.build, draft.build.choices.script_options
    minutes = build.assessment.verdict.minutes
    limit = format.duration(minutes) if minutes else "its time limit"
    if build.request.tool != "sbatch":
        return _of_interactive_job(draft, limit)
    if options and options.jupyter:
        question = "Start a notebook on a GPU node?"
        terms = [f"It holds the GPU for {limit}, or until you cancel it.", "Its link shows on the Jobs tab."]
    elif options and options.editor:
        question = "Hold a GPU for your editor?"
        terms = [f"It holds the GPU for up to {limit}.", ENDS_UNUSED, "The Jobs tab shows how to open it."]
    elif options and options.sweeps:
        question = f"Submit {format.count(task_count(options.sweeps), 'task')}?"
        terms = [f"Each runs unattended for up to {limit}, with a log of its own."]
    else:
        question = "Submit this job?"
        terms = [f"It runs unattended for up to {limit}, and goes on when you log out."]
    return question, [*terms, *_cost_and_files(draft)]


def _of_interactive_job(draft: Draft, limit: str) -> tuple[str, list[str]]:
    if draft.build.request.program and not draft.opened:
        question, ending = "Run this on a GPU node?", "The end of the program"
    else:
        question, ending = "Start a shell on a GPU node?", "Typing `exit`"
    return question, [
        f"{ending} frees the GPU. It is taken away after {limit}.",
        *(kept.TERMS if draft.build.keeps else ["A dropped connection ends the job. tmux or sbatch avoids that."]),
        "While it waits, Ctrl-C withdraws the request.",
    ]


def _cost_and_files(draft: Draft) -> list[str]:
    build, terms = draft.build, []
    cost = estimate_cost(build.assessment.resources, build.assessment.verdict)
    if cost and (cost.array_tasks > 1 or cost.gpu_hours >= 24):
        terms.append(f"That is at most {format.count(cost.gpu_hours, 'GPU-hour')}.")
    if build.needs_saving and build.script:
        terms.append(f"The script is saved as {build.script_name} first.")
    if any(finding.code == Code.MISSING_LOG_FOLDER for finding in draft.build.findings()):
        terms.append("The log's folder is made first.")
    return terms


def _site_remarks(draft: Draft) -> list[str]:
    remarks = (str(finding.message) for finding in draft.build.findings() if finding.code in SITE_REMARKS)
    return [format.ended(format.capitalised(remark)) for remark in remarks]


def _warnings(draft: Draft) -> list[str]:
    verdict, warnings = draft.build.assessment.verdict, []
    if job := os.environ.get("SLURM_JOB_ID"):
        warnings.append(f"You are inside job {job} already. This is a second job, and the first keeps what it holds.")
    if verdict.outcome == "never":
        fix = ", and ^F fixes it" if draft.build.assessment.fixes else ""
        warnings.append(f"{summary.sentence(draft.reading.cluster, verdict)} Esc goes back{fix}.")
    told = {Code.MISSING_LOG_FOLDER, *(cause.code for cause in verdict.causes)}
    faults = [
        finding for finding in draft.build.findings() if finding.severity != "advice" and finding.code not in told
    ]
    faults.sort(key=lambda fault: fault.severity != "error")
    return [*warnings, *(str(fault.message) for fault in faults[:3])]
