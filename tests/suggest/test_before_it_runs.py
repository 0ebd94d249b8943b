"""Jobs without a GPU, a sweep's one card, runs that resume, and where the note on VRAM comes."""

import re
from pathlib import Path

import pytest

from gputui.suggest.gpu_choice import with_gpu_count
from gputui.suggest.resuming import SAVES_ON_SIGNAL
from tests.support import BUSY, IDLE, ROOT, altered, codes, request_of


@pytest.fixture
def answer(gputui):
    def run(line, cluster=IDLE):
        command, *words = line.split()
        return gputui(command, "--json", "--from", cluster, *words).json

    return run


def nodes_of(told):
    return {node for fit in told["fits"] for node in fit["nodes"]}


@pytest.mark.parametrize("none", ["--gres=none", "--gpus=0", "--gres=gpu:0", "--gres=gpu:a100:0 --mem-per-gpu=4G"])
@pytest.mark.parametrize("kind", ["", "--script -- true", "--sweep a=1,2 -- echo {a}"])
def test_no_gpu_is_a_plain_request_on_nodes_without_one(answer, none, kind):
    told = answer(f"build {none} {kind}")
    assert (told["verdict"], nodes_of(told), told["findings"]) == ("starts", {"cpu01"}, [])
    assert {"--cpus-per-task=4", "--mem=16G"} <= set(told["options"])
    assert not re.search("--gres|gpus|-gpu", " ".join(told["options"]))


def test_it_waits_for_those_rather_than_strand_gpus(answer, tmp_path):
    full = altered(tmp_path)
    text = (full / "nodes.txt").read_text()
    (full / "nodes.txt").write_text(re.sub(r"(?s)(NodeName=cpu01.*?State=)IDLE", r"\1IDLE+DRAIN", text))
    told = answer("build --gpus=0", full)
    assert told["verdict"] == "waits" and "--partition=cpu" in told["options"]


def test_no_gpu_on_purpose_draws_no_warning_in_a_gpu_partition(answer):
    assert "no-gpu-requested" not in codes(answer("build -p win --gpus=0 --script -- true"))


def test_no_gpu_beats_the_environment(answer, monkeypatch):
    monkeypatch.setenv("SBATCH_GRES", "gpu:1")
    assert "--gres=gpu:0" in answer("build --gpus=0 --script -- true")["command"]


def test_no_gpu_does_not_go_with_a_size_of_card(gputui):
    ran = gputui("build", "--from", IDLE, "--gpus=0", "--vram", "40G")
    assert ran.status == 2 and "the job asks for none" in ran.err


@pytest.mark.parametrize(
    ("before", "count", "after"),
    [
        ("", 0, "--gres=gpu:0"),
        ("--gres=gpu:a100:2,tmp:5", 0, "--gres=gpu:a100:0,tmp:5"),
        ("--gpus=a100:2 --gpus-per-node=1", 0, "--gpus=a100:0"),
        ("--gres=gpu:a100:0", 2, "--gres=gpu:a100:2"),
        ("--gres=none", 1, "--gres=gpu:1"),
    ],
)
def test_the_count_goes_to_zero_and_back(before, count, after):
    assert with_gpu_count(request_of(before), count).options == request_of(after).options


@pytest.mark.parametrize(
    ("given", "tasks", "cluster", "nodes"),
    [
        ("", 6, IDLE, {"rtx01", "rtx02"}),
        ("--vram 30G", 4, IDLE, {"amp01"}),
        ("--vram 60G", 9, IDLE, {"amp02"}),
        ("--gres=gpu:a100:1", 4, IDLE, {"amp01"}),
        ("-p win", 4, IDLE, {"winb"}),
        ("--gres=gpu:4", 2, BUSY, {"rtx01", "rtx02"}),
    ],
)
def test_a_sweep_keeps_to_one_kind_of_card_and_says_so(answer, given, tasks, cluster, nodes):
    told = answer(f"build {given} --sweep a=1..{tasks} -- echo {{a}}", cluster)
    assert nodes_of(told) == nodes and "one-kind-of-card" in codes(told)


def test_a_large_sweep_takes_the_kind_with_more_room(answer):
    """The V100s are the smallest that will do, but a limit lets only two tasks run on them."""
    small, large = (answer(f"build --vram 30G --sweep a=1..{tasks} -- echo {{a}}") for tasks in (2, 8))
    assert (nodes_of(small), nodes_of(large)) == ({"wina"}, {"amp01"})


def test_the_users_own_constraint_stands(answer):
    told = answer("build -p gpu -C a100 --sweep a=1..4 -- echo {a}")
    assert nodes_of(told) == {"amp01", "amp02"} and "unlike-cards" in codes(told)


def resuming(told):
    return next((fix for fix in told["fixes"] if "resuming" in fix["summary"]), None)


@pytest.mark.parametrize("line", ["check -p gpu --gres=gpu:1 -t 6-0", "build -p gpu -t 5-0 --script -- true"])
def test_a_run_over_the_cap_is_offered_in_several(answer, line):
    fix = answer(line)["fixes"][0]
    assert fix["summary"].startswith("3 runs of 2 days, resuming. Use --time=2-00:00:00 ")
    assert "--checkpoint --runs 3" in fix["summary"] and ("gputui build" in fix["summary"]) == line.startswith("check")
    assert "SIGUSR1" in fix["program_needs"]
    again = answer(f"build {' '.join((*fix['options'], *fix['flags']))} -- true")
    assert again["verdict"] == "starts" and "gputui_runs=3" in again["script"]


def test_the_cap_of_a_qos_counts_too(answer):
    assert "3 runs of 4 h" in resuming(answer("check -p gpu --gres=gpu:1 --qos=short -t 12:00:00 --mem=4G"))["summary"]


def test_a_script_of_the_users_is_repeated_and_gets_no_signal(answer, script):
    path = script("--gres=gpu:1 -o log", base="-p gpu -t 6-0")
    fix = resuming(answer(f"check {path}"))
    assert {"--array=1-3%1", "--open-mode=append"} <= set(fix["options"]) and not fix["flags"]
    assert "killed unwarned" in fix["program_needs"]
    again = answer(f"check {' '.join(fix['options'])} {path}")
    assert again["verdict"] == "starts" and "shared-array-log" not in codes(again)


@pytest.mark.parametrize(
    "words",
    ["", "-- true", "--jupyter", "--port 9000 -- true", "--no-requeue --script -- true", "--checkpoint -- true"],
)
def test_runs_are_not_offered_where_they_cannot_work_or_are_there_already(answer, words):
    told = answer(f"build -p gpu -t 6-0 {words}")
    assert told["fixes"] and not resuming(told)


def test_nor_where_the_site_has_switched_them_off(answer, monkeypatch):
    Path("site.toml").write_text('version = 1\ndisabled = ["checkpoint"]\n')
    monkeypatch.setenv("GPUTUI_SITE", "site.toml")
    assert not resuming(answer("check -p gpu --gres=gpu:1 -t 6-0"))


def test_the_manual_has_the_lines_that_the_fix_shows():
    manual = (ROOT / "docs/batch.md").read_text().splitlines()
    assert all(line.removeprefix("  ") in manual for line in SAVES_ON_SIGNAL[1:])


@pytest.mark.parametrize(("words", "is_told"), [("", False), ("--mem=8G", True), ("--mem-per-gpu=8G", True)])
def test_the_note_on_vram_comes_where_the_user_set_the_memory(gputui, words, is_told):
    assert ("[vram]" in gputui("build", "--from", IDLE, *words.split()).err) == is_told
