"""Rarer ways to ask, each as Slurm answered it on the lab."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from gputui.model import format
from gputui.model.errors import InputError
from gputui.syntax.quantities import read_moment
from gputui.verdict.judge import judge
from tests.support import IDLE, LAB, altered, cluster_of, request_of

NEWER = LAB / "campus" / "snapshots" / "24.11-idle"
NOW = datetime(2026, 12, 26, 9, 21, 41, tzinfo=UTC)


@pytest.mark.parametrize(
    ("snapshot", "options", "outcome"),
    [
        (NEWER, "--qos=normal,short -G1", "starts"),
        (NEWER, "--qos=normal,short -G2", "starts"),
        (NEWER, "--qos=short,normal -G2", "never"),
        (NEWER, "--qos=normal,twogpus -G1", "never"),
        (NEWER, "--qos=normal,nope -G1", "never"),
        (NEWER, "--qos=normal, -G1", "never"),
        (IDLE, "--qos=normal,short -G1", "never"),
        (IDLE, "-G1 --begin=2020-01-01", "starts"),
        (IDLE, "-G1 --begin=today", "starts"),
        (IDLE, "-G1 --begin=now-1hour", "starts"),
        (IDLE, "-G1 --begin=tomorrow", "waits"),
        (IDLE, "-G1 --begin=now+1h", "never"),
    ],
)
def test_lists_of_qos_and_begin_times(snapshot, options, outcome):
    assert judge(cluster_of(snapshot), request_of(f"-p gpu -t 60 {options}")).outcome == outcome


def test_the_qos_of_the_highest_priority_can_refuse_a_list(tmp_path):
    copy = altered(tmp_path, NEWER)
    before, name, after = (copy / "assoc_mgr.txt").read_text().partition("QOS=short")
    (copy / "assoc_mgr.txt").write_text(before + name + after.replace("Priority=0", "Priority=10", 1))
    assert judge(cluster_of(copy), request_of("-p gpu -t 60 --qos=normal,short -G2")).outcome == "never"


def test_a_begin_time_is_the_end_of_the_wait():
    cluster = cluster_of(IDLE)
    assert judge(cluster, request_of("-p gpu -G1 --begin=now+2hours")).until == cluster.now + 7200


@pytest.fixture(params=["in a snapshot's zone", "in this machine's"])
def before_summer_time(request):
    """At noon in Berlin, on the day before the clocks go forward."""
    zone = ZoneInfo("Europe/Berlin")
    cluster = replace(cluster_of(IDLE), now=datetime(2027, 3, 27, 12, tzinfo=zone).timestamp(), zone=zone)
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "in this machine's":
            cluster = replace(cluster, zone=None)
            patch.setenv("TZ", zone.key)
            time.tzset()
        yield cluster
    time.tzset()


@pytest.mark.parametrize(
    ("begin", "hours", "told"),
    [
        ("2027-03-28T12:00", 23, "Mar 28 12:00"),
        ("9:00", 20, "Mar 28 09:00"),
        ("now+1day", 24, "Mar 28 13:00"),
    ],
)
def test_a_begin_time_after_the_clocks_change(before_summer_time, begin, hours, told):
    cluster = before_summer_time
    until = judge(cluster, request_of(f"-p gpu -G1 --begin={begin}")).until
    assert until == cluster.now + hours * 3600
    assert format.moment(until, cluster.now, cluster.zone).startswith(told)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("now+90", "2026-12-26T09:23:11"),
        ("now+1 hour", "2026-12-26T10:21:41"),
        ("noon", "2026-12-26T12:00:00"),
        ("midnight", "2026-12-27T00:00:00"),
        ("9:00", "2026-12-27T09:00:00"),
        ("tomorrow 9:00 pm", "2026-12-27T21:00:00"),
        ("0101", "2027-01-01T00:00:00"),
        ("12/25", "2027-12-25T00:00:00"),
        ("12/27/26-16:30", "2026-12-27T16:30:00"),
        ("2027-02-31", "2027-03-03T00:00:00"),
        ("2027-01-20T12:34:56", "2027-01-20T12:34:56"),
    ],
)
def test_slurms_forms_of_a_moment(text, moment):
    assert f"{read_moment(text, NOW):%FT%T}" == moment


@pytest.mark.parametrize("text", ["", "foo", "now+1h", "13/01", "24:00", "13:00pm", "now+999999999999weeks"])
def test_what_is_no_moment(text):
    with pytest.raises(InputError):
        read_moment(text, NOW)


@pytest.mark.parametrize(
    ("options", "cpus", "memory"),
    [
        ("-p win -w wina --mem-per-cpu=0", 16, 262144),
        ("-p gpu -w amp01 --mem-per-cpu=0", 1, 500000),
        ("-p gpu -w amp02 --mem-per-gpu=0", 1, 2048),
    ],
)
def test_no_memory_for_each_cpu_or_gpu(options, cpus, memory):
    totals = judge(cluster_of(IDLE), request_of(f"--gres=gpu:1 {options}")).totals
    assert (totals["cpu"], totals["mem"]) == (cpus, memory)
