"""The forecast against real waits, which tests/lab/record_rush recorded. `pytest -s` prints the figures.

RUSH_RECORDS names other records to pool, with blanks between them. Those get the forecast's full effort.
"""

import json
import lzma
import os
from math import inf
from pathlib import Path
from statistics import mean, median

import pytest

from gputui.flow.load import load
from gputui.forecast.estimate import Forecaster
from gputui.slurm.cluster_source import ClusterSource
from gputui.verdict.judge import judge
from tests.support import RECORDED, request_of

NAMED = os.environ.get("RUSH_RECORDS", "").split()
EFFORT = 1 if NAMED else 0.2
AT_ONCE, SLACK = 3, 15  # seconds, as in rush


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    records = NAMED or [RECORDED / "rush.json.xz"]
    found = [case for record in records for case in json.loads(lzma.decompress(Path(record).read_bytes()))]
    for case in found:
        folder = tmp_path_factory.mktemp("snapshot")
        for name, text in case.pop("snapshot").items():
            (folder / name).write_text(text)
        case["reading"] = load(ClusterSource(str(folder)))
    return found


def is_near(guess, waited):
    return guess is not None and 1 / 2 <= (guess + SLACK) / (waited + SLACK) <= 2


def figures(cases, *, with_history=True):
    near, held, widths = [], [], []
    for case in cases:
        cluster, history = case["reading"].cluster, case["reading"].history if with_history else None
        (wait,) = Forecaster(cluster, history).waits_for([judge(cluster, request_of(case["options"]))], EFFORT)
        near.append(is_near(wait and wait.likely, case["waited"]))
        held.append(bool(wait) and wait.low - AT_ONCE <= case["waited"] <= wait.high + AT_ONCE)
        widths.append((wait.high + SLACK) / (wait.low + SLACK) if wait else inf)
    slurm = mean(is_near(case["test_only"], case["waited"]) for case in cases)
    found = {"near": mean(near), "slurm": slurm, "held": mean(held), "width": median(widths)}
    print(f"\n{len(cases)} waits:", *(f"{name} {value:.3f}" for name, value in found.items()))
    return found


def test_most_forecasts_are_within_a_factor_of_2_and_the_range_is_honest(cases):
    found = figures(cases)
    assert found["near"] >= 0.7
    assert 0.75 <= found["held"] <= 0.9
    assert found["width"] <= 8


def test_without_accounting_it_still_beats_slurm(cases):
    found = figures(cases, with_history=False)
    assert found["near"] > found["slurm"]
    assert found["held"] >= 0.7
