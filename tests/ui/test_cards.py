"""The lists of cards."""

import pytest

from tests.ui.user import on_screen, screen


@pytest.mark.parametrize(
    ("options", "name"),
    [("-p gpu -w amp02 --gres=gpu:4", "As asked"), ("-p whole --gres=gpu:1", "In whole"), ("-p gpu -G1", "Soonest")],
)
@on_screen
async def test_the_first_row_is_called_soonest_only_if_no_other_is_sooner(script, options, name):
    async with screen(script(base=options)) as user:
        assert "now" in user.row("RTX 2080  ")
        assert ("now" in user.row(f"{name} ")) == (name == "Soonest")


@on_screen
async def test_the_first_row_tells_what_choosing_it_gives(script):
    async with screen(script(base="-p whole --gres=gpu:1")) as user:
        await user.press("down")
        assert "now" in user.row("RTX 2080 ") and "now" not in user.row("In whole")
        assert " 2/4 " in user.row("In whole")
        await user.press("up")
        user.sees("WAITS")


@on_screen
async def test_no_key_harms_a_cluster_tab_whose_filter_matches_nothing():
    async with screen() as user:
        await user.press("f8", "end", "/", *"zzz", "enter")
        for key in ("up", "down", "end", "pagedown", "tab", "up", "end", "left", "home"):
            await user.press(key)
        user.sees("Nodes · 0")
