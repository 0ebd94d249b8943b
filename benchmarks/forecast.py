"""The processor time and the memory of one forecast: `python benchmarks/forecast.py`. It needs no cluster.

The large clusters are drawn here: eight kinds of GPU, nine in ten of them in use, 300 users with fair shares, and
50 past jobs for each node, up to 50,000.
"""

import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from gputui.slurm.queries import JOB_FIELDS, SEPARATOR
from gputui.slurm.snapshot import DEMO

SIZES = ((12, 40), (100, 1_000), (600, 6_000), (1_000, 10_000), (10_000, 50_000))  # nodes, and queued jobs
CARDS = ("a100", "h100", "l40s", "v100", "a40", "h200", "t4", "l4")
REQUEST = ("--partition=all", "--gres=gpu:a100:4", "--cpus-per-task=16", "--mem=128G", "--time=8:00:00")
NOW = datetime.fromisoformat(json.loads(Path(DEMO, "meta.json").read_text())["time"]).replace(tzinfo=None)
WEIGHTS = "multifactor\nPriorityWeightFairShare = 10000\nPriorityWeightAge = 4000\nPriorityWeightJobSize = 500"


def moment(hours: float) -> str:
    return (NOW + timedelta(hours=hours)).isoformat(timespec="seconds")


def job(rng: random.Random, number: int, card: str, gpus: int, node: str = "") -> str:
    """One that runs on `node`, or else waits."""
    user, limit = rng.randrange(300), rng.choice((1, 2, 4, 8, 12, 23))
    ran, waited = rng.random() * limit / 2 if node else 0, rng.expovariate(1 / 6)
    cpus, memory = gpus * rng.choice((2, 4, 8)), gpus * rng.choice((16, 32, 64))
    fields = dict.fromkeys(JOB_FIELDS, "N/A") | {
        "JobArrayID": str(number),
        "UserName": f"someone{user}",
        "State": "RUNNING" if node else "PENDING",
        "Partition": rng.choice(("all", card)),
        "Account": "vision",
        "QOS": "normal",
        "NodeList": node,
        "StartTime": moment(-ran) if node else "N/A",
        "EndTime": moment(limit - ran) if node else "N/A",
        "tres-alloc": f"cpu={cpus},mem={memory}G,node=1,billing={cpus},gres/gpu={gpus}",
        "Reason": "None" if node else "Priority",
        "TimeLimit": f"{limit}:00:00",
        "tres-per-node": f"gres:gpu:{card}:{gpus}",
        "PriorityLong": str(round(33 * user + 24 * waited)),
        "SubmitTime": moment(-ran - waited),
        "EligibleTime": moment(-ran - waited),
    }
    return "".join(value + SEPARATOR for value in fields.values()) + "\n"


def past_job(rng: random.Random, number: int, cards: tuple[str, ...], span: float) -> str:
    """One that ended in the last `span` hours, as a line of past.txt."""
    limit, gpus, card = rng.choice((1, 2, 4, 8, 12, 23)), rng.choice((1, 1, 2, 2, 4)), rng.choice(cards)
    end = -rng.random() * span
    start = end - rng.random() * limit * 0.8
    eligible = moment(start - rng.expovariate(1 / 6))
    given = f"cpu={4 * gpus},gres/gpu:{card}={gpus},gres/gpu={gpus},mem={32 * gpus}G,node=1"
    who = f"{number}|someone{rng.randrange(300)}|{rng.choice(('all', card))}|normal"
    return f"{who}|{eligible}|{eligible}|{moment(start)}|{moment(end)}|{60 * limit}|1|{given}|COMPLETED\n"


def draw_cluster(folder: Path, node_count: int, queued: int) -> None:
    rng, cards, nodes, jobs = random.Random(1), CARDS[: node_count // 3], [], []
    for number in range(node_count):
        name, card = f"n{number}", cards[number % len(cards)]
        sizes = rng.choice(((4,), (2, 2), (2, 1, 1), (1, 1, 1, 1), (2, 1), (1, 1, 1)))
        jobs += [job(rng, len(jobs) + at, card, gpus, name) for at, gpus in enumerate(sizes, 1)]
        used = sum(sizes)
        nodes.append(
            f"NodeName={name} CPUAlloc={8 * used} CPUTot=48 RealMemory=512000 AllocMem={65536 * used} State=MIXED "
            f"Gres=gpu:{card}:4 GresUsed=gpu:{card}:{used} Partitions=all,{card}\n"
        )
    jobs += [job(rng, 10**6 + at, rng.choice(cards), rng.choice((1, 1, 2, 2, 4, 4))) for at in range(queued)]
    shutil.copytree(DEMO, folder, ignore=shutil.ignore_patterns("history.json"))
    config = (folder / "config.txt").read_text().replace("basic", WEIGHTS)
    texts = {
        "nodes": nodes,
        "jobs": jobs,
        "partitions": [f"PartitionName={name} State=UP MaxTime=1-00:00:00\n" for name in ("all", *cards)],
        "config": [line for line in config.splitlines(keepends=True) if "SchedulerParameters" not in line],
        "past": [past_job(rng, 10**7 + at, cards, 80) for at in range(50 * min(node_count, 1_000))],
        "shares": ["physics||0.5\n"],
        "reservations": [],
    }
    for name, lines in texts.items():
        (folder / f"{name}.txt").write_text("".join(lines))


def measure(folder: str) -> None:
    """In a process of its own, so that the imports count and the peak is this cluster's."""
    import gc

    from gputui.flow.load import load
    from gputui.model.request import Request
    from gputui.slurm.cluster_source import ClusterSource
    from gputui.verdict.judge import judge

    gc.disable()  # as the commands do
    reading = load(ClusterSource(folder))
    verdict = judge(reading.cluster, Request(dict(option.removeprefix("--").split("=") for option in REQUEST)))
    began = time.process_time()
    (wait,) = reading.waits_for([verdict])
    took, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{took:5.2f} s {peak:4.0f} MB {len(wait.samples):4} runs   {wait.about}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for node_count, queued in SIZES:
            folder = Path(scratch, str(node_count))
            draw_cluster(folder, node_count, queued)
            print(f"{node_count:6,} nodes {queued:6,} queued  ", end="", flush=True)
            subprocess.run([sys.executable, __file__, folder], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
