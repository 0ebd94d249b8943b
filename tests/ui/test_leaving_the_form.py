"""What stands between the form and Slurm: empty fields, scripts to save, a cluster that changes, and refusals."""

from pathlib import Path

from tests.replay.stand_ins import SUBMITS, id_of
from tests.support import IDLE, altered
from tests.ui.user import on_screen, screen

A_JOB = ("--sbatch", "-p", "gpu", "--gres=gpu:1", "-t", "60", "--", "true")


@on_screen
async def test_a_program_that_was_not_typed_is_asked_for(replay):
    async with screen(snapshot=None) as user:
        await user.press("right", "right", "right", "tab", "enter")
        user.sees("sbatch needs a program")
        await user.press(*"hostname")
        user.sees("$ hostname")
    assert replay.ran() == []


@on_screen
async def test_a_sweep_without_values_is_not_submitted(replay):
    async with screen("--script", "--", "true", snapshot=None) as user:
        await user.click("Sweep")
        await user.press("enter", "enter")
        user.sees("A sweep needs its values")
    assert replay.ran() == []


@on_screen
async def test_a_script_that_sbatch_refuses_is_not_launched(replay):
    Path("job.sh").write_bytes(b"#!/bin/bash\r\n#SBATCH -p gpu -G 1\r\ntrue\r\n")
    async with screen("job.sh", snapshot=None) as user:
        await user.press("enter", "enter")
        user.sees("sbatch refuses the script as it stands")
    assert replay.ran() == []


@on_screen
async def test_a_printed_line_names_a_script_that_was_saved():
    Path("train.py").touch()
    async with screen("train.py") as user:
        assert await user.printed() == "sbatch train.sbatch"
    assert Path("train.sbatch").read_text().endswith("python train.py\n")


@on_screen
async def test_a_file_that_changed_behind_the_screen_is_not_overwritten(script):
    path = script("-G 1")
    async with screen(path.name) as user:
        await user.press("tab", "2")
        path.write_text(theirs := path.read_text() + "echo more\n")
        await user.press("f6")
        user.sees("differs from what gputui last saw")
    assert path.read_text() == theirs


@on_screen
async def test_a_shell_is_explained_before_it_starts_and_escape_starts_none(replay):
    async with screen("-p", "gpu", "--gres=gpu:1", "-t", "90", snapshot=None) as user:
        await user.press("enter")
        user.sees("Start a shell on a GPU node?", "Typing `exit` frees the GPU", "Time 1 h 30 min at most")
        await user.press("escape")
        assert (user.state.stage, user.app.return_value) == ("editing", None)
        assert (await user.leaves("enter", "enter")).run


@on_screen
async def test_the_command_can_be_printed_from_the_confirmation(replay):
    async with screen(*A_JOB, snapshot=None) as user:
        shown = user.command
        await user.press("enter")
        assert await user.printed() == shown
    assert replay.ran() == []


@on_screen
async def test_the_confirmation_warns_inside_a_job_and_of_a_twin(replay, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    replay.after(SUBMITS, "train running")
    async with screen(*A_JOB, snapshot=None) as user:
        await user.press("enter")
        user.sees("You are inside job 77 already")
        await user.press("enter")
        await user.press("escape")
        await user.press("enter")
        user.sees(f"You submitted the same command as job {id_of('train')}")


@on_screen
async def test_the_confirmation_tells_what_a_large_job_costs(replay):
    async with screen("--sbatch", "-p", "gpu", "--gres=gpu:2", "-t", "20:00:00", "--", "true", snapshot=None) as user:
        await user.press("enter")
        user.sees("at most 40 GPU-hours")


@on_screen
async def test_a_command_that_changes_under_the_confirmation_is_not_launched(replay, tmp_path):
    async with screen("--sbatch", "-w", "amp01", "--gres=gpu:1", "--", "true", snapshot=None) as user:
        shown = user.state.draft.build.script
        replay.cluster_is(altered(tmp_path, IDLE, nodes=("RealMemory=512000", "RealMemory=32000")))
        await user.press("enter", "enter")
        user.sees("Look again before you launch")
        assert user.state.draft.build.script != shown
    assert replay.ran() == []


@on_screen
async def test_a_refusal_by_sbatch_is_shown_and_the_form_goes_on(replay):
    replay.fails(SUBMITS, "sbatch: error: Batch job submission failed: Invalid qos specification")
    async with screen(*A_JOB, snapshot=None) as user:
        await user.press("enter", "enter")
        user.sees("Slurm refused it", "Invalid qos")
        assert (user.state.stage, user.state.tab, user.state.submitted) == ("editing", "new", set())


@on_screen
async def test_a_submission_that_timed_out_is_not_repeated(replay):
    replay.fails(SUBMITS, "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation")
    async with screen(*A_JOB, snapshot=None) as user:
        await user.press("enter", "enter")
        user.sees("The job may exist all the same")
    assert len(replay.ran()) == 1
