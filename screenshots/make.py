"""Draws every picture in this folder from the demo cluster: `make screenshots`."""

import asyncio
import io
import os
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ.pop("NO_COLOR", None)
os.environ["LC_ALL"] = "C.UTF-8"

from rich.console import Console
from rich.terminal_theme import TerminalTheme

from gputui.flow.meters import MeterReading
from gputui.jobs.gpu_use import concerns_of, use_over
from gputui.jobs.logs.diagnose import diagnose
from gputui.jobs.rows import rows_of
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord
from gputui.model.usage import Device, Moment
from gputui.slurm.allocation import Allocation
from tests.ui.user import screen

FOLDER = Path(__file__).resolve().parent
COLOURS = [(0, 0, 0), (205, 49, 49), (13, 188, 121), (229, 200, 16), (36, 114, 200), (188, 63, 188), (17, 148, 185)]
PALETTE = [*COLOURS, (229, 229, 229)], [(102, 102, 102), *COLOURS[1:], (255, 255, 255)]
DARK = TerminalTheme((24, 24, 27), (220, 220, 220), *PALETTE)
LIGHT = TerminalTheme((255, 255, 255), (30, 30, 30), *PALETTE)
WAITING = "--gres=gpu:a6000:1 --time=12:00:00"
SCENES = {  # the size, the colours, gputui's words, and the keys
    "builder": ((80, 24), DARK, f"{WAITING} train.py", []),
    "fix": ((80, 24), DARK, "", [*"/8", "tab", "4", "tab", *"32", "tab", *"410G"]),
    "light": ((80, 24), LIGHT, "--vram 40G --time=4:00:00", ["right"]),
    "model": ((80, 24), DARK, "", ["f9", *"Qwen/Qwen3-8B", "tab", "right", "right"]),
    "wide": ((160, 48), DARK, f"{WAITING} train.py", []),
    "script": ((100, 32), DARK, "--gres=gpu:RTX2080:2 train.py", ["f3", "tab", "right", "right"]),
    "jobs": ((80, 24), DARK, "", ["f4"]),
    "meters": ((80, 24), DARK, "", ["f4"]),
    "cluster": ((80, 24), DARK, "", ["f8"]),
}


def show_made_up_jobs(store, *, of_the_dead_one: bool) -> None:
    """A saved cluster has no logs, and no jobs that have ended."""
    now, log = store.state.draft.reading.cluster.now, (FOLDER.parent / "tests/logs/15.log").read_text().splitlines()

    def job(number: str, name: str, state: str, node: str, started: float, ended: float) -> JobRecord:
        times = {"submitted": now + started, "started": now + started, "ended": now + ended, "limit_minutes": 480}
        return JobRecord(
            JobId(number), number, name, state, nodes=(node,), gpus=1 + (state == "RUNNING"), cpus=8, **times
        )

    records = [
        job("824", "finetune", "RUNNING", "winb", -9000, 19800),
        job("811", "unet", "FAILED", "amp01", -9600, -9300),
    ]
    running, dead = rows_of(records)
    running = replace(running, seconds_left=19800, logs=("/home/labuser/llm/slurm-824.out",))
    dead = replace(dead, diagnosis=diagnose(enumerate(log, 1)), logs=("/home/labuser/seg/slurm-811.out",))
    if not of_the_dead_one:
        log = [f"step {step:>5}  loss {9 / step**0.25:.3f}  lr 3.0e-04" for step in range(100, 3000, 100)]
    meters = made_up_meters(running.focus)
    running = replace(running, concerns=tuple(concerns_of(use_over(meters.moments), 8, age=9000)))
    store.update_jobs(rows=(running, dead), chosen_id=(dead if of_the_dead_one else running).id, log=tuple(log))
    store.update_jobs(meters=None if of_the_dead_one else meters)


def made_up_meters(job: JobRecord) -> MeterReading:
    def moment(age: int) -> Moment:
        busy = Device("0", "V100", "", 24100, 32768, 0.35 if age // 10 % 6 == 4 else 0.94)
        return Moment(time.time() // 10 * 10 - age, (busy, Device("1", "V100", "", 3, 32768, 0)), 3.1, 21500)

    held = Allocation(job.id, None, "winb", (), frozenset(), job.nodes, True, memory=65536)
    return MeterReading(tuple(map(moment, range(300, -1, -2))), held=held)


async def draw(name: str) -> None:
    size, theme, words, keys = SCENES[name]
    async with screen("--demo", *words.split(), snapshot=None, size=size) as user:
        await user.press(*keys)
        show_made_up_jobs(user.app.main.store, of_the_dead_one=name == "jobs")
        await user.idle()
        console = Console(width=size[0], height=size[1], record=True, force_terminal=True, file=io.StringIO())
        console.print(user.app.screen._compositor.render_update(full=True, simplify=True))
        svg = console.export_svg(title="gputui", theme=theme, unique_id=name)
    # Without the link to a web font, the picture looks the same offline.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono, Menlo, Consolas").replace("font-size: 20px", "font-size: 20.26px")
    (FOLDER / f"{name}.svg").write_text(svg.replace("<svg ", '<svg xml:space="preserve" ', 1))


for scene in SCENES:
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        os.environ.update(HOME=home, XDG_STATE_HOME=home, XDG_CONFIG_HOME=home, VIRTUAL_ENV="", LOADEDMODULES="")
        Path(".venv/bin").mkdir(parents=True)
        for file in ("train.py", ".venv/pyvenv.cfg", ".venv/bin/activate", ".venv/bin/jupyter-lab"):
            Path(file).touch()
        asyncio.run(draw(scene))
