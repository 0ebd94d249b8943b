"""Whether a job breaks one of its limits, alone or together with others."""

from functools import cached_property
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, lowest
from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.findings import Said
from gputui.model.units import UNLIMITED
from gputui.verdict.access import AccountAndQos, enforces
from gputui.verdict.effective import EffectiveRequest, too_long
from gputui.verdict.limits import Limit, Rule
from gputui.verdict.result import Cause, NodeGroup, Shortfall, nodes_of, refusal
from gputui.verdict.shortfall import options_behind
from gputui.verdict.totals import submitted_totals, totals_of

_OF_TIME = ("wall", "minutes", "budget")


class Demand(NamedTuple):
    totals: dict[str, int]
    minutes: int
    nodes: NodeSet
    submissions: int
    safe: bool  # a job must be able to finish within the budget


class Counted(NamedTuple):
    totals: dict[str, int]
    minutes: int
    breaches: list[Cause]


class LimitCheck:
    def __init__(self, cluster: Cluster, effective: EffectiveRequest, account_qos: AccountAndQos, limits: list[Limit]):
        self.cluster, self.effective, self.account_qos, self.binding = cluster, effective, account_qos, limits
        self.deny_on_limit = any("denyonlimit" in qos.flags for qos in account_qos.binding)
        self.submissions = effective.resources.array.tasks

    @cached_property
    def submitted(self) -> dict[str, int]:
        return submitted_totals(self.cluster, self.effective)

    def counted_on(self, groups: list[NodeGroup]) -> Counted:
        cluster, resources, partition = self.cluster, self.effective.resources, self.effective.partition
        totals = totals_of(cluster, self.effective, groups)
        set_minutes = resources.minutes or partition.default_minutes or self._default_minutes(totals)
        minutes = set_minutes or partition.max_minutes
        demand = Demand(totals, minutes, nodes_of(groups), self.submissions, enforces(cluster, "safe"))
        causes = [cause for limit in self.binding if (cause := self._breach_or_denial(limit, demand))]
        if not (set_minutes or resources.min_minutes):
            causes += _needing_a_time(self.binding, demand)
        return Counted(totals, minutes, [*causes, *too_long(cluster, resources, minutes, partition, self.account_qos)])

    def rules_out(self, group: NodeGroup) -> bool:
        """Whether a limit forbids what the job would be given on one such node."""
        breaches = self.counted_on([group._replace(nodes=lowest(group.nodes))]).breaches if self.binding else []
        return any(cause.outcome == "never" for cause in breaches)

    def denials(self, first: "LimitCheck") -> list[Cause]:
        """At submission every partition of a list is held against the job, as the first of them counts it."""
        if not self.deny_on_limit:
            return []
        minutes = self.effective.resources.minutes or first.effective.partition.default_minutes or 0
        demand = Demand(first.submitted, minutes, 0, self.submissions, safe=True)
        breaches = (_breach(limit, demand) for limit in self.binding)
        return [cause._replace(refused=True) for cause in breaches if cause and cause.outcome == "never"]

    def _breach_or_denial(self, limit: Limit, placed: Demand) -> Cause | None:
        """With DenyOnLimit, the job as it is submitted must keep the limit too."""
        cause = _breach(limit, placed)
        denial = _breach(limit, placed._replace(totals=self.submitted, safe=True)) if self.deny_on_limit else None
        if not denial or denial.outcome != "never":
            return cause
        if cause and cause.outcome == "never":
            return cause._replace(refused=True)
        return denial._replace(message=Said("limit-at-submission", breach=denial.message), refused=True)

    def _default_minutes(self, totals: dict[str, int]) -> int | None:
        """A job without a time limit gets the longest that its limits allow, even if that is over the partition's."""
        longest = UNLIMITED
        for rule in (limit.rule for limit in self.binding):
            if rule.measure == "wall" or (rule.measure == "budget" and not rule.resource):
                longest = min(longest, rule.value)
            elif self.deny_on_limit and rule.measure in ("minutes", "budget") and totals.get(rule.resource):
                longest = min(longest, rule.value // totals[rule.resource])
        return longest if longest < UNLIMITED else None


def _needing_a_time(limits: list[Limit], demand: Demand) -> list[Cause]:
    """Against a limit on CPU- or GPU-minutes, a job that got no time limit from anywhere counts as endless."""
    for rule in (limit.rule for limit in limits):
        amount = demand.totals.get(rule.resource)
        if amount and (rule.measure == "minutes" or (rule.measure == "budget" and demand.safe)):
            shortfall = Shortfall("time", UNLIMITED, min(demand.minutes, rule.value // amount))
            return [Cause("never", Code.JOB_LIMIT, Said("limit-needs-time", rule=rule), ("time",), (shortfall,))]
    return []


def _breach(limit: Limit, demand: Demand) -> Cause | None:
    rule, used = limit.rule, limit.used
    amount = demand.totals.get(rule.resource, 0)
    budget_minutes = demand.minutes if demand.safe else 0
    need = {
        "per node": amount // max(1, demand.totals.get("node", 1)),
        "wall": demand.minutes,
        "minutes": amount * demand.minutes,
        "budget": (amount if rule.resource else 1) * budget_minutes,
        "jobs": 1,
        "submitted": demand.submissions,
    }.get(rule.measure, amount)
    adds = need - (demand.nodes & limit.nodes).bit_count() if rule.measure == "amount" else need
    if rule.measure == "minimum":
        if need >= rule.value:
            return None
        fact, shortfall = Said("limit-minimum", rule=rule, need=need), Shortfall(rule.resource, need, rule.value)
        return Cause("never", Code.JOB_LIMIT, fact, options_behind(rule.resource), (shortfall,))
    spent = rule.measure == "budget" and used >= rule.value
    if (not spent and adds + used <= rule.value) or (rule.resource and not amount):
        return None

    alone = need > rule.value
    shortfalls = _shortfalls(rule, demand, need, max(0, rule.value if alone else rule.value - used))
    if alone and 0 < used < rule.value:  # what would also start now
        shortfalls += _shortfalls(rule, demand, need, rule.value - used)
    if rule.measure == "submitted":
        fact = Said("limit-on-queue", rule=rule, used=used, need=need)
        return refusal(Code.JOB_LIMIT, fact, "array", "qos", shortfalls=shortfalls)
    options = ("time", *options_behind(rule.resource)) if rule.measure in _OF_TIME else options_behind(rule.resource)
    if alone:
        return Cause("never", Code.JOB_LIMIT, Said("limit-exceeded", rule=rule, need=need), options, shortfalls)
    if rule.measure == "budget":
        return Cause(
            "waits",
            Code.LIMIT_IN_USE,
            Said("limit-spent", rule=rule, used=used),
            options,
            shortfalls,
            is_open_ended=True,
        )
    fact = Said("limit-held", rule=rule, used=used, need=adds, mine=limit.mine)
    return Cause("waits", Code.LIMIT_IN_USE, fact, options, shortfalls)


def _shortfalls(rule: Rule, demand: Demand, need: int, room: int) -> tuple[Shortfall, ...]:
    if rule.measure not in _OF_TIME:
        return (Shortfall(rule.resource or rule.measure, need, room),)
    amount = demand.totals.get(rule.resource, 1)
    shorter = Shortfall("time", demand.minutes, room // max(1, amount))
    smaller = Shortfall(rule.resource, amount, room // max(1, demand.minutes))
    return (shorter, smaller) if rule.resource else (shorter,)
