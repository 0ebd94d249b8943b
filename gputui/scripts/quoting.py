"""Quotes words for bash, so that they arrive as typed, and indents its lines."""

import re
import shlex
from collections.abc import Sequence

from gputui.model.errors import InputError

_RESERVED = frozenset(
    "if then else elif fi case esac for select while until do done in function time coproc".split()  # noqa: SIM905
)


def quote(word: str) -> str:
    if "\0" in word:
        raise InputError(f"no program can take a NUL character, as in {word!r}")
    if not word.isprintable() or re.search("[\u2010-\u201f\u2212\u2033\u2036]|^~", word) or word.endswith("\\"):
        # Escapes keep the script free of CR, which sbatch refuses, and of what only looks like syntax.
        data = word.encode(errors="surrogateescape")
        escaped = (chr(byte) if 32 <= byte < 126 and byte not in b"\\'" else f"\\x{byte:02x}" for byte in data)
        return f"$'{''.join(escaped)}'"
    if re.search("[$`]", word):
        return '"' + re.sub(r'(["\\$`])', r"\\\1", word) + '"'
    return f"'{word}'" if word in _RESERVED else shlex.quote(word)


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def command(words: Sequence[str], quoted: Sequence[str]) -> str:
    """Joins a program's quoted words into a command. `words` are the same, unquoted."""
    if words[0].startswith("-") or not words[0]:
        raise InputError(f"{words[0]!r} is no program's name")
    sets_variable = re.match(r"\w+=", words[0])
    return " ".join(["env", *quoted] if sets_variable else quoted)
