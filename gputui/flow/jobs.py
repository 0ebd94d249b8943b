"""The user's own jobs in the queue."""

import re

from gputui.flow.load import ClusterReading
from gputui.model.cluster import Job
from gputui.model.errors import InputError, SlurmError


def checked_id(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,10}([_+][0-9]{1,10})?", text):
        raise InputError(f"{text!r} is not a job id, such as 1234 or 1234_5")
    return re.sub("[0-9]+", lambda number: str(int(number[0])), text)  # a log's name may pad it with zeros


def my_jobs(reading: ClusterReading) -> list[Job]:
    if "jobs" in reading.cluster.missing:
        problems = (str(problem.message) for problem in reading.cluster.problems if problem.query == "jobs")
        raise SlurmError(next(problems, "the snapshot has no queue"))
    return sorted(reading.cluster.my_jobs, key=lambda job: [int(number) for number in re.findall(r"\d+", job.id)])
