"""What stays as it is while jobs come and go: the nodes' hardware, features, cards and partitions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache

from gputui.cluster.nodeset import NodeSet, grouped, positions, union
from gputui.gpus.kinds import GpuKind, declares_gpus, kinds_of
from gputui.model.findings import NodeNames
from gputui.model.node import Hardware, Node
from gputui.model.site import NodeRule
from gputui.syntax import hostlist

_MOST_NAMED = 24


class Topology:
    """Finds sets of nodes by what they are."""

    def __init__(self, nodes: Sequence[Node], partitions: Iterable[str], site_rules: Sequence[NodeRule]) -> None:
        self._nodes, self._site_rules = nodes, site_rules
        self.everything: NodeSet = (1 << len(nodes)) - 1
        self.position = {node.name: at for at, node in enumerate(nodes)}
        self.in_partition = dict.fromkeys(partitions, 0)
        for names, members in grouped(enumerate(node.partitions for node in nodes)).items():
            for name in names:
                self.in_partition[name] |= members
        self.alike: dict[Hardware, NodeSet] = {}
        for members in grouped(enumerate(id(node.hardware) for node in nodes)).values():
            hardware = self.first(members).hardware
            self.alike[hardware] = self.alike.get(hardware, 0) | members
        self.by_hardware = lru_cache(1024)(self._by_hardware)
        self.having, self.with_feature = cache(self._having), cache(self._with_feature)

    def first(self, nodes: NodeSet) -> Node:
        return self._nodes[(nodes & -nodes).bit_length() - 1]

    def each(self, nodes: NodeSet) -> Iterator[Node]:
        return (self._nodes[at] for at in positions(nodes))

    def names(self, nodes: NodeSet) -> list[str]:
        return [node.name for node in self.each(nodes)]

    def named(self, names: Iterable[str]) -> NodeSet:
        return union(1 << self.position[name] for name in names if name in self.position)

    def few_names(self, nodes: NodeSet) -> NodeNames:
        """How many the nodes are, and their names if they are few."""
        count = nodes.bit_count()
        return NodeNames(count, tuple(self.names(nodes)) if count <= _MOST_NAMED else ())

    def _by_hardware(self, nodes: NodeSet) -> list[tuple[Hardware, NodeSet]]:
        """Splits nodes by their hardware, in the order in which Slurm tries them."""
        found = {hardware: alike & nodes for hardware, alike in self.alike.items() if alike & nodes}
        order = sorted(found, key=lambda hardware: (hardware.weight, (found[hardware] & -found[hardware]).bit_length()))
        return [(hardware, found[hardware]) for hardware in order]

    def _having(self, gres: str, type: str | None = None) -> NodeSet:
        return union(nodes for hardware, nodes in self.alike.items() if hardware.count(gres, type))

    def _with_feature(self, name: str) -> NodeSet:
        return union(1 << at for at in self.features.get(name, ()))

    @cached_property
    def features(self) -> dict[str, list[int]]:
        """The positions of the nodes that have each feature."""
        found: dict[str, list[int]] = {}
        for at, node in enumerate(self._nodes):
            for feature in node.features:
                found.setdefault(feature, []).append(at)
        return found

    @cached_property
    def has_undeclared_gpus(self) -> bool:
        """Whether nodes have GPUs that are no GRES, so that a job gets them by taking the node."""
        return not declares_gpus(self.alike) and bool(self.kinds)

    @cached_property
    def kinds(self) -> list[GpuKind]:
        rules = (rule for rule in self._site_rules if rule.card or rule.vram)
        return kinds_of(self._nodes, {name: rule for rule in rules for name in hostlist.expand(rule.names)})
