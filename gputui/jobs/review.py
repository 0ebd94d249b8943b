"""What a job's end and its use say about it."""

import math
from collections.abc import Iterator

from gputui.gpus.kinds import GpuKind
from gputui.jobs.diagnosis import Diagnosis
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.job_record import JobRecord
from gputui.model.usage import Usage

_TOO_SHORT_TO_JUDGE = 300  # seconds, for a job that did not finish


def ran_its_course(job: JobRecord, diagnosis: Diagnosis) -> bool:
    """A run that was cut short tells what was too small, but not what was too large."""
    return job.state in ("COMPLETED", "RUNNING") and not diagnosis.remedy


def use_tells_something(job: JobRecord, usage: Usage, diagnosis: Diagnosis) -> bool:
    return ran_its_course(job, diagnosis) or usage.seconds >= _TOO_SHORT_TO_JUDGE


def end_findings(job: JobRecord, usage: Usage, diagnosis: Diagnosis, kind: GpuKind | None) -> Iterator[Finding]:
    survived = job.state == "COMPLETED" or job.phase != "ended"
    if diagnosis.cause == "out-of-memory" or usage.killed_for_memory:
        yield Finding(
            Code.HOST_OUT_OF_MEMORY, Said("ran-out-of-ram", memory=usage.memory), downgrade_to_warning=survived
        )
    elif diagnosis.cause == "gpu-out-of-memory":
        fact = Said("ran-out-of-vram", vram=kind.identity.vram if kind and kind.identity.sizes else "")
        yield Finding(Code.CUDA_OUT_OF_MEMORY, fact, downgrade_to_warning=survived)
    elif job.state == "TIMEOUT":
        yield Finding(Code.TIMED_OUT, Said("ran-out-of-time", limit=usage.limit_minutes or 0))
    elif diagnosis.remedy == "preempted":
        yield Finding(Code.PREEMPTED, Said("was-preempted"))
    elif not survived:
        yield Finding(Code.JOB_FAILED, Said("ended-badly", state=job.state, exit_code=usage.exit_code))
    elif diagnosis.remedy and not job.failed_step:
        yield Finding(Code.JOB_FAILED, Said("error-behind-state", state=job.state))
    if survived and (step := job.failed_step):
        fact = Said("step-failed", step=f"{job.id}.{step.name}", state=step.state, exit_code=step.exit_code)
        yield Finding(Code.JOB_FAILED, fact)


def use_findings(job: JobRecord, usage: Usage, diagnosis: Diagnosis) -> Iterator[Finding]:
    if not use_tells_something(job, usage, diagnosis):
        return
    cpu, memory, limit = usage.cpu_efficiency, usage.memory_efficiency, usage.limit_minutes or 0
    lacked_memory = diagnosis.cause in ("out-of-memory", "shared-memory") or usage.killed_for_memory
    if memory is not None and memory < 0.5 and usage.memory > 2048 and not lacked_memory:
        yield Finding(Code.UNUSED_MEMORY, Said("used-little-ram", peak=usage.peak_memory or 0, memory=usage.memory))
    if cpu is not None and cpu < 0.5 and usage.cpus > 2:
        yield Finding(Code.UNUSED_CPUS, Said("used-few-cpus", busy=cpu * usage.cpus, cpus=usage.cpus))
    was_one_good_run = job.state == "COMPLETED" and not diagnosis.remedy and not job.restarts
    if was_one_good_run and limit > 30 and usage.seconds / 60 < limit / 4:
        yield Finding(Code.UNUSED_TIME, Said("used-little-time", minutes=math.ceil(usage.seconds / 60), limit=limit))
    if usage.gpu_load is not None and usage.gpu_load < 0.05:
        yield Finding(Code.IDLE_GPU, Said("gpu-was-idle"))
    figures = {"cpu": cpu, "mem": memory, "gpu": usage.gpu_load if usage.gpus and not usage.gpu_memory else 0}
    if unmeasured := tuple(resource for resource, figure in figures.items() if figure is None):
        yield Finding(Code.NOT_MEASURED, Said("use-not-measured", resources=unmeasured))
