"""How a job was submitted: from our own record, or else as far as the line that Slurm kept can be read."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

from gputui.flow.load import ClusterReading
from gputui.host import files, logs, submitted
from gputui.jobs import submit_line
from gputui.model.errors import InputError
from gputui.model.findings import Message, Said
from gputui.model.job_record import JobRecord
from gputui.model.request import Request
from gputui.slurm import history
from gputui.syntax import script as scripts
from gputui.syntax.options import Dialect
from gputui.syntax.source import Line, combine


class Edit(NamedTuple):
    """Of the script, since the job was submitted."""

    is_certain: bool
    earlier: Request | None = None  # its directives then
    of_commands: bool | None = None  # or only of directives; None where that is unknown


class Submitted(NamedTuple):
    folder: str = ""
    typed: Request = Request({})  # the command line, with any SBATCH_* variables that are known
    directives: Request = Request({})
    script: str = ""  # its text today
    unknown: Message | None = None  # why it cannot be repeated
    doubts: tuple[Message, ...] = ()  # that these are the words and the folder
    edit: Edit | None = None
    variables: Mapping[str, str | None] | None = None  # those that it reads, where they were recorded

    @property
    def request(self) -> Request:
        return Request(self.directives.options | self.typed.options, self.typed.program)

    def doubting(self, fact: Message) -> "Submitted":
        return self._replace(doubts=(*self.doubts, fact))


def hash_of(script: bytes) -> str:
    """Of its first line and its commands. The directives are compared by themselves, and comments do not count."""
    first, _, rest = script.partition(b"\n")
    return hashlib.sha256(b"\n".join((first, *re.findall(rb"(?m)^[ \t]*[^#\s].*", rest)))).hexdigest()


def directives_of(script: bytes, name: str, dialect: Dialect) -> Request:
    return combine("", Line("sbatch", []), scripts.read_script(script, name, dialect), {}, dialect).request


def submission_of(reading: ClusterReading, job: JobRecord, *, may_ask: bool = False) -> Submitted:
    """`may_ask` lets Slurm be asked for its copy of the script, where that settles a doubt."""
    dialect = Dialect(reading.cluster.config.version)
    if not job.is_batch:
        return Submitted(unknown=Said("was-interactive"))
    if "+" in job.id:
        return Submitted(unknown=Said("was-heterogeneous"))

    @cache
    def stored_script() -> str:
        return history.stored_script(job.raw_id, reading.origin.cluster) if may_ask else ""

    record = submitted.record_of(reading.cluster.config.name, job)
    if record:
        found = _read(list(record.argv[1:]), record.folder, dialect, record.variables)
    elif job.submit_line:
        found = _from_line(job, dialect, stored_script)
    else:
        return Submitted(unknown=Said("submit-line-not-kept"))
    if found.unknown or not found.typed.program:
        return found
    if not record or not record.script_hash:
        return found._replace(edit=_edit_since(job, found, dialect, stored_script))
    return found._replace(edit=_edit(found, record.script_hash, Request(record.directives or {})))


def _edit(found: Submitted, earlier_hash: str, earlier: Request, *, as_slurm_shows: bool = False) -> Edit | None:
    today = found.script.encode(errors="surrogateescape")
    of_commands = hash_of(today.decode(errors="replace").encode() if as_slurm_shows else today) != earlier_hash
    return Edit(True, earlier, of_commands) if of_commands or earlier.options != found.directives.options else None


def _edit_since(job: JobRecord, found: Submitted, dialect: Dialect, stored_script: Callable[[], str]) -> Edit | None:
    """A file that is moved or copied into place may keep its old date, but not its ctime."""
    name, submitted_at = found.typed.program[0], job.submitted or 0
    status = os.stat(os.path.join(found.folder, name))
    touched = max(status.st_mtime, status.st_ctime)
    if touched < submitted_at - logs.CLOCKS_DIFFER:
        return None
    if stored := stored_script().encode():
        return _edit(found, hash_of(stored), directives_of(stored, name, dialect), as_slurm_shows=True)
    if touched < submitted_at + 1:  # Slurm drops the fraction
        return None
    return Edit(status.st_mtime >= submitted_at + 1)


def _from_line(job: JobRecord, dialect: Dialect, stored_script: Callable[[], str]) -> Submitted:
    folder_ends = [job.folder[at + 1 :] for at, letter in enumerate(job.folder) if letter == "/"]
    words = submit_line.words_of(job.submit_line, (job.name, job.folder, *folder_ends))

    def read(words: list[str]) -> Submitted:
        readings = submit_line.wrap_readings(words, dialect)
        if readings:
            return _with_wrap(job, readings, dialect, stored_script)
        return _with_script(job, words, dialect, stored_script)

    def is_script(word: str) -> bool:
        return word.endswith((".sh", ".sbatch", ".slurm")) or bool(_script_at(job.folder, word))

    found = read(words)
    if found.unknown and not (joined := read(submit_line.without_strays(words, dialect, is_script))).unknown:
        found = joined.doubting(Said("quotes-lost")) if Said("quotes-lost") not in joined.doubts else joined
    if logs.is_garbled(job.submit_line.replace("$?", "") + job.folder):
        if found.unknown:
            return found._replace(unknown=Said("line-garbled", line=job.submit_line))
        if found.typed.program or not _ends_in(stored_script(), found.script):
            found = found.doubting(Said("characters-lost"))
    return _with_fixed_folder(found, job)


def _ends_in(stored_script: str, command: str) -> bool:
    return stored_script.rstrip("\n").endswith(f"\n{command}")


def _with_wrap(
    job: JobRecord, readings: list[tuple[str, list[str]]], dialect: Dialect, stored_script: Callable[[], str]
) -> Submitted:
    fitting = [words for command, words in readings if len(readings) == 1 or _ends_in(stored_script(), command)]
    found = _read((fitting or [readings[0][1]])[0], job.folder, dialect)
    if "wrap" not in found.typed:
        return found._replace(unknown=Said("line-unreadable", line=job.submit_line))
    found = found._replace(folder=_before_moving(job.folder, found.typed.get("chdir")))
    return found if fitting else found.doubting(Said("end-of-wrap-unknown"))


def _with_script(job: JobRecord, words: list[str], dialect: Dialect, stored_script: Callable[[], str]) -> Submitted:
    """Slurm keeps the folder that the job ran in, and with --chdir that is not where sbatch was typed."""
    options = _read(words, job.folder, dialect)
    moved_to = options.typed.get("chdir")
    here = os.environ.get("PWD") or job.folder  # getcwd fails in a folder that was deleted
    for folder in dict.fromkeys((_before_moving(job.folder, moved_to), here, os.path.dirname(job.folder))):
        split = submit_line.with_script(words, dialect, partial(_script_at, folder))
        if not split:
            continue
        found = _read([*split.options, *split.program], folder, dialect)
        path, *arguments = split.program
        chdir = found.request.get("chdir")
        if os.path.normpath(os.path.join(folder, chdir or "")) != os.path.normpath(job.folder):
            continue
        may_be_another = chdir and os.path.isabs(chdir) and not os.path.isabs(path)
        if may_be_another and (moved_to or folder != job.folder) and stored_script().strip() != found.script.strip():
            return found._replace(unknown=Said("submit-folder-unknown", script=path))
        return found.doubting(Said("quotes-lost")) if len(arguments) > 1 else found
    named, *others = submit_line.after_options(words, dialect) or [""]
    if not named or named.startswith("/dev/"):
        return options._replace(unknown=Said("script-was-piped"))
    if others and options.typed.options and os.path.basename(named) != job.name:
        return options._replace(unknown=Said("line-unreadable", line=job.submit_line))
    if moved_to and not os.path.isabs(named):
        return options._replace(unknown=Said("submit-folder-unknown", script=named))
    return options._replace(unknown=Said("script-not-found", script=named, folder=job.folder))


def _before_moving(folder: str, moved_to: str | None) -> str:
    if not moved_to or os.path.isabs(moved_to):
        return folder
    return os.path.normpath(folder).removesuffix(f"/{os.path.normpath(moved_to)}") or "/"


def _with_fixed_folder(found: Submitted, job: JobRecord) -> Submitted:
    """Where nothing tells the folder that --chdir left, the script's own is the likeliest."""
    chdir, program = found.request.get("chdir") or "", found.typed.program
    hides_folder = os.path.isabs(chdir) or ".." in chdir.split("/")
    if hides_folder and (not program or os.path.isabs(program[0])):
        folder = os.path.dirname(program[0]) if program else job.folder
        found = found._replace(folder=folder).doubting(Said("submit-folder-guessed", folder=folder))
    elif "chdir" not in found.typed:
        return found
    return found._replace(typed=found.typed.edited({"chdir": job.folder}))


def _script_at(folder: str, path: str) -> bytes:
    whole = os.path.join(folder, path)
    try:
        data = files.read_bytes(whole, scripts.LARGEST, "a batch script") if os.path.isfile(whole) else b""
    except InputError:
        return b""
    return data if data.startswith(b"#!") else b""


def _read(
    words: list[str], folder: str, dialect: Dialect, variables: Mapping[str, str | None] | None = None
) -> Submitted:
    environment = {name: value for name, value in (variables or {}).items() if value is not None}
    typed = combine("", Line("sbatch", words), None, environment, dialect).request
    if "wrap" in typed or not typed.program:
        found = Submitted(folder, typed, script=typed.get("wrap") or "")
    elif data := _script_at(folder, typed.program[0]):
        directives = directives_of(data, typed.program[0], dialect)
        found = Submitted(folder, typed, directives, data.decode(errors="surrogateescape"))
    else:
        return Submitted(folder, typed, unknown=Said("script-not-found", script=typed.program[0], folder=folder))
    if not os.path.isdir(folder):
        return found._replace(unknown=Said("folder-gone", folder=folder))
    return found._replace(variables=variables)
