"""Whether a script was plainly written for another cluster."""

from collections.abc import Iterator

from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.format import nearest
from gputui.model.request import Request
from gputui.syntax.constraint import features_in
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import Script
from gputui.syntax.source import Source
from gputui.verdict.access import account_names


def directives_of(script: Script) -> Request:
    return Request({setting.name: setting.value for setting in script.settings})


def is_foreign(cluster: Cluster, request: Request) -> bool:
    return bool(_foreign_options(cluster, request))


def pointer_to_port(cluster: Cluster | None, source: Source) -> Iterator[Finding]:
    script = source.script
    if not cluster or not script or script.heterogeneous:
        return
    if options := _foreign_options(cluster, directives_of(script)):
        yield Finding(Code.FOREIGN_SCRIPT, Said("written-for-another-cluster", name=source.name, options=options))


def _foreign_options(cluster: Cluster, request: Request) -> tuple[str, ...]:
    """Those with a name that is not known here, and is no slip for one that is."""
    resources = parse_resources(request, cluster.config.release)
    topology, accounting = cluster.topology, cluster.accounting
    gres = [gres for hardware in topology.alike for gres in hardware.gres]
    named: list[tuple[str, str, set[str]]] = []
    if "partitions" not in cluster.missing:
        named += [("partition", name, set(cluster.partitions)) for name in resources.partitions]
    if not any(partition.hidden_nodes for partition in cluster.partitions.values()):
        named += [("constraint", name, set(topology.features)) for name in features_in(resources.constraint)]
        named += [(asked.option, asked.name, {known.name for known in gres}) for asked in resources.gres]
        types = {known.type for known in gres if known.type}
        named += [(asked.option, asked.type, types) for asked in resources.gres if asked.type]
    if accounting.mine and (account := request.get("account")):
        accounts = account_names(cluster).union(accounting.accounts or ())
        named.append(("account", account.lower(), accounts))
    if accounting.qos and (qos := request.get("qos")):
        named += [("qos", name, set(accounting.qos)) for name in qos.lower().split(",")]
    unknown = (option for option, name, known in named if name not in known and not nearest(name, known))
    return tuple(dict.fromkeys(unknown))
