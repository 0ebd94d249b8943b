"""Parses shell code into plain statements, whose words are still as they were written."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import NamedTuple

from tree_sitter import Node, Parser

from gputui.lint.shell.quoting import tokens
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
MOST_DEPTH = 40
_RESERVED = frozenset(("then", "else", "elif", "fi", "do", "done", "esac", "}", "if", "for", "while", "case", "{"))
_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_JOINED = ("list", "pipeline", "redirected_statement", "negated_command")
_BLOCKS = ("if_statement", "for_statement", "while_statement", "case_statement", "function_definition")
_WHOLE = (*_SIMPLE, *_JOINED, *_BLOCKS, "comment", ";", "&")
_REDIRECTS = ("file_redirect", "herestring_redirect", "heredoc_redirect")
_REDIRECT = re.compile(r"(\d*)(<<<|&>>?|>>|[<>]&|>\||<>|[<>])(.*)", re.DOTALL)


class Document(NamedTuple):
    """A here-document."""

    text: str
    line: int
    expands: bool
    lacks: str = ""  # the word that should close it, where none does


class Tree:
    """tree-sitter's syntax tree. Where that departs from bash, it is shown a mended copy of the same length."""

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
        """Takes here-documents out, leaving a plain `<`: tree-sitter misreads what follows `<<`, and where they end."""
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
    """Finds where a here-document's closing word begins and ends. The end of a substitution may follow it at once."""
    while start < len(source):
        end = source.index(b"\n", start)
        line = source[start:end]
        line = line.lstrip(b"\t") if indented else line
        if line in names:
            return start, end + 1 if line == names[0] else end - 1
        start = end + 1
    return len(source), len(source)


class Redirect(NamedTuple):
    operator: str
    descriptor: str
    target: str
    document: Document | None = None


@dataclass(slots=True, eq=False)
class Statement:
    """A statement. One that is of no subclass could not be parsed."""

    line: int
    redirects: list[Redirect] = field(default_factory=list, kw_only=True)
    background: bool = field(default=False, kw_only=True)
    negated: bool = field(default=False, kw_only=True)


@dataclass(slots=True, eq=False)
class Simple(Statement):
    last_line: int
    words: list[str]


@dataclass(slots=True, eq=False)
class Test(Statement):
    words: list[str]  # between `[[` and `]]`


@dataclass(slots=True, eq=False)
class Sum(Statement):
    code: str  # between `((` and `))`


@dataclass(slots=True, eq=False)
class Group(Statement):
    body: list[Statement]
    subshell: bool = False


@dataclass(slots=True, eq=False)
class Pipeline(Statement):
    body: list[Statement]


@dataclass(slots=True, eq=False)
class Chain(Statement):
    body: list[Statement]
    operators: list[str]  # `&&` or `||`, between them


class Clause(NamedTuple):
    condition: list[Statement]
    body: list[Statement]


@dataclass(slots=True, eq=False)
class If(Statement):
    clauses: list[Clause]
    otherwise: list[Statement]


@dataclass(slots=True, eq=False)
class While(Statement):
    condition: list[Statement]
    body: list[Statement]
    until: bool = False


@dataclass(slots=True, eq=False)
class For(Statement):
    name: str
    words: list[str]
    body: list[Statement]


@dataclass(slots=True, eq=False)
class Case(Statement):
    word: str
    arms: list[list[Statement]]  # with an empty one, unless a pattern is `*`
    falls_through: bool


@dataclass(slots=True, eq=False)
class Function(Statement):
    name: str
    body: Statement


class ParsedCode:
    """The statements of some shell code."""

    def __init__(self, text: str) -> None:
        self.tree = Tree(text)
        self.doubtful = self.tree.had_error  # bash may refuse it
        self.simple_commands: list[Simple] = []  # in the order of the text
        self._depth = 0
        root = self.tree.root
        self.statements = self._block([root] if root.is_error else root.children)

    def _text(self, node: Node) -> str:
        return self.tree.text(node.start_byte, node.end_byte)

    def _block(self, nodes: list[Node]) -> list[Statement]:
        block: list[Statement] = []
        for node in nodes:
            kind = node.type
            if kind == "&" and block:
                block[-1].background = True
            elif node.is_error:  # what follows may belong to a block whose start was lost
                return block + self._sound_start(node)
            elif kind != "comment" and node.is_named:
                block.append(self._statement(node))
            elif kind == ";;":
                self.doubtful = True
        self.doubtful |= not block
        return block

    def _sound_start(self, error: Node) -> list[Statement]:
        """The whole statements with which a part begins that the parser gave up on."""
        sound = list(takewhile(lambda node: node.type in _WHOLE and not node.has_error, error.children))
        last = sound.pop() if sound else error  # it may go on in what is lost
        return [*self._block(sound), Statement(self.tree.line(last.start_byte))]

    def _statement(self, node: Node) -> Statement:
        line = self.tree.line(node.start_byte)
        if self._depth >= MOST_DEPTH:
            return Statement(line)
        self._depth += 1
        statement = self._simple(node, line) if node.type in _SIMPLE else self._compound(node, line)
        self._depth -= 1
        if isinstance(statement, Simple) and node.type not in _JOINED:
            self.simple_commands.append(statement)
        return statement

    def _simple(self, node: Node, line: int) -> Statement:
        simple = Simple(line, self.tree.line(node.end_byte - 1), [])
        children = [node] if node.type == "variable_assignment" else node.children
        if any(child.is_error for child in children) or not self._gather(children, simple, simple.words):
            return self._respelled(node, line)
        if simple.words and simple.words[0] in _RESERVED:
            self.doubtful = True
            return Statement(line)
        return simple

    def _respelled(self, node: Node, line: int) -> Statement:
        """Reads a command that tree-sitter got wrong, if it is only words."""
        self.doubtful = True
        found = list(tokens(self._text(node)))
        if all(token.is_word and not token.unclosed for token in found):
            return Simple(line, self.tree.line(node.end_byte - 1), [token.text for token in found])
        return Statement(line)

    def _gather(self, nodes: list[Node], statement: Statement, words: list[str]) -> bool:
        """Joins nodes that touch into one word. False where the parser ran over the end of a line."""
        source, end = self.tree.source, -1
        for node in nodes:
            start, stop = node.byte_range
            gap = source[end:start].replace(b"\\\n", b"") if end >= 0 else b" "
            if b"\n" in gap:
                return False
            kind, end = node.type, stop
            if kind in _REDIRECTS:
                if not self._redirect(node, statement, words):
                    return False
            elif kind == "subshell":
                return False
            elif kind != "comment" and stop > start:
                text = source[start:stop].decode(errors="replace")
                if gap or not words:
                    words.append(text)
                else:
                    words[-1] += text
        return True

    def _redirect(self, node: Node, statement: Statement, words: list[str]) -> bool:
        """Adds a redirection, and the words after its target, which tree-sitter takes for more targets."""
        at = next((child.start_byte for child in node.children if not child.is_named), -1)
        document = self.tree.documents.get(at)
        text = self.tree.without_documents[node.start_byte : node.end_byte].decode(errors="replace")
        found = _REDIRECT.fullmatch(text)
        rest = list(tokens(found[3])) if found else []
        if not found or not rest or not all(token.is_word for token in rest):
            return False
        statement.redirects.append(Redirect("<<" if document else found[2], found[1], rest[0].text, document))
        words += [token.text for token in rest[1:]]
        return True

    def _compound(self, node: Node, line: int) -> Statement:
        kind, children = node.type, node.children
        if kind in _JOINED:
            return self._joined(node, line)
        if kind == "test_command":
            words = [token.text for token in tokens(self._text(node)) if token.text != "\n"]
            if words[:1] == ["[["]:
                return Test(line, words[1:-1])
            if words[:1] == ["["]:
                return Simple(line, self.tree.line(node.end_byte - 1), words)
        if children and children[0].type == "((":
            return Sum(line, self._text(node)[2:-2])
        if any(child.is_error for child in children):
            return Statement(line)
        if kind in ("compound_statement", "subshell", "do_group"):
            return Group(line, self._block(children), kind == "subshell")
        if kind == "if_statement":
            return self._if(children, line)
        if kind == "case_statement" and (value := node.child_by_field_name("value")):
            return self._case(self._text(value), [arm.children for arm in children if arm.type == "case_item"], line)
        body = node.child_by_field_name("body")
        return self._with_body(node, body, line) if body else Statement(line)

    def _with_body(self, node: Node, body: Node, line: int) -> Statement:
        kind, inner = node.type, self._statement(body)
        if kind == "while_statement":
            return While(line, self._block(node.children[1:-1]), [inner], node.children[0].type == "until")
        head = self.tree.text(node.children[0].end_byte, body.start_byte)
        if kind == "for_statement" and (words := [token.text for token in tokens(head) if token.is_word]):
            self.doubtful |= words[1:2] not in ([], ["in"])
            return For(line, words[0], words[2:] if words[1:] else ['"$@"'], [inner])
        if kind == "c_style_for_statement":
            return While(line, [Sum(line, head.partition("((")[2].rpartition("))")[0])], [inner])
        if kind == "function_definition" and (name := node.child_by_field_name("name")):
            self._gather(node.children_by_field_name("redirect"), inner, [])
            return Function(line, self._text(name), inner)
        return Statement(line)

    def _joined(self, node: Node, line: int) -> Statement:
        """Groups a list or pipeline anew, since tree-sitter hangs a redirection on the whole list before it."""
        chain, stages = Chain(line, [], []), list[Statement]()
        ahead, negated = [node], False
        while ahead:
            item = ahead.pop()
            kind = item.type
            if kind in _JOINED:
                ahead += reversed(item.children)
                if item.children[0].type in _REDIRECTS:
                    stages.append(Simple(line, line, []))
            elif kind in _REDIRECTS and stages:
                last = stages[-1]
                if not self._redirect(item, last, last.words if isinstance(last, Simple) else []):
                    self.doubtful = True
                    return Statement(line)
                if isinstance(last, Simple):
                    last.last_line = self.tree.line(item.end_byte - 1)
            elif kind in ("&&", "||"):
                chain.body.append(_piped(stages, negated, line))
                chain.operators.append(kind)
                stages, negated = [], False
            elif kind == "!":
                negated = not negated
            elif item.is_named and kind != "comment":
                stages.append(self._statement(item))
        chain.body.append(_piped(stages, negated, line))
        return chain if chain.operators else chain.body[0]

    def _if(self, children: list[Node], line: int) -> Statement:
        own = [child for child in children if child.type not in ("elif_clause", "else_clause")]
        statement = If(line, [self._clause(own)], [])
        for child in children:
            if child.type == "elif_clause":
                statement.clauses.append(self._clause(child.children))
            elif child.type == "else_clause":
                statement.otherwise = self._block(child.children)
        return statement

    def _clause(self, nodes: list[Node]) -> Clause:
        then = next((at for at, node in enumerate(nodes) if node.type == "then"), len(nodes))
        return Clause(self._block(nodes[:then]), self._block(nodes[then:]))

    def _case(self, word: str, arms: list[list[Node]], line: int) -> Statement:
        bodies, has_default = [], False
        for nodes in arms:
            end = next((at for at, node in enumerate(nodes) if node.type == ")"), 0)
            has_default |= any(self._text(pattern) == "*" for pattern in nodes[:end])
            bodies.append(self._block([node for node in nodes[end:] if node.type != ";;"]))
        falls_through = any(nodes[-1].type in (";&", ";;&") for nodes in arms)
        return Case(line, word, bodies if has_default else [*bodies, []], falls_through)


def _piped(stages: list[Statement], negated: bool, line: int) -> Statement:
    statement = stages[0] if len(stages) == 1 else Pipeline(stages[0].line if stages else line, stages)
    statement.negated = negated
    return statement
