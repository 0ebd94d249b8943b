"""Work in the background that the script's end would kill, or that keeps it from ending."""

import re
from collections.abc import Iterator

from gputui.lint.body.reading import Body
from gputui.lint.body.steps import FILE_TOOLS, does_work
from gputui.lint.shell.model import Command
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said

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


def killed_at_the_end(body: Body) -> Iterator[Finding]:
    commands = [command for command in body.commands if not command.in_substitution]
    waited = max((at for at, command in enumerate(commands) if _waits(command)), default=-1)
    started = [at for at, command in enumerate(commands) if at > waited and command.background and does_work(command)]
    if not started or not body.is_whole:
        return
    at = max(started, key=lambda at: (not is_helper(commands[at]), at))
    last, later = commands[at], [command for command in commands[at + 1 :] if not command.background]
    work = [command for command in later if does_work(command)]
    if any(_LINGERS.match(_text(command)) or (command.repeats and not last.repeats) for command in later):
        return
    if any(command.name in ("source", ".") or "wait" in command.name for command in later):
        return  # what is out of sight may wait
    stopped = any(command.name in ("kill", "pkill") for command in later)
    if not work or (not stopped and _may_outlast(last, work)):
        fact = Said("background-is-killed")
        yield Finding(Code.BACKGROUND_WITHOUT_WAIT, fact, last.line, downgrade_to_warning=bool(work))


def endless_wait(body: Body) -> Iterator[Finding]:
    """A bare `wait` waits for all that its shell has put in the background."""
    running: list[Command] = []
    commands = [command for command in body.commands if not command.in_substitution and not command.started_by("trap")]
    leaving = {command.subshells for command in commands if command.name in ("break", "exit", "return")}
    has_worked = False
    for at, command in enumerate(commands if body.is_whole else ()):
        if _STOPS.search(command.name) or _text(command).startswith("ray stop"):
            running.clear()
        elif command.background and _is_endless(command, leaving):
            running.append(command)
        elif _text(command) in ("wait", "wait $(jobs -p)") and has_worked and not command.conditional:
            # A job may be meant to serve until its time is up, but then nothing follows.
            goes_on = any(does_work(later) or _STOPS.search(later.name) for later in commands[at + 1 :])
            own = [started for started in running if started.put_behind_by == command.subshells]
            serves = any(_SERVES_FOR_EVER.match(_text(started)) for started in own)
            if own and (goes_on or not serves):
                yield Finding(Code.ENDLESS_WAIT, Said("waits-for-ever", line=own[0].line), command.line)
                return
            running = [started for started in running if started not in own]
        elif does_work(command) and command.name not in FILE_TOOLS and not is_helper(command):
            has_worked = True


def _is_endless(command: Command, leaving: set[tuple[int, ...]]) -> bool:
    if command.conditional or any(starter.name in ("timeout", "setsid", "ssh") for starter in command.starters):
        return False
    if command.endless:
        return command.name == "sleep" and command.subshells not in leaving
    return bool(_WATCHES_FOR_EVER.match(_text(command)) or _SERVES_FOR_EVER.match(_text(command)))


def is_monitor(command: Command) -> bool:
    return command.background and bool(_MONITOR.search(_name(command)))


def is_helper(command: Command) -> bool:
    return command.background and bool(_HELPER.search(_name(command)))


def _waits(command: Command) -> bool:
    return command.name == "wait" and not command.background


def _may_outlast(started: Command, work: list[Command]) -> bool:
    """Something in the foreground keeps the job alive for a helper, but is no sure cover for the main work."""
    name = _name(started)
    others = [other for other in map(_name, work) if other not in FILE_TOOLS]
    if _HELPER.search(name) or name in FILE_TOOLS:
        return False
    if name in others and _ONE_OF_A_GROUP.search(" ".join((_text(started), *started.assigned))):
        return False  # the ranks of one training end together
    if _TRAINING.match(name):
        return not any(other != name and (_TRAINING.match(other) or _HELPER.search(other)) for other in others)
    return all((other == name and name.endswith(".py")) or _AFTERWORK.match(other) for other in others)


def _name(command: Command) -> str:
    words = [word.text for word in command.words] or [""]
    scripts = [word for word in words if word.endswith((".py", ".sh")) and not word.startswith("-")]
    modules = words[words.index("-m") + 1 :] if "-m" in words else []
    name = words[0] if words[0] in FILE_TOOLS else (*scripts, *modules, words[0])[0]
    return name.rpartition("/")[2].lower()


def _text(command: Command) -> str:
    return " ".join((command.name, *(word.text for word in command.words[1:])))
