"""Follows each command of a script, without running it, to the program that it starts in the end."""

import re
from functools import lru_cache
from typing import NamedTuple

from gputui.lint.shell import parser
from gputui.lint.shell.assignments import ASSIGNMENT, DECLARES, assign, declare, function_key, run_builtin
from gputui.lint.shell.commands import (
    ONLY_SETS_UP,
    InnerScript,
    JobShell,
    Redirection,
    ShellCommand,
    ShellMistake,
    Starter,
    StarterKind,
    Trace,
    Word,
    sourced_by,
)
from gputui.lint.shell.control import Control, Enclosure, Leaving
from gputui.lint.shell.expansion import expand, expand_text
from gputui.lint.shell.mistakes import control_characters, joined_brackets, mistakes_in
from gputui.lint.shell.parser import ParsedCode, Tree
from gputui.lint.shell.programs import made_by, printed, written_by
from gputui.lint.shell.starters import enter, new_shell, split_starter
from gputui.lint.shell.state import ARGUMENTS, ERREXIT, PIPEFAIL, Changes, VariablesThen, harmless, known, sources_in

_BROKEN_CONTINUATION = re.compile(r"\\[ \t]+(#|$)")
_LONGEST_STRING = 200  # lines
_STRICT_FIRST_LINE = re.compile(r"#!.*sh +-[a-z]*e")
_MOST_STARTERS = 24
_WAYS_OUT: dict[str, Leaving] = {"exit": "exit", "return": "return", "break": "break", "continue": "continue"}
_STEERS = ("[", "test", "true", "false", ":", "trap", "source", ".")
# What these print for `eval` sets only their own variables.
_SETS_UP = re.compile("conda|mamba|spack|module|pyenv|pixi|ssh-agent|direnv")
_FUNCTION_NAME = re.compile(r"[a-z]*_[a-z_]+")
_SILENT = frozenset(("sleep", "mkdir", "touch", "wait"))


class _DefinedFunction(NamedTuple):
    function: parser.Function
    place: Enclosure


class _Trap(NamedTuple):
    code: str
    starter: Starter
    may_be_off: bool


class _ShellCode(NamedTuple):
    """What a new shell runs."""

    text: str
    arguments: list[Word]  # from $0 on
    first_line: int | None = None  # of a here-document
    is_input: bool = False


@lru_cache(maxsize=256)
def _parsed(code: str) -> parser.ParsedCode:
    return parser.ParsedCode(code)


class Reader(Control):
    """Adds to the flow of statements what each simple command does."""

    def __init__(self, job: JobShell, size: int) -> None:
        super().__init__(job, size)
        self._functions: list[_DefinedFunction] = []
        self._calling: set[str] = set()
        self._frame: Changes | None = None
        self._traps: list[_Trap] = []
        self._last_line = 0

    def script(self, statements: list[parser.Statement]) -> None:
        """Follows a whole script. Its traps' commands come last, since it is not known when they run."""
        outer, self._traps = self._traps, []
        self.block(statements)
        for code, starter, may_be_off in {trap.code: trap for trap in self._traps}.values():
            with self.subshell():
                self.leaving = ""
                self.state.line = self._last_line = starter.line
                self.place = self.place.in_a_branch(may_be_off)._replace(starters=(*self.place.starters, starter))
                self.block(self._code(code))
        self._traps = outer

    def define(self, function: parser.Function) -> None:
        self.state.assign_all(function_key(function.name), [str(len(self._functions))])
        self._functions.append(_DefinedFunction(function, self.place))

    def substitute(self, code: str) -> str | None:
        """Follows the code of a `$(…)`, and gives what it prints."""
        state, start = self.state, len(self.trace.commands)
        lines = state.line, self._last_line

        def follow() -> None:
            self.place = self.place._replace(in_substitution=True, redirections=(), piped=False, given=None)
            self._last_line = max(lines)
            self.block(self._code(code))

        output = self.captured(follow)
        state.line, self._last_line = lines
        state.budget -= len(self.trace.commands) - start
        sources = sources_in("".join(word.marked for command in self.trace.commands[start:] for word in command.words))
        if output is None:
            return state.marks.unknown("output", f"$({code[:56]})") + sources
        text = output.rstrip("\n")
        return text + sources if text[-1:].isalnum() else text

    def redirect(self, redirects: list[parser.Redirect]) -> None:
        state, given, found = self.state, self.place.given, []
        for operator, descriptor, target, document in redirects:
            line = self.place.line(document.line) if document else state.line
            if document:
                state.budget -= len(document.text) // 4
                text = expand_text(state, document.text, True, True) if document.expands else document.text
            else:
                text = expand_text(state, target)
            found.append(Redirection(operator, descriptor, state.marks.word(text), line))
            if operator.startswith("<") and descriptor in ("", "0"):
                given = {"<<": text, "<<<": f"{text}\n"}.get(operator)
            elif descriptor in ("", "1"):
                self.output = None
        self.place = self.place._replace(redirections=(*self.place.redirections, *found[:16]), given=given)

    def simple(self, statement: parser.Simple) -> None:
        state, written = self.state, statement.words
        self._last_line = self.place.line(statement.last_line)
        settings = []
        for text in written:
            if not (found := ASSIGNMENT.fullmatch(text)):
                break
            settings.append(found)
        rest = written[len(settings) :]
        if rest and rest[0] in DECLARES:
            self._record([Word(rest[0], rest[0])], declare(state, rest[0], rest[1:], self._frame))
            if {"-f", "-p", "-F"} & set(rest):
                self.prints(None)
        elif words := expand(state, rest):
            before = {found[1]: state.slots.get(found[1]) for found in settings}
            self._command(words, {found[1]: assign(state, found, export=True) for found in settings})
            for name, slot in before.items():
                state.put(name, slot)
        else:
            self._record([], {state.marks.word(found[1]).text: assign(state, found) for found in settings})

    def _command(self, words: list[Word], assigned: dict[str, Word]) -> None:
        state, name, folder = self.state, words[0].text, self.state.folder()
        if function := state.get(function_key(name)):
            self._call(known(function.items[0]), words)
        elif name == "time" and words[1:] and state.get(function_key(words[1].text)):
            self._command(words[1:], assigned)
        elif name == "eval":
            self._eval(words)
        elif name in DECLARES:  # out of a variable
            quoted = ["'" + word.marked.replace("'", "'\\''") + "'" for word in words[1:]]
            self._record(words[:1], declare(state, name, quoted, self._frame))
        elif name in _WAYS_OUT or name in _STEERS:
            self._record(words, assigned)
            self._steer(name, words)
        elif run_builtin(state, name, words[1:], self.place.given):
            self._record(words, assigned).folder = folder
        else:
            self._launch(words, assigned)
            if name == "exec" and words[1:]:
                self.leaving = "exit"

    def _eval(self, words: list[Word]) -> None:
        if words[1:] and known(words[1].marked[:1]) is None and "/" not in words[1].marked and not words[2:]:
            self._record(words, {})
            self.gap("unknown-code")
            if not _SETS_UP.search(words[1].text):
                self.state.forget_all()
            return
        self._started("eval", words[:1])
        code = " ".join(word.marked for word in words[1:])
        self.block(self._checked_code(code))
        if words[1:] and words[1].splits and known(code[:1]) is None:
            self.state.forget_all()

    def _steer(self, name: str, words: list[Word]) -> None:
        """Runs a command of the shell's own that bears on which commands run."""
        if name in ("[", "test"):
            self.note_test([word.marked for word in words[1:]])
        elif name in ("source", "."):
            self.gap("sourced")
            if words[1:] and not ONLY_SETS_UP.search(sourced_by(words).text):
                self.state.forget_all()
        elif name == "trap":
            self._trap(words)
        else:
            self.switches += 1  # the script has fixed its status
            self._leave(_WAYS_OUT.get(name, ""), words[1:])

    def _leave(self, way: Leaving, operands: list[Word]) -> None:
        if way in ("break", "continue"):
            self.leaving = way if self.place.loop else ""
            if operands and operands[0].number != 1:  # which loop goes on is not followed
                self.gap("limit")
                self.state.stop_following_all()
        elif way == "exit" or self._frame is not None:
            self.leaving = way

    def _trap(self, words: list[Word]) -> None:
        if len(words) > 2 and not words[1].text.startswith("-"):
            starter = Starter("trap", self.state.line, tuple(words), operands=tuple(words[2:]))
            self._traps.append(_Trap(words[1].marked, starter, self.here().may_be_off))
            if any(signal.text not in ("EXIT", "0") for signal in starter.operands):
                self._stop_following_changes_of(words[1].marked)

    def _stop_following_changes_of(self, code: str) -> None:
        """Stops following the variables that a trap changes, as it may run between any two commands."""
        changed: list[str] = []
        trace, self.trace = self.trace, Trace([], [], [], [])

        def follow() -> None:
            checkpoint = self.state.checkpoint()
            self.block(self._code(code))
            changed.extend(self.state.changed(checkpoint))

        self.captured(follow)
        self.trace = trace
        for name in filter(str.isidentifier, changed):
            self.state.stop_following(name)

    def _call(self, index: str | None, words: list[Word]) -> None:
        state, name = self.state, words[0].text
        if not index or not index.isdecimal() or name in self._calling:
            self.gap("limit" if index else "unknown-code")
            state.forget_all()
            return
        function, home = self._functions[int(index)]
        self._started("function", words)
        outer, left, checkpoint = self._frame, self.may_have_left, state.checkpoint()
        frame = self._frame = {ARGUMENTS: state.slots.get(ARGUMENTS)}
        state.assign_words(ARGUMENTS, words[1:])
        place = self.here()._replace(shift=home.shift, last_line=home.last_line)
        self._calling.add(name)
        self.may_have_left = left - {"return"}
        self.within(place, [function.body])
        self._calling.discard(name)
        self.settle(checkpoint, "return")
        for variable, slot in frame.items():
            state.put(variable, slot)
        self._frame, self.may_have_left = outer, self.may_have_left | left

    def _started(self, kind: StarterKind, words: list[Word]) -> None:
        starter = Starter(kind, self.state.line, tuple(words))
        self.place = self.place._replace(starters=(*self.place.starters, starter))

    def _code(self, code: str, first_line: int | None = None) -> list[parser.Statement]:
        """Parses code from a string, and places it on the lines of the command that holds it, as near as is known."""
        state, lines = self.state, code.count("\n")
        state.budget -= 30 + len(code)
        if first_line is None:
            first = max(state.line, self._last_line - lines) if lines else state.line
            self.place = self.place._replace(shift=first - 1, last_line=max(first, self._last_line))
        else:
            self.place = self.place._replace(shift=first_line - 1, last_line=first_line + max(lines - 1, 0))
        return _parsed(code).statements if state.budget >= 0 else [parser.Statement(1)]

    def _checked_code(self, code: str, first_line: int | None = None) -> list[parser.Statement]:
        statements = self._code(code, first_line)
        if self.state.budget >= 0 and self.state.marks.has_shape(code) and not self.here().conditional:
            mistakes = mistakes_in(_parsed(code))
            self.trace.mistakes.extend(mistake._replace(line=self.place.line(mistake.line)) for mistake in mistakes)
        return statements

    def _launch(self, words: list[Word], assigned: dict[str, Word]) -> None:
        """Follows a command through its starters, to a program or to an inner shell."""
        state = self.state
        call = split_starter(state.marks, words, state.line)
        if call is None:
            self._program(words, assigned)
            return
        with self.subshell():
            while call and len(self.place.starters) < _MOST_STARTERS:
                starter, rest = call.starter, call.rest
                code = self._shell_code(starter, rest)
                if code is None and (starter.kind == "shell" or not rest):
                    if starter.kind in ("srun", "container"):  # an image has a program of its own
                        self.place = self.place._replace(starters=(*self.place.starters, starter))
                        words = []
                    break
                self.place = self.place._replace(starters=(*self.place.starters, starter))
                enter(state, starter)
                for name, value in call.settings.items():
                    state.assign(name, value.marked, export=True)
                if starter.kind in ("srun", "mpirun") and not _is_one_task(starter):
                    self.prints(None)
                if code is not None:
                    self._shell(starter, code)
                    return
                words, assigned = rest, assigned | call.settings
                call = split_starter(state.marks, words, state.line)
            else:
                if call:
                    self.gap("limit")
            self._program(words, assigned)

    def _shell_code(self, starter: Starter, rest: list[Word]) -> _ShellCode | None:
        if starter.kind == "ssh" and rest:
            return _ShellCode(" ".join(word.marked for word in rest), [])
        if starter.kind == "shell" and starter.has("c"):
            return _ShellCode(rest[0].marked, rest[1:]) if rest else None
        if starter.kind == "shell" and rest and not starter.has("s") and rest[0].text != "-":
            return None  # a file
        reads_input = starter.kind in ("shell", "ssh") or (starter.kind == "container" and starter.verb == "shell")
        if not reads_input or self.place.given is None:
            return None
        document = self._document()
        arguments = [starter.words[0], *(rest if starter.has("s") else [])]
        return _ShellCode(self.place.given, arguments, document.line if document else None, is_input=True)

    def _shell(self, starter: Starter, code: _ShellCode) -> None:
        new_shell(self.state, starter, code.arguments)
        if code.is_input:
            kept = tuple(found for found in self.place.redirections if not found.operator.startswith("<"))
            self.place = self.place._replace(given=None, redirections=kept)
        frame, self._frame = self._frame, None
        self.script(self._checked_code(code.text, code.first_line))
        self._frame = frame

    def _document(self) -> Redirection | None:
        """The here-document that the command reads, its own or from earlier in the pipeline."""
        earlier = self.trace.commands[-1].redirections if self.place.in_pipeline and self.trace.commands else ()
        found = [found for found in (*earlier, *self.place.redirections) if found.operator == "<<"]
        return found[-1] if found and found[-1].target.marked == self.place.given else None

    def _program(self, words: list[Word], assigned: dict[str, Word]) -> None:
        state, given = self.state, self.place.given
        document = self._document() if given is not None else None
        command = self._record(words, assigned)
        if not words:
            return
        command.makes += tuple(made_by(state.marks, words))
        if len(words) == 1 and words[0].unknowns and (words[0].splits or "/" not in words[0].text):
            self.gap("unknown-code")
            state.forget_all()
        elif state.has_run_unread_code and _FUNCTION_NAME.fullmatch(words[0].text):  # that code may have defined it
            state.forget_all()
        if document and command.name == "sbatch":
            self.trace.scripts.append(InnerScript(document.line, document.target, None, command))
        elif document and command.name in ("cat", "tee") and command.makes:
            self.trace.scripts.append(InnerScript(document.line, document.target, command.makes[-1], command))
        if self.output is not None and command.name not in _SILENT:
            passes_it_on = document and command.name == "cat" and not words[1:]
            self.prints(given if passes_it_on else printed(state, words, given))

    def _record(self, words: list[Word], assigned: dict[str, Word]) -> ShellCommand:
        state, place = self.state, self.here()
        command = ShellCommand(
            line=state.line,
            words=tuple(words),
            starters=place.starters,
            assigned=assigned,
            variables=VariablesThen(state),
            subshells=place.subshells,
            redirections=place.redirections,
            folder=state.folder(),
            conditional=place.conditional,
            may_be_off=place.may_be_off,
            tested=place.tested,
            after_success=place.after_success,
            loop=place.loop,
            endless=place.endless,
            put_behind_by=place.put_behind_by,
            piped=place.piped,
            in_substitution=place.in_substitution,
            errexit=state.flag(ERREXIT),
            pipefail=state.flag(PIPEFAIL),
            makes=tuple(written_by(place.redirections)) if place.redirections else (),
        )
        self.trace.commands.append(command)
        return command


def _is_one_task(starter: Starter) -> bool:
    tasks = starter.value("ntasks", "n", "np")
    return tasks is not None and tasks.number == 1


def trace_commands(text: str, job: JobShell | None = None, first_line: int = 1) -> Trace:
    """Lists the commands that a script would run. Its directives, if it has any, are comments."""
    program = ParsedCode(harmless(text))
    reader = Reader(job or JobShell(), len(text))
    shift = first_line - 1
    reader.place = reader.place._replace(shift=shift)
    if _STRICT_FIRST_LINE.match(text):
        reader.state.assign_all(ERREXIT, ["on"])
    reader.script(program.statements)
    trace = reader.trace
    inner = [_at_its_backslash(mistake, program.tree, shift) for mistake in trace.mistakes]
    own = (*mistakes_in(program), *control_characters(program.tree), *joined_brackets(program.tree))
    mistakes = [*(mistake._replace(line=mistake.line + shift) for mistake in own), *inner]
    return trace._replace(mistakes=list(dict.fromkeys(mistakes)), gaps=list(dict.fromkeys(trace.gaps)))


def _at_its_backslash(mistake: ShellMistake, tree: Tree, shift: int) -> ShellMistake:
    """Moves a cut command to its backslash: code in a string has lost its continued lines, and may be further up."""
    if mistake.kind not in ("blank-after-backslash", "comment-after-backslash"):
        return mistake
    lines = range(mistake.line - shift, max(0, mistake.line - shift - _LONGEST_STRING), -1)
    return mistake._replace(
        line=next((line + shift for line in lines if _BROKEN_CONTINUATION.search(tree.line_text(line))), mistake.line)
    )
