"""Text as people really save and paste it: its encodings, and what word processors and web pages do to it."""

import codecs
import re
import unicodedata

from gputui.model.errors import InputError

_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212\udc96\udc97"  # the last two as Windows-1252 saves them
_PLAIN = {
    **dict.fromkeys("\u201c\u201d\u201e\u201f\udc93\udc94", '"'),
    **dict.fromkeys("\u2018\u2019\u201a\udc91\udc92", "'"),
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\udca0", " "),
    **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\u00ad", ""),
    **dict.fromkeys(_DASHES, "-"),
}
_PIECE = r"""("[^"]*"|'[^']*'|(?<!\S)#.*)|(?:(?<=\s)|^)([-""" + _DASHES + r"""]{1,2})(?=([\w-]+))|(.)"""
_PROSE = r"(?:--(?:job-name|comment|output|error|chdir)[= ]|-[JoeD] ?)\S*$"


def wide_encoding(data: bytes) -> str | None:
    """The codec of a UTF-16 or UTF-32 file, with or without a byte-order mark."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    head = data[:200]
    for codec, zeros, letters in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if len(head) > 3 and zeros.count(0) > 0.9 * len(zeros) and 0 not in letters:
            return codec
    return None


def decode(data: bytes, name: str) -> str:
    """A file's text. Bytes that are not UTF-8 survive, so that it can be written back as it was."""
    codec = wide_encoding(data)
    text = data.decode(codec, "replace") if codec else data.decode("utf-8", "surrogateescape")
    if "\0" in text:
        raise InputError(f"{name} is a binary file, not text")
    return text


def plain_lines(text: str) -> str:
    """The text with Unix line ends and ordinary blanks."""
    for odd, plain in (("\r\n", "\n"), ("\r", "\n"), ("\ufeff", ""), ("\xa0", " "), ("\udca0", " "), ("\x1a", "")):
        text = text.replace(odd, plain)
    return text if text.isascii() else text.encode(errors="replace").decode()


def straighten(text: str) -> tuple[str, str]:
    """The text with plain dashes, quotes and blanks, and the first odd character. Quoted text and comments stay."""
    if text.isascii():
        return text, ""
    faults = []

    def blank(found: re.Match[str]) -> str:
        if found[1] or _PLAIN.get(found[0], "x").strip():
            return found[0]
        faults.append(found[0])
        return _PLAIN[found[0]]

    def mark(found: re.Match[str]) -> str:
        piece = found[0]
        if found[2] and not piece.isascii():
            faults.append(piece.strip("-")[0])
            return "--" if len(piece) > 1 or re.match("[a-z]{3}", found[3]) else "-"
        if piece not in _PLAIN:
            return piece
        in_a_name = re.search(_PROSE, found.string[: found.start()])
        apostrophe = piece == "\u2019" and not {"\u2018", "\u201a"} & set(text)
        if in_a_name and (piece in _DASHES or apostrophe):
            return piece
        faults.append(piece)
        return _PLAIN[piece]

    straight = re.sub(_PIECE, mark, re.sub(_PIECE, blank, text))
    return straight, faults[0] if faults else ""


def character_name(character: str) -> str:
    """Names a character that cannot be told by its look, as in "en dash (U+2013)"."""
    if "\udc80" <= character <= "\udcff":  # a byte that is not UTF-8
        character = character.encode(errors="surrogateescape").decode("cp1252")
    if character < " " or character == "\x7f":
        return f"control character ^{chr(ord(character) ^ 64)} (U+{ord(character):04X})"
    return f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
