"""Finds the lines of a log that hold some words."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gputui.host import files, logs
from gputui.jobs.logs.lines import as_shown
from gputui.jobs.logs.log_files import LogFile
from gputui.model.errors import InputError

MOST_MIB = 32  # of a log's end


class LogMatches(NamedTuple):
    words: str
    lines: Sequence[str]  # all that were searched, as they are shown
    found: Sequence[int]  # the indices of those that match
    is_whole: bool


def search_log(path: str, words: str) -> LogMatches:
    """Finds the words as they stand, in either case."""
    if not (file := next(iter(logs.readable_files_at([path])), None)):
        raise InputError(f"{path} cannot be read.")
    lines, wanted = _lines_of(file), words.lower()
    found = [at for at, line in enumerate(lines) if wanted in line.lower()]
    return LogMatches(words, lines, found, file.size <= MOST_MIB * logs.MIB)


@lru_cache(1)  # each letter that is typed searches again
def _lines_of(file: LogFile) -> list[str]:
    lines = files.read_tail(file.path, MOST_MIB * logs.MIB).removesuffix("\n").split("\n")
    return [line if line.isprintable() else as_shown(line) for line in lines]
