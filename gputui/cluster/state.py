"""One reading of a cluster, as one user sees it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property, wraps
from typing import Any, TypeVar, TypeVarTuple

from gputui.cluster.occupancy import Occupancy
from gputui.cluster.topology import Topology
from gputui.model.cluster import Config, Job, Partition, Reservation, User
from gputui.model.findings import Problem
from gputui.model.limits import Accounting
from gputui.model.node import Node
from gputui.model.scheduling import History, QueueRow, Rival
from gputui.model.site import Site

Answer = TypeVar("Answer")
Arguments = TypeVarTuple("Arguments")
_MOST_REMEMBERED = 4000
_UNKNOWN = object()


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...]
    partitions: dict[str, Partition]
    config: Config
    accounting: Accounting
    reservations: tuple[Reservation, ...]
    jobs: tuple[Job, ...]  # of other people's pending ones, only those that are planned or next in line
    rivals: tuple[Rival, ...]  # every pending job
    rows_of: Callable[[set[str]], tuple[QueueRow, ...]] = field(compare=False)  # a few of them in full, by id
    # Only a forecast needs these two. They are fetched when first called, so that no verdict waits for them.
    queue: Callable[[], tuple[QueueRow, ...]] = field(compare=False)
    history: Callable[[], History | None] = field(compare=False)
    own_wckey: Callable[[], str] = field(compare=False)  # likewise, for a site that demands one; or empty
    user: User | None
    now: float  # epoch seconds
    zone: tzinfo | None  # None: this machine's
    missing: frozenset[str]  # the queries without an answer
    problems: tuple[Problem, ...]
    site: Site
    _answers: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.nodes, self.partitions, self.site.nodes)

    @cached_property
    def occupancy(self) -> Occupancy:
        return Occupancy(self.topology, self.nodes, (job for job in self.jobs if job.nodes and not job.pending))

    @cached_property
    def my_jobs(self) -> list[Job]:
        return [job for job in self.jobs if job.mine]

    @property
    def shows_priorities(self) -> bool:
        """Whether a job is pending, and its priority is known. A snapshot of format 1 has none."""
        return bool(self.rivals) and self.rivals[0].priority is not None

    @property
    def queue_is_hidden(self) -> bool:
        return "jobs" in self.missing or "jobs" in self.config.private

    def prepare(self) -> None:
        """Work out ahead, away from the screen's thread, what the first edits would otherwise wait for."""
        for kind in self.topology.kinds:
            self.occupancy.free_gres(kind.gres, kind.type)
        self.topology.with_feature("")


def remembered(compute: Callable[[Cluster, *Arguments], Answer]) -> Callable[[Cluster, *Arguments], Answer]:
    """Like functools.cache, but the answers are kept on the cluster, and go when a newer reading replaces it."""

    @wraps(compute)
    def recall(cluster: Cluster, *arguments: *Arguments) -> Answer:
        answers, key = cluster._answers, (compute, arguments)
        answer: Answer = answers.get(key, _UNKNOWN)  # in one step, since another thread may clear them
        if answer is _UNKNOWN:
            if len(answers) > _MOST_REMEMBERED:
                answers.clear()
            answer = answers[key] = compute(cluster, *arguments)
        return answer

    return recall
