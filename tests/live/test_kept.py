"""A shell whose GPU survives a dropped connection. Closing a terminal's master side is what sshd does then."""

import os
import shutil
import signal
import sys
import time

import pytest

from tests.live.conftest import PROGRAM
from tests.support import LAB, Terminal

pytestmark = pytest.mark.slurm
LAUNCH = """
import sys
from gputui.cli import output
from gputui.cli.args import read_args
from gputui.cli.choices import choices_of
from gputui.flow.launch import launch_interactive
from gputui.flow.build import build_request
from gputui.flow.load import load
from gputui.flow.inputs import login_node_for
args = read_args("build", sys.argv[1:])
reading = load(args.origin, args.batch)
choices, _ = choices_of(args, reading, scripts=False)
sys.exit(launch_interactive(build_request(reading, login_node_for(reading), choices), output.tell).status)
"""


def logged_in(lab, line):
    terminal = Terminal(lab.argv(["PS1=login>", "bash", "--norc", "-i"]), lab.env, str(lab.work), size=(200, 50))
    terminal.press(f"{line}\r")
    return terminal


def in_the_job(terminal):
    terminal.sees("labuser@")
    terminal.press("echo job:$SLURM_JOB_ID:$CUDA_VISIBLE_DEVICES:$((6 * 7))\r")
    terminal.sees(":42")
    return next(word for word in terminal.text.split() if word.endswith(":42")).split(":")[1:3]


def drop(terminal):
    terminal.child.ptyproc.fileobj.close()


def steps(lab):
    return lab.run("squeue", "-hs", "-o", "%i").out.split()


def kept_job(lab, *words):
    assert lab.run("sh", "-c", lab.gputui("build", "--keep", *words).out).status == 0
    return lab.run("squeue", "-ho", "%i").out.strip()


def test_the_gpu_survives_dropped_connections_and_ends_with_exit(lab):
    lab.write("launch.py", LAUNCH)
    first = logged_in(lab, f"{sys.executable} launch.py --keep --job-name=mine --gres=gpu:2")
    job_id, gpus = in_the_job(first)
    assert gpus == "0,1"
    drop(first)
    lab.until(lambda: not steps(lab))
    assert f"Job {job_id} still holds 2 GPUs" in lab.gputui("build").err

    # Under nohup no signal comes, and the shell on the node sees only the end of its input.
    second = logged_in(lab, f"trap '' HUP; {PROGRAM} shell; touch ended; exit")
    assert in_the_job(second) == [job_id, gpus]
    drop(second)
    lab.until((lab.work / "ended").exists)
    assert lab.gputui("shell", "--", "sh", "-c", "exit 7").status == 7
    assert lab.job(job_id)["JobState"] == "RUNNING"

    third = lab.terminal("shell")
    assert in_the_job(third) == [job_id, gpus]
    third.press("exit 3\r")
    assert third.sees("its GPU is free")
    assert third.ends() == 3
    lab.reaches(job_id, "CANCELLED")


def test_exit_leaves_the_job_while_something_else_is_at_work_in_it(lab):
    job_id = kept_job(lab)
    first, second = lab.terminal("shell"), lab.terminal("shell", job_id)
    in_the_job(first)
    in_the_job(second)
    first.press("exit\r")
    assert first.sees(f"keeps its GPU, since step {job_id}.")

    # Slurm sees no step for a session that has left its shell behind, as tmux does.
    shutil.copy(shutil.which("sleep"), lab.work / "tmux")
    second.press("(setsid ./tmux 60 <&- >&- 2>&- & echo $! >pid); sleep 0.3; exit\r")
    try:
        assert second.sees("keeps its GPU, since tmux still runs in it")
    finally:
        os.kill(int((lab.work / "pid").read_text()), signal.SIGTERM)
    assert lab.job(job_id)["JobState"] == "RUNNING"


def test_work_that_would_hold_the_terminal_is_named_and_outlives_the_window(lab):
    job_id = kept_job(lab)
    terminal = lab.terminal("shell")
    in_the_job(terminal)
    lab.write("work", "#!/bin/sh\nuntil [ -f stop ]; do touch beat; sleep 0.2; done\n")
    terminal.press("./work >/dev/null 2>&1 & exit\r")
    try:
        terminal.sees("with this terminal open")
        terminal.child.ptyproc.fileobj.close()
        time.sleep(3)
        (lab.work / "beat").unlink()
        assert lab.until((lab.work / "beat").exists, 5)
    finally:
        (lab.work / "stop").touch()
    assert lab.job(job_id)["JobState"] == "RUNNING"


@pytest.mark.parametrize("starter", ["nohup", "nohup env -i"])
def test_work_under_nohup_goes_on_after_exit(lab, starter):
    job_id = kept_job(lab)
    terminal = lab.terminal("shell")
    in_the_job(terminal)
    lab.write("work", "#!/bin/sh\nuntil [ -f stop ]; do touch beat; sleep 0.2; done\n")
    terminal.press(f"{starter} ./work >/dev/null 2>&1 & disown; exit\r")
    try:
        if "env" in starter:  # without a cgroup, nothing shows whose it is
            terminal.sees("End the job anyway?")
            terminal.press("enter")
        terminal.sees("keeps its GPU")
        (lab.work / "beat").unlink()
        assert lab.until((lab.work / "beat").exists, 5)
    finally:
        (lab.work / "stop").touch()
    assert lab.job(job_id)["JobState"] == "RUNNING"


@pytest.mark.parametrize("suite", ["trixie", "sid"] if os.environ.get("LAB_SID") else ["trixie"])
def test_a_step_is_found_where_a_node_manages_the_steps(any_lab, tmp_path, suite):
    lab = any_lab
    site = shutil.copytree(LAB / "campus", tmp_path / "site", ignore=shutil.ignore_patterns("snapshots"))
    with open(site / "slurm.conf", "a") as config:
        config.write("PrologFlags=contain,alloc\nSlurmctldParameters=enable_stepmgr\n")
    lab.use(site, suite)
    job_id = kept_job(lab, "-N2", "--gres=gpu:RTX2080:1")
    first, second = lab.terminal("shell", "--on=rtx02"), lab.terminal("shell")
    in_the_job(first)
    in_the_job(second)
    second.press("exit\r")
    assert second.sees(f"keeps its GPU, since step {job_id}.")
    first.press("exit\r")
    assert first.sees("its GPU is free")


@pytest.mark.parametrize("how", ["scancel", "kill"])
def test_a_shell_that_is_killed_leaves_the_job(lab, how):
    job_id = kept_job(lab)
    terminal = lab.terminal("shell")
    in_the_job(terminal)
    if how == "scancel":
        lab.run("scancel", "--signal=KILL", *steps(lab))
    else:
        terminal.press("kill -KILL $$\r")
    assert terminal.sees(f"Job {job_id} keeps its GPU")
    assert lab.job(job_id)["JobState"] == "RUNNING"
