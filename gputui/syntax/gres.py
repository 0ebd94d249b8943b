"""GRES and TRES: what a node lists, what a job asks for, and what accounting counts."""

import re
from functools import lru_cache
from typing import NamedTuple

from gputui.model.errors import InputError
from gputui.syntax.grammar import matched

_COUNT = re.compile(r"(?P<number>[0-9]{1,18}(\.[0-9]+)?)((?P<unit>[kmgtp])(i?b)?)?", re.IGNORECASE)
_FACTORS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_FIELD = r"(?:\(null\)|[^:,()\s]+)"
_ITEM = rf"({_FIELD}(?::{_FIELD})*)((?:\([^()]*\))*)"  # name:type:count, and details in parentheses
_PAIR = r"\s*([^=,\s][^=,]*)=\s*([^,\s][^,]*|)"


class GresItem(NamedTuple):
    """One entry of a list of GRES, such as `gpu:a100:4`."""

    name: str
    type: str | None
    count: int  # type: ignore[assignment]
    detail: str = ""  # what stands in parentheses
    consumable: bool = True

    def __str__(self) -> str:
        return ":".join(filter(None, (self.name, self.type, str(self.count))))


def _listed(item: str, text: str, what: str) -> list[tuple[str, str]]:
    matched(rf"{item}(?:,{item})*,?\s*", text, what)
    return re.findall(item, text)


def _entries(text: str, what: str) -> list[tuple[list[str], list[str]]]:
    """Splits a list of GRES into each entry's fields and its details."""
    return [
        (fields.split(":"), re.findall(r"\((.*?)\)", details, re.DOTALL))
        for fields, details in _listed(_ITEM, text, what)
    ]


def _scaled(text: str) -> float | None:
    found = _COUNT.fullmatch(text)
    return float(found["number"]) * _FACTORS[(found["unit"] or "").lower()] if found else None


@lru_cache(4096)
def listed_gres(text: str) -> tuple[GresItem, ...]:
    """Reads a node's Gres or GresUsed."""
    if not text:
        return ()
    items = []
    for fields, details in _entries(text, "a list of GRES"):
        number = _scaled(fields[-1]) if len(fields) > 1 else None
        if number is None and len(fields) > 2 and "no_consume" not in fields:
            raise InputError(f"{text[:80]!r} has no count")
        name, *middle = fields if number is None else fields[:-1]
        type = next((field for field in middle if field not in ("no_consume", "(null)")), None)
        count = 1 if number is None else int(number)
        items.append(GresItem(name, type, count, "".join(details), "no_consume" not in middle))
    return tuple(items)


@lru_cache(1024)
def asked_gres(text: str, prefix: str = "") -> tuple[GresItem, ...]:
    """Reads the value of --gres or, with the prefix "gpu:", of the --gpus options."""
    if text.lower() == "none" and not prefix:
        return ()
    example = "[type:]count" if prefix else "gpu[:type]:count"
    items = []
    for fields, details in _entries(text, f"of the form {example}"):
        name, *rest = (prefix + ":".join(fields)).removeprefix("gres:").removeprefix("gres/").split(":")
        # Slurm reads a last field that starts with a digit as the count, so `gpu:1g.10gb` fails.
        counted = bool(rest) and (len(rest) == 2 or rest[-1][0].isdigit())
        number = _scaled(rest[-1]) if counted else 1
        if details or len(rest) > 2 or number is None or (counted and "." in rest[-1]):
            raise InputError(f"{text[:80]!r} is not of the form {example}")
        types = rest[:-1] if counted else rest
        items.append(GresItem(name, types[0] if types else None, int(number)))
    return tuple(items)


def names_gpus(gres: str) -> bool:
    """Whether a value of --gres asks for GPUs, and not only for the likes of `gpumem`."""
    return bool(re.search(r"(^|,)(gres[:/])?gpu($|[:,])", gres))


@lru_cache(4096)
def pairs(text: str) -> tuple[tuple[str, str], ...]:
    return tuple(_listed(_PAIR, text, "a list of name=amount")) if text else ()


@lru_cache(4096)
def tres(text: str) -> tuple[tuple[str, int], ...]:
    """Reads a list of TRES, such as `cpu=4,mem=16G`. Memory comes out in MiB."""
    amounts = []
    for name, value in pairs(text):
        number = _scaled(value)
        if number is None:
            raise InputError(f"{name}={value} is not an amount")
        amounts.append((name, round(number / 1024**2 if name == "mem" and not value.isdigit() else number)))
    return tuple(amounts)
