"""Finds out how a job was submitted. It stands apart from the review, since a job's logs are found by it too."""

import os
from functools import cache

from gputui.flow.load import ClusterReading
from gputui.host import job_files, logs, submitted
from gputui.jobs.submission import PastSubmission, SubmissionReader
from gputui.model.choices import UserChoices
from gputui.model.job_record import JobRecord
from gputui.slurm import history
from gputui.syntax.options import Dialect


def submission_of(reading: ClusterReading, job: JobRecord, *, may_ask: bool = False) -> PastSubmission:
    """How the job was submitted. `may_ask` lets Slurm be asked for its copy of the script, if that settles a doubt."""
    config = reading.cluster.config
    reader = SubmissionReader(
        job,
        Dialect(config.version),
        job_files,
        stored_script=cache(lambda: history.stored_script(job.raw_id, reading.origin.cluster) if may_ask else ""),
        present_folder=os.environ.get("PWD") or job.folder,  # getcwd fails in a folder that was deleted
        is_garbled=logs.is_garbled(job.submit_line.replace("$?", "") + job.folder),
    )
    return reader.read(submitted.record_of(config.name, job) if job.is_batch else None)


def choices_of(reading: ClusterReading, job: JobRecord) -> UserChoices | None:
    """What the job was built from, if gputui wrote its script and submitted it."""
    record = submitted.record_of(reading.cluster.config.name, job)
    return submitted.choices_for(record) if record else None
