"""What reading a script takes and gives: its commands, their words, and what starts them. Lines count from 1."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple


class Symbol(Enum):
    SET = "set"  # one word that is not empty, such as a job's id


@dataclass(frozen=True)
class JobShell:
    """What a batch shell knows at its start. A variable that is None is unset; one left out may hold anything."""

    variables: Mapping[str, str | Symbol | None] = field(default_factory=dict)
    nodes: int | None = None
    gpus_on_node: int | None = None
    folder: str | None = None


class VariableUse(NamedTuple):
    """A variable that was expanded on the way to a word."""

    name: str
    under: str  # "srun", "mpirun" or "ssh" for a shell that they start; empty for the batch shell and its children
    line: int


# Each of these stands for one word that is not empty.
SymbolKind = Literal["symbol", "per-task", "first-host", "other-host", "own-host"]
UnknownKind = SymbolKind | Literal["inherited", "not-exported", "output", "computed", "varies", "limit"]
SYMBOL_KINDS = frozenset(("symbol", "per-task", "first-host", "other-host", "own-host"))


class Unknown(NamedTuple):
    """A part of a word that cannot be known before the job runs."""

    kind: UnknownKind
    shown: str
    default: str | None = None  # the 8 of `${GPUS:-8}`: its value unless somebody outside says otherwise


class Word(NamedTuple):
    """A word as a program gets it."""

    text: str  # without quotes; an unknown part is shown as the shell would write it
    marked: str  # for this package alone: see state.py
    unknowns: tuple[Unknown, ...] = ()
    sources: frozenset[VariableUse] = frozenset()
    by_default: str | None = None  # the text, where every unknown part has a default
    splits: bool = False  # it may turn out to be no word, or several
    globs: bool = False

    @property
    def value(self) -> str | None:
        """Its text, if all of that is known."""
        return None if self.unknowns or self.globs else self.text

    @property
    def varies(self) -> bool:
        """Whether it holds a variable that was set in a way that is not followed, as in a branch or a loop."""
        return any(unknown.kind == "varies" for unknown in self.unknowns)

    @property
    def number(self) -> int | None:
        text = self.value or ""
        return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else None

    @property
    def name(self) -> str:
        """Its name as a program, without its folder."""
        return self.text.rpartition("/")[2]

    def came_from(self, *names: str) -> list[VariableUse]:
        return sorted(source for source in self.sources if source.name in names)


# Files that set up an environment, and leave the script's own variables and traps alone.
ONLY_SETS_UP = re.compile(r"(^|/)(activate|(conda|mamba)\.sh|\.?(bashrc|bash_profile|profile)|init/(ba)?sh)$|^/etc/")


def sourced_by(words: Sequence[Word]) -> Word:
    """The file of `source FILE`."""
    return words[2] if words[1].text == "--" and words[2:] else words[1]


class StarterOption(NamedTuple):
    name: str  # without dashes; for srun, the long name
    value: Word | None


StarterKind = Literal["srun", "mpirun", "ssh", "shell", "eval", "function", "trap", "container", "wrapper", "unknown"]


@dataclass(frozen=True, eq=False)
class Starter:
    """Something that starts a command. The commands of one `srun bash -c` share the same objects."""

    kind: StarterKind
    line: int
    words: tuple[Word, ...]  # its own, from its name on
    options: tuple[StarterOption, ...] = ()
    operands: tuple[Word, ...] = ()  # an image, a host, a trap's signals
    complete: bool = True  # false where more options may hide in something unknown

    @property
    def name(self) -> str:
        return self.words[0].name

    @property
    def is_apptainer(self) -> bool:
        return self.kind == "container" and self.name in ("apptainer", "singularity")

    @property
    def verb(self) -> str:
        return next((word.text for word in self.words[1:] if not word.text.startswith("-")), "")

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def value(self, *names: str) -> Word | None:
        return next((option.value for option in reversed(self.options) if option.name in names), None)


class Redirection(NamedTuple):
    operator: str
    descriptor: str
    target: Word  # for `<<` and `<<<`, the text
    line: int  # for `<<`, where the text begins


class Variable(NamedTuple):
    value: Word
    exported: bool | None  # None where branches differ
    line: int  # 0 for one of the job's


@dataclass(slots=True, eq=False)
class ShellCommand:
    """A command that the script would run, with all that is known of the moment when it does."""

    line: int
    words: tuple[Word, ...]  # the program behind all its starters; none for a bare assignment
    starters: tuple[Starter, ...]  # outermost first
    assigned: Mapping[str, Word]  # before it, by `env`, or by the command itself, as `export` does
    variables: Mapping[str, Variable]  # those in sight when it runs
    subshells: tuple[int, ...]  # those that enclose it, each by a number of its own
    redirections: tuple[Redirection, ...]  # those of what encloses it come first
    folder: Word
    conditional: bool  # behind a condition
    may_be_off: bool  # behind one that the script itself may have settled, so that it never runs
    tested: bool  # its status is used by `if`, `while`, `!`, `&&` or `||`
    after_success: bool  # behind the `&&` of a command that is no test
    loop: int  # the innermost that encloses it, by a number of its own, or 0. It then stands for every pass
    endless: bool  # in a loop such as `while true`
    put_behind_by: tuple[int, ...] | None  # the `subshells` of the shell that started it with `&`
    piped: bool  # its output goes to a later command of the pipeline
    in_substitution: bool
    errexit: bool | None
    pipefail: bool | None
    makes: tuple[Word, ...] = ()  # files and folders, relative to `folder`

    @property
    def name(self) -> str:
        return self.words[0].name if self.words else ""

    @property
    def repeats(self) -> bool:
        return self.loop > 0

    @property
    def background(self) -> bool:
        return self.put_behind_by is not None

    def started_by(self, *kinds: StarterKind) -> Starter | None:
        return next((starter for starter in reversed(self.starters) if starter.kind in kinds), None)

    def exported(self, name: str) -> Word | None:
        variable = self.variables.get(name)
        return variable.value if variable and variable.exported else None

    def path(self, word: Word) -> str | None:
        """The absolute path that the word names, if that is known."""
        if word.value is None or (self.folder.value is None and not word.text.startswith("/")):
            return None
        return posixpath.normpath(posixpath.join(self.folder.text, word.text))


class InnerScript(NamedTuple):
    """Text that is written to a file or handed to sbatch. None of its commands are this job's."""

    line: int  # where the text begins
    text: Word
    path: Word | None  # None where it goes straight to sbatch
    command: ShellCommand

    def is_submitted_by(self, sbatch: ShellCommand) -> bool:
        if self.path is None:
            return self.command is sbatch
        return self.command.line <= sbatch.line and any(word.text == self.path.text for word in sbatch.words)


MistakeKind = Literal[
    "blank-after-backslash",
    "comment-after-backslash",
    "comment-cuts-command",
    "comment-hides-backslash",
    "empty-line-cuts-command",
    "missing-backslash",
    "unclosed",
    "unexpected",
    "unclosed-document",
    "bracket-without-blank",
    "blanks-in-assignment",
    "control-character",
]


class ShellMistake(NamedTuple):
    """A mistake in the way that a script is written."""

    kind: MistakeKind
    line: int
    token: str = ""  # what is not closed, or not expected
    expected: str = ""


class Gap(NamedTuple):
    """A place where commands may run that are not listed."""

    kind: Literal["unparsed", "unknown-code", "sourced", "limit"]
    line: int


class Trace(NamedTuple):
    """All that reading a script gives."""

    commands: list[ShellCommand]
    scripts: list[InnerScript]
    mistakes: list[ShellMistake]
    gaps: list[Gap]
