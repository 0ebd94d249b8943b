"""The end of a job's log."""

from dataclasses import replace

import pytest

from gputui.jobs.logs.diagnosis import Diagnosis, LogLine
from gputui.ui.log_panel import LogPanel, _why_empty, job_title
from gputui.ui.state import JobsState
from tests.ui.test_controls import alone, drawn
from tests.ui.test_jobs_panels import job
from tests.ui.user import on_screen


def bordered():
    panel = LogPanel("log")
    panel.styles.border, panel.styles.padding = ("round", "red"), (0, 1)
    return panel


async def shows(user, row, log):
    user.app.control.show(JobsState((row,), chosen_id=row.id, log=tuple(log)), "Log")
    return [line.strip("│ ") for line in (await drawn(user))[1:-1]]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (None, "The log of a job that you submit shows here."),
        (replace(job("PENDING"), logs=("out",)), "Its log shows here once it starts."),
        (replace(job("RUNNING"), logs=("out",)), "Nothing has been written yet."),
        (job("RUNNING"), "It has no log to show."),
        (replace(job("COMPLETED"), logs=("out",)), "It has no log to show."),
    ],
)
def test_an_empty_panel_says_why(row, words):
    assert _why_empty(row) == words


def test_a_title_has_no_separator_for_a_name_that_is_missing():
    assert job_title(job("RUNNING"), "running").plain == "Job 7 · train · running"
    assert job_title(job("RUNNING", name=""), "running").plain == "Job 7 · running"


@on_screen
async def test_it_follows_the_end_until_the_user_scrolls_away_or_chooses_another_job():
    first, second = job("RUNNING"), job("RUNNING", "8")
    async with alone(bordered()) as user:
        assert await shows(user, first, "abcd") == ["c", "d"]
        assert await shows(user, first, "abcde") == ["d", "e"]
        user.app.control.scroll_home(animate=False, immediate=True)
        assert await shows(user, first, "abcdef") == ["a", "b"]
        assert await shows(user, second, "uvwxyz") == ["y", "z"]


@on_screen
async def test_the_line_that_shows_the_death_turns_red_once_it_is_known():
    def red():
        strips = user.app.screen._compositor.render_strips()
        return [part.text.strip() for strip in strips[1:-1] for part in strip if part.style.bold]

    row, log = job("FAILED"), ["fine", "  boom"]
    async with alone(bordered()) as user:
        await shows(user, row, log)
        assert red() == []
        await shows(user, replace(row, diagnosis=Diagnosis(evidence=LogLine(2, "boom "))), log)
        assert red() == ["boom"]


@on_screen
async def test_a_long_line_is_wrapped_up_to_a_thousand_characters_and_a_long_path_keeps_its_end():
    row = replace(job("RUNNING"), logs=("/scratch/" + "deep/" * 30 + "slurm-7.out",))
    async with alone(bordered(), size=(104, 14)) as user:
        assert "".join(await shows(user, row, ["x" * 1500])) == "x" * 999 + "…"
        path = user.row("slurm-7.out")
        assert (path[0], len(path), path[-17:]) == ("…", 96, "/deep/slurm-7.out")
