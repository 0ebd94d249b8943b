"""An array's tasks, and how far back the list of jobs looks."""

import time
from pathlib import Path

import pytest

from gputui.flow import tasks
from gputui.flow.jobs import job_row, list_jobs
from gputui.model.job import JobId
from gputui.scripts.sweep import pick_values, read_sweeps
from tests.flow.far_cluster import WAITING, ago, job

NO_VRAM, NO_TIMM = "RuntimeError: CUDA out of memory.\n", "ModuleNotFoundError: No module named 'timm'\n"


def script_of(values):
    return "\n".join(("#!/bin/bash", "#SBATCH --array=0-4", *pick_values(read_sweeps([values])), "true", ""))


def task(index, state, **more):
    return job(f"7_{index}", state, str(100 + index), **{"SubmitLine": "sbatch job.sh"} | more)


def listed(far):
    reading = far.reading()
    array = job_row(reading, JobId("7"))
    rows = tasks.task_rows(reading, array, tasks.sweeps_of(reading, array), with_every_log=True)
    return rows, tasks.gaps_in(array, rows)


def test_each_task_has_its_own_values_log_and_cause_and_one_that_left_no_record_was_cancelled(far):
    Path("job.sh").write_text(script_of("lr=a,b,c,d,e"))
    far.keeps_script(script_of("lr=a,b,c,d,e"))
    Path("slurm-7_0.out").write_text(NO_VRAM)
    Path("slurm-7_1.out").write_text(NO_TIMM)
    line = {"SubmitLine": "sbatch --array=0-4 job.sh"}
    waiting = job("7_[2,4]", "PENDING", "7", **WAITING, StdOut="%A_%a.out")
    far.has(task(0, "FAILED", **line), task(1, "FAILED", **line), waiting | line, queued=[waiting])
    rows, gaps = listed(far)
    assert [(row.id, row.state, row.values["lr"], row.diagnosis.cause, row.log and row.log[-5:]) for row in rows] == [
        ("7_0", "FAILED", "a", "gpu-out-of-memory", "0.out"),
        ("7_1", "FAILED", "b", "environment", "1.out"),
        ("7_2", "PENDING", "c", None, "2.out"),
        ("7_3", "CANCELLED", "d", None, None),
        ("7_4", "PENDING", "e", None, "4.out"),
    ]
    assert gaps == ""


@pytest.mark.parametrize(("stored", "values"), [("", None), (script_of("lr=a,b,c,d,e"), {"lr": "d"})])
@pytest.mark.parametrize("today", [script_of("lr=1..5"), None])
def test_values_never_come_from_a_script_that_has_changed_but_do_from_slurms_copy(far, stored, values, today):
    if today:
        Path("job.sh").write_text(today)
    far.keeps_script(stored)
    far.has(task(3, "FAILED", SubmitLine="sbatch --array=3 job.sh"))
    assert [(row.id, row.values) for row in listed(far)[0]] == [("7_3", values)]


def test_only_so_many_deaths_are_read_and_the_list_says_so(far, monkeypatch):
    monkeypatch.setattr(tasks, "MOST_DEATHS_READ", 2)
    for index in range(3):
        Path(f"slurm-7_{index}.out").write_text(NO_VRAM)
    far.has(*(task(index, "FAILED") for index in range(3)))
    rows, gaps = listed(far)
    assert [bool(row.diagnosis.cause) for row in rows] == [True, True, False] and "first 2 failed tasks" in gaps
    assert tasks.in_full(far.reading(), rows[2]).diagnosis.cause == "gpu-out-of-memory"


def test_a_short_look_back_leaves_out_what_the_controller_still_holds(far):
    far.has(queued=[job("7", "FAILED", End=ago(200)), job("8", "FAILED", End=ago(20)), job("9", "PENDING", **WAITING)])
    assert [row.id for row in list_jobs(far.reading(), time.time() - 120).rows] == ["9", "8"]
    assert "--starttime=now-2minutes" in far.calls("sacct")[0]


def test_where_the_site_limits_the_look_back_the_list_goes_as_far_as_it_may_and_says_so(far):
    too_wide = "echo sacct: error: Too wide of a date range in query >&2; exit 1"
    far.answers("sacct", f"[[ $* =~ now-([0-9]+)minutes ]] && ((BASH_REMATCH[1] > 7 * 1440)) || exit 0\n{too_wide}")
    found = list_jobs(far.reading(), time.time() - 21 * 86400)
    assert found.trouble.endswith("this goes back 6 days") and round((time.time() - found.since) / 86400) == 6
