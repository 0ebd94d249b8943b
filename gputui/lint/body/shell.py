"""Faults of the shell script itself, which show only once the job has had its wait."""

import posixpath
import re
from collections.abc import Iterator
from typing import get_args

from gputui.lint.body.job import SPOOL, SPOOLED_SCRIPT
from gputui.lint.body.launchers import target_of
from gputui.lint.body.reading import Body
from gputui.lint.body.steps import does_work
from gputui.lint.shell.model import Command, CutKind, Fault, Word
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said

_OTHER_SHELL = re.compile(r"#!.*[/ ](z|k|t?c)sh\b")


def grammar(body: Body) -> Iterator[Finding]:
    if not _OTHER_SHELL.match(body.text):
        yield from map(_finding_of, body.faults)


def _finding_of(fault: Fault) -> Finding:
    kind, line, token, expected = fault
    if kind == "control-character":
        return Finding(Code.CONTROL_CHARACTER, Said("control-character", character=token), line)
    if kind in get_args(CutKind):
        may_be_left_over = kind in ("missing-backslash", "empty-line-cuts-command")
        return Finding(Code.CUT_COMMAND, Said("command-is-cut", by=kind), line, downgrade_to_warning=may_be_left_over)
    fact = Said("shell-syntax", fault=kind, token=token, expected=expected)
    bash_goes_on = kind in ("blanks-in-assignment", "bracket-without-blank")
    return Finding(Code.SHELL_SYNTAX, fact, line, downgrade_to_warning=bash_goes_on)


def spool_paths(body: Body) -> Iterator[Finding]:
    if not body.mentions(r"\$\{?(0|BASH_SOURCE)"):
        return
    for command in body.commands:
        for word in _files_used_by(command):
            path = command.path(word) or ""
            if path.startswith(posixpath.dirname(SPOOL)) and path != SPOOLED_SCRIPT and not command.conditional:
                origins = word.came_from("0", "BASH_SOURCE") or command.folder.came_from("0", "BASH_SOURCE")
                fact = Said("beside-the-spooled-script", name=word.name)
                yield Finding(Code.SPOOL_PATH, fact, origins[0].line if origins else command.line)
                return
    for command in (step.command for step in body.main_steps if not step.command.conditional):
        if command.folder.text.startswith(SPOOL) and (origins := command.folder.came_from("0", "BASH_SOURCE")):
            yield Finding(Code.SPOOL_PATH, Said("works-in-the-spool"), origins[0].line, downgrade_to_warning=True)


def _files_used_by(command: Command) -> list[Word]:
    """Those that must be there, and that the job cannot have made in the spool folder."""
    if command.name in ("source", ".", "cp"):
        return [] if command.tested else list(command.words[1:2])
    container = command.started_by("container")
    files = [image for image in container.operands if image.text.startswith(SPOOL)] if container else []
    if not command.words or not does_work(command):
        return files
    program = target_of(command.words)[0]
    files += [word for word in command.words if word.text.startswith(SPOOL) or word.text.endswith((".py", ".sh"))]
    return [program, *files] if "/" in program.text else files


def hidden_failure(body: Body) -> Iterator[Finding]:
    if not body.steps or not body.is_whole or body.request.tool != "sbatch" or body.mentions(r"PIPESTATUS|\bERR\b"):
        return
    work = body.main_steps[-1].command
    later = body.commands[body.commands.index(work) + 1 :]
    later = [command for command in later if not command.in_substitution and not command.started_by("trap")]
    if not later or later[-1].after_success or later[-1].conditional or any(map(_may_pass_on_failure, later)):
        return
    last = later[-1]
    if work.background:
        if last.name == "wait" and not last.words[1:]:
            yield Finding(Code.HIDDEN_FAILURE, Said("wait-hides-failure"), last.line)
    elif work.piped and work.pipefail is False and later[0].name == "tee" and (work.errexit or not later[1:]):
        yield Finding(Code.HIDDEN_FAILURE, Said("pipe-hides-failure"), later[0].line)
    elif work.errexit is False and not work.tested and _only_tidies_up(last):
        yield Finding(Code.HIDDEN_FAILURE, Said("last-command-hides-failure", command=last.name), last.line)


def _only_tidies_up(command: Command) -> bool:
    return bool(command.words) and not does_work(command) and command.name not in ("sbatch", "source", ".", "eval")


def _may_pass_on_failure(command: Command) -> bool:
    if command.name in ("exit", "return"):
        return [word.text for word in command.words[1:]] != ["0"]
    return command.name in ("false", "[", "test") and not command.tested
