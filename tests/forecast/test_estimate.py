from math import inf

import pytest

from gputui.cluster.nodeset import Booking
from gputui.forecast.inputs import Awaited
from gputui.forecast.run_times import PRIOR, AccountedJob, RunTimes, tallies_of
from gputui.model.cluster import PriorityRules
from gputui.verdict.limits import Quota
from tests.forecast.queues import FULL_LENGTH, HOUR, cluster, hours, job, simulate

HALF_FULL = job(2, 5, "1", runs=True)
WHOLE_NODE = job(4, 3, "2", eligible=-1)
BOTH_END = (Awaited(("1", "ends")), Awaited(("2", "ends")))
METER = (Quota(("qos",), (), (("gres/gpu", 13 * 60),)),)
METERED, MULTIFACTOR = job(2, 5, "1", runs=True, quotas=METER), PriorityRules(qos=1, is_multifactor=True)
ONE_AT_A_TIME = (Quota(("array",), (("jobs", 1),)),)


@pytest.mark.parametrize(
    ("queue", "asked", "expected"),
    [
        pytest.param(cluster(HALF_FULL), job(4, 1), 5, id="waits for room"),
        pytest.param(cluster(HALF_FULL), job(1, 1, exclusive=True), 5, id="exclusive"),
        pytest.param(cluster(HALF_FULL), job(4, 1, nodes=0b11, count=2), 5, id="two nodes"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE), job(1, 4), 0, id="fits the gap"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE), job(1, 6), 8, id="too long for the gap"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE), job(1, 6, user_priority=1), 0, id="higher priority"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE), job(1, 6, tier=2, user_priority=-9), 0, id="higher tier"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE, max_job_test=0), job(1, 4), 8, id="no backfill"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE, max_job_user=1), job(1, 4), 8, id="bf_max_job_user"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE, window=HOUR), job(1, 6), 0, id="beyond bf_window"),
        pytest.param(cluster(HALF_FULL), job(1, 1, after=(Awaited(("1", "ends")),)), 5, id="dependency"),
        pytest.param(cluster(HALF_FULL), job(1, 1, after=(Awaited(("1", "starts"), 2 * HOUR),)), 2, id="after a start"),
        pytest.param(
            cluster(HALF_FULL, WHOLE_NODE),
            job(1, 1, nodes=0b10, after=(Awaited(("2", "starts"), HOUR),)),
            6,
            id="after a start to come",
        ),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE), job(1, 1, nodes=0b10, after=BOTH_END), 8, id="after both"),
        pytest.param(
            cluster(HALF_FULL, WHOLE_NODE), job(1, 1, nodes=0b10, after=BOTH_END, after_any_one=True), 5, id="after one"
        ),
        pytest.param(cluster(METERED, priority=MULTIFACTOR), job(1, 9, quotas=METER), 3, id="minutes count down"),
        pytest.param(cluster(METERED), job(1, 9, quotas=METER), 5, id="but not with priority/basic"),
        pytest.param(cluster(METERED), job(1, 3, quotas=METER), 0, id="minutes to spare"),
        pytest.param(cluster(METERED), job(1, 14, quotas=METER), None, id="more minutes than there are"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE, max_job_part=1), job(1, 4), 8, id="bf_max_job_part"),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE, max_job_user_part=1), job(1, 4), 8, id="bf_max_job_user_part"),
        pytest.param(
            cluster(HALF_FULL, WHOLE_NODE, max_job_user_part=1), job(1, 4, owner="me"), 0, id="that of another user"
        ),
        pytest.param(cluster(HALF_FULL, WHOLE_NODE, min_age_reserve=HOUR), job(1, 6), 0, id="bf_min_age_reserve"),
        pytest.param(
            cluster(HALF_FULL, WHOLE_NODE, priority=MULTIFACTOR, min_prio_reserve=50),
            job(1, 6, user_priority=-1),
            0,
            id="bf_min_prio_reserve",
        ),
        pytest.param(
            cluster(
                HALF_FULL,
                job(4, 3, "2", nodes=0b10),
                job(4, 3, "3", nodes=0b10),
                job(4, 3, "4"),
                job_part_count_reserve=1,
            ),
            job(1, 6),
            0,
            id="bf_job_part_count_reserve",
        ),
        pytest.param(cluster(), job(1, 1, eligible=2 * HOUR), 2, id="begin"),
        pytest.param(cluster(in_service=0b10), job(1, 1), None, id="node down"),
        pytest.param(cluster(reservations=(Booking(HOUR, 9 * HOUR, 1, "r", True),)), job(1, 2), 9, id="reservation"),
        pytest.param(
            cluster(reservations=(Booking(-1, inf, 1, "r", True),)), job(1, 2), None, id="endless reservation"
        ),
        pytest.param(cluster(job(4, 2, "1", tasks=3, eligible=-1)), job(1, 1), 6, id="array"),
        pytest.param(
            cluster(job(2, 2, "1", tasks=3, quotas=ONE_AT_A_TIME, eligible=-1)), job(1, 9), 0, id="throttled array"
        ),
        pytest.param(
            cluster(job(1, 5, "1", quotas=ONE_AT_A_TIME, runs=True)), job(1, 1, quotas=ONE_AT_A_TIME), 5, id="limit"
        ),
    ],
)
def test_the_scheduler_is_played_forward(queue, asked, expected):
    assert hours(queue, asked) == expected


def test_age_lifts_a_job_over_a_higher_user_priority():
    old = job(4, 3, "2", eligible=-10 * HOUR)
    queue = cluster(HALF_FULL, old, priority=PriorityRules(age=100, max_age=20 * HOUR))
    assert hours(queue, job(4, 1, user_priority=40), job(4, 1, user_priority=60)) == [8, 5]


def test_requests_that_share_the_runs_get_the_waits_that_they_would_alone():
    queue = cluster(HALF_FULL, job(1, 9, "2", tasks=5, user_priority=-1))
    requests = job(4, 1), job(3, 1), job(1, 1), job(4, 1, nodes=0b10)
    assert hours(queue, *requests) == [hours(queue, request) for request in requests] == [5, 5, 0, 0]


def test_one_reading_gives_one_answer():
    queue, asked = cluster(HALF_FULL, WHOLE_NODE), [job(4, 1)]
    assert simulate(queue, None, asked, effort=0.05) == simulate(queue, None, asked, effort=0.05)


def test_run_times_are_learned_by_user():
    past = [AccountedJob("brief", 0.15, True), AccountedJob("long", 0.85, True)] * 100
    run_times = RunTimes(tallies_of(past))
    assert [run_times.of(owner).share(0.5) for owner in ("brief", "long")] == pytest.approx([0.15, 0.85], abs=0.03)


def test_jobs_that_still_run_lengthen_the_run_times():
    ended = [AccountedJob("other", 0.1, True)] * 20
    assert RunTimes(tallies_of(ended + [AccountedJob("", 0.8, False)] * 60)).site.mean > 0.6


def test_a_job_never_ends_before_the_time_that_it_has_run():
    assert PRIOR.share(0, used=0.55) == pytest.approx(0.55)


def test_among_equal_priorities_the_job_that_was_submitted_first_goes_first():
    queue, mine = cluster(job(4, 5, "1", runs=True), job(4, 2, "3")), [job(4, 1, "10"), job(4, 1, "2")]
    waits = simulate(queue, FULL_LENGTH, mine, are_queued=True, effort=0.05)
    assert [round(wait.likely / HOUR) for wait in waits] == [8, 5]
