"""Numbers and names, put the way that people read them."""

import re
from collections.abc import Iterable
from datetime import datetime, tzinfo
from difflib import get_close_matches
from functools import lru_cache

from gputui.model.base import UNLIMITED

_NOUNS = {"gpu": "GPU", "mps": "MPS share", "cpu": "CPU", "billing": "billing unit"}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Replaces the characters that could drive a terminal, in text from a user or the cluster."""
    return _UNPRINTABLE.sub("?", text)


def count(number: float, noun: str) -> str:
    shown = f"{number:,.0f}" if number == int(number) else f"{number:,.1f}"
    return f"{shown} {noun}" + ("" if number == 1 else "s")


def listed(names: Iterable[str], last: str = "and", most: int = 6) -> str:
    """Words a list, as in "a, b and c". Beyond `most` names, it says how many more there are."""
    items = list(dict.fromkeys(names))
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f" {last} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def size(mib: float) -> str:
    """Words a size. It rounds down, so that what is shown as available can be asked for."""
    if mib < 1024:
        return f"{int(mib)}M"
    gib = mib / 1024
    return f"{int(gib)}G" if gib >= 10 else f"{int(gib * 10) / 10:g}G"


def sizes_apart(first: int, second: int) -> tuple[str, str]:
    """Words two sizes that are compared, in MiB where rounding would make them read alike."""
    if first != second and size(first) == size(second):
        return f"{first:,}M", f"{second:,}M"
    return size(first), size(second)


def duration(minutes: float) -> str:
    if minutes >= UNLIMITED:
        return "unlimited"
    days, rest = divmod(round(minutes), 1440)
    hours, rest = divmod(rest, 60)
    parts = (days and count(days, "day"), hours and f"{hours} h", rest and f"{rest} min")
    return " ".join(part for part in parts if part) or "0 min"


def span(seconds: float) -> str:
    return f"{round(seconds)} s" if seconds < 120 else duration(seconds / 60)


def moment(when: float, now: float, zone: tzinfo | None) -> str:
    """Words a moment ahead, as in "18:06, in 8 h"."""
    then, today = (datetime.fromtimestamp(value, zone) for value in (when, now))
    minutes = max(1, (when - now) / 60)
    step = 1 if minutes < 120 else 60
    clock = f"{then:%H:%M}" if then.date() == today.date() else f"{then:%b} {then.day} {then:%H:%M}"
    return f"{clock}, in {duration(round(minutes / step) * step)}"


def amount(resource: str, number: float) -> str:
    """Words an amount of a TRES, as in "2 a100 GPUs"."""
    if resource == "mem":
        return f"{size(number)} of RAM"
    return count(number, resource_noun(resource))


def resource_noun(resource: str) -> str:
    if resource.startswith("gres/"):
        name, _, type = resource.removeprefix("gres/").partition(":")
        return f"{type} {_NOUNS.get(name, name)}".strip()
    return _NOUNS.get(resource, resource)


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` most likely meant."""
    return _nearest(word, frozenset(known))


@lru_cache(1024)
def _nearest(word: str, known: frozenset[str]) -> str | None:
    folded = {_fold(name): name for name in sorted(known, reverse=True)}
    key = _fold(word)
    if key in folded:
        return folded[key]
    # Never across numbers, and by the letters alone: neither a10 nor p100 is a misspelling of a100.
    digits = re.findall(r"\d+", key)
    alike = {re.sub(r"\d", "", name): name for name in folded if re.findall(r"\d+", name) == digits}
    close = get_close_matches(re.sub(r"\d", "", key), alike, 1, 0.75)
    return folded[alike[close[0]]] if close else None


def _fold(word: str) -> str:
    return re.sub(r"[-_. ]", "", word.lower())


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def ended(words: str) -> str:
    """The words with a full stop, unless they end a sentence already."""
    return words if words.endswith(("?", '."', '!"', '?"')) else f"{words}."
