"""Slurm's hostlists: `gpu[01-04,07],big1`."""

import itertools
import math
import re
from collections.abc import Iterable
from functools import lru_cache

from gputui.model.errors import InputError
from gputui.model.findings import NodeNames
from gputui.syntax.grammar import matched

MOST_HOSTS = 200_000
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")
_ONE_NAME = re.compile(r"[^\[\],\s]+")
_SPAN = "[0-9]{1,9}(?:-[0-9]{1,9})?"
_PART = rf"{_ONE_NAME.pattern}(?![^\[\],\s])|\[{_SPAN}(?:,{_SPAN})*\]"  # letters, or all that is in brackets
_PATTERN = rf"(?:{_PART})+"


@lru_cache(256)
def expand(text: str) -> tuple[str, ...]:
    if not text or _ONE_NAME.fullmatch(text):
        return (text,) if text else ()
    names: list[str] = []
    matched(rf"{_PATTERN}(?:[,\s]+{_PATTERN})*[,\s]*", text, "a list of nodes such as gpu[01-04],big1")
    for written in re.findall(_PATTERN, text):
        pattern = [_spans(part) if part[0] == "[" else part for part in re.findall(_PART, written)]
        sizes = [sum(_width(span) for span in part) for part in pattern if isinstance(part, tuple)]
        if len(names) + math.prod(sizes) > MOST_HOSTS:
            raise InputError(f"{text[:80]!r} names more than {MOST_HOSTS:,} nodes")
        parts = [[part] if isinstance(part, str) else _numbers(part) for part in pattern]
        names += map("".join, itertools.product(*parts))
    return tuple(names)


def in_file(text: str) -> tuple[str, ...]:
    """The nodes of a host file: lists on any number of lines, with comments, and with counts as in `gpu01*4`."""
    lines = [line.partition("#")[0] for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if line and not line[0].isalnum():
            raise InputError(f"line {number} of the file does not begin with a node's name")
    names = expand(re.sub(r"\*[0-9]+", "", " ".join(lines)).strip())
    if not names:
        raise InputError("the file names no node")
    return names


def _spans(brackets: str) -> tuple[list[str], ...]:
    return tuple(span.split("-") for span in brackets[1:-1].split(","))


def _width(span: list[str]) -> int:
    if int(span[0]) > int(span[-1]):
        raise InputError(f"the range {'-'.join(span)} counts downwards")
    return int(span[-1]) - int(span[0]) + 1


def _numbers(spans: tuple[list[str], ...]) -> list[str]:
    return [str(value).zfill(len(span[0])) for span in spans for value in range(int(span[0]), int(span[-1]) + 1)]


def compress(names: Iterable[str]) -> str:
    numbers: dict[tuple[str, bool], list[str]] = {}
    for name in dict.fromkeys(names):
        found = _NUMBERED.fullmatch(name)
        numbers.setdefault((found[1] if found else name, bool(found)), []).append(found[2] if found else "")
    return ",".join(prefix + _brackets(digits) for (prefix, _), digits in numbers.items())


def _brackets(digits: list[str]) -> str:
    if len(digits) == 1:
        return digits[0]
    spans: list[list[str]] = []
    for value in sorted(digits, key=lambda value: (len(value), value)):
        if spans and value == str(int(spans[-1][-1]) + 1).zfill(len(spans[-1][0])):
            spans[-1][1:] = [value]
        else:
            spans.append([value])
    return "[" + ",".join("-".join(span) for span in spans) + "]"


def where(nodes: NodeNames, widest: int = 28) -> str:
    """Names some nodes in a sentence: by their hostlist, or by their number if that is too wide."""
    listed = compress(nodes.names)
    return listed if nodes.number == 1 or 0 < len(listed) <= widest else f"{nodes.number:,} nodes"


def nodes_have(nodes: NodeNames) -> str:
    return f"{where(nodes)} {'has' if nodes.number == 1 else 'have'}"


def nodes_are(nodes: NodeNames) -> str:
    return f"{where(nodes)} {'is' if nodes.number == 1 else 'are'}"
