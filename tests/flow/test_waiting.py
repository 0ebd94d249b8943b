"""What a live cluster is asked about a job that waits, and what that makes of the fixes."""

import pytest

from gputui.flow.follow import view_of
from gputui.flow.load import load
from gputui.flow.waiting import WaitExplainer, my_jobs
from gputui.jobs.rows import queue_rows
from gputui.model.errors import SlurmError
from gputui.model.job import JobId
from gputui.slurm.cluster_source import ClusterSource
from tests.flow.far_cluster import SCRIPT, WAITING, job
from tests.slurm.listings import jobs_txt, rows_in
from tests.support import BUSY, RECORDED, altered

QUEUE, CHAINS = RECORDED / "queue", RECORDED / "chains"
TOO_MANY_GPUS, TIED_TO_A_NODE = "11", "26"
ONE_GPU = "scontrol -M far update JobId=11 Gres=gpu:1"
NEEDS_ARRAY = ("afterok:7(unfulfilled)?afterany:1(unfulfilled)", "afterok:36_*(unfulfilled)")  # of job 14
FAILED_TASK = job("36_10", "FAILED", "999")


def waits(far, job_id, **more):
    row = job(job_id, "PENDING") | WAITING | more
    far.has(row, queued=[row])


def explained(explainer, job_id, about=None):
    return explainer.explain(
        explainer.reading.cluster.job(JobId(job_id)), JobId(about or job_id), forecasts_fixes=False
    )


def commands(reading, job_id, about=None):
    return [fix.command for fix in explained(WaitExplainer(reading), job_id, about).fixes if fix.command]


def test_a_batch_job_whose_script_asks_with_gres_gets_fewer_gpus_in_the_queue(far):
    waits(far, TOO_MANY_GPUS)
    far.keeps_script()
    assert commands(far.reading(QUEUE), TOO_MANY_GPUS) == [ONE_GPU]
    assert far.commands_sent_there() == {"squeue", "sacct", "scontrol"}
    assert far.asked_about("squeue") == far.asked_about("sacct") == ["11"]
    assert far.calls("scontrol") == ["scontrol -M far write batch_script 11 -"]


@pytest.mark.parametrize(
    ("record", "script"),
    [
        ({"SubmitLine": "sbatch --gpus-per-node=2 job.sh"}, SCRIPT),
        ({}, "#!/bin/sh\n#SBATCH --gpus-per-node=2\n"),
        ({"SubmitLine": ""}, SCRIPT),
        ({}, ""),
        ({"BatchFlag": "0"}, SCRIPT),
    ],
    ids=["line", "script", "no line", "no script", "interactive"],
)
def test_no_gpus_are_changed_where_srun_may_go_on_asking_for_the_old_ones(far, record, script):
    waits(far, TOO_MANY_GPUS, **record)
    far.keeps_script(script)
    assert commands(far.reading(QUEUE), TOO_MANY_GPUS) == []
    assert bool(far.calls("scontrol")) == (record not in ({"SubmitLine": ""}, {"BatchFlag": "0"}))


@pytest.mark.parametrize(
    ("variable", "expected"), [("SBATCH_GPUS_PER_NODE", []), ("SLURM_GPUS_PER_NODE", []), ("GPUS_PER_NODE", [ONE_GPU])]
)
def test_only_slurms_own_variables_may_have_asked_for_the_gpus(far, monkeypatch, variable, expected):
    waits(far, TOO_MANY_GPUS)
    far.keeps_script()
    reading = far.reading(QUEUE)
    monkeypatch.setenv(variable, "2")
    assert commands(reading, TOO_MANY_GPUS) == expected


def test_a_task_is_asked_about_by_its_array_and_changed_alone(far, tmp_path):
    row = job("11_[1-3]", "PENDING", "11") | WAITING
    far.has(row, queued=[row])
    far.keeps_script()
    reading = far.reading(altered(tmp_path, QUEUE, jobs=("\n11\x1flabuser", "\n11_[1-3]\x1flabuser")))
    assert commands(reading, "11_[1-3]", "11_2") == ["scontrol -M far update JobId=11_2 Gres=gpu:1"]
    assert far.asked_about("squeue") == ["11"] and far.calls("scontrol")[0].endswith("batch_script 11 -")


@pytest.mark.parametrize(("flags", "is_offered"), [("1", True), ("0", False), ("10", False), ("", False)])
def test_only_a_job_that_is_known_to_be_batch_is_freed_of_its_node(far, flags, is_offered):
    far.has(queued=[job(f"26+{at}", "PENDING", f"9{at}", BatchFlag=flag) | WAITING for at, flag in enumerate(flags)])
    offered = commands(far.reading(QUEUE), TIED_TO_A_NODE)
    assert ("scontrol -M far update JobId=26 ReqNodeList=" in offered) == is_offered


def test_a_silent_controller_costs_only_the_command(far):
    far.answers("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    fixes = explained(WaitExplainer(far.reading(QUEUE)), TOO_MANY_GPUS).fixes
    assert [(fix.request.get("gres"), fix.command) for fix in fixes] == [("gpu:1", "")]


def test_slurm_is_asked_about_a_job_once_and_only_if_a_fix_depends_on_it(far):
    waits(far, TOO_MANY_GPUS)
    far.keeps_script()
    explainer = WaitExplainer(far.reading(QUEUE))
    for job_id in ("17_[1-2]", TOO_MANY_GPUS, "15", TOO_MANY_GPUS):
        explained(explainer, job_id)
    assert far.asked_about("squeue") == ["11"] and len(far.calls("scontrol")) == 1


def test_a_cluster_without_accounting_is_not_asked_for_it(far, tmp_path):
    waits(far, TIED_TO_A_NODE)
    commands(far.reading(altered(tmp_path, QUEUE, config=("storage/slurmdbd", "storage/none"))), TIED_TO_A_NODE)
    assert (far.asked_about("squeue"), far.asked_about("sacct")) == (["26"], [])


def test_a_long_list_asks_about_its_first_ten_jobs(far, tmp_path):
    folder = altered(tmp_path, QUEUE)
    (line,) = (line for line in (folder / "jobs.txt").read_text().split("\n") if line.startswith("11\x1f"))
    ids = [str(number) for number in range(100, 112)]
    with (folder / "jobs.txt").open("a") as queue:
        queue.writelines(f"{job_id}{line[2:]}\n" for job_id in ids)
    explainer = WaitExplainer(far.reading(folder))
    for job_id in ids:
        explained(explainer, job_id)
    assert far.asked_about("squeue") == ids[:10]


def test_a_saved_cluster_is_explained_without_a_question(far, tmp_path):
    far.has(FAILED_TASK)
    assert "scontrol update JobId=26 ReqNodeList=" in commands(load(ClusterSource(str(QUEUE))), TIED_TO_A_NODE)
    chains = load(ClusterSource(str(altered(tmp_path, CHAINS, jobs=NEEDS_ARRAY))))
    assert explained(WaitExplainer(chains), "14").verdict.outcome == "waits" and far.calls() == []


@pytest.mark.parametrize("state", ["TIMEOUT", "OUT_OF_MEMORY"])
def test_a_job_behind_an_array_with_a_dead_task_is_sent_to_its_review_on_that_cluster(far, tmp_path, state):
    far.has(FAILED_TASK | {"State": state})
    reading = far.reading(altered(tmp_path, CHAINS, jobs=NEEDS_ARRAY))
    assert commands(reading, "14") == ["gputui review 36 -M far", "scontrol -M far update JobId=14 Dependency="]
    assert far.asked_about("sacct") == ["36"] and far.commands_sent_there() == {"squeue", "sacct"}


def test_a_job_that_depends_on_nothing_has_no_array_looked_into(far, tmp_path):
    explainer = WaitExplainer(far.reading(altered(tmp_path, CHAINS, jobs=NEEDS_ARRAY)))
    assert explained(explainer, "2").is_held and far.asked_about("squeue") == []


def test_the_wait_does_not_count_on_an_array_that_has_failed_already(far, tmp_path):
    either = (NEEDS_ARRAY[0], "afterok:36_*(unfulfilled)?after:1+600(unfulfilled)")
    folder = altered(tmp_path, CHAINS, jobs=either)
    hopeful = explained(WaitExplainer(far.reading(folder)), "14").wait
    far.has(FAILED_TASK)
    assert hopeful.likely < 6 * 3600
    assert explained(WaitExplainer(far.reading(folder)), "14").wait.likely == pytest.approx(600 * 60, abs=120)


def test_the_users_jobs_come_in_the_order_of_their_numbers():
    ids = [job.id.number for job in my_jobs(load(ClusterSource(str(QUEUE))))]
    assert ids == ["7", *map(str, range(10, 28))]


def test_a_queue_that_could_not_be_read_is_an_error_in_slurms_words(slurm):
    slurm("case $0 in *squeue) echo Socket timed out >&2; exit 1;; *sacctmgr) echo No database >&2; exit 1;; esac")
    with pytest.raises(SlurmError, match="Socket timed out"):
        my_jobs(load(ClusterSource()))


def view(job_id):
    reading = load(ClusterSource(str(QUEUE)))
    return view_of(reading, next(row for row in queue_rows(reading.cluster) if row.id == job_id))


def test_the_jobs_tab_says_why_only_of_a_job_that_waits():
    assert view("13").why_it_waits.outcome == "never"
    assert view("10") == ("10", None, ())


@pytest.mark.parametrize(("line", "moves"), [("", True), ("gputui_sweep_lr=(1 2)\n", False)])
def test_a_sweep_that_has_begun_is_not_moved_to_other_cards(far, tmp_path, line, moves):
    row = {"JobArrayID": "912_[2-9]", "UserName": "labuser", "State": "PENDING", "Partition": "gpu", "QOS": "normal"}
    row |= {"Account": "physics", "tres-per-node": "gres:gpu:t4:1", "TimeLimit": "1:00:00", "Reason": "Resources"}
    queue = altered(tmp_path, BUSY) / "jobs.txt"
    queue.write_text(jobs_txt([*rows_in(queue.read_text()), row]))
    rest = job("912_[2-9]", "PENDING", "912") | WAITING
    far.has(job("912_1", "COMPLETED", "913"), rest, queued=[rest])
    far.keeps_script(SCRIPT + line)
    fixes = explained(WaitExplainer(far.reading(queue.parent)), "912_[2-9]").fixes
    assert any("t4" not in str(fix.request.options) for fix in fixes) == moves
