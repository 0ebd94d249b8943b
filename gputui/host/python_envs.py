"""Finds the Python environments on this machine, and the programs in this folder. It starts no process."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gputui.host import files
from gputui.host.projects import projects_in, projects_of
from gputui.model.script_options import (
    ENVIRONMENT_KINDS,
    PROJECT_TOOLS,
    EnvironmentKind,
    Project,
    ScriptOption,
    ScriptOptions,
)

MOST_PROGRAMS = 40
_MOST_ENTRIES = 2000  # of one folder, which may hold a data set
_MOST_SUBFOLDERS = 50
_SCRIPT_ENDINGS = (".py", ".sh", ".sbatch", ".slurm", ".job")
_NOT_PROGRAMS = ("__init__.py", "setup.py", "conftest.py")
_VENV_NAMES = (".venv", "venv", "env", ".env")
_VENV_HOMES = ("~/.virtualenvs", "~/.venvs", "~/venvs", "~/envs")


class ProgramFile(NamedTuple):
    path: str
    words: tuple[str, ...]
    is_batch_script: bool  # it has #SBATCH lines, so it is to be opened and not put in another script


class PythonEnvironment(NamedTuple):
    kind: EnvironmentKind
    name: str
    value: str  # for the script option of its kind
    active: bool
    has_jupyter: bool
    nearby: bool = False  # in this folder or above it
    prefix: str = ""
    is_installed: bool = True


class Workspace(NamedTuple):
    """What there is to run here, and what to run it with."""

    programs: tuple[ProgramFile, ...]
    environments: tuple[PythonEnvironment, ...]
    modules: tuple[str, ...]

    def values_for(self, option: ScriptOption) -> list[str]:
        """What a script option could be set to on this machine."""
        if option.offered == "modules":
            return [" ".join(self.modules)] if self.modules else []
        return [found.value for found in self.environments if found.kind == option.offered]

    def name_of(self, options: ScriptOptions | None) -> str:
        """What the environment of these options is called. Empty if they have none."""
        if not options or not options.environment:
            return ""
        kind, value = options.environment
        known = (found.name for found in self.environments if (found.kind, found.value) == (kind, value))
        return next(known, value if kind in ("venv", "conda") else f"{kind} {_shortened(value)}")


def read_workspace() -> Workspace:
    modules = tuple(filter(None, os.environ.get("LOADEDMODULES", "").split(":")))
    return Workspace(_programs(), environments_here(), modules)


def environments_here() -> tuple[PythonEnvironment, ...]:
    """The user's projects, venvs and conda environments, the likeliest first."""

    def rank(environment: PythonEnvironment) -> int:
        if _is_chosen(environment):
            return 0
        return 3 if not environment.nearby else 1 if environment.is_installed else 2

    found: dict[str, PythonEnvironment] = {}
    for environment in (*map(_of_project, projects_in(_folders_upward())), *_venvs(), *_conda_environments()):
        found.setdefault(os.path.realpath(environment.prefix), environment)
    return tuple(sorted(found.values(), key=rank))


def with_environment(options: ScriptOptions, environment: PythonEnvironment | None) -> ScriptOptions:
    values: dict[str, Any] = dict.fromkeys(ENVIRONMENT_KINDS, "")
    if environment:
        values[environment.kind] = environment.value
    return options._replace(**values)


def program_options(workspace: Workspace) -> ScriptOptions:
    """The script options for a program: the environment that is active or nearby, if any."""
    likely = (found for found in workspace.environments if _is_chosen(found) or found.nearby)
    return with_environment(ScriptOptions(), next(likely, None))


def notebook_options(workspace: Workspace) -> ScriptOptions:
    """The script options for a notebook. An environment from afar is taken only if the PATH has no JupyterLab."""
    able = [found for found in workspace.environments if found.has_jupyter]
    if shutil.which("jupyter-lab"):
        able = [found for found in able if _is_chosen(found) or found.nearby]
    elif not able:  # a project is where JupyterLab belongs, and may install it
        able = [found for found in workspace.environments if found.nearby and found.kind in PROJECT_TOOLS]
    return with_environment(ScriptOptions(jupyter=True), next(iter(able), None))


def lacks_jupyter(options: ScriptOptions) -> bool:
    """Whether the job is sure to find no JupyterLab. A module, a container or a conda environment may bring it."""
    if options.modules or options.apptainer or options.conda or shutil.which("jupyter-lab"):
        return False
    projects = projects_of(options)
    prefixes = filter(None, (options.venv, *(project.prefix for project in projects)))
    return all(project.is_installed for project in projects) and not any(map(_has_jupyter, prefixes))


def python_command() -> str:
    """What Python is called here. Debian has only python3, and every environment has both."""
    return "python3" if shutil.which("python3") and not shutil.which("python") else "python"


def is_python_file(path: str) -> bool:
    return path.endswith(".py") and os.path.isfile(path) and not files.has_directives(path)


def with_python(words: tuple[str, ...]) -> tuple[str, ...]:
    """Puts Python before a Python file that cannot be run by its name."""
    needs_python = words and is_python_file(words[0]) and not shutil.which(words[0])
    return (python_command(), *words) if needs_python else words


def _is_chosen(environment: PythonEnvironment) -> bool:
    """Whether the user activated it. conda's base is active on many accounts without that."""
    return environment.active and (environment.kind, environment.name) != ("conda", "base")


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(islice(entries, _MOST_ENTRIES))
    return []


def _subfolders(folder: str) -> list[str]:
    found: list[str] = []
    for entry in _entries(folder):
        with contextlib.suppress(OSError):
            if entry.is_dir():
                found.append(entry.path)
    return sorted(found)[:_MOST_SUBFOLDERS]


def _programs() -> tuple[ProgramFile, ...]:
    edited: dict[str, float] = {}
    for entry in _entries("."):
        if entry.name.endswith(_SCRIPT_ENDINGS) and entry.name not in _NOT_PROGRAMS and entry.name[0] != ".":
            with contextlib.suppress(OSError):
                if entry.is_file():
                    edited[entry.name] = entry.stat().st_mtime
    latest = sorted(edited, key=lambda name: (-edited[name], name))[:MOST_PROGRAMS]
    python = python_command()

    def program(name: str) -> ProgramFile:
        path = f"./{name}" if name.startswith("-") else name
        if files.has_directives(path):
            return ProgramFile(path, (path,), is_batch_script=True)
        return ProgramFile(path, (python if name.endswith(".py") else "bash", path), is_batch_script=False)

    return tuple(map(program, latest))


def _has_jupyter(prefix: str) -> bool:
    return os.path.isfile(os.path.join(prefix, "bin", "jupyter-lab"))


def _folders_upward() -> Iterator[str]:
    """This folder, and those above it within its repository or the home folder.

    Above here only the user's own count: activating an environment runs its code.
    """
    with contextlib.suppress(OSError):
        here = Path.cwd()
        yield str(here)
        for folder in here.parents:
            if here == Path.home() or os.path.exists(here / ".git"):
                return
            if _is_own(folder):
                yield str(folder)
            here = folder


def _is_own(path: str | Path) -> bool:
    return os.path.isdir(path) and os.stat(path).st_uid == os.getuid()


def _of_project(project: Project) -> PythonEnvironment:
    """One that has neither an environment nor the tool to make it is only offered."""
    active = os.environ.get("VIRTUAL_ENV" if project.tool == "uv" else "CONDA_PREFIX")
    named = "" if project.name == "default" else f":{project.name}"
    return PythonEnvironment(
        project.tool,
        project.tool + named,
        ("." if project.folder == os.getcwd() else project.folder) + named,
        active=bool(active and os.path.realpath(active) == os.path.realpath(project.prefix)),
        has_jupyter=_has_jupyter(project.prefix),
        nearby=project.is_installed or bool(project.command),
        prefix=project.prefix,
        is_installed=project.is_installed,
    )


def _venvs() -> Iterator[PythonEnvironment]:
    above = (os.path.join(folder, name) for folder in islice(_folders_upward(), 1, None) for name in _VENV_NAMES)
    nearby = [*_VENV_NAMES, *map(os.path.basename, _subfolders(".")), *filter(_is_own, above)]
    active = os.environ.get("VIRTUAL_ENV", "")
    elsewhere = (path for home in _VENV_HOMES for path in _subfolders(os.path.expanduser(home)))
    for path in filter(None, (*nearby, active, *elsewhere)):
        if os.path.isfile(os.path.join(path, "bin", "activate")) and os.path.isfile(os.path.join(path, "pyvenv.cfg")):
            is_active = bool(active) and os.path.realpath(path) == os.path.realpath(active)
            yield PythonEnvironment("venv", _shortened(path), path, is_active, _has_jupyter(path), path in nearby, path)


def _conda_environments() -> list[PythonEnvironment]:
    """Reads conda's own lists, since `conda env list` takes seconds. Empty without a conda for the script to call."""
    conda = shutil.which("conda")
    if not conda:
        return []
    active = os.environ.get("CONDA_PREFIX", "")
    base = os.path.dirname(os.path.dirname(os.environ.get("CONDA_EXE") or os.path.realpath(conda)))
    homes = (os.path.join(base, "envs"), os.path.expanduser("~/.conda/envs"))
    listed = files.read_tail(os.path.expanduser("~/.conda/environments.txt"), 2**14).splitlines()
    found: dict[str, PythonEnvironment] = {}
    for prefix in filter(None, (active, *(path for home in homes for path in _subfolders(home)), *listed, base)):
        if not os.path.isdir(os.path.join(prefix, "conda-meta")):
            continue
        folder, name = os.path.split(prefix)
        is_named = folder in homes and not any(other.value == name for other in found.values())
        value = name if is_named else prefix
        if prefix == base:
            value = "base"
        is_active, has_jupyter = prefix == active, _has_jupyter(prefix)
        environment = PythonEnvironment("conda", _shortened(value), value, is_active, has_jupyter, prefix=prefix)
        found.setdefault(os.path.realpath(prefix), environment)
    return list(found.values())


def _shortened(path: str) -> str:
    home = os.path.expanduser("~/")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path
