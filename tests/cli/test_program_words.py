import shlex
from pathlib import Path

import pytest

from gputui.cli.args import read_args
from gputui.cli.choices import choices_of
from gputui.flow.load import load
from gputui.model.errors import InputError


@pytest.mark.parametrize("before", ["--gres=gpu:1", "-p gpu -G 1", "-OG1 --part gpu --exclusive", "srun -G1"])
@pytest.mark.parametrize("flag", ["--model 7B", "--checkpoint last.pt", "--help", "-V", "-M 4", "--fix"])
def test_the_words_after_a_program_are_its_own(gputui, before, flag):
    ran = gputui("build", "--demo", *before.split(), "python", "train.py", *flag.split())
    assert ran.out.endswith(f" python train.py {flag}\n")
    assert f"python gets {flag.split()[0]}," in ran.err


def test_after_two_dashes_nothing_needs_saying(gputui):
    assert "gets" not in gputui("build", "--demo", "-G1", "--", "python", "a.py", "--model", "7B").err


@pytest.mark.parametrize(
    ("command", "line", "flags"),
    [
        ("build", "-p gpu --vram 40G -t 10 --json", {"--vram", "--json"}),
        ("build", "--container-image x.sqsh --json", {"--json"}),
        ("build", "'salloc -p gpu' --json", {"--json"}),
        ("build", "job.sbatch data --json", {"--json"}),
        ("build", "--json ./train.py --model 7B", {"--json"}),
        ("", "job.sbatch --model 7B", {"--model"}),
        ("", "train.py --model 7B", set()),
        ("", "srun --pty python train.py --model 7B", set()),
        ("check", "train.py job.sbatch --fix", {"--fix"}),
        ("check", "srun python train.py --model 7B --json", {"--json"}),
    ],
)
def test_which_flags_are_ours(script, command, line, flags):
    script()
    Path("train.py").write_text("import torch\n")
    assert read_args(command, ["--demo", *shlex.split(line)]).flags.keys() - {"--demo"} == flags


def test_a_flag_taken_from_a_plain_shell_script_is_named(gputui):
    Path("run.sh").write_text("#!/bin/sh\ntrue\n")
    assert "takes --model for itself" in gputui("build", "--demo", "run.sh", "--model", "7B").err


@pytest.mark.parametrize("line", ["build -p gpu --help", "build job.sbatch -h", "check a b --help", "chek --help"])
def test_help_is_still_found(gputui, script, line):
    script()
    assert gputui(*line.split()).out.startswith("usage: gputui")


def test_the_command_may_follow_the_choice_of_a_cluster(gputui):
    assert gputui("--demo", "gpus", "--json").json == gputui("gpus", "--demo", "--json").json


@pytest.mark.parametrize("words", [["--wrap", "python a.py"], ["-G1", "--wrap=true"], ["sbatch --wrap 'python a.py'"]])
def test_the_screen_takes_no_wrap_and_build_does(gputui, words):
    args = read_args("", ["--demo", *words])
    with pytest.raises(InputError, match="does not take --wrap; write -- PROGRAM"):
        choices_of(args, load(args.origin), scripts=True)
    assert "'--wrap=export PYTHONUNBUFFERED=1; " in gputui("build", "--demo", *words).out


def test_a_mistyped_file_is_guessed():
    Path("train.py").touch()
    args = read_args("", ["--demo", "trian.py"])
    with pytest.raises(InputError, match=r"did you mean train\.py"):
        choices_of(args, load(args.origin), scripts=True)
