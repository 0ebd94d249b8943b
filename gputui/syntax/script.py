"""A batch script's header, read as sbatch reads it. Where sbatch would refuse, we say so and read what was meant."""

import re
from typing import NamedTuple

from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, LineEdits, Said
from gputui.syntax.arguments import OptionMistake, Setting, Word, read_arguments
from gputui.syntax.directive import directive_words, written
from gputui.syntax.file_format import intended_lines
from gputui.syntax.options import FREE_TEXT, Dialect
from gputui.syntax.text import decode, wide_encoding
from gputui.syntax.typography import straighten

LARGEST = 4 * 2**20  # Slurm's default max_script_size
_DIRECTIVE = re.compile("#SBATCH|#SLURM")
_COMPONENT = re.compile(r"(?i)\s*(hetjob|packjob)(?!\S)")


class Script(NamedTuple):
    raw: list[str]  # the file's lines, with every byte
    lines: list[str]  # the same lines, as they were meant
    settings: list[Setting]
    findings: list[Finding]
    last_directive: int  # line numbers count from 1
    first_command: int
    heterogeneous: bool
    guesses: dict[str, str]  # for an option that may be a plugin's, the one of Slurm's that it resembles


def read_script(data: bytes, name: str, dialect: Dialect) -> Script:
    text = decode(data, name)
    if not text.strip():
        raise InputError(f"{name} is empty")
    raw = text.split("\n")
    lines, findings = intended_lines(raw, wide_encoding(data))
    words: list[Word] = []
    last, first_command, heterogeneous = int(lines[0].startswith("#!")), len(lines) + 1, False
    for number, line in enumerate(lines, 1):
        if marker := _DIRECTIVE.match(line):
            last = number
            heterogeneous |= bool(_COMPONENT.match(line, marker.end()))
            if not heterogeneous:
                words += _directive(lines, number, marker.end(), dialect, findings)
        elif line.lstrip(" \t\v\f\r")[:1] not in ("", "#"):
            first_command = number
            break
    settings, strays, mistakes = read_arguments(words, "sbatch", dialect, go_on=True)
    mistakes += _stray_words(settings, strays, {mistake.finding.line for mistake in mistakes})
    findings += [
        mistake.finding._replace(repair=respelt(lines, mistake.setting) if mistake.setting else ())
        for mistake in mistakes
    ]
    guesses = dict(mistake.guess for mistake in mistakes if mistake.guess)
    return Script(raw, lines, settings, findings, last, first_command, heterogeneous, guesses)


def respelt(lines: list[str], setting: Setting) -> LineEdits:
    """The edit that writes this setting properly where its words stand."""
    first, last = setting.words[0], setting.words[-1]
    if first.line is None or first.line != last.line:
        return ()
    line = lines[first.line - 1]
    return ((first.line, line[: first.start] + written(setting.name, setting.value) + line[last.end :]),)


def _directive(lines: list[str], number: int, start: int, dialect: Dialect, findings: list[Finding]) -> list[Word]:
    """The words of this line, which is straightened in `lines` where sbatch would refuse it."""
    line = lines[number - 1]
    straight, character = straighten(line[start:])
    if character:
        words, _ = directive_words(line, start, number, dialect.release)
        as_is = read_arguments(words, "sbatch", dialect, go_on=True)
        plain = all(setting.value.isascii() or setting.name in FREE_TEXT for setting in as_is.settings)
        refused = bool(as_is.rest or as_is.mistakes) or not plain
        intended = line[:start] + straight
        fact = Said("typography-in-directive", character=character, refused=refused, spelling=straight.strip())
        finding = Finding(Code.TYPOGRAPHIC_CHARACTER, fact, number, repair=((number, intended),))
        findings.append(finding._replace(refused=refused, downgrade_to_warning=not refused))
        if refused:
            line = lines[number - 1] = intended
    words, unclosed = directive_words(line, start, number, dialect.release)
    if unclosed:
        findings.append(Finding(Code.UNCLOSED_QUOTE, Said("quote-never-closed"), number, refused=True))
    return words


def _stray_words(settings: list[Setting], strays: list[Word], explained: set[int | None]) -> list[OptionMistake]:
    """Those that continue a name or a comment join it in `settings`."""
    mistakes = []
    for line in dict.fromkeys(word.line for word in strays if word.line not in explained):
        words = [word for word in strays if word.line == line]
        fact, joined = Said("stray-word", word=words[0].text), None
        match [setting for setting in settings if setting.line == line]:
            case [only] if only.name in ("job-name", "comment") and only.words[-1].end + 1 == words[0].start:
                value = " ".join([only.value, *(word.text for word in words)])
                joined = settings[settings.index(only)] = Setting(only.name, value, (*only.words, *words))
                fact = Said("stray-word-of-value", word=words[0].text, spelling=written(only.name, value))
        mistakes.append(OptionMistake(Finding(Code.STRAY_WORD, fact, line, refused=True), words[0], joined))
    return mistakes
