"""A retry and Load give a job its own folder, script, variables and nodes again, or say why they cannot."""

import os
import shlex
import time
from pathlib import Path

import pytest

from gputui.flow.jobs import job_row
from gputui.flow.load import load
from gputui.flow.review import request_of
from gputui.host import submitted
from gputui.jobs.submission import hash_of
from gputui.model.job import JobId
from gputui.model.job_record import SubmittedJob
from gputui.slurm.cluster_source import ClusterSource
from tests.jobs.test_runs_and_gaps import records, slurm  # noqa: F401

HEADER = "#!/bin/bash\n#SBATCH -p gpu --mem=8G -t 240\n"
BUG, BAD_GPU = "KeyError: 3", "RuntimeError: CUDA error: uncorrectable ECC error encountered"
SOON = int(time.time()) + 3600  # no call sets a file's ctime, so a job whose script is unchanged lies in the future


def stamp(moment):
    return time.strftime("%FT%T", time.localtime(moment))


def write(name, text="", at=None):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    if at:
        os.utime(name, (at, at))


@pytest.fixture
def failed(records, tmp_path):  # noqa: F811
    """Sets up job 7. With `variables`, gputui has its own record of it."""

    def make(line="job.sh", body="run", *, log=BUG, at=SOON, variables=None, steps=(), **columns):
        script = f"{HEADER}{body}\n"
        write("job.sh", script)
        write("slurm-7.out", f"{log}\n", at)
        row = {"State": "FAILED", "ExitCode": "1:0", "WorkDir": str(tmp_path), "SubmitLine": f"sbatch {line}"}
        row |= {"Submit": stamp(at), "Start": stamp(at), "End": stamp(at + 30), **columns}
        records(row, *(row | step for step in steps))
        if variables is not None:
            directives, log = {"partition": "gpu", "mem": "8G", "time": "240"}, f"{tmp_path}/slurm-%j.out"
            known = {"script_hash": hash_of(script.encode()), "directives": directives, "variables": variables}
            argv = ("sbatch", *line.split())
            submitted.remember(SubmittedJob("lab", "7", at, argv, str(tmp_path), "job.sh", output=log, **known))

    return make


@pytest.fixture
def review(gputui):
    """The words of the command, likely or sure, and the notes."""

    def run():
        answer = gputui("review", "--json", 7).json
        return shlex.split(answer["command"] or answer["likely_command"] or ""), " ".join(answer["notes"])

    return run


def loaded():
    reading = load(ClusterSource())
    return request_of(reading, job_row(reading, JobId("7")))


@pytest.mark.parametrize(
    ("line", "columns", "why"),
    [
        ("", {"SubmitLine": "srun --pty bash"}, "it was interactive"),
        ("", {"SubmitLine": "", "steps": [{"JobID": "7.batch", "JobIDRaw": "7.batch"}]}, "has not kept the line"),
        ("job.sh", {"JobID": "7+0"}, "several components"),
        ("-p gpu", {}, "came from standard input"),
        ("/dev/stdin", {}, "came from standard input"),
        ("gone.sh", {}, "there is no script gone.sh in"),
        ("slurm-7.out", {}, "there is no script slurm-7.out in"),
        ("-p gpu x y", {}, "no script can be found in it: sbatch -p gpu x y"),
        ("??.sh", {}, "has lost some characters"),
        ("-D run gone.sh", {}, "where gone.sh lies is unknown"),
        ("--wrap run", {"WorkDir": "/no/such"}, "its folder /no/such is gone"),
    ],
)
def test_no_command_is_made_up(failed, gputui, line, columns, why):
    failed(line, **columns)
    told = gputui("review", 7).out
    assert why in told.partition("No command can repeat it: ")[2].splitlines()[0]
    assert "Next time, ask for:\n  --partition=gpu " in told and "&& sbatch" not in told


def test_a_job_that_has_not_run_is_sent_to_why(gputui, replay):
    job = replay.shows("train held")
    assert gputui("review", job)[::2] == (2, f"gputui: job {job} has not run; try `gputui why {job}`\n")


@pytest.mark.parametrize("program", ["job.sh", "--wrap=run"])
def test_a_relative_chdir_leads_back_to_where_sbatch_was_typed(failed, review, tmp_path, program):
    (tmp_path / "run").mkdir()
    failed(f"-p gpu --mem=8G -t 240 -J job.sh -D run {program}", WorkDir=f"{tmp_path}/run")
    words, notes = review()
    assert (words[1], f"--chdir={tmp_path}/run" in words, words[-1], notes) == (str(tmp_path), True, program, "")


def test_a_script_of_the_same_name_is_not_taken_for_that_of_a_job_which_changed_folder(failed, review, tmp_path):
    (tmp_path / "run").mkdir()
    failed(f"-D {tmp_path}/run job.sh", WorkDir=f"{tmp_path}/run")
    assert review() == ([], "it changed folder with --chdir, so where job.sh lies is unknown")


def test_a_script_in_a_folder_above_is_not_that_of_a_job_which_did_not_change_folder(failed, review, tmp_path):
    (tmp_path / "run").mkdir()
    failed(WorkDir=f"{tmp_path}/run")
    assert review() == ([], f"there is no script job.sh in {tmp_path}/run now")


def test_a_script_may_have_a_blank_in_its_name(failed, review):
    failed("my job.sh one", JobName="my job.sh")
    Path("job.sh").rename("my job.sh")
    words, notes = review()
    assert (words[3:], notes) == (["sbatch", "my job.sh", "one"], "")


@pytest.mark.parametrize(("written", "told"), [(-500, "job.sh may have changed"), (0, "job.sh has changed")])
def test_a_script_that_was_moved_into_place_may_be_another(failed, review, written, told):
    failed(at=time.time() - 100)
    os.utime("job.sh", (0, time.time() + written))
    assert review()[1].startswith(told)


def test_a_missing_log_folder_is_made_first(failed, review, tmp_path):
    failed("-o logs/%j.out job.sh")
    assert review()[0][3:6] == ["mkdir", "-p", f"{tmp_path}/logs"]


@pytest.mark.parametrize(
    ("line", "body", "log", "heading"),
    [
        ("job.sh", "run", BUG, "Once that is mended, run it again:"),
        ("-o slurm-7.out job.sh", "run", BUG, "Once that is mended, run it again, with --output=slurm-7-%j.out:"),
        ("job.sh", "run", BAD_GPU, "Run it again, with --exclude=amp01:"),
        ("-x amp02 job.sh", "run", BAD_GPU, "Run it again, with '--exclude=amp[01-02]':"),
    ],
)
def test_the_heading_tells_whether_the_request_can_cure_it(failed, gputui, line, body, log, heading):
    failed(line, body, log=log)
    told = gputui("review", 7).out
    assert heading in told.splitlines()
    assert "may not show what a whole run needs" not in told  # the diagnosis has said more


def test_a_job_is_not_sent_back_to_the_faulty_node_that_it_asked_for(failed, review):
    failed("-w amp01 job.sh", log=BAD_GPU)
    assert review()[0][3:] == ["sbatch", "--exclude=amp01", "job.sh"]
    failed(body="#SBATCH -w amp01\nrun", log=BAD_GPU)
    (nodes,) = (word for word in review()[0] if word.startswith("--nodelist="))
    assert nodes not in ("--nodelist=", "--nodelist=amp01")


def test_fewer_cpus_keep_the_memory_that_came_with_them(failed, review):
    used = {"State": "COMPLETED", "ExitCode": "0:0", "AllocTRES": "cpu=8,mem=8G,node=1", "TotalCPU": "01:30"}
    failed(log="done", steps=[{"JobID": "7.batch", "JobIDRaw": "7.batch", "MaxRSS": "7G"}], **used)
    write("job.sh", HEADER.replace("--mem=8G", "-c8 --mem-per-cpu=1G"))
    assert {"--cpus-per-task=2", "--mem-per-cpu=4G"} < set(review()[0])


def test_a_failure_behind_a_completed_job_is_named(failed, gputui):
    well = {"State": "COMPLETED", "ExitCode": "0:0"}
    failed(log="Traceback (most recent call last):\nRuntimeError: No CUDA GPUs are available", **well)
    assert "Slurm calls it COMPLETED, but its log ends in an error" in gputui("review", 7).out
    failed(log="", steps=[{"JobID": "7.0", "JobIDRaw": "7.0", "State": "FAILED", "ExitCode": "3:0"}], **well)
    assert "step 7.0 ended as FAILED (exit code 3:0)" in gputui("review", 7).out


# Logs that the script itself writes


@pytest.mark.parametrize(("count", "copies"), [(8, 8), (9, 0)])
def test_many_logs_that_would_be_overwritten_are_a_doubt_and_few_are_copied(failed, review, count, copies):
    failed(body="for s in $(seq 9); do run >seed-$s.log; done")
    for seed in range(count):
        write(f"seed-{seed}.log", at=SOON + 5)
    write("seed-old.log", at=SOON - 5)
    words, notes = review()
    assert (words.count("cp"), "copy that first" in notes) == (copies, not copies)
    assert "seed-old.log" not in words


def test_load_warns_of_a_log_that_would_be_overwritten(failed):
    failed(body="run | tee own.log")
    write("own.log", at=SOON + 5)
    assert loaded().doubts == ("the script itself writes own.log afresh: copy that first, if you need it",)


# Variables


@pytest.mark.parametrize(
    ("export", "named"),
    [("", "$LR and $MODEL,"), ("ALL,LR=1", "$MODEL,"), ("LR", "$LR,"), ("NONE", None)],
)
def test_only_the_variables_that_reach_the_job_are_in_doubt(failed, review, monkeypatch, export, named):
    monkeypatch.setenv("HF_TOKEN", "hf_abc")
    failed(f"--export={export} job.sh" if export else "job.sh", "N=2; run $N $LR $MODEL $HF_TOKEN")
    assert f"the job reads {named} and Slurm" in review()[1] if named else not review()[1]


@pytest.mark.parametrize(
    ("then", "now", "body", "told"),
    [
        ("/a", "/b", "run", "it was submitted in the Python environment /a, and now /b is active"),
        ("/a", None, "run", "it was submitted in the Python environment /a, and now none is active"),
        (None, "/b", "run", "it was submitted with no Python environment active, and now /b is active"),
        ("/a", "/a", "run", ""),
        ("/a", "/b", "source /a/bin/activate; run", ""),
    ],
)
def test_another_python_environment_is_a_doubt_and_is_not_set(failed, review, monkeypatch, then, now, body, told):
    monkeypatch.setenv("VIRTUAL_ENV", now or "")
    if not now:
        monkeypatch.delenv("VIRTUAL_ENV")
    failed(body=body, variables={"VIRTUAL_ENV": then})
    words, notes = review()
    assert (words[3:], notes) == (["sbatch", "job.sh"], told)


def test_a_variable_that_was_not_set_is_unset_again(failed, review, monkeypatch):
    for name in ("LR", "MODEL", "WANDB_MODE"):
        monkeypatch.setenv(name, "x")
    failed(variables={"LR": None, "MODEL": "x", "WANDB_MODE": "x"})
    assert review()[0][3:] == ["env", "-u", "LR", "MODEL=x", "sbatch", "job.sh"]


def test_load_passes_the_variables_that_differ_now(failed, monkeypatch):
    monkeypatch.setenv("LR", "1")
    failed(variables={"LR": "1", "MODEL": "big"})
    request, doubts = loaded()
    assert (request.get("export"), request.program, doubts) == ("ALL,MODEL=big", ("job.sh",), ())


def test_load_drops_a_dependency_only_if_it_was_met(failed):
    failed("-d afterok:3 job.sh")
    assert "dependency" not in loaded().request
    failed("-d afterok:3 job.sh", State="CANCELLED", NodeList="")
    assert loaded().request.get("dependency") == "afterok:3"


def test_load_takes_the_request_from_slurm_where_the_script_is_gone(failed, tmp_path):
    failed("gone.sh")
    request, doubts = loaded()
    assert (request.get("mem"), request.program) == ("8G", ())
    assert doubts == (f"there is no script gone.sh in {tmp_path} now",)
