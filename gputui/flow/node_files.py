"""--nodelist, --exclude and --nodefile may name a file. A request is judged by its nodes, and printed with its path."""

import os
from typing import NamedTuple

from gputui.host import files
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Said
from gputui.model.request import Request
from gputui.syntax import hostlist
from gputui.verdict.result import Cause

_LARGEST = 2**22


class NodeFiles(NamedTuple):
    written: Request
    listed: Request  # with the nodes in place of the paths
    causes: tuple[Cause, ...]

    def with_paths(self, edited: Request) -> Request:
        """For a request that was made from `listed`."""
        if self.listed is self.written:
            return edited
        changes = edited.changes_from(self.listed)
        kept = [name for name in ("exclude", "nodelist") if name not in changes]
        if "nodelist" in kept:
            kept.append("nodefile")
        return edited.edited({name: self.written.get(name) for name in kept})


def read_node_files(request: Request, script_folder: str = "", is_here: bool = True) -> NodeFiles:
    """`is_here`: this machine is the one that would submit it, so an absolute path that is missing is a fault."""
    paths = {name: path for name in ("exclude", "nodelist") if "/" in (path := request.get(name) or "")}
    if "nodefile" in request:
        paths.pop("nodelist", None)
        paths["nodefile"] = request.options["nodefile"]
    if not paths:
        return NodeFiles(request, request, ())
    changes: dict[str, str | None] = {"nodefile": None}
    causes = []
    for option, written in paths.items():
        replaced = "exclude" if option == "exclude" else "nodelist"
        changes[replaced] = None
        places = (written, os.path.join(script_folder, written), os.path.expanduser(written))
        path = next(filter(os.path.exists, places), written)
        is_stream = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
        is_elsewhere = os.path.isabs(path) and not is_here and not os.path.exists(path)
        if is_stream or is_elsewhere or path == "-":
            causes.append(Cause("unknown", Code.HIDDEN, Said("node-file-unseen", path=written), (option,)))
            continue
        try:
            text = files.read_bytes(path, _LARGEST, "a list of nodes").decode(errors="replace")
            changes[replaced] = hostlist.compress(hostlist.in_file(text))
        except InputError as error:
            fact = Said("invalid-value", option=option, problem=str(error))
            causes.append(Cause("never", Code.INVALID_VALUE, fact, (option,), refused=True))
    return NodeFiles(request, request.edited(changes), tuple(causes))
