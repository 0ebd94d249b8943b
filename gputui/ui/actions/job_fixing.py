"""Applies the fix that is shown for a queued job, once the user agrees."""

from functools import partial

from rich.text import Text

from gputui.cluster.state import Cluster
from gputui.flow.job_fixes import apply_fix, can_be_applied, left_after_refusal, options_changed
from gputui.jobs.rows import JobRow
from gputui.model.errors import InputError, SlurmError
from gputui.model.format import capitalised, ended
from gputui.report.job_rows import state_of
from gputui.suggest.offers import Fix
from gputui.ui.actions.following import Following
from gputui.ui.dialogs import Dialog, DialogKey, text_width
from gputui.ui.form.opening import Notice
from gputui.ui.runtime import off_thread
from gputui.ui.state import Store
from gputui.ui.text import ACCENT, URGENT, hanging, lines, text


class JobFixing:
    def __init__(self, store: Store, following: Following) -> None:
        self._store, self._following = store, following

    def next_fix(self) -> None:
        self._store.update_jobs(fix_at=self._store.state.jobs.fix_at + 1)

    async def confirm(self) -> None:
        store, jobs = self._store, self._store.state.jobs
        row, fix = jobs.chosen, next(iter(jobs.fixes), None)
        if not row or not fix:
            raise InputError("There is no fix to apply.")
        if not can_be_applied(fix):
            raise InputError("This fix is not one that Slurm can make in the queue.")
        store.require_live()
        answers = (
            DialogKey(("y", "enter"), "Enter", "Change it", partial(self._begin, row, fix)),
            DialogKey(("n", "escape", "q"), "Esc", "Back"),
        )
        body = _terms(store.state.draft.reading.cluster, row, fix, text_width(store.app.size.width))
        await store.app.push_screen(Dialog(f"Change job {row.id}?", body, answers))

    def _begin(self, row: JobRow, fix: Fix) -> None:
        """No key acts until Slurm has answered."""

        async def apply() -> None:
            try:
                notice = await self._apply(row, fix)
            except (InputError, SlurmError) as error:
                notice = Notice(str(error), urgent=True)
            await self._following.list_now()
            self._store.update(stage="editing", notice=notice)

        self._store.update(stage="submitting", notice=Notice(f"Checking that job {row.id} still waits…"))
        self._store.start(apply)

    async def _apply(self, row: JobRow, fix: Fix) -> Notice:
        store = self._store
        if trouble := await self._following.read_afresh():
            raise InputError(f"Nothing was changed, since the job could not be checked: {trouble}")
        before = store.state.draft.reading
        complaint = await off_thread(lambda: apply_fix(before, row, fix))
        store.update_jobs(view=None, fix_at=0)
        trouble = await self._following.read_afresh()
        if not complaint:
            return Notice(f"Done: {fix.command}")
        if trouble:
            return Notice(f"scontrol: {ended(complaint)} A part may have been changed all the same; F5 looks.", True)
        left = left_after_refusal(before.cluster, store.state.draft.reading.cluster, row)
        return Notice(f"Slurm refused it: {ended(complaint)} {left}", True)


def _terms(cluster: Cluster, row: JobRow, fix: Fix, width: int) -> Text:
    """The command, what it brings and what it gives up."""
    rows = [text((row.name, "bold"), f": {state_of(row).lower()}"), text(), text((fix.command, ACCENT)), text()]
    for tradeoff in fix.tradeoffs:
        rows += hanging(("! ", URGENT), capitalised(str(tradeoff)), width, URGENT)
    changes = options_changed(cluster, row, fix)
    points = [f"--{name}: {before or 'none'} → {after or 'none'}" for name, before, after in changes]
    points += [] if changes and fix.prospect else [str(fix.change)]
    points += [capitalised(str(fix.prospect))] if fix.prospect else []
    if " TimeLimit=" in fix.command:
        points.append("Once it runs, only an administrator can raise its time limit.")
    if " update " in fix.command:
        points.append("It keeps its id and its time in the queue. Its script is not changed.")
    return lines([*rows, *(line for point in points for line in hanging(("· ", "dim"), point, width))], wrap=True)
