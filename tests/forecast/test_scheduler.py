"""Who starts when and where, if every job runs to its limit."""

from math import inf

import pytest

from gputui.cluster.nodeset import Booking
from gputui.forecast import runs
from gputui.forecast.deep_queue import shortened
from gputui.forecast.inputs import Awaited
from gputui.forecast.run_times import AccountedJob, tallies_of
from gputui.model.cluster import PriorityRules
from gputui.verdict.limits import Quota
from tests.forecast.queues import FULL_LENGTH, HOUR, asking, cluster, either, hours, job, played, simulate

FULL, HALF_FULL, WHOLE_NODE = job(4, 5, "1", runs=True), job(2, 5, "1", runs=True), job(4, 3, "2", eligible=-1)
QUARTER_LENGTH = tallies_of([AccountedJob("other", 0.25, True), AccountedJob("third", 0.25, True)] * 500)
CERTAIN = cluster(FULL._replace(runs_to_limit=True))
WEIGHED = PriorityRules(qos=1, is_multifactor=True)


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 21)


def wait_of(queue, asked, history=FULL_LENGTH, effort=1):
    return simulate(queue, history, [asked], effort=effort)[0]


def reserved(start, end, nodes=1):
    return (Booking(start * HOUR, end * HOUR, nodes, "r", True),)


def limit(name, most):
    return (Quota(("qos",), ((name, most),)),)


def test_a_running_job_has_only_the_rest_of_its_limit_left():
    assert hours(cluster(FULL._replace(started=-3 * HOUR)), job(1, 1)) == 2


def test_a_job_beyond_its_limit_is_about_to_end():
    assert hours(cluster(FULL._replace(started=-9 * HOUR)), job(1, 1)) == 0


def test_a_job_waits_for_cpus_where_gpus_are_free():
    queue = cluster(job(1, 5, "1", cpus=6, runs=True))
    assert hours(queue, job(1, 1, cpus=3), job(1, 1, cpus=2)) == [5, 0]


def test_a_job_without_gpus_starts_on_a_node_whose_gpus_are_taken():
    assert hours(cluster(FULL), asking(job(0, 1), per_node=(("cpu", 1),))) == 0


def test_an_exclusive_job_ahead_keeps_its_node_to_itself():
    assert hours(cluster(job(1, 3, "2", exclusive=True)), job(1, 1)) == 3


def test_a_job_on_two_nodes_takes_and_frees_both():
    assert hours(cluster(job(4, 3, "2", nodes=0b11, count=2)), job(1, 1), job(1, 1, nodes=0b10)) == [3, 3]


def test_a_job_lands_on_the_fullest_node_that_has_room():
    queue = cluster(job(2, 5, "1", nodes=0b010, runs=True), job(4, 5, "2", nodes=0b100, cpus=4, runs=True), size=3)
    assert wait_of(queue, job(1, 1, nodes=0b111)).nodes == 0b010


def test_a_job_for_two_partitions_starts_in_the_first_that_has_room():
    wait = wait_of(cluster(FULL, job(4, 2, "2", nodes=0b10, runs=True)), either(job(1, 1), job(1, 1, nodes=0b10)))
    assert (round(wait.likely / HOUR), wait.nodes) == (2, 0b10)


def test_a_job_ahead_for_two_partitions_runs_only_once():
    assert hours(cluster(either(WHOLE_NODE, job(4, 3, nodes=0b10))), job(4, 1, nodes=0b10)) == 0


def test_a_job_ahead_that_can_never_start_is_in_nobodys_way():
    too_wide, over_limit = job(4, 3, "2", count=2), job(4, 3, "3", quotas=limit("gres/gpu", 3))
    wait = wait_of(cluster(too_wide, over_limit, max_job_test=0), job(1, 1))
    assert (wait.likely, wait.basis.jobs_ahead) == (1, 0)


def test_the_points_of_a_request_add_to_those_of_its_owner():
    queue, mine = cluster(FULL, WHOLE_NODE._replace(user_priority=10)), job(4, 1, user_priority=6)
    assert hours(queue, asking(mine, job_priority=5), asking(mine, job_priority=3)) == [5, 8]


def test_without_priorities_the_order_of_the_plan_counts_and_not_that_of_the_ids():
    queue = cluster(FULL, job(4, 2, "9"), job(4, 3, "3"))
    after_nine = job(1, 1, nodes=0b10, after=(Awaited(("9", "ends")),))
    assert (hours(queue, after_nine), hours(queue._replace(is_whole=False), after_nine)) == (10, 7)


def test_a_job_in_a_reservation_uses_its_nodes_and_goes_before_higher_tiers():
    assert hours(cluster(reservations=reserved(-1, inf)), asking(job(1, 1), reservation="r")) == 0
    assert hours(cluster(FULL, job(4, 3, "2", tier=9)), asking(job(4, 1), reservation="r")) == 5


@pytest.mark.parametrize(
    ("reservation", "expected"),
    [(reserved(3, 9), 0), (reserved(3, inf), 0), (reserved(-1, 4), 4), (reserved(1, 9, nodes=0b10), 0)],
)
def test_a_reservation_delays_only_a_job_that_would_overlap_it(reservation, expected):
    assert hours(cluster(reservations=reservation), job(1, 2)) == expected


def test_a_promise_that_a_reservation_puts_off_leaves_a_longer_gap():
    """The job ahead cannot end between hours 5 and 7, so it is promised the node from hour 9."""
    assert hours(cluster(HALF_FULL, WHOLE_NODE, reservations=reserved(7, 9)), job(1, 6)) == 0


def test_a_promise_is_for_the_node_that_comes_free_first():
    queue = cluster(HALF_FULL, job(2, 2, "3", nodes=0b10, runs=True), job(4, 3, "2", nodes=0b11))
    assert hours(queue, job(1, 9), job(1, 9, nodes=0b10)) == [0, 5]


def test_of_many_nodes_too_the_promise_is_for_the_one_that_comes_free_first():
    running = [job(2, 2 if at == 17 else 9, str(100 + at), nodes=1 << at, runs=True) for at in range(20)]
    queue = cluster(*running, job(4, 3, "2", nodes=2**20 - 1), size=20)
    assert hours(queue, job(1, 20), job(1, 20, nodes=1 << 17)) == [0, 5]


def test_a_job_on_two_nodes_is_promised_both_from_when_the_later_is_free():
    queue = cluster(HALF_FULL, job(4, 3, "2", nodes=0b11, count=2))
    assert hours(queue, job(1, 4, nodes=0b10), job(1, 6, nodes=0b10)) == [0, 8]


def test_a_promise_pushes_the_next_job_to_another_node():
    """Job 2 has the second node from hour 2 to 12, so job 4 is promised the first from hour 5."""
    running = HALF_FULL, job(4, 2, "3", nodes=0b10, runs=True)
    assert hours(cluster(*running, job(4, 10, "2", nodes=0b10), job(4, 3, "4", nodes=0b11)), job(1, 6)) == 8


@pytest.mark.parametrize(("most", "expected"), [(1, 0), (2, 8)])
def test_only_so_many_tasks_of_an_array_are_promised_nodes(most, expected):
    running = HALF_FULL, job(4, 4, "3", nodes=0b10, runs=True)
    assert hours(cluster(*running, job(4, 3, "2", nodes=0b11, tasks=2), max_array_tasks=most), job(1, 6)) == expected


def test_a_coarse_resolution_narrows_the_gap():
    assert hours(cluster(HALF_FULL, WHOLE_NODE, resolution=2 * HOUR), job(1, 4.5), job(1, 3.5)) == [8, 0]


@pytest.mark.parametrize("setting", ["max_job_test", "max_job_user", "max_job_part", "max_job_user_part"])
def test_the_last_job_within_a_limit_on_tests_is_still_backfilled(setting):
    assert hours(cluster(HALF_FULL, WHOLE_NODE, **{setting: 2}), job(1, 4)) == 0


def test_one_users_tests_do_not_count_against_another():
    assert hours(cluster(HALF_FULL, WHOLE_NODE, max_job_user=1), job(1, 4, owner="me")) == 0


def test_one_partitions_tests_count_against_all_its_users_and_no_other_partition():
    queue, mine = cluster(HALF_FULL, WHOLE_NODE, max_job_part=1), job(1, 4, owner="me")
    assert hours(queue, mine, asking(mine, partition="another")) == [8, 0]


def test_without_backfill_a_waiting_job_closes_its_whole_partition_and_no_other():
    elsewhere = job(1, 1, nodes=0b10)
    assert hours(cluster(FULL, WHOLE_NODE, max_job_test=0), elsewhere) == 5
    assert hours(cluster(FULL, asking(WHOLE_NODE, partition_nodes=1), max_job_test=0), elsewhere) == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"min_age_reserve": HOUR},
        {"min_prio_reserve": 50, "priority": WEIGHED},
        {"min_prio_reserve": 99},  # which means nothing where all go in the order of submission
        {"job_part_count_reserve": 1},
        {"window": 6 * HOUR},
    ],
)
def test_a_job_that_just_meets_the_bar_for_a_promise_keeps_its_node(settings):
    ahead = WHOLE_NODE._replace(eligible=-HOUR, user_priority=50)
    assert hours(cluster(HALF_FULL, ahead, **settings), job(1, 6)) == 8


@pytest.mark.parametrize(("name", "enough"), [("gres/gpu", 4), ("cpu", 3), ("node", 3), ("jobs", 2)])
def test_a_limit_counts_what_a_job_takes_on_all_its_nodes(name, enough):
    def waited(most):
        quotas = limit(name, most)
        return hours(cluster(job(2, 5, "1", runs=True, quotas=quotas)), job(1, 1, nodes=0b11, count=2, quotas=quotas))

    assert (waited(enough), waited(enough - 1)) == (0, 5)


def test_the_jobs_of_one_holder_do_not_count_against_another():
    theirs = (Quota(("another qos",), (("jobs", 1),)),)
    assert hours(cluster(job(1, 5, "1", runs=True, quotas=theirs)), job(1, 1, quotas=limit("jobs", 1))) == 0


def test_a_limit_on_running_minutes_counts_only_the_time_that_a_job_has_left():
    """Of 13 GPU hours, two GPUs for two more hours take 4."""
    meter = (Quota(("qos",), (), (("gres/gpu", 13 * 60),)),)
    queue = cluster(job(2, 5, "1", runs=True, quotas=meter, started=-3 * HOUR), priority=WEIGHED)
    assert hours(queue, job(1, 9, quotas=meter), job(1, 11, quotas=meter)) == [0, 1]


def test_a_dependency_on_an_array_waits_for_its_last_task():
    assert hours(cluster(job(4, 2, "1", tasks=3)), job(1, 1, nodes=0b10, after=(Awaited(("1", "ends")),))) == 6


def test_a_dependency_on_one_task_waits_for_that_task_alone():
    queue = cluster(job(1, 2, "1", task_id="1_1", runs=True), job(1, 7, "1", task_id="1_2", runs=True))
    assert hours(queue, *(job(1, 1, after=(Awaited((name, "ends")),)) for name in ("1_1", "1"))) == [2, 7]


def test_a_job_ahead_that_may_not_begin_yet_holds_no_place():
    assert hours(cluster(WHOLE_NODE._replace(eligible=2 * HOUR)), job(4, 9)) == 0


def test_a_job_that_is_known_not_to_start_now_waits_for_an_end_on_its_nodes():
    queue = cluster(HALF_FULL, job(1, 2, "2", nodes=0b10, runs=True))
    assert hours(queue, job(1, 1, is_blocked=True)) == 5


def test_on_empty_nodes_it_waits_for_an_end_in_its_partition_if_one_is_to_come():
    blocked = job(1, 1, nodes=0b10, is_blocked=True)
    assert (hours(cluster(HALF_FULL), blocked), hours(cluster(), blocked)) == (5, 0)


def test_queued_jobs_wait_for_each_other_and_requests_do_not():
    mine = job(4, 2, "2"), job(4, 2, "3")
    assert (hours(cluster(FULL), *mine, are_queued=True), hours(cluster(FULL), *mine)) == ([5, 7], [5, 5])


def test_a_queued_job_waits_for_the_queued_job_that_it_depends_on():
    second = job(1, 1, "3", nodes=0b10, after=(Awaited(("2", "ends")),))
    assert hours(cluster(FULL), WHOLE_NODE, second, are_queued=True) == [5, 8]


def test_a_later_task_waits_for_those_before_it_and_counts_them_as_ahead():
    (wait,) = simulate(cluster(FULL), FULL_LENGTH, [job(4, 2, "2", tasks=9, tasks_before=3)], are_queued=True)
    assert (round(wait.likely / HOUR), wait.basis.jobs_ahead) == (11, 3)


def test_the_jobs_ahead_are_the_earlier_tasks_that_may_run_on_its_nodes():
    once = limit("jobs", 1)
    ahead = job(4, 1, "2", tasks=3), either(job(4, 1, "3"), job(4, 1, nodes=0b11))
    others = job(4, 1, "4", nodes=0b10), job(4, 1, "5", user_priority=-1), job(4, 1, "6", quotas=once)
    waits = simulate(cluster(job(4, 5, "1", runs=True, quotas=once), *ahead, *others), None, [job(4, 1), job(3, 1)])
    assert [wait.basis.jobs_ahead for wait in waits] == [4, 4]


def test_the_jobs_ahead_in_a_sample_are_scaled_up_to_all_its_nodes():
    queue = cluster(FULL, job(4, 1, "2", tasks=2), size=4, in_service=0b1001)._replace(
        sampled=0b1001, share_of_jobs=0.25
    )
    assert wait_of(queue, job(4, 1, nodes=0b0111)).basis.jobs_ahead == 6


def test_running_and_waiting_jobs_end_as_early_as_their_owners_jobs_did():
    wait = wait_of(cluster(job(4, 8, "1", runs=True), job(4, 16, "2")), job(4, 1), QUARTER_LENGTH)
    assert wait.likely == pytest.approx(6 * HOUR, rel=0.12)


def test_the_plan_by_limits_trusts_every_limit():
    (found,) = played(cluster(job(4, 8, "1", runs=True), job(4, 16, "2")), QUARTER_LENGTH, [job(4, 1)])
    assert found.by_limits == 24 * HOUR > 3 * max(found.runs)


def test_a_running_shell_lasts_until_its_limit_however_early_other_jobs_end():
    shell = job(4, 8, "1", runs=True, runs_to_limit=True, started=-HOUR)
    assert wait_of(cluster(shell), job(4, 1), QUARTER_LENGTH).likely == pytest.approx(7 * HOUR, abs=5)


def test_a_job_without_a_limit_is_taken_to_run_the_longer_the_longer_it_has_run():
    young, old = (hours(cluster(job(4, inf, "1", runs=True, started=-age * HOUR)), job(4, 1)) for age in (1, 100))
    assert 0 < young < 48 < old < 1000


@pytest.mark.parametrize("tasks", [300, 3000, 1_000_000])
def test_a_run_gets_through_an_array_of_any_length_however_small_its_budget(tasks):
    """Two nodes each get through one task an hour."""
    running = [job(4, 1, "1", nodes=nodes, runs=True) for nodes in (0b01, 0b10)]
    wait = wait_of(cluster(*running, job(4, 1, "2", nodes=0b11, tasks=tasks)), job(4, 1, nodes=0b11), effort=0.005)
    assert wait.nodes and wait.likely == pytest.approx(tasks / 2 * HOUR, rel=0.02)


def test_a_run_reaches_a_far_task_of_an_array_and_the_end_of_all():
    array, after = (
        job(4, 1, "2", tasks=1000, tasks_before=900),
        job(1, 1, "3", nodes=0b10, after=(Awaited(("2", "ends")),)),
    )
    assert hours(cluster(), array, after, are_queued=True) == [900, 1000]


def test_a_run_that_is_cut_off_gives_only_the_starts_that_it_reached(monkeypatch):
    monkeypatch.setattr(runs, "_WORK_TO_FINISH", 2000)
    queue = cluster(FULL, *(job(4, 1, str(number)) for number in range(2, 200)))
    late, at_once = played(queue, FULL_LENGTH, [job(4, 1), job(4, 1, nodes=0b10)], effort=0.001)
    assert (late.runs, late.by_limits, at_once.runs) == ((), inf, (0,))


def test_deep_in_a_very_long_queue_one_job_is_played_for_several_and_the_wait_is_the_same():
    queue = cluster(FULL, *(job(4, 1, str(number)) for number in range(2, 3002)))
    first, last = simulate(queue, FULL_LENGTH, [job(4, 1, user_priority=1), job(4, 1)], effort=0.05)
    assert (round(first.likely / HOUR), last.basis.jobs_ahead) == (5, 3000)
    assert last.likely == pytest.approx(3005 * HOUR, rel=0.02)
    assert len(shortened(queue, []).jobs) < 200


def test_a_job_that_another_depends_on_is_never_left_out_of_a_long_queue():
    queue = cluster(*(job(4, 1, str(number)) for number in range(1, 2001)))
    assert "1999" in {one.id for one in shortened(queue, [job(1, 1, after=(Awaited(("1999", "ends")),))]).jobs}


def test_a_wide_job_is_as_much_narrower_in_a_sample_as_its_nodes_are_fewer():
    running = job(4, 5, "1", nodes=0b01, runs=True), job(4, 2, "2", nodes=0b10, runs=True)
    queue = cluster(*running, size=8, in_service=0b11)._replace(sampled=0b11)
    assert hours(queue, job(4, 1, nodes=0xFF, count=4), job(4, 1, nodes=0xFF, count=8)) == [2, 5]


def test_a_forecast_gives_way_to_the_screen():
    pauses = []
    simulate(cluster(FULL), None, [job(4, 1)], pause=lambda: pauses.append(1))
    assert len(pauses) >= runs.MOST_RUNS


def test_a_job_that_can_start_waits_for_one_pass_of_backfill():
    assert wait_of(cluster(interval=45), job(1, 1)).likely == 45


def test_the_likely_wait_is_the_median_of_the_runs_and_the_range_holds_four_in_five():
    wait = wait_of(cluster(FULL), job(4, 1), None)
    waits = sorted(wait.samples)
    assert (len(waits), wait.likely) == (21, pytest.approx(waits[10], abs=2))
    assert waits[0] <= wait.low <= waits[2] + 2 and wait.high > waits[18]


def test_the_range_begins_no_sooner_than_any_of_many_runs():
    wait = wait_of(CERTAIN, job(4, 1), QUARTER_LENGTH)
    assert wait.low == wait.likely < wait.high


def test_behind_the_users_own_jobs_the_range_ends_with_their_limit():
    assert wait_of(CERTAIN, job(4, 1, is_at_own_limit=True)).high == pytest.approx(5 * HOUR, abs=2)


def test_few_runs_widen_the_range_at_both_ends(monkeypatch):
    def with_runs(number):
        monkeypatch.setattr(runs, "MOST_RUNS", number)
        return wait_of(CERTAIN, job(4, 1, is_at_own_limit=True))

    one, some = with_runs(1), with_runs(9)
    assert one.low < some.low < some.likely == one.likely < some.high < one.high


@pytest.mark.parametrize(
    ("queue", "history"),
    [
        (CERTAIN, None),
        (CERTAIN._replace(is_whole=False), QUARTER_LENGTH),
        (CERTAIN._replace(sampled=1), QUARTER_LENGTH),
    ],
    ids=["no history", "format 1", "a sample"],
)
def test_what_is_not_seen_widens_the_range(queue, history):
    rougher, usual = wait_of(queue, job(4, 1), history), wait_of(CERTAIN, job(4, 1), QUARTER_LENGTH)
    assert rougher.likely == usual.likely and rougher.high > usual.high


@pytest.mark.parametrize(
    ("queue", "asked"),
    [
        (cluster(), job(1, 1, eligible=9 * HOUR)),
        (cluster(reservations=reserved(1, 9)), job(1, 2)),
        (cluster(reservations=reserved(1, 9)), job(1, 2, nodes=0b11, count=2)),
        (cluster(HALF_FULL), job(1, 1, after=(Awaited(("1", "starts"), 9 * HOUR),))),
        (cluster(reservations=reserved(1, 9) + reserved(1, 20, 0b10)), either(job(1, 2), job(1, 2, nodes=0b10))),
    ],
    ids=["begin", "reservation", "one of two nodes reserved", "delay", "the sooner of two partitions"],
)
def test_a_wait_for_a_fixed_moment_is_not_in_doubt(queue, asked):
    wait = wait_of(queue, asked)
    assert (wait.low, wait.high) == pytest.approx((9 * HOUR, 9 * HOUR), abs=5)


def test_an_owners_points_come_from_the_job_whose_priority_is_freshest():
    waiting, dependent = job(1, 1, user_priority=1), job(1, 1, user_priority=2, after=(Awaited(("1", "ends")),))
    newer, older = (job(1, 9, runs=True, user_priority=age, started=-age) for age in (3, 4))
    queues = cluster(waiting, newer, dependent), cluster(newer, older, dependent)
    assert [queue.user_priorities() for queue in queues] == [{"other": 1}, {"other": 3}]


def test_the_tasks_of_an_array_run_as_long_as_each_other_and_other_jobs_do_not():
    def end_together(*ids):
        one, both = simulate(cluster(*(job(2, 5, id, runs=True) for id in ids)), None, [job(2, 1), job(4, 1)])
        return one.samples == both.samples

    assert (end_together("1", "1"), end_together("1", "2")) == (True, False)


def test_the_users_own_queued_jobs_count_among_those_ahead():
    waits = simulate(cluster(FULL), None, [job(4, 2, "2"), job(4, 2, "3")], are_queued=True)
    assert [wait.basis.jobs_ahead for wait in waits] == [0, 1]


def test_a_job_is_not_started_where_it_would_run_into_a_reservation():
    assert hours(cluster(job(4, 2, "2"), reservations=reserved(1, 9)), job(4, 0.5)) == 0


def test_a_reservation_of_one_node_does_not_put_off_the_promise_of_another():
    assert hours(cluster(HALF_FULL, job(4, 3, "2", nodes=0b11), reservations=reserved(-1, 20, 0b10)), job(1, 6)) == 8


def test_a_start_is_dated_back_to_when_its_node_came_free():
    """The second end comes too soon after the first for a pass of its own."""
    first, second = (job(4, 5 + at / 60, "1", nodes=1 << at, runs=True, runs_to_limit=True) for at in (0, 1))
    assert set(wait_of(cluster(first, second), job(4, 1, nodes=0b10)).samples) == {5 * HOUR + 60}


def test_running_minutes_are_counted_down_half_a_period_late():
    """Of 13 GPU hours the request needs 9, so the job on two GPUs must be down to two hours."""
    meter = (Quota(("qos",), (), (("gres/gpu", 13 * 60),)),)
    queue = cluster(job(2, 5, "1", runs=True, runs_to_limit=True, quotas=meter), priority=WEIGHED._replace(period=600))
    assert set(wait_of(queue, job(1, 9, quotas=meter)).samples) == {3 * HOUR + 300}
