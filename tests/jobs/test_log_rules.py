"""Each rule that picks a log's root error, from both of its sides. The lines are model-written reconstructions."""

import pytest

from gputui.jobs.logs.diagnosis import NO_ERROR_SHOWN, UNKNOWN_ERROR, Ending
from gputui.jobs.logs.events import starts_in_routine
from gputui.jobs.logs.troubles import access, capacity, hardware, slurm, software
from tests.jobs.test_access_diagnosis import (
    HANDLING,
    NO_CLONE,
    NO_HUB,
    NO_SUCH_FILE,
    NO_WANDB,
    NO_WGET,
    PIP_RETRIES,
    raised,
)
from tests.jobs.test_diagnosis import (
    AS_COMMAND,
    AS_MODULE,
    BUG,
    CANCELLED,
    NO_CONDA,
    NO_CUINIT,
    OOM,
    OOM_KILL,
    PREEMPTED,
    STALL,
    TASK_FAILED,
    TIME_LIMIT,
    TOO_NEW,
    TRACEBACK,
    TRAINING,
    read,
)

FAILED, COMPLETED, TIMEOUT = Ending("FAILED", 1), Ending("COMPLETED"), Ending("TIMEOUT")
CRASH = TRACEBACK + OOM
PLAIN_OOM = "out of GPU memory\n"
OWN = "ERROR: no such column\n"
INFO = "INFO: hello\n"
WARNS = "a.py:1: UserWarning: old interface\n"
NO_APEX = "No module named 'apex'\n"
NO_TIMM = raised("ModuleNotFoundError: No module named 'timm'")
NO_JQ = "bash: jq: command not found\n"
NO_GPU = raised("RuntimeError: No CUDA GPUs are available")
NO_LIBRARIES = "W0101 a.cc:1] Cannot dlopen some GPU libraries\n"
VAGUE = raised("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")
BUS_ERROR = "Bus error\n"
KILLED = "srun: error: n1: task 0: Killed\n"
NO_FOLDER = "mkdir: cannot create directory '/data/a': Permission denied\n"
LOUD_FAILURE = "ERROR: could not resolve host: github.com\n"


def steps(count, first=0):
    return "".join(f"step {step}\n" for step in range(first, first + count))


def chatter(lines):
    return "hello\n" * lines


def table(*rows):
    return pytest.mark.parametrize(("text", "ending", "trouble"), rows, ids=range(len(rows)))


@table(
    (PLAIN_OOM + steps(1), None, capacity.VRAM_FULL),
    (PLAIN_OOM + steps(2), None, None),
    (CRASH + steps(2), None, capacity.VRAM_FULL),
    (CRASH + steps(3), None, None),
    (CRASH + steps(2) + "done", None, None),
    (CRASH + "step 1\n" * 8, None, capacity.VRAM_FULL),
    (CRASH + chatter(89), None, capacity.VRAM_FULL),
    (CRASH + chatter(90), None, None),
    (CRASH + steps(10), FAILED, capacity.VRAM_FULL),
    (CRASH + steps(11), FAILED, NO_ERROR_SHOWN),
    (OWN + steps(1), None, None),
    (BUG + steps(1), None, UNKNOWN_ERROR),
    ("Segmentation fault\n" + steps(1), None, UNKNOWN_ERROR),
    (OWN, COMPLETED, None),
    (PLAIN_OOM + INFO, COMPLETED, None),
    (PLAIN_OOM + INFO, None, capacity.VRAM_FULL),
    (PLAIN_OOM, COMPLETED, capacity.VRAM_FULL),
    (CRASH + INFO, COMPLETED, capacity.VRAM_FULL),
    (NO_APEX, COMPLETED, software.MISSING_PACKAGE),
    (raised("ImportError: could not import timm: No module named 'timm'"), COMPLETED, software.MISSING_PACKAGE),
    (NO_CONDA + WARNS, None, None),
    (WARNS + NO_CONDA, None, software.CONDA_NOT_SET_UP),
    (NO_JQ + WARNS, None, software.MISSING_COMMAND),
    (NO_CONDA + WARNS + NO_CONDA, None, software.CONDA_NOT_SET_UP),
    (NO_CONDA + WARNS + NO_CONDA.replace("activate", "deactivate"), None, None),
    (NO_CONDA.replace("activate", "deactivate"), None, software.CONDA_NOT_SET_UP),
    (NO_CLONE + chatter(2), None, access.NO_INTERNET),
    (NO_CLONE + chatter(3), None, None),
    (NO_CLONE + chatter(3), FAILED, access.NO_INTERNET),
    (LOUD_FAILURE + chatter(3), None, access.NO_INTERNET),
    (LOUD_FAILURE + chatter(3), COMPLETED, None),
    (LOUD_FAILURE + chatter(3) + "done", None, None),
    (NO_CLONE + chatter(2) + OWN, FAILED, access.NO_INTERNET),
    (NO_CLONE + chatter(3) + OWN, FAILED, UNKNOWN_ERROR),
    (PREEMPTED + steps(1), None, slurm.PREEMPTED),
    (PREEMPTED + steps(2), None, None),
    (TIME_LIMIT + "resuming from last.pt\n" + steps(2), None, None),
    (TIME_LIMIT + NO_APEX, None, slurm.TIMED_OUT),
    (TIME_LIMIT.replace("JOB", "STEP"), COMPLETED, slurm.TIMED_OUT),
    ("Warning: " + TIME_LIMIT + steps(3), None, slurm.TIMED_OUT),
    (TIME_LIMIT.replace("***\n", "*** skipping\n") + steps(3), None, slurm.TIMED_OUT),
)
def test_how_much_must_follow_an_error_to_show_a_recovery(text, ending, trouble):
    assert read(text, ending).trouble is trouble


@table(
    (BUG, TIMEOUT, UNKNOWN_ERROR),
    (PLAIN_OOM, TIMEOUT, capacity.VRAM_FULL),
    (BUS_ERROR, TIMEOUT, capacity.SHARED_MEMORY_FULL),
    (KILLED, TIMEOUT, slurm.TIMED_OUT),
    (KILLED + TIME_LIMIT, None, slurm.TIMED_OUT),
    (NO_APEX, TIMEOUT, slurm.TIMED_OUT),
    (OWN, TIMEOUT, slurm.TIMED_OUT),
    (PLAIN_OOM + "retrying\n", TIMEOUT, slurm.TIMED_OUT),
    (CRASH + steps(1) + TIME_LIMIT, None, slurm.TIMED_OUT),
    (CANCELLED + PLAIN_OOM, None, slurm.CANCELLED),
    (CANCELLED + "slurmstepd: Exceeded step memory limit at some point.", None, slurm.CANCELLED),
    (TOO_NEW + CANCELLED.replace("slurmstepd", "hip error"), None, slurm.CANCELLED),
    ("inference compute library=cuda\n", TIMEOUT, slurm.TIMED_OUT),
    ("inference compute library=cuda\nCPU model buffer\n", TIMEOUT, hardware.RAN_ON_CPU),
    ("inference compute library=cuda\nCPU model buffer\n" + BUG, FAILED, UNKNOWN_ERROR),
    (CRASH, Ending("FAILED", 127), capacity.VRAM_FULL),
    (PLAIN_OOM, Ending("FAILED", 127), capacity.VRAM_FULL),
    (OWN, Ending("FAILED", 127), software.MISSING_COMMAND),
    ("sh: venv/bin/activate: No such file or directory", Ending("FAILED", 127), software.NO_SUCH_ENVIRONMENT),
)
def test_the_log_against_slurms_state_and_exit_code(text, ending, trouble):
    assert read(text, ending).trouble is trouble


@table(
    ("/dev/shm is too small", None, capacity.SHARED_MEMORY_FULL),
    ("/dev/shm is too small", FAILED, capacity.SHARED_MEMORY_FULL),
    ("/dev/shm is too small", COMPLETED, None),
    ("/dev/shm is too small, skipping", FAILED, NO_ERROR_SHOWN),
    ("done, though /dev/shm is too small", FAILED, NO_ERROR_SHOWN),
    ("stopped with status 401", FAILED, access.NOT_LOGGED_IN),
    ("an exception to the rule\nand more", None, None),
)
def test_a_last_line_that_is_called_no_error(text, ending, trouble):
    assert read(text, ending).trouble is trouble


@table(
    (raised(NO_HUB) + steps(1) + BUG, None, UNKNOWN_ERROR),
    (raised(NO_HUB) + INFO + BUG, None, UNKNOWN_ERROR),
    (raised(NO_HUB) + INFO + HANDLING + BUG, None, access.HUB_UNREACHABLE),
    (CRASH + INFO + BUG, None, capacity.VRAM_FULL),
    (PLAIN_OOM + steps(1) + BUG, None, UNKNOWN_ERROR),
    (PLAIN_OOM + INFO + VAGUE, None, capacity.VRAM_FULL),
    (PLAIN_OOM + INFO + raised("SyntaxError: invalid syntax"), None, UNKNOWN_ERROR),
    (raised(NO_WANDB) + BUG, None, access.WANDB_UNREACHABLE),
    (TASK_FAILED + KILLED, FAILED, UNKNOWN_ERROR),
    (TASK_FAILED + BUS_ERROR, FAILED, capacity.SHARED_MEMORY_FULL),
    (VAGUE + "CUBLAS_STATUS_ALLOC_FAILED\n", None, capacity.VRAM_FULL),
    (BUG + "CUBLAS_STATUS_ALLOC_FAILED\n", None, UNKNOWN_ERROR),
    (STALL + OWN + TASK_FAILED, None, software.RANK_STALLED),
    (TOO_NEW + steps(3) + VAGUE, None, hardware.NOT_BUILT_FOR_CARD),
    (TOO_NEW + "ignoring it\n" + VAGUE, None, UNKNOWN_ERROR),
    (TOO_NEW + raised("RuntimeError: CUDA error: out of memory"), None, capacity.VRAM_FULL),
    ("WARNING: " + PLAIN_OOM + TASK_FAILED, None, capacity.VRAM_FULL),
    ("WARNING: " + PLAIN_OOM + "retrying\n" + TASK_FAILED, None, UNKNOWN_ERROR),
    (NO_CUINIT + raised("RuntimeError: not enough GPU memory"), None, capacity.VRAM_FULL),
)
def test_which_of_two_errors_is_blamed(text, ending, trouble):
    assert read(text, ending).trouble is trouble


@table(
    (NO_LIBRARIES + NO_GPU, None, software.MISSING_GPU_LIBRARIES),
    (NO_CUINIT + NO_LIBRARIES + NO_GPU, None, hardware.NO_GPU),
    (PIP_RETRIES + "ERROR: No matching distribution found for a\n", None, access.PACKAGE_INDEX_UNREACHABLE),
    ("HTTP 000 CONNECTION FAILED\n" + raised("ImportError: undefined symbol: a"), None, software.VERSION_CLASH),
    (NO_WGET + NO_SUCH_FILE, None, access.NO_INTERNET),
    (NO_WGET + steps(1) + NO_SUCH_FILE, None, UNKNOWN_ERROR),
    (NO_WGET + "skipping it\n" + NO_SUCH_FILE, None, UNKNOWN_ERROR),
    (NO_SUCH_FILE + "\n" + NO_WGET, None, UNKNOWN_ERROR),
    (NO_FOLDER + raised("FileNotFoundError: No such file: '/data/a/b'"), None, access.PERMISSION_DENIED),
    (NO_FOLDER + raised("FileNotFoundError: No such file: '/home/b'"), None, UNKNOWN_ERROR),
    ("database is locked\n" + NO_SUCH_FILE, None, UNKNOWN_ERROR),
    ("Error in file(a) : cannot open it\nWarning: '/a': Permission denied\n", None, access.PERMISSION_DENIED),
    ("RuntimeError: cannot go on\nWarning: '/a': Permission denied\n", None, UNKNOWN_ERROR),
    ("RuntimeError: cannot go on\n  '/a': Permission denied\n", None, access.PERMISSION_DENIED),
    (BUG + "  '/a': Permission denied\n", None, UNKNOWN_ERROR),
    ("Error in fit(a) : no luck\n/dev/shm is too small\n", None, capacity.SHARED_MEMORY_FULL),
    ("RuntimeError: no luck\nCaused by /dev/shm being too small\n", None, capacity.SHARED_MEMORY_FULL),
    ("RuntimeError: no luck\n/dev/shm is too small\n", None, UNKNOWN_ERROR),
    (raised("TimeoutError: timed out", "RuntimeError: no hub"), None, access.NO_INTERNET),
    (raised("TimeoutError: timed out") + raised("RuntimeError: no hub"), None, UNKNOWN_ERROR),
)
def test_what_lies_behind_an_error(text, ending, trouble):
    assert read(text, ending).trouble is trouble


@table(
    ("Exception ignored in: <function a>\n" + CRASH, COMPLETED, None),
    ("Exception ignored in: <function a>\nhello\n" + CRASH, COMPLETED, None),
    ("Exception ignored in: <function a>\n" + PLAIN_OOM, COMPLETED, None),
    (OWN + "Exception ignored in: <function a>\n" + steps(1) + CRASH, COMPLETED, capacity.VRAM_FULL),
    (raised("RuntimeError: out of GPU memory, skipping"), COMPLETED, capacity.VRAM_FULL),
    ("RuntimeError: out of GPU memory, skipping", COMPLETED, capacity.VRAM_FULL),
    (OOM + "retrying\n", None, None),
    (OOM + "ignoring it\n", None, capacity.VRAM_FULL),
    (TRACEBACK + "filelock.Timeout\n" + steps(1), None, UNKNOWN_ERROR),
    (NO_CONDA + WARNS + "models.ResNet\n", None, None),
    ("ImportError: libtpu.so: cannot open shared object file", None, software.MISSING_LIBRARY),
    ("RuntimeError: not a git repository", None, UNKNOWN_ERROR),
    ("hello: oom_score\n" + TRAINING, None, None),
    ("Fatal error:\n" + chatter(4) + "out of\nGPU memory", None, UNKNOWN_ERROR),
    ("Fatal error:\n" + chatter(3) + "out of\nGPU memory", None, capacity.VRAM_FULL),
    (AS_MODULE + OOM + "step 1\n" * 20000 + steps(3, first=2), None, None),
    (AS_MODULE + OOM + steps(5) + steps(1), None, None),
    (AS_MODULE + OOM + "resuming from last.pt\n" + steps(20), None, None),
    (TRACEBACK + AS_COMMAND.partition("\n")[2] + OOM + TRAINING, None, None),
    (CRASH + chatter(20000), None, None),
)
def test_how_a_report_and_what_follows_it_are_read(text, ending, trouble):
    assert read(text, ending).trouble is trouble


@pytest.mark.parametrize(
    ("text", "state", "trouble"),
    [
        (CRASH + BUG, "FAILED", UNKNOWN_ERROR),
        (CRASH + HANDLING + BUG, "FAILED", capacity.VRAM_FULL),
        (CRASH + "hello\n", "FAILED", NO_ERROR_SHOWN),
        (CRASH + "WARNING: error: hello\n", "FAILED", NO_ERROR_SHOWN),
        (CRASH + "hello\nSet HYDRA_FULL_ERROR=1 for more\n", "FAILED", capacity.VRAM_FULL),
        (CRASH + TASK_FAILED + KILLED, "FAILED", capacity.VRAM_FULL),
        (CRASH + TASK_FAILED + "slurm_script: line 3: 99 Killed  python\n", "FAILED", capacity.KILLED),
        (CRASH + "ncclSystemError: system call failed\n", "FAILED", capacity.VRAM_FULL),
        (CRASH + BUS_ERROR, "FAILED", capacity.SHARED_MEMORY_FULL),
        (TIME_LIMIT, "FAILED", NO_ERROR_SHOWN),
        (CRASH, "TIMEOUT", slurm.TIMED_OUT),
        ("inference compute library=cuda\nCPU model buffer\n", "TIMEOUT", slurm.TIMED_OUT),
        (NO_CONDA + NO_JQ + NO_TIMM, "FAILED", software.CONDA_NOT_SET_UP),
        (NO_CONDA + OOM_KILL + NO_TIMM, "FAILED", software.MISSING_PACKAGE),
    ],
    ids=range(14),
)
def test_only_the_last_run_of_a_shared_log_counts(text, state, trouble):
    assert read(text, Ending(state, 1, shares_log=True)).trouble is trouble


@pytest.mark.parametrize(
    ("text", "is_routine"),
    [
        (steps(13), True),
        (steps(12), False),
        (chatter(400), True),
        ("step 1\n" * 20, False),
        (steps(20).replace("\n", " failed with an error\n"), False),
        (steps(20).replace("\n", " traceback\n"), False),
        (steps(20).replace("step", "wandb: step"), False),
    ],
    ids=range(7),
)
def test_whether_a_part_of_a_log_starts_with_the_program_at_work(text, is_routine):
    assert starts_in_routine(text.splitlines()) == is_routine
