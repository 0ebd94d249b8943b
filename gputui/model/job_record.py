"""What is on record of one of the user's jobs, even once it has left the queue. Moments are in epoch seconds."""

from typing import Literal

from gputui.model.base import record
from gputui.model.job import JobId

Phase = Literal["queued", "running", "ended"]

FORGOTTEN = "UNKNOWN"  # only our own record is left of the job
FAILED_STATES = ("OUT_OF_MEMORY", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "FAILED", "DEADLINE", "PREEMPTED")
ENDED_STATES = (*FAILED_STATES, "CANCELLED", "COMPLETED", "REVOKED", FORGOTTEN)
_RUNNING_STATES = ("RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "STAGE_OUT", "RESIZING")


@record
class JobStep:
    name: str  # "batch", or its number
    state: str
    exit_code: str
    is_last: bool


@record
class JobRecord:
    """A job, one task of an array, or those of its tasks that have not started, as squeue and sacct have it."""

    id: JobId
    raw_id: str
    name: str
    state: str
    partition: str = ""
    reason: str = ""
    nodes: tuple[str, ...] = ()  # after a requeue, these and the start are the last run's until the next begins
    gpus: int = 0
    submitted: float | None = None  # for the first time
    started: float | None = None
    ended: float | None = None  # for a running job, when its time is up
    limit_minutes: int | None = None
    exit_code: int = 0
    exit_code_may_be_cut: bool = False  # it may really be 128 more
    signal: int = 0
    restarts: int = 0
    is_batch: bool = True
    folder: str = ""
    submit_line: str = ""  # its words joined by blanks, without their quotes
    log_patterns: tuple[str, ...] = ()  # the output's, then the errors'; empty where Slurm does not say
    log_symbols: tuple[tuple[str, str], ...] = ()  # what each % letter stands for
    cluster_name: str = ""  # only from `own_jobs`
    failed_step: JobStep | None = None
    cpus: int = 0  # on all its nodes
    account: str = ""
    qos: str = ""

    @property
    def number(self) -> JobId:
        return self.id.number

    @property
    def in_array(self) -> bool:
        return self.id.in_array

    @property
    def run(self) -> int:
        """Which run it is in, waits for, or ended in."""
        return self.restarts + 1

    @property
    def phase(self) -> Phase:
        if self.state in ENDED_STATES:
            return "ended"
        return "running" if self.state in _RUNNING_STATES else "queued"

    @property
    def failed(self) -> bool:
        """Whether it ended badly, even as COMPLETED: a script may go on after its last srun has failed."""
        hides_failure = self.state == "COMPLETED" and self.failed_step is not None and self.failed_step.is_last
        return self.state in FAILED_STATES or hides_failure


@record
class SubmittedJob:
    """gputui's own record of a job that it submitted. Slurm forgets a job's arguments and its log's name."""

    cluster: str  # its ClusterName
    job_id: str  # an array's own, without a task
    time: float  # in epoch seconds
    argv: tuple[str, ...]  # exactly as it was run
    folder: str  # where it was run
    name: str = ""
    script: str | None = None  # an absolute path; None for --wrap and for salloc
    output: str | None = None  # an absolute pattern, with its % symbols; None for salloc
    error: str | None = None  # None: the same as the output
    notebook: bool = False
    kept: bool = False
    # From format 2
    script_hash: str = ""  # SHA-256, of its commands
    directives: dict[str, str] | None = None
    variables: dict[str, str | None] | None = None  # those that it reads; None for one that was not set
    editor: bool = False  # from format 3
