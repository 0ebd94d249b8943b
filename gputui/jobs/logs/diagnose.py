"""Weighs the error that a log shows against what Slurm says of the job's end."""

import re
from collections.abc import Iterable

from gputui.jobs.logs import root_error
from gputui.jobs.logs.details import details_in
from gputui.jobs.logs.diagnosis import (
    NO_ERROR_SHOWN,
    UNKNOWN_ERROR,
    DeathCause,
    Diagnosis,
    Ending,
    LogLine,
    Role,
    Trouble,
)
from gputui.jobs.logs.events import Event, Events, is_remark, read_events
from gputui.jobs.logs.troubles import access, capacity, hardware, slurm, software
from gputui.jobs.logs.troubles.signatures import topic_of

_BY_STATE = {
    "OUT_OF_MEMORY": capacity.RAM_FULL,
    "TIMEOUT": slurm.TIMED_OUT,
    "NODE_FAIL": slurm.NODE_FAILED,
    "BOOT_FAIL": slurm.NODE_FAILED,
    "PREEMPTED": slurm.PREEMPTED,
    "CANCELLED": slurm.CANCELLED,
}
_BY_EXIT_CODE = {  # with what the shell says then
    126: (software.NOT_EXECUTABLE, re.compile(r"Permission denied$")),
    127: (software.MISSING_COMMAND, re.compile(r"(?:sh|line \d+): \S+: No such file or directory$")),
}
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def diagnose(lines: Iterable[tuple[int, str]], ending: Ending | None = None) -> Diagnosis:
    """Says why a job died. The lines are numbered and in order, and may skip the middle of the log."""
    state = ending.state.partition(" ")[0] if ending else ""
    log = read_events(lines)
    if ending and ending.shares_log:
        _keep_last_run(log, state)
    if state in ("", "TIMEOUT") and slurm.HOURS_SPENT in log.notes:
        return _blame(log.notes[slurm.HOURS_SPENT], log)
    standing = root_error.standing(log, state)
    culprit = root_error.culprit_among(standing, state)
    if state in _BY_STATE and not _hung_after(culprit, state):
        diagnosis = _by_state(_BY_STATE[state], standing, log)
    else:
        died = state == "FAILED" or any(event.role is Role.AFTERMATH for event in standing)
        diagnosis = _by_log(root_error.explained(culprit, standing, log, died), log, ending, died)
    if diagnosis.cause is DeathCause.TIME_LIMIT and (waste := _wasted_time(log)):
        return _blame(waste, log)
    return diagnosis


def _keep_last_run(log: Events, state: str) -> None:
    """Forgets the events of earlier runs. Its warnings stay with the last run, unless an earlier death lies between."""
    log.notes = {}
    first = _first_of_last_run(log, state)
    if not first:
        log.recent, log.warnings = [], {}
        return
    earlier = [event for event in log.recent if event.precedes(first)]
    deaths = (event for event in earlier if event.is_telling and event.role is not Role.FAILED_COMMAND)
    since = max((event.line.number for event in deaths), default=0)
    log.warnings = {kind: event for kind, event in log.warnings.items() if event.line.number > since}
    log.recent = log.recent[len(earlier) :]


def _first_of_last_run(log: Events, state: str) -> Event | None:
    """Returns the first event that is surely the last run's.

    Nothing marks where a run begins. So only the last error counts, and only if no other output follows it.
    """
    telling = [
        event
        for event in log.recent
        if event.is_telling and (": line " in event.line.text or not root_error.killed_by_launcher(event, log.recent))
    ]
    if state in _BY_STATE:
        telling = [event for event in telling if event.trouble is _BY_STATE[state]]
    elif telling:
        is_earlier_stop = telling[-1].role is Role.SLURM_STOP and state in ("FAILED", *root_error.WENT_WELL)
        if is_earlier_stop or log.outputs > telling[-1].outputs:
            return None
    while len(telling) > 1 and telling[-1].chained:
        telling.pop()
    return telling[-1] if telling else None


def _hung_after(culprit: Event | None, state: str) -> bool:
    """Whether a rank crashed, and the job only hung until Slurm or its owner ended it."""
    if culprit is None or culprit.handled or state not in ("TIMEOUT", "CANCELLED"):
        return False
    if culprit.role is Role.SYMPTOM:
        return culprit.trouble is not capacity.KILLED
    return culprit.is_crash or (culprit.role is Role.FAULT and not root_error.may_be_optional(culprit))


def _by_state(trouble: Trouble, standing: list[Event], log: Events) -> Diagnosis:
    """Takes Slurm's word for the trouble, with a line of the log as evidence if one shows it."""
    proof = next((event for event in standing if event.trouble is trouble), None)
    return _blame(proof, log) if proof else Diagnosis(trouble)


def _by_log(culprit: Event | None, log: Events, ending: Ending | None, died: bool) -> Diagnosis:
    """Diagnoses a job whose state does not tell why it ended."""
    diagnosis = _blame(root_error.root_of(culprit, log), log) if culprit else Diagnosis()
    if ending and (trouble := _by_exit_code(ending, culprit)):
        return diagnosis._replace(trouble=trouble)
    if culprit and (died or not culprit.handled or (culprit.uncaught and log.retried_at < culprit.line.number)):
        return diagnosis
    return _by_last_line(log, died) if died or not ending else Diagnosis()


def _by_exit_code(ending: Ending, culprit: Event | None) -> Trouble | None:
    """Returns the trouble that the shell's own exit codes stand for, unless the log shows a better one."""
    if ending.exit_code not in _BY_EXIT_CODE or (culprit and culprit.uncaught):
        return None
    trouble, words = _BY_EXIT_CODE[ending.exit_code]
    if culprit and culprit.cause is not DeathCause.ENVIRONMENT and words.search(culprit.line.text):
        return trouble
    return None if ending.exit_code_may_be_cut or (culprit and culprit.cause) else trouble


def _by_last_line(log: Events, died: bool) -> Diagnosis:
    """Reads the last line for a topic: some programs say what is wrong without calling it an error, and leave."""
    last = log.last_line and _cleaned(log.last_line)
    if last and not is_remark(last.text) and (found := access.failed_request(last.text.lower()) or topic_of(last.text)):
        return Diagnosis(found.trouble, last, details_in(last.text, ""))
    return Diagnosis(NO_ERROR_SHOWN, last_line=last) if died else Diagnosis()


def _wasted_time(log: Events) -> Event | None:
    """Returns the sign that more time is no cure: the GPU was left unused, or the program never got past wandb."""
    if hardware.FOUND_GPU in log.notes and hardware.USED_GPU not in log.notes and hardware.USED_CPU in log.notes:
        return log.notes[hardware.USED_CPU]
    if access.WANDB_BEGAN in log.notes:
        return None
    waits = (event for event in log.warnings.values() if event.trouble is access.WANDB_UNREACHABLE)
    return next((event for event in waits if event.outputs == log.outputs), None)


def _blame(event: Event, log: Events) -> Diagnosis:
    """Makes the diagnosis that has this event as its evidence."""
    diagnosis = Diagnosis(event.trouble or UNKNOWN_ERROR, _cleaned(event.line))
    if not event.cause:
        return diagnosis
    telling = [event]
    if event.cause is DeathCause.GPU_TOO_OLD_OR_NEW:  # PyTorch names the capabilities in a warning at its start
        telling += [warning for warning in log.warnings.values() if warning.cause is event.cause]
    later = "\n".join(other.message for other in log.recent if event.precedes(other))
    return diagnosis._replace(details=details_in(" ".join(other.message for other in telling), later))


def _cleaned(line: LogLine) -> LogLine:
    return LogLine(line.number, _CONTROL_CHARACTER.sub(" ", line.text).strip())
