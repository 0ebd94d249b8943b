import json
import shutil

import pytest

from gputui.forecast import runs, sampling
from gputui.forecast.estimate import Forecaster
from tests.slurm.listings import jobs_txt, rows_in
from tests.support import DEMO, TESTS, altered

FULL = "--partition=pool", "--gres=gpu:a6000:1", "--cpus-per-task=4", "--mem=48G", "--time=12:00:00"


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 20)


def wait_of(gputui, *words, snapshot=DEMO):
    return gputui(*words, "--json", "--from", snapshot).json["wait"]


def submitted(folder, job_id, changes=None):
    """The demo once FULL is in its queue."""
    copy = shutil.copytree(DEMO, folder / "submitted")
    *_, row = rows_in((DEMO / "jobs.txt").read_text())
    cells = {"JobArrayID": job_id, "UserName": "labuser", "Account": "physics", "SchedNodes": "(null)"}
    cells |= {"tres-alloc": "cpu=4,mem=48G,node=1,billing=4,gres/gpu=1", "cpus-per-task": "4", "TimeLimit": "12:00:00"}
    cells |= {"PriorityLong": "4294900000"} | dict.fromkeys(("SubmitTime", "EligibleTime"), "2026-12-25T10:34:33")
    with open(copy / "jobs.txt", "a") as jobs:
        jobs.write(jobs_txt([row | cells | (changes or {})]))
    return copy


@pytest.mark.parametrize(
    ("array", "job_id"), [((), "900"), (("--array=1-50",), "900_[1-50]"), (("--array=1-50%2",), "900_[1-50%2]")]
)
def test_check_build_and_why_agree(gputui, tmp_path, array, job_id):
    checked = wait_of(gputui, "check", *FULL, *array)
    assert 3600 < checked["low"] < checked["likely"] < checked["high"]
    assert wait_of(gputui, "build", "--sbatch", *FULL, *array) == checked
    queued = wait_of(gputui, "why", snapshot=submitted(tmp_path, job_id))
    assert (queued["likely"], queued["basis"]) == (pytest.approx(checked["likely"], rel=0.2), checked["basis"])


def test_the_demo_has_a_full_partition_beside_free_gpus(gputui):
    rows = {row["type"]: row for row in gputui("gpus", "--json", "--demo").json["gpus"]}
    assert (rows["a6000"]["free"], rows["a6000"]["queued"], rows["a6000"]["wait"]["low"] > 0) == (0, 24, True)
    assert (rows["p100"]["queued"], rows["p100"]["wait"]["high"]) == (0, 0)


@pytest.mark.parametrize("options", ["--hold", "--time=9-0"])
def test_there_is_no_wait_where_a_person_decides_or_it_never_starts(gputui, options):
    assert wait_of(gputui, "check", *FULL, options) is None


def test_a_hidden_queue_gives_no_forecast_and_says_why(gputui, tmp_path):
    private = altered(tmp_path, DEMO, config=("PrivateData             = none", "PrivateData = jobs"))
    assert wait_of(gputui, "check", *FULL, snapshot=private) is None
    assert "hides other people's jobs (PrivateData)" in gputui("check", "--from", private, *FULL).out
    assert {row["queued"] for row in gputui("gpus", "--json", "--from", private).json["gpus"]} == {None}


def test_format_1_gives_what_forecast_it_can(gputui):
    """The first release wrote this one, and left out the jobs that Slurm had not planned."""
    stored = TESTS / "stored" / "snapshot-1-crowded"
    assert json.loads((stored / "meta.json").read_text())["version"] == 1
    listing = gputui("gpus", "--json", "--from", stored).json
    assert (listing["problems"], listing["missing"]) == ([], [])
    assert [(row["free"], row["queued"]) for row in listing["gpus"]] == [(2, None), (2, None), (5, None), (7, None)]
    wait = wait_of(gputui, "check", "-p", "gpu", "--gres=gpu:l40s:4", "-t", "8", snapshot=stored)
    assert wait["likely"] > 0 and "all that this snapshot has of the queue" in wait["basis"]


def test_a_sample_of_a_large_cluster_gives_a_like_wait_and_a_wider_range(gputui, monkeypatch):
    whole = wait_of(gputui, "check", *FULL)
    for name, value in {"LARGE_QUEUE": 20, "SAMPLED_JOBS": 14, "FEW_NODES": 2}.items():
        monkeypatch.setattr(sampling, name, value)
    part = wait_of(gputui, "check", *FULL)
    assert "sample" in part["basis"] and "sample" not in whole["basis"]
    assert part["low"] < whole["likely"] < part["high"]
    assert part["high"] / part["low"] > whole["high"] / whole["low"]


@pytest.mark.parametrize(("eligible", "starts_at_once"), [("10:34:33", True), ("10:00:00", False)])
def test_a_job_that_was_just_submitted_and_fits_is_about_to_start(gputui, tmp_path, eligible, starts_at_once):
    changes = {"Partition": "gpu", "tres-per-node": "gres:gpu:p100:1", "Reason": "Priority", "StartTime": "N/A"}
    snapshot = submitted(tmp_path, "900", changes | {"EligibleTime": f"2026-12-25T{eligible}"})
    assert (wait_of(gputui, "why", snapshot=snapshot)["high"] < 10) == starts_at_once


def test_many_requests_share_one_forecast(gputui, monkeypatch):
    alone = wait_of(gputui, "check", *FULL)
    forecasts, forecast = [], Forecaster._waits
    monkeypatch.setattr(Forecaster, "_waits", lambda *given, **more: forecasts.append(1) or forecast(*given, **more))
    lines = [" ".join(("sbatch", *FULL, f"--time={hours}:00:00")) for hours in (12, 11, 10, 9, 8, 72)]
    *waiting, too_long, unread = gputui("check", "--json", "--demo", *lines, "missing.sh").all
    assert len(forecasts) == 1
    assert waiting[0]["wait"]["likely"] == pytest.approx(alone["likely"], rel=0.25)
    assert all(answer["wait"]["low"] > 0 for answer in (*waiting, too_long["fixes"][0]))
    assert unread["findings"][0]["code"] == "unreadable"
