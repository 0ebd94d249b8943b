"""The nodes that a request's constraint, node list and exclusions leave."""

from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster, remembered
from gputui.model import format, releases
from gputui.model.codes import Code
from gputui.model.findings import Message, Said
from gputui.syntax.constraint import Term, features_in
from gputui.syntax.resources import GresRequest, Resources
from gputui.verdict.hidden_nodes import hidden_names
from gputui.verdict.result import Cause, OfKind, refusal, uncertainty


class EligibleNodes(NamedTuple):
    choices: tuple[NodeSet, ...]  # a job stays within one of these: [a|b] makes two
    required: NodeSet
    quotas: tuple[tuple[NodeSet, int], ...]  # a*2: at least two nodes out of a
    causes: tuple[Cause, ...]

    @property
    def nodes(self) -> NodeSet:
        return union(self.choices)


def eligible_nodes(cluster: Cluster, resources: Resources) -> EligibleNodes:
    eligible = _eligible(cluster, resources.constraint, resources.nodelist, resources.exclude, resources.max_nodes)
    unknown = [gres for gres in resources.gres if not cluster.topology.having(gres.name, gres.type)]
    causes = [refusal(Code.UNKNOWN_GPU, _why_unknown(cluster, gres), gres.option) for gres in unknown]
    return eligible._replace(causes=(*eligible.causes, *causes))


@remembered
def _eligible(
    cluster: Cluster, constraint: tuple[Term, ...], nodelist: tuple[str, ...], exclude: tuple[str, ...], max_nodes: int
) -> EligibleNodes:
    topology, hidden, causes = cluster.topology, hidden_names(cluster), []
    for feature in dict.fromkeys(features_in(constraint)):
        if feature not in topology.features:
            fact = Said("no-such-feature", feature=feature, spelling=format.nearest(feature, topology.features))
            causes.append(refusal(Code.UNKNOWN_FEATURE, fact, "constraint"))
    if asleep := tuple(name for name in nodelist if name in hidden):
        causes.append(uncertainty(Said("named-nodes-hidden", names=asleep), "nodelist"))
    for option, names in (("nodelist", nodelist), ("exclude", exclude)):
        if unknown := tuple(name for name in names if name not in topology.position and name not in hidden):
            causes.append(refusal(Code.UNKNOWN_NODE, Said("no-such-nodes", names=unknown), option))
    allowed, required = topology.everything & ~topology.named(exclude), topology.named(nodelist)
    if 0 < max_nodes < len(nodelist):
        if cluster.config.release in releases.NODELIST_IS_A_CHOICE:
            allowed, required = allowed & required, 0
        else:
            fact = Said("nodelist-longer-than-nodes", named=len(nodelist), nodes=max_nodes)
            causes.append(refusal(Code.CONFLICTING_OPTIONS, fact, "nodelist", "nodes"))
    quotas: list[tuple[NodeSet, int]] = []
    choices = _choices(cluster, constraint, quotas)
    return EligibleNodes(tuple(nodes & allowed for nodes in choices), required, tuple(quotas), tuple(causes))


@remembered
def nodes_meeting(cluster: Cluster, constraint: tuple[Term, ...]) -> NodeSet:
    return union(_choices(cluster, constraint, []))


def _choices(
    cluster: Cluster, terms: tuple[Term, ...], quotas: list[tuple[NodeSet, int]], apart: bool = False
) -> list[NodeSet]:
    choices = [cluster.topology.everything]
    for term in terms:
        if isinstance(term.what, str):
            sets = [cluster.topology.with_feature(term.what)]
        else:
            sets = _choices(cluster, term.what, quotas, term.bracketed)
        if term.nodes:
            quotas.append((union(sets), term.nodes))
        elif term.either:
            choices = choices + sets if apart else [union(choices + sets)]
        else:
            choices = [choice & nodes for choice in choices for nodes in sets][:64]
    return choices


def _why_unknown(cluster: Cluster, asked: GresRequest) -> Message:
    if asked.name == "gpu" and cluster.topology.has_undeclared_gpus:
        return Said("gpus-undeclared")
    if not cluster.topology.having(asked.name):
        return Said("cluster-lacks-gres", name=asked.name)
    present = (gres for hardware in cluster.topology.alike for gres in hardware.gres)
    types = tuple(sorted({gres.type for gres in present if gres.name == asked.name and gres.type}))
    if spelling := format.nearest(asked.type or "", types):
        return Said("gres-type-misspelt", type=asked.type, spelling=spelling)
    untyped = (kind.name for kind in cluster.topology.kinds if kind.gres == asked.name and not kind.type)
    if card := next((name for name in untyped if name.lower() == (asked.type or "").lower()), None):
        return Said("card-has-no-type", card=card)
    return Said("no-such-gres-type", name=asked.name, type=asked.type, types=types)


gpus_are_undeclared = OfKind("gpus-undeclared")
