"""`[ … ]` and `[[ … ]]`. None is an answer that cannot be known."""

import operator
from collections.abc import Iterable

from gputui.lint.shell.commands import Word
from gputui.lint.shell.expansion import calculate, expand_pattern, expand_text, integer, matches
from gputui.lint.shell.state import State, known

_ORDERS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_EQUALS = ("=", "==", "!=")


def negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def any_of(answers: Iterable[bool | None]) -> bool | None:
    seen = set(answers)
    return True if True in seen else negated(None if None in seen else True)


def all_of(answers: Iterable[bool | None]) -> bool | None:
    return negated(any_of(map(negated, answers)))


def single_test(state: State, words: list[Word]) -> bool | None:
    if any(word.globs or (word.splits and not word.by_default) for word in words):
        return None
    texts = [word.marked for word in words]
    if len(texts) <= 3:
        return _primary(state, texts, False)
    return any_of(all_of(_primary(state, part, False) for part in _split(side, "-a")) for side in _split(texts, "-o"))


def double_test(state: State, written: list[str]) -> bool | None:
    if "(" in written:
        return None
    return any_of(all_of(_primary(state, part, True) for part in _split(side, "&&")) for side in _split(written, "||"))


def _split(words: list[str], sign: str) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    for word in words:
        if word == sign:
            groups.append([])
        else:
            groups[-1].append(word)
    return groups


def _primary(state: State, words: list[str], double: bool) -> bool | None:
    if len(words) in (2, 3, 4) and words[0] == "!" and words[1] not in _EQUALS:
        return negated(_primary(state, words[1:], double))
    if double and len(words) == 3 and words[1] in _EQUALS:
        text, pattern = known(expand_text(state, words[0])), expand_pattern(state, words[2])
        same = None if text is None or pattern is None else matches(text, pattern)
        return negated(same) if words[1] == "!=" else same
    match [expand_text(state, word) for word in words] if double else words:
        case []:
            return False
        case [text] | ["-n", text]:
            return state.marks.is_filled(text)
        case ["-z", text]:
            return negated(state.marks.is_filled(text))
        case [left, sign, right] if sign in _EQUALS:
            same = _equal(state, left, right)
            return negated(same) if sign == "!=" else same
        case [left, sign, right] if sign in _ORDERS:
            numbers = [integer(calculate(state, side)) if double else _decimal(side) for side in (left, right)]
            return None if None in numbers else bool(_ORDERS[sign](*numbers))
    return None


def _equal(state: State, left: str, right: str) -> bool | None:
    if "" in (left, right):
        return negated(state.marks.is_filled(left + right))
    return None if None in (known(left), known(right)) else known(left) == known(right)


def _decimal(text: str) -> int | None:
    digits = (known(text) or "").strip()
    return integer(f"10#{digits}" if digits.isdecimal() else digits) if "x" not in digits else None
