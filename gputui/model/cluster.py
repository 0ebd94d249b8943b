"""A cluster's configuration, partitions and reservations.

Memory is in MiB, durations in minutes, moments in epoch seconds.
"""

from typing import Literal, NamedTuple

from gputui.model.job import Job as Job  # FORWARD
from gputui.model.releases import NEWEST, Release
from gputui.model.scheduling import Backfill, PriorityRules
from gputui.model.units import UNLIMITED


class Memory(NamedTuple):
    mib: int
    per: Literal["node", "cpu", "gpu"]


class JobRules(NamedTuple):
    """What the cluster sets and a partition may override."""

    default_memory: Memory | None = None
    max_memory: Memory | None = None
    cpus_per_gpu: int | None = None
    memory_per_gpu: int | None = None
    select: frozenset[str] = frozenset()  # SelectTypeParameters, in upper case
    preempt_mode: str = "OFF"
    appends_logs: bool = False  # JobFileAppend


class Access(NamedTuple):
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


class Config(NamedTuple):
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
    name: str
    groups: tuple[str, ...]
    uid: int
    host: str = ""
