"""What the grammars share.

pyparsing reads phrases and what nests: constraints, moments, typed times. The flat spellings, which every start reads
by the thousand, take a regular expression, so that the start does not wait for pyparsing's import.
"""

import re
from typing import TYPE_CHECKING, Any

from gputui.model.errors import InputError

if TYPE_CHECKING:
    from pyparsing import ParserElement

DIGITS = "[0-9]{1,18}"


def number() -> "ParserElement":
    import pyparsing as pp

    return pp.Regex(DIGITS).set_parse_action(lambda found: int(found[0]))


def parse(grammar: "ParserElement", text: str, what: str) -> list[Any]:
    """The tokens of the whole text. Raises InputError, saying `what` was expected."""
    from pyparsing import ParseBaseException

    try:
        return grammar.parse_string(text, parse_all=True).as_list()
    except ParseBaseException:
        raise _refusal(text, what) from None


def matched(pattern: str, text: str, what: str) -> re.Match[str]:
    """The match of the whole text. Raises InputError, saying `what` was expected."""
    if found := re.fullmatch(pattern, text):
        return found
    raise _refusal(text, what)


def _refusal(text: str, what: str) -> InputError:
    return InputError(f"{text[:80]!r} is not {what}")
