"""Leaving a kept shell, on nodes whose processes and cgroups the test lays out. The lab has no cgroups."""

import os
import sys
from pathlib import Path

import pytest

from tests.support import Terminal

JOB = "0::/system.slice/slurmstepd.scope/job_7"
SESSION = "0::/user.slice/user-1000.slice/session-4.scope"
# The shell's step is 1, and the search's 2. Each node has a /proc of its own.
SRUN = r"""
[[ $* == *--pty* ]] && step=1 nodes=n1 || step=2 nodes='n1 n2'
while [[ $1 == -* ]]; do shift; done
for node in $nodes; do
    mkdir -p $node/self && echo "$CGROUP${CGROUP:+/step_$step/user/task_0}" >$node/self/cgroup
    NODE=$node SLURM_JOB_ID=7 SLURM_STEP_ID=$step "${@//\/proc\//$PWD/$node/}" || exit
done
"""


@pytest.fixture
def leave(fake, tmp_path):
    fake("squeue", r"[[ $* == *%T* ]] && echo RUNNING || printf '7\x1f7\x1fRUNNING\x1flab\x1fgputui-keep\x1f\n'")
    job = r"JobId=7 JobName=x\n JobState=RUNNING BatchFlag=0\n  Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:0)\n"
    fake("scontrol", f'[[ $* != *step* ]] && printf "{job}" || {{ cat steps || echo Job step 7. not found; exit 1; }}')
    fake("srun", SRUN)
    fake("scancel", ": >cancelled")
    fake("ps", 'cat "$NODE/listed" 2>/dev/null; true')
    fake("uname", "echo $NODE")
    fake("sort", "cat")
    fake("shell", "echo opened >>shells; [[ $PS1$job ]] && mine; true")

    def leave(**variables):
        env = os.environ | {"SHELL": str(tmp_path / "bin/shell"), "CGROUP": JOB, **variables}
        return Terminal([sys.executable, "-m", "gputui", "shell"], env, size=(400, 24))

    return leave


def running(node, name, cgroup, *variables):
    folder = Path(node, str(len(list(Path(node).glob("*"))) + 100))
    folder.mkdir(parents=True)
    for file, text in {"cgroup": f"{cgroup}\n", "cmdline": name, "environ": "\0".join((*variables, ""))}.items():
        (folder / file).write_text(text)
    with open(f"{node}/listed", "a") as listed:
        print(folder.name, "S", name, file=listed)


def test_the_gpu_is_freed_unasked_beside_helpers_and_other_jobs(leave):
    running("n1", "ssh-agent", f"{JOB}/step_1/user/task_0")
    running("n1", "systemd", SESSION)
    running("n2", "sshd", "0::/")  # of a connection to another job, without cgroups
    running("n2", "python", f"{JOB}7/step_0/user/task_0", "SLURM_JOB_ID=77")
    assert leave().sees("its GPU is free")
    assert Path("cancelled").exists()


@pytest.mark.parametrize(
    ("cgroups", "process"),
    [(JOB, ("python", f"{JOB}/step_extern/user/task_special")), ("", ("python", "0::/", "SLURM_JOB_ID=7"))],
    ids=["left by an ssh session", "without cgroups"],
)
def test_work_on_the_second_node_keeps_the_job(leave, cgroups, process):
    running("n2", *process)
    assert leave(CGROUP=cgroups).sees("keeps its GPU, since python still runs in it")
    assert not Path("cancelled").exists()


@pytest.mark.parametrize(("keys", "is_freed"), [("y\r", True), ("\r", False), ("\x04", False), ("\x03", False)])
def test_a_program_that_is_no_jobs_is_asked_about(leave, keys, is_freed):
    running("n2", "python", SESSION, "HOME=/home/ada")
    terminal = leave()
    terminal.sees("You also run python where job 7 runs, perhaps on its GPU. End the job anyway? [y/N]")
    terminal.press(keys)
    terminal.ends()
    assert Path("cancelled").exists() == is_freed


@pytest.mark.parametrize("failing", ["ps", "scontrol"])
def test_a_search_that_fails_is_asked_about(leave, fake, failing):
    if failing == "ps":
        fake("ps", "[[ $NODE == n1 ]]")
    else:
        Path("steps").write_text("Unable to contact slurm controller")
    terminal = leave()
    terminal.sees("could not be searched")
    terminal.press("enter")
    assert terminal.sees("keeps its GPU")
    assert not Path("cancelled").exists()


@pytest.mark.parametrize("key", ["\r", "\x04", "\x03\r"])
def test_the_step_goes_on_while_slurm_would_kill_work_with_it(leave, key):
    running("n1", "python", f"{JOB}/step_1/user/task_0")
    terminal = leave()
    terminal.sees("Still running: python. Slurm ends what this shell started")
    terminal.press(key)
    terminal.sees("[y/N] Still running" if key != "\x03\r" else "^C Still running")
    assert Path("shells").read_text() == "opened\n" * 2
    Path("n1/listed").unlink()
    terminal.press("y\r")
    assert terminal.sees("its GPU is free")


def test_the_shell_gets_the_users_prompt_variables_and_functions(leave):
    terminal = leave(PS1="p>", job="j", **{"BASH_FUNC_mine%%": '() { echo "[$job]"; }'})
    assert terminal.sees("[j]")
    assert terminal.ends() == 0


@pytest.mark.parametrize(("version", "asks"), [("21.08.8", "--gres=none --mem=0"), ("22.05.8", "--gpus=1")])
def test_before_22_05_a_shell_does_not_wait_for_the_gpus_of_a_step(gputui, leave, fake, tmp_path, version, asks):
    (tmp_path / "bin/scontrol").rename(tmp_path / "bin/others")
    steps = "*step*) echo StepId=7.0 State=RUNNING"
    fake("scontrol", f'case $* in --version) echo slurm {version};; {steps};; *) others "$@";; esac')
    fake("srun", 'echo "$@"')
    ran = gputui("shell", "--", "true")
    assert ran.out.endswith(f"{asks} true\n")
    assert ("this one has none" in ran.err) == (version < "22")
