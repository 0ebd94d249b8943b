"""Where a job's logs are, and what they say of its end."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import count, islice
from typing import NamedTuple

from gputui.flow.load import ClusterReading
from gputui.host import logs, submitted
from gputui.jobs.diagnosis import Diagnosis, Ending, diagnose
from gputui.jobs.logs import log_files
from gputui.jobs.logs.events import starts_in_routine
from gputui.jobs.rows import Death
from gputui.model import releases
from gputui.model.errors import InputError
from gputui.model.job_record import FORGOTTEN, JobRecord
from gputui.slurm import history, log_names

_WHOLE_LOOK = 16 * logs.MIB  # of a log's end
_GLANCE, _FIRST_LOOK, *_CLOSER_LOOKS = logs.MIB // 64, logs.MIB // 16, logs.MIB // 2, 2 * logs.MIB
_LOOKS_OF_A_LIST = 6 * logs.MIB
_OPENING_LINES = 500  # of a look, which show whether the program was still at work there
_DYING_TAKES = 300  # seconds in which a job that Slurm has ended may still write
_STARTING_TAKES = 60  # seconds, with a prolog
_host_of = cache(history.host_of)


class _LogFile(NamedTuple):
    path: str
    size: int
    written: float


class Allowance:
    """What a list of jobs may still read, beyond a glance at each log. Those that come first are served first."""

    def __init__(self) -> None:
        self._left = _LOOKS_OF_A_LIST

    def grants(self, files: Sequence[_LogFile], look: int) -> bool:
        size = sum(min(look, file.size) for file in files)
        granted = size <= self._left
        self._left -= size * granted
        return granted


def logs_of(reading: ClusterReading, job: JobRecord) -> tuple[str, ...]:
    """The output, then a separate file of errors. Slurm before 24.05 forgets them some minutes after the end."""
    if not job.is_batch or (job.phase == "ended" and job.started is None and job.state != FORGOTTEN):
        return ()
    patterns: Sequence[str | None] = job.log_patterns
    if not patterns and (record := submitted.record_of(reading.cluster.config.name, job)):
        patterns = (record.output, record.error)
    if patterns:
        return _paths(reading, job, patterns)
    from gputui.flow.submissions import submission_of

    submission, default = submission_of(reading, job), log_names.default_pattern(job.in_array)
    request = submission.request
    if "output" in submission.typed and "error" not in submission.directives and not submission.unknown:
        return _paths(reading, job, (request.get("output"), request.get("error")))
    # The script may have changed since, so only a file that is there, and of the job's time, counts.
    for guess in ((request.get("output") or default, request.get("error")), (default,)):
        found = (file for path in _paths(reading, job, guess) if (file := _file_at(path)))
        if paths := tuple(file.path for file in found if file.written >= (job.started or 0) - logs.CLOCKS_DIFFER):
            return paths
    return ()


def _paths(reading: ClusterReading, job: JobRecord, patterns: Sequence[str | None]) -> tuple[str, ...]:
    paths = (_path(reading, job, pattern) for pattern in patterns if pattern and pattern.lower() != "none")
    return tuple(dict.fromkeys(path for path in paths if path and not path.startswith(("/dev/null", "/dev/std"))))


def _path(reading: ClusterReading, job: JobRecord, pattern: str) -> str | None:
    symbols, release = dict(job.log_symbols), reading.cluster.config.release

    def spelt(meanings: dict[str, str]) -> list[str]:
        """Slurm shows a pattern joined to the job's folder, whose own name may have a % or a backslash."""
        forms = (pattern.removeprefix(f"{job.folder}/"), pattern)
        names = (log_names.expand(form, meanings, release) for form in forms)
        return [logs.as_on_disk(os.path.normpath(os.path.join(job.folder, name))) for name in names if name]

    paths = spelt(symbols)
    names_a_host = re.search(r"%\d*N", pattern) and release in releases.LOG_NAME_TAKES_THE_HOST_NAME
    if names_a_host and paths and not any(map(os.path.isfile, paths)):
        paths = spelt(symbols | {"N": _host_of(symbols["N"], reading.origin.cluster)})
    if job.name == "sbatch":  # a script on standard input has no name yet when its log is opened
        paths += spelt(symbols | {"x": "(null)"})
    return next(filter(os.path.isfile, paths), next(iter(paths), None))


def _file_at(path: str) -> _LogFile | None:
    try:
        if not logs.exists(path) or not os.path.isfile(path):
            return None
        status = os.stat(path)
    except OSError:
        return None
    return _LogFile(path, status.st_size, status.st_mtime)


def _is_of_a_later_job(file: _LogFile, job: JobRecord, slack: int) -> bool:
    """A log without the job's id in its name is written by the next run too."""
    if job.phase != "ended" or job.ended is None or _names(file, job, job.number) or _names(file, job, job.raw_id):
        return False
    return file.written > job.ended + (slack if job.state in ("COMPLETED", "FAILED") else _DYING_TAKES)


def _names(file: _LogFile, job: JobRecord, number: str) -> bool:
    return re.search(rf"(?<!\d)0*{re.escape(number)}(?!\d)", file.path.removeprefix(job.folder)) is not None


def _may_hold_earlier_runs(reading: ClusterReading, job: JobRecord, files: Sequence[_LogFile]) -> bool:
    def is_its_own(file: _LogFile) -> bool:
        return _names(file, job, job.raw_id) or all(_names(file, job, number) for number in job.id.split("_"))

    if not files or (not job.restarts and all(map(is_its_own, files))):
        return False
    from gputui.flow.submissions import submission_of

    submission = submission_of(reading, job)
    if mode := submission.request.get("open-mode"):
        return mode.lower().startswith("a")
    return bool(submission.unknown) or reading.cluster.config.rules.appends_logs


def death_of(
    job: JobRecord,
    paths: Sequence[str],
    reading: ClusterReading,
    allowance: Allowance | None = None,
    *,
    thorough: bool = False,
) -> Death:
    if job.failed and not job.nodes:
        return Death(Diagnosis(trouble=log_files.NEVER_RAN))
    found = [file for path in paths if (file := _file_at(path)) and os.access(path, os.R_OK)]
    shared = _may_hold_earlier_runs(reading, job, found)
    own = [file for file in found if not _is_of_a_later_job(file, job, 2 if shared else logs.CLOCKS_DIFFER)]
    files = tuple(file for file in own if not shared or file.written >= (job.started or 0))
    ending = _ending(job, shared)
    if len(files) > 1 and not job.failed and files[0].written > files[-1].written + logs.CLOCKS_DIFFER:
        files = files[::-1]  # it worked on after its last error
    death = _look(files, ending, _WHOLE_LOOK).death if thorough else _quickly(files, ending, allowance or Allowance())
    if shared and own and death.diagnosis.remedy == "no-error-shown":
        return death._replace(diagnosis=death.diagnosis._replace(trouble=log_files.LOG_APPENDED))
    if death.diagnosis.cause in ("hardware", "driver-too-old") and job.nodes:
        return death._replace(diagnosis=_on_a_node_of(job, death.diagnosis))
    if death.diagnosis.remedy != "no-error-shown" or own:
        return death
    if not job.is_batch:
        return Death()
    if found:
        return Death(Diagnosis(trouble=log_files.LOG_OVERWRITTEN), found[0].path)
    if paths and _had_no_folder(job, paths[0]):
        return Death(Diagnosis(trouble=log_files.NO_LOG_FOLDER), paths[0])
    return Death(Diagnosis(trouble=log_files.NO_LOG))


def _had_no_folder(job: JobRecord, path: str) -> bool:
    """Slurm ends such a job at once. The folder of one that ran is on the node's own disk, or was removed since."""
    if (job.ended or 0) - (job.started or 0) > _STARTING_TAKES or logs.is_garbled(path):
        return False
    try:
        os.stat(os.path.dirname(path))
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _on_a_node_of(job: JobRecord, diagnosis: Diagnosis) -> Diagnosis:
    """A log names a host, which counts only if it is one of the job's nodes."""
    named = diagnosis.values.node if diagnosis.values.node in job.nodes else None
    node = job.nodes[0] if len(job.nodes) == 1 else named
    return diagnosis._replace(details=diagnosis.values._replace(node=node))


def _ending(job: JobRecord, shares_log: bool) -> Ending | None:
    if job.state == FORGOTTEN:
        return None
    state = job.state
    if job.failed_step and job.failed_step.is_last and job.state in ("COMPLETED", "FAILED"):
        state = "OUT_OF_MEMORY" if job.failed_step.state == "OUT_OF_MEMORY" else "FAILED"
    return Ending(state, job.exit_code if job.is_batch else 0, job.exit_code_may_be_cut, shares_log)


class _Look(NamedTuple):
    death: Death
    suffices: bool  # what lies before it is unlikely to change the answer


def _quickly(files: tuple[_LogFile, ...], ending: Ending | None, allowance: Allowance) -> Death:
    look = _look(files, ending, _FIRST_LOOK if allowance.grants(files, _FIRST_LOOK) else _GLANCE)
    for size in _CLOSER_LOOKS:
        if not look.suffices and allowance.grants(files, size):
            look = _look(files, ending, size)
    return look.death


@lru_cache(1024)
def _look(files: tuple[_LogFile, ...], ending: Ending | None, size: int) -> _Look:
    excerpts = []
    for file in files:
        try:
            excerpts.append(logs.read_excerpt(file.path, size))
        except InputError:
            continue
    death = _death_in(excerpts, ending, numbered=size == _WHOLE_LOOK)
    ends = (excerpt._replace(head=b"") for excerpt in excerpts if excerpt.gap)
    settled = [starts_in_routine(islice(end.lines(), 1, _OPENING_LINES)) for end in ends]
    behind_buffer = death.diagnosis.remedy == "no-error-shown" and size <= _FIRST_LOOK  # flushed after the last error
    return _Look(death, not settled or (all(settled) and not behind_buffer))


def death_in_log(path: str) -> Death:
    excerpt = logs.read_excerpt(path, _WHOLE_LOOK)
    if excerpt.is_binary:
        raise InputError(f"{'the input' if path == '-' else path} is binary data, not a log")
    return _death_in([excerpt], None)


def _death_in(excerpts: Sequence[logs.Excerpt], ending: Ending | None, *, numbered: bool = True) -> Death:
    """Several files are read as one log, each numbered on from a start of its own."""
    apart = 2 * _WHOLE_LOOK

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
