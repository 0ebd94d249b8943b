"""Words → options, the way that salloc, sbatch and srun read them, and on past what they would refuse."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gputui.model import format
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said
from gputui.model.request import FLAG, Tool
from gputui.syntax.options import ALIASES, Dialect, Option, belongs_elsewhere, options_of
from gputui.syntax.values import intended_value, value_fault

_UNIT = re.compile("(?i)[KMGT]i?B?|[dh]|(day|hour|hr|minute|min)s?")
_STREAMS = {"o": "output", "e": "error", "i": "input"}


class Word(NamedTuple):
    text: str
    line: int | None = None
    start: int = 0
    end: int = 0


class Setting(NamedTuple):
    """One option, as it was meant, and the words that it stands in."""

    name: str
    value: str
    words: tuple[Word, ...]

    @property
    def line(self) -> int | None:
        return self.words[0].line if self.words else None


class OptionMistake(NamedTuple):
    """A finding about the words; `setting` is what should stand there, where that is certain."""

    finding: Finding
    word: Word
    setting: Setting | None = None
    guess: tuple[str, str] | None = None  # an option that is not Slurm's, and the one that it resembles


class Arguments(NamedTuple):
    settings: list[Setting]
    rest: list[Word]  # what is no option
    mistakes: list[OptionMistake]


def as_words(texts: Sequence[str]) -> list[Word]:
    return [Word(text) for text in texts]


def spell(name: str, value: str, tool: Tool = "sbatch") -> str:
    option = options_of(tool).get(name)
    return f"--{name}={value}" if value != FLAG or (option and option.value == "=") else f"--{name}"


def read_arguments(words: Sequence[Word], tool: Tool, dialect: Dialect, *, go_on: bool = False) -> Arguments:
    """Options end at the first other word, unless `go_on`."""
    reader = _Reader(list(reversed(words)), tool, dialect)
    while reader.ahead:
        word = reader.ahead.pop()
        if word.text == "--":
            break
        if not _is_option(word.text):
            reader.found.rest.append(word)
            if not go_on:
                break
        elif word.text.startswith("--"):
            reader.long(word, word.text[2:])
        else:
            reader.short(word)
    reader.found.rest.extend(reversed(reader.ahead))
    return reader.found


def _is_option(text: str) -> bool:
    return text.startswith("-") and text != "-"


def _is_slip(name: str, guess: str | None) -> bool:
    """Unlike a plugin's --gpu-mps, and the --workdir of old releases."""
    return guess is not None and name != "workdir" and (name in _SYNONYMS or abs(len(name) - len(guess)) < 2)


class _Reader:
    def __init__(self, ahead: list[Word], tool: Tool, dialect: Dialect) -> None:
        self.ahead, self.tool, self.dialect = ahead, tool, dialect
        self.known = options_of(tool, dialect.release)
        if dialect.plugin_options:
            self.known = self.known | {option.name: option for option in dialect.plugin_options}
        self.found = Arguments([], [], [])

    def mistake(
        self, code: Code, fact: Message, word: Word, setting: Setting | None = None, refused: bool = True
    ) -> None:
        finding = Finding(code, fact, word.line, (setting.name,) if setting else (), refused=refused)
        self.found.mistakes.append(OptionMistake(finding, word, setting))

    def long(self, word: Word, text: str) -> Setting | None:
        name, equals, attached = text.partition("=")
        value = attached if equals else None
        matches = [name] if name in self.known else [known for known in self.known if name and known.startswith(name)]
        if len(matches) == 1:
            return self.take(self.known[matches[0]], word, value)
        if matches:
            fact = Said("option-ambiguous", option=name, matches=tuple(matches), tool=self.tool)
            self.mistake(Code.AMBIGUOUS_OPTION, fact, word)
            if name == "gpu":
                self.take(self.known["gpus"], word, value)
        else:
            self.unknown(word, name, value)
        return None

    def unknown(self, word: Word, name: str, value: str | None) -> None:
        if belongs_elsewhere(name, self.tool):
            self.mistake(Code.UNKNOWN_OPTION, Said("option-of-another-command", option=name, tool=self.tool), word)
            return
        guess = None if name in options_of(self.tool) else _SYNONYMS.get(name) or format.nearest(name, self.known)
        if self.dialect.plugin_options is None:
            fact = Said("option-not-slurms", option=name, guess=guess)
            finding = Finding(Code.UNCHECKED_OPTION, fact, word.line, downgrade_to_advice=not _is_slip(name, guess))
            self.found.mistakes.append(OptionMistake(finding, word, guess=(name, guess) if guess else None))
            self.take(Option(name, "=" if self._value_follows(word) else "?"), word, value)
        else:
            setting = self.take(self.known[guess], word, value) if guess else None
            fact = Said("option-unknown", option=name, guess=guess, tool=self.tool)
            self.mistake(Code.UNKNOWN_OPTION, fact, word, setting)

    def short(self, word: Word) -> None:
        name, equals, _ = word.text[1:].partition("=")
        if len(name) > 2 and name in self.known and (equals or self.known[name].value != "="):
            intended = self.long(word, word.text[1:])
            # These letters take any text as a file's name, and the job runs without the option that was meant.
            stream = _STREAMS.get(name[0])
            if stream and intended:
                self.found.settings[-1] = Setting(stream, word.text[2:], (word,))
            fact = Said("option-with-one-dash", option=name, tool=self.tool)
            self.mistake(Code.SINGLE_DASH, fact, word, intended, refused=not stream)
            return
        for at, letter in enumerate(word.text[1:], 2):
            option = next((option for option in self.known.values() if option.short == letter), None)
            if option is None:
                self.mistake(Code.UNKNOWN_OPTION, Said("short-option-unknown", letter=letter, tool=self.tool), word)
                return
            value = word.text[at:] if option.value else ""
            if value.startswith("=") and option.name not in ("job-name", "output", "error"):
                setting = self.take(option, word, value[1:] or None)
                self.mistake(Code.INVALID_VALUE, Said("short-option-with-equals", letter=letter), word, setting)
            else:
                self.take(option, word, value or None)
            if option.value:
                return

    def take(self, option: Option, word: Word, value: str | None) -> Setting | None:
        name, words, blanks = ALIASES.get(option.name, option.name), [word], False
        if option.value == "=" and not value:
            # As in `--mem = 20G` and `--mem= 20G`.
            blanks = self._next_on_line(word).startswith("=") if value is None else self._value_follows(word)
            if blanks and value is None and self.ahead[-1].text == "=":
                words.append(self.ahead.pop())
            if (value is None or blanks) and self.ahead:
                words.append(self.ahead.pop())
                value = words[-1].text.removeprefix("=") if blanks else words[-1].text
            elif value is None:
                self.mistake(Code.INVALID_VALUE, Said("option-needs-value", option=name), word)
                return None
        elif not option.value and value is not None:
            setting = self.take(option, word, None)
            self.mistake(Code.INVALID_VALUE, Said("option-takes-no-value", option=name), word)
            return setting
        value = written = value or FLAG
        unit = self._next_on_line(word)
        if _UNIT.fullmatch(unit) and intended_value(name, f"{value} {unit}"):
            words.append(self.ahead.pop())
            value = written = f"{value} {unit}"
        if fault := value_fault(name, value):
            value = intended_value(name, value) or value
        setting = Setting(name, value, tuple(words))
        self.found.settings.append(setting)
        if blanks:
            self.mistake(Code.INVALID_VALUE, Said("blank-beside-equals", spelling=spell(name, value)), word, setting)
        elif value != written:
            fact = Said("respelt-value", fault=fault, spelling=spell(name, value))
            self.mistake(Code.INVALID_VALUE, fact, word, setting)
        return setting

    def _next_on_line(self, word: Word) -> str:
        return self.ahead[-1].text if self.ahead and self.ahead[-1].line == word.line else ""

    def _value_follows(self, word: Word) -> bool:
        """Only in a directive: on a command line the next word may be the program."""
        following = self._next_on_line(word)
        return word.line is not None and bool(following) and not _is_option(following)


_SYNONYMS = {
    "memory": "mem",
    "walltime": "time",
    "time-limit": "time",
    "queue": "partition",
    "name": "job-name",
    "workdir": "chdir",
    "tasks": "ntasks",
}
