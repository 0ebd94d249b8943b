"""What is added to Slurm's records of a job, for a list and for a review."""

import os
import time
from pathlib import Path

import pytest

from gputui.flow.jobs import NoSuchJobError, job_row, latest_to_watch, list_jobs
from gputui.flow.load import load
from gputui.flow.review import request_of, review_job
from gputui.host import submitted
from gputui.model.errors import InputError, SlurmError
from gputui.model.job import JobId
from gputui.model.job_record import SubmittedJob
from gputui.slurm.cluster_source import ClusterSource
from tests.flow.far_cluster import SCRIPT, WAITING, ago, job
from tests.replay.stand_ins import notebook_is_ready
from tests.support import IDLE, RECORDED

NO_VRAM, NO_TIMM = "RuntimeError: CUDA out of memory.\n", "ModuleNotFoundError: No module named 'timm'\n"
DOWN = "echo sacct: error: Connection refused >&2; exit 1"


@pytest.fixture(autouse=True)
def own_script(isolated, far):
    """The job's script, of which Slurm has the same copy."""
    Path("job.sh").write_text(SCRIPT)
    far.keeps_script()


def row(far, job_id="7"):
    return job_row(far.reading(), JobId(job_id))


def review(far, job_id="7"):
    return review_job(far.reading(), JobId(job_id))


def test_a_saved_cluster_has_no_single_job_to_ask_for(far):
    with pytest.raises(InputError, match="only its queue"):
        job_row(load(ClusterSource(str(IDLE))), JobId("7"))
    assert far.calls() == []


def test_a_running_job_costs_no_question_to_the_accounting(far):
    far.has(queued=[job("7", "RUNNING")])
    assert row(far).state == "RUNNING" and far.calls("sacct") == []


@pytest.mark.parametrize(("job_id", "end"), [("7", "that you may see"), ("7_2", "while it waits leaves none")])
def test_only_a_task_may_have_gone_without_a_record(far, job_id, end):
    with pytest.raises(NoSuchJobError, match=f"no job {job_id} .*{end}$"):
        row(far, job_id)


def test_a_job_whose_end_is_not_recorded_yet_is_not_called_unknown(far):
    far.has(job("7", "RUNNING"))
    with pytest.raises(SlurmError, match="job 7 has left the queue"):
        row(far)


def test_our_own_record_stands_in_for_a_job_but_not_for_a_task(far, tmp_path):
    far.answers("sacct", DOWN)
    submitted.remember(SubmittedJob("lab", "7", 1000, ("salloc",), str(tmp_path), "mine"))
    found = row(far).focus
    assert (found.name, found.submitted, found.folder, found.is_batch) == ("mine", 1000, str(tmp_path), False)
    with pytest.raises(SlurmError, match="Connection refused"):
        row(far, "7_2")


def test_our_own_records_stand_in_for_the_last_day_only_and_only_without_the_accounting(far):
    for job_id, hours in (("5", 25), ("6", 23)):
        submitted.remember(SubmittedJob("lab", job_id, time.time() - 3600 * hours, ("salloc",), "/"))
    assert list_jobs(far.reading())[:2] == ([], "")
    far.answers("sacct", DOWN)
    rows, trouble, *_ = list_jobs(far.reading())
    assert [row.id for row in rows] == ["6"] and trouble.endswith("Connection refused")


def test_without_the_accounting_only_an_array_older_than_the_controllers_memory_may_lack_tasks(far):
    old, new = {"Submit": ago(900)}, {"Submit": ago(0)}
    tasks = [job("7_1", "RUNNING", "7") | old, job("7_2", "RUNNING", "8") | new, job("9_1", "RUNNING", "9") | new]
    far.has(queued=[*tasks, job("10", "RUNNING") | old])
    far.answers("sacct", DOWN)
    far.answers("scontrol", "echo 'MinJobAge = 300 sec'")
    assert {row.id: row.may_lack_tasks for row in list_jobs(far.reading()).rows} == {"7": True, "9": False, "10": False}


@pytest.mark.parametrize(
    ("ended", "running", "watched"),
    [
        ([job("7", "FAILED")], [job("8", "RUNNING", BatchFlag="0")], "7"),
        ([], [job("7", "RUNNING", BatchFlag="0"), job("8", "RUNNING", BatchFlag="0")], "8"),
        ([job("7", "FAILED"), job("8", "FAILED")], [], "8"),
    ],
)
def test_watch_prefers_a_batch_job_to_a_shell_and_else_takes_the_latest(far, ended, running, watched):
    far.has(*ended, queued=running)
    assert latest_to_watch(far.reading()).id == watched


def test_a_list_looks_for_hidden_errors_in_the_latest_fifty_jobs_and_for_any_failures_cause(far):
    far.has(job("100", "FAILED"), *(job(str(number), "COMPLETED") for number in range(101, 152)))
    for number in (100, 101, 102):
        Path(f"{number}.out").write_text(f"Traceback (most recent call last):\n{NO_VRAM}")
    assert [row.id for row in list_jobs(far.reading()).rows if row.diagnosis.cause] == ["102", "100"]


def test_a_running_array_shows_the_running_tasks_log_and_the_dead_ones_cause(far):
    far.has(job("7_0", "FAILED", "8"), queued=[job("7_1", "RUNNING", "9")])
    Path("8.out").write_text(NO_VRAM)
    Path("9.out").write_text(NO_TIMM)
    found = row(far)
    assert (found.log, found.evidence_log) == (os.path.abspath("9.out"), os.path.abspath("8.out"))
    assert found.diagnosis.cause.value == "gpu-out-of-memory"


def test_a_running_jobs_log_is_not_diagnosed(far):
    far.has(queued=[job("7", "RUNNING")])
    Path("7.out").write_text(NO_VRAM)
    assert not row(far).failed


@pytest.mark.parametrize(
    ("state", "name", "kept"),
    [("RUNNING", "gputui-keep", True), ("PENDING", "gputui-keep", False), ("RUNNING", "x", False)],
)
def test_only_a_kept_job_that_runs_is_marked_so(far, state, name, kept):
    far.has(queued=[job("7", state, JobName=name, BatchFlag="0")])
    assert row(far).kept is kept


def test_a_tasks_notebook_is_reached_through_the_sites_login_host(far, monkeypatch):
    Path("site.toml").write_text('version = 1\nlogin_host = "gate.example.org"')
    monkeypatch.setattr("gputui.host.site_file.SYSTEM_FILE", "site.toml")
    far.has(queued=[job("7_3", "RUNNING", "12")])
    notebook_is_ready("12")
    assert row(far).server.tunnel == "ssh -L 8029:mixed01:8029 ada@gate.example.org"


@pytest.mark.parametrize(
    ("line", "counts"),
    [("sbatch --array=0-3 job.sh", {"COMPLETED": 2, "CANCELLED": 2}), ("sbatch job.sh", {"COMPLETED": 2})],
)
def test_tasks_without_a_record_count_as_cancelled_unless_only_an_edited_script_names_them(far, line, counts):
    Path("job.sh").write_text("#!/bin/sh\n#SBATCH --array=0-9\n")
    far.has(*(job(f"7_{task}", "COMPLETED", str(8 + task), SubmitLine=line) for task in (0, 1)))
    assert row(far).counts == counts and far.calls("scontrol") == []


def test_a_later_task_has_a_longer_wait_than_its_array(far):
    far.has(queued=[job("36_[2-9%2]", "PENDING", "36") | WAITING])
    reading = far.reading(RECORDED / "chains")
    whole, first, last = (job_row(reading, JobId(job_id)).wait.likely for job_id in ("36", "36_2", "36_9"))
    assert whole == first and last > 2 * first


def test_a_job_that_has_started_since_the_cluster_was_read_has_no_wait(far):
    far.has(queued=[job("32", "RUNNING")])
    assert job_row(far.reading(RECORDED / "chains"), JobId("32")).wait is None


@pytest.mark.parametrize(("reason", "stranded_by"), [("Dependency", "5"), ("Priority", "")])
def test_a_job_that_was_freed_since_the_cluster_was_read_is_not_stranded(far, reason, stranded_by):
    far.has(queued=[job("10", "PENDING", Reason=reason) | WAITING])
    assert job_row(far.reading(RECORDED / "chains"), JobId("10")).stranded_by == stranded_by


@pytest.mark.parametrize(("state", "told"), [("PENDING", "; try `gputui why 7`"), ("CANCELLED", "")])
def test_a_job_that_has_not_run_is_sent_to_why_only_while_it_waits(far, state, told):
    far.has(queued=[job("7", state, NodeList="")])
    with pytest.raises(InputError, match=f"^job 7 has not run{told}$"):
        review(far)


def test_an_arrays_review_is_of_its_first_failed_task_and_reads_each_ones_own_log(far):
    never_ran = job("7_1", "FAILED", "9", NodeList="")
    far.has(job("7_0", "COMPLETED", "8"), never_ran, job("7_2", "FAILED", "10"), job("7_3", "FAILED", "11"))
    Path("10.out").write_text(NO_VRAM)
    Path("11.out").write_text(NO_TIMM)
    Path("gpu-10.log").write_text("0,20,1000,16000\n0,60,3000,16000\n")
    found = review(far)
    assert (found.job.id, found.usage.raw_id, found.log) == ("7_2", "10", os.path.abspath("10.out"))
    assert (found.usage.gpu_load, found.usage.gpu_memory) == (pytest.approx(0.4), 3000)
    assert [(task.id, "timm" in diagnosis.evidence.text) for task, diagnosis, *_ in found.failures] == [
        ("7_2", False),
        ("7_3", True),
    ]


def test_a_single_jobs_review_has_its_death_first_and_the_log_with_the_evidence(far):
    far.has(job("7", "FAILED", SubmitLine="sbatch -o %j.out -e %j.err job.sh"))
    Path("7.out").write_text("epoch 1\n")
    Path("7.err").write_text("step 1\n" * 20000 + NO_VRAM)
    found = review(far)
    assert (found.log, found.diagnosis.evidence.number, found.failures) == (os.path.abspath("7.err"), 20001, ())
    assert found.death and found.findings[0] is found.death


@pytest.mark.parametrize(("node", "vram"), [("rtx01", 8 * 1024), ("mixed01", None)])
def test_the_vram_is_known_only_where_the_card_is(far, node, vram):
    far.has(job("7", "COMPLETED", NodeList=node, SubmitLine=""))
    assert review(far).vram == vram


def test_a_retry_makes_the_log_folder_that_was_missing(far, tmp_path):
    far.has(job("7", "FAILED", SubmitLine="sbatch -o logs/%j.out job.sh"))
    assert review(far).retry.log_folder == f"{tmp_path}/logs"
    Path("logs").mkdir()
    assert review(far).retry.log_folder == ""


def test_one_tasks_use_does_not_shrink_the_request_of_its_array(far):
    def next_memory(job_id):
        step = job(f"{job_id}.batch", "COMPLETED", "7.batch", MaxRSS="1G")
        far.has(job(job_id, "COMPLETED", "7", ElapsedRaw="3600"), step)
        return review(far).next_time.source.request.get("mem")

    assert next_memory("7_0") == "8G" != next_memory("7")


@pytest.mark.parametrize(("flag", "doubts"), [("1", 1), ("0", 0)])
def test_a_job_without_its_script_is_loaded_as_the_queue_has_it(far, flag, doubts):
    far.has(queued=[job("12", "PENDING", SubmitLine="", BatchFlag=flag) | WAITING])
    reading = far.reading(RECORDED / "queue")
    loaded = request_of(reading, job_row(reading, JobId("12")))
    assert (loaded.request.get("partition"), loaded.request.get("gres"), len(loaded.doubts)) == ("win", "gpu:3", doubts)


def test_an_ended_job_without_its_script_is_loaded_as_the_accounting_has_it(far):
    far.has(job("7", "COMPLETED", SubmitLine="sbatch gone.sh"))
    loaded = request_of(far.reading(), row(far))
    assert {"partition": "gpu", "mem": "8G", "gres": "gpu:1"}.items() <= loaded.request.options.items()
    assert "there is no script gone.sh" in loaded.doubts[0]
