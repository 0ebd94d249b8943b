"""What can be said of a job's death: its cause, the particular trouble, and the rows that recognise one in a log."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple, Self

from gputui.jobs.logs.details import Details


class Cure(Enum):
    """What a retry should ask Slurm for."""

    MORE_RAM = auto()
    MORE_TIME = auto()
    A_GPU = auto()  # if the job asked for none
    LARGER_CARD = auto()
    UNSHARED_CARD = auto()  # if the job had only a share of one
    NEWER_CARD = auto()
    BFLOAT16_CARD = auto()
    SUPPORTED_CARD = auto()  # one that the program was built for, which may be older
    OTHER_NODE = auto()


class DeathCause(StrEnum):
    """The broad reason why a job died. A row has the `cause` of the JSON output, a headline, and perhaps a cure."""

    GPU_OUT_OF_MEMORY = "gpu-out-of-memory", "out of GPU memory", Cure.LARGER_CARD
    OUT_OF_MEMORY = "out-of-memory", "out of system RAM", Cure.MORE_RAM
    TIME_LIMIT = "time-limit", "out of time", Cure.MORE_TIME
    ALLOCATION_SPENT = "allocation-spent", "the allocation ran out"
    NO_GPU_VISIBLE = "no-gpu-visible", "no GPU was visible", Cure.A_GPU
    GPU_TOO_OLD_OR_NEW = "gpu-too-old-or-new", "the card is too old or too new", Cure.NEWER_CARD
    DRIVER_TOO_OLD = "driver-too-old", "the driver is too old"
    ENVIRONMENT = "environment", "missing or mismatched software"
    DISTRIBUTED_SETUP = "distributed-setup", "its processes are set up wrongly"
    DISK_FULL = "disk-full", "out of disk space"
    SHARED_MEMORY = "shared-memory", "out of shared memory", Cure.MORE_RAM
    HARDWARE = "hardware", "a hardware fault"
    NO_NETWORK = "no-network", "it could not reach the internet"
    CREDENTIALS = "credentials", "a login or licence is missing"
    FILE_ACCESS = "file-access", "a file is locked or off limits"

    headline: str
    cure: Cure | None

    def __new__(cls, value: str, headline: str, cure: Cure | None = None) -> Self:
        cause = str.__new__(cls, value)
        cause._value_, cause.headline, cause.cure = value, headline, cure
        return cause


# Something was used up.
RAN_OUT = (DeathCause.OUT_OF_MEMORY, DeathCause.SHARED_MEMORY, DeathCause.GPU_OUT_OF_MEMORY, DeathCause.DISK_FULL)
# The GPU is there, but the program cannot start on it.
GPU_CANNOT_START = (DeathCause.DRIVER_TOO_OLD, DeathCause.GPU_TOO_OLD_OR_NEW, DeathCause.HARDWARE)
# Programs and scripts often meet these, say so, and go on.
OFTEN_SURVIVED = (DeathCause.NO_NETWORK, DeathCause.CREDENTIALS, DeathCause.FILE_ACCESS)


@dataclass(frozen=True, eq=False)
class Trouble:
    """One particular way for a job to go wrong, and what to do about it. Each is a constant, compared with `is`."""

    cause: DeathCause | None
    advice: str | Callable[[Details], str]  # for someone new to the cluster
    _: KW_ONLY
    headline: str = ""  # in place of the cause's
    cure: Cure | None = None  # likewise


UNKNOWN_ERROR = Trouble(
    None,
    "gputui does not know this error, the last in the log. Start from it, and the lines above it.",
    headline="an error of unknown cause",
)
NO_ERROR_SHOWN = Trouble(
    None,
    "The log shows no error. Look for a separate error file, or the program's own log.",
)


class Role(Enum):
    """What a line of a log says about the job's fate."""

    FAULT = auto()  # a known error that kills a program
    FAILED_COMMAND = auto()  # a line of the script failed; the program may run well all the same
    SYMPTOM = auto()  # counts only where no error came before it
    WARNING = auto()  # kills nothing, but may explain a later error
    SLURM_STOP = auto()  # Slurm ended the job, and what follows is the program going down
    PROGRAM_ERROR = auto()  # an error in the program's own words, of no known cause
    AFTERMATH = auto()  # shows that something died, but not why
    NOTE = auto()  # no error, but it tells how the job ran
    HARMLESS = auto()  # looks like an error, and is none


class Signature(NamedTuple):
    """The phrases by which a line of a log is recognised.

    They are in lower case, and " | " or a new line parts them. `*` stands for any text, `^` for a line's start and `$`
    for its end.
    """

    trouble: Trouble | None
    role: Role
    phrases: str = ""

    @property
    def cause(self) -> DeathCause | None:
        return self.trouble.cause if self.trouble else None


class Topic(NamedTuple):
    """Recognises an error in words that no signature has. It must match both patterns, in either order.

    These are too loose for every line of a log, so they see only the error that the job died of.
    """

    trouble: Trouble
    subject: str
    complaint: str


class Ending(NamedTuple):
    """What Slurm says of a job's end."""

    state: str  # such as "FAILED" or "CANCELLED by 1000"
    exit_code: int = 0
    exit_code_may_be_cut: bool = False  # it may really be 128 more
    shares_log: bool = False  # earlier runs may stand before it


class LogLine(NamedTuple):
    number: int
    text: str


class Diagnosis(NamedTuple):
    """Why a job died. `Diagnosis()` says that nothing went wrong."""

    trouble: Trouble | None = None
    evidence: LogLine | None = None  # the line that shows it
    details: Details = Details()
    last_line: LogLine | None = None  # of a log that shows no error

    @property
    def cause(self) -> DeathCause | None:
        return self.trouble.cause if self.trouble else None

    @property
    def headline(self) -> str:
        """A few words for a list of jobs. Empty if nothing went wrong."""
        if not self.trouble:
            return ""
        return self.trouble.headline or (self.cause.headline if self.cause else "cause unknown")

    @property
    def advice(self) -> str:
        """What to do about it, in a sentence or two. Empty if nothing went wrong."""
        advice = self.trouble.advice if self.trouble else ""
        return advice if isinstance(advice, str) else advice(self.details)

    @property
    def cure(self) -> Cure | None:
        """What a retry should ask for. None if no request helps."""
        if not self.trouble:
            return None
        return self.trouble.cure or (self.cause.cure if self.cause else None)


class Death(NamedTuple):
    """A diagnosis, and the log file that it rests on."""

    diagnosis: Diagnosis = Diagnosis()
    log: str | None = None
