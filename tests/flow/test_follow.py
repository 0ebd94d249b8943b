"""Following a job: its logs, the pace of the questions, and what its GPUs do."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from gputui.flow.follow import Follower, LogNews, follow
from gputui.flow.jobs import job_row
from gputui.jobs.rows import rows_of
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord
from tests.flow.far_cluster import WAITING, ago, job


def record(job_id="7", state="RUNNING", raw_id="7", **more):
    plain = {"gpus": 2, "started": 1000, "nodes": ("n1",), "folder": os.getcwd(), "log_patterns": (f"{job_id}.out",)}
    return JobRecord(JobId(job_id), raw_id, "job.sh", state, **plain | more)


def row_of(*records):
    return rows_of(records)[0]


def lines_in(events):
    return [line for event in events if isinstance(event, LogNews) for line in event.update.lines]


def test_the_screen_takes_a_log_up_near_its_end_and_watch_at_its_start():
    lines = [f"{number} {'x' * 999}" for number in range(3000)]
    Path("log").write_text("".join(f"{line}\n" for line in lines))
    assert lines_in(Follower().read_logs(["log"])) == lines
    assert [line.split()[0] for line in lines_in(Follower(2).read_logs(["log"]))] == ["2998", "2999"]


def test_a_log_that_is_left_is_read_to_its_end_before_the_next():
    follower = Follower()
    Path("a").write_text("one\n")
    assert [(news.update.lines, news.is_last) for news in follower.read_logs(["a"])] == [(["one"], False)]
    Path("a").write_text("one\ntwo\n")
    Path("b").write_text("three\n")
    assert [(news.update.lines, news.is_last) for news in follower.read_logs(["b"])] == [
        (["two"], True),
        (["three"], False),
    ]


def test_an_ended_array_shows_the_logs_of_its_first_fifty_tasks(far):
    for task in range(52):
        Path(f"7_{task}.out").write_text(f"{task}\n")
    row = row_of(*(record(f"7_{task}", "COMPLETED", str(100 + task)) for task in range(52)))
    assert lines_in(Follower().read_last_logs(far.reading(), row, None)) == [str(task) for task in range(50)]


@pytest.mark.parametrize(("followed_start", "lines"), [(1000, []), (900, ["run"])])
def test_after_a_requeue_the_log_is_shown_again_only_if_another_run_wrote_it(far, followed_start, lines):
    Path("log").write_text("run\n")
    follower, row = Follower(), replace(row_of(record(state="CANCELLED")), logs=("log",))
    assert lines_in([*follower.read_logs(["log"]), *follower.read_logs([])]) == ["run"]
    assert lines_in(follower.read_last_logs(far.reading(), row, followed_start)) == lines


@pytest.mark.parametrize(
    ("job_id", "before", "after", "follows_a_log", "pause"),
    [("7", "PENDING", "RUNNING", True, 1), ("7_1", "PENDING", "RUNNING", False, 1),
     ("7_1", "PENDING", "RUNNING", True, 4), ("7", "RUNNING", "RUNNING", False, 4),
     ("7", "PENDING", "PENDING", False, 4)],
)  # fmt: skip
def test_a_start_quickens_the_questions_unless_it_is_a_later_tasks(far, job_id, before, after, follows_a_log, pause):
    far.has(queued=[job(job_id, after, "7")])
    follower = Follower()
    if follows_a_log:
        list(follower.read_logs(["earlier"]))
        list(follower.read_logs([]))
    assert (follower.next_pause(), follower.next_pause()) == (1, 2)
    follower.ask_slurm(far.reading(), row_of(record(job_id, before)), counts_tasks=False)
    assert follower.next_pause() == pause


@pytest.mark.parametrize(("counts_tasks", "ended", "asked"), [(True, "COMPLETED", ["7"]), (False, "FAILED", [])])
def test_earlier_tasks_come_from_the_accounting_or_else_from_the_last_look(far, counts_tasks, ended, asked):
    far.has(job("7_0", "COMPLETED", "8"), queued=[job("7_1", "RUNNING", "7")])
    before = row_of(record("7_0", "FAILED", "8"), record("7_1"))
    after = Follower().ask_slurm(far.reading(), before, counts_tasks=counts_tasks)
    assert (after.counts, far.asked_about("sacct")) == ({"RUNNING": 1, ended: 1}, asked)


def test_an_old_log_is_not_shown_while_the_job_waits_and_no_chain_is_looked_for(far, clock):
    Path("7.out").write_text("of an earlier job\n")
    far.has(queued=[job("7", "PENDING", Reason="Priority") | WAITING])
    reading = far.reading()
    row = job_row(reading, JobId("7"))
    far.has(job("7", "CANCELLED", NodeList=""))
    assert row.logs and lines_in(follow(reading, row)) == []
    assert far.asked_about("squeue") == ["7", "7"] and len(far.calls("squeue")) == 2


@pytest.mark.parametrize(
    ("ended_ago", "log", "is_there", "waited"),
    [(0, "7.out", False, 5), (90, "7.out", False, 0), (0, "7.out", True, 0), (0, "gone/7.out", False, 0)],
)
def test_only_a_log_that_may_yet_show_is_waited_for(far, clock, ended_ago, log, is_there, waited):
    far.has(job("7", "FAILED", Start=ago(ended_ago + 1), End=ago(ended_ago), SubmitLine=f"sbatch -o {log} --wrap=ls"))
    if is_there:
        Path(log).touch()
    reading = far.reading()
    list(follow(reading, job_row(reading, JobId("7"))))
    assert clock.seconds == waited
