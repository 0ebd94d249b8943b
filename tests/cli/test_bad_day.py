"""Faults, through the real program. Each ends in a clear message, a restored terminal and no child."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import GPUTUI, Terminal

DOWN = "echo 'slurm_load_node error: Unable to contact slurm controller (connect failure)' >&2; exit 1"
HANGS = "sleep 600 & echo $! >>hung; wait"


def impatient(**settings):
    """The program, with some of its waiting times shortened."""
    lines = [f"import gputui.{name.rpartition('.')[0]}; gputui.{name} = {value}" for name, value in settings.items()]
    return [sys.executable, "-c", "; ".join([*lines, "import gputui.__main__"])]


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds()


def none_left():
    def gone(pid):
        try:
            return ") Z" in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    return eventually(lambda: all(map(gone, Path("hung").read_text().split())))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (DOWN, "Unable to contact slurm controller"),
        (HANGS, "scontrol gave no answer within 1 s"),
        ("echo NodeName=a CPUTot=4; echo 'Zero Bytes were transmitted' >&2; exit 1", "Zero Bytes"),
        ("echo 'slurm_load_node error: Access/permission denied' >&2; exit 1", "permission denied"),
        ("exit 0", "no NodeName= record"),
    ],
)
def test_without_the_nodes_a_command_gives_the_cause(slurm, fault, words):
    slurm(fault)
    ran = subprocess.run([*impatient(**{"slurm.queries.TIMEOUT": 1}), "build"], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, words in ran.stderr) == (3, "", True)
    assert fault != HANGS or none_left()


def test_without_slurmdbd_it_goes_on_and_says_so(gputui, slurm):
    slurm("[[ $0 != *sacctmgr ]] || { echo 'failed to open persistent connection' >&2; exit 1; }")
    ran = gputui("build")
    assert (ran.status, "Probably starts now" in ran.err, "persistent connection" in ran.err) == (0, True, True)


def test_the_screen_gives_the_cause_and_a_retry_then_marks_old_data_stale(slurm):
    slurm(DOWN)
    terminal = Terminal(GPUTUI)
    assert terminal.sees("Unable to contact slurm controller")
    slurm()
    terminal.press("enter")
    assert terminal.sees("STARTS NOW")
    slurm(DOWN)
    terminal.press("tab", "tab", "7")
    assert eventually(lambda: terminal.press("f5") or "STALE" in terminal.text)
    assert "--cpus-per-task=7" in terminal.text
    terminal.press("esc")
    assert (terminal.ends(), terminal.restored) == (130, True)


def test_the_nodes_show_while_the_limits_load_and_no_edit_runs_a_command(slurm):
    calls = slurm(f"[[ $0 != *sacctmgr ]] || {{ {HANGS}; }}")
    terminal = Terminal(GPUTUI)
    assert terminal.sees("limits still loading") and terminal.sees("PROBABLY STARTS NOW")
    terminal.press("down", "tab", "2", "tab", "9")
    assert terminal.sees("--cpus-per-task=9") and len(calls.read_text().splitlines()) == 8
    terminal.press("^c")
    assert (terminal.ends(), terminal.restored, none_left()) == (130, True, True)


def test_keys_that_a_slow_link_delivers_at_once_act_in_their_order(slurm):
    slurm()
    terminal = Terminal(GPUTUI)
    assert terminal.sees("STARTS NOW")
    terminal.press("/8\t3\x7f2\t12\x1b[B20G\x0f")
    assert terminal.ends() == 0
    assert "--gres=gpu:RTX2080:2 --cpus-per-task=12 --mem=20G" in terminal.raw.decode().splitlines()[-1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_while_slurm_hangs(slurm, number):
    slurm(HANGS)
    terminal = Terminal(GPUTUI)
    assert terminal.sees("Reading the cluster")
    terminal.child.kill(number)
    assert (terminal.ends(), terminal.restored, none_left()) == (128 + number, True, True)
    Path("hung").unlink()
    plain = subprocess.Popen([*GPUTUI, "gpus"], stderr=subprocess.PIPE)
    assert eventually(lambda: Path("hung").exists() and len(Path("hung").read_text().split()) == 8)
    plain.send_signal(number)
    assert (plain.communicate()[1], plain.returncode, none_left()) == (b"", 128 + number, True)


def test_a_signal_at_the_moment_that_a_command_starts(slurm):
    slurm("exec sleep 600")
    program = """
import os, signal, subprocess, time
class Interrupted(subprocess.Popen):
    def __init__(self, *words, **options):
        super().__init__(*words, **options)
        print(self.pid, file=open("hung", "a"), flush=True)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.2)
subprocess.Popen = Interrupted
import gputui.__main__
"""
    ran = subprocess.run([sys.executable, "-c", program, "gpus"], stderr=subprocess.PIPE)
    assert (ran.stderr, ran.returncode, none_left()) == (b"", 143, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_inside_a_finalizer_is_not_lost(number):
    program = f"""
import signal, time, weakref, gputui.cli.gpus
def run(args):
    weakref.finalize(set(), signal.raise_signal, {number:d})
    time.sleep(20)
    return 0
signal.signal(signal.SIGINT, signal.default_int_handler)
gputui.cli.gpus.run = run
import gputui.__main__
"""
    ran = subprocess.run([sys.executable, "-c", program, "gpus", "--demo"], stderr=subprocess.PIPE)
    assert (ran.stderr, ran.returncode) == (b"", 128 + number)


@pytest.mark.parametrize(
    "shell",
    [[], ["bash", "-c", 'trap : HUP; "$@"; :', "-"]],
    ids=["with SIGHUP", "under a shell that passes no SIGHUP on"],
)
def test_a_dropped_connection_ends_it_and_keeps_the_request(slurm, tmp_path, shell):
    slurm()
    terminal = Terminal([*shell, *GPUTUI])
    assert terminal.sees("STARTS NOW")
    terminal.press("tab", "tab", "7")
    assert terminal.sees("--cpus-per-task=7")
    terminal.child.ptyproc.fileobj.close()
    assert eventually(lambda: not terminal.child.isalive())
    stored = json.loads((tmp_path / "home/.local/state/gputui/last/lab.json").read_text())
    assert stored["given"]["options"] == {"cpus-per-task": "7"}


def test_drawing_on_a_terminal_that_has_gone_never_blocks():
    """Textual's queue of writes has 30 places, and its writer stops at the first error."""
    program = """
import os, signal, gputui.ui.app as ui
def draw_much(app):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    open("ready", "w").close()
    while os.isatty(0):
        pass
    for _ in range(200):
        app.bell()
    app.action_leave()
ui.Gputui.on_ready = draw_much
import gputui.__main__
"""
    terminal = Terminal([sys.executable, "-c", program, "--demo"])
    assert eventually(lambda: terminal.read() and Path("ready").exists())
    terminal.child.ptyproc.fileobj.close()
    assert eventually(lambda: not terminal.child.isalive())


def test_left_open_it_asks_little_and_then_nothing(slurm):
    calls = slurm()
    terminal = Terminal(impatient(**{"ui.actions.background.REFRESH_SECONDS": 1, "ui.state.IDLE_SECONDS": 3600}))
    assert terminal.sees("STARTS NOW") and eventually(lambda: len(calls.read_text().splitlines()) >= 12)
    terminal.press("esc")
    terminal.ends()
    made = calls.read_text().splitlines()[8:]
    assert len(made) <= 4 * sum(call.endswith("nodes") for call in made)
    calls.unlink()
    terminal = Terminal(impatient(**{"ui.actions.background.REFRESH_SECONDS": 0.1, "ui.state.IDLE_SECONDS": 0}))
    assert terminal.sees("STARTS NOW")
    time.sleep(1)
    assert len(calls.read_text().splitlines()) == 8
    terminal.child.close(force=True)


@pytest.mark.parametrize("queued", [True, False])
def test_an_sbatch_that_times_out_is_never_sent_twice(slurm, fake, queued):
    slurm("[[ $* != *%F* ]] || { cat queue; exit; }")
    Path("queue").touch()
    line = "printf '4711 %(%FT%T)T gputui\\n' -1 >queue;" * queued
    fake("sbatch", f"echo x >>sent; {line} echo 'Socket timed out on send/recv operation' >&2; exit 1")
    terminal = Terminal([*GPUTUI, "--sbatch", "--", "true"])
    assert terminal.sees("STARTS NOW")
    terminal.press(*["enter"] * 5)
    assert terminal.sees("Submitted batch job 4711" if queued else "The job may exist")
    terminal.press("enter", "^c")
    terminal.ends()
    assert Path("sent").read_text() == "x\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_submission_warns_that_the_job_may_exist(slurm, fake, number):
    slurm()
    fake("sbatch", f"[[ $* == *.sbatch ]] || exit; {HANGS}")
    terminal = Terminal([*GPUTUI, "--sbatch", "--", "true"])
    assert terminal.sees("STARTS NOW")
    terminal.press("enter", "enter")
    assert eventually(Path("hung").exists)
    terminal.child.kill(number)
    assert terminal.ends() == 128 + number
    assert b"the job may exist" in terminal.raw


def test_it_stops_and_goes_on_together_with_salloc_and_passes_on_a_kill(slurm, fake):
    slurm()
    fake("salloc", "trap 'exit 9' TERM; echo waiting in line; while :; do sleep 0.05; done")
    terminal = Terminal(["bash", "--norc", "-i"])
    terminal.press(f"{shlex.join(GPUTUI)}\r")
    assert terminal.sees("STARTS NOW")
    terminal.press("enter", "enter")
    assert terminal.sees("waiting in line")
    terminal.press("^z")
    assert terminal.sees("Stopped")
    terminal.press("bg; sleep 0.3; kill $(jobs -p); wait %1; echo status $?\r")
    assert terminal.sees("status 9")
    terminal.child.close(force=True)


def test_salloc_does_not_outlive_it(slurm, fake):
    slurm()
    fake("salloc", "echo $$ >hung; echo $PPID >parent; echo waiting in line; exec sleep 60")
    terminal = Terminal(["bash", "--norc", "-i"])
    terminal.press(f"{shlex.join(GPUTUI)}\r")
    assert terminal.sees("STARTS NOW")
    terminal.press("enter", "enter")
    assert terminal.sees("waiting in line")
    os.kill(int(Path("parent").read_text()), signal.SIGKILL)
    assert none_left()
    terminal.child.close(force=True)


def test_a_refusal_by_salloc_returns_to_the_form(slurm, fake, monkeypatch):
    slurm()
    monkeypatch.setenv("SLURM_JOB_ID", "55")
    fake("salloc", 'echo "salloc: error: no budget$SLURM_JOB_ID left" >&2; exit 1')
    terminal = Terminal([*GPUTUI, "--mem=33G"])
    assert terminal.sees("STARTS NOW")
    terminal.press("enter")
    assert terminal.sees("You are inside job 55 already")
    terminal.press("enter")
    assert terminal.sees("Slurm refused it: salloc: error: no budget left") and terminal.sees("RAM 33G")
    fake("salloc", "echo 'salloc: Granted job allocation 1' >&2; exit 7")
    terminal.press("enter", "enter")
    assert (terminal.ends(), terminal.restored) == (7, True)


def test_with_stdout_captured_launch_prints():
    terminal = Terminal(["bash", "-c", f'echo "got: $({" ".join(GPUTUI)})"'], size=(132, 40))
    assert terminal.sees("DEMO") and terminal.sees("Arrows choose")  # the side pane, so the size was seen
    terminal.press("enter")
    assert terminal.ends() == 0
    assert b"got: salloc --partition=" in terminal.raw


def test_the_editor(fake, monkeypatch):
    fake("ed", 'sed -i s/00:30:00/00:07:00/ "$1"')
    monkeypatch.setenv("EDITOR", "ed")
    monkeypatch.delenv("VISUAL", raising=False)
    terminal = Terminal([*GPUTUI, "--script", "--", "true"])
    assert terminal.sees("sbatch gputui.sbatch")
    terminal.press("f7")
    assert terminal.sees("Time 7m")
    terminal.child.close(force=True)


@pytest.mark.parametrize(
    "variables",
    [{"NO_COLOR": "1"}, {"TERM": "xterm"}, {"TERM": "screen"}, {"LC_ALL": "C"}, {"LC_ALL": "", "LANG": "C"}],
)
def test_plain_terminals_and_resizing(variables):
    terminal = Terminal(GPUTUI, os.environ | variables)
    assert terminal.sees("STARTS NOW")
    for rows, columns in ((5, 20), (14, 50), (40, 140)):
        terminal.screen.resize(rows, columns)
        terminal.child.setwinsize(rows, columns)
        for _ in range(3):  # until it has been drawn at this size
            terminal.read(0.3)
    assert terminal.sees("Arrows choose")
    terminal.press("^o")
    assert (terminal.ends(), terminal.restored) == (0, True)
    assert terminal.raw.isascii() == ("LC_ALL" in variables)
    assert b"38;2;" not in terminal.raw and b"38;5;" not in terminal.raw


def test_a_dumb_terminal():
    terminal = Terminal(GPUTUI, os.environ | {"TERM": "dumb"})
    assert (terminal.ends(), b"gputui build" in terminal.raw, b"\x1b" in terminal.raw) == (2, True, False)


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*GPUTUI, "gpus", "--demo"], stdout=writer, stderr=subprocess.PIPE)
    assert (ran.returncode, ran.stderr) == (141, b"")


def test_escape_codes_in_a_script_do_not_reach_the_terminal(gputui, script):
    assert "\x1b" not in gputui("check", "--demo", script("-J a \x1b[2Jb")).out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "--demo", "-w", "n[1-999999]x[1-999999]"], "more than 200,000 nodes"),
        (["check", "--demo", "-C", "(" * 9000 + "a" + ")" * 9000], "nests more than 8 deep"),
        (["check", "--demo", "-C", "|".join("a" * 20000)], "longer than"),
        (["check", "--demo", "/dev/zero"], "over 4 MiB"),
        (["gpus", "--from", "/dev/zero"], "over 128 MiB"),
        (["check", "--demo", "-p", "gpu", "-G999999999", "-n999999999"], "refuses"),
    ],
)
def test_beyond_the_limits_comes_a_quick_refusal(words, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    ran = subprocess.run([*GPUTUI, *words], capture_output=True, text=True, preexec_fn=cap)
    assert ran.returncode in (1, 2) and message in ran.stdout + ran.stderr
