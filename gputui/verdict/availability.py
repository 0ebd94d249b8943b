"""Whether a job that could run finds room at this moment, and if not, what it waits for."""

from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.cluster.timeline import Blocks
from gputui.model import releases
from gputui.model.cluster import Job
from gputui.model.codes import Code
from gputui.model.findings import Message, Said
from gputui.model.node import SHARED_GRES
from gputui.model.units import UNLIMITED
from gputui.verdict.effective import EffectiveRequest
from gputui.verdict.eligible import EligibleNodes
from gputui.verdict.place import Place
from gputui.verdict.placement import Placement, Room, empty, place, room_now
from gputui.verdict.preemption import room_by_preemption
from gputui.verdict.result import Cause, NodeGroup, Shortfall, nodes_of, uncertainty
from gputui.verdict.shortfall import options_behind


class Attempt(NamedTuple):
    cluster: Cluster
    effective: EffectiveRequest
    eligible: EligibleNodes
    members: NodeSet  # of the partition, and of the job's reservation
    qos: str
    minutes: int  # the shortest that the job accepts
    blocks: Blocks
    in_queue: Place
    favoured: NodeSet
    in_reservation: bool

    def placed(self, within: NodeSet, room: Room) -> Placement | None:
        return place(self.cluster, self.effective, self.eligible, self.members & within, room, self.favoured)


class StartCheck(NamedTuple):
    placement: Placement | None
    causes: tuple[Cause, ...] = ()
    notes: tuple[Message, ...] = ()


def start_now(attempt: Attempt, capable: Placement) -> StartCheck:
    cluster, effective = attempt.cluster, attempt.effective
    in_state, names, room = cluster.occupancy.in_state, cluster.topology.few_names, room_now(cluster, effective)
    running = ~in_state("out", "passing") & ~_other_peoples(attempt)
    # A node can be marked without our seeing by what; then nothing tells how long a job may be.
    explained = attempt.blocks.before(float("inf"))
    unexplained = 0 if attempt.in_reservation else in_state("reserved") & ~explained
    promised = in_state("planned") & ~explained if cluster.queue_is_hidden else 0
    unblocked = running & ~attempt.blocks.before(cluster.now + attempt.minutes * 60) & ~unexplained
    clear = unblocked & ~promised & ~attempt.in_queue.closed

    sleeping = in_state("sleeping")
    unmarked = 0 if attempt.in_reservation else _promised_unseen(cluster)
    if sleeping and (found := attempt.placed(clear & ~unmarked & ~sleeping, room)):
        return StartCheck(found)
    if found := attempt.placed(clear & ~unmarked, room):
        return StartCheck(found, notes=(Said("boots-first"),) if sleeping else ())
    if unmarked and (found := attempt.placed(clear, room)):
        fact = Said("room-may-be-promised", nodes=names(nodes_of(found.candidates)))
        return StartCheck(found, (Cause("unknown", Code.HIDDEN, fact, ("time",), has_room=True),))
    freed = room_by_preemption(cluster, effective.partition, attempt.qos)
    if freed and (found := attempt.placed(clear, lambda *need: room(*need) | freed(*need))):
        return StartCheck(found, notes=(Said("preempts-first"),))

    if attempt.eligible.required.bit_count() >= capable.node_count:  # no other node is of any use
        capable = capable._replace(candidates=capable.chosen)
    nodes = nodes_of(capable.candidates)
    if nodes & promised and attempt.placed(unblocked, room):
        cause = uncertainty(Said("room-is-promised", nodes=names(nodes & promised)), "time")
    elif roomy := attempt.placed(unblocked, room):
        fact = Said("beyond-backfill", nodes=names(nodes_of(roomy.candidates)), own=attempt.in_queue.behind_own)
        cause = Cause("waits", Code.QUEUE_AHEAD, fact)
    elif attempt.placed(unblocked, room_now(cluster, effective, hopeful=True)):
        cause = uncertainty(Said("gpu-use-untold", nodes=names(nodes)))
    else:
        cause = _waits_for(attempt, capable, running, unexplained, room)
    return StartCheck(None, (cause,))


@remembered
def _promised_unseen(cluster: Cluster) -> NodeSet:
    """Before 24.11 only an idle node shows PLANNED, so under PrivateData=jobs one in use may be promised unseen."""
    shows_planned = cluster.config.release in releases.NODES_IN_USE_SHOW_PLANNED
    if "jobs" not in cluster.config.private or shows_planned or _whole_queue_is_in_sight(cluster):
        return 0
    return cluster.topology.named(node.name for node in cluster.occupancy.nodes if node.free_cpus < node.hardware.cpus)


def _whole_queue_is_in_sight(cluster: Cluster) -> bool:
    counted = cluster.accounting.pending_jobs
    return counted is not None and counted <= sum(job.pending for job in cluster.my_jobs)


def _other_peoples(attempt: Attempt) -> NodeSet:
    """The nodes that are closed to this job because of who runs there, or how."""
    cluster, own = attempt.cluster, attempt.effective.partition
    alone = own.exclusive == "user" or attempt.effective.resources.exclusive == "user"
    return _closed_nodes(cluster, own.name if _any_partition_shares_cpus(cluster) else None, alone)


@remembered
def _any_partition_shares_cpus(cluster: Cluster) -> bool:
    return any(partition.may_share_cpus for partition in cluster.partitions.values())


@remembered
def _closed_nodes(cluster: Cluster, partition: str | None, alone: bool) -> NodeSet:
    """Without a partition, the answer serves for all of them."""
    sharing_keeps_out = cluster.config.release in releases.SHARING_PARTITION_KEEPS_OTHERS_OUT

    def keeps_out(job: Job) -> bool:
        its = cluster.partitions.get(job.partition)
        if not job.mine and (alone or (its and its.exclusive == "user")):
            return True
        if its is None or partition is None or its.name == partition:
            return False
        # Jobs of two partitions do not meet on a node if one of them shares CPUs.
        jobs_per_cpu = max(its.jobs_per_cpu, cluster.partitions[partition].jobs_per_cpu)
        return jobs_per_cpu > 1 or (its.may_share_cpus and sharing_keeps_out)

    return cluster.topology.named(name for job in cluster.occupancy.running if keeps_out(job) for name in job.nodes)


def _waits_for(attempt: Attempt, capable: Placement, running: NodeSet, unexplained: NodeSet, room: Room) -> Cause:
    cluster, effective, blocks = attempt.cluster, attempt.effective, attempt.blocks
    names, nodes, out = cluster.topology.few_names, nodes_of(capable.candidates), cluster.occupancy.in_state("out")
    if not attempt.placed(~out, empty):
        fact = Said("out-of-service", nodes=names(nodes & out), reason=cluster.topology.first(nodes & out).reason)
        options = ("nodelist", "constraint", "partition")
        return Cause("waits", Code.NODES_OUT, fact, options, _fewer(effective, nodes & ~out), is_open_ended=True)
    groups = [group._replace(nodes=group.nodes & ~out) for group in capable.candidates if group.nodes & ~out]
    lacking = _lacking(cluster, groups, running & ~blocks.before(cluster.now) & ~unexplained)

    if roomy := attempt.placed(running & ~unexplained, room):
        free = nodes_of(roomy.candidates) & nodes or nodes_of(roomy.candidates)
        block = blocks.last_to_close(free) or blocks.first_on(free)
        assert block
        taken, minutes_left = names(free & block.nodes), int(block.start - cluster.now) // 60
        owner = Said("blocker", name=block.name, is_reservation=block.is_reservation)
        fact = Said("room-is-taken", nodes=taken, owner=owner)
        if minutes_left > 1:
            endless = attempt.minutes >= UNLIMITED
            fact = Said("room-ends-too-soon", nodes=taken, owner=owner, minutes=minutes_left, endless=endless)
            lacking = (Shortfall("time", attempt.minutes, minutes_left - 1), *lacking)
        return Cause("waits", Code.RESERVED if block.is_reservation else Code.QUEUE_AHEAD, fact, ("time",), lacking)
    if attempt.placed(~out & ~_other_peoples(attempt), room):
        if passing := nodes & cluster.occupancy.in_state("passing"):
            return Cause("waits", Code.NODES_BUSY, Said("nodes-completing", nodes=names(passing)), (), lacking)
        return Cause("waits", Code.RESERVED, Said("nodes-reserved", nodes=names(nodes & unexplained)), (), lacking)
    nearest = next(iter(lacking), None)
    fact = Said("nodes-are-busy", nodes=names(nodes & ~out), lack=nearest)
    behind = options_behind(nearest.resource) if nearest else ()
    return Cause("waits", Code.NODES_BUSY, fact, behind, lacking + _fewer(effective, nodes & running))


def _fewer(effective: EffectiveRequest, nodes: NodeSet) -> tuple[Shortfall, ...]:
    asked = effective.min_nodes
    return (Shortfall("node", asked, min(asked - 1, nodes.bit_count())),) if asked > 1 else ()


def _lacking(cluster: Cluster, groups: list[NodeGroup], among: NodeSet) -> tuple[Shortfall, ...]:
    """For each class of node, the first resource that none of them has enough of; the nearest miss first."""
    occupancy, found = cluster.occupancy, set()
    for _, nodes, allocation in groups:
        if not (nodes := nodes & among):
            continue
        needs = []
        for gres in allocation.gres:
            free = occupancy.largest_share if gres.name in SHARED_GRES else occupancy.free_gres(gres.name, gres.type)
            needs.append((gres.resource, gres.number, free))
        needs.append(("cpu", allocation.needs_cpus, occupancy.free_cpus))
        needs.append(("mem", allocation.needs_memory, occupancy.free_memory))
        for resource, need, free in needs:
            if not nodes & free.at_least(need):
                found.add(Shortfall(resource, need, free.most(nodes)))
                break
            nodes &= free.at_least(need)
    return tuple(sorted(found, key=lambda shortfall: (-shortfall.allowed / shortfall.asked, shortfall)))
