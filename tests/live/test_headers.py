"""A differential test: the real sbatch reads a random header, and then our `options` for it."""

import os
import random

import pytest

from gputui.model.codes import Code

pytestmark = pytest.mark.slurm
SPELLINGS = [
    ["-p gpu", "-pgpu", "--part gpu", "--partition='gpu'", "--partition=debug", "-p=gpu", "--partiton=gpu"],
    ["--gres=gpu:1", "--gres gpu:a100", "-G2", "--gpus-per-n=1", '--gres="gpu:t4:2"', "--gpu=1", "–gres=gpu:1"],
    ["-c4", "-c 2", "--cpus-per-t 3", "--cpus-per-task=2.5", "--cpus-per-task=+2", "--cpus 2"],
    [
        "--mem=4G",
        "--mem 2gb",
        "--mem=3000",
        "--mem=1.5G",
        "--mem = 4G",
        "--mem=2048K",
        "--mem-per-cpu=1G",
        "--mem=4GiB",
    ],
    ["-t 10", "-t1:30", "--time=0-0:20", "--time 00:05:00", "--time=12h", "--time=1-", "-t 5:", "--time=0:0:61"],
    [
        "-J a",
        "-J 'a b'",
        '--job-name="x#y"',
        "-J a#b",
        "-J a\\#b",
        "-J it's",
        "-J $USER",
        "-J a b",
        "-J a\\ b",
        "-J “a”",
    ],
    ["-N1", "-n 2", "--tasks-per-node=2", "-N 1-1", "-n two", "-HO", "--nodes=2-1"],
    [
        "--comment=''",
        "--mail-type=END",
        "--mail-type=SOON",
        "--requeue",
        "--requeue=yes",
        "--nice=5",
        "--exclusive=user",
    ],
    ["-C 'a100|t4'", "-C a100", "--constraint=", "-C [a100]", "--signal=B:USR1@60", "--open-mode=append", "-a 1-2"],
]
BETWEEN = ["", "# a note", "  # indented", "##SBATCH --mem=9T", " #SBATCH --mem=9T", "#sbatch -c 999", "true", "\t"]
COMPARED = [
    "Partition",
    "TimeLimit",
    "NumCPUs",
    "NumNodes",
    "NumTasks",
    "CPUs/Task",
    "MinMemoryNode",
    "MinMemoryCPU",
    "TresPerNode",
    "TresPerJob",
    "Features",
    "JobName",
    "Requeue",
    "Nice",
    "OverSubscribe",
    "ArrayTaskId",
]
OF_SYNTAX = set(list(Code)[: list(Code).index(Code.LATE_DIRECTIVE)])  # the group of files that sbatch refuses


def random_header(rng):
    lines = ["#!/bin/sh", "#SBATCH -p gpu -J job"]
    for group in rng.choices(SPELLINGS, k=rng.randint(2, 6)):
        directive = rng.choice(group[:4] if rng.random() < 0.7 else group)
        if rng.random() < 0.2 and lines[-1].startswith("#SBATCH"):
            lines[-1] += f" {directive}"
        else:
            lines.append(
                "#SBATCH" + rng.choice([" ", " ", "\t", "  "]) + directive + rng.choice(["", "", " # why", " "])
            )
        lines += [rng.choice(BETWEEN)] * (rng.random() < 0.2)
    return "\n".join([*lines, "true\n"])


def held_job(lab, *words):
    ran = lab.run("sbatch", "--parsable", "--hold", *words)
    job = lab.job(ran.out.strip()) if ran.status == 0 else None
    return job and {key: job.get(key) for key in COMPARED}


def test_the_same_acceptance_and_the_same_job(lab):
    rng = random.Random(int(os.environ.get("HEADER_SEED", 1)))
    paths = [lab.write(f"{number}.sh", random_header(rng)) for number in range(int(os.environ.get("HEADERS", 120)))]
    accepted, differences = 0, []
    for path, answer in zip(paths, lab.gputui("check", "--json", *paths).all, strict=True):
        real = held_job(lab, path)
        accepted += bool(real)
        if real:
            agrees = not any(one["code"] in OF_SYNTAX and one["severity"] == "error" for one in answer["findings"])
            agrees = agrees and real == held_job(lab, *answer["options"], "--wrap=true")
        else:
            agrees = answer["verdict"] == "never"
        differences += [] if agrees else [(path.read_text(), answer["summary"], real)]
    assert not differences, "\n".join(map(str, differences))
    assert 0.3 < accepted / len(paths) < 0.9
