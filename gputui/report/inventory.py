"""The cluster's kinds of GPU as rows, for `gputui gpus` and for the screen."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.forecast.queued_requests import gpus_queued_for
from gputui.forecast.wait import Wait
from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import CardNeed
from gputui.lint.guidance import PerGpuShare, share_of
from gputui.model import format
from gputui.model.choices import GpuKindKey
from gputui.model.codes import Code
from gputui.suggest.partitions import nodes_in, offered_partitions, reachable
from gputui.syntax import quantities
from gputui.verdict.result import Verdict


class GpuRow(NamedTuple):
    kind: GpuKind
    name: str
    usable: bool  # by this user
    free: int | None
    partitions: list[str]
    open: list[str]  # the partitions in which this user can have it
    share: PerGpuShare  # the smallest among its nodes
    max_minutes: int | None


class CardList(NamedTuple):
    suitable: list[GpuRow]
    ruled_out: list[GpuRow]
    closed: list[GpuRow]


@remembered
def inventory(cluster: Cluster) -> list[GpuRow]:
    """A row for each kind of GPU, the usable ones first. Those only in partitions that the site hides are left out."""
    hidden = cluster.site.hidden_partitions
    shown = nodes_in(cluster, (name for name in cluster.topology.in_partition if name not in hidden))
    kinds = (
        kind for kind in cluster.topology.kinds if kind.nodes & shown or not kind.nodes & nodes_in(cluster, hidden)
    )
    return sorted((_row(cluster, kind) for kind in kinds), key=lambda row: not row.usable)


def queued_gpus(cluster: Cluster, kind: GpuKind) -> int | None:
    """How many of this kind the pending jobs ask for; None if that cannot be seen. It reads the whole queue."""
    return None if cluster.topology.has_undeclared_gpus else gpus_queued_for(cluster, kind)


def _row(cluster: Cluster, kind: GpuKind) -> GpuRow:
    topology, nodes, sizes = cluster.topology, kind.nodes, kind.identity.sizes
    usable = [partition for partition in offered_partitions(cluster) if topology.in_partition[partition.name] & nodes]
    partitions = [name for name, members in topology.in_partition.items() if name and members & nodes]
    usable.sort(key=lambda partition: partition.hidden)
    alike = topology.by_hardware(nodes & reachable(cluster) or nodes)
    shares = [share_of(hardware, kind.gres) for hardware, _ in alike]
    has_twin = any(other.name == kind.name and other.identity.sizes != sizes for other in topology.kinds)
    size = f" {sizes[0]}gb" if has_twin and len(sizes) == 1 else ""
    return GpuRow(
        kind,
        format.printable(kind.name + size),
        bool(usable),
        cluster.occupancy.free_of(kind),
        [name for name in partitions if name not in cluster.site.hidden_partitions],
        [format.printable(partition.name) for partition in usable],
        PerGpuShare(min(share.cpus for share in shares), min(share.memory for share in shares)),
        None if "partitions" in cluster.missing else max((partition.max_minutes for partition in usable), default=None),
    )


def card_name(kind: GpuKind) -> str:
    """The card's name in the catalogue, without its maker. Slurm's own spelling is in the command."""
    identity = kind.identity
    name = identity.card.model.split(" ", 1)[1] if identity.card else kind.type or "unnamed"
    if identity.slice:
        return f"{name} {identity.slice}" if identity.card else f"MIG {identity.slice}"
    return name if kind.gres == "gpu" else f"{name} {kind.gres}"


@remembered
def card_names(cluster: Cluster) -> dict[GpuKindKey, str]:
    """A name for each kind of GPU. Slurm's type is added where nothing else tells two apart."""
    kinds = cluster.topology.kinds
    looks = [(card_name(kind), kind.identity.sizes) for kind in kinds]
    return {
        kind.key: f"{name} ({kind.type or 'untyped'})" if looks.count((name, sizes)) > 1 else name
        for kind, (name, sizes) in zip(kinds, looks)
    }


def card_list(cluster: Cluster, need: CardNeed) -> CardList:
    """The rows, sorted into those that meet the need, those that do not, and those closed to the user."""
    usable = [row for row in inventory(cluster) if row.usable]
    return CardList(
        [row for row in usable if need.is_met_by(row.kind)],
        [row for row in usable if not need.is_met_by(row.kind)],
        [row for row in inventory(cluster) if not row.usable],
    )


def vram_of(kind: GpuKind) -> str:
    return kind.identity.vram if kind.gres == "gpu" else "shared"


def total_of(amounts: Sequence[int | None]) -> int | None:
    """The sum, or None if any part is unknown."""
    return None if None in amounts else sum(amount or 0 for amount in amounts)


def starts_in(verdict: Verdict, wait: Wait | None, *, at_length: bool) -> str:
    """Says in a word or two when a request starts, or else the limit that it is over.

    Unless `at_length`, it has at most seven characters.
    """
    if verdict.outcome == "starts":
        return "now"
    if verdict.outcome == "waits":
        is_out = any(cause.code == Code.NODES_OUT for cause in verdict.causes)
        return (wait and wait.brief) or ("offline" if is_out else "waits")
    if verdict.outcome == "unknown":
        return "maybe" if verdict.may_start else "unknown"
    return _limit_passed(verdict, at_length)


def _limit_passed(verdict: Verdict, at_length: bool) -> str:
    for short in (short for cause in verdict.causes for short in cause.shortfalls if short.allowed):
        if short.resource == "time":
            limit = format.duration(short.allowed) if at_length else quantities.short_time(short.allowed)
            return f"{limit} max" if at_length or len(limit) <= 3 else "never"
        if at_length and short.resource == "mem":
            return f"{format.size(short.allowed)} max"
        if at_length and (short.resource == "cpu" or short.resource.startswith("gres/")):
            return f"{format.amount(short.resource.partition(':')[0], short.allowed)} max"
    return "never"
