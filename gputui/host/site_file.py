"""Reads the site's rules from site.toml. A mistake is named and skipped, and the other rules hold."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from gputui.host import files
from gputui.model.errors import InputError
from gputui.model.format import nearest
from gputui.model.site import NodeRule, Site
from gputui.syntax.text import decode, plain_lines

SYSTEM_FILE = "/etc/gputui/site.toml"
_MOST_MISTAKES = 20  # a file with more is meant for something else

_KeyPath = tuple[str | int, ...]


def load_site() -> tuple[Site, list[str]]:
    """Reads the staff's file and the user's own, and gives the rules and the mistakes. The staff's keys win."""
    named = os.environ.get("GPUTUI_SITE")
    own = os.path.join(files.xdg_folder("XDG_CONFIG_HOME", ".config"), "site.toml")
    values: dict[str, Any] = {}
    problems: list[str] = []
    for path in (own, named or SYSTEM_FILE):
        if path != named and not os.path.exists(path):
            continue
        from gputui.host import checked  # most sites have no file

        try:
            rules, mistakes = checked.once("sites", files.read_bytes(path, 2**20, "a site file"), _read)
        except ValueError as error:
            problems.append(f"{path}: {error}. Going on without its rules")
            continue
        values |= rules
        problems += (f"{path}: {mistake}" for mistake in mistakes)
    return Site(**values), problems


def misnamed_partitions(site: Site, known: Collection[str]) -> Iterator[str]:
    """Finds partitions in the site file that the cluster lacks.

    A list may name those of a site's other clusters, so there only a near miss is told.
    """
    for key, names in (
        ("default_partition", [site.default_partition]),
        ("hidden_partitions", site.hidden_partitions),
        ("interactive_partitions", site.interactive_partitions),
    ):
        for name in (name for name in names if name and name not in known):
            if meant := nearest(name, known):
                yield f"the site file's {key}: there is no partition {name!r}; did you mean {meant}?"
            elif key == "default_partition":
                yield f"the site file's {key}: there is no partition {name!r}. It is skipped"


def _read(data: bytes) -> tuple[dict[str, Any], list[str]]:
    table, bad_lines = _parsed(plain_lines(decode(data, "it")))
    rules, bad_keys = _checked(table)
    return rules, [*bad_lines, *bad_keys]


def _parsed(text: str) -> tuple[dict[str, Any], list[str]]:
    """Parses TOML, skipping each broken `key = value` line. Any other mistake may change what follows, and raises."""
    import tomllib  # slow to load

    lines, skipped = [*text.split("\n"), ""], list[str]()
    first_error = None
    while len(skipped) <= _MOST_MISTAKES:
        try:
            return tomllib.loads("\n".join(lines)), skipped
        except RecursionError:
            raise InputError("its lists are nested too deeply") from None
        except tomllib.TOMLDecodeError as error:
            first_error = first_error or error
            where = re.search(r"\(at line (\d+), column \d+\)$", str(error))
            at = int(where[1]) - 1 if where else -1
            key = re.match(r"\s*([\w.-]+)\s*[=:]", lines[at])
            if not key:
                break
            lines[at] = ""
            skipped.append(f"{key[1]}: {error}. The line is skipped")
    raise InputError(str(first_error))


def _checked(table: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Gives the fields of `Site` that the file sets, and a sentence for each key that is skipped."""
    from gputui.host.formats import FormatMistake, SiteFile

    version = table.get("version")
    if isinstance(version, int) and version > 1:  # the keys of a later format may mean something else
        SiteFile.read({"version": version})
    told = [] if version == 1 else ["version: write version = 1 at the top. It is read as that"]
    table = table | {"version": 1}
    mistakes = list(islice(SiteFile.mistakes_in(table), _MOST_MISTAKES + 1))
    if len(mistakes) > _MOST_MISTAKES:
        raise InputError(f"it has over {_MOST_MISTAKES} mistakes, the first being {mistakes[0]}")
    for place, cause in mistakes:
        if len(place) == 3 and place[2] in SiteFile.model_fields and place[2] not in ("scratch", "nodes"):
            cause = "this key belongs above the first [[nodes]]"
        what = "That table" if place[2:] == ("names",) else "It"
        told.append(f"{FormatMistake(place, cause)}{'' if cause.endswith('?') else '.'} {what} is skipped")
    stored = SiteFile.read(_without(table, (_smallest_part(mistake.place) for mistake in mistakes)))
    rules = tuple(
        NodeRule(rule.names, rule.per_gpu.cpus, rule.per_gpu.memory, rule.per_gpu.scratch, rule.card, rule.vram)
        for rule in stored.nodes
    )
    values = dict(stored, nodes=rules)
    return {key: values[key] for key in stored.model_fields_set - {"version"}}, told


def _smallest_part(place: _KeyPath) -> _KeyPath:
    """The part of the file to drop for a mistake: half a range is no range, and a rule for no nodes is no rule."""
    match place:
        case ("cpus_per_gpu", _) | ("nodes", _, "names"):
            return place[:-1]
    return place


def _without(value: Any, places: Iterable[_KeyPath]) -> Any:
    """A copy of nested tables and lists, without what lies at these places."""
    within: dict[str | int, list[_KeyPath]] = {}
    for key, *rest in places:
        within.setdefault(key, []).append(tuple(rest))
    if not within:
        return value
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {key: _without(part, within.get(key, ())) for key, part in parts if () not in within.get(key, ())}
    return kept if isinstance(value, dict) else list(kept.values())
