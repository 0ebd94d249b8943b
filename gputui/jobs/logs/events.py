"""Reads a log once, and keeps the errors that the job had not left far behind when it ended."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from gputui.jobs.logs.diagnosis import OFTEN_SURVIVED, DeathCause, LogLine, Role, Signature, Trouble
from gputui.jobs.logs.lines import LogBlock, Phrase, fold, phrases_in, telling_blocks, without_prefixes
from gputui.jobs.logs.troubles import access, capacity, slurm, software
from gputui.jobs.logs.troubles.signatures import ANY_ERROR, SIGNATURES

_PHRASES = [Phrase(pattern, signature) for signature in SIGNATURES for pattern in phrases_in(signature.phrases)]
# No metric counts, such as "error_rate" or "test error: 0.3". Apart, these are quicker to search for than as one.
_MAY_BE_AN_ERROR = (
    re.compile(r"error(?!\w|[ :=|]{1,9}\d{1,9}\.\d)"),
    *map(re.compile, (r"exception\b", r"fatal\b", "no such file", "permission denied")),
)
_SIGNS_OF_ROUTINE = 12  # of progress: more than other ranks print after one has died
_LONGEST_TEXT = 1000
_MOST_EVENTS = 200
_FOLLOWING_LINES = 4
_MOST_FRAMES = 40
_FORGOTTEN_AFTER = 200  # signs of progress
_LINES_WORTH_ONE_SIGN = 30  # of output that is neither an error nor known as progress
_LARGEST_BUFFER = 2**17  # characters of output that a program may still hold when it dies

_FRAME = re.compile(r'File "(?!H5)')  # below each of HDF5's stands a reason, and no source
_EXCEPTION = re.compile(r"E(?:rror|xception)(?:\(\w{1,40}\))?(?::(?! {1,9}\d{1,9}\.\d)|$)")
_STARTS_WITH_EXCEPTION = re.compile(r"[\w.]{1,120}(?:Error|Exception): |Error in \w{1,60}\(")  # Python's, or R's
# One whose name does not call it an error, such as filelock.Timeout.
_OTHER_EXCEPTION = re.compile(r"(?:\w{1,40}\.){1,9}(?:[A-Z]\w{1,60}|[a-z]{0,9}error|timeout)(?::|$)")
_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|Error|Fatal)\b(?![\s:=|]{0,9}[\d.]{3})|\b(?:error|fatal):(?! {0,9}\d)"
    r"|: (?:No such file or directory|Permission denied)$|\[(?:error|critical|fatal)\]"
    r"|(?i:\b(?:cu[a-z]{2,6}|hip|roc[a-z]{1,6}|opencl) error\b)"
)
_HEADING = re.compile(
    r"(?i:(?<!execution )error(?: \((?:possible )?bug\))?|user input|not implemented|^assertion failed):$"
)
_FATAL = re.compile(r"(?<!non-)(?<!not )\bfatal\b|oom.kill")
_WARNING = re.compile(
    r"(?i:warning\b|(?<!nccl )\bwarn\b)|\b(?:INFO|DEBUG|NOTE)\b|: [WI] |(?<!\w)[WI]\d{3,4} |\[[WI][] ]"
    r"|^(?:Info|Note):"
)
_INFO = re.compile(r"^.{0,60}\binfo\b")
_OF_A_PROGRAM = re.compile(r"\.py:\d{1,6}: \w{0,40}warning: |^\W{0,3}info\b|^(?:warning|info):[\w.]{1,60}:")
_WARNING_HEADING = re.compile(r"Warning:(?: .{0,200}:)? {0,9}$|^┌ Warning:")
_TRIES_AGAIN = re.compile(
    r"retrying|will retry|halving|(?<!try )(?<!consider )reducing|\btrying (?!to )|^attempt [2-9](?!.*fail)"
    r"|(?:size|length) (?:reduced|lowered|halved)|lowering batch|trial \d{1,9} (?:finished|pruned)"
)
_HANDLED = re.compile(
    rf"{_TRIES_AGAIN.pattern}|skipping|skipped|falling back|fall back to|(?<!watchdog )caught\b(?! signal)"
    r"|recover(?:ed|ing)|continuing|ignoring|using (?:the )?cpu|running on (?:the )?cpu|\binstead$"
)
_RESTARTED = re.compile(
    r"(?<!be )\bresum(?:ing|ed)\b|(?<!be )\brestart(?:ing|ed)\b|restart.count|continuing from|restor(?:ing|ed) "
    r"|load(?:ing|ed) checkpoint(?! shards)|reading checkpoint file|agent starting run"
)
_SIDE_TRACEBACK = re.compile(
    r'exception ignored|exception in thread(?! "main")|logging error|error in atexit|jax plugin configuration error'
    r"|error fetching version|retry attempt failed|, in _run_finalizers$"
)
_CHAINED = re.compile(r"during handling of the above exception|the above exception was the direct cause")
_END_OF_A_REPORT = re.compile(r"to enable traceback see|hydra_full_error|torch_use_cuda_dsa|gromacs\.org.{0,80}errors")
# Under `python -m`, `python -c` and Hydra, the last traceback comes before the output that was still buffered.
_LAST_TRACEBACK = re.compile(r", in _run_module_as_main$|^Error executing job with overrides")
_FIRST_FRAME_OF_A_COMMAND = re.compile(r'File "<string>", line \d{1,9}, in <module>')
_COUNTER = re.compile(r"\b(epoch|step|iter)(?:ation)?[\s:=#\[]{1,12}(\d{1,12})")
_OF_A_LIVE_PROGRAM = re.compile(r"\d%\||(?:training|simulation|inference) (?:complete|finished|done)")
_PROGRESS = re.compile(
    r"\b(?:epoch|n?step|iter|iteration|batch|trial|fold|episode|update|shard|chunk)s?[\s:=#\[]{1,12}\d{1,12}"
    r"|(?:loss|acc|accuracy|reward|ppl|energy|score)['\"]?[\s:=]{1,12}-?\d[\d.]{0,12}"
    r"|(?<![\w/.:-])\d{1,12} ?/ ?\d{1,12}(?![\w/.:-])|\d{1,3}%\||[\d.]{1,9} ?(?:it|tok|toks|tokens|img|samples)/s"
    r"|ns/day|^(?:[-+\d.e]{1,24}[\s,]{1,24}){3}[-+\d.]|\b(?:saved|wrote|written to)\b.{0,80}|\" 200 ok"
    r"|loop time of|total wall time|startup complete|(?:training|simulation|inference) (?:complete|finished|done)"
)
_FINISHED = re.compile(r"\b(?:done|finished|completed?|success(?:ful|fully)?|succeeded)\b")
# Stack frames, quoted source, and what libraries and Slurm print while a job goes down.
_NOISE = re.compile(
    r'File "|frame #|^\s{0,9}(?:[│╭╰❱]|\+{1,3} |wandb:(?! Agent Start)|srun:|slurmstepd|@ |#\d)|0x[0-9a-f]{4}'
    r"|bfc_allocator|\s{4}(?:raise|except|if|assert|return) |^[\s^~=*_-]{0,200}$"
)
_QUOTED = re.compile(
    r"^\s{0,9}(?:│(?! {3}exception =| {4}\w{1,40}Error: )|\+{1,3} )"  # Julia gives its reasons in such a box
    r"|\s{4}(?:(?:raise|except|if|assert) |f[\"'])|File \"[^\"]{1,300}\", line"
    r"|^(?i:prompt|question|answer|generated(?: text)?):"  # a language model may talk about errors
)


@dataclass(eq=False)
class Event:
    """A line that reports an error or a warning, and how far the job had got by then."""

    line: LogLine
    signature: Signature
    role: Role  # the signature's, unless the line shows that it is more or less serious
    uncaught: bool = False  # it ends a traceback, or calls itself fatal
    handled: bool = False  # the program said that it would go on
    ends_program: bool = False  # nothing can have caught it
    chained: bool = False  # it was raised while the error before it was being handled
    source: str = ""  # the line of code that raised it
    frames: tuple[str, ...] = ()  # the last lines of its traceback that name a file
    heading: str = ""  # such as "Fatal error:", where its line stands below one
    following: list[str] = field(default_factory=list)  # the next few lines
    progress: int = 0  # these three are the counts of `Events` as they stood at its line
    infos: int = 0
    outputs: int = 0

    @property
    def trouble(self) -> Trouble | None:
        return self.signature.trouble

    @property
    def cause(self) -> DeathCause | None:
        return self.signature.cause

    @property
    def message(self) -> str:
        return " ".join([self.line.text, *self.following])

    @property
    def is_crash(self) -> bool:
        return self.uncaught and not self.handled and self.role in (Role.FAULT, Role.PROGRAM_ERROR)

    @property
    def is_telling(self) -> bool:
        """Whether it says why something died, and does not merely follow from that."""
        if self.role is Role.SYMPTOM:
            return self.cause is not DeathCause.DISTRIBUTED_SETUP
        return self.role not in (Role.AFTERMATH, Role.WARNING)

    def precedes(self, other: "Event") -> bool:
        return self.line.number < other.line.number


@dataclass
class Events:
    """What is kept of a log."""

    recent: list[Event] = field(default_factory=list)
    warnings: dict[Signature, Event] = field(default_factory=dict)  # the first of each kind, however old
    notes: dict[Signature, Event] = field(default_factory=dict)  # likewise
    progress: int = 0  # signs that the program works, such as a new epoch
    infos: int = 0  # lines of routine news
    outputs: int = 0  # lines that are no part of an error's report
    finished_at: int = 0  # the number of the last line that says something like "done"
    retried_at: int = 0  # or "retrying"
    program_at: int = 0  # or that is a warning or news from a running program
    last_line: LogLine | None = None


def read_events(lines: Iterable[tuple[int, str]]) -> Events:
    log = Events()
    reader = _Reader(log)
    for block in telling_blocks(lines, _PHRASES):
        ends = (LogLine(number, text[-_LONGEST_TEXT:]) for number, text in reversed(block.lines) if text.strip())
        log.last_line = next(ends, log.last_line)
        if block.phrases or log.recent:
            reader.read_block(block)
    return log


def is_remark(text: str) -> bool:
    """Whether a line is a warning, or news that the program goes on."""
    return bool(_WARNING.search(text) or _HANDLED.search(text.lower()) or _FINISHED.search(text.lower()))


def starts_in_routine(lines: Iterable[str]) -> bool:
    """Whether a part of a log begins with a program at work, so that what went wrong before was got over."""
    signs, plain = set(), 0
    for text in (drawn[:_LONGEST_TEXT] for line in lines for drawn in line.split("\r")):
        lower = text.lower()
        if any(mark.search(lower) for mark in _MAY_BE_AN_ERROR) or "traceback" in lower or _NOISE.search(text):
            continue
        sign = _PROGRESS.search(lower)
        signs.add(sign[0] if sign else "")
        plain += 1
        if len(signs) + plain // _LINES_WORTH_ONE_SIGN > _SIGNS_OF_ROUTINE:
            return True
    return False


def _matches_in(block: LogBlock[Signature]) -> dict[int, tuple[Signature, int]]:
    """Maps the index of each line that fits a signature to the first that it fits, and to where in the line."""
    folded = [fold(text) for _, text in block.lines]
    whole = "".join(folded)
    errors = _possible_errors(folded, whole)
    matches: dict[int, tuple[Signature, int]] = {}
    for phrase in block.phrases:
        piece = phrase.longest_piece
        if piece not in whole:
            continue
        among = errors if phrase.meaning is ANY_ERROR else enumerate(folded)
        for index in [index for index, text in among if piece in text and index not in matches]:
            position = phrase.find(folded[index])
            if position is not None and (signature := _meaning(phrase, folded[index], position)):
                matches[index] = signature, position
    return matches


def _possible_errors(folded: list[str], whole: str) -> list[tuple[int, str]]:
    marks = [mark for mark in _MAY_BE_AN_ERROR if mark.search(whole)]
    return [(index, text) for mark in marks for index, text in enumerate(folded) if mark.search(text)]


def _meaning(phrase: Phrase[Signature], folded: str, position: int) -> Signature | None:
    if phrase.meaning is not access.FAILED_REQUEST:
        return phrase.meaning
    return access.failed_request(folded[max(0, position - _LONGEST_TEXT) : position + _LONGEST_TEXT])


def _cause_in(message: str) -> Signature | None:
    """Returns the first signature that fits a message and names a cause of death."""
    folded = fold(message)
    fitting = (phrase for phrase in _PHRASES if phrase.longest_piece in folded and phrase.fits(folded))
    meanings = filter(None, (_meaning(phrase, folded, 0) for phrase in fitting))
    return next((signature for signature in meanings if signature.cause and signature.role is not Role.NOTE), None)


def _is_uncaught(text: str, lower: str, signature: Signature) -> bool:
    """Whether an error without a traceback ended its program."""
    is_condas = signature.trouble in (software.CONDA_NOT_SET_UP, software.NO_SUCH_ENVIRONMENT)
    if _STARTS_WITH_EXCEPTION.match(text) and not is_condas:  # the script goes on after conda's
        return True
    if signature.role is Role.PROGRAM_ERROR and signature is not ANY_ERROR:
        return True
    return signature.cause not in OFTEN_SURVIVED and _FATAL.search(lower) is not None  # git calls all its errors fatal


def _role_of(event: Event, warned: bool) -> Role:
    if warned and event.role is not Role.SLURM_STOP:
        return Role.WARNING
    return Role.FAULT if event.uncaught and event.role in (Role.WARNING, Role.FAILED_COMMAND) else event.role


def _without_repeats(events: list[Event]) -> list[Event]:
    """Keeps the first and the last event of each kind, since a thousand ranks may each report the same."""
    kinds = [((event.signature, event.role, event.handled, event.uncaught), event) for event in events]
    kept = {*dict(reversed(kinds)).values(), *dict(kinds).values()}
    return [event for event in events if event in kept]


class _Traceback:
    """Follows the frames of Python's tracebacks, up to the error that ends each."""

    def __init__(self) -> None:
        self.is_open = False
        self.is_aside = False  # of a thread, a logger or a clean-up, which the program survives
        self.is_last = False  # the program ends with it
        self.is_chained = False  # to the one before
        self.line_above = ""
        self._frames: deque[str] = deque(maxlen=_MOST_FRAMES)
        self._frame_column: int | None = None  # if the line before was a frame
        self._source = ""

    def begin(self) -> None:
        self.is_open = True
        self._frames.clear()
        self.is_aside |= _SIDE_TRACEBACK.search(self.line_above.lower()) is not None

    def follow(self, text: str, lower: str) -> bool:
        """Takes note of a line, and returns whether it is the source code that a frame quotes."""
        column, frame = self._frame_column, _FRAME.search(text)
        self._frame_column = frame.start() if frame else None
        is_first_frame = self.is_open and not self._frames
        if _LAST_TRACEBACK.search(text) or (is_first_frame and _FIRST_FRAME_OF_A_COMMAND.search(text)):
            self.is_last = True
        if frame:
            self._frames.append(text)
            self.is_aside |= _SIDE_TRACEBACK.search(lower) is not None
        if column is None or not text[column : column + 2].isspace():
            return False
        self._source = text
        return True

    def end(self, line: LogLine, error: str, signature: Signature) -> Event:
        """Closes the traceback, and returns its error."""
        signature = self._with_last_frame(error, signature) or signature
        event = Event(line, signature, signature.role, uncaught=True, handled=self.is_aside)
        event.ends_program = self.is_last and not self.is_aside
        event.source, event.frames = self._source, tuple(self._frames)
        self.is_open = self.is_aside = self.is_last = False
        self._source = ""
        return event

    def _with_last_frame(self, error: str, signature: Signature) -> Signature | None:
        """Reads an error again with the frame that raised it, where that can change its meaning."""
        if signature.trouble in (capacity.OVER_QUOTA, capacity.DISK_FULL, access.PERMISSION_DENIED):
            return _cause_in(f"{self._source} {error}")  # the "disk" may be shared memory, and the file a program
        if "AttributeError: module" in error and self._frames and "__getattr__" not in self._frames[-1]:
            return _cause_in(f"{self._frames[-1]} {error}")  # inside a package, it is a clash of versions
        return None


class _Buffer:
    """The output that a program flushes after its last traceback. It looks like progress, and is none."""

    def __init__(self, line_above: str) -> None:
        self.signs = 0  # of progress, which count only if the job turns out to have gone on
        self._left = _LARGEST_BUFFER
        self._counters = _counter_in(line_above.lower())

    def holds(self, lower: str) -> bool:
        """Whether a line may still come out of the buffer. Loggers and progress bars hold nothing back."""
        self._left -= len(lower) + 1
        is_live = any(pattern.search(lower) for pattern in (_TRIES_AGAIN, _RESTARTED, _OF_A_LIVE_PROGRAM, _INFO))
        if is_live or self._counts_anew(lower) or self._left <= 0:
            return False
        self.signs += _PROGRESS.search(lower) is not None
        return True

    def _counts_anew(self, lower: str) -> bool:
        """Whether a counter has gone back, as in a new run. Steps do not count where there are epochs."""
        before, counts = self._counters, _counter_in(lower)
        if "epoch" in before and "epoch" not in counts:
            return False
        self._counters = before | counts
        return any(count < before.get(name, 0) for name, count in counts.items())


def _counter_in(lower: str) -> dict[str, int]:
    found = _COUNTER.search(lower)
    return {found[1]: int(found[2])} if found else {}


class _Reader:
    """Fills in an `Events`, line by line. While no event is recent, it reads only lines that fit a signature."""

    def __init__(self, log: Events) -> None:
        self._log = log
        self._traceback = _Traceback()
        self._buffer: _Buffer | None = None
        self._last_sign = ""  # of progress
        self._plain_lines = 0  # since that, or since the last event

    def read_block(self, block: LogBlock[Signature]) -> None:
        matches, log = _matches_in(block), self._log
        if not matches and not log.recent:
            return
        for index, (number, text) in enumerate(block.lines):
            if index in matches:
                above = block.lines[index - 1][1][-_LONGEST_TEXT:] if index else ""
                self._read_match(number, text, above, *matches[index])
            elif log.recent:
                self._read(LogLine(number, text[:_LONGEST_TEXT].rstrip()), None, warned=False)

    def _read_match(self, number: int, text: str, above: str, signature: Signature, position: int) -> None:
        """Reads a line that fits a signature. Of a very long one, it keeps the part around the phrase."""
        start = max(0, position - _LONGEST_TEXT // 2) if position > _LONGEST_TEXT - 100 else 0
        line = LogLine(number, text[start : start + _LONGEST_TEXT].rstrip())
        warned = _WARNING.search(line.text.lstrip()[: position - start + 1]) or _WARNING_HEADING.search(above)
        if not self._traceback.is_open and not self._traceback.is_last:
            self._traceback.line_above = above
        self._read(line, signature, warned is not None)

    def _read(self, line: LogLine, signature: Signature | None, warned: bool) -> None:
        """Sorts a line: it is part of an earlier error's report, a new event, or the program's output."""
        text = without_prefixes(line.text)
        lower = text.lower()
        if self._traceback.follow(text, lower) or self._closes_report(lower, signature):
            return
        if signature and signature.role is Role.NOTE:
            self._add_note(line, signature)
            signature = None
        elif signature:
            if signature.role is Role.HARMLESS and _STARTS_WITH_EXCEPTION.match(text):
                signature = _cause_in(text) or ANY_ERROR  # harmless as a remark, but here it was raised
            if signature.role is Role.HARMLESS or _QUOTED.search(text):
                return
        if not self._continues_message(line, text):
            self._read_unattached(line, text, lower, signature, warned)

    def _read_unattached(self, line: LogLine, text: str, lower: str, signature: Signature | None, warned: bool) -> None:
        if signature is ANY_ERROR and _SIDE_TRACEBACK.search(lower):
            self._traceback.is_aside = True
        elif signature and (signature is not ANY_ERROR or _EXCEPTION.search(text) or _ERROR.search(text)):
            self._add_error(line, text, lower, signature, warned)
        elif self._traceback.is_open and _OTHER_EXCEPTION.match(text):
            self._add_error(line, text, lower, ANY_ERROR, warned=False)
        elif self._log.recent and not _NOISE.search(text):
            self._log.outputs += not text[0].isspace()  # what is indented is a frame, or goes on from above
            self._read_output(line.number, lower.strip())

    def _closes_report(self, lower: str, signature: Signature | None) -> bool:
        """Whether a line ends the last error's report, or chains another traceback to it."""
        if not self._log.recent:
            return False
        last = self._log.recent[-1]
        if signature and _CHAINED.search(lower):
            self._traceback.is_chained, self._traceback.is_aside = True, last.uncaught and last.handled
            return True
        if _END_OF_A_REPORT.search(lower):
            self._log.outputs = last.outputs
            return True
        return False

    def _continues_message(self, line: LogLine, text: str) -> bool:
        """Adds a line to the error just above it, and returns whether it has become that error's own line.

        GROMACS and others wrap a message over the lines below a heading such as "Fatal error:". NAMD gives the reason
        on a line of its own, after the call that failed.
        """
        if not self._log.recent or not text.strip("*=- "):
            return False
        last = self._log.recent[-1]
        if len(last.following) >= _FOLLOWING_LINES or line.number > last.line.number + _FOLLOWING_LINES:
            return False
        is_unexplained = last.role is Role.PROGRAM_ERROR
        if is_unexplained and not last.heading and _HEADING.search(last.line.text):
            last.heading, last.line, last.uncaught = last.line.text, line, True
        else:
            last.following.append(text.strip())
        runs_on = last.heading or text.lstrip().startswith("on Pe ")
        if is_unexplained and runs_on and (signature := _cause_in(last.message)):
            last.signature, last.role = signature, Role.FAULT
        return last.line is line

    def _add_note(self, line: LogLine, signature: Signature) -> None:
        log = self._log
        if signature is slurm.RUN_BEGAN:
            log.recent, log.warnings, log.notes, self._buffer = [], {}, {}, None
        log.notes.setdefault(signature, Event(line, signature, Role.NOTE))

    def _add_error(self, line: LogLine, text: str, lower: str, signature: Signature, warned: bool) -> None:
        traceback = self._traceback
        if "traceback (most recent" in lower:
            traceback.begin()
        ends_traceback = traceback.is_open and bool(_EXCEPTION.search(text) or _OTHER_EXCEPTION.match(text))
        if ends_traceback:
            event = self._end_traceback(line, text, signature)
        else:
            uncaught = _is_uncaught(text, lower, signature)
            handled = traceback.is_aside or (not uncaught and _HANDLED.search(lower) is not None)
            event = Event(line, signature, signature.role, uncaught, handled)
        event.role = _role_of(event, warned)
        if event.role is not Role.WARNING or event.cause:
            self._keep(event, ends_traceback)
        elif event.signature.role is not Role.AFTERMATH:  # a warning of nothing that we know is mere output
            self._log.outputs += 1
            self._read_output(line.number, lower)

    def _end_traceback(self, line: LogLine, text: str, signature: Signature) -> Event:
        if self._traceback.is_aside and signature.cause in OFTEN_SURVIVED:
            signature, log = ANY_ERROR, self._log  # a logger's thread, or a clean-up: its traceback is no sign of death
            log.recent = [event for event in log.recent if not event.line.text.endswith("(most recent call last):")]
        return self._traceback.end(line, text, signature)

    def _keep(self, event: Event, ends_traceback: bool) -> None:
        log = self._log
        if event.role is Role.SLURM_STOP:
            event.handled = False
            self._end_buffer()
        event.progress, event.infos, event.outputs = log.progress, log.infos, log.outputs
        if ends_traceback:
            event.chained, self._traceback.is_chained = self._traceback.is_chained, False
        if event.ends_program:
            self._buffer = _Buffer(self._traceback.line_above)
        if event.role in (Role.WARNING, Role.FAILED_COMMAND) or (event.handled and ends_traceback):
            log.warnings.setdefault(event.signature, event)
        log.recent.append(event)
        self._plain_lines = 0
        if len(log.recent) > _MOST_EVENTS:
            log.recent = _without_repeats(log.recent)

    def _end_buffer(self) -> None:
        """The job has gone on, so what seemed to come out of a buffer was progress after all."""
        if self._buffer:
            self._log.progress += self._buffer.signs
            self._buffer = None

    def _read_output(self, number: int, lower: str) -> None:
        """Reads a line that is no error for signs that the program has gone on."""
        if self._buffer:
            if self._buffer.holds(lower):
                return
            self._end_buffer()
        log = self._log
        log.infos += _INFO.search(lower) is not None
        if _FINISHED.search(lower):
            log.finished_at = number
        if _OF_A_PROGRAM.search(lower):
            log.program_at = number
        if _TRIES_AGAIN.search(lower):
            log.retried_at = number
        restarted = _RESTARTED.search(lower)
        if not restarted and not _HANDLED.search(lower):
            self._count_progress(lower)
            return
        for event in log.recent:
            if restarted or event.role is not Role.SLURM_STOP:
                event.handled = True

    def _count_progress(self, lower: str) -> None:
        sign, log = _PROGRESS.search(lower), self._log
        self._plain_lines += 1
        is_new = sign and sign[0] != self._last_sign  # every rank draws its progress bar once more as it dies
        if not is_new and self._plain_lines < _LINES_WORTH_ONE_SIGN:
            return
        self._last_sign, self._plain_lines = sign[0] if sign else "", 0
        self._traceback.is_aside = False
        log.progress += 1
        while log.recent and log.progress - log.recent[0].progress > _FORGOTTEN_AFTER:
            del log.recent[0]
