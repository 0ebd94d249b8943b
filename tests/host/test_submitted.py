import os
from dataclasses import replace
from pathlib import Path

import pytest

from gputui.host import submitted
from gputui.model.choices import UserChoices
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord, SubmittedJob
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from tests.support import ROOT

JOB = SubmittedJob("lab", "7", 1000.0, ("sbatch", "a b.sbatch", "\udcff"), "/work", script="/work/a b.sbatch")


def stored():
    return Path.home() / ".local/state/gputui/submitted/lab/7.json"


def test_a_task_finds_its_array_whole():
    submitted.remember(JOB)
    assert submitted.find("lab", "7_3", 1002) == JOB


@pytest.mark.parametrize("asked", [("other", "7"), ("lab", "8"), ("lab", "7", 90000), ("lab", "../7")])
def test_another_job_finds_nothing(asked):
    submitted.remember(JOB)
    assert submitted.find(*asked) is None


@pytest.mark.parametrize(
    ("version", "more"),
    [(1, {}), (2, {"script_hash": "ab12", "directives": {"time": "5"}, "variables": {"MODEL": None}})],
)
def test_a_record_of_an_earlier_format_opens(version, more):
    stored().parent.mkdir(parents=True)
    stored().write_bytes((ROOT / f"tests/stored/submitted-{version}.json").read_bytes())
    assert submitted.find("lab", "7") == replace(JOB, **more)


@pytest.mark.parametrize(
    ("name", "line", "is_ours"), [("", "sbatch ?", True), ("x", " ".join(JOB.argv), True), ("x", "sbatch x", False)]
)
def test_a_record_is_not_taken_for_another_job_with_its_id(name, line, is_ours):
    submitted.remember(JOB)
    job = JobRecord(JobId("7"), "7", name, "FAILED", submitted=1001, submit_line=line)
    assert submitted.record_of("lab", job) == (JOB if is_ours else None)


def test_only_the_user_can_read_it_whatever_the_umask():
    before = os.umask(0)
    try:
        submitted.remember(JOB)
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in (stored(), stored().parent)] == [0o600, 0o700]


def test_the_oldest_are_forgotten(monkeypatch):
    monkeypatch.setattr(submitted, "MOST_JOBS", 2)
    for job_id in ("8", "9", "10"):
        submitted.remember(replace(JOB, job_id=job_id))
    assert [job.job_id for job in submitted.latest("lab")] == ["10", "9"]


@pytest.mark.parametrize("text", ["", "[", '{"version": 4, "job": {}}', '{"version": 1, "job": 3}'])
def test_a_damaged_or_newer_file_is_no_record(text):
    submitted.remember(JOB)
    stored().write_text(text)
    assert submitted.latest("lab") == []


def test_a_home_that_cannot_be_written_is_no_error():
    Path.home().write_text("")
    submitted.remember(JOB)
    assert submitted.find("lab", "7") is None


def test_the_choices_go_with_their_record_and_not_with_another_job_of_that_id(monkeypatch):
    choices = UserChoices(Request({"time": "5"}, ("python", "a b.py")), script_options=ScriptOptions(venv=".venv"))
    submitted.remember(JOB, choices)
    assert submitted.choices_for(JOB) == choices and submitted.latest("lab") == [JOB]
    submitted.remember(JOB)
    assert submitted.choices_for(JOB) is None
    monkeypatch.setattr(submitted, "MOST_JOBS", 1)
    submitted.remember(JOB, choices)
    submitted.remember(replace(JOB, job_id="8"))
    assert os.listdir(stored().parent) == ["8.json"]
