"""An environment or a variable that does not reach the program."""

import re
from collections.abc import Iterator
from itertools import takewhile

from gputui.lint.body.reading import Body
from gputui.lint.body.steps import does_work
from gputui.lint.needs import CONDAS
from gputui.lint.shell.model import Command, Starter
from gputui.lint.shell.surroundings import CLEANING_OPTIONS
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said

_READ_BY_PROGRAMS = """HF_HOME HF_TOKEN HF_HUB_CACHE HF_HUB_OFFLINE HF_DATASETS_CACHE TRANSFORMERS_CACHE TORCH_HOME
    WANDB_API_KEY WANDB_MODE PYTORCH_CUDA_ALLOC_CONF OMP_NUM_THREADS NCCL_SOCKET_IFNAME NCCL_DEBUG
    PYTHONPATH""".split()  # noqa: SIM905
_READ_BY_GROUPS = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")


def conda_without_hook(body: Body) -> Iterator[Finding]:
    first = next((command for command in body.commands if _activates_conda(command)), None)
    variables = body.setting.variables
    if not first or body.is_login_shell or {"BASH_FUNC_conda%%", "BASH_ENV"} & variables.keys():
        return
    if any(starter.kind in ("ssh", "container") or starter.has("l", "i", "login") for starter in first.starters):
        return
    shell = first.started_by("shell")  # a function does not pass into a new one
    if any(gap.line <= first.line and (not shell or gap.line >= shell.line) for gap in body.gaps):
        return
    earlier = takewhile(lambda command: command is not first, body.commands)
    depends_on_site = any(_loads_modules(command) or (does_work(command) and command.words[1:]) for command in earlier)
    fact = Said("conda-lacks-hook", tool=first.name)
    yield Finding(Code.CONDA_WITHOUT_HOOK, fact, first.line, downgrade_to_advice=depends_on_site)


def _verb(command: Command) -> str:
    return next((word.text for word in command.words[1:] if not word.text.startswith("-")), "")


def _activates_conda(command: Command) -> bool:
    return command.name in CONDAS and _verb(command) == "activate"


def _loads_modules(command: Command) -> bool:
    if command.name == "ml":
        return _verb(command) not in ("", "purge", "list", "av", "avail", "spider", "show")
    return command.name == "module" and _verb(command) in ("load", "add", "restore")


def _activates(command: Command) -> bool:
    """Whether it changes the environment, which only the shell that runs it can do, and does nothing else."""
    sources_one = command.name in ("source", ".") and _verb(command).endswith("activate")
    return sources_one or _activates_conda(command) or _loads_modules(command)


def _sets_up(command: Command) -> bool:
    return _activates(command) or command.name in ("source", ".")


def _exports_for_a_program(command: Command) -> bool:
    names = command.assigned if command.name == "export" else ()
    return any(name in ("PATH", "LD_LIBRARY_PATH", *_READ_BY_PROGRAMS) for name in names)


def withheld_from_steps(body: Body) -> Iterator[Finding]:
    """srun takes over sbatch's --export."""
    if body.mentions("(SLURM|SRUN)_EXPORT_ENV") or body.request.tool != "sbatch":
        return
    set_ups = [command for command in body.commands if _sets_up(command) or _exports_for_a_program(command)]
    if not set_ups or any(command.started_by("srun") for command in set_ups):
        return
    for step in body.main_steps:
        is_self_contained = any("/bin/" in word.text for word in step.command.words[:1])
        if not step.srun or not step.srun.complete or step.line < set_ups[0].line or is_self_contained:
            continue
        own = step.srun.value("export")
        export = own.text if own else body.request.get("export") or "ALL"
        if "ALL" in export.upper().split(",") or (
            own and (own.value is None or not step.is_python or "PATH" in export)
        ):
            continue
        fact = Said("srun-withholds-set-up", export=export, line=set_ups[0].line, is_inherited=not own)
        yield Finding(Code.LOST_ENVIRONMENT, fact, step.srun.line)
        return


def exports_only_its_own(body: Body) -> Iterator[Finding]:
    """`--export=SEED=7` looks as if it added a variable, and takes all the others away."""
    for step in body.steps:
        srun, command = step.srun, step.command
        if not srun or command.starters[-1] is not srun or command.conditional:
            continue  # a shell or a container may set itself up
        own = srun.value("export")
        export = own.text if own else body.request.get("export") if body.request.tool == "srun" else None
        names = [setting.partition("=")[0].upper() for setting in (export or "").split(",")]
        if export and "=" in export and "$" not in "".join(names) and not {"ALL", "NONE", "NIL", "PATH"} & set(names):
            yield Finding(Code.LOST_ENVIRONMENT, Said("exports-only-these", export=export), srun.line)


def set_up_in_a_child(body: Body) -> Iterator[Finding]:
    # A subshell with work of its own is where an environment is meant to end.
    busy = {number for command in body.commands if not _is_only_set_up(command) for number in command.subshells}
    for command in body.commands:
        if not command.words or command.in_substitution or command.tested:
            continue
        program = command.words[1] if command.name in ("bash", "sh") and command.words[1:] else command.words[0]
        starter = command.starters[-1].kind if command.starters else None
        if program.text.endswith("bin/activate"):
            yield Finding(Code.LOST_ENVIRONMENT, Said("activated-without-source"), command.line)
        elif starter == "srun" and _sets_up(command):
            yield Finding(Code.LOST_ENVIRONMENT, Said("set-up-by-srun"), command.line)
        elif starter != "wrapper" and _activates(command) and command.subshells and command.subshells[-1] not in busy:
            yield Finding(Code.LOST_ENVIRONMENT, Said("set-up-in-a-subshell", is_piped=command.piped), command.line)


def _is_only_set_up(command: Command) -> bool:
    return _sets_up(command) or command.name in ("", "cd", "export")


def not_exported(body: Body) -> Iterator[Finding]:
    for step in body.steps:
        for unknown in (unknown for word in step.command.words for unknown in word.unknowns):
            if unknown.kind == "not-exported" and step.command.started_by("shell") and not step.is_probe:
                yield Finding(Code.LOST_ENVIRONMENT, Said("shell-lacks-variable", variable=unknown.shown), step.line)


def never_arrives(body: Body) -> Iterator[Finding]:
    """A variable that only a program would read, and that the script names nowhere else."""
    if not body.main_steps or not body.is_whole:
        return
    step = body.main_steps[-1]
    is_group = not step.launch and step.spread and step.spread.tasks > 1
    earlier = takewhile(lambda command: command is not step.command, body.commands)
    lines = {name: command.line for command in earlier if not command.subshells for name in command.assigned}
    for name in filter(lines.get, (*_READ_BY_PROGRAMS, *(_READ_BY_GROUPS if is_group else ()))):
        if len(re.findall(rf"{name}\b", body.text)) > 1:
            continue
        variable = step.command.variables.get(name)
        if variable and variable.exported is False and name not in body.setting.variables:
            may_be_exported = name in ("OMP_NUM_THREADS", "PYTHONPATH")  # by the site, or by a module
            fact = Said("never-exported", variable=name)
            yield Finding(Code.LOST_ENVIRONMENT, fact, lines[name], downgrade_to_advice=may_be_exported)
        elif not variable and (cleaner := next(filter(_cleans, step.command.starters), None)):
            yield Finding(
                Code.LOST_ENVIRONMENT, Said("variable-withheld", variable=name, starter=cleaner.name), cleaner.line
            )


def _cleans(starter: Starter) -> bool:
    if starter.kind == "container":
        is_apptainer = starter.name in ("apptainer", "singularity")
        return is_apptainer and starter.has(*CLEANING_OPTIONS) and not starter.has("env-file")
    return starter.name == "env" and starter.has("i", "ignore-environment")
