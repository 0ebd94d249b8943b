"""How a job was submitted: from gputui's own record, or else from the line that Slurm kept.

Slurm joins that line's words by blanks, so their quotes are lost, and it keeps only the folder that the job ran in.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from gputui.jobs.script_reads import JobCode
from gputui.model.job_record import JobRecord, SubmittedJob
from gputui.model.request import Request
from gputui.syntax.arguments import Arguments, as_words, read_arguments
from gputui.syntax.options import FREE_TEXT, Dialect
from gputui.syntax.script import read_script
from gputui.syntax.source import CommandLine, read_source

_MOST_WORDS_IN_A_PATH, _MOST_STRAY_WORDS = 8, 64
_QUOTES_LOST = "Slurm keeps arguments without their quotes: if one had a blank, quote it again"

Variables = Mapping[str, str | None]  # None for one that is not set


class JobFiles(Protocol):
    """What the rules of submitting and repeating need to know of the disk. host/job_files.py is the real one."""

    def script_at(self, folder: str, path: str) -> bytes: ...
    def code_run_by(self, script: str, arguments: Sequence[str], folders: Sequence[str]) -> JobCode: ...
    def files_matching(self, folder: str, pattern: str) -> list[str]: ...
    def modified_at(self, path: str) -> float: ...
    def touched_at(self, path: str) -> float: ...
    def may_be_touched_since(self, path: str, moment: float) -> bool: ...
    def is_folder(self, path: str) -> bool: ...
    def is_present_folder(self, path: str) -> bool: ...


class ScriptEdit(NamedTuple):
    """A change to a job's script since it was submitted."""

    is_certain: bool
    earlier: Request | None = None  # its directives then, if they are known
    of_commands: bool | None = None  # False if only directives changed; None if that is unknown


class PastSubmission(NamedTuple):
    """The sbatch call that submitted a job, as far as it is known."""

    folder: str = ""
    typed: Request = Request({})  # the command line, with any SBATCH_* variables that are known
    directives: Request = Request({})
    script: str = ""  # its text today
    unknown: str = ""  # why it cannot be repeated
    doubts: tuple[str, ...] = ()  # that these are the words and the folder
    edit: ScriptEdit | None = None
    variables: Variables | None = None  # those that the job reads, if they were recorded

    @property
    def request(self) -> Request:
        return Request(self.directives.options | self.typed.options, self.typed.program)

    def doubting(self, doubt: str) -> "PastSubmission":
        return self._replace(doubts=tuple(dict.fromkeys((*self.doubts, doubt))))

    def with_typed(self, changes: Mapping[str, str | None]) -> "PastSubmission":
        """A copy with these options set on the command line, or taken off it."""
        return self._replace(typed=self.typed.edited(changes))


def hash_of(script: bytes) -> str:
    """Hashes a script's first line and its commands. Directives are compared apart, and comments do not count."""
    first, _, rest = script.partition(b"\n")
    return hashlib.sha256(b"\n".join((first, *re.findall(rb"(?m)^[ \t]*[^#\s].*", rest)))).hexdigest()


def read_directives(script: bytes, name: str, dialect: Dialect) -> Request:
    return read_source("", CommandLine("sbatch", []), read_script(script, name, dialect), {}, dialect).request


class SubmissionReader(NamedTuple):
    """Works out how one job was submitted."""

    job: JobRecord
    dialect: Dialect
    files: JobFiles
    stored_script: Callable[[], str]  # Slurm's copy, or nothing; asked for only where it settles a doubt
    present_folder: str
    is_garbled: bool  # Slurm's record of the line or the folder has lost characters

    def read(self, record: SubmittedJob | None) -> PastSubmission:
        """`record` is gputui's own, if it submitted the job."""
        if not self.job.is_batch:
            return PastSubmission(unknown="it was interactive, and had no script")
        if self.job.id.het_offset is not None:
            return PastSubmission(unknown="it had several components")
        if record:
            found = self._from_words(list(record.argv[1:]), record.folder, record.variables)
        elif self.job.submit_line:
            found = self._from_slurms_line()
        else:
            return PastSubmission(unknown="Slurm has not kept the line that submitted it, so its arguments are unknown")
        if found.unknown or not found.typed.program:
            return found
        if record and record.script_hash:
            today = found.script.encode(errors="surrogateescape")
            earlier = Request(record.directives or {})
            return found._replace(edit=_edit(found, earlier, of_commands=hash_of(today) != record.script_hash))
        return found._replace(edit=self._edit_without_a_record(found))

    def _from_words(self, words: list[str], folder: str, variables: Variables | None = None) -> PastSubmission:
        environment = {name: value for name, value in (variables or {}).items() if value is not None}
        typed = read_source("", CommandLine("sbatch", words), None, environment, self.dialect).request
        if "wrap" in typed or not typed.program:
            found = PastSubmission(folder, typed, script=typed.get("wrap") or "")
        elif data := self.files.script_at(folder, typed.program[0]):
            directives = read_directives(data, typed.program[0], self.dialect)
            found = PastSubmission(folder, typed, directives, data.decode(errors="surrogateescape"))
        else:
            return PastSubmission(folder, typed, unknown=_no_script(typed.program[0], folder))
        if not self.files.is_folder(folder):
            return found._replace(unknown=f"its folder {folder} is gone")
        return found._replace(variables=variables)

    def _edit_without_a_record(self, found: PastSubmission) -> ScriptEdit | None:
        """Compares the script with Slurm's copy or, failing that, its dates with the job's."""
        name, submitted_at = found.typed.program[0], self.job.submitted or 0
        path = os.path.join(found.folder, name)
        if not self.files.may_be_touched_since(path, submitted_at):
            return None
        if stored := self.stored_script().encode():
            as_slurm_shows_it = found.script.encode(errors="surrogateescape").decode(errors="replace").encode()
            earlier = read_directives(stored, name, self.dialect)
            return _edit(found, earlier, of_commands=hash_of(as_slurm_shows_it) != hash_of(stored))
        surely_later = submitted_at + 1  # Slurm drops the fraction
        if self.files.touched_at(path) < surely_later:
            return None
        return ScriptEdit(is_certain=self.files.modified_at(path) >= surely_later)

    def _from_slurms_line(self) -> PastSubmission:
        job = self.job
        folder_ends = [job.folder[at + 1 :] for at, letter in enumerate(job.folder) if letter == "/"]
        words = words_of(job.submit_line, (job.name, job.folder, *folder_ends))
        found = self._from_unquoted(words)
        if found.unknown and not (joined := self._from_unquoted(self._with_strays_joined(words))).unknown:
            found = joined.doubting(_QUOTES_LOST)
        if self.is_garbled and found.unknown:
            lost = f"Slurm's record of its line or its folder has lost some characters: {job.submit_line}"
            return found._replace(unknown=lost)
        if self.is_garbled and (found.typed.program or not self._slurm_wrapped(found.script)):
            found = found.doubting("a ? may stand for a character that Slurm's database could not keep: type it again")
        return self._with_fixed_folder(found)

    def _from_unquoted(self, words: list[str]) -> PastSubmission:
        readings = wrap_readings(words, self.dialect)
        return self._with_wrap(readings) if readings else self._with_script(words)

    def _with_strays_joined(self, words: list[str]) -> list[str]:
        """Gives a word that follows free text, and is no script, back to that text: `--comment try 2`."""
        for _ in range(_MOST_STRAY_WORDS):
            read = _arguments(words, self.dialect)
            at = len(words) - len(read.rest)
            follows_free_text = read.rest and read.settings and read.settings[-1].name in FREE_TEXT - {"wrap"}
            if not follows_free_text or self._may_be_the_script(words[at]):
                break
            words = [*words[: at - 1], f"{words[at - 1]} {words[at]}", *words[at + 1 :]]
        return words

    def _may_be_the_script(self, word: str) -> bool:
        return word.endswith((".sh", ".sbatch", ".slurm")) or bool(self.files.script_at(self.job.folder, word))

    def _slurm_wrapped(self, command: str) -> bool:
        """Whether Slurm's copy of the script is the one that it made for this command of --wrap."""
        return self.stored_script().rstrip("\n").endswith(f"\n{command}")

    def _with_wrap(self, readings: dict[str, list[str]]) -> PastSubmission:
        fitting = [command for command in readings if len(readings) == 1 or self._slurm_wrapped(command)]
        found = self._from_words(readings[next(iter(fitting or readings))], self.job.folder)
        if "wrap" not in found.typed:
            return found._replace(unknown=_unreadable(self.job))
        found = found._replace(folder=_before_chdir(self.job.folder, found.typed.get("chdir")))
        if fitting:
            return found
        return found.doubting("Slurm keeps the line without its quotes, so --wrap may have ended before an option")

    def _with_script(self, words: list[str]) -> PastSubmission:
        """Looks for the script in each folder where sbatch may have been typed: with --chdir, that is not the job's."""
        job, options = self.job, self._from_words(words, self.job.folder)
        typed_chdir = options.typed.get("chdir")
        rest = [word.text for word in _arguments(words, self.dialect).rest]
        folders = (_before_chdir(job.folder, typed_chdir), self.present_folder, os.path.dirname(job.folder))
        for folder in dict.fromkeys(folders):
            if not (program := self._program_in(folder, rest)):
                continue
            found = self._from_words([*words[: len(words) - len(rest)], *program], folder)
            path, chdir = program[0], found.request.get("chdir") or ""
            if os.path.normpath(os.path.join(folder, chdir)) != os.path.normpath(job.folder):
                continue
            # An absolute --chdir leads to the job's folder from anywhere, so this may be another script of that name.
            is_a_guess = os.path.isabs(chdir) and not os.path.isabs(path) and (typed_chdir or folder != job.folder)
            if is_a_guess and self.stored_script().strip() != found.script.strip():
                return found._replace(unknown=_folder_unknown(path))
            return found.doubting(_QUOTES_LOST) if len(program) > 2 else found
        return options._replace(unknown=self._why_no_script(options.typed, rest))

    def _program_in(self, folder: str, words: list[str]) -> list[str]:
        """The script that these words begin with, whose path may have blanks, and its arguments. Empty if none."""
        for count in range(1, min(len(words), _MOST_WORDS_IN_A_PATH) + 1):
            if self.files.script_at(folder, path := " ".join(words[:count])):
                return [path, *words[count:]]
        return []

    def _why_no_script(self, typed: Request, rest: list[str]) -> str:
        named, *others = rest or [""]
        if not named or named.startswith("/dev/"):
            return "its script came from standard input, not from a file"
        if others and typed.options and os.path.basename(named) != self.job.name:
            return _unreadable(self.job)
        if typed.get("chdir") and not os.path.isabs(named):
            return _folder_unknown(named)
        return _no_script(named, self.job.folder)

    def _with_fixed_folder(self, found: PastSubmission) -> PastSubmission:
        """Makes --chdir absolute. Where nothing tells the folder that it left, the script's own is the likeliest."""
        chdir, program = found.request.get("chdir") or "", found.typed.program
        hides_folder = os.path.isabs(chdir) or ".." in chdir.split("/")
        if hides_folder and (not program or os.path.isabs(program[0])):
            folder = os.path.dirname(program[0]) if program else self.job.folder
            guessed = f"with --chdir, Slurm does not keep where sbatch was run; $SLURM_SUBMIT_DIR will be {folder}"
            found = found._replace(folder=folder).doubting(guessed)
        elif "chdir" not in found.typed:
            return found
        return found.with_typed({"chdir": self.job.folder})


def _no_script(name: str, folder: str) -> str:
    return f"there is no script {name} in {folder} now"


def _folder_unknown(script: str) -> str:
    return f"it changed folder with --chdir, so where {script} lies is unknown"


def _unreadable(job: JobRecord) -> str:
    return f"Slurm kept its line without quotes, and no script can be found in it: {job.submit_line}"


def _edit(found: PastSubmission, earlier: Request, *, of_commands: bool) -> ScriptEdit | None:
    is_edited = of_commands or earlier.options != found.directives.options
    return ScriptEdit(True, earlier, of_commands) if is_edited else None


def _before_chdir(folder: str, chdir: str | None) -> str:
    """The folder from which a relative --chdir leads to this one."""
    if not chdir or os.path.isabs(chdir):
        return folder
    return os.path.normpath(folder).removesuffix(f"/{os.path.normpath(chdir)}") or "/"


def words_of(line: str, known_values: Iterable[str]) -> list[str]:
    """The words after sbatch in Slurm's line. A value that is known otherwise, such as the name, keeps its blanks."""
    rest = line.partition(" ")[2]
    for value in sorted((value for value in known_values if " " in value), key=len, reverse=True):
        follows_option = rf"((?:^| )(?:--[\w-]+[= ]|-[A-Za-z] ?)){re.escape(value)}(?=[ /]|$)"
        rest = re.sub(follows_option, lambda found: found[1] + found[0][len(found[1]) :].replace(" ", "\0"), rest)
    return [word.replace("\0", " ") for word in rest.split(" ")] if rest else []


def wrap_readings(words: list[str], dialect: Dialect) -> dict[str, list[str]]:
    """Each command that --wrap may have had, with all of sbatch's words then. It may end before any option."""
    at = next((at for at, word in enumerate(words) if word.partition("=")[0] == "--wrap"), None)
    if at is None or _arguments(words[:at], dialect).rest:
        return {}
    _, attached, first = words[at].partition("=")
    after = [first, *words[at + 1 :]] if attached else words[at + 1 :]
    ends = [end for end in range(1, len(after)) if _starts_with_an_option(after[end : end + 2], dialect)]
    commands = {end: " ".join(after[:end]) for end in (len(after), *ends)}
    return {command: [*words[:at], *after[end:], f"--wrap={command}"] for end, command in commands.items()}


def _starts_with_an_option(words: list[str], dialect: Dialect) -> bool:
    if not words[0].startswith("-"):
        return False
    read = _arguments(words, dialect)
    return bool(read.settings) and not read.mistakes


def _arguments(words: Sequence[str], dialect: Dialect) -> Arguments:
    return read_arguments(as_words(words), "sbatch", dialect)
