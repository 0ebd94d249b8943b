"""The idle lab with a queue of one's own, as squeue would list it."""

import pytest

from gputui.forecast.from_cluster import QueueAtStart
from tests.slurm.listings import jobs_txt
from tests.support import IDLE, altered, cluster_of

NOW = round(cluster_of(IDLE).now)
JOB = {"JobArrayID": "7", "UserName": "other", "State": "PENDING", "Partition": "gpu", "Reason": "Priority"}
JOB |= {"TimeLimit": "1:00:00", "PriorityLong": "100", "tres-alloc": "cpu=1,mem=1G,node=1,gres/gpu=1"}
JOB |= {"Account": "physics", "QOS": "normal"}
MINE = {"UserName": "labuser"}


@pytest.fixture
def cluster(tmp_path):
    def having(*rows, **changes):
        folder = altered(tmp_path, IDLE, **changes)
        (folder / "jobs.txt").write_text(jobs_txt([JOB | row for row in rows]))
        return cluster_of(folder)

    return having


@pytest.fixture
def simulated(cluster):
    """Job 7, as the simulator gets it."""

    def job_7(*rows, **changes):
        waiting = QueueAtStart(cluster(*rows, **changes)).waiting.values()
        return next((job for job in waiting if job.id == "7"), None)

    return job_7
