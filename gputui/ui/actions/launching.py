"""Copying, printing and launching the command that is on the screen."""

import shlex
from collections.abc import Callable
from functools import partial

from gputui.flow import launch, shells
from gputui.host import clipboard
from gputui.model.errors import InputError, SlurmError
from gputui.report import kept
from gputui.slurm import submit
from gputui.ui.actions.confirming import Confirming, ask_the_site
from gputui.ui.actions.reading import Reading
from gputui.ui.exit_action import ExitAction
from gputui.ui.form.draft import Draft
from gputui.ui.form.opening import Notice
from gputui.ui.form.outlook import is_being_asked
from gputui.ui.store import Store
from gputui.ui.workers import off_thread


class MissingError(InputError):
    """A field has to be filled in first."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Launching:
    def __init__(self, store: Store, reading: Reading, follow: Callable[[str], None]) -> None:
        """`follow` takes the id of a job that was submitted, or none where that is uncertain."""
        self._store, self._reading, self._follow = store, reading, follow
        self._sent: dict[tuple[str, ...], str] = {}  # the job that each became

    def _ready(self) -> Draft:
        """The draft, if the command on the screen is the whole request."""
        draft = self._store.state.draft
        if draft.errors:
            raise InputError("A field cannot be read; mend it first.")
        if any(found.refused for found in draft.build.assessment.source.findings):
            raise InputError("sbatch refuses the script as it stands; mend it first (^F, or F7 to edit).")
        if draft.build.needs_saving and draft.opened:
            raise InputError("The script itself has to change for this; save it first (F6).")
        return draft

    async def _hear_the_site(self) -> None:
        """A command that leaves the screen is the one that the site takes."""
        store = self._store
        if is_being_asked(store.state.draft, store.state.outlook):
            await self._reading.until_done()
            await ask_the_site(store)

    async def copy(self) -> None:
        await self._hear_the_site()
        state = self._store.state
        build = state.draft.build
        if build.choices.script_options or (state.page == "script" and build.opened):
            copy(self._store, build.script.decode(errors="replace"), "The script: ")
        else:
            copy(self._store, shlex.join(self._ready().build.assessment.argv))

    async def print(self) -> None:
        await self._hear_the_site()
        draft = self._ready()
        if draft.build.needs_saving:
            draft.with_script_saved()
            self._store.note(f"Saved {draft.build.script_name}")
        if draft.build.keeps:
            self._store.note(kept.AFTER_A_PRINTED_LINE)
        self._store.app.exit(ExitAction(0, printed=shlex.join(draft.build.assessment.argv)))

    async def launch(self) -> None:
        store, draft = self._store, self._ready()
        if store.state.prints:
            await self.print()
            return
        request, options = draft.build.request, draft.choices.script_options
        if request.tool == "sbatch" and not request.program and not (options and options.jupyter):
            raise MissingError("program", "sbatch needs a program or a script to run: type it, then Enter.")
        if draft.run == "sweep" and not (options and options.sweeps):
            raise MissingError("sweep", "A sweep needs its values, such as lr=0.1,0.01: type them, then Enter.")
        store.require_live()
        if options:  # the name that was free for its script may have been taken since
            store.set(store.state.with_draft(draft.reloaded(draft.reading)))
        confirming = Confirming(store, self._reading, self._sent, self._go_ahead)
        await confirming.open({"ctrl+y": self.copy, "ctrl+o": self.print})

    def _go_ahead(self) -> None:
        store, build = self._store, self._store.state.draft.build
        if build.request.tool == "sbatch":
            known = store.state.submitted

            def follow(job_id: str) -> None:
                self._sent[build.assessment.argv] = job_id
                self._follow(job_id)

            def submitting() -> submit.Submission:
                submission = launch.submit_batch(build, known)
                if not (submission.job_id or submission.uncertain):
                    build.was_refused(submission.words)
                return submission

            send(store, submitting, follow)
        else:
            store.app.exit(ExitAction(0, run=partial(shells.launch, build)))


def send(store: Store, submitting: Callable[[], submit.Submission], follow: Callable[[str], None]) -> None:
    """Once. No key acts until sbatch has answered."""

    async def submit_once() -> None:
        try:
            submission = await off_thread(submitting)
        except (InputError, SlurmError) as error:
            store.update(stage="editing", notice=Notice(str(error), True))
            return
        if not submission.job_id and not submission.uncertain:
            draft, notice = store.state.draft, Notice(f"Slurm refused it: {submission.words}", True)
            store.set(store.state.with_draft(draft.reloaded(draft.reading))._replace(stage="editing", notice=notice))
            return
        told = f"Submitted batch job {submission.job_id}"
        notice = Notice(f"{told}. It goes on when you quit. {submission.words}".strip())
        if submission.uncertain:
            told = f"{submission.words}. The job may exist all the same: look at your jobs before you submit again."
            notice = Notice(told, True)
        store.note(told)
        submitted = store.state.submitted | {submission.job_id} - {""}
        store.update(stage="editing", notice=notice, submitted=submitted)
        follow(submission.job_id)

    store.update(stage="submitting", notice=Notice("Submitting…"))
    store.start(submit_once)


def copy(store: Store, words: str, what: str = "") -> None:
    async def with_a_local_tool() -> None:
        store.tell(what + await off_thread(lambda: clipboard.copy(words)))

    store.app.copy_to_clipboard(words)
    store.start(with_a_local_tool)
