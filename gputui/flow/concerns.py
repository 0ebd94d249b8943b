"""What is amiss with a job that runs or has run, as far as files tell: its GPUs' logs, and its progress bar."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache

from gputui.flow.load import ClusterReading
from gputui.flow.submissions import submission_of
from gputui.host import files, gpu_logs, logs, submitted
from gputui.jobs.gpu_use import TOO_SHORT_TO_JUDGE, concerns_of, has_lasted, use_lately, use_over
from gputui.jobs.logs.log_files import CLOCKS_DIFFER, LogFile
from gputui.jobs.pace import Pace, pace_in, too_slow
from gputui.jobs.rows import JobRow
from gputui.jobs.script_reads import most_runs
from gputui.model.codes import Code
from gputui.model.format import span
from gputui.model.job_record import JobRecord
from gputui.model.usage import Concern, Moment

_BAR_BYTES = 2**15
_FRESH, _DYING = 20, 300  # seconds
_LEAST_MEASURED = 8  # seconds
_PAST_ITS_START = 1800  # seconds


def concerns_in(reading: ClusterReading, row: JobRow) -> tuple[Concern, ...]:
    """What to mark a job with in a list. It asks Slurm nothing, and starts no step."""
    job = row.focus
    if job.state == "RUNNING":
        lasting = _lasting_concerns(job, recent_moments(reading, job))
        awaits_its_user = bool(row.server or row.editor)
        of_gpus = (concern for concern in lasting if not awaits_its_user or concern.code is not Code.IDLE_GPU)
        return (*lateness(reading, job, row.logs), *of_gpus)
    was_cut_short = job.state != "COMPLETED" and (job.ended or 0) - (job.started or 0) < TOO_SHORT_TO_JUDGE
    if job.phase != "ended" or not job.nodes or not job.is_batch or was_cut_short:
        return ()
    use = use_over(moments_of_whole_run(reading, job, "samples"))
    found = tuple(concern for concern in concerns_of(use, job.cpus) if concern.code is not Code.VRAM_NEARLY_FULL)
    if not found or use.seconds < _LEAST_MEASURED:
        return ()
    record = submitted.record_of(reading.cluster.config.name, job)
    return () if record and (record.notebook or record.editor) else found


def _lasting_concerns(job: JobRecord, moments: Sequence[Moment]) -> Iterator[Concern]:
    """What has been amiss with a running job's GPUs for a while."""
    now = time.time()
    use, age = use_lately(moments, now), now - (job.started or now)
    unseen = now - moments[-1].at if moments else 0
    for concern in concerns_of(use, job.cpus, age):
        if has_lasted(concern, use, age - unseen):
            ago = f"{span(unseen)} ago"
            dated = Concern(concern.code, f"{concern.mark} {ago}", f"as last measured, {ago}: {concern.message}")
            yield dated if unseen > _FRESH else concern


def recent_moments(reading: ClusterReading, job: JobRecord) -> tuple[Moment, ...]:
    """What either log has of a running job. The meters know more, and --monitor may know for longer."""
    metered = gpu_logs.metered(reading.cluster.config.name, job, "end")
    monitored = gpu_logs.monitored(job, "end")
    if job.restarts:  # the log goes on from run to run
        monitored = tuple(moment for moment in monitored if moment.at >= (job.started or 0))
    now = time.time()
    return max(metered, monitored, key=lambda moments: min(60, use_lately(moments, now).seconds))


def moments_of_whole_run(reading: ClusterReading, job: JobRecord, extent: gpu_logs.Extent) -> tuple[Moment, ...]:
    """What speaks for all of a job: --monitor's log, or the meters' if they saw more than the program's start."""
    if monitored := gpu_logs.monitored(job, extent):
        return monitored
    metered, started = gpu_logs.metered(reading.cluster.config.name, job, extent), job.started or 0
    half_of_it = ((job.ended or 0 if job.phase == "ended" else time.time()) - started) / 2
    return metered if use_over(metered).seconds >= min(half_of_it, _PAST_ITS_START) else ()


def lateness(reading: ClusterReading, job: JobRecord, paths: Sequence[str]) -> Iterator[Concern]:
    """Says so if a running job will not finish in time, unless it is to go on in a further run."""
    if job.started and job.ended and job.limit_minutes and (pace := last_pace(job, paths)):
        late = too_slow(pace, time.time() - job.started, job.ended - job.started)
        if late and (most_runs(submission_of(reading, job).script) or 0) <= job.run:
            yield late


def last_pace(job: JobRecord, paths: Sequence[str]) -> Pace | None:
    """The pace of the progress bar in the job's logs, unless another run has written them."""
    started, ended, has_ended = job.started or 0, job.ended or 0, job.phase == "ended"
    own = (file for file in logs.readable_files_at(paths) if started - CLOCKS_DIFFER <= file.written <= ended + _DYING)
    paces = (
        pace._replace(run=min(file.written, ended) - started) for file in own if (pace := _pace_of(file, has_ended))
    )
    return max(paces, default=None)


@lru_cache(256)
def _pace_of(file: LogFile, has_ended: bool) -> Pace | None:
    return pace_in(files.read_tail(file.path, _BAR_BYTES), has_ended=has_ended)
