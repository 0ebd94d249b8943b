"""The cluster's kinds of GPU as rows, for `gputui gpus` and for the screen."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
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
    usable: bool  # by this user
    free: int | None
    out: int  # on nodes that are out of service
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


@remembered
def best_first(cluster: Cluster) -> list[GpuRow]:
    """The rows for a list of which only the top may be in view: whole cards, the largest and newest first."""

    def rank(row: GpuRow) -> tuple[bool, bool, bool, int, float]:
        kind, card = row.kind, row.kind.identity.card
        capability = (card and card.capability) or 0
        return not row.usable, kind.gres != "gpu", not kind.is_whole, -kind.identity.least_gb, -capability

    return sorted(inventory(cluster), key=rank)


def queued_gpus(cluster: Cluster, kind: GpuKind) -> int | None:
    """How many of this kind the pending jobs ask for; None if that cannot be seen. It reads the whole queue."""
    from gputui.forecast.queued_requests import gpus_queued_for

    return None if cluster.topology.has_undeclared_gpus else gpus_queued_for(cluster, kind)


def _row(cluster: Cluster, kind: GpuKind) -> GpuRow:
    topology, nodes = cluster.topology, kind.nodes
    usable = [partition for partition in offered_partitions(cluster) if topology.in_partition[partition.name] & nodes]
    partitions = [name for name, members in topology.in_partition.items() if name and members & nodes]
    usable.sort(key=lambda partition: partition.hidden)
    alike = topology.by_hardware(nodes & reachable(cluster) or nodes)
    shares = [share_of(hardware, kind.gres) for hardware, _ in alike]
    out = topology.by_hardware(nodes & cluster.occupancy.in_state("out"))
    return GpuRow(
        kind,
        bool(usable),
        cluster.occupancy.free_of(kind),
        sum(max(1, hardware.count(kind.gres, kind.type)) * some.bit_count() for hardware, some in out),
        [name for name in partitions if name not in cluster.site.hidden_partitions],
        [format.printable(partition.name) for partition in usable],
        PerGpuShare(min(share.cpus for share in shares), min(share.memory for share in shares)),
        None if "partitions" in cluster.missing else max((partition.max_minutes for partition in usable), default=None),
    )


@remembered
def card_names(cluster: Cluster) -> dict[GpuKindKey, str]:
    """A name for each kind of GPU. Slurm's type is added where nothing else tells two apart."""
    kinds = cluster.topology.kinds
    looks = [(kind.name, kind.identity.sizes) for kind in kinds]
    return {
        kind.key: f"{name} ({format.printable(kind.type or 'untyped')})" if looks.count((name, sizes)) > 1 else name
        for kind, (name, sizes) in zip(kinds, looks)
    }


def card_list(cluster: Cluster, need: CardNeed) -> CardList:
    """The rows, sorted into those that meet the need, those that do not, and those closed to the user."""
    usable = [row for row in best_first(cluster) if row.usable]
    return CardList(
        [row for row in usable if need.is_met_by(row.kind)],
        [row for row in usable if not need.is_met_by(row.kind)],
        [row for row in best_first(cluster) if not row.usable],
    )


def cards_found(cluster: Cluster, typed: str) -> list[GpuRow]:
    """The rows with a word that starts so, or else those that have these letters anywhere."""
    names, typed = card_names(cluster), typed.strip().lower()
    rows = [
        (f" {names[row.kind.key]} {vram_of(row.kind)} {row.kind.type or ''}".lower(), row)
        for row in best_first(cluster)
    ]
    rows.sort(key=lambda pair: f" {typed} " not in f"{pair[0]} ")  # 8 is 8 GB before it is 80 GB
    starting = [row for words, row in rows if f" {typed}" in words]
    return starting or [row for words, row in rows if typed.replace(" ", "") in words.replace(" ", "")]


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
