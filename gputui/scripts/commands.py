"""The command for a job without a script: sbatch --wrap, or salloc or srun with a step on the node."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace

from gputui.model import releases
from gputui.model.cluster import Config
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.suggest.filling import is_shell
from gputui.syntax.arguments import argv_of
from gputui.syntax.resources import Resources
from gputui.verdict.layout import is_lone_task

# Python holds back what it prints to a file, and loses that when the job is killed.
UNBUFFERED = "export PYTHONUNBUFFERED=1"
_SHELL_CODE = re.compile(r"[\n#?\[]|\{[^{}]*(,|\.\.)")  # lines, comments, globs and brace expansion


def program_words(text: str) -> tuple[str, ...]:
    """Splits a typed program into words. What needs a shell gets one, so that it means the same on the node."""
    try:
        words = shlex.split(text)
    except ValueError:
        raise InputError("a quote is not closed") from None
    has_shell_syntax = shlex.join(words) != text and any(mark in text for mark in "$`|&;<>*~(")
    return ("bash", "-c", text) if has_shell_syntax or (words and "=" in words[0]) else tuple(words)


def program_text(program: tuple[str, ...]) -> str:
    """The program as one would type it into a shell."""
    match program:
        case ("bash", "-c", text):
            return text
    return shlex.join(program)


def with_program_in_wrap(request: Request) -> Request:
    """Moves the program into sbatch's --wrap."""
    code = f"{UNBUFFERED}; {program_text(request.program)}" if request.program else None
    return replace(request.edited({"wrap": code}), program=())


def unwrapped(code: str) -> tuple[str, ...]:
    """The program in a --wrap. Unlike a field's text it is shell code, so its lines, comments and globs count."""
    code = code.removeprefix(f"{UNBUFFERED}; ")
    if not _SHELL_CODE.search(code):
        return program_words(code)
    with suppress(ValueError):  # a comment may hold an apostrophe
        if shlex.join(shlex.split(code)) == code:
            return program_words(code)
    return ("bash", "-c", code)


def interactive_argv(request: Request, resources: Resources, config: Config, shell: str) -> list[str]:
    """The salloc or srun line. Without an srun, salloc runs a program on the login node, and often its shell too."""
    program = request.program or (shell,)
    if request.tool == "srun":
        return argv_of(replace(request.edited(_srun_changes(request, resources)), program=program))
    if program[0] == "srun" or "no-shell" in request or (not request.program and config.interactive_step):
        return argv_of(request)
    return argv_of(replace(request, program=(*_step_in_salloc(request, resources, config), *program)))


def _srun_changes(request: Request, resources: Resources) -> dict[str, str | None]:
    if not is_shell(request.program):
        return {"pty": None, "unbuffered": ""}
    return {"pty": "", "interactive": ""} if _gpus_are_bound(request, resources) else {"pty": ""}


def _step_in_salloc(request: Request, resources: Resources, config: Config) -> list[str]:
    needs_terminal = is_shell(request.program)
    may_forget_cpus = config.version is None or config.version in releases.SRUN_FORGETS_CPUS_PER_TASK
    step = ["srun"]
    if needs_terminal and (_gpus_are_bound(request, resources) or not is_lone_task(resources)):
        step += ["--interactive", "--preserve-env"]
    elif "cpus-per-task" in request and may_forget_cpus:
        step.append(f"--cpus-per-task={request.get('cpus-per-task')}")
    return [*step, "--pty" if needs_terminal else "--unbuffered"]  # or what a program holds back is lost at a kill


def _gpus_are_bound(request: Request, resources: Resources) -> bool:
    """Whether an ordinary step would show a shell only one task's GPUs.

    The interactive step, which salloc itself opens on some sites, has all that the job has on its node.
    """
    has_task_gpus = resources.tasks_per_gpu or (resources.gpu and resources.gpu.per_task)
    return bool((has_task_gpus and not is_lone_task(resources)) or request.first_of("gpu-bind", "tres-bind"))
