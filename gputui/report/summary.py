"""A verdict in one sentence that a newcomer understands."""

from typing import NamedTuple

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait
from gputui.lint.guidance import likeliest
from gputui.model import format
from gputui.model.codes import Code
from gputui.suggest.offers import Fix
from gputui.syntax.hostlist import where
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
    told = Summary(verdict.outcome, heading, format.ended(detail(cluster, verdict)))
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


def sentence(cluster: Cluster | None, verdict: Verdict) -> str:
    return str(of_request(cluster, verdict))


def detail(cluster: Cluster | None, verdict: Verdict) -> str:
    """What follows the heading: what the job is given, or its first three causes."""
    if cluster and verdict.outcome == "starts":
        return "; ".join((_allocation(cluster, verdict), *map(str, verdict.notes)))
    return "; and ".join(str(cause.message) for cause in verdict.causes[:3])


def _allocation(cluster: Cluster, verdict: Verdict) -> str:
    if not likeliest(verdict):
        return ""
    totals, free = verdict.totals, cluster.topology.few_names(union(fit.free_now for fit in verdict.fits))
    resources = filter(totals.get, ("gres/gpu", "gres/shard", "gres/mps", "cpu", "mem"))
    count, nodes = totals["node"], where(free)
    if free.number > count:
        nodes = f"{count} of {nodes}"
    amounts = [format.amount(name, totals[name]) for name in resources]
    if cluster.topology.has_undeclared_gpus and any(kind.nodes & verdict.capable for kind in cluster.topology.kinds):
        amounts.insert(0, "all GPUs")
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
