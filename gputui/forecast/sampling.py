"""Of a cluster that is too large to simulate in time, a part of its nodes and a like part of its queue.

Fewer jobs wait for fewer nodes about as long. This user's own jobs all stay, as their limits and dependencies count.
"""

from collections.abc import Sequence
from functools import cache
from math import ceil
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, positions, union
from gputui.cluster.state import Cluster
from gputui.forecast.queued_requests import nodes_in_reach
from gputui.model.job import Job, JobNeeds

LARGE_QUEUE = 8_000  # jobs, running and queued
SAMPLED_JOBS = 3_000
FEW_NODES = 16  # so many of each sort all stay


class Sample(NamedTuple):
    nodes: NodeSet
    jobs: Sequence[Job]
    tasks: dict[str, int]  # by job, where it is only some of them
    share: float = 1


def sample_of(cluster: Cluster, jobs: Sequence[Job]) -> Sample:
    topology = cluster.topology
    if len(jobs) <= LARGE_QUEUE:
        return Sample(topology.everything, jobs, {})
    nodes = _some_nodes(cluster, SAMPLED_JOBS / len(jobs))
    names = set(topology.names(nodes))

    @cache
    def share_for(needs: JobNeeds) -> float:
        wanted = nodes_in_reach(cluster, needs)
        return (wanted & nodes).bit_count() / max(1, wanted.bit_count())

    kept, owed = [], 0.5
    tasks: dict[str, int] = {}
    for job in jobs:
        if job.mine or (not job.pending and not names.isdisjoint(job.nodes)):
            kept.append(job)
        elif job.pending and not job.dependency:  # what it depends on may be left out
            count, owed = divmod(owed + share_for(job.needs) * job.id.job_count, 1)
            if count:
                kept.append(job)
                tasks[job.id] = int(count)
    return Sample(nodes, kept, tasks, len(kept) / len(jobs))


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
