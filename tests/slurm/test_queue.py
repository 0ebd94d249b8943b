"""squeue's listing, read into jobs."""

from math import inf

import pytest

from gputui.model.cluster import User
from gputui.model.job import GresNeed
from gputui.slurm.queue import read_jobs
from tests.slurm.listings import jobs_txt

JOB = {"JobArrayID": "7", "UserName": "me", "State": "PENDING", "Partition": "gpu", "PriorityLong": "9"}
JOB |= {"tres-alloc": "cpu=4,mem=8G,node=2,gres/gpu=4", "tres-per-node": "gres/gpu:A100=2", "TimeLimit": "30:00"}


def read(*changes, release=(24, 11)):
    problems = []
    jobs = read_jobs(jobs_txt([JOB | row for row in changes]), User("me", (), 1), None, release, problems)
    return jobs, [problem.message for problem in problems]


def test_anyones_job_has_its_needs_and_only_ones_own_a_request():
    (mine, other), _ = read({"Name": "train"}, {"JobArrayID": "8", "UserName": "other", "Name": "secret"})
    assert mine.needs is other.needs
    assert (other.needs.nodes, other.needs.memory, other.needs.time_limit) == (2, 8192, 1800)
    assert other.needs.gres == (GresNeed("gpu", "A100", 4),)
    assert (mine.mine, mine.name, mine.request.get("gres")) == (True, "train", "gpu:A100:2")
    assert (other.mine, other.name, other.request) == (False, "", None)


@pytest.mark.parametrize(
    ("release", "cell", "option"),
    [
        ((24, 11), "NO", ""),
        ((26, 5), "NO", None),
        ((26, 5), "NODE", ""),
        ((24, 11), "USER", "user"),
        ((24, 11), "OK", None),
    ],
)
def test_the_request_and_the_needs_agree_on_whole_nodes(release, cell, option):
    (job,), _ = read({"OverSubscribe": cell}, release=release)
    assert (job.request.get("exclusive"), job.needs.exclusive) == (option, option == "")


def test_a_job_without_nodes_still_has_its_begin_time():
    (job,), _ = read(
        {"UserName": "other", "Reason": "BeginTime", "StartTime": "1900000000", "SubmitTime": "1800000000"}
    )
    assert (job.expected_start, job.submitted) == (1900000000, 1800000000)


def test_every_kind_of_hold_is_pending():
    jobs, _ = read(*({"State": state} for state in ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "SUSPENDED")))
    assert [job.pending for job in jobs] == [True, True, True, False]


def test_a_detail_that_cannot_be_read_costs_only_itself():
    (job,), problems = read({"UserName": "other", "TimeLimit": "soon", "tres-per-node": "gres/gpu:a:b:c", "Nice": "x"})
    assert (job.needs.time_limit, job.needs.gres, job.needs.nice, problems) == (inf, (GresNeed("gpu", None, 4),), 0, [])


def test_a_row_that_cannot_be_read_costs_only_itself():
    jobs, problems = read({"tres-alloc": "cpu=many"}, {"JobArrayID": "8"})
    assert ([job.id for job in jobs], problems) == (["8"], ["job 7 was skipped: cpu=many is not an amount"])
