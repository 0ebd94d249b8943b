"""The step that measures a job, on real Slurm. nvidia-smi is a stand-in, which lists all the node's cards."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.live.conftest import PROGRAM
from tests.live.test_kept import in_the_job, kept_job

pytestmark = pytest.mark.slurm
NVIDIA_SMI = (
    '#!/bin/bash\nfor n in 0 1 2 3; do echo "$n, GPU-$n, A100, $((n ? 3 : 9000)), 40960, $((n ? 0 : 90))"; done\n'
)
METERS = """
import os, sys
from gputui.flow.jobs import job_row
from gputui.flow.load import load
from gputui.flow.meters import Meters
from gputui.model.job import JobId
from gputui.slurm.cluster_source import ClusterSource
open("pid", "w").write(str(os.getpid()))
reading = load(ClusterSource())
for found in Meters(reading, job_row(reading, JobId(sys.argv[1])).focus).readings():
    print(len(found.moments), found.has_stopped, flush=True)
"""


@pytest.fixture
def with_tool(lab):
    lab.write("nvidia-smi", NVIDIA_SMI)
    lab.write("meters.py", METERS)
    return ["sh", "-c", 'PATH=$PWD:$PATH exec "$@"', "-"]


def steps(lab, job_id):
    rows = lab.run("sacct", "-nP", "-j", job_id, "-o", "JobName,State,ExitCode").out.split("\n")
    return [row.partition("|")[2] for row in rows if row.startswith("gputui-meters")]


def measuring(lab, with_tool, job_id):
    argv = lab.argv([*with_tool, sys.executable, "meters.py", job_id])
    child = subprocess.Popen(argv, env=lab.env, cwd=lab.work, stdout=subprocess.PIPE, text=True)
    assert child.stdout.readline() == "1 False\n"
    return child


def test_review_measures_each_gpu_of_any_running_job_with_one_step(lab, with_tool):
    spin = "timeout 30 python3 -c 'held = b\"x\" * 2**28\nwhile 1: pass'"
    job_id = lab.submit("-p", "gpu", "-N2", "--gres=gpu:RTX2080:2", "-t5", f"--wrap={spin}")
    lab.reaches(job_id, "RUNNING")
    answer = json.loads(lab.run(*with_tool, PROGRAM, "review", "--json", job_id).out)
    gpus = [(gpu["node"], gpu["physical"], gpu["load"]) for gpu in answer["gpus"]]
    assert gpus == [("rtx01", "0", 0.9), ("rtx01", "1", 0), ("rtx02", "0", 0.9), ("rtx02", "1", 0)]
    assert [found["message"][:18] for found in answer["findings"] if found["code"] == "idle-gpu"] == [
        "2 of 4 GPUs in use"
    ]
    lab.until(lambda: steps(lab, job_id) == ["COMPLETED|0:0"])
    *_, last = (line for line in next(lab.work.glob("home/gputui/meters/*")).read_text().split("\n") if "at=" in line)
    cpus, ram = (float(word.partition("=")[2]) for word in last.split()[-2:])
    assert 0.1 < cpus < 1.3 and 256 < ram < 350


def test_the_meters_leave_the_job_alone_and_end_with_it(lab, with_tool):
    script = "until [ -e go ]; do sleep 0.2; done; srun --exact --gres=gpu:2 -c2 true && echo went on"
    job_id = lab.submit("-p", "gpu", "--gres=gpu:RTX2080:2", "-c2", "-t5", "-o", "job.out", f"--wrap={script}")
    lab.reaches(job_id, "RUNNING")
    child = measuring(lab, with_tool, job_id)
    lab.run("scancel", "--signal=USR1", job_id)  # as --signal does
    assert [child.stdout.readline() for _ in range(2)] == ["2 False\n", "3 False\n"]
    (lab.work / "go").touch()
    job = lab.reaches(job_id, "COMPLETED", within=20)
    assert child.communicate(timeout=20)[0].endswith("True\n")
    assert (job["ExitCode"], (lab.work / "job.out").read_text()) == ("0:0", "went on\n")
    assert json.loads(lab.gputui("review", "--json", job_id).out)["cause"] is None


def test_the_step_ends_well_when_gputui_is_killed_and_is_no_work_in_a_kept_job(lab, with_tool):
    job_id = kept_job(lab)
    measuring(lab, with_tool, job_id)
    os.kill(int((lab.work / "pid").read_text()), signal.SIGKILL)
    lab.until(lambda: steps(lab, job_id) == ["COMPLETED|0:0"], within=20)

    child, shell = measuring(lab, with_tool, job_id), lab.terminal("shell")
    in_the_job(shell)
    shell.press("exit\r")
    assert shell.sees("its GPU is free")
    child.communicate(timeout=20)
