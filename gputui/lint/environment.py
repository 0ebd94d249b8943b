"""The environment that a request is submitted from: its variables, its files, and what they do to the request."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions
from gputui.model.site import Site
from gputui.model.workload import Model
from gputui.syntax.arguments import spell
from gputui.syntax.options import GPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS, InheritedOption
from gputui.syntax.resources import Resources
from gputui.verdict.result import Cause, Verdict

PrerequisiteKind = Literal["module", "program", "file", "folder", "venv", "image"]
FindModel = Callable[[str, Mapping[str, str]], Model | None]  # by a name, and the variables that a script sets
CONDAS = ("conda", "mamba", "micromamba")
_ALWAYS_FILLED = ("partition", "time", "job-name", "cpus-per-task", *MEMORY_OPTIONS)
_CHECKPOINTING = ("signal", "requeue", "no-requeue", "open-mode")
_OPPOSITES = {"requeue": "no-requeue", "no-requeue": "requeue"}


class Prerequisite(NamedTuple):
    """Something that a job takes to be there."""

    kind: PrerequisiteKind
    name: str  # as the script has it, with variables filled in
    line: int
    path: str | None = None  # absolute; None for a module, a program on PATH, and in a folder that is not known


class MissingPrerequisite(NamedTuple):
    need: Prerequisite
    near: str | None  # a like name that does exist


def missing_findings(absent: Iterable[MissingPrerequisite]) -> Iterator[Finding]:
    """Reports what this machine lacks. A compute node may see other disks, so without a near name it is advice."""
    for (kind, name, line, _), near in absent:
        code = Code.MISSING_MODULE if kind == "module" else Code.MISSING_FILE
        if near:
            yield Finding(code, f"there is no {kind} {name} here; did you mean {near}?", line)
        elif kind == "program" and name in CONDAS:  # no node has one of its own
            message = (
                f"there is no {name} on your PATH, so this fails in the job; "
                "load its module first, or put its folder on PATH"
            )
            yield Finding(code, message, line)
        else:
            doubt = "see `module avail`" if kind == "module" else "the job fails unless its node has it"
            yield Finding(code, f"there is no {kind} {name} here; {doubt}", line, downgrade_to_advice=True)


class NodeFiles(NamedTuple):
    """A request whose --nodelist, --exclude or --nodefile may name a file of nodes."""

    written: Request
    listed: Request  # with the nodes in place of the paths
    causes: tuple[Cause, ...]

    def with_paths(self, edited: Request) -> Request:
        """Puts the paths back into a request that was made from `listed`."""
        if self.listed is self.written:
            return edited
        changes = edited.changes_from(self.listed)
        kept = [name for name in ("exclude", "nodelist") if name not in changes]
        if "nodelist" in kept:
            kept.append("nodefile")
        return edited.edited({name: self.written.get(name) for name in kept})


class Environment(NamedTuple):
    """What the linter is told of the machine from which a request is submitted."""

    variables: Mapping[str, str]
    user: str
    is_live: bool  # this machine is the one that would submit the request
    site: Site
    site_problems: tuple[str, ...]
    node_files: NodeFiles
    log_folders: frozenset[str]  # those of the request's that exist
    find_model: FindModel
    folder: str | None = None  # the present one, where this machine belongs to the cluster
    # Looks prerequisites up, where this machine belongs to the cluster.
    absent: Callable[[Sequence[Prerequisite]], Sequence[MissingPrerequisite]] | None = None


def adopted(given: Request, script_options: ScriptOptions | None, inherited: Mapping[str, InheritedOption]) -> Request:
    """Adds the options of SBATCH_* variables that neither the user nor the builder sets.

    A command line cannot leave one out, so the request has to count them.
    """
    left_out = {"wait", *_ALWAYS_FILLED, *(opposite for name, opposite in _OPPOSITES.items() if name in given)}
    if "cpus-per-task" in given:  # else it is taken, since 22.05 would refuse it beside a default --cpus-per-task
        left_out.add("cpus-per-gpu")
    if script_options and script_options.checkpoint:
        left_out.update(_CHECKPOINTING)
    if not any(name in given or name in inherited for name in GPU_OPTIONS if name != "gres"):
        left_out.add("gres")
    options = {name: setting.value for name, setting in inherited.items() if name not in left_out}
    emptied = (name for name in MAY_BE_LEFT_OUT if given.get(name) == "" and name in inherited)
    return replace(given, options=options | given.options | {name: inherited[name].value for name in emptied})


def beaten_directives(request: Request, inherited: Mapping[str, InheritedOption]) -> dict[str, Finding]:
    """Finds the options that would not count as #SBATCH lines, since a variable such as SBATCH_TIMELIMIT beats them."""
    found = {}
    for name, value in request.options.items():
        rival = inherited.get(_OPPOSITES.get(name, ""))
        if name in inherited and inherited[name].value != value:
            rival = inherited[name]
        if rival:
            variable = f"{rival.variable}={rival.value}" if rival.value else rival.variable
            message = (
                f"{variable} in your environment beats the script's {spell(name, value)}; "
                "unset it, or repeat that option after `sbatch`"
            )
            found[name] = Finding(Code.OVERRIDDEN_OPTION, message, options=(name,))
    return found


class JobContext(NamedTuple):
    """What is known of a job before its commands are read."""

    request: Request
    resources: Resources
    verdict: Verdict | None = None
    release: Release | None = None
    variables: Mapping[str, str] = {}  # of the shell that submits it
    folder: str | None = None  # from which it is submitted, where this machine is the cluster's
