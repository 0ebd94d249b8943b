"""A queued job's fix, and a sweep's tasks, on real Slurm."""

import pytest

from gputui.flow.job_fixes import left_after_refusal
from gputui.jobs.rows import queue_rows
from tests.support import cluster_of

pytestmark = pytest.mark.slurm
SLEEP = "--wrap=sleep 300"


def test_a_fix_changes_the_job_unless_that_has_been_changed_meanwhile(lab):
    first, second = (lab.submit("-p", "win", "--gres=gpu:3", "-t", "60", SLEEP) for _ in range(2))
    lab.until(lambda: "None" not in lab.run("squeue", "-ht", "PD", "-o", "%r").out.split())
    terminal = lab.terminal("watch", second)
    terminal.sees("^F Fix")
    terminal.press("^f")
    terminal.sees(f"Change job {second}?")
    lab.run("scontrol", "update", f"JobId={second}", "Gres=gpu:1", "StartTime=now+1hour")
    terminal.press("enter")
    terminal.sees("that fix no longer holds")
    terminal.press("down")
    terminal.sees(f"^F scontrol update JobId={first}")
    terminal.press("^f")
    terminal.sees(f"Change job {first}?")
    assert lab.job(first)["JobState"] == "PENDING"
    terminal.press("enter")
    terminal.sees("Done: scontrol update")
    assert lab.reaches(first, "RUNNING") and lab.job(second)["JobState"] == "PENDING"


def test_what_a_refused_update_has_changed_is_told(lab):
    job = lab.submit("--hold", "-p", "gpu", "--gres=gpu:1", "-t", "1-0", SLEEP)
    lab.gputui("snapshot", "before")
    assert lab.run("scontrol", "update", f"JobId={job}", "TimeLimit=600", "Features=nosuch").status == 1
    lab.gputui("snapshot", "after")
    before, after = (cluster_of(lab.work / name) for name in ("before", "after"))
    (row,) = queue_rows(before)
    assert left_after_refusal(before, after, row) == "A part was changed all the same: it now has --time=10:00:00."


def test_a_sweeps_values_are_those_that_its_tasks_got_however_it_was_submitted(lab):
    words = ("-t", "5", "--sweep", "lr=0.1,a b", "--sweep", "seed=1..2", "--", "echo", "got", "{lr}/{seed}")
    lab.write("sweep.sh", lab.gputui("build", *words).out)
    arrays = {lab.gputui("submit", *words).out.strip(): 4, lab.submit("--array=1,2", "sweep.sh"): 2}
    for script in lab.work.glob("*.s*"):
        script.write_text(script.read_text().replace("0.1", "0.9"))
    for array, count in arrays.items():
        lab.until(lambda: not lab.run("squeue", "-h", "--me").out)
        tasks = lab.gputui("jobs", "--json", array).all
        assert len(tasks) == count
        for task in tasks:
            assert "got {lr}/{seed}\n".format_map(task["values"]) in (lab.work / task["log"]).read_text()
