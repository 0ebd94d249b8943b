"""Jobs of which Slurm has several records, or too few."""

from pathlib import Path

import pytest

from tests.cli.conftest import slurm  # noqa: F401
from tests.slurm import listings
from tests.support import codes

LOOK, DOWN = "squeue .*--jobs", "sacct: error: Problem talking to the database: Connection refused"
JOB = {"JobID": "7", "JobIDRaw": "7", "JobName": "job.sh", "Partition": "gpu", "NodeList": "amp01", "BatchFlag": "1"}
JOB |= {"AllocTRES": "cpu=1,mem=8G,node=1", "TimelimitRaw": "240", "ElapsedRaw": "60", "SubmitLine": "sbatch job.sh"}


@pytest.fixture
def records(slurm, fake, tmp_path):  # noqa: F811
    def make(*accounted, queued=()):
        (tmp_path / "queue").write_text(listings.squeue([JOB | row for row in queued]))
        (tmp_path / "accounting").write_text(listings.sacct([JOB | row for row in accounted]))
        slurm(f"[[ $* != *--states=all* ]] || {{ . {tmp_path}/queue; exit; }}")
        fake("sacct", f". {tmp_path}/accounting")

    return make


def run(state, hour, **more):
    start, end = (f"2026-12-25T{at}:00:00" for at in (hour, hour + 1))
    return {"State": state, "Submit": start, "Start": start, "End": end, **more}


def batch(hour, peak):
    return run("COMPLETED", hour, JobID="7.batch", JobIDRaw="7.batch", MaxRSS=peak)


@pytest.mark.parametrize("first", ["REQUEUED", "PREEMPTED", "NODE_FAIL"])
def test_a_requeued_job_is_judged_by_all_its_runs(gputui, records, first):
    records(run(first, 10), batch(10, "4G"), run("COMPLETED", 11), batch(11, "10M"))
    answer = gputui("review", "--json", 7).json
    assert (answer["runs"], "unused-time" in codes(answer)) == (2, False)
    assert {"--mem=5G", "--time=04:00:00"} < set(answer["options"])
    assert (gputui("jobs", "--json").json["restarts"], "requeued 1 time" in gputui("jobs").out) == (1, True)


def test_between_two_runs_a_job_has_run(gputui, replay):
    job = replay.shows("long running", "long requeued")
    assert "run 2" in gputui("jobs").out
    ran = gputui("review", job)
    assert (ran.status, "requeued after run 1" in ran.out, "waits for run 2" in ran.out) == (0, True, True)


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_job_that_was_cancelled_between_two_runs_keeps_its_log(gputui, replay, forgotten):
    job = replay.shows("long cancelled", forgotten=forgotten)
    assert gputui("jobs", "--json").json["log"].endswith(f"slurm-{job}.out")
    assert gputui("review", "--json", job).json["runs"] == 1


@pytest.mark.parametrize("is_accounted", [False, True])
def test_an_id_that_comes_round_again_is_another_job(gputui, records, is_accounted):
    earlier = (run("FAILED", 10, JobID=f"7_{task}", JobIDRaw=raw, JobName="old") for task, raw in enumerate("897"))
    new = run("RUNNING", 12, Restarts="0")
    records(*earlier, *[new] * is_accounted, queued=[new])
    row = gputui("jobs", "--json").json
    assert (row["name"], row["state"], row["tasks"], row["restarts"]) == ("job.sh", "RUNNING", None, 0)


@pytest.mark.parametrize(
    ("accounted", "queued", "told"),
    [("127:0", "65280", "255"), ("127:0", "255:0", "255"), ("9:0", None, "9 or 137"), ("3:0", None, "3")],
)
def test_sacct_takes_128_off_an_exit_code_and_squeue_does_not(gputui, records, accounted, queued, told):
    records(run("FAILED", 10, ExitCode=accounted), queued=[run("FAILED", 10, WaitStatus=queued)] if queued else [])
    assert f"FAILED (exit code {told})" in gputui("review", 7).out


def test_a_name_that_reads_like_none_is_kept(gputui, records):
    records(run("COMPLETED", 10, JobName="N/A"))
    assert gputui("jobs", "--json").json["name"] == "N/A"


def test_review_finds_the_last_job_where_long_queries_are_refused(gputui, replay):
    job = replay.shows("big failed", forgotten=True)
    replay.fails("sacct .*now-14days", "sacct: error: slurmdbd: Too wide of a date range in query")
    assert gputui("review", "--json").json["job_id"] == job


def test_a_column_that_an_older_sacct_lacks_is_done_without(gputui, replay):
    replay.shows("big failed", forgotten=True)
    replay.fails("sacct .*SubmitLine", 'sacct: error: Invalid field requested: "SubmitLine"')
    assert gputui("jobs", "--json").json["state"] == "FAILED"


def task(number, state, submitted="2026-12-25T10:00:00"):
    return {"JobID": f"7_{number}", "JobIDRaw": str(7 + number), "State": state, "Submit": submitted}


def test_without_the_accounting_an_old_array_is_no_success(watch, gputui, records, fake):
    records(queued=[task(1, "COMPLETED"), task(2, "COMPLETED")])
    fake("sacct", f"echo {DOWN} >&2; exit 1")
    status, _, err = watch(7)
    assert (status, "2 done; earlier tasks are unknown" in err) == (3, True)
    assert "earlier tasks are unknown" in gputui("review", "--json", 7).json["notes"][0]


@pytest.mark.parametrize(("first", "status"), [("FAILED", 1), ("COMPLETED", 0), ("RUNNING", 3)])
def test_watch_remembers_the_tasks_that_slurm_forgets(watch, records, fake, tmp_path, first, status):
    records(queued=[task(1, "COMPLETED")])
    (tmp_path / "queue").rename("later")
    records(task(0, first), queued=[task(0, first), task(1, "RUNNING")])
    fake("sacct", f"[ -e asked ] && {{ echo {DOWN} >&2; exit 1; }}; >asked; . ./accounting; cp later queue")
    assert watch(7).status == status


def test_watch_ends_with_a_task_that_is_cancelled_while_it_waits(watch, replay):
    job = replay.shows("sweep running")
    replay.after(LOOK, "sweep running")
    replay.after(LOOK, "sweep without 7")
    status, _, err = watch(f"{job}_7")
    assert (status, "ended as CANCELLED" in err) == (1, True)


def test_watch_waits_for_a_log_that_shows_late(watch, replay, clock):
    job = replay.shows("big failed", ago=10)
    log = Path(f"slurm-{job}.out")
    hidden = log.rename("hidden")
    clock.on_sleep = lambda: hidden.exists() and hidden.rename(log)
    _, out, err = watch(job)
    assert "CUDA out of memory" in out and "Out of GPU memory." in err


@pytest.mark.parametrize("words", [["jobs"], ["review", 7], ["watch", 7]])
def test_the_present_folder_may_be_gone(gputui, records, monkeypatch, tmp_path, words):
    records(run("COMPLETED", 10, WorkDir=str(tmp_path)))
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir("gone")
    (tmp_path / "gone").rmdir()
    ran = gputui(*words)
    assert (ran.status, "COMPLETED" in ran.out + ran.err) == (0, True)
