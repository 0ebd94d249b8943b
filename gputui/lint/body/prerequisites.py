"""Lists the modules, programs, files and folders that a body takes to be there."""

import posixpath
import re
from collections.abc import Iterator

from gputui.lint.body.job import SPOOL, JobBody
from gputui.lint.body.launchers import is_unknown, launch_of, target_of
from gputui.lint.body.runs import CHORES
from gputui.lint.environment import CONDAS, Prerequisite, PrerequisiteKind
from gputui.lint.shell.commands import ShellCommand, Word, sourced_by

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


class _Preparations:
    """What the commands so far have made, tested for, or added to the places where the shell looks."""

    def __init__(self, body: JobBody) -> None:
        self.path_is_known = not body.is_login_shell
        self._modules_are_known = True
        self._may_have_unpacked = False
        self._paths: set[str] = set()
        self._starts: set[str] = set()  # of paths whose ends are not known, as in a loop's `mkdir run_$i`

    def add(self, command: ShellCommand) -> None:
        told = command.words[1:] if command.name in ("[", "test") else command.makes
        self._paths.update(filter(None, map(command.path, told)), _copied_into(command))
        varying = (posixpath.join(command.folder.text, word.text) for word in command.makes if word.varies)
        self._starts.update(posixpath.normpath(path).partition("$")[0] for path in varying)
        self._may_have_unpacked |= command.name in _UNPACKS or any(word.value is None for word in _copies(command))
        self.path_is_known &= command.name not in _SETS_PATH and "PATH" not in command.assigned
        self.path_is_known &= not (command.words and is_unknown(command.words[0]))  # it may even define a function
        self._modules_are_known &= "MODULEPATH" not in command.assigned and not _extends_modules(command)

    def may_provide(self, needed: Prerequisite) -> bool:
        if needed.kind == "module":
            return not self._modules_are_known
        if not needed.path:
            return False
        may_be_unpacked = self._may_have_unpacked and not needed.name.startswith("/")
        return may_be_unpacked or _lies_in(needed.path, self._paths) or needed.path.startswith(tuple(self._starts))


def prerequisites_of(body: JobBody) -> list[Prerequisite]:
    """Lists what the job needs, but for what it tests for, makes itself, or looks for in a container."""
    if body.runs_a_written_script:  # which may make anything
        return []
    found: dict[tuple[str, str], Prerequisite] = {}
    so_far = _Preparations(body)
    for command in body.commands:
        tools = _tools(command) if so_far.path_is_known else ()
        for needed in () if command.conditional else (*tools, *_prerequisites(command, so_far.path_is_known)):
            if not so_far.may_provide(needed) and not _is_on_the_node(body, needed):
                found.setdefault((needed.kind, needed.path or needed.name), needed)
        so_far.add(command)
    return list(found.values())


def modules_of(body: JobBody) -> list[str]:
    """The modules that it loads, in any branch that is not behind a switch."""
    loads = (command for command in body.commands if command.name in ("module", "ml") and not command.may_be_off)
    return list(dict.fromkeys(needed.name for command in loads for needed in _modules(command)))


def paths_of(body: JobBody) -> list[str]:
    """The absolute paths that its words name outside containers, as far as they are known."""
    paths: list[str] = []
    for command in body.without_switched().commands:
        container = command.started_by("container")
        if command.name not in ("echo", "printf", "sed", "awk", "grep", "tr") and not command.started_by("ssh"):
            words = container.operands if container else (*command.words, *command.assigned.values(), *command.makes)
            paths += (path for word in words for path in _ABSOLUTE.findall(word.text))
    return [path.rstrip("/") for path in dict.fromkeys(paths) if not f"{path}/".startswith((*_ON_THE_NODE, *_SYSTEM))]


def _is_on_the_node(body: JobBody, needed: Prerequisite) -> bool:
    """Whether it lies on a compute node's own disk. The user's own folders are shared, wherever they lie."""
    own = set(filter(None, (body.context.folder, body.context.variables.get("HOME")))) - {"/tmp"}
    return needed.name.startswith(_ON_THE_NODE) and not _lies_in(needed.path, own)


def _lies_in(path: str | None, made: set[str]) -> bool:
    while path:
        if path in made:
            return True
        path = path.rpartition("/")[0]
    return False


def _copies(command: ShellCommand) -> tuple[Word, ...]:
    return command.makes if command.name in ("cp", "mv", "rsync", "ln", "git") else ()


def _copied_into(command: ShellCommand) -> Iterator[str]:
    return (f"{command.path(target)}/{word.name}" for target in _copies(command) for word in command.words[1:-1])


def _extends_modules(command: ShellCommand) -> bool:
    return command.name in ("module", "ml") and any(word.text in ("use", "restore") for word in command.words[1:3])


def _tools(command: ShellCommand) -> Iterator[Prerequisite]:
    """The tool that sets a command's program up, or starts it. `conda activate` has a rule of its own."""
    words = command.starters[0].words if command.starters else command.words
    if words and words[0].text in _TOOLS and not command.tested and not any("activate" in word.text for word in words):
        yield Prerequisite("program", words[0].text, command.line)


def _prerequisites(command: ShellCommand, path_is_known: bool) -> Iterator[Prerequisite]:
    if command.started_by("ssh", "trap") or (command.tested and command.name != "cd" and command.name in CHORES):
        return
    if container := command.started_by("container"):
        for image in container.operands if container.is_apptainer else ():
            yield from _file("image", command, image, container.line)
    elif command.name in ("module", "ml"):
        yield from _modules(command)
    elif command.name in ("cd", "pushd") and command.words[1:]:
        yield from _file("folder", command, command.words[-1], command.line)
    elif command.name in ("source", ".") and command.words[1:]:
        file = sourced_by(command.words)
        if "/" in file.text or file.text.endswith(".sh"):  # else the shell looks along PATH
            yield from _file("venv" if file.name == "activate" else "file", command, file, command.line)
    elif command.words and command.name not in CHORES:
        yield from _program(command, path_is_known)


def _program(command: ShellCommand, path_is_known: bool) -> Iterator[Prerequisite]:
    program = command.words[0]
    if "/" in program.text:
        yield from _file("program", command, program, command.line)
    elif (
        path_is_known
        and re.fullmatch(r"\w[\w.+-]*", program.value or "")
        and not command.started_by("wrapper", "unknown")
    ):
        yield Prerequisite("program", program.text, command.line)
    launch = launch_of(command)
    script = target_of(launch.program if launch and launch.program else command.words)[0]
    if command.name in ("bash", "sh") and command.words[1:]:
        yield from _file("file", command, command.words[1], command.line)
    elif script is not program and script.text.endswith(".py"):
        yield from _file("file", command, script, command.line)


def _file(kind: PrerequisiteKind, command: ShellCommand, word: Word, line: int) -> Iterator[Prerequisite]:
    if word.value and not word.text.startswith("-") and "://" not in word.text:
        yield Prerequisite(kind, word.text, line, command.path(word))


def _modules(command: ShellCommand) -> Iterator[Prerequisite]:
    words = [word for word in command.words[1:] if not word.text.startswith("-")]
    if words and words[0].text in _LOADS:
        words = words[1:]
    elif command.name == "module" or not words or _MODULE_VERBS.fullmatch(words[0].text):
        return
    yield from (Prerequisite("module", word.text, command.line) for word in words if word.value)
