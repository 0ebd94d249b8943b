"""The nodes that a job may use: by its constraint, its node lists and its reservation, and those that Slurm hides."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.cluster.nodeset import NEVER, Booking, NodeSet, union
from gputui.cluster.state import Cluster, remembered
from gputui.model import format, releases
from gputui.model.cluster import Partition, Reservation
from gputui.model.codes import Code
from gputui.model.findings import Message, fact
from gputui.model.node import GPU_GRES
from gputui.syntax import hostlist
from gputui.syntax.constraint import ConstraintTerm, features_in
from gputui.syntax.resources import GresRequest, Resources
from gputui.verdict.result import Cause, refusal, uncertainty

_MOST_CHOICES = 64
_FOR_WANT_OF_A_NODE = frozenset((
    Code.UNKNOWN_GPU, Code.UNKNOWN_FEATURE, Code.NO_GPU_HERE, Code.NO_SUCH_NODE, Code.TOO_MANY_GPUS, Code.TOO_MANY_CPUS,
    Code.TOO_MUCH_MEMORY, Code.TOO_FEW_NODES, Code.NODES_BUSY, Code.NODES_OUT, Code.QUEUE_AHEAD, Code.RESERVED,
))  # fmt: skip


class EligibleNodes(NamedTuple):
    choices: tuple[NodeSet, ...]  # a job stays within one of these: [a|b] makes two
    required: NodeSet
    quotas: tuple[tuple[NodeSet, int], ...]  # a*2: at least two nodes out of a
    causes: tuple[Cause, ...]

    @property
    def nodes(self) -> NodeSet:
        return union(self.choices)


def eligible_nodes(cluster: Cluster, resources: Resources) -> EligibleNodes:
    """The nodes that --constraint, --nodelist and --exclude leave, and the names that the cluster lacks."""
    eligible = _eligible(cluster, resources.constraint, resources.nodelist, resources.exclude, resources.max_nodes)
    unknown = [gres for gres in resources.gres if not cluster.topology.having(gres.name, gres.type)]
    causes = [refusal(Code.UNKNOWN_GPU, _why_unknown(cluster, gres), gres.option) for gres in unknown]
    return eligible._replace(causes=(*eligible.causes, *causes))


@remembered
def _eligible(
    cluster: Cluster,
    constraint: tuple[ConstraintTerm, ...],
    nodelist: tuple[str, ...],
    exclude: tuple[str, ...],
    max_nodes: int,
) -> EligibleNodes:
    topology = cluster.topology
    causes = [*_unknown_features(cluster, constraint), *_unknown_nodes(cluster, nodelist, exclude)]
    allowed, required = topology.everything & ~topology.named(exclude), topology.named(nodelist)
    if 0 < max_nodes < len(nodelist):
        if cluster.config.release in releases.NODELIST_IS_A_CHOICE:
            allowed, required = allowed & required, 0
        else:
            message = f"--nodelist demands all {len(nodelist)} nodes that it names, but --nodes is {max_nodes}"
            causes.append(refusal(Code.CONFLICTING_OPTIONS, message, "nodelist", "nodes"))
    quotas: list[tuple[NodeSet, int]] = []
    choices = _choices(cluster, constraint, quotas)
    return EligibleNodes(tuple(nodes & allowed for nodes in choices), required, tuple(quotas), tuple(causes))


def _unknown_features(cluster: Cluster, constraint: tuple[ConstraintTerm, ...]) -> Iterator[Cause]:
    known = cluster.topology.features
    for feature in dict.fromkeys(features_in(constraint)):
        if feature not in known:
            spelling = format.nearest(feature, known)
            message = f"no node has the feature {feature}" + (f"; it is spelt {spelling} here" if spelling else "")
            yield refusal(Code.UNKNOWN_FEATURE, message, "constraint")


def _unknown_nodes(cluster: Cluster, nodelist: tuple[str, ...], exclude: tuple[str, ...]) -> Iterator[Cause]:
    hidden = _hidden_names(cluster)
    if asleep := [name for name in nodelist if name in hidden]:
        message = f"Slurm hides {format.listed(asleep, most=3)}, as it does a cloud node that sleeps"
        yield uncertainty(message, "nodelist")
    for option, names in (("nodelist", nodelist), ("exclude", exclude)):
        if unknown := [name for name in names if name not in cluster.topology.position and name not in hidden]:
            yield refusal(Code.UNKNOWN_NODE, f"there is no node {format.listed(unknown, 'or', 3)}", option)


@remembered
def nodes_meeting(cluster: Cluster, constraint: tuple[ConstraintTerm, ...]) -> NodeSet:
    return union(_choices(cluster, constraint, []))


def _choices(
    cluster: Cluster, terms: tuple[ConstraintTerm, ...], quotas: list[tuple[NodeSet, int]], apart: bool = False
) -> list[NodeSet]:
    """The sets of nodes that meet these terms; with `apart`, alternatives are not joined. Fills in `quotas`."""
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
            choices = [choice & nodes for choice in choices for nodes in sets][:_MOST_CHOICES]
    return choices


def _why_unknown(cluster: Cluster, asked: GresRequest) -> Message:
    """Says why no node has this GRES."""
    topology, name, type = cluster.topology, asked.name, asked.type or ""
    if name == "gpu" and topology.has_undeclared_gpus:
        return gpus_are_undeclared()
    if not topology.having(name):
        return "this cluster has no GPUs" if name == "gpu" else f"this cluster has no GRES named {name}"
    present = (gres for hardware in topology.alike for gres in hardware.gres)
    types = tuple(sorted({gres.type for gres in present if gres.name == name and gres.type}))
    if spelling := format.nearest(type, types):
        fault = "types are case-sensitive" if spelling.lower() == type.lower() else "no such type"
        return f"{fault}: {type} is spelt {spelling} here"
    untyped = (kind.name for kind in topology.kinds if kind.gres == name and not kind.type)
    if card := next((card for card in untyped if card.lower() == type.lower()), None):
        return f"Slurm has no type for the {card} cards here, so they cannot be asked for by one"
    return _no_such_type(name, type, types)


@fact
def gpus_are_undeclared() -> str:
    return "this cluster declares no GPUs to Slurm, so a job asks for whole nodes that have them"


@fact
def _no_such_type(name: str, type: str, types: tuple[str, ...]) -> str:
    others = f"there are {format.listed(types)}" if types else "none has a type"
    return f"no {'GPU' if name in GPU_GRES else name} has the type {type}; {others}"


def nodes_under(cluster: Cluster, name: str | None, partition: Partition, account: str) -> tuple[NodeSet, list[Cause]]:
    """The partition's nodes for a job with this --reservation, and what is wrong with that."""
    nodes = cluster.topology.in_partition[partition.name]
    if not name:
        if not partition.needs_reservation:
            return nodes, []
        message = f"{partition.name} takes jobs only with --reservation"
        return nodes, [refusal(Code.PARTITION_CLOSED, message, "partition")]
    found = next((reservation for reservation in cluster.reservations if reservation.name == name), None)
    if found is None and "reservations" in cluster.missing:
        return nodes, [uncertainty(f"the reservation {name} could not be read", "reservation")]
    if found is None:
        return nodes, [refusal(Code.BAD_RESERVATION, f"there is no reservation {name}", "reservation")]
    if not found.flags & {"FLEX", "ANY_NODES"}:
        nodes &= cluster.topology.named(found.nodes)
    if not admits(cluster, found, account):
        return nodes, [refusal(Code.BAD_RESERVATION, f"the reservation {name} is not for you", "reservation")]
    if not found.active and found.start and "FLEX" not in found.flags:
        message = f"the reservation {name} has not begun"
        return nodes, [Cause("waits", Code.RESERVED, message, ("reservation",), until=found.start)]
    return nodes, []


def admits(cluster: Cluster, reservation: Reservation, account: str) -> bool:
    """Whether this user may use the reservation under this account."""
    user = cluster.user
    if not user:
        return True
    by_user = reservation.users.admits(user.name) and reservation.groups.admits(*user.groups)
    above = (level.account for level in cluster.accounting.lineage(account))
    return by_user and reservation.accounts.admits(account, *above)


def booking_of(cluster: Cluster, reservation: Reservation) -> Booking | None:
    """The nodes and the time that a reservation takes. None if it is over, or holds only some cores."""
    nodes, end = cluster.topology.named(reservation.nodes), reservation.end or NEVER
    start = cluster.now - 1 if reservation.active else reservation.start
    cpus = sum(hardware.cpus * alike.bit_count() for hardware, alike in cluster.topology.by_hardware(nodes))
    holds_only_cores = 0 < reservation.cpus < cpus
    if start is None or end <= cluster.now or holds_only_cores:
        return None
    return Booking(start, end, nodes, reservation.name, True)


@remembered
def reservation_bookings(cluster: Cluster) -> tuple[Booking, ...]:
    return tuple(booking for reservation in cluster.reservations if (booking := booking_of(cluster, reservation)))


@remembered
def _hidden_names(cluster: Cluster) -> frozenset[str]:
    """The cloud nodes that sleep. Before 23.02 Slurm hides them, and wakes them for a job all the same."""
    return frozenset(name for partition in cluster.partitions.values() for name in partition.hidden_nodes)


def may_use_hidden(cluster: Cluster, resources: Resources, partition: Partition) -> bool:
    """Whether a hidden node of the partition may take the job. Its totals tell whether those have GPUs."""
    usable = set(partition.hidden_nodes).difference(resources.exclude)
    if not usable or (len(resources.nodelist) >= max(1, resources.max_nodes) and usable.isdisjoint(resources.nodelist)):
        return False
    if not resources.gpu or "gres/gpu" not in cluster.config.tracked or partition.gpus is None:
        return True
    classes = cluster.topology.by_hardware(cluster.topology.in_partition[partition.name])
    shown = sum(hardware.count("gpu") * nodes.bit_count() for hardware, nodes in classes)
    return partition.gpus - shown >= max(1, resources.gpu.per_node if resources.gpu.name == "gpu" else 1)


def allowing_for_hidden(
    cluster: Cluster, resources: Resources, partitions: list[Partition], causes: list[Cause]
) -> list[Cause]:
    """Replaces the causes that a hidden node could remove with one uncertainty."""
    helpful = (partition for partition in partitions if may_use_hidden(cluster, resources, partition))
    names = tuple(name for partition in helpful for name in partition.hidden_nodes)

    def is_in_doubt(cause: Cause) -> bool:
        # No node helps a partition that is down, or a reservation that has not begun.
        is_general = cause.outcome == "waits" and cause.options in (("partition",), ("reservation",))
        return cause.code in _FOR_WANT_OF_A_NODE and not is_general

    doubted = next(filter(is_in_doubt, causes), None) if names else None
    if doubted is None:
        return causes
    shows_nodes = any(cluster.topology.in_partition[partition.name] for partition in partitions)
    message = _hidden_nodes_may_do(names, doubted.message if shows_nodes else None)
    return [*(cause for cause in causes if not is_in_doubt(cause)), uncertainty(message)]


@fact
def _hidden_nodes_may_do(names: tuple[str, ...], otherwise: Message | None) -> str:
    hidden = f"Slurm hides {hostlist.compress(names)[:60]}, probably cloud nodes asleep, which may take it"
    return f"{hidden}. Among the nodes that it shows, {otherwise}" if otherwise else hidden
