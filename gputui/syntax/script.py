"""A batch script's header: read as sbatch reads it, and changed with every other byte kept.

Where sbatch would refuse the script, a finding says so, and what was meant is read.
"""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, LineEdits
from gputui.model.releases import Release
from gputui.syntax.arguments import ArgumentWord, OptionMistake, OptionSetting, read_arguments, spell
from gputui.syntax.options import FREE_TEXT, Dialect
from gputui.syntax.text import character_name, decode, straighten, wide_encoding

LARGEST = 4 * 2**20  # Slurm's default max_script_size
_DIRECTIVE = re.compile("#SBATCH|#SLURM")
_COMPONENT = re.compile(r"(?i)\s*(hetjob|packjob)(?!\S)")
_REST = r"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s"'\\#])+)"""
_WORD = re.compile(r"\s*((?:\\.?" + _REST, re.ASCII)
_OLD_WORD = re.compile(r"\s*((?:\\\S?" + _REST, re.ASCII)  # a backslash does not protect a blank
_UNQUOTED = re.compile(r"""\\(.?)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")
_SHEBANG = re.compile(r"\s*#!\s*/")
_SHELL = re.compile(r"\s*#!.*?[/\s](ba|da|a|k|z|t?c)?sh(?!\S)")
_LIKELY_DIRECTIVE = re.compile(r"(?i)\s*#(SBATCH|SLURM)\s+[^\w\s]")
_OTHER_FILES = re.compile(
    r"(?i)\.(py|r|rmd|jl|pl|rb|lua|m|js|tcl|nf|smk|mk|md|rst|tex|html|ya?ml|toml|ini|cfg|conf|json|[ct]sv|log|out|err)"
)


class Script(NamedTuple):
    raw: list[str]  # the file's lines, with every byte
    lines: list[str]  # the same lines, as they were meant
    settings: list[OptionSetting]
    findings: list[Finding]
    last_directive: int  # line numbers count from 1
    first_command: int
    heterogeneous: bool
    guesses: dict[str, str]  # for an option that may be a plugin's, the one of Slurm's that it resembles


def read_script(data: bytes, name: str, dialect: Dialect) -> Script:
    """Reads a script's directives, up to its first command or its second component."""
    text = decode(data, name)
    if not text.strip():
        raise InputError(f"{name} is empty")
    raw = text.split("\n")
    lines, findings = _intended_lines(raw, wide_encoding(data))
    words: list[ArgumentWord] = []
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


def _directive(
    lines: list[str], number: int, start: int, dialect: Dialect, findings: list[Finding]
) -> list[ArgumentWord]:
    """The words of this directive. It is straightened in `lines` if sbatch would refuse its typography."""
    line = lines[number - 1]
    straight, character = straighten(line[start:])
    if character:
        words, _ = directive_words(line, start, number, dialect.release)
        as_is = read_arguments(words, "sbatch", dialect, go_on=True)
        plain = all(setting.value.isascii() or setting.name in FREE_TEXT for setting in as_is.settings)
        refused = bool(as_is.rest or as_is.mistakes) or not plain
        intended = line[:start] + straight
        effect = "sbatch refuses" if refused else "the value keeps"
        message = f"{effect} the {character_name(character)}; write {straight.strip()}"
        finding = Finding(Code.TYPOGRAPHIC_CHARACTER, message, number, repair=((number, intended),))
        findings.append(finding._replace(refused=refused, downgrade_to_warning=not refused))
        if refused:
            line = lines[number - 1] = intended
    words, unclosed = directive_words(line, start, number, dialect.release)
    if unclosed:
        message = "a quote is never closed, so sbatch refuses the script"
        findings.append(Finding(Code.UNCLOSED_QUOTE, message, number, refused=True))
    return words


def directive_words(text: str, start: int, line: int, release: Release | None) -> tuple[list[ArgumentWord], bool]:
    """The words of a directive from column `start` on, and whether a quote was left open. Nothing is expanded."""
    pattern = _OLD_WORD if release and release not in releases.BACKSLASH_PROTECTS_A_BLANK else _WORD
    words: list[ArgumentWord] = []
    while found := pattern.match(text, start):
        word = _UNQUOTED.sub(_unquote, found[1])
        if not word:  # sbatch stops at an empty word
            return words, False
        words.append(ArgumentWord(word, line, found.start(1), found.end(1)))
        start = found.end()
    return words, text[start:].lstrip().startswith(("'", '"'))


def _unquote(found: re.Match[str]) -> str:
    return found[1] if found[1] is not None else re.sub(r"\\(.)", r"\1", found[2] or found[3] or "")


def _stray_words(
    settings: list[OptionSetting], strays: list[ArgumentWord], explained: set[int | None]
) -> list[OptionMistake]:
    """A mistake for each line with words that are no option. Those of a name or a comment join it in `settings`."""
    mistakes = []
    for line in dict.fromkeys(word.line for word in strays if word.line not in explained):
        words = [word for word in strays if word.line == line]
        advice, joined = "options start with a dash, lists have no blanks, and comments start with #", None
        match [setting for setting in settings if setting.line == line]:
            case [only] if only.name in ("job-name", "comment") and only.words[-1].end + 1 == words[0].start:
                value = " ".join([only.value, *(word.text for word in words)])
                joined = settings[settings.index(only)] = OptionSetting(only.name, value, (*only.words, *words))
                advice = f"quote the value: {spell_directive(only.name, value)}"
        message = f"`{words[0].text}` is a stray word, so sbatch refuses the script; {advice}"
        mistakes.append(OptionMistake(Finding(Code.STRAY_WORD, message, line, refused=True), words[0], joined))
    return mistakes


def _intended_lines(raw: list[str], wide_codec: str | None) -> tuple[list[str], list[Finding]]:
    """The file's lines as they were meant, and what stops sbatch before it reads any option."""
    findings = []
    if wide_codec:
        message = f"the file is {wide_codec[:6].upper()}, which sbatch cannot read; save it as UTF-8"
        findings.append(Finding(Code.WIDE_ENCODING, message, 1, repair=((1, raw[0]),), refused=True))
    lines, of_line_ends = _with_unix_line_ends(raw)
    findings += of_line_ends
    if lines[0].startswith("\ufeff"):
        lines[0] = lines[0].lstrip("\ufeff")
        message = "a byte-order mark stands before #!, so sbatch refuses the file; save it without"
        findings.append(Finding(Code.BYTE_ORDER_MARK, message, 1, repair=((1, lines[0]),), refused=True))
    if not lines[0].startswith("#!"):
        findings.append(_missing_shebang(lines))
    findings += _straighten_indents(lines)
    return lines, findings


def _with_unix_line_ends(raw: list[str]) -> tuple[list[str], list[Finding]]:
    if len(raw) <= 2 and "\r" in raw[0][:-1]:
        lines = raw[0].split("\r")
        message = "the lines end in CR alone, so sbatch sees a single line; save with Unix line ends"
        return lines, [Finding(Code.DOS_LINE_ENDS, message, 1, repair=((1, "\n".join(lines)),), refused=True)]
    dos = [number for number, line in enumerate(raw[:-1], 1) if line.endswith("\r")]
    if not dos:
        return list(raw), []
    lines = [line.rstrip("\r") for line in raw]
    repair = tuple((number, line) for number, line in enumerate(lines, 1) if line != raw[number - 1])
    is_certain = dos[0] == 1 or not _may_be_data(lines, dos)
    message = "the file has Windows (DOS, CRLF) line ends, which sbatch refuses; save it with Unix ones"
    return lines, [Finding(Code.DOS_LINE_ENDS, message, dos[0], repair=repair if is_certain else (), refused=True)]


def _missing_shebang(lines: list[str]) -> Finding:
    at = shebang_at(lines)
    shebang = "#!/bin/bash" if at is None else lines[at].lstrip()
    repair: LineEdits = ((1, shebang if at == 0 else f"{shebang}\n{lines[0]}"),)
    if at:
        repair += ((at + 1, None),)
    is_certain = at is not None or _reads_as_bash(lines)
    message = f"sbatch refuses a script whose very first line is not such as {shebang}"
    return Finding(Code.NO_SHEBANG, message, 1, repair=repair if is_certain else (), refused=True)


def _straighten_indents(lines: list[str]) -> Iterator[Finding]:
    """Removes the odd blanks that begin lines of the header, with a finding for each."""
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            return
        if not line.isascii() and not line.lstrip(" \t").startswith("#"):
            straight, character = straighten(line)
            lines[number - 1] = straight.lstrip()
            what = character_name(character) if character else "odd blank"
            message = f"sbatch takes the {what} here for a command, and stops reading directives"
            yield Finding(Code.TYPOGRAPHIC_CHARACTER, message, number, repair=((number, lines[number - 1]),))


def _reads_as_bash(lines: list[str]) -> bool:
    from gputui.syntax.shell_lines import ShellLines

    return ShellLines(lines).is_understood(len(lines))


def _may_be_data(lines: list[str], numbers: list[int]) -> bool:
    """Whether the end of any of these lines may be part of a string."""
    from gputui.syntax.shell_lines import ShellLines

    return not is_shell_script(lines) or any(map(ShellLines(lines).ends_in_text, numbers))


def _opening_comments(lines: list[str]) -> list[str]:
    return list(takewhile(lambda line: line.lstrip()[:1] in ("", "#"), lines))


def shebang_at(lines: list[str]) -> int | None:
    """The index of the line that names the interpreter, even if comments or blanks come before it."""
    if lines[0].startswith("#!"):
        return 0
    return next((at for at, line in enumerate(_opening_comments(lines[:10])) if _SHEBANG.match(line)), None)


def is_shell_script(lines: list[str]) -> bool:
    """Whether the script is for a shell. One without a shebang is taken to be."""
    at = shebang_at(lines)
    return at is None or bool(_SHELL.match(lines[at]))


def is_batch_script(name: str, lines: list[str]) -> bool:
    """Whether a file shows a sign of being a batch script. sbatch takes any text, but we change only these."""
    suffix, at = os.path.splitext(name)[1], shebang_at(lines)
    if at != 0 and _OTHER_FILES.fullmatch(suffix):  # it may quote a script
        return False
    if suffix in (".sbatch", ".slurm") or (at is not None and is_shell_script(lines)):
        return True
    return any(map(_LIKELY_DIRECTIVE.match, _opening_comments(lines)))


def _quoted(value: str) -> str:
    """A value as a directive must write it."""
    if re.search("[\x00-\x1f\x7f]", value):
        raise InputError(f"a directive cannot hold a line break or another control character: {value!r}")
    if re.fullmatch(r"[\w@%+=:,./\[\]-]*", value, re.ASCII):
        return value
    return '"' + re.sub(r'(["\\$`~])', r"\\\1", value) + '"'


def spell_directive(name: str, value: str) -> str:
    """An option as a directive must write it."""
    return spell(name, _quoted(value))


def respelt(lines: list[str], setting: OptionSetting) -> LineEdits:
    """The edit that writes this setting properly where its words stand."""
    first, last = setting.words[0], setting.words[-1]
    if first.line is None or first.line != last.line:
        return ()
    line = lines[first.line - 1]
    return ((first.line, line[: first.start] + spell_directive(setting.name, setting.value) + line[last.end :]),)


def with_line_edits(lines: list[str], edits: LineEdits) -> bytes:
    """The file that these lines make, with these edits."""
    changes = dict(edits)
    kept = (changes.get(number, line) for number, line in enumerate(lines, 1))
    return "\n".join(line for line in kept if line is not None).encode(errors="surrogateescape")


def with_options(script: Script, changes: Mapping[str, str | None]) -> bytes:
    """The script with these options set, or removed where the value is None. Only their directives differ."""
    winners = {setting.name: setting for setting in script.settings}
    lines: list[str | None] = list(script.lines)
    for setting in reversed(script.settings):  # from the right, so that columns stay true
        value = changes.get(setting.name)
        if setting.name in changes and setting.line and (value is None or setting is winners[setting.name]):
            lines[setting.line - 1] = _with_value(lines[setting.line - 1] or "", setting, value)

    raw = script.raw if len(script.raw) == len(script.lines) else script.lines
    end = "\r" if raw[0].endswith("\r") else ""
    edits = {at + 1: line and line + end for at, line in enumerate(lines) if line != script.lines[at]}
    if added := _new_directives(changes, winners, end):
        at = script.last_directive or 1
        anchor = edits.get(at, raw[at - 1])
        kept = [] if anchor is None else [anchor]
        edits[at] = "\n".join(kept + added if script.last_directive else added + kept)
    return with_line_edits(raw, tuple(edits.items()))


def _with_value(line: str, setting: OptionSetting, value: str | None) -> str | None:
    """The directive with this setting changed, in the spelling that it had, or removed. None if nothing is left."""
    start, end = setting.words[0].start, setting.words[-1].end
    before, old, after = line[:start], line[start:end], line[end:]
    if value is None:
        line = before.rstrip(" \t") + after
    elif setting.value and value and old.endswith(setting.value):
        line = before + old.removesuffix(setting.value) + _quoted(value) + after
    else:
        line = before + spell_directive(setting.name, value) + after
    return line if line[len("#SBATCH") :].partition("#")[0].strip() else None


def _new_directives(changes: Mapping[str, str | None], present: Mapping[str, OptionSetting], end: str) -> list[str]:
    new = ((name, value) for name, value in changes.items() if value is not None and name not in present)
    return [f"#SBATCH {spell_directive(name, value)}{end}" for name, value in new]
