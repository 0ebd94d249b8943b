"""From a snapshot's listings to the simulator's jobs, to waits, and to what is drawn on a node."""

from collections import Counter
from datetime import UTC, datetime
from math import inf

import pytest

from gputui.forecast import runs, sampling
from gputui.forecast.estimate import Forecaster
from gputui.forecast.from_cluster import QueueAtStart, job_for_verdict
from gputui.forecast.inputs import Awaited
from gputui.forecast.node_schedule import Span, spans_on
from gputui.forecast.past import History
from gputui.forecast.queued_requests import NodeCapacities, gpus_queued_for
from gputui.forecast.wait import NO_WAIT, Wait
from gputui.verdict.judge import judge
from tests.forecast.conftest import MINE, NOW
from tests.forecast.queues import FULL_LENGTH, HOUR
from tests.support import IDLE, cluster_of, request_of

RUNNING = {"JobArrayID": "6", "State": "RUNNING", "NodeList": "amp01", "Reason": "None", "StartTime": str(NOW - 600)}
HELD = {"JobArrayID": "5", "Reason": "JobHeldUser"}
ALL_OF_AMP01 = {"ReqNodes": "amp01", "tres-alloc": "cpu=1,mem=1G,node=1,gres/gpu=4", "tres-per-node": "gres:gpu:4"}
FOR_FIVE_HOURS = RUNNING | ALL_OF_AMP01 | {"TimeLimit": "5:10:00", "EndTime": str(NOW + 5 * HOUR)}
IN_GPU = {"amp01", "amp02", "mixed01", "rtx01", "rtx02"}
WEIGHTS = "priority/multifactor\nPriorityWeightAge = 1000\nPriorityMaxAge = 01:00:00\nPriorityCalcPeriod = 00:06:00"
MULTIFACTOR = {"config": ("priority/basic", f"{WEIGHTS}\nPriorityWeightPartition = 200")}
HIDDEN = {"config": ("PrivateData             = none", "PrivateData = jobs")}


def moment(hours):
    return datetime.fromtimestamp(NOW + hours * HOUR, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def reservation(start, end, flags="SPEC_NODES"):
    text = f"ReservationName=r StartTime={moment(start)} EndTime={moment(end)}\n   Nodes=rtx02 Flags={flags}\n"
    text += f"   Users=other State={'ACTIVE' if start < 0 else 'INACTIVE'}\n"
    return {"reservations": ("No reservations in the system", text)}


def amp01(state="MIXED", cpus=1, memory=1024, gpus=4):
    """The change that puts the node in this state, with so much in use."""
    idle = (IDLE / "nodes.txt").read_text().partition("\n\n")[0]
    used = idle.replace("CPUAlloc=0", f"CPUAlloc={cpus}").replace("AllocMem=0", f"AllocMem={memory}")
    return {"nodes": (idle, used.replace("a100:0(", f"a100:{gpus}(").replace("State=IDLE", f"State={state}"))}


def after(condition):
    return {"Reason": "Dependency", "Dependency": condition}


def names(cluster, nodes):
    return set(cluster.topology.names(nodes))


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 5)


def as_job(cluster, options, queued_as=""):
    verdict = judge(cluster, request_of(f"-p gpu -t 60 {options}"), queued_as)
    return job_for_verdict(cluster, QueueAtStart(cluster), verdict)


def in_hours(wait):
    return wait and round(wait.likely / HOUR)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({}, IN_GPU),
        ({"tres-per-node": "gres:gpu:a100:1"}, {"amp01", "amp02"}),
        ({"tres-alloc": "cpu=1,node=1,gres/gpu=1,gres/gpu:rtx2080=1"}, {"rtx01", "rtx02"}),
        ({"Feature": "80gb|skylake"}, {"amp02", "rtx01", "rtx02"}),
        ({"ReqNodes": "rtx02"}, {"rtx02"}),
        ({"ReqNodes": "rtx02", "tres-alloc": "cpu=2,node=2,gres/gpu=2"}, IN_GPU),
        ({"tres-alloc": "cpu=40,node=1"}, IN_GPU - {"mixed01"}),
        ({"tres-alloc": "cpu=81,node=2"}, {"amp01", "amp02"}),
        ({"tres-alloc": "cpu=1,mem=600G,node=1"}, {"amp02"}),
        ({"tres-alloc": "cpu=1,node=1,gres/gpu=3", "tres-per-node": "gres:gpu:t4:3"}, set()),
        ({"TimeLimit": "2-00:00:00"}, IN_GPU),
        ({"TimeLimit": "2-00:01:00"}, set()),
    ],
)
def test_a_queued_job_competes_only_for_the_nodes_that_could_run_it(simulated, row, expected):
    assert names(cluster_of(IDLE), simulated(row).requests[0].nodes) == expected


def test_a_job_in_a_partition_that_is_down_competes_for_nothing(simulated):
    assert simulated({}, partitions=("State=UP", "State=DOWN")).requests[0].nodes == 0


def test_a_qos_may_lift_the_partitions_time_limit(simulated):
    job = simulated({"TimeLimit": "9-00:00:00"}, qos=("normal||", "normal|PartitionTimeLimit|"))
    assert names(cluster_of(IDLE), job.requests[0].nodes) == IN_GPU


@pytest.mark.parametrize(("flags", "expected"), [("SPEC_NODES", {"rtx02"}), ("FLEX", IN_GPU)])
def test_a_job_keeps_to_its_reservation_unless_that_is_flexible(simulated, flags, expected):
    (request,) = simulated({"Reservation": "r"}, **reservation(-1, 3, flags)).requests
    assert (names(cluster_of(IDLE), request.nodes), request.reservation) == (expected, "r")


def test_a_queued_jobs_totals_are_spread_over_its_nodes_and_rounded_up(simulated):
    (request,) = simulated({"tres-alloc": "cpu=5,mem=4G,node=2,billing=20,gres/gpu=6"}).requests
    assert (request.node_count, request.time_limit) == (2, HOUR)
    assert dict(request.per_node) == {"cpu": 3, "mem": 2048, "billing": 10, "gres/gpu": 3}


def test_a_queued_job_has_a_request_for_each_partition_that_is_in_sight(simulated):
    job = simulated({"Partition": "gpu,secret,whole"}, partitions=("PriorityTier=1", "PriorityTier=3"))
    assert [(one.partition, one.exclusive, one.tier) for one in job.requests] == [("gpu", False, 3), ("whole", True, 3)]
    assert [names(cluster_of(IDLE), one.partition_nodes) for one in job.requests] == [IN_GPU, {"amp02"}]


def test_a_queued_job_may_ask_for_whole_nodes(simulated):
    assert simulated({"OverSubscribe": "NO"}).requests[0].exclusive


def test_each_user_has_a_quota_of_their_own_under_a_limit_per_user(cluster):
    rows = ({"Partition": "win", "JobArrayID": id, "UserName": user} for id, user in (("7", "ann"), ("8", "bob")))
    quotas = [quota for job in QueueAtStart(cluster(*rows)).waiting.values() for quota in job.requests[0].quotas]
    assert [(quota.holder[-1], dict(quota.allows)) for quota in quotas] == [
        (user, {"gres/gpu": 2}) for user in ("ann", "bob")
    ]


def test_the_users_own_limits_are_not_guessed(simulated):
    assert simulated(MINE | {"Reason": "AssocMaxJobsLimit"}, MINE | RUNNING).requests[0].quotas == ()


@pytest.mark.parametrize(("reason", "guessed"), [("AssocGrpGRES", False), ("AssocMaxJobsLimit", True)])
def test_a_limit_that_the_account_shows_is_not_guessed_to_be_the_users(simulated, reason, guessed):
    job = simulated({"Reason": reason}, RUNNING, assoc_mgr=("GrpJobs=N(0)", "GrpJobs=50(0)"))
    assert (("unseen", "other") in [quota.holder for quota in job.requests[0].quotas]) == guessed


def test_gpu_types_are_counted_apart_only_on_a_node_that_mixes_them():
    idle = cluster_of(IDLE)
    amounts = {node.name: dict(own) for node, own in zip(idle.nodes, NodeCapacities(idle).amounts)}
    assert amounts["amp02"] == {"cpu": 64, "mem": 1024000, "gres/gpu": 4}
    assert amounts["mixed01"] == {"cpu": 12, "mem": 96000, "gres/gpu": 4, "gres/gpu:t4": 2, "gres/gpu:p100": 2}


def test_what_a_node_has_in_use_beyond_its_jobs_needs_is_held_until_the_last_one_ends(cluster):
    rows = RUNNING | {"TimeLimit": "9:00:00"}, RUNNING | {"JobArrayID": "8"}
    jobs = QueueAtStart(cluster(*rows, **amp01(cpus=10, memory=5000, gpus=3))).queue.jobs
    assert {job.id: dict(job.holds[0].amounts) for job in jobs} == {
        "8": {"cpu": 1, "mem": 1024, "gres/gpu": 1},
        "6": {"cpu": 9, "mem": 3976, "gres/gpu": 2},
    }


def test_of_two_jobs_with_one_limit_the_one_that_started_later_ends_last(cluster):
    rows = RUNNING, RUNNING | {"JobArrayID": "8", "StartTime": str(NOW - 900)}
    jobs = QueueAtStart(cluster(*rows, **amp01(gpus=3))).queue.jobs
    assert {job.id: dict(job.holds[0].amounts)["gres/gpu"] for job in jobs} == {"8": 1, "6": 2}


def test_a_job_holds_no_more_than_its_node_has_in_use(cluster):
    rows = RUNNING | ALL_OF_AMP01, RUNNING | {"JobArrayID": "8", "TimeLimit": "9:00:00"}
    jobs = QueueAtStart(cluster(*rows, **amp01(gpus=3))).queue.jobs
    assert [dict(job.holds[0].amounts)["gres/gpu"] for job in jobs] == [3, 0]


def test_a_node_that_is_used_by_no_job_in_sight_is_taken_for_as_long_as_jobs_usually_ask(cluster):
    limits = {"1": "1:00:00", "2": "2:00:00", "3": "9:00:00"}
    rows = (RUNNING | {"JobArrayID": id, "NodeList": "rtx01", "TimeLimit": limit} for id, limit in limits.items())
    *seen, unseen = QueueAtStart(cluster(*rows, **amp01(gpus=3))).queue.jobs
    ((node, amounts),) = unseen.holds
    assert (len(seen), node, dict(amounts)["gres/gpu"], unseen.requests[0].time_limit) == (3, 0, 3, 2 * HOUR)


def test_a_running_job_knows_when_it_started(cluster):
    (job,) = QueueAtStart(cluster(RUNNING | {"JobArrayID": "6_2"})).queue.jobs
    assert (job.started, job.id, job.task_id) == (-600, "6", "6_2")


@pytest.mark.parametrize("state", ["IDLE+DRAIN", "DOWN", "IDLE+RESERVED"])
def test_a_node_that_is_out_or_reserved_for_no_known_time_takes_no_jobs(cluster, state):
    read = cluster(**amp01(state, 0, 0, 0))
    assert names(read, read.topology.everything & ~QueueAtStart(read).queue.in_service) == {"amp01"}


def test_a_reserved_node_comes_back_when_its_reservation_ends(cluster):
    read = cluster(**reservation(1, 3), nodes=("State=IDLE", "State=IDLE+RESERVED"))
    queue = QueueAtStart(read).queue
    assert (names(read, queue.in_service), queue.reservations[0][:2]) == ({"rtx02"}, (HOUR, 3 * HOUR))


@pytest.mark.parametrize(
    "row",
    [
        {"Reason": "JobHeldUser"},
        {"Reason": "Licenses"},
        after("afterok:5(unfulfilled)"),
        after("afterok:1(failed)"),
        after("after:1+30(unfulfilled)"),
        after("afterok:6(unfulfilled),after:1+30(unfulfilled)"),
    ],
)
def test_a_job_whose_start_cannot_be_foreseen_is_left_out(simulated, row):
    assert simulated(row, HELD, RUNNING) is None


@pytest.mark.parametrize(
    ("condition", "awaited"),
    [
        ("afterok:6", Awaited(("6", "ends"))),
        ("after:6+30", Awaited(("6", "starts"), 1200)),
        ("after:6+5", Awaited(("6", "starts"))),
        ("after:4+30", Awaited(("4", "starts"), 1800)),
        ("afterany:4_1", Awaited(("4_1", "ends"))),
        ("afterany:4_3", Awaited(("4", "ends"))),
    ],
)
def test_a_dependency_names_the_event_and_what_is_left_of_its_delay(simulated, condition, awaited):
    others = RUNNING, RUNNING | {"JobArrayID": "4_1"}, {"JobArrayID": "4_[2-5]"}
    assert simulated(after(f"{condition}(unfulfilled)"), *others).after == (awaited,)


def test_where_any_one_job_will_do_a_held_one_is_not_waited_for(simulated):
    job = simulated(after("afterok:5(unfulfilled)?afterok:6(unfulfilled)"), HELD, RUNNING)
    assert (job.after, job.after_any_one) == ((Awaited(("6", "ends")),), True)


def test_singletons_wait_for_each_other_in_turn(cluster):
    rows = (after("singleton(unfulfilled)") | {"JobArrayID": id} for id in "789")
    jobs = QueueAtStart(cluster(*rows)).waiting.values()
    assert [[one.event[0] for one in job.after] for job in jobs] == [[], ["7"], ["8"]]


@pytest.mark.parametrize(
    ("row", "eligible"),
    [
        ({"EligibleTime": str(NOW + 120)}, 120),
        ({"EligibleTime": str(NOW - 900), "AccrueTime": str(NOW - 300)}, -300),
        ({"Reason": "AssocGrpGRESRunMinutes"}, 180),
        ({"AccrueTime": str(NOW - 300), "StartTime": str(NOW + 900)}, -300),
    ],
)
def test_a_job_ages_from_when_slurm_says_and_starts_no_sooner_than_slurm_allows(simulated, row, eligible):
    assert simulated(row, **MULTIFACTOR).eligible == eligible


def test_an_owners_points_are_what_is_left_without_those_for_the_job_and_its_age(simulated):
    """Slurm last worked it out some 3 minutes ago, when the job had half of the 1000 points for age."""
    job = simulated({"PriorityLong": "5000", "AccrueTime": str(NOW - 33 * 60)}, **MULTIFACTOR)
    assert (job.requests[0].job_priority, job.user_priority) == pytest.approx((200, 4300))


def test_a_running_jobs_points_for_age_are_those_that_it_had_when_it_started(cluster):
    row = RUNNING | {"PriorityLong": "5000", "AccrueTime": str(NOW - 43 * 60)}
    (job,) = QueueAtStart(cluster(row, **MULTIFACTOR)).queue.jobs
    assert job.user_priority == pytest.approx(4300)


def test_where_the_first_to_come_goes_first_priorities_give_no_points(simulated):
    assert simulated({"PriorityLong": "5000"}).user_priority == 0


def test_format_1_has_its_jobs_in_the_order_of_their_planned_start(cluster):
    starts = {"7": "N/A", "8": str(NOW + 900), "9": str(NOW + 60)}
    rows = ({"JobArrayID": id, "StartTime": start, "PriorityLong": ""} for id, start in starts.items())
    present = QueueAtStart(cluster(*rows))
    assert (list(present.waiting), present.queue.is_whole) == (["9", "8", "7"], False)


def test_another_users_job_is_not_held_back_by_its_reason(simulated):
    assert not simulated({"Reason": "Resources"}).is_blocked
    assert not simulated({"Reason": "QOSMaxGRESPerUser"}).is_at_own_limit


def test_a_request_is_simulated_with_what_it_takes_of_each_node(cluster):
    read = cluster()
    (request,) = as_job(read, "-N 2 --gres=gpu:a100:3 -c 5 --mem=8G").requests
    assert (names(read, request.nodes), names(read, request.partition_nodes)) == ({"amp01", "amp02"}, IN_GPU)
    assert (request.node_count, request.time_limit, request.partition, request.exclusive) == (2, HOUR, "gpu", False)
    assert dict(request.per_node) == {"cpu": 5, "mem": 8192, "billing": 55, "gres/gpu": 3, "gres/gpu:a100": 3}


def test_a_request_that_spreads_unevenly_takes_its_average_of_each_node(cluster):
    (request,) = as_job(cluster(), "-N 2 --gpus=a100:6").requests
    assert dict(request.per_node)["gres/gpu"] == 3


def test_a_request_fits_a_gap_as_short_as_its_least_time(cluster):
    assert as_job(cluster(), "--time-min=10").requests[0].time_limit == 600


@pytest.mark.parametrize("options", ["--exclusive", "-p whole"])
def test_a_request_takes_whole_nodes_by_its_own_wish_or_the_partitions(cluster, options):
    assert as_job(cluster(), options).requests[0].exclusive


def test_a_request_has_its_partitions_tier_points_and_limits(cluster):
    read = cluster(**MULTIFACTOR, partitions=("PriorityTier=1", "PriorityTier=3"))
    (request,) = as_job(read, "-p win --gres=gpu:1").requests
    assert (request.tier, request.job_priority) == (3, 200)
    assert [(quota.holder[-1], quota.allows) for quota in request.quotas] == [("labuser", (("gres/gpu", 2),))]


def test_a_request_is_eligible_from_its_begin_time(cluster):
    assert as_job(cluster(), "--begin=now+2hours").eligible == 2 * HOUR


@pytest.mark.parametrize(("begin", "hours"), [(1, 2), (3, 3)])
def test_a_request_waits_for_both_its_begin_time_and_its_reservation(cluster, begin, hours):
    nothing, theirs = reservation(2, 9)["reservations"]
    read = cluster(reservations=(nothing, theirs.replace("Users=other", "Users=labuser")))
    assert as_job(read, f"--reservation=r --begin=now+{begin}hours").eligible == hours * HOUR


def test_a_request_keeps_its_dependency_unless_that_is_on_a_held_job(cluster):
    read = cluster(HELD, RUNNING, {})
    job = as_job(read, "--dependency=afterok:6?afterok:7")
    assert ([one.event for one in job.after], job.after_any_one) == ([("6", "ends"), ("7", "ends")], True)
    assert as_job(read, "--dependency=afterok:5") is None


def test_a_request_is_held_back_only_if_it_waits_in_each_of_its_partitions(cluster):
    read = cluster(FOR_FIVE_HOURS, **amp01())
    full, partly = (as_job(read, f"-p {where} --gres=gpu:1 -C 40gb|2080ti") for where in ("gpu", "gpu,win"))
    assert (full.is_blocked, full.is_at_own_limit, partly.is_blocked, len(partly.requests)) == (True, False, False, 2)


def test_a_change_to_a_queued_job_keeps_its_number_its_points_and_its_age(cluster):
    read = cluster(MINE | {"PriorityLong": "5000", "AccrueTime": str(NOW - 33 * 60)}, **MULTIFACTOR)
    job = as_job(read, "", queued_as="7")
    assert (job.id, job.user_priority, job.eligible) == ("7", pytest.approx(4300), -33 * 60)


@pytest.mark.parametrize(("third", "points"), [("cy", 2000), ("labuser", 9000)])
def test_a_hidden_fair_share_is_read_from_the_users_own_job_or_else_is_the_median(cluster, third, points):
    priorities = {"ann": "1000", "bob": "2000", third: "9000"}
    rows = ({"JobArrayID": each, "UserName": user, "PriorityLong": each} for user, each in priorities.items())
    read = cluster(*rows, config=("priority/basic", "priority/multifactor\nPriorityWeightFairShare = 10000"))
    assert as_job(read, "").user_priority == points


def test_each_verdict_gets_its_own_wait_in_its_own_place(cluster):
    read = cluster(FOR_FIVE_HOURS, **amp01())
    options = "-w amp01", "-w amp02", "-t 9-0", "--begin=now+2hours", "-w amp01", "--hold"
    verdicts = [judge(read, request_of(f"-p gpu --gres=gpu:1 {each}")) for each in options]
    assert list(map(in_hours, Forecaster(read, History(FULL_LENGTH, HOUR)).waits_for(verdicts))) == [
        5,
        0,
        None,
        2,
        5,
        None,
    ]


def test_a_changed_job_does_not_wait_behind_itself(cluster):
    read = cluster(FOR_FIVE_HOURS, MINE | ALL_OF_AMP01, ALL_OF_AMP01 | {"JobArrayID": "8"}, **amp01())
    forecaster, request = Forecaster(read, History(FULL_LENGTH, HOUR)), request_of("-p gpu -w amp01 --gres=gpu:2")
    changed, new = (forecaster.waits_for([judge(read, request, queued_as)])[0] for queued_as in ("7", ""))
    assert [(in_hours(wait), wait.basis.jobs_ahead) for wait in (changed, new)] == [(5, 0), (7, 2)]


def test_a_task_waits_for_the_tasks_that_are_listed_before_it(cluster):
    read = cluster(FOR_FIVE_HOURS, MINE | ALL_OF_AMP01 | {"JobArrayID": "7_[2-3,10-14:2]"}, **amp01())
    forecaster, (array,) = Forecaster(read, History(FULL_LENGTH, HOUR)), read.my_jobs
    assert [in_hours(forecaster.wait_of_job(array, task)) for task in (None, 2, 3, 12, 99)] == [5, 5, 6, 8, 9]


def test_a_running_job_has_no_wait_and_a_held_one_no_forecast(cluster):
    read = cluster(MINE | RUNNING, MINE | HELD)
    assert list(map(Forecaster(read, None).wait_of_job, read.jobs)) == [NO_WAIT, None]


def test_in_a_hidden_queue_the_users_own_job_gets_no_forecast(cluster):
    read = cluster(MINE, **HIDDEN)
    assert Forecaster(read, None).wait_of_job(read.jobs[0]) is None


def queued_gpus(cluster):
    """By type, of which the a100 has two kinds."""
    return sum((Counter({kind.type: gpus_queued_for(cluster, kind)}) for kind in cluster.topology.kinds), Counter())


def test_queued_gpus_of_any_type_are_spread_over_the_partitions_kinds_by_their_numbers(cluster):
    assert queued_gpus(cluster({"JobArrayID": "7_[1-10]"}, RUNNING)) == {"a100": 4, "RTX2080": 4, "t4": 1, "p100": 1}


def test_queued_gpus_of_one_type_count_for_that_type_alone(cluster):
    two = {"tres-alloc": "cpu=1,node=1,gres/gpu=2"}
    rows = two | {"tres-per-node": "gres:gpu:t4:2"}, two | {"JobArrayID": "8", "tres-per-node": "gres:gpu:RTX2080:2"}
    assert queued_gpus(cluster(*rows)) == {"t4": 2, "RTX2080": 2}


def test_only_the_nodes_in_a_jobs_reach_count_for_a_kinds_share(cluster):
    """The partition has only one of the two rtx nodes, beside 2 whole cards and 9 slices."""
    read = cluster({"JobArrayID": "7_[1-15]", "Partition": "debug"})
    assert queued_gpus(read) == {"RTX2080": 4, "l40s": 2, "1g.10gb": 7, "3g.40gb": 2}


def test_a_hidden_queue_has_no_count_of_queued_gpus(cluster):
    read = cluster(MINE, **HIDDEN)
    assert {gpus_queued_for(read, kind) for kind in read.topology.kinds} == {None}


def test_a_node_is_drawn_with_the_jobs_that_run_and_are_planned_on_it(cluster):
    planned = MINE | {"SchedNodes": "amp01", "StartTime": str(NOW + 5 * HOUR)}
    read = cluster(FOR_FIVE_HOURS, planned, RUNNING | {"JobArrayID": "8", "NodeList": "amp02"})
    assert spans_on(read, 0) == [Span("running", 0, 5 * HOUR, 4, False), Span("queued", 5 * HOUR, 6 * HOUR, 1, True)]


@pytest.mark.parametrize(("start", "drawn_from"), [(1, HOUR), (-1, 0)])
def test_a_reservation_is_drawn_on_its_own_nodes(cluster, start, drawn_from):
    read = cluster(**reservation(start, 3))
    spans = [spans_on(read, read.topology.position[name]) for name in ("rtx01", "rtx02")]
    assert spans == [[], [Span("reserved", drawn_from, 3 * HOUR, 0, False)]]


@pytest.mark.parametrize(
    ("options", "wait", "expected"),
    [
        ("", Wait(600, 60, 900, nodes=0b10), {1: (600, 600 + HOUR)}),
        ("", NO_WAIT, {0: (0, HOUR)}),
        ("-N 2", NO_WAIT, {0: (0, HOUR), 1: (0, HOUR)}),
        ("-t UNLIMITED", NO_WAIT, {0: (0, inf)}),
    ],
)
def test_a_request_is_drawn_where_and_when_it_would_land(cluster, options, wait, expected):
    read = cluster(partitions=("MaxTime=2-00:00:00", "MaxTime=UNLIMITED"))
    verdict = judge(read, request_of(f"-p gpu -t 60 --gres=gpu:a100:2 {options}"))
    drawn = {node: span for node in range(len(read.nodes)) for span in spans_on(read, node, verdict, wait)}
    assert drawn == {node: Span("this", *times, 2, True) for node, times in expected.items()}


@pytest.fixture
def halved(monkeypatch):
    """Samples a queue of four rows, and keeps one of each two like nodes."""
    for name, value in {"LARGE_QUEUE": 3, "SAMPLED_JOBS": 2, "FEW_NODES": 1}.items():
        monkeypatch.setattr(sampling, name, value)


ON_HOPPER = {"Partition": "hopper"}
FOUR_ROWS = (
    ON_HOPPER | RUNNING | {"JobArrayID": "1", "NodeList": "hop01"},
    ON_HOPPER | RUNNING | {"JobArrayID": "2", "NodeList": "hop02"},
    ON_HOPPER | {"JobArrayID": "3_[1-10]"},
    {"JobArrayID": "4_[1-10]", "Partition": "win"},
)


def test_a_sample_has_some_of_each_sort_of_node_their_jobs_and_their_share_of_the_queue(cluster, halved):
    read = cluster(*FOUR_ROWS)
    queue = QueueAtStart(read).queue
    assert names(read, read.topology.everything & ~queue.sampled) == {"hop02"}
    assert {job.id: job.tasks for job in queue.jobs} == {"1": 1, "3": 5, "4": 10}
    assert (queue.in_service, queue.backfill.max_job_test) == (queue.sampled, read.config.scheduler.max_job_test * 0.75)


def test_a_sample_of_half_the_nodes_has_every_other_single_job(cluster, halved):
    read = cluster(*(ON_HOPPER | {"JobArrayID": id} for id in "1234"))
    assert list(QueueAtStart(read).waiting) == ["1", "3"]


def test_in_a_sample_jobs_on_several_nodes_all_stay(cluster, halved):
    wide = ON_HOPPER | {"NumNodes": "2", "tres-alloc": "cpu=2,mem=2G,node=2,gres/gpu=2"}
    present = QueueAtStart(cluster(*(wide | {"JobArrayID": id} for id in "1234")))
    assert present.queue.sampled and list(present.waiting) == list("1234")


def test_a_queue_that_is_just_not_too_large_is_played_whole(cluster, halved):
    queue = QueueAtStart(cluster(*FOUR_ROWS[:3])).queue
    assert (queue.sampled, {job.id: job.tasks for job in queue.jobs}) == (0, {"1": 1, "2": 1, "3": 10})


def test_a_sort_with_few_nodes_keeps_them_all(cluster, halved, monkeypatch):
    monkeypatch.setattr(sampling, "FEW_NODES", 2)
    assert len(QueueAtStart(cluster(*FOUR_ROWS)).queue.jobs) == 4


def test_in_a_sample_a_user_at_a_limit_runs_no_more_jobs_than_they_have_in_it(cluster, halved):
    limited = FOUR_ROWS[3] | {"Partition": "gpu", "Reason": "QOSMaxJobsPerUserLimit"}
    (quota,) = QueueAtStart(cluster(*FOUR_ROWS[:3], limited)).waiting["4_[1-10]"].requests[0].quotas
    assert quota.allows == (("jobs", 1),)


def test_in_a_sample_a_user_at_no_limit_gets_none(cluster, halved):
    assert QueueAtStart(cluster(*FOUR_ROWS)).waiting["3_[1-10]"].requests[0].quotas == ()
