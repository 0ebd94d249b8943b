import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.model.site import Site
from gputui.scripts.batch import batch_script
from gputui.scripts.vendors import NVIDIA
from gputui.syntax.options import Dialect
from gputui.syntax.script import read_script
from tests.support import IDLE, complaints

LAUNCHERS = [
    *("--launcher single", "--launcher single -N2", "--launcher share --copies 3"),
    *(f"--launcher {name} --gres=gpu:RTX2080:2 -N{nodes}" for name in ("per-gpu", "torchrun") for nodes in (1, 2)),
]
ADDITIONS = [
    *("--stage data", "--checkpoint", "--monitor", "--nsys", "--module cuda/12", "--venv .venv", "--conda ml"),
    *("--apptainer x.sif", "--check-gpus", "--jupyter", "--array=0-3"),
]
COMBINATIONS = [(), *itertools.combinations(ADDITIONS, 1), *itertools.combinations(ADDITIONS, 2), ADDITIONS]


def test_the_default_script(gputui):
    assert gputui("build", "--from", IDLE, "--script", "--gres=gpu:t4:1", "--", "python", "a b.py").out == (
        "#!/bin/bash\n#SBATCH --partition=gpu\n#SBATCH --nodes=1\n#SBATCH --ntasks-per-node=1\n"
        "#SBATCH --gres=gpu:t4:1\n#SBATCH --cpus-per-task=3\n#SBATCH --mem=16G\n#SBATCH --time=00:30:00\n"
        "#SBATCH --job-name=gputui\n\nset -eo pipefail\nexport PYTHONUNBUFFERED=1\n\npython 'a b.py'\n"
    )


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_combinations_pass_check_and_shellcheck(gputui, launcher):
    paths = []
    for number, additions in enumerate(COMBINATIONS):
        words = f"{launcher} {' '.join(additions)} -- python train.py --lr 3e-4".split()
        paths.append(Path(f"{number}.sbatch"))
        paths[-1].write_text(gputui("build", "--from", IDLE, *words).out)
    assert_clean(gputui, paths)


@pytest.mark.parametrize("words", ["--editor", "--editor -N2 --monitor", "--port 8000 --checkpoint -- python app.py"])
def test_an_editor_job_and_a_server_pass_check_and_shellcheck(gputui, words):
    Path("job.sbatch").write_text(gputui("build", "--from", IDLE, *words.split()).out)
    assert_clean(gputui, ["job.sbatch"])


def assert_clean(gputui, paths):
    for answer in gputui("check", "--json", "--from", IDLE, *paths).all:
        assert (answer["verdict"], complaints(answer)) == ("starts", []), Path(answer["source"]).read_text()
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not installed")
    checked = subprocess.run(["shellcheck", *paths], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout[:3000]) == (0, "")


AWKWARD = st.lists(st.sampled_from([*"a '\"\\$`\n\r%~#!*;=-é“", "$(id)", "if"]), min_size=1, max_size=6).map("".join)


@given(name=AWKWARD, folder=AWKWARD, arguments=st.lists(AWKWARD | st.just(""), max_size=3))
@example(name="a", folder="-", arguments=["\r\n", "~"])
def test_names_paths_and_arguments_arrive_as_typed(tmp_path_factory, name, folder, arguments):
    work = tmp_path_factory.mktemp("job")
    (work / folder / "bin").mkdir(parents=True)
    (work / folder / "bin/activate").write_text("export ACTIVE=yes")
    report = (
        "import json, os, sys; print(json.dumps([sys.argv[1:], "
        "os.listdir(os.environ['DATA_DIR']), os.environ['ACTIVE']]))"
    )
    request = Request({"job-name": name}, (sys.executable, "-S", "-c", report, *arguments))
    try:
        text = batch_script(request, ScriptOptions(stage=folder, venv=folder), Site(scratch=str(work)), NVIDIA, None)
    except InputError:
        assert not name.isprintable()
        return
    script = read_script(text.encode(), "job", Dialect())
    assert (script.settings[0].value, script.findings) == (name, [])
    ran = subprocess.run(["bash", "-c", text], capture_output=True, cwd=work)
    assert json.loads(ran.stdout or "null") == [arguments, ["bin"], "yes"], ran.stderr
    assert os.listdir(work) == [folder]


def test_each_task_of_an_array_gets_a_log(gputui):
    script = gputui("build", "--from", IDLE, "--script", "-a", "0-3", "-o", "logs/run.log", "--", "x").out
    assert "#SBATCH --output=logs/run-%a.log\n" in script


def test_amd_cards_get_their_own_flags(gputui):
    snapshot = IDLE.parents[2] / "sockets/snapshots/22.05-idle"
    script = gputui("build", "--from", snapshot, "-p", "amd", "--apptainer", "x.sif", "--monitor", "--", "x").out
    assert "--rocm" in script and "rocm-smi" in script and "nvidia" not in script
