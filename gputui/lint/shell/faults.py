"""Mistakes in the way that a script is written, whatever its commands do."""

import re
from collections.abc import Iterator
from itertools import islice

from gputui.lint.shell.model import Fault, FaultKind
from gputui.lint.shell.nesting import syntax_error
from gputui.lint.shell.statements import Program, Simple
from gputui.lint.shell.tree import Tree

_CUT = re.compile(rb"(?<!\\)\\(?:(?P<blank>[ \t]+\n)|(?P<trailing>[ \t]+#.*\n)|(?P<below>\n[ \t]*#.*\n))")
# Control characters, and in UTF-8 the no-break space and those of no width.
_INVISIBLE = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2\xa0|\xe2\x80[\x8b-\x8f]|\xef\xbb\xbf")
_NEXT_CODE = re.compile(rb"(?:[ \t]*#.*\n)*([ \t]*)(.*)")
_ARGUMENT = re.compile(rb"--?[A-Za-z]|\+*[\w-]+\.[\w.]+=|\++\w+=")
_OPTION = re.compile("--?[A-Za-z]")
# `[ -z "$a"]` happens to give the right answer.
_TEST_WITHOUT_BLANK = re.compile(r"""\[ (?!-z ).*[^ ]\]""")
_QUOTED = ("comment", "string", "string_content", "raw_string", "ansi_c_string")
_TEST_JOINED_TO_BRACKET = re.compile(rb"""(?m)^[ \t]*(?:if|elif|while|until) +(\[\[?)[-$"]""")  # tree-sitter takes it


def faults_of(program: Program) -> Iterator[Fault]:
    if error := syntax_error(program):
        yield error
    cuts = list(_cut_commands(program.tree))
    yield from cuts
    if not error and not program.doubtful:
        yield from _unclosed_documents(program.tree)
        if not cuts:  # which strand options too
            yield from _stranded_options(program)
    if not error:
        yield from filter(None, map(_misspaced, program.simple_commands))


def _cut_commands(tree: Tree) -> Iterator[Fault]:
    source, read_to = tree.without_documents, 0
    for found in _CUT.finditer(source):
        if found.start() < read_to:
            continue
        before = source[source.rfind(b"\n", 0, found.start()) + 1 : found.start()].strip()
        if before.startswith(b"#") or tree.node_at(found.start()).type in _QUOTED:
            continue
        if not (following := _NEXT_CODE.match(source, found.end())) or not following[2].strip():
            continue
        read_to, line = following.start(2), tree.line(found.start())
        if found.lastgroup != "below":
            yield Fault("blank-after-backslash" if found.lastgroup == "blank" else "comment-after-backslash", line)
            continue
        goes_on = _ARGUMENT.match(following[2]) or len(following[1]) > _indentation(tree, line)
        if goes_on and not before.endswith((b"&", b"|", b";")) and tree.node_at(found.end() - 1).type != "array":
            yield Fault("comment-cuts-command", line + 1)


def _indentation(tree: Tree, line: int) -> int:
    """Of the first line of the command that is continued to this one."""
    while line > 1 and tree.line_text(line - 1).endswith("\\"):
        line -= 1
    text = tree.line_text(line)
    return len(text) - len(text.lstrip())


def _stranded_options(program: Program) -> Iterator[Fault]:
    """A command that begins with an option was meant to go on from the one before."""
    for before, command in zip(program.simple_commands, program.simple_commands[1:]):
        if not _is_stranded(command) or _is_stranded(before) or command.line == before.last_line:
            continue
        last = program.tree.line_text(before.last_line)
        kind: FaultKind | None = None
        if last.endswith("\\"):
            kind = "comment-hides-backslash" if " #" in last else "empty-line-cuts-command"
        elif command.line == before.last_line + 1:
            kind = "comment-after-backslash" if "\\#" in last else "missing-backslash"
        if kind and before.words[:1] != ["exit"]:
            yield Fault(kind, before.last_line)


def _is_stranded(command: Simple) -> bool:
    return bool(command.words and _OPTION.match(command.words[0]))


def _unclosed_documents(tree: Tree) -> Iterator[Fault]:
    """bash only warns of them, so they count where the closing word is there in disguise, and commands follow it."""
    for document in tree.documents.values():
        lines = [line.strip() for line in document.text.rstrip().split("\n")] if document.lacks else []
        if document.lacks in lines[:-1]:
            yield Fault("unclosed-document", document.line + lines.index(document.lacks), document.lacks)


def _misspaced(command: Simple) -> Fault | None:
    words = command.words[1:] if command.words[:1] == ["export"] else command.words
    kind: FaultKind | None = None
    if len(words) > 1 and words[0].isidentifier() and words[1] == "=" and words[0] not in ("echo", "test", "printf"):
        kind = "blanks-in-assignment"
    elif _TEST_WITHOUT_BLANK.fullmatch(" ".join(words)):
        kind = "bracket-without-blank"
    return Fault(kind, command.line, words[0]) if kind else None


def joined_brackets(tree: Tree) -> Iterator[Fault]:
    for found in islice(_TEST_JOINED_TO_BRACKET.finditer(tree.without_documents), 1000):
        if tree.node_at(found.start(1)).type not in _QUOTED:
            yield Fault("bracket-without-blank", tree.line(found.start(1)), "[")


def control_characters(tree: Tree) -> Iterator[Fault]:
    """Between quotes they may be meant, as for colours."""
    for found in islice(_INVISIBLE.finditer(tree.without_documents), 1000):
        line_start = tree.source.rfind(b"\n", max(0, found.start() - 1000), found.start()) + 1
        if tree.node_at(found.start()).type not in _QUOTED and not tree.source.startswith(b"#", line_start):
            yield Fault("control-character", tree.line(found.start()), found[0].decode())
