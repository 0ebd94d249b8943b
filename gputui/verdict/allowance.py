"""What is left of the hours that an account, a user or a QOS may spend in all: GrpTRESMins and GrpWall."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.model.cluster import Partition
from gputui.model.format import count, resource_noun
from gputui.model.limits import Association, Qos
from gputui.model.request import Request
from gputui.verdict.access import (
    AccountAndQos,
    account_and_qos_in,
    associations_in,
    enforces,
    gpu_account,
    likeliest_first,
    open_partitions,
    usable_account_qos_pairs,
)
from gputui.verdict.judge import judge
from gputui.verdict.limits import Rule, allows, binding_rules
from gputui.verdict.result import Verdict


class Budget(NamedTuple):
    """A limit on the minutes spent in all, as it binds one job."""

    rule: Rule
    spent: int | None  # None where the controller did not tell
    promised: int  # what the running jobs use if they run to their time limits
    draining: int  # what they use in a minute
    is_safe: bool  # AccountingStorageEnforce=safe: no job is ended for it, and none starts that it does not cover
    usage_factor: float  # of the job's QOS

    @property
    def left(self) -> int:
        """The most that can be left."""
        return max(0, self.rule.value - (self.spent or 0) - (self.promised if self.is_safe else 0))

    def rate(self, totals: Mapping[str, int]) -> float:
        """What a minute of a job with these amounts takes from it."""
        return self.usage_factor * (totals.get(self.rule.resource, 0) if self.rule.resource else 1)


class Allowance(NamedTuple):
    """A user's standing under one account. None stands for what is unknown, and for hours without a limit."""

    account: str = ""
    fair_share: float | None = None  # from 0 to 1
    gpu_hours_left: float | None = None  # rounded down to a tenth
    rule: Rule | None = None  # the limit that those come from
    is_upper_bound: bool = False  # the site hides the limits of the accounts above

    @property
    def brief(self) -> str:
        """Such as "812 GPU-hours left". Empty where that is not known."""
        if self.gpu_hours_left is None or not self.rule:
            return ""
        is_billed, hours = self.rule.resource == "billing", self.gpu_hours_left
        noun = "GPU" if is_billed else resource_noun(self.rule.resource)
        hedge = "" if not hours else "at most " if self.is_upper_bound else "about " if is_billed else ""
        return f"{hedge}{count(int(hours) if hours >= 10 else hours, f'{noun}-hour')} left"

    @property
    def sentence(self) -> str:
        """All that is known, or else nothing."""
        hours = f"{self.brief} ({allows(self.rule)})" if self.rule and self.brief else ""
        share = "" if self.fair_share is None else f"fair share {self.fair_share:.2f}, where 1 is the best"
        return "; ".join(filter(None, (hours, share)))

    def as_json(self) -> dict[str, float | None]:
        return {"gpu_hours_left": self.gpu_hours_left, "fair_share": self.fair_share}


def budgets_of(cluster: Cluster, partition: str, account: str | None, qos: str | None) -> list[Budget]:
    """The budgets that this user's job draws on. None stands for the default account or QOS."""
    if partition not in cluster.partitions:
        return []
    under = account_and_qos_in(cluster, cluster.partitions[partition], account, qos)
    own, is_safe = (cluster.accounting.qos or {}).get(under.qos or "normal"), enforces(cluster, "safe")
    found = []
    for owner, kind, rule in binding_rules(cluster, under.account, under.association, under.binding):
        if rule.measure == "budget":
            used = owner.used or {}
            spent = None if owner.used is None else used.get((kind, rule.resource), 0)
            promised, draining = (used.get((name, rule.resource), 0) for name in ("GrpTRESRunMins", "GrpTRES"))
            found.append(Budget(rule, spent, promised, draining, is_safe, own.usage_factor if own else 1))
    return found


def allowance(cluster: Cluster, verdict: Verdict | None = None) -> Allowance:
    """The allowance for GPU jobs like the judged one, or else for those under the user's likeliest account."""
    if verdict and verdict.totals.get("gres/gpu") and verdict.partition in cluster.partitions:
        return _for_job(cluster, verdict)
    return _for_any_gpu(cluster)


def _for_job(cluster: Cluster, verdict: Verdict) -> Allowance:
    """The tightest of the limits on GPUs, on their type and on what they are billed."""
    partition, totals = cluster.partitions[verdict.partition], verdict.totals
    under = account_and_qos_in(cluster, partition, verdict.account, verdict.qos)
    budgets = [
        budget
        for budget in budgets_of(cluster, partition.name, verdict.account, verdict.qos)
        if budget.rate(totals) and _counts_gpus(budget.rule.resource, partition)
    ]
    standing = _standing(cluster, under.association)
    if not budgets or any(budget.spent is None for budget in budgets):
        return standing
    tightest = min(budgets, key=lambda budget: budget.left / budget.rate(totals))
    tenths = int(tightest.left * totals["gres/gpu"] / tightest.rate(totals) / 6)
    return standing._replace(gpu_hours_left=tenths / 10, rule=tightest.rule, is_upper_bound=_hides_more(cluster, under))


def _counts_gpus(resource: str, partition: Partition) -> bool:
    names = [name for name, weight in partition.billing if weight] if resource == "billing" else [resource]
    return any(name.partition(":")[0] == "gres/gpu" for name in names)


def _hides_more(cluster: Cluster, under: AccountAndQos) -> bool:
    return not cluster.accounting.lineage(under.account) or cluster.accounting.qos is None


def _standing(cluster: Cluster, association: Association | None) -> Allowance:
    """Without the multifactor plugin, sshare prints a fair share of 0 for everyone."""
    if not association:
        return Allowance()
    return Allowance(association.account, association.fair_share if cluster.config.priority.is_multifactor else None)


@remembered
def _for_any_gpu(cluster: Cluster) -> Allowance:
    """Where every way to a GPU has a limit, the way that goes furthest. Otherwise the tightest, whose rule tells."""
    mine, accounts, qos = cluster.accounting.mine or (), cluster.accounting.accounts, cluster.accounting.qos
    associations = associations_in(cluster, "") or {association.account: association for association in mine}
    default = next(iter(associations), "")
    standing = _standing(cluster, associations.get(gpu_account(default, associations) or default))
    owners: list[Association | Qos] = [*mine, *(accounts or {}).values(), *(qos or {}).values()]
    if not any(kind == "GrpTRESMins" for owner in owners for kind, _ in owner.limits):
        return standing
    ways = [_for_job(cluster, verdict) for verdict in _one_gpu_in_each_place(cluster)]
    ways = [way for way in ways if way.account == standing.account] or ways
    limited = sorted((way for way in ways if way.rule), key=lambda way: way.gpu_hours_left or 0)
    return limited[-1 if len(limited) == len(ways) else 0] if limited else standing


def _one_gpu_in_each_place(cluster: Cluster) -> Iterator[Verdict]:
    """The verdicts on a small job for each type of GPU in each partition, under its likeliest account and QOS."""
    topology, size = cluster.topology, {"cpus-per-task": str(cluster.site.cpus_per_gpu[0]), "time": "1"}
    for partition in open_partitions(cluster):
        here = topology.in_partition[partition.name]
        for type in dict.fromkeys(kind.type for kind in topology.kinds if kind.gres == "gpu" and kind.nodes & here):
            request = Request({"partition": partition.name, "gres": f"gpu:{type}:1" if type else "gpu:1", **size})
            pair = likeliest_first(cluster, request, partition, usable_account_qos_pairs(cluster, partition))[0]
            verdict = judge(cluster, request.edited({"account": pair.account, "qos": pair.qos}))
            if verdict.totals.get("gres/gpu"):
                yield verdict
