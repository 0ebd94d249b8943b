"""A request and a cluster → the verdict."""

from gputui.cluster.state import Cluster
from gputui.model import format, releases
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Said
from gputui.model.request import Request
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.access import qos_choices
from gputui.verdict.circumstances import doubts_about, general_causes
from gputui.verdict.effective import WHOLE_MEMORY
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.hidden_nodes import allowing_for_hidden
from gputui.verdict.partition import PartitionCheck
from gputui.verdict.result import Cause, OfKind, Verdict, concluded, refusal, uncertainty


def judge(cluster: Cluster, request: Request, queued_as: str = "") -> Verdict:
    """`queued_as` is the id of a job that is in the queue already, and so must not stand in its own way."""
    resources = parse_resources(request, cluster.config.release)
    names = qos_choices(cluster, request.get("qos"))
    if len(names) < 2:
        return _under_one_qos(cluster, request, resources, queued_as)
    each = [_under_one_qos(cluster, request.edited({"qos": name}), resources, queued_as) for name in names]
    # Every QOS of a list must be the user's and suit the partition, but only the first one's limits can refuse the job.
    for verdict in each:
        if any(cause.refused and (verdict is each[0] or cause.code != Code.JOB_LIMIT) for cause in verdict.causes):
            return verdict
    return min(each, key=lambda verdict: verdict.prospect)


def _under_one_qos(cluster: Cluster, request: Request, resources: Resources, queued_as: str) -> Verdict:
    eligible = eligible_nodes(cluster, resources)
    partitions, causes = _partitions(cluster, request, resources)
    causes += [Cause("never", fault.code, fault.message, fault.options, refused=True) for fault in resources.faults]
    causes += allowing_for_hidden(cluster, resources, partitions, [*eligible.causes])
    causes += general_causes(cluster, request, resources)
    if resources.partitions:
        partitions = _as_listed(cluster, resources, partitions)
    checks = [PartitionCheck(cluster, request, resources, eligible, partition, queued_as) for partition in partitions]
    each = [check.verdict(partitions) for check in checks]
    best = min(each, key=_worst_last, default=Verdict("starts"))
    if len(each) > 1 and resources.partitions:
        causes += _refusals_of_a_list(cluster, each)
        causes += [cause for check in checks for cause in check.limits.denials(first=checks[0].limits)]
    elif len({verdict.outcome for verdict in each}) > 1:
        causes.append(uncertainty(Said("default-partition-unseen"), "partition"))
        best = best._replace(causes=())
    found = concluded(list(dict.fromkeys([*causes, *best.causes])))
    usable = [verdict for verdict in each if "never" not in (verdict.outcome, found.outcome)]
    fits = tuple(
        fit if found.outcome == "starts" or verdict is best else fit._replace(free_now=0)
        for verdict in usable
        for fit in verdict.fits
    )
    doubts = best.doubts + doubts_about(cluster, request)
    return best._replace(
        outcome=found.outcome,
        causes=found.causes,
        fits=fits,
        doubts=doubts,
        resources=resources,
        chances=tuple(usable),
        reservation=request.get("reservation") or "",
        queued_as=queued_as,
    )


def _worst_last(verdict: Verdict) -> tuple[float, bool, bool]:
    return verdict.prospect, not verdict.fits, any(cause.is_open_ended for cause in verdict.causes)


def _partitions(cluster: Cluster, request: Request, resources: Resources) -> tuple[list[Partition], list[Cause]]:
    known = cluster.partitions
    blind = "partitions" in cluster.missing
    if blind and "" in known:  # the listing names no partitions at all
        return [known[""]], []
    causes = []
    for name in resources.partitions:
        if name not in known:
            shown = tuple(other for other in known if other not in cluster.site.hidden_partitions)
            fact = Said("no-such-partition", name=name, spelling=format.nearest(name, shown), known=shown)
            causes.append(refusal(Code.UNKNOWN_PARTITION, fact, "partition"))
    reserved_in = [found.partition for found in cluster.reservations if found.name == request.get("reservation")]
    chosen = [known[name] for name in dict.fromkeys(resources.partitions or reserved_in) if name in known]
    if not chosen and not resources.partitions:
        chosen = [partition for partition in known.values() if blind or partition.is_default]
        if not chosen:
            causes.append(refusal(Code.UNKNOWN_PARTITION, Said("no-default-partition"), "partition"))
    return chosen, causes


def _as_listed(cluster: Cluster, resources: Resources, partitions: list[Partition]) -> list[Partition]:
    """In the order in which Slurm tries them, and with what carries over from one to the next."""
    ordered, config = sorted(partitions, key=lambda partition: -partition.tier), cluster.config
    carries_memory = config.release in releases.LIST_CARRIES_MEMORY_DEFAULTS_OVER
    carries_exclusive = config.release in releases.LIST_CARRIES_EXCLUSIVE_OVER
    listed = []
    for at, partition in enumerate(ordered):
        partition = partition._replace(default_minutes=ordered[0].default_minutes) if at else partition
        for other in ordered if config.enforce_partition_limits == "ALL" else ordered[:at]:
            if carries_exclusive and other.exclusive == "node" != partition.exclusive:
                partition = partition._replace(exclusive="node")
            if (
                carries_memory
                and other.rules.memory_per_gpu
                and not (partition.rules.memory_per_gpu or resources.memory)
            ):
                partition = partition._replace(rules=partition.rules._replace(default_memory=WHOLE_MEMORY))
        listed.append(partition)
    return listed


def _refusals_of_a_list(cluster: Cluster, each: list[Verdict]) -> list[Cause]:
    """Some faults in one partition of a list sink the whole request."""
    config = cluster.config
    if config.enforce_partition_limits == "ALL":
        codes = (Code.PARTITION_LIMIT, Code.TIME_LIMIT, Code.PARTITION_CLOSED)
        return [cause for verdict in each for cause in verdict.causes if cause.code in codes]
    if config.release not in releases.CLOSED_PARTITION_SINKS_A_LIST:
        return []
    tried = each if config.enforce_partition_limits == "ANY" else each[:1]
    active = (verdict for verdict in tried if cluster.partitions[verdict.partition].state not in ("DRAIN", "INACTIVE"))
    causes = (cause for verdict in active for cause in verdict.causes)
    return [cause for cause in causes if cause.code == Code.PARTITION_CLOSED and cause.options == ("partition",)]


array_index_too_high = OfKind("array-index-too-high")
