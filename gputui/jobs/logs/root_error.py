"""Picks the event that killed a job: the first error that it did not recover from, or what lies behind that error.

`standing` drops what the job recovered from, `culprit_among` picks from the rest, and `root_of` looks behind that one.
A `state` is Slurm's for the job, or "" where only the log is known.
"""

import re
from dataclasses import replace

from gputui.jobs.logs.diagnosis import GPU_CANNOT_START, OFTEN_SURVIVED, RAN_OUT, DeathCause, Role
from gputui.jobs.logs.events import Event, Events
from gputui.jobs.logs.troubles import access, capacity, slurm, software
from gputui.jobs.logs.troubles.signatures import topic_of

WENT_WELL = ("COMPLETED", "RUNNING")
_STRAGGLING_SIGNS = 10  # of progress, which other ranks may print after one has died
_SIGNS_OF_STARTING = 3  # of progress, such as loading a model, before the GPU is first used
_LINES_OF_A_REPORT = 20
_LINES_OF_A_REASON = 8
_LINES_OF_ADVICE = 2  # that may follow an error, and belong to it
_GENERAL_TROUBLES = (access.NO_INTERNET, access.NOT_LOGGED_IN, access.FORBIDDEN)
_BEHIND_VAGUE_ERRORS = (DeathCause.ENVIRONMENT, DeathCause.GPU_OUT_OF_MEMORY, DeathCause.DRIVER_TOO_OLD)
_VAGUE_GPU_ERROR = re.compile(
    r"cud(?:a|nn) (?:\w{1,9} )?error(?!: (?:device-side|an illegal))|_status_|hip error|no algorithm worked"
    r"|cuda_error_invalid_handle"
    r"|convolution algorithm|find an engine|internal: |internalerror|failed.?precondition|graph execution error"
)
_ASKS_FOR_GPU = re.compile(r"gpu|cuda\.is_available|devices\[0\]|device_count|for 'half'")
_ENDS_ALL_TASKS = re.compile(r"(?i:mpi_abort)|CANCELLED AT|Exited with exit code|srun: Terminating")
_NOT_FETCHED = re.compile(r"(?:failed to|not|n't|unable to|error) (?:download|fetch|clon|pull|retriev|open url|get `)")
_NOT_THERE = re.compile(
    r"no such file|not ?found|does not exist|can't open file|cannot open|download|lookuperror|'nonetype' object"
    rf"|can't load|invalid repository|{_NOT_FETCHED.pattern}"
)
_LEADS_TO_A_FALLBACK = re.compile(
    rf"{_NOT_THERE.pattern}|(?:not|n't) find|missing|local|cache"
    r"|oserror|ioerror|errno|connect|time ?d?out|socket|ssl|http|url"
)
_LIBRARY = re.compile(r'-packages/|/lib/python|File "<frozen|\.pyx"')


def standing(log: Events, state: str) -> list[Event]:
    """Returns the events that the job did not recover from."""
    left = [event for event in log.recent if not _recovered_from(event, log, state)]
    roles = {event.role for event in left}
    died = state == "FAILED" or bool(roles & {Role.SYMPTOM, Role.AFTERMATH})
    if not died or roles & {Role.FAULT, Role.PROGRAM_ERROR, Role.SLURM_STOP}:
        return left
    # It died after all, so the progress after its last crash came from other ranks, or out of a buffer.
    crashes = [event for event in log.recent if event.is_crash and log.progress - event.progress <= _STRAGGLING_SIGNS]
    exits = [replace(event, handled=False) for event in log.recent if event.ends_program and state == "FAILED"]
    return (crashes or exits[-1:]) + left


def _recovered_from(event: Event, log: Events, state: str) -> bool:
    signs = log.progress - event.progress
    finished = log.finished_at > event.line.number
    if event.role is Role.SLURM_STOP:
        return _ran_again(event, log, state)
    if event.handled or event.role is Role.WARNING or _is_trial_import(event):
        return signs > 0 or finished or state in WENT_WELL
    if event.role is Role.FAILED_COMMAND:
        return signs > 0 or _script_went_on(event, log, state)
    if event.role is Role.PROGRAM_ERROR and not event.uncaught:
        return signs > 0
    if state in WENT_WELL and not event.uncaught and log.infos > event.infos:
        return True
    if finished and signs > 0:  # not alone: a script without `set -e` says "done" whatever happened
        signs += 1
    return signs >= (3 if event.uncaught else 2)


def _ran_again(stop: Event, log: Events, state: str) -> bool:
    """Whether a new run followed Slurm's stop. Progress alone is no proof: a program works until it is killed."""
    if state in WENT_WELL and "STEP" not in stop.line.text:
        return True
    later = [event for event in log.recent if stop.precedes(event)]
    if not stop.handled and stop.trouble not in (slurm.REQUEUED, slurm.PREEMPTED):
        return any(event.uncaught and event.trouble is software.MISSING_PACKAGE for event in later)  # a new start
    return log.progress - stop.progress >= 2 or any(event.role is Role.FAULT for event in later)


def _script_went_on(command: Event, log: Events, state: str) -> bool:
    """Whether the script got over a failed command, although no progress shows."""
    if command.cause in OFTEN_SURVIVED:
        return _went_on_to_other_things(command, log, state)
    if command.trouble not in software.SCRIPT_SETUP:
        return False
    # A program that warns, and does not crash, has found its packages without the environment.
    began = log.program_at > command.line.number or (log.program_at > 0 and "deactivate" in command.line.text)
    return began and not any(event.is_crash for event in log.recent)


def _went_on_to_other_things(command: Event, log: Events, state: str) -> bool:
    """Whether the output after a failed download is about something else.

    git, curl and mkdir say what failed in a line or two. A program's own report may run on for a page.
    """
    later = [event for event in log.recent if event.outputs - command.outputs > _LINES_OF_ADVICE]
    died = state == "FAILED" or any(event.role is Role.AFTERMATH for event in later)
    is_terse = not re.search("ERROR|FATAL|Error", command.line.text)
    if state in WENT_WELL or (not died and (is_terse or log.finished_at > command.line.number)):
        return log.outputs - command.outputs > _LINES_OF_ADVICE
    return any(event.role is Role.PROGRAM_ERROR for event in later)


def may_be_optional(event: Event) -> bool:
    """Whether an event may only mention a package that the program can do without."""
    return event.role is Role.FAULT and event.cause is DeathCause.ENVIRONMENT and not event.uncaught


def _is_trial_import(event: Event) -> bool:
    return may_be_optional(event) and "import " in event.line.text.lower()


def culprit_among(events: list[Event], state: str) -> Event | None:
    """Picks the standing event that best explains the end: a known fault, the first failure, a stop, or a last clue."""
    stop = next((event for event in events if event.role is Role.SLURM_STOP), None)
    suspects = _suspects(events, stop)
    if faults := [event for event in suspects if event.role is Role.FAULT]:
        first = next((event for event in faults if not event.handled), faults[-1])
        return _bug_before(first, suspects) or _told_better(first, faults)
    if failure := _first_failure(suspects, stop):
        return _confirmed_kill(events, stop or failure) if failure.trouble is capacity.KILLED else failure
    return _reason_for(stop, events) if stop else _best_clue(suspects, state)


def _suspects(events: list[Event], stop: Event | None) -> list[Event]:
    """Returns the events that the job had not got past when Slurm stopped it, or when it last crashed."""
    if stop:
        before = (event for event in events if event.precedes(stop))
        return [event for event in before if event.progress == stop.progress and not _got_past(event, stop)]
    crashes = [event for event in events if event.is_crash]
    return [event for event in events if not (crashes and _got_past(event, crashes[-1]))]


def _got_past(event: Event, end: Event) -> bool:
    """Whether the program got past this event, to die later of something else."""
    if not event.precedes(end):
        return False
    if event.handled:
        return True
    made_progress, gave_news = event.progress < end.progress, event.infos < end.infos
    if event.uncaught:
        return (made_progress or gave_news) and event.cause in OFTEN_SURVIVED and not end.chained
    if event.role is Role.FAILED_COMMAND and "SyntaxError" in end.line.text:  # the wrong Python never began
        return made_progress
    return made_progress or ((may_be_optional(event) or gave_news) and not _is_vague(end))


def _bug_before(fault: Event, events: list[Event]) -> Event | None:
    """Returns the crash in the user's own code after which a clean-up failed to send or to save something."""
    if fault.cause not in OFTEN_SURVIVED:
        return None
    crash = next((event for event in events if event.is_crash and event.precedes(fault)), None)
    if not crash or crash.cause or _LEADS_TO_A_FALLBACK.search(crash.line.text.lower()):  # then a download is tried
        return None
    in_own_code = any(not _LIBRARY.search(frame) for frame in crash.frames)  # else a library caught it
    return crash if in_own_code else None


def _told_better(first: Event, faults: list[Event]) -> Event:
    """Returns a later fault that says more exactly what the first one was, or else the first."""
    later = [event for event in faults if first.precedes(event)]
    if first.trouble is software.CONTAINER_FAILED:  # a runtime says that the container failed, and then why
        near = (event for event in later if event.line.number - first.line.number <= _LINES_OF_A_REPORT)
        return next((event for event in near if event.trouble is not software.CONTAINER_FAILED), first)
    if first.trouble in _GENERAL_TROUBLES:  # a library raises its own error from a general one
        alike = (event for event in later if event.cause in (first.cause, None))
        return next((event for event in alike if event.trouble not in _GENERAL_TROUBLES), first)
    return first


def _first_failure(suspects: list[Event], stop: Event | None) -> Event | None:
    """Blames whichever comes first: a symptom, a failed command, or the crashes."""
    crashes = [event for event in suspects if event.is_crash]
    never_began = stop is None and all("SyntaxError" in crash.line.text for crash in crashes)
    for event in suspects:
        if event.role is Role.SYMPTOM and not killed_by_launcher(event, suspects):
            return event
        if event.role is Role.FAILED_COMMAND and never_began:
            return next((other for other in suspects if other.role is Role.FAILED_COMMAND and not other.handled), event)
        if event.is_crash:
            return _spelt_out(event, suspects) or crashes[-1]
    return None


def killed_by_launcher(symptom: Event, events: list[Event]) -> bool:
    """Whether a task was killed only because another had failed, as srun and mpirun do."""
    earlier = (event.line.text for event in events if event.precedes(symptom))
    return symptom.trouble is capacity.KILLED and any(map(_ENDS_ALL_TASKS.search, earlier))


def _spelt_out(crash: Event, events: list[Event]) -> Event | None:
    """Returns the reason that a vague error gives some lines further down."""
    causes = _BEHIND_VAGUE_ERRORS if _is_vague(crash) else ()
    return next((event for event in events if event.role is Role.SYMPTOM and event.cause in causes), None)


def _confirmed_kill(events: list[Event], otherwise: Event) -> Event:
    """Returns Slurm's report of a kill for memory. It comes when the step ends, which after a hang is at its limit."""
    return next((event for event in events if event.trouble is capacity.RAM_FULL), otherwise)


def _reason_for(stop: Event, events: list[Event]) -> Event:
    """Returns the stop, or a kill for memory behind it: some sites cancel such a job, and log the reason last."""
    kills = (event for event in events if event.trouble is capacity.RAM_FULL and event.role is Role.FAULT)
    return next(kills, stop) if stop.trouble is slurm.CANCELLED else stop


def _best_clue(suspects: list[Event], state: str) -> Event | None:
    """Where nothing crashed, returns the first stall, or else the last error, or else the last sign of a death."""
    errors = [event for event in suspects if event.role is Role.PROGRAM_ERROR and not event.handled]
    aftermath = [event for event in suspects if event.role is Role.AFTERMATH]
    if stalls := [event for event in aftermath if event.trouble]:
        return stalls[0]
    if errors and state not in WENT_WELL:
        return errors[-1]
    return aftermath[-1] if aftermath else None


def _is_vague(event: Event) -> bool:
    """Whether an event shows a death, or a failure on the GPU, without saying why."""
    if event.cause or event.role is Role.SLURM_STOP:
        return False
    return event.role is Role.AFTERMATH or _VAGUE_GPU_ERROR.search(event.line.text.lower()) is not None


def explained(culprit: Event | None, events: list[Event], log: Events, died: bool) -> Event | None:
    """Explains a death that no signature does: by a warning shortly before it, or by the topic of its error."""
    if warnings := _telling_warnings(culprit, events, log, died):
        return max(warnings, key=lambda event: event.line.number)
    return _with_topic(culprit, log) if culprit and culprit.role is Role.PROGRAM_ERROR else culprit


def _telling_warnings(culprit: Event | None, events: list[Event], log: Events, died: bool) -> list[Event]:
    at_start = [event for event in log.warnings.values() if log.progress - event.progress <= _SIGNS_OF_STARTING]
    if _is_vague(culprit) if culprit else died:
        late = (event for event in events if event.role in (Role.WARNING, Role.FAILED_COMMAND) and not event.handled)
        others = [event for event in late if event.cause in (*GPU_CANNOT_START, *RAN_OUT)]
    elif culprit and _asked_for_gpu(culprit):
        others = [event for event in at_start if event.cause is DeathCause.NO_GPU_VISIBLE]
    else:
        return []
    return [event for event in at_start if event.cause in GPU_CANNOT_START and not event.handled] + others


def _asked_for_gpu(error: Event) -> bool:
    return error.role is Role.PROGRAM_ERROR and bool(_ASKS_FOR_GPU.search(f"{error.source} {error.line.text}".lower()))


def _with_topic(error: Event, log: Events) -> Event:
    """Gives an error in unknown words the signature of what it is about, if that shows."""
    is_of_r = "Error in " in error.line.text
    runs_on = error.heading or is_of_r or error.line.text.endswith(":") or "Caused by" in error.message
    words = f"{error.heading} {error.message}" if runs_on else error.line.text
    chain = _chain(error, log)
    all_words = " ".join([*(event.line.text for event in chain[1:]), words])
    request = access.failed_request(all_words.lower(), _activity(chain, all_words, log).lower())
    return replace(error, signature=request or topic_of(f"{error.source} {words}") or error.signature)


def _chain(last: Event, log: Events) -> list[Event]:
    """Returns an error, and then those that it was raised from."""
    chain = [last]
    for event in reversed(log.recent):
        if chain[-1].chained and event.frames and event.precedes(chain[-1]):
            chain.append(event)
    return chain


def _activity(chain: list[Event], words: str, log: Events) -> str:
    """Gathers the text that tells what a program was doing when it raised these errors."""
    doing = [text for event in chain for text in (*event.frames, event.source)]
    doing += [text for text in chain[0].following if text.startswith("at ")]  # Java's frames
    if access.DOWNLOAD_BEGAN in log.notes and "urlopen error" in words:
        doing.append("download")
    if any(event.cause is DeathCause.NO_NETWORK and event.progress == chain[0].progress for event in log.recent):
        doing.append("http")
    return " ".join(doing)


def root_of(culprit: Event, log: Events) -> Event:
    """Returns the line that tells why the culprit came about, or else the culprit.

    A driver that is too old hides the GPU, a failed `conda activate` the packages, and a failed download a file.
    """
    earlier = [event for event in log.warnings.values() if event.precedes(culprit)]
    root = None
    if culprit.cause is DeathCause.NO_GPU_VISIBLE:
        root = _what_hid_the_gpu(earlier)
    elif culprit.cause is DeathCause.ENVIRONMENT:
        root = next((event for event in earlier if event.trouble in software.SCRIPT_SETUP), None)
        if not root and culprit.trouble is software.MISSING_PACKAGE:
            root = _failed_install(culprit, log)
    elif not culprit.cause:
        root = _reason_below(culprit, log) or _failed_download(culprit, log)
    return root or culprit


def _what_hid_the_gpu(warnings: list[Event]) -> Event | None:
    roots = [event for event in warnings if event.cause in GPU_CANNOT_START]
    roots += [event for event in warnings if event.trouble is software.MORE_WORKERS_THAN_GPUS]
    if not any(event.cause is DeathCause.NO_GPU_VISIBLE for event in warnings):
        roots += [event for event in warnings if event.trouble in (software.MISSING_GPU_LIBRARIES, software.CPU_BUILD)]
    return next(iter(roots), None)


def _failed_install(culprit: Event, log: Events) -> Event | None:
    """Returns the last failure to reach a package index. A retry counts only if pip gave up: it may have another."""
    earlier = [event for event in log.recent if not culprit.precedes(event)]
    said = " ".join(event.line.text for event in earlier)
    gave_up = "No matching distribution" in said and not re.search(r"from versions: \d", said)
    installs = (event for event in reversed(earlier) if event.trouble is access.PACKAGE_INDEX_UNREACHABLE)
    return next((event for event in installs if gave_up or "Retrying" not in event.line.text), None)


def _reason_below(error: Event, log: Events) -> Event | None:
    """Returns the reason that a program gives after saying that it failed: indented, or in R as a warning."""
    is_of_r = "Error in " in error.line.text and "cannot " in error.message
    below = (event for event in log.recent if 0 < event.line.number - error.line.number <= _LINES_OF_A_REASON)
    of_report = (event for event in below if is_of_r or (event.line.text[0].isspace() and not error.frames))
    return next((event for event in of_report if event.cause in OFTEN_SURVIVED), None)


def _failed_download(error: Event, log: Events) -> Event | None:
    """Returns the failure to fetch a file, or to make a folder, that an error misses a moment later."""
    if not _NOT_THERE.search(error.line.text.lower()):
        return None
    earlier = (event for event in log.recent[::-1] if event.progress == error.progress and not error.precedes(event))
    return next((event for event in earlier if event.cause in OFTEN_SURVIVED and _led_to(event, error)), None)


def _led_to(failure: Event, error: Event) -> bool:
    """Whether an error that misses something follows from this failure of access."""
    if failure.cause is DeathCause.FILE_ACCESS:
        path = re.search(r"/[\w./-]+", failure.line.text)
        if not path or path[0] not in error.line.text:
            return False
    if failure.role is Role.FAILED_COMMAND and not failure.handled:
        return True
    if failure.trouble is access.HUB_UNREACHABLE and "load" in error.line.text:  # else the cache served
        return True
    return _NOT_FETCHED.search(error.line.text.lower()) is not None
