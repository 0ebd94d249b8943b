"""Forms of a waiting request that keep its GPUs and their VRAM, and might start sooner. Only a forecast can tell."""

from collections.abc import Iterator
from itertools import islice

from gputui.cluster.nodeset import union
from gputui.gpus.catalogue import says_something
from gputui.gpus.kinds import GpuKind
from gputui.lint.guidance import likeliest, share_of
from gputui.model.base import UNLIMITED
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Changes, on_any_of, restrict_to_gpu
from gputui.suggest.loss import assured_minutes
from gputui.suggest.original import Original
from gputui.suggest.partitions import candidate_partitions, nodes_for, nodes_in, reachable, usable_kinds
from gputui.suggest.search import Candidate
from gputui.suggest.shrink import resized
from gputui.syntax.constraint import features_in
from gputui.syntax.quantities import write_time
from gputui.syntax.resources import parse_resources
from gputui.verdict.access import usable_account_qos_pairs
from gputui.verdict.eligible import eligible_nodes
from gputui.verdict.result import Shortfall

_MOST_CARDS, _MOST_PARTITIONS, _MOST_QOS = 4, 5, 3
_SHARES_OF_TIME = (1 / 2, 1 / 4, 1 / 8)


def variants_of(original: Original) -> Iterator[Candidate]:
    """All the variants, the likeliest to help first, since only so many are forecast."""
    request = original.request
    wider = in_more_partitions(original, request)
    anywhere = on_any_card(original)
    on_cards = [placed for moved in _on_other_cards(original) if (placed := in_more_partitions(original, moved))]
    yield from filter(None, (wider, anywhere))
    qos, shorter = _other_qos(original), _shorter(original)
    for changes in (*qos[:1], *shorter[:2], *_smaller(original)):
        yield original.judge(request.edited(changes))
    yield from on_cards
    for placed in filter(None, (wider, anywhere or next(iter(on_cards), None))):
        for changes in (*qos[:1], *shorter[:1]):
            yield original.judge(placed.request.edited(changes))
    for changes in (*shorter[2:], *qos[1:]):
        yield original.judge(request.edited(changes))


def with_more_time(original: Original, variant: Candidate) -> Candidate | None:
    """Gives half as much time again to a variant that was shortened to fit a gap, which may hold that too."""
    minutes = assured_minutes(variant.verdict)
    longer = _round_minutes(1.5 * minutes)
    if not minutes < longer < assured_minutes(original.verdict):
        return None
    found = original.judge(variant.request.edited({_time_option(original.request): write_time(longer)}))
    return found if found.verdict.outcome == "waits" else None


def in_more_partitions(original: Original, request: Request) -> Candidate | None:
    """Lists all the partitions in which the request would run as well. Slurm takes the one that starts it first."""
    cluster, verdict = original.cluster, original.verdict
    resources = parse_resources(request, cluster.config.release)
    nodes = eligible_nodes(cluster, resources).nodes & nodes_for(cluster, resources)
    own = [*original.resources.partitions] or [verdict.partition]
    others = candidate_partitions(cluster, nodes, nodes, request.tool, resources.minutes)
    names = [*own, *islice((other.name for other in others if other.name not in own), _MOST_PARTITIONS)]
    each = {name: original.judge(request.edited({"partition": name or None})) for name in names}
    serving = [name for name, variant in each.items() if _serves_alike(original, variant)]
    if not serving:
        return None
    if serving == own:  # which may be the default, unnamed
        return original.judge(request) if request != original.request else None
    starting = next((name for name in serving if each[name].verdict.outcome == "starts"), None)
    return each[starting] if starting else original.judge(request.edited({"partition": ",".join(serving)}))


def _serves_alike(original: Original, variant: Candidate) -> bool:
    """Whether it costs nothing that the original does not. A list would hide what one of its partitions costs."""
    before, after = original.verdict, variant.verdict
    return (
        variant.can_run
        and original.allows(variant)
        and original.is_served_by(variant)
        and after.minutes >= before.minutes
        and after.totals.get("gres/gpu", 0) <= before.totals.get("gres/gpu", 0)
        and (before.preemptable or not after.preemptable)
    )


def _off_its_card(original: Original) -> Request:
    """Drops the nodes and features that choose the card. A constraint on anything else, such as the network, stays."""
    features = list(features_in(original.resources.constraint))
    is_of_card = all(map(says_something, features))
    return original.request.edited({"nodelist": None, **({"constraint": None} if is_of_card else {})})


def on_any_card(original: Original) -> Candidate | None:
    """Opens the request to every whole card that will do. Not for several nodes, which could get unlike cards."""
    cluster, request = original.cluster, _off_its_card(original)
    gpu = original.resources.gpu
    if not gpu or gpu.name != "gpu" or original.verdict.totals.get("node", 1) > 1 or "constraint" in request:
        return None
    within = reachable(cluster) | nodes_in(cluster, original.resources.partitions)

    def serves(kind: GpuKind) -> bool:
        return kind.is_whole and original.goal.is_met_by(kind)

    freed = on_any_of(cluster, request, within, serves)
    placed = in_more_partitions(original, freed) if freed else None
    if not placed or len(placed.kinds) < 2 or set(placed.kinds) <= set(original.kinds):
        return None
    # In the partitions that it ends up with, a shorter constraint may do.
    plainer = on_any_of(cluster, placed.request, nodes_in(cluster, placed.resources.partitions), serves)
    return original.judge(plainer) if plainer else placed


def _on_other_cards(original: Original) -> Iterator[Request]:
    cluster, gpu = original.cluster, original.resources.gpu
    if not gpu:
        return
    usable = usable_kinds(cluster, original.resources.partitions)
    others = [
        kind for kind in filter(original.goal.is_met_by, usable) if kind.gres == gpu.name and kind not in original.kinds
    ]
    within = union(kind.nodes for kind in usable)
    for kind in sorted(others, key=lambda kind: (not kind.is_whole, -kind.total))[:_MOST_CARDS]:
        yield restrict_to_gpu(cluster, _off_its_card(original), kind, within, kind.__eq__)


def _other_qos(original: Original) -> list[Changes]:
    """The account's other QOS under which it would run, the highest priority first."""
    cluster, request, known = original.cluster, original.request, original.cluster.accounting.qos or {}
    partition = cluster.partitions.get(original.verdict.partition)
    pairs = usable_account_qos_pairs(cluster, partition, request.get("account")) if partition else []
    names = [qos for account, qos in pairs if account == request.get("account") and qos and qos in known]
    names.sort(key=lambda name: -known[name].priority)
    edits: Iterator[Changes] = ({"qos": name} for name in names[: 2 * _MOST_QOS] if name != original.verdict.qos)
    running = (edit for edit in edits if original.judge(request.edited(edit)).verdict.outcome != "never")
    return list(islice(running, _MOST_QOS))


def _shorter(original: Original) -> list[Changes]:
    minutes = assured_minutes(original.verdict)
    if minutes >= UNLIMITED:
        return []
    lengths = dict.fromkeys(_round_minutes(minutes * share) for share in _SHARES_OF_TIME)
    return [{_time_option(original.request): write_time(length)} for length in lengths if length]


def _time_option(request: Request) -> str:
    """The option that shortens it. A person can use whatever time a gap holds; a batch job should know its limit."""
    return "time-min" if request.tool != "sbatch" or "time-min" in request else "time"


def _round_minutes(minutes: float) -> int:
    step = next((step for step in (360, 60, 15, 5) if minutes >= 4 * step), 1)
    return int(minutes // step * step)


def _smaller(original: Original) -> Iterator[Changes]:
    """Drops what keeps it from a free GPU: a whole node, one node, or more CPUs or RAM than its GPUs' share."""
    request, verdict = original.request, original.verdict
    for name in ("exclusive", "nodelist"):
        if name in request:
            yield {name: None}
    fit = likeliest(verdict)
    if not fit or not fit.allocation.gpus or "exclusive" in request:
        return
    given, share = fit.allocation, share_of(fit.hardware)
    both: Changes = {}
    for shortfall in (
        Shortfall("cpu", given.cpus, share.cpus * given.gpus),
        Shortfall("mem", given.memory, share.memory * given.gpus),
    ):
        if shortfall.asked > shortfall.allowed:
            changes = next(resized(request, original.resources, shortfall, waits=True), {})
            both |= changes
            yield changes
    if len(both) > 1:
        yield both
