import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gputui.host import presets
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions, Sweep
from gputui.model.site import Site
from gputui.scripts.batch import batch_script
from gputui.scripts.sweep import read_sweeps, sweep_words, sweeps_text
from gputui.scripts.vendors import NVIDIA
from tests.support import IDLE, LAB, complaints

PRINT = ("printf", r"%s\0")


def arguments_in(script, task):
    env = os.environ | {"SLURM_ARRAY_TASK_ID": str(task)}
    ran = subprocess.run(["bash", "-c", script.replace('echo "Task', ': "Task')], capture_output=True, env=env)
    return os.fsdecode(ran.stdout).split("\0")[:-1] if ran.returncode == 0 else None


def script_for(program, *sweeps):
    return batch_script(Request({}, program), ScriptOptions(sweeps=sweeps), Site(), NVIDIA, None)


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("x=0.10,1e-3,007", "0.10 1e-3 007"),
        ("x=a, b ,c", "a b c"),
        ("x=1..3,10", "1 2 3 10"),
        ("x=2..-1", "2 1 0 -1"),
        ("x=08..10", "08 09 10"),
        ("x=0..10..5", "0 5 10"),
        ("x=[64,64],[8,(1,2)],{a:1,b:2},c", "[64,64] [8,(1,2)] {a:1,b:2} c"),
        ("x=:),[a,b],(c,d", ":) [a,b] (c d"),
        ("x=../a,a..b,k=v", "../a a..b k=v"),
    ],
)
def test_values_are_read_as_text(word, values):
    assert read_sweeps([word]) == (Sweep("x", tuple(values.split())),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lr", "is not a sweep"),
        ("lr=", "an empty value"),
        ("lr=1,,2", "an empty value"),
        ("1x=2", "cannot name a sweep"),
        ("a-b=1 a_b=2", "two sweeps"),
        ("lr=0.1..0.5", "not a range of whole numbers"),
        ("lr=1...5", "not a range of whole numbers"),
        ("x=1..99999999999", "over 100,000 values"),
        ("a=1..999 b=1..999 c=1..999", "997,002,999 combinations"),
        ("a='1", "quote is not closed"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read_sweeps(sweep_words(text))


def test_a_field_shows_what_it_read():
    sweeps = read_sweeps(sweep_words("lr=0.1, 0.2 seed=1..50 'tag=a b,c'"))
    assert sweeps_text(sweeps) == "lr=0.1,0.2 seed=1..50 'tag=a b,c'"


def test_every_combination_runs_once_and_no_other_index_runs():
    sweeps = read_sweeps(["PATH=a,b", "model.size=1..4", "only=x", "batch-size=8,16"])
    script = script_for((*PRINT, "{PATH}/{model.size}{only}", "{batch-size}", "{other}", "${only}"), *sweeps)
    wanted = [[f"{a}/{b}x", c, "{other}", "${only}"] for a, b, c in itertools.product("ab", "1234", ("8", "16"))]
    assert [arguments_in(script, task) for task in range(17)] == [*wanted, None]


AWKWARD = st.lists(st.sampled_from([*"a '\"\\$`\n\r%~#!*;=-é[]", "$(id)", "{x}"]), min_size=1, max_size=6).map("".join)


@settings(max_examples=30)
@given(value=AWKWARD)
@example(value="[1]=a")
def test_a_value_stays_text_in_a_word_and_in_shell_code(value):
    sweep = Sweep("x", ("first", value))
    assert arguments_in(script_for((*PRINT, "{x}", "~{x} $"), sweep), 1) == [value, f"~{value} $"]
    code = r"""printf '%s\0' {x} "it's {x}" '"{x}\' \'{x}"""
    wanted = [value, f"it's {value}", f'"{value}\\', f"'{value}"]
    assert arguments_in(script_for(("bash", "-ec", code), sweep), 1) == wanted


def test_the_script_is_clean_with_each_launcher_and_the_cost_is_of_all_tasks(gputui):
    sweeps = ["--sweep", "lr=0.1,k=v", "--sweep=seed=1..5", "--sweep", f"data={','.join(['a long name'] * 12)}"]
    paths = []
    for launcher in ("single", "per-gpu", "torchrun", "share"):
        program = ["python", "train.py", "--lr={lr}", "{seed}", "runs/{data}/x"]
        answer = gputui("build", "--json", "--from", IDLE, *sweeps, "--launcher", launcher, "--", *program).json
        assert "#SBATCH --array=0-119\n#SBATCH --output=slurm-%A_%a.out\n" in answer["script"]
        assert '--lr="$gputui_sweep_lr" "$gputui_sweep_seed" runs/"$gputui_sweep_data"/x' in answer["script"]
        assert "60 GPU-hours" in json.dumps(answer)
        paths.append(Path(f"{launcher}.sbatch"))
        paths[-1].write_text(answer["script"])
    assert [complaints(answer) for answer in gputui("check", "--json", "--from", IDLE, *paths).all] == [[]] * 4
    if shutil.which("shellcheck"):
        assert subprocess.run(["shellcheck", *paths], capture_output=True, text=True).stdout == ""


@pytest.mark.parametrize(
    ("site", "words", "limit"),
    [("campus", "--sweep=x=1..1002", "under 1,001"), ("national", "--sweep=x=1..6 -A proj1", "--array=0-4")],
)
def test_a_sweep_past_a_limit_prints_no_script(gputui, site, words, limit):
    ran = gputui("build", "--from", LAB / site / "snapshots/22.05-idle", *words.split(), "--", "echo", "{x}")
    assert (ran.status, ran.out) == (1, "")
    assert limit in ran.err
    assert "smaller sweeps" in ran.err


@pytest.mark.parametrize(
    ("words", "status", "told"),
    [
        ("-- echo {lr}", 0, "add {x} to the program"),
        ("-- echo {x} {seed}", 0, "no sweep is called seed"),
        ("--sweep=seed=1-5 -- echo {x} {seed}", 0, "1-5 is one value; a range is written 1..5"),
        ("--array=0-1 -- echo {x}", 0, "only 2 of the 3 combinations"),
        ("--array=1-3 -- echo {x}", 2, "the sweep's tasks are 0-2"),
        ("", 2, "needs a program"),
    ],
)
def test_a_sweep_that_does_not_do_what_it_seems_to(gputui, words, status, told):
    ran = gputui("build", "--from", IDLE, "--sweep=x=a,b,c", *words.split())
    assert ran.status == status
    assert told in ran.err


def test_an_array_may_limit_how_many_run_at_once(gputui):
    ran = gputui("build", "--from", IDLE, "--sweep=x=a,b,c", "--array=0-2%1", "--", "echo", "{x}")
    assert "#SBATCH --array=0-2%1\n" in ran.out
    assert "sweep-mismatch" not in ran.err


@pytest.mark.parametrize("words", ["--sweep x=01,b --sweep y=1..4 -- echo {x} {y}", "--keep"])
def test_a_preset_keeps_it(gputui, words):
    saved = gputui("build", "--from", IDLE, "--save-preset", "p", *words.split())
    assert saved.out != gputui("build", "--from", IDLE).out
    assert gputui("build", "--from", IDLE, "--preset", "p").out == saved.out


def test_a_name_from_an_edited_preset_is_checked_too(gputui):
    gputui("build", "--from", IDLE, "--save-preset", "p", "--sweep=lr=1,2", "--", "echo", "{lr}")
    path = Path(presets.preset_path("p"))
    path.write_text(path.read_text().replace('"lr"', '"l r"'))
    assert "cannot name a sweep" in gputui("build", "--from", IDLE, "--preset", "p").err
