"""Accounts, QOS and their limits."""

from typing import NamedTuple

from gputui.model.base import UNLIMITED

# Keyed by Slurm's name for the limit and by the resource: ("MaxTRESPU", "gres/gpu"), ("MaxJobs", "").
LimitValues = dict[tuple[str, str], int]


class Qos(NamedTuple):
    name: str
    limits: LimitValues
    used: LimitValues | None = None  # by everyone for Grp limits, by this user for per-user ones
    used_by_account: dict[str, LimitValues] | None = None
    flags: frozenset[str] = frozenset()  # in lower case
    preempts: frozenset[str] = frozenset()
    preempt_mode: str = "CLUSTER"
    usage_factor: float = 1.0
    limit_factor: float | None = None
    priority: int = 0

    @property
    def max_minutes(self) -> int:
        return self.limits.get(("MaxWallPJ", ""), UNLIMITED)


class Association(NamedTuple):
    """An account, or this user's place in one."""

    account: str
    limits: LimitValues
    used: LimitValues | None = None
    parent: str = ""
    partition: str = ""
    is_default: bool = False
    qos: tuple[str, ...] | None = None
    default_qos: str = ""
    priority: int = 0
    fair_share: float | None = None  # this user's, from 0 to 1


class Accounting(NamedTuple):
    """The associations and QOS that this user can see. None stands for what could not be read."""

    mine: tuple[Association, ...] | None = None
    accounts: dict[str, Association] | None = None
    qos: dict[str, Qos] | None = None

    @property
    def pending_jobs(self) -> int | None:
        """How many jobs are pending, hidden ones too. Each QOS counts them, where limits are enforced."""
        counts = [qos.used for qos in (self.qos or {}).values() if qos.used]
        submitted, running = (sum(used.get((kind, ""), 0) for used in counts) for kind in ("GrpSubmitJobs", "GrpJobs"))
        return submitted - running if running else None

    def lineage(self, account: str) -> list[Association]:
        """The account and those above it, as far as they are visible."""
        found: list[Association] = []
        while self.accounts and account in self.accounts and len(found) < len(self.accounts):
            found.append(self.accounts[account])
            account = found[-1].parent
        return found
