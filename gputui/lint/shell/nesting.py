"""Syntax errors. The parser rejects much that bash takes, so keywords and quotes must confirm its doubt."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from gputui.lint.shell.model import Fault, FaultKind
from gputui.lint.shell.quoting import Token, tokens
from gputui.lint.shell.statements import Program

_WANTS = {"if": "then", "elif": "then", "while": "do", "until": "do", "for": "do", "select": "do", "case": "esac"}
_WANTS |= {"then": "fi", "else": "fi", "do": "done", "{": "}", "(": ")"}
_CONTINUES = ("then", "do", "else", "elif")
_CLOSES = ("fi", "done", "esac", "}")
_JOINS = ("&&", "||", "|", "|&")
# These change the grammar, or have one of their own.
_UNSURE = re.compile(r"\b(?:expand_aliases|coproc)\b")


def syntax_error(program: Program) -> Fault | None:
    if not program.doubtful:
        return None
    text = program.tree.without_documents.decode(errors="replace")
    mistake = None if _UNSURE.search(text) else _Nesting(text).mistake()
    if mistake is None:
        return None
    if mistake.token.unclosed and max(program.tree.documents, default=0) > mistake.token.start:
        return None  # it may close in what was taken for a here-document
    line = text.count("\n", 0, mistake.token.start) + 1
    return Fault(mistake.kind, line, mistake.token.text[:40], mistake.expected)


class _Mistake(NamedTuple):
    kind: FaultKind
    token: Token
    expected: str = ""


class _Nesting:
    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.at = text, [*tokens(text), Token("\n", len(text), False)], 0
        self.opened: list[Token] = []
        self.at_start = True  # where a keyword counts as one
        self.needs_command = False

    def mistake(self) -> _Mistake | None:
        while self.at < len(self.tokens):
            token = self.tokens[self.at]
            self.at += 1
            if token.unclosed:
                return _Mistake("unclosed", token)
            if token.text == "[[" and self.at_start and all(later.text != "]]" for later in self._rest_of_test()):
                return _Mistake("unclosed", token, "]]")
            if token.is_word and "$(" in token.text and re.search(r"\bcase\b", token.text):
                return None  # the `)` of a pattern hides where this ends
            if not (self._word(token) if token.is_word else self._operator(token)):
                return _Mistake("unexpected", token, self._wanted())
        if self.opened:
            return _Mistake("unclosed", self.opened[-1], self._wanted())
        last = next((token for token in reversed(self.tokens) if token.text != "\n"), None)
        return _Mistake("unclosed", last, "command") if last and last.text in _JOINS else None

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
