"""The screen never writes --wrap. A command that came in one runs in a generated script."""

import json
import subprocess
from pathlib import Path

import pytest

from gputui.host import presets
from tests.support import GPUTUI, IDLE, Terminal
from tests.ui.user import on_screen, screen

OPTIONS = {"partition": "gpu", "gres": "gpu:2", "mem": "20G", "mail-type": "END"}
CODE = "cd /; echo 'a  b' | cat; echo $PWD"


def store(path, given, **more):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({"version": 3, "given": {"tool": "sbatch", **given}, "recipe": None, **more}))


@pytest.mark.parametrize(
    "given",
    [{"options": OPTIONS, "program": ["bash", "-c", CODE]}, {"options": {**OPTIONS, "wrap": CODE}, "program": []}],
    ids=["as a program", "as an option"],
)
@pytest.mark.parametrize("kind", ["preset", "last request"])
@on_screen
async def test_a_stored_request_opens_whole(given, kind):
    if kind == "preset":
        store(presets.preset_path("old"), given, vram=10240)
    else:
        store(presets.last_path("lab-offline"), given, vram=10240, as_written=True)
    async with screen(*(["--preset", "old"] if kind == "preset" else []), snapshot=IDLE) as user:
        user.sees(f"$ {' '.join(CODE.split())}", "10 GB or more")
        assert "wrap" not in user.text
        tool, script = (await user.printed()).split()
    assert tool == "sbatch"
    assert {f"#SBATCH --{name}={OPTIONS[name]}" for name in ("partition", "mem", "mail-type")} < set(
        Path(script).read_text().splitlines()
    )
    assert subprocess.check_output(["bash", script], text=True) == "a  b\n/\n"


@on_screen
async def test_a_pasted_line_of_several_tasks_warns_until_it_is_confirmed(replay):
    async with screen(snapshot=None) as user:
        await user.paste("sbatch -p gpu -G1 --wrap 'python a.py'")
        assert user.command == "sbatch a.sbatch" and "wrap" not in user.text
        await user.paste("sbatch -p gpu -G1 -n2 --wrap 'python a.py'")
        user.sees("--wrap ran this command once")
        await user.press("enter")
        user.sees("Submit this job?", "! --wrap ran this command once")


@on_screen
async def test_switching_to_salloc_and_back_keeps_the_script():
    async with screen("--checkpoint", "--", "python", "a.py") as user:
        before = user.text
        await user.press("ctrl+t")
        assert user.command.startswith("salloc") and user.command.endswith("python a.py")
        await user.press("ctrl+t")
        assert user.text == before


@on_screen
async def test_a_program_that_is_typed_for_sbatch_gets_a_script():
    async with screen("--sbatch") as user:
        assert user.command.startswith("sbatch --partition")
        await user.press(*"a.py")
        assert user.command == "sbatch a.sbatch"


def test_wrap_on_the_command_line_is_refused_in_one_line():
    terminal = Terminal([*GPUTUI, "--demo", "--wrap", "python a.py"], size=(120, 24))
    assert (terminal.ends(), terminal.restored) == (2, True)
    assert terminal.shows("gputui: this command does not take --wrap; write -- PROGRAM, or use `gputui build")
