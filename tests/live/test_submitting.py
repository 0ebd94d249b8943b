"""Sweeps, notebooks and second submissions, as they really run."""

import json
import os
import re
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.live.conftest import PROGRAM

pytestmark = pytest.mark.slurm
# Stands in for JupyterLab, unless JUPYTER_VENV names a venv that has it.
SERVER = """#!/usr/bin/python3
import http.server, os, sys
given = dict(word.split("=") for word in sys.argv if "=" in word)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path.endswith("=" + os.environ["JUPYTER_TOKEN"]) else 403)
        self.end_headers()
    def log_message(self, *_): pass
http.server.HTTPServer((given["--ip"], int(given["--port"])), Handler).serve_forever()
"""


def submitted(lab, *words, variables=()):
    """Submits a job, and gives gputui's record of it."""
    ran = lab.run(*variables, PROGRAM, "submit", *words)
    assert ran.status == 0, ran.err
    return json.loads((lab.work / f"home/gputui/submitted/lab/{ran.out.strip()}.json").read_text())["job"]


def test_each_task_of_a_sweep_gets_its_values_and_its_log_and_a_second_job_its_own_script(lab):
    lab.write("train.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    first = submitted(lab, "--sweep=lr=1e-3,$(id) 'x", "--sweep=seed=1..2", "train.py", "--lr={lr}", "{seed}")
    edited = Path(first["script"]).read_text() + "# mine\n"
    Path(first["script"]).write_text(edited)
    second = submitted(lab, "train.py", "again")
    lab.until(lambda: not lab.run("squeue", "-h").out)

    logs = [first["output"].replace("%A", first["job_id"]).replace("%a", str(task)) for task in range(4)]
    assert [json.loads(Path(log).read_text().splitlines()[-1]) for log in logs] == [
        [f"--lr={rate}", seed] for rate in ("1e-3", "$(id) 'x") for seed in "12"
    ]
    assert (second["argv"], Path(first["script"]).read_text()) == (["sbatch", "train-2.sbatch"], edited)
    assert Path(second["output"].replace("%j", second["job_id"])).read_text() == '["again"]\n'


def status_of(url):
    """As through the tunnel, where the browser knows the server as localhost."""
    request = urllib.request.Request(url, headers={"Host": "localhost"})
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).status
    except urllib.error.HTTPError as error:
        return error.code


def test_a_notebook_answers_at_its_link_and_its_token_stays_private(lab):
    if venv := os.environ.get("JUPYTER_VENV"):
        (lab.work / ".venv").symlink_to(venv)
    else:
        (lab.work / ".venv/bin").mkdir(parents=True)
        lab.write(".venv/pyvenv.cfg", "")
        lab.write(".venv/bin/activate", f"PATH={lab.work}/.venv/bin:$PATH")
        for name in ("jupyter", "jupyter-lab"):
            lab.write(f".venv/bin/{name}", SERVER)
    lab.write("site.toml", 'version = 1\nlogin_host = "login.example.org"\n')
    variables = [f"HOME={lab.work}/home", f"GPUTUI_SITE={lab.work}/site.toml"]
    job = submitted(lab, "--jupyter", variables=variables)
    assert job["notebook"]

    def address():
        row = json.loads(lab.run(*variables, PROGRAM, "jobs", "--json").out.splitlines()[0])
        return row["url"] and (row["url"], row["tunnel"])

    url, tunnel = lab.until(address)
    port, node = re.fullmatch(r"ssh -L (\d+):(\S+):\1 labuser@login.example.org", tunnel).groups()
    token = re.fullmatch(rf"http://localhost:{port}/\?token=(\w{{32}})", url)[1]
    assert [status_of(f"http://{node}:{port}/api/contents?token={given}") for given in (token, "0")] == [200, 403]

    assert lab.gputui("snapshot", "snapshot").status == 0
    assert token not in lab.run("ps", "axww", user="labother").out
    assert lab.run("grep", "-Rls", token, "--exclude-dir=.venv", ".", user="labother").out == ""
    assert lab.run("grep", "-Rl", token, "snapshot", f"slurm-{job['job_id']}.out").out == ""
    lab.run("scancel", job["job_id"])
    assert lab.until(lambda: not list(lab.work.glob("home/gputui/notebooks/*")))


def test_submit_takes_the_folders_venv_and_names_the_job_as_the_screen_does(lab):
    lab.run("python3", "-m", "venv", "--without-pip", ".venv")
    lab.write("train.py", "import sys; print(sys.prefix, *sys.argv[1:])")
    words = ("--output=logs/%x-%j.out", "--", "python", "train.py", "--port", "1")
    told = lab.gputui("submit", "--json", *words).json
    assert (told["verdict"], told["log"]) == ("starts", f"{lab.work}/logs/train-{told['job_id']}.out")
    watched = lab.gputui("watch", told["job_id"])
    assert (watched.status, watched.out) == (0, f"{lab.work}/.venv --port 1\n")

    terminal = lab.terminal("--sbatch", *words)
    terminal.sees("STARTS NOW")
    terminal.press("enter")
    terminal.sees("Submit this job?")
    terminal.press("enter")
    terminal.sees("Submitted batch job")
    terminal.press("q")
    terminal.ends()
    assert [path.name for path in lab.work.glob("*.sbatch")] == ["train.sbatch"]  # the same text needs no second file
    assert (lab.work / "train.sbatch").read_text() == told["script"]


def test_submit_leaves_an_own_script_as_it_is_and_submits_none_that_fails(lab):
    text = "#!/bin/bash\n#SBATCH -p gpu --gres=gpu:1 -t 5\n{}\n"
    script = lab.write("job.sbatch", text.format('echo "$@"'))
    job_id = lab.gputui("submit", "--time=7", script.name, "--port", "a b").out.strip()
    assert (lab.gputui("watch", job_id).out, lab.job(job_id)["TimeLimit"]) == ("--port a b\n", "00:07:00")
    assert script.read_text() == text.format('echo "$@"')

    lab.write("broken.sbatch", text.format("python train.py &"))
    for words in (["broken.sbatch"], ["--mem=9T", "job.sbatch"], ["--qos=none", "job.sbatch"]):
        ran = lab.gputui("submit", "--json", *words)
        assert (ran.status, ran.json["job_id"], ran.json["log"]) == (1, None, None)
        assert "error" in {finding["severity"] for finding in ran.json["findings"]}
    assert lab.run("squeue", "-h").out == ""
