"""The rows of the screen's node fit: alike nodes, what is in use there, and what the job would take."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, lowest, positions, union
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait
from gputui.lint.guidance import likeliest
from gputui.model import format
from gputui.model.node import Node
from gputui.report.inventory import card_names
from gputui.syntax.hostlist import where
from gputui.syntax.resources import Resources
from gputui.verdict.result import NodeAllocation, Outcome, Shortfall, Verdict, nodes_of

_MOST_GROUPED = 120
_STATES = {
    "DOWN+": "down",
    "DRAIN": "drained",
    "RESERVED": "reserved",
    "MAINT": "in maintenance",
    "COMPLETING": "finishing a job",
    "REBOOT": "rebooting",
}


class Bar(NamedTuple):
    """One resource of a node: all of it, what is in use (None if unknown), and what the job would take."""

    total: int
    used: int | None
    mine: int


class Bars(NamedTuple):
    gpus: Bar
    cpus: Bar
    memory: Bar


class NodeRow(NamedTuple):
    nodes: NodeSet
    where: str
    bars: Bars
    outcome: Outcome | None  # None: the request is not meant for these nodes
    status: str
    gpus_are: str = "GPUs"  # or shares of one


def likely_nodes(verdict: Verdict, wait: Wait | None) -> NodeSet:
    """Where the job would most likely land."""
    fit = likeliest(verdict)
    if verdict.outcome == "starts" and fit:
        return lowest(fit.free_now, verdict.totals["node"])
    return wait.nodes if wait else 0


def node_rows(cluster: Cluster, resources: Resources, verdict: Verdict, room: int, first: NodeSet = 0) -> list[NodeRow]:
    """At most `room` rows, best first.

    If there is room, each node that fits has a row of its own. The nodes in `first` always have.
    """
    unfit = list(islice(_unfit(cluster, resources, verdict), room))
    room_for_fits = room - min(len(unfit), room // 3)
    singly = verdict.capable.bit_count() <= room_for_fits
    rows = [*islice(_fitting(cluster, resources, verdict, singly, first), room_for_fits), *unfit]
    return [*rows, *islice(_others(cluster, resources, verdict), room)][:room]


def _fitting(
    cluster: Cluster, resources: Resources, verdict: Verdict, singly: bool, first: NodeSet
) -> Iterator[NodeRow]:
    shown = 0  # a node may be in several of the request's partitions
    for among in (first, union(fit.free_now for fit in verdict.fits), verdict.capable):
        for fit in verdict.fits:
            nodes = fit.nodes & among & ~shown
            shown |= nodes
            for group in _alike(cluster, nodes, singly or among == first):
                if not group & fit.free_now:
                    status = _why_busy(cluster.topology.first(group), fit.allocation)
                    yield _row(cluster, resources, group, fit.allocation, "waits", status)
                elif verdict.outcome == "starts":
                    yield _row(cluster, resources, group, fit.allocation, "starts", "starts now")
                else:
                    yield _row(cluster, resources, group, fit.allocation, "waits", "has room")


def _unfit(cluster: Cluster, resources: Resources, verdict: Verdict) -> Iterator[NodeRow]:
    for group in verdict.barred:
        yield _row(cluster, resources, group.nodes, group.allocation, "never", "large, but ruled out")
    too_small = [misfit for misfit in verdict.misfits if misfit.short[0].allowed]
    for misfit in sorted(too_small, key=lambda misfit: len(misfit.short)):
        yield _row(cluster, resources, misfit.nodes, None, "never", _too_small(misfit.short[0]), misfit.short)


def _others(cluster: Cluster, resources: Resources, verdict: Verdict) -> Iterator[NodeRow]:
    """Rows for the rest of the nodes with GPUs, by their card."""
    told = verdict.capable | nodes_of(verdict.barred)
    told |= union(misfit.nodes for misfit in verdict.misfits if misfit.short[0].allowed)
    names = card_names(cluster)
    for kind in cluster.topology.kinds:
        if nodes := kind.nodes & ~told:
            told |= nodes
            yield _row(cluster, resources, nodes, None, None, f"not asked for: {names[kind.key]}")


def bars_of(node: Node, gres: str = "gpu", type: str | None = None, given: NodeAllocation | None = None) -> Bars:
    hardware = node.hardware
    total, free = hardware.count(gres, type), node.free(gres, type)
    mine = sum(count for name, _, count in given.gres if name == gres) if given else 0
    return Bars(
        Bar(total, None if free is None else total - free, mine),
        Bar(hardware.cpus, hardware.cpus - node.free_cpus, given.cpus if given else 0),
        Bar(hardware.memory, hardware.memory - node.free_memory, given.memory if given else 0),
    )


def why_out(node: Node) -> str:
    """Says why a node takes no jobs. Empty if it does."""
    if node.accepts_jobs and node.availability != "passing":
        return ""
    word = next((word for flag, word in _STATES.items() if flag in node.state), "out of service")
    return word + (f": {node.reason}" if node.reason else "")


def _alike(cluster: Cluster, nodes: NodeSet, singly: bool) -> list[NodeSet]:
    """Groups nodes of equal load and state. On a large cluster the remainder joins the last group."""
    groups: dict[object, NodeSet] = {}
    key: object = None
    for at in islice(positions(nodes), _MOST_GROUPED):
        node = cluster.nodes[at]
        key = at if singly else (node.availability, node.free_cpus, node.free_memory // 1024, node.free_gres)
        groups[key] = groups.get(key, 0) | 1 << at
        nodes ^= 1 << at
    if nodes:
        groups[key] |= nodes
    first = cluster.topology.first
    return sorted(groups.values(), key=lambda group: (not first(group).accepts_jobs, -first(group).free_cpus))


def _row(
    cluster: Cluster,
    resources: Resources,
    nodes: NodeSet,
    given: NodeAllocation | None,
    outcome: Outcome | None,
    status: str,
    shortfalls: tuple[Shortfall, ...] = (),
) -> NodeRow:
    node, gpu = cluster.topology.first(nodes), resources.gpu
    gres, type = (gpu.name, gpu.type) if gpu and node.hardware.count(gpu.name, gpu.type) else ("gpu", None)
    bars = bars_of(node, gres, type, given)
    asked = {short.resource.partition(":")[0]: short.asked for short in shortfalls}
    bars = Bars(
        bars.gpus._replace(mine=asked.get(f"gres/{gres}", bars.gpus.mine)),
        bars.cpus._replace(mine=asked.get("cpu", bars.cpus.mine)),
        bars.memory._replace(mine=asked.get("mem", bars.memory.mine)),
    )
    noun = "GPUs" if gres == "gpu" else format.capitalised(gres)
    return NodeRow(nodes, where(cluster.topology.few_names(nodes), 14), bars, outcome, status, noun)


def _why_busy(node: Node, allocation: NodeAllocation) -> str:
    return why_out(node) or f"busy: {what_is_left(node, allocation) or 'promised to others'}"


def what_is_left(node: Node, allocation: NodeAllocation) -> str:
    """Words what is free of the first thing that the node is short of. Empty if it has room."""
    for name, type, count in allocation.gres:
        free = node.free(name, type)
        if free is None or free < count:
            return "GPU use unknown" if free is None else f"{format.amount(f'gres/{name}', free)} free"
    if node.free_cpus < allocation.needs_cpus:
        return f"{format.amount('cpu', node.free_cpus)} free"
    if node.free_memory < allocation.needs_memory:
        return f"{format.amount('mem', node.free_memory)} free"
    return ""


def _too_small(short: Shortfall) -> str:
    resource = short.resource.partition(":")[0]
    asked = f"{format.size(short.asked)} disk" if resource == "tmp" else format.amount(resource, short.asked)
    return f"{asked} asked, has {format.size(short.allowed) if resource in ('mem', 'tmp') else short.allowed}"
