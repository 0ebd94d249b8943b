"""The Jobs tab's tasks, fixes, search and look back, on replayed jobs. tests/live has the fixes on real Slurm."""

import os
import time
from pathlib import Path

import pytest

from gputui.flow import log_search
from gputui.host import submitted
from tests.replay.stand_ins import SUBMITS, id_of
from tests.ui.test_jobs_panels import array, lists
from tests.ui.test_jobs_tab import BIG, SWEEP, TRAIN, jobs_tab
from tests.ui.user import on_screen, screen

CHANGES = "scontrol (release|update)"
SWEEPING = ("--sweep", "lr=0.1,0.2", "--sweep", "seed=1..5", "--monitor", "-c3", "--", "python", "fit.py", "{lr}{seed}")


# Tasks


@pytest.mark.parametrize(("opens", "closes"), [("enter", "escape"), ("right", "left")])
@on_screen
async def test_an_array_opens_into_its_tasks_and_the_keys_act_on_one(replay, opens, closes):
    replay.shows("train running", "sweep running")
    Path(f"slurm-{SWEEP}_1.out").write_text("the second task\n")
    async with jobs_tab(SWEEP) as user:
        user.sees("Enter Tasks")
        await user.press(opens, "down")
        user.sees(f"Tasks of {SWEEP} · sweep.sh · 2 running, 8 pending", "the second task", "Enter Show")
        replay.after("scancel", "sweep without 7")
        await user.press("end", "up", "up", "c", "y")
        assert replay.ran() == [f"scancel {SWEEP}_7"]
        await user.press(closes)
        assert (user.state.tab, user.state.jobs.chosen_id) == ("jobs", SWEEP) and TRAIN in user.text


@on_screen
async def test_every_task_of_a_large_array_can_be_reached_and_found():
    async with screen(job_id="") as user:
        await lists(user, [array(*["COMPLETED"] * 2999, "FAILED")])
        await user.press("enter")
        user.sees("Job 7_2999 ", "3,000 ↑↓")
        await user.press("home", *["pagedown"] * 30, "down")
        reached = int(user.state.jobs.chosen_id.partition("_")[2])
        await user.press("up")
        assert reached > 150 and user.row("▸").startswith(f"▸ ✓ 7_{reached - 1} ")
        await user.press("/", *"fail")
        user.sees("1 of 3,000", "Job 7_2999 ")


@on_screen
async def test_a_built_job_fills_the_form_and_a_changed_launch_leaves_its_script_alone(replay):
    replay.after(SUBMITS, "sweep running")
    async with screen("-J", "sweep.sh", *SWEEPING, snapshot=None) as user:
        built = user.state.draft.choices
        await user.press("enter", "enter")
        first = Path("sweep.sh.sbatch").read_text()
        await user.press("ctrl+n", "f4", "l")
        assert (user.state.tab, user.state.draft.run, user.state.draft.choices) == ("new", "sweep", built)
        await user.press("f4", "enter", "end")
        user.sees("lr=0.2 seed=5")
        await user.press("l")
        assert user.state.draft.texts["sweeps"] == "lr=0.2 seed=5"
        await user.press("enter", "enter")
    assert replay.ran()[1] == "sbatch sweep.sh-2.sbatch" and Path("sweep.sh.sbatch").read_text() == first


@on_screen
async def test_a_built_job_from_another_folder_runs_there_again_though_its_script_is_gone(replay, monkeypatch):
    replay.after(SUBMITS, "train running")
    home = os.getcwd()
    async with screen("-J", "train.sh", "--script", "--", "python", "fit.py", snapshot=None) as user:
        await user.press("enter", "enter")
    os.unlink("train.sh.sbatch")
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    async with jobs_tab() as user:
        await user.press("l")
        request = user.state.draft.choices.request
        assert (request.program[1:], request.get("chdir")) == (("fit.py",), home)


@on_screen
async def test_words_typed_on_the_list_of_jobs_load_and_enter_nothing(replay):
    replay.shows("train running")
    async with jobs_tab() as user:
        before = user.state.draft.choices
        await user.press(*"help")
        assert (user.state.tab, user.state.draft.choices, user.app.return_value) == ("jobs", before, None)
        await user.press("down", "l")
        assert user.state.tab == "new"


@on_screen
async def test_a_retry_of_a_built_job_loads_with_what_the_retry_changed(replay):
    replay.after(SUBMITS, "big running")
    async with screen("-J", "big.sh", "--script", "--gres=gpu:t4:1", "--", "python", "fit.py", snapshot=None) as user:
        await user.press("enter", "enter")
        replay.shows("big failed")
        await user.refresh()
        await user.press("r")
        replay.after(SUBMITS, "big running", copy=1)
        await user.press("enter")
        await user.press("l")
        user.sees(f"job {id_of('big', 1)}")
        request = user.state.draft.choices.request
        assert not user.state.draft.opened and request.program[1:] == ("fit.py",)
        assert f"--gres={request.get('gres')}" in replay.ran()[1].split() and "t4" not in request.get("gres")


@on_screen
async def test_a_task_of_the_users_own_array_loads_alone(replay):
    replay.shows("sweep running", ago=-60)
    async with jobs_tab(SWEEP) as user:
        await user.press("enter", "down", "l")
        assert user.state.draft.opened and "--array=1" in user.command.split()


# Fixes


@on_screen
async def test_a_fix_runs_as_shown_and_only_after_a_yes(replay):
    replay.shows("train held", "big failed")
    async with jobs_tab(TRAIN) as user:
        user.sees(f"^F scontrol release {TRAIN}", "^F Fix")
        await user.press("ctrl+f")
        user.sees(f"Change job {TRAIN}?", f"scontrol release {TRAIN}")
        await user.press("escape", "up", "ctrl+f")
        assert "^F" not in user.text and replay.ran(CHANGES) == []
        await user.press("down")
        await user.press("ctrl+f", "enter")
        user.sees(f"Done: scontrol release {TRAIN}")
    assert replay.ran(CHANGES) == [f"scontrol release {TRAIN}"]


@pytest.mark.parametrize(
    ("happens", "words"),
    [
        (lambda replay: replay.shows("train running"), "no longer waits, so nothing was changed"),
        (lambda replay: replay.fails("squeue", "Unable to contact"), "Nothing was changed, since the job could not be"),
    ],
)
@on_screen
async def test_nothing_runs_unless_a_fresh_reading_shows_the_job_waiting(replay, happens, words):
    replay.shows("train held")
    async with jobs_tab() as user:
        await user.press("ctrl+f")
        happens(replay)
        await user.press("enter")
        user.sees(words)
        assert user.state.stage == "editing"
    assert replay.ran(CHANGES) == []


@on_screen
async def test_a_refusal_is_told_in_slurms_words_with_what_became_of_the_job(replay):
    replay.shows("train held")
    replay.fails(CHANGES, "Access/permission denied")
    async with jobs_tab() as user:
        await user.press("ctrl+f", "enter")
        user.sees("Slurm refused it: Access/permission denied. The job is as it was.")


# Search


def write_log():
    rows = [f"step {number}. {'wide ' * (number % 40)}" for number in range(1, 2001)]
    rows[4], rows[999], rows[1989] = "\x1b[31mloss \x1b[1mNaN\x1b[0m first", "x" * 5000 + " loss nan second", "loss nan"
    Path(f"slurm-{TRAIN}.out").write_text("\n".join(rows) + "\n")


@on_screen
async def test_the_whole_log_is_searched_and_the_matches_go_round(replay):
    replay.shows("train running")
    write_log()
    async with jobs_tab() as user:
        await user.press("enter", "/", *"loss nan")
        await user.comes_to_see("loss NaN first")
        user.sees("match 1 of 3, line 5")
        await user.press("enter", "n")
        await user.comes_to_see("loss nan second")
        await user.press("N", "N")
        await user.comes_to_see("step 1991.")
        user.sees("match 3 of 3, line 1,990")
        await user.press("/", *"zzz")
        user.sees("no match")
        await user.press("escape")
        await user.comes_to_see("step 2000.")
        assert user.state.jobs.is_enlarged and "match" not in user.text


@on_screen
async def test_a_search_says_where_it_stops_and_ends_with_the_choice_of_another_job(replay, monkeypatch):
    monkeypatch.setattr(log_search.logs, "MIB", 1000)
    replay.shows("train running", "big failed")
    write_log()
    async with jobs_tab(TRAIN) as user:
        await user.press("tab", "/", *"nan")
        user.sees("match 1 of 1 ", "only the last 32 MiB are searched")
        await user.press("enter", "shift+tab", "up")
        assert (user.state.jobs.chosen_id, user.state.jobs.search) == (BIG, None)


# Looking back


@pytest.mark.parametrize(("days", "asked"), [(0.5, 1), (3, 3), (40, 14)])
@on_screen
async def test_the_tab_looks_back_once_to_the_last_look_and_keeps_what_it_found(replay, days, asked):
    submitted.note_look("lab")
    os.utime(Path.home() / ".local/state/gputui/submitted/lab/looked", (0, time.time() - days * 86400))
    replay.shows("big failed", ago=asked * 86400 - 3600, forgotten=True)
    async with jobs_tab() as user:
        user.sees("ended in the last day" if asked == 1 else "or ended since ")
        replay.drops(id_of("big"))
        await user.refresh()
        assert (BIG in user.text) == (asked > 1)
    first, *later = (call["argv"][-2] for call in replay.calls("sacct .*--duplicates --user"))
    assert (first, later[-1]) == (f"--starttime=now-{asked * 1440}minutes", "--starttime=now-1440minutes")
    assert time.time() - submitted.last_look("lab") < 600
