"""The forecast on production clusters' recorded queues, which are not part of the project."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import mean

import pytest

from tests.support import TRACES

SLACK = 900  # seconds, as in the traces' scorer


@pytest.mark.skipif(not TRACES.is_dir(), reason="other sites' queues are not part of the project")
def test_most_forecasts_on_real_queues_are_near_and_the_range_is_honest(tmp_path):
    program, rows = Path(sys.executable).with_name("gputui"), tmp_path / "rows"
    options = "-n", "16", "--half", "first", "--gputui", program, "--rows", rows
    subprocess.run([sys.executable, TRACES / "replay", *options, *sorted(TRACES.glob("*.tsv.gz"))], check=True)
    found = list(map(json.loads, rows.read_text().splitlines()))
    told = [row for row in found if row["verdict"] == "waits" and row["real"] > 300]
    assert not any(row["stderr"] for row in found) and all(row["gputui"] for row in told)
    assert mean(1 / 2 <= (row["gputui"] + SLACK) / (row["real"] + SLACK) <= 2 for row in told) > 0.5
    assert mean(row["low"] <= row["real"] <= row["high"] for row in told) >= 0.7
