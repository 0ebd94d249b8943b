"""`gputui jobs`, and the chains of jobs for which `why` and `watch` ask Slurm more than the queue."""

import re
import time
from pathlib import Path

import pytest

from gputui.flow.jobs import cancel_job, list_jobs
from gputui.flow.load import load
from gputui.host import submitted
from gputui.model.errors import InputError
from gputui.model.job_record import SubmittedJob
from gputui.report.job_rows import detail_of
from gputui.slurm.cluster_source import ClusterSource
from tests.jobs.test_chains import CHAINS
from tests.jobs.test_chains import id_of as in_chain
from tests.jobs.test_runs_and_gaps import DOWN, records, slurm  # noqa: F401
from tests.replay.stand_ins import id_of, notebook_is_ready
from tests.support import RECORDED, altered


def test_the_newest_comes_first_with_its_log_and_the_way_to_a_review(gputui, replay):
    replay.shows("train running", "big failed", ago=400)
    tunnel, url = notebook_is_ready(id_of("train"))
    notebook_is_ready(id_of("big"))  # which a killed job leaves behind
    status, out, err = gputui("jobs")
    big, log, train, _, *notebook = (" ".join(line.split()) for line in out.splitlines())
    assert (status, log) == (0, f"slurm-{id_of('big')}.out")
    assert big.startswith(f"{id_of('big')} big.sh FAILED out of GPU memory, ") and big.endswith(" min ago")
    assert train.endswith(" min left on mixed01")
    assert notebook == [f"On your own computer, run: {tunnel}", f"Then open: {url}"]
    assert f"`gputui review {id_of('big')}`" in err


def test_no_jobs_are_claimed_to_have_ended_only_if_the_accounting_answered(gputui, replay):
    replay.fails("sacct ", DOWN)
    missing, empty = gputui("jobs").err.splitlines()
    assert ("may be missing" in missing, empty) == (True, "You have no job in the queue.")
    replay.fails("sacct ", None)
    assert gputui("jobs").err == "You have no job in the queue, and none ended in the last day.\n"


def test_without_the_accounting_our_own_record_finds_a_job_and_its_death(gputui, watch, replay, tmp_path):
    running = replay.shows("train running")
    replay.fails("sacct ", DOWN)
    for job in ("7", running):
        log = f"{tmp_path}/%x-%j.log"
        submitted.remember(SubmittedJob("lab", job, time.time() - 100, ("sbatch",), str(tmp_path), "lost", output=log))
    Path("lost-7.log").write_text("RuntimeError: CUDA out of memory.\n")
    rows = {row["job_id"]: row for row in gputui("jobs", "--json").all}
    assert (rows[running]["state"], rows["7"]["state"], rows["7"]["cause"]) == ("RUNNING", None, "gpu-out-of-memory")
    assert watch(7)[:2] == (1, "RuntimeError: CUDA out of memory.\n")
    assert gputui("review", 7).status == gputui("review", 8).status == 3


def test_a_saved_queue_has_its_waits_and_its_jobs_that_never_start():
    rows = {row.id: detail_of(row) for row in list_jobs(load(ClusterSource(str(CHAINS)))).rows}
    assert rows[in_chain("fourth")].endswith(f"it never starts, since job {in_chain('bad')} ended the wrong way")
    assert rows[in_chain("ten-hours-later")].endswith("starts in about 10 h")
    assert " left on " in rows[in_chain("running")]
    assert "never" not in rows[in_chain("task-for-task")]  # some of its tasks still may


@pytest.mark.parametrize("stranded", [0, 1, 2])
def test_an_array_may_start_whichever_one_of_its_tasks_is_stranded(tmp_path, stranded):
    first, second = in_chain("task-for-task"), in_chain("task-for-task-again")
    folder = altered(tmp_path, CHAINS)
    queue = (folder / "jobs.txt").read_text()
    swapped = {f"{first}_1\x1f": f"{first}_{stranded}\x1f", f"{first}_{stranded}\x1f": f"{first}_1\x1f"}
    (folder / "jobs.txt").write_text(re.sub("|".join(swapped), lambda found: swapped[found[0]], queue))
    (row,) = (row for row in list_jobs(load(ClusterSource(str(folder)))).rows if row.id == second)
    assert not row.never_starts


def test_a_saved_clusters_job_is_never_cancelled(replay):
    reading = load(ClusterSource(str(CHAINS)))
    with pytest.raises(InputError, match="saved cluster"):
        cancel_job(reading, list_jobs(reading).rows[0])
    assert replay.ran() == []


def test_why_answers_for_the_jobs_that_exist_and_its_status_is_the_worst(gputui):
    status, _, err = ran = gputui("why", "--json", "--from", RECORDED / "queue", "999,012", 11)
    assert (status, [answer["job_id"] for answer in ran.all]) == (2, ["999", "12", "11"])
    assert "try `gputui review 999`" in err
    assert [gputui("why", "--from", RECORDED / "queue", *ids).status for ids in ((12, 11), (11,))] == [1, 0]


@pytest.fixture
def live_chains(records, slurm, tmp_path):  # noqa: F811
    """The recorded chains as a live cluster, with one text of its queue replaced. It can be set again meanwhile."""

    def make(change, *accounted, queued=(), given_up=""):
        records(*accounted, queued=queued)
        (tmp_path / "one-job").mkdir(exist_ok=True)
        one_job = (tmp_path / "bin/squeue").replace(tmp_path / "one-job/squeue")
        answers = f'case $* in *--states=all*) exec {one_job} "$@";; *--states=PENDING*) echo {given_up}; exit; esac'
        slurm(answers, altered(tmp_path, CHAINS, jobs=change) if change else CHAINS)

    return make


@pytest.mark.parametrize(("task_ended", "verdict"), [("FAILED", "never"), ("COMPLETED", "waits")])
def test_one_failed_task_strands_a_job_that_needs_its_whole_array(gputui, live_chains, task_ended, verdict):
    array, job = in_chain("two-at-a-time"), in_chain("either-one-alive")
    needs_the_array = ("afterok:7(unfulfilled)?afterany:1(unfulfilled)", f"afterok:{array}_*(unfulfilled)")
    live_chains(needs_the_array, {"JobID": f"{array}_10", "JobIDRaw": "999", "State": task_ended})
    assert gputui("why", "--json", job).json["verdict"] == verdict


def test_watch_gives_up_once_a_job_far_up_its_chain_has_failed(watch, clock, live_chains):
    job, failed = in_chain("fourth"), in_chain("bad")
    waits = [{"JobID": job, "JobIDRaw": job, "State": "PENDING", "Reason": "Dependency", "NodeList": ""}]
    live_chains((f"{in_chain('second')}(unfulfilled)", f"{in_chain('running')}(unfulfilled)"), queued=waits)
    given_up = f"{in_chain('second')} DependencyNeverSatisfied"
    clock.on_sleep = lambda: clock.seconds == 2 and live_chains(None, queued=waits, given_up=given_up)
    status, _, err = watch(job)
    assert (status, clock.seconds) == (1, 3)
    assert f"job {failed} ended the wrong way" in err and f"`gputui why {job}` tells what to do" in err


def test_watch_does_not_wait_for_a_job_that_slurm_will_never_start(watch, clock, records):  # noqa: F811
    records(queued=[{"State": "PENDING", "Reason": "PartitionTimeLimit", "NodeList": ""}])
    status, _, err = watch(7)
    assert (status, clock.seconds, "It never starts as it is" in err) == (1, 0, True)


def test_an_id_gives_an_arrays_tasks_or_the_one_job_and_does_not_go_with_since(gputui, replay):
    replay.shows("sweep running", "train running")
    sweep, train = id_of("sweep"), id_of("train")
    tasks = gputui("jobs", "--json", sweep).all
    assert [(task["job_id"], task["state"], task["values"], task["tasks"]) for task in tasks] == [
        (f"{sweep}_{index}", "RUNNING" if index < 2 else "PENDING", None, None) for index in range(10)
    ]
    assert gputui("jobs", "--json", train).json["job_id"] == train
    assert f"`gputui jobs {sweep}` lists its tasks" in gputui("jobs").err
    for words in ((train, "--since", "3d"), ("--since", "soon"), ("first",), (train, sweep)):
        assert gputui("jobs", *words).status == 2
