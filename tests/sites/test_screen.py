"""The screen at a site with a submit plugin."""

import asyncio
import shlex
from pathlib import Path

import pytest

from tests.sites.test_asking import NO_MEM, ON_GPU
from tests.sites.test_first_try import SITES
from tests.support import BUSY, IDLE
from tests.ui.user import on_screen, screen


@pytest.fixture(autouse=True)
def brief_rest(monkeypatch):
    monkeypatch.setattr("gputui.ui.actions.background.ASK_AFTER_SECONDS", 0.3)
    monkeypatch.setattr("gputui.ui.actions.launching.SECONDS_TO_NOTICE", 600)


async def launched(user, *keys):
    user.send(*keys)
    async with asyncio.timeout(60):
        while user.app.return_value is None:
            await asyncio.sleep(0.005)
    return user.app.return_value.run.args[0]


@pytest.mark.parametrize("name", SITES)
@on_screen
async def test_enter_enter_launches_what_build_prints(site, gputui, name):
    site(name)
    async with screen(snapshot=None) as user:
        user.sees("STARTS NOW")
        assert "PROBABLY" not in user.text
        build = await launched(user, "enter", "enter")
    assert shlex.join(build.assessment.argv) + "\n" == gputui("build").out


@on_screen
async def test_keys_ask_nothing_until_the_request_rests_and_the_launch_asks_again(plugin, monkeypatch):
    questions = plugin("")
    async with screen(*ON_GPU, snapshot=None) as user:
        assert len(questions()) == 1
        await user.press("tab", "tab", "tab", "1", "2", "8", "G")
        assert len(questions()) == 2 and "--mem=128G" in questions()[-1]
        await user.press("f5")
        assert len(questions()) == 2
        await user.press("enter")
        assert len(questions()) == 3


@pytest.mark.parametrize("keys", [("enter", "enter"), ("ctrl+o",)])
@on_screen
async def test_keys_that_come_before_the_answer_wait_for_the_spelling(plugin, monkeypatch, keys):
    plugin(f"[[ $* != *00:20:00* ]] || {{ {NO_MEM}; }}")
    async with screen(*ON_GPU, snapshot=None) as user:
        monkeypatch.setattr("gputui.ui.actions.background.ASK_AFTER_SECONDS", 600)
        typed = ("tab", "tab", "tab", "tab", "2", "0")
        if keys == ("ctrl+o",):
            assert "--mem-per-cpu=10G" in await user.printed(*typed)
        else:
            assert "--mem-per-cpu=10G" in (await launched(user, *typed, *keys)).assessment.argv


@on_screen
async def test_an_option_that_the_user_typed_yields_only_to_the_fix(site):
    site("forbids-partition")
    async with screen("-p", "gpu", "-t", "2:00:00", snapshot=None) as user:
        user.sees("NEVER the site refuses it", "cannot be requested by name", "^F Drop --partition: starts now")
        assert "--partition=gpu" in user.command and "unknown" in user.row("80 GB")
        await user.press("ctrl+f")
        user.sees("STARTS NOW")
        assert "--partition" not in user.command


@on_screen
async def test_the_fix_key_before_the_answer_changes_nothing_and_says_why(plugin, monkeypatch):
    plugin("")
    async with screen(*ON_GPU, snapshot=None) as user:
        monkeypatch.setattr("gputui.ui.actions.background.ASK_AFTER_SECONDS", 600)
        user.send("tab", "tab", "tab", "1", "2", "8", "G", "ctrl+f")
        async with asyncio.timeout(60):
            while "The site has not answered yet" not in user.text:
                await asyncio.sleep(0.02)
        assert "--mem=128G" in user.command


@on_screen
async def test_an_opened_script_is_changed_only_by_the_fix_and_saving(plugin, script):
    plugin(NO_MEM)
    path = script("--gres=gpu:a100:1\n--cpus-per-task=4\n--mem=8G")
    before = path.read_text()
    async with screen(path, snapshot=None) as user:
        user.sees("NEVER the site refuses it")
        await user.press("ctrl+f")
        user.sees("STARTS NOW")
        assert path.read_text() == before
        await user.press("f6")
    assert sorted(path.read_text().splitlines()) == sorted(before.replace("--mem=8G", "--mem-per-cpu=2G").splitlines())


@on_screen
async def test_a_refusal_at_the_confirmation_stops_an_early_enter(plugin):
    plugin("[[ ! -e closed ]] || refuse 'Down for maintenance.'")
    async with screen(*ON_GPU, snapshot=None) as user:
        Path("closed").write_text("")
        await user.press("enter", "enter")
        user.sees("NEVER", "Down for maintenance", "worse than the screen showed")
        assert user.app.return_value is None and "^F fixes it" not in user.text


@on_screen
async def test_a_real_refusal_counts_over_the_test(plugin):
    plugin(f'[[ $* == --test-only* ]] || {{ set -- $(cat "${{@: -1}}"); {NO_MEM}; }}')
    async with screen("--sbatch", *ON_GPU, "--", "true", snapshot=None) as user:
        await user.press("enter", "enter")
        user.sees("Slurm refused it")
        user.sees("--mem-per-cpu=10G")


@on_screen
async def test_the_confirmation_reads_the_queue_again(slurm, monkeypatch):
    slurm(listings=IDLE)
    async with screen("-p", "gpu", "-w", "amp02", "--gres=gpu:4", "-c", "4", "--mem=8G", snapshot=None) as user:
        user.sees("STARTS NOW")
        slurm(listings=BUSY)
        await user.press("enter", "enter")
        user.sees("WAITS", "worse than the screen showed")
        await user.press("enter")  # too soon to have read it
        assert user.app.return_value is None
        monkeypatch.setattr("gputui.ui.actions.launching.SECONDS_TO_NOTICE", 0)
        assert (await launched(user, "enter")).verdict.outcome == "waits"


@on_screen
async def test_none_in_a_field_leaves_the_option_out():
    async with screen() as user:
        await user.press("tab", "tab", *"none", "tab", *"none")
        assert "--mem" not in user.command and "--cpus-per-task" not in user.command and "--gres" in user.command
