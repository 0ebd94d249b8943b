"""Single changes that may remove a verdict's causes, each with what it costs the user: keep the GPU above all."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.gpus.names import read_name, says_something
from gputui.lint.guidance import is_same_card
from gputui.model.codes import Code
from gputui.model.format import nearest
from gputui.model.request import Request
from gputui.suggest.gpu_choice import on_any_of, restrict_to_gpu, with_gpu
from gputui.suggest.needs import Needs, as_gpus, kinds_named
from gputui.suggest.partitions import (
    allowed_nodes,
    candidate_partitions,
    nodes_in,
    usable_kinds,
    with_free,
    with_free_gpus,
)
from gputui.suggest.resize import Changes, resized
from gputui.suggest.whole_nodes import on_whole_nodes
from gputui.syntax.constraint import features_in
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.access import account_and_qos_in, usable_account_qos_pairs
from gputui.verdict.eligible import eligible_nodes, gpus_are_undeclared
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Cause, Verdict


class Edit(NamedTuple):
    cost: float
    changes: Changes


_RESIZE_COST = {"time": 2.0, "mem": 2.0, "cpu": 2.0, "billing": 2.5, "node": 4.0}  # fewer GPUs: 4.5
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


def edits_for(cluster: Cluster, request: Request, verdict: Verdict, original: Request, needs: Needs) -> Iterator[Edit]:
    if verdict.outcome not in ("never", "waits"):
        return
    resources = parse_resources(request, cluster.config.release)
    # A fault in the request's own words hides the others, so it goes first.
    misworded = next((cause for cause in verdict.causes if cause.code in _IN_THE_WORDS), None)
    causes = (misworded,) if misworded else verdict.causes
    for cause in causes:
        if (
            cause.code == Code.UNKNOWN_GPU
            and not resources.gpu
            and (gres := as_gpus(cluster, request.get("gres") or ""))
        ):
            yield Edit(0.5, {"gres": gres})
            return
        if gpus_are_undeclared.made(cause.message):
            yield from _whole_nodes(cluster, request, resources, needs)
            return
        yield from _spellings(cluster, request, resources, cause)
        yield from _removals(request, resources, cause)
        yield from _resizings(request, resources, cause)
    if not misworded:
        yield from _other_accounts(cluster, request, verdict)
        has_moved = request.get("partition") != original.get("partition")
        if not has_moved or any(cause.code == Code.NO_GPU_HERE for cause in verdict.causes):
            yield from _other_partitions(cluster, request, resources)
    meant = original.edited({"gres": as_gpus(cluster, original.get("gres") or "") or original.get("gres")})
    same_gpu = all(request.get(name) == meant.get(name) for name in (*GPU_OPTIONS, "constraint"))
    names_unknown_card = misworded and misworded.code == Code.UNKNOWN_FEATURE and needs.vram_gb
    if same_gpu and (not misworded or misworded.code == Code.UNKNOWN_GPU or names_unknown_card):
        yield from _other_gpus(cluster, request, resources, needs)
    if resources.gpu and DEPENDS_ON_NODE_CHOICE in verdict.doubts:
        within = cluster.topology.in_partition[verdict.partition]
        for kind in kinds_on(cluster, resources, within & eligible_nodes(cluster, resources).nodes)[:4]:
            yield Edit(1.5, restrict_to_gpu(cluster, request, kind, within, kind.__eq__).changes_from(request))


def narrowings(cluster: Cluster, request: Request, verdict: Verdict, needs: Needs) -> Iterator[Edit]:
    """For a request that may land on too small a card: each of its cards that is large enough, or all of them."""
    resources, within = parse_resources(request, cluster.config.release), nodes_in(cluster, [verdict.partition])
    for kind in [*filter(needs.is_met_by, kinds_on(cluster, resources, verdict.capable))][:3]:
        yield Edit(0.5, restrict_to_gpu(cluster, request, kind, within, needs.is_met_by).changes_from(request))
    is_open = resources.gpu and resources.gpu.name == "gpu" and not (resources.gpu.type or resources.constraint)
    if is_open and (on_any := on_any_of(cluster, request, within, needs.is_met_by)):
        yield Edit(0.6, on_any.changes_from(request))


def _spellings(cluster: Cluster, request: Request, resources: Resources, cause: Cause) -> Iterator[Edit]:
    topology = cluster.topology
    if cause.code == Code.UNKNOWN_GPU and resources.gpu and resources.gpu.type:
        if type := nearest(resources.gpu.type, {kind.type for kind in topology.kinds if kind.type}):
            yield Edit(0.5, with_gpu(request, type=type).changes_from(request))
            return
        for kind in kinds_named(cluster, resources):
            if kind.type and not read_name(resources.gpu.type).size:
                edited = with_gpu(request, type=kind.type)
            else:
                edited = restrict_to_gpu(cluster, request, kind, topology.everything, partial(is_same_card, kind))
            yield Edit(1.0, edited.changes_from(request))
        if not says_something(resources.gpu.type):
            yield Edit(1.5, with_gpu(request, type=None).changes_from(request))
    elif cause.code == Code.JOB_LIMIT and resources.gpu and not resources.gpu.type:
        demanded = {short.resource for short in cause.shortfalls if not short.asked}
        for named in {kind.type for kind in topology.kinds if f"gres/gpu:{kind.type}".lower() in demanded}:
            yield Edit(1.0, with_gpu(request, type=named).changes_from(request))
    elif cause.code == Code.UNKNOWN_FEATURE:
        wrong = next(name for name in features_in(resources.constraint) if name not in topology.features)
        if feature := nearest(wrong, topology.features):
            parts = re.split(r"([&|,*()\[\]])", request.get("constraint") or "")
            yield Edit(0.5, {"constraint": "".join(feature if part == wrong else part for part in parts)})
    elif cause.code == Code.UNKNOWN_PARTITION and resources.partitions:
        shown = [name for name in cluster.partitions if name not in cluster.site.hidden_partitions]
        names = [name if name in cluster.partitions else nearest(name, shown) for name in resources.partitions]
        if any(names):
            yield Edit(0.5, {"partition": ",".join(filter(None, names))})
    elif cause.code == Code.BAD_QOS:
        for name in (request.get("qos") or "").split(","):
            if qos := nearest(name, cluster.accounting.qos or ()):
                yield Edit(0.5, {"qos": qos})
    elif cause.code == Code.BAD_ACCOUNT:
        accounts = (association.account for association in cluster.accounting.mine or ())
        if account := nearest(request.get("account") or "", accounts):
            yield Edit(0.5, {"account": account})


def _whole_nodes(cluster: Cluster, request: Request, resources: Resources, needs: Needs) -> Iterator[Edit]:
    for kind in usable_kinds(cluster, resources.partitions):
        partitions = candidate_partitions(cluster, kind.nodes, kind.nodes, request.tool, resources.minutes)
        for at, partition in enumerate(
            sorted(partitions, key=lambda found: found.name not in resources.partitions)[:2]
        ):
            moved = on_whole_nodes(cluster, request.edited({"partition": partition.name}), partition, kind, kind.__eq__)
            cost = 1 + at / 4 + (partition.name not in resources.partitions) + 3 * (not needs.is_met_by(kind))
            yield Edit(cost + (kind not in (needs.named_kinds or [kind])), moved.changes_from(request))


def _resizings(request: Request, resources: Resources, cause: Cause) -> Iterator[Edit]:
    for shortfall in cause.shortfalls[:3]:
        for changes in resized(request, resources, shortfall, waits=cause.outcome == "waits"):
            loss = abs(1 - shortfall.allowed / max(1, shortfall.asked))
            base = 4.5 if changes.keys() & set(GPU_OPTIONS) else _RESIZE_COST.get(shortfall.resource, 4.5)
            respelt = shortfall.resource != "time" and None in changes.values()
            yield Edit(1.0 if respelt else base + min(1, loss) * 1.5, changes)


def _removals(request: Request, resources: Resources, cause: Cause) -> Iterator[Edit]:
    gpu, present = resources.gpu, [name for name in cause.options if name in request]
    if cause.code in _FAULTY_OPTIONS:
        for at, name in enumerate(present):
            yield Edit(2.0 + at / 4, {name: None})
        if cause.code == Code.INVALID_VALUE and present[0] in GPU_OPTIONS:
            yield Edit(1.5, {present[0]: "gpu:1" if present[0] == "gres" else "1"})
        if gpu and gpu.per_task and not resources.tasks:
            yield Edit(1.0, {"ntasks": str(resources.min_nodes or 1)})
        if gpu and gpu.per_socket and not resources.sockets_per_node:
            yield Edit(1.0, {"sockets-per-node": "1"})
        if gpu and gpu.option == "gpus" and cause.code == Code.CONFLICTING_OPTIONS and len(present) != 1:
            yield Edit(2.1, {"gpus": None, "gpus-per-node": request.get("gpus")})
        return
    if cause.code == Code.TOO_MANY_CPUS:
        present.append("gres-flags")
    if cause.outcome == "waits" and cause.code != Code.HELD:
        present += ["exclusive", "nodelist"]
    for name in present:
        if name in _DROP_COST and name in request:
            yield Edit(_DROP_COST[name], {name: None})
    if cause.code == Code.TOO_MANY_GPUS and gpu and gpu.per_job and resources.max_nodes == 1:
        yield Edit(5.5, {"nodes": None})


def _other_accounts(cluster: Cluster, request: Request, verdict: Verdict) -> Iterator[Edit]:
    codes = {cause.code for cause in verdict.causes}
    partition = cluster.partitions.get(verdict.partition)
    if partition and codes & (_NAMED_WRONGLY | _BOUND_TO_ACCOUNT_OR_QOS):
        for account, qos in usable_account_qos_pairs(cluster, partition)[:8]:
            # The default account or QOS may be named already; then that stays.
            for changes in ({"account": account}, {"qos": qos}, {"account": account, "qos": qos}):
                edited = request.edited(changes)
                account_qos = account_and_qos_in(cluster, partition, edited.get("account"), edited.get("qos"))
                if (account_qos.account, account_qos.qos) != (verdict.account, verdict.qos) or codes & _NAMED_WRONGLY:
                    yield Edit(1.2 * len(changes), dict(changes))


def _other_partitions(cluster: Cluster, request: Request, resources: Resources) -> Iterator[Edit]:
    nodes, free = allowed_nodes(cluster, resources), with_free_gpus(cluster, resources)
    if gpu := resources.gpu:
        nodes &= cluster.topology.having(gpu.name, gpu.type)
    else:  # a job without GPUs belongs on nodes without them
        nodes = nodes & ~cluster.topology.having("gpu") or nodes
    for at, partition in enumerate(candidate_partitions(cluster, nodes, free, request.tool, resources.minutes)[:6]):
        cost = (3.2 if resources.partitions else 1.0) + at / 20 + (2 if partition.exclusive == "node" else 0)
        yield Edit(cost, {"partition": partition.name or None})


def _other_gpus(cluster: Cluster, request: Request, resources: Resources, needs: Needs) -> Iterator[Edit]:
    gpu = resources.gpu
    if not gpu or not (gpu.type or resources.constraint or resources.nodelist or resources.exclude):
        return  # any card will do already
    current = kinds_on(cluster, resources, eligible_nodes(cluster, resources).nodes)
    if any(name not in cluster.topology.features for name in features_in(resources.constraint)):
        current = []
    here, count = nodes_in(cluster, resources.partitions), gpu.per_node or 1
    usable = usable_kinds(cluster, resources.partitions)
    others = [kind for kind in filter(needs.suits, usable) if kind.gres == gpu.name and kind not in current]

    def cost(kind: GpuKind) -> float:
        loss = needs.loss(resources, [kind])
        busy = 0 if kind.nodes & with_free(cluster, kind.gres, kind.type, count) else 2
        sliced, elsewhere = 0 if kind.is_whole else 2, 0 if kind.nodes & here else 1
        return 3.0 + loss + kind.identity.least_gb / 1000 + busy + sliced + elsewhere

    largest_first = sorted(others, key=lambda kind: (needs.loss(resources, [kind]), cost(kind)))
    for kind in dict.fromkeys([*largest_first[:3], *sorted(others, key=cost)[:3]]):
        moved, within = request.edited({"constraint": None, "nodelist": None}), here
        if not kind.nodes & here:
            free = with_free(cluster, kind.gres, kind.type, count)
            name = candidate_partitions(cluster, kind.nodes, free, request.tool, resources.minutes)[0].name
            moved, within = moved.edited({"partition": name or None}), cluster.topology.in_partition[name]
        yield Edit(cost(kind), restrict_to_gpu(cluster, moved, kind, within, kind.__eq__).changes_from(request))
