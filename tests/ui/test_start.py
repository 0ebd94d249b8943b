"""What the first picture must not wait for. Each of these is slow to import, or brings much with it."""

import sys
from pathlib import Path

from gputui.cli.args import read_args
from gputui.cli.screen import opener_for
from gputui.ui.main_screen import first_state
from tests.support import GPUTUI, ROOT, Terminal, altered
from tests.ui.user import on_screen, screen

LATER = {
    *("pydantic", "pyparsing", "tree_sitter", "tomllib"),
    *(f"gputui.{name}" for name in ("flow.jobs", "flow.launch", "forecast.estimate", "suggest.fixes", "ui.jobs_tab")),
}
NOTES_THE_MODULES = """
import os, pathlib, sys
from gputui.cli.main import main
from gputui.ui.main_screen import MainScreen

def leave(screen):
    pathlib.Path("modules").write_text(" ".join(sys.modules))
    os._exit(0)

MainScreen._begin = leave
main()
"""


def test_a_stored_request_and_a_site_file_open_without_what_comes_later(replay, monkeypatch):
    monkeypatch.setenv("GPUTUI_SITE", str(ROOT / "examples/site.toml"))
    replay.shows("train running")
    first = Terminal([*GPUTUI, "--time=27"])
    assert first.sees("--time=27")
    first.press("^c")
    first.ends()
    assert list((Path.home() / ".local/state/gputui/last").iterdir())

    assert Terminal([sys.executable, "-c", NOTES_THE_MODULES]).ends() == 0
    modules = set(Path("modules").read_text().split())
    assert "gputui.host.checked" in modules and not modules & LATER


@on_screen
async def test_the_first_picture_has_the_kept_limits_and_they_are_asked_for_again_after_it(replay, gputui):
    gputui("check", "-p", "gpu", "--gpus=1")
    asked = len(replay.calls("sacctmgr"))
    args = read_args("", [])
    state = first_state(args.origin, args.batch, None, "new")
    assert state.is_reading and "qos" not in state.draft.reading.cluster.missing
    assert len(replay.calls("sacctmgr")) == asked
    async with screen(snapshot=None) as user:
        assert user.state.draft.reading.is_fresh and len(replay.calls("sacctmgr")) == 2 * asked


def test_a_first_picture_says_never_only_on_fresh_limits(replay, gputui, tmp_path):
    words = ["-p", "gpu", "--gpus=1", "--qos=short", "--time=5:00:00"]
    assert gputui("check", "--json", *words).json["verdict"] == "never"
    replay.cluster_is(altered(tmp_path, qos=("04:00:00", "08:00:00"), assoc_mgr=("MaxWallPJ=240", "MaxWallPJ=480")))
    args = read_args("", words)
    args.batch.wait()
    assert first_state(args.origin, args.batch, opener_for(args), "new").draft.build.verdict.outcome == "starts"


@on_screen
async def test_the_main_screen_hides_the_waiting_one_from_the_start():
    async with screen() as user:
        assert user.app.main.styles.background.a == 1
