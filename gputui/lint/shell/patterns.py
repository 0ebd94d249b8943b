"""Glob patterns on strings, and braces."""

import re
from fnmatch import fnmatchcase

from gputui.lint.shell.quoting import closing
from gputui.lint.shell.state import MOST_WORDS

_LONGEST_SUBJECT = 400
_WILD = re.compile(r"[*?\[]")
_UNSUPPORTED = re.compile(r"\[:|[@!*+?]\(")
_BRACES = re.compile(r"""\\.|"[^"]*"|'[^']*'|\$[({]|`|\{([^{}\s"']*)\}""")
_RANGE = re.compile(r"(-?[0-9]{1,9})\.\.(-?[0-9]{1,9})(?:\.\.-?([0-9]{1,9}))?")


def escaped(text: str) -> str:
    return _WILD.sub(r"[\g<0>]", text)


def matches(text: str, pattern: str) -> bool | None:
    if not _WILD.search(pattern) and "(" not in pattern:
        return text == pattern
    if _UNSUPPORTED.search(pattern) or max(len(text), len(pattern)) > _LONGEST_SUBJECT:
        return None
    return fnmatchcase(text, pattern.replace("[^", "[!"))


def trimmed(text: str, operator: str, pattern: str) -> str | None:
    """`#`, `##`, `%` and `%%`."""
    if matches(text, pattern) is None:
        return None
    cuts = range(len(text) + 1)
    for cut in cuts if operator in ("#", "%%") else reversed(cuts):
        gone, kept = (text[:cut], text[cut:]) if operator[0] == "#" else (text[cut:], text[:cut])
        if matches(gone, pattern):
            return kept
    return text


def replaced(text: str, operator: str, pattern: str, new: str) -> str | None:
    """`/` and `//`, for plain text and for one character of a set."""
    if pattern.startswith(("#", "%")) or "&" in new or len(text) * len(new) > 100_000:
        return None
    if not _WILD.search(pattern) and "(" not in pattern:
        return text.replace(pattern, new, 1 if operator == "/" else -1) if pattern else text
    if operator == "//" and re.fullmatch(r"\[[^\[\]]{1,40}\]", pattern):
        return "".join(new if matches(letter, pattern) else letter for letter in text)
    return None


def unbraced(word: str) -> list[str] | None:
    """`{1..3}` and `{a,b}`. None where they make too many words, or are of a rarer form."""
    words, done, at, nested = [""], 0, 0, False
    while found := _BRACES.search(word, at):
        nested = nested or "{" in word[at : found.start()]
        at = found.end()
        if found[0] in ("$(", "${", "`"):
            at = closing(word, found[0], at) or len(word)
        inside = found[1] or ""
        choices = inside.split(",")
        if bounds := _RANGE.fullmatch(inside):
            first, last, step = int(bounds[1]), int(bounds[2]), int(bounds[3] or 1) or 1
            numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
            padded = any(re.match(r"-?0\d", bound) for bound in (bounds[1], bounds[2]))
            width = max(len(bounds[1]), len(bounds[2])) if padded else 0
            choices = [str(number).zfill(width) for number in numbers[: MOST_WORDS + 1]]
        elif re.fullmatch(r"[A-Za-z]\.\.[A-Za-z]", inside):
            return None
        elif len(choices) < 2:
            continue
        before = word[done : found.start()]
        if len(words) * len(choices) > MOST_WORDS or nested or len(word) > 1000:
            return None
        words, done = [start + before + choice for start in words for choice in choices], found.end()
    return [start + word[done:] for start in words]
