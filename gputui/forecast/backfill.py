"""One backfill pass. Backfill promises whole nodes to the jobs that wait, in their order, and trusts every time limit.

A promise matters only if a later job finds room on its nodes, so none is worked out until then.
"""

from bisect import insort
from collections import Counter
from collections.abc import Sequence
from math import inf

from gputui.cluster.nodeset import NodeSet
from gputui.forecast.packing import FreeResources, PackedRequest
from gputui.model.cluster import Backfill

_COMPARED = 12  # nodes, beyond those that a job needs


class BackfillLimits:
    """How far one pass has come against the bf_* settings that limit whom it tests, and to whom it promises."""

    def __init__(self, rules: Backfill) -> None:
        self._rules, self.tested = rules, 0
        self._counts_partitions = min(rules.max_job_part, rules.max_job_user_part, rules.job_part_count_reserve) < inf
        self._of_owner: dict[int, int] = {}
        self._in_partition = Counter[tuple[str, int | str]]()  # by an owner, "tests" or "promises"

    def allow_test(self, packed: PackedRequest) -> bool:
        rules, counts = self._rules, self._in_partition
        if self.tested >= rules.max_job_test or self._of_owner.get(packed.owner, 0) >= rules.max_job_user:
            return False
        if not self._counts_partitions:
            return True
        of_all, of_owner = counts[packed.partition, "tests"], counts[packed.partition, packed.owner]
        return of_all < rules.max_job_part and of_owner < rules.max_job_user_part

    def test(self, packed: PackedRequest, deserves_promise: bool) -> bool:
        """Counts the test of a job that cannot start now. True if it gets a promise."""
        self.tested += 1
        self._of_owner[packed.owner] = self._of_owner.get(packed.owner, 0) + 1
        if not self._counts_partitions:
            return deserves_promise
        counts = self._in_partition
        is_promised = deserves_promise and counts[packed.partition, "promises"] < self._rules.job_part_count_reserve
        counts[packed.partition, "tests"] += 1
        counts[packed.partition, packed.owner] += 1
        counts[packed.partition, "promises"] += is_promised
        return is_promised


class BackfillPlan:
    """The nodes that one pass has promised, and from when."""

    def __init__(self, room: FreeResources, rules: Backfill, now: float) -> None:
        self._room, self._rules, self._now = room, rules, now
        self.work = 0
        self._unplanned: list[PackedRequest] = []
        self._wanted: NodeSet = 0  # by those
        self._promises: dict[int, list[tuple[float, float]]] = {}  # by node, from and until
        self._promised_from: dict[int, float] = {}
        self._too_full: dict[int, NodeSet] = {}  # by need
        self._soonest: dict[tuple[NodeSet, int], list[int]] = {}

    def add(self, packed: PackedRequest) -> None:
        self._unplanned.append(packed)
        self._wanted |= packed.nodes

    def backfill(self, packed: PackedRequest, among: NodeSet) -> NodeSet:
        """Nodes on which the job can start now and delay none that was added."""
        while (nodes := self.fitting(packed, among)) & self._wanted:
            self._settle(nodes)
        return nodes

    def fitting(self, packed: PackedRequest, among: NodeSet) -> NodeSet:
        """The fullest nodes that have room and are not promised so far; none if there are too few."""
        need, end = packed.need, self._now + packed.time_limit
        too_full = self._too_full.get(need, 0)
        among &= ~too_full
        for reservation in packed.obstacles:
            if reservation.start < end and reservation.end > self._now:
                among &= ~reservation.nodes
        free, guards, found = self._room.free, self._room.guards, list[int]()
        while among and len(found) < packed.node_count + _COMPARED:
            self.work += 1
            bit = among & -among
            among ^= bit
            node = bit.bit_length() - 1
            if (free[node] - need) & guards != guards:
                too_full |= bit
            elif self._promised_from.get(node, inf) > end:
                found.append(node)
        self._too_full[need] = too_full
        if len(found) < packed.node_count:
            return 0
        found.sort(key=free.__getitem__)
        return sum(1 << node for node in found[: packed.node_count])

    def _settle(self, nodes: NodeSet) -> None:
        """Plans the jobs that could claim these nodes, and those that could push them there."""
        bearing, others, self._wanted = [], [], 0
        for packed in reversed(self._unplanned):
            if packed.nodes & nodes:
                nodes |= packed.nodes
                bearing.append(packed)
            else:
                others.append(packed)
                self._wanted |= packed.nodes
        self.work += len(self._unplanned)
        self._unplanned = others[::-1]
        for packed in reversed(bearing):
            self._promise(packed)

    def _promise(self, packed: PackedRequest) -> None:
        nodes = self._candidates(packed)
        if len(nodes) < packed.node_count:
            return
        start = self._now
        while True:
            self.work += 4 + 2 * len(nodes)
            openings = self._openings(packed, nodes, start)
            start = sorted(openings)[packed.node_count - 1]
            if start > self._now + self._rules.window:
                return
            if packed.node_count == 1 or openings.count(start) >= packed.node_count:
                break
        begin = start - self._rules.resolution / 2  # Slurm rounds it down
        able = [node for node, opening in zip(nodes, openings) if opening == start]
        if len(able) > packed.node_count > 1:  # a wide job gathers the nodes as they come free
            able.sort(key=lambda node: self._room.room_at(node, packed.need))
        for node in able[: packed.node_count]:
            insort(self._promises.setdefault(node, []), (begin, begin + packed.time_limit))
            self._promised_from[node] = min(begin, self._promised_from.get(node, inf))

    def _openings(self, packed: PackedRequest, nodes: Sequence[int], earliest: float) -> list[float]:
        """When each node could first take the job."""
        openings, room_at, need, length = [], self._room.room_at, packed.need, packed.time_limit
        for node in nodes:
            start = room_at(node, need)
            if start < earliest:
                start = earliest
            taken = self._promises.get(node, ())
            if packed.obstacles:
                reserved = [(other.start, other.end) for other in packed.obstacles if other.nodes >> node & 1]
                taken = sorted([*taken, *reserved])
            for begin, end in taken:
                if end > start and begin < start + length:
                    start = end
            openings.append(start)
        return openings

    def _candidates(self, packed: PackedRequest) -> Sequence[int]:
        """The nodes worth comparing for a promise: of many, a few without one whose GPUs come free first."""
        if len(packed.members) <= packed.node_count + _COMPARED:
            return packed.members
        key = packed.nodes, packed.gpu_need or packed.need
        if key not in self._soonest:
            self.work += 2 * len(packed.members)
            room_at, need = self._room.room_at, packed.gpu_need or packed.need
            self._soonest[key] = sorted(packed.members, key=lambda node: room_at(node, need))[::-1]
        remaining, found = self._soonest[key], list[int]()
        while remaining and len(found) < packed.node_count + _COMPARED // 4:
            node = remaining.pop()
            if node not in self._promises:
                found.append(node)
        remaining += reversed(found)
        return found
