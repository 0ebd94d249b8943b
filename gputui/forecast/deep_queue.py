"""Shortens a queue that is very long for its nodes: deep in it, one job is played for several, and runs as long."""

from collections.abc import Sequence

from gputui.cluster.nodeset import NodeSet
from gputui.forecast.inputs import SimJob, SimQueue
from gputui.verdict.priority import age_points

DEEP_QUEUE = 1_000  # jobs
_WAVES, _FEWEST = 3, 30  # a job stands for one more after so many times the jobs that run at once, and no fewer


def shortened(queue: SimQueue, asked_jobs: Sequence[SimJob]) -> SimQueue:
    if len(queue.jobs) <= DEEP_QUEUE:
        return queue
    awaited = {one.event[0] for job in (*queue.jobs, *asked_jobs) for one in job.after}
    kept, by_nodes = list[SimJob](), dict[NodeSet, list[SimJob]]()
    for job in queue.jobs:
        if job.holds or job.after or job.tasks > 1 or job.id in awaited or job.task_id or not job.requests:
            kept.append(job)
        else:
            by_nodes.setdefault(job.requests[0].nodes, []).append(job)
    running = [job.holds[0].node for job in queue.jobs if job.holds]
    for nodes, jobs in by_nodes.items():
        jobs.sort(key=lambda job: _rank(queue, job))
        stretch, at = max(_FEWEST, _WAVES * sum(nodes >> node & 1 for node in running)), 0
        while at < len(jobs):
            together = min(1 + at // stretch, len(jobs) - at)
            kept.append(_for_several(jobs[at], together))
            at += together
    return queue._replace(jobs=tuple(kept))


def _rank(queue: SimQueue, job: SimJob) -> tuple[float, float, float]:
    request = job.requests[0]
    points = job.user_priority + request.job_priority + age_points(queue.priority, -job.eligible)
    return -request.tier, -points, job.eligible


def _for_several(job: SimJob, count: int) -> SimJob:
    requests = tuple(request._replace(time_limit=count * request.time_limit) for request in job.requests)
    return job._replace(requests=requests, stands_for=count) if count > 1 else job
