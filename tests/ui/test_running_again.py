"""Retry and Load repeat the experiment that failed, in its folder, and lose none of its files."""

import os
import shlex
from pathlib import Path

import pytest

from gputui.flow.review import review_job
from gputui.jobs.retry import retry_with
from gputui.ui.actions import job_actions
from tests.replay.stand_ins import SUBMITS
from tests.ui.user import on_screen, screen

SCRIPT = "#!/bin/bash\n#SBATCH -p gpu --gres=gpu:t4:1 --mem=2G -t 60 -o train.log\necho ${MODEL:-small} $1 $HF_TOKEN\n"


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


@on_screen
async def test_retry_names_its_doubts_keeps_the_log_and_submits_once_from_the_jobs_folder(replay):
    job = replay.shows("hungry failed", folder="A")
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("r")
        user.sees("The job reads $MODEL", "without their quotes", "Changed: --mem=4G", "Submit all the same")
        await user.press("escape")
        assert replay.ran() == []
        await user.press("r")
        replay.after(SUBMITS, "rival running")
        await user.press("enter", "enter")
    assert replay.ran() == ["sbatch --mem=4G --output=train-%j.log hungry.sh --lr 0.1"]
    assert replay.calls(SUBMITS)[0]["folder"] == os.path.abspath("A")


@on_screen
async def test_retry_promises_no_start_that_it_could_not_check(replay):
    async with screen(snapshot=None, job_id=replay.shows("big failed")) as user:
        replay.fails("scontrol .*nodes", "Unable to contact slurm controller")
        await user.press("r")
        user.sees("Whether it starts now could not be checked")


@pytest.mark.parametrize("forgotten", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "options"),
    [("--mem=2G", "--mem=64G", []), ("--mem=2G", "--mem-per-gpu=3G", []), ("echo", "printf", ["--mem=4G"])],
)
def test_an_edit_is_named_and_its_options_stand(replay, gputui, forgotten, old, new, options):
    job = replay.shows("hungry failed", forgotten=forgotten)
    edit("hungry.sh", old, new)
    answer = gputui("review", "--json", job).json
    assert answer["command"] is None
    assert "hungry.sh has changed since" in answer["notes"][0]
    assert [word for word in shlex.split(answer["likely_command"]) if word.startswith("--mem")] == options


def test_a_script_that_slurm_has_the_same_copy_of_is_no_doubt(replay, gputui):
    job = replay.shows("big failed")
    os.utime("big.sh")
    answer = gputui("review", "--json", job).json
    assert (answer["command"].endswith(" big.sh"), answer["likely_command"], answer["notes"]) == (True, None, [])


def test_an_array_is_repeated_with_its_cancelled_tasks_even_one_that_left_no_record(replay, gputui):
    job = replay.shows("sweep ended", ago=-60)  # after the script's ctime
    answer = gputui("review", "--json", job).json
    assert (answer["notes"], "--array=0,2-9%2" in str(answer["command"])) == ([], True)


@on_screen
async def test_a_log_that_the_script_itself_overwrites_is_copied_first(replay, gputui, tmp_path):
    job = replay.shows("big failed")
    edit("big.sh", "echo loading", "OUT=runs/a; echo loading | tee $OUT/own.log >new-$SLURM_JOB_ID.log")
    Path("runs/a").mkdir(parents=True)
    for name in ("runs/a/own.log", f"new-{job}.log"):
        Path(name).write_text("precious")
    copying = f"&& cp -p --backup=numbered -- runs/a/own.log runs/a/own-{job}.log && sbatch"
    assert copying in gputui("review", "--json", job).json["likely_command"]
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("r")
        replay.after(SUBMITS, "rival running")
        await user.press("enter")
    assert (Path(f"runs/a/own-{job}.log").read_text(), len(replay.ran())) == ("precious", 1)


@pytest.mark.parametrize(("gpus", "stands"), [("t4:2", True), ("a100:1", True), ("t4:1", False)])
def test_an_edit_of_the_gpus_stands_when_slurm_has_forgotten_the_script(replay, gputui, gpus, stands):
    job = replay.shows("big failed", forgotten=True)
    edit("big.sh", "t4:1", gpus)
    assert gputui("review", "--json", job).json["likely_command"].endswith("sbatch big.sh") == stands


@on_screen
async def test_load_launches_in_the_jobs_own_folder(replay):
    job = replay.shows("hungry failed", folder="A")
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("l")
        replay.after(SUBMITS, "rival running")
        await user.press("enter")
        await user.press("enter")
    folder = os.path.abspath("A")
    (call,) = replay.calls(SUBMITS)
    assert {f"--chdir={folder}", "--output=train-%j.log", f"{folder}/hungry.sh"} < set(call["argv"])


@on_screen
async def test_load_leaves_out_a_script_that_would_work_in_the_present_folder(replay):
    job = replay.shows("big failed", folder="A")
    edit("A/big.sh", "echo loading", "cd $SLURM_SUBMIT_DIR")
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("l")
        user.sees("its program is left out")
        assert "big.sh" not in user.command and "t4" in user.command


@on_screen
async def test_a_job_whose_script_is_gone_has_no_retry_and_loads_what_slurm_holds(replay):
    job = replay.shows("big failed")
    os.unlink("big.sh")
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("r", "enter")
        user.sees("There is no script big.sh")
        await user.press("l")
        user.sees(f"Job {job}: there is no script big.sh")
        assert "gpu" in user.command and "big.sh " not in user.command.replace("--job-name=big.sh", "")
    assert replay.ran() == []


@on_screen
async def test_a_job_that_runs_is_not_retried_and_stays_when_it_is_loaded(replay):
    job = replay.shows("train running")
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("r", "y", "down")
        await user.press("l")
        user.sees(f"job {job}, which stays in the queue")
        assert user.command.endswith("train.sh")
    assert replay.ran() == []


async def own_job_fails(replay, monkeypatch, *words, **variables):
    Path("big.sh").write_text(SCRIPT)
    with monkeypatch.context() as then:
        for name, value in {"MODEL": "a big one", "HF_TOKEN": "hf_abc", "SBATCH_QOS": "short", **variables}.items():
            then.setenv(name, value)
        replay.after(SUBMITS, "big running")
        async with screen(*words, snapshot=None) as user:
            await user.press("enter")
            await user.press("enter")
    return replay.shows("big failed")


@on_screen
async def test_a_job_of_ours_gets_its_words_and_variables_again(replay, gputui, monkeypatch):
    job = await own_job_fails(replay, monkeypatch, "big.sh", "Привет", "a b")
    assert "hf_abc" not in "".join(path.read_text() for path in Path.home().rglob("*.json"))
    assert "HF_TOKEN" in gputui("review", "--json", job).json["notes"][0]
    monkeypatch.setenv("HF_TOKEN", "hf_abc")
    monkeypatch.setenv("SBATCH_PARTITION", "cpu")
    words = shlex.split(gputui("review", "--json", job).json["command"])
    assert words[3:8] == ["env", "-u", "SBATCH_PARTITION", "MODEL=a big one", "sbatch"]
    assert ("--qos=short" in words, words[-2:]) == (True, ["Привет", "a b"])
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("r")
        replay.after(SUBMITS, "rival running")
        await user.press("enter")
    again = replay.calls(SUBMITS)[1]
    assert (again["argv"], again["env"]["MODEL"], "SBATCH_PARTITION" in again["env"]) == (words[7:], "a big one", False)


@on_screen
async def test_load_brings_no_program_whose_variables_it_cannot_pass(replay, monkeypatch):
    job = await own_job_fails(replay, monkeypatch, "big.sh", MODEL="1,2")
    async with screen(snapshot=None, job_id=job) as user:
        await user.press("l")
        user.sees("its program is left out", "env MODEL=1,2")


@on_screen
async def test_a_variable_of_a_library_is_set_again_and_a_comment_is_no_edit(replay, gputui, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_abc")
    job = await own_job_fails(replay, monkeypatch, "big.sh", WANDB_MODE="offline")
    edit("big.sh", "echo", "# a remark\n\necho")
    assert "WANDB_MODE=offline" in shlex.split(gputui("review", "--json", job).json["command"])


@on_screen
async def test_an_edit_beats_the_line_that_we_submitted(replay, gputui, monkeypatch):
    job = await own_job_fails(replay, monkeypatch, "--mem=8G", "--time=30", "big.sh")
    written = os.stat("big.sh")
    edit("big.sh", "--mem=2G", "--mem=6G")
    os.utime("big.sh", ns=(written.st_atime_ns, written.st_mtime_ns))
    answer = gputui("review", "--json", job).json
    assert ("--mem" in answer["likely_command"], "--time=" in answer["likely_command"]) == (False, True)
    assert "its --mem=6G stands" in answer["notes"][0]


@pytest.mark.parametrize(("key", "count"), [("enter", 2), ("2", 1)])
@on_screen
async def test_an_array_with_two_causes_is_submitted_once_for_each_or_for_the_one_that_is_picked(
    replay, monkeypatch, key, count
):
    def with_two_causes(reading, job_id):
        review = review_job(reading, job_id)
        (rerun,) = review.reruns
        reruns = (rerun._replace(retry=retry_with(review.past.submission, {"array": tasks})) for tasks in ("0", "2-9"))
        return review._replace(reruns=tuple(reruns))

    monkeypatch.setattr(job_actions, "review_job", with_two_causes)
    async with screen(snapshot=None, job_id=replay.shows("sweep ended", ago=-60)) as user:
        await user.press("r")
        user.sees("1 Task 0:", "Enter Submit each", "1-2 Only one of them")
        replay.after(SUBMITS, "rival running")
        await user.press(key)
        assert ("Also submitted" in user.text) == (count == 2)
    assert [line.split()[1] for line in replay.ran()] == ["--array=0", "--array=2-9"][-count:]
