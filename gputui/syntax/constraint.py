"""Reads --constraint. Slurm knows no precedence here: it reads from left to right."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from gputui.model.errors import InputError
from gputui.syntax.grammar import number, parse

if TYPE_CHECKING:
    from pyparsing import ParserElement

_DEEPEST = 8
_LONGEST = 8192
_FEATURE = r"[^&|,*()\[\]\s]+"


class ConstraintTerm(NamedTuple):
    """A feature, or a group of terms in parentheses or brackets."""

    either: bool  # joined to what precedes it by | and not by &
    what: "str | tuple[ConstraintTerm, ...]"
    nodes: int = 0  # feature*2
    bracketed: bool = False


@cache
def _grammar() -> "ParserElement":
    import pyparsing as pp

    expression = pp.Forward()
    group = pp.Group("(" + expression + ")") | pp.Group("[" + expression + "]")
    term = pp.Group((pp.Regex(_FEATURE) | group) + pp.Opt(pp.Suppress("*") + number(), default=0))
    expression <<= (term + pp.ZeroOrMore(pp.Char("&|,") + term)).leave_whitespace()
    return (expression + pp.Opt(pp.Suppress(pp.Char("&|")))).leave_whitespace()  # Slurm overlooks a last one


@lru_cache(1024)
def read_constraint(text: str) -> tuple[ConstraintTerm, ...]:
    if max(accumulate((char in "([") - (char in ")]") for char in text), default=0) > _DEEPEST:
        raise InputError(f"the constraint nests more than {_DEEPEST} deep")
    if len(text) > _LONGEST:
        raise InputError(f"the constraint is longer than {_LONGEST:,} characters")
    names = text.split("|")
    if all(re.fullmatch(_FEATURE, name) for name in names):  # as a card is chosen; that key must not load pyparsing
        return tuple(ConstraintTerm(position > 0, name) for position, name in enumerate(names))
    return _terms(parse(_grammar(), text, "a constraint such as a100, a100&nvlink or a100|h100"))


def _terms(tokens: list) -> tuple[ConstraintTerm, ...]:  # type: ignore[type-arg]
    return tuple(
        ConstraintTerm(operator == "|", what, nodes)
        if isinstance(what, str)
        else ConstraintTerm(operator == "|", _terms(what[1:-1]), nodes, what[0] == "[")
        for operator, (what, nodes) in zip(["&", *tokens[1::2]], tokens[::2])
    )


def features_in(terms: tuple[ConstraintTerm, ...]) -> Iterator[str]:
    for term in terms:
        yield from [term.what] if isinstance(term.what, str) else features_in(term.what)
