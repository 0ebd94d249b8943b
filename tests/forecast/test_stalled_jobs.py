"""Jobs that sit pending on the idle lab, for no reason in sight."""

import pytest

from gputui.report.summary import sentence
from gputui.verdict.judge import judge
from tests.forecast.conftest import NOW
from tests.support import request_of

OLD = {"EligibleTime": str(NOW - 3 * 3600), "tres-per-node": "gres:gpu:a100:1"}
ASKED = request_of("-p gpu --gres=gpu:a100:1 -t 60")


def test_a_like_job_that_waits_beside_free_nodes_casts_doubt(cluster):
    read = cluster(OLD)
    verdict = judge(read, ASKED)
    assert sentence(read, verdict).startswith("Probably starts now")
    assert list(map(str, verdict.doubts)) == [
        "1 job like it (7) has room too, and has waited 3 h for no reason that gputui can see"
    ]


def test_where_those_of_three_users_do_the_start_is_unknown(cluster):
    read = cluster(*(OLD | {"JobArrayID": id, "UserName": f"user{id}"} for id in "123"))
    verdict = judge(read, ASKED)
    assert verdict.may_start
    assert sentence(read, verdict).startswith(
        "Unknown: there is room for it, but 3 jobs like it (1, 2 and 3) have room"
    )


@pytest.mark.parametrize(
    "cells",
    [
        {"EligibleTime": str(NOW - 20)},
        {"Reason": "JobHeldUser"},
        {"Reason": "AssocGrpGRES"},
        {"Reason": "Licenses"},
        {"Reason": "Dependency", "Dependency": "afterok:1(unfulfilled)"},
        {"Partition": "hopper", "tres-per-node": "gres:gpu:1"},
        {"tres-per-node": "gres:gpu:p100:1"},
        {"tres-per-node": "N/A", "tres-alloc": "cpu=1,mem=1G,node=1"},
        {"tres-alloc": "cpu=1,mem=9T,node=1,gres/gpu=1"},
        {"tres-alloc": "cpu=3,mem=3G,node=3,gres/gpu=3"},
        {"Feature": "nosuch"},
    ],
    ids=lambda cells: next(iter(cells.values())),
)
def test_a_job_that_is_new_unlike_or_held_back_by_something_in_sight_casts_none(cluster, cells):
    verdict = judge(cluster(OLD | cells), ASKED)
    assert (verdict.outcome, verdict.doubts) == ("starts", ())


def test_nor_does_one_that_is_too_long_for_the_gap_before_a_promise(cluster):
    first = {"JobArrayID": "6", "PriorityLong": "900", "Reason": "Resources", "SchedNodes": "amp[01-02]"}
    first |= {"StartTime": str(NOW + 7200), "EndTime": str(NOW + 9000), "tres-alloc": "cpu=9,mem=9G,node=9,gres/gpu=9"}
    assert judge(cluster(first, OLD | {"TimeLimit": "5:00:00"}), ASKED).doubts == ()
    assert judge(cluster(first, OLD), ASKED).doubts


def test_nor_one_that_backfill_does_not_reach(cluster):
    first = {"JobArrayID": "6", "PriorityLong": "900", "tres-alloc": "cpu=1,mem=9T,node=1"}
    verdict = judge(cluster(first, OLD, config=("bf_interval=1", "bf_interval=1,bf_max_job_user=1")), ASKED)
    assert (verdict.outcome, verdict.doubts) == ("starts", ())
