"""What is asked and told around a launch, and around the keys that act on a job."""

import asyncio
import os
from pathlib import Path

import pytest

from gputui.model.errors import SlurmError
from gputui.report import kept
from gputui.slurm.submit import SbatchAnswer
from gputui.ui.actions.launching import Launching, send
from gputui.ui.form.opening import Notice
from gputui.ui.launch_terms import LaunchTerms, _question_and_terms
from tests.replay.stand_ins import SUBMITS, id_of
from tests.ui.test_background import store_of
from tests.ui.test_draft import NOTHING_HERE, draft_of
from tests.ui.user import on_screen, screen

TRAIN, BIG, SWEEP = map(id_of, ("train", "big", "sweep"))


# Launching


@pytest.mark.parametrize(
    ("line", "question", "term"),
    [
        ("-- true", "Run this on a GPU node?", "The end of the program frees the GPU."),
        ("--jupyter", "Start a notebook on a GPU node?", "It holds the GPU all that time, unless you cancel it."),
        ("--sweep a=1,2 --sweep b=1..3 -- true", "Submit 6 tasks?", "Each runs unattended, with a log"),
        ("--script -- true", "Submit this job?", "It runs unattended, and goes on when you log out."),
    ],
)
def test_the_question_names_the_kind_of_job(line, question, term):
    asked, terms = _question_and_terms(draft_of(f"-t 120 {line}"))
    assert asked == question and terms[0].startswith(term)


def test_a_scripts_options_lent_to_a_shell_start_a_shell(script):
    assert _question_and_terms(draft_of(script("-G 1").name).with_other_tool())[0] == "Start a shell on a GPU node?"


def test_only_a_shell_that_is_not_kept_ends_with_the_connection():
    plain, staying = (_question_and_terms(draft_of(line))[1] for line in ("", "--keep"))
    assert plain[1].startswith("A dropped connection ends the job") and staying[1:-1] == list(kept.TERMS)


@pytest.mark.parametrize(
    ("options", "cost"),
    [("-t 23:00:00", []), ("-t 24:00:00", ["That is at most 24 GPU-hours."]),
     ("-t 60 --array=1-2", ["That is at most 2 GPU-hours."])],
)  # fmt: skip
def test_the_cost_is_told_of_an_array_and_from_a_gpu_day_up(options, cost):
    terms = LaunchTerms(draft_of(f"--script -p gpu -G1 {options} -- python fit.py"), NOTHING_HERE).points
    assert terms[1:] == [*cost, "The script is saved as fit.sbatch first."]


def test_a_script_that_is_on_the_disk_and_sound_has_no_more_terms_and_no_warning(script):
    terms = LaunchTerms(draft_of(script("-G 1 -c 1").name), NOTHING_HERE)
    assert (len(terms.points), terms.warnings) == (1, [])


def test_a_job_that_never_starts_is_warned_of_once_and_the_fix_is_named():
    (warning,) = LaunchTerms(draft_of("--gres=gpu:RTX2080:4 --mem=410G"), NOTHING_HERE).warnings
    assert "410G" in warning and warning.endswith("Esc goes back, and ^F fixes it.")


@pytest.mark.parametrize(
    ("answer", "notice", "notes", "followed"),
    [
        (("7", "Be kind"), Notice("Submitted batch job 7. It goes on when you quit. Be kind"), 1, ["7"]),
        (("", "No such QOS"), Notice("Slurm refused it: No such QOS", urgent=True), 0, []),
        (SlurmError("no sbatch"), Notice("no sbatch", urgent=True), 0, []),
    ],
)
@on_screen
async def test_sbatchs_answer_is_told_and_the_keys_work_again(answer, notice, notes, followed):
    def submit():
        if isinstance(answer, Exception):
            raise answer
        return SbatchAnswer(job_id=answer[0], words=answer[1])

    store, seen = store_of(draft_of()), []
    store.update(submitted=frozenset({"3"}))
    send(store, submit, seen.append)
    assert (store.state.stage, store.state.notice.text) == ("submitting", "Submitting…")
    await asyncio.gather(*store.app.tasks)
    assert (store.state.stage, store.state.notice, len(store.state.notes), seen) == ("editing", notice, notes, followed)
    assert store.state.submitted == {"3", *followed}


@on_screen
async def test_a_job_that_may_exist_is_looked_for_and_told_of_again_on_leaving():
    store, seen = store_of(draft_of()), []
    send(store, lambda: SbatchAnswer(job_id="", words="Timed out", uncertain=True), seen.append)
    await asyncio.gather(*store.app.tasks)
    assert store.state.notice.urgent and store.state.notes == (store.state.notice.text,)
    assert (seen, store.state.submitted) == ([""], set())


@pytest.mark.parametrize(
    ("line", "notes"),
    [("", ()), ("--keep", (kept.AFTER_A_PRINTED_LINE,)), ("--script -- true", ("Saved gputui.sbatch",))],
)
@on_screen
async def test_a_printed_line_is_followed_by_what_was_saved_and_how_to_enter_a_kept_shell(line, notes):
    store, left = store_of(draft_of(line)), []
    store.app.exit = left.append
    await Launching(store, None, None, None).print()
    assert (store.state.notes, [action.status for action in left]) == (notes, [0])


@on_screen
async def test_a_name_taken_meanwhile_is_avoided_and_a_submission_clears_what_would_hide_its_job(replay):
    replay.shows("big failed")
    replay.after(SUBMITS, "train running")
    async with screen("--script", "--", "true", snapshot=None, job_id="") as user:
        await user.press("/", *"big", "enter", "enter", "[")
        Path("gputui.sbatch").write_text("mine")
        await user.press("enter")
        user.sees("The script is saved as gputui-2.sbatch first")
        await user.press("ctrl+y")
        assert (user.state.stage, user.app.clipboard.startswith("#!/bin/bash")) == ("editing", True)
        await user.press("enter", "enter")
        jobs = user.state.jobs
        assert (user.state.filters, jobs.is_enlarged, jobs.chosen_id) == ({}, False, TRAIN)
    assert (replay.ran(), Path("gputui.sbatch").read_text()) == (["sbatch gputui-2.sbatch"], "mine")


# The chosen job


@on_screen
async def test_cancelling_says_what_is_lost_and_copying_says_what_was_copied(replay):
    replay.shows("train held", "sweep running")
    replay.fails("scancel", "scancel: error: Access/permission denied")
    async with screen(snapshot=None, job_id=TRAIN) as user:
        await user.press("ctrl+y")
        user.sees("The fix: ")
        await user.press("c")
        user.sees("train.sh: ", "It loses its place in the queue.", "y Cancel it", "n Keep it")
        await user.press("q", "up", "c")
        user.sees(f"Cancel job {SWEEP}?", "sweep.sh: ", "y Cancel all")
        await user.press("y")
        assert user.state.notice.urgent
    assert replay.ran() == [f"scancel {SWEEP}"]


@on_screen
async def test_a_retry_without_doubts_shows_its_folder_and_verdict_and_follows_the_new_job(replay):
    replay.shows("big failed", folder="A")
    async with screen(snapshot=None, job_id=BIG, size=(200, 40)) as user:
        await user.press("r")
        user.sees(f"Run job {BIG} again?", "· From /", "/A ", "Enter Submit", "Starts now: 1 GPU")
        assert "all the same" not in user.text and user.state.notice.text == ""
        replay.after(SUBMITS, "rival running")
        await user.press("y")
        assert user.state.jobs.chosen_id == id_of("rival")
        await user.press("down")
        await user.press("l")
        assert user.state.notice.text == f"This is the request of job {BIG}. It runs in {os.path.abspath('A')}."
        assert user.state.draft.opened
