"""Finds mistakes in the way that a script is written, whatever its commands do."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from gputui.lint.directives import invisible_character
from gputui.lint.shell.commands import MistakeKind, ShellMistake
from gputui.lint.shell.parser import ParsedCode, Simple, Tree
from gputui.lint.shell.quoting import Token, tokens
from gputui.model.codes import Code
from gputui.model.findings import Finding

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
_WANTS = {"if": "then", "elif": "then", "while": "do", "until": "do", "for": "do", "select": "do", "case": "esac"}
_WANTS |= {"then": "fi", "else": "fi", "do": "done", "{": "}", "(": ")"}
_CONTINUES = ("then", "do", "else", "elif")
_CLOSES = ("fi", "done", "esac", "}")
_JOINS = ("&&", "||", "|", "|&")
# These change the grammar, or have one of their own.
_UNSURE = re.compile(r"\b(?:expand_aliases|coproc)\b")


# By the kind of cut: its cause, and its cure.
_CUTS: dict[MistakeKind, tuple[str, str]] = {
    "blank-after-backslash": ("a blank follows the backslash", "remove the blank"),
    "comment-after-backslash": ("a comment follows the backslash", "move the comment above"),
    "comment-cuts-command": ("a comment cannot be continued", "move the comment above"),
    "comment-hides-backslash": ("the backslash is inside a comment", "move the comment above"),
    "empty-line-cuts-command": ("an empty line follows the backslash", "remove the empty line"),
    "missing-backslash": ("no backslash continues this line", "add one"),
}


def mistake_finding(mistake: ShellMistake) -> Finding:
    kind, line, token, expected = mistake
    if kind == "control-character":
        return invisible_character(token, line)
    if kind in _CUTS:
        cause, cure = _CUTS[kind]
        message = f"{cause}, so the command ends here, and the next line runs as one of its own; {cure}"
        may_be_left_over = kind in ("missing-backslash", "empty-line-cuts-command")
        return Finding(Code.CUT_COMMAND, message, line, downgrade_to_warning=may_be_left_over)
    if kind == "unclosed-document":
        message = f"{token} closes its here-document only with no blank before or after it, so no command below runs"
    elif kind == "blanks-in-assignment":
        message = f"with blanks around the =, bash does not set {token}; write {token}=…"
    elif kind == "bracket-without-blank":
        message = "a test needs a blank after its [ and before its ], so this one always fails"
    else:
        what = _unclosed(token, expected) if kind == "unclosed" else _unexpected(token, expected)
        message = f"syntax error: {what}. The job waits for its turn, and then bash stops here"
    bash_goes_on = kind in ("blanks-in-assignment", "bracket-without-blank")
    return Finding(Code.SHELL_SYNTAX, message, line, downgrade_to_warning=bash_goes_on)


def _unclosed(token: str, expected: str) -> str:
    if expected == "command":
        return f"no command follows `{token}`"
    return f"`{token}` has no `{expected}`" if expected else f"`{token}` opens something that is never closed"


def _unexpected(token: str, expected: str) -> str:
    if token in ("for", "select"):
        return "this loop has no `do`"
    what = f"`{token}`" if token.strip() else "the end of the line"
    return f"{what} is not expected" + (f", with `{expected}` still to come" if expected else "")


def mistakes_in(program: ParsedCode) -> Iterator[ShellMistake]:
    if error := _syntax_error(program):
        yield error
    cuts = list(_cut_commands(program.tree))
    yield from cuts
    if not error and not program.doubtful:
        yield from _unclosed_documents(program.tree)
        if not cuts:  # which strand options too
            yield from _stranded_options(program)
    if not error:
        yield from filter(None, map(_misspaced, program.simple_commands))


def _cut_commands(tree: Tree) -> Iterator[ShellMistake]:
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
            yield ShellMistake(
                "blank-after-backslash" if found.lastgroup == "blank" else "comment-after-backslash", line
            )
            continue
        goes_on = _ARGUMENT.match(following[2]) or len(following[1]) > _indentation(tree, line)
        if goes_on and not before.endswith((b"&", b"|", b";")) and tree.node_at(found.end() - 1).type != "array":
            yield ShellMistake("comment-cuts-command", line + 1)


def _indentation(tree: Tree, line: int) -> int:
    """The indentation of the first line of the command that is continued to this one."""
    while line > 1 and tree.line_text(line - 1).endswith("\\"):
        line -= 1
    text = tree.line_text(line)
    return len(text) - len(text.lstrip())


def _stranded_options(program: ParsedCode) -> Iterator[ShellMistake]:
    """Finds a command that begins with an option, and so was meant to go on from the one before."""
    for before, command in zip(program.simple_commands, program.simple_commands[1:]):
        if not _is_stranded(command) or _is_stranded(before) or command.line == before.last_line:
            continue
        last = program.tree.line_text(before.last_line)
        kind: MistakeKind | None = None
        if last.endswith("\\"):
            kind = "comment-hides-backslash" if " #" in last else "empty-line-cuts-command"
        elif command.line == before.last_line + 1:
            kind = "comment-after-backslash" if "\\#" in last else "missing-backslash"
        if kind and before.words[:1] != ["exit"]:
            yield ShellMistake(kind, before.last_line)


def _is_stranded(command: Simple) -> bool:
    return bool(command.words and _OPTION.match(command.words[0]))


def _unclosed_documents(tree: Tree) -> Iterator[ShellMistake]:
    """Finds a here-document whose closing word has blanks around it, and commands below. bash only warns of it."""
    for document in tree.documents.values():
        lines = [line.strip() for line in document.text.rstrip().split("\n")] if document.lacks else []
        if document.lacks in lines[:-1]:
            yield ShellMistake("unclosed-document", document.line + lines.index(document.lacks), document.lacks)


def _misspaced(command: Simple) -> ShellMistake | None:
    words = command.words[1:] if command.words[:1] == ["export"] else command.words
    kind: MistakeKind | None = None
    if len(words) > 1 and words[0].isidentifier() and words[1] == "=" and words[0] not in ("echo", "test", "printf"):
        kind = "blanks-in-assignment"
    elif _TEST_WITHOUT_BLANK.fullmatch(" ".join(words)):
        kind = "bracket-without-blank"
    return ShellMistake(kind, command.line, words[0]) if kind else None


def joined_brackets(tree: Tree) -> Iterator[ShellMistake]:
    for found in islice(_TEST_JOINED_TO_BRACKET.finditer(tree.without_documents), 1000):
        if tree.node_at(found.start(1)).type not in _QUOTED:
            yield ShellMistake("bracket-without-blank", tree.line(found.start(1)), "[")


def control_characters(tree: Tree) -> Iterator[ShellMistake]:
    """Finds invisible characters outside quotes. Inside them they may be meant, as for colours."""
    for found in islice(_INVISIBLE.finditer(tree.without_documents), 1000):
        line_start = tree.source.rfind(b"\n", max(0, found.start() - 1000), found.start()) + 1
        if tree.node_at(found.start()).type not in _QUOTED and not tree.source.startswith(b"#", line_start):
            yield ShellMistake("control-character", tree.line(found.start()), found[0].decode())


def _syntax_error(program: ParsedCode) -> ShellMistake | None:
    """Finds the first syntax error. tree-sitter rejects much that bash takes, so `_Nesting` must confirm its doubt."""
    if not program.doubtful:
        return None
    text = program.tree.without_documents.decode(errors="replace")
    mistake = None if _UNSURE.search(text) else _Nesting(text).mistake()
    if mistake is None:
        return None
    if mistake.token.unclosed and max(program.tree.documents, default=0) > mistake.token.start:
        return None  # it may close in what was taken for a here-document
    line = text.count("\n", 0, mistake.token.start) + 1
    return ShellMistake(mistake.kind, line, mistake.token.text[:40], mistake.expected)


class _Misplaced(NamedTuple):
    kind: MistakeKind
    token: Token
    expected: str = ""


class _Nesting:
    """Checks that keywords, brackets and quotes open and close in order."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.at = text, [*tokens(text), Token("\n", len(text), False)], 0
        self.opened: list[Token] = []
        self.at_start = True  # where a keyword counts as one
        self.needs_command = False

    def mistake(self) -> _Misplaced | None:
        while self.at < len(self.tokens):
            token = self.tokens[self.at]
            self.at += 1
            if token.unclosed:
                return _Misplaced("unclosed", token)
            if token.text == "[[" and self.at_start and all(later.text != "]]" for later in self._rest_of_test()):
                return _Misplaced("unclosed", token, "]]")
            if token.is_word and "$(" in token.text and re.search(r"\bcase\b", token.text):
                return None  # the `)` of a pattern hides where this ends
            if not (self._word(token) if token.is_word else self._operator(token)):
                return _Misplaced("unexpected", token, self._wanted())
        if self.opened:
            return _Misplaced("unclosed", self.opened[-1], self._wanted())
        last = next((token for token in reversed(self.tokens) if token.text != "\n"), None)
        return _Misplaced("unclosed", last, "command") if last and last.text in _JOINS else None

    def _rest_of_test(self) -> Iterator[Token]:
        ahead = (self.tokens[at] for at in range(self.at, len(self.tokens)))
        return takewhile(lambda token: token.text != "[[", ahead)

    def _wanted(self) -> str:
        return _WANTS[self.opened[-1].text] if self.opened else ""

    def _next(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def _skip_to(self, *texts: str) -> None:
        while self.at < len(self.tokens) - 1 and self._next().text not in texts and not self._next().unclosed:
            self.at += 1

    def _word(self, token: Token) -> bool:
        text, was_empty = token.text, self.needs_command
        self.needs_command = False
        if not self.at_start or text in ("!", "time", "-p"):
            return True
        if text in _CONTINUES or text in _CLOSES:
            wanted = bool(self.opened) and (
                self.opened[-1].text == "then" if text in ("else", "elif") else text == self._wanted()
            )
            if was_empty or not wanted:
                return False
            self.opened.pop()
        if text in ("for", "select"):
            return self._loop_head(token)
        if text in _WANTS:
            self.opened.append(token)
            self.needs_command = text != "case"
            if text == "case":
                self._skip_to("in")
                self._skip_to(")", "esac")
                self.at += self._next().text == ")"
        elif text == "function":
            self.at += 1
        elif text == "[[":
            self._skip_to("]]")
            self.at += 1
        elif text not in _CLOSES:
            self.at_start = False
        return True

    def _loop_head(self, token: Token) -> bool:
        if self._next().text == "(":
            self.at += 1
            self._skip_sum()
        else:
            self.at += 1
            while self._next().text == "\n" and self.at < len(self.tokens):
                self.at += 1
            if self._next().text == "in":
                self._skip_to(";", "\n", ")")
        while self._next().text in (";", "\n") and self.at < len(self.tokens):
            self.at += 1
        if self._next().text != "{":
            self.opened.append(token)
        return self._next().text in ("do", "{")

    def _skip_sum(self) -> None:
        depth = 1
        while depth and self.at < len(self.tokens):
            depth += {"(": 1, ")": -1}.get(self._next().text, 0)
            self.at += 1

    def _operator(self, token: Token) -> bool:
        text, following = token.text, self._next()
        if "<" in text or ">" in text:
            self.needs_command = self.at_start = False
            self.at += not following.unclosed
            return following.is_word
        if text == "(":
            if following.text == ")":
                self.at += 1
            elif not self.at_start:
                return False
            elif following.text == "(" and following.start == token.start + 1:
                self._skip_sum()
                self.needs_command = False
            else:
                self.opened.append(token)
        elif text == ")":
            if self._wanted() != ")":
                return False
            self.opened.pop()
        elif text in (";;", ";&", ";;&"):
            if self._wanted() != "esac":
                return False
            self._skip_to(")", "esac")
            self.at += self._next().text == ")"
        elif text != "\n":
            if self.needs_command or self.at == 1 or self._next(-2).text in ("\n", ";", "&"):
                return False
            self.needs_command = text in _JOINS
        self.at_start = True
        return True
