"""When a --checkpoint script requeues its job. Stand-ins for sleep and scontrol put the timer in the test's hands."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gputui.jobs.logs.diagnose import diagnose
from gputui.jobs.logs.diagnosis import Ending

# A program that has the script signalled as the time limit would, and saves until the timer runs.
NEAR_THE_LIMIT = """
import os, signal, time
def until(name):
    while not os.path.exists(name): time.sleep(0.01)
signal.signal(signal.SIGUSR1, lambda *_: None)
os.kill(os.getppid(), signal.SIGUSR1)
until("timing")
"""
CANCEL = "os.kill(os.getppid(), signal.SIGTERM)"
GOES_ON = f"open('time-is-up', 'w'); until('requeued'); {CANCEL}"


@pytest.mark.parametrize(
    ("then", "requeues"),
    [("", 1), (GOES_ON, 1), (CANCEL, 0), ("open('state', 'w').write('COMPLETING')", 0)],
    ids=["it saves and exits", "it saves and goes on", "it is cancelled while it saves", "scancel ends it first"],
)
def test_a_job_is_requeued_once_and_never_after_its_end(gputui, fake, monkeypatch, tmp_path, then, requeues):
    fake("sleep", ": >timing; until [[ -f time-is-up ]]; do /bin/sleep 0.01; done")
    (tmp_path / "state").write_text("RUNNING")
    fake("scontrol", 'if [[ $1 == show ]]; then echo "JobId=7 JobState=$(<state)"; else echo "$*" >>requeued; fi')
    script = gputui("build", "--demo", "--checkpoint", "--", sys.executable, "-c", NEAR_THE_LIMIT + then).out
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    job = subprocess.Popen(["bash", "-c", script], stdout=subprocess.PIPE)
    job.wait(60)
    (tmp_path / "time-is-up").touch()
    job.communicate(timeout=60)  # until all that the script left behind has ended
    (tmp_path / "requeued").touch()
    assert (tmp_path / "requeued").read_text() == "requeue 7\n" * requeues


# Has the script signalled as the time limit would, and lasts until it has saved or the script has given up.
PROGRAM = """
import multiprocessing, os, signal, sys, time
def worker(kind):
    process = multiprocessing.get_context(kind).Process(target=time.sleep, args=(60,), daemon=True)
    process.start()
    workers.append(process)
def save(status):
    time.sleep(0.2)
    print("saved" if all(process.is_alive() for process in workers) else "a worker died")
    sys.exit(status)
if __name__ == "__main__":
    workers = []
    {}
    os.kill(int(open("script").read()), signal.SIGUSR1)
    while "not requeued" not in open("log").read():
        time.sleep(0.05)
    print("went on")
"""
SAVES = "signal.signal(signal.SIGUSR1, lambda *_: save({}))"
WITH_WORKERS = f"worker('spawn'); worker('fork'); {SAVES.format(0)}; worker('fork')"
PLAIN = "-- python train.py"
WRAPPED = [
    "-- bash -c 'cd . && python train.py; echo x'",
    """-- bash -c 'trap "echo caught" USR1; python train.py'""",
    """-- bash -c 'trap "echo bye" EXIT; env -i "$(command -v python)" train.py | cat'""",
    f"--launcher=torchrun {PLAIN}",
    f"--launcher=per-gpu --nodes=2 {PLAIN}",
]


@pytest.fixture
def run(gputui, fake, monkeypatch):
    fake("scontrol", 'if [[ $1 == show ]]; then echo JobState=RUNNING; else echo "scontrol $*"; fi')
    fake("sleep", "exec /bin/sleep 5 >&- 2>&-")
    fake("srun", 'while [[ $1 == -* ]]; do shift; done; "$@"; exit')
    fake("torchrun", 'while [[ $1 != -- ]]; do shift; done; python "${@:2}"; exit')
    fake("xargs", 'exec /usr/bin/xargs "$@"')
    fake("python", f'exec {sys.executable} -u "$@"')
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURMD_NODENAME", "gpu1")

    def run(words, handling, restarts=0):
        Path("train.py").write_text(PROGRAM.format(handling))
        script = gputui("build", "--demo", "--checkpoint", *shlex.split(words)).out
        monkeypatch.setenv("SLURM_RESTART_COUNT", str(restarts))
        with open("log", "w") as log:
            ran = subprocess.run(["bash", "-c", f"echo $$ >script\n{script}"], stdout=log, stderr=log, timeout=60)
        text = Path("log").read_text()
        return ran.returncode, text.count("scontrol requeue"), text

    return run


@pytest.mark.parametrize("words", [PLAIN, *WRAPPED])
def test_only_the_process_that_saves_is_signalled(run, words):
    _, requeues, log = run(words, WITH_WORKERS, restarts=8)
    assert (requeues, log.splitlines().count("saved")) == (1, 1)
    assert log.startswith("gputui: run 9 of at most 10\n")


@pytest.mark.parametrize("words", [PLAIN, WRAPPED[0], *WRAPPED[2:]])
def test_a_program_without_a_handler_uses_its_time_and_is_not_requeued(run, words):
    status, requeues, log = run(words, "worker('spawn')")
    assert (status, requeues) == (0, 0)
    assert "nothing handles USR1, so the job is not requeued\nwent on\n" in log


@pytest.mark.parametrize(("status", "requeues"), [(99, 1), (1, 0), (2, 0), (137, 0), (138, 0)])
def test_the_status_tells_whether_it_has_saved(run, status, requeues):
    assert run(PLAIN, SAVES.format(status))[:2] == (status, requeues)


def test_the_error_of_a_failed_save_ends_the_log_even_in_the_last_run(run):
    status, requeues, log = run(PLAIN, SAVES.format("os.write(os.open('/dev/full', os.O_WRONLY), b'x')"), restarts=9)
    assert (status, requeues) == (1, 0)
    assert diagnose(enumerate(log.splitlines(), 1), Ending("FAILED", 1, shares_log=True)).cause == "disk-full"


@pytest.mark.parametrize(("restarts", "starts"), [(2, True), (3, False)], ids=["by itself", "by Slurm, once more"])
def test_the_runs_are_bounded_and_the_unfinished_job_fails(run, restarts, starts):
    status, requeues, log = run(f"--runs=3 {PLAIN}", SAVES.format(0), restarts)
    assert (status, requeues, "run 3 of at most 3" in log) == (1, 0, starts)
    assert "has had its last run (--runs 3)" in log


@pytest.mark.parametrize(
    ("words", "cause"), [("--runs=3", "--runs goes with --checkpoint"), ("--checkpoint --runs=0", "--runs: '0' is not")]
)
def test_runs_that_cannot_be_meant(gputui, words, cause):
    ran = gputui("build", "--demo", *words.split(), "--", "x")
    assert (ran.status, ran.out) == (2, "")
    assert cause in ran.err
