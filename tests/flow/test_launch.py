import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from gputui.flow.build import build_request
from gputui.flow.inputs import login_node_for
from gputui.flow.launch import make_log_folders, submit_again, submit_batch, submit_line
from gputui.flow.load import load
from gputui.host import submitted
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.slurm.cluster_source import ClusterSource
from tests.support import IDLE


@pytest.fixture
def reading(fake, tmp_path):
    fake("sbatch", f'echo "$PWD $*" >>{tmp_path}/calls; echo Submitted batch job 7')
    return load(ClusterSource(str(IDLE)))


def build_of(reading, *program):
    return build_request(
        reading, login_node_for(reading), UserChoices(Request({}, program), script_options=ScriptOptions())
    )


def test_each_different_script_gets_a_file_and_the_same_one_is_used_again(reading, tmp_path):
    for word in ("one", "two", "one", "two", "three"):
        assert submit_batch(build_of(reading, "echo", word), set()).job_id == "7"
    names = [line.split()[-1] for line in (tmp_path / "calls").read_text().splitlines()]
    assert [Path(name).read_text().split()[-1] for name in names] == ["one", "two", "one", "two", "three"]
    assert sorted(set(names)) == ["gputui-2.sbatch", "gputui-3.sbatch", "gputui.sbatch"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("nowhere", path)])
def test_whatever_has_the_name_is_left_alone(reading, make):
    make("gputui.sbatch")
    assert build_of(reading, "true").assessment.argv == ("sbatch", "gputui-2.sbatch")


def test_a_file_that_appears_after_the_command_was_shown_stops_the_submission(reading, tmp_path):
    build = build_of(reading, "true")
    Path("gputui.sbatch").write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        submit_batch(build, set())
    assert (Path("gputui.sbatch").read_text(), (tmp_path / "calls").exists()) == ("mine", False)


def test_a_full_disk_leaves_no_part_of_a_script(reading, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left"):
        submit_batch(build_of(reading, "true"), set())
    assert not os.path.exists("gputui.sbatch")


def test_the_record_has_what_the_line_the_script_and_the_environment_ask_for(reading, tmp_path, monkeypatch):
    folder = tmp_path / "100%"
    folder.mkdir()
    (folder / "job.sh").write_text("#!/bin/sh\n#SBATCH -J named -o lost.out -e errors/%j.err\n")
    monkeypatch.setenv("SBATCH_OUTPUT", "/dev/null")
    argv = ("sbatch", "--mem=1G", "job.sh", "an argument", "-o")
    submit_line(argv, str(folder), reading)
    job = submitted.find("lab", "7_3")
    assert (job.argv, job.folder, job.name, job.script) == (argv, str(folder), "named", str(folder / "job.sh"))
    assert (job.output, job.error) == ("/dev/null", f"{tmp_path}/100%%/errors/%j.err")
    assert (folder / "errors").is_dir()
    assert (tmp_path / "calls").read_text().startswith(f"{folder} --mem")


def test_a_refused_job_is_not_recorded(reading, fake):
    fake("sbatch", "echo sbatch: error: no >&2; exit 1")
    assert submit_batch(build_of(reading, "true"), set()).words == "sbatch: error: no"
    assert submitted.latest("lab") == []


@pytest.mark.parametrize(
    ("options", "program", "missing"),
    [
        (ScriptOptions(), "trian.py", "there is no file trian.py here; did you mean train.py?"),
        (ScriptOptions(stage="data"), "train.py", "there is no folder data "),
    ],
)
def test_what_a_generated_script_needs_is_looked_for(reading, options, program, missing):
    reading.origin = ClusterSource()
    Path("train.py").touch()
    choices = UserChoices(Request({}, ("sh", program)), script_options=options)
    build = build_request(reading, login_node_for(reading), choices)
    findings = [finding for finding in build.findings() if finding.code == "missing-file"]
    assert [str(finding.message)[: len(missing)] for finding in findings] == [missing]


def test_the_record_has_the_directives_and_the_variables_that_the_job_reads(reading, tmp_path, monkeypatch):
    Path("sub").mkdir()
    Path("sub/step.sh").write_text("echo $INNER\n")
    Path("job.sh").write_text("#!/bin/sh\n#SBATCH -D sub --array=1-2\necho $OUTER $GONE\nbash step.sh\n")
    monkeypatch.setenv("GONE", "x")
    monkeypatch.setenv("INNER", "i")
    submit_line(("sbatch", "./job.sh"), str(tmp_path), reading, variables={"OUTER": "o", "GONE": None})
    job = submitted.find("lab", "7")
    assert (job.name, job.directives, job.notebook) == ("job.sh", {"chdir": "sub", "array": "1-2"}, False)
    assert (job.output, job.error) == (f"{tmp_path}/sub/slurm-%A_%a.out", None) and job.script_hash
    assert {"OUTER": "o", "GONE": None, "INNER": "i"}.items() <= job.variables.items()


def test_a_wrap_is_recorded_without_a_script(reading, tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "x")
    submit_batch(
        build_request(reading, login_node_for(reading), UserChoices(Request({}, ("bash", "-c", "ls $MINE")))), set()
    )
    job = submitted.find("lab", "7")
    assert (job.script, job.output, job.variables["MINE"]) == (None, f"{tmp_path}/slurm-%j.out", "x")
    assert not job.script_hash and not list(tmp_path.glob("*.sbatch"))


def test_a_notebook_is_recorded_as_one(reading):
    choices = UserChoices(Request({}), script_options=ScriptOptions(jupyter=True))
    submit_batch(build_request(reading, login_node_for(reading), choices), set())
    assert submitted.find("lab", "7").notebook


def test_only_the_log_folders_that_can_be_known_are_made():
    request = Request({"output": "logs/%j/out", "error": "errors/err"})
    assert (make_log_folders(request), make_log_folders(request)) == (["errors"], [])


def test_a_lost_answer_is_not_taken_for_an_earlier_job_of_the_same_name(reading, fake, tmp_path):
    fake("sbatch", "echo Socket timed out >&2; exit 1")
    fake("squeue", "echo 5 2999-01-01T00:00:00 wrap; echo 6 2999-01-01T00:00:00 wrap")
    line = (("sbatch", "--wrap=ls"), str(tmp_path), reading)
    assert submit_line(*line, {"5", "6"}).uncertain and not Path.home().exists()
    assert submit_line(*line, {"5"}).job_id == "6"


def test_nothing_is_submitted_in_a_folder_that_is_gone(reading, tmp_path):
    with pytest.raises(InputError, match="is gone"):
        submit_line(("sbatch", "--wrap=ls"), str(tmp_path / "gone"), reading)


def test_a_retry_is_submitted_only_once_the_earlier_log_is_safe(reading, tmp_path):
    Path("sub").mkdir()
    copying = [("cp", "job.log", "job.log.1")]
    retry = SimpleNamespace(argv=("sbatch", "--wrap=ls"), folder=str(tmp_path / "sub"), variables={}, copying=copying)
    with pytest.raises(InputError, match="nothing was submitted"):
        submit_again(retry, reading, set())
    assert not Path("calls").exists()
    Path("sub/job.log").touch()
    assert submit_again(retry, reading, set()).job_id == "7" and Path("sub/job.log.1").exists()
