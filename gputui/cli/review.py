"""gputui review: why a job died, what it used, and how to run it again."""

import os
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.jobs import mention_kept, short_path
from gputui.flow.job_logs import death_in_log
from gputui.flow.jobs import checked_id
from gputui.flow.load import ClusterReading, load
from gputui.flow.repeating import launchable_from_here
from gputui.flow.review import Review, review_job, verdict_of
from gputui.jobs.diagnosis import Diagnosis
from gputui.model import format
from gputui.model.errors import InputError
from gputui.model.findings import Said, old
from gputui.report import as_json, job_rows, summary
from gputui.slurm import history
from gputui.syntax.command import argv_of


def run(args: CliArgs) -> int:
    named = args.arguments(1)
    if "--log" in args.flags:
        if named:
            raise InputError("give a job's id or --log, not both")
        return _review_log(args)
    if named and not named[0].isdecimal() and os.path.isfile(named[0]):
        raise InputError(f"for a log, use `gputui review --log {shlex.quote(named[0])}`")
    job_id = checked_id(named[0]) if named else _last_ended(args)
    reading = load(args.origin, args.batch)
    review = review_job(reading, job_id)
    mention_kept(reading)
    status = int(any(finding.severity == "error" for finding in review.findings))
    if "--json" in args.flags:
        output.show_json(_as_json(review))
        return status
    _show_end(review)
    _show_next_time(reading, review)
    at_a_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if at_a_terminal and _key("\nb opens this in the builder; any other key leaves.") == b"b":
        return _open_builder(args, review, status)
    return status


def _open_builder(args: CliArgs, review: Review, status: int) -> int:
    from gputui.cli import screen

    line = as_json.options(review.next_time.source.request)
    if review.retry:
        loaded = launchable_from_here(review.row, review.submitted, review.retry)
        line = argv_of(loaded.request)[1:]
        if unseen := [doubt for doubt in loaded.doubts if doubt not in review.retry.doubts]:
            notes = "".join(f"Check first: {doubt!s}.\n" for doubt in unseen)
            if _key(f"{notes}b opens it all the same.") != b"b":
                return status
    return screen.run(CliArgs({"--sbatch": [""]}, line, args.origin, args.origin.ask(for_screen=True)))


def _last_ended(args: CliArgs) -> str:
    if ended := history.lately_ended(args.origin.cluster):
        return ended[0]
    raise InputError("no job of yours has ended in the last 14 days; name one: gputui review JOBID")


def _review_log(args: CliArgs) -> int:
    path = args.value("--log")
    diagnosis = death_in_log(path).diagnosis
    if "--json" in args.flags:
        log = None if path == "-" else os.path.abspath(path)
        output.show_json({**job_rows.json_of_death(diagnosis), "log": log, "command": None})
    elif diagnosis.remedy:
        _show_death(diagnosis, None if path == "-" else path)
    else:
        output.show("The log shows no error that ended the job.")
    return int(diagnosis.remedy is not None)


def _as_json(review: Review) -> as_json.Json:
    retry = review.retry
    notes = [str(fact) for fact in (review.no_retry, *(retry.doubts if retry else ()), *review.notes) if fact]
    if review.row.may_lack_tasks:
        notes = list(dict.fromkeys((str(Said("earlier-tasks-unknown")), *notes)))
    return {
        **as_json.of_review(review.usage, review.findings, review.next_time),
        **job_rows.json_of_death(review.diagnosis),
        "log": review.log,
        "tasks": dict(review.row.counts) or None,
        "runs": review.usage.runs,
        "command": retry.command if retry and not retry.doubts else None,
        "likely_command": retry.command if retry and retry.doubts else None,
        "notes": notes,
    }


def _show_death(diagnosis: Diagnosis, log: str | None) -> None:
    headline, *details = job_rows.death_of(diagnosis, log)
    output.show(headline)
    for line in details:
        if sys.stdout.isatty():
            width = shutil.get_terminal_size().columns
            line = "\n  ".join(textwrap.wrap(line, width - 2, break_long_words=False, break_on_hyphens=False))
        output.show(f"  {line}")


def _show_end(review: Review) -> None:
    row, job, usage = review.row, review.job, review.usage
    if row.is_array:
        output.show(f"Array {row.id}: {job_rows.state_of(row)}")
    causes = Counter(job_rows.headline_of(failure.diagnosis) for failure in review.failures)
    if len(causes) > 1:
        output.show("  " + "; ".join(f"{format.count(tasks, 'task')}: {cause}" for cause, tasks in causes.items()))
    after = f" after {job_rows.span(usage.seconds)}" if job.failed else ""
    where = format.listed(job.nodes, most=3)
    if job.phase == "queued":
        output.show(f"Job {job.id} ({job.name}): requeued after run {usage.runs}, on {where}\n")
    else:
        runs = f", in {usage.runs} runs" if usage.runs > 1 else ""
        output.show(f"Job {job.id} ({job.name}): {job_rows.end_of(job)} on {where}{after}{runs}\n")
    if review.diagnosis.remedy:
        _show_death(review.diagnosis, review.log and short_path(review.log))
        output.show()
    if review.shows_use:
        output.table(list(_bars(review)), right=(2,))
        output.show()
    told_above = ("ended-badly", "ran-out-of-ram", "ran-out-of-vram", "ran-out-of-time", "was-preempted")
    findings = [
        found for found in review.findings if not (review.diagnosis.remedy and old(found.message).kind in told_above)
    ]
    output.findings(findings, sys.stdout)
    if findings:
        output.show()


def _show_next_time(reading: ClusterReading, review: Review) -> None:
    next_time, retry = review.next_time, review.retry
    if retry:
        heading = "Run it again" if review.diagnosis.remedy else "Next time"
        is_as_before = all(change.startswith(("--array=", "--output=", "--error=")) for change in retry.changes)
        needs_mending = review.diagnosis.evidence and review.diagnosis.cause != "hardware" and review.job.failed
        if needs_mending and is_as_before and not review.submitted.edit:
            heading = "Once that is mended, run it again"
        elif not review.diagnosis.remedy and any(change.startswith("--array=") for change in retry.changes):
            heading = "Run what is left"
        output.show(f"{heading}, with {shlex.join(retry.changes)}:" if retry.changes else f"{heading}:")
        output.show_exact(f"  {retry.command}\n")
        for doubt in retry.doubts:
            output.show(f"Check first: {doubt!s}.")
    elif review.no_retry:
        output.show(f"No command can repeat it: {review.no_retry!s}.")
        output.show(f"Next time, ask for:\n  {shlex.join(as_json.options(next_time.source.request))}")
    for note in review.notes:
        output.show(f"Note: {note!s}.")
    verdict = verdict_of(reading, retry) if retry else next_time.verdict
    output.verdict(summary.of_request(reading.cluster, verdict), () if retry else next_time.fixes, sys.stdout)


def _bars(review: Review) -> Iterator[tuple[str, ...]]:
    usage, limit = review.usage, review.usage.limit_minutes
    cpu, allowed = usage.cpu_efficiency, format.duration(limit) if limit else "no limit"
    yield _bar("CPUs", cpu, f"{(cpu or 0) * usage.cpus:.1f} of {usage.cpus} busy")
    yield _bar("RAM", usage.memory_efficiency, f"{format.size(usage.peak_memory or 0)} of {format.size(usage.memory)}")
    times = f"{usage.runs} runs of " if usage.runs > 1 else ""
    share = usage.seconds / 60 / limit / usage.runs if limit else 0
    yield _bar("Time", share, f"{job_rows.span(usage.seconds)} of {times}{allowed}")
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
    import termios
    import tty

    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0)
        output.tell(prompt)
        return os.read(0, 8).lower()
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
