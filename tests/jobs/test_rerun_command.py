"""review's command for a recorded job whose line, script and log are replaced."""

import os
import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.cli.conftest import slurm  # noqa: F401
from tests.support import BUSY, RECORDED

VRAM, NO_GPU = "RuntimeError: CUDA out of memory.", "RuntimeError: No CUDA GPUs are available"
TOO_SLOW, BUG = "Error: Job not requeued because: timed-out", "KeyError: 3"
RECORDED_LINE = "sbatch --parsable -p gpu --gres=gpu:t4:1 -t 60 -o run-%4j.log cuda"
T4 = "-p gpu --gres=gpu:t4:1"
ON_WINA = {"|gpu|": "|win|", "mixed01": "wina", "|0|60|": "|0|7200|"}
WITHOUT_GPU = {"gres/gpu=1,": ""}


@pytest.fixture
def rerun(gputui, slurm, fake):  # noqa: F811
    def run(directives, error, line="cuda", row=None, edited=False):
        Path("cuda").write_text(f'#!/bin/bash\n#SBATCH {directives}\nrun "$@"\n')
        Path("slurm-29.out").write_text(error)
        submitted = datetime.now() + timedelta(seconds=-60 if edited else 60)  # no call sets a file's ctime
        rows = (RECORDED / "review" / "cuda.txt").read_text().replace("\x1f", "|")
        rows = re.sub(r"2026-12-26T[\d:]+", f"{submitted:%FT%T}", rows)
        os.utime("slurm-29.out", (0, submitted.timestamp()))
        for old, new in {**(row or {}), "|.|": f"|{Path.cwd()}|", RECORDED_LINE: f"sbatch {line}"}.items():
            rows = rows.replace(old, new)
        Path("rows").write_text(rows.replace("|", "\x1f"))
        closed_to_root_too = f"sed /AllowGroups=root/s/AllowQos=ALL/AllowQos=staff/ {BUSY}/partitions.txt"
        slurm(f"case $* in *partitions) exec {closed_to_root_too}; esac")
        fake("sacct", "cat rows")
        return gputui("review", "--json", 29).json

    return run


def words(answer):
    return shlex.split(answer["command"] or answer["likely_command"])[4:]


@pytest.mark.parametrize(
    ("directives", "error", "row", "wanted"),
    [
        (f"{T4} --qos=short -t 240", TOO_SLOW, {"normal": "short", "|0|60|": "|0|240|"}, "--qos=normal"),
        (f"{T4} -d afterok:3", BUG, {}, "--dependency="),
        ("-p gpu --gres=gpu:0", NO_GPU, {"gres/gpu=1": "gres/gpu=0"}, "--gres=gpu:RTX2080:1"),
        ("-p gpu --gres=none", NO_GPU, WITHOUT_GPU, "--gres=gpu:RTX2080:1"),
        ("-p win --gres=gpu:1", VRAM, ON_WINA, "--partition=gpu --gres=gpu:a100:1 --time=2-00:00:00"),
        ("-p win --gres=gpu:1 --time-min=3-0", VRAM, ON_WINA, "--time-min=2-00:00:00"),
        ("-p win --gres=gpu:1", VRAM, ON_WINA | WITHOUT_GPU, "--gres=gpu:a100:1"),
        ("-p win --gpus=1 --gpus-per-node=1", VRAM, ON_WINA, "--gpus=a100:1 --gpus-per-node=a100:1"),
        (
            "-p debug --gres=shard:2 -t 5",
            VRAM,
            {"|gpu|": "|debug|", "mixed01": "shard01", "|0|60|": "|0|5|", **WITHOUT_GPU},
            "--gres=gpu:l40s:1",
        ),
        (
            "-p gpu -N2 --gpus-per-node=4",
            VRAM,
            {"mixed01": "rtx[01-02]", "gres/gpu=1": "gres/gpu=8", "node=1": "node=2"},
            "--gpus-per-node=a100:4",
        ),
    ],
)
def test_the_command_has_what_the_cause_demands(rerun, directives, error, row, wanted):
    assert set(wanted.split()) <= set(words(rerun(directives, error, row=row)))


@pytest.mark.parametrize(
    ("memory", "doubled"),
    [("--mem=4G", "--mem=8G"), ("--mem-per-cpu=1G", "--mem-per-cpu=2G"), ("--mem-per-gpu=2G", "--mem-per-gpu=4G")],
)
def test_more_memory_is_asked_for_as_the_script_does_and_counts_the_nodes(rerun, memory, doubled):
    on_two_nodes = {"cpu=1,gres/gpu=1,mem=2G,node=1": "cpu=8,gres/gpu=4,mem=8G,node=2", "mixed01": "rtx[01-02]"}
    answer = rerun(f"-p gpu -N2 -c4 --gres=gpu:2 {memory}", "", row=on_two_nodes | {"FAILED": "OUT_OF_MEMORY"})
    assert words(answer) == [doubled, "cuda"]


def test_a_qos_stays_where_the_new_card_allows_it(rerun):
    command = rerun(f"{T4} --qos=short", VRAM, row={"normal": "short"})["command"]
    assert "--qos" not in command


def test_a_preferred_feature_does_not_pull_the_job_back(rerun):
    options = dict(
        word.split("=") for word in words(rerun("-p win --gres=gpu:1 --prefer=v100", VRAM, row=ON_WINA))[:-1]
    )
    assert options["--prefer"] == options["--constraint"] != "v100"


@pytest.mark.parametrize(
    ("directives", "row", "edited", "added"),
    [
        (T4, {}, False, ""),
        ("--mem=2G", {}, False, "--gres=gpu:1 --partition=gpu"),
        ("-p win --gres=gpu:1", {}, False, "--partition=gpu"),
        ("-p win --gres=gpu:1", {}, True, ""),
        (
            T4,
            {"normal": "short", "|0|60|": "|0|90|", "mem=2G": "mem=9G"},
            False,
            "--qos=short --time=01:30:00 --mem=9G",
        ),
        (T4, {"|0|60|": "|0|9000|"}, False, ""),  # more than a user may ask for
    ],
)
def test_options_that_came_from_the_environment(rerun, directives, row, edited, added):
    answer = rerun(directives, BUG, row=row, edited=edited)
    assert words(answer) == [*added.split(), "cuda"]
    assert any("SBATCH_" in note for note in answer["notes"]) == bool(added)


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("-o ../p 3/%j.out cuda a b", ["--output=../p 3/%j.out", "cuda", "a", "b"]),
        ("--comment try  2 --export=ALL,A=a b cuda", ["--comment=try  2", "--export=ALL,A=a b", "cuda"]),
        (f"--comment try 2 {T4} -J cuda --wrap run it", ["--comment=try 2", "--wrap=run it"]),
    ],
)
def test_a_blank_in_a_value_is_only_likely(rerun, line, wanted):
    answer = rerun(T4, BUG, line)
    assert [word for word in words(answer) if word in wanted] == wanted
    assert (answer["command"], "without their quotes" in answer["notes"][0]) == (None, True)


@pytest.mark.parametrize(
    ("line", "doubt"),
    [("cuda one", None), ("cuda --lr 0.1", "quotes"), ("cuda ??????", "character"), ("--wrap run -p x", "--wrap")],
)
def test_a_command_is_only_what_is_certain(rerun, line, doubt):
    answer = rerun(T4, BUG, line)
    assert (answer["command"] is None, answer["likely_command"] is None) == (bool(doubt), not doubt)
    assert doubt in answer["notes"][0] if doubt else not answer["notes"]


def test_an_argument_is_not_taken_for_a_script_that_is_gone(rerun):
    answer = rerun(T4, BUG, "--comment try 2 gone.sh cuda")
    assert (answer["command"], answer["likely_command"], "no script" in answer["notes"][0]) == (None, None, True)


def test_the_folder_that_chdir_left_is_a_guess_and_said_to_be(rerun):
    here = Path.cwd()
    (here / "run").mkdir()
    answer = rerun(T4, BUG, f"--chdir={here}/run {here}/cuda", {"||.|": f"||{here}/run|"})
    assert answer["likely_command"] == f"cd {here} && sbatch --chdir={here}/run {here}/cuda"
    assert "SLURM_SUBMIT_DIR" in answer["notes"][0]
