"""The verdict at a site with a submit plugin: on the job as the plugin leaves it."""

import re

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.request import FLAG, Request
from gputui.model.site_answer import SiteAnswer
from gputui.suggest.gpu_choice import Changes, with_type
from gputui.suggest.loss import as_run
from gputui.suggest.offers import options_set
from gputui.suggest.partitions import allowed_nodes, candidate_partitions, nodes_for, with_free_gpus
from gputui.syntax.resources import parse_resources
from gputui.verdict.access import (
    associations_in,
    gpu_account,
    is_only_for_shells,
    likeliest_first,
    partition_bars_qos,
    project_of,
    usable_account_qos_pairs,
)
from gputui.verdict.effective import ceiling
from gputui.verdict.judge import judge, plugin_may_interfere
from gputui.verdict.layout import kinds_on, layout_of
from gputui.verdict.no_fit import memory_takes_too_many_cpus
from gputui.verdict.result import Cause, NodeGroup, Verdict, refusal, uncertainty

# --test-only also says this of some jobs that sbatch takes, as where their nodes are out of service.
_FINDS_NO_NODES = re.compile("node configuration is not available|Required node not available")
_MERELY_BUSY = re.compile("nodes are busy|partition configuration not available now")
_OF_ACCOUNT_OR_QOS = (Code.BAD_ACCOUNT, Code.BAD_QOS, Code.PARTITION_CLOSED, Code.JOB_LIMIT)
_MOST_TRIED = 6


def judge_at_site(cluster: Cluster, request: Request, answer: SiteAnswer | None, partition: str = "") -> Verdict:
    """The verdict in the light of the site's answer; without one, the plugin is a doubt.

    `partition` is where a request that names none is expected to go.
    """
    if not cluster.config.submit_plugins:
        return judge(cluster, request)
    if answer is None:
        return _unasked(cluster, request, partition)
    verdict = _accepted(cluster, request, answer) if answer.accepts else _refused(cluster, request, answer, partition)
    doubts = tuple(doubt for doubt in verdict.doubts if not plugin_may_interfere.made(doubt))
    return verdict._replace(doubts=doubts, answer=verdict.answer or answer)


def at_best(cluster: Cluster, request: Request, partition: str = "") -> Verdict:
    """The verdict if the plugin does what plugins commonly do: choose the partition, and complete the account."""
    if request.get("partition") or partition:
        return _in_project(cluster, request, {} if request.get("partition") else {"partition": partition})
    plain = _in_project(cluster, request, {})
    if plain.outcome != "never":
        return plain
    resources = parse_resources(request, cluster.config.release)
    nodes = allowed_nodes(cluster, resources) & nodes_for(cluster, resources)
    nodes = nodes & union(kind.nodes for kind in cluster.topology.kinds if kind.is_whole) or nodes
    places = candidate_partitions(cluster, nodes, with_free_gpus(cluster, resources), request.tool, resources.minutes)
    is_misplaced = any(cause.code in (Code.NO_GPU_HERE, Code.UNKNOWN_PARTITION) for cause in plain.causes)
    hopeless = [] if is_misplaced else [plain]
    for place in places[:_MOST_TRIED]:
        if (routed := _in_project(cluster, request, {"partition": place.name})).outcome != "never":
            return routed
        hopeless.append(routed)
    return hopeless[0] if hopeless else plain


def ruled_out(verdict: Verdict, *causes: Cause) -> Verdict:
    """Turns a verdict into one that never starts, for these causes."""
    large_enough = tuple(NodeGroup(fit.hardware, fit.nodes, fit.allocation) for fit in verdict.fits)
    barred = verdict.barred or large_enough
    return verdict._replace(outcome="never", causes=causes, fits=(), barred=barred, chances=(), notes=())


def _with(cluster: Cluster, request: Request, changes: Changes) -> Verdict:
    return judge(cluster, request.edited(changes))._replace(rewritten=tuple(changes.items()))


def _in_project(cluster: Cluster, request: Request, changes: Changes) -> Verdict:
    """The verdict with these changes. If Slurm would refuse the account, its project's other half is tried."""
    verdict = _with(cluster, request, changes)
    is_refused = any(cause.refused and "account" in cause.options for cause in verdict.causes)
    return (_in_other_half(cluster, request, verdict) if is_refused else None) or verdict


def _in_other_half(cluster: Cluster, request: Request, verdict: Verdict) -> Verdict | None:
    if verdict.partition not in cluster.partitions:
        return None
    project = project_of(request.get("account") or verdict.account)
    halves = [name for name in associations_in(cluster, verdict.partition) if project_of(name) == project]
    for_gpus, wants_gpu = gpu_account(project, halves), bool(verdict.resources and verdict.resources.gpu)
    halves.sort(key=lambda name: (name == for_gpus) != wants_gpu)
    completed = (_with(cluster, request, dict(verdict.rewritten) | {"account": name}) for name in halves)
    return next((found for found in completed if not _blames(found, "account")), None)


def _blames(verdict: Verdict, option: str) -> bool:
    return verdict.outcome == "never" and any(option in cause.options for cause in verdict.causes)


def _unasked(cluster: Cluster, request: Request, partition: str) -> Verdict:
    hoped = at_best(cluster, request, partition)
    if partition or not hoped.rewritten or hoped.outcome == "never":
        return hoped if partition else judge(cluster, request)
    otherwise = judge(cluster, request).causes[0].message
    return _unknown(hoped, f"{otherwise}; but the site's submit plugin may mend that")


def _unknown(verdict: Verdict, doubt: str) -> Verdict:
    fits = tuple(fit._replace(free_now=0) for fit in verdict.fits)
    return verdict._replace(outcome="unknown", causes=(uncertainty(doubt),), fits=fits)


def _refused(cluster: Cluster, request: Request, answer: SiteAnswer, partition: str) -> Verdict:
    hoped = at_best(cluster, request, partition)
    if _MERELY_BUSY.search(answer.error) or (_FINDS_NO_NODES.search(answer.error) and _is_taken_anyway(cluster, hoped)):
        # Without a partition from the site, one that was only hoped for stays a doubt.
        verdict = hoped if request.get("partition") else _unasked(cluster, request, partition)
        return verdict._replace(answer=answer._replace(accepts=True, error=""))
    message = (
        f'the site says "{answer.words}"' if answer.words else "the site's submit plugin says no, and gives no reason"
    )
    said = refusal(Code.SITE_REFUSES, message)
    if not answer.error:  # the plugin's own refusal
        return ruled_out(hoped, said, *(hoped.causes if hoped.outcome == "never" else ()))
    # Slurm's own refusal, which its tables word better.
    for verdict in (hoped, *(() if partition or answer.said else (judge(cluster, request),))):
        if any(cause.refused for cause in verdict.causes):
            return verdict._replace(causes=(*verdict.causes, said) if answer.said else verdict.causes)
    return ruled_out(hoped, said)


def _is_taken_anyway(cluster: Cluster, verdict: Verdict) -> bool:
    """Whether Slurm takes the job although --test-only finds no nodes for it."""
    if verdict.outcome == "never" or not verdict.resources:
        return not any(cause.refused for cause in verdict.causes)
    resources, nodes = verdict.resources, verdict.totals.get("node", 1)
    in_service = verdict.capable & ~cluster.occupancy.in_state("out", "reserved")
    return (
        in_service.bit_count() < nodes
        or any(cause.code in (Code.RESERVED, Code.NODES_OUT, Code.LIMIT_IN_USE) for cause in verdict.causes)
        or 0 < len(resources.nodelist) < nodes
        or bool(resources.memory and resources.memory.per == "cpu" and not verdict.totals.get("mem"))
    )


def _accepted(cluster: Cluster, request: Request, answer: SiteAnswer) -> Verdict:
    """The verdict on a request that the site takes, with the changes that its answer shows the plugin to make."""
    is_routed = _is_routed(cluster, request, answer)
    verdict = _in_project(cluster, request, {"partition": answer.partition} if is_routed else {})
    for rewrite in (_other_account_or_qos, _card_by_alias, _other_card, _other_cpus):
        if more := rewrite(cluster, as_run(request, verdict), verdict, answer):
            verdict = _with(cluster, request, dict(verdict.rewritten) | more)
    if cause := _refusal_that_was_mended(request, verdict):
        return _unknown(verdict, f"the site takes it although {cause.message}, so it changes more than it shows")
    hidden_account = _under_hidden_account(cluster, request, verdict, is_routed)
    return hidden_account or _allowing_for_hidden_qos(cluster, request, verdict, is_routed)


def _is_routed(cluster: Cluster, request: Request, answer: SiteAnswer) -> bool:
    """Whether the plugin chose the partition in its answer."""
    named, placed = request.get("partition") or "", cluster.partitions.get(answer.partition)
    return placed is not None and answer.partition not in named.split(",") and bool(named or not placed.is_default)


def _refusal_that_was_mended(request: Request, verdict: Verdict) -> Cause | None:
    """A reason for which Slurm would have refused the job, had the plugin changed no more than is known."""
    # --test-only overlooks some limits, and does not raise the CPUs for MaxMemPerCPU.
    overlooked = (Code.JOB_LIMIT, Code.PARTITION_LIMIT, *(() if "time" in request else (Code.TIME_LIMIT,)))
    cause = next((cause for cause in verdict.causes if cause.refused and cause.code not in overlooked), None)
    return cause if cause and not memory_takes_too_many_cpus.made(cause.message) else None


def _under_hidden_account(cluster: Cluster, request: Request, verdict: Verdict, is_routed: bool) -> Verdict | None:
    """A doubtful verdict, if the job would run in its project's other half. --test-only hides the account."""
    is_for_cpus = verdict.account.endswith("cpu") and verdict.resources and verdict.resources.gpu
    if verdict.outcome == "never" and (is_for_cpus or (is_routed and _blames(verdict, "account"))):
        other = _in_other_half(cluster, request, verdict)
        if other and other.outcome != "never":
            return _unknown(other, _choice_unseen(verdict, "account", other.account))
    return None


def _choice_unseen(verdict: Verdict, option: str, value: str) -> str:
    way_out = f"{options_set({option: value})} would do"
    return f"{verdict.causes[0].message}; but the site may choose another, which it does not show. {way_out}"


def _under_others(cluster: Cluster, request: Request, verdict: Verdict, account: str | None) -> list[Verdict]:
    """The verdicts under each QOS that the plugin could have chosen, the likeliest first."""
    partition = cluster.partitions.get(verdict.partition)
    if not partition:
        return []
    pairs = likeliest_first(cluster, request, partition, usable_account_qos_pairs(cluster, partition, account))
    usable = (pair for pair in pairs if not is_only_for_shells(request.tool, pair.qos or ""))
    others = [pair for pair in usable if pair.qos != request.get("qos") or pair.account != account][:_MOST_TRIED]
    return [judge(cluster, request.edited(pair._asdict())) for pair in others]


def _other_account_or_qos(cluster: Cluster, request: Request, verdict: Verdict, _: SiteAnswer) -> Changes:
    """The account and QOS that the plugin must have chosen, where Slurm would refuse the job under its own."""
    if not any(cause.refused and cause.code in _OF_ACCOUNT_OR_QOS for cause in verdict.causes):
        return {}
    account = None if _blames(verdict, "account") else request.get("account") or verdict.account
    others = _under_others(cluster, request, verdict, account)
    chosen = next((other for other in others if other.outcome != "never"), None)
    return {"account": chosen.account or None, "qos": chosen.qos or None} if chosen else {}


def _card_by_alias(cluster: Cluster, request: Request, verdict: Verdict, answer: SiteAnswer) -> Changes:
    """The type of the answer's nodes, where the request has a type or a feature that only the plugin knows."""
    codes, gpu = {cause.code for cause in verdict.causes}, verdict.resources and verdict.resources.gpu
    nodes = cluster.topology.named(answer.nodes)
    types = {kind.type for kind in cluster.topology.kinds if gpu and kind.gres == gpu.name and kind.nodes & nodes}
    if len(types) != 1 or codes.isdisjoint((Code.UNKNOWN_GPU, Code.UNKNOWN_FEATURE)):
        return {}
    known = with_type(request, types.pop()).edited({"constraint": None} if Code.UNKNOWN_FEATURE in codes else {})
    return known.changes_from(request)


def _other_card(cluster: Cluster, request: Request, verdict: Verdict, answer: SiteAnswer) -> Changes:
    """The type that the plugin gave a request for any GPU: it says so, or free cards of others were passed over."""
    resources, nodes = verdict.resources, cluster.topology.named(answer.nodes)
    if not resources or not resources.gpu or resources.gpu.type:
        return {}
    types = {kind.type for kind in kinds_on(cluster, resources, nodes)}
    if len(types) != 1 or not (type := types.pop()):
        return {}
    others = {kind.type for kind in kinds_on(cluster, resources, verdict.capable)} - {type}
    said = set(re.findall(r"[\w.+-]*\w", answer.said.lower()))
    is_told = type.lower() in said and not any((other or "").lower() in said for other in others)
    free = union(fit.free_now for fit in verdict.fits) & ~cluster.topology.having(resources.gpu.name, type)
    is_passed_over = free and answer.asked_at >= cluster.now and not nodes & with_free_gpus(cluster, resources)
    return with_type(request, type).changes_from(request) if others and (is_told or is_passed_over) else {}


def _other_cpus(cluster: Cluster, request: Request, verdict: Verdict, answer: SiteAnswer) -> Changes:
    """The CPUs or the whole node that the plugin gave, where the answer counts others than Slurm would."""
    resources, nodes = verdict.resources, cluster.topology.named(answer.nodes)
    fits = [fit for fit in verdict.fits if fit.nodes & nodes]
    if not resources or not fits or not answer.cpus:
        return {}
    each, count = fits[0].allocation, len(answer.nodes)
    # --test-only counts what was asked for, or whole cores, and overlooks the CPUs that MaxMemPerCPU adds.
    least, most = min(each.asked_cpus, each.cpus) * count, max(each.cpus * count, verdict.totals.get("cpu", 0))
    is_as_written = answer.cpus == resources.cpus_per_gpu * each.gpus * count
    if is_as_written or least <= answer.cpus <= most or (answer.cpus < least and not request.get("cpus-per-task")):
        return {}
    is_whole = answer.cpus == sum(node.hardware.cpus for node in cluster.topology.each(nodes))
    if is_whole and each.gpus < fits[0].hardware.count("gpu"):
        return {"exclusive": FLAG}
    return {"cpus-per-task": str(ceiling(answer.cpus, layout_of(resources, verdict).tasks)), "cpus-per-gpu": None}


def _allowing_for_hidden_qos(cluster: Cluster, request: Request, verdict: Verdict, is_routed: bool) -> Verdict:
    """Doubts a verdict that rests on the QOS, which --test-only hides and a plugin that routes often chooses."""
    is_barred = any(partition_bars_qos.made(cause.message) for cause in verdict.causes)
    is_open = "qos" not in request
    if not ((is_routed and is_barred) or (is_open and (is_routed or is_barred))):
        return verdict
    others = _under_others(cluster, as_run(request, verdict), verdict, verdict.account)
    if verdict.outcome == "never":
        if able := next((other for other in others if other.outcome != "never"), None):
            doubt = _choice_unseen(verdict, "qos", able.qos)
            return _unknown(able._replace(rewritten=(*verdict.rewritten, ("qos", able.qos))), doubt)
        return verdict
    long_enough = [
        other
        for other in others
        if other.qos != verdict.qos and not any("time" in cause.options for cause in other.causes)
    ]
    if long_enough and all(other.outcome_rank > verdict.outcome_rank for other in long_enough):
        qos, limit = long_enough[0].qos, long_enough[0].causes[0].message
        doubt = f"the site may choose the QOS {qos}, which it does not show; {limit}"
        return verdict._replace(doubts=(*verdict.doubts, doubt))
    return verdict
