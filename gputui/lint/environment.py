"""The environment that a request is submitted from, and what variables such as SBATCH_PARTITION do to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gputui.lint.needs import Absent, Need
from gputui.model.choices import ScriptOptions
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.request import Request
from gputui.model.site import Site
from gputui.syntax.options import GPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS, Inherited
from gputui.verdict.result import Cause

_ALWAYS_FILLED = ("partition", "time", "job-name", "cpus-per-task", *MEMORY_OPTIONS)
_CHECKPOINTING = ("signal", "requeue", "no-requeue", "open-mode")
_OPPOSITES = {"requeue": "no-requeue", "no-requeue": "requeue"}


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


class Environment(NamedTuple):
    variables: Mapping[str, str]
    user: str
    is_live: bool  # this machine is the one that would submit the request
    site: Site
    site_problems: tuple[str, ...]
    node_files: Any  # INTERIM: NodeFiles, once its reader imports it from here
    log_folders: frozenset[str]  # those of the request's that exist
    folder: str | None = None  # the present one, where this machine belongs to the cluster
    absent: Callable[[Sequence[Need]], Sequence[Absent]] | None = None  # likewise


def adopted(given: Request, script_options: ScriptOptions | None, inherited: Mapping[str, Inherited]) -> Request:
    """With the inherited options that neither the user nor the builder sets. A command cannot leave one out."""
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


def beaten_directives(request: Request, inherited: Mapping[str, Inherited]) -> dict[str, Finding]:
    """The options that would not count as #SBATCH lines."""
    found = {}
    for name, value in request.options.items():
        rival = inherited.get(_OPPOSITES.get(name, ""))
        if name in inherited and inherited[name].value != value:
            rival = inherited[name]
        if rival:
            fact = Said(
                "variable-beats-directive", variable=rival.variable, setting=rival.value, option=name, value=value
            )
            found[name] = Finding(Code.OVERRIDDEN_OPTION, fact, options=(name,))
    return found
