"""The Jobs tab, on replayed jobs. tests/live has it on real Slurm."""

import os
import shutil
import threading
import time
from pathlib import Path

import pytest

from gputui.flow import shells
from gputui.flow.follow import view_of
from gputui.flow.jobs import list_jobs
from gputui.flow.load import load
from gputui.jobs.rows import row_named
from gputui.model.job import JobId
from gputui.scripts.vendors import monitor_log
from gputui.slurm.cluster_source import ClusterSource
from tests.replay.stand_ins import SUBMITS, id_of, notebook_is_ready, posts
from tests.support import RECORDED, altered
from tests.ui.user import on_screen, screen

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory."
TRAIN, BIG, LONG, SWEEP = map(id_of, ("train", "big", "long", "sweep"))
LOOK = "squeue .*--jobs"
CHAINS = RECORDED / "chains"
MOVES = ("up", "down", "home", "end", "pageup", "pagedown", "left", "right", "up", "enter")
ACTIONS = (*"scrlu", "ctrl+y", "ctrl+o")


def jobs_tab(job_id="", **how):
    return screen(snapshot=None, job_id=job_id, **how)


@on_screen
async def test_each_job_shows_its_log_or_its_wait_or_why_it_died(replay):
    replay.shows("train held", "big failed", "long running")
    Path(f"slurm-{LONG}.out").write_text("\x1b[31mepoch [b]1\x1b[0m\n10%\r20%")
    async with jobs_tab() as user:
        user.sees("Jobs ●1", "58 min left on mixed01", "epoch [b]1 20%")
        assert "STARTS NOW" not in user.text
        await user.press("down")
        user.sees("Out of GPU memory", f"line 2: {OUT_OF_MEMORY}", "r Retry")
        await user.press("down")
        user.sees("Its log shows here once it starts")
        await user.press("/", *"fail", "enter")
        user.sees("1 of 3", "Out of GPU memory")


@on_screen
async def test_a_submission_lands_on_the_tab_where_enter_submits_nothing(replay):
    replay.after(SUBMITS, "train running")
    Path("train.py").touch()
    async with screen("train.py", snapshot=None) as user:
        shown = user.command
        await user.press("enter", "enter")
        user.sees(f"Submitted batch job {TRAIN}", "epoch 1")
        await user.press("enter", "enter", "enter")
    assert replay.ran() == [shown] == ["sbatch train.sbatch"]


@on_screen
async def test_a_death_is_announced_and_counted_until_it_has_been_seen(replay):
    replay.shows("big running")
    async with jobs_tab() as user:
        replay.shows("big failed")
        await user.press("escape", "f4")
        user.sees(f"Job {BIG} (big.sh) died: out of GPU memory", "Jobs ✗1")
        await user.press("escape")
        assert "✗1" not in user.text


@on_screen
async def test_time_left_runs_down_without_a_question_to_slurm(replay, monkeypatch):
    replay.shows("train running")
    async with jobs_tab() as user:
        user.sees("58 min left")
        await user.comes_to_see("Not measured")  # the stand-ins have no meters
        asked, now = len(replay.calls()), time.time
        monkeypatch.setattr(time, "time", lambda: now() + 1200)
        await user.comes_to_see("38 min left")
        assert user.text.count("38 min left") == 2
        assert len(replay.calls()) == asked


@pytest.mark.parametrize(("age", "is_shown"), [(0, True), (400, False)])
@on_screen
async def test_without_a_step_the_meters_show_the_monitors_last_samples_while_they_are_fresh(replay, age, is_shown):
    replay.shows("train running")
    Path(monitor_log(TRAIN)).write_text("0, 5, 100, 16000\n0, 90, 4096, 16000\n1, 70, 8192, 16000\n")
    os.utime(monitor_log(TRAIN), (0, time.time() - age))
    async with jobs_tab() as user:
        await user.comes_to_see("Not measured")
        assert all(words in user.text for words in ("90%", "70%", "8G of 15G")) == is_shown


@on_screen
async def test_a_failure_from_before_the_screen_opened_is_no_news(replay):
    replay.shows("big failed")
    async with jobs_tab() as user:
        user.sees("Out of GPU memory", " ago")
        assert "✗1" not in user.text and "died" not in user.text


# Cancel


@on_screen
async def test_only_the_chosen_job_is_cancelled_and_only_after_a_yes(replay):
    replay.shows("train running", "long running", "sweep running")
    replay.after("scancel", "long cancelled")
    async with jobs_tab(LONG) as user:
        await user.press("c", "enter", "p")
        user.sees(f"Cancel job {LONG}?", "Its unsaved work is lost")
        await user.press("n", "c", "escape")
        assert replay.ran() == []
        await user.press("c", "y")
        user.sees(f"Cancelled job {LONG}")
        assert "cancelled" in user.row(f"{LONG}  long.sh")
        await user.press("c", "y")
    assert replay.ran() == [f"scancel {LONG}"]


@pytest.mark.parametrize(
    ("task", "key", "options"), [("", "y", ""), ("", "p", "--state=PENDING "), ("_1", "y", ""), ("_7", "y", "")]
)
@on_screen
async def test_an_array_is_cancelled_whole_or_where_it_waits_or_by_the_task(replay, task, key, options):
    replay.shows("sweep running", "train running")
    async with jobs_tab(SWEEP + task) as user:
        await user.press("c")
        assert ("Only the pending tasks" in user.text) == (not task)
        await user.press(key)
    assert replay.ran() == [f"scancel {options}{SWEEP}{task}"]


@on_screen
async def test_the_running_tasks_stay_when_the_pending_ones_are_cancelled(replay):
    replay.shows("sweep running")
    replay.after("scancel", "sweep without pending")
    async with jobs_tab() as user:
        await user.press("c", "p")
        user.sees(f"Cancelled the queued tasks of job {SWEEP}", "2 running, 7 cancelled")
        await user.press("c")
        assert "Only the pending" not in user.text


@pytest.mark.parametrize("key", "yp")
@on_screen
async def test_a_refusal_to_cancel_is_not_called_a_success(replay, key):
    replay.shows("sweep running")
    replay.fails("scancel", "scancel: error: Access/permission denied")
    async with jobs_tab() as user:
        await user.press("c", key)
        user.sees("Access/permission denied")
        assert "Cancelled" not in user.text


# Shell


@pytest.mark.parametrize(("chosen", "entered"), [(TRAIN, TRAIN), (SWEEP, f"{SWEEP}_0"), (f"{SWEEP}_1", f"{SWEEP}_1")])
@on_screen
async def test_a_shell_enters_the_chosen_job_and_leaving_it_cancels_nothing(replay, chosen, entered):
    replay.shows("train running", "long running", "sweep running")
    async with jobs_tab(chosen) as user:
        leaving = await user.leaves("s")
    assert replay.ran() == []
    assert leaving.run(print) == (0, "")
    number = {f"{SWEEP}_0": int(SWEEP) + 1, f"{SWEEP}_1": int(SWEEP) + 2}.get(entered, entered)
    (srun,) = replay.ran()
    assert srun.startswith(f"srun --jobid={number} --overlap --nodes=1 --ntasks=1 --nodelist=mixed01 --gpus=1 ")


@on_screen
async def test_a_job_that_does_not_run_has_no_shell(replay):
    replay.shows("train held", "big running", "long running")
    async with jobs_tab(TRAIN) as user:
        await user.press("s")
        assert "s Shell" not in user.text
        await user.press("up")
        replay.shows("big failed")
        await user.press("s")
        user.sees(f"you have no running job {BIG}")
        assert user.app.return_value is None


@on_screen
async def test_a_shell_that_slurm_is_slow_to_find_does_not_open_once_the_user_has_moved_on(replay, monkeypatch):
    replay.shows("train running")
    moved_on, entry_to = threading.Event(), shells.entry_to
    monkeypatch.setattr(shells, "entry_to", lambda *given: moved_on.wait(60) and entry_to(*given))
    async with jobs_tab() as user:
        user.send("s", "escape")
        await user.comes_to_see("STARTS NOW")
        moved_on.set()
        await user.idle()
        assert user.app.return_value is None


# Copy and Print


@on_screen
async def test_copy_and_print_give_the_chosen_jobs_log(replay):
    replay.shows("train running", "big failed")
    async with jobs_tab(TRAIN) as user:
        await user.press("u")
        user.sees("Only a notebook or a server that is ready has a link")
        await user.press("ctrl+y")
        assert user.app.clipboard == os.path.abspath(f"slurm-{TRAIN}.out")
        await user.press("up")
        assert await user.printed() == os.path.abspath(f"slurm-{BIG}.out")


@on_screen
async def test_copy_gives_the_fix_of_a_job_that_waits_and_runs_nothing(replay):
    replay.shows("train held")
    async with jobs_tab() as user:
        await user.press("ctrl+y")
        assert user.app.clipboard == f"scontrol release {TRAIN}"
    assert replay.calls("scontrol release") == []


@on_screen
async def test_a_notebook_is_announced_and_its_lines_are_copied_and_printed(replay):
    replay.shows("train running")
    async with jobs_tab() as user:
        tunnel, url = notebook_is_ready(TRAIN)
        await user.comes_to_see(f"The notebook of job {TRAIN} is ready")
        await user.press("ctrl+y")
        assert user.app.clipboard == tunnel
        await user.press("u")
        assert user.app.clipboard == url
        assert await user.printed() == f"On your own computer, run: {tunnel}\nThen open: {url}"


@on_screen
async def test_an_editor_job_shows_its_two_steps_and_when_it_ends(replay):
    replay.shows("train running")
    posts(TRAIN, "idle-minutes", "27")
    async with jobs_tab() as user:
        user.sees("1. Once, paste", "Host gpu", "2. Open the ssh host `gpu`", "it ends in 3 min", "ssh-copy-id")
        await user.press("ctrl+y")
        assert user.app.clipboard.startswith("Host gpu\n") and " connect\n" in user.app.clipboard


# Following


@on_screen
async def test_a_job_that_was_just_submitted_is_followed_to_its_end_without_a_key(replay):
    replay.after(SUBMITS, "train held")
    Path("train.py").touch()
    async with screen("train.py", snapshot=None) as user:
        await user.press("enter", "enter")
        replay.shows("train running")
        await user.comes_to_see("has started")
        await user.comes_to_see("epoch 1")
        replay.shows("train done")
        await user.comes_to_see("is done")
        await user.comes_to_see("epoch 1 epoch 2")


@on_screen
async def test_a_log_that_starts_afresh_replaces_what_was_shown(replay):
    replay.shows("train running")
    async with jobs_tab() as user:
        Path(f"slurm-{TRAIN}.out").write_text("a second run\n")
        await user.comes_to_see("a second run")
        assert "epoch 1" not in user.text


@on_screen
async def test_a_job_that_has_started_has_the_cluster_read_again_for_the_next_verdict(replay):
    replay.after(SUBMITS, "train held")
    Path("train.py").touch()
    async with screen("train.py", snapshot=None) as user:
        await user.press("enter", "enter")
        replay.shows("train running")
        await user.comes_to_see("has started")
        readings = len(replay.calls("scontrol .*nodes"))
        await user.press("escape")
        assert len(replay.calls("scontrol .*nodes")) == readings + 1


@on_screen
async def test_the_chosen_job_is_asked_for_only_while_it_is_in_view(replay, monkeypatch):
    replay.shows("train running", "long running")
    async with jobs_tab() as user:
        monkeypatch.setattr("gputui.ui.actions.following.LONGEST_PAUSE", 0.1)
        replay.fails(LOOK, "Unable to contact slurm controller")
        user.send("down")
        await user.comes_to_see("Unable to contact")
        await user.press("escape")
        looks = len(replay.calls(LOOK))
        await user.pilot.pause(0.4)
        assert len(replay.calls(LOOK)) == looks


@on_screen
async def test_a_log_is_not_shown_twice_when_another_row_has_it_too(replay):
    replay.shows("sweep running")
    Path(f"slurm-{SWEEP}_0.out").write_text("first\n")
    async with jobs_tab(f"{SWEEP}_0") as user:
        user.sees("first")
        await user.press("down", "up", "down")
        assert user.text.count("first") == 1


# Lists that are empty, filtered, or have lost a job


@pytest.mark.parametrize("job_id", ["", "9999"])
@on_screen
async def test_no_key_harms_an_empty_list(replay, job_id):
    async with jobs_tab(job_id) as user:
        for key in (*MOVES, *ACTIONS):
            await user.press(key)
        user.sees("You have no jobs")
        assert user.app.return_value is None


@on_screen
async def test_no_key_acts_on_a_job_that_the_filter_hides(replay):
    replay.shows("train running", "big failed")
    async with jobs_tab(TRAIN) as user:
        await user.press("/", *"zzz", "enter")
        for key in (*MOVES, *ACTIONS, "y"):
            await user.press(key)
        await user.app.main.action_do("cancel_job")  # as the palette does
        user.sees("0 of 2", "No job matches the filter", "No job is chosen")
        assert "epoch 1" not in user.text and "Cancel" not in user.text
        await user.press("escape")
        user.sees(f"Job {TRAIN}", "epoch 1", "c Cancel")
        assert user.app.return_value is None
    assert replay.ran() == []


@on_screen
async def test_a_job_that_does_not_exist_hides_no_other(replay):
    replay.shows("train running")
    async with jobs_tab("9999") as user:
        user.sees("no job 9999", f"Job {TRAIN}", "epoch 1")


@on_screen
async def test_the_list_goes_on_when_the_watched_task_leaves_no_trace(replay):
    replay.shows("sweep running", "long running")
    replay.after("scancel", "sweep without 7")
    async with jobs_tab(f"{SWEEP}_7") as user:
        await user.press("c", "y")
        user.sees(f"Job {SWEEP}_7 has left the queue", f"Job {SWEEP} ", "2 running, 7 pending")
        replay.shows("long cancelled", "train running")
        await user.refresh()
        assert "cancelled" in user.row(LONG) and "running" in user.row(TRAIN) and f"◔ {SWEEP}_7" not in user.text


@on_screen
async def test_a_failing_database_costs_only_the_job_that_needs_it(replay):
    replay.shows("train running")
    replay.fails("sacct ", "Connection refused")
    async with jobs_tab("9999") as user:
        user.sees("Job 9999:", "Connection refused", f"Job {TRAIN}")


@on_screen
async def test_a_list_that_could_not_be_read_again_says_so(replay):
    replay.shows("train running")
    async with jobs_tab() as user:
        replay.fails("squeue", "Unable to contact slurm controller")
        await user.refresh()
        user.sees("Jobs · STALE", "Unable to contact", TRAIN)
        replay.fails("squeue", None)
        await user.refresh()
        assert "STALE" not in user.text and "Unable" not in user.text


@on_screen
async def test_the_job_that_was_asked_for_is_listed_however_many_came_later(replay, monkeypatch):
    monkeypatch.setattr("gputui.ui.jobs_tab._WINDOW", 2)
    replay.shows("train running", "big running", "long running", "sweep running")
    async with jobs_tab(TRAIN) as user:
        user.sees(f"Job {TRAIN}", "epoch 1")
        await user.press("home")
        user.sees(f"Job {SWEEP} ")


@pytest.mark.parametrize(("chosen", "released"), [("36", "'36_[2-9]'"), ("36_7", "36_7")])
def test_a_fix_for_one_task_names_only_that_task(tmp_path, chosen, released):
    reading = load(ClusterSource(str(altered(tmp_path, CHAINS, jobs=("JobArrayTaskLimit", "JobHeldUser")))))
    waiting = [job for row in list_jobs(reading).rows for job in row.records if job.state == "PENDING"]
    assert view_of(reading, row_named(JobId(chosen), waiting)).fixes[0].command == f"scontrol release {released}"


@on_screen
async def test_a_saved_queue_is_shown_as_of_then_and_nothing_in_it_is_changed(replay):
    async with screen(snapshot=CHAINS, job_id="1") as user:
        user.sees("Job 1 ", "left on cpu")
        for key in "sc":
            await user.press(key, "y")
            user.sees("This is a snapshot, so nothing is launched or changed")
    async with screen(snapshot=CHAINS, job_id="9999") as user:
        user.sees("This saved queue has no job 9999")
    assert replay.calls() == []


@on_screen
async def test_jobs_whose_files_have_gone_or_are_no_files_hide_no_other(replay):
    replay.shows("big failed", folder="gone", forgotten=True)
    replay.shows("train running", "long running", "sweep ended")
    shutil.rmtree("gone")
    for log, make in ((f"slurm-{LONG}.out", os.mkfifo), (f"slurm-{SWEEP}_0.out", os.mkdir)):
        os.unlink(log)
        make(log)
    async with jobs_tab() as user:
        for job in (SWEEP, LONG, BIG, TRAIN):
            user.sees(f"Job {job} ")
            await user.press("down")
        user.sees("epoch 1")


@pytest.mark.parametrize("length", [2, 40, 400])
@on_screen
async def test_a_log_opens_at_its_end_and_a_short_one_at_the_top_of_its_panel(replay, length):
    replay.shows("big failed", "long running")
    Path(f"slurm-{LONG}.out").write_text("".join(f"step {number}.\n" for number in range(1, length + 1)))
    async with jobs_tab(LONG) as user:
        await user.comes_to_see(f"step {length}.")
        assert "step" in user.text.partition("─ Log ─")[2].splitlines()[1]
