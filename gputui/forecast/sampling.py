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
from gputui.model.scheduling import Needs, QueueRow
from gputui.syntax.tasks import task_count

LARGE_QUEUE = 8_000  # jobs, running and queued
SAMPLED_JOBS = 3_000
FEW_NODES = 16  # so many of each sort all stay


class Sample(NamedTuple):
    nodes: NodeSet
    rows: Sequence[QueueRow]
    tasks: dict[str, int]  # by row, where it is only some of them
    share: float = 1


def sample_of(cluster: Cluster, rows: Sequence[QueueRow]) -> Sample:
    topology, me = cluster.topology, cluster.user.name if cluster.user else None
    if len(rows) <= LARGE_QUEUE:
        return Sample(topology.everything, rows, {})
    nodes = _some_nodes(cluster, SAMPLED_JOBS / len(rows))
    names = set(topology.names(nodes))

    @cache
    def share_for(needs: Needs) -> float:
        wanted = nodes_in_reach(cluster, needs)
        return (wanted & nodes).bit_count() / max(1, wanted.bit_count())

    kept, owed = [], 0.5
    tasks: dict[str, int] = {}
    for row in rows:
        if row.owner == me or (not row.pending and not names.isdisjoint(row.nodes)):
            kept.append(row)
        elif row.pending and not row.dependency:  # what it depends on may be left out
            count, owed = divmod(owed + share_for(row.needs) * task_count(row.id), 1)
            if count:
                kept.append(row)
                tasks[row.id] = int(count)
    return Sample(nodes, kept, tasks, len(kept) / len(rows))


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
