"""Values are strings in which a private-use character stands for an unknown part, or notes a variable's expansion.

So both survive joining, splitting and being read again as code by `eval` or `bash -c`.
"""

import re

from gputui.lint.shell.model import SYMBOL_KINDS, Source, Unknown, UnknownKind, Word

_FIRST_SOURCE, _FIRST_UNKNOWN, _ROOM = 0xF0000, 0x100000, 0xFFFE
SOURCE_RANGE = "\U000f0000-\U000fffff"
_SOURCES = re.compile(f"[{SOURCE_RANGE}]")
_UNKNOWNS = re.compile("[\U00100000-\U0010ffff]")
_MARKS = re.compile("[\U000f0000-\U0010ffff]")
_MOST_SOURCES = 32
TOO_MUCH = chr(_FIRST_UNKNOWN)
_SHOWN = {code: chr(code) for code in range(128)} | {_FIRST_UNKNOWN: "$…"}


def harmless(text: str) -> str:
    """Text from outside, with nothing that could pass for a mark."""
    return text if text.isascii() else _MARKS.sub("\ufffd", text)


def bare(text: str) -> str:
    return text if text.isascii() else _SOURCES.sub("", text)


def known(text: str) -> str | None:
    if text.isascii():
        return text
    return None if _UNKNOWNS.search(text) else _SOURCES.sub("", text)


def has_room(text: str) -> bool:
    """For one more source."""
    return len(text) - len(bare(text)) < _MOST_SOURCES


def sources_in(text: str) -> str:
    return "" if text.isascii() else "".join(list(dict.fromkeys(_SOURCES.findall(text)))[:_MOST_SOURCES])


class Marks:
    def __init__(self) -> None:
        self._meanings: dict[str, Source | Unknown] = {TOO_MUCH: Unknown("limit", "$…")}
        self._shown = _SHOWN.copy()
        self._sources: dict[tuple[str, str, int], str] = {}
        self._unknowns: dict[Unknown, str] = {}

    def source(self, name: str, under: str, line: int) -> str:
        mark = self._sources.get((name, under, line), "")
        if not mark and len(self._sources) < _ROOM:
            mark = self._sources[name, under, line] = chr(_FIRST_SOURCE + len(self._sources))
            self._meanings[mark] = Source(name, under, line)
            self._shown[ord(mark)] = ""
        return mark

    def unknown(self, kind: UnknownKind, shown: str, default: str | None = None) -> str:
        unknown = Unknown(kind, harmless(shown[:60]), default)
        if unknown not in self._unknowns and len(self._unknowns) < _ROOM:
            mark = self._unknowns[unknown] = chr(_FIRST_UNKNOWN + 1 + len(self._unknowns))
            self._meanings[mark] = unknown
            self._shown[ord(mark)] = unknown.shown
        return self._unknowns.get(unknown, TOO_MUCH)

    def unknowns_in(self, text: str) -> list[Unknown]:
        meanings = map(self._meanings.get, _UNKNOWNS.findall(text))
        return [meaning for meaning in meanings if isinstance(meaning, Unknown)]

    def has_shape(self, text: str) -> bool:
        """Whether its words and lines can be counted."""
        return text.isascii() or all(unknown.kind in SYMBOL_KINDS for unknown in self.unknowns_in(text))

    def is_filled(self, text: str) -> bool | None:
        if _MARKS.sub("", text):
            return True
        unknowns = self.unknowns_in(text)
        if not unknowns:
            return False
        return any(unknown.kind in SYMBOL_KINDS or unknown.default for unknown in unknowns) or None

    def by_default(self, text: str) -> str | None:
        if any(unknown.default is None for unknown in self.unknowns_in(text)):
            return None
        return _UNKNOWNS.sub(lambda mark: self.unknowns_in(mark[0])[0].default or "", bare(text))

    def word(self, marked: str, sources: str = "", splits: bool = False, globs: bool = False) -> Word:
        if marked.isascii() and not sources:
            return Word(marked, marked, globs=globs)
        unknowns, origins = [], []
        for mark in dict.fromkeys(_MARKS.findall(marked + sources)):
            meaning = self._meanings[mark]
            if isinstance(meaning, Source):
                origins.append(meaning)
            else:
                unknowns.append(meaning)
        text = marked.translate(self._shown)
        default = self.by_default(marked) if unknowns and unknowns[0].default is not None else None
        return Word(text, marked, tuple(unknowns), frozenset(origins), default, splits, globs)

    def tail(self, word: Word, start: int) -> Word:
        """The end of a word, such as the value in `--name=value`."""
        return self.word(word.marked[start:])._replace(sources=word.sources)
