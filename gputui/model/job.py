"""A job in the queue, and its id. Memory is in MiB, and moments are in epoch seconds."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

from gputui.model.request import Request

Tres = tuple[tuple[str, int], ...]  # amounts by Slurm's name for the resource, in lower case: cpu, mem, gres/gpu

_RANGE = re.compile(r"([0-9]{1,7})(?:-([0-9]{1,7})(?::([1-9][0-9]{0,6}))?)?")
_LONGEST_LIST = 100_000  # characters: Linux takes no longer word on a command line


class JobId(str):
    """An id as Slurm prints it: a job `12`, an array's task `12_3`, its waiting tasks `12_[4-9%2]`, or `12+0`."""

    __slots__ = ()

    @property
    def number(self) -> "JobId":
        """What sbatch answered: the same for all tasks of an array, and all components of a heterogeneous job."""
        return JobId(self.partition("_")[0].partition("+")[0])

    @property
    def without_task(self) -> "JobId":
        """The array's id. Unlike `number`, it tells the components of a heterogeneous job apart."""
        return JobId(self.partition("_")[0])

    @property
    def short(self) -> "JobId":
        """The id without a list of tasks, as a user would type it."""
        return JobId(self.partition("_[")[0])

    @property
    def het_offset(self) -> int | None:
        """Which component of a heterogeneous job it is."""
        return int(offset) if (offset := self.partition("+")[2]).isdecimal() else None

    @property
    def in_array(self) -> bool:
        return "_" in self

    @property
    def task(self) -> int | None:
        """The index, where the id is that of one task."""
        return int(task) if (task := self.partition("_")[2]).isdecimal() else None

    @property
    def task_list(self) -> "TaskList | None":
        """What stands in the brackets. None for the id of one job or one task."""
        array, bracket, listed = self.partition("_[")
        return _read_task_list(array, listed) if bracket else None

    @property
    def task_ranges(self) -> tuple[range, ...]:
        """The tasks that it names, whether one or a list. A plain job has none."""
        if tasks := self.task_list:
            return tasks.ranges
        return () if (task := self.task) is None else (range(task, task + 1),)

    @property
    def tasks(self) -> set[int]:
        return {task for span in self.task_ranges for task in span}

    @property
    def job_count(self) -> int:
        """How many jobs it stands for: one, or one for each listed task."""
        return max(1, sum(map(len, self.task_ranges))) if "[" in self else 1

    @property
    def throttle(self) -> int | None:
        """How many of the listed tasks may run at once."""
        return int(found[1]) if "%" in self and (found := re.search(r"%(\d+)", self)) else None

    @property
    def for_scontrol(self) -> "JobId | None":
        """The id without steps and throttle, which scontrol refuses. None where the tasks cannot all be named."""
        tasks = self.task_list
        if tasks is None:
            return self
        if tasks.cut or not tasks.ranges or sum(len(span) for span in tasks.ranges if span.step > 1) > _LONGEST_LIST:
            return None
        listed = ",".join(tasks.without_steps())
        return JobId(f"{tasks.array}_[{listed}]") if len(listed) <= _LONGEST_LIST else None

    @property
    def sort_key(self) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", self)]


class TaskList(NamedTuple):
    """The tasks of a row of squeue's such as 12_[3,5-9:2%4]."""

    array: str
    ranges: tuple[range, ...]
    cut: bool  # squeue left some out, so there are more than these

    def __contains__(self, task: object) -> bool:
        return any(task in span for span in self.ranges)

    def may_have(self, task: int) -> bool:
        return task in self or (self.cut and all(task > span[-1] for span in self.ranges))

    def without_steps(self) -> list[str]:
        """The list as ranges and single tasks, which is all that scontrol and scancel read."""
        spans: list[str] = []
        for span in self.ranges:
            spans += [f"{span[0]}-{span[-1]}"] if span.step == 1 and len(span) > 1 else map(str, span)
        return spans

    def id_without(self, others: Sequence[int]) -> JobId | None:
        """The id of these tasks without `others`, which are sorted. None where it has none of them."""
        spans: list[range] = []
        for span in self.ranges:
            near = others[bisect_left(others, span.start) : bisect_left(others, span.stop)]
            gaps = [span.index(task) for task in near if task in span]
            spans += (span[before + 1 : after] for before, after in pairwise([-1, *gaps, len(span)]))
        if tuple(spans) == self.ranges:
            return None
        listed = ",".join(f"{span[0]}-{span[-1]}:{span.step}".removesuffix(":1") for span in spans if span)
        return JobId(f"{self.array}_[{listed}]")


def _read_task_list(array: str, text: str) -> TaskList:
    listed, throttle, _ = text.removesuffix("]").partition("%")
    cut = listed.endswith(".") or not (throttle or text.endswith("]"))
    items = listed.split(",")
    found = [_RANGE.fullmatch(item) for item in (items[:-1] if cut else items)]  # a cut 100 reads as 10
    ranges = (range(int(item[1]), int(item[2] or item[1]) + 1, int(item[3] or 1)) for item in found if item)
    return TaskList(array, tuple(filter(None, ranges)), cut or not all(found))


def tasks_in(array: str | None) -> set[int]:
    """The tasks that a value of --array names."""
    tasks = _read_task_list("", f"{(array or '').strip('[]')}]")
    return set() if tasks.cut else {task for span in tasks.ranges for task in span}


def array_of(tasks: Iterable[int], earlier: str | None = None) -> str:
    """The value of --array for these tasks, with the earlier one's limit on how many run at once."""
    spans: list[range] = []
    for task in sorted(tasks):
        if spans and spans[-1].stop == task:
            spans[-1] = range(spans[-1].start, task + 1)
        else:
            spans.append(range(task, task + 1))
    _, percent, throttle = (earlier or "").partition("%")
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans) + percent + throttle


class GresNeed(NamedTuple):
    name: str
    type: str | None
    total: int  # on all the job's nodes


class JobNeeds(NamedTuple):
    """What a job in the queue asks for, as numbers. Alike jobs share one instance, so it makes a cheap key."""

    partition: str  # or several, with commas
    account: str = ""
    qos: str = ""
    nodes: int = 1
    cpus: int = 1
    memory: int = 0
    billing: int = 0
    gres: tuple[GresNeed, ...] = ()
    time_limit: float = inf  # seconds
    constraint: str = ""
    nodelist: str = ""
    exclusive: bool = False  # it takes whole nodes
    reservation: str = ""
    nice: int = 0


class JobDetails(NamedTuple):
    """The part of a `Job` that is read on demand: it is slow to read, and a verdict needs it of few jobs."""

    needs: JobNeeds
    submitted: float | None = None
    eligible: float | None = None
    accrued: float | None = None
    expected_start: float | None = None


class Job(NamedTuple):
    """A row of squeue's: a job, a task of an array, or all of an array's waiting tasks. Key it by its id."""

    id: JobId
    owner: str
    state: str  # PENDING for every kind of hold too
    partition: str  # or several, with commas
    account: str = ""
    qos: str = ""
    reason: str = ""  # squeue's text, which `reason_of` looks up
    priority: int | None = None  # None in a snapshot of format 1
    nodes: tuple[str, ...] = ()  # where it runs, or where the scheduler plans it
    start: float | None = None  # for another user's job without nodes, see `expected_start`
    end: float | None = None
    tres: Tres = ()
    dependency: str = ""
    request: Request | None = None  # the options that would ask for it again; only for this user's jobs
    line: str = ""  # as squeue printed it
    read_details: Callable[[str], JobDetails] = lambda _: JobDetails(JobNeeds(""))  # from the line; it remembers

    @property
    def mine(self) -> bool:
        return self.request is not None

    @property
    def name(self) -> str:
        """The job's name. Empty for other people's jobs."""
        return (self.request.get("job-name") or "") if self.request else ""

    @property
    def pending(self) -> bool:
        return self.state == "PENDING"

    @property
    def is_running(self) -> bool:
        return self.state == "RUNNING"

    @property
    def needs(self) -> JobNeeds:
        return self.read_details(self.line).needs

    @property
    def submitted(self) -> float | None:
        return self.read_details(self.line).submitted

    @property
    def eligible(self) -> float | None:
        return self.read_details(self.line).eligible

    @property
    def accrued(self) -> float | None:
        """Since when it gains priority by age. MaxJobsAccrue holds that back."""
        return self.read_details(self.line).accrued

    @property
    def expected_start(self) -> float | None:
        """The start that squeue shows, for any job. That of one without nodes may be its begin time."""
        return self.start or self.read_details(self.line).expected_start

    def amount(self, resource: str) -> int:
        return next((count for name, count in self.tres if name == resource), 0)
