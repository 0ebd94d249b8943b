"""The machine that gputui runs on: its variables, and the files that a request names.

Each file is read once, so that an edit on the screen waits for no disk.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from gputui.host import files
from gputui.host.presence import Presence
from gputui.lint.directives import log_folders
from gputui.lint.environment import Environment, JobContext, MissingPrerequisite, NodeFiles, Prerequisite
from gputui.lint.linter import body_of
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.site import Site
from gputui.model.workload import Model
from gputui.syntax import hostlist
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import LARGEST
from gputui.syntax.source import RequestSource
from gputui.verdict.result import Cause, Verdict

if TYPE_CHECKING:  # it brings tree-sitter
    from gputui.lint.body.job import JobBody

_LARGEST_NODE_FILE = 2**22


class LoginNode:
    """Gathers what the linter needs to know of this machine. `flow.inputs.login_node_for` makes one."""

    def __init__(
        self,
        user: str,
        site: Site,
        site_problems: Sequence[str],
        read_script: Callable[[str, bytes | None], RequestSource],
        *,
        is_live: bool,
        is_in_cluster: bool,
    ) -> None:
        """`is_live`: requests are submitted from here. `is_in_cluster`: and their jobs see this machine's files."""
        self._user, self._site, self._site_problems, self.is_live = user, site, tuple(site_problems), is_live
        self.variables = dict(os.environ)
        self.folder = _present_folder() if is_in_cluster else None
        self.presence = Presence(self.variables)
        self.read_script = lru_cache(4)(read_script)  # from its name and its bytes
        self.script_at = cache(self._script_at)
        self.size_of = cache(files.size_of)
        self._models = cache(self._model_named)
        self._is_folder = cache(os.path.isdir)
        self._nodes_in = cache(_nodes_in)

    def environment_for(self, source: RequestSource) -> Environment:
        """All that the linter may know of this machine, for one request."""
        beside = os.path.dirname(source.name) if source.script else ""
        logs = log_folders(source.request, self._user).values()
        existing = frozenset(log for log in logs if self._is_folder(log) or self._is_folder(os.path.join(beside, log)))
        return Environment(
            self.variables,
            self._user,
            self.is_live,
            self._site,
            self._site_problems,
            self.node_files(source.request, beside),
            existing,
            self.find_model,
            self.folder,
            partial(self._absent, self.folder, beside) if self.folder else None,
        )

    def node_files(self, request: Request, script_folder: str = "") -> NodeFiles:
        """Reads the files that --nodelist, --exclude and --nodefile name."""
        paths = {name: path for name in ("exclude", "nodelist") if "/" in (path := request.get(name) or "")}
        if "nodefile" in request:
            paths.pop("nodelist", None)
            paths["nodefile"] = request.options["nodefile"]
        if not paths:
            return NodeFiles(request, request, ())
        changes: dict[str, str | None] = {"nodefile": None}
        causes = []
        for option, path in paths.items():
            nodes = self._nodes_in(option, path, script_folder, self.is_live)
            changes["exclude" if option == "exclude" else "nodelist"] = nodes if isinstance(nodes, str) else None
            if isinstance(nodes, Cause):
                causes.append(nodes)
        return NodeFiles(request, request.edited(changes), tuple(causes))

    def body(self, source: RequestSource, verdict: Verdict | None = None) -> "JobBody | None":
        """The commands of a script, as they would run if it were submitted from here."""
        resources = parse_resources(source.request, None)
        return body_of(source, JobContext(source.request, resources, verdict, None, self.variables, self.folder))

    def find_model(self, name: str, variables: Mapping[str, str]) -> Model | None:
        """The model that a command names: by its files where they are here, and else by its name."""
        return self._models(name, tuple(variables.items()))

    def _model_named(self, name: str, variables: tuple[tuple[str, str], ...]) -> Model | None:
        from gputui.gpus.model_names import model_by_name
        from gputui.host.model_files import find_model

        with suppress(InputError):
            return find_model(name, self.variables | dict(variables))
        with suppress(InputError):
            return model_by_name(name)
        return None

    def _absent(
        self, folder: str, script_folder: str, needs: Sequence[Prerequisite]
    ) -> tuple[MissingPrerequisite, ...]:
        return self.presence.absent(needs, folder, os.path.join(folder, script_folder))

    def _script_at(self, path: str) -> RequestSource | None:
        """The batch script at that path, or None for any other program."""
        if not files.is_script(path):
            return None
        return self.read_script(path, files.read_bytes(path, LARGEST, "a batch script"))


def _nodes_in(option: str, written: str, script_folder: str, is_live: bool) -> str | Cause:
    """The hostlist in a file, or why it cannot be had. A missing absolute path is a fault only on a live cluster."""
    places = (written, os.path.join(script_folder, written), os.path.expanduser(written))
    path = next(filter(os.path.exists, places), written)
    is_stream = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    is_elsewhere = os.path.isabs(path) and not is_live and not os.path.exists(path)
    if is_stream or is_elsewhere or path == "-":
        return Cause("unknown", Code.HIDDEN, f"the nodes in {written} cannot be seen", (option,))
    try:
        text = files.read_bytes(path, _LARGEST_NODE_FILE, "a list of nodes").decode(errors="replace")
        return hostlist.compress(hostlist.in_file(text))
    except InputError as error:
        return Cause("never", Code.INVALID_VALUE, f"--{option}: {error}", (option,), refused=True)


def _present_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # it has been removed
        return None
