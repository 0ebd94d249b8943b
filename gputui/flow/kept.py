"""Tells which jobs `--keep` holds for a shell. Every start asks this, so it stands apart from entering them."""

import os
from typing import TYPE_CHECKING

from gputui.host import submitted
from gputui.model.choices import KEPT_NAME
from gputui.report import kept

if TYPE_CHECKING:  # `gputui shell` reads no cluster, and would start slower
    from gputui.flow.load import ClusterReading


def is_kept(cluster_name: str, job_id: str, job_name: str) -> bool:
    """Whether `--keep` started this job. One that the user named is known from gputui's record of it.

    The names must agree, since job numbers come round again.
    """
    return job_id.isdecimal() and job_name in (KEPT_NAME, submitted.name_if("kept", cluster_name, job_id))


def kept_notice(reading: "ClusterReading") -> str:
    """A reminder of the kept jobs that still hold a GPU, but for the one that gputui runs in. It may be empty."""
    cluster = reading.cluster
    if not reading.origin.is_live:
        return ""
    running = (job for job in cluster.my_jobs if job.state == "RUNNING" and job.id != os.environ.get("SLURM_JOB_ID"))
    jobs = [
        job
        for job in running
        if is_kept(cluster.config.name, job.id, (job.request and job.request.get("job-name")) or "")
    ]
    return kept.still_held(jobs, cluster.now, reading.origin.cluster) if jobs else ""
