"""Remembers what pydantic made of a file's bytes, so that a start need not load it to check the same bytes again."""

import io
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from gputui.host import files
from gputui.model.errors import InputError

T = TypeVar("T")
_MOST_KEPT = 8  # of each kind, for the clusters that share a home
_LARGEST = 2**24


def once(kind: str, data: bytes, check: Callable[[bytes], T]) -> T:
    """Gives `check(data)`, which must follow from the data alone, and consist of the model's types."""
    path = os.path.join(files.cache_folder(), f"checked-{kind}")
    known = _load(path)
    if data not in known:
        known = dict([*known.items(), (data, check(data))][-_MOST_KEPT:])
        with suppress(InputError):  # it is only a cache
            files.store(path, zlib.compress(_installation() + pickle.dumps(known)), durable=False)
    value: T = known[data]
    return value


def _load(path: str) -> dict[bytes, Any]:
    with suppress(Exception):  # whatever is wrong with it, the data is checked again
        stored = io.BytesIO(zlib.decompress(files.read_bytes(path, _LARGEST, "a cache")))
        if stored.readline() == _installation():
            return dict(_OnlyTheModel(stored).load())
    return {}


class _OnlyTheModel(pickle.Unpickler):
    """Makes plain values and the model's types, and so runs no other code."""

    def find_class(self, module: str, name: str) -> type:
        found = super().find_class(module, name) if module.startswith("gputui.model.") and name.isalnum() else None
        if not (isinstance(found, type) and found.__module__ == module):
            raise pickle.UnpicklingError(name)
        return found


@cache
def _installation() -> bytes:
    """A line that changes with the code that checks, and with the types that it makes. It is the cache's version."""
    package = os.path.dirname(os.path.dirname(__file__))
    sources = [entry for folder in ("host", "model") for entry in os.scandir(os.path.join(package, folder))]
    return b"%a\n" % [package, max(entry.stat().st_ctime_ns for entry in sources if entry.is_file())]
