"""Rules on #SBATCH lines that do not do what they seem to."""

import contextlib
import os
import re
import tokenize
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gputui.model.codes import Code
from gputui.model.findings import Finding, LineEdits
from gputui.model.request import Request
from gputui.syntax.arguments import OptionSetting, read_arguments, spell
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, Dialect
from gputui.syntax.script import Script, directive_words, is_shell_script, respelt
from gputui.syntax.text import character_name

_EXPANSION = re.compile(r"(?<!\\)(\$[A-Za-z_{(]|\$[0-9](?![0-9.])|`)|[= ]~(?=/)")
_DIRECTIVE = re.compile(r"#!|\W*S\W?B\W?A\W?T\W?C\W?H")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LOG_PATTERNS = {
    "USER": "%u",
    "SLURM_JOB_ID": "%j",
    "SLURM_JOBID": "%j",
    "SLURM_JOB_NAME": "%x",
    "SLURM_ARRAY_JOB_ID": "%A",
    "SLURM_ARRAY_TASK_ID": "%a",
}
_LABELS = ("job-name", "comment", "output", "error")  # with any value the job runs alike
_LOOKS_LIKE_ONE = re.compile(r"(?i)([ \t]*#|#?!|\$)?(sbatch|sbacth|sbtach|sabtch|sbatc|sbach|sbath|batch)\s+(?=-)")
_OF_NOTICES = frozenset(("job-name", "comment", "mail-type", "mail-user"))
_SPREAD_A_JOB = frozenset(("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus", "nodelist"))
_RIVALS = {name: group[0] for group in (GPU_OPTIONS, CPU_OPTIONS, MEMORY_OPTIONS) for name in group}

# Where a line stands. free: a comment between commands, which can be taken out. comment: any other, as in an `if`.
_Position = Literal["free", "comment", "text", "unclear"]


def foreign_directives(script: Script) -> Iterator[Finding]:
    if any(setting.name == "ignore-pbs" for setting in script.settings):
        return
    message = "sbatch obeys this line too, and gputui does not judge it; use #SBATCH alone, or add --ignore-pbs"
    for number, line in enumerate(script.lines[: script.first_command], 1):
        if line.startswith(("#PBS ", "#BSUB ")):
            yield Finding(Code.FOREIGN_DIRECTIVE, message, number)


def unexpanded_variables(script: Script) -> Iterator[Finding]:
    for setting in script.settings:
        first, last = setting.words[0], setting.words[-1]
        if first.line is None or setting.name == "wrap":
            continue
        found = _EXPANSION.search(script.lines[first.line - 1][first.start : last.end])
        if not found:
            continue
        name, value, plain = setting.name, setting.value, _with_log_patterns(setting)
        repair = respelt(script.lines, setting._replace(value=plain)) if plain else ()
        harmless = name in ("job-name", "comment", "mail-user")
        harmless |= name in ("output", "error") and not re.search("[$`~].*/", value)  # only its name is odd
        what = "~" if found[0].endswith("~") else "variables or commands"
        write = plain or f"the value out, or pass --{name} on sbatch's command line"
        message = f"directives do not expand {what}, so Slurm gets `{value}` as it stands; write {write}"
        yield Finding(Code.VARIABLE_IN_DIRECTIVE, message, first.line, (name,), repair, downgrade_to_warning=harmless)


def log_folders(request: Request, user: str) -> dict[str, str]:
    """The folders of --output and --error, by option. One that depends on the job's id or node keeps its % pattern."""
    known = {"%u": user, "%x": request.get("job-name") or "%x", "%%": "%"}
    folders = {}
    for name in ("output", "error"):
        folder = re.sub("%[ux%]", lambda found: known[found[0]], os.path.dirname(request.get(name) or ""))
        if folder and not re.search("[$`~]", folder):
            folders[name] = os.path.join(request.get("chdir") or "", folder)
    return folders


def _with_log_patterns(setting: OptionSetting) -> str | None:
    """A log's path with Slurm's patterns for its variables, as %j for $SLURM_JOB_ID. None if one has no pattern."""
    plain = re.sub(r"\$\{?(\w+)\}?", lambda variable: _LOG_PATTERNS.get(variable[1], variable[0]), setting.value)
    return plain if setting.name in ("output", "error") and not re.search("[$`~]", plain) else None


def with_log_patterns(script: Script) -> dict[str, str]:
    """The --output and --error that hold variables, rewritten with Slurm's patterns."""
    at_fault = {(finding.line, *finding.options) for finding in unexpanded_variables(script)}
    settings = (setting for setting in script.settings if (setting.line, setting.name) in at_fault)
    paths = {setting.name: _with_log_patterns(setting) for setting in settings}
    return {name: path for name, path in paths.items() if path}


def repeated_directives(script: Script) -> Iterator[Finding]:
    return repeated_options(script.settings)


def repeated_options(settings: list[OptionSetting]) -> Iterator[Finding]:
    """Finds an option that replaces an earlier value, or that takes the next directive for its value."""
    seen: dict[str, OptionSetting] = {}
    for setting in settings:
        name, value, earlier = setting.name, setting.value, seen.get(setting.name)
        if earlier and earlier.value != value and name not in ("mail-type", "gres-flags"):
            place = f" on line {earlier.line}" if earlier.line else ""
            message = f"{spell(name, value)} silently replaces {spell(name, earlier.value)}{place}; keep one"
            is_harmless = name in _LABELS or _only_adds_a_type(earlier.value, value)
            yield Finding(Code.REPEATED_OPTION, message, setting.line, (name,), downgrade_to_advice=is_harmless)
        if len(setting.words) > 1 and setting.words[-1].line != setting.line:
            message = f"--{name} has no value, so it swallows `{value}` from the next directive"
            yield Finding(Code.OVERRIDDEN_OPTION, message, setting.line, (name,))
        seen[name] = setting


def _only_adds_a_type(earlier: str, later: str) -> bool:
    """Whether the later value only names the GPU's type, as from gpu:1 to gpu:a100:1."""
    fields = later.split(":")
    return len(fields) > 1 and [*fields[:-2], fields[-1]] == earlier.split(":")


def control_characters(script: Script) -> Iterator[Finding]:
    for number, line in enumerate(script.lines[: script.first_command - 1], 1):
        if not line.isprintable() and _DIRECTIVE.match(line) and (found := _CONTROL.search(line.partition(" #")[0])):
            yield invisible_character(found[0], number)


def invisible_character(character: str, line: int) -> Finding:
    message = f"an invisible {character_name(character)} stands in this line, and counts as part of a word; remove it"
    return Finding(Code.CONTROL_CHARACTER, message, line)


class _Lookalike(NamedTuple):
    """A line that looks like a directive."""

    line: int
    mark: str  # what stands before the word
    word: str
    proper: str
    settings: dict[str, str]
    only_options: bool  # unlike a note of how to submit the script

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(self.settings)

    @property
    def is_exact(self) -> bool:
        return (self.mark, self.word) == ("#", "SBATCH")


def unread_lines(script: Script) -> Iterator[Finding]:
    """Finds lines that look like directives and that sbatch does not read. Those that are only text are left out."""
    found = list(_lookalikes(script))
    if not found:
        return
    positions = _positions(script.lines, [line.line for line in found if line.line > script.first_command])
    found = [line for line in found if positions.get(line.line) != "text"]
    unopposed, in_effect = _unopposed(script, found), _options_in_effect(script)
    # Among directives that work, a blank is a way to switch one off. Where none works, the text was pasted so.
    early = [line for line in unopposed.values() if line.line < script.first_command and not script.settings]
    indented = tuple((line.line, line.proper) for line in early if line.mark[:1].isspace())
    for line in found:
        changes_nothing = line.only_options and line.settings.items() <= in_effect.items()
        if line.is_exact:
            finding = _late_directive(script, line, positions[line.line], line.line in unopposed)
        else:
            finding = _inert_directive(script, line, line.line in unopposed, indented)
        yield finding._replace(downgrade_to_advice=True) if changes_nothing else finding


def _late_directive(script: Script, line: _Lookalike, position: _Position, is_unopposed: bool) -> Finding:
    repair: LineEdits = ()
    if is_unopposed and position == "free":
        above = script.last_directive
        repair = ((above, f"{script.lines[above - 1]}\n{line.proper}"), (line.line, None))
    is_minor = position == "unclear" or (line.only_options and _OF_NOTICES.issuperset(line.options))
    message = f"sbatch stopped reading at the command on line {script.first_command}, so this is ignored; move it above"
    return Finding(Code.LATE_DIRECTIVE, message, line.line, line.options, repair, downgrade_to_warning=is_minor)


def _inert_directive(script: Script, line: _Lookalike, is_unopposed: bool, indented: LineEdits) -> Finding:
    repair: LineEdits = ()
    if is_unopposed and line.line <= script.first_command:
        if line.mark in ("#", "") and line.word.upper() != "BATCH":
            repair = ((line.line, line.proper),)
        elif indented[:1] == ((line.line, line.proper),):  # the first line carries the repair of all
            repair = indented
    is_a_note = line.word == "sbatch" and not line.only_options
    message = "only #SBATCH, in capitals and at the start of a line, is read, so this line is ignored"
    return Finding(Code.INERT_DIRECTIVE, message, line.line, line.options, repair, downgrade_to_advice=is_a_note)


def _options_in_effect(script: Script) -> dict[str, str]:
    options = {setting.name: setting.value for setting in script.settings}
    return options if options.keys() & _SPREAD_A_JOB else options | {"nodes": "1", "ntasks": "1"}


def _lookalikes(script: Script) -> Iterator[_Lookalike]:
    for number, text in enumerate(script.lines, 1):
        found = _LOOKS_LIKE_ONE.match(text)
        if not found or (not found[1] and found[2] != "SBATCH"):
            continue
        if number <= script.first_command and text.startswith("#SBATCH"):
            continue
        if number > script.first_command and (found[1] in (None, "$") or found[2] == "sbatch"):
            continue  # an sbatch command, perhaps switched off
        words, unclosed = directive_words(text, found.end(), number, None)
        settings, rest, _ = read_arguments(words, "sbatch", Dialect())
        options = {setting.name: setting.value for setting in settings}
        only_options = bool(options) and not (rest or unclosed or "wrap" in options or text.endswith("\\"))
        yield _Lookalike(number, found[1] or "", found[2], f"#SBATCH {text[found.end() :]}", options, only_options)


def _unopposed(script: Script, found: list[_Lookalike]) -> dict[int, _Lookalike]:
    """The lookalikes, by line, whose options no other line sets. Of two that set one, either may be a spare."""
    if script.heterogeneous or not script.last_directive:
        return {}
    names = [*(setting.name for setting in script.settings), *(name for line in found for name in line.options)]
    uses = Counter(_RIVALS.get(name, name) for name in names)
    return {
        line.line: line
        for line in found
        if line.only_options and all(uses[_RIVALS.get(name, name)] == 1 for name in line.options)
    }


def _positions(lines: list[str], numbers: list[int]) -> dict[int, _Position]:
    positions: dict[int, _Position] = dict.fromkeys(numbers, "unclear")
    if numbers and is_shell_script(lines):
        from gputui.syntax.shell_lines import ShellLines

        tree = ShellLines(lines)
        for number in numbers:
            if tree.ends_in_text(number - 1) or tree.ends_in_text(number):
                positions[number] = "text"
            elif tree.is_understood(number):
                positions[number] = "free" if tree.is_free_comment(number) else "comment"
    elif numbers and "python" in lines[0]:
        with contextlib.suppress(tokenize.TokenError, SyntaxError, UnicodeError):
            tokens = tokenize.generate_tokens((f"{line}\n" for line in lines).__next__)
            comments = {token.start[0] for token in tokens if token.type == tokenize.COMMENT}
            positions = {number: "comment" if number in comments else "text" for number in numbers}
    return positions


RULES = (unread_lines, foreign_directives, unexpanded_variables, repeated_directives, control_characters)
