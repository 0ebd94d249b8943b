"""Assignments, and the shell's own commands that change what it remembers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gputui.lint.shell.commands import Word
from gputui.lint.shell.expansion import calculate, expand, expand_text, integer, split
from gputui.lint.shell.quoting import tokens
from gputui.lint.shell.starters import change_folder
from gputui.lint.shell.state import (
    ALLEXPORT,
    ARGUMENTS,
    ERREXIT,
    PIPEFAIL,
    SOURCE_RANGE,
    Changes,
    Slot,
    State,
    bare,
    known,
)

ASSIGNMENT = re.compile(rf"([A-Za-z_][A-Za-z0-9_{SOURCE_RANGE}]*)(?:\[([^\]]*)\])?(\+?)=(.*)", re.DOTALL)
DECLARES = frozenset(("export", "declare", "typeset", "local", "readonly"))
_ENTRY = re.compile(r"\[([^\]]*)\]=(.*)", re.DOTALL)
_UNFOLLOWED_MODES = ("nocasematch", "lastpipe", "expand_aliases")
_FOLDERS = "-folders"
_MODES = {"e": ERREXIT, "errexit": ERREXIT, "pipefail": PIPEFAIL, "a": ALLEXPORT, "allexport": ALLEXPORT}


class _Declaration(NamedTuple):
    command: str
    flags: str
    frame: Changes | None  # that of the function to which its variables are local

    @property
    def exports(self) -> bool:
        return (self.command == "export" and "n" not in self.flags) or "x" in self.flags


def function_key(name: str) -> str:
    """The name under which a function is kept among the variables."""
    return f"{name}()"


def assign(state: State, written: re.Match[str], export: bool = False) -> Word:
    """Runs an assignment that `ASSIGNMENT` matched, and gives the new value."""
    name, subscript, appends, text = bare(written[1]), written[2], bool(written[3]), written[4]
    old = state.get(name)
    if old and old.keys is not None:
        _assign_keys(state, name, old, written)
    elif text.startswith("(") and text.endswith(")"):
        _assign_list(state, name, old if appends else None, _listed(text))
    elif subscript is not None:
        index, value = integer(calculate(state, expand_text(state, subscript))), expand_text(state, text)
        items = list(old.items) if old else []
        if index is None or appends or not 0 <= index <= len(items) or (old and not old.counted):
            state.forget(name)
        else:
            state.assign_all(name, [*items[:index], value, *items[index + 1 :]])
    else:
        value = expand_text(state, text)
        if appends and old:
            value = state.value(name) + value
        elif appends:  # onto whatever came from outside, which is as a rule nothing
            value = state.marks.unknown("inherited", f"${name}", "") + value
        state.assign(name, value, export)
    return state.marks.word(state.value(name))


def _listed(text: str) -> list[str]:
    return [token.text for token in tokens(text[1:-1]) if token.is_word]


def _assign_list(state: State, name: str, start: Slot | None, listed: list[str]) -> None:
    words = expand(state, listed)
    if any(item.startswith("[") for item in listed) or (start and not start.counted):
        state.forget(name)
    else:
        state.assign_words(name, words, start.items if start else ())


def _assign_keys(state: State, name: str, old: Slot, written: re.Match[str]) -> None:
    """Assigns to an associative array: `a[key]=value`, or `a=([key]=value …)`."""
    is_whole = written[2] is None
    entries = {} if is_whole and not written[3] else old.entries
    for entry in _listed(written[4]) if is_whole else [written[0][written.end(1) :]]:
        found = _ENTRY.fullmatch(entry)
        key = known(expand_text(state, found[1])) if found else None
        if not found or key is None:
            state.forget(name)
            return
        entries[key] = expand_text(state, found[2])
    state.assign_keys(name, entries)


def declare(state: State, command: str, written: list[str], frame: Changes | None) -> dict[str, Word]:
    """Runs `export`, `local` or their like, and gives what it assigns. `frame` takes what a return brings back."""
    flags = "".join(word[1:] for word in written if word.startswith("-"))
    is_local = command not in ("export", "readonly") and "g" not in flags
    declaration = _Declaration(command, flags, frame if is_local else None)
    if command != "export" and "n" in flags:  # one name then stands for another
        state.stop_following_all()
    assigned = {}
    for name, value in _declared(state, written):
        name = function_key(name) if "f" in flags else name
        if known(name) is None:  # as in `export $(cat .env)`
            state.forget_all()
        elif word := _declare_one(state, declaration, name, value):
            assigned[name] = word
    return assigned


def _declared(state: State, written: list[str]) -> Iterator[tuple[str, re.Match[str] | str | None]]:
    """Each name, with its assignment as it is written, or its value out of an expansion, or None."""
    for text in (word for word in written if not word.startswith("-")):
        if found := ASSIGNMENT.fullmatch(text):
            yield bare(found[1]), found
            continue
        for word in expand(state, [text]):
            name, equals, value = word.marked.partition("=")
            yield bare(name), value if equals else None


def _declare_one(state: State, declaration: _Declaration, name: str, value: re.Match[str] | str | None) -> Word | None:
    (command, flags, frame), exports, slot, word = declaration, declaration.exports, state.get(name), None
    if frame is not None:
        frame.setdefault(name, state.slots.get(name))
    if "A" in flags:
        state.assign_keys(name, {})
    if isinstance(value, re.Match):
        word = assign(state, value, exports)
    elif value is not None and name.isidentifier():
        state.assign(name, value, exports)
        word = state.marks.word(value)
    elif frame is not None and "A" not in flags:
        state.assign_all(name, [])
    elif command == "export" or exports:
        state.put(name, (slot or Slot((state.value(name),), line=state.line))._replace(exported=exports))
    if command != "export" and set(flags) & set("ilu"):  # these change whatever is assigned
        state.stop_following(name)
        return None
    return word


def run_builtin(state: State, name: str, words: list[Word], given: str | None) -> bool:
    """Runs a command of the shell's own that changes its variables, modes or folder. False for any other."""
    if _names_unknown_variable(name, words):
        state.forget_all()
    elif name == "shopt":
        if any(word.text in _UNFOLLOWED_MODES or word.unknowns for word in words):
            state.stop_following_all()
    elif name in ("cd", "pushd", "popd"):
        _move(state, name, _operands(words))
    elif name == "set":
        _set(state, words)
    elif name == "shift":
        _shift(state, words[0].number if words else 1)
    elif name == "unset":
        _unset(state, words)
    elif name == "let":
        for word in words:
            calculate(state, word.marked)
    elif name in ("read", "mapfile", "readarray", "getopts"):
        _read(state, name, words, given)
    elif name == "printf" and len(words) > 2 and words[0].text == "-v":
        state.forget(words[1].text)
    else:
        return False
    return True


def _operands(words: list[Word]) -> list[Word]:
    return [word for word in words if not word.text.startswith("-") or word.text == "-"]


def _shift(state: State, count: int | None) -> None:
    slot = state.get(ARGUMENTS)
    if slot and slot.counted and count is not None:
        state.assign_all(ARGUMENTS, list(slot.items[count:] if count <= len(slot.items) else slot.items))
    else:
        state.forget(ARGUMENTS)


def _unset(state: State, words: list[Word]) -> None:
    for word in _operands(words):
        if "[" in word.text:
            state.forget(word.text.partition("[")[0])
        elif words[0].text == "-f":
            state.put(function_key(word.text), None)
        else:
            state.assign_all(word.text, [" \t\n"] if word.text == "IFS" else [])


def _names_unknown_variable(command: str, words: list[Word]) -> bool:
    if command == "printf":
        return len(words) > 1 and words[0].text == "-v" and bool(words[1].unknowns)
    return command in ("read", "mapfile", "readarray", "unset") and any(word.unknowns for word in words[-1:])


def _move(state: State, name: str, operands: list[Word]) -> None:
    stack = state.get(_FOLDERS) or Slot(())
    if name == "popd":
        change_folder(state, state.marks.word(stack.items[-1]) if stack.items else None)
        state.assign_all(_FOLDERS, list(stack.items[:-1]))
        return
    if name == "pushd":
        state.assign_all(_FOLDERS, [*stack.items, state.value("PWD")])
    if operands and operands[0].text != "-":
        change_folder(state, operands[0])
    else:
        change_folder(state, state.marks.word(state.value("OLDPWD" if operands else "HOME")))


def _set(state: State, words: list[Word]) -> None:
    sign = ""
    for at, word in enumerate(words):
        if sign or (word.text.startswith(("-", "+")) and word.text != "--"):
            for mode in [word.text] if sign else word.text[1:]:
                if mode in _MODES:
                    state.assign_all(_MODES[mode], ["on" if (sign or word.text[0]) == "-" else "off"])
            sign = word.text[0] if not sign and word.text.endswith("o") else ""
        else:
            state.assign_words(ARGUMENTS, words[at + (word.text == "--") :])
            return


def _read(state: State, command: str, words: list[Word], given: str | None) -> None:
    names = [word.text for word in words if word.text.isidentifier()]
    if len(names) == 1 and given is not None:
        flags = "".join(word.text[1:] for word in words if word.text.startswith("-")).replace("r", "")
        if command == "read" and flags == "d" and _reads_all_unchanged(state, words, given):
            state.assign(names[0], given.strip(" \t\n"))
            return
        if (items := _items_read(state, command, flags, given)) is not None:
            state.assign_all(names[0], items)
            return
    for name in [*names, "OPTARG", "OPTIND"] if command == "getopts" else names or ["REPLY"]:
        state.forget(name)


def _reads_all_unchanged(state: State, words: list[Word], given: str) -> bool:
    """Whether a `read -d` takes its whole input, as `read -r -d ''` does."""
    keeps_backslashes = any(word.text.startswith("-r") for word in words) or "\\" not in given
    return keeps_backslashes and any(word.text == "" for word in words) and not state.get("IFS")


def _items_read(state: State, command: str, flags: str, given: str) -> list[str] | None:
    """The array that `read -a` or `mapfile -t` makes of its input. None if that is not known."""
    if not state.marks.has_shape(given) or "\\" in given:
        return None
    if command == "read" and flags == "a" and (known(given) is not None or not state.get("IFS")):
        return [piece for piece in split(state, given.partition("\n")[0]) if piece]
    return given.splitlines() if command != "read" and flags == "t" else None
