from random import Random

import pytest

from gputui.forecast import arrivals, estimate
from gputui.forecast.arrivals import Arrivals
from gputui.forecast.packing import RequestPacker
from gputui.forecast.run_times import RunTimes
from gputui.model.cluster import PriorityRules
from gputui.verdict.limits import Quota
from tests.forecast.queues import FULL_LENGTH, HOUR, asking, cluster, hours, job

RUNNING = job(4, 2, "1", runs=True)


def coming(*jobs, askers=(), history=FULL_LENGTH):
    queue = cluster(*jobs)
    return Arrivals(queue, RequestPacker(queue, RunTimes(history)), queue.user_priorities(), set(askers))


def drawn(*jobs, **how):
    new, rng = coming(*jobs, **how), Random(0)
    return [new.draw(rng) for _ in range(1000)]


def per_hour(*jobs, **how):
    """At the load that there is now."""
    return coming(*jobs, **how).rate(0) * HOUR / arrivals.LOAD


def test_no_work_arrives_for_idle_nodes():
    assert per_hour(job(4, 2, "2")) == 0
    assert {new.requests[0].nodes for new in drawn(RUNNING, job(4, 2, "2", nodes=0b10))} == {1}


def test_jobs_that_end_early_arrive_the_more_often():
    assert per_hour(RUNNING, history=None) == pytest.approx(1 / (2 * 0.38), rel=0.02)
    assert coming(RUNNING, history=None).run_time == pytest.approx(2 * 0.38 * HOUR, rel=0.02)


def test_a_job_on_two_nodes_is_replaced_by_one_job():
    assert per_hour(job(4, 2, "1", nodes=0b11, count=2, runs=True)) == pytest.approx(0.5, rel=0.02)


def test_a_job_without_gpus_weighs_as_its_share_of_the_cpus():
    """Half of the CPUs are as much as two GPUs, so it takes two such jobs to match four."""
    assert per_hour(RUNNING, job(0, 2, "2", cpus=4)) == pytest.approx(2 * 4 / (2 * (4 + 2)), rel=0.02)


def test_a_rush_brings_more_jobs_by_the_factor_that_a_lull_brings_fewer():
    new = coming(RUNNING)
    assert new.rate(1) / new.rate(0) == pytest.approx(new.rate(0) / new.rate(-1))
    assert new.rate(1) > new.rate(0)


@pytest.mark.parametrize("slow", [job(4, 6, "2"), job(4, 2, "2", submitted=-4 * HOUR)], ids=["runs", "waits"])
def test_a_kind_that_stays_three_times_as_long_arrives_a_third_as_often(slow):
    new = drawn(RUNNING, slow._replace(owner="third", user_priority=7))
    assert sum(one.user_priority == 7 for one in new) / len(new) == pytest.approx(1 / 4, abs=0.04)


@pytest.mark.parametrize("odd", [asking(job(1, 2), reservation="r"), job(1, 2, count=2)], ids=["reserved", "too wide"])
def test_no_more_arrive_of_a_job_in_a_reservation_or_one_that_cannot_run(odd):
    assert {new.user_priority for new in drawn(RUNNING, odd._replace(owner="third", user_priority=7))} == {0}


def test_made_up_jobs_count_against_the_askers_shared_limits_but_not_their_own():
    holders = ("qos", "account"), ("qos", "group"), ("qos", "user", "other")
    limited = asking(RUNNING, quotas=tuple(Quota(holder, (("jobs", 9),)) for holder in holders))
    counted = [[holder for holder, _ in drawn(limited, askers=who)[0].requests[0].quotas] for who in (["other"], [])]
    assert counted == [[0, 1], [0, 1, 2]]


def test_new_jobs_overtake_only_a_lower_priority(monkeypatch):
    monkeypatch.setattr(arrivals, "LOAD", 0.9)
    monkeypatch.setattr(estimate, "MOST_RUNS", 21)
    queue = cluster(job(4, 1, "1", runs=True), job(4, 1, "2", tasks=4), priority=PriorityRules(qos=1))
    assert hours(queue, job(4, 1, owner="me")) == 5
    assert hours(queue, job(4, 1, owner="me", user_priority=-1)) > 8
