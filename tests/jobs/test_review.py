from pathlib import Path

import pytest

from gputui.host.gpu_logs import moments_in
from tests.support import GPUTUI, Terminal


def test_the_monitors_log():
    lines = ["0, 90, 4000, 8192", "3, 5, 1, 2", "nvidia-smi: oops", "0, [N/A], 5000, 8192", "3, 0, 1, 2", "0, 1, 1, 1"]
    moments = moments_in(lines, 110)
    read = [(moment.at, [(gpu.index, gpu.load, gpu.memory_used) for gpu in moment.gpus]) for moment in moments]
    assert read == [(90, [("0", 0.9, 4000), ("1", 0.05, 1)]), (100, [("0", None, 5000), ("1", 0, 1)])]


def test_the_monitors_log_of_a_real_card():
    lines = (Path(__file__).parent / "h200/monitor.csv").read_text().splitlines()
    samples = [moment.gpus[0] for moment in moments_in(lines, 0)]
    assert [sample.load for sample in samples] == [0, 0.98, 0.97, 0.98]
    assert (samples[-1].memory_used, samples[-1].memory_total) == (21455, 143771)


def test_a_wrong_id_and_no_accounting(gputui, fake):
    assert gputui("review", "12;rm")[::2] == (2, "gputui: '12;rm' is not a job id, such as 1234 or 1234_5\n")
    fake("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    status, _, err = gputui("review")
    assert (status, "accounting storage is disabled" in err) == (3, True)


def test_a_log_is_not_taken_for_an_id(gputui):
    Path("a.log").touch()
    assert gputui("review", "a.log")[::2] == (2, "gputui: for a log, use `gputui review --log a.log`\n")
    assert "not both" in gputui("review", "--log", "a.log", 7).err


@pytest.mark.parametrize(
    ("text", "status", "cause", "told"),
    [
        ("done\n", 0, None, "The log shows no error"),
        ("a\nRuntimeError: CUDA out of memory.\n", 1, "gpu-out-of-memory", "Out of GPU memory.\n  a.log, line 2: "),
    ],
)
def test_a_log_alone_needs_no_slurm(gputui, text, status, cause, told):
    Path("a.log").write_text(text)
    ran, answer = gputui("review", "--log", "a.log"), gputui("review", "--json", "--log", "a.log").json
    assert (ran.status, answer["cause"], answer["log"]) == (status, cause, str(Path("a.log").absolute()))
    assert ran.out.startswith(told)


def test_b_opens_the_retry_in_the_builder_and_submits_nothing(replay):
    terminal = Terminal([*GPUTUI, "review", replay.shows("hungry failed", folder="A")], size=(200, 50))
    assert terminal.sees("b opens this in the builder")
    terminal.press("b")
    assert terminal.sees("STARTS NOW") and terminal.sees("--mem=4G") and terminal.sees(f"--chdir={Path.cwd()}/A")
    terminal.press("^c")
    assert (terminal.ends(), replay.ran()) == (130, [])
