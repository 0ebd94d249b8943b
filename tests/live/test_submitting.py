"""Sweeps, notebooks and second submissions, as they really run."""

import json
import os
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

pytestmark = pytest.mark.slurm
SUBMIT = """
import dataclasses, json, sys
from gputui.cli.args import read_args
from gputui.cli.choices import choices_of
from gputui.flow.build import build_request
from gputui.flow.launch import submit_batch
from gputui.flow.load import load
from gputui.flow.inputs import login_node_for
from gputui.host import submitted
args = read_args("", sys.argv[1:])
reading = load(args.origin, args.batch)
build = build_request(reading, login_node_for(reading), *choices_of(args, reading, scripts=True))
print(json.dumps(dataclasses.asdict(submitted.find("lab", submit_batch(build, set()).job_id))))
"""
ADDRESS = (
    "import sys; from gputui.host.job_files import notebook_of; print(*notebook_of('lab', sys.argv[1]) or (), sep='|')"
)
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
    ran = lab.run(*variables, sys.executable, "-c", SUBMIT, *words)
    assert ran.status == 0, ran.err
    return ran.json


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
    assert (second["argv"], Path(first["script"]).read_text()) == (["sbatch", "gputui-2.sbatch"], edited)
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
        return lab.run(*variables, sys.executable, "-c", ADDRESS, job["job_id"]).out.strip()

    url, tunnel = lab.until(address).split("|")
    port, node = re.fullmatch(r"ssh -L (\d+):(\S+):\1 labuser@login.example.org", tunnel).groups()
    token = re.fullmatch(rf"http://localhost:{port}/\?token=(\w{{32}})", url)[1]
    assert [status_of(f"http://{node}:{port}/api/contents?token={given}") for given in (token, "0")] == [200, 403]

    assert lab.gputui("snapshot", "snapshot").status == 0
    assert token not in lab.run("ps", "axww", user="labother").out
    assert lab.run("grep", "-Rls", token, "--exclude-dir=.venv", ".", user="labother").out == ""
    assert lab.run("grep", "-Rl", token, "snapshot", f"slurm-{job['job_id']}.out").out == ""
    lab.run("scancel", job["job_id"])
    assert lab.until(lambda: not address())
