"""Reads the values of script options from flags and from the screen's fields, and writes them back as text."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from gputui.model import format
from gputui.model.errors import InputError
from gputui.model.script_options import SCRIPT_LAUNCHERS, SCRIPT_OPTIONS, ScriptOption, ScriptOptions
from gputui.scripts.sweep import read_sweeps, sweep_words, sweeps_text
from gputui.syntax.quantities import whole_number


def with_flags(options: ScriptOptions, flags: Mapping[str, Sequence[str]]) -> ScriptOptions:
    """Sets the options that the command line names. `flags` has each flag's values, in the order given."""
    values = {name: _from_flag(row, flags[row.flag]) for name, row in SCRIPT_OPTIONS.items() if row.flag in flags}
    if "--copies" in flags and values.setdefault("launcher", "share") != "share":
        raise InputError("--copies goes with --launcher share")
    options = options._replace(**values)
    if "--runs" in flags and not options.checkpoint:
        raise InputError("--runs goes with --checkpoint")
    return options


def with_text(options: ScriptOptions, name: str, text: str) -> ScriptOptions:
    """Sets an option to what was typed into its field. An empty field gives the default."""
    row = SCRIPT_OPTIONS[name]
    texts = sweep_words(text) if row.kind == "sweeps" else [text]
    return options._replace(**{name: _value(row, texts) if text else getattr(ScriptOptions(), name)})


def text_of(options: ScriptOptions, name: str) -> str:
    """An option's value, as its field shows it."""
    value = getattr(options, name)
    match SCRIPT_OPTIONS[name].kind:
        case "names":
            return " ".join(value)
        case "sweeps":
            return sweeps_text(value)
    return str(value or "")


def _from_flag(row: ScriptOption, texts: Sequence[str]) -> Any:
    try:
        return _value(row, texts)
    except InputError as error:
        if row.kind in ("count", "port"):  # the other messages name the flag themselves
            raise InputError(f"{row.flag}: {error}") from None
        raise


def _value(row: ScriptOption, texts: Sequence[str]) -> Any:
    """Reads an option's value. Names and sweeps add up when the flag is repeated; of any other the last counts."""
    match row.kind:
        case "tick":
            return True
        case "count":
            return whole_number(texts[-1])
        case "port":
            if (port := whole_number(texts[-1])) not in range(1024, 65536):
                raise InputError(f"a user's server has a port from 1024 to 65535, and not {port}")
            return port
        case "path":
            return os.path.expanduser(texts[-1])
        case "names":
            return tuple(name for text in texts for name in text.replace(",", " ").split())
        case "sweeps":
            return read_sweeps(texts)
        case "launcher":
            if texts[-1] not in SCRIPT_LAUNCHERS:
                raise InputError(f"{row.flag} is {format.listed(SCRIPT_LAUNCHERS, 'or')}, not {texts[-1]}")
            return texts[-1]
