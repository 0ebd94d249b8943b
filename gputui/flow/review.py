"""Why a job died, what it used, and how to run it again."""

import os
import shlex
from dataclasses import replace
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.flow.assess import assess
from gputui.flow.job_list import find_row, history_for
from gputui.flow.job_logs import Allowance, death_of, logs_of
from gputui.flow.load import ClusterReading
from gputui.flow.machine import Machine
from gputui.flow.repeating import Loaded, launchable_from_here, repetition
from gputui.flow.submissions import Submitted, submission_of
from gputui.host import files, probes
from gputui.jobs import next_request, review
from gputui.jobs.diagnosis import Diagnosis
from gputui.jobs.next_request import Failure
from gputui.jobs.retry import Retry
from gputui.jobs.rows import Death, JobRow, tasks_of
from gputui.jobs.unwritten import unwritten_options
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Message, Said
from gputui.model.job_record import FORGOTTEN, JobRecord
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.report.assessment import Assessment
from gputui.scripts.additions import monitor_log
from gputui.slurm import history
from gputui.slurm.usage import usage_of
from gputui.suggest.gpu_choice import gpu_item, with_gpu
from gputui.syntax.command import option_words
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import parse_resources
from gputui.syntax.source import Source
from gputui.syntax.tasks import array_of
from gputui.verdict.judge import judge
from gputui.verdict.layout import layout_of
from gputui.verdict.result import Verdict

_MOST_TASKS_READ = 50


class Review(NamedTuple):
    row: JobRow
    job: JobRecord  # of an array, the first task that failed
    usage: Usage
    diagnosis: Diagnosis
    log: str | None  # where the evidence stands, or else the job's output
    findings: list[Finding]
    shows_use: bool
    vram: int | None  # MiB
    failures: tuple[Failure, ...]  # of an array's tasks
    next_time: Assessment
    submitted: Submitted
    retry: Retry | None
    no_retry: Message | None
    notes: tuple[Message, ...]  # on the next request


def review_job(reading: ClusterReading, job_id: str) -> Review:
    cluster, past = reading.cluster, history_for(reading)
    row = _row_that_ran(reading, past, job_id)
    ran = [job for job in row.records if job.nodes]
    failed = [job for job in ran if job.failed] if row.is_array else []
    job = next(iter(failed), row.focus if row.focus.nodes else ran[0])
    submitted, logs = submission_of(reading, job, may_ask=True), logs_of(reading, job)
    usage = usage_of(past, job.raw_id)
    unwritten = _unwritten(cluster, submitted, row, usage)
    submitted = submitted._replace(typed=submitted.typed.edited(unwritten.options))
    usage = _with_monitor(_as_submitted(cluster, usage, submitted.request), job)
    death = death_of(job, logs, reading, thorough=True)
    if job.phase != "ended" and not death.diagnosis.cause:
        death = Death()  # an error of its own may yet be dealt with
    diagnosis = death.diagnosis
    allowance = Allowance()
    others = (
        Failure(task, death_of(task, logs_of(reading, task), reading, allowance).diagnosis)
        for task in failed[1:_MOST_TASKS_READ]
    )
    failures = (Failure(job, diagnosis), *others)
    if review.ran_its_course(job, diagnosis) and not row.is_array:
        wanted = next_request.after_success(cluster, usage)
    else:  # one task's use says too little of the others'
        wanted = next_request.after_failure(cluster, usage, failures, _unasked(submitted))

    kinds = next_request.kinds_used(cluster, usage)
    kind = kinds[0] if len(kinds) == 1 else None
    sizes = kind.identity.sizes if kind else ()
    source = Source(f"job {usage.job_id}", wanted.request)
    again, no_retry, notes = repetition(cluster, row, submitted, usage, wanted)
    if again and diagnosis.remedy == "no-log-folder" and death.log:
        again = again._replace(log_folder=os.path.dirname(death.log))
    if again and unwritten.options:
        notes += (Said("options-from-accounting", options=shlex.join(option_words(unwritten))),)
    if job.state == "COMPLETED" and not diagnosis.remedy and 0 < usage.memory < (usage.peak_memory or 0):
        notes += (Said("memory-overcounted"),)
    return Review(
        row=row,
        job=job,
        usage=usage,
        diagnosis=diagnosis,
        log=death.log or next(iter(logs), None),
        findings=[*review.end_findings(job, usage, diagnosis, kind), *review.use_findings(job, usage, diagnosis)],
        shows_use=review.use_tells_something(job, usage, diagnosis),
        vram=sizes[0] * 1024 if len(sizes) == 1 else None,
        failures=failures if failed else (),
        next_time=assess(source, cluster, Machine(reading).environment_for(source), judged=wanted.verdict),
        submitted=submitted,
        retry=again,
        no_retry=no_retry,
        notes=(*wanted.unmet, *notes),
    )


def _unwritten(cluster: Cluster, submitted: Submitted, row: JobRow, usage: Usage) -> Request:
    if submitted.unknown:
        return Request({})
    found = unwritten_options(cluster, submitted.typed, submitted.directives, usage, edited=bool(submitted.edit))
    if row.is_array and "array" not in submitted.request and not (submitted.edit or row.unlisted_rest):
        return found.edited({"array": array_of(tasks_of(row.records))})
    return found


def _unasked(submitted: Submitted) -> list[str]:
    """What the job had of these came with its nodes."""
    if submitted.unknown:
        return []
    rivals = {"mem": MEMORY_OPTIONS, "cpus-per-task": CPU_OPTIONS}
    asked = {name for name, value in submitted.request.options.items() if value != "0"}  # --mem=0 is all there is
    return [name for name, options in rivals.items() if asked.isdisjoint(options)]


def _row_that_ran(reading: ClusterReading, past: history.History, job_id: str) -> JobRow:
    past.read_queue(job_id)
    past.await_accounting(job_id)
    row = find_row(reading, past, job_id)
    if row.state == FORGOTTEN:
        raise history.no_accounting(past.accounting_trouble)
    if not any(job.nodes for job in row.records):
        hint = f"; try `gputui why {job_id}`" if row.phase == "queued" else ""
        raise InputError(f"job {job_id} has not run{hint}")
    return row


def request_of(reading: ClusterReading, row: JobRow) -> Loaded:
    """As it was submitted, with its script and arguments; where that is not known, as Slurm holds it."""
    doubts: tuple[Message, ...] = ()
    if reading.origin.is_live:
        found = submission_of(reading, row.focus, may_ask=True)
        if not found.unknown:
            return launchable_from_here(row, found)
        doubts = (found.unknown,) if row.focus.is_batch else ()
    queued = (job.request for job in reading.cluster.my_jobs if job.id.partition("_")[0] == row.focus.number)
    return Loaded(next(queued, None) or review_job(reading, row.id).usage.request, doubts)


def verdict_of(reading: ClusterReading, again: Retry) -> Verdict:
    return judge(reading.cluster, again.request)


def _as_submitted(cluster: Cluster, usage: Usage, submitted: Request) -> Usage:
    """Accounting often drops the type of GPU, may not count GPUs or shards at all, and never has excluded nodes."""
    request, asked = usage.request, gpu_item(submitted)
    if asked and asked.item.count and (asked.item.name != "gpu" or not gpu_item(request)):
        on_each = layout_of(parse_resources(submitted, cluster.config.version)).gpus_per_node
        count = asked.item.count if asked.option == "gres" else on_each or 1
        request = with_gpu(request, asked.item.name, asked.item.type, count)
    elif asked and asked.item.type and gpu_item(request):
        request = with_gpu(request, type=asked.item.type)
    kept = {name: submitted.get(name) or None for name in ("exclude", "reservation")}
    return replace(usage, request=request.edited(kept))


def _with_monitor(usage: Usage, job: JobRecord) -> Usage:
    samples = probes.monitor_samples(files.read_tail(os.path.join(job.folder, monitor_log(job.raw_id)), 2**21))
    loads = [sample.load for sample in samples if sample.load is not None]
    peak = max((sample.memory_used or 0 for sample in samples), default=0)
    if not loads:  # a MIG slice has none
        return replace(usage, gpu_memory=peak) if peak else usage
    return replace(usage, gpu_load=sum(loads) / len(loads), gpu_memory=peak or None, gpu_source="mean, from --monitor")
