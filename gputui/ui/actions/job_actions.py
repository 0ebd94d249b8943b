"""What can be done with the chosen job."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from rich.text import Text

from gputui.cluster.state import Cluster
from gputui.flow import shells
from gputui.flow.build import choices_from
from gputui.flow.built_jobs import as_built
from gputui.flow.inputs import script_input
from gputui.flow.jobs import cancel_job
from gputui.flow.launch import submit_each_again
from gputui.flow.review import Rerun, Review, request_of, review_job
from gputui.jobs.next_request import tasks_by_cause
from gputui.jobs.retry import Retry
from gputui.jobs.rows import JobRow
from gputui.model.errors import InputError
from gputui.model.format import capitalised
from gputui.model.request import Request
from gputui.report import summary
from gputui.report.job_rows import access_lines, state_of
from gputui.syntax.arguments import option_words, wrapped
from gputui.syntax.source import CommandLine, RequestSource
from gputui.ui.actions.following import Following
from gputui.ui.actions.launching import copy, send
from gputui.ui.dialogs import Dialog, DialogKey, text_width
from gputui.ui.form.draft import Draft
from gputui.ui.form.opening import Notice, Opening, opening_on
from gputui.ui.runtime import ExitAction, off_thread
from gputui.ui.state import Store, shown_log
from gputui.ui.text import ACCENT, TONES, URGENT, hanging, lines, text
from gputui.verdict.judge import judge


class JobActions:
    def __init__(self, store: Store, following: Following) -> None:
        self._store, self._following = store, following

    def _chosen(self) -> JobRow:
        if row := self._store.state.jobs.chosen:
            return row
        raise InputError("No job is chosen.")

    def _is_still_on(self, row: JobRow) -> bool:
        """Whether the user still looks at this job. Slurm may be slow, and the user gone on to something else."""
        state = self._store.state
        return state.tab == "jobs" and state.jobs.chosen_id == row.id and not self._store.app.screen.is_modal

    def enter(self) -> None:
        """Leaves the screen for a shell in the job."""
        store, row = self._store, self._chosen()
        if row.state != "RUNNING":
            raise InputError("Only a running job has a shell.")
        store.require_live()

        async def enter() -> None:
            entry = await off_thread(lambda: shells.entry_to(store.state.draft.reading.origin, row.focus.id))
            if self._is_still_on(row):
                store.app.exit(ExitAction(0, run=partial(shells.enter, entry)))

        store.tell(f"Opening a shell in job {row.focus.id}…")
        store.start(enter, "job action")

    async def cancel(self) -> None:
        """Cancels the job once the user agrees. Of an array that has begun, the pending tasks can go alone."""
        store, row = self._store, self._chosen()
        if row.phase == "ended":
            raise InputError(f"Job {row.id} has ended already.")
        store.require_live()

        async def cancel(only_pending: bool) -> None:
            complaint = await off_thread(lambda: cancel_job(store.state.draft.reading, row, only_pending=only_pending))
            done = f"Cancelled {'the queued tasks of ' if only_pending else ''}job {row.id}."
            store.tell(complaint or done, urgent=bool(complaint))
            self._following.relist()

        label = "Cancel all" if row.is_array else "Cancel it"
        answers = [DialogKey(("y",), "y", label, lambda: store.start(partial(cancel, False)))]
        if row.is_array and row.phase == "running" and any(record.phase == "queued" for record in row.records):
            answers.append(DialogKey(("p",), "p", "Only the pending tasks", lambda: store.start(partial(cancel, True))))
        answers.append(DialogKey(("n", "escape", "q"), "n", "Keep it"))
        loss = "Its unsaved work is lost." if row.phase == "running" else "It loses its place in the queue."
        body = lines([text((row.name, "bold"), f": {state_of(row).lower()}"), text((loss, URGENT))], wrap=True)
        await store.app.push_screen(Dialog(f"Cancel job {row.id}?", body, answers, "danger"))

    def retry(self) -> None:
        """Shows the command that runs the job again, and submits it once the user agrees."""
        store, row = self._store, self._chosen()
        if row.phase != "ended" and not row.failed:
            raise InputError(f"Job {row.id} has not ended; l loads its request into New.")
        store.require_live()

        async def confirm() -> None:
            trouble = await self._following.read_afresh()
            reading = store.state.draft.reading
            review = await off_thread(lambda: review_job(reading, row.id))
            reruns = [(rerun, rerun.retry) for rerun in review.reruns if isinstance(rerun.retry, Retry)]
            if not reruns:
                raise InputError(f"{capitalised(str(review.retry))}. l loads its request into New.")
            if not self._is_still_on(row):
                return

            def submit(*retries: Retry) -> None:
                submitting = partial(submit_each_again, retries, reading, store.state.submitted, review.job)
                send(store, submitting, self._following.follow)

            body = _retry_text(reading.cluster, review, reruns, trouble, text_width(store.app.size.width))
            retries = [retry for _, retry in reruns]
            label = "Submit" if len(retries) == 1 else "Submit each"
            label += " all the same" if any(retry.doubts for retry in retries) else ""
            answers = [DialogKey(("y", "enter"), "Enter", label, partial(submit, *retries))]
            for number, retry in enumerate(retries[:9] if retries[1:] else (), 1):
                only = "Only one of them" if number == 1 else ""
                answers.append(DialogKey((str(number),), f"1-{len(retries[:9])}", only, partial(submit, retry)))
            answers.append(DialogKey(("n", "escape", "q"), "Esc", "Back"))
            store.tell("")
            await store.app.push_screen(Dialog(f"Run job {row.id} again?", body, answers))

        store.tell(f"Reading what job {row.id} asked for…")
        store.start(confirm, "job action")

    def load(self) -> None:
        """Opens the job's request on the New tab."""
        store, row, reading = self._store, self._chosen(), self._store.state.draft.reading

        def draft_of(request: Request) -> Draft:
            if request.program and os.path.isfile(request.program[0]):
                given = script_input(
                    request.program[0], CommandLine("sbatch", [*option_words(request), *request.program])
                )
                return Draft.of(reading, choices_from(given.read_for(reading)), given)
            tool = "sbatch" if "wrap" in request else store.state.draft.choices.request.tool
            choices = choices_from(RequestSource("job", replace(request, tool=tool)))
            return Draft.of(reading, replace(choices, as_written="wrap" in request))

        def read() -> Opening:
            if built := as_built(reading, row):
                draft, request, doubts = Draft.of(reading, built.choices), built.choices.request, built.doubts
            else:
                request, doubts = request_of(reading, row)
                if row.id.task is not None and (request.program or "wrap" in request):
                    request = request.edited({"array": str(row.id.task)})
                draft = draft_of(request)
            stays = "" if row.phase == "ended" else ", which stays in the queue"
            where = f" It runs in {request.get('chdir')}." if "chdir" in request else ""
            if doubts:
                told = f"Job {row.id}: {'; '.join(doubts)}.{where}"
                return Opening(draft, Notice(told, True))
            how = " Shift-Tab goes up to its program." if draft.run in ("program", "sweep") and not draft.opened else ""
            return opening_on(draft, f"This is the request of job {row.id}{stays}.{where}{how}")

        async def load() -> None:
            opening = await off_thread(read)
            if self._is_still_on(row):
                store.open(opening)

        store.start(load, "job action")

    def copy(self) -> None:
        """Copies what matters most: a server's ssh line, a fix's command, an editor's block, or the log's path."""
        row, fixes = self._chosen(), self._store.state.jobs.fixes
        if row.server:
            copy(self._store, row.server.tunnel, "The ssh line: ")
        elif fixes and fixes[0].command:
            copy(self._store, fixes[0].command, "The fix: ")
        elif row.editor:
            copy(self._store, f"{row.editor.ssh_config}\n", "The block: ")
        else:
            copy(self._store, _log_of(row), "The log's path: ")

    def copy_link(self) -> None:
        if not (server := self._chosen().server):
            raise InputError("Only a notebook or a server that is ready has a link.")
        copy(self._store, server.url, "The link: ")

    def print(self) -> None:
        row = self._chosen()
        self._store.app.exit(ExitAction(0, printed="\n".join(access_lines(row)) or _log_of(row)))


def _retry_text(
    cluster: Cluster, review: Review, reruns: Sequence[tuple[Rerun, Retry]], trouble: str, width: int
) -> Text:
    """What the user confirms: the doubts, each command with its verdict, and the notes. `trouble` makes those stale."""

    def marked(remarks: Iterable[object], style: str = "") -> list[Text]:
        told = dict.fromkeys(capitalised(str(remark)) for remark in remarks)
        return [line for words in told for line in hanging(("! ", URGENT), words, width, style)]

    rows = marked((doubt for _, retry in reruns for doubt in retry.doubts), URGENT)
    shared = [note for note in reruns[0][0].notes if all(note in rerun.notes for rerun, _ in reruns)]
    for number, (rerun, retry) in enumerate(reruns, 1):
        rows += [text()] if rows else []
        if reruns[1:]:
            rows += hanging(
                (f"{number} ", "bold"), capitalised("; ".join(tasks_by_cause(rerun.failures))), width, "bold"
            )
        rows += [text((line, ACCENT)) for line in wrapped(retry.line, width)]
        if not reruns[1:]:
            change = f"Changed: {' '.join(retry.changed_words)}" if retry.changes else "The request is the same."
            rows += [text(), *hanging(("· ", "dim"), change, width)]
        verdict = summary.of_request(cluster, judge(cluster, retry.request))
        told = f"Whether it starts now could not be checked: {trouble}" if trouble else str(verdict)
        rows += hanging(("· ", "dim"), told, width, TONES["unknown" if trouble else verdict.outcome])
        rows += marked(note for note in rerun.notes if note not in shared)
    rows += hanging(("· ", "dim"), f"From {reruns[0][1].folder}", width)
    return lines([*rows, *marked((*shared, *review.notes))], wrap=True)


def _log_of(row: JobRow) -> str:
    if path := shown_log(row):
        return path
    raise InputError(f"Job {row.id} has no log that gputui knows of.")
