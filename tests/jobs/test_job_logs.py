"""Which part of a log is a job's, and how much of it is read."""

import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gputui.flow.job_logs import Allowance, death_in_log, death_of, logs_of
from gputui.flow.load import load
from gputui.host import logs, submitted
from gputui.jobs.logs import log_files
from gputui.jobs.logs.diagnosis import NO_ERROR_SHOWN, UNKNOWN_ERROR, Death
from gputui.jobs.logs.troubles import capacity, hardware, slurm, software
from gputui.model.errors import InputError
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord, JobStep, SubmittedJob
from gputui.slurm.cluster_source import ClusterSource
from tests.jobs.test_diagnosis import AS_MODULE, BUG, OOM, STALL, TASK_FAILED, TIME_LIMIT, TRACEBACK, TRAINING
from tests.support import IDLE, altered

CRASH = TRACEBACK + OOM
REQUEUED = TIME_LIMIT.replace("TIME LIMIT", "JOB REQUEUE")
TORCHRUN = TRACEBACK + "errors.ChildFailedError:\nrun.py FAILED\nFailures:\n  traceback : To enable traceback see: a\n"
NO_TIMM = TRACEBACK + "ModuleNotFoundError: No module named 'timm'\n"


@pytest.fixture(scope="module")
def reading():
    return load(ClusterSource(path=str(IDLE)))


def job_with(text, options="--open-mode=append", name="train.log", **changes):
    Path(name).write_text(text)
    Path("run.sh").write_text(f"#!/bin/bash\n#SBATCH {options}\n")
    now = time.time()
    job = JobRecord(JobId("7"), "7", "run.sh", "FAILED", nodes=("n1",), submitted=now, started=now - 9, ended=now)
    job = replace(job, exit_code=1, folder=os.getcwd(), submit_line="sbatch run.sh", log_patterns=(name,))
    return replace(job, **{"log_symbols": (("j", "7"), ("x", "run.sh"), ("N", "n1"))} | changes)


def death(reading, job, **how):
    return death_of(job, logs_of(reading, job), reading, **how)


def trouble_of(reading, job, **how):
    return death(reading, job, **how).diagnosis.trouble


@pytest.mark.parametrize(
    "earlier", [OOM, CRASH, CRASH + TORCHRUN + TASK_FAILED, TRAINING + TIME_LIMIT, CRASH + REQUEUED]
)
@pytest.mark.parametrize(
    ("own", "state", "trouble"),
    [
        (BUG, "FAILED", UNKNOWN_ERROR),
        ("starting\n" + BUG + TORCHRUN + TASK_FAILED, "FAILED", UNKNOWN_ERROR),
        (NO_TIMM + "\nDuring handling of the above exception, another:\n\n" + BUG, "FAILED", software.MISSING_PACKAGE),
        ("slurm_script: line 3: 99 Killed    python a.py\n", "FAILED", capacity.KILLED),
        ("results saved\n", "COMPLETED", None),
        ("results saved\n", "RUNNING", None),
        ("giving up\n", "FAILED", log_files.LOG_APPENDED),
        ("giving up\n" + TASK_FAILED, "FAILED", log_files.LOG_APPENDED),
        (TIME_LIMIT, "TIMEOUT", slurm.TIMED_OUT),
        (CRASH, "COMPLETED", capacity.VRAM_FULL),
        (CRASH + STALL + TORCHRUN + TASK_FAILED, "FAILED", capacity.VRAM_FULL),
    ],
)
def test_an_earlier_runs_error_is_not_blamed(reading, earlier, own, state, trouble):
    assert trouble_of(reading, job_with(earlier + own, state=state)) == trouble


def test_an_earlier_runs_setup_explains_nothing(reading):
    assert trouble_of(reading, job_with("conda: command not found\n" + NO_TIMM + NO_TIMM)) == software.MISSING_PACKAGE
    assert trouble_of(reading, job_with(BUG + "conda: command not found\n" + NO_TIMM)) == software.CONDA_NOT_SET_UP


@pytest.mark.parametrize(("since_start", "trouble"), [(-2, log_files.LOG_APPENDED), (12, log_files.LOG_OVERWRITTEN)])
def test_a_log_that_was_last_written_by_another_run_tells_nothing(reading, since_start, trouble):
    job = job_with(CRASH)
    os.utime("train.log", (job.started + since_start,) * 2)
    assert trouble_of(reading, job) == trouble


@pytest.mark.parametrize(
    ("options", "name", "changes", "trouble"),
    [
        ("-t 5", "train.log", {}, capacity.VRAM_FULL),
        ("--open-mode=append", "train-7.log", {}, capacity.VRAM_FULL),
        ("--open-mode=append", "train-7.log", {"restarts": 1}, UNKNOWN_ERROR),
        ("--open-mode=append", "train-7.log", {"id": JobId("7_2"), "raw_id": "9"}, UNKNOWN_ERROR),
        ("--open-mode=append", "train-7_2.log", {"id": JobId("7_2"), "raw_id": "9"}, capacity.VRAM_FULL),
    ],
)
def test_a_log_of_one_run_is_judged_whole(reading, options, name, changes, trouble):
    assert trouble_of(reading, job_with(CRASH + BUG, options, name, **changes)) == trouble


@pytest.mark.parametrize(
    ("options", "trouble"), [("-t 5", UNKNOWN_ERROR), ("--open-mode=truncate", capacity.VRAM_FULL)]
)
def test_a_site_may_append_to_every_log(tmp_path, options, trouble):
    site = altered(tmp_path, config=("ClusterName", "JobFileAppend = 1\nClusterName"))
    assert trouble_of(load(ClusterSource(str(site))), job_with(CRASH + BUG, options)) == trouble


WORK = "".join(f"step {step} error_rate 0.{step}\n" for step in range(20000))


@pytest.fixture
def sizes_read(monkeypatch):
    sizes, read_excerpt = [], logs.read_excerpt
    monkeypatch.setattr(logs, "read_excerpt", lambda path, size: sizes.append(size) or read_excerpt(path, size))
    return sizes


@pytest.mark.parametrize(
    ("end", "trouble", "looks"),
    [
        (BUG, UNKNOWN_ERROR, 1),
        (CRASH + WORK + BUG, UNKNOWN_ERROR, 1),
        (CRASH + (STALL + BUG) * 1000, capacity.VRAM_FULL, 2),
        (AS_MODULE + OOM + WORK[:100_000].replace("step", "batch"), capacity.VRAM_FULL, 2),
        ("", NO_ERROR_SHOWN, 2),
    ],
    ids=range(5),
)
def test_a_list_reads_what_it_needs_to_agree_with_review(reading, sizes_read, end, trouble, looks):
    job = job_with(WORK + end, name="7.log")
    assert (trouble_of(reading, job), len(sizes_read)) == (trouble, looks)
    assert trouble_of(reading, job, thorough=True) == trouble


def test_the_looks_of_a_list_are_bounded(reading, sizes_read):
    allowance = Allowance()
    for number in range(60):
        job = job_with("", name=f"7-{number}.log")
        os.truncate(job.log_patterns[0], 20 * logs.MIB)
        trouble_of(reading, job, allowance=allowance)
    assert len(sizes_read) > 60 and sum(sizes_read) <= 7 * logs.MIB


def test_a_log_in_a_latin_1_folder_is_found(reading):
    os.mkdir(b"caf\xe9")
    job = job_with(CRASH, name=os.fsdecode(b"caf\xe9/7.log"))
    assert (
        trouble_of(reading, replace(job, folder=os.path.abspath("caf\ufffd"), log_patterns=("7.log",)))
        == capacity.VRAM_FULL
    )


@pytest.mark.parametrize(
    ("pattern", "seconds", "trouble"),
    [
        ("logs/7.log", 0, log_files.NO_LOG_FOLDER),
        ("logs/7.log", 3600, log_files.NO_LOG),
        ("caf?/7.log", 0, log_files.NO_LOG),
    ],
)
def test_a_missing_folder_is_blamed_only_where_it_can_have_ended_the_job(reading, pattern, seconds, trouble):
    job = job_with("")
    assert trouble_of(reading, replace(job, log_patterns=(pattern,), started=job.ended - seconds)) == trouble


def names_of(reading, job):
    return [os.path.relpath(path) for path in logs_of(reading, job)]


def write(name, text, written):
    Path(name).write_text(text)
    os.utime(name, (written, written))


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({"log_patterns": ("%j.out", "%j.err")}, ["7.out", "7.err"]),
        ({"log_patterns": ("%j.out", "./7.out")}, ["7.out"]),
        ({"log_patterns": ("/dev/null", "%j.err")}, ["7.err"]),
        ({"log_patterns": ("NONE", "/dev/stderr")}, []),
        ({"is_batch": False}, []),
        ({"state": "CANCELLED", "started": None}, []),
        ({"state": "PENDING", "started": None}, ["train.log"]),
        ({"state": "UNKNOWN", "started": None}, ["train.log"]),
    ],
)
def test_the_logs_that_slurm_names(reading, changes, names):
    assert names_of(reading, job_with("", **changes)) == names


def test_our_own_record_names_the_logs_that_slurm_has_forgotten(reading):
    job = job_with("", log_patterns=())
    how = {"argv": ("sbatch", "run.sh"), "folder": job.folder, "output": "%j.out", "error": "%j.err"}
    submitted.remember(SubmittedJob(reading.cluster.config.name, "7", job.submitted, **how))
    assert names_of(reading, job) == ["7.out", "7.err"]


@pytest.mark.parametrize(
    ("typed", "directives", "ages", "names"),
    [
        ("-o a.out -e a.err", "-t 5", {}, ["a.out", "a.err"]),
        ("-o a.out", "-e a.err", {"a.out": 0}, ["a.out"]),
        ("", "-o a.out", {}, []),
        ("", "-o a.out -e a.err", {"a.out": 0, "a.err": 4, "slurm-7.out": 0}, ["a.out", "a.err"]),
        ("", "-e a.err", {"a.err": 0, "slurm-7.out": 0}, ["slurm-7.out", "a.err"]),
        ("", "-o a.out", {"a.out": 6, "slurm-7.out": 0}, ["slurm-7.out"]),
    ],
)
def test_a_name_from_the_script_counts_only_if_the_job_wrote_that_file(reading, typed, directives, ages, names):
    job = job_with("", directives, log_patterns=(), submit_line=" ".join(["sbatch", *typed.split(), "run.sh"]))
    for name, age in ages.items():
        write(name, "", job.started - age)
    assert names_of(reading, job) == names


def test_a_typed_name_is_not_certain_if_the_script_is_gone(reading):
    assert names_of(reading, job_with("", log_patterns=(), submit_line="sbatch -o a.out gone.sh")) == []


def test_a_log_is_named_after_the_host_unless_one_has_the_nodes_name(reading, fake):
    fake("scontrol", "echo NodeName=hosted NodeHostName=rack4.example.org")
    job = job_with("", log_patterns=("%N.log",), log_symbols=(("N", "hosted"),))
    assert names_of(reading, job) == ["rack4.log"]
    Path("hosted.log").touch()
    assert names_of(reading, job) == ["hosted.log"]


def test_a_script_on_standard_input_has_no_name_in_its_log(reading):
    job = job_with("", name="(null).log", log_patterns=("%x.log",))
    assert names_of(reading, job) == ["run.sh.log"]
    assert names_of(reading, replace(job, name="sbatch")) == ["(null).log"]


def test_a_job_without_a_log(reading):
    assert trouble_of(reading, job_with(CRASH, nodes=())) is log_files.NEVER_RAN
    assert trouble_of(reading, job_with("", nodes=(), state="CANCELLED")) is slurm.CANCELLED
    assert trouble_of(reading, job_with("", log_patterns=("gone.log",))) is log_files.NO_LOG
    assert death(reading, job_with("", is_batch=False, exit_code=127)) == Death()


def test_the_missing_folder_and_the_overwritten_log_are_named(reading):
    job = job_with(CRASH)
    assert death(reading, replace(job, log_patterns=("a/7.out", "b/7.err"))).log == os.path.abspath("a/7.out")
    write("train.log", CRASH, job.ended + 60)
    assert death(reading, job).log == os.path.abspath("train.log")


@pytest.mark.parametrize(
    ("name", "options", "changes", "after_end", "is_read"),
    [
        ("train.log", "-t 5", {}, 4, True),
        ("train.log", "-t 5", {}, 6, False),
        ("train.log", "-t 5", {}, -12, True),
        ("train.log", "--open-mode=append", {}, 1, True),
        ("train.log", "--open-mode=append", {}, 4, False),
        ("train.log", "-t 5", {"state": "TIMEOUT"}, 290, True),
        ("train.log", "-t 5", {"state": "TIMEOUT"}, 310, False),
        ("train.log", "-t 5", {"state": "RUNNING"}, 999, True),
        ("train-007.log", "-t 5", {}, 999, True),
        ("train-17.log", "-t 5", {}, 999, False),
        ("train-7.log", "-t 5", {"id": JobId("7_2"), "raw_id": "9"}, 999, True),
        ("train-9.log", "-t 5", {"id": JobId("7_2"), "raw_id": "9"}, 999, True),
    ],
)
def test_a_log_written_after_the_end_is_a_later_jobs(reading, name, options, changes, after_end, is_read):
    job = job_with("", options, name, **changes)
    write(name, CRASH, job.ended + after_end)
    assert (trouble_of(reading, job) is capacity.VRAM_FULL) == is_read


def test_a_job_whose_script_is_gone_may_have_appended(reading):
    assert trouble_of(reading, job_with(CRASH + BUG, submit_line="sbatch gone.sh")) is UNKNOWN_ERROR


@pytest.mark.parametrize(
    ("state", "worked_on_for", "trouble"),
    [("COMPLETED", 8, None), ("COMPLETED", 3, capacity.VRAM_FULL), ("FAILED", 8, capacity.VRAM_FULL)],
)
def test_output_that_is_newer_than_the_last_error_shows_a_recovery(reading, state, worked_on_for, trouble):
    job = job_with("", state=state, log_patterns=("7.out", "7.err"))
    write("7.out", TRAINING * 5, job.ended)
    write("7.err", CRASH, job.ended - worked_on_for)
    assert trouble_of(reading, job) is trouble


def test_evidence_has_its_own_file_and_line(reading):
    job = job_with(TRAINING, name="7.out", log_patterns=("7.out", "7.err"))
    write("7.err", "loading\n" + CRASH, job.ended)
    found = death(reading, job)
    assert (os.path.basename(found.log), found.diagnosis.evidence.number) == ("7.err", 5)
    write("7.err", "giving up\n", job.ended)
    found = death(reading, job)
    assert (os.path.basename(found.log), found.diagnosis.last_line.text) == ("7.err", "giving up")


def test_only_a_review_counts_the_lines_of_a_large_log(reading):
    job = job_with(WORK * 3 + CRASH, name="7.log")
    assert death(reading, job).diagnosis.evidence.number == 0
    assert death(reading, job, thorough=True).diagnosis.evidence.number == 60004


@pytest.mark.parametrize(
    ("state", "step", "trouble"),
    [
        ("COMPLETED", JobStep("0", "OUT_OF_MEMORY", "0:125", is_last=True), capacity.RAM_FULL),
        ("COMPLETED", JobStep("0", "FAILED", "1:0", is_last=True), NO_ERROR_SHOWN),
        ("COMPLETED", JobStep("0", "FAILED", "1:0", is_last=False), None),
        ("TIMEOUT", JobStep("0", "FAILED", "1:0", is_last=True), slurm.TIMED_OUT),
    ],
)
def test_a_last_step_that_failed_is_the_jobs_failure(reading, state, step, trouble):
    assert trouble_of(reading, job_with(TRAINING, name="7.log", state=state, failed_step=step)) is trouble


def test_the_exit_code_counts_unless_slurm_has_forgotten_the_job(reading):
    job = job_with(TRAINING, name="7.log", exit_code=127)
    assert trouble_of(reading, job) is software.MISSING_COMMAND
    assert trouble_of(reading, replace(job, exit_code_may_be_cut=True)) is NO_ERROR_SHOWN
    assert trouble_of(reading, replace(job, state="UNKNOWN")) is None


@pytest.mark.parametrize(("nodes", "at_fault"), [(("n1",), "n1"), (("n1", "n2"), "n2"), (("n1", "n3"), None)])
def test_only_a_node_of_the_job_is_blamed(reading, nodes, at_fault):
    job = job_with("GPU has fallen off the bus\n" + TASK_FAILED, name="7.log", nodes=nodes)
    found = death(reading, job).diagnosis
    assert (found.trouble, found.details.node) == (hardware.BAD_GPU, at_fault)


def test_binary_data_is_no_log():
    Path("model.pt").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(InputError, match=r"model\.pt is binary"):
        death_in_log("model.pt")
