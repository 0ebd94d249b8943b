"""Measures gputui beside its peers and a bare Textual app, in one run: `make bench`.

It must run as a user of a live cluster. Times are medians, of commands that take turns.
Name parts to run only those; `python benchmarks/run.py growth` needs no cluster and no listing.
"""

import itertools
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pexpect
from growth import CASES
from large import scaled
from timing import ROUNDS, in_turns, report, whole_run

BIN = Path(sys.executable).parent
GPUTUI, PEERS = str(BIN / "gputui"), Path(os.environ.get("PEERS", BIN))
LISTING = Path(os.environ.get("LISTING", Path(__file__).parents[2] / "shared/corpus/mit-engaging/nodes.txt"))
BARE = (
    "from textual.app import App\nfrom textual.widgets import Static\nclass A(App):\n "
    "def compose(s): yield Static('painted')\nA().run()"
)


def spawn(argv, state: str = "") -> pexpect.spawn:
    state = state or tempfile.mkdtemp(dir=os.getcwd())  # or gputui reopens on its last request
    env = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "XDG_STATE_HOME": state}
    child = pexpect.spawn(str(argv[0]), list(map(str, argv[1:])), env=env, dimensions=(24, 80), timeout=90)
    child.delaybeforesend = child.delayafterread = None
    return child


def left_on_a_request() -> str:
    state = tempfile.mkdtemp(dir=os.getcwd())
    child = spawn([GPUTUI, "--time=20", "--", "python", "train.py"], state)
    child.expect("STARTS NOW")
    time.sleep(1)  # the limits arrive, and are kept
    child.sendintr()
    child.expect(pexpect.EOF)
    assert os.listdir(f"{state}/gputui/last")
    return state


def until_shown(words: str, *argv, state: str = ""):
    def measure() -> float:
        began = time.perf_counter()
        child = spawn(argv, state)
        child.expect(words)
        took = time.perf_counter() - began
        child.close(force=True)
        return took

    return measure


def peak_mb(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def starting() -> None:
    times = in_turns(
        {
            "a bare Textual app paints": until_shown("painted", sys.executable, "-c", BARE),
            "gputui paints": until_shown("Reading the cluster", GPUTUI),
            "gputui shows the whole builder": until_shown("STARTS NOW", GPUTUI),
            "the same, on a stored last request": until_shown("STARTS NOW", GPUTUI, state=left_on_a_request()),
            "the same, with nothing kept": until_shown("STARTS NOW", "env", f"XDG_CACHE_HOME={os.devnull}", GPUTUI),
            "nodetop shows the cluster": until_shown("gpu", PEERS / "nodetop", "--backend", "slurm"),
            "slurmate paints": until_shown("(?i)job name", PEERS / "slurmate"),
        }
    )
    for name, took in times.items():
        report(name, took, "ms", times["a bare Textual app paints"])
    check = GPUTUI, "check", "-p", "gpu", "--gpus", "1", "--time", "1:00:00"
    times = in_turns(
        {
            "nodetop where": whole_run(PEERS / "nodetop", "where", "--backend", "slurm", "-g", "1", "-t", "1:00:00"),
            "slurmate check": whole_run(PEERS / "slurmate", "check", "-p", "gpu", "--gpus", "1", "--time", "1:00:00"),
            "gputui check, repeated": whole_run(*check),
            "the same, with nothing kept": whole_run(*check, env=os.environ | {"XDG_CACHE_HOME": os.devnull}),
            "the same, of a request that never starts": whole_run(*check, "--mem=100T"),
            "gputui jobs, repeated": whole_run(GPUTUI, "jobs"),
            "gputui doctor": whole_run(GPUTUI, "doctor"),
        }
    )
    for name, took in times.items():
        report(name, took, "ms", times["nodetop where"])
    times = in_turns(
        {"python -c pass": whole_run(sys.executable, "-c", "pass"), "gputui --help": whole_run(GPUTUI, "--help")}
    )
    for name, took in times.items():
        report(name, took, "ms", times["python -c pass"])


def polling() -> None:
    """Counts Slurm's commands in ten calls from an empty cache, with a running, a queued and an ended job."""

    def submit(*options: str) -> str:
        argv = ["sbatch", "--parsable", "-o", "/dev/null", "-t", "60", *options]
        return subprocess.run(argv, capture_output=True, text=True).stdout.strip()

    ours = [submit("--wrap=sleep 600"), submit("-p", "gpu", "--gres=gpu:t4:2", "--wrap=sleep 600")]
    submit("--wait", "--wrap=false")
    folder = Path(tempfile.mkdtemp(dir=os.getcwd()))
    for name in ("squeue", "sacct", "sacctmgr", "scontrol", "sshare", "sstat", "sbatch", "srun"):
        (folder / name).write_text(f'#!/bin/sh\necho {name} >>{folder}/calls\nexec {shutil.which(name)} "$@"\n')
        (folder / name).chmod(0o755)
    for words in (["jobs", "--json"], ["check", "--json", "-p", "gpu", "--gpus", "1"]):
        (folder / "calls").write_text("")
        env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)}
        for _ in range(10):
            whole_run(GPUTUI, *words, env=env)()
        report(f"ten times `gputui {words[0]}`", len((folder / "calls").read_text().split()), "Slurm commands")
    subprocess.run(["scancel", *ours], check=True)


def after_a_job() -> None:
    subprocess.run(["sbatch", "--wait", "-Q", "-o", "/dev/null", "-p", "gpu", "-G1", "--wrap=sleep 3"], check=True)
    time.sleep(5)
    report("gputui review", in_turns({"": whole_run(GPUTUI, "review")})[""], "ms")


def connecting() -> None:
    """ssh into an editor job, without the hop to the login node."""
    env = os.environ | {"HOME": os.getcwd()}
    os.makedirs(".ssh", 0o700, exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", "key"], check=True)
    Path("key.pub").rename(".ssh/authorized_keys")
    Path("sent").write_bytes(os.urandom(100 * 10**6))
    job = subprocess.run([GPUTUI, "submit", "--editor"], env=env, check=True, capture_output=True, text=True).stdout
    time.sleep(3)
    proxy = f"ProxyCommand=env HOME={os.getcwd()} {GPUTUI} connect"
    options = ("-qi", "key", "-o", proxy, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null")
    subprocess.run(["ssh", *options, "gpu", "true"], check=True)
    runs = {
        "ssh gpu true": whole_run("ssh", *options, "gpu", "true"),
        "100 MB by sftp": whole_run("scp", "-s", *options, "sent", f"gpu:{os.getcwd()}/arrived"),
    }
    for name, took in in_turns(runs).items():
        report(name, took, "ms")
    subprocess.run(["scancel", job.strip()], check=True)


def many_scripts() -> None:
    samples = sorted((Path(__file__).parents[1] / "tests/batch_scripts").glob("*.sbatch"))
    paths = [Path(f"{number}.sbatch") for number in range(500)]
    for number, (path, sample) in enumerate(zip(paths, itertools.cycle(samples))):
        path.write_bytes(sample.read_bytes().replace(b"--mem=20G", b"--mem=%dM" % (20000 + number)))
    report("check of 500 scripts", in_turns({"": whole_run(GPUTUI, "check", "--json", *paths)})[""], "ms")


def left_open() -> None:
    child = spawn([GPUTUI])
    child.expect("STARTS NOW")
    child.send("/8\t4\t32\t410G")
    child.expect([pexpect.TIMEOUT], timeout=2)

    def cpu_seconds() -> float:
        fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = cpu_seconds()
    child.expect([pexpect.TIMEOUT], timeout=30)
    report("CPU while left open, over 30 s", (cpu_seconds() - before) / 30 * 100, "%")
    report("peak memory on this cluster", peak_mb(child.pid), "MB")
    child.close(force=True)


def verdicts() -> None:
    from gputui.flow.load import load
    from gputui.model.request import Request
    from gputui.slurm.cluster_source import ClusterSource
    from gputui.suggest.fixes import fixes_for
    from gputui.verdict.judge import judge

    cluster = load(ClusterSource(str(LISTING))).cluster
    homes = [(kind, cluster.topology.first(kind.nodes).partitions[-1]) for kind in cluster.topology.kinds]
    alone, with_fixes = [], []
    for (kind, home), count, cpus, memory in itertools.product(homes, (1, 4, 9), (4, 200), ("16G", "3000G")):
        gres = ":".join(filter(None, ("gpu", kind.type, str(count))))
        request = Request({"partition": home, "gres": gres, "cpus-per-task": str(cpus), "mem": memory, "time": "60"})
        began = time.perf_counter()
        verdict = judge(cluster, request)
        alone.append(time.perf_counter() - began)
        fixes_for(cluster, request, verdict)
        with_fixes.append(time.perf_counter() - began)
    for name, times in (("a verdict", alone), ("a verdict with its fixes", with_fixes)):
        report(
            f"{name}, {len(cluster.nodes)} nodes, 95th percentile", statistics.quantiles(times, n=20)[-1] * 1000, "ms"
        )


def large_clusters() -> None:
    small, large = (scaled(LISTING, Path(f"{count}-nodes"), count, 0) for count in (1000, 10_000))
    times = in_turns({path: whole_run(GPUTUI, "build", "--from", path) for path in (small, large)})
    for path, took in times.items():
        report(f"build --from, {path}", took, "ms", times[small])

    child = spawn([GPUTUI, "--from", scaled(LISTING, Path("queued"), 10_000, 50_000)])
    child.expect("salloc")
    down, up, erase = "\x1b[B", "\x1b[A", "\x7f"
    keys = [
        *[down] * 9,
        *[up] * 9,
        "\t",
        "2",
        erase,
        "8",
        erase,
        "\t",
        *"128",
        *[erase] * 3,
        "\t",
        *"900",
        *[erase] * 3,
        "\t",
        *"600",
    ]
    took = []
    for key in keys:
        child.expect([pexpect.TIMEOUT], timeout=0.3)
        child.buffer, child._before = b"", child.buffer_type()
        began = time.perf_counter()
        child.send(key)
        if key != "\t":
            child.expect("salloc")  # the command is drawn after the verdict
            took.append(time.perf_counter() - began)
    report("key press to new verdict, 10,000 nodes, median", statistics.median(took) * 1000, "ms")
    report("the same, 95th percentile", statistics.quantiles(took, n=20)[-1] * 1000, "ms")
    report("the same, for the first key, 0.3 s after the start", took[0] * 1000, "ms")
    report("peak memory, 10,000 nodes and 50,000 queued jobs", peak_mb(child.pid), "MB")
    child.close(force=True)


def models() -> None:
    """What --model adds to `build`. The folder has as many tensors as DeepSeek-V3's."""
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.vram.models import write_model

    write_model(Path("shards"), size=60 * 10**9, shards=200, tensors=450)
    flags = [(), ("--vram", "66G"), ("--model", "org/Chat-30B"), ("--model", "shards")]
    times = in_turns({words: whole_run(GPUTUI, "build", "--demo", *words) for words in flags})
    for words, took in times.items():
        report(f"build --demo {' '.join(words)}", took, "ms", times[flags[0]])


def growth() -> None:
    """Ten times the input should take at most ten times as long."""
    for what, size, make in CASES:
        times = in_turns({count: whole_run(GPUTUI, *make(count)) for count in (size, 10 * size)}, min(ROUNDS, 3))
        for count, took in times.items():
            report(f"{what}: {count:,}", took, "ms", times[size])


PARTS = [starting, polling, after_a_job, connecting, many_scripts, left_open, models, growth]
if LISTING.exists():
    PARTS += [verdicts, large_clusters]
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for part in PARTS:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
