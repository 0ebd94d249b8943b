"""What a job used, and a GPU as its driver reports it. Memory is in MiB; None was not measured."""

from typing import NamedTuple

from gputui.model.base import record
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.request import Request

_BARE_CONTEXT = 700  # MiB, about what CUDA takes before a program has put anything on the card


@record
class Usage:
    """What one job or task was given, and what it used of that."""

    job_id: str
    raw_id: str  # differs for an array's task
    state: str
    exit_code: str
    request: Request
    nodes: tuple[str, ...]
    seconds: int
    limit_minutes: int | None
    cpus: int
    memory: int
    gpus: int
    cpu_seconds: float | None
    peak_memory: float | None
    killed_for_memory: bool
    gpu_load: float | None  # 0 to 1
    gpu_memory: float | None
    gpu_source: str
    peak_node_memory: float | None = None  # on the fullest node
    gpu_capacity: float | None = None  # of the fullest, as its driver tells it
    runs: int = 1  # that the seconds add up, where it was requeued

    @property
    def cpu_efficiency(self) -> float | None:
        held = self.seconds * self.cpus
        return min(1, self.cpu_seconds / held) if self.cpu_seconds is not None and held else None

    @property
    def memory_efficiency(self) -> float | None:
        return min(1, self.peak_memory / self.memory) if self.peak_memory is not None and self.memory else None


@record
class Device:
    """A GPU at one moment, as the vendor's tool shows it."""

    index: str
    model: str
    uuid: str = ""
    memory_used: float | None = None
    memory_total: float | None = None
    load: float | None = None  # 0 to 1

    @property
    def holds_data(self) -> bool:
        return (self.memory_used or 0) >= _BARE_CONTEXT


class Moment(NamedTuple):
    """A job's GPUs, CPUs and RAM at one time, over all its nodes."""

    at: float
    gpus: tuple[Device, ...]
    cpus_busy: float | None = None
    memory: float | None = None


class Concern(NamedTuple):
    """Something amiss in how a job uses what it holds."""

    code: Code
    mark: str  # a few words, for a list of jobs
    message: str

    @property
    def finding(self) -> Finding:
        return Finding(self.code, self.message)
