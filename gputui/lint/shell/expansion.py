"""Expands words as they are written into words as a program gets them."""

import ast
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from gputui.lint.shell.commands import Word
from gputui.lint.shell.parser import MOST_DEPTH
from gputui.lint.shell.quoting import Arithmetic, Parameter, Part, Substitution, Text, closing, parts_of
from gputui.lint.shell.state import (
    ARGUMENTS,
    LONGEST_VALUE,
    MOST_WORDS,
    TOO_MUCH,
    Slot,
    State,
    bare,
    has_room,
    known,
    sources_in,
)

_SPECIAL = re.compile(r"""[\\$"'`<>{*?\[~]""")
_GLOB = re.compile(r"[*?]|\[[^\[\]]+\]")
# A mark after anything else could change how `eval` reads it.
_TAKES_MARK = re.compile(r"""[^\s\\$"'`;&|<>(){}]+""")
_BLANKS = re.compile(r"[ \t\n]+")
_LONGEST_SUBJECT = 400
_WILD = re.compile(r"[*?\[]")
_UNSUPPORTED = re.compile(r"\[:|[@!*+?]\(")
_BRACES = re.compile(r"""\\.|"[^"]*"|'[^']*'|\$[({]|`|\{([^{}\s"']*)\}""")
_BRACE_RANGE = re.compile(r"(-?[0-9]{1,9})\.\.(-?[0-9]{1,9})(?:\.\.-?([0-9]{1,9}))?")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_NAME = re.compile(r"\b[A-Za-z_]\w*+", re.ASCII)
_ASSIGNED = re.compile(
    rf"({_NAME.pattern})(?:\[[^\[\]]*\])?\s*(?:\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=))|(?:\+\+|--)\s*({_NAME.pattern})",
    re.ASCII,
)
_PLAIN_SUM = re.compile(r"[-+*/%() 0-9]{1,200}")


class _Value(NamedTuple):
    items: list[str]  # one, but for `$@` and its like
    source: str = ""
    counted: bool = True


def expand(state: State, written: list[str]) -> list[Word]:
    words: list[Word] = []
    for text in written:
        if text.isascii() and not _SPECIAL.search(text):
            words.append(Word(text, text))
            continue
        choices = _unbraced(text) if "{" in text else [text]
        if choices is None or state.budget < 0 or len(words) > MOST_WORDS:
            words.append(state.marks.word(TOO_MUCH, splits=True))
            continue
        for choice in choices:
            words += _fields(state, choice)
    state.budget -= 4 * len(words)
    return words


def expand_text(state: State, written: str, quoted: bool = False, document: bool = False) -> str:
    """Expands a word into one marked string without splitting it, as an assignment does."""
    if not _SPECIAL.search(written):
        return written
    parts = parts_of(written if quoted else _with_home(written), quoted, document)
    return "".join(part.text if isinstance(part, Text) else " ".join(_value(state, part).items) for part in parts)


def _with_home(written: str) -> str:
    return '"$HOME"' + written[1:] if written == "~" or written.startswith("~/") else written


class _Fields:
    """Gathers the words that one written word expands to."""

    def __init__(self, state: State) -> None:
        self.marks = state.marks
        self.words: list[Word] = []
        self.text = self.sources = ""
        self.begun = self.splits = self.globs = False

    def add(self, text: str, quoted: bool, source: str = "") -> None:
        self.text += text
        self.sources += source
        self.begun = self.begun or quoted or bool(bare(text))
        self.globs = self.globs or (not quoted and bool(_GLOB.search(text)))

    def end(self) -> None:
        if self.begun:
            self.words.append(self.marks.word(self.text, self.sources, self.splits, self.globs))
        self.text = self.sources = ""
        self.begun = self.splits = self.globs = False


def _fields(state: State, written: str) -> list[Word]:
    fields = _Fields(state)
    for part in parts_of(_with_home(written)):
        if isinstance(part, Text):
            fields.add(part.text, part.quoted)
            continue
        value = _value(state, part)
        for at, item in enumerate(value.items):
            if at:
                fields.end()
            for place, piece in enumerate([item] if part.quoted else split(state, item)):
                if place:
                    fields.end()
                fields.add(piece, part.quoted, value.source)
                if not value.counted or not (part.quoted or state.marks.has_shape(piece)):
                    fields.splits = True
    fields.end()
    return fields.words


def split(state: State, text: str) -> list[str]:
    """Splits a value at IFS. An empty piece at either end stands for a separator there."""
    separators = known(state.value("IFS")) if state.get("IFS") else " \t\n"
    if separators == " \t\n":
        return _BLANKS.split(text)
    if separators is None:
        return [state.marks.unknown("computed", "$…") + sources_in(text)]
    pieces = re.split(f"[{re.escape(separators)}]", text) if separators else [text]
    if separators.strip() and "" in pieces[:-1]:  # empty fields count there
        return [state.marks.unknown("computed", "$…") + sources_in(text)]
    return pieces


def _value(state: State, part: Part) -> _Value:
    if state.nesting >= MOST_DEPTH or state.budget < 0:
        return _Value([TOO_MUCH])
    state.nesting += 1
    if isinstance(part, Parameter):
        value = _parameter(state, part)
    elif isinstance(part, Arithmetic):
        value = _Value([calculate(state, expand_text(state, part.code, quoted=True))])
    elif isinstance(part, Substitution):
        output = state.substitute(part.code) or ""
        value = _Value([state.marks.unknown("symbol", "/dev/fd/…") if part.as_file else output.rstrip("\n")])
    else:
        value = _Value([state.marks.unknown("computed", part[0])])
    state.nesting -= 1
    size = sum(map(len, value.items))
    state.budget -= 4 + size // 8 + len(value.items)
    return value if size <= LONGEST_VALUE else _Value([TOO_MUCH], counted=False)


def _parameter(state: State, part: Parameter) -> _Value:
    if part.name == "#":
        if not state.get(ARGUMENTS):
            return _Value([state.marks.unknown("inherited", "$#")])
        part = part._replace(name="@", prefix="#")
    source = state.marks.source(part.name, state.under, state.line)
    is_list = part.name in ("@", "*") or part.subscript in ("@", "*")
    value = _all_items(state, part) if is_list else _one_item(state, part)
    if part.prefix:
        value = _prefixed(state, part, value, is_list)
    if part.operator:
        value = _operated(state, part, value, is_list)
    items = [item + source if _TAKES_MARK.fullmatch(item) and has_room(item) else item for item in value.items]
    if part.quoted and "*" in (part.name, part.subscript):
        separator = state.value("IFS")[:1] if state.get("IFS") else " "
        return _Value([separator.join(items)], source)
    return _Value(items if items or is_list else [""], source, value.counted)


def _all_items(state: State, part: Parameter) -> _Value:
    name = ARGUMENTS if part.subscript is None else part.name
    slot = state.get(name)
    if slot and slot.keys is not None:
        return _unknown(state, part, "")._replace(counted=False)
    return _Value(list(slot.items), counted=slot.counted) if slot else _Value([state.value(name)], counted=False)


def _one_item(state: State, part: Parameter) -> _Value:
    """The value of `$name`, `$1` or `${name[index]}`. It has no item where that is surely unset."""
    if part.name.isdecimal() and part.name != "0":
        return _argument(state, part)
    slot = state.get(part.name)
    if slot and slot.keys is not None:
        key = None if part.subscript is None else known(expand_text(state, part.subscript))
        return _Value([slot.entries[key]]) if key in slot.entries else _unknown(state, part, "")
    if part.subscript is None:
        return _Value(list(slot.items[:1]) if slot else [state.value(part.name)])
    index = calculate(state, expand_text(state, part.subscript, quoted=True))
    return _item_at(state, slot, index) or _unknown(state, part, index + "".join(slot.items[:1] if slot else ()))


def _argument(state: State, part: Parameter) -> _Value:
    slot = state.get(ARGUMENTS)
    if slot is None or [bare(item) for item in slot.items] == [state.marks.unknown("inherited", "$@")]:
        return _Value([state.marks.unknown("inherited", f"${part.name}")])
    index = str(int(part.name[:9]) - 1)
    return _item_at(state, slot, index) or _unknown(state, part, "".join(slot.items[:1]))


def _item_at(state: State, slot: Slot | None, index: str) -> _Value | None:
    """An array's item. None if it is not known which that is."""
    at = integer(index)
    if not slot or at is None or not (slot.counted or _is_sure(state, slot.items, at)):
        return None
    if not -len(slot.items) <= at < len(slot.items):
        return _Value([])
    return _Value([slot.items[at] + sources_in(index) if slot.items[at] else ""])


def _is_sure(state: State, items: tuple[str, ...], index: int) -> bool:
    """Whether an item keeps its place, however many words the later ones turn out to be."""
    return 0 <= index < len(items) and state.marks.has_shape("".join(items[: index + 1]))


def _unknown(state: State, part: Parameter, inputs: str, default: str | None = None) -> _Value:
    subscript = "" if part.subscript is None else f"[{part.subscript}]"
    shown = f"${{{part.prefix}{part.name}{subscript}{part.operator}{part.operand}}}"
    return _Value([state.marks.unknown("computed", shown, default) + sources_in(inputs)])


def _prefixed(state: State, part: Parameter, value: _Value, is_list: bool) -> _Value:
    """Applies the `#` or `!` before a name."""
    text = known("".join(value.items))
    if is_list and value.counted:
        return _Value([str(len(value.items))] if part.prefix == "#" else list(map(str, range(len(value.items)))))
    if not is_list and text is not None and part.prefix == "#":
        return _Value([str(len(text))])
    if not is_list and text and text.isidentifier():
        return _one_item(state, Parameter(text, part.quoted))
    return _unknown(state, part, "".join(value.items))._replace(counted=part.prefix == "#" or not is_list)


def _operated(state: State, part: Parameter, value: _Value, is_list: bool) -> _Value:
    if part.operator[-1] in "-=+?":
        return _defaulted(state, part, value)
    if part.operator == ":":
        return _sliced(state, part, value, is_list)
    pattern, _, new = part.operand.partition("/") if part.operator[0] == "/" else (part.operand, "", "")
    wanted, given = _pattern(state, pattern), known(expand_text(state, new))
    items = []
    for item in value.items:
        text, result = known(item), None
        state.budget -= len(item)
        if text is not None and wanted is not None and given is not None and not pattern.endswith("\\"):
            result = _edited(text, part.operator, wanted, given)
        if result is None:
            items += _unknown(state, part, item).items
        else:
            items.append(result + sources_in(item) if result else "")
    return value._replace(items=items)


def _pattern(state: State, written: str) -> str | None:
    """Expands the pattern of `${name#…}` and its like. None if a part of it is unknown."""
    pieces = []
    for part in parts_of(written):
        text = part.text if isinstance(part, Text) else " ".join(_value(state, part).items)
        pieces.append(_WILD.sub(r"[\g<0>]", text) if part.quoted else text)
    return known("".join(pieces))


def _edited(text: str, operator: str, pattern: str, new: str) -> str | None:
    if operator[0] in "#%":
        return _trimmed(text, operator, pattern)
    if operator[0] == "/":
        return _replaced(text, operator, pattern, new)
    end = len(text) if len(operator) == 2 else 1
    changed = text[:end].upper() if operator[0] == "^" else text[:end].lower()
    return None if pattern else changed + text[end:]


def _defaulted(state: State, part: Parameter, value: _Value) -> _Value:
    """Applies `:-`, `:=`, `:+` or `:?`, with or without the colon."""
    text, sign = "".join(value.items), part.operator[-1]
    present = state.marks.is_filled(text)
    if present is False and not part.operator.startswith(":"):
        present = bool(value.items)
    if sign == "?" or (present and sign != "+"):
        return value
    if present is False and sign == "+":
        return _Value([""])
    other = expand_text(state, part.operand, part.quoted)
    if present is None:
        inherited = all(unknown.kind == "inherited" for unknown in state.marks.unknowns_in(text))
        default = state.marks.by_default(other) if inherited and sign != "+" else None
        other = _unknown(state, part, text + other, default).items[0]
    elif not part.quoted and re.search("[\"']", part.operand) and _BLANKS.search(other):
        return _unknown(state, part, other)  # its quotes would have to outlast the splitting
    if sign == "=" and part.name.isidentifier():
        state.assign(part.name, other)
    return _Value([other])


def _sliced(state: State, part: Parameter, value: _Value, is_list: bool) -> _Value:
    offset, limited, length = part.operand.partition(":")
    start, count = (integer(calculate(state, expand_text(state, code, quoted=True))) for code in (offset, length))
    joined = "".join(value.items)
    text = known(joined)
    whole = value.items if is_list else list(text or "")
    if is_list and part.subscript is None:
        whole = [state.value("0"), *whole]
    if start is None or count is None or not (value.counted if is_list else text is not None):
        return _unknown(state, part, joined)._replace(counted=not is_list)
    kept = whole[start:] if start >= -len(whole) else []
    kept = kept[:count] if limited else kept
    return _Value(kept if is_list or not kept else ["".join(kept) + sources_in(joined)])


def _matches(text: str, pattern: str) -> bool | None:
    if not _WILD.search(pattern) and "(" not in pattern:
        return text == pattern
    if _UNSUPPORTED.search(pattern) or max(len(text), len(pattern)) > _LONGEST_SUBJECT:
        return None
    return fnmatchcase(text, pattern.replace("[^", "[!"))


def _trimmed(text: str, operator: str, pattern: str) -> str | None:
    """Applies `#`, `##`, `%` or `%%` to a value. None for a pattern that is not understood."""
    if _matches(text, pattern) is None:
        return None
    cuts = range(len(text) + 1)
    for cut in cuts if operator in ("#", "%%") else reversed(cuts):
        gone, kept = (text[:cut], text[cut:]) if operator[0] == "#" else (text[cut:], text[:cut])
        if _matches(gone, pattern):
            return kept
    return text


def _replaced(text: str, operator: str, pattern: str, new: str) -> str | None:
    """Applies `/` or `//` to a value. None unless the pattern is plain text, or one character of a set."""
    if pattern.startswith(("#", "%")) or "&" in new or len(text) * len(new) > 100_000:
        return None
    if not _WILD.search(pattern) and "(" not in pattern:
        return text.replace(pattern, new, 1 if operator == "/" else -1) if pattern else text
    if operator == "//" and re.fullmatch(r"\[[^\[\]]{1,40}\]", pattern):
        return "".join(new if _matches(letter, pattern) else letter for letter in text)
    return None


def _unbraced(word: str) -> list[str] | None:
    """Expands `{1..3}` and `{a,b}`. None where they make too many words, or are of a rarer form."""
    words, done, at, nested = [""], 0, 0, False
    while found := _BRACES.search(word, at):
        nested = nested or "{" in word[at : found.start()]
        at = found.end()
        if found[0] in ("$(", "${", "`"):
            at = closing(word, found[0], at) or len(word)
        inside = found[1] or ""
        if re.fullmatch(r"[A-Za-z]\.\.[A-Za-z]", inside):
            return None
        bounds = _BRACE_RANGE.fullmatch(inside)
        if not bounds and "," not in inside:
            continue
        choices = _numbers_between(*bounds.groups("1")) if bounds else inside.split(",")
        if len(words) * len(choices) > MOST_WORDS or nested or len(word) > 1000:
            return None
        before = word[done : found.start()]
        words, done = [start + before + choice for start in words for choice in choices], found.end()
    return [start + word[done:] for start in words]


def _numbers_between(first: str, last: str, step: str) -> list[str]:
    sign = 1 if int(first) <= int(last) else -1
    numbers = range(int(first), int(last) + sign, sign * (int(step) or 1))
    is_padded = any(re.match(r"-?0\d", bound) for bound in (first, last))
    width = max(len(first), len(last)) if is_padded else 0
    return [str(number).zfill(width) for number in numbers[: MOST_WORDS + 1]]


def integer(text: str) -> int | None:
    """The plain decimal number that a marked string holds, if it holds one."""
    found = _NUMBER.fullmatch((known(text) or "").strip())
    return int(found[0]) if found else None


def calculate(state: State, code: str) -> str:
    """Works out arithmetic whose `$` are expanded already.

    With anything but + - * / % the result is an unknown number, and so is each variable that it assigns.
    """
    marks = state.marks
    values = {name: state.value(name) for name in _NAME.findall(bare(code))}
    seen = code + "".join(value + marks.source(name, state.under, state.line) for name, value in values.items())
    assigned = ["".join(names) for names in _ASSIGNED.findall(bare(code))]
    for name in assigned:
        state.forget(name)
    usual = None
    if not assigned and len(code) <= _LONGEST_SUBJECT:
        filled = _NAME.sub(lambda name: f"({values[name[0]] or 0})", bare(code))
        if (number := _result_of(known(filled))) is not None:
            return f"{number}{sources_in(seen)}"
        usual = _result_of(marks.by_default(filled))
    shown = f"$(({marks.word(code).text}))"
    return marks.unknown("symbol", shown, None if usual is None else str(usual)) + sources_in(seen)


def _result_of(code: str | None) -> int | None:
    if code is None or not _PLAIN_SUM.fullmatch(code := " ".join(code.split()) or "0"):
        return None
    try:
        return _evaluated(ast.parse(code, mode="eval").body)
    except (SyntaxError, ArithmeticError):
        return None


def _evaluated(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(number)):
            result = number
        case ast.UnaryOp(op=prefix, operand=operand):
            result = _evaluated(operand) * (-1 if isinstance(prefix, ast.USub) else 1)
        case ast.BinOp(left=left, op=sign, right=right):
            result = _applied(sign, _evaluated(left), _evaluated(right))
        case _:
            raise SyntaxError
    if abs(result) >= 2**63:  # bash would wrap around
        raise OverflowError
    return result


def _applied(sign: ast.operator, left: int, right: int) -> int:
    match sign:
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Mult():
            return left * right
        case ast.Div():  # bash rounds towards zero
            return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        case ast.Mod():
            return left - right * _applied(ast.Div(), left, right)
    raise SyntaxError
