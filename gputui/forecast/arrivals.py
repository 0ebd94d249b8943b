"""The jobs yet to be submitted: like those in the queue, and for each group of nodes in step with how busy it is."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Set
from itertools import accumulate
from math import exp, inf
from operator import mul
from random import Random
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, positions
from gputui.forecast.inputs import CPUS, GPUS, SimQueue, SimRequest
from gputui.forecast.packing import PackedRequest, RequestPacker

# The work that arrives, as a share of the work that is being done. Where a job waits, that is more than usual.
LOAD = 0.65
_LOAD_SPREAD = 0.3  # of its logarithm, from one while to the next
_BALANCING_ROUNDS = 3


class Arrival(NamedTuple):
    requests: tuple[PackedRequest, ...]
    user_priority: float


class Arrivals:
    """How often new jobs come, and what they ask for."""

    def __init__(
        self, queue: SimQueue, packer: RequestPacker, user_priorities: Mapping[str, float], askers: Set[str]
    ) -> None:
        """`askers` know what they will submit, so no made-up job counts against their own limits."""
        gpus_per_cpu = _total(queue, GPUS) / max(1, _total(queue, CPUS)) or 1
        self._kinds: list[Arrival] = []
        weights, run_times = [], []
        offered, busy = defaultdict[NodeSet, float](float), [0.0] * len(queue.capacities)
        for job in queue.jobs:
            requests = map(_with_shared_quotas, job.requests) if job.owner in askers else job.requests
            own = tuple(packer.of(job.owner, request) for request in requests if not request.reservation)
            if not own or len(own[0].members) < own[0].node_count:
                continue
            amounts = dict(job.requests[0].per_node)
            size = amounts.get(GPUS) or amounts.get(CPUS, 1) * gpus_per_cpu  # on each node
            run_time = own[0].nominal_limit * own[0].run_times.mean
            # The longer a kind of job stays in the queue, the more of them one sees for each that arrives.
            weight = 1 / (run_time + max(0, job.started - job.submitted))
            self._kinds.append(Arrival(own, user_priorities[job.owner]))
            weights.append(weight)
            run_times.append(run_time)
            offered[own[0].nodes] += weight * size * own[0].node_count * run_time
            for use in job.holds:
                busy[use.node] += size
        scales = _scales(offered, busy)
        rates = [LOAD * weight * scales[kind.requests[0].nodes] for kind, weight in zip(self._kinds, weights)]
        self._cumulative, self._rate = list(accumulate(rates)), sum(rates)
        self.run_time = sum(map(mul, rates, run_times)) / self._rate if self._rate else inf  # their mean

    def rate(self, surprise: float) -> float:
        """How many jobs arrive a second, for a while; `surprise` is in standard deviations."""
        return self._rate * exp(surprise * _LOAD_SPREAD)

    def draw(self, rng: Random) -> Arrival:
        return self._kinds[bisect_left(self._cumulative, rng.random() * self._cumulative[-1])]


def _with_shared_quotas(request: SimRequest) -> SimRequest:
    return request._replace(quotas=tuple(quota for quota in request.quotas if quota.holder[-1] in ("account", "group")))


def _scales(offered: Mapping[NodeSet, float], busy: list[float]) -> dict[NodeSet, float]:
    """By how much to multiply the work for each group of nodes, so that every node gets about what it does now.

    A long queue for one card mostly tells of a burst that is over, and not of more to come than that card can serve.
    """
    members = {nodes: [node for node in positions(nodes) if busy[node]] for nodes in offered}
    serving = {nodes: sum(busy[node] for node in own) for nodes, own in members.items() if own and offered[nodes]}
    scales = {nodes: float(nodes in serving) for nodes in offered}
    for _ in range(_BALANCING_ROUNDS):
        load = [0.0] * len(busy)
        for nodes, served in serving.items():
            for node in members[nodes]:
                load[node] += scales[nodes] * offered[nodes] * busy[node] / served
        for nodes, served in serving.items():
            scales[nodes] *= served / sum(load[node] for node in members[nodes])
    return scales


def _total(queue: SimQueue, resource: str) -> int:
    return sum(amount for amounts in queue.capacities for name, amount in amounts if name == resource)
