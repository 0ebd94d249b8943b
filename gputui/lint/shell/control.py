"""The order in which statements run: branches, loops and subshells."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal, NamedTuple

from gputui.lint.shell import parser
from gputui.lint.shell.commands import Gap, JobShell, Redirection, Starter, Trace
from gputui.lint.shell.conditions import all_of, any_of, double_test, negated
from gputui.lint.shell.expansion import calculate, expand, expand_pattern, expand_text, integer, matches
from gputui.lint.shell.state import PIPEFAIL, State, known

Status = bool | None  # whether a command succeeded
Leaving = Literal["", "exit", "return", "break", "continue"]
_MOST_PASSES = 16
_STATEMENT_COST = 30
_SPARE_BUDGET = 300_000
_UNROLLING_BUDGET = 6_000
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
    tested: bool = False
    after_success: bool = False
    in_loop: bool = False
    repeats: bool = False
    endless: bool = False
    put_behind_by: tuple[int, ...] | None = None
    in_pipeline: bool = False
    piped: bool = False
    in_substitution: bool = False

    def line(self, line: int) -> int:
        return min(line + self.shift, self.last_line)


class Control(ABC):
    def __init__(self, job: JobShell, size: int) -> None:
        self.state = State(job, _SPARE_BUDGET + 25 * size, self.substitute)
        self.body = Trace([], [], [], [])
        self.place = Enclosure()
        self.leaving: Leaving = ""
        self.may_have_left: frozenset[Leaving] = frozenset()
        self.output: list[str | None] | None = None  # gathered only where something reads it
        self._unrolling = _UNROLLING_BUDGET
        self._numbers = itertools.count()
        self._changed_by: dict[parser.Statement, set[str]] = {}  # so that nested loops are not tried anew each time

    @abstractmethod
    def substitute(self, code: str) -> str | None: ...

    @abstractmethod
    def simple(self, statement: parser.Simple) -> Status: ...

    @abstractmethod
    def define(self, function: parser.Function) -> None: ...

    @abstractmethod
    def redirect(self, redirects: list[parser.Redirect]) -> None: ...

    def gap(self, kind: Literal["unparsed", "unknown-code", "sourced", "limit"]) -> None:
        self.body.gaps.append(Gap(kind, self.state.line))
        self.prints(None)

    def prints(self, text: str | None) -> None:
        if self.output is not None:
            self.output.append(text)

    def block(self, statements: list[parser.Statement]) -> Status:
        status: Status = True
        for statement in statements:
            if self.leaving:
                break
            status = self.run(statement)
            if self.state.budget < 0:
                self.gap("limit")
                return None
        return status

    def within(self, place: Enclosure, statements: list[parser.Statement]) -> Status:
        outer, self.place = self.place, place
        status = self.block(statements)
        self.place = outer
        return status

    def run(self, statement: parser.Statement) -> Status:
        state, place, output = self.state, self.place, self.output
        state.line = place.line(statement.line)
        state.budget -= _STATEMENT_COST
        if state.nesting >= parser.MOST_DEPTH or state.budget < 0:
            self.gap("limit")
            return None
        state.nesting += 1
        if statement.negated:
            self.place = place._replace(tested=True)
        if statement.redirects:
            self.redirect(statement.redirects)
        status: Status = True
        if statement.background:
            with self.subshell():
                self.place = self.place._replace(put_behind_by=place.subshells)
                self._dispatch(statement)
        else:
            status = self._dispatch(statement)
        state.nesting -= 1
        self.place, self.output = place, output
        return negated(status) if statement.negated else status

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

    def captured(self, action: Callable[[], Status]) -> tuple[Status, str | None]:
        outer, pieces = self.output, list[str | None]()
        self.output = pieces
        with self.subshell():
            before = self.may_have_left
            status = action()
            sure = self.may_have_left == before and None not in pieces
        self.output = outer
        return status, "".join(piece or "" for piece in pieces) if sure else None

    def settle(self, checkpoint: int, *ways_out: Leaving) -> bool:
        """Ends a function or a pass. If it may have been left early, what it changed is not known."""
        unsure = not self.may_have_left.isdisjoint(ways_out)
        if unsure:
            for name in self.state.changed(checkpoint):
                self.state.forget(name)
            self.may_have_left = self.may_have_left.difference(ways_out)
            self.prints(None)
            if self.leaving == "exit":
                self.may_have_left, self.leaving = self.may_have_left | {"exit"}, ""
        if self.leaving in ways_out:
            self.leaving = ""
        return unsure

    def _dispatch(self, statement: parser.Statement) -> Status:
        match statement:
            case parser.Simple():
                return self.simple(statement)
            case parser.Test():
                return double_test(self.state, statement.words)
            case parser.Sum():
                number = integer(calculate(self.state, expand_text(self.state, statement.code, quoted=True)))
                return None if number is None else number != 0
            case parser.Group(subshell=True):
                with self.subshell():
                    status = self.block(statement.body)
                    return None if self.may_have_left else status
            case parser.Group():
                return self.block(statement.body)
            case parser.Pipeline():
                return self._pipeline(statement)
            case parser.Chain():
                return self._chain(statement)
            case parser.If():
                return self._if(statement)
            case parser.Case():
                return self._case(statement)
            case parser.For():
                self._for(statement)
            case parser.While():
                self._while(statement)
            case parser.Function():
                self.define(statement)
                return True
            case _:
                self.gap("unparsed")
                self.state.forget_all()
        return None

    def _if(self, statement: parser.If) -> Status:
        branches: list[list[parser.Statement]] = []
        last = statement.otherwise
        for condition, body in statement.clauses:
            place = self.place._replace(tested=True, conditional=self.place.conditional or bool(branches))
            status = self.within(place, condition)
            if status:
                last = body
                break
            if status is None:
                branches.append(body)
        return self._either([*branches, last]) if branches else self.block(last)

    def _either(self, branches: list[list[parser.Statement]], place: Enclosure | None = None) -> Status:
        if self.leaving:
            return None
        state, place = self.state, (place or self.place)._replace(conditional=True)
        checkpoint, printed, before = state.checkpoint(), len(self.output or ()), self.may_have_left
        outcomes, ways, statuses, left = [], set[Leaving](), set[Status](), before
        for branch in branches:
            self.may_have_left = before
            statuses.add(self.within(place, branch))
            changes = state.roll_back(checkpoint)
            ways.add(way := self._take_leaving())
            if way != "exit":
                outcomes.append(changes)
            left |= self.may_have_left
        state.merge(outcomes)
        if len(ways) == 1:
            self.leaving = ways.pop()
        self.may_have_left = left | (ways - {""})
        if len(self.output or ()) > printed:
            self.prints(None)
        return statuses.pop() if len(statuses) == 1 else None

    def _take_leaving(self) -> Leaving:
        way, self.leaving = self.leaving, ""
        return way

    def _pipeline(self, pipeline: parser.Pipeline) -> Status:
        given, statuses = self.place.given, list[Status]()
        for stage in pipeline.body:
            piped = self.place.piped or stage is not pipeline.body[-1]
            status, given = self.captured(partial(self._stage, stage, piped, given))
            statuses.append(status)
        self.prints(given)
        return statuses[-1] if statuses and self.state.flag(PIPEFAIL) is False else None

    def _stage(self, stage: parser.Statement, piped: bool, given: str | None) -> Status:
        return self.within(self.place._replace(in_pipeline=True, piped=piped, given=given), [stage])

    def _chain(self, chain: parser.Chain) -> Status:
        status: Status = True
        asked, outer = False, self.place
        for statement, sign in zip(chain.body, ["&&", *chain.operators]):
            place = outer._replace(tested=outer.tested or statement is not chain.body[-1])
            if self.leaving or status == (sign == "||"):
                continue
            if status is not None:
                status = self.within(place, [statement])
            elif sign == "&&" and not asked and not _changes_course(statement):
                status = all_of((None, self.within(place._replace(after_success=True), [statement])))
            else:
                self._either([[statement], []], place)
            asked = asked or (status is None and (sign == "||" or _is_question(statement)))
        return status

    def _case(self, case: parser.Case) -> Status:
        text = known(expand_text(self.state, case.word))
        branches: list[list[parser.Statement]] = []
        if any(arm.falls_through for arm in case.arms):
            for arm in case.arms:
                self._either([arm.body, []])
            return None
        for arm in case.arms:
            patterns = [expand_pattern(self.state, pattern) for pattern in arm.patterns]
            fits = "*" in patterns or any_of(
                None if text is None or pattern is None else matches(text, pattern) for pattern in patterns
            )
            if fits:
                return self._either([*branches, arm.body]) if branches else self.block(arm.body)
            if fits is None:
                branches.append(arm.body)
        return self._either([*branches, []])

    def _for(self, loop: parser.For) -> None:
        state, words = self.state, expand(self.state, loop.words)
        counted, nested = not any(word.splits or word.globs for word in words), self.place.in_loop
        with self._looping():
            for at, word in enumerate(words if counted else []):
                if (at and len(words) > _MOST_PASSES) or (self._unrolling < 0 and (at or nested)):
                    break
                state.assign(loop.name, word.marked)
                if not self._pass(loop.body):
                    return
            else:
                if counted:
                    return
            state.forget(loop.name)
            self._any_passes(
                loop, loop.body, surely=counted or any(not word.splits and not word.globs for word in words)
            )
            if counted and self._unrolling > 0 and not self.leaving:  # the last value is often the largest
                state.assign(loop.name, words[-1].marked)
                self._pass(loop.body)

    def _while(self, loop: parser.While) -> None:
        body = [*loop.body, loop.step] if loop.step else loop.body
        with self._looping():
            if not loop.until and all(map(_always_succeeds, loop.condition)):
                self.place = self.place._replace(endless=True)
            for count in range(_MOST_PASSES + 1):
                checkpoint = self.state.checkpoint()
                status = self.within(self.place._replace(tested=True), loop.condition)
                if status == loop.until or self.leaving:
                    return
                if status is None or count == _MOST_PASSES or (count and self._unrolling < 0):
                    break
                if not self._pass(loop.body, loop.step):
                    return
                if not self.state.changed(checkpoint):
                    break
            self._any_passes(loop, [*body, *loop.condition], surely=False)

    @contextmanager
    def _looping(self) -> Iterator[None]:
        place, checkpoint, left = self.place, self.state.checkpoint(), self.may_have_left
        self.place = place._replace(in_loop=True, conditional=place.conditional or bool(left - {"exit"}), given=None)
        self.may_have_left = left - {"break", "continue"}
        yield
        self.settle(checkpoint, "break")
        self.place, self.may_have_left = place, self.may_have_left | left

    def _pass(self, body: list[parser.Statement], step: parser.Statement | None = None) -> bool:
        """Whether the loop goes on."""
        checkpoint, budget, unrolling = self.state.checkpoint(), self.state.budget, self._unrolling
        self.block(body)
        self.settle(checkpoint, "continue")
        if step:
            self.block([step])
        self._unrolling = unrolling - (budget - self.state.budget)
        return not self.leaving and self.state.budget >= 0

    def _any_passes(self, loop: parser.Statement, body: list[parser.Statement], surely: bool) -> None:
        """One pass for all: it is tried again until every variable that it changes is unknown at its start."""
        state, outer, left = self.state, self.place, self.may_have_left
        forgotten = self._changed_by.setdefault(loop, set())
        for name in sorted(forgotten):
            state.forget(name)
        self.place = outer._replace(repeats=True, conditional=outer.conditional or not surely)
        commands, scripts = len(self.body.commands), len(self.body.scripts)
        while True:
            checkpoint = state.checkpoint()
            self._pass(body)
            self.may_have_left, self.leaving = self.may_have_left | ({self.leaving} - {""}), ""
            fresh = [name for name in state.changed(checkpoint) if name not in forgotten]
            changes = state.roll_back(checkpoint)
            for name in fresh:
                state.forget(name, state.slots.get(name), changes[name])
            if not fresh or state.budget < 0:
                break
            forgotten.update(fresh)
            del self.body.commands[commands:], self.body.scripts[scripts:]
            self.may_have_left = left
        self.place = outer
        self.prints(None)


def _always_succeeds(statement: parser.Statement) -> bool:
    words = statement.words if isinstance(statement, parser.Simple) and not statement.negated else []
    return words[:1] in (["true"], [":"], ["sleep"])


def _is_question(statement: parser.Statement) -> bool:
    if isinstance(statement, parser.Simple) and not statement.negated:
        return bool(statement.words) and statement.words[0] in _QUESTIONS
    return True


def _changes_course(statement: parser.Statement) -> bool:
    """As in `work && done=1` and `work && break`."""
    if not isinstance(statement, parser.Simple):
        return not isinstance(statement, parser.Pipeline)
    words = statement.words
    return bool(words) and (words[0] in ("exit", "return", "break", "continue") or all("=" in word for word in words))
