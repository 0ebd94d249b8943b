"""Single changes that may remove a verdict's causes, each with what it costs the user: keep the GPU above all."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.gpus.catalogue import read_name, says_something
from gputui.gpus.kinds import GpuKind
from gputui.lint.guidance import is_same_card
from gputui.model.codes import Code
from gputui.model.format import nearest
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Changes, as_gpus, gpus_of, on_any_of, on_whole_nodes, restrict_to_gpu, with_gpu
from gputui.suggest.loss import least_loss
from gputui.suggest.original import Original, kinds_named
from gputui.suggest.partitions import (
    allowed_nodes,
    candidate_partitions,
    nodes_for,
    nodes_in,
    usable_kinds,
    with_free,
    with_free_gpus,
)
from gputui.suggest.search import Candidate
from gputui.suggest.shrink import cuts_for
from gputui.syntax.constraint import features_in
from gputui.syntax.options import GPU_OPTIONS
from gputui.verdict.access import account_and_qos_in, usable_account_qos_pairs
from gputui.verdict.eligible import eligible_nodes, gpus_are_undeclared
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Cause

_RESIZE_COST = {"time": 2.0, "mem": 2.0, "cpu": 2.0, "billing": 2.5, "node": 4.0}
_FEWER_GPUS_COST = 4.5
_DROP_COST = {"gres-flags": 1.5, "exclusive": 2, "reservation": 2, "mincpus": 2}
_DROP_COST |= {"nodelist": 3, "exclude": 3, "constraint": 3.5}
_FAULTY_OPTIONS = (Code.INVALID_VALUE, Code.CONFLICTING_OPTIONS, Code.UNKNOWN_GPU)
_IN_THE_WORDS = (*_FAULTY_OPTIONS, Code.UNKNOWN_FEATURE, Code.UNKNOWN_NODE, Code.HELD, Code.NO_ACCOUNT)
_NAMED_WRONGLY = {Code.BAD_ACCOUNT, Code.BAD_QOS}
_BOUND_TO_ACCOUNT_OR_QOS = {
    Code.PARTITION_CLOSED,
    Code.JOB_LIMIT,
    Code.LIMIT_IN_USE,
    Code.TIME_LIMIT,
    Code.PARTITION_LIMIT,
}


class Edit(NamedTuple):
    cost: float
    changes: Changes


def edits_for(original: Original, candidate: Candidate) -> Iterator[Edit]:
    """The edits worth trying on the original, or on a changed form of it that still waits or never starts."""
    verdict = candidate.verdict
    if verdict.outcome not in ("never", "waits"):
        return
    # A fault in the request's own words hides the others, so it goes first.
    misworded = next((cause for cause in verdict.causes if cause.code in _IN_THE_WORDS), None)
    for cause in (misworded,) if misworded else verdict.causes:
        if gres := _gres_meant(candidate, cause):
            yield Edit(0.5, {"gres": gres})
            return
        if gpus_are_undeclared.made(cause.message):
            yield from _whole_nodes(candidate)
            return
        if respell := _RESPELLINGS.get(cause.code):
            yield from respell(candidate, cause)
        yield from _repairs(candidate, cause) if cause.code in _FAULTY_OPTIONS else _removals(candidate, cause)
        yield from _resizings(candidate, cause)
    if not misworded:
        yield from _other_accounts(candidate)
        yield from _other_partitions(original, candidate)
    if _may_change_card(original, candidate, misworded):
        yield from _other_gpus(candidate)
    if candidate.resources.gpu and DEPENDS_ON_NODE_CHOICE in verdict.doubts:
        yield from _single_cards(candidate)


def narrowings(candidate: Candidate) -> Iterator[Edit]:
    """Keeps a request that may land on too small a card to one that is large enough, or to all of those."""
    cluster, request, resources = candidate.cluster, candidate.request, candidate.resources
    within, will_do = nodes_in(cluster, [candidate.verdict.partition]), candidate.goal.is_met_by
    for kind in [*filter(will_do, candidate.kinds)][:3]:
        yield _edit_to(0.5, candidate, restrict_to_gpu(cluster, request, kind, within, will_do))
    is_open = resources.gpu and resources.gpu.name == "gpu" and not (resources.gpu.type or resources.constraint)
    if is_open and (on_any := on_any_of(cluster, request, within, will_do)):
        yield _edit_to(0.6, candidate, on_any)


def _edit_to(cost: float, candidate: Candidate, edited: Request) -> Edit:
    return Edit(cost, edited.changes_from(candidate.request))


# Names that are misspelt


def _gres_meant(candidate: Candidate, cause: Cause) -> str | None:
    if cause.code != Code.UNKNOWN_GPU or candidate.resources.gpu:
        return None
    return as_gpus(candidate.cluster, candidate.request.get("gres") or "")


def _gpu_type(candidate: Candidate, _: Cause) -> Iterator[Edit]:
    cluster, request, gpu = candidate.cluster, candidate.request, candidate.resources.gpu
    if not gpu or not gpu.type:
        return
    if type := nearest(gpu.type, {kind.type for kind in cluster.topology.kinds if kind.type}):
        yield _edit_to(0.5, candidate, with_gpu(request, type=type))
        return
    for kind in kinds_named(cluster, candidate.resources):
        if kind.type and not read_name(gpu.type).size:
            edited = with_gpu(request, type=kind.type)
        else:
            edited = restrict_to_gpu(cluster, request, kind, cluster.topology.everything, partial(is_same_card, kind))
        yield _edit_to(1.0, candidate, edited)
    if not says_something(gpu.type):
        yield _edit_to(1.5, candidate, with_gpu(request, type=None))


def _type_that_a_limit_demands(candidate: Candidate, cause: Cause) -> Iterator[Edit]:
    if (gpu := candidate.resources.gpu) and not gpu.type:
        demanded = {short.resource for short in cause.shortfalls if not short.asked}
        for type in dict.fromkeys(kind.type for kind in candidate.cluster.topology.kinds):
            if f"gres/gpu:{type}".lower() in demanded:
                yield _edit_to(1.0, candidate, with_gpu(candidate.request, type=type))


def _feature(candidate: Candidate, _: Cause) -> Iterator[Edit]:
    known = candidate.cluster.topology.features
    wrong = next(name for name in features_in(candidate.resources.constraint) if name not in known)
    if feature := nearest(wrong, known):
        parts = re.split(r"([&|,*()\[\]])", candidate.request.get("constraint") or "")
        yield Edit(0.5, {"constraint": "".join(feature if part == wrong else part for part in parts)})


def _partition(candidate: Candidate, _: Cause) -> Iterator[Edit]:
    cluster = candidate.cluster
    shown = [name for name in cluster.partitions if name not in cluster.site.hidden_partitions]
    names = [name if name in cluster.partitions else nearest(name, shown) for name in candidate.resources.partitions]
    if any(names):
        yield Edit(0.5, {"partition": ",".join(filter(None, names))})


def _qos(candidate: Candidate, _: Cause) -> Iterator[Edit]:
    for name in (candidate.request.get("qos") or "").split(","):
        if qos := nearest(name, candidate.cluster.accounting.qos or ()):
            yield Edit(0.5, {"qos": qos})


def _account(candidate: Candidate, _: Cause) -> Iterator[Edit]:
    accounts = (association.account for association in candidate.cluster.accounting.mine or ())
    if account := nearest(candidate.request.get("account") or "", accounts):
        yield Edit(0.5, {"account": account})


_RESPELLINGS: dict[Code, Callable[[Candidate, Cause], Iterator[Edit]]] = {
    Code.UNKNOWN_GPU: _gpu_type,
    Code.JOB_LIMIT: _type_that_a_limit_demands,
    Code.UNKNOWN_FEATURE: _feature,
    Code.UNKNOWN_PARTITION: _partition,
    Code.BAD_QOS: _qos,
    Code.BAD_ACCOUNT: _account,
}


# Asking for less


def _repairs(candidate: Candidate, cause: Cause) -> Iterator[Edit]:
    """Drops an option that is invalid or conflicts with another, or adds the one that it needs."""
    request, resources, gpu = candidate.request, candidate.resources, candidate.resources.gpu
    present = [name for name in cause.options if name in request]
    for at, name in enumerate(present):
        yield Edit(2.0 + at / 4, {name: None})
    if cause.code == Code.INVALID_VALUE and present[0] in GPU_OPTIONS:
        yield Edit(1.5, {present[0]: "gpu:1" if present[0] == "gres" else "1"})
    if not gpu:
        return
    if gpu.per_task and not resources.tasks:
        yield Edit(1.0, {"ntasks": str(resources.min_nodes or 1)})
    if gpu.per_socket and not resources.sockets_per_node:
        yield Edit(1.0, {"sockets-per-node": "1"})
    if gpu.option == "gpus" and cause.code == Code.CONFLICTING_OPTIONS and len(present) != 1:
        yield Edit(2.1, {"gpus": None, "gpus-per-node": request.get("gpus")})


def _removals(candidate: Candidate, cause: Cause) -> Iterator[Edit]:
    """Drops an option that narrows the choice of nodes."""
    names, resources = list(cause.options), candidate.resources
    if cause.code == Code.TOO_MANY_CPUS:
        names.append("gres-flags")
    if cause.outcome == "waits" and cause.code != Code.HELD:
        names += ["exclusive", "nodelist"]
    for name in names:
        if name in _DROP_COST and name in candidate.request:
            yield Edit(_DROP_COST[name], {name: None})
    if cause.code == Code.TOO_MANY_GPUS and resources.gpu and resources.gpu.per_job and resources.max_nodes == 1:
        yield Edit(5.5, {"nodes": None})


def _resizings(candidate: Candidate, cause: Cause) -> Iterator[Edit]:
    for shortfall, changes in cuts_for(candidate, cause, most_shortfalls=3):
        if shortfall.resource != "time" and None in changes.values():  # the same amount, in another option
            yield Edit(1.0, changes)
            continue
        base = _RESIZE_COST.get(shortfall.resource) if changes.keys().isdisjoint(GPU_OPTIONS) else None
        depth = min(1, abs(1 - shortfall.allowed / max(1, shortfall.asked)))
        yield Edit((base or _FEWER_GPUS_COST) + depth * 1.5, changes)


# Going elsewhere


def _other_accounts(candidate: Candidate) -> Iterator[Edit]:
    cluster, verdict = candidate.cluster, candidate.verdict
    codes, partition = {cause.code for cause in verdict.causes}, cluster.partitions.get(verdict.partition)
    if partition and codes & (_NAMED_WRONGLY | _BOUND_TO_ACCOUNT_OR_QOS):
        for account, qos in usable_account_qos_pairs(cluster, partition)[:8]:
            # The default account or QOS may be named already; then that stays.
            for changes in ({"account": account}, {"qos": qos}, {"account": account, "qos": qos}):
                edited = candidate.request.edited(changes)
                account_qos = account_and_qos_in(cluster, partition, edited.get("account"), edited.get("qos"))
                if (account_qos.account, account_qos.qos) != (verdict.account, verdict.qos) or codes & _NAMED_WRONGLY:
                    yield Edit(1.2 * len(changes), dict(changes))


def _other_partitions(original: Original, candidate: Candidate) -> Iterator[Edit]:
    """Moves a request once, and again only if it finds no GPU there."""
    cluster, request, resources = candidate.cluster, candidate.request, candidate.resources
    has_moved = request.get("partition") != original.request.get("partition")
    if has_moved and not any(cause.code == Code.NO_GPU_HERE for cause in candidate.verdict.causes):
        return
    allowed, free = allowed_nodes(cluster, resources), with_free_gpus(cluster, resources)
    nodes = allowed & nodes_for(cluster, resources) or (0 if resources.gpu else allowed)
    for at, partition in enumerate(candidate_partitions(cluster, nodes, free, request.tool, resources.minutes)[:6]):
        cost = (3.2 if resources.partitions else 1.0) + at / 20 + (2 if partition.exclusive == "node" else 0)
        yield Edit(cost, {"partition": partition.name or None})


def _whole_nodes(candidate: Candidate) -> Iterator[Edit]:
    """Where Slurm is told of no GPUs: asks for whole nodes with each card instead."""
    cluster, request, goal, own = candidate.cluster, candidate.request, candidate.goal, candidate.resources.partitions
    for kind in usable_kinds(cluster, own):
        partitions = candidate_partitions(cluster, kind.nodes, kind.nodes, request.tool, candidate.resources.minutes)
        partitions.sort(key=lambda partition: partition.name not in own)
        for at, partition in enumerate(partitions[:2]):
            moved = on_whole_nodes(cluster, request.edited({"partition": partition.name}), partition, kind, kind.__eq__)
            cost = 1 + at / 4 + (partition.name not in own) + 3 * (not goal.is_met_by(kind))
            yield _edit_to(cost + least_loss(goal, [kind], goal.shape).other_card, candidate, moved)


def _may_change_card(original: Original, candidate: Candidate, misworded: Cause | None) -> bool:
    """The card changes only once, and a misworded request's only if the fault is in the card's name."""
    if any(candidate.request.get(name) != original.meant.get(name) for name in (*GPU_OPTIONS, "constraint")):
        return False
    if not misworded or misworded.code == Code.UNKNOWN_GPU:
        return True
    return misworded.code == Code.UNKNOWN_FEATURE and bool(original.goal.vram_gb)


def _other_gpus(candidate: Candidate) -> Iterator[Edit]:
    """Moves a request to other cards: the three that lose least, and the three that cost least."""
    cluster, goal, resources, gpu = candidate.cluster, candidate.goal, candidate.resources, candidate.resources.gpu
    if not gpu or not (gpu.type or resources.constraint or resources.nodelist or resources.exclude):
        return  # any card will do already
    here, shape = nodes_in(cluster, resources.partitions), goal.shape._replace(gpus=gpus_of(resources))
    losses = {kind: least_loss(goal, [kind], shape).gpu_memory for kind in _kinds_not_asked_for(candidate, gpu.name)}

    def free(kind: GpuKind) -> NodeSet:
        return with_free(cluster, kind.gres, kind.type, gpu.per_node or 1)

    def cost(kind: GpuKind) -> float:
        is_busy, is_elsewhere = not kind.nodes & free(kind), not kind.nodes & here
        size = kind.identity.least_gb / 1000  # of cards that serve alike, the smallest
        return 3.0 + losses[kind] + size + 2 * is_busy + 2 * (not kind.is_whole) + is_elsewhere

    largest_first = sorted(losses, key=lambda kind: (losses[kind], cost(kind)))
    for kind in dict.fromkeys([*largest_first[:3], *sorted(losses, key=cost)[:3]]):
        moved, within = candidate.request.edited({"constraint": None, "nodelist": None}), here
        if not kind.nodes & here:
            name = candidate_partitions(cluster, kind.nodes, free(kind), moved.tool, resources.minutes)[0].name
            moved, within = moved.edited({"partition": name or None}), cluster.topology.in_partition[name]
        yield _edit_to(cost(kind), candidate, restrict_to_gpu(cluster, moved, kind, within, kind.__eq__))


def _kinds_not_asked_for(candidate: Candidate, gres: str) -> list[GpuKind]:
    cluster, resources = candidate.cluster, candidate.resources
    is_known = all(name in cluster.topology.features for name in features_in(resources.constraint))
    current = kinds_on(cluster, resources, eligible_nodes(cluster, resources).nodes) if is_known else []
    usable = filter(candidate.goal.suits, usable_kinds(cluster, resources.partitions))
    return [kind for kind in usable if kind.gres == gres and kind not in current]


def _single_cards(candidate: Candidate) -> Iterator[Edit]:
    """Names each of its cards, for a request whose fate depends on which node Slurm picks."""
    cluster, resources = candidate.cluster, candidate.resources
    within = cluster.topology.in_partition[candidate.verdict.partition]
    for kind in kinds_on(cluster, resources, within & eligible_nodes(cluster, resources).nodes)[:4]:
        yield _edit_to(1.5, candidate, restrict_to_gpu(cluster, candidate.request, kind, within, kind.__eq__))
