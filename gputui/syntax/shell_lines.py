"""Which lines of a script a repair may touch. Any doubt of the parser's stops a repair."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

BASH = Language(tree_sitter_bash.language())
_QUOTED = ("string", "string_content", "raw_string", "ansi_c_string", "heredoc_body", "heredoc_content")


class ShellLines:
    """A script's lines under bash's syntax tree. They count from 1."""

    def __init__(self, lines: list[str]) -> None:
        encoded = [line.encode(errors="replace") + b"\n" for line in lines]
        self._starts = [0, *accumulate(map(len, encoded))]
        self.source = b"".join(encoded)
        self.root = Parser(BASH).parse(self.source).root_node

    def nodes(self) -> Iterator[Node]:
        """Every node of the tree, in the script's order."""
        ahead = [self.root]
        while ahead:
            node = ahead.pop()
            yield node
            ahead += reversed(node.children)

    def is_understood(self, line: int) -> bool:
        """Whether the tree can be trusted as far as this line."""
        return self._starts[line - 1] < self._first_doubt

    def ends_in_text(self, line: int) -> bool:
        """Whether the line's end belongs to a string or a here-document."""
        end = self._starts[line]
        node = self.root.descendant_for_byte_range(end - 1, end)
        return node is not None and node.type in _QUOTED

    def is_free_comment(self, line: int) -> bool:
        """Whether the line is a comment that is part of no command, and after which a command runs."""
        return self.is_understood(line) and self._starts[line - 1] in self._free_comments

    @cached_property
    def _free_comments(self) -> set[int]:
        free, latest = set[int](), list[int]()
        for node in self.root.children:
            if node.type != "comment":
                free.update(latest)
                latest.clear()
                name = node.child_by_field_name("name")
                if name and name.text in (b"exit", b"exec"):
                    break
            elif not self.source.endswith(b"\\\n", 0, node.start_byte):
                latest.append(node.start_byte)
        return free

    @cached_property
    def _first_doubt(self) -> int:
        for node in self.nodes():
            if node.is_error or node.is_missing or (node.type == "heredoc_redirect" and not self._ends_as_bash(node)):
                return node.start_byte
        return len(self.source)

    def _ends_as_bash(self, document: Node) -> bool:
        """Whether bash ends this here-document where the parser does, which takes the closing word too freely."""
        end = document.children[-1]
        before = self.source[self.source.rfind(b"\n", 0, end.start_byte) + 1 : end.start_byte]
        if any(child.type == "<<-" for child in document.children):
            before = before.lstrip(b"\t")
        continued = self.source.endswith(b"\\\n", 0, end.start_byte)
        return end.type == "heredoc_end" and not (before or continued) and self.source.startswith(b"\n", end.end_byte)
