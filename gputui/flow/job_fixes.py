"""Makes a fix to a job in the queue, with the command that was shown."""

import shlex
from collections.abc import Sequence

from gputui.cluster.state import Cluster
from gputui.flow.follow import view_of
from gputui.flow.load import ClusterReading
from gputui.jobs.rows import JobRow
from gputui.jobs.updates import as_submitted
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.slurm import submit
from gputui.suggest.offers import Fix, options_dropped, options_set


def can_be_applied(fix: Fix) -> bool:
    """Whether its command changes the job in place. Others only tell more, or cancel it."""
    return fix.command.startswith("scontrol ")


def apply_fix(reading: ClusterReading, row: JobRow, fix: Fix) -> str:
    """Runs the fix's command if it still holds on this reading, which must be fresh. Returns Slurm's complaint."""
    if not reading.origin.is_live or not can_be_applied(fix):
        raise InputError("This fix cannot be applied from here.")
    if not _waiting_requests(reading.cluster, row):
        raise InputError(f"Job {row.id} no longer waits, so nothing was changed.")
    same = next((other for other in view_of(reading, row).fixes if other.command == fix.command), None)
    if not same or same.verdict.outcome_rank > fix.verdict.outcome_rank or same.tradeoffs != fix.tradeoffs:
        raise InputError("The queue has moved, and that fix no longer holds. Nothing was changed; look again.")
    return submit.change(shlex.split(fix.command))  # it has its own -M


def options_changed(cluster: Cluster, row: JobRow, fix: Fix) -> list[tuple[str, str | None, str | None]]:
    """Each option that the fix changes, with its value before and after."""
    before = next(iter(_waiting_requests(cluster, row)), fix.request)
    return [(name, before.get(name), value) for name, value in fix.request.changes_from(before).items()]


def left_after_refusal(before: Cluster, after: Cluster, row: JobRow) -> str:
    """What has become of the job. Slurm takes an update field by field and task by task, and undoes none."""
    earlier, later = _waiting_requests(before, row), _waiting_requests(after, row)
    if not earlier or not later:
        return f"Job {row.id} no longer waits."
    changed = [request.changes_from(earlier[0]) for request in later if request not in earlier]
    if not changed:
        return "The job is as it was."
    told = (options_set(changed[0]), *(f"no {name}" for name in options_dropped(changed[0])))
    return f"A part was changed all the same: it now has {', '.join(filter(None, told))}."


def _waiting_requests(cluster: Cluster, row: JobRow) -> Sequence[Request]:
    alike = (job for job in cluster.my_jobs if job.pending and job.id.without_task == row.focus.number)
    own = (as_submitted(cluster, job) for job in alike if row.is_within(job.id))
    return [job.request for job in own if job.request]
