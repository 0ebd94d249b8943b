"""What a port says of the things that it leaves as they are."""

from pathlib import Path

import pytest

from gputui.flow.inputs import Input, login_node_for
from gputui.flow.load import load
from gputui.flow.port import port
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax.source import CommandLine
from tests.support import IDLE


@pytest.fixture
def saved():
    return load(ClusterSource(str(IDLE)))


def ported(reading, body, options="-p gpu -G1 -t 5", line_end="\n"):
    data = f"#!/bin/bash\n#SBATCH {options}\n{body}\n".replace("\n", line_end).encode()
    return port(Input("job.sh", CommandLine("sbatch", ["job.sh"]), data), reading, login_node_for(reading))


def told(result, start):
    return [text for finding in result.changes if (text := str(finding.message)).startswith(start)]


@pytest.mark.parametrize(("line", "is_ignored"), [("#PBS -l nodes=9", True), ("# a remark", False)])
def test_sbatch_is_told_to_ignore_another_schedulers_directives(saved, line, is_ignored):
    assert (b"--ignore-pbs" in ported(saved, f"{line}\nls").script) == is_ignored


@pytest.mark.parametrize(("line_end", "remarks"), [("\r\n", 1), ("\n", 0)])
def test_line_ends_that_sbatch_refuses_are_told_of(saved, line_end, remarks):
    assert len(told(ported(saved, "ls", line_end=line_end), "the commands keep their line ends")) == remarks


def test_only_the_outermost_paths_are_listed(saved):
    assert told(ported(saved, "ls /far/data /far/data/train /far/database"), "the commands use") == [
        "the commands use /far/data and /far/database; a snapshot does not tell which paths the cluster has"
    ]


def test_a_live_cluster_lists_only_the_paths_that_are_not_here(far, monkeypatch):
    monkeypatch.setattr("gputui.flow.port.is_out_of_reach", lambda path: path != "/far/here")
    result = ported(far.reading(), "ls /far/here /far/gone")
    assert told(result, "the commands use") == ["the commands use /far/gone; not found here"]


def test_modules_are_in_doubt_for_the_reason_that_holds(far, saved):
    assert [told(ported(reading, "module load cuda"), "the commands load") for reading in (far.reading(), saved)] == [
        ["the commands load cuda; no module command answers here"],
        ["the commands load cuda; a snapshot does not tell which modules the cluster has"],
    ]


def test_a_file_in_the_place_of_the_logs_folder_is_no_folder(saved, tmp_path):
    options = f"-p far-away -G1 -t 5 -o {tmp_path}/logs/%j.out"
    Path("logs").touch()
    assert f"{tmp_path}/logs".encode() not in ported(saved, "ls", options).script
    Path("logs").unlink()
    Path("logs").mkdir()
    assert f"{tmp_path}/logs".encode() in ported(saved, "ls", options).script
