"""The verdict on a request: the best of its partitions and QOS, and what bears on all of them alike."""

from collections.abc import Iterator
from datetime import datetime

from gputui.cluster.state import Cluster, remembered
from gputui.model import format, releases
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Message, fact
from gputui.model.request import Request
from gputui.syntax.quantities import read_moment
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.access import enforces, qos_choices
from gputui.verdict.dependencies import dependency_causes
from gputui.verdict.effective import WHOLE_MEMORY
from gputui.verdict.eligible import allowing_for_hidden, eligible_nodes
from gputui.verdict.partition import PartitionCheck
from gputui.verdict.result import Cause, Fit, Shortfall, Verdict, concluded, refusal, uncertainty

_NOT_MODELLED = frozenset(
    """licenses deadline core-spec thread-spec switches contiguous bb bbf network cores-per-socket extra-node-info
    ntasks-per-socket ntasks-per-tres overcommit oversubscribe nodefile segment wckey mcs-label batch reboot spread-job
    cluster-constraint resources uid gid""".split()  # noqa: SIM905
)
_WHAT_A_QUERY_SHOWS = {
    "partitions": "the partitions' limits",
    "config": "the cluster's defaults",
    "reservations": "reservations",
    "jobs": "the queue",
}
_WHAT_ACCOUNTING_SHOWS = {
    "assoc_mgr": "what counts against your limits",
    "associations": "your accounts",
    "qos": "QOS limits",
}


def judge(cluster: Cluster, request: Request, queued_as: str = "") -> Verdict:
    """Says whether the request starts now, waits or never starts, and with what.

    `queued_as` is the job's id if it is in the queue already, and so must not stand in its own way.
    """
    resources = parse_resources(request, cluster.config.release)
    names = qos_choices(cluster, request.get("qos"))
    if len(names) < 2:
        return _under_one_qos(cluster, request, resources, queued_as)
    each = [_under_one_qos(cluster, request.edited({"qos": name}), resources, queued_as) for name in names]
    # Every QOS of a list must be the user's and suit the partition, but only the first one's limits can refuse the job.
    for verdict in each:
        if any(cause.refused and (verdict is each[0] or cause.code != Code.JOB_LIMIT) for cause in verdict.causes):
            return verdict
    return min(each, key=lambda verdict: verdict.outcome_rank)


def _under_one_qos(cluster: Cluster, request: Request, resources: Resources, queued_as: str) -> Verdict:
    eligible = eligible_nodes(cluster, resources)
    partitions, causes = _partitions(cluster, request, resources)
    causes += [Cause("never", fault.code, fault.message, fault.options, refused=True) for fault in resources.faults]
    causes += allowing_for_hidden(cluster, resources, partitions, [*eligible.causes])
    causes += _against_the_configuration(cluster, request, resources)
    causes += _holds(cluster, request)
    if resources.partitions:
        partitions = _as_listed(cluster, resources, partitions)
    checks = [PartitionCheck(cluster, request, resources, eligible, partition, queued_as) for partition in partitions]
    each = [check.verdict(partitions) for check in checks]
    best = min(each, key=_worst_last, default=Verdict("starts"))
    if len(each) > 1 and resources.partitions:
        causes += _refusals_of_a_list(cluster, each)
        causes += [cause for check in checks for cause in check.limits.denials(first=checks[0].limits)]
    elif len({verdict.outcome for verdict in each}) > 1:
        message = "it depends on the partition, and which one is the default cannot be seen"
        causes.append(uncertainty(message, "partition"))
        best = best._replace(causes=())
    found = concluded(list(dict.fromkeys([*causes, *best.causes])))
    usable = [verdict for verdict in each if "never" not in (verdict.outcome, found.outcome)]
    return best._replace(
        outcome=found.outcome,
        causes=found.causes,
        fits=_fits_in_all(usable, best, starts=found.outcome == "starts"),
        doubts=(*best.doubts, *_doubts_about_the_options(cluster, request), *_doubts_about_the_cluster(cluster)),
        resources=resources,
        chances=tuple(usable),
        reservation=request.get("reservation") or "",
        queued_as=queued_as,
    )


def _fits_in_all(usable: list[Verdict], best: Verdict, *, starts: bool) -> tuple[Fit, ...]:
    """The fits of every partition. Unless the job starts, only the best partition's nodes count as free."""
    return tuple(
        fit if starts or verdict is best else fit._replace(free_now=0) for verdict in usable for fit in verdict.fits
    )


def _worst_last(verdict: Verdict) -> tuple[float, bool, bool]:
    return verdict.outcome_rank, not verdict.fits, any(cause.is_open_ended for cause in verdict.causes)


def _partitions(cluster: Cluster, request: Request, resources: Resources) -> tuple[list[Partition], list[Cause]]:
    """The partitions that the job goes to: those it names, or its reservation's, or the default one."""
    known = cluster.partitions
    blind = "partitions" in cluster.missing
    if blind and "" in known:  # the listing names no partitions at all
        return [known[""]], []
    causes = []
    for name in resources.partitions:
        if name not in known:
            shown = tuple(other for other in known if other not in cluster.site.hidden_partitions)
            causes.append(refusal(Code.UNKNOWN_PARTITION, _no_such_partition(name, shown), "partition"))
    reserved_in = [found.partition for found in cluster.reservations if found.name == request.get("reservation")]
    chosen = [known[name] for name in dict.fromkeys(resources.partitions or reserved_in) if name in known]
    if not chosen and not resources.partitions:
        chosen = [partition for partition in known.values() if blind or partition.is_default]
        if not chosen:
            message = "the cluster has no default partition, so name one"
            causes.append(refusal(Code.UNKNOWN_PARTITION, message, "partition"))
    return chosen, causes


@fact
def _no_such_partition(name: str, known: tuple[str, ...]) -> str:
    spelling = format.nearest(name, known)
    hint = f"did you mean {spelling}?" if spelling else f"there are {format.listed(known)}"
    return f"there is no partition {name}; {hint}"


def _as_listed(cluster: Cluster, resources: Resources, partitions: list[Partition]) -> list[Partition]:
    """The partitions of a list in the order in which Slurm tries them, with what each inherits from the others."""
    ordered, config = sorted(partitions, key=lambda partition: -partition.tier), cluster.config
    carries_memory = config.release in releases.LIST_CARRIES_MEMORY_DEFAULTS_OVER and not resources.memory
    carries_exclusive = config.release in releases.LIST_CARRIES_EXCLUSIVE_OVER
    listed = []
    for at, partition in enumerate(ordered):
        partition = partition._replace(default_minutes=ordered[0].default_minutes) if at else partition
        for other in ordered if config.enforce_partition_limits == "ALL" else ordered[:at]:
            if carries_exclusive and other.exclusive == "node" != partition.exclusive:
                partition = partition._replace(exclusive="node")
            if carries_memory and other.rules.memory_per_gpu and not partition.rules.memory_per_gpu:
                partition = partition._replace(rules=partition.rules._replace(default_memory=WHOLE_MEMORY))
        listed.append(partition)
    return listed


def _refusals_of_a_list(cluster: Cluster, each: list[Verdict]) -> list[Cause]:
    """The faults in one partition of a list for which Slurm refuses the whole request."""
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


def _against_the_configuration(cluster: Cluster, request: Request, resources: Resources) -> Iterator[Cause]:
    """What slurm.conf or the release forbids in every partition."""
    config, gpu, highest_index = cluster.config, resources.gpu, resources.array.highest_index
    if highest_index >= config.max_array_size:
        message = array_index_too_high(highest_index, config.max_array_size)
        shortfall = Shortfall("submitted", highest_index + 1, config.max_array_size)
        yield refusal(Code.JOB_LIMIT, message, "array", shortfalls=(shortfall,))
    if resources.tasks_per_node > config.max_tasks_per_node:
        yield refusal(Code.JOB_LIMIT, f"a node takes at most {config.max_tasks_per_node} tasks here", "ntasks-per-node")
    newer = request.first_of("gpus", "gpus-per-task", "gpus-per-socket", "cpus-per-gpu", "mem-per-gpu")
    if newer and config.select_type in ("cons_res", "linear"):
        needs = f"--{newer} needs select/cons_tres, and this cluster runs select/{config.select_type}"
        yield refusal(Code.CONFLICTING_OPTIONS, needs, newer)
    several = gpu and resources.tasks_per_gpu * (gpu.per_node or gpu.per_job) > 1
    erratic = config.release in releases.TASKS_PER_GPU_IS_ERRATIC
    if several and erratic and resources.cpus_per_task and "ntasks" not in request:
        yield uncertainty(
            "this Slurm release is erratic with --ntasks-per-gpu and --cpus-per-task; use --ntasks-per-node",
            "ntasks-per-gpu",
        )


@fact
def array_index_too_high(index: int, size: int) -> str:
    return f"an array's indices must stay under {size:,} here, and yours reach {index:,}"


def _holds(cluster: Cluster, request: Request) -> Iterator[Cause]:
    """What the request itself waits for: a release, a time or other jobs."""
    if "hold" in request:
        message = "--hold keeps it until you run `scontrol release`"
        yield Cause("waits", Code.HELD, message, ("hold",), is_open_ended=True)
    if (begin := request.get("begin")) is not None:
        yield from _begin(cluster, begin)
    if dependency := request.get("dependency"):
        yield from dependency_causes(cluster, dependency, request.get("job-name"))


def _begin(cluster: Cluster, text: str) -> Iterator[Cause]:
    try:
        begin = read_moment(text, datetime.fromtimestamp(cluster.now, cluster.zone))
    except InputError as error:
        yield refusal(Code.INVALID_VALUE, f"--begin: {error}", "begin")
        return
    if begin.timestamp() > cluster.now:
        message = f"--begin keeps it until {begin:%Y-%m-%d %H:%M}"
        yield Cause("waits", Code.HELD, message, ("begin",), until=begin.timestamp())


def _doubts_about_the_options(cluster: Cluster, request: Request) -> Iterator[Message]:
    if unjudged := tuple(name for name in request.options if name in _NOT_MODELLED):
        yield _options_are_not_judged(unjudged)
    may_hold = "cpus-per-gpu" in request and cluster.config.release in releases.CPUS_PER_GPU_MAY_HOLD_A_JOB
    if may_hold and request.first_of("hint", "threads-per-core", "ntasks-per-core"):
        yield "this Slurm release may hold a job that has --cpus-per-gpu and leaves threads unused"


@fact
def _options_are_not_judged(names: tuple[str, ...]) -> str:
    return f"gputui passes {format.listed(f'--{name}' for name in names)} on without judging it"


@remembered
def _doubts_about_the_cluster(cluster: Cluster) -> list[Message]:
    """What cannot be seen, and so could overturn any verdict."""
    config, missing = cluster.config, cluster.missing
    doubts: list[Message] = []
    has_limits = enforces(cluster, "associations") or "config" in missing
    needed = _WHAT_A_QUERY_SHOWS | (_WHAT_ACCOUNTING_SHOWS if has_limits else {})
    if unseen := [shown for query, shown in needed.items() if query in missing]:
        doubts.append(f"could not see {format.listed(unseen, most=8)}")
    private = [f"other people's {data}" for data in ("jobs", "reservations") if data in config.private]
    if has_limits and config.private & {"usage", "users"}:
        private.append("your group's limits and use")
    if private:
        doubts.append(f"the site hides {format.listed(private)}")
    if config.submit_plugins:
        doubts.append(plugin_may_interfere(config.submit_plugins))
    if cluster.user is None:
        doubts.append("the snapshot names no user, so access was not judged")
    if any(problem.query == "nodes" for problem in cluster.problems):
        doubts.append("some nodes could not be read")
    return doubts


@fact
def plugin_may_interfere(plugins: tuple[str, ...]) -> str:
    return f"the site's submit plugin ({format.listed(plugins)}) may change or refuse any request"
