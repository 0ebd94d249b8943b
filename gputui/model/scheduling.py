"""How the scheduler orders and plans the queue, and how long jobs ran. Durations are in seconds."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from gputui.model.job import GresNeed as GresNeed  # FORWARD
from gputui.model.job import Job, JobNeeds


class Backfill(NamedTuple):
    """SchedulerParameters, with Slurm's defaults. Without backfill, `max_job_test` is 0."""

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
    """The Priority* settings. With priority/basic every weight is 0, which leaves the order of submission."""

    age: int = 0
    association: int = 0
    fair_share: int = 0
    job_size: int = 0
    partition: int = 0
    qos: int = 0
    tres: tuple[tuple[str, float], ...] = ()
    max_age: float = 7 * 86400
    period: float = 300
    half_life: float = 7 * 86400
    favor_small: bool = False
    is_multifactor: bool = False  # only then are running jobs' minutes counted down, once a period

    @property
    def is_first_come(self) -> bool:
        return not any(
            (self.age, self.association, self.fair_share, self.job_size, self.partition, self.qos, self.tres)
        )


QueueRow = Job  # FORWARD
Needs = JobNeeds  # FORWARD


class Tally(NamedTuple):
    """For each slice of the time limit, how many jobs entered it, and how many ended in it."""

    entered: tuple[float, ...]
    ended: tuple[float, ...]


class History(NamedTuple):
    """All that is worth keeping of the accounting."""

    tallies: Mapping[str, Tally]  # by a digest of the owner's name
    span: float  # that it covers

    @property
    def ended_jobs(self) -> int:
        return round(sum(sum(tally.ended) for tally in self.tallies.values()))
