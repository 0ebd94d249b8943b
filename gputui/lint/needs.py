"""What a job takes to be there, and the findings for what this machine lacks."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from gputui.model.codes import Code
from gputui.model.findings import Finding, Said

NeedKind = Literal["module", "program", "file", "folder", "venv", "image"]
CONDAS = ("conda", "mamba", "micromamba")


class Need(NamedTuple):
    kind: NeedKind
    name: str  # as the script has it, with variables filled in
    line: int
    path: str | None = None  # absolute; None for a module, a program on PATH, and in a folder that is not known


class Absent(NamedTuple):
    need: Need
    near: str | None  # a like name that does exist


def missing(absent: Iterable[Absent]) -> Iterator[Finding]:
    """A compute node may see other disks, so only a near name makes a mistake probable."""
    for need, near in absent:
        code = Code.MISSING_MODULE if need.kind == "module" else Code.MISSING_FILE
        fact = Said("not-here", what=need.kind, name=need.name, near=near)
        if need.kind == "program" and need.name in CONDAS and not near:  # no node has one of its own
            yield Finding(code, Said("no-conda-here", name=need.name), need.line)
        else:
            yield Finding(code, fact, need.line, downgrade_to_advice=near is None)
