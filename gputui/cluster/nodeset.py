"""Sets of nodes, and indexes that find them by a free amount or by time.

A set is an integer with a bit for each node, so that a verdict costs about the same on 10,000 nodes as on 10.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import NamedTuple, TypeVar

NodeSet = int
NEVER = float("inf")  # as a moment
Key = TypeVar("Key", bound=Hashable)


def positions(nodes: NodeSet) -> Iterator[int]:
    """Where the nodes stand in `Cluster.nodes`."""
    bits = bin(nodes)[:1:-1]
    at = bits.find("1")
    while at >= 0:
        yield at
        at = bits.find("1", at + 1)


def lowest(nodes: NodeSet, count: int = 1) -> NodeSet:
    """The first `count` of the nodes."""
    rest = nodes
    for _ in range(min(count, nodes.bit_count())):
        rest &= rest - 1
    return nodes ^ rest


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


def grouped(keys: Iterable[tuple[int, Key]]) -> dict[Key, NodeSet]:
    """The nodes that have each key, from pairs of a node's position and its key."""
    sets: dict[Key, NodeSet] = {}
    for position, key in keys:
        sets[key] = sets.get(key, 0) | 1 << position
    return sets


class NodesByAmount:
    """The nodes that have at least so much of something. An amount of None is one that Slurm does not tell."""

    def __init__(self, amounts: Iterable[tuple[int, int | None]]) -> None:
        sets = grouped(amounts)
        self.unknown = sets.pop(None, 0)
        self._steps = sorted(step for step in sets if step is not None)
        self._sets = [*reversed([*accumulate((sets[step] for step in reversed(self._steps)), or_)]), 0]

    def at_least(self, amount: int) -> NodeSet:
        return self._sets[bisect_left(self._steps, amount)]

    def most(self, among: NodeSet) -> int:
        """The largest amount that any of these nodes has."""
        beyond = bisect_left(self._sets, True, key=lambda nodes: not nodes & among)
        return self._steps[beyond - 1] if beyond else 0


class Booking(NamedTuple):
    """A time for which nodes are spoken for, by a reservation or by the plan for a pending job."""

    start: float
    end: float
    nodes: NodeSet
    name: str  # the reservation's, or the job's id
    is_reservation: bool


class Bookings:
    """Bookings in the order of their start, indexed by time and by node."""

    def __init__(self, bookings: Iterable[Booking]) -> None:
        self.all = sorted(bookings, key=lambda booking: booking.start)
        self._starts = [booking.start for booking in self.all]
        self._sets = [0, *accumulate((booking.nodes for booking in self.all), or_)]

    def before(self, moment: float) -> NodeSet:
        """The nodes with a booking that starts before that moment."""
        return self._sets[bisect_left(self._starts, moment)]

    def first_on(self, nodes: NodeSet) -> Booking | None:
        """The earliest booking of any of these nodes."""
        at = bisect_left(self._sets, True, key=lambda booked: bool(booked & nodes))
        return self.all[at - 1] if at < len(self._sets) else None

    def last_to_close(self, nodes: NodeSet) -> Booking | None:
        """The booking that shuts the last of these nodes."""
        at = bisect_left(self._sets, True, key=lambda booked: not nodes & ~booked)
        return self.all[at - 1] if 0 < at < len(self._sets) else None
