"""Reads a sweep's values back from the script that gputui wrote for it."""

import re
import shlex
from collections.abc import Sequence

from gputui.model.errors import InputError
from gputui.model.script_options import Sweep
from gputui.scripts.sweep import MOST_VALUES, pick_values

_PICKED = re.compile(r'(?m)^echo "Task \$SLURM_ARRAY_TASK_ID: (.+)"$')
# A word as scripts/quoting.py writes it.
_WORD = re.compile(r"""\$'[^']*'|(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"()])+""")
_SPACE = re.compile(r"\s*")


def sweeps_in(script: str) -> tuple[Sweep, ...]:
    """The sweeps of a generated script. None, unless its lines for them are exactly those that gputui would write."""
    picked = _PICKED.search(script)
    names = re.findall(r"(\S+)=\$gputui_sweep_(\w+)", picked[1]) if picked else []
    try:
        sweeps = tuple(Sweep(name, _listed(script, identifier)) for name, identifier in names)
        if not sweeps or not all(sweep.values for sweep in sweeps):
            return ()
        before, own, after = script.partition("\n".join(pick_values(sweeps)[1:]) + "\n")
    except (InputError, ValueError):
        return ()
    is_overridden = re.search(r"\b(gputui_sweep_\w+|SLURM_ARRAY_TASK_ID)=", before + after)
    return sweeps if own and not is_overridden else ()


def _listed(script: str, identifier: str) -> tuple[str, ...]:
    _, _, rest = script.partition(f"\ngputui_all_{identifier}=(")
    if ends := re.match(r"\{([0-9]{1,15})\.\.([0-9]{1,15})\}\)", rest):
        return tuple(map(str, range(int(ends[1]), int(ends[2]) + 1)[:MOST_VALUES]))
    values, at = [], 0
    while (space := _SPACE.match(rest, at)) and (word := _WORD.match(rest, space.end())):
        values.append(_unquoted(word[0]))
        at = word.end()
    return tuple(values)


def _unquoted(word: str) -> str:
    if word.startswith("$'"):
        data = re.sub(rb"\\x([0-9a-f]{2})", lambda found: bytes.fromhex(found[1].decode()), word[2:-1].encode())
        return data.decode(errors="surrogateescape")
    if word.startswith('"'):
        return re.sub(r"\\(.)", r"\1", word[1:-1])
    return "".join(shlex.split(word)) if word.startswith("'") else word


def values_of(sweeps: Sequence[Sweep], task: int) -> dict[str, str] | None:
    """The values that a task picks. The last name changes fastest. None for a task that is not the sweep's."""
    values = {}
    for sweep in reversed(sweeps):
        task, at = divmod(task, len(sweep.values))
        values[sweep.name] = sweep.values[at]
    return dict(reversed(values.items())) if sweeps and not task else None
