"""Each kind of `scontrol update` that `why` can offer, against a twin that is submitted with the wanted options.

CI tries the first of each kind in updates.tsv on Slurm 22.05. For the whole table:
UPDATES_SUITE=trixie pytest -s -m slurm tests/live/test_updates.py   (or bookworm, or sid)
"""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from gputui.jobs.updates import JobCommands, SubmitDetails, as_submitted, update_words
from gputui.model.job import JobId
from gputui.syntax.arguments import option_words
from tests.support import cluster_of

pytestmark = pytest.mark.slurm
SUITE = os.environ.get("UPDATES_SUITE")
CASES = [line.split("\t") for line in Path(__file__).with_name("updates.tsv").read_text().splitlines()[1:]]
SETTING = """
sacctmgr -i add account other
sacctmgr -i add user labuser Account=other QOS=normal,short DefaultQOS=normal
scontrol create reservation ReservationName=later StartTime=now+9days Duration=60 Nodes=mixed01,cpu01 Users=labuser
scontrol create reservation ReservationName=now StartTime=now Duration=600 Nodes=cpu01 Users=labuser
scontrol create PartitionName=all Nodes=ALL
"""
# sbatch leaves some of its options in the job's environment, where srun finds them as they were before the update.
REPORT = r"""#!/bin/sh
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}
{
    scontrol -d show job $job${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
    echo kinds=$(scontrol show hostnames | sed 's/[0-9]*$//' | sort -u | paste -sd,)
    echo gpus_of_srun=$(srun --immediate=20 printenv CUDA_VISIBLE_DEVICES | tr , '\n' | wc -l)
} > got-${job}_$SLURM_ARRAY_TASK_ID
"""
COMPARED = re.compile(
    r"\b(?:Partition|Account|QOS|TimeLimit|(?:Alloc)?TRES|Reservation|JOB_GRES|kinds|gpus_of_srun)=\S+"
)


class Trial(NamedTuple):
    case: list[str]
    job: str  # or one task of it
    twin: str
    complaint: str
    is_offered: bool


def test_every_update_that_is_offered_gives_the_job_what_a_new_one_would_get(any_lab):
    lab = any_lab
    lab.use(suite="" if SUITE in (None, "bookworm") else SUITE)
    try:
        trials = tried(lab, CASES if SUITE else list({case[0]: case for case in reversed(CASES)}.values()))
    finally:
        lab.running = None  # it has another account now
    outcomes = [(trial, outcome_of(lab, trial)) for trial in trials]
    for trial, outcome in outcomes:
        print(*trial.case, "offered" if trial.is_offered else "withheld", outcome, sep=" | ")
    assert [trial.case for trial, outcome in outcomes if trial.is_offered and outcome != "works"] == []
    assert sum(trial.is_offered for trial in trials) > len(trials) / 3


def outcome_of(lab, trial):
    got, wanted = given(lab, trial.job), given(lab, trial.twin)
    if trial.complaint or not (got and wanted):
        return trial.complaint or f"{'the twin' if got else 'it'} does not start"
    return "works" if got == wanted else f"{' '.join(got - wanted)} instead of {' '.join(wanted - got)}"


def given(lab, job):
    """What the job says that it got, but for which of several alike nodes. Empty if it did not run."""
    path = min(lab.work.glob(f"got-{job}" if "_" in job else f"got-{job}_*"), default=None)
    return set(COMPARED.findall(re.sub(",billing=[0-9]+", "", path.read_text()))) if path else set()


def tried(lab, cases):
    """All are queued on a full cluster and changed there. Then it is emptied."""

    def each(lines):
        return lab.run("sh", lab.write("lines", "".join(f"echo $({line} 2>&1)\n" for line in lines))).out.splitlines()

    def submitted(requests):
        answers = each(f"sbatch --parsable -t 30 -o /dev/null {options} report" for options in requests)
        return [answer.split()[-1] for answer in answers]

    def filled(text):
        return text.replace("FAILED", failed).replace("BLOCKER", blocker)

    lab.run("sh", "-c", SETTING, user="root")
    lab.write("report", REPORT)
    failed = lab.submit("-p", "gpu", "-o", "/dev/null", "--wrap=false")
    lab.reaches(failed, "FAILED")
    blocker = lab.submit("-pall", "-N11", "--exclusive", "-t60", "-o/dev/null", "--wrap=sleep 999", user="labother")
    lab.reaches(blocker, "RUNNING")
    lab.run("scontrol", "update", "PartitionName=cpu", "State=DOWN", user="root")
    jobs = submitted(filled(options) for _, options, _ in cases)
    lab.until(lambda: "None" not in lab.run("squeue", "-h", "-t", "PD", "-o", "%r").out.split())
    lab.gputui("snapshot", "snapshot")
    cluster = cluster_of(lab.work / "snapshot")
    queued = {job.id.number: as_submitted(cluster, job) for job in cluster.my_jobs}
    targets, updates, twins, offered = [], [], [], []
    for job, (_, options, text) in zip(map(queued.__getitem__, jobs), cases):
        changes = {name: value or None for name, _, value in (word.partition("=") for word in filled(text).split())}
        targets.append("_".join(filter(None, (job.id.number, changes.pop("task", None)))))
        wanted = job.request.edited(changes)
        updates.append(shlex.join(["scontrol", "update", f"JobId={targets[-1]}", *update_words(job.request, wanted)]))
        twins.append(shlex.join(option_words(wanted)))
        commands = JobCommands(cluster, details_of=lambda _, text=options: SubmitDetails(text=text))
        offered.append(bool(commands.to_change(job, JobId(targets[-1]), wanted)))
    trials = list(map(Trial, cases, targets, submitted(twins), each(updates), offered))
    lab.run("sh", "-c", f"scancel {blocker}; scontrol update PartitionName=cpu State=UP", user="root")
    settle(lab)
    return trials


def settle(lab):
    """Until nothing has run for several passes of the scheduler."""
    seen = []

    def is_still():
        seen.append(lab.run("squeue", "-h", "-o", "%i %T").out)
        return not seen[-1] or (len(seen) > 15 and len(set(seen[-15:])) == 1 and "RUNNING" not in seen[-1])

    lab.until(is_still, within=600)
