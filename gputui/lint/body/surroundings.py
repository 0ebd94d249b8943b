"""Rules on what does not reach a job's program: its CPUs, its files, a signal, the GPU, an environment."""

import posixpath
import re
from collections.abc import Iterator
from itertools import takewhile

from gputui.lint.body.job import SPOOL, SPOOLED_SCRIPT, JobBody
from gputui.lint.body.launchers import PYTHON, target_of
from gputui.lint.body.runs import ProgramRun, does_work
from gputui.lint.environment import CONDAS
from gputui.lint.shell.commands import ONLY_SETS_UP, ShellCommand, Starter, Word, sourced_by
from gputui.lint.shell.starters import CLEANING_OPTIONS
from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.findings import Finding

_SIGNAL = re.compile(r"(?i)(?:(?P<to>[RB]{1,2}):)?(?:SIG)?(?P<name>\w+)(?:@\d+)?")
_SIGNAL_NAMES = {"1": "HUP", "2": "INT", "9": "KILL", "10": "USR1", "12": "USR2", "15": "TERM"}
_MAY_CALL_SRUN = re.compile(r"(.*\.)?(ba|z)?sh|.*(run|launch).*|make|parallel|xargs|snakemake|nextflow")
_GIVES_GPUS = {
    **dict.fromkeys(("apptainer", "singularity"), ("nv", "rocm", "nvccli")),
    **dict.fromkeys(("docker", "podman", "podman-hpc"), ("gpus", "gpu", "runtime", "device", "privileged")),
}
_GPU_VARIABLES = {"APPTAINER_NV", "APPTAINER_ROCM", "SINGULARITY_NV", "SINGULARITY_ROCM"}
_AMD = r"(?i)rocm|\bamd\b|\bmi\d{2,3}|\blumi"
_NAMES_AN_IMAGE = re.compile(r"(?i)\$\w*(img|image|sif|container)(_?(path|file|name))?(/.*)?|.*\.si[fm]g?")
_READ_BY_PROGRAMS = """HF_HOME HF_TOKEN HF_HUB_CACHE HF_HUB_OFFLINE HF_DATASETS_CACHE TRANSFORMERS_CACHE TORCH_HOME
    WANDB_API_KEY WANDB_MODE PYTORCH_CUDA_ALLOC_CONF OMP_NUM_THREADS NCCL_SOCKET_IFNAME NCCL_DEBUG
    PYTHONPATH""".split()  # noqa: SIM905
_READ_BY_GROUPS = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")


def srun_forgets_cpus(body: JobBody) -> Iterator[Finding]:
    release, cpus = body.context.release, body.resources.cpus_per_task
    if not release or release not in releases.SRUN_FORGETS_CPUS_PER_TASK or cpus < 2:
        return
    if "SRUN_CPUS_PER_TASK" in body.context.variables or body.mentions("SRUN_CPUS_PER_TASK"):
        return
    for run in body.runs:
        if run.srun and run.srun.complete and not run.srun.has("cpus-per-task"):
            message = (
                f"on this Slurm release srun does not inherit --cpus-per-task={cpus}, "
                'so a task may get 1 CPU; write srun -c "$SLURM_CPUS_PER_TASK"'
            )
            yield Finding(Code.SRUN_CPUS, message, run.srun.line)


def spool_paths(body: JobBody) -> Iterator[Finding]:
    """Finds a script that looks for files beside $0, which is Slurm's copy of it."""
    if not body.mentions(r"\$\{?(0|BASH_SOURCE)"):
        return
    is_a_copy = "the job runs a copy of this script from Slurm's spool folder"
    advice = "Use $SLURM_SUBMIT_DIR or a full path"
    for command in body.commands:
        for word in _files_used_by(command):
            path = command.path(word) or ""
            if path.startswith(posixpath.dirname(SPOOL)) and path != SPOOLED_SCRIPT and not command.conditional:
                origins = word.came_from("0", "BASH_SOURCE") or command.folder.came_from("0", "BASH_SOURCE")
                message = f"{is_a_copy}, and {word.name} is not there. {advice}"
                yield Finding(Code.SPOOL_PATH, message, origins[0].line if origins else command.line)
                return
    for command in (run.command for run in body.main_runs if not run.command.conditional):
        if command.folder.text.startswith(SPOOL) and (origins := command.folder.came_from("0", "BASH_SOURCE")):
            message = f"{is_a_copy}, so it goes to work there, among none of your files. {advice}"
            yield Finding(Code.SPOOL_PATH, message, origins[0].line, downgrade_to_warning=True)


def _files_used_by(command: ShellCommand) -> list[Word]:
    """The files that a command needs, and that the job cannot have made in the spool folder."""
    if command.name in ("source", ".", "cp"):
        return [] if command.tested else list(command.words[1:2])
    container = command.started_by("container")
    files = [image for image in container.operands if image.text.startswith(SPOOL)] if container else []
    if not command.words or not does_work(command):
        return files
    program = target_of(command.words)[0]
    files += [word for word in command.words if word.text.startswith(SPOOL) or word.text.endswith((".py", ".sh"))]
    return [program, *files] if "/" in program.text else files


def _signal_name(text: str) -> str:
    name = text.upper().removeprefix("SIG")
    return _SIGNAL_NAMES.get(name, name)


def unheard_signal(body: JobBody) -> Iterator[Finding]:
    """Finds a --signal that misses its handler. Slurm sends it to the steps or, with B:, only to the shell."""
    asked = _SIGNAL.fullmatch(body.request.get("signal") or "")
    if not asked or not body.runs or not body.is_whole or body.request.tool != "sbatch":
        return
    signal = _signal_name(asked["name"])
    if signal == "KILL":
        return
    traps = [command for command in body.commands if command.name == "trap" and not command.started_by("shell")]
    is_trapped = any(_signal_name(word.text) == signal for trap in traps for word in trap.words[2:])
    if "B" in (asked["to"] or "").upper():
        yield from _unheard_by_the_shell(body, signal, is_trapped)
    else:
        yield from _unheard_by_steps(body, signal, is_trapped)


def _unheard(message: str, may_be_meant: bool = False) -> Finding:
    return Finding(Code.UNHEARD_SIGNAL, message, options=("signal",), downgrade_to_advice=may_be_meant)


def _unheard_by_steps(body: JobBody, signal: str, is_trapped: bool) -> Iterator[Finding]:
    only_steps = f"{signal} goes only to what srun starts"
    if is_trapped and signal.startswith("USR"):  # the others also come in other ways
        yield _unheard(f"{only_steps}, and never to the script's trap; write --signal=B:{signal}")
    elif all(_is_plain_program(run) for run in body.main_runs) and not any(run.starter for run in body.runs):
        yield _unheard(f"{only_steps}, and nothing is started so; put srun before the program")


def _is_plain_program(run: ProgramRun) -> bool:
    """Whether it surely starts no step, unlike a script of the user's, which may call srun."""
    command = run.command
    if command.started_by("unknown", "ssh"):
        return False
    if run.launch or PYTHON.fullmatch(command.name) or command.started_by("container"):
        return True
    return command.words[0].value is not None and not _MAY_CALL_SRUN.fullmatch(command.name)


def _unheard_by_the_shell(body: JobBody, signal: str, is_trapped: bool) -> Iterator[Finding]:
    if any(starter.name == "exec" for starter in body.main_runs[-1].command.starters):
        return
    if is_trapped:
        if not any(run.command.background for run in body.runs):
            yield _unheard(
                f"bash runs the trap for {signal} only once the program has ended; start that with &, and `wait` for it"
            )
        return
    sourced = [command.words for command in body.commands if command.name in ("source", ".") and command.words[1:]]
    if all(ONLY_SETS_UP.search(sourced_by(words).text) for words in sourced):  # any other file may set a trap
        message = (
            f"with B: only the batch shell gets {signal}, and it has no trap, so the program never hears of it. "
            "Drop B: and use srun, or trap the signal and pass it on"
        )
        yield _unheard(message, may_be_meant=True)  # as a way to end early


def container_without_gpu(body: JobBody) -> Iterator[Finding]:
    told = (*body.context.variables, *(name for command in body.commands for name in command.assigned))
    if not body.resources.gpu or not _GPU_VARIABLES.isdisjoint(told):
        return
    containers = [found for run in body.main_runs if (found := run.command.started_by("container"))]
    if containers and all(map(_lacks_gpus, containers)):
        container = containers[0]
        option = "--nv" if container.is_apptainer else "--gpus"
        message = (
            f"without {option} the container cannot use the GPU, unless the site has {container.name} always pass it; "
            f"add {option} before the image"
        )
        is_probable = container.is_apptainer and _needs_nvidias_driver(body)
        yield Finding(Code.CONTAINER_WITHOUT_GPU, message, container.line, downgrade_to_advice=not is_probable)


def _needs_nvidias_driver(body: JobBody) -> bool:
    """Whether --nv is surely needed: AMD's cards work without, and another cluster may always pass it."""
    return body.is_for_this_cluster and not body.mentions(_AMD)


def _lacks_gpus(container: Starter) -> bool:
    options = _GIVES_GPUS.get(container.name)
    is_instance = any(image.text.startswith("instance://") for image in container.operands)
    if not options or container.has(*options) or is_instance:
        return False
    # A variable that is not known may hold options, unless its name says that it is the image.
    values = [option.value for option in container.options]
    unknown = [word for word in container.words if word.splits and word.text[0] != "-" and word not in values]
    if unknown:
        return unknown == list(container.operands) and bool(_NAMES_AN_IMAGE.fullmatch(unknown[0].text))
    return container.complete


def conda_without_hook(body: JobBody) -> Iterator[Finding]:
    first = next((command for command in body.commands if _activates_conda(command)), None)
    variables = body.context.variables
    if not first or body.is_login_shell or {"BASH_FUNC_conda%%", "BASH_ENV"} & variables.keys():
        return
    if any(starter.kind in ("ssh", "container") or starter.has("l", "i", "login") for starter in first.starters):
        return
    shell = first.started_by("shell")  # a function does not pass into a new one
    if any(gap.line <= first.line and (not shell or gap.line >= shell.line) for gap in body.gaps):
        return
    earlier = takewhile(lambda command: command is not first, body.commands)
    depends_on_site = any(_loads_modules(command) or (does_work(command) and command.words[1:]) for command in earlier)
    hook = "conda shell.bash hook" if first.name == "conda" else f"{first.name} shell hook --shell bash"
    message = (
        f"a batch shell usually lacks {first.name}'s shell function, so this fails and the job goes on without the "
        f'environment. First run: eval "$({hook})"'
    )
    yield Finding(Code.CONDA_WITHOUT_HOOK, message, first.line, downgrade_to_advice=depends_on_site)


def _verb(command: ShellCommand) -> str:
    return next((word.text for word in command.words[1:] if not word.text.startswith("-")), "")


def _activates_conda(command: ShellCommand) -> bool:
    return command.name in CONDAS and _verb(command) == "activate"


def _loads_modules(command: ShellCommand) -> bool:
    if command.name == "ml":
        return _verb(command) not in ("", "purge", "list", "av", "avail", "spider", "show")
    return command.name == "module" and _verb(command) in ("load", "add", "restore")


def _activates(command: ShellCommand) -> bool:
    """Whether it changes the environment, which only the shell that runs it can do, and does nothing else."""
    sources_one = command.name in ("source", ".") and _verb(command).endswith("activate")
    return sources_one or _activates_conda(command) or _loads_modules(command)


def _sets_up(command: ShellCommand) -> bool:
    return _activates(command) or command.name in ("source", ".")


def _exports_for_a_program(command: ShellCommand) -> bool:
    names = command.assigned if command.name == "export" else ()
    return any(name in ("PATH", "LD_LIBRARY_PATH", *_READ_BY_PROGRAMS) for name in names)


def withheld_from_steps(body: JobBody) -> Iterator[Finding]:
    """Finds an --export that keeps what the script has set up from srun's program. srun takes over sbatch's."""
    if body.mentions("(SLURM|SRUN)_EXPORT_ENV") or body.request.tool != "sbatch":
        return
    set_ups = [command for command in body.commands if _sets_up(command) or _exports_for_a_program(command)]
    if not set_ups or any(command.started_by("srun") for command in set_ups):
        return
    for run in body.main_runs:
        if run.srun and run.line >= set_ups[0].line and (export := _narrow_export(body, run, run.srun)):
            message = (
                f"srun {'has' if run.srun.value('export') else 'takes over'} --export={export}, "
                f"so the program lacks what line {set_ups[0].line} sets up; write srun --export=ALL"
            )
            yield Finding(Code.LOST_ENVIRONMENT, message, run.srun.line)
            return


def _narrow_export(body: JobBody, run: ProgramRun, srun: Starter) -> str | None:
    """The --export that srun obeys, if it leaves out what the program needs."""
    is_self_contained = any("/bin/" in word.text for word in run.command.words[:1])
    if is_self_contained or not srun.complete:
        return None
    own = srun.value("export")
    if own and (own.value is None or not run.is_python or "PATH" in own.text):
        return None
    export = own.text if own else body.request.get("export") or "ALL"
    return None if "ALL" in export.upper().split(",") else export


def exports_only_its_own(body: JobBody) -> Iterator[Finding]:
    """Finds `--export=SEED=7`, which looks as if it added a variable, and takes all the others away."""
    for run in body.runs:
        srun, command = run.srun, run.command
        if not srun or command.starters[-1] is not srun or command.conditional:
            continue  # a shell or a container may set itself up
        own = srun.value("export")
        export = own.text if own else body.request.get("export") if body.request.tool == "srun" else None
        names = [setting.partition("=")[0].upper() for setting in (export or "").split(",")]
        if export and "=" in export and "$" not in "".join(names) and not {"ALL", "NONE", "NIL", "PATH"} & set(names):
            message = (
                f"with --export={export} the step gets no other variable, not even PATH or HOME; "
                f"write --export=ALL,{export}"
            )
            yield Finding(Code.LOST_ENVIRONMENT, message, srun.line)


def set_up_in_a_child(body: JobBody) -> Iterator[Finding]:
    """Finds an environment that is set up in a shell which ends at once."""
    # A subshell with work of its own is where an environment is meant to end.
    busy = {number for command in body.commands if not _is_only_set_up(command) for number in command.subshells}
    for command in body.commands:
        if not command.words or command.in_substitution or command.tested:
            continue
        program = command.words[1] if command.name in ("bash", "sh") and command.words[1:] else command.words[0]
        starter = command.starters[-1].kind if command.starters else None
        if program.text.endswith("bin/activate"):
            message = "this activates the venv in a shell that ends at once; put `source` before the path"
        elif starter == "srun" and _sets_up(command):
            message = "srun cannot set up this shell's environment; run this without srun, and later steps inherit it"
        elif starter != "wrapper" and _activates(command) and command.subshells and command.subshells[-1] not in busy:
            message = (
                f"{'in a pipe ' if command.piped else ''}this sets up a shell that ends at once, "
                "and the commands below get none of it; run it by itself"
            )
        else:
            continue
        yield Finding(Code.LOST_ENVIRONMENT, message, command.line)


def _is_only_set_up(command: ShellCommand) -> bool:
    return _sets_up(command) or command.name in ("", "cd", "export")


def not_exported(body: JobBody) -> Iterator[Finding]:
    """Finds a variable that an inner shell expands, and that was never exported to it."""
    for run in body.runs:
        for unknown in (unknown for word in run.command.words for unknown in word.unknowns):
            if unknown.kind == "not-exported" and run.command.started_by("shell") and not run.is_probe:
                message = (
                    f"the inner shell expands {unknown.shown}, which does not reach it, and gets nothing; export it"
                )
                yield Finding(Code.LOST_ENVIRONMENT, message, run.line)


def never_arrives(body: JobBody) -> Iterator[Finding]:
    """Finds a variable for programs that the script sets, names nowhere else, and does not pass on."""
    if not body.main_runs or not body.is_whole:
        return
    run = body.main_runs[-1]
    is_group = not run.launch and run.spread and run.spread.tasks > 1
    earlier = takewhile(lambda command: command is not run.command, body.commands)
    lines = {name: command.line for command in earlier if not command.subshells for name in command.assigned}
    for name in filter(lines.get, (*_READ_BY_PROGRAMS, *(_READ_BY_GROUPS if is_group else ()))):
        if len(re.findall(rf"{name}\b", body.text)) > 1:
            continue
        variable = run.command.variables.get(name)
        if variable and variable.exported is False and name not in body.context.variables:
            may_be_exported = name in ("OMP_NUM_THREADS", "PYTHONPATH")  # by the site, or by a module
            message = f"{name} is set but not exported, so the program does not see it"
            yield Finding(Code.LOST_ENVIRONMENT, message, lines[name], downgrade_to_advice=may_be_exported)
        elif not variable and (cleaner := next(filter(_cleans, run.command.starters), None)):
            message = f"with these options {cleaner.name} starts the program without {name}; pass it on by name"
            yield Finding(Code.LOST_ENVIRONMENT, message, cleaner.line)


def _cleans(starter: Starter) -> bool:
    """Whether it starts its program with an empty environment."""
    if starter.is_apptainer:
        return starter.has(*CLEANING_OPTIONS) and not starter.has("env-file")
    return starter.name == "env" and starter.has("i", "ignore-environment")


RULES = (
    srun_forgets_cpus,
    spool_paths,
    unheard_signal,
    container_without_gpu,
    conda_without_hook,
    withheld_from_steps,
    exports_only_its_own,
    set_up_in_a_child,
    not_exported,
    never_arrives,
)
