"""An array whose waiting tasks were cancelled. squeue then shows them as one plain job, under the array's number."""

import pytest

from tests.cli.conftest import slurm  # noqa: F401
from tests.slurm import listings

JOB = {"JobName": "job.sh", "Partition": "gpu", "AllocTRES": "cpu=1,mem=2G,node=1,gres/gpu=1", "BatchFlag": "1"}
JOB |= {"SubmitLine": "sbatch job.sh", "Submit": "2037-12-25T10:00:00", "TimeLimit": "30:00"}


def rest(job_id):
    return {"JobID": job_id, "JobIDRaw": "7", "State": "CANCELLED"}


def task(number, state):
    return {"JobID": f"7_{number}", "JobIDRaw": f"{7 + number}", "State": state, "NodeList": "amp01"}


@pytest.fixture
def array(slurm, fake, tmp_path):  # noqa: F811
    def complete(*rows):
        return [JOB | {"WorkDir": str(tmp_path)} | row for row in rows]

    def make(accounted_as, *tasks):
        (tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -p gpu --gres=gpu:1 -t 30 --array=1-9\ntrue\n")
        slurm(f"[[ $* != *--states=all* ]] || {{ {listings.squeue(complete(rest('7'), *tasks))}; exit; }}")
        fake("sacct", listings.sacct(complete(rest(accounted_as), *tasks)))

    return make


@pytest.mark.parametrize(
    ("accounted_as", "tasks", "told"),
    [
        ("7_[3-9]", {"RUNNING": 1, "FAILED": 1, "CANCELLED": 7}, "1 running, 1 failed, 7 cancelled"),
        ("7_[2-9]", {"RUNNING": 1, "FAILED": 1, "CANCELLED": 7}, "1 running, 1 failed, 7 cancelled"),
        ("7", {"RUNNING": 1, "FAILED": 1}, "1 running, 1 failed, the rest cancelled"),
    ],
)
def test_it_runs_while_a_task_does_and_all_that_did_not_go_well_are_repeated(gputui, array, accounted_as, tasks, told):
    array(accounted_as, task(1, "FAILED"), task(2, "RUNNING"))
    row = gputui("jobs", "--json").json
    assert (row["job_id"], row["state"], row["tasks"]) == ("7", "RUNNING", tasks)
    assert told in gputui("jobs").out
    assert gputui("review", "--json", 7).json["command"].endswith("sbatch --array=1,3-9 job.sh")


def test_a_task_that_is_done_is_not_repeated_with_the_cancelled_ones(gputui, array):
    array("7_[1-9]", task(1, "COMPLETED"), task(2, "CANCELLED"))
    assert gputui("review", "--json", 7).json["command"].endswith("sbatch --array=2-9 job.sh")


def test_a_list_of_tasks_that_has_changed_is_a_doubt(gputui, array, tmp_path):
    array("7_[1-9]", task(1, "COMPLETED"))
    with open("job.sh", "a") as script:
        script.write('run $(sed -n "${SLURM_ARRAY_TASK_ID}p" runs.txt)\n')
    (tmp_path / "runs.txt").touch()
    answer = gputui("review", "--json", 7).json
    assert (answer["command"], "runs.txt has changed" in answer["notes"][0]) == (None, True)


def test_tasks_that_slurm_has_not_kept_are_known_from_the_script_or_not_at_all(gputui, array, tmp_path):
    array("7", task(1, "COMPLETED"), task(2, "CANCELLED"))
    assert gputui("review", "--json", 7).json["command"].endswith("sbatch --array=2-9 job.sh")
    (tmp_path / "job.sh").write_text("#!/bin/sh\ntrue\n")  # the tasks came from $SBATCH_ARRAY_INX
    assert gputui("review", "--json", 7).json["command"] is None
    assert "has not kept which of the array's tasks" in " ".join(gputui("review", 7).out.split())
