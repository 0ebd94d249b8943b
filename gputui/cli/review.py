"""gputui review: why a job died, what it used, and how to run it again."""

import os
import shlex
import shutil
import sys
import termios
import textwrap
import tty
from collections.abc import Iterator, Sequence
from typing import Any

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.doctor import device_cells
from gputui.cli.jobs import short_path
from gputui.cli.reading import load_cluster
from gputui.cli.verdicts import show_verdict
from gputui.cluster.state import Cluster
from gputui.flow.job_logs import death_in_log
from gputui.flow.load import history_meanwhile
from gputui.flow.meters import MeterReading
from gputui.flow.review import Rerun, Review, having_read, review_job
from gputui.jobs.logs.diagnosis import DeathCause, Diagnosis
from gputui.jobs.next_request import Failure, tasks_by_cause
from gputui.jobs.retry import Retry, for_the_builder
from gputui.jobs.rows import EARLIER_TASKS_UNKNOWN, checked_id, tasks_of
from gputui.model import format
from gputui.model.errors import InputError
from gputui.model.job import JobId
from gputui.report import as_json, job_rows, summary
from gputui.slurm import history
from gputui.syntax.arguments import argv_of
from gputui.verdict.judge import judge


def run(args: CliArgs) -> int:
    named = args.arguments(1)
    if "--log" in args.flags:
        if named:
            raise InputError("give a job's id or --log, not both")
        return _review_log(args)
    if named and not named[0].isdecimal() and os.path.isfile(named[0]):
        raise InputError(f"for a log, use `gputui review --log {shlex.quote(named[0])}`")
    job_id = checked_id(named[0]) if named else _last_ended(args)
    accounting = (early := history_meanwhile(args.batch)) and having_read(early, job_id)
    reading = load_cluster(args)
    review = review_job(reading, job_id, accounting, measures=True)
    status = int(any(finding.severity == "error" for finding in review.findings))
    if "--json" in args.flags:
        output.show_json(_as_json(review))
        return status
    _show_end(review)
    _show_next_time(reading.cluster, review)
    at_a_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if at_a_terminal and _key("\nb opens this in the builder; any other key leaves.") == b"b":
        return _open_builder(args, review, status)
    return status


def _open_builder(args: CliArgs, review: Review, status: int) -> int:
    from gputui.cli import screen

    line = as_json.options(review.next_time.source.request)
    if isinstance(review.retry, Retry):
        loaded = for_the_builder(review.past, review.retry)
        line = argv_of(loaded.request)[1:]
        if unseen := [doubt for doubt in loaded.doubts if doubt not in review.retry.doubts]:
            notes = "".join(f"Check first: {doubt}.\n" for doubt in unseen)
            if _key(f"{notes}b opens it all the same.") != b"b":
                return status
    return screen.run(CliArgs({"--sbatch": [""]}, line, args.origin, args.origin.ask(for_screen=True)))


def _last_ended(args: CliArgs) -> JobId:
    if ended := history.lately_ended(args.origin.cluster):
        return JobId(ended[0])
    raise InputError("no job of yours has ended in the last 14 days; name one: gputui review JOBID")


def _review_log(args: CliArgs) -> int:
    path = args.value("--log")
    diagnosis = death_in_log(path).diagnosis
    if "--json" in args.flags:
        log = None if path == "-" else os.path.abspath(path)
        output.show_json({**job_rows.json_of_death(diagnosis), "log": log, "command": None})
    elif diagnosis.trouble:
        _show_death(diagnosis, None if path == "-" else path)
    else:
        output.show("The log shows no error that ended the job.")
    return int(diagnosis.trouble is not None)


def _as_json(review: Review) -> dict[str, object]:
    usage, next_time, row = review.usage, review.next_time, review.past.row
    gaps = [EARLIER_TASKS_UNKNOWN] if row.may_lack_tasks else []
    reruns, meters = _json_of_reruns(review.reruns), review.meters
    return {
        "job_id": usage.job_id,
        "state": usage.state,
        "cpu_efficiency": usage.cpu_efficiency,
        "memory_efficiency": usage.memory_efficiency,
        "gpu_load": usage.gpu_load,
        "gpu_memory_mib": usage.gpu_memory,
        "gpus": [gpu.as_json() | {"node": node} for node, gpu in meters.gpus] if meters else None,
        "findings": as_json.of_findings(review.findings),
        "options": as_json.options(next_time.source.request),
        "verdict": next_time.verdict.outcome,
        "summary": summary.sentence(next_time.cluster, next_time.verdict),
        **job_rows.json_of_death(review.diagnosis),
        "log": review.log,
        "tasks": row.counts or None,
        "runs": usage.runs,
        **reruns,
        "notes": list(dict.fromkeys((*gaps, *reruns["notes"], *_unmeasured(review), *map(str, review.notes)))),
        "retries": [_json_of_tasks(rerun) for rerun in review.reruns] if review.failures else None,
    }


def _json_of_reruns(reruns: Sequence[Rerun]) -> dict[str, Any]:
    """One command for all of them."""
    retries = [rerun.retry for rerun in reruns]
    command = " && ".join(retry.command for retry in retries if isinstance(retry, Retry)) or None
    caveats = [words for retry in retries for words in (retry.doubts if isinstance(retry, Retry) else [retry])]
    return {
        "command": None if caveats else command,
        "likely_command": command if caveats else None,
        "notes": [*caveats, *(note for rerun in reruns for note in rerun.notes)],
    }


def _json_of_tasks(rerun: Rerun) -> dict[str, object]:
    return {
        "failed_tasks": sorted(tasks_of(failure.job for failure in rerun.failures)),
        "cause": rerun.failures[0].diagnosis.cause,
        "options": as_json.options(rerun.wanted.request),
        **_json_of_reruns([rerun]),
    }


def _unmeasured(review: Review) -> list[str]:
    trouble = review.meters.trouble if review.meters else ""
    return [f"not all of its GPUs could be measured: {trouble}"] if trouble else []


def _show_death(diagnosis: Diagnosis, log: str | None) -> None:
    headline, *details = job_rows.death_lines(diagnosis, log)
    output.show(headline)
    for line in details:
        if sys.stdout.isatty():
            width = shutil.get_terminal_size().columns
            line = "\n  ".join(textwrap.wrap(line, width - 2, break_long_words=False, break_on_hyphens=False))
        output.show(f"  {line}")


def _show_end(review: Review) -> None:
    row, job, usage = review.past.row, review.job, review.usage
    if row.is_array:
        output.show(f"Array {row.id}: {job_rows.state_of(row)}")
    if len(causes := tasks_by_cause(review.failures)) > 1:
        output.show("\n".join(f"  {cause}" for cause in causes))
    after = f" after {format.span(usage.seconds)}" if job.failed else ""
    where = format.listed(job.nodes, most=3)
    if job.phase == "queued":
        output.show(f"Job {job.id} ({job.name}): requeued after run {usage.runs}, on {where}\n")
    else:
        runs = f", in {usage.runs} runs" if usage.runs > 1 else ""
        output.show(f"Job {job.id} ({job.name}): {job_rows.end_of(job)} on {where}{after}{runs}\n")
    if review.diagnosis.trouble:
        _show_death(review.diagnosis, review.log and short_path(review.log))
        output.show()
    if review.shows_use:
        output.table(list(_bars(review)), right=(2,))
        output.show()
    if review.meters and review.meters.gpus:
        output.table([("  Now", "Model", "VRAM in use", "Load"), *_gpu_rows(review.meters)], right=(3,))
        output.show()
    findings = review.other_findings if review.diagnosis.trouble else review.findings
    output.findings(findings, sys.stdout)
    if findings:
        output.show()


def _show_next_time(cluster: Cluster, review: Review) -> None:
    for note in _unmeasured(review):
        output.show(f"Note: {note}.\n")
    for rerun in review.reruns:
        if rerun is not review.reruns[0]:
            output.show()
        if len(review.reruns) > 1:
            output.show(f"For {'; '.join(tasks_by_cause(rerun.failures))}.")
        _show_rerun(cluster, review, rerun)


def _show_rerun(cluster: Cluster, review: Review, rerun: Rerun) -> None:
    retry = rerun.retry
    if isinstance(retry, Retry):
        heading = _heading(review, rerun.failures[0], retry)
        output.show(f"{heading}, with {shlex.join(retry.changed_words)}:" if retry.changes else f"{heading}:")
        output.show_exact(f"  {retry.command}\n")
        for doubt in retry.doubts:
            output.show(f"Check first: {doubt}.")
    else:
        output.show(f"No command can repeat it: {retry}.")
        output.show(f"Next time, ask for:\n  {shlex.join(as_json.options(rerun.wanted.request))}")
    for note in (*rerun.notes, *review.notes):
        output.show(f"Note: {note!s}.")
    if isinstance(retry, Retry):
        show_verdict(summary.of_request(cluster, judge(cluster, retry.request)), (), sys.stdout)
    else:
        fixes = review.next_time.fixes if rerun is review.reruns[0] else ()
        show_verdict(summary.of_request(cluster, rerun.wanted.verdict), fixes, sys.stdout)


def _heading(review: Review, failure: Failure, retry: Retry) -> str:
    job, diagnosis, _ = failure
    needs_mending = diagnosis.evidence and diagnosis.cause is not DeathCause.HARDWARE and job.failed
    asks_as_before = retry.changes.keys() <= {"array", "output", "error"}
    if needs_mending and asks_as_before and not review.past.submission.edit:
        return "Once that is mended, run it again"
    if diagnosis.cause is DeathCause.ALLOCATION_SPENT:
        return "Once there are hours for it, run it again"
    if diagnosis.trouble and job.phase == "ended":
        return "Run it again"
    return "Run what is left" if "array" in retry.changes else "Next time"


def _gpu_rows(meters: MeterReading) -> Iterator[tuple[str, ...]]:
    for at, (node, gpu) in enumerate(meters.gpus):
        yield f"  GPU {at}, on {node}", *device_cells(gpu)


def _bars(review: Review) -> Iterator[tuple[str, ...]]:
    usage, limit = review.usage, review.usage.limit_minutes
    cpu, allowed = usage.cpu_efficiency, format.duration(limit) if limit else "no limit"
    yield _bar("CPUs", cpu, f"{(cpu or 0) * usage.cpus:.1f} of {usage.cpus} busy")
    yield _bar("RAM", usage.memory_efficiency, f"{format.size(usage.peak_memory or 0)} of {format.size(usage.memory)}")
    times = f"{usage.runs} runs of " if usage.runs > 1 else ""
    share = usage.seconds / 60 / limit / usage.runs if limit else 0
    yield _bar("Time", share, f"{format.span(usage.seconds)} of {times}{allowed}")
    if not usage.gpus:
        return
    yield _bar("GPU load", usage.gpu_load, usage.gpu_source)
    if not usage.gpu_memory:
        yield _bar("VRAM", None, "")
    elif review.vram:
        yield _bar(
            "VRAM", usage.gpu_memory / review.vram, " of ".join(map(format.size, (usage.gpu_memory, review.vram)))
        )
    else:
        yield "  VRAM", "", "", f"{format.size(usage.gpu_memory)} at the peak"


def _bar(name: str, share: float | None, detail: str) -> tuple[str, ...]:
    if share is None:
        return f"  {name}", "not measured", "", ""
    filled = min(20, round(share * 20))
    return f"  {name}", f"[{'#' * filled:.<20}]", "<1%" if 0 < share < 0.005 else f"{share:.0%}", detail


def _key(prompt: str) -> bytes:
    """Shows the prompt, and waits for one key."""
    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0)
        output.tell(prompt)
        return os.read(0, 8).lower()
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
