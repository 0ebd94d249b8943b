"""A sweep: an array with a task for each combination of some values. The values stay text."""

import math
import os
import re
import shlex
from collections.abc import Iterator, Sequence

from gputui.model import format
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.model.script_options import Sweep
from gputui.scripts.quoting import quote
from gputui.syntax.quantities import array_extent

MOST_VALUES = 100_000  # of one name
MOST_TASKS = 4_000_001  # the most that any site's MaxArraySize can be
_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_PLACEHOLDER = rf"(?<!\$)\{{({_NAME})\}}"  # ${NAME} is the shell's
_RANGE = re.compile(r"(-?[0-9]{1,15})\.\.(-?[0-9]{1,15})(?:\.\.([1-9][0-9]{0,14}))?")
_NUMBER = r"-?\.?[0-9][0-9.e-]{0,30}"
_WIDTH = 100
_SHELLS = ("bash", "sh", "zsh", "dash", "ksh")


def read_sweeps(words: Sequence[str]) -> tuple[Sweep, ...]:
    """Reads words such as lr=0.1,0.2 and seed=1..5."""
    sweeps = tuple(map(_read_sweep, words))
    _check(sweeps)
    return sweeps


def sweep_words(text: str) -> list[str]:
    """Splits a field into one word for each sweep. A blank may also follow a comma."""
    try:
        parts = shlex.split(text)
    except ValueError:
        raise InputError("a quote is not closed") from None
    words: list[str] = []
    for part in parts:
        if words and words[-1].endswith(","):
            words[-1] += part
        else:
            words.append(part)
    return words


def sweeps_text(sweeps: Sequence[Sweep]) -> str:
    return shlex.join(f"{sweep.name}={_as_range(sweep) or ','.join(sweep.values)}" for sweep in sweeps)


def task_count(sweeps: Sequence[Sweep]) -> int:
    return math.prod(len(sweep.values) for sweep in sweeps)


def _identifier(name: str) -> str:
    return re.sub("[.-]", "_", name)


def _as_range(sweep: Sweep) -> str | None:
    """The values as a range such as 1..5, where they are just that. bash reads it as we do."""
    ends = re.fullmatch(r"(0|[1-9][0-9]{0,14})\.\.([1-9][0-9]{0,14})", f"{sweep.values[0]}..{sweep.values[-1]}")
    if not ends or len(sweep.values) < 4:
        return None
    counts_up = all(value == str(number) for number, value in enumerate(sweep.values, int(ends[1])))
    return ends[0] if counts_up else None


def array_for(sweeps: Sequence[Sweep], request: Request) -> str:
    """The value of --array. The user's own may pick some of the tasks, or limit how many run at once."""
    _check(sweeps)
    last, given = task_count(sweeps) - 1, request.get("array")
    if given and array_extent(given).highest_index > last:
        raise InputError(f"the sweep's tasks are 0-{last}, and --array={given} goes past them; leave --array out")
    return given or f"0-{last}"


def sweep_findings(sweeps: Sequence[Sweep], request: Request) -> Iterator[Finding]:
    """Where the sweeps, the program's {NAME}s and --array do not agree."""
    if not sweeps or not request.program:
        return
    used = {name for word in request.program for name in re.findall(_PLACEHOLDER, word)}
    for name, values in sweeps:
        if name not in used:
            yield Finding(
                Code.SWEEP_MISMATCH,
                f"every task runs the same: add {{{name}}} to the program, as in --{name} {{{name}}}",
            )
        if len(values) == 1 and (ends := re.fullmatch("([0-9]+)[-:]([0-9]+)", values[0])):
            yield Finding(Code.SWEEP_MISMATCH, f"{ends[0]} is one value; a range is written {ends[1]}..{ends[2]}")
    if "-c" not in request.program:  # code has braces of its own
        for name in sorted(used - {sweep.name for sweep in sweeps}):
            yield Finding(
                Code.SWEEP_MISMATCH, f"no sweep is called {name}, so the program gets {{{name}}} as it stands"
            )
    tasks = array_extent(array_for(sweeps, request)).tasks
    if tasks < task_count(sweeps):
        message = f"--array runs only {tasks:,} of the {task_count(sweeps):,} combinations"
        yield Finding(Code.SWEEP_MISMATCH, message, options=("array",))


def _read_sweep(word: str) -> Sweep:
    name, equals, listed = word.partition("=")
    if not equals:
        raise InputError(f"{word[:80]!r} is not a sweep, such as lr=0.1,0.01 or seed=1..5")
    values: list[str] = []
    for item in _items_in(listed):
        values += _values_in(item.strip())
        if len(values) > MOST_VALUES:
            break
    return Sweep(name.strip(), tuple(values))


def _items_in(listed: str) -> Iterator[str]:
    """Splits a list at its commas. A comma inside brackets belongs to its value, as in [64,64],[128,128]."""
    parts: list[str] = []
    depth = 0
    for part in listed.split(","):
        parts.append(part)
        depth += sum(map(part.count, "([{")) - sum(map(part.count, ")]}"))
        if depth <= 0:
            yield ",".join(parts)
            parts, depth = [], 0
    yield from parts  # their bracket never closes


def _values_in(item: str) -> list[str]:
    found = _RANGE.fullmatch(item)
    if not found:
        if re.fullmatch(rf"{_NUMBER}\.\.{_NUMBER}", item):
            raise InputError(f"{item} is not a range of whole numbers, such as 1..5 or 0..100..10; list the values")
        return [item]
    first, last, step = int(found[1]), int(found[2]), int(found[3] or 1)
    numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
    is_padded = any(re.match("-?0[0-9]", end) for end in (found[1], found[2]))
    width = max(len(found[1]), len(found[2])) if is_padded else 0
    return [str(number).zfill(width) for number in numbers[: MOST_VALUES + 1]]


def _check(sweeps: Sequence[Sweep]) -> None:
    seen: set[str] = set()
    for sweep in sweeps:
        if not re.fullmatch(_NAME, sweep.name):
            raise InputError(f"{sweep.name[:80]!r} cannot name a sweep: start with a letter, then use digits and _ . -")
        if _identifier(sweep.name) in seen:
            raise InputError(f"there are two sweeps of {sweep.name}; give all its values in one")
        if not sweep.values or "" in sweep.values:
            raise InputError(f"the sweep of {sweep.name} has an empty value; write it as {sweep.name}=A,B")
        if len(sweep.values) > MOST_VALUES:
            raise InputError(f"the sweep of {sweep.name} has over {MOST_VALUES:,} values, the most for one name")
        seen.add(_identifier(sweep.name))
    if task_count(sweeps) > MOST_TASKS:
        raise InputError(f"the sweep has {task_count(sweeps):,} combinations, more than any array can hold")


def pick_values(sweeps: Sequence[Sweep]) -> list[str]:
    """The lines by which a task picks its values."""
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
        lines.append(f'export {_variable(sweep.name)}="${{gputui_all_{_identifier(sweep.name)}[{index}]?}}"')
    picked = " ".join(f"{sweep.name}=${_variable(sweep.name)}" for sweep in sweeps)
    return [*lines, f'echo "Task $SLURM_ARRAY_TASK_ID: {picked}"']


def _listing(sweep: Sweep) -> list[str]:
    start = f"gputui_all_{_identifier(sweep.name)}=("
    if span := _as_range(sweep):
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
    for found in re.finditer(_PLACEHOLDER, word):
        if found[1] in names:
            before = word[done : found.start()]
            pieces += [before and quote(before), f'"${_variable(found[1])}"']
            done = found.end()
    if word[done:] or not pieces:
        pieces.append(quote(word[done:]))
    return "".join(pieces)


def _in_code(code: str, names: set[str]) -> str:
    """Puts variables in place of each {NAME} in a shell's code. A value in their place would be run as code."""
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

    return re.sub(rf"""{_PLACEHOLDER}|\\[\\'"]|['"]""", replaced, code)


def _variable(name: str) -> str:
    """The variable that holds a task's value. It has a prefix, since a sweep may be called PATH or status."""
    return f"gputui_sweep_{_identifier(name)}"
