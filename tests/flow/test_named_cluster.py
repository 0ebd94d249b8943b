"""A cluster that is named with -M reaches every command, and every line that is printed for the user to run."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gputui.flow import shells
from gputui.flow.build import build_request
from gputui.flow.follow import follow
from gputui.flow.inputs import login_node_for
from gputui.flow.job_logs import logs_of
from gputui.flow.jobs import cancel_job, job_row, latest_to_watch, list_jobs
from gputui.flow.kept import kept_notice
from gputui.flow.launch import launch_interactive, submit_again, submit_batch
from gputui.flow.review import review_job
from gputui.model.choices import UserChoices
from gputui.model.errors import SlurmError
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord
from gputui.model.request import Request
from gputui.slurm.cluster_source import ClusterSource
from tests.flow.far_cluster import SCRIPT, WAITING, job
from tests.support import BUSY, altered

HOLDS = r"JobId=9 JobName=x\n JobState=RUNNING BatchFlag=0\n  Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=gpu:2(IDX:0-1)\n"
STAYS = "`gputui shell -M far 9` returns to it, `scancel -M far 9` frees it."
GRANTS = "echo salloc: Granted job allocation 9 >&2"


@pytest.mark.parametrize(
    "ask", [list_jobs, latest_to_watch, lambda reading: job_row(reading, JobId("7"))], ids=["list", "latest", "one"]
)
def test_jobs_are_read_there(far, ask):
    far.has(job("7", "COMPLETED"))
    ask(far.reading())
    assert far.commands_sent_there() == {"squeue", "sacct"}


def test_a_review_reads_a_tasks_own_script_there(far):
    Path("job.sh").write_text(SCRIPT)
    far.has(job("7_3", "FAILED", "12"))
    review_job(far.reading(), JobId("7_3"))
    assert far.commands_sent_there() == {"squeue", "sacct", "scontrol"}
    assert far.calls("scontrol") == ["scontrol -M far write batch_script 12 -"]
    assert far.asked_about("squeue") == ["7_3"] and far.asked_about("sacct") == ["7_3", "12"]


@pytest.mark.parametrize(
    ("job_id", "only_pending", "words"), [("7", False, "7"), ("7", True, "--state=PENDING 7"), ("7_2", False, "7_2")]
)
def test_just_what_was_chosen_is_cancelled_there(far, job_id, only_pending, words):
    far.has(queued=[job("7_0", "RUNNING", "8"), job("7_[1-3]", "PENDING", "7") | WAITING])
    far.answers("scancel", "echo scancel: error: no >&2")
    reading = far.reading()
    assert cancel_job(reading, job_row(reading, JobId(job_id)), only_pending=only_pending) == "scancel: error: no"
    assert far.calls("scancel") == [f"scancel -M far {words}"]


def test_the_host_in_a_logs_name_is_asked_for_there(far):
    record = JobRecord(JobId("7"), "7", "x", "RUNNING", log_patterns=("%N.log",), log_symbols=(("N", "far01"),))
    logs_of(far.reading(), record)
    assert far.calls() == ["scontrol -M far show node far01"]


def test_run_times_are_learnt_there(far):
    _ = far.reading(BUSY).history
    assert far.commands_sent_there() == {"sacct"}


def test_a_watched_jobs_chain_is_looked_at_there(far, clock):
    far.has(queued=[job("7", "PENDING", Reason="Dependency") | WAITING])
    reading = far.reading()
    row = job_row(reading, JobId("7"))
    far.has(job("7", "COMPLETED"))
    assert list(follow(reading, row))[-1].state == "COMPLETED"
    assert far.commands_sent_there() == {"squeue", "sacct"}
    assert sum("--states=PENDING" in line for line in far.calls("squeue")) == 1


def lose_the_answer(far, *job_ids, name="wrap"):
    far.answers("sbatch", 'echo "$PWD ${MODEL-unset} ${GONE-unset}" >~/../seen; echo Socket timed out >&2; exit 1')
    far.answers("squeue", "".join(f"echo {job_id} 2999-01-01T00:00:00 {name}\n" for job_id in job_ids))
    Path.home().mkdir()


def test_a_job_whose_answer_was_lost_is_looked_for_there_among_the_new_ones(far):
    lose_the_answer(far, 824, 900, 901, name="mine")  # the first is in the queue already
    reading = far.reading(BUSY)
    build = build_request(reading, login_node_for(reading), UserChoices(Request({"job-name": "mine"}, ("ls",))))
    assert submit_batch(build, {"900"}).job_id == "901"
    assert far.commands_sent_there() >= {"sbatch", "squeue"}


def test_a_retry_runs_in_its_own_folder_with_its_own_variables(far, tmp_path, monkeypatch):
    lose_the_answer(far, 900, 901)
    monkeypatch.setenv("MODEL", "small")
    monkeypatch.setenv("GONE", "x")
    Path("sub").mkdir()
    argv, variables = ("sbatch", "--clusters=far", "--wrap=ls"), {"MODEL": "large", "GONE": None}
    retry = SimpleNamespace(argv=argv, folder=str(tmp_path / "sub"), variables=variables, copying=[])
    assert submit_again(retry, far.reading(), {"900"}).job_id == "901"
    assert Path("seen").read_text() == f"{tmp_path}/sub large unset\n"


@pytest.fixture
def kept(far, monkeypatch):
    """Job 9 runs on two nodes, with nothing at work in it. Gives a function that launches it with --keep."""
    far.answers("salloc", GRANTS)
    far.answers("squeue", "echo RUNNING")
    far.answers("srun", "[[ $* != *searched* ]] || { echo searched; echo searched; }")
    far.answers("scontrol", f'[[ $* != *"show job"* ]] || printf "{HOLDS}"')
    monkeypatch.setattr(os, "isatty", lambda _: True)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr("gputui.host.process.pass_terminal_to_parent", lambda: None)

    def launch():
        reading, told = far.reading(BUSY), []
        choices = UserChoices(Request({"partition": "cpu"}, tool="salloc"), keep=True)
        launch_interactive(build_request(reading, login_node_for(reading), choices), told.append)
        return told[-1]

    return launch


def test_a_kept_job_is_entered_searched_and_freed_there(far, kept):
    assert kept() == "Job 9 has ended, and its GPU is free."
    assert far.commands_sent_there() >= {"salloc", "scontrol", "srun", "squeue", "scancel"}
    assert far.calls("scancel") == ["scancel -M far 9"]


def test_a_quiet_sallocs_job_is_looked_for_there_among_the_new_ones(far, kept):
    far.answers("salloc")
    far.answers("squeue", "echo 824 2999-01-01T00:00:00 gputui-keep; echo 9 2999-01-01T00:00:00 gputui-keep")
    assert kept().startswith("Job 9 ") and "squeue" in far.commands_sent_there()


@pytest.mark.parametrize(
    ("command", "body"),
    [
        ("salloc", f"{GRANTS}; exit 4"),
        ("srun", "exit 137"),
        ("srun", "[[ $* != *searched* ]] || echo job python"),
        ("srun", "true"),
        ("scontrol", f'case $* in *step*) echo "StepId=9.3 State=RUNNING";; *) printf "{HOLDS}";; esac'),
        ("scancel", "exit 1"),
    ],
    ids=["salloc fails", "shell killed", "work", "doubt", "step", "scancel fails"],
)
def test_the_ways_back_to_a_job_that_stays_name_the_cluster(far, kept, command, body):
    far.answers(command, body)
    assert kept().endswith(STAYS) and command in far.commands_sent_there()


def test_a_shell_that_cannot_open_names_the_cluster_too(far, kept):
    far.answers("scontrol", "exit 1")
    with pytest.raises(SlurmError, match=STAYS):
        kept()


def test_the_reminder_of_a_kept_job_names_the_cluster(far, tmp_path):
    folder = altered(tmp_path, BUSY)
    *others, mine, _ = (folder / "jobs.txt").read_text().split("\n")
    renamed = mine.removesuffix("\x1f").rpartition("\x1f")[0] + "\x1fgputui-keep\x1f\n"
    (folder / "jobs.txt").write_text("\n".join((*others, renamed)))
    assert kept_notice(far.reading(folder)).endswith(STAYS.replace("9", "824"))


@pytest.mark.parametrize(
    ("release", "steps", "asks"),
    [("21.08.8", "StepId=7_2.0 x", "--gres=none --mem=0"), ("21.08.8", "", "--gpus=2"),
     ("22.05.8", "StepId=7_2.0 x", "--gpus=2")],
)  # fmt: skip
def test_a_task_is_entered_there_on_the_chosen_node_with_the_gpus_that_it_can_have(far, release, steps, asks):
    far.answers("squeue", r"printf '7_2\x1f9\x1fRUNNING\x1flab\x1fx\x1f\n'")
    shown = f'*--version) echo slurm {release};; *step*) echo {steps};; *) printf "{HOLDS}";;'
    far.answers("scontrol", f"case $* in {shown} esac")
    step, told = shells.entry_to(ClusterSource(cluster="far"), "7_2", ("ls", "-l"), "n2"), []
    shells.enter(step, told.append)
    assert far.calls("srun") == [
        f"srun --clusters=far --jobid=9 --overlap --nodes=1 --ntasks=1 --nodelist=n2 {asks} ls -l"
    ]
    assert any("this one has none" in line for line in told) == ("none" in asks)
    assert far.commands_sent_there() == {"squeue", "scontrol", "srun"}
    assert far.calls("scontrol -M far -o") == ["scontrol -M far -o show step 9"] * (release < "22")
