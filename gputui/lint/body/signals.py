"""Whether the signal of --signal reaches what is meant to handle it."""

import re
from collections.abc import Iterator

from gputui.lint.body.launchers import PYTHON
from gputui.lint.body.reading import Body
from gputui.lint.body.steps import Step
from gputui.lint.shell.model import ONLY_SETS_UP, sourced_by
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said, old

_SIGNAL = re.compile(r"(?i)(?:(?P<to>[RB]{1,2}):)?(?:SIG)?(?P<name>\w+)(?:@\d+)?")
_SIGNAL_NAMES = {"1": "HUP", "2": "INT", "9": "KILL", "10": "USR1", "12": "USR2", "15": "TERM"}
_MAY_CALL_SRUN = re.compile(r"(.*\.)?(ba|z)?sh|.*(run|launch).*|make|parallel|xargs|snakemake|nextflow")


def _signal_name(text: str) -> str:
    name = text.upper().removeprefix("SIG")
    return _SIGNAL_NAMES.get(name, name)


def unheard_signal(body: Body) -> Iterator[Finding]:
    """Slurm sends it to the steps or, with B:, to the batch shell, and never to both."""
    asked = _SIGNAL.fullmatch(body.request.get("signal") or "")
    if not asked or not body.steps or not body.is_whole or body.request.tool != "sbatch":
        return
    signal = _signal_name(asked["name"])
    traps = [command for command in body.commands if command.name == "trap" and not command.started_by("shell")]
    is_trapped = any(_signal_name(word.text) == signal for trap in traps for word in trap.words[2:])
    if "B" in (asked["to"] or "").upper():
        fact = _unheard_by_the_shell(body, signal, is_trapped)
    else:
        fact = _unheard_by_steps(body, signal, is_trapped)
    if fact and signal != "KILL":
        may_be_meant = old(fact).kind == "signal-kills-shell"  # as a way to end early
        yield Finding(Code.UNHEARD_SIGNAL, fact, options=("signal",), downgrade_to_advice=may_be_meant)


def _unheard_by_steps(body: Body, signal: str, is_trapped: bool) -> Message | None:
    if is_trapped and signal.startswith("USR"):  # the others also come in other ways
        return Said("signal-misses-trap", signal=signal)
    if all(_is_plain_program(step) for step in body.main_steps) and not any(step.starter for step in body.steps):
        return Said("signal-finds-no-step", signal=signal)
    return None


def _is_plain_program(step: Step) -> bool:
    """Unlike a script of the user's, which may call srun."""
    command = step.command
    if command.started_by("unknown", "ssh"):
        return False
    if step.launch or PYTHON.fullmatch(command.name) or command.started_by("container"):
        return True
    return command.words[0].value is not None and not _MAY_CALL_SRUN.fullmatch(command.name)


def _unheard_by_the_shell(body: Body, signal: str, is_trapped: bool) -> Message | None:
    work = body.main_steps[-1].command
    if any(starter.name == "exec" for starter in work.starters):
        return None
    if is_trapped:
        is_in_front = not any(step.command.background for step in body.steps)
        return Said("trap-waits-for-program", signal=signal) if is_in_front else None
    sourced = [command.words for command in body.commands if command.name in ("source", ".") and command.words[1:]]
    may_be_trapped = not all(ONLY_SETS_UP.search(sourced_by(words).text) for words in sourced)
    return None if may_be_trapped else Said("signal-kills-shell", signal=signal)
