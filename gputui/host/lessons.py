"""How each cluster wants a request written, kept in the user's cache."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress

from gputui.host import files
from gputui.model.errors import InputError
from gputui.model.format import printable
from gputui.model.site_answer import Lesson, Part

VERSION = 1
_KEPT_SECONDS = 30 * 86400  # a site may have dropped a rule, which no answer would show


def load(cluster: str) -> list[Lesson]:
    """The lessons that are not too old; none if the cache cannot be read. pydantic would be slower than asking."""
    with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
        stored = json.loads(files.read_bytes(files.cache_file("spelling", cluster), 2**20, "a cache"))
        if stored["version"] == VERSION:
            lessons = [
                Lesson(
                    bool(row["is_shell"]),
                    int(row["gpus"]),
                    int(row["minutes"]),
                    frozenset(Part(str(aspect), str(value)) for aspect, value in row["taken"]),
                    frozenset(Part(str(aspect), str(value)) for aspect, value in row["refused"]),
                    printable(str(row["why"])),
                    bool(row["is_flawed"]),
                    float(row["learnt_at"]),
                )
                for row in stored["lessons"]
            ]
            return [lesson for lesson in lessons if time.time() - lesson.learnt_at < _KEPT_SECONDS]
    return []


def save(cluster: str, lessons: Sequence[Lesson]) -> None:
    path, rows = files.cache_file("spelling", cluster), [lesson._asdict() for lesson in lessons]
    with suppress(InputError):  # it is only a cache
        files.store(path, json.dumps({"version": VERSION, "lessons": rows}, default=sorted).encode())
