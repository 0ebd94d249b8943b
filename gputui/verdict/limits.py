"""QOS and association limits: which of them bind a job, and what counts against each already.

`binding_rules` alone decides which bind. The verdict sees them as `Limit`s, and the forecast as `Quota`s.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import Literal, NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster, remembered
from gputui.model.findings import Fact, fact
from gputui.model.format import amount, count, duration, listed, resource_noun
from gputui.model.job import Job, Tres
from gputui.model.limits import Association, LimitValues, Qos
from gputui.verdict.access import AccountAndQos, associations_in, binding_qos, enforces
from gputui.verdict.result import Verdict

JOBS = "jobs"  # in a quota, the number of running jobs counts as a resource
Holder = tuple[str, ...]  # whose jobs count together
Measure = Literal["amount", "per node", "minimum", "wall", "minutes", "budget", "jobs", "submitted"]
Scope = Literal["job", "user", "account", "group"]

# By the name that `scontrol show assoc_mgr` has for the limit.
_KINDS: dict[str, tuple[Measure, Scope]] = {
    "MaxTRESPJ": ("amount", "job"),
    "MaxTRESPN": ("per node", "job"),
    "MinTRESPJ": ("minimum", "job"),
    "MaxWallPJ": ("wall", "job"),
    "MaxTRESMinsPJ": ("minutes", "job"),
    "MaxTRESPU": ("amount", "user"),
    "MaxTRESPA": ("amount", "account"),
    "GrpTRES": ("amount", "group"),
    "MaxTRESRunMinsPU": ("minutes", "user"),
    "MaxTRESRunMinsPA": ("minutes", "account"),
    "GrpTRESRunMins": ("minutes", "group"),
    "GrpTRESMins": ("budget", "group"),
    "GrpWall": ("budget", "group"),
    "MaxJobs": ("jobs", "user"),
    "MaxJobsPU": ("jobs", "user"),
    "MaxJobsPA": ("jobs", "account"),
    "GrpJobs": ("jobs", "group"),
    "MaxSubmitJobs": ("submitted", "user"),
    "MaxSubmitJobsPU": ("submitted", "user"),
    "MaxSubmitJobsPA": ("submitted", "account"),
    "GrpSubmitJobs": ("submitted", "group"),
}
_COUNTED_AS = {"MaxJobs": "GrpJobs", "MaxSubmitJobs": "GrpSubmitJobs"}  # an association's use stands there
_YEAR = 360 * 1440  # in minutes: squeue shows that as the end of a job without a limit
_SCALED_BY_LIMIT_FACTOR = ("GrpTRES", "MaxTRESPJ")


class Rule(NamedTuple):
    """A limit as it was set."""

    measure: Measure
    scope: Scope  # who shares it
    resource: str
    value: int
    owner_kind: Literal["qos", "account"]
    owner: str
    account: str = ""  # the job's, where a QOS sets the limit for each account


class Limit(NamedTuple):
    """A limit that binds this user's job, and how much of it is in use."""

    rule: Rule
    used: int
    nodes: NodeSet  # where the jobs run that count against it, as far as they are visible
    my_jobs: Fact | None = None  # names this user's among them


class Quota(NamedTuple):
    """The limits that running jobs share: a user's, an account's, a QOS's or an array's.

    All jobs of one holder count together, though a QOS may let some of them go further than others.
    """

    holder: Holder
    allows: Tres
    allows_minutes: Tres = ()  # for the sum of each job's amount times the minutes that it has left


def in_its_unit(rule: Rule, number: int) -> str:
    """A number in the limit's unit, in words."""
    if rule.measure in ("jobs", "submitted"):
        return count(number, "running job" if rule.measure == "jobs" else "submitted job")
    if not rule.resource:
        return duration(number)
    if rule.measure not in ("minutes", "budget"):
        return amount(rule.resource, number)
    if rule.resource == "mem":
        return count(round(number / 60 / 1024, 1), "GB-hour")
    noun = resource_noun(rule.resource)
    return count(number, f"{noun}-minute") if 0 < number < 60 else count(round(number / 60, 1), f"{noun}-hour")


def owner_of(rule: Rule) -> str:
    return f"the {'QOS' if rule.owner_kind == 'qos' else 'account'} {rule.owner}"


def allows(rule: Rule) -> str:
    holders = {
        "job": "each job",
        "user": "you",
        "account": f"the account {rule.account}",
        "group": "all its users together",
    }
    holder = "each node" if rule.measure == "per node" else holders[rule.scope]
    return f"{owner_of(rule)} allows {in_its_unit(rule, rule.value)} for {holder}"


def binding_rules(
    cluster: Cluster, account: str, own: Association | None, binding: Sequence[Qos]
) -> Iterator[tuple[Qos | Association, str, Rule]]:
    """The limits that bind a job, each with who sets it and Slurm's name for it.

    Limit by limit, the first one that is set wins, even if it is looser. Group limits bind at every level.
    """
    if not enforces(cluster, "limits") and not enforces(cluster, "safe"):
        return
    settled: set[tuple[str, str]] = set()
    for qos in binding:
        for (kind, resource), value in qos.limits.items():
            if kind in _KINDS and (kind, resource) not in settled:
                settled.add((kind, resource))
                measure, scope = _KINDS[kind]
                holder = account if scope == "account" else ""
                yield qos, kind, Rule(measure, scope, resource, value, "qos", qos.name, holder)
    if own:
        factor = next(filter(None, (qos.limit_factor for qos in binding)), 1)
        yield from _association_rules([own, *cluster.accounting.lineage(account)], settled, factor)


def _association_rules(
    levels: list[Association], set_by_qos: set[tuple[str, str]], factor: float
) -> Iterator[tuple[Association, str, Rule]]:
    """The limits of the user's own association, which comes first, and the group limits of the accounts above it."""
    for level in levels:
        is_own = level is levels[0]
        for (kind, resource), value in level.limits.items():
            is_displaced = any((kind + end, resource) in set_by_qos for end in ("", "PU", "PA"))
            if kind in _KINDS and not is_displaced and (is_own or kind.startswith("Grp")):
                measure, scope = _KINDS[kind]
                if scope != "job":
                    scope = "user" if is_own else "group"
                scaled = int(value * factor) if kind in _SCALED_BY_LIMIT_FACTOR else value
                yield level, kind, Rule(measure, scope, resource, scaled, "account", level.account)


def limits_of(cluster: Cluster, account_qos: AccountAndQos) -> list[Limit]:
    """The limits that bind this user's job under that account and QOS."""
    made_for = account_qos.association.partition if account_qos.association else None
    return _limits(cluster, account_qos.account, made_for, tuple(qos.name for qos in account_qos.binding))


@remembered
def _limits(cluster: Cluster, account: str, made_for: str | None, qos_names: tuple[str, ...]) -> list[Limit]:
    """`limits_of`, by names. `made_for` is the association's partition, and None where there is no association."""
    own = None if made_for is None else associations_in(cluster, made_for)[account]
    binding = [(cluster.accounting.qos or {})[name] for name in qos_names]
    return [
        _of_qos(cluster, owner, kind, rule) if isinstance(owner, Qos) else _of_association(cluster, owner, kind, rule)
        for owner, kind, rule in binding_rules(cluster, account, own, binding)
    ]


def _of_qos(cluster: Cluster, qos: Qos, kind: str, rule: Rule) -> Limit:
    partitions = {name for name, partition in cluster.partitions.items() if partition.qos == qos.name}

    def counts(job: Job) -> bool:
        shares = {"user": job.mine, "account": job.account == rule.account}.get(rule.scope, True)
        return shares and (job.qos == qos.name or job.partition in partitions)

    used = qos.used
    if rule.scope == "account" and qos.used_by_account is not None:
        used = qos.used_by_account.get(rule.account, {})
    return _with_usage(cluster, kind, rule, used, counts)


def _of_association(cluster: Cluster, level: Association, kind: str, rule: Rule) -> Limit:
    accounts, lineage = cluster.accounting.accounts or {}, cluster.accounting.lineage
    below = {name for name in accounts if any(above.account == level.account for above in lineage(name))}

    def counts(job: Job) -> bool:
        return job.mine and job.account == level.account if rule.scope == "user" else job.account in below

    return _with_usage(cluster, kind, rule, level.used, counts)


def _with_usage(
    cluster: Cluster, kind: str, rule: Rule, reported: LimitValues | None, counts: Callable[[Job], bool]
) -> Limit:
    """Adds what is in use: as the controller has `reported` it, or else from the jobs for which `counts` is true."""
    measure, resource = rule.measure, rule.resource
    jobs = tuple(filter(counts, cluster.occupancy.running)) if rule.scope != "job" else ()
    names = {name for job in jobs for name in job.nodes} if resource == "node" else set()
    if reported:
        used = reported.get((_COUNTED_AS.get(kind, kind), resource), 0)
        if measure == "budget" and enforces(cluster, "safe"):
            used += reported.get(("GrpTRESRunMins", resource), 0)
    elif measure == "amount":
        used = len(names) if resource == "node" else sum(job.amount(resource) for job in jobs)
    elif measure == "submitted":
        used = sum(map(counts, cluster.jobs))
    else:
        used = len(jobs) if measure == "jobs" else 0
    mine = tuple(job for job in jobs if job.mine and (job.amount(resource) or not resource))
    return Limit(rule, used, cluster.topology.named(names), _name_my_jobs(cluster, mine) if mine else None)


def _name_my_jobs(cluster: Cluster, jobs: tuple[Job, ...]) -> Fact:
    left = (max(0, job.end - cluster.now) / 60 if job.end else inf for job in jobs)
    return _my_jobs_count(tuple((job.id, job.name, minutes) for job, minutes in zip(jobs, left)))


@fact
def _my_jobs_count(jobs: tuple[tuple[str, str, float], ...]) -> str:
    def described(job_id: str, name: str, minutes_left: float) -> str:
        left = f"{duration(max(1, minutes_left))} left" if minutes_left < _YEAR else "no time limit"
        return f"{job_id} ({', '.join(filter(None, (name[:20], left)))})"

    names = listed((described(*job) for job in jobs), most=3)
    return f"your job {names} counts against that" if len(jobs) == 1 else f"your jobs {names} count against that"


def quotas_of(cluster: Cluster, owner: str | None, partition: str, account: str, qos: str) -> tuple[Quota, ...]:
    """The limits that anyone's job shares with other running jobs. Without an owner, only those of groups."""
    is_mine = cluster.user is not None and owner == cluster.user.name
    quotas = []
    for quota in _quotas(cluster, partition, account, qos, is_mine):
        if quota.holder[-1] != "user":
            quotas.append(quota)
        elif owner:
            quotas.append(quota._replace(holder=(*quota.holder, owner)))
    return tuple(quotas)


@remembered
def _quotas(cluster: Cluster, partition: str, account: str, qos: str, is_mine: bool) -> list[Quota]:
    own = associations_in(cluster, partition).get(account) if is_mine else None
    if not own and (lineage := cluster.accounting.lineage(account)):
        # Other people's own limits are not in sight, but they inherit their account's MaxJobs.
        own = Association(account, {key: most for key, most in lineage[0].limits.items() if key[0] == "MaxJobs"})
    found: dict[Holder, tuple[dict[str, int], dict[str, int]]] = {}
    for _, _, rule in binding_rules(cluster, account, own, binding_qos(cluster, cluster.partitions[partition], qos)):
        if rule.scope != "job" and rule.measure in ("amount", "jobs", "minutes"):
            amounts, minutes = found.setdefault((rule.owner_kind, rule.owner, rule.account, rule.scope), ({}, {}))
            limits, name = minutes if rule.measure == "minutes" else amounts, rule.resource or JOBS
            limits[name] = min(rule.value, limits.get(name, rule.value))
    return [
        Quota(holder, tuple(amounts.items()), tuple(minutes.items())) for holder, (amounts, minutes) in found.items()
    ]


def is_within_quotas(cluster: Cluster, job: Job, amounts: dict[str, int], *, of_association: bool) -> bool:
    """Whether a pending job keeps its quotas if it gets these amounts, and otherwise what it asks for.

    False also where the limit in question is not in sight: an association's, or else a QOS's.
    """
    quotas = _quotas_of_job(cluster, job)
    is_in_sight = any((quota.holder[0] == "account") == of_association for quota in quotas if quota.allows)
    return is_in_sight and _keeps(cluster, quotas, dict(job.tres) | amounts)


def keeps_quotas(cluster: Cluster, job: Job) -> bool:
    """Whether a pending job keeps the quotas that are in sight, if any are."""
    return _keeps(cluster, _quotas_of_job(cluster, job), dict(job.tres))


def _keeps(cluster: Cluster, quotas: list[Quota], amounts: dict[str, int]) -> bool:
    used, wants = _used_of_quotas(cluster), Counter(amounts | {JOBS: 1})
    return all(used[quota.holder, name] + wants[name] <= most for quota in quotas for name, most in quota.allows)


def _quotas_of_job(cluster: Cluster, job: Job) -> list[Quota]:
    partitions = filter(cluster.partitions.__contains__, job.partition.split(","))
    return [quota for name in partitions for quota in quotas_of(cluster, job.owner, name, job.account, job.qos)]


def jobs_allowed(cluster: Cluster, verdict: Verdict) -> float:
    """How many jobs like the judged one this user's limits let start just now."""
    me, wants, used = cluster.user.name if cluster.user else None, verdict.totals | {JOBS: 1}, _used_of_quotas(cluster)
    quotas = quotas_of(cluster, me, verdict.partition, verdict.account, verdict.qos)
    allowed = (
        (most - used[quota.holder, name]) // wants[name]
        for quota in quotas
        for name, most in quota.allows
        if wants.get(name)
    )
    return min(allowed, default=inf)


@remembered
def _used_of_quotas(cluster: Cluster) -> Counter[tuple[Holder, str]]:
    used = Counter[tuple[Holder, str]]()
    for job in cluster.jobs:
        if not job.pending and job.partition in cluster.partitions:
            for quota in quotas_of(cluster, job.owner, job.partition, job.account, job.qos):
                for name, number in (*job.tres, (JOBS, 1)):
                    used[quota.holder, name] += number
    return used
