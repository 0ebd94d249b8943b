import os
from pathlib import Path

import pytest

from gputui.flow.build import build_request
from gputui.flow.cluster_source import ClusterSource
from gputui.flow.launch import submit_batch, submit_line
from gputui.flow.load import load
from gputui.flow.inputs import login_node_for
from gputui.host import submitted
from gputui.model.choices import ScriptOptions, UserChoices
from gputui.model.errors import InputError
from gputui.model.findings import Said
from gputui.model.request import Request
from tests.support import IDLE


@pytest.fixture
def reading(fake, tmp_path):
    fake("sbatch", f'echo "$PWD $*" >>{tmp_path}/calls; echo Submitted batch job 7')
    return load(ClusterSource(str(IDLE)))


def build_of(reading, *program):
    return build_request(reading, login_node_for(reading), UserChoices(Request({}, program), script_options=ScriptOptions()))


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
        (ScriptOptions(), "trian.py", Said("not-here", what="file", name="trian.py", near="train.py")),
        (ScriptOptions(stage="data"), "train.py", Said("not-here", what="folder", name="data", near=None)),
    ],
)
def test_what_a_generated_script_needs_is_looked_for(reading, options, program, missing):
    reading.origin = ClusterSource()
    Path("train.py").touch()
    choices = UserChoices(Request({}, ("sh", program)), script_options=options)
    findings = build_request(reading, login_node_for(reading), choices).script_option_findings()
    assert [finding.message for finding in findings] == [missing]
