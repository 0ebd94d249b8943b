"""Who may use a reservation, and which nodes it gives or takes."""

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster
from gputui.cluster.timeline import NEVER, Block
from gputui.model.cluster import Partition, Reservation
from gputui.model.codes import Code
from gputui.model.findings import Said
from gputui.verdict.result import Cause, refusal, uncertainty


def admits(cluster: Cluster, reservation: Reservation, account: str) -> bool:
    user = cluster.user
    if not user:
        return True
    by_user = reservation.users.admits(user.name) and reservation.groups.admits(*user.groups)
    above = (level.account for level in cluster.accounting.lineage(account))
    return by_user and reservation.accounts.admits(account, *above)


def reserved_block(cluster: Cluster, reservation: Reservation) -> Block | None:
    nodes, end = cluster.topology.named(reservation.nodes), reservation.end or NEVER
    start = cluster.now - 1 if reservation.active else reservation.start
    cpus = sum(hardware.cpus * alike.bit_count() for hardware, alike in cluster.topology.by_hardware(nodes))
    holds_only_cores = 0 < reservation.cpus < cpus
    if start is None or end <= cluster.now or holds_only_cores:
        return None
    return Block(start, end, nodes, reservation.name, True)


def nodes_under(cluster: Cluster, name: str | None, partition: Partition, account: str) -> tuple[NodeSet, list[Cause]]:
    """The partition's nodes for a job with this --reservation, and what is wrong with that."""
    nodes, causes = cluster.topology.in_partition[partition.name], []
    found = next((reservation for reservation in cluster.reservations if reservation.name == name), None)
    if not name:
        if partition.needs_reservation:
            causes.append(
                refusal(Code.PARTITION_CLOSED, Said("needs-reservation", partition=partition.name), "partition")
            )
    elif found is None and "reservations" in cluster.missing:
        causes.append(uncertainty(Said("reservation-unread", name=name), "reservation"))
    elif found is None:
        causes.append(refusal(Code.BAD_RESERVATION, Said("no-such-reservation", name=name), "reservation"))
    elif not admits(cluster, found, account):
        causes.append(refusal(Code.BAD_RESERVATION, Said("reservation-not-yours", name=name), "reservation"))
    elif not found.active and found.start and "FLEX" not in found.flags:
        fact = Said("reservation-not-begun", name=name)
        causes.append(Cause("waits", Code.RESERVED, fact, ("reservation",), until=found.start))
    if found and not found.flags & {"FLEX", "ANY_NODES"}:
        nodes &= cluster.topology.named(found.nodes)
    return nodes, causes
