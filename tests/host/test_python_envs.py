import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gputui.cli.args import read_args
from gputui.cli.choices import choices_of
from gputui.flow.build import program_of
from gputui.flow.load import load
from gputui.host.projects import lacking, projects_of
from gputui.host.python_envs import MOST_PROGRAMS, notebook_options, program_options, read_workspace
from gputui.model.errors import InputError
from gputui.model.script_options import ScriptOptions
from tests.support import IDLE


@pytest.fixture(autouse=True)
def project(isolated, monkeypatch, tmp_path):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_EXE", "LOADEDMODULES"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home/project/src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "home/project")


def touch(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def venv(path, *programs):
    for name in ("pyvenv.cfg", "bin/activate", *(f"bin/{program}" for program in programs)):
        touch(Path(path, name))
    return str(path)


def on_the_screen(*words):
    args = read_args("", ["--from", str(IDLE), *words])
    return choices_of(args, load(args.origin), scripts=True)


def test_the_scripts_here_are_offered_latest_first():
    texts = {"run.sh": "", "job.sh": "#!/bin/sh\n#SBATCH -t 5\n", "-a b.py": "", "setup.py": "", "notes.txt": ""}
    for age, (name, text) in enumerate(texts.items()):
        touch(name, text)
        os.utime(name, (1000 - age, 1000 - age))
    os.mkdir("folder.py")
    os.mkfifo("pipe.py")
    os.symlink("loop.py", "loop.py")
    assert [(program.words, program.is_batch_script) for program in read_workspace().programs] == [
        (("bash", "run.sh"), False),
        (("job.sh",), True),
        (("python", "./-a b.py"), False),
    ]


def test_a_crowded_folder_gives_a_short_list():
    for number in range(MOST_PROGRAMS + 1):
        touch(f"{number}.py")
    assert len(read_workspace().programs) == MOST_PROGRAMS


def test_a_folder_that_is_gone_offers_nothing():
    shutil.rmtree(os.getcwd())
    assert read_workspace() == ((), (), ())


def test_the_active_venv_beats_one_nearby_and_a_distant_one_is_only_offered(monkeypatch, tmp_path):
    distant = venv(tmp_path / "home/.virtualenvs/far")
    assert [found.name for found in read_workspace().environments] == ["~/.virtualenvs/far"]
    assert program_options(read_workspace()) == ScriptOptions()
    venv(".venv")
    assert program_options(read_workspace()).venv == ".venv"
    monkeypatch.chdir("src")
    assert program_options(read_workspace()).venv == str(tmp_path / "home/project/.venv")
    monkeypatch.setenv("VIRTUAL_ENV", distant)
    assert program_options(read_workspace()).venv == distant
    assert len(read_workspace().environments) == 2


def test_a_venv_outside_the_repository_is_not_taken(tmp_path):
    venv(tmp_path / "home/.venv")
    os.mkdir(".git")
    assert read_workspace().environments == ()


def test_conda_is_read_from_its_files_and_never_run(monkeypatch, tmp_path, fake):
    fake("conda", f"touch {tmp_path}/was-run")
    for prefix in ("forge", "forge/envs/ml", "scratch/big"):
        (tmp_path / prefix / "conda-meta").mkdir(parents=True)
    touch(tmp_path / "home/.conda/environments.txt", f"{tmp_path}/gone\n{tmp_path}/scratch/big\r\n\n")
    monkeypatch.setenv("CONDA_EXE", f"{tmp_path}/forge/bin/conda")
    monkeypatch.setenv("CONDA_PREFIX", f"{tmp_path}/forge")
    monkeypatch.setenv("LOADEDMODULES", "gcc/12:cuda/12.4")
    offers = read_workspace()
    assert [found.value for found in offers.environments] == ["base", "ml", f"{tmp_path}/scratch/big"]
    assert (offers.modules, program_options(offers)) == (("gcc/12", "cuda/12.4"), ScriptOptions())
    monkeypatch.setenv("CONDA_PREFIX", f"{tmp_path}/forge/envs/ml")
    assert program_options(read_workspace()).conda == "ml"
    assert not (tmp_path / "was-run").exists()


def test_a_notebook_takes_the_environment_that_has_jupyterlab():
    venv(".venv")
    venv("lab", "jupyter-lab")
    assert notebook_options(read_workspace()) == ScriptOptions(jupyter=True, venv="lab")
    assert on_the_screen("--jupyter")[0].script_options.venv == "lab"
    assert on_the_screen("--jupyter", "--venv=.venv")[0].script_options.venv == ".venv"


def test_a_python_file_is_run_with_python_and_gets_the_words_after_it():
    touch("train.py", "#!/usr/bin/python2\n")
    os.chmod("train.py", 0o755)
    venv(".venv")
    choices, opened = on_the_screen("-t", "5", "./train.py", "--model", "7B", "--", "x")
    assert (opened, choices.request.tool, choices.request.options) == (None, "sbatch", {"time": "5"})
    assert choices.request.program == ("python", "./train.py", "--model", "7B", "--", "x")
    assert choices.script_options == ScriptOptions(venv=".venv")


def test_a_python_file_with_directives_is_opened():
    touch("train.py", "#!/usr/bin/env python\n#SBATCH --time=5\n")
    choices, opened = on_the_screen("train.py")
    assert (opened.name, choices.as_written) == ("train.py", True)
    with pytest.raises(InputError, match="--sweep writes a script of its own"):
        on_the_screen("--sweep=a=1,2", "train.py")


def test_python3_is_called_where_there_is_no_python(gputui, fake):
    touch("train.py")
    fake("python3", "")
    assert program_of("train.py --lr 1") == ("python3", "train.py", "--lr", "1")
    assert gputui("build", "--from", IDLE, "--script", "train.py").out.endswith("\npython3 train.py\n")


def uv_project(*packages):
    touch("pyproject.toml", '[project]\nname = "x"\ndependencies = ["Some_Lib>=1", "only; os_name == \'nt\'"]\n')
    touch("uv.lock")
    for package in packages:
        touch(f".venv/lib/python3.11/site-packages/{package}-1.0.dist-info/METADATA")
        venv(".venv")
        touch(".venv/bin/activate", "export PATH=$PWD/.venv/bin:$PATH MARK=uv\n")


def built(gputui, *words):
    return gputui("build", "--json", "--from", IDLE, "--script", *words, "--", "bash", "-c", "echo $MARK").json


def ran(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("uv", "uv.lock", ""),
        ("uv", "pyproject.toml", "[tool.uv]\n"),
        ("uv", "pyproject.toml", "[[tool.uv.index]]\n"),
        ("pixi", "pixi.toml", ""),
        ("pixi", "pixi.lock", ""),
        ("pixi", "pyproject.toml", "[tool.pixi.workspace]\n"),
    ],
)
def test_a_project_is_found_from_a_folder_within_it(fake, monkeypatch, tool, name, text):
    touch(name, text)
    root = os.getcwd()
    assert [found.name for found in read_workspace().environments] == [tool]
    assert program_options(read_workspace()) == ScriptOptions()  # there is nothing to run it with
    fake(tool, "")
    assert program_options(read_workspace()) == ScriptOptions(**{tool: "."})
    monkeypatch.chdir("src")
    assert program_options(read_workspace()) == ScriptOptions(**{tool: root})


def test_another_tools_table_marks_no_project():
    touch("pyproject.toml", "[tool.uvicorn]\n# [tool.uv]\n")
    assert not read_workspace().environments


def test_a_venv_that_is_there_beats_a_project_that_is_not_installed(fake):
    fake("uv", "")
    uv_project()
    venv("venv")
    assert program_options(read_workspace()) == ScriptOptions(venv="venv")


def test_an_installed_uv_project_needs_no_uv_and_build_takes_it(gputui):
    uv_project("some_lib")
    assert [found.name for found in read_workspace().environments] == ["uv"]
    assert ran(built(gputui)["script"]) == "uv"
    assert ran(built(gputui, "--no-env")["script"]) == ""


def test_a_stale_uv_environment_is_told_what_it_lacks():
    uv_project("other")
    assert lacking(*projects_of(ScriptOptions(uv="."))) == ["Some_Lib"]
    uv_project("some_lib")
    assert lacking(*projects_of(ScriptOptions(uv="src"))) == []


def test_a_project_that_is_not_installed_is_installed_under_a_lock(gputui, fake):
    uv_project()
    fake("flock", 'echo "$1" >locked; shift; exec "$@"')
    fake("uv", "mkdir -p made/bin; echo export MARK=made >made/bin/activate; echo $PWD/made")
    assert ran(built(gputui)["script"]) == "made"
    assert Path("locked").read_text().strip() == os.path.abspath("pyproject.toml")


def test_each_of_pixis_environments_is_offered_and_the_active_one_is_taken(monkeypatch):
    touch("pixi.toml")
    for name in ("default", "cuda"):
        touch(f".pixi/envs/{name}/conda-meta/history")
    assert [found.name for found in read_workspace().environments] == ["pixi", "pixi:cuda"]
    monkeypatch.setenv("CONDA_PREFIX", os.path.abspath(".pixi/envs/cuda"))
    assert program_options(read_workspace()) == ScriptOptions(pixi=".:cuda")


def test_pixi_is_told_to_change_nothing_and_may_be_off_the_path_or_absent(gputui, tmp_path):
    touch("pixi.toml")
    touch(".pixi/envs/cuda/conda-meta/history")
    touch(".pixi/envs/cuda/etc/conda/activate.d/a.sh", "export MARK=package")
    assert ran(built(gputui, "--pixi", ".:cuda")["script"]) == "package"
    pixi = tmp_path / "home/.pixi/bin/pixi"
    touch(pixi, f'#!{shutil.which("bash")}\necho export MARK="${{*: -1}}-$PIXI_FROZEN-$PIXI_NO_INSTALL"\n')
    pixi.chmod(0o755)
    assert ran(built(gputui, "--pixi", ".:cuda")["script"]) == "cuda-true-true"
