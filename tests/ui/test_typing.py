"""Where typing goes: into a field, into the search for a card, and otherwise nowhere."""

from pathlib import Path

import pytest

from tests.ui.user import on_screen, screen

STRAY = ["python src/train.py --seq 4", "squeue -u me", "t4", "2", "ls [ab]?", "nvidia-smi -q"]
A_PROGRAM = ("--script", "--", "python", "a.py")


@pytest.fixture
def venv():
    Path(".venv/bin").mkdir(parents=True)
    for name in ("bin/activate", "pyvenv.cfg"):
        Path(".venv", name).touch()


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        pytest.param(("-c4",), (), id="the cards"),
        pytest.param(A_PROGRAM, (), id="the cards, with a program"),
        pytest.param(("-c4",), ("shift+tab",), id="Keep"),
        pytest.param(A_PROGRAM, ("shift+tab",), id="Env"),
    ],
)
@on_screen
async def test_stray_typing_changes_nothing_and_closes_nothing(venv, words, keys):
    async with screen(*words) as user:
        await user.press(*keys)
        before, focused = user.state.draft.choices, user.app.focused
        for typed in STRAY:
            await user.press(*typed, *["escape"] * ("new" in user.state.filters), "backspace")
            assert (user.state.draft.choices, user.app.return_value) == (before, None), typed
            assert (user.state.tab, user.app.focused) == ("new", focused), typed


@on_screen
async def test_stray_typing_brings_up_the_keys_that_do_act_and_q_still_quits():
    async with screen() as user:
        await user.press(*"hello")
        user.sees("/ finds a card ←→ what to run Tab fields")
        assert (await user.leaves("q", "q")).status == 130


@on_screen
async def test_a_space_by_itself_still_ticks_a_box():
    async with screen() as user:
        await user.press("shift+tab", " ")
        assert user.state.draft.choices.keep


@on_screen
async def test_a_letter_replaces_no_amount_and_no_name():
    async with screen("--gres=gpu:2", "--job-name=long-name") as user:
        await user.press("tab", *"xq")
        assert "--gres=gpu:2" in user.command and not user.state.draft.errors
        await user.press("1")
        assert "--gres=gpu:1" in user.command
        await user.press("f2", *["tab"] * 5, "x")
        assert "--job-name=long-namex" in user.command


@on_screen
async def test_a_card_is_found_by_the_start_of_a_word_before_any_other_part():
    async with screen() as user:
        for typed, option in (("T4", "gpu:t4:1"), ("40", "--constraint=40gb"), ("40s", "gpu:l40s:1")):
            before = user.command
            await user.press("/", *typed)
            assert user.command == before and "P100" not in user.text
            await user.press("enter")
            assert option in user.command and "P100" in user.text


@on_screen
async def test_tab_takes_the_match_and_goes_on_to_the_fields():
    async with screen() as user:
        await user.press(*"/8", "tab", "2")
        assert "--gres=gpu:RTX2080:2" in user.command and "find:" not in user.text


@on_screen
async def test_the_arrows_go_through_the_matches_and_a_search_that_fails_changes_nothing():
    async with screen("--gres=gpu:t4:1") as user:
        await user.press(*"/a100", "down", "down", "enter")
        assert "--constraint=40gb" in user.command
        await user.press(*"/qq")
        user.sees("No card is called so")
        await user.press("enter")
        assert "--constraint=40gb" in user.command and user.state.stage == "editing"


@on_screen
async def test_the_programs_field_has_the_whole_row_and_shows_where_it_is_cut(venv):
    line = "python train.py --data /scratch/labuser/imagenet --epochs 20 --lr 0.1"
    async with screen("--script", "--", *line.split()) as user:
        assert user.row("$ ") == f"$ {line}"
        user.sees("Env ‹ .venv ›")
        await user.press("shift+tab", "shift+tab", *" --seed 12345")
        assert user.row("$ ").startswith("$ …") and user.row("$ ").endswith("--lr 0.1 --seed 12345")
        await user.press("home")
        assert user.row("$ ").startswith("$ python") and user.row("$ ").endswith("…")
