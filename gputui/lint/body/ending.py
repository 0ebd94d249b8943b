"""Rules on how a job ends: too early, never, or with a status that hides its failure."""

import re
from collections.abc import Iterator

from gputui.lint.body.job import JobBody
from gputui.lint.body.runs import FILE_TOOLS, does_work
from gputui.lint.shell.commands import ShellCommand
from gputui.model.codes import Code
from gputui.model.findings import Finding

# Only a program's name tells whether it is meant to end with the job.
_MONITOR = re.compile(r"monitor|watch|logger|tensorboard|^(mlflow|xvfb)")
_HELPER = re.compile(rf"{_MONITOR.pattern}|serve|daemon|worker|jupyter|^(ray|ollama|vllm|sglang)")
# Command lines that run until they are killed.
_WATCHES_FOR_EVER = re.compile(
    r"nvidia-smi(?!.* (-c|--count)\b).* ([dp]mon|-l|-lms|--loop(-ms)?)(\b|\d)|dcgmi dmon(?!.* (-c|--count)\b)"
    r"|(watch|nvtop|htop|tensorboard|Xvfb)\b(?!-)|gpustat.* (-i|--interval|--watch)|top(?!.* -\w*n)\b"
    r"|tail(?!.*--pid).* (-[fF]|--follow)\b|(vm|io|mp|d)stat( -\S+)* \d+$"
)
_SERVES_FOR_EVER = re.compile(r"(vllm|sglang|ollama) serve|.* -m (vllm\S*api_server|sglang\.launch_server)")
_STOPS = re.compile(r"kill|stop|clean|shut|disown|scancel")
_TRAINING = re.compile(r"(run_)?((pre)?train|fine_?tun)")
_AFTERWORK = re.compile(r"(make_)?(plot|summar|aggregate|collect_results|report)")
_LINGERS = re.compile(r"fg\b|sleep (inf|\$|[\d.]+[mhd]|\d{3})|tail .*(-[fF]|--pid)")
_ONE_OF_A_GROUP = re.compile(r"(?i)(?<!lora.)rank\b|rdzv")


def killed_at_the_end(body: JobBody) -> Iterator[Finding]:
    """Finds work in the background that no `wait` follows."""
    commands = [command for command in body.commands if not command.in_substitution]
    waited = max((at for at, command in enumerate(commands) if _waits(command)), default=-1)
    started = [at for at, command in enumerate(commands) if at > waited and command.background and does_work(command)]
    if not started or not body.is_whole:
        return
    at = max(started, key=lambda at: (not _is_helper(commands[at]), at))
    yield from _killed(commands[at], [command for command in commands[at + 1 :] if not command.background])


def _killed(started: ShellCommand, later: list[ShellCommand]) -> Iterator[Finding]:
    if any(_may_wait_for(started, command) for command in later):
        return
    work = [command for command in later if does_work(command)]
    is_stopped = any(command.name in ("kill", "pkill") for command in later)
    if not work or (not is_stopped and _may_outlast(started, work)):
        message = "the job ends with the script, and kills what runs in the background; add `wait` after the last &"
        yield Finding(Code.BACKGROUND_WITHOUT_WAIT, message, started.line, downgrade_to_warning=bool(work))


def _may_wait_for(started: ShellCommand, command: ShellCommand) -> bool:
    """Whether a command may wait without `wait`: by sleeping, by polling in a loop, or in code that is out of sight."""
    polls = command.repeats and command.loop != started.loop
    return polls or command.name in ("source", ".") or "wait" in command.name or bool(_LINGERS.match(_text(command)))


def endless_wait(body: JobBody) -> Iterator[Finding]:
    """Finds a bare `wait`, which waits for all that its shell has put in the background, after something endless."""
    if not body.is_whole:
        return
    commands = _in_order(body.commands)
    leaving = {command.subshells for command in commands if command.name in ("break", "exit", "return")}
    running: list[ShellCommand] = []
    has_worked = False
    for at, command in enumerate(commands):
        if _STOPS.search(command.name) or _text(command).startswith("ray stop"):
            running.clear()
        elif command.background and _is_endless(command, leaving):
            running.append(command)
        elif has_worked and _waits_for_all(command):
            own = [started for started in running if started.put_behind_by == command.subshells]
            if own and not _is_meant_to_serve(own, commands[at + 1 :]):
                yield _waits_for_ever(command, own[0])
                return
            running = [started for started in running if started not in own]
        else:
            has_worked = has_worked or _is_main_work(command)


def _in_order(commands: list[ShellCommand]) -> list[ShellCommand]:
    """Those that run in the script's own order, and not in a substitution or a trap."""
    return [command for command in commands if not command.in_substitution and not command.started_by("trap")]


def _waits_for_all(command: ShellCommand) -> bool:
    return _text(command) in ("wait", "wait $(jobs -p)") and not command.conditional


def _is_main_work(command: ShellCommand) -> bool:
    return does_work(command) and command.name not in FILE_TOOLS and not _is_helper(command)


def _is_meant_to_serve(running: list[ShellCommand], later: list[ShellCommand]) -> bool:
    """Whether the job is meant to serve until its time is up. Then nothing follows its `wait`."""
    goes_on = any(does_work(command) or _STOPS.search(command.name) for command in later)
    return not goes_on and any(_SERVES_FOR_EVER.match(_text(command)) for command in running)


def _waits_for_ever(wait: ShellCommand, endless: ShellCommand) -> Finding:
    message = (
        f"this also waits for line {endless.line}, which never ends, so the job holds its GPUs until the time limit. "
        "Wait for the program alone: pid=$! after its &, then wait $pid"
    )
    return Finding(Code.ENDLESS_WAIT, message, wait.line)


def _is_endless(command: ShellCommand, leaving: set[tuple[int, ...]]) -> bool:
    if command.conditional or any(starter.name in ("timeout", "setsid", "ssh") for starter in command.starters):
        return False
    if command.endless:
        return command.name == "sleep" and command.subshells not in leaving
    return bool(_WATCHES_FOR_EVER.match(_text(command)) or _SERVES_FOR_EVER.match(_text(command)))


def is_monitor(command: ShellCommand) -> bool:
    return command.background and bool(_MONITOR.search(_name(command)))


def _is_helper(command: ShellCommand) -> bool:
    return command.background and bool(_HELPER.search(_name(command)))


def _waits(command: ShellCommand) -> bool:
    return command.name == "wait" and not command.background


def _may_outlast(started: ShellCommand, work: list[ShellCommand]) -> bool:
    """Whether a run in the background may outlast the work in the foreground. A helper is meant to."""
    name = _name(started)
    others = [other for other in map(_name, work) if other not in FILE_TOOLS]
    if _HELPER.search(name) or name in FILE_TOOLS:
        return False
    if name in others and _ONE_OF_A_GROUP.search(" ".join((_text(started), *started.assigned))):
        return False  # the ranks of one training end together
    if _TRAINING.match(name):
        return not any(other != name and (_TRAINING.match(other) or _HELPER.search(other)) for other in others)
    return all((other == name and name.endswith(".py")) or _AFTERWORK.match(other) for other in others)


def _name(command: ShellCommand) -> str:
    """The name of the script, module or program that a command runs, in lower case."""
    words = [word.text for word in command.words] or [""]
    scripts = [word for word in words if word.endswith((".py", ".sh")) and not word.startswith("-")]
    modules = words[words.index("-m") + 1 :] if "-m" in words else []
    name = words[0] if words[0] in FILE_TOOLS else (*scripts, *modules, words[0])[0]
    return name.rpartition("/")[2].lower()


def _text(command: ShellCommand) -> str:
    return " ".join((command.name, *(word.text for word in command.words[1:])))


def hidden_failure(body: JobBody) -> Iterator[Finding]:
    """Finds a last command whose success hides a failure of the job's work."""
    if not body.runs or not body.is_whole or body.request.tool != "sbatch" or body.mentions(r"PIPESTATUS|\bERR\b"):
        return
    if any(run.command.may_be_off for run in body.runs):
        return  # it is not known which work is the last
    work = body.main_runs[-1].command
    later = _in_order(body.commands[body.commands.index(work) + 1 :])
    if later and not (later[-1].after_success or later[-1].conditional or any(map(_may_pass_on_failure, later))):
        yield from _hidden_by(work, later)


def _hidden_by(work: ShellCommand, later: list[ShellCommand]) -> Iterator[Finding]:
    last, harm = later[-1], "so a failed run counts as COMPLETED"
    if work.background:
        if last.name == "wait" and not last.words[1:]:
            message = f"a bare `wait` always succeeds, {harm}; wait for its id: wait $!"
            yield Finding(Code.HIDDEN_FAILURE, message, last.line)
    elif work.piped and work.pipefail is False and later[0].name == "tee" and (work.errexit or not later[1:]):
        message = f"the job ends with the status of `tee`, {harm}; put `set -o pipefail` first"
        yield Finding(Code.HIDDEN_FAILURE, message, later[0].line)
    elif work.errexit is False and not work.tested and _only_tidies_up(last):
        message = f"the job ends with the status of this `{last.name}`, {harm}; put `set -e` first"
        yield Finding(Code.HIDDEN_FAILURE, message, last.line)


def _only_tidies_up(command: ShellCommand) -> bool:
    return bool(command.words) and not does_work(command) and command.name not in ("sbatch", "source", ".", "eval")


def _may_pass_on_failure(command: ShellCommand) -> bool:
    if command.name in ("exit", "return"):
        return [word.text for word in command.words[1:]] != ["0"]
    return command.name in ("false", "[", "test") and not command.tested


RULES = (killed_at_the_end, endless_wait, hidden_failure)
