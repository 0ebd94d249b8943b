"""What is asked of Slurm when a command is repeated, and what may never rest on the answers that were kept."""

import json
import zlib
from pathlib import Path

import pytest

from gputui.flow import poll
from gputui.slurm import queries
from gputui.slurm.answer_cache import Clocks
from tests.support import BUSY, IDLE, altered

CHECK = "check", "--json", "-p", "gpu", "-G1", "-t", "60"
WITH_QOS = *CHECK, "--qos=short"


@pytest.fixture
def later(monkeypatch):
    """Lets time pass for the cache."""

    def by(seconds):
        now = Clocks.now
        monkeypatch.setattr(Clocks, "now", staticmethod(lambda: Clocks(*(clock + seconds for clock in now()))))

    return by


def asked_by(replay, run):
    before = len(replay.calls())
    run()
    return [" ".join(call["argv"]) for call in replay.calls()[before:]]


def states(gputui):
    return {job["job_id"]: job["state"] for job in gputui("jobs", "--json").all}


def test_ten_lists_of_jobs_take_few_commands_and_say_the_same(gputui, replay):
    replay.cluster_is(BUSY)
    replay.shows("sweep running", "train held", "big failed", "long running")
    answers = [gputui("jobs", "--json").all for _ in range(10)]
    assert len(replay.calls()) <= 24
    for jobs in answers:
        for job in jobs:
            del job["seconds_left"]
            job["wait"] = job["wait"] and job["wait"]["basis"]
    assert len(answers[0]) == 4 and all(jobs == answers[0] for jobs in answers)


def test_without_a_pending_job_nobody_elses_are_asked_for(gputui, replay):
    replay.shows("train running")
    asked = asked_by(replay, lambda: states(gputui))
    assert [line for line in asked if line.startswith(("squeue", "sacct", "sshare")) and "--user=" not in line] == []


def test_each_change_of_a_job_shows_at_once(gputui, replay):
    assert states(gputui) == {}
    for scene, state in (("train held", "PENDING"), ("train running", "RUNNING"), ("train done", "COMPLETED")):
        job_id = replay.shows(scene)
        assert states(gputui) == {job_id: state}


def test_a_job_that_the_controller_has_just_forgotten_is_looked_up_again(gputui, replay):
    job_id = replay.shows("big running")
    states(gputui)
    replay.shows("big failed", forgotten=True)
    assert states(gputui) == {job_id: "FAILED"}


def test_a_job_that_came_and_went_unseen_shows_as_soon_as_the_controller_could_forget_it(
    gputui, replay, later, tmp_path
):
    replay.cluster_is(altered(tmp_path, config=("ClusterName", "MinJobAge = 5 sec\nClusterName")))
    states(gputui)
    job_id = replay.shows("big failed", forgotten=True)
    later(6)
    assert states(gputui) == {job_id: "FAILED"}


@pytest.mark.parametrize("command", ["sacct ", "scontrol -a show partitions"])
def test_a_failure_is_not_kept(gputui, replay, command):
    replay.shows("big failed")
    replay.fails(command, "error: Connection refused")
    states(gputui)
    replay.fails(command, None)
    assert any(line.startswith(command) for line in asked_by(replay, lambda: states(gputui)))


def test_a_controller_that_has_gone_is_not_hidden_by_the_cache(gputui, replay):
    replay.shows("train running")
    states(gputui)
    replay.fails("squeue", "Unable to contact slurm controller")
    ran = gputui("jobs", "--json")
    assert (ran.status, ran.out) == (3, "") and "Unable to contact" in ran.err


def test_all_is_asked_again_after_a_while(gputui, replay, later):
    replay.shows("train held")
    first = asked_by(replay, lambda: states(gputui))
    assert len(asked_by(replay, lambda: states(gputui))) == 1
    later(max(queries.KEPT_SECONDS, poll.KEPT_SECONDS) + 1)
    assert sorted(asked_by(replay, lambda: states(gputui))) == sorted(line for line in first if " -X " not in line)


def test_the_cache_names_no_other_user(gputui, replay):
    replay.cluster_is(BUSY)
    replay.shows("train held")
    states(gputui)
    others = {line.split(queries.SEPARATOR)[1] for line in (BUSY / "jobs.txt").read_text().splitlines()} - {"labuser"}
    (outlook,) = (Path.home() / ".cache/gputui/answers").glob("*-outlook")
    listing, _ = json.loads(zlib.decompress(outlook.read_bytes().partition(b"\n")[2]))
    assert others and listing and not any(name in listing for name in others)


def test_a_repeated_check_reads_all_that_moves_and_leaves_the_database_alone(gputui, replay):
    first = gputui(*CHECK).json
    asked = asked_by(replay, lambda: gputui(*CHECK))
    assert gputui(*CHECK).json == first and first["verdict"] == "starts"
    assert len(asked) == 5 and not any(line.startswith(("sacctmgr", "sshare")) for line in asked)


def test_starts_now_rests_on_the_present_nodes(gputui, replay):
    words = "check", "--json", "-p", "gpu", "--gres=gpu:t4:1", "-t", "60"
    assert gputui(*words).json["verdict"] == "starts"
    replay.cluster_is(BUSY)
    assert gputui(*words).json["verdict"] == "waits"


def without_the_qos(tmp_path):
    return altered(tmp_path, associations=("short", "other"))


@pytest.mark.parametrize("inputs", [(), ("job.sbatch", "job.sbatch")])
def test_never_is_worked_out_again_from_fresh_answers(gputui, replay, tmp_path, script, inputs):
    script()
    replay.cluster_is(without_the_qos(tmp_path))
    assert {answer["verdict"] for answer in gputui(*WITH_QOS, *inputs).all} == {"never"}
    replay.cluster_is(IDLE)
    assert {answer["verdict"] for answer in gputui(*WITH_QOS, *inputs).all} == {"starts"}


def test_never_is_not_said_where_the_kept_answer_cannot_be_confirmed(gputui, replay, tmp_path):
    replay.cluster_is(without_the_qos(tmp_path))
    gputui(*WITH_QOS)
    replay.fails("sacctmgr", "error: Connection refused")
    assert gputui(*WITH_QOS).json["verdict"] != "never"


@pytest.mark.parametrize(
    "words",
    [("submit", "job.sbatch"), ("build",), ("snapshot", "saved"), ("check", "--fix", "job.sbatch"), ("review",)],
    ids=" ".join,
)
def test_what_launches_changes_or_saves_reads_afresh(gputui, replay, script, words):
    script()
    replay.shows("big failed")
    gputui(*CHECK)
    asked = asked_by(replay, lambda: gputui(*words))
    assert sum(line.startswith(("sacctmgr", "sshare", "scontrol show config")) for line in asked) == 4
