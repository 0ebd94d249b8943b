"""Assignments, and the shell's own commands that change what it remembers."""

import re

from gputui.lint.shell.commands import Word
from gputui.lint.shell.expansion import calculate, expand, expand_text, integer, split
from gputui.lint.shell.programs import printed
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


def function_key(name: str) -> str:
    return f"{name}()"


def assign(state: State, written: re.Match[str], export: bool = False) -> Word:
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
        if old and old.integer:
            value = calculate(state, f"{name}+({value})" if appends else value)
        elif appends and old:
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
    """`a[key]=value`, or `a=([key]=value …)`."""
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
    """`frame` takes the values that a function's return brings back."""
    flags = "".join(word[1:] for word in written if word.startswith("-"))
    export = (command == "export" and "n" not in flags) or "x" in flags
    frame = frame if command not in ("export", "readonly") and "g" not in flags else None
    assigned = {}
    if command != "export" and "n" in flags:  # one name then stands for another
        state.stop_following_all()
    for text in (word for word in written if not word.startswith("-")):
        found = ASSIGNMENT.fullmatch(text)
        for setting in [text] if found else [word.marked for word in expand(state, [text])]:
            name, equals, value = (found[1], "=", "") if found else setting.partition("=")
            name = function_key(bare(name)) if "f" in flags else bare(name)
            if known(name) is None:  # as in `export $(cat .env)`
                state.forget_all()
                continue
            if frame is not None:
                frame.setdefault(name, state.slots.get(name))
            slot = state.get(name)
            if "i" in flags:
                state.put(name, (slot or Slot((), depth=state.sight.depth))._replace(integer=True))
            if "A" in flags:
                state.assign_keys(name, {})
            if found:
                assigned[name] = assign(state, found, export)
            elif equals and name.isidentifier():
                state.assign(name, value, export)
                assigned[name] = state.marks.word(value)
            elif frame is not None and "A" not in flags:
                state.assign_all(name, [])
            elif command == "export" or export:
                state.put(name, (slot or Slot((state.value(name),), line=state.line))._replace(exported=export))
            if command != "export" and set(flags) & set("lu"):
                state.stop_following(name)
                assigned.pop(name, None)
    return assigned


def run_builtin(state: State, name: str, words: list[Word], given: str | None) -> bool:
    """Whether it is one of them."""
    operands = [word for word in words if not word.text.startswith("-") or word.text == "-"]
    if _names_unknown_variable(name, words):
        state.forget_all()
    elif name == "shopt":
        if any(word.text in _UNFOLLOWED_MODES or word.unknowns for word in words):
            state.stop_following_all()
    elif name in ("cd", "pushd", "popd"):
        _move(state, name, operands)
    elif name == "set":
        _set(state, words)
    elif name == "shift":
        slot, count = state.get(ARGUMENTS), words[0].number if words else 1
        if slot and slot.counted and count is not None:
            state.assign_all(ARGUMENTS, list(slot.items[count:] if count <= len(slot.items) else slot.items))
        else:
            state.forget(ARGUMENTS)
    elif name == "unset":
        for word in operands:
            if "[" in word.text:
                state.forget(word.text.partition("[")[0])
            elif words[0].text == "-f":
                state.put(function_key(word.text), None)
            else:
                state.assign_all(word.text, [" \t\n"] if word.text == "IFS" else [])
    elif name == "let":
        for word in words:
            calculate(state, word.marked)
    elif name in ("read", "mapfile", "readarray", "getopts"):
        _read(state, name, words, given)
    elif name == "printf" and len(words) > 2 and words[0].text == "-v":
        text = printed(state, [Word(name, name), *words[2:]], None)
        state.assign(words[1].text, state.marks.unknown("output", f"${words[1].text}") if text is None else text)
    else:
        return False
    return True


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
    flags = "".join(word.text[1:] for word in words if word.text.startswith("-")).replace("r", "")
    reads_all = command == "read" and flags == "d" and any(word.text == "" for word in words)
    if reads_all and len(names) == 1 and given is not None and not state.get("IFS"):
        is_raw = any(word.text.startswith("-r") for word in words)
        if is_raw or "\\" not in given:
            state.assign(names[0], given.strip(" \t\n"))
            return
    if len(names) == 1 and given is not None and state.marks.has_shape(given) and "\\" not in given:
        if command == "read" and flags == "a" and (known(given) is not None or not state.get("IFS")):
            state.assign_all(names[0], [piece for piece in split(state, given.partition("\n")[0]) if piece])
            return
        if command != "read" and flags == "t":
            state.assign_all(names[0], given.splitlines())
            return
    for name in [*names, "OPTARG", "OPTIND"] if command == "getopts" else names or ["REPLY"]:
        state.forget(name)
