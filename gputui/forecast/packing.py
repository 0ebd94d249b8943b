"""Nodes, requests and limits in the form that the simulator's inner loops need: amounts packed into integers."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from math import inf
from operator import attrgetter
from typing import NamedTuple, TypeVar

from gputui.cluster.nodeset import Booking, NodeSet, positions
from gputui.forecast.inputs import CPUS, GPUS, NODES, SimQueue, SimRequest
from gputui.forecast.run_times import RunTimeDistribution, RunTimes
from gputui.forecast.sampling import narrowed
from gputui.forecast.wait import Pause, no_pause
from gputui.model.cluster import PriorityRules
from gputui.model.job import Tres
from gputui.verdict.limits import JOBS

MOST_JOBS = 2**20  # on a node: a job that takes them all has it to itself
_WIDTH = 44
_UNTIL = attrgetter("until")
_YEAR = 365 * 86400  # what backfill assumes of a job without a time limit
_DAY = 86400  # and what we take its limit to be, when we guess how long it runs
_Key = TypeVar("_Key")


class Packing:
    """Amounts side by side in one integer, so that a single subtraction takes or compares them all.

    In a supply each amount has a guard bit above it, which a subtraction clears if it takes more than there is. So
    `(supply - need) & guards == guards` says that the need is met.
    """

    def __init__(self, names: Iterable[str]) -> None:
        # CPUs come last and so weigh most: of two supplies the smaller has fewer CPUs, and Slurm prefers that node.
        ordered = [*sorted({*names, GPUS, JOBS} - {CPUS}), CPUS]
        self._shifts = {name: at * _WIDTH for at, name in enumerate(ordered)}
        self.guards = sum(1 << (shift + _WIDTH - 1) for shift in self._shifts.values())

    def need(self, amounts: Tres) -> int:
        return sum(amount << self._shifts[name] for name, amount in amounts if name in self._shifts)

    def supply(self, amounts: Tres) -> int:
        return self.guards + self.need(amounts)

    def allowance(self, limits: Tres) -> int:
        """A supply in which what is not named is boundless."""
        boundless, named = 1 << (_WIDTH - 2), dict(limits)
        return self.supply(tuple((name, min(named.get(name, boundless), boundless)) for name in self._shifts))


class NodeShare(NamedTuple):
    """What a running job has of one node."""

    node: int
    need: int
    until: float  # by its time limit


class FreeResources:
    """What is free on each node, as jobs start and finish."""

    def __init__(self, packing: Packing, capacities: Sequence[Tres]) -> None:
        self.guards = packing.guards
        supplies = {amounts: packing.supply((*amounts, (JOBS, MOST_JOBS))) for amounts in set(capacities)}
        self.free = [supplies[amounts] for amounts in capacities]
        self.with_cpus: NodeSet = 0  # the nodes that could take the least of jobs
        self.with_gpus: NodeSet = 0
        self._a_cpu = packing.need(((JOBS, 1), (CPUS, 1)))
        self._a_gpu = packing.need(((JOBS, 1), (CPUS, 1), (GPUS, 1)))
        # A node's items are replaced and never changed, so copies may share them.
        self._running: list[list[NodeShare]] = [[] for _ in capacities]
        self._room_at: list[dict[int, float]] = [{} for _ in capacities]
        for node, free in enumerate(self.free):
            self._set(node, free, [])

    def copy(self) -> "FreeResources":
        twin = copy(self)
        twin.free, twin._running, twin._room_at = self.free[:], self._running[:], self._room_at[:]
        return twin

    def take(self, share: NodeShare) -> None:
        node = share.node
        self._set(node, self.free[node] - share.need, sorted([*self._running[node], share], key=_UNTIL))

    def give_back(self, share: NodeShare) -> None:
        others = self._running[share.node][:]
        others.remove(share)
        self._set(share.node, self.free[share.node] + share.need, others)

    def room_at(self, node: int, need: int) -> float:
        """When the node has room, if every job runs to its limit."""
        known = self._room_at[node]
        if need not in known:
            left, moment, guards = self.free[node] - need, -inf, self.guards
            for share in self._running[node]:
                if left & guards == guards:
                    break
                left, moment = left + share.need, share.until
            known[need] = moment if left & guards == guards else inf
        return known[need]

    def _set(self, node: int, free: int, running: list[NodeShare]) -> None:
        self.free[node], self._running[node], self._room_at[node] = free, running, {}
        bit, guards = 1 << node, self.guards
        self.with_cpus = self.with_cpus | bit if (free - self._a_cpu) & guards == guards else self.with_cpus & ~bit
        self.with_gpus = self.with_gpus | bit if (free - self._a_gpu) & guards == guards else self.with_gpus & ~bit


class MinutesLimit(NamedTuple):
    """A limit on running minutes, as it bears on one job."""

    number: int  # the same for one holder and resource
    amount: int  # the job's
    allows: float  # that times seconds


@dataclass(frozen=True, slots=True, eq=False)
class PackedRequest:
    """A `SimRequest` with its amounts packed, and its owner and its limits numbered."""

    nodes: NodeSet
    members: tuple[int, ...]  # the same, as positions
    node_count: int
    need: int
    gpu_need: int  # its GPUs alone
    time_limit: float
    nominal_limit: float  # what its run time is a share of
    partition_nodes: NodeSet
    tier: float
    job_priority: float
    quotas: tuple[tuple[int, int], ...]  # the holder, and what it allows
    charge: int  # against each of them
    minute_limits: tuple[MinutesLimit, ...]
    partition: str
    obstacles: tuple[Booking, ...]
    owner: int
    run_times: RunTimeDistribution


def _numbered(keys: Iterable[_Key]) -> dict[_Key, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


class RequestPacker:
    """Packs the requests of one queue, each distinct one once."""

    def __init__(self, queue: SimQueue, run_times: RunTimes, pause: Pause = no_pause) -> None:
        self._queue, self._run_times, self._pause = queue, run_times, pause
        jobs = queue.jobs
        on_nodes = {name for amounts in set(queue.capacities) for name, _ in amounts}
        quotas = dict.fromkeys(quota for job in jobs for request in job.requests for quota in request.quotas)
        self.node_packing = Packing(on_nodes)
        self.quota_packing = Packing(name for quota in quotas for name, _ in quota.allows)
        self.owners = _numbered(job.owner for job in jobs)
        self.holders = _numbered(quota.holder for quota in quotas)
        self.minute_limits = _numbered((quota.holder, name) for quota in quotas for name, _ in quota.allows_minutes)
        self._allowed = {quota: self.quota_packing.allowance(quota.allows) for quota in quotas}
        self._members: dict[NodeSet, tuple[int, ...]] = {}
        self._made: dict[tuple[str, SimRequest], PackedRequest] = {}

    def of(self, owner: str, request: SimRequest) -> PackedRequest:
        self._pause()
        key = owner, request
        if key not in self._made:
            self._made[key] = self._make(owner, request)
        return self._made[key]

    def _make(self, owner: str, request: SimRequest) -> PackedRequest:
        nodes = request.nodes & self._queue.in_service
        for other in self._queue.reservations:
            if other.name != request.reservation and other.start <= 0 and other.end > _YEAR / 2:
                nodes &= ~other.nodes  # it lasts until a person ends it
        if nodes not in self._members:
            self._members[nodes] = tuple(positions(nodes))
        totals = {name: amount * request.node_count for name, amount in (*request.per_node, (NODES, 1))}
        return PackedRequest(
            nodes=nodes,
            members=self._members[nodes],
            node_count=narrowed(request.node_count, request.nodes, self._queue.sampled),
            need=self.node_packing.need((*request.per_node, (JOBS, MOST_JOBS if request.exclusive else 1))),
            gpu_need=self.node_packing.need(tuple((name, count) for name, count in request.per_node if name == GPUS)),
            time_limit=min(request.time_limit, _YEAR),
            nominal_limit=request.time_limit if request.time_limit < _YEAR else _DAY,
            partition_nodes=request.partition_nodes,
            tier=inf if request.reservation else request.tier,
            job_priority=request.job_priority,
            quotas=tuple((self.holders[quota.holder], self._allowed[quota]) for quota in request.quotas),
            charge=self.quota_packing.need((*totals.items(), (JOBS, 1))),
            minute_limits=tuple(
                MinutesLimit(self.minute_limits[quota.holder, name], totals[name], 60 * minutes)
                for quota in request.quotas
                for name, minutes in quota.allows_minutes
                if totals.get(name)
            ),
            partition=request.partition,
            obstacles=tuple(
                other for other in self._queue.reservations if other.nodes & nodes and other.name != request.reservation
            ),
            owner=self.owners[owner],
            run_times=self._run_times.of_kind(owner, request.time_limit, request.node_count),
        )


class LimitUsage:
    """What the running jobs have used of the limits that they share."""

    def __init__(self, packer: RequestPacker, rules: PriorityRules) -> None:
        self._guards, self._used = packer.quota_packing.guards, [0] * len(packer.holders)
        self._counts_down, self._lag = rules.is_multifactor, rules.period / 2
        # At any moment the minutes in use are those booked, less their rate times that moment.
        self._booked, self._rates = [0.0] * len(packer.minute_limits), [0] * len(packer.minute_limits)
        self.eases_at = inf  # when time alone lets in the first of the jobs that `admit` has turned away

    def copy(self) -> "LimitUsage":
        twin = copy(self)
        twin._used, twin._booked, twin._rates = self._used[:], self._booked[:], self._rates[:]
        return twin

    def count(self, packed: PackedRequest, until: float, times: int = 1) -> None:
        """Counts a job that starts against its limits, or with `times` -1 one that ends."""
        for holder, _ in packed.quotas:
            self._used[holder] += times * packed.charge
        for limit, amount, _ in packed.minute_limits:
            self._booked[limit] += times * amount * (until if self._counts_down else packed.time_limit)
            self._rates[limit] += times * amount * self._counts_down

    def admit(self, packed: PackedRequest, now: float) -> bool:
        """Whether one more such job stays within every limit."""
        guards = self._guards
        for holder, allowance in packed.quotas:  # the innermost loop, where a generator is dear
            if (allowance - self._used[holder] - packed.charge) & guards != guards:
                return False
        for limit, amount, allows in packed.minute_limits:
            rate = self._rates[limit]
            excess = self._booked[limit] - rate * now + amount * packed.time_limit - allows
            if excess > 1:  # and not by rounding
                self.eases_at = min(self.eases_at, now + excess / rate + self._lag if rate else inf)
                return False
        return True
