"""The syntax tree. Where the parser departs from bash, it is shown a mended copy with every byte in its place."""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from tree_sitter import Node, Parser

from gputui.syntax.shell_lines import BASH

_HEADER = re.compile(rb"(?:#.*\n|\n)+")
_ESCAPE = re.compile(rb"\\(?:([ \tA-Za-z])|.)", re.DOTALL)
_LONE_BACKSLASH = re.compile(rb"(?m)^[ \t]*\\\n")
_LAST_SIGN = re.compile(rb"(?<=[ \t])=[=~](?=[ \t]*[\n;&|>)])")  # the parser waits for its right side
_SUM_IN_SUBSTITUTION = re.compile(rb"\$\((\(\([^()\n]*\)\)|\([^()\n]*\))(?=[ \t]*(?:&&|\||;))")  # `$((` is no sum here
_DOCUMENT = re.compile(rb"""(?<!<)<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+)""")
_LINE_REST = re.compile(rb"(?:\\.|[^\\\n])*\n", re.DOTALL)
# The parser stumbles over what is inside these, and nothing reads that from the tree.
_TRICKY = re.compile(
    rb"""\$\{[^{}"'`\n#]*(?:(?<=\w)##?[^{}"'`\n]*)?\}|\$\(\((?:[^()"'\n]|\([^()"'\n]*\))*\)\)|\$\[[^\[\]"'\n]*\]"""
    rb"""|\$\$|\$(?=[/.,:=\s])|(?<=\[\[ )[^\n]{1,400}?(?= \]\])|(?<=\s\[ )[^\n]{1,400}?(?= \][\s;])"""
)
_TEXT = ("comment", "string", "string_content", "raw_string", "ansi_c_string", "binary_expression")
# To bash these are letters like any other.
_PLAIN_BYTES = bytes.maketrans(bytes([0, 11, 12, 13, *range(128, 256)]), b"_" * 132)
_SUBSTITUTIONS = ((b"`", b"`"), (b"$(", b")"))
_MOST_ROUNDS = 4


class Document(NamedTuple):
    text: str
    line: int
    expands: bool
    lacks: str = ""  # the word that should close it, where none does


class Tree:
    def __init__(self, text: str) -> None:
        self.source = text.encode(errors="replace") + b"\n\n"  # the last line may end in a backslash
        self._starts = [0, *accumulate(len(line) + 1 for line in self.source.split(b"\n"))]
        self.documents: dict[int, Document] = {}  # by the place of the `<<`
        self.without_documents = self.source
        self._parse()
        for _ in range(_MOST_ROUNDS):  # a document that is misread may hide the next
            if b"<<" not in self.without_documents or not self._lift_documents():
                break
            self._parse()
        self.had_error = self.root.has_error
        if self.had_error:
            self._parse(simplified=True)

    def line(self, at: int) -> int:
        return bisect_right(self._starts, at)

    def text(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")

    def line_text(self, line: int) -> str:
        return self.text(self._starts[line - 1], self._starts[line] - 1)

    def node_at(self, at: int) -> Node:
        return self.root.descendant_for_byte_range(at, at + 1) or self.root

    def _parse(self, simplified: bool = False) -> None:
        shown = self.without_documents.translate(_PLAIN_BYTES)
        if b"\\" in shown:
            shown = _ESCAPE.sub(lambda found: b"__" if found[1] else found[0], shown)
            shown = _LONE_BACKSLASH.sub(lambda found: b" " * len(found[0]), shown)
        shown = _SUM_IN_SUBSTITUTION.sub(lambda found: b"$(" + b"_" * len(found[1]), shown)
        shown = _LAST_SIGN.sub(b"__", shown)
        if simplified:
            shown = _TRICKY.sub(lambda found: b"_" * len(found[0]), shown)
        if header := _HEADER.match(shown):  # often most of a script, and blanks are quicker to skip
            shown = b" " * header.end() + shown[header.end() :]
        self.root = Parser(BASH).parse(shown).root_node

    def _lift_documents(self) -> bool:
        """Each becomes a plain `<`. The parser knows neither all that may follow `<<` nor where bash ends the text."""
        source, mended = self.without_documents, bytearray(self.without_documents)
        line_end = done = 0
        for found in _DOCUMENT.finditer(source):
            if line_end <= found.start() < done or not self._opens_document(found.start()):
                continue
            if found.start() >= line_end:
                rest = _LINE_REST.match(source, found.end())
                line_end = done = rest.end() if rest else len(source)
            name = re.sub(rb"""['"\\]""", b"", found[2])
            before = source[max(source.rfind(b"\n", 0, found.start()), found.start() - 200, 0) : found.start()]
            closers = [name + closer for opener, closer in _SUBSTITUTIONS if opener in before]
            start, end, done = done, *_document_end(source, done, [name, *closers], bool(found[1]))
            text = self.text(start, end)
            text = re.sub(r"(?m)^\t+", "", text) if found[1] else text
            lacks = name.decode(errors="replace") if end == len(source) else ""
            self.documents[found.start()] = Document(text, self.line(start), name == found[2], lacks)
            mended[found.start() : found.end()] = b"<".ljust(len(found[0]), b"x")
            mended[start:done] = re.sub(rb"[^\n]", b" ", source[start:done])
        self.without_documents = bytes(mended)
        return done > 0

    def _opens_document(self, at: int) -> bool:
        node = self.node_at(at)
        return node.type not in _TEXT and not (node.type == "<<" and node.parent and node.parent.type in _TEXT)


def _document_end(source: bytes, start: int, names: list[bytes], indented: bool) -> tuple[int, int]:
    """Where the closing word begins and ends. The end of a substitution may follow it at once."""
    while start < len(source):
        end = source.index(b"\n", start)
        line = source[start:end]
        line = line.lstrip(b"\t") if indented else line
        if line in names:
            return start, end + 1 if line == names[0] else end - 1
        start = end + 1
    return len(source), len(source)
