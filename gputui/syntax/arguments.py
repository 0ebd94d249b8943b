"""Options as words: read as salloc, sbatch and srun read them, on past what they would refuse, and written out."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from gputui.model import format
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.request import FLAG, Request, Tool
from gputui.syntax.options import ALIASES, Dialect, OptionSpec, belongs_elsewhere, options_of
from gputui.syntax.values import intended_value, value_fault

_UNIT = re.compile("(?i)[KMGT]i?B?|[dh]|(day|hour|hr|minute|min)s?")
_STREAMS = {"o": "output", "e": "error", "i": "input"}
_SYNONYMS = {
    "memory": "mem",
    "walltime": "time",
    "time-limit": "time",
    "queue": "partition",
    "name": "job-name",
    "workdir": "chdir",
    "tasks": "ntasks",
}


class ArgumentWord(NamedTuple):
    """A word of a command line or of a directive. In a script, it has its line and its columns."""

    text: str
    line: int | None = None
    start: int = 0
    end: int = 0


class OptionSetting(NamedTuple):
    """One option, as it was meant, and the words that it stands in."""

    name: str
    value: str
    words: tuple[ArgumentWord, ...]

    @property
    def line(self) -> int | None:
        return self.words[0].line if self.words else None


class OptionMistake(NamedTuple):
    """A finding about the words. `setting` is what should stand there, where that is certain."""

    finding: Finding
    word: ArgumentWord
    setting: OptionSetting | None = None
    guess: tuple[str, str] | None = None  # an option that is not Slurm's, and the one that it resembles


class Arguments(NamedTuple):
    settings: list[OptionSetting]
    rest: list[ArgumentWord]  # what is no option
    mistakes: list[OptionMistake]


def as_words(texts: Sequence[str]) -> list[ArgumentWord]:
    return [ArgumentWord(text) for text in texts]


def read_arguments(words: Sequence[ArgumentWord], tool: Tool, dialect: Dialect, *, go_on: bool = False) -> Arguments:
    """Reads words into options. They end at the first other word, unless `go_on`."""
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
    """Whether an unknown option is a slip for `guess`, and not a plugin's --gpu-mps or an old --workdir."""
    return guess is not None and name != "workdir" and (name in _SYNONYMS or abs(len(name) - len(guess)) < 2)


class _Reader:
    def __init__(self, ahead: list[ArgumentWord], tool: Tool, dialect: Dialect) -> None:
        self.ahead, self.tool, self.dialect = ahead, tool, dialect
        self.known = options_of(tool, dialect.release)
        if dialect.plugin_options:
            self.known = self.known | {option.name: option for option in dialect.plugin_options}
        self.found = Arguments([], [], [])

    def mistake(
        self, code: Code, message: str, word: ArgumentWord, setting: OptionSetting | None = None, refused: bool = True
    ) -> None:
        finding = Finding(code, message, word.line, (setting.name,) if setting else (), refused=refused)
        self.found.mistakes.append(OptionMistake(finding, word, setting))

    def long(self, word: ArgumentWord, text: str) -> OptionSetting | None:
        """Reads `name` or `name=value`. A name may be cut short."""
        name, equals, attached = text.partition("=")
        value = attached if equals else None
        matches = [name] if name in self.known else [known for known in self.known if name and known.startswith(name)]
        if len(matches) == 1:
            return self.take(self.known[matches[0]], word, value)
        if matches:
            meanings = format.listed((f"--{match}" for match in matches), "or")
            self.mistake(Code.AMBIGUOUS_OPTION, f"--{name} is short for {meanings}, so {self.tool} refuses it", word)
            if name == "gpu":
                self.take(self.known["gpus"], word, value)
        else:
            self.unknown(word, name, value)
        return None

    def unknown(self, word: ArgumentWord, name: str, value: str | None) -> None:
        """Reads an option that the command lacks: another command's, a plugin's, or a slip."""
        if belongs_elsewhere(name, self.tool):
            self.mistake(Code.UNKNOWN_OPTION, f"{self.tool} has no --{name}; another Slurm command has", word)
            return
        guess = None if name in options_of(self.tool) else _SYNONYMS.get(name) or format.nearest(name, self.known)
        hint = f"; did you mean --{guess}?" if guess else ""
        if self.dialect.plugin_options is None:
            message = f"--{name} is none of Slurm's own options, so it works only if a plugin of the site adds it{hint}"
            finding = Finding(Code.UNCHECKED_OPTION, message, word.line, downgrade_to_advice=not _is_slip(name, guess))
            self.found.mistakes.append(OptionMistake(finding, word, guess=(name, guess) if guess else None))
            self.take(OptionSpec(name, "=" if self._value_follows(word) else "?"), word, value)
        else:
            setting = self.take(self.known[guess], word, value) if guess else None
            self.mistake(Code.UNKNOWN_OPTION, f"{self.tool} has no --{name} here and refuses it{hint}", word, setting)

    def short(self, word: ArgumentWord) -> None:
        """Reads a word with one dash: a run of letters, of which the last may take a value."""
        name, equals, _ = word.text[1:].partition("=")
        if len(name) > 2 and name in self.known and (equals or self.known[name].value != "="):
            self.long_with_one_dash(word, name)
            return
        for at, letter in enumerate(word.text[1:], 2):
            option = next((option for option in self.known.values() if option.short == letter), None)
            if option is None:
                self.mistake(Code.UNKNOWN_OPTION, f"{self.tool} has no -{letter} and refuses it", word)
                return
            value = word.text[at:] if option.value else ""
            if value.startswith("=") and option.name not in ("job-name", "output", "error"):
                setting = self.take(option, word, value[1:] or None)
                self.mistake(Code.INVALID_VALUE, f"-{letter} takes no =: it becomes part of the value", word, setting)
            else:
                self.take(option, word, value or None)
            if option.value:
                return

    def long_with_one_dash(self, word: ArgumentWord, name: str) -> None:
        intended = self.long(word, word.text[1:])
        # These letters take any text as a file's name, and the job runs without the option that was meant.
        stream = _STREAMS.get(name[0])
        if stream and intended:
            self.found.settings[-1] = OptionSetting(stream, word.text[2:], (word,))
        message = f"-{name} needs two dashes: with one, {self.tool} reads it as -{name[0]}"
        self.mistake(Code.SINGLE_DASH, message, word, intended, refused=not stream)

    def take(self, option: OptionSpec, word: ArgumentWord, value: str | None) -> OptionSetting | None:
        """Records an option with the value that was meant. `value` is the one attached to its word, if any."""
        name, words, has_blanks = ALIASES.get(option.name, option.name), [word], False
        if not option.value and value is not None:
            setting = self.take(option, word, None)
            self.mistake(Code.INVALID_VALUE, f"--{name} takes no value", word)
            return setting
        if option.value == "=" and not value:
            value, has_blanks = self._detached_value(words, value)
            if value is None:
                self.mistake(Code.INVALID_VALUE, f"--{name} needs a value", word)
                return None
        written = self._with_detached_unit(name, words, value or FLAG)
        fault = value_fault(name, written)
        value = (intended_value(name, written) or written) if fault else written
        setting = OptionSetting(name, value, tuple(words))
        self.found.settings.append(setting)
        if has_blanks:
            message = f"no blank may stand beside the =; write {spell(name, value)}"
            self.mistake(Code.INVALID_VALUE, message, word, setting)
        elif value != written:
            self.mistake(Code.INVALID_VALUE, f"{fault}. Write {spell(name, value)}", word, setting)
        return setting

    def _detached_value(self, words: list[ArgumentWord], attached: str | None) -> tuple[str | None, bool]:
        """Moves the words of an option's value to `words`. Says too whether blanks stand beside an `=`."""
        if attached is None:  # `--mem 20G`, `--mem =20G` or `--mem = 20G`
            has_blanks = self._next_on_line(words[0]).startswith("=")
            if has_blanks and self.ahead[-1].text == "=":
                words.append(self.ahead.pop())
        elif self._value_follows(words[0]):  # `--mem= 20G`
            has_blanks = True
        else:
            return attached, False
        if not self.ahead:
            return None, has_blanks
        words.append(self.ahead.pop())
        return words[-1].text.removeprefix("=") if has_blanks else words[-1].text, has_blanks

    def _with_detached_unit(self, name: str, words: list[ArgumentWord], value: str) -> str:
        """Joins the next word to the value if it is its unit, as in `--mem=20 GB`."""
        unit = self._next_on_line(words[0])
        if not (_UNIT.fullmatch(unit) and intended_value(name, f"{value} {unit}")):
            return value
        words.append(self.ahead.pop())
        return f"{value} {unit}"

    def _next_on_line(self, word: ArgumentWord) -> str:
        return self.ahead[-1].text if self.ahead and self.ahead[-1].line == word.line else ""

    def _value_follows(self, word: ArgumentWord) -> bool:
        """Whether the next word is a value. Only in a directive: on a command line it may be the program."""
        following = self._next_on_line(word)
        return word.line is not None and bool(following) and not _is_option(following)


def spell(name: str, value: str, tool: Tool = "sbatch") -> str:
    """An option as one word: `--name=value`, or `--name` for a switch."""
    option = options_of(tool).get(name)
    return f"--{name}={value}" if value != FLAG or (option and option.value == "=") else f"--{name}"


def option_words(request: Request, tool: Tool = "sbatch") -> list[str]:
    """One word for each option that `tool` takes."""
    # srun's --wait is a number of seconds, sbatch's a switch.
    skipped = ("wait",) if tool != request.tool else ()
    return [
        spell(name, value, tool)
        for name, value in request.options.items()
        if not belongs_elsewhere(name, tool) and name not in skipped
    ]


def argv_of(request: Request) -> list[str]:
    return [request.tool, *option_words(request, request.tool), *request.program]


def wrapped(argv: list[str], width: int) -> list[str]:
    """The command, quoted, and broken between words into lines that a shell reads as one."""
    lines = [shlex.quote(argv[0])]
    for at, word in enumerate(map(shlex.quote, argv[1:]), 2):
        if len(lines[-1]) + 1 + len(word) + (0 if at == len(argv) else 2) > width:
            lines[-1] += " \\"
            lines.append(" ")
        lines[-1] += f" {word}"
    return lines
