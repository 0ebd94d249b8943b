"""Of a cluster that is too large to simulate in time, a part of its nodes and a like part of its queue.

Fewer jobs wait for fewer nodes about as long, and so do narrower jobs. So the jobs on many nodes all stay and shrink,
and those on few are thinned out. This user's own jobs all stay, as their limits and dependencies count.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import ceil
from typing import TypeVar

from gputui.cluster.nodeset import NodeSet, positions, union
from gputui.cluster.state import Cluster
from gputui.forecast.past import RecentJob
from gputui.forecast.queued_requests import nodes_in_reach
from gputui.model.job import Job, JobNeeds

LARGE_QUEUE = 2_500  # jobs, running and queued, each counted once for each of its nodes
SAMPLED_JOBS = 1_500
FEW_NODES = 16  # so many of each sort all stay
_SAMPLED_WIDTH = 12  # the nodes of an average job
_Job = TypeVar("_Job", Job, RecentJob)


class Sample:
    """The nodes and the jobs that are simulated. On most clusters that is all of them."""

    def __init__(self, cluster: Cluster, jobs: Sequence[Job]) -> None:
        self._cluster, self._share_for = cluster, cache(self._share_of_jobs_like)
        self.nodes, self.jobs = cluster.topology.everything, jobs
        self.tasks: dict[str, int] = {}  # by job, where it is only some of them
        if (size := sum(job.amount("node") or 1 for job in jobs)) > LARGE_QUEUE:
            self.nodes = _some_nodes(cluster, min(SAMPLED_JOBS / len(jobs), _SAMPLED_WIDTH * len(jobs) / size))
        self.is_a_part = self.nodes != cluster.topology.everything
        if self.is_a_part:
            # What a job depends on may be left out.
            queued = (job for job in jobs if job.pending and not job.mine and not job.dependency)
            self.tasks = {job.id: tasks for job, tasks in self.thinned(queued)}
            names = set(cluster.topology.names(self.nodes))
            self.jobs = [
                job
                for job in jobs
                if job.mine or (job.id in self.tasks if job.pending else not names.isdisjoint(job.nodes))
            ]
        self.share = len(self.jobs) / len(jobs) if self.is_a_part else 1  # of the jobs

    def thinned(self, jobs: Iterable[_Job]) -> Iterator[tuple[_Job, int]]:
        """The sample's share of these jobs, each with as many of its tasks as stay."""
        owed = 0.5
        for job in jobs:
            tasks, owed = divmod(owed + (self._share_for(job.needs) if self.is_a_part else 1) * job.id.job_count, 1)
            if tasks:
                yield job, int(tasks)

    def _share_of_jobs_like(self, needs: JobNeeds) -> float:
        wanted = nodes_in_reach(self._cluster, needs)
        return min(1, needs.nodes * (wanted & self.nodes).bit_count() / max(1, wanted.bit_count()))


def narrowed(node_count: int, able: NodeSet, sampled: NodeSet) -> int:
    """How many nodes a job takes in the sample. `able` are those of the whole cluster that could run it."""
    if not sampled or node_count == 1 or node_count > able.bit_count():
        return node_count
    return max(1, round(node_count * (able & sampled).bit_count() / able.bit_count()))


def _some_nodes(cluster: Cluster, share: float) -> NodeSet:
    sorts: dict[tuple[int, tuple[str, ...]], list[int]] = {}
    for number, alike in enumerate(cluster.topology.alike.values()):
        for at in positions(alike):
            sorts.setdefault((number, cluster.nodes[at].partitions), []).append(at)
    chosen = []
    for members in sorts.values():
        count = min(len(members), max(FEW_NODES, ceil(share * len(members))))
        chosen += [members[step * len(members) // count] for step in range(count)]
    return union(1 << at for at in chosen)
