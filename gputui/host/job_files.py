"""The files around a job: its script, the code that this runs, and what a generated script writes."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from gputui.host import files, logs
from gputui.jobs import script_reads
from gputui.jobs.logs.log_files import CLOCKS_DIFFER
from gputui.jobs.script_reads import JobCode
from gputui.model.errors import InputError
from gputui.scripts.editor import IDLE_FILE
from gputui.scripts.serving import ADDRESS_FILE, private_folder
from gputui.syntax.script import LARGEST

_MOST_FILES, _MOST_NAMES, _MOST_FOLDERS = 60, 2000, 8
_LARGEST_CODE = 2**19
_SHELL_ENDINGS = (".sh", ".bash", ".env")
_ADDRESS = re.compile(r"ssh -L (\d+:[\w.-]+:\d+) (\S*)@(\S*)\n(http://localhost:\d+/(?:\?token=\w+)?)\n(?:(\w+)\n)?")


def script_at(folder: str, path: str) -> bytes:
    """The batch script at that path. Empty if there is none, or the file is no script."""
    whole = os.path.join(folder, path)
    try:
        data = files.read_bytes(whole, LARGEST, "a batch script") if os.path.isfile(whole) else b""
    except InputError:
        return b""
    return data if data.startswith(b"#!") else b""


def files_matching(folder: str, pattern: str) -> list[str]:
    paths = glob.glob(os.path.join(glob.escape(folder), os.path.expanduser(pattern)))
    return list(filter(os.path.isfile, map(os.path.normpath, paths)))


def modified_at(path: str) -> float:
    """When the file was last written, or 0 if it is not there."""
    return status.st_mtime if (status := _status(path)) else 0


def touched_at(path: str) -> float:
    """When the file was last written or put in place: one that is moved or copied keeps its date, but not its ctime."""
    return max(status.st_mtime, status.st_ctime) if (status := _status(path)) else 0


def may_be_touched_since(path: str, moment: float) -> bool:
    """The moment is by Slurm's clock, which may differ from the file server's."""
    return touched_at(path) >= moment - CLOCKS_DIFFER


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def is_folder(path: str) -> bool:
    return os.path.isdir(path)


def is_present_folder(path: str) -> bool:
    try:
        return os.path.samefile(path, ".")
    except OSError:
        return False


def code_run_by(script: str, arguments: Sequence[str], folders: Sequence[str]) -> JobCode:
    """Reads the files that a script starts, and those that they import. `folders`: where it runs and was submitted."""
    shell = script_reads.without_comments(script)
    entered = (path for name in script_reads.folders_entered(shell)[:_MOST_FOLDERS] for path in _paths(name, folders))
    places = list(dict.fromkeys((*folders, *filter(os.path.isdir, entered))))
    reader = _CodeReader()
    unread = " ".join((shell, *arguments))
    while unread:
        started = reader.read(script_reads.files_started(unread), places)
        unread = "\n".join(text for path, text in started.items() if path.endswith(_SHELL_ENDINGS))
        shell = f"{unread}\n{shell}"  # what they set is there for the script to read
    programs = {path: text for path, text in reader.found.items() if not path.endswith(_SHELL_ENDINGS)}
    python = list(programs.items())
    for path, text in python:  # which grows by what each imports
        if reader.is_full:
            break
        python += reader.read(script_reads.files_imported(text), (os.path.dirname(path), *places)).items()
    shell_files = tuple(path for path in reader.found if path.endswith(_SHELL_ENDINGS))
    return JobCode(shell, tuple(text for _, text in python), shell_files)


class _CodeReader:
    """Reads each file once, and only so many. Most imports are of installed packages, and a look is slow on Lustre."""

    def __init__(self) -> None:
        self.found: dict[str, str] = {}
        self._is_folder, self._is_file = cache(os.path.isdir), cache(os.path.isfile)

    @property
    def is_full(self) -> bool:
        return len(self.found) == _MOST_FILES

    def read(self, names: Iterable[str], folders: Sequence[str]) -> dict[str, str]:
        """The texts, by their paths, of the new files with these names in these folders."""
        paths = (path for name in list(dict.fromkeys(names))[:_MOST_NAMES] for path in _paths(name, folders))
        unread = (path for path in dict.fromkeys(paths) if path not in self.found)
        new = [path for path in unread if self._is_folder(os.path.dirname(path)) and self._is_file(path)]
        room = _MOST_FILES - len(self.found)
        texts = {path: script_reads.without_comments(files.read_tail(path, _LARGEST_CODE)) for path in new[:room]}
        self.found |= texts
        return texts


def _paths(name: str, folders: Sequence[str]) -> list[str]:
    """Where a name in a script may lead. A variable at its start that is not set here most often means the folder."""
    path = re.sub(r"^\$\{?\w+\}?/", "", os.path.expanduser(os.path.expandvars(name)))
    return [os.path.normpath(os.path.join(folder, path)) for folder in folders]


class PostedAddress(NamedTuple):
    """What a job's script has written of its server."""

    forward: str  # as ssh's -L takes it
    user: str
    submit_host: str
    url: str
    reach: str | None  # loopback, guarded or open; None for a notebook


def posted_address(cluster: str, raw_id: str) -> PostedAddress | None:
    """Where a job's server is, once it answers. Ask only of a running job: a killed one may leave its file."""
    found = _ADDRESS.fullmatch(_private_text(cluster, raw_id, ADDRESS_FILE) or "")
    return PostedAddress(*found.groups()) if found else None


def idle_minutes(cluster: str, raw_id: str) -> int | None:
    """How long a running editor job has been unused. None for any other job."""
    text = _private_text(cluster, raw_id, IDLE_FILE)
    return None if text is None else int(text) if text.strip().isdecimal() else 0


def _private_text(cluster: str, raw_id: str, name: str) -> str | None:
    homes = (os.path.dirname(files.state_folder()), os.path.expanduser("~/.local/state"))  # with and without XDG
    paths = dict.fromkeys(f"{private_folder(home, cluster, raw_id)}/{name}" for home in homes)
    return next((files.read_tail(path, 4096) for path in paths if logs.exists(path)), None)
