"""A generated script keeps the program's output, and leaves the user's variables and folders alone."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.model.site import Site
from gputui.scripts.batch import batch_script
from gputui.scripts.vendors import NVIDIA
from tests.support import IDLE

KILLED = (sys.executable, "-c", "import os; print('epoch 1'); os.kill(os.getpid(), 9)")
ALL = "--stage data --checkpoint --monitor --check-gpus --jupyter --nsys --apptainer x.sif --sweep lr=1,2"


def bash(script, **variables):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    env |= {"SLURM_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "0", "TMPDIR": os.getcwd(), **variables}
    return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("words", ["--script", "--checkpoint", "--sweep=lr=1,2", "--apptainer=x.sif"])
def test_what_python_printed_outlives_a_kill(gputui, fake, words):
    fake("apptainer", 'exec env -i PYTHONUNBUFFERED="$APPTAINERENV_PYTHONUNBUFFERED" "${@:4}"')
    assert "epoch 1\n" in bash(gputui("build", "--from", IDLE, words, "--", *KILLED).out).stdout


def test_so_it_does_under_wrap_and_the_line_opens_again_as_it_was(gputui):
    line = gputui("build", "--from", IDLE, "--sbatch", "--", *KILLED).out.strip()
    assert bash(shlex.split(line)[-1].removeprefix("--wrap=")).stdout == "epoch 1\n"
    assert gputui("build", "--from", IDLE, line).out.strip() == line


@pytest.mark.parametrize("launcher", ["share", "torchrun -N2 --gres=gpu:RTX2080:1"])
def test_a_script_sets_only_its_own_names_and_the_documented_ones(gputui, launcher):
    script = gputui("build", "--from", IDLE, *f"--launcher {launcher} {ALL} -- x {{lr}}".split()).out
    commands = re.sub(r"(?m)^\s*#.*|echo .Task .*|(ps|awk|xargs) .*(\n +(?:[$/(!{]|sub|END|else if).*)*", "", script)
    setting = r"(?<![\w?-])(\w+)(?:\+?=(?!~)|\(\) \{)|\b(?:for|read -r|coproc) (\w+)"
    names = {"".join(found) for found in re.findall(setting, commands)} - {"_", "IFS", "go", "JobState"}
    others = {name for name in names if not name.startswith(("gputui_", "JUPYTER_"))}
    assert others - {"COPY"} == {"DATA_DIR", "PYTHONUNBUFFERED", "APPTAINERENV_PYTHONUNBUFFERED"}


def staging(scratch="", program=("true",)):
    Path("data").mkdir()
    return batch_script(Request({}, program), ScriptOptions(stage="data"), Site(scratch=scratch), NVIDIA, None)


@pytest.mark.parametrize("name", ["STAGE", "DATA_DIR", "gputui_stage"])
def test_the_clean_up_removes_only_the_copy(name):
    Path("finetune").mkdir()
    bash(f"{staging()}{name}=finetune\n")
    assert sorted(os.listdir()) == ["bin", "data", "finetune"]


def test_the_users_variables_reach_the_program():
    given = {"STAGE": "2", "SOURCE": "wiki", "need": "a", "room": "b"}
    seen = bash(staging(program=("env",)), **given).stdout.splitlines()
    assert {f"{name}={value}" for name, value in given.items()} <= set(seen)
    assert [line for line in seen if line.startswith("gputui_")] == []


@pytest.mark.parametrize(
    ("scratch", "folder"),
    [("$SLURM_TMPDIR", "a b"), ("${SLURM_TMPDIR}/$SLURM_JOB_ID", "a b/7"), ("$SLURM_TMPDIR/$(id)", "a b/$(id)")],
)
def test_the_sites_scratch_may_name_a_folder_of_the_job(tmp_path, scratch, folder):
    script = staging(scratch, ("bash", "-c", 'ls=$(cd "$DATA_DIR/../.." && pwd); echo "$ls"'))
    assert bash(script, SLURM_TMPDIR=str(tmp_path / "a b")).stdout == f"{tmp_path / folder}\n"
    assert os.listdir(folder) == []
    unset = bash(script)
    assert (unset.returncode != 0, unset.stdout) == (True, "")
    assert "SLURM_TMPDIR: is not set" in unset.stderr


@pytest.mark.parametrize(
    ("program", "written"),
    [("python t.py", "-- t.py"), ("python -m pkg", "-m -- pkg"), ("./run", "--no_python -- ./run")],
)
def test_torchrun_is_told_where_its_own_options_end(gputui, program, written):
    script = gputui("build", "--from", IDLE, "--launcher=torchrun", "--", *program.split(), "--r", "16").out
    assert script.endswith(f" {written} --r 16\n")


@pytest.mark.parametrize(
    "program",
    [
        *("torchrun t.py", "accelerate launch t.py", "python -m torch.distributed.run t.py", "uv run deepspeed t.py"),
        *("bash -c 'accelerate launch t.py'", "sh -c 'cd x && A=1 torchrun t.py | tee log'", "env A=1 torchrun t.py"),
    ],
)
def test_no_launcher_runs_inside_torchrun(gputui, program):
    ran = gputui("build", "--from", IDLE, "--launcher=torchrun", "--", *shlex.split(program))
    assert (ran.status, ran.out) == (2, "")
