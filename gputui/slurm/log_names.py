"""Expands the pattern of --output or --error into the path of a batch job's log, as Slurm does."""

import os
import re
from collections.abc import Mapping

from gputui.model import releases
from gputui.model.job_record import JobRecord
from gputui.model.releases import Release

_NO_TASK = "4294967294"  # what %a gives outside an array
_WIDEST = 10
_SYMBOL = re.compile(r"%([0-9]{0,9})(.)")


def default_pattern(in_array: bool) -> str:
    return "slurm-%A_%a.out" if in_array else "slurm-%j.out"


def symbols_of(job: Mapping[str, str], batch_node: str, release: Release) -> dict[str, str]:
    """What each letter stands for in this row of sacct, or "" where that is not settled yet.

    Slurm leaves a letter that it does not know as it is. Of tasks that wait together, the first is meant.
    """
    raw_id = job["JobIDRaw"]
    array, is_task, task = job["JobID"].partition("_")
    symbols = {"j": raw_id, "J": raw_id, "A": array if is_task else raw_id, "a": task or _NO_TASK}
    if first := re.match(r"\[([0-9]+)", task):
        symbols |= {"j": "", "J": "", "a": first[1]}
    symbols |= {"N": batch_node, "n": "0", "t": "0", "s": "batch", "u": job["User"], "x": job["JobName"]}
    if release in releases.LOG_NAME_TAKES_TASK_DIGIT:
        symbols["b"] = symbols["a"][-1]
    if release in releases.LOG_NAME_TAKES_RESTARTS:
        symbols |= {"r": job["Restarts"], "S": job["SLUID"]}
    return symbols


def paths_of(job: JobRecord, pattern: str, release: Release, **symbols: str) -> list[str]:
    """Returns the paths that a pattern may stand for, likeliest first. `symbols` replace the job's own.

    Slurm shows a pattern joined to the job's folder, whose own name may have a % or a backslash.
    """
    forms = (pattern.removeprefix(f"{job.folder}/"), pattern)
    names = (expand(form, dict(job.log_symbols) | symbols, release) for form in forms)
    return [os.path.normpath(os.path.join(job.folder, name)) for name in names if name]


def takes_host_name(pattern: str, release: Release) -> bool:
    """Whether the pattern has a %N that stands for the host's name, which may differ from the node's."""
    return release in releases.LOG_NAME_TAKES_THE_HOST_NAME and re.search(r"%\d*N", pattern) is not None


def expand(pattern: str, symbols: Mapping[str, str], release: Release) -> str | None:
    """Replaces a pattern's symbols with their values. Returns None if one of those is not settled yet."""
    if "\\" in pattern:  # one backslash anywhere turns every symbol off
        return (
            pattern.replace("\\", "")
            if release in releases.LOG_NAME_DROPS_ALL_BACKSLASHES
            else re.sub(r"\\(\\?)", r"\1", pattern)
        )

    if any(symbols.get(letter) == "" for _, letter in _SYMBOL.findall(pattern)):
        return None

    def value(found: re.Match[str]) -> str:
        width, letter = found.groups()
        if letter not in symbols:
            return "%" if found[0] == "%%" else found[0]
        return symbols[letter].zfill(min(_WIDEST, int(width or 0)) if letter in "AabJjnrt" else 0)

    return _SYMBOL.sub(value, pattern)
