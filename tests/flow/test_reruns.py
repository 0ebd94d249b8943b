"""A retry goes by what each job or task died of."""

import os
import time
from pathlib import Path

import pytest

from gputui.cli.review import _as_json
from gputui.flow.review import review_job
from gputui.model.job import JobId
from tests.flow.far_cluster import SCRIPT, ago, job
from tests.support import IDLE, altered

ARRAY = '#!/bin/bash\n#SBATCH -p gpu --gres=gpu:1 --mem=8G -t 240 --array=0-5\npython train.py "$SLURM_ARRAY_TASK_ID"\n'
NO_VRAM, BAD_VALUE = "RuntimeError: CUDA out of memory.\n", "Traceback (most recent call last):\nValueError: bad lr\n"
SPENT = (
    "slurmstepd-amp01: error: *** JOB 7 ON amp01 CANCELLED AT 2027-01-04T18:40:00 DUE TO TIME LIMIT ***\n"
    "slurmstepd-amp01: error: *** REASON: Job is at or exceeds association (acc=physics/user=(null)/part=(null)) "
    "group max TRES(gres/gpu) minutes of 3 with 3 ***\n"
)


def reviewed(far, script, *jobs, snapshot=IDLE):
    Path("job.sh").write_text(script)
    far.keeps_script(script)
    far.has(*jobs)
    return review_job(far.reading(snapshot), JobId("7"))


def task(number, state, node, log=""):
    Path(f"1{number}.out").write_text(log)
    return job(f"7_{number}", state, f"1{number}", NodeList=node)


def changes(review):
    return [dict(rerun.retry.changes) for rerun in review.reruns]


def test_each_cause_gets_its_own_retry_and_each_task_is_judged_on_its_own_card(far):
    tasks = [task(0, "FAILED", "amp02", BAD_VALUE), task(1, "FAILED", "rtx01", BAD_VALUE)]
    tasks += [task(2, "COMPLETED", "amp01"), task(3, "OUT_OF_MEMORY", "amp01"), task(4, "CANCELLED", "amp01")]
    review = reviewed(far, ARRAY, *tasks, task(5, "FAILED", "rtx01", NO_VRAM))
    ram, rest, vram = changes(review)
    assert (ram, rest) == ({"mem": "16G", "array": "3"}, {"array": "0-1,4"})
    assert vram == {"partition": "win", "constraint": "2080ti", "array": "5"}  # 11 GB, after 8
    answer = _as_json(review)
    assert answer["cause"] == "out-of-memory" and answer["command"].count("sbatch") == 3
    assert [(retry["failed_tasks"], retry["cause"]) for retry in answer["retries"]] == [
        ([3], "out-of-memory"),
        ([0, 1], None),
        ([5], "gpu-out-of-memory"),
    ]
    assert not any("no larger card" in note for note in answer["notes"])


def test_a_task_that_no_card_can_hold_does_not_keep_another_from_a_larger_one(far):
    rest = [task(number, "COMPLETED", "amp01") for number in range(2, 6)]
    review = reviewed(far, ARRAY, task(0, "FAILED", "amp02", NO_VRAM), task(1, "FAILED", "rtx01", NO_VRAM), *rest)
    stuck, moved = review.reruns
    assert (stuck.retry.changes, "no larger card" in stuck.notes[0]) == ({"array": "0"}, True)
    assert moved.retry.changes == {"partition": "win", "constraint": "2080ti", "array": "1"}


def test_tasks_that_need_the_same_run_together(far):
    rest = [task(number, "COMPLETED", "amp01") for number in range(2, 6)]
    missing = task(1, "FAILED", "rtx01", "ModuleNotFoundError: No module named 'timm'\n")
    review = reviewed(far, ARRAY, task(0, "FAILED", "amp02", BAD_VALUE), missing, *rest)
    assert changes(review) == [{"array": "0-1"}]
    assert "--gres=gpu:1" in _as_json(review)["options"]  # as its command has it, and not one task's card


def test_an_array_that_counts_its_tasks_runs_whole_with_all_that_they_lacked(far):
    script = ARRAY.replace('ID"', 'ID" "$SLURM_ARRAY_TASK_COUNT"')
    review = reviewed(far, script, task(0, "OUT_OF_MEMORY", "amp02"), task(1, "FAILED", "rtx01", NO_VRAM))
    (only,) = changes(review)
    assert only["mem"] == "16G" and "gres" in only and "array" not in only


def timed_out(far, log, minutes=240, limit=240, snapshot=IDLE):
    Path("7.out").write_text(log)
    os.utime("7.out", (time.time() - 500,) * 2)
    times = {"Start": ago(500 + minutes * 60), "ElapsedRaw": str(minutes * 60), "TimelimitRaw": str(limit)}
    script = f"#!/bin/bash\n#SBATCH -p gpu --gres=gpu:t4:1 --mem=8G -t {limit}\npython train.py\n"
    return reviewed(far, script, job("7", "TIMEOUT", Account="physics", QOS="normal", **times), snapshot=snapshot)


@pytest.mark.parametrize(
    ("log", "asked", "note"),
    [
        ("", "08:00:00", None),
        ("\r 90%|█| 900/1000 [3:58:00<26:26, 15.9s/it]", "05:45:00", "takes about 4 h 27 min"),
        ("\r 20%|█| 200/1000 [3:58:00<15:52:00, 71.4s/it]", "1-01:00:00", "takes about 19 h 52 min"),
        ("\rEpoch 7: 50%|█| 50/100 [10:00<10:00, 12s/it]", "08:00:00", "takes at least 4 h 10 min"),
        ("\r 2%|█| 20/1000 [3:58:00<194:22:00, 714s/it]", "2-00:00:00", "can have only 2 days, so save checkpoints"),
    ],
)
def test_the_time_of_a_retry_goes_by_the_progress_bar(far, log, asked, note):
    (rerun,) = timed_out(far, log).reruns
    assert rerun.retry.changes == {"time": asked}
    assert [note in told for told in rerun.notes] == [True] * bool(note)


def test_slurms_own_line_tells_that_the_allocation_ran_out(far, gputui):
    review = timed_out(far, SPENT, minutes=2)
    assert (review.diagnosis.cause, review.death.code, changes(review)) == ("allocation-spent",) * 2 + ([{}],)
    assert gputui("review", "--json", "--log", "7.out").json["evidence"]["line"] == 2


def test_without_that_line_a_spent_budget_tells_it_and_else_no_cause_is_named(far, tmp_path):
    unexplained = timed_out(far, "", minutes=2)
    assert (unexplained.diagnosis.cause, changes(unexplained)) == (None, [{}])
    assert unexplained.diagnosis.headline == "stopped before its time limit"
    spent = altered(tmp_path, assoc_mgr=("GrpTRESMins=cpu=N(0)", "GrpTRESMins=cpu=60(61)"))
    assert timed_out(far, "", minutes=2, snapshot=spent).diagnosis.cause == "allocation-spent"
    assert timed_out(far, "", snapshot=spent).diagnosis.cause == "time-limit"


def test_a_starved_gpu_gets_four_cpus_and_keeps_its_ram(far):
    Path("gpu-7.log").write_text("0, 25, 9000, 16000\n" * 6)
    batch = job("7.batch", "COMPLETED", TotalCPU="00:59", MaxRSS="1G", NTasks="1")
    review = reviewed(far, SCRIPT, job("7", "COMPLETED"), batch)
    assert "starved-gpu" in [finding.code for finding in review.findings]
    assert changes(review) == [{"cpus-per-task": "4"}]


def test_the_next_request_keeps_the_nodes_that_its_command_names(far):
    answer = _as_json(reviewed(far, SCRIPT.replace("-t 240", "-t 240 -w mixed01"), job("7", "OUT_OF_MEMORY")))
    assert "--nodelist=mixed01" in answer["options"]
