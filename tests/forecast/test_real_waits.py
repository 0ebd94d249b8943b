"""What the forecast learns from the jobs in past.txt. Two jobs have the lab's a100 cards for five more hours."""

import shutil

import pytest

from gputui.flow.load import load
from gputui.forecast import runs
from gputui.forecast.estimate import Forecaster
from gputui.forecast.track_record import BySource
from gputui.slurm.cluster_source import ClusterSource
from gputui.verdict.judge import judge
from tests.forecast.conftest import JOB, MINE, NOW
from tests.forecast.queues import HOUR
from tests.slurm.listings import jobs_txt
from tests.support import IDLE, request_of

ASKED = "-p gpu --gres=gpu:a100:4 -c1 --mem=1G -t 5:00:00"
GIVEN = "cpu=1,mem=1G,node=1,gres/gpu=4,gres/gpu:a100=4"
WHOLE_NODE = {"tres-alloc": GIVEN, "tres-per-node": "gres:gpu:a100:4", "TimeLimit": "5:00:00"}
RUNNING = [
    WHOLE_NODE | {"JobArrayID": f"90{at}", "State": "RUNNING", "NodeList": f"amp0{at}", "Reason": "None"}
    for at in (1, 2)
]


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 21)


def past(waited, *, count=60, partition="gpu", given=GIVEN, ran=5):
    """Jobs that kept both a100 nodes busy, and ran to their limit. Each waited so many hours."""
    for number in range(count):
        start = NOW - 5 * (1 + number // 2) * HOUR
        moments = start - round(waited * HOUR), start - round(waited * HOUR), start, start + ran * HOUR
        cells = 100 + number, f"user{number % 7}", partition, "normal", *moments, 300, 1, given, "COMPLETED\n"
        yield "|".join(map(str, cells))


@pytest.fixture
def snapshot(tmp_path_factory):
    def having(lines, *queued, left=5):
        folder = shutil.copytree(IDLE, tmp_path_factory.mktemp("past") / "snapshot")
        (folder / "history.json").unlink(missing_ok=True)
        nodes = (folder / "nodes.txt").read_text().replace("a100:0(", "a100:4(")
        (folder / "nodes.txt").write_text(nodes.replace("CPUAlloc=0", "CPUAlloc=1", 2))
        start = round(NOW + (left - 5) * HOUR)
        times = {"StartTime": str(start), "EndTime": str(start + 5 * HOUR)}
        (folder / "jobs.txt").write_text(
            jobs_txt([*(JOB | row | times for row in RUNNING), *(JOB | row for row in queued)])
        )
        (folder / "past.txt").write_text("".join(lines))
        return folder

    return having


def forecaster(folder):
    reading = load(ClusterSource(str(folder)))
    return reading.cluster, Forecaster(reading.cluster, reading.history)


def wait_in(folder, options=ASKED):
    cluster, forecasts = forecaster(folder)
    return forecasts.waits_for([judge(cluster, request_of(options))])[0]


def pending(hours, number=1, **cells):
    since = str(round(NOW - hours * HOUR))
    return (
        WHOLE_NODE
        | {"JobArrayID": f"95{number}", "SubmitTime": since, "EligibleTime": since, "AccrueTime": since}
        | cells
    )


def test_where_the_past_agrees_with_the_queue_the_range_is_narrow(snapshot):
    wait = wait_in(snapshot(past(5)))
    assert wait.likely == pytest.approx(5 * HOUR, rel=0.05) and wait.high / wait.low < 2.5
    assert (wait.explanation, wait.is_hard_to_tell) == (
        "no earlier job wants its nodes; jobs like it waited about 5 h this week",
        False,
    )


def test_where_like_jobs_wait_for_no_reason_in_sight_the_forecast_follows_them_and_says_that_it_is_hard_to_tell(
    gputui, snapshot
):
    folder = snapshot(past(20), left=0.5)
    answer = gputui("check", "--json", "--from", folder, *ASKED.split()).json
    wait = answer["wait"]
    assert wait["low"] < 2 * HOUR < wait["likely"] < 20 * HOUR < wait["high"] and wait["hard_to_tell"]
    assert "so 30 min; but jobs like it waited about 20 h this week" in wait["basis"]
    assert "The wait is hard to tell (" in answer["summary"]
    assert "wait: hard to tell (" in gputui("check", "--from", folder, *ASKED.split()).out


def weights(folder):
    return forecaster(folder)[1]._track_record.weights(BySource(0.4, 0.3, 0.3))


def test_a_source_gains_weight_where_it_has_been_right_and_loses_it_where_wrong(snapshot):
    """At one site the queue explains the waits, and at the other the jobs waited beside idle nodes."""
    explained, unexplained = (weights(snapshot(lines)) for lines in (past(5), past(3, ran=1)))
    assert unexplained.like_jobs > explained.like_jobs + 0.3
    assert sum(explained) == sum(unexplained) == pytest.approx(1)


def test_a_few_like_jobs_move_the_forecast_less_than_many(snapshot):
    few, many = (wait_in(snapshot(past(20, count=count), left=1)).likely for count in (2, 60))
    assert few < many / 3


@pytest.mark.parametrize(
    "unlike", [{"partition": "hopper"}, {"given": "cpu=4,mem=1G,node=1"}], ids=["other nodes", "no GPUs"]
)
def test_jobs_of_another_kind_tell_nothing(snapshot, unlike):
    wait = wait_in(snapshot(past(40, **unlike)))
    assert wait.likely == pytest.approx(5 * HOUR, rel=0.05) and "like it" not in wait.explanation


def test_like_jobs_that_still_wait_lengthen_the_known_waits(snapshot):
    queued = [pending(30, number, UserName=f"user{number}") for number in range(9)]
    assert "jobs like it waited 5 to 30 h or more" in wait_in(snapshot(past(5), *queued)).explanation


def test_waits_that_are_longer_than_the_history_count_in_full(snapshot):
    lately = [line.replace("user", "other").replace("10", "20", 1) for line in past(1, count=2)]
    assert "8 days this week" in wait_in(snapshot([*past(200), *lately])).explanation


def test_held_jobs_do_not_count_as_waiting(snapshot):
    held = [pending(30, number, UserName=f"user{number}", Reason="JobHeldUser") for number in range(9)]
    assert "jobs like it waited about 5 h" in wait_in(snapshot(past(5), *held)).explanation


def test_a_burst_of_jobs_counts_as_its_first(snapshot):
    (line,) = past(40, count=1)
    burst = [f"{1000 + task}{line[3:]}".replace("user0", "sweeper") for task in range(200)]
    assert wait_in(snapshot([*past(5), *burst])).basis.like_jobs.startswith("jobs like it waited about 5 h")


def test_a_queued_job_is_compared_with_those_that_waited_as_long_as_it_has(snapshot):
    def left_after(hours):
        cluster, forecasts = forecaster(snapshot(past(20), pending(hours, **MINE), left=1))
        return forecasts.wait_of_job(cluster.my_jobs[0])

    fresh, old, overdue = map(left_after, (0.1, 18, 30))
    assert fresh.likely > 2 * old.likely > 2 * overdue.likely == pytest.approx(2 * HOUR, rel=0.1)
    assert not overdue.basis.like_jobs


@pytest.mark.parametrize("option", ["--begin=now+9hours", "--dependency=afterany:901"])
def test_a_wait_for_a_moment_or_for_one_job_does_not_go_by_other_jobs(snapshot, option):
    wait = wait_in(snapshot(past(40)), f"{ASKED} {option}")
    assert 4 * HOUR < wait.likely < 10 * HOUR and not wait.basis.like_jobs


def test_each_run_of_a_fix_is_raced_with_the_other_sources_counted_in(snapshot):
    wait = wait_in(snapshot(past(20), left=1))
    assert sorted(wait.samples)[10] == pytest.approx(wait.likely, abs=60) and wait.likely > 3 * HOUR


def test_where_no_run_finishes_only_what_like_jobs_waited_is_told(snapshot, monkeypatch):
    monkeypatch.setattr(runs, "_WORK_TO_FINISH", 1)

    def cut_short(lines):
        cluster, forecasts = forecaster(snapshot(lines))
        return forecasts.waits_for([judge(cluster, request_of(ASKED))], effort=0)[0]

    wait = cut_short(past(20))
    assert wait.low < wait.likely == 20 * HOUR < wait.high and wait.is_hard_to_tell
    assert cut_short([]) is None
