"""A node: what it has, and how much of that is in use. Memory is in MiB."""

from typing import Literal

from gputui.model.base import record

SHARED_GRES = ("shard", "mps")
GPU_GRES = ("gpu", *SHARED_GRES)

Availability = Literal[
    "up",
    "sleeping",  # takes a job after a boot
    "planned",  # promised to a waiting job
    "passing",  # completing or rebooting: clears unaided
    "reserved",
    "out",  # down, drained or silent
]


@record
class Gres:
    name: str
    type: str | None
    count: int
    sockets: tuple[int, ...] = ()
    consumable: bool = True


@record
class Hardware:
    """What jobs can have of a node, without what the system keeps. Alike nodes share one instance."""

    cpus: int
    memory: int
    sockets: int = 1
    threads: int = 1  # CPUs in a core, as Slurm counts them
    kept_cpus: int = 0
    kept_memory: int = 0
    tmp_disk: int = 0
    weight: int = 1
    gres: tuple[Gres, ...] = ()

    def count(self, name: str, type: str | None = None) -> int:
        return sum(gres.count for gres in self.gres if gres.name == name and type in (None, gres.type))


@record
class Node:
    """A node at the time of the reading."""

    name: str
    hardware: Hardware
    features: tuple[str, ...]
    partitions: tuple[str, ...]
    availability: Availability
    state: str
    reason: str
    free_cpus: int
    free_memory: int
    free_gres: tuple[int | None, ...]  # one for each of hardware.gres; None where Slurm does not say
    largest_share: int = 0  # the most shards or MPS that a single GPU has free

    @property
    def accepts_jobs(self) -> bool:
        return self.availability not in ("out", "reserved")

    def free(self, name: str, type: str | None = None) -> int | None:
        """How much of a GRES is free. None where Slurm does not say."""
        found = [
            free
            for gres, free in zip(self.hardware.gres, self.free_gres)
            if gres.name == name and type in (None, gres.type)
        ]
        return None if None in found else sum(free or 0 for free in found)
