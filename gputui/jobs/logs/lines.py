"""Finds the few lines of a log that hold one of many phrases, in time that grows only with the log's length."""

import re
import string
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Generic, TypeVar

from gputui.model.format import printable

T = TypeVar("T")

_BLOCK_CHARACTERS = 2**16
_LAST_OF_A_RUN = 2  # blocks: the very last may be short
_LONGEST_BY_CHANCE = 5  # characters of a phrase that numbers and random names spell now and then
_ESCAPE_CODE = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|[]P^_][^\a\x1b]{0,500}(?:\a|\x1b\\)|[()]?[0-~])")
# srun --label, a rank, a worker's pid or a time, but not a level such as "[W socket.cpp]"
_PREFIXES = re.compile(
    r"(?: {0,6}\d{1,6}:(?: |$)|\[(?:rank|default)?[\d,]{1,12}\](?:<std\w{3}>)?:? ?|\([\w.]{1,40} pid=[^)]{1,60}\) ?"
    r"|\[?\d{4}-\d\d-\d\d[ T][\d:.,]{8,18}Z?\]?(?: |$)){0,4}"
)
_REDRAW = re.compile(r"\r|\x08{4,}")  # Keras goes back by backspaces
_UNSEEN = dict.fromkeys(b"\0\a\b\x0e\x0f")
_LETTERS = string.ascii_letters.encode()
_ONLY_LOWER_CASE_LETTERS = bytes(byte if byte in _LETTERS else ord(" ") for byte in range(256)).lower()


class Phrase(Generic[T]):
    """Pieces of text that stand in a line in this order. No regular expression, so nothing backtracks."""

    def __init__(self, pattern: str, meaning: T) -> None:
        self.meaning = meaning
        self.pieces = pattern.replace("^", "\n").replace("$", "\n").split("*")
        self.longest_piece = max(self.pieces, key=len)
        self.words = sorted(_words(pattern), key=len, reverse=True)

    def fits(self, folded: str) -> bool:
        return self.find(folded) is not None

    def find(self, folded: str) -> int | None:
        """Returns where its last piece starts in a line, or None if the line does not hold the phrase."""
        start = end = 0
        for piece in self.pieces:
            start = folded.find(piece, end)
            if start < 0:
                return None
            end = start + len(piece)
        return start


@dataclass
class LogBlock(Generic[T]):
    """About 64 KB of a log's numbered lines."""

    lines: list[tuple[int, str]]
    phrases: list[Phrase[T]]  # that it may hold
    signs: set[str]  # what tells its errors from another block's


def phrases_in(table: str) -> list[str]:
    """Splits a table of phrases at each " | " and each new line."""
    return [phrase.strip() for row in table.splitlines() if row.strip() for phrase in row.split(" | ")]


def fold(text: str) -> str:
    """Puts a line in the form that phrases are compared with: in lower case, between two new lines."""
    return f"\n{text.strip().lower()}\n"


def without_prefixes(text: str) -> str:
    return _PREFIXES.sub("", text, count=1)


def as_shown(text: str) -> str:
    """Returns what a terminal would show of a line: no escape codes, and only the last drawing of a progress bar."""
    drawings = _REDRAW.split(_ESCAPE_CODE.sub("", text))
    return printable(next((drawn for drawn in reversed(drawings) if drawn.strip()), "").translate(_UNSEEN)).rstrip()


def _blocks(lines: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    """Groups the lines, less their escape codes. What a carriage return overwrote is a line too, of the same number."""
    block: list[tuple[int, str]] = []
    size = 0
    for line in lines:
        number, text = line
        size += len(text) + 1
        if "\r" in text or "\x1b" in text:
            block.extend((number, part) for part in _ESCAPE_CODE.sub("", text).rstrip().split("\r"))
        else:
            block.append(line)
        if size > _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    yield block


def telling_blocks(lines: Iterable[tuple[int, str]], phrases: list[Phrase[T]]) -> Iterator[LogBlock[T]]:
    """Yields a log in blocks, each with its phrases. Where the same errors go on for megabytes, skips the middle."""
    for signs, alike in groupby((_examined(block, phrases) for block in _blocks(lines)), key=attrgetter("signs")):
        first = list(islice(alike, 1))
        yield from chain(first, deque(alike, maxlen=_LAST_OF_A_RUN) if signs else alike)  # noqa: B031 (it goes on)


def _examined(lines: list[tuple[int, str]], phrases: list[Phrase[T]]) -> LogBlock[T]:
    """Finds the phrases that these lines may hold. It tries their words first, since a log has few different ones."""
    text = "\n".join([text for _, text in lines])
    words = _words(text)
    vocabulary = b" ".join(words)
    possible = [phrase for phrase in phrases if all(word in vocabulary for word in phrase.words)]
    lower = text.lower() if possible else ""
    held = [phrase for phrase in possible if all(piece.strip() in lower for piece in phrase.pieces)]
    pieces = {piece for phrase in held for piece in phrase.pieces if len(piece) > _LONGEST_BY_CHANCE}
    return LogBlock(lines, held, pieces | {word.decode() for word in words if word.endswith((b"error", b"exception"))})


def _words(text: str) -> set[bytes]:
    return set(text.encode(errors="replace").translate(_ONLY_LOWER_CASE_LETTERS).split())
