"""What the Jobs tab draws of a job, and which keys it offers for it."""

from dataclasses import replace

import pytest

from gputui.flow.follow import JobView
from gputui.forecast.wait import Basis, Wait
from gputui.jobs.logs.diagnosis import Diagnosis, LogLine
from gputui.jobs.logs.troubles.slurm import CANCELLED
from gputui.jobs.rows import ServerAddress, rows_of
from gputui.model.job import JobId
from gputui.model.job_record import JobRecord
from gputui.report.summary import Summary
from gputui.slurm.cluster_source import ClusterSource
from gputui.suggest.offers import Fix
from gputui.ui.job_about import about_job, nothing_to_show
from gputui.ui.jobs_tab import _sign
from gputui.ui.key_rules import unavailable
from gputui.ui.main_screen import first_state
from gputui.ui.state import JobsState, passes_filter, shown_log
from tests.support import BUSY
from tests.ui.user import on_screen, screen


@pytest.fixture
def state():
    return first_state(ClusterSource(str(BUSY)), None, None, "jobs")


def record(job_id, state, name="train", **more):
    return JobRecord(JobId(job_id), job_id.split("_")[0], name, state, **{"nodes": ("n1", "n2")} | more)


def job(state, job_id="7", **more):
    (row,) = rows_of([record(job_id, state, **more)])
    return row


def array(*states, **more):
    (row,) = rows_of(record(f"7_{task}", state, **more) for task, state in enumerate(states))
    return row


def about(state, row, view=None, width=60):
    return about_job(state._replace(jobs=JobsState((row,), chosen_id=row.id, view=view)), row, width, 20)


def said(*given, **more):
    return [line.plain for line in about(*given, **more)]


async def lists(user, rows, **more):
    user.app.main.store.update_jobs(rows=tuple(rows), **{"chosen_id": rows[0].id} | more)
    await user.idle()
    await user.pilot.pause()


def test_each_way_to_be_has_a_sign_of_its_own():
    signs = [_sign(job(state)) for state in ("PENDING", "RUNNING", "TIMEOUT", "COMPLETED", "CANCELLED")]
    assert signs == [("◔", "yellow"), ("●", "green"), ("✗", "red"), ("✓", "green"), ("·", "dim")]


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        (JobsState(), "Asking Slurm…"),
        (JobsState(trouble="down"), "Slurm did not list your jobs; F5 asks again."),
        (JobsState(rows=(), chosen_id="7"), "Asking Slurm…"),
        (JobsState(rows=()), "You have no jobs. Esc goes to New, where you start one."),
        (JobsState(rows=(job("RUNNING"),), chosen_id="7"), "No job matches the filter."),
    ],
)
def test_without_a_job_in_view_it_says_why(state, jobs, words):
    assert nothing_to_show(state._replace(jobs=jobs)).plain == words


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (job("COMPLETED", submitted=100, started=1000, ended=1600), "Completed after 10 min on n[1-2]."),
        (job("COMPLETED", ended=1600), "Completed on n[1-2]."),
        (job("CANCELLED", nodes=(), started=1000, ended=1000), "Cancelled."),
        (array("COMPLETED", "COMPLETED", started=1000, ended=1600), "2 done."),
    ],
)
def test_an_end_tells_how_long_and_where_only_of_one_job_that_ran(state, row, words):
    assert said(state, row) == [words]


@pytest.mark.parametrize(("width", "bar"), [(72, "■" * 6 + "··"), (12, "■" * 3 + "·"), (200, "■" * 12 + "·" * 4)])
def test_the_time_meter_fills_with_the_time_that_is_used(state, width, bar):
    row = replace(job("RUNNING", limit_minutes=60), seconds_left=900)
    assert said(state, row, width=width) == [f"Time     {bar} 15 min left on n[1-2]"]


@pytest.mark.parametrize(("left", "is_red"), [(599, True), (600, False)])
def test_the_time_meter_turns_red_for_the_last_ten_minutes(state, left, is_red):
    (line,) = about(state, replace(job("RUNNING", limit_minutes=60), seconds_left=left))
    assert any(span.style == "red" for span in line.spans) == is_red


def test_a_job_without_a_limit_has_no_time_meter(state):
    assert said(state, job("RUNNING")) == ["Time     On n[1-2]"]


def test_a_notebook_shows_its_tunnel_and_then_its_link(state):
    row = replace(job("RUNNING"), server=ServerAddress("http://here", "ssh -L 1"))
    assert said(state, row)[1:] == ["^Y On your own computer, run:", "ssh -L 1", "u  Then open:", "http://here"]


def test_a_running_array_names_the_task_that_died_with_three_rows_of_evidence_at_most(state):
    diagnosis = Diagnosis(replace(CANCELLED, headline="it broke", advice="Mend it."), LogLine(4, "word " * 55))
    rows = said(state, replace(array("RUNNING", "FAILED", "FAILED"), diagnosis=diagnosis))
    assert (rows[1], rows[2][:14], rows[5:]) == ("Task 7_1 died: it broke.", "│ line 4: word", ["Mend it."])


def test_a_waiting_job_shows_its_forecast_and_then_its_cause(state):
    wait, why = Wait(7200, 7200, 7200, Basis(jobs_ahead=3)), Summary("waits", "Waits", "n1 is busy")
    row = replace(job("PENDING"), wait=wait)
    first, basis, cause = said(state, row, JobView("7", why), width=200)
    assert (first, basis[:12], cause) == ("Starts in about 2 h", "3 jobs ahead", "N1 is busy")
    assert said(state, replace(row, wait=Wait(0, 0, 0))) == ["About to start"]
    assert said(state, job("PENDING", reason="JobHeldUser"))[0].startswith("You hold it")


@pytest.mark.parametrize(
    ("steps", "shown"),
    [
        (0, ["fix: Change 1", "  ^F scontrol release 7", "  ^G or: Change 2 (and 1 more)"]),
        (1, ["fix: Change 2", "  ^Y gputui why 6", "  ^G or: Change 0 (and 1 more)"]),
        (2, ["fix: Change 0", "  l  loads the job, for a new request", "  ^G or: Change 1 (and 1 more)"]),
    ],
)
def test_the_first_fix_with_a_command_is_shown_and_each_has_the_key_that_acts_on_it(state, steps, shown):
    commands, row = ("", "scontrol release 7", "gputui why 6"), job("PENDING")
    fixes = tuple(Fix(None, None, f"Change {at}", command=command) for at, command in enumerate(commands))
    jobs = JobsState((row,), chosen_id="7", view=JobView("7", Summary("waits", "Waits", "busy"), fixes), fix_at=steps)
    assert [line.plain for line in about_job(state._replace(jobs=jobs), row, 60, 20)[1:]] == shown


@pytest.mark.parametrize(
    ("row", "offered"),
    [
        (job("PENDING"), {"cancel_job", "load_job"}),
        (job("RUNNING"), {"enter_job", "cancel_job", "load_job"}),
        (job("COMPLETED"), {"retry_job", "load_job"}),
        (array("RUNNING", "FAILED"), {"enter_job", "cancel_job", "retry_job", "load_job"}),
        (job("RUNNING", "8"), set()),
    ],
)
def test_only_the_keys_that_suit_the_chosen_job_are_offered(state, row, offered):
    ruled_out = unavailable(state._replace(jobs=JobsState((row,), chosen_id="7")))
    assert {"enter_job", "cancel_job", "retry_job", "load_job"} - ruled_out == offered


def test_the_filter_wants_every_word_from_the_id_the_name_the_state_or_the_detail(state):
    row = array("COMPLETED", "RUNNING", name="BigModel")
    wanted = ["7", "bigmodel", "RUNNING Big", "done", "n[1-2]", " ", "big small"]
    assert [words for words in wanted if not passes_filter(state._replace(filters={"jobs": words}), row)] == [
        "big small"
    ]


def test_the_log_that_shows_a_death_takes_the_outputs_place_once_the_job_has_ended():
    logs = {"logs": ("out", "err"), "evidence_log": "err"}
    assert [shown_log(replace(job(state), **logs)) for state in ("RUNNING", "FAILED")] == ["out", "err"]
    assert [shown_log(replace(job("FAILED"), logs=logs)) for logs in (("out",), ())] == ["out", ""]


@on_screen
async def test_the_list_takes_a_quarter_of_the_rows_or_half_of_them_beside_the_log():
    def listed():
        return user.text.count(" running ")

    async with screen(job_id="") as user:
        await lists(user, [job("RUNNING", str(n), name="x" * 40, gpus=n % 2 * 3) for n in range(11, 31)])
        assert listed() == 5 and " of 20" not in user.text
        assert user.row("● 11") == f"▸ ● 11 {'x' * 15}… running 3 on n[1-2]"
        assert user.row("● 12").endswith("running - on n[1-2]")
        await user.resize(129, 24)
        assert user.row("Jobs · ") == "Jobs · in the queue, or ended in the last day"
        await user.resize(130, 24)
        assert listed() == 12 and user.row("Jobs · ").endswith("last day Log")
        assert user.row("● 11") == f"▸ ● 11 {'x' * 15}… running 3 on n[1-2]"
        await user.press("enter")
        assert listed() == 0 and user.row("Log") == "Log" and user.app.focused.id == "log"
        await user.press("escape")
        assert listed() == 12 and user.app.focused.id == "list"


@on_screen
async def test_the_log_of_an_array_names_its_task_and_a_filter_moves_the_choice_to_what_it_leaves():
    async with screen(job_id="") as user:
        await lists(user, [array("COMPLETED", "RUNNING"), job("PENDING", "8", name="other")], trouble="no database")
        user.sees("Job 7 · train", "Log · task 7_1", "! no database")
        await user.press("/", *"oth")
        user.sees("1 of 2", "Job 8 · other")
        await user.press("enter")
        assert user.app.focused.id == "list" and "task" not in user.text
