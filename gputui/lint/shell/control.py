"""Follows the order in which statements run: branches, loops and subshells.

It never works out which way a condition goes, or how often a loop runs. A condition that depends on something outside,
such as a file or the script's arguments, can go either way. Any other is a *switch*: the script itself may have
settled it, as with `[ $DEBUG = 1 ]`, so the commands behind it may be switched off for good.
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal, NamedTuple

from gputui.lint.shell import parser
from gputui.lint.shell.assignments import ASSIGNMENT, DECLARES
from gputui.lint.shell.commands import Gap, JobShell, Redirection, Starter, Trace, Word
from gputui.lint.shell.expansion import calculate, expand, expand_text
from gputui.lint.shell.state import State

Leaving = Literal["", "exit", "exit-by-switch", "return", "break", "continue"]
_STATEMENT_COST = 30
_SPARE_BUDGET = 300_000
_FILE_TEST = re.compile("-[bcdefhLprsSwx]")
# After these, `&&` asks a question. After any other command it only stops at a failure.
_QUESTIONS = frozenset(
    ("[", "test", "grep", "egrep", "command", "which", "type", "hash", "pgrep", "kill", "cmp", "diff", "ls", "ping")
)


class Enclosure(NamedTuple):
    """What encloses the statement in hand."""

    starters: tuple[Starter, ...] = ()
    subshells: tuple[int, ...] = ()
    redirections: tuple[Redirection, ...] = ()
    shift: int = 0  # from the lines of code inside a string to the script's
    last_line: int = 2**31
    given: str | None = None  # the input, where it is known
    conditional: bool = False
    may_be_off: bool = False
    tested: bool = False
    after_success: bool = False
    loop: int = 0
    endless: bool = False
    put_behind_by: tuple[int, ...] | None = None
    in_pipeline: bool = False
    piped: bool = False
    in_substitution: bool = False

    def line(self, line: int) -> int:
        return min(line + self.shift, self.last_line)

    def in_a_branch(self, is_switch: bool) -> "Enclosure":
        return self._replace(conditional=True, may_be_off=self.may_be_off or is_switch)


class Control(ABC):
    """Walks the statements. `reader.Reader` adds what a simple command does."""

    def __init__(self, job: JobShell, size: int) -> None:
        self.state = State(job, _SPARE_BUDGET + 25 * size, self.substitute)
        self.trace = Trace([], [], [], [])
        self.place = Enclosure()
        self.leaving: Leaving = ""
        self.may_have_left: frozenset[Leaving] = frozenset()
        self.output: list[str | None] | None = None  # gathered only where something reads it
        self.switches = 0  # how many have been passed
        self._numbers = itertools.count(1)
        self._changed_by: dict[parser.Statement, set[str]] = {}  # so that nested loops are not tried anew each time

    @abstractmethod
    def substitute(self, code: str) -> str | None: ...

    @abstractmethod
    def simple(self, statement: parser.Simple) -> None: ...

    @abstractmethod
    def define(self, function: parser.Function) -> None: ...

    @abstractmethod
    def redirect(self, redirects: list[parser.Redirect]) -> None: ...

    def gap(self, kind: Literal["unparsed", "unknown-code", "sourced", "limit"]) -> None:
        self.trace.gaps.append(Gap(kind, self.state.line))
        self.prints(None)

    def prints(self, text: str | None) -> None:
        if self.output is not None:
            self.output.append(text)

    def here(self) -> Enclosure:
        """What encloses the statement in hand, given that an earlier one may have left.

        An `exit` on something outside, as in `[ -f data ] || exit`, is only a guard.
        """
        return self.place.in_a_branch(is_switch=True) if self.may_have_left - {"exit"} else self.place

    def note_test(self, words: list[str]) -> None:
        """Counts a test as a switch, unless each of its parts looks at a file or at a value from outside."""
        parts = itertools.groupby(words, lambda word: word in ("-a", "-o", "&&", "||"))
        if not all(is_sign or any(map(self._is_from_outside, part)) for is_sign, part in parts):
            self.switches += 1

    def _is_from_outside(self, text: str) -> bool:
        return bool(_FILE_TEST.fullmatch(text)) or self.state.marks.is_inherited(text)

    def block(self, statements: list[parser.Statement]) -> None:
        for statement in statements:
            if self.leaving:
                return
            self.run(statement)
            if self.state.budget < 0:
                self.gap("limit")
                return

    def within(self, place: Enclosure, statements: list[parser.Statement]) -> None:
        outer, self.place = self.place, place
        self.block(statements)
        self.place = outer

    def run(self, statement: parser.Statement) -> None:
        state, place, output = self.state, self.place, self.output
        state.line = place.line(statement.line)
        state.budget -= _STATEMENT_COST
        if state.nesting >= parser.MOST_DEPTH or state.budget < 0:
            self.gap("limit")
            return
        state.nesting += 1
        if statement.negated:
            self.place = place._replace(tested=True)
        if statement.redirects:
            self.redirect(statement.redirects)
        if statement.background:
            with self.subshell():
                self.place = self.place._replace(put_behind_by=place.subshells)
                self._dispatch(statement)
        else:
            self._dispatch(statement)
        state.nesting -= 1
        self.place, self.output = place, output

    @contextmanager
    def subshell(self) -> Iterator[None]:
        state = self.state
        checkpoint, place, left = state.checkpoint(), self.place, self.may_have_left
        where = state.sight, state.under, state.host_here, state.gpus_differ
        self.place = place._replace(subshells=(*place.subshells, next(self._numbers)))
        yield
        state.roll_back(checkpoint)
        state.sight, state.under, state.host_here, state.gpus_differ = where
        self.place, self.may_have_left, self.leaving = place, left, ""

    def captured(self, action: Callable[[], None]) -> str | None:
        """Follows some code in a subshell, and gives what it prints. None if that is not known."""
        outer, pieces = self.output, list[str | None]()
        self.output = pieces
        with self.subshell():
            before = self.may_have_left
            action()
            is_known = self.may_have_left == before and None not in pieces
        self.output = outer
        return "".join(piece or "" for piece in pieces) if is_known else None

    def settle(self, checkpoint: int, way_out: Leaving) -> None:
        """Ends a function, a loop or a pass. If it may have been left early, what it changed is not known."""
        if way_out in self.may_have_left:
            for name in self.state.changed(checkpoint):
                self.state.forget(name)
            self.may_have_left -= {way_out}
            self.prints(None)
            if self.leaving == "exit":
                self._may_leave()
        if self.leaving == way_out:
            self.leaving = ""

    def _may_leave(self) -> None:
        """Makes the way out that is being taken one that may have been taken."""
        if way := self._take_leaving():
            self.may_have_left |= {"exit-by-switch" if way == "exit" else way}

    def _take_leaving(self) -> Leaving:
        way, self.leaving = self.leaving, ""
        return way

    def _dispatch(self, statement: parser.Statement) -> None:
        match statement:
            case parser.Simple():
                self.simple(statement)
            case parser.Test():
                self.note_test([expand_text(self.state, word) for word in statement.words])
            case parser.Sum():
                calculate(self.state, expand_text(self.state, statement.code, quoted=True))
                self.switches += 1
            case parser.Group(subshell=True):
                with self.subshell():
                    self.block(statement.body)
            case parser.Group():
                self.block(statement.body)
            case parser.Pipeline():
                self._pipeline(statement)
            case parser.Chain():
                self._chain(statement)
            case parser.If():
                self._if(statement)
            case parser.Case():
                self._case(statement)
            case parser.For():
                self._for(statement)
            case parser.While():
                self._while(statement)
            case parser.Function():
                self.define(statement)
            case _:
                self.gap("unparsed")
                self.state.forget_all()

    def _if(self, statement: parser.If) -> None:
        switches, place, first = self.switches, self.place, statement.clauses[0]
        if list(map(_command_of, first.condition)) == ["true"]:
            self.block(first.body)
            return
        for clause in statement.clauses:
            self.within(place._replace(tested=True), clause.condition)
            place = place.in_a_branch(self.switches > switches)
        self._either([*(clause.body for clause in statement.clauses), statement.otherwise], self.switches > switches)

    def _case(self, case: parser.Case) -> None:
        is_switch = not self.state.marks.is_inherited(expand_text(self.state, case.word))
        self.switches += is_switch
        if case.falls_through:
            for arm in case.arms:
                self._either([arm, []], is_switch)
        else:
            self._either(case.arms, is_switch)

    def _either(self, branches: list[list[parser.Statement]], is_switch: bool) -> None:
        """Follows each of the branches of which one runs, and keeps what they agree on."""
        if self.leaving:
            return
        state, place = self.state, self.place.in_a_branch(is_switch)
        checkpoint, printed, before = state.checkpoint(), len(self.output or ()), self.may_have_left
        outcomes, ways, left = [], set[Leaving](), before
        for branch in branches:
            self.may_have_left = before
            self.within(place, branch)
            changes = state.roll_back(checkpoint)
            ways.add(way := self._take_leaving())
            if way != "exit":
                outcomes.append(changes)
            left |= self.may_have_left
        state.merge(outcomes)
        if len(ways) == 1:
            self.leaving = ways.pop()
        if is_switch and "exit" in ways:
            ways.add("exit-by-switch")
        self.may_have_left = left | (ways - {""})
        if len(self.output or ()) > printed:
            self.prints(None)

    def _pipeline(self, pipeline: parser.Pipeline) -> None:
        given = self.place.given
        for stage in pipeline.body:
            piped = self.place.piped or stage is not pipeline.body[-1]
            given = self.captured(partial(self._stage, stage, piped, given))
        self.prints(given)

    def _stage(self, stage: parser.Statement, piped: bool, given: str | None) -> None:
        self.within(self.place._replace(in_pipeline=True, piped=piped, given=given), [stage])

    def _chain(self, chain: parser.Chain) -> None:
        """Follows `a && b || c`. Up to the first question or `||`, it is a sequence that stops at a failure."""
        outer, switches = self.place, self.switches
        may_have_failed = has_asked = False
        for statement, sign in zip(chain.body, ["&&", *chain.operators]):
            if sign == "||" and not may_have_failed:
                continue
            self.place = outer._replace(tested=outer.tested or statement is not chain.body[-1])
            if not may_have_failed:
                self.block([statement])
            elif sign == "&&" and not has_asked and not _changes_course(statement):
                self.within(self.place._replace(after_success=True), [statement])
            else:
                self._either([[statement], []], self.switches > switches)
            may_have_failed = may_have_failed or not _only_assigns(statement)
            has_asked = has_asked or sign == "||" or _is_question(statement) or self.switches > switches
        self.place = outer

    def _for(self, loop: parser.For) -> None:
        state, words = self.state, expand(self.state, loop.words)
        if not words:
            return
        with self._looping():
            if len(words) == 1 and _is_one_word(words[0]):
                state.assign(loop.name, words[0].marked)
            else:
                state.forget(loop.name)
            if not any(map(_is_one_word, words)):  # it may have no pass
                is_open = any(word.globs or state.marks.is_inherited(word.marked) for word in words)
                self.place = self.place.in_a_branch(is_switch=not is_open)
            self._any_passes(loop, loop.body)

    def _while(self, loop: parser.While) -> None:
        commands = {"" if loop.until else _command_of(statement) for statement in loop.condition}
        with self._looping():
            switches = self.switches
            if commands <= {"true", ":", "sleep"}:
                self.place = self.place._replace(endless=True)
            self.within(self.place._replace(tested=True), loop.condition)
            if commands <= {"true", ":"}:
                self._any_passes(loop, loop.body)
            elif not self.leaving:
                self.place = self.place.in_a_branch(self.switches > switches)
                self._any_passes(loop, [*loop.body, *loop.condition])

    @contextmanager
    def _looping(self) -> Iterator[None]:
        place, checkpoint, left = self.place, self.state.checkpoint(), self.may_have_left
        self.place = self.here()._replace(loop=next(self._numbers), given=None)
        self.may_have_left = left - {"break", "continue"}
        yield
        self.settle(checkpoint, "break")
        self.place, self.may_have_left = place, self.may_have_left | left

    def _any_passes(self, loop: parser.Statement, body: list[parser.Statement]) -> None:
        """Follows one pass for all. It is tried again until every variable that it changes is unknown at its start."""
        state, left = self.state, self.may_have_left
        forgotten = self._changed_by.setdefault(loop, set())
        for name in sorted(forgotten):
            state.forget(name)
        commands, scripts = len(self.trace.commands), len(self.trace.scripts)
        while True:
            checkpoint = state.checkpoint()
            self.block(body)
            self.settle(checkpoint, "continue")
            self._may_leave()
            fresh = [name for name in state.changed(checkpoint) if name not in forgotten]
            changes = state.roll_back(checkpoint)
            for name in fresh:
                state.forget(name, state.slots.get(name), changes[name])
            if not fresh or state.budget < 0:
                break
            forgotten.update(fresh)
            del self.trace.commands[commands:], self.trace.scripts[scripts:]
            self.may_have_left = left
        self.prints(None)


def _is_one_word(word: Word) -> bool:
    return not word.splits and not word.globs


def _command_of(statement: parser.Statement) -> str:
    """The first word of a simple command that is not negated. Empty for any other statement."""
    return "".join(statement.words[:1]) if isinstance(statement, parser.Simple) and not statement.negated else ""


def _only_assigns(statement: parser.Statement) -> bool:
    """Whether it only sets variables, and so cannot fail."""
    if not isinstance(statement, parser.Simple) or not _command_of(statement):
        return False
    is_plain = all(ASSIGNMENT.fullmatch(word) and "$(" not in word and "`" not in word for word in statement.words)
    return is_plain or statement.words[0] in DECLARES


def _is_question(statement: parser.Statement) -> bool:
    if isinstance(statement, parser.Simple) and not statement.negated:
        return bool(statement.words) and statement.words[0] in _QUESTIONS
    return True


def _changes_course(statement: parser.Statement) -> bool:
    """Whether it is there to steer the script, as the last command of `work && done=1` or `work && break` is."""
    if not isinstance(statement, parser.Simple):
        return not isinstance(statement, parser.Pipeline)
    words = statement.words
    return bool(words) and (words[0] in ("exit", "return", "break", "continue") or all("=" in word for word in words))
