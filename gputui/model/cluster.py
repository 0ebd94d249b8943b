"""A cluster's configuration, partitions and reservations.

Memory is in MiB, durations in minutes, moments in epoch seconds.
"""

from math import inf
from typing import Literal, NamedTuple

from gputui.model.base import UNLIMITED
from gputui.model.releases import NEWEST, Release


class Memory(NamedTuple):
    mib: int
    per: Literal["node", "cpu", "gpu"]


class JobRules(NamedTuple):
    """The defaults and limits for jobs that the cluster sets, and a partition may override."""

    default_memory: Memory | None = None
    max_memory: Memory | None = None
    cpus_per_gpu: int | None = None
    memory_per_gpu: int | None = None
    select: frozenset[str] = frozenset()  # SelectTypeParameters, in upper case
    preempt_mode: str = "OFF"
    appends_logs: bool = False  # JobFileAppend


class Access(NamedTuple):
    """Who may use something: those allowed, or else all but those denied."""

    allow: frozenset[str] | None = None  # None: all
    deny: frozenset[str] = frozenset()

    def admits(self, *names: str) -> bool:
        if self.allow is not None:
            return not self.allow.isdisjoint(names)
        return self.deny.isdisjoint(names)


class Partition(NamedTuple):
    name: str
    rules: JobRules
    groups: Access
    accounts: Access
    qos_access: Access
    submit_hosts: Access
    state: str = "UP"
    is_default: bool = False
    hidden: bool = False
    qos: str = ""
    max_minutes: int = UNLIMITED
    default_minutes: int | None = None
    min_nodes: int = 0
    max_nodes: int = UNLIMITED
    max_cpus_per_node: int = UNLIMITED
    exclusive: Literal["", "node", "user"] = ""
    jobs_per_cpu: int = 1
    may_share_cpus: bool = False  # OverSubscribe lets jobs do so, or makes them
    needs_reservation: bool = False
    root_only: bool = False
    tier: int = 1
    job_factor: int = 1  # PriorityJobFactor
    billing: tuple[tuple[str, float], ...] = ()  # memory's weight is per MiB
    bills_largest: bool = False  # MAX_TRES, which `scontrol show config` does not always print
    hidden_nodes: tuple[str, ...] = ()  # it lists them, but Slurm does not show them
    gpus: int | None = None  # on all its nodes, where it gives totals


class Backfill(NamedTuple):
    """SchedulerParameters in seconds, with Slurm's defaults. Without backfill, `max_job_test` is 0."""

    interval: float = 30
    window: float = 86400
    resolution: float = 60
    max_job_test: float = 500
    max_job_user: float = inf
    max_array_tasks: int = 20
    # A job that one of these two skips is not backfilled, and does not count against the other limits.
    max_job_part: float = inf
    max_job_user_part: float = inf
    # A job that falls short of one of these three is backfilled if it can start at once, but is promised no nodes.
    min_age_reserve: float = 0  # since it became eligible
    min_prio_reserve: int = 0
    job_part_count_reserve: float = inf  # the promises in each partition


class PriorityRules(NamedTuple):
    """The Priority* settings, in seconds. With priority/basic every weight is 0, so the older job goes first."""

    age: int = 0
    association: int = 0
    fair_share: int = 0
    job_size: int = 0
    partition: int = 0
    qos: int = 0
    tres: tuple[tuple[str, float], ...] = ()
    max_age: float = 7 * 86400
    period: float = 300
    favor_small: bool = False
    is_multifactor: bool = False  # only then are running jobs' minutes counted down, once a period

    @property
    def is_first_come(self) -> bool:
        return not any(
            (self.age, self.association, self.fair_share, self.job_size, self.partition, self.qos, self.tres)
        )


class Config(NamedTuple):
    """What `scontrol show config` says."""

    rules: JobRules
    name: str = ""
    version: Release | None = None
    boot_time: str = ""
    select_type: str = "cons_tres"
    enforce_partition_limits: str = "NO"
    enforce: frozenset[str] = frozenset()
    has_accounting: bool = True
    tracked: frozenset[str] = frozenset()  # the resources that limits can count
    gres_types: frozenset[str] = frozenset()
    private: frozenset[str] = frozenset()
    submit_plugins: tuple[str, ...] = ()
    interactive_step: bool = False
    preempt_type: str = "none"
    priority: PriorityRules = PriorityRules()
    priority_flags: frozenset[str] = frozenset()
    scheduler: Backfill = Backfill()
    limits_stop_queue: bool = False  # assoc_limit_stop: a job that a limit holds keeps its claim on nodes
    max_array_size: int = UNLIMITED
    max_tasks_per_node: int = UNLIMITED

    @property
    def release(self) -> Release:
        return self.version or NEWEST


class Reservation(NamedTuple):
    name: str
    nodes: tuple[str, ...]
    start: float | None
    end: float | None
    active: bool
    cpus: int
    flags: frozenset[str]
    users: Access
    groups: Access
    accounts: Access
    partition: str = ""


class User(NamedTuple):
    """Who runs gputui, and on which host."""

    name: str
    groups: tuple[str, ...]
    uid: int
    host: str = ""
