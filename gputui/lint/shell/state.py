"""What a shell remembers, kept so that it can be put back after a branch and looked up as it once was.

Values are marked strings: a private-use character stands for an unknown part, or notes a variable's expansion. So both
survive joining, splitting and being read again as code by `eval` or `bash -c`.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from gputui.lint.shell.commands import SYMBOL_KINDS, JobShell, Symbol, Unknown, UnknownKind, Variable, VariableUse, Word

_FIRST_SOURCE, _FIRST_UNKNOWN, _ROOM = 0xF0000, 0x100000, 0xFFFE
SOURCE_RANGE = "\U000f0000-\U000fffff"
_SOURCES = re.compile(f"[{SOURCE_RANGE}]")
_UNKNOWNS = re.compile("[\U00100000-\U0010ffff]")
_MARKS = re.compile("[\U000f0000-\U0010ffff]")
_MOST_SOURCES = 32
TOO_MUCH = chr(_FIRST_UNKNOWN)
_SHOWN = {code: chr(code) for code in range(128)} | {_FIRST_UNKNOWN: "$…"}
LONGEST_VALUE = 16_384
MOST_WORDS = 2_048
# Kept among the variables, under names that no script can use, so that branches and subshells treat them alike.
ARGUMENTS, ERREXIT, PIPEFAIL, ALLEXPORT = "@", "-e", "-pipefail", "-a"
_UNREAD = "-unread"  # set once code has run that could not be read
RANKS = ("SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID")


def harmless(text: str) -> str:
    """Replaces whatever could pass for a mark in text from outside."""
    return text if text.isascii() else _MARKS.sub("\ufffd", text)


def bare(text: str) -> str:
    """The text without the marks of the variables that it came from."""
    return text if text.isascii() else _SOURCES.sub("", text)


def known(text: str) -> str | None:
    """The plain text, or None if a part of it is unknown."""
    if text.isascii():
        return text
    return None if _UNKNOWNS.search(text) else _SOURCES.sub("", text)


def has_room(text: str) -> bool:
    """Whether the text can take the mark of one more variable."""
    return len(text) - len(bare(text)) < _MOST_SOURCES


def sources_in(text: str) -> str:
    """The marks of the variables that the text came from."""
    return "" if text.isascii() else "".join(list(dict.fromkeys(_SOURCES.findall(text)))[:_MOST_SOURCES])


class Marks:
    """Hands out the marks of one reading, and knows what each means."""

    def __init__(self) -> None:
        self._meanings: dict[str, VariableUse | Unknown] = {TOO_MUCH: Unknown("limit", "$…")}
        self._shown = _SHOWN.copy()
        self._sources: dict[tuple[str, str, int], str] = {}
        self._unknowns: dict[Unknown, str] = {}

    def source(self, name: str, under: str, line: int) -> str:
        mark = self._sources.get((name, under, line), "")
        if not mark and len(self._sources) < _ROOM:
            mark = self._sources[name, under, line] = chr(_FIRST_SOURCE + len(self._sources))
            self._meanings[mark] = VariableUse(name, under, line)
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
        """Whether the text's words and lines can be counted."""
        return text.isascii() or all(unknown.kind in SYMBOL_KINDS for unknown in self.unknowns_in(text))

    def is_filled(self, text: str) -> bool | None:
        """Whether the text is more than empty. None if that is not known."""
        if _MARKS.sub("", text):
            return True
        unknowns = self.unknowns_in(text)
        if not unknowns:
            return False
        return any(unknown.kind in SYMBOL_KINDS or unknown.default for unknown in unknowns) or None

    def is_inherited(self, text: str) -> bool:
        """Whether the text is nothing but values from outside the script, which may be anything."""
        return self.is_filled(text) is None and all(unknown.kind == "inherited" for unknown in self.unknowns_in(text))

    def by_default(self, text: str) -> str | None:
        """The text with each unknown part at its default. None if one has no default."""
        if any(unknown.default is None for unknown in self.unknowns_in(text)):
            return None
        return _UNKNOWNS.sub(lambda mark: self.unknowns_in(mark[0])[0].default or "", bare(text))

    def word(self, marked: str, sources: str = "", splits: bool = False, globs: bool = False) -> Word:
        if marked.isascii() and not sources:
            return Word(marked, marked, globs=globs)
        unknowns, origins = [], []
        for mark in dict.fromkeys(_MARKS.findall(marked + sources)):
            meaning = self._meanings[mark]
            if isinstance(meaning, VariableUse):
                origins.append(meaning)
            else:
                unknowns.append(meaning)
        text = marked.translate(self._shown)
        default = self.by_default(marked) if unknowns and unknowns[0].default is not None else None
        return Word(text, marked, tuple(unknowns), frozenset(origins), default, splits, globs)

    def tail(self, word: Word, start: int) -> Word:
        """The end of a word, such as the value in `--name=value`."""
        return self.word(word.marked[start:])._replace(sources=word.sources)


class Slot(NamedTuple):
    """A variable as the shell holds it."""

    items: tuple[str, ...]  # none when unset, one for a plain variable
    exported: bool | None = False
    line: int = 0
    depth: int = 0  # how many programs lie between the batch shell and the one that set it
    counted: bool = True  # false for an array whose length is not known
    keys: tuple[str, ...] | None = None  # of an associative array's items

    @property
    def entries(self) -> dict[str, str]:
        return dict(zip(self.keys or (), self.items))


Changes = dict[str, Slot | None]


class Visibility(NamedTuple):
    """Which variables a program sees."""

    depth: int = 0
    floor: int = 0  # those from shallower programs were withheld
    slurm_passes: bool = True  # srun hands on its own whatever --export says

    def shows(self, name: str, slot: Slot) -> bool:
        if slot.depth < self.floor and not (self.slurm_passes and name.startswith("SLURM")):
            return False
        return slot.depth == self.depth or slot.exported is not False


class State:
    """The variables, modes and folder of the shell that is being followed."""

    def __init__(self, job: JobShell, budget: int, substitute: Callable[[str], str | None]) -> None:
        self.job, self.marks, self.substitute = job, Marks(), substitute
        self.budget = budget  # in characters, roughly
        self.sight = Visibility()
        self.under = ""
        self.line = 0
        self.nesting = 0
        self.slots: dict[str, Slot | None] = {}
        self.history: dict[str, list[tuple[int, Slot | None]]] = {}
        self.clock = 0
        self._undo: list[tuple[str, Slot | None]] = []
        first_host, symbol = self.host(0), self.marks.unknown
        self.host_here = first_host
        self.gpus_differ = False  # from the job's, as in a step that asks for its own
        self.for_containers: dict[str, None] = {}
        self._folder = Word("", "")
        self._sure: set[str] = set()  # set by the script, and not forgotten since
        self._unsteady: set[str] = set()  # they may change at any moment
        self._all_are_unsteady = False
        given = dict.fromkeys(RANKS, "0") | {"SLURMD_NODENAME": first_host, "HOSTNAME": first_host}
        given["PWD"] = harmless(job.folder) if job.folder else symbol("symbol", "$PWD")
        given |= {"PATH": symbol("symbol", "$PATH"), "HOME": symbol("symbol", "$HOME")}
        for name, value in given.items():
            self.put(name, Slot((value,), True))
        for name, told in job.variables.items():
            if told is Symbol.SET:
                self.put(name, Slot((symbol("symbol", f"${name}"),), True))
            else:
                self.put(name, Slot(() if told is None else (harmless(told),), True))

    def host(self, index: int) -> str:
        return self.marks.unknown("other-host" if index else "first-host", f"${{node{index + 1}}}")

    def get(self, name: str) -> Slot | None:
        slot = self.slots.get(name)
        return slot if slot and (not self.sight.depth or self.sight.shows(name, slot)) else None

    def value(self, name: str) -> str:
        slot = self.get(name)
        if slot:
            return slot.items[0] if slot.items else ""
        if name in ("0", "BASH_SOURCE", "$", "RANDOM", "USER"):
            return self.marks.unknown("symbol", f"${name}")
        if self.has_run_unread_code and name != "?":
            return self.marks.unknown("varies", f"${name}")
        hidden = self.slots.get(name)
        return self.marks.unknown("not-exported" if hidden and hidden.items else "inherited", f"${name}")

    @property
    def has_run_unread_code(self) -> bool:
        return self.slots.get(_UNREAD) is not None

    def folder(self) -> Word:
        if self._folder.marked != (path := self.value("PWD")):
            self._folder = self.marks.word(path)
        return self._folder

    def flag(self, name: str) -> bool | None:
        slot = self.get(name)
        if slot is None:
            return False
        return {"on": True, "off": False}.get(slot.items[0])

    def put(self, name: str, slot: Slot | None) -> None:
        if slot and slot.line and (name in self._unsteady or self._all_are_unsteady) and name.isidentifier():
            slot = slot._replace(items=(self.marks.unknown("varies", f"${name}"),), counted=False, keys=None)
        self._undo.append((name, self.slots.get(name)))
        self.restore(name, slot)

    def restore(self, name: str, slot: Slot | None) -> None:
        self.clock += 1
        if slot and slot.line:
            self._sure.add(name)
        self.slots[name] = slot
        self.history.setdefault(name, []).append((self.clock, slot))

    def assign(self, name: str, value: str, export: bool = False) -> None:
        old = self.get(name)
        if name.startswith(("APPTAINERENV_", "SINGULARITYENV_")):
            self.for_containers[name] = None
        value = value if len(value) <= LONGEST_VALUE else TOO_MUCH
        exported = True if export or (ALLEXPORT in self.slots and self.flag(ALLEXPORT)) else old and old.exported
        if old is None:
            exported = exported or (None if self.has_run_unread_code else False)
            self.put(name, Slot((value,), exported, self.line, self.sight.depth))
        else:
            counted = old.counted or len(old.items) < 2
            self.put(name, Slot((value, *old.items[1:]), exported, self.line, self.sight.depth, counted))

    def assign_all(self, name: str, items: list[str], counted: bool = True) -> None:
        self.budget -= len(items)
        if len(items) > MOST_WORDS:
            items, counted = [TOO_MUCH], False
        self.put(name, Slot(tuple(items), False, self.line, self.sight.depth, counted))

    def assign_words(self, name: str, words: list[Word], start: tuple[str, ...] = ()) -> None:
        items = [self.marks.unknown("computed", word.text) if word.globs else word.marked for word in words]
        self.assign_all(name, [*start, *items], not any(word.splits or word.globs for word in words))

    def assign_keys(self, name: str, entries: dict[str, str]) -> None:
        """Sets an associative array. It is not counted, since only bash knows the order of its items."""
        self.budget -= len(entries)
        self.put(name, Slot(tuple(entries.values()), False, self.line, self.sight.depth, False, keys=tuple(entries)))

    def forget(self, name: str, *slots: Slot | None) -> None:
        """Makes a variable unknown: it holds what one of the slots does or, with none given, anything."""
        slots = slots or (self.slots.get(name),)
        exports = {slot.exported if slot else False for slot in slots}
        sources = sources_in("".join(slot.items[0] for slot in slots if slot and slot.items))
        value = self.marks.unknown("varies", f"${name}") + sources
        exported = exports.pop() if len(exports) == 1 else None
        self.put(name, Slot((value,), exported, self.line, self.sight.depth, counted=False))

    def forget_all(self) -> None:
        """Forgets every variable, after code that could not be read and may have set or exported any."""
        for name in sorted(self._sure):
            if name.isidentifier():
                self.forget(name, self.slots.get(name), Slot((), exported=True))
        self._sure.clear()
        self.put(_UNREAD, Slot(()))

    def stop_following(self, name: str) -> None:
        """Keeps a variable unknown, whatever is assigned to it from here on."""
        self._unsteady.add(name)
        self.forget(name)

    def stop_following_all(self) -> None:
        """Keeps every variable unknown, since the shell now works in a way that is not followed."""
        self._all_are_unsteady = True
        self.forget_all()

    def checkpoint(self) -> int:
        return len(self._undo)

    def changed(self, checkpoint: int) -> list[str]:
        before = dict(reversed(self._undo[checkpoint:]))
        self.budget -= len(self._undo) - checkpoint
        return [name for name, slot in before.items() if not _same(slot, self.slots[name])]

    def roll_back(self, checkpoint: int) -> Changes:
        """Undoes the changes since a checkpoint, and gives them."""
        before = dict(reversed(self._undo[checkpoint:]))
        del self._undo[checkpoint:]
        changes = {name: self.slots[name] for name in before}
        for name, slot in before.items():
            self.restore(name, slot)
        return changes

    def merge(self, branches: list[Changes]) -> None:
        """Keeps what the branches agree on."""
        outcomes: dict[str, list[Slot | None]] = {}
        for changes in branches:
            for name, slot in changes.items():
                outcomes.setdefault(name, []).append(slot)
        for name, slots in outcomes.items():
            if len(slots) < len(branches):
                slots.append(self.slots.get(name))
            if all(_same(slots[0], slot) for slot in slots[1:]):
                self.put(name, slots[0])
            else:
                self.forget(name, *slots)


def _same(first: Slot | None, second: Slot | None) -> bool:
    if first is None or second is None:
        return first is second
    alike = first.exported == second.exported and (first.counted, first.keys) == (second.counted, second.keys)
    return alike and list(map(bare, first.items)) == list(map(bare, second.items))


class VariablesThen(Mapping[str, Variable]):
    """The variables at one moment, at no cost until they are asked for."""

    def __init__(self, state: State) -> None:
        self._history, self._marks, self._clock, self._sight = state.history, state.marks, state.clock, state.sight

    def __getitem__(self, name: str) -> Variable:
        entries = self._history[name]
        at = bisect_right(entries, self._clock, key=lambda entry: entry[0])
        slot = entries[at - 1][1] if at else None
        if not (slot and slot.items and name.isidentifier() and self._sight.shows(name, slot)):
            raise KeyError(name)
        return Variable(self._marks.word(slot.items[0]), slot.exported, slot.line)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._history if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
