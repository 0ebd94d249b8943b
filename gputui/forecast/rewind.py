"""The queue as it was at a recent moment, as far as the accounting tells.

It does not tell where a job ran or what priority it had. So a job that has ended is put on the first nodes with room,
and its owner has the points that they have now.
"""

from collections.abc import Collection, Sequence

from gputui.cluster.nodeset import NodeSet, positions
from gputui.forecast.from_cluster import QueueAtStart
from gputui.forecast.inputs import NodeUse, SimJob, SimQueue
from gputui.forecast.packing import Packing
from gputui.forecast.past import RecentJob
from gputui.forecast.sampling import narrowed


class Rewinder:
    def __init__(self, present: QueueAtStart, jobs: Sequence[RecentJob]) -> None:
        self._present, self._jobs, self._now = present, jobs, present.cluster.now
        self._accounts = {row.owner: row.account for row in present.cluster.jobs}
        capacities = present.queue.capacities
        self._packing = Packing(name for amounts in set(capacities) for name, _ in amounts)
        supplies = {amounts: self._packing.supply(amounts) for amounts in set(capacities)}
        self._empty = [supplies[amounts] for amounts in capacities]

    def queue_at(self, moment: float, without: Collection[str]) -> SimQueue:
        """The jobs that ran or waited then, but for those with these ids."""
        queue, sample, topology = self._present.queue, self._present.sample, self._present.cluster.topology
        there = [job for job in self._jobs if job.eligible <= moment < job.end and job.id not in without]
        free, found = self._empty[:], list[SimJob]()
        full: dict[int, NodeSet] = {}  # by need
        for job in (job for job in there if job.nodes and job.start <= moment):
            found += self._placed(job, moment, free, full, topology.named(job.nodes))
        others = [job for job in there if not job.nodes or job.start > moment]
        for job, tasks in sample.thinned(sorted(others, key=lambda job: -job.needs.cpus)):
            if job.start > moment:
                found.append(self.job_at(job, moment)._replace(tasks=tasks))
            else:
                found += self._placed(job, moment, free, full, 0)
        ago = self._now - moment
        reservations = tuple(one._replace(start=one.start + ago, end=one.end + ago) for one in queue.reservations)
        return queue._replace(jobs=tuple(found), reservations=reservations)

    def job_at(self, job: RecentJob, moment: float) -> SimJob:
        """The job as it waited then."""
        needs = job.needs if job.needs.account else job.needs._replace(account=self._accounts.get(job.owner, ""))
        queued, since = self._present.waiting.get(job.id), job.eligible - moment
        points = queued.user_priority if queued else self._present.points_of(job.owner)
        return SimJob(job.id.number, job.owner, self._present.requests(needs, job.owner, ()), points, since)

    def _placed(
        self, job: RecentJob, moment: float, free: list[int], full: dict[int, NodeSet], known: NodeSet
    ) -> list[SimJob]:
        """The job on its `known` nodes, or else on the first with room, which it takes from `free`."""
        waiting, queue = self.job_at(job, moment), self._present.queue
        if not waiting.requests:
            return []
        request = waiting.requests[0]
        need, guards, holds = self._packing.need(request.per_node), self._packing.guards, list[NodeUse]()
        count = request.node_count if known else narrowed(request.node_count, request.nodes, queue.sampled)
        for at in positions((known or request.nodes) & queue.in_service & ~full.get(need, 0)):
            if (free[at] - need) & guards != guards:
                full[need] = full.get(need, 0) | 1 << at
                continue
            free[at] -= need
            holds.append(NodeUse(at, request.per_node))
            if len(holds) == count:
                break
        return [waiting._replace(requests=(request,), started=job.start - moment, holds=tuple(holds))] if holds else []
