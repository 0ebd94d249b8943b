"""Finds a job's log files, and reads or follows them in bounded memory, whatever their size."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple

from gputui.jobs.logs.lines import as_shown
from gputui.jobs.logs.log_files import LogFile
from gputui.model.errors import InputError

MIB = 2**20
_MOST_COUNTED = 2048 * MIB  # lines further into a log go without their numbers
_LONGEST_ON_SCREEN = 16384  # bytes of a line; of a longer one, its end is shown
_LONGEST_HEAD = 2 * MIB
_GARBLED = re.compile("[?\ufffd]+")  # what the accounting, or our decoding, left of letters outside ASCII
_REDRAWN = re.compile(rb"(?:\r|\x08{4})\s{0,99}[!-~]")
_NOT_PLAIN_TEXT = {
    "compressed; unpack it first": (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"PK\x03\x04", b"BZh9"),
    "in UTF-16; save it as UTF-8": (b"\xff\xfe", b"\xfe\xff"),
}
_CONTROL_BYTE = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")  # less those that programs send to a terminal
_SAMPLE = 2**16  # bytes


def exists(path: str) -> bool:
    """Whether a path exists now. NFS remembers for a minute that a name was missing, unless its folder is opened."""
    if os.path.exists(path):
        return True
    folder = os.path.dirname(os.path.abspath(path))
    if not exists(folder):
        return False
    with suppress(OSError):
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
    return os.path.exists(path)


def files_at(paths: Iterable[str]) -> list[LogFile]:
    """Returns the size and date of each path that is a file."""
    files = []
    for path in paths:
        with suppress(OSError):
            if exists(path) and stat.S_ISREG((status := os.stat(path)).st_mode):
                files.append(LogFile(path, status.st_size, status.st_mtime))
    return files


def readable_files_at(paths: Iterable[str]) -> list[LogFile]:
    return [file for file in files_at(paths) if os.access(file.path, os.R_OK)]


def first_file(paths: Iterable[str]) -> str | None:
    return next(filter(os.path.isfile, paths), None)


def lacks_folder(path: str) -> bool:
    """Whether a path's folder surely does not exist. It may, if its name is garbled or we may not look."""
    try:
        os.stat(os.path.dirname(path))
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError) and not is_garbled(path)
    return False


def is_garbled(path: str) -> bool:
    """Whether a path may have lost letters outside ASCII on its way through Slurm."""
    return _GARBLED.search(path) is not None


def as_on_disk(path: str) -> str:
    """Mends each garbled name in a path, where exactly one name on the disk fits it."""
    if not is_garbled(path) or os.path.exists(path):
        return path
    garbled_folder, name = os.path.split(path)
    folder, fitting = as_on_disk(garbled_folder), []
    pattern = re.compile(r"[^\0->@-\x7f]+".join(map(re.escape, _GARBLED.split(name))))
    if is_garbled(name):
        with suppress(OSError):
            fitting = list(filter(pattern.fullmatch, os.listdir(folder)))
    return os.path.join(folder, fitting[0] if len(fitting) == 1 else name)


class Excerpt(NamedTuple):
    """A log's start and end. Its lines are numbered as if nothing lay between them."""

    path: str
    head: bytes
    tail: bytes
    gap: int  # bytes
    gap_lines: int | None = None  # where they were counted in passing

    def lines(self) -> Iterator[str]:
        for part in filter(None, (self.head, self.tail)):
            text = part.decode("utf-8-sig", errors="replace").removesuffix("\n")
            yield from text.replace("\xa0", " ").replace("n\u2019t", "n't").split("\n")  # as after a trip by mail

    @property
    def is_binary(self) -> bool:
        """Whether it is no text. A log with stray bytes, or a hole of NULs, still starts or ends with a text line."""
        data = self.head + self.tail
        sample = data[:_SAMPLE] + data[-_SAMPLE:]
        lines = [line for line in sample.strip(b"\0").split(b"\n") if len(line) >= 8]
        has_text = any(not _CONTROL_BYTE.search(line) for line in lines[:1] + lines[-1:])
        return not has_text and len(_CONTROL_BYTE.findall(sample)) > len(sample) / 50

    def true_number(self, number: int, *, counts: bool = True) -> int | None:
        """Returns a line's number in the whole file, or None if it is too far to count. `counts` allows gigabytes."""
        if not self.gap or number <= self.head.count(b"\n"):
            return number
        if self.gap_lines is not None:
            return number + self.gap_lines
        if self.gap > (_MOST_COUNTED if counts else MIB):
            return None
        try:
            with open(self.path, "rb") as file:
                file.seek(len(self.head))
                sizes = (min(MIB, left) for left in range(self.gap, 0, -MIB))
                return number + sum(file.read(size).count(b"\n") for size in sizes)
        except OSError:
            return None


def read_excerpt(path: str, tail_size: int) -> Excerpt:
    """Reads a log's start, and so many bytes of its end. `-` is standard input."""
    try:
        if path == "-":
            return _excerpt(path, sys.stdin.buffer, tail_size)
        with open(path, "rb") as file:
            return _excerpt(path, file, tail_size)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _excerpt(path: str, file: BinaryIO, tail_size: int) -> Excerpt:
    start = file.read(min(tail_size // 2, _LONGEST_HEAD))
    for trouble, marks in _NOT_PLAIN_TEXT.items():
        if start.startswith(marks):
            raise InputError(f"{path} is {trouble}")
    head = start[: start.rfind(b"\n") + 1]
    status = os.fstat(file.fileno())
    if stat.S_ISCHR(status.st_mode) and start and not file.isatty():
        raise InputError(f"{path} is a device, not a log")
    if path != "-" and stat.S_ISREG(status.st_mode):
        gap = max(0, status.st_size - tail_size - len(head))
        file.seek(len(head) + gap)
        return Excerpt(path, head, file.read(tail_size), gap)
    tail, gap, gap_lines = bytearray(start[len(head) :]), 0, 0
    for chunk in iter(partial(file.read, MIB), b""):
        tail += chunk
        surplus = max(0, len(tail) - tail_size)
        gap, gap_lines = gap + surplus, gap_lines + tail.count(b"\n", 0, surplus)
        del tail[:surplus]
    return Excerpt(path, head, bytes(tail), gap, gap_lines)


class LogUpdate(NamedTuple):
    lines: list[str]
    partial: str = ""  # the unfinished last line, such as a progress bar
    restarted: bool = False  # the file was truncated or replaced
    skipped: int = 0  # bytes


class LogTail:
    """The new lines of a growing file, safe to put on a terminal. The file need not exist yet.

    Without a limit on `lines`, they come whole as far as `most_bytes`. What is left out is counted as skipped.
    """

    def __init__(self, path: str, lines: int | None = 200, most_bytes: int = MIB // 4) -> None:
        self.path, self._first_lines, self._most_bytes = path, lines, most_bytes
        self._longest_line = most_bytes if lines is None else _LONGEST_ON_SCREEN
        self.exists = False
        self.trouble = ""  # why it cannot be read
        self._position = 0
        self._last_read = b""  # what stands before that position, unless the file has been written afresh
        self._unfinished = b""
        self._partial = ""  # the same, as it is shown

    @property
    def is_redrawing(self) -> bool:
        return b"\r" in self._unfinished or b"\b" in self._unfinished

    def read(self) -> LogUpdate:
        """Returns what is new since the last call. It opens the file each time, which makes NFS look for news."""
        try:
            if exists(self.path) and os.path.isfile(self.path):
                with open(self.path, "rb") as file:
                    return self._read(file)
        except OSError as error:
            self.trouble = error.strerror or ""
        return LogUpdate([], self._partial)

    def _read(self, file: BinaryIO) -> LogUpdate:
        file.seek(self._position - len(self._last_read))
        restarted = file.read(len(self._last_read)) != self._last_read
        if restarted:
            self._position, self._last_read, self._unfinished = 0, b"", b""
        skipped = max(0, os.fstat(file.fileno()).st_size - self._position - self._most_bytes)
        file.seek(self._position + skipped)
        data = file.read(self._most_bytes)
        self._position += skipped + len(data)
        if skipped:
            skipped += len(self._unfinished)
            self._last_read = self._unfinished = b""
        self._last_read = (self._last_read + data[-256:])[-256:]
        lines = (self._unfinished + data).split(b"\n")
        if skipped and len(lines) > 1 and b"\r" not in lines[0]:
            skipped += len(lines.pop(0)) + 1  # its start is missing
        if self._first_lines is not None and not self.exists:
            lines = lines[-self._first_lines - 1 :]
        lines = list(map(_without_old_drawings, lines))
        skipped += sum(max(0, len(line) - self._longest_line) for line in lines)
        *lines, self._unfinished = (line[-self._longest_line :] for line in lines)
        if data or restarted:
            self._partial = _shown(self._unfinished)
        self.exists, self.trouble = True, ""
        return LogUpdate(list(map(_shown, lines)), self._partial, restarted, skipped)


def _without_old_drawings(line: bytes) -> bytes:
    """Cuts a progress bar, which is one line that grows for days, down to its end."""
    end = line[-_LONGEST_ON_SCREEN:]
    return end if len(end) < len(line) and _REDRAWN.search(end) else line


def _shown(line: bytes) -> str:
    return as_shown(line.decode(errors="replace"))
