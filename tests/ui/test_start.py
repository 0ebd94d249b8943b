"""What the first picture must not wait for. Each of these is slow to import, or brings much with it."""

import sys
from pathlib import Path

from tests.support import GPUTUI, ROOT, Terminal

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
