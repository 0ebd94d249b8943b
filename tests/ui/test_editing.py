"""The form's less common edits: the other fixes, porting, the editor, presets and the palette."""

from contextlib import nullcontext
from pathlib import Path

from tests.support import IDLE
from tests.ui.user import on_screen, screen

FOREIGN = "#!/bin/bash\n#SBATCH -p far-away\n#SBATCH --gres=gpu:h200:1\n#SBATCH -t 60\npython train.py\n"


@on_screen
async def test_the_fix_that_is_shown_is_applied_and_an_edit_returns_to_the_best():
    async with screen("--gres=gpu:a100:9") as user:
        fixes = user.state.estimates.fixes
        await user.press("ctrl+g")
        user.sees(f"^G 2/{len(fixes)}")
        await user.press("tab", *"10")
        user.sees("^G 1/")
        second = user.state.estimates.fixes[1]
        await user.press("ctrl+g", "ctrl+f")
        assert user.state.draft.build.request.options == second.request.options


@on_screen
async def test_a_request_that_starts_has_no_fix():
    async with screen() as user:
        shown = user.command
        await user.press("ctrl+f")
        user.sees("There is no fix to apply")
        assert user.command == shown


@on_screen
async def test_another_clusters_script_is_ported_in_memory_until_it_is_saved():
    (script := Path("job.sh")).write_text(FOREIGN)
    async with screen(script, snapshot=IDLE) as user:
        await user.press("ctrl+f")
        user.sees("STARTS NOW", "Ported, not yet saved")
        assert user.state.notice.urgent  # no card here has an H200's memory
        assert script.read_text() == FOREIGN
        await user.press("f6")
    assert "far-away" not in script.read_text() and script.read_text().endswith("python train.py\n")


@on_screen
async def test_what_the_editor_leaves_is_opened(script, fake, monkeypatch):
    fake("edit", 'sed -i "$1" "$2"')
    monkeypatch.setenv("VISUAL", "edit 's/-G 1/-G 99/'")
    async with screen(script("-G 1").name, snapshot=IDLE) as user:
        monkeypatch.setattr(user.app, "suspend", nullcontext)
        await user.press("f7")
        user.sees("NEVER")


@on_screen
async def test_a_shell_has_no_script_to_edit():
    async with screen() as user:
        await user.press("f7")
        user.sees("There is no script to edit")


@on_screen
async def test_the_palette_opens_a_preset(gputui):
    gputui("build", "--from", IDLE, "--gres=gpu:a100:3", "--save-preset", "triple")
    async with screen() as user:
        await user.press("ctrl+p", *"triple")
        await user.comes_to_see("Open the preset triple")
        await user.press("enter")
        await user.comes_to_see("Opened triple")
        assert "gpu:a100:3" in user.command


@on_screen
async def test_a_shell_is_kept_once_its_box_is_ticked():
    async with screen() as user:
        await user.click("Keep if disconnected")
        assert "--no-shell" in user.command


@on_screen
async def test_the_arrows_step_through_the_runs_until_a_program_is_typed():
    async with screen() as user:
        await user.press(*["right"] * 4)
        assert user.state.draft.run == "sweep"
        await user.press("left")
        assert user.state.draft.run == "program"
        await user.press(*"true", "left", "x")
        user.sees("$ truxe")
