from datetime import UTC
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.slurm import past_listing
from gputui.slurm.past_listing import FIELDS, listing, read_history, read_jobs

NOW = 1_800_000_000  # 2027-01-15T08:00:00
ROW = dict(
    zip(
        FIELDS.split(","),
        [
            "7_2",
            "ada",
            "gpu",
            "normal",
            "2027-01-15T01:00:00",
            "2027-01-15T02:00:00",
            "2027-01-15T05:00:00",
            "2027-01-15T06:00:00",
            "120",
            "2",
            "billing=9,cpu=8,gres/gpu:a100=4,gres/gpu=4,mem=64G,node=2",
            "COMPLETED",
        ],
    )
)


def text(*rows):
    return "".join("|".join((ROW | row).values()) + "\n" for row in rows)


def jobs(*rows):
    return list(read_jobs(text(*rows), NOW, UTC))


def test_a_row_gives_the_jobs_wait_and_size():
    (job,) = jobs({})
    assert (job.id, job.owner, job.start - job.eligible, NOW - job.end) == ("7_2", "ada", 3 * 3600, 2 * 3600)
    needs = job.needs
    assert (needs.partition, needs.qos, needs.nodes, needs.cpus, needs.memory) == ("gpu", "normal", 2, 8, 65536)
    assert (needs.gres, needs.time_limit) == ((("gpu", "a100", 4),), 7200)


@pytest.mark.parametrize(
    "row",
    [
        {"Start": "Unknown", "End": "Unknown", "AllocTRES": "", "State": "PENDING"},
        {"Start": "None", "State": "CANCELLED by 5"},
        {"Start": ROW["End"], "State": "CANCELLED by 5"},
        {"Start": "2027-01-16T00:00:00", "End": "Unknown"},
        {"AllocTRES": "cpu=many"},
        {"End": "2027-01-15T04:00:00"},
    ],
    ids=["pending", "never started", "cancelled while pending", "after the snapshot", "no amount", "ends before"],
)
def test_a_job_that_did_not_start_or_cannot_be_read_is_left_out(row):
    assert jobs(row, {}) == jobs({})


def test_what_is_unknown_has_a_stand_in():
    (job,) = jobs({"Eligible": "Unknown", "End": "Unknown", "TimelimitRaw": "Partition_Limit"})
    assert (job.start - job.eligible, job.end, job.needs.time_limit) == (4 * 3600, inf, inf)


def test_who_cancelled_a_job_is_not_kept():
    assert [job.state for job in jobs({"State": "CANCELLED by 1234"})] == ["CANCELLED"]


def test_a_heading_and_windows_line_ends_change_nothing():
    saved = (FIELDS.replace(",", "|") + "\n" + text({})).replace("\n", "|\r\n")
    assert list(read_jobs(saved, NOW, UTC)) == jobs({})


def test_of_a_flood_only_the_latest_are_kept_and_it_does_not_push_out_the_older_jobs(monkeypatch):
    monkeypatch.setattr(past_listing, "LATEST_KEPT", 5)
    flood = [{"JobID": f"8_{task}", "End": f"2027-01-15T07:{task:02}:00"} for task in range(50)]
    history = read_history(text({"User": "grace"}, *flood), NOW, UTC)
    assert sorted(job.id for job in history.jobs) == ["7_2", "8_0", "8_45", "8_46", "8_47", "8_48", "8_49"]
    assert (NOW - history.begins, NOW - history.whole_since) == (2 * 3600, 15 * 60)


CELLS = st.sampled_from([*ROW.values(), "", "Unknown", "0", "9" * 400, "cpu=1e999", "0001-01-01T00:00:00"]) | st.text(
    max_size=8
)


@given(st.lists(st.dictionaries(st.sampled_from(list(ROW)), CELLS, max_size=3), max_size=4))
def test_any_listing_is_read_and_what_is_kept_of_it_reads_back_the_same(rows):
    kept = read_history(text(*rows), NOW, UTC).jobs
    assert listing(read_jobs(listing(kept, UTC), NOW, UTC), UTC) == listing(kept, UTC)
