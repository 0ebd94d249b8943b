"""Finds a job's logs, and reads as much of them as it takes to tell why the job died."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count, islice
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.flow.load import ClusterReading
from gputui.flow.submissions import submission_of
from gputui.host import logs, submitted
from gputui.jobs.logs import log_files
from gputui.jobs.logs.diagnosis import NO_ERROR_SHOWN, Death, Diagnosis, Ending
from gputui.jobs.logs.log_files import JobLogs, LogFile
from gputui.jobs.logs.troubles.slurm import ALLOCATION_SPENT, STOPPED_EARLY, TIMED_OUT
from gputui.model.errors import InputError
from gputui.model.job_record import JobRecord
from gputui.slurm import history, log_names
from gputui.verdict.access import enforces
from gputui.verdict.allowance import budgets_of

# A look reads so many bytes of a log's end, and some of its start.
_GLANCE = logs.MIB // 64
_FIRST_LOOK = logs.MIB // 16
_CLOSER_LOOKS = (logs.MIB // 2, 2 * logs.MIB)
_WHOLE_LOOK = 16 * logs.MIB
_LOOKS_OF_A_LIST = 6 * logs.MIB
_OPENING_LINES = 500  # of a look, which show whether the program was still at work there
_NEARLY_SPENT = 0.8  # of an allowance; what was spent decays
_host_of = cache(history.host_of)


def logs_of(reading: ClusterReading, job: JobRecord) -> tuple[str, ...]:
    """Returns the paths of a job's output, and then of its errors if they have a file of their own."""
    if not log_files.can_have_logs(job):
        return ()
    if job.log_patterns:  # Slurm before 24.05 forgets them some minutes after the end
        return _paths(reading, job, *job.log_patterns)
    if record := submitted.record_of(reading.cluster.config.name, job):
        return _paths(reading, job, record.output, record.error)
    submission, default = submission_of(reading, job), log_names.default_pattern(job.in_array)
    output, error = submission.request.get("output"), submission.request.get("error")
    if "output" in submission.typed and "error" not in submission.directives and not submission.unknown:
        return _paths(reading, job, output, error)
    # The script may have changed since, so only a file that is there, and of the job's time, counts.
    for guess in ((output or default, error), (default,)):
        if paths := log_files.written_since_start(job, logs.files_at(_paths(reading, job, *guess))):
            return paths
    return ()


def _paths(reading: ClusterReading, job: JobRecord, *patterns: str | None) -> tuple[str, ...]:
    paths = (_path(reading, job, pattern) for pattern in patterns if pattern and pattern.lower() != "none")
    return tuple(dict.fromkeys(path for path in paths if path and not path.startswith(("/dev/null", "/dev/std"))))


def _path(reading: ClusterReading, job: JobRecord, pattern: str) -> str | None:
    """Returns the file that a pattern stands for or, if none exists yet, its likeliest path."""
    release = reading.cluster.config.release

    def spelt(**symbols: str) -> list[str]:
        return [logs.as_on_disk(path) for path in log_names.paths_of(job, pattern, release, **symbols)]

    paths = spelt()
    if paths and log_names.takes_host_name(pattern, release) and not logs.first_file(paths):
        paths = spelt(N=_host_of(dict(job.log_symbols)["N"], reading.origin.cluster))
    if job.name == "sbatch":  # a script on standard input has no name yet when its log is opened
        paths += spelt(x="(null)")
    return logs.first_file(paths) or next(iter(paths), None)


class Allowance:
    """What a list of jobs may still read, beyond a glance at each log. Those that come first are served first."""

    def __init__(self) -> None:
        self._left = _LOOKS_OF_A_LIST

    def grants(self, files: Sequence[LogFile], look: int) -> bool:
        size = sum(min(look, file.size) for file in files)
        if size > self._left:
            return False
        self._left -= size
        return True


def death_of(
    job: JobRecord,
    paths: Sequence[str],
    reading: ClusterReading,
    allowance: Allowance | None = None,
    *,
    thorough: bool = False,
) -> Death:
    """Says why a job died. Unless it is `thorough`, it reads only as much as it needs and the allowance grants."""
    if job.failed and not job.nodes:
        return Death(Diagnosis(log_files.NEVER_RAN))
    found = logs.readable_files_at(paths)
    own = JobLogs(job, found, are_shared=log_files.other_runs_may_write(job, found) and _appends(reading, job))
    if thorough:
        death = _look(own.to_read, own.ending, _WHOLE_LOOK).death
    else:
        death = _look_quickly(own.to_read, own.ending, allowance or Allowance())
    if death.diagnosis.trouble is TIMED_OUT and log_files.was_stopped_early(job):
        return Death(Diagnosis(ALLOCATION_SPENT if _has_spent_a_budget(reading.cluster, job) else STOPPED_EARLY))
    return own.concluded(death, paths[0] if paths and not found and logs.lacks_folder(paths[0]) else None)


def _has_spent_a_budget(cluster: Cluster, job: JobRecord) -> bool:
    """Whether an allowance can have ended the job. Under `safe`, Slurm starts no job that would outrun one."""
    budgets = () if enforces(cluster, "safe") else budgets_of(cluster, job.partition, job.account, job.qos)
    return any(budget.spent is None or budget.spent >= _NEARLY_SPENT * budget.rule.value for budget in budgets)


def _appends(reading: ClusterReading, job: JobRecord) -> bool:
    """Whether the job may have added to its logs, and not emptied them first."""
    submission = submission_of(reading, job)
    if mode := submission.request.get("open-mode"):
        return mode.lower().startswith("a")
    return bool(submission.unknown) or reading.cluster.config.rules.appends_logs


def death_in_log(path: str) -> Death:
    """Says why a job died, from its log alone. `-` is standard input."""
    excerpt = logs.read_excerpt(path, _WHOLE_LOOK)
    if excerpt.is_binary:
        raise InputError(f"{'the input' if path == '-' else path} is binary data, not a log")
    return _death_in([excerpt], None)


class _Look(NamedTuple):
    death: Death
    suffices: bool  # what lies before it is unlikely to change the answer


def _look_quickly(files: tuple[LogFile, ...], ending: Ending | None, allowance: Allowance) -> Death:
    look = _look(files, ending, _FIRST_LOOK if allowance.grants(files, _FIRST_LOOK) else _GLANCE)
    for size in _CLOSER_LOOKS:
        if not look.suffices and allowance.grants(files, size):
            look = _look(files, ending, size)
    return look.death


@lru_cache(1024)
def _look(files: tuple[LogFile, ...], ending: Ending | None, size: int) -> _Look:
    from gputui.jobs.logs.events import starts_in_routine

    excerpts = []
    for file in files:
        with suppress(InputError):
            excerpts.append(logs.read_excerpt(file.path, size))
    death = _death_in(excerpts, ending, numbered=size == _WHOLE_LOOK)
    cut_ends = [excerpt._replace(head=b"") for excerpt in excerpts if excerpt.gap]
    if cut_ends and death.diagnosis.trouble is NO_ERROR_SHOWN and size <= _FIRST_LOOK:
        return _Look(death, suffices=False)  # the error may lie before a buffer that was flushed after it
    return _Look(death, all(starts_in_routine(islice(end.lines(), 1, _OPENING_LINES)) for end in cut_ends))


def _death_in(excerpts: Sequence[logs.Excerpt], ending: Ending | None, *, numbered: bool = True) -> Death:
    """Diagnoses several files as one log, and traces the evidence back to its file and its line there."""
    from gputui.jobs.logs.diagnose import diagnose  # its patterns would delay every start of the screen

    apart = 2 * _WHOLE_LOOK  # more lines than an excerpt can have

    def lines() -> Iterator[tuple[int, str]]:
        for at, excerpt in enumerate(excerpts):
            yield from zip(count(at * apart + 1), excerpt.lines())

    diagnosis = diagnose(lines(), ending)
    if diagnosis.last_line:
        return Death(diagnosis, excerpts[diagnosis.last_line.number // apart].path)
    if not diagnosis.evidence:
        return Death(diagnosis)
    at, number = divmod(diagnosis.evidence.number, apart)
    evidence = diagnosis.evidence._replace(number=excerpts[at].true_number(number, counts=numbered) or 0)
    return Death(diagnosis._replace(evidence=evidence), excerpts[at].path)
