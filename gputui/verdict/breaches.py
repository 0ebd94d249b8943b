"""Whether a job breaks one of its limits, alone or together with others."""

from functools import cached_property
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, lowest
from gputui.cluster.state import Cluster
from gputui.model.base import UNLIMITED
from gputui.model.codes import Code
from gputui.model.findings import Fact, Message, fact
from gputui.verdict.access import AccountAndQos, enforces
from gputui.verdict.allocation import submitted_totals, totals_of
from gputui.verdict.effective import EffectiveRequest, too_long
from gputui.verdict.limits import Limit, Rule, allows, in_its_unit, owner_of
from gputui.verdict.result import Cause, NodeGroup, Shortfall, nodes_of, options_behind, refusal

_OF_TIME = ("wall", "minutes", "budget")


class _Charge(NamedTuple):
    """What a job would count against its limits."""

    totals: dict[str, int]
    minutes: int
    nodes: NodeSet
    submissions: int
    safe: bool  # a job must be able to finish within the budget
    factor: float = 1  # by which a budget counts each of its minutes


class Counted(NamedTuple):
    """What the limits count of a job on some nodes, and those that it breaks."""

    totals: dict[str, int]
    minutes: int
    breaches: list[Cause]


class LimitCheck:
    """Holds one request, in one partition, against the limits that bind it."""

    def __init__(self, cluster: Cluster, effective: EffectiveRequest, account_qos: AccountAndQos, limits: list[Limit]):
        self.cluster, self.effective, self.account_qos, self.binding = cluster, effective, account_qos, limits
        self.deny_on_limit = any("denyonlimit" in qos.flags for qos in account_qos.binding)
        self.submissions = effective.resources.array.tasks

    @cached_property
    def submitted(self) -> dict[str, int]:
        return submitted_totals(self.cluster, self.effective)

    @cached_property
    def _factor(self) -> float:
        """At a job's start, its QOS's UsageFactor counts only with UsageFactorSafe, and never in the job's favour."""
        own = (qos for qos in self.account_qos.binding if qos.name == self.account_qos.qos)
        return max([1, *(qos.usage_factor for qos in own if "usagefactorsafe" in qos.flags)])

    def counted_on(self, groups: list[NodeGroup]) -> Counted:
        cluster, resources, partition = self.cluster, self.effective.resources, self.effective.partition
        totals = totals_of(cluster, self.effective, groups)
        set_minutes = resources.minutes or partition.default_minutes or self._default_minutes(totals)
        minutes = set_minutes or partition.max_minutes
        charge = _Charge(totals, minutes, nodes_of(groups), self.submissions, enforces(cluster, "safe"), self._factor)
        causes = [cause for limit in self.binding if (cause := self._breach_or_denial(limit, charge))]
        if not (set_minutes or resources.min_minutes):
            causes += _needing_a_time(self.binding, charge)
        return Counted(totals, minutes, [*causes, *too_long(cluster, resources, minutes, partition, self.account_qos)])

    def rules_out(self, group: NodeGroup) -> bool:
        """Whether a limit forbids what the job would be given on one such node."""
        breaches = self.counted_on([group._replace(nodes=lowest(group.nodes))]).breaches if self.binding else []
        return any(cause.outcome == "never" for cause in breaches)

    def denials(self, first: "LimitCheck") -> list[Cause]:
        """The refusals under DenyOnLimit, which holds each listed partition against the job as `first` counts it."""
        if not self.deny_on_limit:
            return []
        minutes = self.effective.resources.minutes or first.effective.partition.default_minutes or 0
        charge = _Charge(first.submitted, minutes, 0, self.submissions, safe=True)
        breaches = (_breach(limit, charge) for limit in self.binding)
        return [cause._replace(refused=True) for cause in breaches if cause and cause.outcome == "never"]

    def _breach_or_denial(self, limit: Limit, placed: _Charge) -> Cause | None:
        """How the job breaks a limit, if it does. With DenyOnLimit, the job as submitted must keep it too."""
        cause = _breach(limit, placed)
        denial = _breach(limit, placed._replace(totals=self.submitted, safe=True)) if self.deny_on_limit else None
        if not denial or denial.outcome != "never":
            return cause
        if cause and cause.outcome == "never":
            return cause._replace(refused=True)
        return denial._replace(message=_at_submission(denial.message), refused=True)

    def _default_minutes(self, totals: dict[str, int]) -> int | None:
        """The time of a job that names none: the longest that its limits allow, even if over the partition's."""
        longest = UNLIMITED
        for rule in (limit.rule for limit in self.binding):
            if rule.measure == "wall" or (rule.measure == "budget" and not rule.resource):
                longest = min(longest, rule.value)
            elif self.deny_on_limit and rule.measure in ("minutes", "budget") and totals.get(rule.resource):
                longest = min(longest, rule.value // totals[rule.resource])
        return longest if longest < UNLIMITED else None


def _needing_a_time(limits: list[Limit], charge: _Charge) -> list[Cause]:
    """The breach of a job that got no time limit from anywhere: a limit on CPU- or GPU-minutes counts it as endless."""
    for rule in (limit.rule for limit in limits):
        amount = charge.totals.get(rule.resource)
        if amount and (rule.measure == "minutes" or (rule.measure == "budget" and charge.safe)):
            shortfall = Shortfall("time", UNLIMITED, min(charge.minutes, rule.value // amount))
            return [Cause("never", Code.JOB_LIMIT, _needs_time(rule), ("time",), (shortfall,))]
    return []


def _need(rule: Rule, charge: _Charge) -> int:
    """What the job counts against the limit, in the limit's own unit."""
    amount = charge.totals.get(rule.resource, 0)
    match rule.measure:
        case "amount" | "minimum":
            return amount
        case "per node":
            return amount // max(1, charge.totals.get("node", 1))
        case "wall":
            return charge.minutes
        case "minutes":
            return amount * charge.minutes
        case "budget":
            return (amount if rule.resource else 1) * (int(charge.minutes * charge.factor) if charge.safe else 0)
        case "jobs":
            return 1
        case "submitted":
            return charge.submissions


def _breach(limit: Limit, charge: _Charge) -> Cause | None:
    rule, used, need = limit.rule, limit.used, _need(limit.rule, charge)
    if rule.measure == "minimum":
        if need >= rule.value:
            return None
        shortfall = Shortfall(rule.resource, need, rule.value)
        return Cause("never", Code.JOB_LIMIT, _under_minimum(rule, need), options_behind(rule.resource), (shortfall,))
    adds = need - (charge.nodes & limit.nodes).bit_count() if rule.measure == "amount" else need
    is_spent = rule.measure == "budget" and used >= rule.value
    if (not is_spent and adds + used <= rule.value) or (rule.resource and not charge.totals.get(rule.resource)):
        return None
    return _excess(limit, charge, need, adds)._replace(is_own_limit=rule.scope == "user")


def _excess(limit: Limit, charge: _Charge, need: int, adds: int) -> Cause:
    """The cause for a job that is over a limit. It `adds` less than its `need` on nodes that are counted already."""
    rule, used = limit.rule, limit.used
    is_over_alone = need > rule.value
    shortfalls = _shortfalls(rule, charge, need, max(0, rule.value if is_over_alone else rule.value - used))
    if is_over_alone and 0 < used < rule.value:  # what would also start now
        shortfalls += _shortfalls(rule, charge, need, rule.value - used)
    if rule.measure == "submitted":
        return refusal(Code.JOB_LIMIT, _queue_is_full(rule, used, need), "array", "qos", shortfalls=shortfalls)
    options = ("time", *options_behind(rule.resource)) if rule.measure in _OF_TIME else options_behind(rule.resource)
    is_budget = rule.measure == "budget"
    if is_over_alone:
        return Cause("never", Code.JOB_LIMIT, _exceeded(rule, need), options, shortfalls, is_open_ended=is_budget)
    if is_budget:
        return Cause("waits", Code.LIMIT_IN_USE, _spent(rule, used), options, shortfalls, is_open_ended=True)
    return Cause("waits", Code.LIMIT_IN_USE, _in_use(rule, used, adds, limit.my_jobs), options, shortfalls)


def _shortfalls(rule: Rule, charge: _Charge, need: int, room: int) -> tuple[Shortfall, ...]:
    if rule.measure not in _OF_TIME:
        return (Shortfall(rule.resource or rule.measure, need, room),)
    amount, room = charge.totals.get(rule.resource, 1), int(room / charge.factor) if rule.measure == "budget" else room
    shorter = Shortfall("time", charge.minutes, room // max(1, amount))
    smaller = Shortfall(rule.resource, amount, room // max(1, charge.minutes))
    return (shorter, smaller) if rule.resource else (shorter,)


@fact
def _at_submission(breach: Message) -> str:
    return f"{breach}, as Slurm counts it at submission"


@fact
def _needs_time(rule: Rule) -> str:
    return f"{owner_of(rule)} allows {in_its_unit(rule, rule.value)}, and counts a job without --time as endless"


@fact
def _under_minimum(rule: Rule, need: int) -> str:
    least, has = in_its_unit(rule, rule.value), in_its_unit(rule, need)
    return f"{owner_of(rule)} wants at least {least} in a job, and this has {has}"


@fact
def _queue_is_full(rule: Rule, used: int, need: int) -> str:
    return f"{allows(rule)}: the queue has {used}, and this adds {need}"


@fact
def _exceeded(rule: Rule, need: int) -> str:
    reads_alike = in_its_unit(rule, need) == in_its_unit(rule, rule.value)
    return f"{allows(rule)}, and this takes {'a little more' if reads_alike else in_its_unit(rule, need)}"


@fact
def _spent(rule: Rule, used: int) -> str:
    return f"{allows(rule)}, and {in_its_unit(rule, used)} are spent: it waits for a reset or a top-up"


@fact
def _in_use(rule: Rule, used: int, need: int, my_jobs: Fact | None) -> str:
    adds = "" if rule.measure == "jobs" else f", this adds {in_its_unit(rule, need)}"
    told = (
        f"{'you' if rule.scope == 'user' else 'running jobs'} hold {in_its_unit(rule, used)}{adds}, and {allows(rule)}"
    )
    return f"{told}; {my_jobs}" if my_jobs else told
