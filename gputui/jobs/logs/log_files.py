"""Which log files are a job's own, what Slurm's record adds to them, and what it means if they say nothing."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gputui.jobs.logs.diagnosis import NO_ERROR_SHOWN, Cure, Death, Diagnosis, Ending, Trouble
from gputui.model.job_record import FORGOTTEN, JobRecord

CLOCKS_DIFFER = 5  # seconds, between a file's dates and Slurm's
_NEXT_RUN_FOLLOWS = 2  # seconds after which what is added to a shared log counts as the next run's
_TIMED_TO_WITHIN = 60  # seconds
_DYING_TAKES = 300  # seconds in which a job that Slurm has ended may still write
_STARTING_TAKES = 60  # seconds, with a prolog

NEVER_RAN = Trouble(
    None,
    "Slurm refused it, or gave up on it while it waited. Try gputui check on its script.",
    headline="it never started",
)
NO_LOG = Trouble(
    None,
    "Its log cannot be found or read. If you know where it is, try gputui review --log FILE.",
)
NO_LOG_FOLDER = Trouble(
    None,
    "Slurm could not open the log. Make the folder that --output names.",
    headline="its log's folder is missing",
)
LOG_OVERWRITTEN = Trouble(
    None,
    "A later job has written to its log. Put %j in --output to keep each job's own.",
)
LOG_APPENDED = Trouble(
    None,
    "Each run adds to this log, and no error in it is surely this run's. "
    "Read its end, and put %j in --output to keep each job's own.",
)


class LogFile(NamedTuple):
    path: str
    size: int
    written: float


def was_stopped_early(job: JobRecord) -> bool:
    """Whether Slurm calls it TIMEOUT though its time was not up, as when an account's hours run out."""
    if job.state != "TIMEOUT" or not job.started or not job.ended:
        return False
    return job.limit_minutes is not None and job.ended - job.started < job.limit_minutes * 60 - _TIMED_TO_WITHIN


def can_have_logs(job: JobRecord) -> bool:
    """Whether Slurm has opened a log for the job, or yet may."""
    ended_unstarted = job.phase == "ended" and job.started is None and job.state != FORGOTTEN
    return job.is_batch and not ended_unstarted


def written_since_start(job: JobRecord, files: Sequence[LogFile]) -> tuple[str, ...]:
    return tuple(file.path for file in files if file.written >= (job.started or 0) - CLOCKS_DIFFER)


def other_runs_may_write(job: JobRecord, files: Sequence[LogFile]) -> bool:
    """Whether another run opens one of these files too: the job was requeued, or the name lacks its id."""

    def is_its_own(file: LogFile) -> bool:
        return _names(file, job, job.raw_id) or all(_names(file, job, part) for part in job.id.split("_"))

    return bool(files) and (job.restarts > 0 or not all(map(is_its_own, files)))


def _names(file: LogFile, job: JobRecord, number: str) -> bool:
    return re.search(rf"(?<!\d)0*{re.escape(number)}(?!\d)", file.path.removeprefix(job.folder)) is not None


class JobLogs(NamedTuple):
    """A job, and the files that stand where its output and its errors go."""

    job: JobRecord
    found: Sequence[LogFile]
    are_shared: bool  # earlier runs may stand before the job's own output

    @property
    def to_read(self) -> tuple[LogFile, ...]:
        """The files that hold the job's output, in the order in which they are read as one log."""
        files = tuple(file for file in self._not_overwritten if not self.are_shared or self._is_recent(file))
        worked_on = len(files) > 1 and files[0].written > files[-1].written + CLOCKS_DIFFER  # after its last error
        return files[::-1] if worked_on and not self.job.failed else files

    @property
    def ending(self) -> Ending | None:
        """What Slurm says of the job's end, where the failure of its last step counts as the job's."""
        job, state = self.job, self.job.state
        if state == FORGOTTEN:
            return None
        if job.failed_step and job.failed_step.is_last and state in ("COMPLETED", "FAILED"):
            state = "OUT_OF_MEMORY" if job.failed_step.state == "OUT_OF_MEMORY" else "FAILED"
        return Ending(state, job.exit_code if job.is_batch else 0, job.exit_code_may_be_cut, self.are_shared)

    def concluded(self, death: Death, without_folder: str | None) -> Death:
        """Completes what the files showed. `without_folder` is the log's path, if its folder does not exist."""
        diagnosis = death.diagnosis
        if diagnosis.trouble is not NO_ERROR_SHOWN:
            return death._replace(diagnosis=_on_a_node_of(self.job, diagnosis))
        if self._not_overwritten:
            return death._replace(diagnosis=diagnosis._replace(trouble=LOG_APPENDED)) if self.are_shared else death
        if not self.job.is_batch:
            return Death()
        if self.found:
            return Death(Diagnosis(LOG_OVERWRITTEN), self.found[0].path)
        # Slurm ends such a job at once. The folder of one that ran is on the node's own disk, or was removed since.
        if without_folder and (self.job.ended or 0) - (self.job.started or 0) <= _STARTING_TAKES:
            return Death(Diagnosis(NO_LOG_FOLDER), without_folder)
        return Death(Diagnosis(NO_LOG))

    @property
    def _not_overwritten(self) -> list[LogFile]:
        return [file for file in self.found if not self._is_of_a_later_job(file)]

    def _is_recent(self, file: LogFile) -> bool:
        return file.written >= (self.job.started or 0)

    def _is_of_a_later_job(self, file: LogFile) -> bool:
        """Whether a file without the job's id in its name was written after the job had ended."""
        job = self.job
        if job.phase != "ended" or job.ended is None or _names(file, job, job.number) or _names(file, job, job.raw_id):
            return False
        if job.state not in ("COMPLETED", "FAILED"):
            return file.written > job.ended + _DYING_TAKES
        return file.written > job.ended + (_NEXT_RUN_FOLLOWS if self.are_shared else CLOCKS_DIFFER)


def _on_a_node_of(job: JobRecord, diagnosis: Diagnosis) -> Diagnosis:
    """Settles which node is at fault: the job's only one, or the host that the log names if it is one of the job's."""
    if diagnosis.cure is not Cure.OTHER_NODE or not job.nodes:
        return diagnosis
    named = diagnosis.details.node if diagnosis.details.node in job.nodes else None
    return diagnosis._replace(details=diagnosis.details._replace(node=job.nodes[0] if len(job.nodes) == 1 else named))
