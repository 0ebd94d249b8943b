"""Jobs and arrays as rows: their order, the task in focus, and their clocks."""

from dataclasses import replace
from itertools import combinations

import pytest

from gputui.jobs.rows import checked_id, row_named, rows_of, tasks_of, with_cancelled_tasks, with_earlier_tasks
from gputui.model.job import JobId
from tests.jobs.past_jobs import ENDED, job_of

BY_INTEREST = [
    {"state": "RUNNING"},
    {"state": "PENDING", "nodes": ()},
    {"state": "FAILED"},
    {"state": "CANCELLED"},
    {"state": "COMPLETED"},
    {"state": "CANCELLED", "nodes": ()},
]


def row_of(*jobs):
    (row,) = rows_of(jobs)
    return row


def test_zeros_before_an_id_or_a_task_are_dropped():
    assert [checked_id(text) for text in ("0100_007", "12+00")] == ["100_7", "12+0"]


def test_the_newest_comes_first_and_an_array_is_as_old_as_its_first_task():
    jobs = [job_of("99", submitted=20), job_of("100", submitted=20), job_of("3", submitted=30)]
    array = [job_of("7_0", submitted=10), job_of("7_1", submitted=40)]
    assert [row.id for row in rows_of([*array, *jobs])] == ["3", "100", "99", "7"]


def test_the_task_most_worth_a_look_is_in_focus():
    for first, second in combinations(BY_INTEREST, 2):
        assert row_of(job_of("7_0", **second), job_of("7_1", **first)).focus.id == "7_1"


def test_tasks_are_in_the_order_of_their_numbers():
    row = row_of(job_of("7_10", raw_id="7"), job_of("7_2", raw_id="9"))
    assert ([job.id for job in row.records], row.focus.id) == (["7_2", "7_10"], "7_2")


def test_the_counts_are_in_the_order_of_interest_and_only_for_an_array():
    row = row_of(job_of("7_0", "COMPLETED"), job_of("7_1"), job_of("7_2", "RUNNING"), job_of("7", "CANCELLED"))
    assert list(row.counts.items()) == [("RUNNING", 1), ("FAILED", 1), ("COMPLETED", 1)]
    assert row_named(JobId("7_1"), row.records).counts == {}


def test_the_first_component_speaks_for_a_heterogeneous_job():
    assert row_of(job_of("7+1", raw_id="8"), job_of("7+0", "COMPLETED")).focus.id == "7+0"


def test_a_task_is_found_by_its_raw_id_but_the_arrays_number_means_the_array():
    jobs = [job_of("7_0", raw_id="8"), job_of("7_1"), job_of("20_[0-5]", "PENDING", raw_id="20")]
    assert (row_named(JobId("8"), jobs).id, row_named(JobId("7"), jobs).is_array) == ("7_0", True)
    assert (row_named(JobId("20_3"), jobs).id, row_named(JobId("7_3"), jobs)) == ("20_3", None)


def test_a_row_of_the_queue_speaks_for_a_task_only_if_it_lists_it():
    task = row_named(JobId("7_3"), [job_of("7_3")])
    assert [task.is_within(JobId(queued)) for queued in ("7_[1-5:2]", "7_[2-6:2]")] == [True, False]


def test_an_array_never_starts_only_if_all_that_is_left_of_it_is_stuck():
    stuck = job_of("7_[2-5]", "PENDING", reason="PartitionTimeLimit")
    assert row_of(job_of("7_0"), stuck).never_starts
    assert not row_of(job_of("7_0", "RUNNING", reason="PartitionTimeLimit"), stuck).never_starts
    assert not row_of(job_of("7_0", "PENDING", reason="Priority"), stuck).never_starts


@pytest.mark.parametrize(("now", "since"), [(ENDED + 90, 30), (ENDED, 0)])
def test_an_array_ended_when_its_last_task_did(now, since):
    row = row_of(job_of("7_0"), job_of("7_1", "COMPLETED", ended=ENDED + 60)).at(now)
    assert (row.seconds_since_end, row.seconds_left) == (since, None)


@pytest.mark.parametrize(
    ("state", "limit", "now", "left"),
    [("RUNNING", 5, -9.6, 10), ("RUNNING", 5, 20, 0), ("RUNNING", None, -9, None), ("SUSPENDED", 5, -9, None)],
)
def test_time_is_left_only_to_a_running_job_with_a_limit(state, limit, now, left):
    row = row_of(job_of(state=state, limit_minutes=limit)).at(ENDED + now)
    assert (row.seconds_left, row.seconds_since_end) == (left, None)


def test_a_job_whose_end_is_unknown_has_no_age():
    assert row_of(job_of(ended=None)).at(ENDED).seconds_since_end is None


def test_a_forgotten_task_that_was_seen_to_fail_stays_and_comes_into_focus_at_the_end():
    earlier = row_of(job_of("7_0"), job_of("7_1"))
    row = with_earlier_tasks(row_of(job_of("7_1", "COMPLETED")), earlier)
    assert (row.counts, row.focus.id, row.may_lack_tasks) == ({"FAILED": 1, "COMPLETED": 1}, "7_0", False)
    assert with_earlier_tasks(row, replace(earlier, may_lack_tasks=True)).may_lack_tasks


def test_a_forgotten_task_whose_end_was_not_seen_is_missed():
    row = with_earlier_tasks(row_of(job_of("7_1")), row_of(job_of("7_0", "RUNNING"), job_of("7_1", "RUNNING")))
    assert (tasks_of(row.records), row.may_lack_tasks) == ({1}, True)


def test_tasks_that_left_no_record_count_as_cancelled():
    row = with_cancelled_tasks(row_of(job_of("7_0", "COMPLETED")), {1, 2, 5})
    assert (row.counts, row.all_completed, row.failed) == ({"COMPLETED": 1, "CANCELLED": 3}, False, False)
