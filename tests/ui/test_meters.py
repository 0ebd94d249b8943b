"""The meters on the Jobs tab. A stand-in for srun prints what the step would, and notes its start and its end."""

import asyncio
from pathlib import Path

import pytest

from gputui.flow import meters
from gputui.flow.meters import MeterReading
from gputui.model.usage import Device, Moment
from gputui.slurm.allocation import Allocation
from gputui.syntax.gres import listed_gres
from gputui.ui.meter_rows import meter_rows
from tests.ui.user import flowing, on_screen, screen

HELD = Allocation("7", None, "n1", (), frozenset(), ("n1",), True, (listed_gres("gpu:2(IDX:0-1)"),), 16384)
STEP = """echo began >>steps; echo '0: gputui-variable CUDA_VISIBLE_DEVICES=0,1'
for ((round = 1; ; round++)); do
    printf '0: %s\n' 'gputui-answer 2 0' '0, GPU-a, A100, 40000, 40960, 93' '1, GPU-b, A100, 3, 40960, [N/A]' \
        "gputui-use $round $round 2048"
    read -t 0.1 || (($? > 128)) || break
done
echo ended >>steps"""


@pytest.fixture
def measured(replay, fake, monkeypatch):
    monkeypatch.setattr(meters, "allocation_of", lambda *_: HELD)
    fake("srun", STEP)
    Path("steps").touch()
    return replay


async def until(holds):
    async with asyncio.timeout(30):
        while not holds():
            await asyncio.sleep(0.05)


def steps():
    return Path("steps").read_text().split()


@on_screen
async def test_one_step_runs_for_as_long_as_the_job_is_on_view(measured):
    async with screen(snapshot=None, job_id=measured.shows("train running")) as user:
        await until(lambda: user.state.jobs.meters and len(user.state.jobs.meters.moments) > 5)
        await user.refresh()
        user.sees("93%", "39G of 40G", "????", "unknown", "2G of 16G", "VRAM nearly full ·", "! VRAM is nearly full")
        assert steps() == ["began"]
        await user.press("f8")
        await until(lambda: steps() == ["began", "ended"])
        await user.press("f4")
        await until(lambda: len(steps()) == 3)
    await until(lambda: steps() == ["began", "ended"] * 2)


@on_screen
async def test_a_step_that_cannot_start_leaves_the_use_unknown_and_is_not_tried_again(measured, fake):
    fake("srun", "echo began >>steps; echo 'srun: error: Access/permission denied' >&2; exit 1")
    async with screen(snapshot=None, job_id=measured.shows("train running")) as user:
        await until(lambda: "Use unknown Not measured: srun: error: Access/permission denied" in flowing(user.text))
        await user.refresh()
        assert steps() == ["began"] and "idle" not in user.text


@on_screen
async def test_a_site_can_switch_the_meters_off(measured, monkeypatch):
    Path("site.toml").write_text('version = 1\ndisabled = ["gpu-meters"]\n')
    monkeypatch.setenv("GPUTUI_SITE", "site.toml")
    async with screen(snapshot=None, job_id=measured.shows("train running")) as user:
        assert user.state.jobs.chosen.state == "RUNNING" and user.state.jobs.meters is None


@on_screen
async def test_a_job_that_completed_on_an_idle_gpu_is_marked_on_the_screen_and_in_jobs(replay, gputui):
    job = replay.shows("train done")
    Path(f"gpu-{job}.log").write_text("0, 0, 3, 40960\n" * 42)
    async with screen(snapshot=None, job_id=job) as user:
        user.sees(f"! {job}", "GPU idle ·", "The GPU was all but idle")
    assert "! GPU idle" in gputui("jobs").out
    assert [finding["code"] for finding in gputui("jobs", "--json").json["findings"]] == ["idle-gpu"]


def drawn(loads, gpus=1, age=0, most=8):
    def moment(at, load):
        devices = (Device(str(number), "", "", 1024, 4096, load) for number in range(gpus))
        return Moment(1000 + 10 * at, tuple(devices))

    reading = MeterReading(tuple(moment(*sample) for sample in enumerate(loads)), held=HELD)
    return [" ".join(row.plain.split()) for row in meter_rows(reading, 4, reading.moments[-1].at + age, 76, most)]


def test_the_history_has_a_cell_for_every_ten_seconds_and_a_gap_for_what_is_unknown():
    assert drawn([0, 1, None, 0.5]) == ["GPU ■■■■····· 50% ▁█ ▅ VRAM ■■······· 1G of 4G ▃▃▃▃"]


def test_figures_that_are_old_show_as_unknown():
    assert drawn([1], age=31) == ["Use unknown"]


def test_gpus_that_do_not_fit_still_have_their_loads():
    assert drawn([0.5], gpus=5, most=3)[2:] == ["3 more 50% 50% 50%"]
