"""Nothing is launched as STARTS NOW on an old reading."""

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
