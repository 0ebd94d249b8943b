"""OptionSpec values against the answers of real Slurm, which tests/lab/record_values wrote down."""

import csv
from functools import cache

import pytest

from gputui.flow.assess import assess
from gputui.flow.inputs import login_node_for
from gputui.flow.load import load
from gputui.slurm.cluster_source import ClusterSource
from gputui.syntax.options import Dialect
from gputui.syntax.resources import parse_resources
from gputui.syntax.source import CommandLine, read_source
from gputui.syntax.values import value_fault
from tests.support import IDLE, LAB, TESTS

ROWS = list(csv.DictReader((TESTS / "syntax" / "recorded_values.tsv").read_text().splitlines(), dialect="excel-tab"))
RELEASES = ("22.05", "24.11", "26.05")
# From 24.11 this is taken and ignored, so the job runs without the GPU that it seems to ask for.
IGNORED = "sbatch --gpus-per-task=foo"
# --test-only refuses this, but sbatch takes it.
NO_GPU_TO_COUNT = ("sbatch --cpus-per-gpu=1", "22.05")


@cache
def reading(release):
    return load(ClusterSource(str(LAB / "campus" / "snapshots" / f"{release}-idle")))


def written(row):
    return f"{row['tool']} --{row['option']}={row['value']}"


def source_of(row, release):
    line = CommandLine(row["tool"], [f"--{row['option']}={row['value']}"])
    return read_source("line", line, None, {}, Dialect(reading(release).cluster.config.release, ()))


def is_refused(row, release):
    source = source_of(row, release)
    faults = parse_resources(source.request, reading(release).cluster.config.release).faults
    return any(finding.refused for finding in (*source.findings, *faults))


def surely_starts(row, release):
    source = source_of(row, release)
    verdict = assess(source, reading(release), login_node_for(reading(release))).verdict
    return verdict.outcome != "never" and not verdict.doubts


@pytest.mark.parametrize("release", RELEASES)
def test_no_value_is_refused_that_the_release_takes(release):
    taken = [row for row in ROWS if row[release] == "ok" and written(row) != IGNORED]
    assert [written(row) for row in taken if is_refused(row, release)] == []


def test_without_a_release_no_value_is_refused_that_any_takes():
    taken = [row for row in ROWS if any(row[release] == "ok" for release in RELEASES)]
    assert [written(row) for row in taken if value_fault(row["option"], row["value"])] == []


@pytest.mark.parametrize("release", RELEASES)
def test_no_start_is_promised_for_a_value_that_the_release_refuses(release):
    refused = [row for row in ROWS if row[release] != "ok" and (written(row), release) != NO_GPU_TO_COUNT]
    assert [written(row) for row in refused if surely_starts(row, release)] == []


@pytest.mark.parametrize(
    "option", ["--gpu-bind=foo", "--gres-flags=foo", "--distribution=foo", "--signal=B:FOO@60", "--exclusive=topo"]
)
def test_check_names_the_refused_value(gputui, option):
    answer = gputui("check", "--json", "--from", IDLE, "-pgpu", "--gres=gpu:1", option).json
    assert answer["summary"].startswith(f"Slurm refuses it: {option.partition('=')[0]}: ")
