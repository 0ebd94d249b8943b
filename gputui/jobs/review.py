"""What a job's end and its use say about it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.jobs.gpu_use import TOO_SHORT_TO_JUDGE, GpuUse, concerns_of
from gputui.jobs.logs.diagnosis import Cure, DeathCause, Diagnosis
from gputui.jobs.logs.troubles.slurm import PREEMPTED, STOPPED_EARLY
from gputui.jobs.submission import PastSubmission
from gputui.model import format
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.job_record import JobRecord
from gputui.model.request import Request
from gputui.model.site import Site
from gputui.model.usage import Concern, Device, Usage
from gputui.suggest.gpu_choice import gpu_item, with_gpu
from gputui.syntax.options import CPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.resources import parse_resources
from gputui.verdict.layout import layout_of


def with_submitted_options(cluster: Cluster, usage: Usage, submitted: Request) -> Usage:
    """Adds what the accounting drops of a request: often the GPU's type, at times its count, always named nodes."""
    request, asked = usage.request, gpu_item(submitted)
    if asked and asked.item.count and (asked.item.name != "gpu" or not gpu_item(request)):
        on_each = layout_of(parse_resources(submitted, cluster.config.version)).gpus_per_node
        count = asked.item.count if asked.option == "gres" else on_each or 1
        request = with_gpu(request, asked.item.name, asked.item.type, count)
    elif asked and asked.item.type and gpu_item(request):
        request = with_gpu(request, type=asked.item.type)
    kept = {name: submitted.get(name) or None for name in ("exclude", "nodelist", "reservation")}
    return replace(usage, request=request.edited(kept))


def with_gpu_use(usage: Usage, use: GpuUse, source: str) -> Usage:
    """Puts what gputui measured in place of Slurm's figures for the GPU."""
    fullest = max(use.gpus, key=lambda gpu: gpu.memory_used or 0, default=None)
    usage = replace(usage, gpu_capacity=fullest.memory_total if fullest else None)
    if use.load is None:  # a MIG slice has none
        return replace(usage, gpu_memory=use.memory or usage.gpu_memory)
    return replace(usage, gpu_load=use.load, gpu_memory=use.memory, gpu_source=source)


def gpu_concerns(usage: Usage, use: GpuUse, age: float | None = None) -> list[Concern]:
    """What is amiss with the GPUs. Slurm's own figure is of all of them together, and tells only if they were idle."""
    if use.load is None and usage.gpu_load is not None:
        together = Device("", "", memory_used=usage.gpu_memory, load=usage.gpu_load)
        return list(concerns_of(GpuUse((together,) * max(1, usage.gpus), usage.seconds), 0, age))
    if use.cpus_busy is None and usage.cpu_efficiency is not None:
        use = use._replace(cpus_busy=usage.cpu_efficiency * usage.cpus)
    return list(concerns_of(use, usage.cpus, age))


def left_to_defaults(submission: PastSubmission) -> list[str]:
    """Which of --mem and --cpus-per-task the job did not ask for, in any spelling: those came with its nodes."""
    if submission.unknown:
        return []
    spellings = {"mem": MEMORY_OPTIONS, "cpus-per-task": CPU_OPTIONS}
    asked = {name for name, value in submission.request.options.items() if value != "0"}  # --mem=0 is all there is
    return [name for name, options in spellings.items() if asked.isdisjoint(options)]


def ran_its_course(job: JobRecord, diagnosis: Diagnosis) -> bool:
    """Whether nothing cut the job short. A run that was tells what was too small, but not what was too large."""
    return job.state in ("COMPLETED", "RUNNING") and not diagnosis.trouble


def use_tells_something(job: JobRecord, usage: Usage, diagnosis: Diagnosis) -> bool:
    return ran_its_course(job, diagnosis) or usage.seconds >= TOO_SHORT_TO_JUDGE


def death_finding(
    job: JobRecord, usage: Usage, diagnosis: Diagnosis, card: GpuKind | None, site: Site
) -> Finding | None:
    """What the job ran out of, or else that it ended badly."""
    if diagnosis.cause is DeathCause.OUT_OF_MEMORY or usage.killed_for_memory:
        message = f"it ran out of its {format.size(usage.memory)} of system RAM, not of VRAM: raise --mem"
        return Finding(Code.HOST_OUT_OF_MEMORY, message, downgrade_to_warning=_survived(job))
    if diagnosis.cause is DeathCause.GPU_OUT_OF_MEMORY:
        vram = f"its {card.identity.vram} of VRAM" if card and card.identity.sizes else "VRAM"
        message = (
            f"the GPU ran out of {vram}. More --mem never cures that: "
            "use a smaller batch or lower precision, or a larger card"
        )
        return Finding(Code.CUDA_OUT_OF_MEMORY, message, downgrade_to_warning=_survived(job))
    if diagnosis.cause is DeathCause.ALLOCATION_SPENT:
        limit = format.duration(usage.limit_minutes or 0)
        return Finding(
            Code.ALLOCATION_SPENT,
            f"its allocation ran out after {format.span(usage.seconds)} of its {limit}: use another account, or ask "
            "the cluster's staff for more",
        )
    if job.state == "TIMEOUT" and diagnosis.trouble is not STOPPED_EARLY:
        return Finding(
            Code.TIMED_OUT,
            f"it reached its time limit of {format.duration(usage.limit_minutes or 0)}: ask for longer, "
            f"or {site.checkpoint_advice}",
        )
    if diagnosis.trouble is PREEMPTED:
        return Finding(
            Code.PREEMPTED,
            f"another job pushed it aside: {site.checkpoint_advice}, or use a partition or QOS that is not preempted",
        )
    if _survived(job):
        return None
    return Finding(
        Code.JOB_FAILED,
        f"it ended as {job.state} (exit code {usage.exit_code}), so its use may not show what a whole run needs",
    )


def hidden_failure(job: JobRecord, diagnosis: Diagnosis, death: Finding | None) -> Iterator[Finding]:
    """A failure behind a state that says nothing of it, unless `death` has told of it."""
    if not _survived(job):
        return
    if step := job.failed_step:
        yield Finding(
            Code.JOB_FAILED,
            f"step {job.id}.{step.name} ended as {step.state} (exit code {step.exit_code}), "
            "and the script went on; `set -e` would stop it there",
        )
    elif diagnosis.trouble and not death:
        yield Finding(Code.JOB_FAILED, f"Slurm calls it {job.state}, but its log ends in an error")


def _survived(job: JobRecord) -> bool:
    return job.state == "COMPLETED" or job.phase != "ended"


def use_findings(job: JobRecord, usage: Usage, diagnosis: Diagnosis, *, was_metered: bool = False) -> Iterator[Finding]:
    """What the job held and did not use, and what was not measured."""
    if not use_tells_something(job, usage, diagnosis):
        return
    if diagnosis.cure is not Cure.MORE_RAM and not usage.killed_for_memory:
        yield from _unused_memory(usage)
    if usage.cpu_efficiency is not None and usage.cpu_efficiency < 0.5 and usage.cpus > 2:
        busy = usage.cpu_efficiency * usage.cpus
        yield Finding(Code.UNUSED_CPUS, f"it kept {busy:.1f} of its {usage.cpus} CPUs busy")
    if job.state == "COMPLETED" and not diagnosis.trouble and not job.restarts:
        yield from _unused_time(usage)
    yield from _not_measured(usage, was_metered)


def _unused_memory(usage: Usage) -> Iterator[Finding]:
    if usage.memory_efficiency is not None and usage.memory_efficiency < 0.5 and usage.memory > 2048:
        peak, held = format.size(usage.peak_memory or 0), format.size(usage.memory)
        yield Finding(Code.UNUSED_MEMORY, f"it used {peak} of its {held} of RAM; a smaller request starts sooner")


def _unused_time(usage: Usage) -> Iterator[Finding]:
    minutes, limit = usage.seconds / 60, usage.limit_minutes or 0
    if limit > 30 and minutes < limit / 4:
        took, held = format.duration(math.ceil(minutes)), format.duration(limit)
        yield Finding(Code.UNUSED_TIME, f"it took {took} of {held}; a shorter job slips into gaps")


def _not_measured(usage: Usage, was_metered: bool) -> Iterator[Finding]:
    lacks_gpu = bool(usage.gpus) and usage.gpu_load is None and not usage.gpu_memory
    lacks = {"CPU use": usage.cpu_efficiency is None, "RAM use": usage.memory_efficiency is None, "GPU load": lacks_gpu}
    if figures := [figure for figure, is_lacking in lacks.items() if is_lacking]:
        hint = "; `gputui build --script --monitor` logs the GPU's" if lacks_gpu and not was_metered else ""
        yield Finding(Code.NOT_MEASURED, f"Slurm has no figure for {format.listed(figures, 'or')}{hint}")


def memory_notes(job: JobRecord, usage: Usage, diagnosis: Diagnosis) -> Iterator[str]:
    """Explains a job that went well on more RAM than it had."""
    if job.state == "COMPLETED" and not diagnosis.trouble and 0 < usage.memory < (usage.peak_memory or 0):
        yield (
            "Slurm's figure for RAM may count the file cache, and shared memory once for each process; "
            "the job had enough"
        )
