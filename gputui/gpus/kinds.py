"""The kinds of GPU that a cluster has: one for each GRES, type, model and VRAM."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gputui.gpus.catalogue import read_name, says_something
from gputui.gpus.identify import GpuIdentity, identify, undeclared_card, with_partitions
from gputui.model.choices import GpuKindKey
from gputui.model.format import printable
from gputui.model.node import GPU_GRES, Hardware, Node
from gputui.model.site import NodeRule


class GpuKind(NamedTuple):
    gres: str
    type: str | None
    identity: GpuIdentity
    nodes: int  # a bit for each node that has it
    total: int  # where the GPUs are not declared to Slurm, it counts the nodes

    @property
    def key(self) -> GpuKindKey:
        return GpuKindKey(self.gres, self.type, self.identity.model, self.identity.sizes)

    @property
    def is_whole(self) -> bool:
        return self.gres == "gpu" and not self.identity.slice

    @property
    def maker(self) -> str:
        """NVIDIA, AMD or Intel; empty where the card is unknown."""
        return self.identity.card.maker if self.identity.card else ""

    @property
    def has_bf16(self) -> bool | None:
        return self.identity.card.bf16 if self.identity.card else None

    @property
    def name(self) -> str:
        """The one spelling of the card: the catalogue's, without its maker. Slurm's own type is for commands."""
        card, slice = self.identity.card, self.identity.slice
        name = card.short_name if card else printable(self.type or "unnamed")
        if slice:
            return f"{name if card else 'MIG'} {slice}"
        return name if self.gres == "gpu" else f"{name} {self.gres}"

    @property
    def label(self) -> str:
        """The name with the VRAM, as in "A100 40 GB". A slice's name has that already."""
        return f"{self.name} {self.identity.vram}" if self.is_whole and self.identity.sizes else self.name


def with_card_name(resource: str, kinds: Iterable[GpuKind]) -> str:
    """A TRES such as gres/gpu:a6000 with the card's name for Slurm's type, to be worded in a sentence."""
    names = {kind.name for kind in kinds if resource == f"gres/gpu:{kind.type}" and kind.gres == "gpu"}
    return f"gres/gpu:{names.pop()}" if len(names) == 1 else resource


def declares_gpus(hardware: Iterable[Hardware]) -> bool:
    """Whether Slurm is told of a GPU on any of these nodes."""
    return any(gres.name in GPU_GRES and gres.count for each in hardware for gres in each.gres)


def kinds_of(nodes: Sequence[Node], stated: Mapping[str, NodeRule]) -> list[GpuKind]:
    """The kinds of GPU on these nodes. `stated` has what the site's file says of a node's card."""

    @cache
    def identities(
        hardware: Hardware, features: tuple[str, ...], partitions: tuple[str, ...]
    ) -> list[tuple[int, GpuIdentity]]:
        return [
            (at, _identity(gres.name, gres.type, features, partitions, hardware))
            for at, gres in enumerate(hardware.gres)
            if gres.name in GPU_GRES and gres.count
        ]

    found: dict[GpuKindKey, GpuKind] = {}
    for position, node in enumerate(nodes):
        if not node.hardware.gres:
            continue
        for at, identity in identities(node.hardware, tuple(filter(says_something, node.features)), node.partitions):
            gres = node.hardware.gres[at]
            if gres.name == "gpu" and node.name in stated and not identity.slice:
                identity = _as_stated(identity, stated[node.name])
            key = GpuKindKey(gres.name, gres.type, identity.model, identity.sizes)
            kind = found.get(key) or GpuKind(gres.name, gres.type, identity, 0, 0)
            found[key] = kind._replace(nodes=kind.nodes | 1 << position, total=kind.total + gres.count)
    kinds = found.values() or _undeclared(nodes, stated)
    return sorted(
        kinds, key=lambda kind: (kind.gres, not kind.is_whole, kind.identity.least_gb, kind.type or kind.name)
    )


def _undeclared(nodes: Sequence[Node], stated: Mapping[str, NodeRule]) -> list[GpuKind]:
    """The kinds of GPU of a cluster that declares none to Slurm. Each one's `total` counts its nodes."""
    card_of = cache(undeclared_card)
    found: dict[GpuKindKey, GpuKind] = {}
    for position, node in enumerate(nodes):
        identity = card_of(node.partitions, node.features, node.hardware)
        if node.name in stated:
            identity = _as_stated(identity or GpuIdentity(None, (), None), stated[node.name])
        if identity:
            kind = GpuKind("gpu", None, identity, 0, 0)
            kind = found.get(kind.key, kind)
            found[kind.key] = kind._replace(nodes=kind.nodes | 1 << position, total=kind.total + 1)
    return list(found.values())


def _identity(
    name: str, type: str | None, features: tuple[str, ...], partitions: tuple[str, ...], hardware: Hardware
) -> GpuIdentity:
    if name == "gpu":
        known = identify(type, features, hardware)
        return known if type else with_partitions(known, partitions, features, hardware)
    types = {gres.type for gres in hardware.gres if gres.name == "gpu"}
    whole = identify(type or (types.pop() if len(types) == 1 else None), features, hardware)
    return whole._replace(sizes=(), source=f"a {name} reserves no VRAM")


def _as_stated(identity: GpuIdentity, rule: NodeRule) -> GpuIdentity:
    """The identity, overruled by the site's file."""
    if not (rule.card or rule.vram):
        return identity
    if rule.card:
        identity = identify(rule.card, (), Hardware(1, 1))
    sizes = (round(rule.vram / 1024),) if rule.vram else identity.sizes
    return GpuIdentity(read_name(rule.card).card if rule.card else identity.card, sizes, "the site's file")
