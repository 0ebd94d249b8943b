"""What the confirmation shows, and that nothing is launched as STARTS NOW on an old reading."""

from pathlib import Path

import pytest

from tests.replay.stand_ins import SUBMITS
from tests.support import BUSY
from tests.ui.user import on_screen, screen

ON_AMP02 = ("--sbatch", "-p", "gpu", "-w", "amp02", "--gres=gpu:4", "-c", "4", "--mem=8G", "--", "true")
CONFIRMING = "gputui.ui.actions.launching"


@on_screen
async def test_a_start_that_has_stood_in_the_dialog_is_checked_again(replay, monkeypatch):
    monkeypatch.setattr(f"{CONFIRMING}.FRESH_SECONDS_OF_A_START", 0)
    async with screen(*ON_AMP02, snapshot=None) as user:
        await user.press("enter")
        user.sees("Submit this job?", "STARTS NOW")
        replay.cluster_is(BUSY)
        await user.press("enter")
        user.sees("WAITS", "worse than the screen showed")
    assert replay.ran() == []


@on_screen
async def test_a_start_that_still_holds_costs_three_queries_and_no_further_key(replay, monkeypatch):
    monkeypatch.setattr(f"{CONFIRMING}.FRESH_SECONDS_OF_A_START", 0)
    replay.after(SUBMITS, "train running")
    async with screen(*ON_AMP02, snapshot=None) as user:
        await user.press("enter")
        asked = len(replay.calls())
        await user.press("enter")
    programs = [call["argv"][0] for call in replay.calls()[asked:]]
    assert sorted(programs[: programs.index("sbatch")]) == ["scontrol", "scontrol", "squeue"]
    assert len(replay.ran()) == 1


@on_screen
async def test_bad_news_from_a_routine_reading_stops_an_enter_that_is_on_its_way(replay, monkeypatch):
    monkeypatch.setattr(f"{CONFIRMING}.SECONDS_TO_NOTICE", 600)
    async with screen(*ON_AMP02, snapshot=None) as user:
        await user.press("enter")
        replay.cluster_is(BUSY)
        await user.refresh()
        await user.press("enter")
        user.sees("WAITS", "worse than the screen showed")
    assert replay.ran() == []


@pytest.mark.parametrize("query", ["squeue", "scontrol .*nodes", "scontrol .*assoc_mgr"])
@on_screen
async def test_a_check_that_fails_promises_nothing_and_blocks_nobody(replay, monkeypatch, query):
    async with screen(*ON_AMP02, snapshot=None) as user:
        replay.fails(query, "Socket timed out")
        await user.press("enter", "enter")
        user.sees("NOT CHECKED", "Socket timed out")
        assert replay.ran() == []
        monkeypatch.setattr(f"{CONFIRMING}.SECONDS_TO_NOTICE", 0)
        await user.press("enter")
    assert len(replay.ran()) == 1


@on_screen
async def test_it_shows_the_program_the_environment_the_folder_and_a_time_that_nobody_chose(replay):
    Path(".venv/bin").mkdir(parents=True)
    for name in ("bin/activate", "pyvenv.cfg"):
        Path(".venv", name).touch()
    async with screen("--venv", ".venv", "--", "python", "a.py", "--lr", "0.1", snapshot=None, size=(100, 24)) as user:
        await user.press("enter")
        user.sees("Program python a.py --lr 0.1", "Env .venv", "Time 30 min, which is only the default")
        assert str(Path.cwd())[:60] in user.row("Folder")


@pytest.mark.parametrize(
    ("words", "variables"),
    [
        (("-t", "30", "--", "true"), {}),
        (("--script", "--", "true"), {"SBATCH_TIMELIMIT": "30"}),
        (("job.sbatch",), {}),
    ],
)
@on_screen
async def test_a_time_that_the_user_gave_in_any_way_is_not_called_the_default(replay, monkeypatch, words, variables):
    Path("job.sbatch").write_text("#!/bin/bash\n#SBATCH -p gpu --gres=gpu:1 -t 30\ntrue\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    async with screen(*words, snapshot=None) as user:
        await user.press("enter")
        user.sees("Time 30 min at most")


@on_screen
async def test_a_request_that_never_starts_takes_y_and_no_number_of_enters(replay):
    async with screen("--sbatch", "--gres=gpu:RTX2080:4", "--mem=410G", "--", "true", snapshot=None) as user:
        await user.press("enter", "enter")
        await user.press("enter")
        user.sees("NEVER", "y Go ahead anyway")
        assert replay.ran() == []
        await user.press("y")
    assert len(replay.ran()) == 1
