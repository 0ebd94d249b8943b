"""Running salloc and srun, and the life of a kept job, with stand-ins for Slurm's commands."""

import os
import shlex
import time
from pathlib import Path

import pytest

from gputui.flow import shells
from gputui.flow.build import build_request
from gputui.flow.inputs import login_node_for
from gputui.flow.launch import launch_interactive
from gputui.flow.load import load
from gputui.flow.shells import ShellStep
from gputui.host import submitted
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError, SlurmError
from gputui.model.job_record import SubmittedJob
from gputui.model.request import Request
from gputui.slurm.allocation import Allocation
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax.gres import listed_gres
from tests.support import IDLE

GRANTS = "echo salloc: Granted job allocation 7 >&2"
JOB = r"JobId=7 JobName=x\n JobState=RUNNING BatchFlag=0\n  Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:2(IDX:0-1)\n"
HELD = Allocation("7", None, "n1", tuple(listed_gres("gpu:2")), frozenset(), ("n1",), False)
KEPT_SHELL = ShellStep("7", None, HELD, (), kept=True, has_terminal=True)
STAYS, FREED = "Job 7 keeps its GPU", "Job 7 has ended, and its GPU is free."


@pytest.fixture(autouse=True)
def slurm(fake, monkeypatch):
    """Job 7 runs, with no step and no program in it. Gives a function that replaces one command."""

    def answers(name, body="true"):
        fake(name, f'echo "{name} $*" | head -n 1 >>calls\n{body}')

    answers("salloc", GRANTS)
    answers("squeue", "echo RUNNING")
    answers("scancel")
    answers("srun", "[[ $* != *searched* ]] || echo searched")
    no_step = "echo Job step 7. not found; exit 1"
    answers("scontrol", f'case $* in *step*) cat steps || {{ {no_step}; }};; *job*) printf "{JOB}";; esac')
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return answers


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: True)


def calls(command):
    return [line for line in Path("calls").read_text().splitlines() if line.startswith(command)]


def launch(keep=False, **options):
    reading, told = load(ClusterSource(str(IDLE))), []
    build = build_request(reading, login_node_for(reading), UserChoices(Request(options, tool="salloc"), keep=keep))
    ended = launch_interactive(build, told.append)
    assert told[0] == shlex.join(build.assessment.argv) and calls("salloc") == [" ".join(build.assessment.argv)]
    return ended, "\n".join(told[1:])


def enter(step):
    told = []
    return shells.enter(step, told.append), "\n".join(told)


@pytest.mark.parametrize(
    ("salloc", "ended"),
    [
        (GRANTS, (0, "")),
        (f"{GRANTS}; echo salloc: error: it broke >&2; exit 5", (5, "")),
        ("echo salloc: error: no such account >&2; exit 1", (1, "salloc: error: no such account")),
        ("echo salloc: error: a mere warning >&2", (0, "")),
        ("echo python: error: mine >&2; exit 2", (2, "")),
    ],
)
def test_a_refusal_is_told_from_the_failure_of_what_ran(slurm, salloc, ended):
    slurm("salloc", salloc)
    assert launch() == (ended, "")
    assert submitted.latest("lab") == [] and not calls("srun")


def test_a_job_inside_a_job_is_a_new_one(slurm, monkeypatch):
    slurm("salloc", 'echo "${SLURM_JOB_ID-}|${SLURMD_NODENAME-}|$SLURM_CONF|${SLURM_HINT-}|$MINE" >seen')
    for name in ("SLURM_CONF", "SLURM_HINT", "MINE"):
        monkeypatch.setenv(name, "x")
    launch()
    assert Path("seen").read_text() == "||x|x|x\n"
    Path("calls").unlink()
    monkeypatch.setenv("SLURM_JOB_ID", "3")
    monkeypatch.setenv("SLURMD_NODENAME", "n0")
    launch()
    assert Path("seen").read_text() == "||x||x\n"


def test_a_kept_job_is_recorded_entered_and_freed(terminal, tmp_path):
    ended, told = launch(keep=True, **{"job-name": "mine"})
    assert ended == (0, "") and "kept if the connection drops" in told and told.endswith(FREED)
    job = submitted.find("lab", "7", time.time())
    assert (job.name, job.kept, job.folder, job.argv[0]) == ("mine", True, str(tmp_path), "salloc")
    assert calls("srun")[0].startswith("srun --jobid=7 --overlap --nodes=1 --ntasks=1 --nodelist=n1 --gpus=2 --pty ")
    assert calls("scancel") == ["scancel 7"]


def test_a_refused_keep_leaves_no_record(slurm):
    slurm("salloc", "echo salloc: error: no >&2; exit 1")
    assert launch(keep=True) == ((1, "salloc: error: no"), "")
    assert submitted.latest("lab") == []


def test_a_kept_job_that_salloc_fails_after_stays_and_is_not_entered(slurm):
    slurm("salloc", f"{GRANTS}; exit 4")
    ended, told = launch(keep=True)
    assert ended == (4, "") and told.startswith(STAYS) and not calls("srun")
    assert submitted.find("lab", "7").kept


def test_a_quiet_salloc_has_its_job_looked_up(slurm):
    slurm("salloc")
    slurm("squeue", "echo 6 2001-01-01T00:00:00 gputui-keep; echo 7 2999-01-01T00:00:00 gputui-keep")
    assert launch(keep=True)[0] == (0, "")
    assert "--jobid=7" in calls("srun")[0] and "--pty" not in calls("srun")[0]


def test_a_kept_job_that_cannot_be_found_is_a_failure(slurm):
    slurm("salloc")
    ended, told = launch(keep=True)
    assert ended == (3, "") and "did not name a job" in told


def test_a_shell_that_cannot_open_says_that_the_job_stays(slurm):
    slurm("scontrol", "exit 1")
    with pytest.raises(SlurmError, match=STAYS):
        launch(keep=True)


def test_sruns_refusal_in_a_kept_job_invites_no_second_request(slurm):
    slurm("srun", "echo srun: error: no >&2; exit 1")
    assert launch(keep=True)[0] == (1, "")


@pytest.mark.parametrize(
    ("shell", "is_freed"),
    [
        ("true", True),
        ("echo srun: error: n1: task 0: Exited with exit code 3 >&2; exit 3", True),
        ("echo srun: error: n1: task 0: Killed >&2; exit 137", False),
        ("echo srun: Job step aborted >&2", False),
        ("trap '' USR1; kill -USR1 $PPID; sleep 0.1", False),
    ],
)
def test_only_a_shell_that_was_left_on_purpose_ends_its_job(slurm, terminal, shell, is_freed):
    slurm("srun", f"if [[ $* == *searched* ]]; then echo searched; else {shell}; fi")
    told = enter(KEPT_SHELL)[1]
    assert (bool(calls("scancel")), told.endswith(FREED), STAYS in told) == (is_freed, is_freed, not is_freed)


@pytest.mark.parametrize(
    "step",
    [KEPT_SHELL._replace(kept=False), KEPT_SHELL._replace(program=("ls",)), KEPT_SHELL._replace(has_terminal=False)],
)
def test_nothing_but_a_kept_shell_ends_a_job(terminal, step):
    assert "Job 7" not in enter(step)[1] and not calls("scancel") and "bash -pc" not in calls("srun")[0]


def test_a_terminal_that_has_hung_up_ends_no_job():
    enter(KEPT_SHELL)
    assert not calls("scancel") and "/bin/bash -pc" in calls("srun")[0]


def test_a_job_that_has_ended_is_not_cancelled(slurm, terminal):
    slurm("squeue", "echo TIMEOUT")
    assert enter(KEPT_SHELL)[1].endswith(FREED) and not calls("scancel")


def test_another_step_keeps_the_job(terminal):
    Path("steps").write_text("StepId=7.3 State=RUNNING\n")
    assert "keeps its GPU, since step 7.3 still runs" in enter(KEPT_SHELL)[1] and not calls("scancel")


def test_the_shells_own_step_gets_a_moment_to_end(terminal, monkeypatch):
    Path("steps").write_text("StepId=7.0 State=RUNNING\n")
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds >= 0.2 and Path("steps").unlink(missing_ok=True))
    assert enter(KEPT_SHELL)[1].endswith(FREED)


@pytest.mark.parametrize(
    ("found", "held", "words"),
    [
        ("job python\nsearched", HELD, "since python still runs"),
        ("stray vim\nsearched", HELD, STAYS),
        ("searched", HELD._replace(nodes=("n1", "n2")), STAYS),
        ("searched", HELD._replace(het_group="0"), STAYS),
    ],
)
def test_work_or_a_doubt_keeps_the_job(slurm, terminal, found, held, words):
    slurm("srun", f'[[ $* != *searched* ]] || echo "{found}"')
    told = enter(KEPT_SHELL._replace(held=held))[1]
    assert words in told and not calls("scancel")
    assert ("--on NODE" in told) == (len(held.nodes) > 1)


def test_a_cancel_that_fails_is_not_called_freed(slurm, terminal):
    slurm("scancel", "echo scancel: error: no >&2")
    assert f"scancel: error: no\n{STAYS}" in enter(KEPT_SHELL)[1]


@pytest.mark.parametrize(
    ("gres", "types", "asks"),
    [
        ("gpu:a:1,gpu:b:2", "a b", ["--gpus=a:1,b:2"]),
        ("gpu:a:1,gpu:b:2", "a", ["--gpus=3"]),
        ("shard:a:1,shard:b:2", "a b", ["--gres=shard:3"]),
        ("mps:50", "", []),
    ],
)
def test_a_step_asks_for_all_the_jobs_gpus_on_its_node(gres, types, asks):
    held = HELD._replace(gres=tuple(listed_gres(gres)), asked_types=frozenset(types.split()))
    assert ShellStep("7", None, held, ("ls",), False, False).argv[6:] == [*asks, "ls"]


@pytest.mark.parametrize("has_terminal", [True, False])
def test_without_a_terminal_python_holds_nothing_back(slurm, monkeypatch, has_terminal):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    slurm("srun", 'echo -n "$PYTHONUNBUFFERED" >seen')
    enter(ShellStep("7", None, HELD, ("python",), False, has_terminal))
    assert Path("seen").read_text() == ("" if has_terminal else "1")


def in_the_queue(slurm, *rows):
    slurm("squeue", "".join(f"echo '{row.replace(' ', chr(31))}\x1f'\n" for row in rows))


@pytest.mark.parametrize(
    ("name", "is_batch", "is_kept"), [("gputui-keep", 0, True), ("gputui-keep", 1, False), ("other", 0, False)]
)
def test_a_batch_job_is_never_taken_for_a_kept_one(slurm, name, is_batch, is_kept):
    in_the_queue(slurm, f"7 7 RUNNING lab {name}")
    slurm("scontrol", f'printf "{JOB.replace("Flag=0", f"Flag={is_batch}")}"')
    assert shells.entry_to(ClusterSource()).kept == is_kept


@pytest.mark.parametrize(
    ("terminals", "program", "has_terminal"),
    [({0}, (), True), ({0}, ("ls",), False), ({0, 1}, ("ls",), True), ({1}, (), False)],
)
def test_a_program_whose_output_is_piped_gets_no_terminal(slurm, monkeypatch, terminals, program, has_terminal):
    in_the_queue(slurm, "7 7 RUNNING lab x")
    monkeypatch.setattr(os, "isatty", terminals.__contains__)
    assert shells.entry_to(ClusterSource(), "7", program).has_terminal == has_terminal


@pytest.mark.parametrize(
    ("rows", "job_id", "cause"),
    [
        (["9 9 PENDING lab x", "10 10 CONFIGURING lab x"], "", "job 10 has not started yet"),
        (["9 9 COMPLETING lab x"], "", "you have no running job; "),
        (["9_[1-3] 9 PENDING lab x"], "8_2", "you have no running job 8_2"),
    ],
)
def test_with_no_job_to_enter_the_cause_is_named(slurm, rows, job_id, cause):
    in_the_queue(slurm, *rows)
    with pytest.raises(InputError, match=cause):
        shells.entry_to(ClusterSource(), job_id)


def test_a_job_that_the_user_named_is_kept_by_its_record():
    submitted.remember(SubmittedJob("lab", "7", 0, ("salloc",), "/", "mine", kept=True))
    cases = [("7", "mine"), ("7", "other"), ("8", "mine"), ("8", "gputui-keep"), ("8_1", "gputui-keep")]
    assert [shells.is_kept("lab", *case) for case in cases] == [True, False, False, True, False]


def test_only_salloc_hands_the_terminal_back(monkeypatch):
    handed = []
    monkeypatch.setattr("gputui.host.process.pass_terminal_to_parent", lambda: handed.append(True))
    enter(KEPT_SHELL._replace(kept=False))
    assert not handed
    launch()
    assert handed
