"""`gputui connect` where something is missing or in the way. Real connections are in tests/live."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.report.ssh import SshRoute
from gputui.scripts.ssh_session import CLOSED, NO_SSHD, session_program
from tests.support import Ran, Terminal

KEY = "ssh-ed25519 AAAAC3Nza ada@laptop\n"


@pytest.fixture
def connect(fake):
    fake("squeue", "cat queue")
    job = r"JobId=$4 JobName=x\n JobState=RUNNING BatchFlag=1\n  Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:0)\n"
    fake("scontrol", f'printf "{job}"')
    fake("ssh-keygen", 'echo key >"${@: -1}"')
    fake("srun", f'echo "SSH-2.0-fake $1"; cat; echo {CLOSED} >&2')
    queue((7, "RUNNING", "train"))
    (Path.home() / ".ssh").mkdir(parents=True)
    (Path.home() / ".ssh/authorized_keys").write_text(KEY)

    def connect(*words, sent=b"", **variables):
        argv = [sys.executable, "-m", "gputui", "connect", *words]
        done = subprocess.run(argv, input=sent, capture_output=True, env=os.environ | variables, timeout=60)
        return Ran(done.returncode, done.stdout, done.stderr.decode())

    return connect


def queue(*jobs):
    Path("queue").write_text("".join(f"{n}\x1f{n}\x1f{state}\x1flab\x1f{name}\x1f\n" for n, state, name in jobs))


def test_every_byte_passes_and_what_a_prolog_prints_does_not(connect, fake):
    fake(
        "srun",
        f'echo "Welcome $SLURM_LABELIO"; printf "no newline"; echo "SSH-2.0 $SLURM_LABELIO"; cat; echo {CLOSED} >&2',
    )
    sent = bytes(range(256)) * 9000
    assert connect(sent=sent, SLURM_LABELIO="1") == (0, b"SSH-2.0 \n" + sent, "")


@pytest.mark.parametrize(
    ("jobs", "words", "entered"),
    [
        ([(7, "RUNNING", "gputui-keep"), (9, "RUNNING", "a"), (10, "PENDING", "b")], [], 9),
        ([(7, "RUNNING", "gputui-editor"), (8, "PENDING", "gputui-editor"), (9, "RUNNING", "a")], [], 7),
        ([(7, "RUNNING", "a"), (8, "COMPLETING", "gputui-editor")], [], 7),
        ([(7, "RUNNING", "a"), (8, "RUNNING", "gputui-editor")], ["007"], 7),
    ],
)
def test_which_job_is_entered(connect, jobs, words, entered):
    queue(*jobs)
    assert connect(*words).out == f"SSH-2.0-fake --jobid={entered}\n".encode()


def test_an_editor_job_that_waits_does_not_lead_into_another(connect):
    queue((7, "RUNNING", "train"), (8, "PENDING", "gputui-editor"))
    assert connect() == (2, b"", "gputui: job 8 has not started yet; `gputui watch 8` follows it\n")


@pytest.mark.parametrize("keys", [None, "", f"\n# {KEY}", "ssh-ed25519\n"])
def test_without_a_key_it_says_how_to_add_one(connect, keys):
    path = Path.home() / ".ssh/authorized_keys"
    path.unlink() if keys is None else path.write_text(keys)
    ran = connect()
    assert ran[:2] == (2, b"") and "On your own computer, run: ssh-copy-id " in ran.err
    assert "ssh-copy-id" in connect("--config").err


@pytest.mark.parametrize("name", [".ssh", ".ssh/authorized_keys"])
def test_keys_that_anyone_can_add_to_are_refused(connect, name):
    (Path.home() / name).chmod(0o777)
    ran = connect()
    assert ran[:2] == (2, b"") and f"chmod go-w {Path.home() / name}" in ran.err


@pytest.mark.parametrize(
    ("srun", "status", "told"),
    [
        (f"echo {NO_SSHD} >&2", 2, "n1 has no sshd. Ask the cluster's staff"),
        ("echo srun: error: Unable to create step >&2; exit 1", 3, "in job 7: srun: error: Unable to create step"),
        (f"echo sshd: no hostkeys available >&2; echo {CLOSED} >&2", 3, "sshd on n1 cannot read "),
    ],
)
def test_a_session_that_does_not_begin_says_why(connect, fake, srun, status, told):
    fake("srun", srun)
    ran = connect()
    assert ran[:2] == (status, b"") and told in ran.err


def test_the_step_says_so_where_there_is_no_sshd():
    argv = [word.replace("sbin", "nowhere") for word in session_program("ada", "key", ["keys"])]
    ran = subprocess.run(argv, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("", f"{NO_SSHD}\n")


def test_at_a_terminal_it_points_to_the_block(connect):
    terminal = Terminal([sys.executable, "-m", "gputui", "connect"], dict(os.environ))
    assert terminal.sees("gputui connect --config") and terminal.ends() == 2


def test_the_block_has_the_sites_host_and_nothing_else_is_on_stdout(connect):
    Path("site.toml").write_text('version = 1\nlogin_host = "login.example.org"\n')
    host, user, proxy, _ = connect("--config", "-M", "far", GPUTUI_SITE="site.toml").out.decode().splitlines()
    assert host == "Host gpu"
    assert (
        proxy == f"    ProxyCommand ssh {user.split()[1]}@login.example.org {sys.executable} -m gputui connect -M far"
    )
    assert os.listdir(Path.home() / ".ssh") == ["authorized_keys"]


@pytest.mark.parametrize("words", [[], ["--config"]])
def test_a_site_can_switch_it_off(connect, words):
    Path("site.toml").write_text('version = 1\ndisabled = ["connect"]\n')
    ran = connect(*words, GPUTUI_SITE="site.toml")
    assert ran[:2] == (2, b"") and "switched off here" in ran.err


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1))
def test_any_path_arrives_whole_through_the_three_shells_of_a_tunnel(path):
    option = shlex.split(SshRoute("ada", "login", (path, "connect")).tunnel_into_job("1:localhost:1", "7", "lab"))[-2]
    _, _, *remote = shlex.split(option.removeprefix("ProxyCommand=").replace("%%", "%"))
    assert shlex.split(" ".join(remote)) == [path, "connect", "7"]
