"""From words as written to words as a program gets them."""

import re
from typing import NamedTuple

from gputui.lint.shell import patterns
from gputui.lint.shell.arithmetic import calculate, integer
from gputui.lint.shell.marks import TOO_MUCH, bare, has_room, known, sources_in
from gputui.lint.shell.model import Word
from gputui.lint.shell.quoting import Arithmetic, Parameter, Part, Substitution, Text, parts_of
from gputui.lint.shell.state import ARGUMENTS, LONGEST_VALUE, MOST_WORDS, State
from gputui.lint.shell.statements import MOST_DEPTH

_SPECIAL = re.compile(r"""[\\$"'`<>{*?\[~]""")
_GLOB = re.compile(r"[*?]|\[[^\[\]]+\]")
# A mark after anything else could change how `eval` reads it.
_TAKES_MARK = re.compile(r"""[^\s\\$"'`;&|<>(){}]+""")
_BLANKS = re.compile(r"[ \t\n]+")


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
        choices = patterns.unbraced(text) if "{" in text else [text]
        if choices is None or state.budget < 0 or len(words) > MOST_WORDS:
            words.append(state.marks.word(TOO_MUCH, splits=True))
            continue
        for choice in choices:
            words += _fields(state, choice)
    state.budget -= 4 * len(words)
    return words


def expand_text(state: State, written: str, quoted: bool = False, document: bool = False) -> str:
    """One marked string, as for an assignment."""
    if not _SPECIAL.search(written):
        return written
    parts = parts_of(written if quoted else _with_home(written), quoted, document)
    return "".join(part.text if isinstance(part, Text) else " ".join(_value(state, part).items) for part in parts)


def expand_pattern(state: State, written: str) -> str | None:
    pieces = []
    for part in parts_of(written):
        text = part.text if isinstance(part, Text) else " ".join(_value(state, part).items)
        pieces.append(patterns.escaped(text) if part.quoted else text)
    return known("".join(pieces))


def _with_home(written: str) -> str:
    return '"$HOME"' + written[1:] if written == "~" or written.startswith("~/") else written


class _Fields:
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
    """At IFS. An empty piece at either end stands for a separator there."""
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
    """No item where it is surely unset."""
    name, index = part.name, None
    if name.isdecimal() and name != "0":
        name, index = ARGUMENTS, (integer(name) or MOST_WORDS + 1) - 1
    elif part.subscript is None:
        slot = state.get(name)
        if slot and slot.keys is not None:
            return _unknown(state, part, "")
        return _Value(list(slot.items[:1]) if slot else [state.value(name)])
    if (keyed := state.get(name)) and keyed.keys is not None:
        key = known(expand_text(state, part.subscript or ""))
        return _Value([keyed.entries[key]]) if key in keyed.entries else _unknown(state, part, "")
    chosen = "" if part.subscript is None else calculate(state, expand_text(state, part.subscript, quoted=True))
    index, slot = integer(chosen) if chosen else index, state.get(name)
    if slot and index is not None and (slot.counted or _is_sure(state, slot.items, index)):
        within = -len(slot.items) <= index < len(slot.items)
        return _Value([slot.items[index] + sources_in(chosen)] if within and slot.items[index] else [""][:within])
    is_handed_on = slot and [bare(item) for item in slot.items] == [state.marks.unknown("inherited", "$@")]
    if part.subscript is None and (slot is None or is_handed_on):
        return _Value([state.marks.unknown("inherited", f"${part.name}")])
    return _unknown(state, part, chosen + "".join(slot.items[:1] if slot else ()))


def _is_sure(state: State, items: tuple[str, ...], index: int) -> bool:
    """Whether an item keeps its place, however many words the later ones turn out to be."""
    return 0 <= index < len(items) and state.marks.has_shape("".join(items[: index + 1]))


def _unknown(state: State, part: Parameter, inputs: str, default: str | None = None) -> _Value:
    subscript = "" if part.subscript is None else f"[{part.subscript}]"
    shown = f"${{{part.prefix}{part.name}{subscript}{part.operator}{part.operand}}}"
    return _Value([state.marks.unknown("computed", shown, default) + sources_in(inputs)])


def _prefixed(state: State, part: Parameter, value: _Value, is_list: bool) -> _Value:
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
    wanted, given = expand_pattern(state, pattern), known(expand_text(state, new))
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


def _edited(text: str, operator: str, pattern: str, new: str) -> str | None:
    if operator[0] in "#%":
        return patterns.trimmed(text, operator, pattern)
    if operator[0] == "/":
        return patterns.replaced(text, operator, pattern, new)
    end = len(text) if len(operator) == 2 else 1
    changed = text[:end].upper() if operator[0] == "^" else text[:end].lower()
    return None if pattern else changed + text[end:]


def _defaulted(state: State, part: Parameter, value: _Value) -> _Value:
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
