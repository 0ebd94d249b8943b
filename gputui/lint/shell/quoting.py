"""Splits shell code into words, and a word into its parts. tree-sitter is often wrong inside a word."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple


class Text(NamedTuple):
    text: str
    quoted: bool


class Parameter(NamedTuple):
    name: str
    quoted: bool
    prefix: str = ""  # `#` or `!`
    subscript: str | None = None
    operator: str = ""
    operand: str = ""


class Substitution(NamedTuple):
    code: str
    quoted: bool
    as_file: bool = False  # `<(…)`


class Arithmetic(NamedTuple):
    code: str
    quoted: bool


class Unreadable(NamedTuple):
    code: str
    quoted: bool


Part = Text | Parameter | Substitution | Arithmetic | Unreadable

_CLOSERS = {"(": ")", "$(": ")", "<(": ")", ">(": ")", "${": "}", "$[": "]", '"': '"', "'": "'", "`": "`", "$'": "'"}
_IN_CODE = re.compile(r"""\\.|(?<=\s)#[^\n]*|\$[({']|[()"'`]""", re.DOTALL)
_INSIDE = {
    "'": re.compile("'"),
    "$'": re.compile(r"\\.|'", re.DOTALL),
    "`": re.compile(r"\\.|`", re.DOTALL),
    '"': re.compile(r'\\.|\$[({]|["`]', re.DOTALL),
    "${": re.compile(r"""\\.|\$[({]|[}"'`]""", re.DOTALL),
    "$[": re.compile(r"\]"),
}
_PIECE = re.compile(
    r"""(?P<escape>\\.)|(?P<opener>\$[({\[']|[<>]\(|["'`])|\$(?P<name>[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])"""
    r"""|[^\\$"'`<>]+|.""",
    re.DOTALL,
)
_QUOTED_PIECE = re.compile(
    r"""(?P<escape>\\.)|(?P<opener>\$[({\[]|["`])|\$(?P<name>[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])|[^\\$"`]+|.""",
    re.DOTALL,
)
_BRACED = re.compile(
    r"([#!](?=[\w@*]))?([A-Za-z_]\w*|\d+|[@*#?$!-])(?:\[((?:[^\[\]]|\[[^\[\]]*\])*)\])?"
    r"(?:(:?[-=+?]|##?|%%?|//?|\^\^?|,,?|:)(.*))?",
    re.DOTALL | re.ASCII,
)
_BETWEEN = re.compile(r"(?:[ \t]|\\\n|#[^\n]*)*")
_OPERATOR = re.compile(r"\n|;;&?|;&|&&|\|[|&]?|&>>?|<<[<-]?|>>|[<>]&|>\||<>|[;&()]|[<>](?!\()")
_IN_WORD = re.compile(r"""(\\.|\$[({\[']|[<>]\(|(?<=[=@!*+?])\(|["'`])|[ \t\n;&|()<>]""", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


def closing(text: str, opener: str, at: int) -> int | None:
    """Finds the place just past what closes the opener, whose inside begins at `at`."""
    opened = [opener]
    while opened:
        found = _INSIDE.get(opened[-1], _IN_CODE).search(text, at)
        if not found:
            return None
        at = found.end()
        if found[0] == _CLOSERS[opened[-1]]:
            opened.pop()
        elif found[0] in _CLOSERS:
            opened.append(found[0])
    return at


class Token(NamedTuple):
    text: str
    start: int
    is_word: bool
    unclosed: bool = False  # then the text is the opener, and nothing follows


def tokens(text: str) -> Iterator[Token]:
    at = 0
    while (at := _past_blanks(text, at)) < len(text):
        start = at
        if operator := _OPERATOR.match(text, at):
            at = operator.end()
        else:
            while (found := _IN_WORD.search(text, at)) and found[1]:
                end = closing(text, found[0], found.end()) if found[0] in _CLOSERS else found.end()
                if end is None:
                    yield Token(found[0], found.start(), True, unclosed=True)
                    return
                at = end
            at = found.start() if found else len(text)
        yield Token(text[start:at], start, not operator)


def _past_blanks(text: str, at: int) -> int:
    found = _BETWEEN.match(text, at)
    return found.end() if found else at


@lru_cache(maxsize=2048)
def parts_of(text: str, quoted: bool = False, document: bool = False) -> tuple[Part, ...]:
    """Splits a word into text and expansions.

    In a here-document, quotes are text, and continued lines stay apart so that they keep their numbers.
    """
    parts: list[Part] = []
    at = 0
    while found := (_QUOTED_PIECE if quoted else _PIECE).match(text, at):
        at, piece = found.end(), found[0]
        if found.lastgroup == "name":
            parts.append(Parameter(piece[1:], quoted))
        elif found.lastgroup == "escape":
            if piece != "\\\n" or document:
                kept = quoted and piece[1] not in ("$`\\" if document else '$`\\"')
                parts.append(Text(piece if kept else piece[1], True))
        elif found.lastgroup is None or (document and piece == '"'):
            parts.append(Text(piece, quoted))
        elif piece == '"':
            quoted = not quoted
            if text.startswith('"', at):
                parts.append(Text("", True))
        elif (end := closing(text, piece, at)) is None:
            return (*parts, Unreadable(text[found.start() :], quoted))
        else:
            parts.append(_enclosed(piece, text[at : end - 1], quoted))
            at = end
    return tuple(parts)


def _enclosed(opener: str, inside: str, quoted: bool) -> Part:
    if opener == "'":
        return Text(inside, True)
    if opener == "$'" and (text := unescaped(inside)) is not None:
        return Text(text, True)
    if opener == "`":
        return Substitution(re.sub(r"\\([$`\\])", r"\1", inside), quoted)
    if opener == "$[":
        return Arithmetic(inside, quoted)
    if opener == "$(" and inside.startswith("(") and closing(inside, "(", 1) == len(inside):
        return Arithmetic(inside[1:-1], quoted)
    if opener.endswith("("):
        return Substitution(inside, quoted, as_file=opener != "$(")
    if opener == "${" and (found := _BRACED.fullmatch(inside)):
        return Parameter(found[2], quoted, found[1] or "", found[3], found[4] or "", found[5] or "")
    return Unreadable(opener + inside + _CLOSERS[opener], quoted)


def unescaped(text: str) -> str | None:
    """Reads backslashes as `$'…'` and `echo -e` do. None for the rarer escapes."""
    escape = re.compile(r"\\(.)", re.DOTALL)
    if not _ESCAPES.keys() >= set(escape.findall(text)):
        return None
    return escape.sub(lambda found: _ESCAPES[found[1]], text)
