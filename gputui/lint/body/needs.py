"""The modules, programs, files and folders that a body takes to be there."""

import re
from collections.abc import Iterator

from gputui.lint.body.job import SPOOL
from gputui.lint.body.launchers import is_unknown, launch_of, target_of
from gputui.lint.body.reading import Body
from gputui.lint.body.steps import CHORES
from gputui.lint.needs import CONDAS, Need, NeedKind
from gputui.lint.shell.model import Command, Word, sourced_by

_ON_THE_NODE = ("/tmp/", "/dev/", "/proc/", "/sys/", "/local", "/var/spool/", SPOOL)
_SYSTEM = ("/bin/", "/usr/bin/")
_ABSOLUTE = re.compile(r"(?:^|(?<=[=,])|(?<=:)(?!//))/[A-Za-z][\w./@+-]*")
_UNPACKS = ("tar", "unzip", "make", "cmake", "wget", "curl", "sbcast")
_SETS_PATH = ("source", ".", "module", "ml", "conda", "mamba", "micromamba", "eval", "spack", "pip", "pip3", "workon")
_MODULE_VERBS = re.compile(
    "purge|list|li|av|avail|spider|show|unload|rm|del|use|unuse|restore|r|reset|swap|switch|save|help|whatis|refresh"
)
_TOOLS = (*CONDAS, "uv", "pixi", "poetry", "apptainer", "singularity", "mpirun", "mpiexec", "nsys")
_LOADS = ("load", "add")


def needs_of(body: Body) -> list[Need]:
    """Left out is what the script tests for, makes itself, or looks for inside a container."""
    needs: dict[tuple[str, str], Need] = {}
    made: set[str] = set()
    path_is_known, modules_are_known = not body.is_login_shell, True
    may_have_unpacked = False
    for command in body.commands:
        tools = _tools(command) if path_is_known else ()
        for need in (*tools, *_needs(command, path_is_known)) if not command.conditional else ():
            is_made = may_have_unpacked and need.path and not need.name.startswith("/")
            is_made = is_made or _lies_in(need.path, made)
            if not is_made and not _is_on_the_node(body, need) and (need.kind != "module" or modules_are_known):
                needs.setdefault((need.kind, need.path or need.name), need)
        told = command.words[1:] if command.name in ("[", "test") else command.makes
        made.update(filter(None, map(command.path, told)))
        made.update(_copied_into(command))
        may_have_unpacked |= command.name in _UNPACKS or any(word.value is None for word in _copies(command))
        path_is_known &= command.name not in _SETS_PATH and "PATH" not in command.assigned
        path_is_known &= not (command.words and is_unknown(command.words[0]))  # it may even define a function
        modules_are_known &= "MODULEPATH" not in command.assigned and not _extends_modules(command)
    return list(needs.values())


def modules_of(body: Body) -> list[str]:
    """In any branch."""
    loads = (command for command in body.commands if command.name in ("module", "ml"))
    return list(dict.fromkeys(need.name for command in loads for need in _modules(command)))


def paths_of(body: Body) -> list[str]:
    """The absolute ones that its words name, outside containers, as far as they are known."""
    paths: list[str] = []
    for command in body.commands:
        container = command.started_by("container")
        if command.name not in ("echo", "printf", "sed", "awk", "grep", "tr") and not command.started_by("ssh"):
            words = container.operands if container else (*command.words, *command.assigned.values(), *command.makes)
            paths += (path for word in words for path in _ABSOLUTE.findall(word.text))
    return [path.rstrip("/") for path in dict.fromkeys(paths) if not f"{path}/".startswith((*_ON_THE_NODE, *_SYSTEM))]


def _is_on_the_node(body: Body, need: Need) -> bool:
    """The user's own folders are shared, wherever they lie."""
    own = set(filter(None, (body.setting.folder, body.setting.variables.get("HOME")))) - {"/tmp"}
    return need.name.startswith(_ON_THE_NODE) and not _lies_in(need.path, own)


def _lies_in(path: str | None, made: set[str]) -> bool:
    while path:
        if path in made:
            return True
        path = path.rpartition("/")[0]
    return False


def _copies(command: Command) -> tuple[Word, ...]:
    return command.makes if command.name in ("cp", "mv", "rsync", "ln", "git") else ()


def _copied_into(command: Command) -> Iterator[str]:
    return (f"{command.path(target)}/{word.name}" for target in _copies(command) for word in command.words[1:-1])


def _extends_modules(command: Command) -> bool:
    return command.name in ("module", "ml") and any(word.text in ("use", "restore") for word in command.words[1:3])


def _tools(command: Command) -> Iterator[Need]:
    """Those that set the program up, or start it. `conda activate` has a rule of its own."""
    words = command.starters[0].words if command.starters else command.words
    if words and words[0].text in _TOOLS and not command.tested and not any("activate" in word.text for word in words):
        yield Need("program", words[0].text, command.line)


def _needs(command: Command, path_is_known: bool) -> Iterator[Need]:
    if command.started_by("ssh", "trap") or (command.tested and command.name != "cd" and command.name in CHORES):
        return
    if container := command.started_by("container"):
        for image in container.operands if container.name in ("apptainer", "singularity") else ():
            yield from _path("image", command, image, container.line)
    elif command.name in ("module", "ml"):
        yield from _modules(command)
    elif command.name in ("cd", "pushd") and command.words[1:]:
        yield from _path("folder", command, command.words[-1], command.line)
    elif command.name in ("source", ".") and command.words[1:]:
        file = sourced_by(command.words)
        if "/" in file.text or file.text.endswith(".sh"):  # else the shell looks along PATH
            yield from _path("venv" if file.name == "activate" else "file", command, file, command.line)
    elif command.words and command.name not in CHORES:
        yield from _program(command, path_is_known)


def _program(command: Command, path_is_known: bool) -> Iterator[Need]:
    program = command.words[0]
    if "/" in program.text:
        yield from _path("program", command, program, command.line)
    elif (
        path_is_known
        and re.fullmatch(r"\w[\w.+-]*", program.value or "")
        and not command.started_by("wrapper", "unknown")
    ):
        yield Need("program", program.text, command.line)
    launch = launch_of(command)
    script = target_of(launch.program if launch and launch.program else command.words)[0]
    if command.name in ("bash", "sh") and command.words[1:]:
        yield from _path("file", command, command.words[1], command.line)
    elif script is not program and script.text.endswith(".py"):
        yield from _path("file", command, script, command.line)


def _path(kind: NeedKind, command: Command, word: Word, line: int) -> Iterator[Need]:
    if word.value and not word.text.startswith("-") and "://" not in word.text:
        yield Need(kind, word.text, line, command.path(word))


def _modules(command: Command) -> Iterator[Need]:
    words = [word for word in command.words[1:] if not word.text.startswith("-")]
    if words and words[0].text in _LOADS:
        words = words[1:]
    elif command.name == "module" or not words or _MODULE_VERBS.fullmatch(words[0].text):
        return
    yield from (Need("module", word.text, command.line) for word in words if word.value)
