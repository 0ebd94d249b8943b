"""ssh into a job, with OpenSSH's own client and server. As labother, whose processes no other test sees."""

import contextlib
import filecmp
import json
import os
import shlex
import socket
import subprocess
import urllib.request

import pytest

from tests.live.conftest import PROGRAM
from tests.support import Ran

pytestmark = pytest.mark.slurm
USER = "labother"
SUITES = ["", "trixie", *["sid"] * bool(os.environ.get("LAB_SID"))]
on_each_release = pytest.mark.parametrize("ada", SUITES, indirect=True)
# An editor job's minute takes no time, once there is a file `hurry`.
SLEEP = """#!/bin/bash
[[ $1 == 60 ]] || exec /bin/sleep "$@"
until [[ -f hurry ]]; do /bin/sleep 0.1; done
echo >>minutes
"""


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


class Researcher:
    """A user with a computer of their own, a key, and the block that gputui printed for them."""

    def __init__(self, lab):
        self.lab, self.work, self.started = lab, lab.work, []
        for name in ("key", "wrong"):
            subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", self.work / name], check=True)
        lab.run("bash", "-c", "mkdir -m700 home home/.ssh bin && cp key.pub home/.ssh/authorized_keys", user=USER)
        lab.write("bin/sleep", SLEEP)
        lab.write("site.toml", 'version = 1\nlogin_host = "login.example.org"\n')
        self.variables = [f"HOME={self.work}/home", f"GPUTUI_SITE={self.work}/site.toml"]
        # This ssh stands in for the hop to the login node, which one test takes for real.
        hop = shlex.join(lab.argv([*self.variables, "bash", "-c"], USER))
        (self.work / "own").mkdir()
        own = f"exec /usr/bin/ssh -F {self.work}/config"
        lab.write("own/ssh", f'#!/bin/bash\n[[ $1 == *@login.example.org ]] && exec {hop} "${{*:2}}"\n{own} "$@"\n')
        self.env = lab.env | {"PATH": f"{self.work}/own:{lab.env['PATH']}"}
        self.configure()

    def configure(self, more="", key="key"):
        rest = f"Host *\nIdentityFile {self.work}/{key}\nUserKnownHostsFile {self.work}/known\nBatchMode yes\n"
        block = self.gputui("connect", "--config").out
        self.lab.write("config", f"{more}{block}{rest}StrictHostKeyChecking accept-new\nLogLevel ERROR\n")

    def gputui(self, *words, variables=()):
        return self.lab.run(*self.variables, *variables, PROGRAM, *words, user=USER)

    def starts(self, *words, variables=()):
        path = f"PATH={self.work}/bin:{self.work}/../lab/bin:/usr/bin:/bin"
        ran = self.gputui("submit", "--partition=gpu", *words, variables=[path, *variables])
        assert ran.status == 0, ran.err
        job_id = ran.out.strip()
        self.lab.reaches(job_id, "RUNNING")
        if "--editor" in words:
            self.lab.until(lambda: "ready" in self.log(job_id))
        return job_id

    def log(self, job_id):
        return "".join(path.read_text() for path in self.work.glob(f"slurm-{job_id}.out"))

    def row(self, job_id):
        rows = map(json.loads, self.gputui("jobs", "--json").out.splitlines())
        return next(row for row in rows if row["job_id"] == job_id)

    def begins(self, line):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.started.append(subprocess.Popen(f"exec {line}", shell=True, env=self.env, cwd=self.work, **pipes))
        return self.started[-1]

    def runs(self, line, typed=""):
        client = self.begins(line)
        out, err = client.communicate(typed.encode(), timeout=100)
        return Ran(client.returncode, out.decode(), err.decode())

    def fetches(self, url):
        def fetched():
            with contextlib.suppress(OSError), urllib.request.urlopen(url) as answer:
                return answer.read().decode()

        return self.lab.until(fetched)

    def steps(self, job_id):
        steps = self.lab.run("squeue", "-hs", f"--jobs={job_id}", "-o", "%i").out.split()
        return [step for step in steps if step[-1].isdecimal()]


@pytest.fixture
def ada(any_lab, request):
    any_lab.use(suite=getattr(request, "param", ""))
    researcher = Researcher(any_lab)
    yield researcher
    for process in researcher.started:
        process.terminate()
        process.communicate()


def test_the_printed_block_leads_through_a_login_node_whose_ssh_commands_lack_slurm(ada):
    lab, port = ada.lab, free_port()
    job_id = ada.starts("--editor")
    lab.write("home/.bash_profile", f"echo Welcome\nPATH={lab.env['LAB_DIR']}/bin:/usr/bin:/bin\n")
    lab.run("ssh-keygen", "-q", "-N", "", "-f", "home/login_key", user=USER)
    lab.run("bash", "-c", "mkdir few && ln -s /usr/bin/env few/", user=USER)
    variables = " ".join((*ada.variables, f"PATH={lab.work}/few", f"SLURM_CONF={lab.env['LAB_DIR']}/slurm.conf"))
    settings = (f"ListenAddress 127.0.0.1:{port}", f"SetEnv {variables}", "StrictModes no", "PidFile none")
    keys = (f"HostKey {lab.work}/home/login_key", f"AuthorizedKeysFile {lab.work}/home/.ssh/authorized_keys")
    lab.write("sshd_config", "\n".join((*settings, *keys, "")))
    sshd = lab.argv(["/usr/sbin/sshd", "-D", "-f", lab.work / "sshd_config"], USER)
    ada.begins(f"bash -c {shlex.quote(f'{shlex.join(sshd)} & read; pkill -P $!')}")
    lab.write("own/ssh", f'#!/bin/bash\nexec /usr/bin/ssh -F {lab.work}/config "$@"\n')
    ada.configure(f"Host login.example.org\nHostName 127.0.0.1\nPort {port}\n")
    try:
        lab.until(lambda: ada.runs(f"ssh {USER}@login.example.org true").status == 0)
        assert ada.runs("ssh gpu 'echo $SLURM_JOB_ID'") == (0, f"{job_id}\n", "")
    finally:
        ada.started[0].communicate(b"\n")


def test_a_session_has_the_jobs_gpus_variables_and_venv_and_shows_no_secret(ada):
    ada.lab.run("python3", "-m", "venv", "--without-pip", ".venv", user=USER)
    job_id = ada.starts(
        "--editor", "--gres=gpu:2", "-c8", variables=["HF_TOKEN=hf_se cret", 'ODD=a"\nb', "TMUX=/tmp/x"]
    )
    printed = "$SLURM_JOB_ID|$CUDA_VISIBLE_DEVICES|$SLURM_CPUS_PER_TASK|$HF_TOKEN|$TMUX|$(command -v python)"
    ran = ada.runs("ssh -T gpu bash", f'echo "{printed}"; ps axww; exit 7')  # as VS Code starts its server
    first, processes = ran.out.split("\n", 1)
    assert (ran.status, first) == (7, f"{job_id}|0,1|8|hf_se cret||{ada.work}/.venv/bin/python")
    assert "hf_se" not in processes and ada.lab.run("grep", "-rls", "hf_se", "home", user=USER).out == ""
    assert ada.lab.until(lambda: not ada.steps(job_id))

    in_terminal = ada.runs("ssh -tt gpu", "tty && command -v python; exit\n")
    assert f"{ada.work}/.venv/bin/python" in in_terminal.out or "/dev/pts is mounted without gid=5" in in_terminal.err


def test_files_and_ports_pass_and_two_connections_run_at_once(ada):
    ada.starts("--editor")
    (ada.work / "sent").write_bytes(os.urandom(100 * 10**6))
    inside, forwarded, socks = free_port(), free_port(), free_port()
    serving = f"cd {ada.work}; python3 -m http.server {inside} --bind 127.0.0.1 & read; kill $!"
    ada.begins(f"ssh -L {forwarded}:localhost:{inside} -D {socks} gpu {shlex.quote(serving)}")
    assert ada.fetches(f"http://127.0.0.1:{forwarded}/key.pub").startswith("ssh-ed25519")
    with socket.create_connection(("127.0.0.1", socks)) as proxy:
        proxy.sendall(b"\4\1" + inside.to_bytes(2) + b"\x7f\0\0\1\0")
        assert proxy.recv(8)[1] == 0x5A  # granted
    far = f"{ada.work}/home"
    assert ada.runs("sftp -S ssh -b - gpu", f"put sent {far}/big\nget {far}/big back\n").status == 0
    assert filecmp.cmp(ada.work / "sent", ada.work / "back", shallow=False)
    for tool in ("scp -S ssh", "rsync"):
        assert ada.runs(f"{tool} key.pub gpu:{far}/{tool[0]}").status == 0
        assert filecmp.cmp(ada.work / "key.pub", f"{far}/{tool[0]}", shallow=False)
    for name in ("sent", "back", "home/big"):
        (ada.work / name).unlink()


def test_only_the_users_own_key_enters_and_the_host_key_stays(ada):
    first = ada.starts("--editor")
    at_once = [ada.begins("ssh gpu true") for _ in range(2)]
    assert [client.wait(60) for client in at_once] == [0, 0]
    assert "Permission denied (publickey)." in ada.runs("ssh labuser@gpu true").err
    ada.lab.run("scancel", first, user=USER)
    second = ada.starts("--editor", variables=[f"EBROOT{number}=x" for number in range(1200)])  # more than sshd takes
    assert ada.runs("ssh -o StrictHostKeyChecking=yes gpu 'echo $SLURM_JOB_ID'").out == f"{second}\n"
    assert [path.stat().st_mode & 0o777 for path in ada.work.glob("home/gputui/ssh/*")] == [0o600]
    ada.configure(key="wrong")
    ran = ada.runs("ssh gpu true")
    assert ran.status == 255 and "Permission denied (publickey)." in ran.err


def test_the_latest_editor_job_comes_first_and_a_second_node_can_be_named(ada):
    ran = ada.runs("ssh gpu true")
    assert "you have no running job; `gputui submit --editor`" in ran.err and ada.lab.run("squeue", "-h").out == ""
    editor = ada.gputui("submit", "--editor", "--job-name=mine", "-HN2", "--gres=gpu:RTX2080:1").out.strip()
    later = ada.starts("--", "/bin/sleep", "99")
    assert f"job {editor} has not started yet" in ada.runs("ssh gpu true").err
    ada.lab.run("scontrol", "release", editor, user=USER)
    ada.lab.reaches(editor, "RUNNING")
    where = "'echo $SLURM_JOB_ID $SLURMD_NODENAME $SLURM_GPUS_ON_NODE'"
    assert ada.runs(f"ssh gpu {where}").out == f"{editor} rtx01 1\n"
    proxy = f"ProxyCommand=ssh {USER}@login.example.org {PROGRAM} connect {editor} --on rtx02"
    assert ada.runs(f"ssh -o '{proxy}' gpu {where}").out == f"{editor} rtx02 1\n"
    ada.lab.run("scancel", editor, user=USER)
    assert ada.runs(f"ssh gpu {where}").out.split()[0] == later


@on_each_release
def test_an_editor_job_lasts_while_it_is_used_and_then_ends_by_itself(ada):
    job_id = ada.starts("--editor", "--monitor", variables=["SLURM_STEP_ID=1"])  # as from an editor's terminal
    minutes = ada.lab.write("minutes", "")
    minutes.chmod(0o666)

    def lasts_for_35_minutes():
        until = len(minutes.read_text()) + 35
        ada.lab.until(lambda: len(minutes.read_text()) > until or "unused" in ada.log(job_id).partition("\n")[2])
        assert ada.log(job_id).count("\n") == 1 + ("nvidia-smi" in ada.log(job_id))

    server = f"{ada.work}/home/.vscode-server/bin"
    ada.lab.run("install", "-D", "/bin/bash", f"{server}/node", user=USER)
    waits = f"mkfifo {server}/never; read -t 100 <>{server}/never"
    leaves = f"nohup {server}/node -c {shlex.quote(f'bash -c {waits!r}; :')} &>/dev/null &"
    session = ada.begins(f"ssh gpu {shlex.quote(f'{leaves} echo $!; read')}")
    editors_server = session.stdout.readline().decode().strip()
    (ada.work / "hurry").touch()
    lasts_for_35_minutes()

    work = ada.runs("ssh gpu 'nohup /bin/sleep 99 &>/dev/null & echo $!'").out.strip()
    session.kill()
    lasts_for_35_minutes()
    assert len(ada.steps(job_id)) == 2  # with cgroups, a step's end would kill what it left

    ada.lab.run("kill", work, user=USER)
    ada.lab.reaches(job_id, "COMPLETED")
    assert "ends in 5 minutes unless you connect" in ada.log(job_id)
    assert ada.row(job_id)["cause"] is None and not list(ada.work.glob("home/gputui/notebooks/*"))
    ada.lab.run("pkill", "-P", editors_server, user=USER)


def test_a_server_on_the_loopback_is_reached_by_its_line_and_an_open_one_is_warned_of(ada):
    def serves(port, address):
        return ada.starts("--port", port, "--", "python3", "-m", "http.server", port, "--bind", address)

    port, other, own = free_port(), free_port(), free_port()
    job_id = serves(port, "127.0.0.1")
    row = ada.lab.until(lambda: (row := ada.row(job_id))["url"] and row)
    assert (row["url"], row["warning"]) == (f"http://localhost:{port}/", None)
    ada.begins(row["tunnel"].replace(f"-L {port}", f"-L {own}"))  # here the node's loopback is the computer's too
    assert ada.fetches(f"http://127.0.0.1:{own}/key.pub").startswith("ssh-ed25519")

    second = ada.gputui("submit", "--port", port, "--", "/bin/sleep", "99").out.strip()
    assert ada.gputui("watch", second).status == 1 and "address already in use" in ada.log(second)

    open_job = serves(other, "0.0.0.0")
    row = ada.lab.until(lambda: (row := ada.row(open_job))["url"] and row)
    assert row["tunnel"].endswith(f":{other} {USER}@login.example.org") and "Anyone on the cluster" in row["warning"]


@on_each_release
def test_work_outlives_a_cut_connection_and_the_jobs_end_closes_a_session(ada):
    job_id = ada.starts("--editor")
    flood = ada.begins("ssh gpu 'nohup /bin/sleep 99 &>/dev/null & echo $!; exec cat /dev/zero'")
    work = flood.stdout.readline().decode().strip()
    flood.terminate()
    ada.lab.until(lambda: ada.lab.run("pgrep", "-U", USER, "-x", "sshd|cat").status == 1)
    session = ada.begins("ssh gpu 'echo in; read'")
    assert session.stdout.readline() == b"in\n"
    assert len(ada.steps(job_id)) == 2 and ada.lab.run("kill", work, user=USER).status == 0
    assert ada.lab.until(lambda: len(ada.steps(job_id)) == 1)

    ada.lab.run("scancel", job_id, user=USER)
    assert session.wait(60) == 255
    assert f"the session in job {job_id} was ended from outside" in session.stderr.read().decode()
