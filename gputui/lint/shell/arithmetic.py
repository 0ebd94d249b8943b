"""The shell's sums, on 64-bit integers. None is a number that is not known."""

import operator
import re
from collections.abc import Callable

from gputui.lint.shell.marks import bare, known, sources_in
from gputui.lint.shell.state import State

_TOKEN = re.compile(r"[0-9A-Za-z_#]+|\+\+|--|\*\*|&&|\|\||<<=?|>>=?|[-+*/%<>=!&|^]=|\S")
_NUMBER = re.compile(r"(-?)(?:(0[xX])([0-9a-fA-F]{1,16})|(0)([0-7]{1,21})|(?:10#0*)?(0|[1-9][0-9]{0,18}))")
_LEVELS = (",", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "**")
_BINDING = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_ASSIGNS = ("=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "&=", "|=", "^=")
_MOST_TOKENS = 100


def _divide(left: int, right: int) -> int | None:
    if right == 0:
        return None
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


_OPERATIONS: dict[str, Callable[[int, int], int | None]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "%": lambda left, right: left - right * (_divide(left, right) or 0) if right else None,
    "**": lambda left, right: pow(left, right, 2**64) if right >= 0 else None,
    "<<": lambda left, right: left << right if 0 <= right < 64 else None,
    ">>": lambda left, right: left >> right if 0 <= right < 64 else None,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}


def calculate(state: State, code: str) -> str:
    """The marked value of code whose `$` are expanded already."""
    reading = _Sum(state, code, by_default=False)
    number, shown = reading.result(), f"$(({state.marks.word(code).text}))"
    if number is not None:
        return f"{number}{sources_in(reading.seen)}"
    defaulted = any(unknown.default for unknown in state.marks.unknowns_in(reading.seen))
    usual = _Sum(state, code, by_default=True).result() if defaulted and not reading.assigns else None
    return state.marks.unknown("symbol", shown, None if usual is None else str(usual)) + sources_in(reading.seen)


def integer(text: str) -> int | None:
    found = _NUMBER.fullmatch((known(text) or "").strip())
    if not found:
        return None
    if found[2]:
        return int(found[1] + found[3], 16)
    return int(found[1] + found[5], 8) if found[4] else int(found[1] + found[6])


def _apply(sign: str, left: int | None, right: int | None) -> int | None:
    if sign == ",":
        return right
    if sign == "&&" and 0 in (left, right):
        return 0
    if sign == "||" and (left or right):
        return 1
    result = None if left is None or right is None else _OPERATIONS[sign](left, right)
    return None if result is None else (result + 2**63) % 2**64 - 2**63


class _Sum:
    def __init__(self, state: State, code: str, by_default: bool) -> None:
        self.state, self.by_default, self.seen = state, by_default, code
        self.ahead = _TOKEN.findall(bare(self._filled(code)))[::-1]
        self.assigns = False
        self.branches = any(sign in self.ahead for sign in ("&&", "||", "?"))  # so an assignment may be skipped

    def _filled(self, text: str) -> str:
        return (self.state.marks.by_default(text) or text) if self.by_default else text

    def result(self) -> int | None:
        if not self.ahead:
            return 0
        written = self.ahead[::-1]
        try:
            if len(written) <= _MOST_TOKENS:
                value = self._expression(0)
                if not self.ahead:
                    return value
        except ValueError:
            pass
        for before, after in zip(written, written[1:]):  # noqa: RUF007
            if before.isidentifier() and after in (*_ASSIGNS, "++", "--"):
                self.state.forget(before)
        return None

    def _take(self, *signs: str) -> str:
        return str(self.ahead.pop()) if self.ahead and self.ahead[-1] in signs else ""

    def _expect(self, sign: str) -> None:
        if not self._take(sign):
            raise ValueError(sign)

    def _expression(self, least: int) -> int | None:
        left = self._operand()
        while self.ahead and _BINDING.get(self.ahead[-1], -1) >= least:
            sign = self.ahead.pop()
            if sign == "?":
                chosen = self._expression(0)
                self._expect(":")
                other = self._expression(1)
                if left is not None:
                    left = chosen if left else other
            else:
                left = _apply(sign, left, self._expression(_BINDING[sign] + (sign != "**")))
        return left

    def _operand(self) -> int | None:
        if not self.ahead:
            raise ValueError
        token = self.ahead.pop()
        if token == "(":
            value = self._expression(0)
            self._expect(")")
            return value
        if token in ("-", "+"):
            return _apply(token, 0, self._operand())
        if token == "!":
            return _apply("==", 0, self._operand())
        if token == "~":
            return _apply("^", -1, self._operand())
        if token in ("++", "--") and self.ahead and self.ahead[-1].isidentifier():
            name = self.ahead.pop()
            return self._store(name, _apply(token[0], self._load(name), 1))
        return self._variable(token) if token.isidentifier() else integer(token)

    def _variable(self, name: str) -> int | None:
        if self._take("["):
            index = self._expression(0)
            self._expect("]")
            slot = self.state.get(name)
            within = slot and slot.counted and index is not None and 0 <= index < len(slot.items)
            if self._take(*_ASSIGNS, "++", "--"):
                self.state.forget(name)
                raise ValueError(name)
            return integer(slot.items[index or 0]) if slot and within else None
        if sign := self._take(*_ASSIGNS):
            value = self._expression(1)
            return self._store(name, value if sign == "=" else _apply(sign[:-1], self._load(name), value))
        value = self._load(name)
        if sign := self._take("++", "--"):
            self._store(name, _apply(sign[0], value, 1))
        return value

    def _load(self, name: str) -> int | None:
        state = self.state
        value = state.value(name)
        self.seen += value + state.marks.source(name, state.under, state.line)
        return integer(self._filled(value) or "0")

    def _store(self, name: str, value: int | None) -> int | None:
        self.assigns = True
        text = self.state.marks.unknown("computed", f"${name}") if value is None or self.branches else str(value)
        self.state.assign(name, text + sources_in(self.seen))
        return value
