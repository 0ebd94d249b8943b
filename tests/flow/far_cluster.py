"""A live cluster that is named with -M: a snapshot's nodes and queue, and jobs that the test writes."""

import time

from gputui.flow.load import load
from gputui.slurm.cluster_source import ClusterSource
from tests.slurm import listings
from tests.support import IDLE

SCRIPT = "#!/bin/bash\n#SBATCH -p gpu --gres=gpu:t4:1 --mem=8G -t 240\npython train.py\n"
JOB = {"JobID": "7", "JobIDRaw": "7", "JobName": "job.sh", "Partition": "gpu", "NodeList": "mixed01", "BatchFlag": "1"}
JOB |= {"AllocTRES": "cpu=1,mem=8G,node=1,gres/gpu=1", "TimelimitRaw": "240", "TimeLimit": "4:00:00"}
JOB |= {"ElapsedRaw": "60", "SubmitLine": "sbatch -o %j.out job.sh", "StdOut": "%j.out"}
WAITING = {"State": "PENDING", "NodeList": "", "Start": "", "End": ""}


def ago(seconds):
    return time.strftime("%FT%T", time.localtime(time.time() - seconds))


def job(job_id, state, raw_id=None, **more):
    return {"JobID": job_id, "JobIDRaw": raw_id or job_id, "State": state, **more}


class FarCluster:
    def __init__(self, folder, fake):
        self._folder, self._fake = folder, fake
        self._times = {"Submit": ago(600), "Start": ago(560), "End": ago(500), "WorkDir": str(folder)}
        (folder / "calls").touch()
        for name in ("scontrol", "sacctmgr", "sshare", "sstat", "sbatch", "salloc", "scancel", "srun"):
            self.answers(name)
        self.has()

    def reading(self, snapshot=IDLE, named="far"):
        reading = load(ClusterSource(str(snapshot)))
        reading.origin = ClusterSource(cluster=named)
        return reading

    def answers(self, name, body="true"):
        self._fake(name, f'line="{name} $*"; echo "${{line%%$\'\\n\'*}}" >>{self._folder}/calls\n{body}')

    def has(self, *accounted, queued=()):
        """What sacct and squeue say, whichever job they are asked about."""
        accounting, queue = ([JOB | self._times | row for row in rows] for rows in (accounted, queued))
        self.answers("sacct", f"[[ $* == *--duplicates* ]] || exit 0\n{listings.sacct(accounting)}")
        self.answers("squeue", f"[[ $* == *--states=all*-O* ]] || exit 0\n{listings.squeue(queue)}")

    def keeps_script(self, text=SCRIPT):
        (self._folder / "stored").write_text(text)
        self.answers("scontrol", f"[[ $* != *batch_script* ]] || cat {self._folder}/stored")

    def calls(self, start=""):
        return [line for line in (self._folder / "calls").read_text().split("\n")[:-1] if line.startswith(start)]

    def asked_about(self, command):
        """The values of --jobs, call by call."""
        words = (word for line in self.calls(f"{command} ") for word in line.split())
        return [word.removeprefix("--jobs=") for word in words if word.startswith("--jobs=")]

    def commands_sent_there(self):
        """Fails if any command was not told the cluster."""
        calls = [line for line in self.calls() if line != "scontrol --version"]
        assert [line for line in calls if " -M far " not in line and "--clusters=far" not in line] == []
        return {line.split()[0] for line in calls}
