"""Lines that look like directives and that sbatch does not read. Some are slips; others are data, or meant so."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gputui.model.codes import Code
from gputui.model.findings import Finding, LineEdits, Said
from gputui.syntax.arguments import read_arguments
from gputui.syntax.directive import directive_words
from gputui.syntax.language import is_shell
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, Dialect
from gputui.syntax.script import Script

_LOOKS_LIKE_ONE = re.compile(r"(?i)([ \t]*#|#?!|\$)?(sbatch|sbacth|sbtach|sabtch|sbatc|sbach|sbath|batch)\s+(?=-)")
_OF_NOTICES = frozenset(("job-name", "comment", "mail-type", "mail-user"))
_SPREAD_A_JOB = frozenset(("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus", "nodelist"))
_RIVALS = {name: group[0] for group in (GPU_OPTIONS, CPU_OPTIONS, MEMORY_OPTIONS) for name in group}

# free: a comment between commands, which can be taken out. comment: any other, such as one in an `if`.
_Place = Literal["free", "comment", "text", "unclear"]


class _Lookalike(NamedTuple):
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
    found = list(_lookalikes(script))
    places = _places(script.lines, [line.line for line in found if line.line > script.first_command])
    found = [line for line in found if places.get(line.line) != "text"]
    certain, in_effect = _unopposed(script, found), _in_effect(script) if found else {}
    # Among directives that work, a blank is a way to switch one off. Where none works, the text was pasted so.
    early = [line for line in certain.values() if line.line < script.first_command]
    indented = tuple((line.line, line.proper) for line in early if line.mark[:1].isspace() and not script.settings)
    for line in found:
        repair: LineEdits = ()
        changes_nothing = line.only_options and line.settings.items() <= in_effect.items()
        if line.is_exact:
            fact = Said("late-directive", line=script.first_command)
            if line.line in certain and places[line.line] == "free":
                above = script.last_directive
                repair = ((above, f"{script.lines[above - 1]}\n{line.proper}"), (line.line, None))
            is_minor = places[line.line] == "unclear" or (line.only_options and _OF_NOTICES.issuperset(line.options))
            yield Finding(Code.LATE_DIRECTIVE, fact, line.line, line.options, repair)._replace(
                downgrade_to_warning=is_minor, downgrade_to_advice=changes_nothing
            )
            continue
        if line.line in certain and line.line <= script.first_command:
            if line.mark in ("#", "") and line.word.upper() != "BATCH":
                repair = ((line.line, line.proper),)
            elif indented and indented[0] == (line.line, line.proper):
                repair = indented
        is_harmless = changes_nothing or (line.word == "sbatch" and not line.only_options)
        fact = Said("inert-directive")
        yield Finding(Code.INERT_DIRECTIVE, fact, line.line, line.options, repair, downgrade_to_advice=is_harmless)


def _in_effect(script: Script) -> dict[str, str]:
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
    """By line, those that no other line competes with: of two, one may well be a spare."""
    if script.heterogeneous or not script.last_directive:
        return {}
    names = [*(setting.name for setting in script.settings), *(name for line in found for name in line.options)]
    uses = Counter(_RIVALS.get(name, name) for name in names)
    return {
        line.line: line
        for line in found
        if line.only_options and all(uses[_RIVALS.get(name, name)] == 1 for name in line.options)
    }


def _places(lines: list[str], numbers: list[int]) -> dict[int, _Place]:
    places: dict[int, _Place] = dict.fromkeys(numbers, "unclear")
    if numbers and is_shell(lines):
        from gputui.syntax.shell_lines import Lines

        tree = Lines(lines)
        for number in numbers:
            if tree.ends_in_text(number - 1) or tree.ends_in_text(number):
                places[number] = "text"
            elif tree.is_understood(number):
                places[number] = "free" if tree.is_free_comment(number) else "comment"
    elif numbers and "python" in lines[0]:
        import tokenize

        with contextlib.suppress(tokenize.TokenError, SyntaxError, UnicodeError):
            tokens = tokenize.generate_tokens((f"{line}\n" for line in lines).__next__)
            comments = {token.start[0] for token in tokens if token.type == tokenize.COMMENT}
            places = {number: "comment" if number in comments else "text" for number in numbers}
    return places
