"""`gputui watch` off the screen: the log alone on stdout, all else on stderr, and the job's end as the status."""

from itertools import pairwise

import pytest

from tests.replay.stand_ins import id_of, notebook_is_ready

LOOK = "squeue .*--jobs"


def lives(replay, first, *later):
    """Each look at the job finds its next scene."""
    job = replay.shows(first)
    for scene in (first, *later):
        replay.after(LOOK, scene)
    return job


def test_a_job_is_followed_from_its_wait_to_its_end(replay, watch):
    job = lives(replay, "train held", "train running", "train running", "train done")
    status, out, err = watch(job)
    assert (status, out) == (0, "epoch 1\nepoch 2\n")
    pending, running, log, ended = err.splitlines()
    assert pending.startswith(f"Job {job} (train.sh) is pending: ")
    assert running.startswith(f"Job {job} (train.sh) is running: ") and running.endswith(" left on mixed01.")
    assert log == f"==> slurm-{job}.out <=="
    assert ended.startswith(f"Job {job} (train.sh) ended as COMPLETED after ")
    assert replay.ran() == []


def test_a_death_is_status_1_with_its_cause_on_stderr(replay, watch):
    job = lives(replay, "big running", "big failed")
    status, out, err = watch(job)
    assert (status, out) == (1, "loading\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n")
    assert "FAILED (exit code 1)" in err and "Out of GPU memory." in err and f"`gputui review {job}`" in err


def test_a_job_that_is_requeued_and_then_cancelled_is_no_success(replay, watch):
    status, out, err = watch(lives(replay, "long running", "long requeued", "long cancelled"))
    assert (status, out.count("started\n")) == (1, 1)
    assert " is pending: " in err and "ended as CANCELLED" in err


@pytest.mark.parametrize("forgotten", [False, True])
@pytest.mark.parametrize(
    ("task", "status", "out"), [("", 1, "task 0\ntask 1\n"), ("_0", 1, "task 0\n"), ("_1", 0, "task 1\n")]
)
def test_an_array_succeeds_only_as_a_whole_and_a_task_by_itself(replay, watch, task, status, out, forgotten):
    job = replay.shows("sweep ended", forgotten=forgotten)
    assert watch(job + task)[:2] == (status, out)


def test_an_array_shows_each_log_once_and_counts_its_ends(replay, watch):
    status, out, err = watch(lives(replay, "sweep running", "sweep without pending", "sweep ended"))
    assert (status, out) == (1, "task 0\ntask 1\n")
    assert "ended: 1 failed, 1 done, 7 cancelled." in err


def test_without_an_id_a_job_that_runs_comes_before_a_later_one_that_ended(replay, watch):
    replay.shows("train running", "big failed")
    replay.after(LOOK, "train done")
    status, out, err = watch()
    assert (status, out) == (0, "epoch 1\nepoch 2\n")
    assert id_of("big") not in err


@pytest.mark.parametrize(("words", "cause"), [((), "you have no job"), (("9999",), "no job 9999"), (("x",), "job id")])
def test_no_such_job_is_status_2(replay, watch, words, cause):
    status, out, err = watch(*words)
    assert (status, out) == (2, "")
    assert cause in err


def test_a_silent_controller_is_status_3(replay, watch):
    job = replay.shows("train running")
    replay.fails("squeue", "Unable to contact slurm controller")
    status, out, err = watch(job)
    assert (status, out) == (3, "")
    assert "Unable to contact slurm controller" in err


def test_a_log_that_starts_afresh_is_told_of_on_stderr(replay, watch, tmp_path):
    job = replay.shows("train running")
    (tmp_path / f"slurm-{job}.out").write_text("the log of a run before a requeue\n")
    replay.after(LOOK)
    replay.after(LOOK, "train done")
    status, out, err = watch(job)
    assert (status, out) == (0, "the log of a run before a requeue\nepoch 1\nepoch 2\n")
    assert "starts afresh" in err


def test_a_notebook_is_told_of_once_and_its_token_stays_off_stdout(replay, watch):
    job = lives(replay, "train running", "train running", "train done")
    tunnel, url = notebook_is_ready(job)
    _, out, err = watch(job)
    assert (url in out, err.count(url), err.count(tunnel)) == (False, 1, 1)


def test_slurm_is_asked_ever_more_seldom_and_often_again_once_the_job_starts(replay, watch, clock):
    job = lives(replay, *["train held"] * 7, "train running", "train running", "train done")
    asked_at = {}
    clock.on_sleep = lambda: asked_at.update({len(replay.calls(LOOK)): clock.seconds})
    watch(job)
    assert [later - earlier for earlier, later in pairwise([0, *asked_at.values()])] == [1, 2, 4, 8, 16, 20, 20, 1, 2]


def test_a_controller_that_falls_silent_for_a_while_is_told_of_once(replay, watch, clock):
    job = replay.shows("train running")
    troubles = {0.5: "Unable to contact slurm controller", 5: None}

    def meanwhile():
        if clock.seconds in troubles:
            replay.fails(LOOK, troubles[clock.seconds])
            replay.shows("train done")

    clock.on_sleep = meanwhile
    status, _, err = watch(job)
    assert (status, err.count("Unable to contact slurm controller; trying again")) == (0, 1)


def test_a_progress_bar_is_shown_seldom_and_its_last_state_always(replay, watch, clock, tmp_path):
    job = replay.shows("train running")

    def meanwhile():
        if clock.seconds == 1.5:
            drawn = log.read_bytes()
            replay.shows("train done")
            log.write_bytes(drawn)
        with log.open("a") as file:
            file.write(f"\rstep {clock.seconds}")

    log, clock.on_sleep = tmp_path / f"slurm-{job}.out", meanwhile
    log.write_text("")
    assert watch(job).out == "step 0.5\nstep 3.0\n"


def test_each_log_of_an_array_is_headed_by_its_name(replay, watch):
    job = lives(replay, "sweep running", "sweep ended")
    headings = [line for line in watch(job).err.splitlines() if "slurm-" in line and "line " not in line]
    assert headings[:2] == [f"==> slurm-{job}_{task}.out <==" for task in (0, 1)]


def test_a_log_that_never_shows_is_waited_for_briefly_and_then_told_of(replay, watch, clock, tmp_path):
    job = replay.shows("big failed", ago=10)
    (tmp_path / f"slurm-{job}.out").unlink()
    status, out, err = watch(job)
    assert (status, out, clock.seconds) == (1, "", 5)
    assert f"There is no slurm-{job}.out." in err


def test_a_job_that_leaves_no_trace_is_an_error_and_not_called_cancelled(replay, watch, clock):
    job = replay.shows("train held")
    clock.on_sleep = lambda: replay.drops(job)
    status, _, err = watch(job)
    assert (status, f"no job {job}" in err, "CANCELLED" in err) == (2, True, False)


def test_an_interrupt_leaves_the_job_running(replay, watch, clock):
    def interrupt():
        raise KeyboardInterrupt

    job, clock.on_sleep = replay.shows("train running"), interrupt
    status, _, err = watch(job)
    assert (status, f"Job {job} goes on; `scancel {job}`" in err, replay.ran()) == (130, True, [])


def test_without_an_id_a_job_that_died_at_once_is_still_the_one_that_is_meant(replay, watch):
    replay.shows("train running")
    job = replay.shows("big failed", ago=10)
    assert f"Job {job} (big.sh) ended" in watch().err
