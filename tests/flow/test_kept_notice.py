"""The reminder that a job of `--keep` still holds its GPU."""

import pytest

from gputui.flow.kept import kept_notice
from gputui.flow.load import load
from gputui.host import submitted
from gputui.model.job_record import SubmittedJob
from gputui.slurm.cluster_source import ClusterSource


def keep(replay, scene):
    job_id = replay.shows(scene)
    submitted.remember(SubmittedJob("lab", job_id, 0, ("salloc",), "/", f"{scene.split()[0]}.sh", kept=True))
    return job_id


@pytest.mark.parametrize("command", ["build", "gpus", "why"])
def test_a_command_says_it_once(gputui, replay, command):
    job_id = keep(replay, "train running")
    assert gputui(command).err.count(f"Job {job_id} still holds 1 GPU") == 1


def test_the_list_of_jobs_says_it_only_in_the_jobs_row(gputui, replay):
    keep(replay, "train running")
    listed = gputui("jobs")
    assert "kept for" in listed.out and "still holds" not in listed.err


def test_it_is_not_said_inside_the_job_or_of_a_saved_cluster(replay, monkeypatch):
    job_id = keep(replay, "train running")
    reading = load(ClusterSource())
    assert kept_notice(reading)
    with monkeypatch.context() as inside:
        inside.setenv("SLURM_JOB_ID", job_id)
        assert not kept_notice(reading)
    reading.origin = ClusterSource("saved")
    assert not kept_notice(reading)


def test_it_is_not_said_of_a_job_that_waits_or_is_not_kept(replay):
    keep(replay, "train held")
    replay.shows("long running")
    assert not kept_notice(load(ClusterSource()))
