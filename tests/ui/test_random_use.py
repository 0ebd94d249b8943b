"""Seeded keys, pastes and sizes. SEEDS=200 tries more of them."""

import os
import re
import shlex
from random import Random

import pytest

from tests.replay.stand_ins import id_of
from tests.ui.user import on_screen, screen

SEEDS = range(int(os.environ.get("SEEDS", 2)))
EDITS = [*["tab", "down"] * 5, "shift+tab", "up", "up", "left", "right", "backspace", "backspace", *"12480Gh"]
KEYS = [
    *EDITS,
    *"ar /?[]'{=,",
    *("enter", "home", "end", "pagedown", "f1", "f2", "f3", "f4", "f5", "f6", "f8"),
    *("ctrl+f", "ctrl+f", "ctrl+g", "ctrl+n", "ctrl+t", "ctrl+y"),
]
PASTES = [
    "salloc -G a6000:2 -t 9:00:00",
    "sbatch -N2 --gres=gpu:4 --mem=410G --wrap 'python a.py'",
    "#SBATCH -p nowhere\n#SBATCH --mem=lots",
    "srun --pty 'bash",
    "[b]\x1b[2J é 日本",
    "9" * 30,
]
SIZES = [(80, 24), (80, 24), (100, 30), (130, 31), (160, 48), (60, 18), (20, 6)]


@pytest.mark.parametrize("seed", SEEDS)
@on_screen
async def test_whatever_is_done_the_command_in_view_is_the_one_that_runs(seed):
    rng = Random(seed)
    async with screen("--demo", snapshot=None) as user:
        for _ in range(12):
            await user.resize(*rng.choice(SIZES))
            if rng.random() < 0.3:
                await user.paste(rng.choice(PASTES))
            await user.press(*rng.choices(KEYS, k=rng.randint(1, 8)))
            assert "\x1b" not in user.text
            while user.app.screen.is_modal or (user.state.tab, user.state.page) != ("new", "form"):
                await user.press("escape")
            if user.app.size.height < 24:
                await user.resize(80, 24)
            user.sees("Fit", "not VRAM")
            assert shlex.split(user.command) == list(user.state.draft.build.assessment.argv), user.text


@pytest.mark.parametrize("seed", SEEDS)
@on_screen
async def test_a_burst_of_keys_does_what_they_do_one_by_one(seed):
    keys = [*Random(seed).choices(EDITS, k=14)]
    async with screen() as user:
        for key in keys:
            await user.press(key)
        slowly = user.command, user.state.draft.texts
    async with screen("--job-name=interactive") as user:
        await user.press("ctrl+n", *keys)
        assert (user.command, user.state.draft.texts) == slowly


JOB_KEYS = [
    *["up", "down"] * 3,
    *"ccyypnsrlu/z7[]",
    *("home", "end", "pageup", "pagedown", "left", "tab", "enter", "escape", "backspace", "f1", "f4", "f5", "ctrl+y"),
]
LIVES = {
    "train": ("held", "running", "done"),
    "big": ("running", "failed"),
    "long": ("running", "requeued", "cancelled"),
    "sweep": ("running", "without 7", "without pending", "ended"),
}
QUEUES = {"no jobs": [], "an array": [("sweep", 0)], "many jobs": [(job, n) for job in LIVES for n in range(4)]}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("queue", QUEUES)
@on_screen
async def test_whatever_is_done_to_changing_jobs_only_what_a_dialog_names_is_changed(replay, monkeypatch, queue, seed):
    rng, jobs = Random(f"{queue} {seed}"), QUEUES[queue]
    monkeypatch.setattr("gputui.ui.jobs_tab._WINDOW", 12)

    def moves_on(job, copy):
        replay.shows(f"{job} {rng.choice(LIVES[job])}", copy=copy)

    for job in jobs:
        moves_on(*job)
    async with screen(snapshot=None, job_id=rng.choice(["", "9999", f"{id_of('sweep')}_7"])) as user:
        with monkeypatch.context() as patched:
            patched.setattr(user.app, "exit", lambda *_: None)
            for _ in range(5):
                for key in rng.choices(JOB_KEYS, k=6):
                    await press_and_look(user, replay, key)
                while user.app.screen.is_modal:
                    await user.press("escape")
                for job in rng.sample(jobs, rng.randint(0, len(jobs))):
                    moves_on(*job) if rng.random() < 0.5 else replay.drops(id_of(*job))
                await user.resize(*rng.choice(SIZES[:5]))
                await (user.refresh() if user.state.tab == "jobs" else user.press("f4"))


async def press_and_look(user, replay, key):
    before, ran = user.text, len(replay.ran())
    await user.press(key)
    for line in replay.ran()[ran:]:
        if line.startswith("scancel"):
            assert key in "yp" and f"Cancel job {line.split()[-1]}?" in before, before
        else:
            assert key in ("y", "enter") and re.search(r"again\?|Submit this job\?", before), before
    marked, told = re.search(r"▸ . (\d\S+)", user.text), re.search(r"─ Job (\S+)", user.text)
    if "─ Jobs ·" in user.text and not user.app.screen.is_modal:
        assert (marked and marked[1]) == (told and told[1]), user.text
    if asked := re.search(r"Cancel job (\S+)\?", user.text):
        assert "Cancel job" in before or f"Job {asked[1]} " in before, before
