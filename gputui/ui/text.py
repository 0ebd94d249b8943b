"""Text for the screen. It is never markup, and it uses the terminal's own 16 colours, so light and dark both work."""

import locale
import os
import re
import textwrap
from collections.abc import Iterable

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.color import Color
from textual.filter import LineFilter

from gputui.model.format import printable

_LOCALE = os.environ.get("LC_ALL") or os.environ.get("LANG") or os.environ.get("LC_CTYPE") or ""
ASCII_ONLY = _LOCALE in ("C", "POSIX") or locale.getencoding().lower().replace("-", "") != "utf8"
_ASCII = dict(zip("█▒░▚■×·─━│┃╭╮╰╯┏┓┗┛…↑↓←→▸‹›●○◔✓✗▁▂▃▄▅▆▇", "#=-/#x.-=||++++++++~^v<>><>*o~+x       "))

ACCENT = "cyan"
URGENT = "bold magenta"  # yellow cannot be read on white
BADGES = {
    "starts": "bold black on green",
    "waits": "bold black on yellow",
    "never": "bold bright_white on red",
    "unknown": "bold reverse",
}
TONES = {"starts": "green", "waits": "", "never": "red", "unknown": "dim"}
Part = str | tuple[str, str] | Text


class AsciiOnly(LineFilter):
    """Draws in ASCII, for a terminal without UTF-8. It takes Textual's borders too, and keeps every width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            segment if segment.text.isascii() else segment._replace(text="".join(map(_in_ascii, segment.text)))
            for segment in segments
        ]


def _in_ascii(character: str) -> str:
    return character if character.isascii() else _ASCII.get(character, "?" * cell_len(character))


def plain(words: str) -> str:
    """Words without control characters, which a terminal would obey."""
    return printable(words).replace("\t", " ")


def one_line(pasted: str) -> str:
    """Joins pasted lines for a field, which would take only the first. Several commands stay several."""
    continued = re.sub(r" ?\\[\r\n]+\s*", " ", pasted)
    return "; ".join(plain(line) for line in continued.splitlines() if line.strip())


def text(*parts: Part) -> Text:
    """Joins parts into one line. Each is words, or words and their style."""
    joined = Text(no_wrap=True, overflow="ellipsis", end="")
    for part in parts:
        if isinstance(part, Text):
            joined.append_text(part)
        else:
            words, style = (part, "") if isinstance(part, str) else part
            joined.append(plain(words), style)
    return joined


def lines(rows: Iterable[Text], *, wrap: bool = False) -> Text:
    return Text("\n", no_wrap=not wrap, overflow="fold" if wrap else "ellipsis").join(rows)


def clipped(words: str, width: int) -> str:
    words = words.replace("\n", " ")
    return words if len(words) <= width else words[: max(0, width - 1)] + "…"


def clipped_in_front(words: str, width: int) -> str:
    """Cuts words off at the front: for a path, whose end tells most."""
    return words if len(words) <= width else "…" + words[len(words) - max(0, width - 1) :]


def folded(words: str, width: int, most: int, ending: str = " …") -> list[str]:
    """Wraps words into at most so many lines. Options such as --mem-per-cpu stay whole."""
    return textwrap.wrap(words, max(12, width), max_lines=most, placeholder=ending, break_on_hyphens=False)


def meter(amount: float | None, total: float, cells: int, style: str = "green") -> Text:
    """A bar with `amount` of `total` in use, which is what a filled cell means everywhere.

    Any amount shows, and so does any remainder.
    """
    if amount is None or not total:
        return text((("?" if total else " ") * cells, "dim"))
    filled = max(round(cells * min(1, amount / total)), int(amount > 0))
    if amount < total and cells > 1:
        filled = min(filled, cells - 1)
    return text(("■" * filled, style), ("·" * (cells - filled), "dim"))


def action_text(key: str, label: Part, action: str) -> Text:
    """A key and what it does. A click does the same."""
    words = text((key, f"bold {ACCENT}"), " ", label)
    words.stylize(Style.from_meta({"@click": f"screen.do('{action}')"}))
    return words


def hanging(mark: Part, words: str, width: int, style: str = "") -> list[Text]:
    """Wraps words beside a mark, such as a bullet, with a hanging indent."""
    indent = len(text(mark))
    first, *rest = folded(words, width - indent, 40) or [""]
    return [text(mark, (first, style)), *(text(" " * indent, (row, style)) for row in rest)]
