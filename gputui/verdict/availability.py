"""Whether a job that could run finds room at this moment, and if not, what it waits for."""

from typing import NamedTuple

from gputui.cluster.nodeset import Bookings, NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.gpus.kinds import with_card_name
from gputui.model import releases
from gputui.model.base import UNLIMITED
from gputui.model.codes import Code
from gputui.model.findings import Message, NodeNames, fact
from gputui.model.format import amount, duration, sizes_apart
from gputui.model.job import Job
from gputui.model.node import SHARED_GRES
from gputui.syntax.hostlist import nodes_are, nodes_have, where
from gputui.verdict.effective import EffectiveRequest
from gputui.verdict.eligible import EligibleNodes
from gputui.verdict.placement import Placement, Room, empty, place, room_now
from gputui.verdict.preemption import room_by_preemption
from gputui.verdict.queue_position import QueuePosition
from gputui.verdict.result import Cause, NodeGroup, Shortfall, nodes_of, options_behind, uncertainty


class StartAttempt(NamedTuple):
    """A job in one partition, with all that decides whether it can start at this moment."""

    cluster: Cluster
    effective: EffectiveRequest
    eligible: EligibleNodes
    members: NodeSet  # of the partition, and of the job's reservation
    qos: str
    minutes: int  # the shortest that the job accepts
    bookings: Bookings
    in_queue: QueuePosition
    favoured: NodeSet
    in_reservation: bool

    def placed(self, within: NodeSet, room: Room) -> Placement | None:
        return place(self.cluster, self.effective, self.eligible, self.members & within, room, self.favoured)


class StartCheck(NamedTuple):
    """Where the job starts now, or else what it waits for."""

    placement: Placement | None
    causes: tuple[Cause, ...] = ()
    notes: tuple[Message, ...] = ()


class _OpenNodes(NamedTuple):
    """The nodes that a job may take now, if they have room. `clear` lies within `unblocked`, and that in `running`."""

    clear: NodeSet  # open to this job as it stands in the queue
    unblocked: NodeSet  # with no known reservation or plan before the job would end
    running: NodeSet  # in service, and not kept by another's job
    marked_reserved: NodeSet  # by a reservation that cannot be seen, so nothing tells how long a job may be
    marked_planned: NodeSet  # for a queued job that cannot be seen


def start_now(attempt: StartAttempt, capable: Placement) -> StartCheck:
    """Places the job on what is free now, or says what it waits for. `capable` is its place on the empty cluster."""
    open_nodes, room = _open_nodes(attempt), room_now(attempt.cluster, attempt.effective)
    if started := _started(attempt, open_nodes.clear, room):
        return started
    if attempt.eligible.required.bit_count() >= capable.node_count:  # no other node is of any use
        capable = capable._replace(candidates=capable.chosen)
    return StartCheck(None, (_why_not_now(attempt, capable, open_nodes, room),))


def _open_nodes(attempt: StartAttempt) -> _OpenNodes:
    cluster, in_state = attempt.cluster, attempt.cluster.occupancy.in_state
    running = ~in_state("out", "passing") & ~_other_peoples(attempt)
    explained = attempt.bookings.before(float("inf"))
    reserved = 0 if attempt.in_reservation else in_state("reserved") & ~explained
    planned = in_state("planned") & ~explained if cluster.queue_is_hidden else 0
    unblocked = running & ~attempt.bookings.before(cluster.now + attempt.minutes * 60) & ~reserved
    return _OpenNodes(unblocked & ~planned & ~attempt.in_queue.closed, unblocked, running, reserved, planned)


def _started(attempt: StartAttempt, clear: NodeSet, room: Room) -> StartCheck | None:
    """Tries the ways to start, the surest first: at once, after a boot, on nodes in doubt, by preemption."""
    cluster = attempt.cluster
    sleeping = cluster.occupancy.in_state("sleeping")
    in_doubt = 0 if attempt.in_reservation else _promised_unseen(cluster)
    if sleeping and (found := attempt.placed(clear & ~in_doubt & ~sleeping, room)):
        return StartCheck(found)
    if found := attempt.placed(clear & ~in_doubt, room):
        return StartCheck(found, notes=("its node has to boot first, which takes minutes",) if sleeping else ())
    if in_doubt and (found := attempt.placed(clear, room)):
        message = _room_may_be_promised(cluster.topology.few_names(nodes_of(found.candidates)))
        return StartCheck(found, (Cause("unknown", Code.HIDDEN, message, ("time",), has_room=True),))
    freed = room_by_preemption(cluster, attempt.effective.partition, attempt.qos)
    if freed and (found := attempt.placed(clear, lambda *need: room(*need) | freed(*need))):
        return StartCheck(found, notes=("it preempts running jobs first",))
    return None


@fact
def _room_may_be_promised(nodes: NodeNames) -> str:
    return (
        f"there is room on {where(nodes)}, so it starts now unless that is promised to a queued job, "
        "which the site hides; a short job has the best chance"
    )


@remembered
def _promised_unseen(cluster: Cluster) -> NodeSet:
    """The nodes that may be promised to a hidden job. Before 24.11 only an idle node shows PLANNED."""
    shows_planned = cluster.config.release in releases.NODES_IN_USE_SHOW_PLANNED
    if "jobs" not in cluster.config.private or shows_planned or _whole_queue_is_in_sight(cluster):
        return 0
    return cluster.topology.named(node.name for node in cluster.occupancy.nodes if node.free_cpus < node.hardware.cpus)


def _whole_queue_is_in_sight(cluster: Cluster) -> bool:
    counted = cluster.accounting.pending_jobs
    return counted is not None and counted <= sum(job.pending for job in cluster.my_jobs)


def _other_peoples(attempt: StartAttempt) -> NodeSet:
    """The nodes that are closed to this job because of who runs there, or how."""
    cluster, own = attempt.cluster, attempt.effective.partition
    alone = own.exclusive == "user" or attempt.effective.resources.exclusive == "user"
    return _closed_nodes(cluster, own.name if _any_partition_shares_cpus(cluster) else None, alone)


@remembered
def _any_partition_shares_cpus(cluster: Cluster) -> bool:
    return any(partition.may_share_cpus for partition in cluster.partitions.values())


@remembered
def _closed_nodes(cluster: Cluster, partition: str | None, alone: bool) -> NodeSet:
    """The nodes whose jobs keep this partition's out. Without a partition, the answer serves for all."""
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


def _why_not_now(attempt: StartAttempt, capable: Placement, open_nodes: _OpenNodes, room: Room) -> Cause:
    """Lifts one obstacle after another, and blames the first without which the job fits."""
    cluster, effective = attempt.cluster, attempt.effective
    names, nodes, out = cluster.topology.few_names, nodes_of(capable.candidates), cluster.occupancy.in_state("out")
    if roomy := attempt.placed(open_nodes.unblocked, room):
        if planned := nodes & open_nodes.marked_planned:
            return uncertainty(_room_is_promised(names(planned)), "time")
        free = nodes_of(roomy.candidates)
        return Cause("waits", Code.QUEUE_AHEAD, _beyond_backfill(names(free), attempt.in_queue.behind_own), nodes=free)
    if attempt.placed(open_nodes.unblocked, room_now(cluster, effective, hopeful=True)):
        return uncertainty(_gpu_use_is_untold(names(nodes)))
    if not attempt.placed(~out, empty):
        message = _out_of_service(names(nodes & out), cluster.topology.first(nodes & out).reason)
        options = ("nodelist", "constraint", "partition")
        return Cause("waits", Code.NODES_OUT, message, options, _fewer(effective, nodes & ~out), is_open_ended=True)

    unmarked = open_nodes.running & ~open_nodes.marked_reserved
    lacking = _lacking(cluster, capable.candidates, unmarked & ~attempt.bookings.before(cluster.now))
    if roomy := attempt.placed(unmarked, room):
        free = nodes_of(roomy.candidates)
        return _kept_for_another(attempt, free & nodes or free, lacking)
    if attempt.placed(~out & ~_other_peoples(attempt), room):
        if passing := nodes & cluster.occupancy.in_state("passing"):
            return Cause("waits", Code.NODES_BUSY, _nodes_are_passing(names(passing)), (), lacking, nodes=passing)
        reserved = nodes & open_nodes.marked_reserved
        return Cause("waits", Code.RESERVED, _nodes_are_reserved(names(reserved)), (), lacking, nodes=reserved)
    nearest = next(iter(lacking), None)
    options_at_fault = options_behind(nearest.resource) if nearest else ()
    shortfalls = lacking + _fewer(effective, nodes & open_nodes.running)
    named = nearest and nearest._replace(resource=with_card_name(nearest.resource, cluster.topology.kinds))
    message = _nodes_are_busy(names(nodes & ~out), named)
    return Cause("waits", Code.NODES_BUSY, message, options_at_fault, shortfalls, nodes=nodes & ~out)


def _kept_for_another(attempt: StartAttempt, free: NodeSet, lacking: tuple[Shortfall, ...]) -> Cause:
    """The cause if the `free` nodes go to a reservation or a queued job before this one would end."""
    cluster = attempt.cluster
    booking = attempt.bookings.last_to_close(free) or attempt.bookings.first_on(free)
    assert booking
    kept = free & booking.nodes
    nodes, minutes_left = cluster.topology.few_names(kept), int(booking.start - cluster.now) // 60
    owner = f"the {'reservation' if booking.is_reservation else 'queued job'} {booking.name}"
    code = Code.RESERVED if booking.is_reservation else Code.QUEUE_AHEAD
    if minutes_left <= 1:
        return Cause("waits", code, _room_is_kept(nodes, owner), ("time",), lacking, nodes=kept)
    message = _room_ends_too_soon(nodes, owner, minutes_left, attempt.minutes >= UNLIMITED)
    shortfalls = (Shortfall("time", attempt.minutes, minutes_left - 1), *lacking)
    return Cause("waits", code, message, ("time",), shortfalls, nodes=kept)


def _fewer(effective: EffectiveRequest, nodes: NodeSet) -> tuple[Shortfall, ...]:
    """The way out of asking for fewer nodes, for a job of several."""
    asked = effective.min_nodes
    return (Shortfall("node", asked, min(asked - 1, nodes.bit_count())),) if asked > 1 else ()


def _lacking(cluster: Cluster, groups: list[NodeGroup], among: NodeSet) -> tuple[Shortfall, ...]:
    """For each group, the first resource that none of its nodes has enough of; the nearest miss first."""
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


@fact
def _room_is_promised(nodes: NodeNames) -> str:
    return f"there is room on {where(nodes)}, promised to a queued job whose start is hidden; a short job may slip in"


@fact
def _beyond_backfill(nodes: NodeNames, behind_own: bool) -> str:
    ahead = "too many of your own jobs are ahead" if behind_own else "too many jobs are ahead"
    return f"{nodes_have(nodes)} room, but the scheduler does not look so far down the queue: {ahead}"


@fact
def _gpu_use_is_untold(nodes: NodeNames) -> str:
    return f"Slurm does not say how many GPUs are in use on {where(nodes)}"


@fact
def _out_of_service(nodes: NodeNames, reason: str) -> str:
    why, them = f" ({reason})" if reason else "", "it" if nodes.number == 1 else "them"
    return f"{nodes_are(nodes)} out of service{why}, until an administrator brings {them} back"


@fact
def _room_is_kept(nodes: NodeNames, owner: str) -> str:
    return f"{nodes_have(nodes)} room, but it is kept for {owner}"


@fact
def _room_ends_too_soon(nodes: NodeNames, owner: str, minutes: int, is_endless: bool) -> str:
    yours = "has no time limit" if is_endless else "is longer"
    return f"{nodes_have(nodes)} room, but {owner} takes that in {duration(minutes)}, and yours {yours}"


@fact
def _nodes_are_passing(nodes: NodeNames) -> str:
    return f"{nodes_are(nodes)} finishing a job or rebooting"


@fact
def _nodes_are_reserved(nodes: NodeNames) -> str:
    return f"{nodes_are(nodes)} reserved"


@fact
def _nodes_are_busy(nodes: NodeNames, lack: Shortfall | None) -> str:
    busy = f"{nodes_are(nodes)} busy"
    if lack is None:
        return busy
    if lack.resource == "mem":
        asked, free = sizes_apart(lack.asked, lack.allowed)
        return f"{busy}: it takes {asked} of RAM, with {free} free"
    return f"{busy}: it takes {amount(lack.resource, lack.asked)}, with {lack.allowed} free"
