"""A notebook's script. JUPYTER_VENV names a venv with JupyterLab, for the tests that need the real one."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gputui.host.job_files import posted_address
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.model.site import Site
from gputui.scripts.batch import batch_script
from gputui.scripts.vendors import NVIDIA

SCRIPT = batch_script(Request({}), ScriptOptions(jupyter=True), Site(), NVIDIA, None)
SERVER = """
import http.server, os, sys
given = dict(word.split("=") for word in sys.argv if "=" in word)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(int(os.environ["STATUS"]))
        self.end_headers()
http.server.HTTPServer((given["--ip"], int(given["--port"])), Handler).serve_forever()
"""


def without_a_server(**variables):
    unconnected = SCRIPT.replace("/dev/tcp/", "/no/such/")
    env = os.environ | {"SLURM_JOB_ID": "1", "SLURM_SUBMIT_HOST": "login", "USER": "ada", **variables}
    return subprocess.run(["bash", "-c", unconnected], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("own_name", "submit_host", "route", "listens_on"),
    [
        ("10.0.0.5", "login", "", "gpu1"),
        ("127.0.1.1", "gpu1", "", "gpu1"),
        ("127.0.1.1", "login", "10.0.0.1 dev eno2 src 10.0.0.5 uid 1000", "10.0.0.5"),
        ("::1 127.0.1.1", "login", "", "192.0.2.5"),
    ],
)
def test_the_server_listens_only_where_the_tunnel_arrives(fake, own_name, submit_host, route, listens_on):
    fake("hostname", f"case $1 in -i) echo {own_name};; -I) echo fd00::5 192.0.2.5 10.0.0.5;; *) echo gpu1;; esac")
    fake("getent", "echo 10.0.0.1 STREAM login")
    fake("ip", f"[[ $3 == 10.0.0.1 ]] && echo {route}")
    fake("jupyter", 'echo "$2"')
    lines = without_a_server(SLURM_SUBMIT_HOST=submit_host).stdout.splitlines()
    assert lines[0].endswith(f"ssh -L 8001:{listens_on}:8001 ada@{submit_host}")
    assert lines[-1] == f"--ip={listens_on}"


def test_the_token_is_in_the_first_config_and_neither_on_the_command_line_nor_in_the_log(fake):
    fake("hostname", "echo gpu1")
    fake(
        "jupyter",
        'cp "${JUPYTER_CONFIG_PATH%%:*}/jupyter_server_config.json" config; echo "$* $JUPYTER_CONFIG_PATH" >words; '
        'echo "GET /?token=$JUPYTER_TOKEN" >&2; exit 3',
    )
    ran = without_a_server(JUPYTER_CONFIG_PATH="/mine")
    token = json.loads(Path("config").read_text())["ServerApp"]["PasswordIdentityProvider"]["token"]
    assert (len(token), ran.returncode, ran.stdout.splitlines()[-1]) == (32, 3, "GET /?token=...")
    assert token not in ran.stdout + ran.stderr + Path("words").read_text()
    assert Path("words").read_text().endswith(":/mine\n")
    assert list(Path.home().glob(".local/state/gputui/notebooks/*")) == []


@contextlib.contextmanager
def serving(fake, **variables):
    """The script, on a free port of the loopback. Gives its address once it has one, or None once it has ended."""
    fake("hostname", "echo 127.0.0.1")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    script = SCRIPT.replace("$((8000 + SLURM_JOB_ID % 10000))", str(port))
    slurm = {"SLURM_JOB_ID": "1", "SLURM_CLUSTER_NAME": "lab", "SLURM_SUBMIT_HOST": "127.0.0.1"}
    with open("log", "w") as log:
        job = subprocess.Popen(
            ["bash", "-c", script], env=os.environ | slurm | variables, stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 60
        while not (address := posted_address("lab", "1")) and job.poll() is None:
            assert time.monotonic() < deadline, Path("log").read_text()
            time.sleep(0.05)
        yield address and (port, address.url.partition("=")[2])
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()


@pytest.fixture
def stand_in(fake):
    Path("server.py").write_text(SERVER)
    fake("jupyter", f'exec {sys.executable} server.py "$@"')


@pytest.mark.parametrize("is_inherited", [True, False])
def test_the_address_lies_under_the_jobs_state_home(fake, stand_in, monkeypatch, tmp_path, is_inherited):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with serving(fake, STATUS="403", **({} if is_inherited else {"XDG_STATE_HOME": ""})) as address:
        state = tmp_path / ("state" if is_inherited else "home/.local/state")
        assert address[1] in (state / "gputui/notebooks/lab-1/address").read_text()
        assert [path for path in state.rglob("*") if path.stat().st_mode & 0o077] == []


def test_a_server_that_asks_for_no_token_is_stopped(fake, stand_in):
    with serving(fake, STATUS="200") as address:
        assert address is None
    assert "the notebook is stopped" in Path("log").read_text()


def test_the_server_and_the_monitor_end_with_the_script(fake, monkeypatch):
    fake("hostname", "echo gpu1")
    fake("jupyter", ": >serving; exec sleep 99")
    fake("nvidia-smi", "while echo sample; do sleep 0.1; done")
    fake("program", "until [[ -f serving && -s gpu-1.log ]]; do sleep 0.05; done")
    script = batch_script(Request({}, ("program",)), ScriptOptions(jupyter=True, monitor=True), Site(), NVIDIA, None)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    job = subprocess.Popen(["bash", "-c", script.replace("/dev/tcp/", "/no/such/")], stderr=subprocess.PIPE)
    assert job.wait(30) == 0
    job.communicate(timeout=30)  # until all that the script left behind has ended
    assert list(Path.home().glob(".local/state/gputui/notebooks/*")) == []


PASSWORD = "sha1:67c9e60bb8b6:9ffede0825894254b2e042ea597d771089e11aed"
OPEN = """
for app in (c.ServerApp, c.NotebookApp, c.LabApp):
    app.token = app.password = ''
    app.ip, app.port, app.allow_origin, app.base_url = '127.0.0.2', 0, '*', '/elsewhere/'
    app.disable_check_xsrf = c.ServerApp.allow_unauthenticated_access = True
c.IdentityProvider.token = c.PasswordIdentityProvider.token = c.ServerApp.IdentityProvider.token = ''
c.ServerApp.PasswordIdentityProvider.token = ''
c.Application.log_level = 'DEBUG'
"""
ANYONE = """
from jupyter_server.auth import IdentityProvider, User
class Anyone(IdentityProvider):
    def get_user(self, handler):
        return User('anyone')
c.ServerApp.identity_provider_class = Anyone
"""
CONFIGS = {
    "none": {},
    "empty token": {"jupyter_server_config.py": "c.ServerApp.token = ''"},
    "own token": {"jupyter_server_config.json": '{"IdentityProvider": {"token": "mine"}}'},
    "old token": {"jupyter_notebook_config.json": '{"NotebookApp": {"token": ""}}'},
    "password": {"jupyter_lab_config.py": f"c.ServerApp.password = {PASSWORD!r}; c.ServerApp.password_required = True"},
    "own provider": {"jupyter_server_config.py": ANYONE},
    "all open": {f"jupyter_{name}config.py": OPEN for name in ("", "server_", "lab_", "notebook_")},
}


def status_of(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


@pytest.mark.skipif("JUPYTER_VENV" not in os.environ, reason="set JUPYTER_VENV to a venv with JupyterLab")
@pytest.mark.parametrize("config", CONFIGS)
def test_jupyterlab_demands_the_token_whatever_its_config_says(fake, config):
    folder = Path.home() / ".jupyter"
    folder.mkdir(parents=True)
    Path("notes").mkdir()
    Path("notes/mine.txt").touch()
    kept = {"ServerApp": {"allow_root": True, "root_dir": os.path.abspath("notes")}}
    for name, text in ({"jupyter_config.json": json.dumps(kept)} | CONFIGS[config]).items():
        (folder / name).write_text(text)
    with serving(fake, PATH=f"{os.environ['JUPYTER_VENV']}/bin:{os.environ['PATH']}") as address:
        assert address, Path("log").read_text()
        port, token = address
        queries = ("", "?token=", "?token=mine", f"?token={token}")
        assert [status_of(port, f"/api/contents/mine.txt{query}") for query in queries] == [403, 403, 403, 200]
        assert status_of(port, f"/?token={token}") == 302
    assert token not in Path("log").read_text()
