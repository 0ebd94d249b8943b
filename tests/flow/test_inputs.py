"""Which requests the words on a command line name."""

import io
import sys
from pathlib import Path

import pytest

from gputui.flow.inputs import inputs_of, login_node_for, script_input
from gputui.flow.load import load
from gputui.model.errors import InputError
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax.source import CommandLine
from tests.support import IDLE


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["-G1", "a.sh", "b c.sh"], [("a.sh", "sbatch -G1 a.sh", True), ("b c.sh", "sbatch -G1 b c.sh", True)]),
        (["sbatch", "-G1", "a.sh"], [("a.sh", "sbatch -G1 a.sh", True)]),
        (["sbatch", "gone.sh"], [("command line", "sbatch gone.sh", False)]),
        (["srun", "a.sh"], [("command line", "srun a.sh", False)]),
        (["salloc -G1", "sbatch a.sh"], [("salloc -G1", "salloc -G1", False), ("a.sh", "sbatch a.sh", True)]),
        (["-G1 -t 5"], [("-G1 -t 5", "sbatch -G1 -t 5", False)]),
        (["--comment=a b", "a.sh"], [("a.sh", "sbatch --comment=a b a.sh", True)]),
        (["-G1"], [("command line", "sbatch -G1", False)]),
        (["--no-shell"], [("command line", "salloc --no-shell", False)]),
        (["--pty"], [("command line", "srun --pty", False)]),
        (["--pty", "--array=1"], [("command line", "sbatch --pty --array=1", False)]),
        (["--zzz-image", "x", "a.sh"], [("a.sh", "sbatch --zzz-image=x a.sh", True)]),
        (["--zzz-image", "a.sh"], [("a.sh", "sbatch --zzz-image a.sh", True)]),
    ],
)
def test_the_inputs_that_words_name(words, expected):
    for name in ("a.sh", "b c.sh"):
        Path(name).write_text("#!/bin/sh\n")
    inputs = [open_input() for _, open_input in inputs_of(words)]
    assert [(one.name, " ".join((one.line.tool, *one.line.words)), one.data is not None) for one in inputs] == expected


@pytest.mark.parametrize("words", [["--zzz-image=x", "gone.sh"], ["--hold", "gone.sh"]])
def test_a_missing_script_is_not_taken_for_an_options_value(words):
    assert [name for name, _ in inputs_of(words)] == ["gone.sh"]


@pytest.mark.parametrize("name", ["sbatch", "bash", "salloc -G1"])
def test_a_file_is_a_file_whatever_its_name(name):
    Path(name).write_text("#!/bin/sh\n")
    assert [open_input().data for _, open_input in inputs_of([name, name])] == [b"#!/bin/sh\n"] * 2


def test_no_words_name_no_input():
    with pytest.raises(InputError, match="name a script"):
        inputs_of([])


@pytest.mark.parametrize("words", [["bash", "-x", "a.sh"], ["$ nohup /bin/sh 'a.sh' > log &"]])
def test_a_script_that_is_run_by_a_shell_is_pointed_to_sbatch(words):
    ((_, open_input),) = inputs_of(words)
    line = open_input().line
    assert line.words == ["a.sh"] and str(line.findings[0].message).endswith("Submit it: sbatch a.sh")


@pytest.mark.parametrize(
    ("text", "is_script"),
    [("salloc -G1\n", False), ("#!/bin/sh\nsrun ls\n", True), ("srun ls\n#SBATCH -G1\n", True), ("ls\n", True)],
)
def test_standard_input_holds_a_script_or_a_pasted_line(monkeypatch, text, is_script):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert (script_input("-", CommandLine("sbatch", [])).data is not None) == is_script
    Path("job.sh").write_text(text)
    assert script_input("job.sh", CommandLine("sbatch", [])).data == text.encode()


def test_sbatch_is_asked_for_the_sites_options_only_if_one_turns_up(fake, monkeypatch):
    monkeypatch.setenv("SBATCH_ACCOUNT", "bio")
    fake("sbatch", r": >asked; printf 'Options provided by plugins:\n      --zzz-image=NAME  an image\n'")
    reading = load(ClusterSource(str(IDLE)))
    reading.origin = ClusterSource()
    ((_, plain),), ((_, plugins),) = inputs_of(["-G1"]), inputs_of(["--zzz-image=x"])
    assert plain().read_for(reading).request.options == {"gpus": "1", "account": "bio"} and not Path("asked").exists()
    source = plugins().read_for(reading, environment=False)
    assert source.request.options == {"zzz-image": "x"} and not source.findings


def test_only_a_live_cluster_sees_this_machines_files(tmp_path):
    saved, live = load(ClusterSource(str(IDLE))), load(ClusterSource(str(IDLE)))
    live.origin = ClusterSource()
    nodes = [login_node_for(reading) for reading in (None, saved, live)]
    assert [(node.is_live, node.folder) for node in nodes] == [(True, None), (False, None), (True, str(tmp_path))]
    source = inputs_of(["-G1"])[0][1]().read_for(saved)
    assert nodes[1].environment_for(source).user == "labuser"
