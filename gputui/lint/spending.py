"""Warns of a job that would outrun the allowance, and says what would stay within it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.model.base import UNLIMITED
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import count, listed
from gputui.syntax.quantities import write_time
from gputui.syntax.resources import Resources
from gputui.verdict.access import account_and_qos_in, usable_account_qos_pairs
from gputui.verdict.allowance import Budget, budgets_of
from gputui.verdict.limits import allows, in_its_unit
from gputui.verdict.result import Verdict


def over_allowance(cluster: Cluster, resources: Resources, verdict: Verdict, runs: int) -> Iterator[Finding]:
    """`runs` is how often its script lets the job run."""
    job = _Spender(verdict, resources.array.tasks, runs)
    if verdict.fits and (short := job.short_budgets(cluster, verdict.account, verdict.qos)):
        message = _outruns(cluster, job, min(short, key=job.minutes_covered))
        yield Finding(Code.OVER_ALLOWANCE, message, options=("time", "array"))


class _Spender(NamedTuple):
    """A job with all its tasks and runs."""

    verdict: Verdict
    tasks: int
    runs: int

    @property
    def minutes(self) -> int:
        return self.tasks * self.runs * self.verdict.minutes

    def taken_by_others(self, budget: Budget) -> int:
        """What the running jobs may spend meanwhile, where Slurm has not set that aside."""
        return 0 if budget.is_safe else min(budget.promised, budget.draining * self.runs * self.verdict.minutes)

    def minutes_covered(self, budget: Budget) -> int:
        return int(max(0, budget.left - self.taken_by_others(budget)) / budget.rate(self.verdict.totals))

    def short_budgets(self, cluster: Cluster, account: str | None, qos: str | None) -> list[Budget]:
        budgets = budgets_of(cluster, self.verdict.partition, account, qos)
        return [one for one in budgets if one.rate(self.verdict.totals) and self.minutes_covered(one) < self.minutes]


def _outruns(cluster: Cluster, job: _Spender, budget: Budget) -> str:
    rule, verdict = budget.rule, job.verdict
    parts = [count(number, noun) for number, noun in ((job.tasks, "task"), (job.runs, "run")) if number > 1]
    takes = f"{' of '.join(parts)} take" if parts else "it takes"
    takes += f" up to {in_its_unit(rule, math.ceil(job.minutes * budget.rate(verdict.totals)))}"
    if verdict.minutes >= UNLIMITED:
        takes = "it has no time limit"
    elif budget.usage_factor != 1:
        takes += f" (the QOS {verdict.qos} counts each {budget.usage_factor:g} times)"
    has = f"{'at most ' if budget.spent is None else ''}{in_its_unit(rule, budget.left)}" if budget.left else "nothing"
    if budget.left and (others := job.taken_by_others(budget)):
        has += f", of which running jobs may use {in_its_unit(rule, min(others, budget.left))}"
    then = "starts no job that this does not cover" if budget.is_safe else "ends running jobs when that is spent"
    if not budget.left:
        then = "starts nothing until a reset or a top-up"
    ways = [*_less(job, job.minutes_covered(budget)), *_under_another(cluster, job)]
    remedy = f"Use {listed(ways, 'or')}" if ways else "Ask the cluster's staff for more"
    return f"{takes}, and the allowance has {has} left ({allows(rule)}). Slurm {then}. {remedy}"


def _less(job: _Spender, covered: int) -> Iterator[str]:
    """The ways to stay within so many minutes in all."""
    minutes = job.verdict.minutes
    if job.runs > 1 and (runs := covered // (job.tasks * minutes)):
        yield f"--runs {runs}"
    if each := covered // (job.tasks * job.runs):
        yield f"--time={write_time(each // 60 * 60 if each >= 600 else each)}"
    if job.tasks > 1 and (tasks := covered // (job.runs * minutes)):
        yield f"at most {count(tasks, 'task')}"


def _under_another(cluster: Cluster, job: _Spender) -> Iterator[str]:
    """The first other account of the user's that covers it in the same partition, under the same QOS."""
    verdict = job.verdict
    partition = cluster.partitions[verdict.partition]
    for account, qos in usable_account_qos_pairs(cluster, partition, None, verdict.qos or None):
        if not job.short_budgets(cluster, account, qos):
            yield f"--account={account_and_qos_in(cluster, partition, account, qos).account}"
            return
