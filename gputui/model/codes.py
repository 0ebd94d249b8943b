"""Every finding's code. They are part of the contract: add to them, and rename none. docs/findings.md explains each."""

from enum import StrEnum
from typing import Literal, Self

Severity = Literal["error", "warning", "advice"]


class Code(StrEnum):
    severity: Severity

    def __new__(cls, code: str, severity: Severity) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.severity = code, severity
        return member

    # Files that sbatch refuses
    UNREADABLE = "unreadable", "error"
    DOS_LINE_ENDS = "dos-line-ends", "error"
    BYTE_ORDER_MARK = "byte-order-mark", "error"
    WIDE_ENCODING = "wide-encoding", "error"
    NO_SHEBANG = "no-shebang", "error"
    TYPOGRAPHIC_CHARACTER = "typographic-character", "error"
    CONTROL_CHARACTER = "control-character", "warning"
    UNCLOSED_QUOTE = "unclosed-quote", "error"
    STRAY_WORD = "stray-word", "error"
    UNKNOWN_OPTION = "unknown-option", "error"
    AMBIGUOUS_OPTION = "ambiguous-option", "error"
    SINGLE_DASH = "single-dash", "error"
    INVALID_VALUE = "invalid-value", "error"
    CONFLICTING_OPTIONS = "conflicting-options", "error"

    # Directives that do not do what they seem to
    LATE_DIRECTIVE = "late-directive", "error"
    INERT_DIRECTIVE = "inert-directive", "warning"
    VARIABLE_IN_DIRECTIVE = "variable-in-directive", "error"
    REPEATED_OPTION = "repeated-option", "warning"
    OVERRIDDEN_OPTION = "overridden-option", "warning"
    UNCHECKED_OPTION = "unchecked-option", "warning"
    PRIORITY_IGNORED = "priority-ignored", "warning"
    MEMORY_WITHOUT_UNIT = "memory-without-unit", "warning"
    TIME_IN_MINUTES = "time-in-minutes", "warning"
    MISSING_LOG_FOLDER = "missing-log-folder", "error"
    SHARED_ARRAY_LOG = "shared-array-log", "warning"
    FOREIGN_DIRECTIVE = "foreign-directive", "warning"
    NOT_SUBMITTED = "not-submitted", "error"
    HETEROGENEOUS_JOB = "heterogeneous-job", "advice"

    # GPUs and processes
    NO_GPU_REQUESTED = "no-gpu-requested", "warning"
    MIG_SLICES_DO_NOT_ADD_UP = "mig-slices-do-not-add-up", "warning"
    VISIBLE_DEVICES = "visible-devices", "error"
    LAUNCHER_TASKS = "launcher-tasks", "error"
    LIGHTNING_TASKS = "lightning-tasks", "warning"
    MORE_WORKERS_THAN_GPUS = "more-workers-than-gpus", "error"
    TASKS_SHARE_GPUS = "tasks-share-gpus", "warning"
    UNUSED_GPUS = "unused-gpus", "warning"
    HIDDEN_GPU_INDEX = "hidden-gpu-index", "error"
    UNUSED_NODES = "unused-nodes", "warning"
    BACKGROUND_WITHOUT_WAIT = "background-without-wait", "error"
    ENDLESS_WAIT = "endless-wait", "warning"
    STEP_TOO_LARGE = "step-too-large", "warning"
    SRUN_CPUS = "srun-cpus", "warning"
    PROCESSES = "processes", "advice"

    # Nodes that must meet
    SAME_RANK = "same-rank", "error"
    RENDEZVOUS_ADDRESS = "rendezvous-address", "error"
    HOST_LIST = "host-list", "error"
    UNJOINED_NODES = "unjoined-nodes", "warning"
    SHARED_PORT = "shared-port", "warning"

    # The shell
    SHELL_SYNTAX = "shell-syntax", "error"
    CUT_COMMAND = "cut-command", "error"
    SPOOL_PATH = "spool-path", "error"
    HIDDEN_FAILURE = "hidden-failure", "advice"

    # The job's surroundings
    UNHEARD_SIGNAL = "unheard-signal", "warning"
    CONTAINER_WITHOUT_GPU = "container-without-gpu", "warning"
    LOST_ENVIRONMENT = "lost-environment", "warning"
    CONDA_WITHOUT_HOOK = "conda-without-hook", "warning"
    MISSING_FILE = "missing-file", "warning"
    MISSING_MODULE = "missing-module", "warning"

    # Inside a job
    JOB_STEP = "job-step", "advice"
    NESTED_STEP = "nested-step", "warning"
    ENDED_JOB = "ended-job", "error"
    INHERITED_VARIABLE = "inherited-variable", "error"

    # Why a request never starts
    UNKNOWN_PARTITION = "unknown-partition", "error"
    UNKNOWN_GPU = "unknown-gpu", "error"
    UNKNOWN_FEATURE = "unknown-feature", "error"
    UNKNOWN_NODE = "unknown-node", "error"
    NO_ACCOUNT = "no-account", "error"
    BAD_ACCOUNT = "bad-account", "error"
    BAD_QOS = "bad-qos", "error"
    BAD_RESERVATION = "bad-reservation", "error"
    PARTITION_CLOSED = "partition-closed", "error"
    NO_GPU_HERE = "no-gpu-here", "error"
    NO_SUCH_NODE = "no-such-node", "error"
    TOO_MANY_GPUS = "too-many-gpus", "error"
    TOO_MANY_CPUS = "too-many-cpus", "error"
    TOO_MUCH_MEMORY = "too-much-memory", "error"
    TOO_FEW_NODES = "too-few-nodes", "error"
    TIME_LIMIT = "time-limit", "error"
    PARTITION_LIMIT = "partition-limit", "error"
    JOB_LIMIT = "job-limit", "error"
    VRAM_TOO_SMALL = "vram-too-small", "error"
    UNSUITABLE_CARD = "unsuitable-card", "error"
    DEAD_DEPENDENCY = "dead-dependency", "error"

    # The site's submit plugin
    SITE_REFUSES = "site-refuses", "error"
    SITE_NOTICE = "site-notice", "advice"
    RESPELT = "respelt", "advice"
    OVERRULED = "overruled", "warning"

    # What a request waits for
    NODES_BUSY = "nodes-busy", "advice"
    NODES_OUT = "nodes-out", "advice"
    RESERVED = "reserved", "advice"
    QUEUE_AHEAD = "queue-ahead", "advice"
    LIMIT_IN_USE = "limit-in-use", "advice"
    HELD = "held", "advice"
    HIDDEN = "hidden", "advice"

    # Guidance
    FEW_CPUS = "few-cpus", "advice"
    STRANDS_GPUS = "strands-gpus", "advice"
    ALLOCATION_DIFFERS = "allocation-differs", "advice"
    VRAM = "vram", "advice"
    MODEL_TOO_LARGE = "model-too-large", "warning"
    RAM_FOR_MODEL = "ram-for-model", "warning"
    USE_FP16 = "use-fp16", "advice"
    COST = "cost", "advice"
    OVER_ALLOWANCE = "over-allowance", "warning"
    PREEMPTABLE = "preemptable", "advice"
    UNLIKE_CARDS = "unlike-cards", "advice"
    UNDECLARED_GPUS = "undeclared-gpus", "advice"
    GPU_COUNT_UNKNOWN = "gpu-count-unknown", "warning"
    GPU_SHARING = "gpu-sharing", "advice"
    SITE_RULE = "site-rule", "error"
    SITE_FILE = "site-file", "warning"
    DATA_TOO_LARGE = "data-too-large", "warning"
    ONE_KIND_OF_CARD = "one-kind-of-card", "advice"
    NOT_INSTALLED = "not-installed", "warning"
    SWEEP_MISMATCH = "sweep-mismatch", "warning"
    NO_JUPYTER = "no-jupyter", "warning"
    OPEN_SERVER = "open-server", "warning"
    OTHER_PORT = "other-port", "warning"

    # port
    FOREIGN_SCRIPT = "foreign-script", "advice"
    PORTED = "ported", "advice"
    GIVEN_UP = "given-up", "warning"

    # doctor
    NOT_IN_JOB = "not-in-job", "error"
    ON_LOGIN_NODE = "on-login-node", "error"
    NO_GPU_GRANTED = "no-gpu-granted", "error"
    DEVICES_MISMATCH = "devices-mismatch", "warning"
    NO_GPU_TOOL = "no-gpu-tool", "warning"
    CPU_ONLY_BUILD = "cpu-only-build", "error"
    FRAMEWORK_BLIND = "framework-blind", "error"
    FRAMEWORK_UNCHECKED = "framework-unchecked", "advice"
    IDLE_GPU = "idle-gpu", "advice"

    # While a job runs
    STARVED_GPU = "starved-gpu", "warning"
    VRAM_NEARLY_FULL = "vram-nearly-full", "warning"
    TOO_SLOW = "too-slow", "warning"

    # review
    HOST_OUT_OF_MEMORY = "host-out-of-memory", "error"
    CUDA_OUT_OF_MEMORY = "cuda-out-of-memory", "error"
    TIMED_OUT = "timed-out", "error"
    ALLOCATION_SPENT = "allocation-spent", "error"
    PREEMPTED = "preempted", "warning"
    JOB_FAILED = "job-failed", "warning"
    UNUSED_MEMORY = "unused-memory", "advice"
    UNUSED_CPUS = "unused-cpus", "advice"
    UNUSED_TIME = "unused-time", "advice"
    NOT_MEASURED = "not-measured", "advice"
