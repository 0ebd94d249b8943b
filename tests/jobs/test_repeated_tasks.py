"""Which tasks of an array run again, once its script or its inputs have changed."""

import shlex
import time
from pathlib import Path

import pytest

from tests.jobs.test_runs_and_gaps import records, slurm  # noqa: F401

SWEEP = "#!/bin/bash\n#SBATCH -p gpu --mem=8G -t 240 --array=0-2%1\nlr=(a b c)\nrun ${lr[SLURM_ARRAY_TASK_ID]}\n"
LATER = time.strftime("%FT%T", time.localtime(time.time() + 3600))


@pytest.fixture
def again(gputui, records, fake, tmp_path):  # noqa: F811
    def review(states, script=SWEEP, *, line="sbatch job.sh", stored=SWEEP, at="2026-12-25T10:00:00"):
        """`stored` is Slurm's copy of the script."""
        same = {"WorkDir": str(tmp_path), "SubmitLine": line, "Submit": at, "Start": at, "End": at}
        tasks = enumerate(states.split())
        records(*({"JobID": f"7_{n}", "JobIDRaw": f"{7 + n}", "State": s, **same} for n, s in tasks if s != "-"))
        Path("job.sh").write_text(script)
        Path("stored").write_text(stored)
        fake("sacct", "case $1 in --batch-script) echo; cat stored;; *) . ./accounting; esac")
        answer = gputui("review", "--json", 7).json
        words = shlex.split(answer["command"] or answer["likely_command"])
        return next((word for word in words if word.startswith("--array")), ""), " ".join(answer["notes"])

    return review


@pytest.mark.parametrize(
    ("old", "new", "array", "doubts_numbers"),
    [
        ("--mem=8G", "--mem=9G", "--array=1%1", False),
        ("%1", "%3", "--array=1%3", False),
        ("a b c", "b c a", "", True),
        ("0-2", "0-5", "", True),
    ],
)
def test_only_an_edit_that_may_renumber_the_tasks_runs_them_all(again, old, new, array, doubts_numbers):
    option, notes = again("COMPLETED FAILED COMPLETED", SWEEP.replace(old, new))
    assert (option, "other work" in notes, "has changed" in notes) == (array, doubts_numbers, True)


def test_without_the_earlier_script_the_numbers_are_in_doubt(again):
    option, notes = again("COMPLETED FAILED COMPLETED", stored="")
    assert (option, "other work" in notes) == ("--array=1%1", True)


def test_a_retry_of_a_retry_drops_numbers_that_are_stale(again):
    option, notes = again("- FAILED FAILED", SWEEP.replace("a b c", "b c a"), line="sbatch --array=1-2 job.sh")
    assert (option, "other work" in notes) == ("", True)


def test_a_program_that_counts_the_tasks_gets_them_all(again):
    Path("shard.py").write_text('count = os.environ["SLURM_ARRAY_TASK_COUNT"]')
    option, notes = again("COMPLETED FAILED COMPLETED", f"{SWEEP}python shard.py\n", at=LATER)
    assert (option, "the job counts them" in notes) == ("", True)


@pytest.mark.parametrize(("command", "doubt"), [("source env.sh", "env.sh, which"), ("ls cfg/*.yaml", "list in cfg")])
def test_inputs_that_have_changed_are_named(again, command, doubt):
    Path("env.sh").touch()
    Path("cfg").mkdir()
    script = f"{SWEEP}{command}\n"
    assert doubt in again("COMPLETED FAILED COMPLETED", script, stored=script)[1]


def test_a_task_that_left_no_record_is_no_success_and_its_dependency_in_doubt(again, watch):
    option, notes = again("COMPLETED - COMPLETED", line="sbatch -d aftercorr:3 job.sh", at=LATER)
    assert (option, "drops --dependency=aftercorr:3" in notes) == ("--array=1%1", True)
    status, _, err = watch(7)
    assert (status, "2 done, 1 cancelled" in err or "1 cancelled, 2 done" in err) == (1, True)
