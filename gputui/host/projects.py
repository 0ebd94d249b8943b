"""Finds uv and pixi projects, and their environments, from their files alone."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from gputui.host import files
from gputui.model.errors import InputError
from gputui.model.script_options import PROJECT_TOOLS, Project, ProjectTool, ScriptOptions

_LARGEST_MANIFEST = 2**20
# Where their installers put them. A batch shell, or one that ssh starts for a command, may have none on its PATH.
_TOOL_FOLDERS = ("~/.local/bin", "~/.cargo/bin", "~/.pixi/bin")


def projects_in(folders: Iterable[str]) -> Iterator[Project]:
    """Each environment of the first uv project, and of the first pixi project, among these folders."""
    folders = list(folders)
    if root := _root("uv", folders):
        yield _uv(root)
    if root := _root("pixi", folders):
        installed = sorted(map(os.path.basename, glob(os.path.join(escape(root), ".pixi", "envs", "*"))))
        yield from (_pixi(root, name) for name in dict.fromkeys(("default", *installed)))


def projects_of(options: ScriptOptions) -> list[Project]:
    return [_project_named(tool, value) for tool in PROJECT_TOOLS if (value := getattr(options, tool))]


def _project_named(tool: ProjectTool, value: str) -> Project:
    """The project that --uv or --pixi names: that in the folder or above it, as the tool itself would find it."""
    folder, _, name = value.rpartition(":")
    if tool == "uv" or not folder or os.path.isdir(value):
        folder, name = value, ""
    with suppress(OSError):  # the present folder may be gone
        folder = os.path.abspath(folder)
    above = map(str, Path(folder).parents) if os.path.isdir(folder) else ()
    root = _root(tool, [folder, *above]) or folder
    return _uv(root) if tool == "uv" else _pixi(root, name or "default")


def lacking(project: Project) -> list[str]:
    """The packages that a uv project always depends on, and its environment does not have."""
    import tomllib

    def plain(name: str) -> str:
        return re.sub(r"[-_.]+", "-", name).lower()

    with suppress(InputError, ValueError, LookupError, TypeError, RecursionError):
        manifest = tomllib.loads(files.read_bytes(project.manifest, _LARGEST_MANIFEST, "a manifest").decode())
        wanted = (re.match(r"[\w.-]+", line) for line in manifest["project"]["dependencies"] if ";" not in line)
        infos = glob(os.path.join(escape(project.prefix), "lib", "*", "site-packages", "*.dist-info"))
        installed = {plain(os.path.basename(path).partition("-")[0]) for path in infos}
        return [name[0] for name in wanted if name and plain(name[0]) not in installed]
    return []


def _root(tool: ProjectTool, folders: list[str]) -> str | None:
    """The lock file counts first, since the members of a workspace share that of its root."""
    marks = (f"{tool}.lock", "pixi.toml") if tool == "pixi" else ("uv.lock",)
    marked = (folder for folder in folders if any(os.path.isfile(os.path.join(folder, name)) for name in marks))
    return next(marked, None) or next((folder for folder in folders if _has_table(folder, tool)), None)


def _has_table(folder: str, tool: ProjectTool) -> bool:
    path = os.path.join(folder, "pyproject.toml")
    with suppress(InputError):
        text = files.read_bytes(path, _LARGEST_MANIFEST, "a manifest") if os.path.isfile(path) else b""
        return re.search(rb"(?m)^[ \t]*\[+[ \t]*tool\.%b[ \t]*[].]" % tool.encode(), text) is not None
    return False


def _uv(root: str) -> Project:
    prefix = os.path.join(root, os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")
    is_installed = os.path.isfile(os.path.join(prefix, "bin", "activate"))
    return Project("uv", _command("uv"), os.path.join(root, "pyproject.toml"), prefix, is_installed)


def _pixi(root: str, name: str) -> Project:
    manifest, prefix = os.path.join(root, "pixi.toml"), os.path.join(root, ".pixi", "envs", name)
    if not os.path.isfile(manifest) and _has_table(root, "pixi"):
        manifest = os.path.join(root, "pyproject.toml")
    return Project("pixi", _command("pixi"), manifest, prefix, os.path.isdir(os.path.join(prefix, "conda-meta")), name)


def _command(tool: ProjectTool) -> str:
    """Its whole path, which holds whatever the job does to its PATH."""
    found = shutil.which(tool) or shutil.which(tool, path=os.pathsep.join(map(os.path.expanduser, _TOOL_FOLDERS)))
    return os.path.abspath(found) if found else ""
