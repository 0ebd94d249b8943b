"""Whether this machine has the files, programs and modules that a job needs, and else what has a like name."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, cached_property
from itertools import islice

from gputui.host import process
from gputui.lint.environment import MissingPrerequisite, Prerequisite

_MODULE_SECONDS = 2
_MOST_NEEDS = 200
_MOST_ENTRIES = 5_000  # of one folder
_LISTED_MODULE = re.compile(r"(?m)^([^\s/(][^\s(]*?)/?(?:\(.*\))?(?:[ \t]+<.*>)?[ \t]*$")


class Presence:
    """Looks for what jobs need, and remembers what it finds."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._entries, self._look_up = cache(_entries), cache(self._absent)

    def absent(self, needs: Sequence[Prerequisite], folder: str, other_folder: str) -> tuple[MissingPrerequisite, ...]:
        """Those of the needs that are not here. The job may be submitted from `folder` or from `other_folder`."""
        found = (self._look_up(need, folder, other_folder) for need in needs[:_MOST_NEEDS])
        absent: list[MissingPrerequisite] = []
        for entry in filter(None, found):
            lost_folders = tuple(f"{earlier.need.path}/" for earlier in absent if earlier.need.kind == "folder")
            if not (entry.need.path or "").startswith(lost_folders):
                absent.append(entry)
        return tuple(absent)

    @property
    def knows_modules(self) -> bool:
        return bool(self._modules)

    def _absent(self, need: Prerequisite, folder: str, other_folder: str) -> MissingPrerequisite | None:
        if need.kind == "module":
            return self._module(need)
        if need.path:
            paths = [need.path]
            if not need.name.startswith("/") or need.path.startswith(f"{folder}/"):
                paths.append(os.path.join(other_folder, os.path.relpath(need.path, folder)))
            if not all(map(_is_missing, paths)):
                return None
            near = next(filter(None, (self._respelt(need.name, path) for path in paths)), None)
            return MissingPrerequisite(need, near or _where_submitted(need, folder))
        search_path = self._variables.get("PATH", "")
        if need.kind != "program" or "/" in need.name or shutil.which(need.name, path=search_path):
            return None
        if f"BASH_FUNC_{need.name}%%" in self._variables:
            return None  # a function of the shell
        programs = (name for place in search_path.split(":") for name in self._entries(place))
        # Among thousands of programs, only the same letters in another order are more than chance.
        return MissingPrerequisite(
            need, _near(need.name, (name for name in programs if sorted(name) == sorted(need.name)))
        )

    def _respelt(self, written: str, path: str) -> str | None:
        """The path as written, with its first missing part replaced by a like name that exists."""
        folder, name = os.path.split(os.path.normpath(path))
        rest = ""
        while name and _is_missing(folder):
            rest = f"/{name}{rest}"
            folder, name = os.path.split(folder)
        near = _near(name, self._entries(folder))
        if not near or _is_missing(f"{folder}/{near}{rest}"):
            return None
        before, found, _ = written.rstrip("/").rpartition(name + rest)
        return f"{before if found else folder + '/'}{near}{rest}"

    def _module(self, need: Prerequisite) -> MissingPrerequisite | None:
        modules, name = self._modules, need.name.removesuffix("/default").rstrip("/")
        if not modules or "/." in name or "@" in name:  # a hidden one is not listed
            return None
        if any(module == name or module.startswith((f"{name}/", f"{name}.", f"{name}-")) for module in modules):
            return None
        family = name.partition("/")[0]
        versions = [module for module in modules if module.lower().startswith(f"{family.lower()}/")]
        if versions and "/" in name:
            return MissingPrerequisite(
                need, max(reversed(versions), key=lambda other: sum(map(str.__eq__, name, other)))
            )
        return MissingPrerequisite(need, _near(family, {module.partition("/")[0] for module in modules}))

    @cached_property
    def _modules(self) -> list[str]:
        """All modules that may load, hidden ones included. Empty where they cannot be listed quickly."""
        if lmod := self._variables.get("LMOD_CMD"):
            return _listed(
                [[lmod, "bash", "-t", "--no_redirect", "--show_hidden", verb] for verb in ("avail", "spider")]
            )
        avail = [self._variables.get("MODULES_CMD") or "modulecmd", "bash", "-t", "avail"]
        return _listed([[*avail, "--all"]]) or _listed([avail])  # old releases hide none, and lack the option


def _listed(commands: list[list[str]]) -> list[str]:
    started = [process.BackgroundProcess(command, _MODULE_SECONDS) for command in commands]
    results = [running.result() for running in started]
    if not all(result.ok for result in results) or any(result.err.startswith("ERROR") for result in results):
        return []
    return sorted({name for result in results for name in _LISTED_MODULE.findall(result.err)})


def is_out_of_reach(path: str) -> bool:
    """Whether the path is neither there nor a file that the job could make."""
    return _is_missing(path) and not os.access(os.path.dirname(path), os.W_OK)


def _where_submitted(need: Prerequisite, folder: str) -> str | None:
    """The file's path in the folder of submission, for a job that has gone to another folder and left it behind."""
    path = os.path.join(folder, need.name)
    return path if need.kind != "folder" and os.path.isfile(path) else None


def _is_missing(path: str) -> bool:
    """Whether the path does not exist. One that the user may not look at is not missing."""
    with suppress(OSError, ValueError):
        try:
            os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return True
    return False


def _entries(folder: str) -> list[str]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, _MOST_ENTRIES)]
    return []


def _near(name: str, others: Iterable[str]) -> str | None:
    """The name among the others that this one is a slip for. `run2.py` is none for `run1.py`, nor `a.py` for `b.py`."""
    stem, suffix = os.path.splitext(name.lower())
    digits = re.findall(r"\d+", stem)
    parts = {other: os.path.splitext(other.lower()) for other in others if other != name}
    stems = {
        own: other for other, (own, ending) in parts.items() if ending == suffix and re.findall(r"\d+", own) == digits
    }
    as_long = [own for own in stems if abs(len(own) - len(stem)) < 2]
    close = get_close_matches(stem, as_long, 1, 0.75 if len(stem) < 6 else 0.8)
    close += [own for own in as_long if len(own) > 2 and sorted(own) == sorted(stem)]
    return stems[close[0]] if close else None
