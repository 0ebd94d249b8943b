"""What each of squeue's reasons for a pending job means: to its owner, to the scheduler and to the forecast."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import Literal, NamedTuple

from gputui.model.codes import Code


class Readiness(Enum):
    """What the scheduler does with a pending job."""

    READY = auto()  # tries to start it, or to plan for it
    LIMITED = auto()  # tries it and gives up, as it is over a limit on an amount
    SKIPPED = auto()  # does not try it: it is held, dependent, not yet to begin, or at a limit on the number of jobs


READY, LIMITED, SKIPPED = Readiness


class _Row(NamedTuple):
    pattern: str  # matches the start of squeue's text
    sentence: str
    code: Code
    outcome: Literal["waits", "never"] | None = "waits"  # None: it may be either, so the numbers decide
    readiness: Readiness = SKIPPED
    is_foreseeable: bool = False  # it passes as jobs end and time goes by, which the forecast simulates
    releaser: Literal["", "user", "admin"] = ""  # of a hold


def _held(by: Literal["user", "admin"], pattern: str, sentence: str) -> _Row:
    return _Row(pattern, sentence, Code.HELD, releaser=by)


def _passing(pattern: str, sentence: str, code: Code, readiness: Readiness = READY, *, surely: bool = True) -> _Row:
    return _Row(pattern, sentence, code, "waits" if surely else None, readiness, is_foreseeable=True)


def _busy(pattern: str, sentence: str) -> _Row:
    """A row for something in use that the forecast does not simulate."""
    return _Row(pattern, sentence, Code.NODES_BUSY, readiness=READY)


class Reason(_Row, Enum):
    """The table of reasons. The first row that matches wins."""

    DEAD_DEPENDENCY = _Row(
        "DependencyNeverSatisfied", "a job that it depends on ended the wrong way", Code.DEAD_DEPENDENCY, "never"
    )
    # squeue joins the reasons of an array's pending tasks with commas.
    TASKS_HELD_BY_USER = _held("user", "JobHeldUser,|.*,JobHeldUser", "you hold some of the array's tasks")
    TASKS_HELD_BY_ADMIN = _held(
        "admin", "JobHeldAdmin,|.*,JobHeldAdmin", "an administrator holds some of the array's tasks"
    )
    DEPENDENCY = _passing("Dependency", "it waits for another job", Code.HELD, SKIPPED)
    HELD_BY_USER = _held("user", "JobHeldUser", "you hold it, so it stays until you release it")
    REQUEUED_AND_HELD = _held("user", "job.requeued.in", "it was requeued and held, so it stays until you release it")
    LAUNCH_FAILED = _held(
        "user", "launch.failed.requeued.held", "it failed to launch on its node, so Slurm holds it until you release it"
    )
    LOGIN_FAILED = _held(
        "user",
        "user.env.retrieval.failed",
        "your login scripts failed or hung on its node, so Slurm holds it until you release it",
    )
    RESERVATION_GONE = _held(
        "user", "Reservation(Deleted|.+was.deleted)", "its reservation is gone, so Slurm holds it until you release it"
    )
    RESERVATION_INVALID = _held(
        "admin", "Reservation(Invalid|.+is.invalid)", "its reservation is invalid, so Slurm holds it"
    )
    HELD = _held(
        "admin",
        "JobHeldAdmin|JobHoldMaxRequeue|.*requeued.held|.*holding.job|BurstBufferOperation|burst_buffer/"
        "|.*[Bb]urst.buffer",
        "it is held, and may need an administrator to release it",
    )
    BEGIN_TIME = _passing("BeginTime", "its begin time has not come", Code.HELD, SKIPPED)
    ARRAY_THROTTLE = _passing(
        "JobArrayTaskLimit", "as many of the array's tasks run as its % allows", Code.LIMIT_IN_USE, SKIPPED
    )

    # The partition, the account and the QOS
    PARTITION_TIME = _Row(
        "PartitionTimeLimit", "it asks for more time than the partition allows", Code.TIME_LIMIT, "never"
    )
    PARTITION_NODES = _Row(
        "PartitionNodeLimit",
        "its number of nodes is outside what the partition has or allows",
        Code.PARTITION_LIMIT,
        None,
    )
    PARTITION_SIZE = _Row(
        "PartitionConfig|MaxMemPerLimit", "it asks for more than the partition allows", Code.PARTITION_LIMIT, None
    )
    BAD_CONSTRAINTS = _Row("BadConstraints", "no node meets its conditions", Code.NO_SUCH_NODE, None)
    PARTITION_DOWN = _Row(
        "Partition(Down|Inactive)", "the partition is closed until an administrator opens it", Code.NODES_OUT
    )
    NOT_ALLOWED = _Row(
        "(Account|QOS)NotAllowed|Job's.(account|QOS).not|uid",
        "the partition is closed to you, your account or your QOS",
        Code.PARTITION_CLOSED,
        "never",
    )
    INVALID_ACCOUNT = _Row("InvalidAccount", "its account is no longer valid", Code.BAD_ACCOUNT, "never")
    INVALID_QOS = _Row("InvalidQOS", "its QOS is no longer valid", Code.BAD_QOS, "never")

    # Limits
    PER_JOB_LIMIT = _Row(
        "(QOS|Assoc)Max.*Per(Job|Node)|QOSMin",
        "the job alone breaks a limit of its QOS or account",
        Code.JOB_LIMIT,
        "never",
        LIMITED,
    )
    RUNNING_JOBS_LIMIT = _passing(
        r"(QOS|Assoc|Max)\w*(Jobs|JobLimit|SubmitJob)", "as many jobs run as a limit allows", Code.LIMIT_IN_USE, SKIPPED
    )
    RUNNING_TIME_LIMIT = _passing(
        r"(QOS|Assoc|Max)\w*RunMin",
        "a limit on the time that running jobs have left is reached, and eases as they run",
        Code.LIMIT_IN_USE,
        LIMITED,
        surely=False,
    )
    BUDGET_SPENT = _Row(
        r"(QOS|Assoc)Grp\w*(Minutes|Wall)",
        "the allocation of your QOS or account has too little left",
        Code.LIMIT_IN_USE,
        None,
        LIMITED,
    )
    USAGE_THRESHOLD = _Row(
        "QOSUsageThreshold",
        "your fair share is below what its QOS demands, and recovers while you use less",
        Code.LIMIT_IN_USE,
        readiness=LIMITED,
    )
    SHARED_LIMIT = _passing(
        r"QOS|Assoc|Max\w*PerAccount|AccountingPolicy",
        "a limit of your QOS or account is reached",
        Code.LIMIT_IN_USE,
        LIMITED,
        surely=False,
    )

    # Nodes, and the queue for them
    LAST_RUN_ENDED = _passing(
        "NonZeroExitCode|RaisedSignal|TimeLimit|OutOfMemory|InactiveLimit|JobLaunchFailure|SystemFailure|DeadLine"
        "|Job.is.at.or.exceeds|Reservation.+has.ended",
        "it was requeued, and the scheduler has not come to it since",
        Code.QUEUE_AHEAD,
        surely=False,
    )
    RESERVATION = _passing("Reservation|ReqNodeNotAvail, Reserved", "a reservation is in the way", Code.RESERVED)
    NODES_UNAVAILABLE = _passing(
        "ReqNodeNotAvail|Nodes.required|NodeDown|Constraints",
        "the nodes that it needs are out of service or promised to others",
        Code.NODES_OUT,
    )
    MACHINE_DOWN = _Row(
        "FrontEndDown|Block(FreeAction|MaxError)",
        "a part of the machine that it needs is out of service",
        Code.NODES_OUT,
        readiness=READY,
    )
    LICENCES = _busy("Licenses", "it waits for a licence")
    BURST_BUFFER = _busy("BurstBuffer", "it waits for its burst buffer")
    POWER = _busy("Power|MaxPoweredUpNodes", "the cluster may draw no more power just now")
    CHANNELS = _busy("MpiPortsBusy|NvidiaImexChannels", "other jobs have the network ports or channels that it needs")
    RESOURCES = _passing("Resources", "it is next in line, and waits for room", Code.NODES_BUSY, surely=False)
    PRIORITY = _passing("Priority", "other jobs are ahead of it", Code.QUEUE_AHEAD, surely=False)
    NONE = _passing("None", "the scheduler has not come to it yet", Code.QUEUE_AHEAD, surely=False)
    NOT_YET_SEEN = _passing(
        "Prolog|Cleaning|SchedDefer|FedJobLock|$",
        "the scheduler has not come to it yet",
        Code.QUEUE_AHEAD,
        surely=False,
    )
    UNKNOWN = _Row("", "gputui does not know this reason", Code.HIDDEN, None, READY)

    @property
    def is_a_limit(self) -> bool:
        """Whether a limit of a QOS or an association holds the job."""
        return self.readiness is LIMITED or self is Reason.RUNNING_JOBS_LIMIT


@lru_cache(256)
def reason_of(text: str) -> Reason:
    usual = (reason for reason in (Reason.RESOURCES, Reason.PRIORITY, Reason.NONE) if reason.pattern == text)
    return next(usual, None) or next(reason for reason in Reason if re.match(reason.pattern, text))  # slow to compile


def reason_in(text: str, partitions: str) -> Reason:
    """The reason as it bears on the scheduler: Slurm's text speaks of one partition, and a job may list several."""
    return Reason.NOT_YET_SEEN if "," in partitions and text.startswith("Partition") else reason_of(text)


class LimitName(NamedTuple):
    """What the name of a limit, such as QOSMaxGRESPerUser or AssocGrpCpuLimit, says of it. All false for no limit."""

    of_qos: bool
    of_association: bool
    of_own_association: bool  # the job's owner's, and not an account's
    is_per_user: bool  # only the owner's running jobs count against it
    is_on_resources_in_use: bool  # the GPUs, CPUs, memory or nodes that running jobs hold together


@lru_cache(256)
def limit_named(text: str) -> LimitName:
    in_use = r"(QOS|Assoc)Grp(GRES|Cpu|Mem|Node)(Limit)?|(QOS)?Max(GRES|Cpu|Memory|Node)Per(User|Account)(Limit)?"
    return LimitName(
        of_qos=text.startswith("QOS"),
        of_association=text.startswith("Assoc"),
        of_own_association=text.startswith("AssocMax"),
        is_per_user="PerUser" in text or "AssocMaxJobs" in text,
        is_on_resources_in_use=bool(re.fullmatch(in_use, text)),
    )
