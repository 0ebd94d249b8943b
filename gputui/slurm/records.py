"""Reads scontrol's `Key=value` records, in the multi-line and the one-line form, and the values in them."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import TypeVar

from gputui.model.cluster import Access
from gputui.model.findings import Problem

T = TypeVar("T")
Fields = dict[str, str]

_FIELD = re.compile(r"(?:^|\s)([A-Za-z][\w/:]*)=(\S*)")
_QUERIES = {
    "NodeName": "nodes",
    "PartitionName": "partitions",
    "ReservationName": "reservations",
    "ClusterName": "assoc_mgr",
    "QOS": "assoc_mgr",
}
_EMPTY = frozenset(("(null)", "N/A", "n/a", "None", "NONE", "Unknown", ""))


def split_records(text: str, key: str) -> list[str]:
    """Splits a listing at each line that begins with the key. What stands above the first, such as a prompt, goes."""
    first = re.search(rf"(?m)^([ \t]*){key}=", text)
    if not first:
        return []
    indent = r"[ \t]?" if not first[1] else r"[ \t]*"
    return [f"{key}={rest}" for rest in re.split(rf"(?m)^{indent}{key}=", text)[1:]]


def fields_of(record: str) -> Fields:
    """A record's values by key. Empty ones are left out, and the first of two equal keys wins."""
    return {key: value for key, value in reversed(_FIELD.findall(record)) if value not in _EMPTY}


def read_each(text: str, key: str, read: Callable[[str], T], problems: list[Problem]) -> Iterator[T]:
    """Reads each record of a listing. One that cannot be read is left out, and added to `problems`."""
    for record in split_records(text, key):
        try:
            yield read(record)
        except (KeyError, ValueError) as error:
            cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else str(error)
            problems.append(Problem(_QUERIES[key], f"{record.split()[0][:80]} was skipped: {cause}"))


def whole(fields: Fields, key: str, default: int | None = None) -> int:
    """Reads a field as a whole number."""
    if key not in fields and default is not None:
        return default
    if not fields[key].isdecimal():
        raise ValueError(f"{key}={fields[key][:40]} is not a number")
    return int(fields[key])


@lru_cache(1024)
def words(text: str) -> tuple[str, ...]:
    """Splits a list with commas."""
    bare = (word.strip().strip("\"'") for word in text.split(","))
    return tuple(word for word in bare if word not in _EMPTY)


def access(allow: str | None, deny: str | None = None) -> Access:
    allowed = None if allow in (None, "ALL") else frozenset(words(allow or ""))
    return Access(allowed, frozenset(words(deny or "")))


@lru_cache(4096)
def timestamp(text: str, zone: tzinfo | None) -> float | None:
    """Reads a moment, which Slurm prints in local time. A `zone` of None is this machine's."""
    try:
        if text.isdecimal():
            return float(text)
        local = datetime.fromisoformat(text)
        return datetime.combine(local, local.time(), zone).timestamp()  # twice as fast as `replace`
    except ValueError:
        return None
