"""The forecast on real Slurm: its history, and that the commands agree about one job."""

import json
from datetime import UTC
from math import inf

import pytest

from gputui.slurm.past_listing import read_jobs
from tests.live.conftest import PROGRAM

pytestmark = pytest.mark.slurm

WAITS = "--partition=gpu", "--nodelist=amp02", "--gres=gpu:a100:4", "--cpus-per-task=8", "--mem=64G", "--time=4:00:00"


def test_check_build_and_why_agree_and_one_history_serves_them(new_lab):
    lab = new_lab

    def wait_of(*words):
        return lab.run("env", f"XDG_CACHE_HOME={lab.work}/cache", PROGRAM, *words, "--json").json["wait"]

    lab.control("busy")
    asked = *WAITS, "--array=1-5%2"
    checked, built = wait_of("check", *asked), wait_of("build", "--sbatch", *asked)
    job_id = lab.submit("--output=/dev/null", *asked, "--wrap=sleep 99")
    lab.until(lambda: lab.job(job_id)["Reason"] != "None")
    queued = wait_of("why", job_id)
    assert 3600 < checked["likely"] == pytest.approx(built["likely"], rel=0.25)
    assert queued["likely"] == pytest.approx(checked["likely"], rel=0.25)
    assert queued["basis"].startswith("1 job ahead") and checked["basis"].startswith("1 job ahead")
    (kept,) = (lab.work / "cache" / "gputui").glob("history-*")
    assert '"tallies": {"' in kept.read_text() and "labother" not in kept.read_text()
    running = [job for job in read_jobs(json.loads(kept.read_text())["jobs"], inf, UTC) if job.end == inf]
    assert any(job.needs.gres and job.needs.partition == "gpu" and job.needs.time_limit < inf for job in running)
