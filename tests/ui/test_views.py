"""The main views, as text. REWRITE_TRANSCRIPTS=1 writes them anew, to be read in the diff."""

import os
from pathlib import Path

import pytest

from tests.ui.user import on_screen, screen

WAITING = ("--gres=gpu:a6000:1", "--time=12:00:00")
VIEWS = {
    "shell": ((80, 24), (), ()),
    "waits": ((80, 24), WAITING, ()),
    "waits-wide": ((160, 48), WAITING, ()),
    "never": ((80, 24), ("--gres=gpu:RTX2080:4", "--mem=410G"), ()),
    "editor": ((80, 24), (), ("right", "right")),
    "sweep": ((80, 24), ("--vram", "40G", "--sweep", "lr=1,2", "--", "python", "train.py", "{lr}"), ()),
    "script": ((80, 24), ("--", "python", "train.py"), ("f3",)),
    "jobs": ((80, 24), (), ("f4",)),
    "cluster": ((80, 24), (), ("f8",)),
}


@pytest.mark.parametrize("name", VIEWS)
@on_screen
async def test_view(name):
    size, words, keys = VIEWS[name]
    async with screen("--demo", *words, snapshot=None, size=size) as user:
        await user.press(*keys)
        drawn = "".join(f"{row.rstrip()}\n" for row in user.text.splitlines())
    path = Path(__file__).with_name("views") / f"{name}.txt"
    if os.environ.get("REWRITE_TRANSCRIPTS"):
        path.write_text(drawn)
    assert drawn == path.read_text()
