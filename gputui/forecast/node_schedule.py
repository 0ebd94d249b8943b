"""What runs on a node, what is planned there, and where a request would land."""

from math import inf
from typing import Literal, NamedTuple

from gputui.cluster.nodeset import NodeSet, lowest, union
from gputui.cluster.state import Cluster, remembered
from gputui.forecast.wait import Wait
from gputui.model.base import UNLIMITED
from gputui.model.job import Job
from gputui.model.reasons import READY, reason_in
from gputui.verdict.eligible import reservation_bookings
from gputui.verdict.result import Verdict


class Span(NamedTuple):
    """A stretch of time in which a job or a reservation has some of a node."""

    kind: Literal["running", "queued", "reserved", "this"]
    start: float  # seconds from now
    end: float  # by its time limit; inf if it has none
    gpus: int  # on this node
    mine: bool


def spans_on(cluster: Cluster, node: int, verdict: Verdict | None = None, wait: Wait | None = None) -> list[Span]:
    """The spans on the node at this position. Jobs mostly end early, so the request may overlap those that run."""
    spans = [_span(cluster, job) for job in _jobs_by_node(cluster).get(cluster.nodes[node].name, ())]
    for booking in reservation_bookings(cluster):
        if booking.nodes >> node & 1:
            spans.append(Span("reserved", max(0, booking.start - cluster.now), booking.end - cluster.now, 0, False))
    if verdict and wait and (wait.nodes or _first_free(verdict)) >> node & 1:
        gpus = next((fit.allocation.gpus for fit in verdict.fits if fit.nodes >> node & 1), 0)
        length = inf if verdict.minutes >= UNLIMITED else 60 * verdict.minutes
        spans.append(Span("this", wait.likely, wait.likely + length, gpus, True))
    return spans


def _first_free(verdict: Verdict) -> NodeSet:
    return lowest(union(fit.free_now for fit in verdict.fits), verdict.totals.get("node", 1))


def _span(cluster: Cluster, job: Job) -> Span:
    start = (job.start or cluster.now) - cluster.now
    gpus = sum(gres.total for gres in job.needs.gres if gres.name == "gpu") // len(job.nodes)
    return Span(
        "queued" if job.pending else "running", max(0, start), max(0, start + job.needs.time_limit), gpus, job.mine
    )


@remembered
def _jobs_by_node(cluster: Cluster) -> dict[str, list[Job]]:
    found: dict[str, list[Job]] = {}
    for job in cluster.jobs:
        if not job.pending or (job.start and reason_in(job.reason, job.partition).readiness is READY):
            for name in job.nodes:
                found.setdefault(name, []).append(job)
    return found
