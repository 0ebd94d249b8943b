"""How a task of a sweep picks its values, and how they reach the program's words."""

import os
import re
from collections.abc import Sequence

from gputui.model import format
from gputui.model.script_options import Sweep
from gputui.scripts.quoting import quote
from gputui.scripts.sweep import PLACEHOLDER, as_range, identifier, task_count

_WIDTH = 100
_SHELLS = ("bash", "sh", "zsh", "dash", "ksh")


def _variable(name: str) -> str:
    """With a prefix, since a sweep may be called PATH or status."""
    return f"gputui_sweep_{identifier(name)}"


def picking(sweeps: Sequence[Sweep]) -> list[str]:
    if not sweeps:
        return []
    lines = [f"# The sweep has {format.count(task_count(sweeps), 'task')}. Each picks its values by its index."]
    for sweep in sweeps:
        lines += _listing(sweep)
    for at, sweep in enumerate(sweeps):
        index, stride = "SLURM_ARRAY_TASK_ID", task_count(sweeps[at + 1 :])
        if stride > 1:
            index += f" / {stride}"
        if at:
            index += f" % {len(sweep.values)}"
        lines.append(f'export {_variable(sweep.name)}="${{gputui_all_{identifier(sweep.name)}[{index}]?}}"')
    picked = " ".join(f"{sweep.name}=${_variable(sweep.name)}" for sweep in sweeps)
    return [*lines, f'echo "Task $SLURM_ARRAY_TASK_ID: {picked}"']


def _listing(sweep: Sweep) -> list[str]:
    start = f"gputui_all_{identifier(sweep.name)}=("
    if span := as_range(sweep):
        return [f"{start}{{{span}}})"]
    rows = [""]
    for value in sweep.values:
        word = quote(value)
        if "=" in word and word == value:  # which would look like an assignment
            word = f"'{word}'"
        if rows[-1] and len(rows[-1]) + len(word) > _WIDTH:
            rows.append("")
        rows[-1] += f" {word}"
    return [f"{start}{rows[0][1:]})"] if len(rows) == 1 else [start, *(f"   {row}" for row in rows), ")"]


def bash_words(program: Sequence[str], sweeps: Sequence[Sweep]) -> list[str]:
    """Each of the program's words, quoted, with the task's value in place of each {NAME}."""
    names = {sweep.name for sweep in sweeps}
    code_at = _shell_code_at(program)
    return [quote(_in_code(word, names)) if at == code_at else _in_word(word, names) for at, word in enumerate(program)]


def _shell_code_at(program: Sequence[str]) -> int | None:
    """Where the code of a `bash -c` stands."""
    in_shell = False
    for at, word in enumerate(program):
        if in_shell and re.fullmatch("-[a-z]*c[a-z]*", word):
            return at + 1
        in_shell = in_shell or os.path.basename(word) in _SHELLS
    return None


def _in_word(word: str, names: set[str]) -> str:
    pieces, done = [], 0
    for found in re.finditer(PLACEHOLDER, word):
        if found[1] in names:
            before = word[done : found.start()]
            pieces += [before and quote(before), f'"${_variable(found[1])}"']
            done = found.end()
    if word[done:] or not pieces:
        pieces.append(quote(word[done:]))
    return "".join(pieces)


def _in_code(code: str, names: set[str]) -> str:
    """The inner shell reads the variable itself, or it would run a value as code."""
    open_quote = ""

    def replaced(found: re.Match[str]) -> str:
        nonlocal open_quote
        if found[1] in names:
            variable = _variable(found[1])
            return {"": f'"${variable}"', '"': f"${{{variable}}}", "'": f"'\"${variable}\"'"}[open_quote]
        # Between single quotes a backslash escapes nothing.
        mark = found[0][-1] if open_quote == "'" else found[0]
        if mark in ("'", '"') and open_quote in ("", mark):
            open_quote = "" if open_quote else mark
        return found[0]

    return re.sub(rf"""{PLACEHOLDER}|\\[\\'"]|['"]""", replaced, code)
