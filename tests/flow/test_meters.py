"""The meters' own bash runs here, under a stand-in for srun. tests/live has it on real Slurm."""

import os
import shutil
import time
from itertools import islice
from pathlib import Path

import pytest

from gputui.flow.concerns import concerns_in
from gputui.flow.meters import Meters
from gputui.host import gpu_logs
from gputui.jobs.rows import JobRow
from gputui.model.usage import Device, Moment
from tests.jobs.past_jobs import job_of
from tests.support import altered

SAMPLES = Path(__file__).parents[1] / "jobs"
H200 = f"cat {SAMPLES}/h200/query-busy.csv"
MIG = f"case $1 in -L) cat {SAMPLES}/vendors/mig-list.txt;; '') cat {SAMPLES}/vendors/mig-table.txt;; *) exit 6;; esac"
OLD_MIG = "MIG-GPU-2ceff3df-31b3-caf2-eace-a494b4b7926b/7/0"
FOUR_CARDS = 'for n in 0 1 2 3; do echo "$n, GPU-$n, A100, ${n}000, 40960, ${n}0"; done'


def running(age=100, **fields):
    now = time.time() // 1
    return job_of(**{"state": "RUNNING", "started": now - age, "ended": now + 600, "folder": os.getcwd()} | fields)


@pytest.fixture
def measure(far, tmp_path):
    for name in ("nice", "timeout", "xargs", "getconf"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name, path=os.defpath))

    def first_reading(variables="CUDA_VISIBLE_DEVICES=0", gres="gpu:1(IDX:0)", reading=None):
        far.answers("scontrol", f"printf 'JobId=7 JobName=a\n JobState=RUNNING\n Nodes=n1 CPU_IDs=0 Mem=9 GRES={gres}'")
        program = 'while [[ $1 != nice ]]; do shift; done; env SLURM_JOB_ID=7 %s "$@" | sed -u "s/^/0: /"'
        far.answers("srun", program % variables)
        meters = Meters(reading or far.reading(), running())
        readings = meters.readings()
        first = next(readings)
        meters.stop()
        assert len(list(islice(readings, 5))) < 5  # the step ends with its input
        return first

    return first_reading


def figures(reading):
    return [(gpu.model, gpu.load, gpu.memory_used, gpu.memory_total) for gpu in reading.moments[-1].gpus]


def test_a_real_cards_answer_reaches_the_meters_through_one_step(measure, fake, far):
    fake("nvidia-smi", H200)
    reading = measure()
    assert (figures(reading), reading.trouble) == ([("NVIDIA H200", 0.98, 21455, 143771)], "")
    assert len(far.calls("srun")) == 1 and far.commands_sent_there() == {"scontrol", "srun"}


@pytest.mark.parametrize(
    ("visible", "slice"),
    [
        (OLD_MIG, ("MIG 1g.5gb", None, 3, 4864)),
        ("MIG-b0", ("MIG 1g.10gb", None, 12, 9856)),
        ("MIG-c0", ("MIG 3g.40gb", None, 107, 40192)),
        ("MIG-d0", ("MIG 1g.12gb", None, 15, 11008)),
    ],
)
def test_a_mig_slice_has_its_memory_and_an_unknown_load_here_and_in_doctor(
    measure, fake, gputui, monkeypatch, visible, slice
):
    fake("nvidia-smi", MIG)
    assert figures(measure(f"CUDA_VISIBLE_DEVICES={visible}")) == [slice]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    (gpu,) = gputui("doctor", "--json").json["gpus"]
    assert (gpu["model"], gpu["load"], gpu["memory_used_mib"], gpu["memory_total_mib"]) == slice


@pytest.mark.parametrize(
    ("tool", "sample", "number", "expected"),
    [
        ("rocm-smi", "rocm-smi.json", 0, ("Radeon RX 7900 XT", 0, 26.56640625, 20464)),
        ("rocm-smi", "rocm-smi.json", 1, ("0x7551", 0.03, 27871.49609375, 32624)),
        ("amd-smi", "amd-smi-6.json", 0, ("AMD GPU", 0.42, None, None)),
        ("amd-smi", "amd-smi-6.json", 1, ("AMD GPU", None, 368, 16368)),
        ("amd-smi", "amd-smi-7.json", 5, ("AMD GPU", 0.12, 283, 196592)),
    ],
)
def test_the_jobs_own_amd_card_is_found_though_its_variable_counts_from_0(
    measure, fake, tool, sample, number, expected
):
    fake(tool, f"cat {SAMPLES}/vendors/{sample}")
    assert figures(measure(f"ROCR_VISIBLE_DEVICES=0 SLURM_STEP_GPUS={number}")) == [expected]


@pytest.mark.parametrize("variables", ["CUDA_VISIBLE_DEVICES=1 SLURM_STEP_GPUS=1", ""])
def test_cards_that_the_step_did_not_get_are_found_by_their_numbers(measure, fake, variables):
    fake("nvidia-smi", FOUR_CARDS)
    assert [load for _, load, *_ in figures(measure(variables, "gpu:a100:2(IDX:1,3)"))] == [0.1, 0.3]


def test_cards_that_a_cgroup_hides_from_the_step_are_unknown(measure, fake):
    fake("nvidia-smi", H200)
    reading = measure("CUDA_VISIBLE_DEVICES=0 SLURM_STEP_GPUS=2", "gpu:2(IDX:2-3)")
    assert [load for _, load, *_ in figures(reading)] == [0.98, None]
    assert reading.trouble == "on n1, a step is not shown all of its GPUs"


@pytest.mark.parametrize(
    ("tool", "trouble"),
    [
        (None, "none of nvidia-smi"),
        ("echo 'Failed to initialize NVML'; exit 18", "Failed to initialize NVML"),
        ("echo 'No devices were found'; exit 6", "not shown"),
        ("exit 137", "nvidia-smi did not answer"),
        ("printf '\\e[2Jwhat'", "nothing that we can read"),
    ],
)
def test_what_cannot_be_measured_is_unknown_and_says_why(measure, fake, tool, trouble):
    if tool:
        fake("nvidia-smi", tool)
    reading = measure()
    assert figures(reading) == [("", None, None, None)] and trouble in reading.trouble


def test_a_step_that_slurm_refuses_ends_the_meters_with_its_words(far, measure):
    measure()
    far.answers("srun", "echo 'srun: error: Unable to create step for job 7' >&2; exit 1")
    (last,) = Meters(far.reading(), running()).readings()
    assert last.has_stopped and last.trouble == "srun: error: Unable to create step for job 7"


def test_no_step_is_started_where_it_would_hold_up_the_job(far, measure, tmp_path):
    reading = measure(reading=far.reading(altered(tmp_path, config=("22.05.8", "21.08.8"))))
    assert "before Slurm 22.05" in reading.trouble and far.calls("srun") == []


def marks(far, job):
    return [concern.mark for concern in concerns_in(far.reading(), JobRow(job.id, (job,), job, logs=("job.out",)))]


def monitor(text, age=0):
    Path("gpu-7.log").write_text(text)
    os.utime("gpu-7.log", (time.time() - age,) * 2)


def test_the_monitors_log_marks_a_job_while_it_runs_and_after_its_end(far):
    monitor("0, 0, 3, 40960\n" * 42)
    assert marks(far, running(420)) == marks(far, running(420, state="COMPLETED")) == ["GPU idle"]
    monitor("0, 0, 3, 40960\n" * 42, age=150.5)
    assert marks(far, running(900)) == ["GPU idle 3 min ago"]
    monitor("0, 0, 3, 40960\n" * 42, age=400)
    assert marks(far, running(900)) == [] and far.calls() == []


def test_an_ended_job_is_judged_by_all_of_its_log(far):
    monitor("0, 99, 9000, 40960\n" * 5000 + "0, 0, 3, 40960\n" * 5000)
    assert marks(far, running(state="COMPLETED")) == []
    monitor("0, 0, 0, 40960\n")  # from before the program began
    assert marks(far, running(state="COMPLETED")) == []


@pytest.mark.parametrize("state", ["RUNNING", "COMPLETED"])
def test_each_gpu_of_a_long_log_keeps_its_number_wherever_the_reading_begins(far, state):
    monitor("".join(f"{gpu}, {95 * (gpu == 3)}, 900, 40960\n" for _ in range(999) for gpu in range(1, 8)))
    row = JobRow((job := running(9990, state=state)).id, (job,), job)
    (concern,) = concerns_in(far.reading(), row)
    assert concern.message.startswith("1 of 7 GPUs in use: GPUs 0, 1, 3, 4, 5 and 6")


def test_what_the_meters_saw_speaks_for_an_ended_job_only_if_it_was_more_than_its_start(far):
    reading, job = far.reading(), running(200)
    for at in range(0, 150, 5):
        gpu_logs.keep(reading.cluster.config.name, job, Moment(job.started + at, (Device("0", "", "", 3, 9, 0),), 1, 5))
    assert [mark[:8] for mark in marks(far, job)] == ["GPU idle"]
    assert marks(far, job_of(state="COMPLETED", started=job.started, ended=job.started + 200)) == ["GPU idle"]
    assert marks(far, job_of(state="COMPLETED", started=job.started, ended=job.started + 9000)) == []
    assert marks(far, running(100)) == []  # another job with that id


def test_the_meters_log_of_format_1_is_read():
    text = (Path(__file__).parents[1] / "stored/meters-1.log").read_text()
    first, second = gpu_logs.moments_in(text.splitlines(), 0)
    assert first == Moment(1799087000.5, (Device("0", "", "", 9000, 40960, 0.25), Device("1", "")), None, 311)
    assert (second.cpus_busy, second.gpus[0].load) == (0.98, 0)


def test_a_job_that_is_too_slow_is_marked_unless_it_goes_on_in_a_further_run(far):
    Path("job.out").write_text("\r 12%|█ | 120/1000 [02:36<19:04, 1.3s/it]")
    job = running(156, limit_minutes=12, submit_line="sbatch job.sh", submitted=time.time() + 9)
    Path("job.sh").write_text("#!/bin/bash\npython train.py\n")
    assert marks(far, job) == ["will not finish in time"]
    Path("job.sh").write_text("#!/bin/bash\ngputui_runs=3\npython train.py\n")
    assert marks(far, job) == []
