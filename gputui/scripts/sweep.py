"""A sweep: an array with a task for each combination of some values. The values stay text."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence

from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding, Said
from gputui.model.request import Request
from gputui.model.script_options import Sweep
from gputui.syntax.quantities import array_extent

MOST_VALUES = 100_000  # of one name
MOST_TASKS = 4_000_001  # the most that any site's MaxArraySize can be
NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
PLACEHOLDER = rf"(?<!\$)\{{({NAME})\}}"  # ${NAME} is the shell's
_RANGE = re.compile(r"(-?[0-9]{1,15})\.\.(-?[0-9]{1,15})(?:\.\.([1-9][0-9]{0,14}))?")
_NUMBER = r"-?\.?[0-9][0-9.e-]{0,30}"


def read_sweeps(words: Sequence[str]) -> tuple[Sweep, ...]:
    """From words such as lr=0.1,0.2 and seed=1..5."""
    sweeps = tuple(map(_read_sweep, words))
    _check(sweeps)
    return sweeps


def sweeps_of(text: str) -> tuple[Sweep, ...]:  # INTERIM: use scripts.option_values.with_text
    return read_sweeps(sweep_words(text))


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
    return shlex.join(f"{sweep.name}={as_range(sweep) or ','.join(sweep.values)}" for sweep in sweeps)


def task_count(sweeps: Sequence[Sweep]) -> int:
    return math.prod(len(sweep.values) for sweep in sweeps)


def identifier(name: str) -> str:
    return re.sub("[.-]", "_", name)


def as_range(sweep: Sweep) -> str | None:
    """Such as 1..5, where the values are just that. bash reads it as we do."""
    ends = re.fullmatch(r"(0|[1-9][0-9]{0,14})\.\.([1-9][0-9]{0,14})", f"{sweep.values[0]}..{sweep.values[-1]}")
    if not ends or len(sweep.values) < 4:
        return None
    counts_up = all(value == str(number) for number, value in enumerate(sweep.values, int(ends[1])))
    return ends[0] if counts_up else None


def array_for(sweeps: Sequence[Sweep], request: Request) -> str:
    """The user's own --array may pick some of the tasks, or limit how many run at once."""
    _check(sweeps)
    last, given = task_count(sweeps) - 1, request.get("array")
    if given and array_extent(given).highest_index > last:
        raise InputError(f"the sweep's tasks are 0-{last}, and --array={given} goes past them; leave --array out")
    return given or f"0-{last}"


def sweep_findings(sweeps: Sequence[Sweep], request: Request) -> Iterator[Finding]:
    if not sweeps or not request.program:
        return
    used = {name for word in request.program for name in re.findall(PLACEHOLDER, word)}
    for sweep in sweeps:
        if sweep.name not in used:
            yield Finding(Code.SWEEP_MISMATCH, Said("sweep-unused", name=sweep.name))
        if len(sweep.values) == 1 and (ends := re.fullmatch("([0-9]+)[-:]([0-9]+)", sweep.values[0])):
            yield Finding(Code.SWEEP_MISMATCH, Said("sweep-no-range", value=ends[0], first=ends[1], last=ends[2]))
    if "-c" not in request.program:  # code has braces of its own
        for name in sorted(used - {sweep.name for sweep in sweeps}):
            yield Finding(Code.SWEEP_MISMATCH, Said("sweep-missing", name=name))
    tasks = array_extent(array_for(sweeps, request)).tasks
    if tasks < task_count(sweeps):
        fact = Said("sweep-in-part", tasks=tasks, combinations=task_count(sweeps))
        yield Finding(Code.SWEEP_MISMATCH, fact, options=("array",))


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
    """A comma inside brackets belongs to its value, as in [64,64],[128,128]."""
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
        if not re.fullmatch(NAME, sweep.name):
            raise InputError(f"{sweep.name[:80]!r} cannot name a sweep: start with a letter, then use digits and _ . -")
        if identifier(sweep.name) in seen:
            raise InputError(f"there are two sweeps of {sweep.name}; give all its values in one")
        if not sweep.values or "" in sweep.values:
            raise InputError(f"the sweep of {sweep.name} has an empty value; write it as {sweep.name}=A,B")
        if len(sweep.values) > MOST_VALUES:
            raise InputError(f"the sweep of {sweep.name} has over {MOST_VALUES:,} values, the most for one name")
        seen.add(identifier(sweep.name))
    if task_count(sweeps) > MOST_TASKS:
        raise InputError(f"the sweep has {task_count(sweeps):,} combinations, more than any array can hold")
