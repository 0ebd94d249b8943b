"""What a changed request gives up, besides its card."""

from collections.abc import Iterator

from gputui.cluster.state import Cluster
from gputui.model.findings import Message, Said
from gputui.suggest.needs import gpus_of
from gputui.suggest.ranking import billing_of
from gputui.syntax.resources import Resources
from gputui.verdict.result import Verdict

_TRIFLE = 0.98  # to keep this share is to give up nothing worth telling
_DRASTIC = 0.25  # with less than this share of its time or RAM, a job is unlikely to do its work
_DEARER = 1.25


def given_up(cluster: Cluster, before: Verdict, after: Verdict, gpus_before: int) -> Iterator[Message]:
    """Of a request that never starts, the amounts that its faults name are not told again."""
    resources = after.resources
    assert resources
    if resources.gpu and (gpus := gpus_of(resources)) < gpus_before:
        yield Said("gives-up-amount", resource=f"gres/{resources.gpu.name}", left=gpus, had=gpus_before)
    if before.outcome == "waits" and before.resources:
        for resource in ("cpu", "mem"):
            if share_kept(before, after, resource) < _TRIFLE:
                left, had = after.totals[resource], before.totals[resource]
                yield Said("gives-up-amount", resource=resource, left=left, had=had)
        if after.minutes < before.minutes:
            yield Said("gives-up-time", left=after.minutes, had=before.minutes)
        elif 0 < resources.min_minutes != before.resources.min_minutes:
            yield Said("may-be-cut-short", minutes=resources.min_minutes)
        if (times := price_ratio(cluster, before, after)) >= _DEARER:
            yield Said("is-billed-more", times=times)
    elif _cuts_time_unasked(before, after):
        assert before.resources
        yield Said("gives-up-time", left=after.minutes, had=before.resources.minutes)
    if after.preemptable and not before.preemptable:
        yield Said("becomes-preemptable")


def _cuts_time_unasked(before: Verdict, after: Verdict) -> bool:
    is_at_fault = any(short.resource == "time" for cause in before.causes for short in cause.shortfalls)
    return bool(before.resources and after.minutes < before.resources.minutes) and not is_at_fault


def is_drastic(before: Verdict, after: Verdict) -> bool:
    if before.outcome != "waits" or not before.resources:
        return False
    return any(share_kept(before, after, resource) < _DRASTIC for resource in ("mem", "time"))


def share_kept(before: Verdict, after: Verdict, resource: str) -> float:
    """Of the "cpu", "mem" or "time" that was asked for. What a whole node or a default threw in does not count."""
    assert before.resources and after.resources
    if resource == "time":
        return min(1, assured_minutes(after) / max(1, assured_minutes(before)))
    if resource == "cpu":
        was_changed = _cpus_asked(after.resources) != _cpus_asked(before.resources)
    else:
        was_changed = after.resources.memory != before.resources.memory
    left, had = after.totals.get(resource, 0), before.totals.get(resource, 0)
    return left / had if was_changed and 0 < left < had else 1


def assured_minutes(verdict: Verdict) -> int:
    return (verdict.resources and verdict.resources.min_minutes) or verdict.minutes


def price_ratio(cluster: Cluster, before: Verdict, after: Verdict) -> float:
    had = billing_of(cluster, before)
    return billing_of(cluster, after) / had if had else 1


def _cpus_asked(resources: Resources) -> tuple[int, ...]:
    return resources.cpus_per_task, resources.cpus_per_gpu, resources.tasks, resources.tasks_per_node
