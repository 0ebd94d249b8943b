"""An assessment rests on its arguments alone, and an edit reads nothing anew."""

from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

from gputui.flow.assess import assess
from gputui.flow.cluster_source import ClusterSource
from gputui.flow.load import load
from gputui.flow.machine import Machine
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.syntax.source import Source
from gputui.ui.form.draft import Draft
from tests.support import IDLE, request_of


@pytest.fixture
def reading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return load(ClusterSource(str(IDLE)))


def test_the_disk_counts_as_it_was_gathered(reading):
    source = Source("line", request_of("-p cpu -o logs/x.out"))
    before = Machine(reading).environment_for(source)
    Path("logs").mkdir()
    after = Machine(reading).environment_for(source)
    assert "missing-log-folder" in {finding.code for finding in assess(source, reading.cluster, before).findings}
    assert "missing-log-folder" not in {finding.code for finding in assess(source, reading.cluster, after).findings}


def test_the_result_is_frozen(reading):
    source = Source("line", request_of("-p cpu"))
    with pytest.raises(FrozenInstanceError):
        assess(source, reading.cluster, Machine(reading).environment_for(source)).verdict = None


def test_a_script_is_read_again_on_a_refresh_and_not_on_an_edit(reading):
    Path("job.sh").write_text("#!/bin/sh\n#SBATCH -t 10\ntrue\n")
    draft = Draft.of(reading, UserChoices(Request({}, ("job.sh",))))
    Path("job.sh").write_text("#!/bin/sh\n#SBATCH -t 20\ntrue\n")
    draft = draft.typed("cpus", "2")
    assert draft.build.request.get("time") == "10"
    draft = draft.reloaded(reading)
    assert draft.build.request.get("time") == "20"
