"""The priority that a job would get, as a sum of three: what it asks for, who asks, and how long it has waited.

The configuration does not tell all. Before 25.11 any one NO_NORMAL flag is printed as NO_NORMAL_ALL, and a site may add
a factor of its own. So the formula is held against the priorities of queued jobs, and trusted as far as they agree.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations, compress
from math import inf, log1p
from typing import NamedTuple

from gputui.cluster.state import Cluster, remembered
from gputui.model.cluster import Partition, PriorityRules
from gputui.model.job import Job
from gputui.model.limits import Association
from gputui.model.reasons import Reason, reason_of
from gputui.verdict.access import associations_in
from gputui.verdict.allocation import totals_on

_Raw = frozenset[str]  # the factors that a NO_NORMAL flag leaves unnormalised
_FACTORS = ("assoc", "part", "qos", "tres")  # as those flags call them
_MOST_SAMPLES, _MOST_ALIKE = 100, 3
_MANY_OWNERS = 3  # what the jobs of so many have in common, a new job is taken to get too
_LATE = 10  # seconds by which Slurm's recalculation may be overdue
_SLACK = 0.002  # of a priority: Slurm sizes a queued job by the CPUs that it would be given


class _Term(NamedTuple):
    """One term in the sum of priority/multifactor."""

    factor: str
    weighted: float
    highest: int  # what it is divided by, unless it is raw


class _Sample(NamedTuple):
    """A pending job that the formula is held against."""

    holder: tuple[str, ...]  # jobs with the same one have the same user priority
    own: Association | None  # if it is this user's, and the fair share is known
    terms: list[_Term]
    least: float  # its priority, without its age and its nice value
    most: float
    nice: int


class _Error(NamedTuple):
    """How much more a job has than the formula gives. It is a range, as other people's fair shares are not in sight."""

    least: float
    most: float
    sample: _Sample
    unknown: float  # the width of the range that its holder's user priority may lie in

    @property
    def worst(self) -> float:
        return self.least if self.least > -inf else self.most - self.unknown


class _Trust(NamedTuple):
    """How well the formula explains the priorities in the queue."""

    raw: _Raw
    offset: float = 0  # what every job gets beyond the formula
    doubt: float = 0  # by how much the formula may still overrate a new job
    is_own: bool = False  # this user's jobs are among the samples


def job_priority(cluster: Cluster, partition: Partition, qos: str, totals: Mapping[str, int], minutes: float) -> float:
    """The part of the priority that follows from the request, whoever makes it."""
    return _points(_request_terms(cluster, partition, qos, totals, minutes), _raw_factors(cluster))


def user_priority(cluster: Cluster, association: Association | None) -> float | None:
    """The part of the priority that follows from who asks. None where this user's fair share is not known."""
    if not _has_known_share(cluster, association):
        return None
    return _own_points(cluster, association, _raw_factors(cluster)) + _trust(cluster).offset


def user_priority_bounds(cluster: Cluster) -> tuple[float, float]:
    """The least and the most that `user_priority` can be for anyone."""
    offset = _trust(cluster).offset
    return offset, offset + _points(_owner_terms(cluster, None), _raw_factors(cluster))


def least_user_priority(cluster: Cluster, association: Association | None) -> float | None:
    """As much of `user_priority` as the priorities of the pending jobs bear out."""
    if (likely := user_priority(cluster, association)) is None:
        return None
    trust = _trust(cluster)
    if association and not trust.is_own and "assoc" not in trust.raw:  # others' may be higher than any in sight
        likely -= _points([term for term in _owner_terms(cluster, association) if term.factor == "assoc"], trust.raw)
    return likely - trust.doubt - _plugins_nice(cluster)


def age_points(rules: PriorityRules, waited: float) -> float:
    """The part of the priority that a job gains by waiting so many seconds."""
    return rules.age * min(1, max(0, waited) / rules.max_age) if rules.max_age else 0


def _points(terms: list[_Term], raw: _Raw) -> float:
    return sum(term.weighted / (1 if term.factor in raw else term.highest) for term in terms)


def _request_terms(
    cluster: Cluster, partition: Partition, qos: str, totals: Mapping[str, int], minutes: float
) -> list[_Term]:
    rules, highest, known = cluster.config.priority, _highest(cluster), cluster.accounting.qos or {}
    terms = [_Term("part", rules.partition * partition.job_factor, highest["part"])]
    if qos in known:
        terms.append(_Term("qos", rules.qos * known[qos].priority, highest["qos"]))
    if rules.job_size:
        terms.append(_Term("size", rules.job_size * _size_factor(cluster, totals, minutes), 1))
    for name, weight in rules.tres:
        if in_partition := totals_on(cluster, cluster.topology.in_partition[partition.name])[name]:
            terms.append(_Term("tres", weight * totals.get(name, 0), in_partition))
    return terms


def _owner_terms(cluster: Cluster, association: Association | None) -> list[_Term]:
    """The terms that follow from who asks. What is not known of the association counts as the most it can be."""
    rules, highest = cluster.config.priority, _highest(cluster)["assoc"]
    share = 1 if association is None or association.fair_share is None else association.fair_share
    rank = association.priority if association else highest
    return [_Term("share", rules.fair_share * share, 1), _Term("assoc", rules.association * rank, highest)]


@remembered
def _highest(cluster: Cluster) -> dict[str, int]:
    accounting = cluster.accounting
    in_sight = [*(accounting.mine or ()), *(accounting.accounts or {}).values()]
    return {
        "part": max([1, *(partition.job_factor for partition in cluster.partitions.values())]),
        "qos": max([1, *(qos.priority for qos in (accounting.qos or {}).values())]),
        "assoc": max([1, *(association.priority for association in in_sight)]),
    }


def _size_factor(cluster: Cluster, totals: Mapping[str, int], minutes: float) -> float:
    whole = totals_on(cluster, cluster.topology.everything)
    nodes, cpus = (totals.get(name, 1) / max(1, whole[name]) for name in ("node", "cpu"))
    factor = (nodes + cpus) / 2
    if "small_relative_to_time" in cluster.config.priority_flags:
        factor = max(nodes, cpus) / max(1, minutes)
    return max(0, 1 - factor) if cluster.config.priority.favor_small else min(1, factor)


def _has_known_share(cluster: Cluster, association: Association | None) -> bool:
    counts = cluster.config.priority.fair_share and cluster.config.has_accounting
    return not counts or (association is not None and association.fair_share is not None)


def _own_points(cluster: Cluster, association: Association | None, raw: _Raw) -> float:
    return _points(_owner_terms(cluster, association), raw) if association else 0


@remembered
def _raw_factors(cluster: Cluster) -> _Raw:
    """The factors that are not normalised. Where the flags do not tell, those in every best fit to the queue."""
    flags = cluster.config.priority_flags
    if "no_normal_all" not in flags:
        return _Raw(factor for factor in _FACTORS if f"no_normal_{factor}" in flags)
    rules = cluster.config.priority
    weighed = list(compress(_FACTORS, (rules.association, rules.partition, rules.qos, rules.tres)))
    readings = [_Raw(factors) for count in range(len(weighed) + 1) for factors in combinations(weighed, count)]
    misfits = {raw: _misfit(_errors(cluster, raw)) for raw in readings}
    best = min(misfits.values())
    return _Raw.intersection(*(raw for raw, misfit in misfits.items() if misfit <= best + 1))


def _misfit(errors: list[_Error]) -> float:
    """How badly the formula fits, in orders of magnitude, so that a priority that staff have set decides nothing."""
    return sum(log1p(max(0, error.least, -error.most)) for error in errors) + sum(map(log1p, _spreads(errors)))


@remembered
def _trust(cluster: Cluster) -> _Trust:
    raw = _raw_factors(cluster)
    errors = _errors(cluster, raw)
    least, most = max((one.least for one in errors), default=0), min((one.most for one in errors), default=0)
    if least <= most and not any(_spreads(errors)):  # one offset explains them all
        least = max((error.worst for error in errors), default=0) if least == -inf else least
        owners = len({error.sample.holder[0] for error in errors})
        offset = least if most < 0 or (least > 0 and owners >= _MANY_OWNERS) else 0
        return _Trust(raw, offset, 0, any(error.sample.own for error in errors))
    # A job that has more than the formula gives does no harm: its real priority is what must be overtaken.
    errors = [error for error in errors if error.least <= 0]
    is_own = any(error.sample.own for error in errors)
    # Another user's job may have had the best fair share, unless one of this user's is there to measure by.
    overrated = [
        -(error.most if is_own and not error.sample.own else error.worst) for error in errors if error.most < 0
    ]
    return _Trust(raw, 0, max([0, *overrated, *_spreads(errors)]), is_own)


@remembered
def _plugins_nice(cluster: Cluster) -> int:
    """A nice value that a submit plugin seems to give."""
    pairs = {(sample.nice, sample.holder[0]) for sample in _samples(cluster) if cluster.config.submit_plugins}
    return max([0, *(nice for nice, owners in Counter(nice for nice, _ in pairs).items() if owners >= _MANY_OWNERS)])


def _errors(cluster: Cluster, raw: _Raw) -> list[_Error]:
    best, errors = _points(_owner_terms(cluster, None), raw), []
    for sample in _samples(cluster):
        low, high = (_own_points(cluster, sample.own, raw),) * 2 if sample.own else (0, best)
        explained = _points(sample.terms, raw)
        errors.append(_Error(sample.least - explained - high, sample.most - explained - low, sample, high - low))
    return errors


def _spreads(errors: list[_Error]) -> Iterator[float]:
    """For each holder, how far the user priorities lie apart that its jobs imply."""
    floors, ceilings = dict[tuple[str, ...], float](), dict[tuple[str, ...], float]()
    for least, most, sample, unknown in errors:
        floors[sample.holder] = max(floors.get(sample.holder, -inf), least + unknown)
        ceilings[sample.holder] = min(ceilings.get(sample.holder, inf), most)
    return (max(0, floor - ceilings[holder]) for holder, floor in floors.items())


@remembered
def _samples(cluster: Cluster) -> list[_Sample]:
    """Picks pending jobs with one partition: this user's first, then the planned ones, and few of each kind."""
    if cluster.config.priority.is_first_come:
        return []
    seen, samples = Counter[tuple[str, str]](), list[_Sample]()
    for job in sorted(cluster.pending_jobs, key=lambda job: (not job.mine, not job.nodes)):
        if len(samples) == _MOST_SAMPLES:
            break
        is_ageing = reason_of(job.reason) not in (Reason.DEPENDENCY, Reason.BEGIN_TIME)
        if job.priority and job.partition in cluster.partitions and is_ageing:
            seen[job.owner, job.partition] += 1
            if seen[job.owner, job.partition] <= _MOST_ALIKE:
                samples.append(_sample(cluster, job))
    return samples


def _sample(cluster: Cluster, job: Job) -> _Sample:
    rules, needs, priority = cluster.config.priority, job.needs, job.priority or 0
    totals = Counter({"node": needs.nodes, "cpu": needs.cpus, "mem": needs.memory})
    for name, type, total in needs.gres:
        totals.update(dict.fromkeys({f"gres/{name}", f"gres/{name}:{type}".lower()}, total))
    terms = _request_terms(cluster, cluster.partitions[job.partition], needs.qos, totals, needs.time_limit / 60)
    oldest = age_points(rules, cluster.now + _LATE - (job.accrued or job.submitted or 0))
    youngest = age_points(rules, cluster.now - _LATE - rules.period - (job.accrued or job.eligible or inf))
    if not job.accrued and _limits_ageing(cluster):
        youngest = 0
    slack, rest = 2 + _SLACK * priority, priority + needs.nice
    own = associations_in(cluster, needs.partition).get(needs.account) if job.mine else None
    by_partition = any(association.partition for association in cluster.accounting.mine or ())
    return _Sample(
        (job.owner, needs.account, needs.partition if by_partition else ""),
        own if _has_known_share(cluster, own) else None,
        terms,
        rest - oldest - slack if priority > 1 else -inf,  # Slurm gives no job less than 1
        rest - youngest + slack,
        needs.nice,
    )


@remembered
def _limits_ageing(cluster: Cluster) -> bool:
    """Whether MaxJobsAccrue or its like may keep a job from gaining by its age."""
    accounting = cluster.accounting
    holders = [*(accounting.mine or ()), *(accounting.accounts or {}).values()]
    limits = [*(holder.limits for holder in holders), *(qos.limits for qos in (accounting.qos or {}).values())]
    return any("Accrue" in kind for amounts in limits for kind, _ in amounts)
