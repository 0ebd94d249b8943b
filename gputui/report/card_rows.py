"""The cards as the screen lists them: one spelling for each, and in a word when a request would start there."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.forecast.wait import Wait
from gputui.gpus.kinds import GpuKind
from gputui.model import format
from gputui.model.choices import GpuKindKey, UserChoices
from gputui.model.codes import Code
from gputui.report import waits
from gputui.report.inventory import Row, inventory
from gputui.syntax import quantities
from gputui.verdict.result import Verdict


class CardList(NamedTuple):
    suitable: list[Row]
    too_small: list[Row]
    closed: list[Row]


def card_name(kind: GpuKind) -> str:
    """The catalogue's, without the maker. Slurm's own spelling is in the command."""
    identity = kind.identity
    name = identity.card.model.split(" ", 1)[1] if identity.card else kind.type or "unnamed"
    if identity.slice:
        return f"{name} {identity.slice}" if identity.card else f"MIG {identity.slice}"
    return name if kind.gres == "gpu" else f"{name} {kind.gres}"


@remembered
def card_names(cluster: Cluster) -> dict[GpuKindKey, str]:
    """Slurm's type is added where it is all that tells two rows apart."""
    kinds = cluster.topology.kinds
    looks = [(card_name(kind), kind.identity.sizes) for kind in kinds]
    return {
        kind.key: f"{name} ({kind.type or 'untyped'})" if looks.count((name, sizes)) > 1 else name
        for kind, (name, sizes) in zip(kinds, looks)
    }


def card_list(cluster: Cluster, choices: UserChoices) -> CardList:
    usable = [row for row in inventory(cluster) if row.usable]
    return CardList(
        [row for row in usable if row.kind.has_vram_for(choices)],
        [row for row in usable if not row.kind.has_vram_for(choices)],
        [row for row in inventory(cluster) if not row.usable],
    )


def vram_of(kind: GpuKind) -> str:
    return kind.identity.vram if kind.gres == "gpu" else "shared"


def total_of(amounts: Sequence[int | None]) -> int | None:
    """Unknown if any part is."""
    return None if None in amounts else sum(amount or 0 for amount in amounts)


def starts_in(verdict: Verdict, wait: Wait | None, *, at_length: bool) -> str:
    """For a request that never starts, the limit that it is over. In brief, it has at most seven characters."""
    if verdict.outcome == "starts":
        return "now"
    if verdict.outcome == "waits":
        is_out = any(cause.code == Code.NODES_OUT for cause in verdict.causes)
        return waits.brief(wait) or ("offline" if is_out else "waits")
    if verdict.outcome == "unknown":
        return "maybe" if verdict.may_start else "unknown"
    for short in (short for cause in verdict.causes for short in cause.shortfalls if short.allowed):
        if short.resource == "time":
            limit = format.duration(short.allowed) if at_length else quantities.short_time(short.allowed)
            return f"{limit} max" if at_length or len(limit) <= 3 else "never"
        if at_length and short.resource == "mem":
            return f"{format.size(short.allowed)} max"
        if at_length and (short.resource == "cpu" or short.resource.startswith("gres/")):
            return f"{format.amount(short.resource.partition(':')[0], short.allowed)} max"
    return "never"
