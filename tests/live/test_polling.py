"""Programs that poll, on real Slurm: few commands, and no stale state."""

import pytest

from tests.live.conftest import PROGRAM

pytestmark = pytest.mark.slurm
SLEEP = "--wrap=sleep 300"
COUNTED = ("squeue", "sacct", "sacctmgr", "scontrol", "sshare", "sstat", "sinfo", "sbatch", "srun")


def jobs(lab):
    return {job["job_id"]: job for job in lab.gputui("jobs", "--json").all}


def test_ten_lists_of_jobs_run_at_most_thirty_commands(lab):
    lab.control("busy")
    ended, running = lab.submit("--wrap=false"), lab.submit(SLEEP)
    queued = lab.submit("-p", "gpu", "--gres=gpu:t4:2", "-t", "60", SLEEP)
    lab.reaches(ended, "FAILED")
    lab.reaches(running, "RUNNING")
    for name in COUNTED:
        lab.write(name, f'#!/bin/sh\necho {name} >>calls\nPATH=${{PATH#*:}} exec {name} "$@"\n')
    ran = lab.run("sh", "-c", f"PATH=$PWD:$PATH; for _ in $(seq 10); do {PROGRAM} jobs --json; done")
    assert 10 <= len((lab.work / "calls").read_text().split()) <= 30
    seen = [(job["job_id"], job["state"], bool(job["wait"])) for job in ran.all]
    for expected in ((ended, "FAILED", False), (running, "RUNNING", False), (queued, "PENDING", True)):
        assert seen.count(expected) == 10


def test_a_job_shows_with_its_wait_as_it_is_submitted_and_as_cancelled_at_once(lab):
    lab.reaches(lab.submit("-p", "win", "--gres=gpu:2", "-t", "60", SLEEP), "RUNNING")
    for _ in range(2):
        jobs(lab)
        queued = lab.submit("-p", "win", "--gres=gpu:2", "-t", "60", SLEEP)
        assert jobs(lab)[queued]["wait"]["likely"] > 0
    lab.run("scancel", queued)
    assert jobs(lab)[queued]["state"] == "CANCELLED"


def test_a_job_is_no_longer_said_to_be_stranded_once_its_dependency_has_changed(lab):
    failed, held = lab.submit("--wrap=false"), lab.submit("--hold", SLEEP)
    first = lab.submit(f"--dependency=afterok:{failed}", SLEEP)
    second = lab.submit(f"--dependency=afterok:{first}", SLEEP)
    lab.until(lambda: lab.gputui("jobs").out.count("it never starts") == 2)
    assert lab.gputui("jobs").out.count("it never starts") == 2
    lab.run("scontrol", "update", f"JobId={second}", f"Dependency=afterok:{held}")
    assert lab.gputui("jobs").out.count("it never starts") == 1


def test_a_qos_that_was_just_granted_is_not_refused(lab):
    def verdict():
        return lab.gputui("check", "--json", "-p", "gpu", "-G1", "-t", "10", "--qos=granted").json["verdict"]

    def admin(*words):
        assert lab.run("sacctmgr", "-i", *words, user="root").status == 0

    admin("add", "qos", "granted")
    try:
        assert verdict() == "never"
        admin("modify", "user", "labuser", "set", "qos+=granted")
        assert verdict() == "starts"
    finally:
        admin("delete", "qos", "granted")
