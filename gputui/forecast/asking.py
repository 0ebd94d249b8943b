"""A request that waits → the job that it would be."""

from statistics import median

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.forecast.capacity import gres_amounts
from gputui.forecast.inputs import CPUS, MEMORY, Demand, Job
from gputui.forecast.present import Present
from gputui.model.codes import Code
from gputui.model.findings import old
from gputui.model.units import UNLIMITED
from gputui.syntax.dependency import read_dependency
from gputui.verdict.access import associations_in
from gputui.verdict.limits import Rule
from gputui.verdict.priority import standing
from gputui.verdict.quotas import Amounts, quotas_of
from gputui.verdict.result import Cause, Verdict


def job_of(cluster: Cluster, present: Present, verdict: Verdict) -> Job | None:
    """None where it waits for something that no run plays."""
    me = cluster.user.name if cluster.user else "me"
    everywhere = [cause for cause in verdict.causes if cause.code == Code.HELD]
    dependency = read_dependency("".join(text for cause in everywhere for text in cause.after))
    after = present.awaited(dependency)
    if any(cause.is_open_ended for cause in everywhere) or after is None:
        return None
    chances = [
        chance
        for chance in verdict.chances
        if chance.fits and chance.outcome != "unknown" and not any(cause.is_open_ended for cause in chance.causes)
    ]
    if not chances:
        return None
    demands = tuple(_demand(cluster, present, me, verdict, chance) for chance in chances)
    job = Job("", me, demands, _standing(cluster, present, me, verdict), after=after, after_any_one=dependency.any_one)
    if queued := present.waiting.get(verdict.queued_as):  # a change keeps its place
        job = job._replace(id=queued.id, standing=queued.standing, eligible=min(0, queued.eligible))
    if not_before := [cause.until - cluster.now for cause in verdict.causes if cause.until]:
        job = job._replace(eligible=max(not_before))
    is_blocked = all(chance.outcome == "waits" for chance in chances)
    return job._replace(is_blocked=is_blocked, is_at_own_limit=all(map(_is_own_limit, verdict.causes)))


def _is_own_limit(cause: Cause) -> bool:
    rule = old(cause.message).values.get("rule")
    return isinstance(rule, Rule) and rule.scope == "user"


def _demand(cluster: Cluster, present: Present, me: str, verdict: Verdict, chance: Verdict) -> Demand:
    assert verdict.resources
    partition, minutes = cluster.partitions[chance.partition], verdict.resources.min_minutes or chance.minutes
    return Demand(
        union(fit.nodes for fit in chance.fits),
        chance.totals["node"],
        _per_node(verdict, chance),
        float("inf") if minutes >= UNLIMITED else 60 * minutes,
        cluster.topology.in_partition[partition.name],
        partition.tier,
        chance.merit if present.by_priority else 0,
        verdict.resources.exclusive is not None or partition.exclusive == "node",
        verdict.reservation,
        quotas_of(cluster, me, partition.name, chance.account, chance.qos),
        partition.name,
    )


def _per_node(verdict: Verdict, chance: Verdict) -> Amounts:
    """Where its nodes differ, the least that any of them gives."""
    assert verdict.resources
    count, given = chance.totals["node"], [fit.allocation for fit in chance.fits]
    amounts = {
        CPUS: min(allocation.needs_cpus for allocation in given),
        MEMORY: min(allocation.needs_memory for allocation in given),
        "billing": chance.totals.get("billing", 0) // count,
    }
    for gres in verdict.resources.gres:
        each = (sum(own.number for own in allocation.gres if own.name == gres.name) for allocation in given)
        amounts.update(gres_amounts(gres.name, gres.type, min(each)))
    if count > 1:  # the fits of a job that spreads unevenly show its smallest part
        spread = {name: chance.totals.get(name, 0) // count for name in amounts}
        if all(fit.hardware.cpus >= spread[CPUS] and fit.hardware.memory >= spread[MEMORY] for fit in chance.fits):
            amounts = {name: max(amount, spread[name]) for name, amount in amounts.items()}
    return tuple(amounts.items())


def _standing(cluster: Cluster, present: Present, me: str, verdict: Verdict) -> float:
    """Where the fair share is hidden, this user's other jobs tell it, or else the usual one serves."""
    if not present.by_priority:
        return 0
    known = standing(cluster, associations_in(cluster, verdict.partition).get(verdict.account))
    if known is not None:
        return known
    standings = present.queue.latest_standings()
    return standings.get(me, median(standings.values() or [0]))
