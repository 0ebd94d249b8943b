"""What the forecast makes of each job in squeue's listing."""

import pytest

from gputui.forecast import sampling
from gputui.forecast.from_cluster import QueueAtStart
from gputui.forecast.node_schedule import spans_on
from gputui.forecast.queued_requests import gpus_queued_for
from gputui.forecast.sampling import LARGE_QUEUE, Sample
from tests.forecast.conftest import MINE, NOW

RUNNING = {"State": "RUNNING", "NodeList": "amp01", "Reason": "None", "StartTime": str(NOW - 60)}


def most_running(job):
    return [most for quota in job.requests[0].quotas for name, most in quota.allows if name == "jobs"]


def test_a_job_is_eligible_from_its_begin_time(simulated):
    assert simulated({"Reason": "BeginTime", "StartTime": str(NOW + 900)}).eligible == pytest.approx(900, abs=1)


def test_an_array_keeps_its_tasks_and_its_throttle(simulated):
    job = simulated({"JobArrayID": "7_[1-9%2]"})
    assert (job.id, job.tasks, most_running(job)) == ("7", 9, [2])


@pytest.mark.parametrize(("reason", "most"), [("AssocMaxJobsLimit", [1]), ("Priority", [])])
def test_a_user_at_a_hidden_limit_runs_no_more_jobs_than_now(simulated, reason, most):
    assert most_running(simulated({"Reason": reason}, RUNNING | {"JobArrayID": "6"})) == most


def test_a_nice_job_ranks_lower(simulated):
    plain, nice = (simulated({"Nice": nice}).requests[0].job_priority for nice in ("0", "50"))
    assert nice == plain - 50


@pytest.mark.parametrize(("name", "expected"), [("interactive", True), ("train", False)])
def test_the_users_own_shell_is_taken_to_run_to_its_limit(simulated, name, expected):
    assert simulated(MINE | {"Name": name}).runs_to_limit == expected


@pytest.mark.parametrize(
    ("reason", "at_own_limit", "blocked"),
    [("QOSMaxGRESPerUser", True, False), ("QOSGrpGRES", False, False), ("Resources", False, True)],
)
def test_the_reason_tells_what_holds_the_users_own_job(simulated, reason, at_own_limit, blocked):
    job = simulated(MINE | {"Reason": reason})
    assert (job.is_at_own_limit, job.is_blocked) == (at_own_limit, blocked)


def test_each_task_counts_among_the_queued_gpus(cluster):
    with_array = cluster({"JobArrayID": "7_[1-9]", "tres-per-node": "gres:gpu:a100:1"})
    assert sum(gpus_queued_for(with_array, kind) for kind in with_array.topology.kinds) == pytest.approx(9, abs=1)


@pytest.mark.parametrize(("reason", "kinds"), [("Resources", ["queued"]), ("JobHeldUser", [])])
def test_a_held_jobs_old_plan_is_not_drawn(cluster, reason, kinds):
    planned = cluster({"Reason": reason, "SchedNodes": "amp01", "StartTime": str(NOW + 60)})
    assert [span.kind for span in spans_on(planned, planned.topology.position["amp01"])] == kinds


def test_a_sample_keeps_the_users_own_job_even_if_it_depends_on_another(cluster, monkeypatch):
    monkeypatch.setattr(sampling, "FEW_NODES", 1)
    dependent = {"Reason": "Dependency", "Dependency": "afterok:1(unfulfilled)"}
    two = cluster(dependent | MINE, dependent | {"JobArrayID": "8"})
    mine, other = two.jobs
    assert [job.id for job in Sample(two, [mine, *[other] * 2 * LARGE_QUEUE]).jobs] == ["7"]


def test_a_job_on_several_nodes_is_drawn_with_its_share_of_the_gpus(cluster):
    wide = RUNNING | {"NodeList": "amp[01-02]", "NumNodes": "2", "tres-per-job": "gres:gpu:6"}
    running = cluster(wide | {"tres-alloc": "cpu=2,mem=2G,node=2,gres/gpu=6"})
    (span,) = spans_on(running, running.topology.position["amp02"])
    assert (span.kind, span.start, span.gpus) == ("running", 0, 3)
    assert span.end == pytest.approx(3540, abs=1)


def test_a_singleton_waits_for_its_owners_latest_job(cluster):
    singleton = {"JobArrayID": "8", "Reason": "Dependency", "Dependency": "singleton(unfulfilled)"}
    *_, last = QueueAtStart(cluster(RUNNING, singleton)).waiting.values()
    assert [awaited.event for awaited in last.after] == [("7", "ends")]
