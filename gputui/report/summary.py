"""A verdict in one sentence that a newcomer understands."""

from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait
from gputui.gpus.kinds import GpuKind
from gputui.gpus.vram import cards_in_words
from gputui.lint.guidance import likeliest
from gputui.model import format
from gputui.model.codes import Code
from gputui.report.node_rows import what_is_left
from gputui.suggest.offers import Fix
from gputui.syntax.hostlist import where
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Outcome, Verdict

_SURE = {"starts": "Starts now", "waits": "Waits", "unknown": "Unknown", "never": "It never starts"}
_DOUBTFUL = _SURE | {"starts": "Probably starts now", "waits": "Probably waits", "never": "It probably never starts"}


class Summary(NamedTuple):
    """A verdict in words. Its `str` is the whole sentence."""

    outcome: Outcome
    heading: str
    detail: str
    wait: Wait | None = None  # of one that waits
    unforeseen: str = ""  # why it has none

    def __str__(self) -> str:
        if not self.wait:
            return f"{self.heading}: {self.detail}"
        opening = "The wait is" if self.wait.is_hard_to_tell else "It starts in"
        return f"{self.heading}: {self.detail} {opening} {self.wait.about}."

    @property
    def forecast(self) -> str:
        return f"{self.wait.about}; {self.wait.explanation}" if self.wait else self.unforeseen


def of_request(cluster: Cluster | None, verdict: Verdict, wait: Wait | None = None) -> Summary:
    doubtful = is_doubtful(cluster, verdict)
    heading = (_DOUBTFUL if doubtful else _SURE)[verdict.outcome]
    if verdict.outcome == "never" and any(cause.refused for cause in verdict.causes):
        heading = "Slurm probably refuses it" if doubtful else "Slurm refuses it"
    told = Summary(verdict.outcome, heading, format.ended(detail(cluster, verdict, wait)))
    return with_forecast(told, cluster, wait) if cluster else told


def with_forecast(told: Summary, cluster: Cluster, wait: Wait | None) -> Summary:
    """The summary with its wait, or with the reason why there is none."""
    if told.outcome != "waits":
        return told
    if "jobs" in cluster.config.private:
        return told._replace(unforeseen="no forecast, since the site hides other people's jobs (PrivateData)")
    if cluster.queue_is_hidden:
        return told._replace(unforeseen="no forecast, since the queue could not be read")
    return told._replace(wait=wait)


def sentence(cluster: Cluster | None, verdict: Verdict, wait: Wait | None = None) -> str:
    """The verdict without its figure. The `wait` only decides which nodes it tells of."""
    return str(of_request(cluster, verdict, wait)._replace(wait=None))


def detail(cluster: Cluster | None, verdict: Verdict, wait: Wait | None = None, *, names_card: bool = True) -> str:
    """What follows the heading: what the job is given, or its first three causes.

    Where the causes tell of other nodes than those that the `wait` rests on, those come first.
    """
    if cluster and verdict.outcome == "starts":
        return "; ".join((_allocation(cluster, verdict, names_card), *map(str, verdict.notes)))
    causes = "; and ".join(str(cause.message) for cause in verdict.causes[:3])
    if cluster and wait and (awaited := wait.nodes & untold_nodes(verdict)):
        return f"{_why_awaited(cluster, verdict, awaited)}; {causes}"
    return causes


def untold_nodes(verdict: Verdict) -> NodeSet:
    """The nodes that the job could wait for, and that its causes pass over while they name others."""
    told = union(cause.nodes for cause in verdict.causes)
    return told and verdict.capable & ~told


def _why_awaited(cluster: Cluster, verdict: Verdict, nodes: NodeSet) -> str:
    told = f"it most likely waits for {where(cluster.topology.few_names(nodes))}"
    allocation = next(fit.allocation for fit in verdict.fits if fit.nodes & nodes)
    left = what_is_left(cluster.topology.first(nodes), allocation)
    return f"{told} ({left})" if left and nodes.bit_count() == 1 else told


def cards_of(cluster: Cluster, verdict: Verdict, widest: int) -> str:
    """The GPUs that the job starts on or waits for, as in "an A100 with 40 GB". It may be empty."""
    count = 1 if cluster.topology.has_undeclared_gpus else verdict.totals.get("gres/gpu", 1)
    return cards_in_words(_possible_kinds(cluster, verdict), count, widest)


def _possible_kinds(cluster: Cluster, verdict: Verdict) -> list[GpuKind]:
    if not verdict.resources:
        return []
    if verdict.outcome != "starts":
        return kinds_on(cluster, verdict.resources, verdict.capable)
    nodes, free = union(fit.free_now for fit in verdict.fits), cluster.occupancy.free_gres
    kinds = kinds_on(cluster, verdict.resources, nodes)
    at_hand = [kind for kind in kinds if free(kind.gres, kind.type).at_least(1) & kind.nodes & nodes]
    return at_hand if at_hand and not verdict.notes else kinds  # one that preempts may take any


def _allocation(cluster: Cluster, verdict: Verdict, names_card: bool) -> str:
    if not likeliest(verdict):
        return ""
    totals, free = verdict.totals, cluster.topology.few_names(union(fit.free_now for fit in verdict.fits))
    resources = filter(totals.get, ("gres/gpu", "gres/shard", "gres/mps", "cpu", "mem"))
    count, nodes = totals["node"], where(free)
    if free.number > count:
        nodes = f"{count} of {nodes}"
    amounts, kinds = [format.amount(name, totals[name]) for name in resources], _possible_kinds(cluster, verdict)
    if cluster.topology.has_undeclared_gpus and kinds:
        amounts.insert(0, "all GPUs")
    if names_card and cards_in_words(kinds) and kinds[0].gres == "gpu":
        labels = list(dict.fromkeys(kind.label for kind in kinds))
        cards = " or ".join(labels) if len(labels) < 3 else cards_in_words(kinds).removeprefix("an ").removeprefix("a ")
        amounts[0] += f" ({cards})"
    return f"{format.listed(amounts)} on {nodes}"


def is_doubtful(cluster: Cluster | None, verdict: Verdict) -> bool:
    """Whether the verdict needs a "probably".

    What is hidden can only stand in a job's way, but a submit plugin or a lucky node can also rescue one.
    """
    if verdict.outcome != "never":
        return bool(verdict.doubts)
    only_limited = all(cause.code == Code.JOB_LIMIT and not cause.refused for cause in verdict.causes)
    by_luck = only_limited and DEPENDS_ON_NODE_CHOICE in verdict.doubts
    if verdict.answer:
        return by_luck and verdict.answer.accepts
    return by_luck or bool(cluster and cluster.config.submit_plugins and verdict.partition)


def of_fix(fix: Fix) -> str:
    return ": ".join(map(str, filter(None, (fix.change, fix.prospect))))
