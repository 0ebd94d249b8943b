"""An assessment rests on its arguments alone, and an edit reads nothing anew."""

from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

from gputui.flow.assess import assess
from gputui.flow.inputs import login_node_for
from gputui.flow.load import load
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax.source import RequestSource
from gputui.ui.form.draft import Draft
from tests.support import IDLE, request_of


@pytest.fixture
def reading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return load(ClusterSource(str(IDLE)))


def test_the_disk_counts_as_it_was_gathered(reading):
    source = RequestSource("line", request_of("-p cpu -o logs/x.out"))
    before = assess(source, reading, login_node_for(reading))
    Path("logs").mkdir()
    after = assess(source, reading, login_node_for(reading))
    assert "missing-log-folder" in {finding.code for finding in before.findings}
    assert "missing-log-folder" not in {finding.code for finding in after.findings}


def test_the_result_is_frozen(reading):
    source = RequestSource("line", request_of("-p cpu"))
    with pytest.raises(FrozenInstanceError):
        assess(source, reading, login_node_for(reading)).verdict = None


def test_a_script_is_read_again_on_a_refresh_and_not_on_an_edit(reading):
    Path("job.sh").write_text("#!/bin/sh\n#SBATCH -t 10\ntrue\n")
    draft = Draft.of(reading, UserChoices(Request({}, ("job.sh",))))
    Path("job.sh").write_text("#!/bin/sh\n#SBATCH -t 20\ntrue\n")
    draft = draft.typed("cpus", "2")
    assert draft.build.request.get("time") == "10"
    draft = draft.reloaded(reading)
    assert draft.build.request.get("time") == "20"
