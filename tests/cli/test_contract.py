import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import gputui as package
from gputui.model.codes import Code
from tests.support import GPUTUI, IDLE, ROOT, Terminal

sys.path.insert(0, str(ROOT / "docs"))


def test_the_public_surface():
    assert package.__all__ == ["__version__"]


def test_the_json_of_a_request(gputui):
    answer = gputui("check", "--json", "--demo", "$ srun -p gpu -G 1 -C 80gb -t 10 --pty bash").json
    keys = ["source", "verdict", "summary", "options", "command", "fits", "findings", "fixes", "wait", "site"]
    assert list(answer) == keys and answer["site"] is None
    assert answer["options"] == ["--partition=gpu", "--gpus=1", "--constraint=80gb", "--time=10"]
    assert answer["command"] == f"srun {shlex.join(answer['options'])} --pty bash"
    assert answer["fits"] == [
        {"partition": "gpu", "nodes": ["amp02"], "free_now": ["amp02"], "gpus": 1, "cpus": 1, "memory_mib": 2048}
    ]


def test_the_json_of_the_gpus(gputui):
    rows = gputui("gpus", "--json", "--demo").json["gpus"]
    row = {"gres": "gpu", "type": "a100", "model": "NVIDIA A100", "vram_gb": [80], "total": 4, "free": 2}
    row |= {"nodes": ["amp02"], "partitions": ["gpu", "whole"], "usable": True}
    assert any(listed.items() >= row.items() for listed in rows)
    assert [(kind["gres"], kind["free"], kind["vram_gb"]) for kind in rows if kind["type"] == "l40s"] == [
        *[("gpu", 1, [48]), ("shard", 13, [])]
    ]
    assert [kind["nodes"] for kind in rows if not kind["usable"]] == [["hop01", "hop02"]]


@pytest.mark.parametrize(
    ("words", "status"),
    [
        *[("check --demo -p win -G2 -N1", 0), ("check --demo -p win -G3", 1), ("check -p gpu -G1", 0)],
        *[("check --demo", 2), ("build --demo --mem=lots", 2), ("build --demo --partiton=gpu", 2), ("gpus --dem", 2)],
        *[("gpus --from nowhere", 2), ("build --demo --script", 2), ("gpus --demo --fix", 2), ("--demo", 2)],
        *[("gpus", 3), ("build", 3), ("why", 3), ("snapshot x", 3), ("why --demo", 0), ("why --demo 99", 2)],
    ],
)
def test_exit_statuses(gputui, words, status):
    ran = gputui(*words.split())
    assert ran.status == status
    assert status < 2 or (ran.err.startswith("gputui: ") and not ran.out)


def test_standard_input():
    for text in ("#!/bin/sh\n#SBATCH -p win -G3\ntrue\n", "salloc -p win -G3\n"):
        ran = subprocess.run([*GPUTUI, "check", "--demo", "-"], input=text, capture_output=True, text=True)
        assert (ran.returncode, "twogpus" in ran.stdout) == (1, True)


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [("--help", "pydantic subprocess"), ("build --demo", "textual rich"), ("doctor", "textual")],
)
def test_a_path_imports_only_what_it_needs(words, unwanted):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *GPUTUI[1:], *words.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "gputui.cli.main" in imported and imported.isdisjoint(unwanted.split())


def test_the_screen_paints_before_the_heavy_imports():
    probe = "import sys, gputui.cli.screen, gputui.ui.app; print({'pydantic', 'pyparsing'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_the_builder_opens_without_the_readers_of_logs_and_commands():
    late = {"gputui.jobs.logs.events", "gputui.lint.body.job", "gputui.flow.port", "tree_sitter"}
    probe = "import sys, gputui.ui.main_screen; print(*sys.modules)"
    assert late.isdisjoint(subprocess.check_output([sys.executable, "-c", probe], text=True).split())


def test_the_cluster_is_read_once_with_clean_variables_and_m_goes_everywhere(gputui, slurm, script, monkeypatch):
    calls = slurm("[[ -z $SQUEUE_FORMAT$SLURM_TIME_FORMAT ]] || exit 1")
    monkeypatch.setenv("SQUEUE_FORMAT", "%i")
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    answers = gputui("check", "--json", "-M", "lab", *[script("-G1")] * 20).all
    assert {answer["summary"][:10] for answer in answers} == {"Starts now"}
    assert "--clusters=lab" in answers[0]["options"]
    made = calls.read_text().splitlines()
    assert len(made) == 8 and all("-M lab" in call for call in made if not call.startswith("sacctmgr"))


def test_a_script_that_is_ported_to_another_cluster_names_it(gputui, slurm, script):
    slurm()
    assert "#SBATCH --clusters=lab" in gputui("port", "-M", "lab", script("-G1", base="-p far-away")).out


def test_a_plugins_option_is_valid_where_sbatch_lists_it(gputui, slurm, fake):
    slurm()
    fake("sbatch", "echo '      --container-image=PATH  [pyxis]'")
    assert gputui("check", "--json", "-p", "gpu", "-G1", "--container-image", "x").json["verdict"] == "starts"
    assert gputui("check", "--json", "-p", "gpu", "-G1", "--container-mount=x").json["verdict"] == "never"


def test_what_the_environment_adds_is_shown_and_judged(gputui, monkeypatch):
    monkeypatch.setenv("SALLOC_QOS", "short")
    monkeypatch.setenv("SALLOC_PARTITION", "cpu")
    answer = gputui("build", "--json", "--from", IDLE, "--gres=gpu:2").json
    assert (answer["verdict"], "--qos=short" in answer["options"], "=cpu" in answer["command"]) == (
        "never",
        True,
        False,
    )


@pytest.mark.parametrize(
    ("line", "offered"),
    [("gputui ch", "check"), ("gputui build --demo --gres=gpu:R", "RTX2080:"), ("gputui --demo -p de", "debug")],
)
def test_bash_completion(fake, line, offered):
    fake("gputui", f'exec {shlex.join(GPUTUI)} "$@"')
    code = 'eval "$(gputui completion bash)"; COMP_POINT=${#COMP_LINE}; _gputui; echo "${COMPREPLY[@]}"'
    assert (
        subprocess.check_output(["bash", "-c", code], env=os.environ | {"COMP_LINE": line}, text=True).strip()
        == offered
    )


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_zsh_completion(fake):
    fake("gputui", f'exec {shlex.join(GPUTUI)} "$@"')
    terminal = Terminal(["zsh", "-f"], os.environ | {"PS1": "ready> "})
    terminal.child.send('autoload compinit; compinit -uD; eval "$(gputui completion zsh)"; echo $((6*7))\r')
    assert terminal.sees("42")
    terminal.child.send("gputui build --demo --gres=gpu:R\t")
    assert terminal.sees("--gres=gpu:RTX2080:")
    terminal.child.close(force=True)


def test_the_generated_docs_are_current():
    from generate import pages

    for path, text in pages().items():
        assert path.read_text() == text, "run `make docs`"


def test_the_manual_lists_every_code_with_its_severity():
    listed = re.findall(r"^\| `([a-z0-9-]+)` \| (\w+) \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted((code, code.severity) for code in Code)
