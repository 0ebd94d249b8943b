"""What variables such as SBATCH_PARTITION do to a request that gputui builds."""

from collections.abc import Mapping
from dataclasses import replace

from gputui.model.choices import ScriptOptions
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.request import Request
from gputui.syntax.options import GPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS, Inherited

_ALWAYS_FILLED = ("partition", "time", "job-name", "cpus-per-task", *MEMORY_OPTIONS)
_CHECKPOINTING = ("signal", "requeue", "no-requeue", "open-mode")
_OPPOSITES = {"requeue": "no-requeue", "no-requeue": "requeue"}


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
