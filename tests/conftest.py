import gc
import os
import shutil
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ.pop("NO_COLOR", None)
os.environ.update(LC_ALL="C.UTF-8", TERM="xterm-256color")

from gputui.cli.main import main
from tests.replay.clock import Clock
from tests.replay.stand_ins import StandIns
from tests.support import ROOT, Ran

quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **quiet)
settings.register_profile("long", max_examples=5000, **quiet)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
# A suite that was started in the background would hand an ignored SIGINT down to the programs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    """A PATH with no Slurm on it, whatever this machine has."""
    folder = tmp_path_factory.mktemp("tools")
    names = "bash sh cat sleep env shellcheck zsh hostname mkdir cp rm du df awk cut chmod od tr sed head grep paste ps"
    for name in names.split():
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    return folder


@pytest.fixture(autouse=True)
def isolated(request, monkeypatch, tmp_path, tools):
    if request.node.get_closest_marker("slurm"):
        return
    for name in list(os.environ):
        if name.startswith(
            (
                "SLURM",
                "SBATCH",
                "SALLOC",
                "XDG_",
                "GPUTUI_",
                "CUDA_",
                "TMUX",
                "HF_HOME",
                "HF_HUB_CACHE",
                "DISPLAY",
                "WAYLAND",
            )
        ):
            monkeypatch.delenv(name)
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{tools}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("gputui.host.site_file.SYSTEM_FILE", str(tmp_path / "no-site.toml"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def gputui(monkeypatch, capfd):
    """Runs a command in this process."""

    def run(*words):
        monkeypatch.setenv("GPUTUI_DEBUG", "1")
        monkeypatch.setattr(sys, "argv", ["gputui", *map(str, words)])
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        status = main()
        gc.enable()
        return Ran(status, *capfd.readouterr())

    return run


@pytest.fixture
def fake(tmp_path):
    """Puts a small shell script on the PATH."""

    def make(name, body):
        path = tmp_path / "bin" / name
        path.write_text(f"#!{shutil.which('bash')}\n{body}\n")
        path.chmod(0o755)

    return make


@pytest.fixture
def replay(fake, tmp_path):
    """Slurm's commands, replaying real jobs."""
    stand_ins = StandIns(tmp_path, fake)
    yield stand_ins
    stand_ins.calls()  # which fails if a column was asked for that has no record


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def watch(gputui, clock):
    """Runs `gputui watch` in a pipe, on a clock whose pauses take no time."""
    return lambda *words: gputui("watch", *words)


@pytest.fixture
def script(tmp_path):
    def write(header="", body="python train.py", base="-p gpu -t 60"):
        path = tmp_path / "job.sbatch"
        directives = "".join(f"#SBATCH {line}\n" for line in (base, *header.splitlines()))
        path.write_text(f"#!/bin/bash\n{directives}{body}\n")
        return path

    return write
