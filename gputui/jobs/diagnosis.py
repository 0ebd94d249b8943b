"""Why a job died: the first error that it did not recover from."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gputui.jobs.causes import OFTEN_SURVIVED, Cause
from gputui.jobs.log_access import access_trouble
from gputui.jobs.log_events import Event, Events, is_remark
from gputui.jobs.log_lines import Line
from gputui.jobs.log_roots import GPU_CANNOT_START, SCRIPT_SETUP, bug_before, by_topic, is_crash, root_of
from gputui.jobs.log_topics import topic_of
from gputui.jobs.logs import diagnosis, log_files
from gputui.jobs.logs.details import Details, details_in
from gputui.jobs.logs.diagnosis import Diagnosis as Diagnosis  # FORWARD
from gputui.jobs.logs.troubles import distributed, hardware, internet, memory, signatures, slurm, software, storage


class Ending(NamedTuple):
    """What Slurm says of the job."""

    state: str  # such as "FAILED" or "CANCELLED by 1000"
    exit_code: int = 0
    signal: int = 0
    exit_code_may_be_cut: bool = False  # it may really be 128 more
    shares_log: bool = False  # earlier runs may stand before it


class _Found(NamedTuple):
    cause: Cause | None = None
    evidence: Line | None = None
    remedy: str | None = None  # a key of report.remedies; None if nothing went wrong
    values: Details = Details()
    last_line: Line | None = None  # of a log that shows no error


TROUBLES = {
    trouble.key: trouble
    for subject in (distributed, hardware, internet, memory, signatures, slurm, software, storage, log_files)
    for trouble in vars(subject).values()
    if isinstance(trouble, diagnosis.Trouble)
}
_BY_STATE = {
    "OUT_OF_MEMORY": _Found("out-of-memory", remedy="more-ram"),
    "TIMEOUT": _Found("time-limit", remedy="more-time"),
    "NODE_FAIL": _Found("hardware", remedy="node-failed"),
    "BOOT_FAIL": _Found("hardware", remedy="node-failed"),
    "PREEMPTED": _Found(remedy="preempted"),
    "CANCELLED": _Found(remedy="cancelled"),
}
_WENT_WELL = ("COMPLETED", "RUNNING")
_BY_EXIT_CODE = {  # with what the shell says then
    126: ("not-executable", re.compile(r"Permission denied$")),
    127: ("missing-command", re.compile(r"(?:sh|line \d+): \S+: No such file or directory$")),
}
_STRAGGLING_SIGNS = 10  # of progress, which other ranks may print after one has died
_LINES_OF_A_REPORT = 20
_LINES_OF_ADVICE = 2  # that may follow an error, and belong to it
_SIGNS_OF_STARTING = 3  # of progress, such as loading a model, before the GPU is first used
_RUNS_OUT: tuple[Cause, ...] = ("gpu-out-of-memory", "out-of-memory", "shared-memory", "disk-full")
_VAGUE_GPU_ERROR = re.compile(
    r"cud(?:a|nn) (?:\w{1,9} )?error(?!: (?:device-side|an illegal))|_status_|hip error|no algorithm worked"
    r"|cuda_error_invalid_handle"
    r"|convolution algorithm|find an engine|internal: |internalerror|failed.?precondition|graph execution error"
)
_ASKS_FOR_GPU = re.compile(r"gpu|cuda\.is_available|devices\[0\]|device_count|for 'half'")
_GENERAL = ("download-first", "log-in", "forbidden")
_ENDS_ALL_TASKS = re.compile(r"(?i:mpi_abort)|CANCELLED AT|Exited with exit code|srun: Terminating")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def diagnose(lines: Iterable[tuple[int, str]], ending: Ending | None = None) -> Diagnosis:
    """`lines` are numbered and in order, and may skip the middle of the log."""
    state = ending.state.partition(" ")[0] if ending else ""
    log = Events(lines)
    if ending and ending.shares_log:
        _keep_last_run(log, state)
    found = _diagnosis(log, ending, state)
    wasted = _wasted_time(log) if found.cause == "time-limit" else None
    found = _blame(wasted, log) if wasted else found
    return Diagnosis(TROUBLES.get(found.remedy or ""), found.evidence, found.values, found.last_line)


def _diagnosis(log: Events, ending: Ending | None, state: str) -> _Found:
    standing = _standing(log, state)
    culprit = _culprit(standing, state)
    if state in _BY_STATE and not _outranks_state(culprit, state):
        by_state = _BY_STATE[state]
        proofs = [event for event in standing if event.signature.remedy == by_state.remedy]
        return _blame(proofs[0], log) if proofs else by_state
    died = state == "FAILED" or any(event.role == "aftermath" for event in standing)
    culprit = _telling_warning(log, standing, culprit, died) or by_topic(culprit, log)
    found = _blame(root_of(culprit, log), log) if culprit else _Found()
    if ending and (remedy := _by_exit_code(ending, culprit)):
        return found._replace(cause="environment", remedy=remedy)
    if culprit and (died or not culprit.handled or (culprit.uncaught and log.retried_at < culprit.line.number)):
        return found
    return _last_words(log, died) if died or not ending else _Found()


def _wasted_time(log: Events) -> Event | None:
    """More time is no cure for a program that left its GPU unused, or that never got past starting wandb."""
    if "found-gpu" in log.notes and "used-gpu" not in log.notes and "ran-on-cpu" in log.notes:
        return log.notes["ran-on-cpu"]
    waits = (event for event in log.warnings.values() if event.signature.remedy == "wandb-offline")
    return next((event for event in waits if event.outputs == log.outputs and "wandb-began" not in log.notes), None)


def _keep_last_run(log: Events, state: str) -> None:
    """Nothing marks where a run begins. So only the last error counts, and only if no other output follows it."""
    log.notes = {}
    by_launcher = [
        event for event in log.recent if ": line " not in event.line.text and _killed_by_launcher(event, log.recent)
    ]
    telling = [event for event in log.recent if event.is_telling and event not in by_launcher]
    if state in _BY_STATE:
        telling = [event for event in telling if event.signature.remedy == _BY_STATE[state].remedy]
    elif telling and telling[-1].role == "stop" and state in ("FAILED", *_WENT_WELL):
        telling = []
    if not telling or (log.outputs > telling[-1].outputs and state not in _BY_STATE):
        log.recent, log.warnings = [], {}
        return
    while telling[-1].chained and len(telling) > 1:
        telling.pop()
    log.forget_before(telling[-1])


def _by_exit_code(ending: Ending, culprit: Event | None) -> str | None:
    if ending.exit_code not in _BY_EXIT_CODE or (culprit and culprit.uncaught):
        return None
    remedy, words = _BY_EXIT_CODE[ending.exit_code]
    if culprit and culprit.signature.cause != "environment" and words.search(culprit.line.text):
        return remedy
    return None if ending.exit_code_may_be_cut or (culprit and culprit.signature.cause) else remedy


def _last_words(log: Events, died: bool) -> _Found:
    """Some programs say what is wrong without calling it an error, and leave."""
    last = log.last_line and _cleaned(log.last_line)
    if last and not is_remark(last.text) and (topic := access_trouble(last.text.lower()) or topic_of(last.text)):
        return _Found(topic.cause, last, topic.remedy, details_in(last.text, ""))
    return _Found(remedy="no-error-shown", last_line=last) if died else _Found()


def _cleaned(line: Line) -> Line:
    return Line(line.number, _CONTROL_CHARACTER.sub(" ", line.text).strip())


def _standing(log: Events, state: str) -> list[Event]:
    """The events that the job did not recover from."""
    standing = [event for event in log.recent if not _recovered(event, log, state)]
    roles = {event.role for event in standing}
    died = state == "FAILED" or bool(roles & {"symptom", "aftermath"})
    if not died or roles & {"fault", "own", "stop"}:
        return standing
    # It died after all, so the progress after its last crash came from other ranks, or out of a buffer.
    crashes = [event for event in log.recent if is_crash(event) and log.progress - event.progress <= _STRAGGLING_SIGNS]
    exits = [replace(event, handled=False) for event in log.recent if event.ends_program and state == "FAILED"]
    return (crashes or exits[-1:]) + standing


def _recovered(event: Event, log: Events, state: str) -> bool:
    signs = log.progress - event.progress
    finished = log.finished_at > event.line.number
    if event.role == "stop":
        return _ran_again(event, log, state)
    if event.handled or event.role == "warning" or _tried_an_import(event):
        return signs > 0 or finished or state in _WENT_WELL
    if (
        event.role == "setup"
        and event.signature.cause in OFTEN_SURVIVED
        and _went_on_to_other_things(event, log, state)
    ):
        return True
    if event.role == "setup" and event.signature.remedy in SCRIPT_SETUP and _ran_all_the_same(event, log):
        return True
    if event.role == "setup" or (event.role == "own" and not event.uncaught):
        return signs > 0
    if state in _WENT_WELL and not event.uncaught and log.infos > event.infos:
        return True
    if finished and signs > 0:  # not alone: a script without `set -e` says "done" whatever happened
        signs += 1
    return signs >= (3 if event.uncaught else 2)


def _ran_all_the_same(setup: Event, log: Events) -> bool:
    """A program that warns, and does not crash, has found its packages without the environment."""
    began = log.program_at > setup.line.number or (log.program_at > 0 and "deactivate" in setup.line.text)
    return began and not any(map(is_crash, log.recent))


def _went_on_to_other_things(event: Event, log: Events, state: str) -> bool:
    """git, curl and mkdir say what failed in a line or two. A program's own report may run on for a page."""
    later = [other for other in log.recent if other.outputs - event.outputs > _LINES_OF_ADVICE]
    died = state == "FAILED" or any(other.role == "aftermath" for other in later)
    is_terse = not re.search("ERROR|FATAL|Error", event.line.text)
    if state in _WENT_WELL or (not died and (is_terse or log.finished_at > event.line.number)):
        return log.outputs - event.outputs > _LINES_OF_ADVICE
    return any(other.role == "own" for other in later)


def _tried_an_import(event: Event) -> bool:
    return _may_be_optional(event) and "import " in event.line.text.lower()


def _ran_again(stop: Event, log: Events, state: str) -> bool:
    """A program may work on, and flush its output, until it is killed. So progress alone does not undo a stop."""
    if state in _WENT_WELL and "STEP" not in stop.line.text:
        return True
    later = [event for event in log.recent if event.line.number > stop.line.number]
    if not stop.handled and stop.signature.remedy not in ("requeued", "preempted"):
        return any(event.uncaught and event.signature.remedy == "missing-package" for event in later)  # a new start
    return log.progress - stop.progress >= 2 or any(event.role == "fault" for event in later)


def _culprit(standing: list[Event], state: str) -> Event | None:
    stop = next((event for event in standing if event.role == "stop"), None)
    suspects = _suspects(standing, stop)
    if faults := [event for event in suspects if event.role == "fault"]:
        first = next((event for event in faults if not event.handled), faults[-1])
        return bug_before(first, suspects) or _told_better(first, faults)
    crashes = [event for event in suspects if is_crash(event)]
    for event in suspects:
        if event.role == "symptom" and not _killed_by_launcher(event, suspects):
            return _kill_confirmed(event, standing, stop)
        if event.role == "setup" and stop is None and all("SyntaxError" in crash.line.text for crash in crashes):
            return next((other for other in suspects if other.role == "setup" and not other.handled), event)
        if is_crash(event):
            return _spelt_out(event, suspects) or crashes[-1]
    return _reason_for(stop, standing) if stop else _best_clue(suspects, state)


def _suspects(standing: list[Event], stop: Event | None) -> list[Event]:
    """Those that the job had not got past when Slurm stopped it, or when it last crashed."""
    if stop:
        before = (event for event in standing if event.line.number < stop.line.number)
        return [event for event in before if event.progress == stop.progress and not _got_past(event, stop)]
    crashes = [event for event in standing if is_crash(event)]
    return [event for event in standing if not (crashes and _got_past(event, crashes[-1]))]


def _told_better(first: Event, faults: list[Event]) -> Event:
    """A runtime says that the container failed, and then why. A library raises its own error from a general one."""
    later = [event for event in faults if event.line.number > first.line.number]
    if first.signature.remedy == "container":
        near = (event for event in later if event.line.number - first.line.number <= _LINES_OF_A_REPORT)
        return next((event for event in near if event.signature.remedy != "container"), first)
    if first.signature.remedy in _GENERAL:
        alike = (event for event in later if event.signature.cause in (first.signature.cause, None))
        return next((event for event in alike if event.signature.remedy not in _GENERAL), first)
    return first


def _reason_for(stop: Event, standing: list[Event]) -> Event:
    """Some sites cancel a job whose step was killed for memory, and Slurm gives that reason last."""
    kills = (event for event in standing if event.signature.remedy == "more-ram" and event.role == "fault")
    return next(kills, stop) if stop.signature.remedy == "cancelled" else stop


def _best_clue(suspects: list[Event], state: str) -> Event | None:
    """Where nothing crashed: the first stall, or else the last error, or else the last sign of a death."""
    errors = [event for event in suspects if event.role == "own" and not event.handled and state not in _WENT_WELL]
    aftermath = [event for event in suspects if event.role == "aftermath"]
    stalls = [event for event in aftermath if event.signature.remedy]
    return next(iter(stalls or errors[::-1] or aftermath[::-1]), None)


def _got_past(event: Event, end: Event) -> bool:
    """Whether the program got past this event, to die later of something else."""
    if event.line.number >= end.line.number:
        return False
    if event.handled:
        return True
    if event.uncaught:
        went_on = event.progress < end.progress or event.infos < end.infos
        return went_on and event.signature.cause in OFTEN_SURVIVED and not end.chained
    if event.role == "setup" and "SyntaxError" in end.line.text:  # the wrong Python never began
        return event.progress < end.progress
    went_on = _may_be_optional(event) or event.infos < end.infos
    return event.progress < end.progress or (went_on and not _is_vague(end))


def _may_be_optional(event: Event) -> bool:
    """Programs mention packages that they can do without."""
    return event.role == "fault" and event.signature.cause == "environment" and not event.uncaught


def _spelt_out(crash: Event, events: list[Event]) -> Event | None:
    """A vague error may give its reason some lines further down."""
    causes = ("environment", "gpu-out-of-memory", "driver-too-old") if _is_vague(crash) else ()
    return next((event for event in events if event.role == "symptom" and event.signature.cause in causes), None)


def _killed_by_launcher(symptom: Event, events: list[Event]) -> bool:
    """Once one task has failed, srun and mpirun kill the rest."""
    earlier = (event.line.text for event in events if event.line.number < symptom.line.number)
    return symptom.signature.remedy == "killed" and any(map(_ENDS_ALL_TASKS.search, earlier))


def _kill_confirmed(symptom: Event, standing: list[Event], stop: Event | None) -> Event:
    """Slurm reports a kill for memory only when the step ends, which after a hang is at its time limit."""
    if symptom.signature.remedy != "killed":
        return symptom
    return next((event for event in standing if event.signature.remedy == "more-ram"), stop or symptom)


def _outranks_state(culprit: Event | None, state: str) -> bool:
    """A job whose rank has crashed may hang until Slurm or its owner ends it."""
    if culprit is None or culprit.handled or state not in ("TIMEOUT", "CANCELLED"):
        return False
    if culprit.role == "symptom":
        return culprit.signature.remedy != "killed"
    return is_crash(culprit) or (culprit.role == "fault" and not _may_be_optional(culprit))


def _is_vague(event: Event) -> bool:
    if event.signature.cause or event.role == "stop":
        return False
    return event.role == "aftermath" or _VAGUE_GPU_ERROR.search(event.line.text.lower()) is not None


def _telling_warning(log: Events, standing: list[Event], culprit: Event | None, died: bool) -> Event | None:
    """What the program warned of shortly before a death that does not explain itself."""
    early = [event for event in log.warnings.values() if log.progress - event.progress <= _SIGNS_OF_STARTING]
    warnings = [event for event in early if event.signature.cause in GPU_CANNOT_START and not event.handled]
    unexplained = _is_vague(culprit) if culprit else died
    if unexplained:
        late = (event for event in standing if event.role in ("warning", "setup") and not event.handled)
        warnings += [event for event in late if event.signature.cause in (*GPU_CANNOT_START, *_RUNS_OUT)]
    elif culprit and culprit.role == "own" and _ASKS_FOR_GPU.search(f"{culprit.source} {culprit.line.text}".lower()):
        warnings += [event for event in early if event.signature.cause == "no-gpu-visible"]
    else:
        return None
    return max(warnings, key=lambda event: event.line.number, default=None)


def _blame(event: Event, log: Events) -> _Found:
    cause = event.signature.cause
    alike = [other for other in log.warnings.values() if cause == other.signature.cause == "gpu-too-old-or-new"]
    message = " ".join(other.message for other in (event, *alike))
    later = "\n".join(other.message for other in log.recent if other.line.number > event.line.number)
    remedy = event.signature.remedy or "own-error"
    return _Found(cause, _cleaned(event.line), remedy, details_in(message, later) if cause else Details())
