"""Reads the builder's flags and Slurm's options as the user's choices, for the screen and for `build`."""

import os
import shlex
import shutil
from dataclasses import replace

from gputui.cli.args import CliArgs
from gputui.cli.unknown import unknown_word
from gputui.cli.usage import MODEL_FLAGS, SCRIPT_FLAGS
from gputui.flow.build import choices_from
from gputui.flow.inputs import Input, line_input, script_input
from gputui.flow.load import ClusterReading
from gputui.flow.workload import WorkloadField, with_workload_text
from gputui.host import presets
from gputui.host.files import has_directives
from gputui.host.python_envs import (
    is_python_file,
    notebook_options,
    program_options,
    python_command,
    read_workspace,
    with_python,
)
from gputui.lint.request_rules import asks_for_no_gpu
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import ENVIRONMENT_KINDS, ScriptOptions
from gputui.scripts.option_values import with_flags
from gputui.syntax.arguments import as_words, read_arguments
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MAY_BE_LEFT_OUT, MEMORY_OPTIONS, Dialect
from gputui.syntax.quantities import typed_size
from gputui.syntax.source import TOOLS, CommandLine, RequestSource, is_pasted, read_line
from gputui.syntax.values import value_fault

_CANNOT_BE_MEANT = (Code.UNKNOWN_OPTION, Code.AMBIGUOUS_OPTION)
_WORKLOAD_FIELDS: dict[str, WorkloadField] = {
    "--model": "model",
    "--for": "use",
    "--precision": "precision",
    "--batch-size": "batch_size",
    "--tokens": "tokens",
}


def with_card_flags(choices: UserChoices, args: CliArgs) -> UserChoices:
    """Lays --vram, --model and what goes with that over the choices."""
    vram, workload = choices.vram, choices.workload
    if "--vram" in args.flags or "--model" in args.flags:  # either displaces what a preset says of the card
        vram, workload = 0, workload._replace(model=None)
    for flag in ("--vram", *_WORKLOAD_FIELDS):
        try:
            if flag in args.flags and flag in _WORKLOAD_FIELDS:
                workload = with_workload_text(workload, _WORKLOAD_FIELDS[flag], args.value(flag))
            elif flag in args.flags:
                vram = typed_size(args.value(flag), "g")
        except InputError as error:
            raise InputError(f"{flag}: {error}") from None
    if not workload.model and (idle := [flag for flag in MODEL_FLAGS if flag in args.flags]):
        raise InputError(f"{idle[0]} goes with --model, such as --model 7B")
    if "--training" in args.flags and "--for" not in args.flags:
        workload = workload._replace(use="full")
    elif "--training" in args.flags and workload.use in ("infer", "serve"):
        raise InputError(f"--training means --for full, so it does not go with --for {workload.use}")
    recompute = workload.recompute and "--no-recompute" not in args.flags
    return replace(choices, vram=vram, workload=workload._replace(recompute=recompute))


def choices_of(args: CliArgs, reading: ClusterReading, *, scripts: bool) -> tuple[UserChoices, Input | None]:
    """Reads the user's choices from the command line, over those of any preset.

    With `scripts`, as on the screen, the words may name a batch script to open, which is then returned too.
    """
    base = UserChoices(Request({}, tool="salloc"))
    if "--preset" in args.flags:
        base = presets.load_preset(args.value("--preset"))
    words, script_options = args.words, _script_options(args, base.script_options)
    if scripts:
        words, script_options = _with_python_found(args, script_options)
    elif script_options and "--preset" not in args.flags:
        likely = _in_likely_environment(script_options, args)
        if likely.uv or likely.pixi:  # nobody activates these, so sbatch would not pass them on
            script_options = likely
    batch = "--sbatch" in args.flags or script_options is not None
    given = _input(words, batch or base.request.tool == "sbatch", scripts)
    source = given.read_for(reading, environment=given.data is not None)
    if given.data is None:
        _refuse_the_unreadable(source)
    if scripts and "wrap" in source.request and given.data is None:
        raise InputError("this command does not take --wrap; write -- PROGRAM, or use `gputui build --wrap`")
    choices = choices_from(source)
    if not choices.as_written:
        tool = "sbatch" if batch or _names_batch_script(args, choices.request) else choices.request.tool
        typed = Request(choices.request.options, _program(choices.request.program, script_options), tool)
        choices = _over_preset(replace(base, script_options=script_options), typed, args)
    elif flag := next((flag for flag in SCRIPT_FLAGS if flag in args.flags), None):
        example = "python train.py --lr {lr}" if flag == "--sweep" else "python train.py"
        raise InputError(f"{flag} writes a script of its own; give it the program: -- {example}")
    _refuse_keep_without_shell(args, choices.request)
    flag = next(filter(args.flags.__contains__, ("--vram", "--model", "--check-gpus", "--monitor")), None)
    if flag and asks_for_no_gpu(choices.request):
        raise InputError(f"{flag} is about the job's GPU, and the job asks for none")
    return with_card_flags(choices, args), given if choices.as_written else None


def _with_python_found(args: CliArgs, options: ScriptOptions | None) -> tuple[list[str], ScriptOptions | None]:
    """Gives a Python file that stands for a script its interpreter, and a batch job the likeliest environment."""
    words = args.words
    rest = read_arguments(as_words(words), "sbatch", Dialect()).rest
    at = len(words) - len(rest)
    if rest and "--" not in words[:at] and is_python_file(words[at]):
        with_interpreter = [*words[:at], "--", python_command(), *words[at:]]
        return with_interpreter, _in_likely_environment(options or ScriptOptions(), args)
    is_batch = options is not None or "--sbatch" in args.flags
    has_program = bool(rest) and "--" in words[:at] and not has_directives(words[at])
    if args.flags.keys() & {"--jupyter", "--editor"} or (is_batch and has_program and "--preset" not in args.flags):
        return words, _in_likely_environment(options or ScriptOptions(), args)
    return words, options


def _over_preset(preset: UserChoices, typed: Request, args: CliArgs) -> UserChoices:
    """Lays what was typed over a preset. One option for GPUs, CPUs or memory displaces all of the preset's for it."""
    groups = [group for group in (GPU_OPTIONS, CPU_OPTIONS, MEMORY_OPTIONS) if typed.options.keys() & group]
    kept = preset.request.edited({name: None for group in groups for name in group})
    request = Request(kept.options | typed.options, typed.program or kept.program, typed.tool)
    names_type = any(":" in typed.options.get(name, "").removeprefix("gpu:") for name in GPU_OPTIONS)
    kind = None if names_type or args.flags.keys() & {"--vram", "--model"} else preset.kind
    return replace(preset, request=request, kind=kind, as_written=False, keep=preset.keep or "--keep" in args.flags)


def _refuse_keep_without_shell(args: CliArgs, request: Request) -> None:
    if "--keep" in args.flags and request.tool == "sbatch":
        raise InputError("--keep is for a shell; a batch job survives a dropped connection anyway")
    if "--keep" in args.flags and request.program:
        raise InputError("--keep is for a shell; for a program to survive a dropped connection, use --script")


def _in_likely_environment(options: ScriptOptions, args: CliArgs) -> ScriptOptions:
    if options.environment or options.apptainer or options.modules or "--no-env" in args.flags:
        return options
    likely = notebook_options(read_workspace()) if options.jupyter else program_options(read_workspace())
    return options._replace(**{kind: getattr(likely, kind) for kind in ENVIRONMENT_KINDS})


def _refuse_the_unreadable(source: RequestSource) -> None:
    for finding in source.findings:
        is_malformed = finding.code == Code.INVALID_VALUE and finding.refused and not finding.options
        if is_malformed or finding.code in _CANNOT_BE_MEANT:
            raise InputError(str(finding.message))
    for name, value in source.request.options.items():
        if (value or name not in MAY_BE_LEFT_OUT) and (fault := value_fault(name, value)):
            raise InputError(str(fault))


def _names_batch_script(args: CliArgs, given: Request) -> bool:
    bare = "--" not in args.words and args.words[:1] not in (["salloc"], ["srun"])
    return bare and bool(given.program) and has_directives(given.program[0])


def _program(words: tuple[str, ...], script_options: ScriptOptions | None) -> tuple[str, ...]:
    """The program as the job must call it. Refuses one that is sure to fail once the job has waited its turn."""
    name = words[0] if words else ""
    first, blank, _ = name.partition(" ")
    if blank and len(words) == 1 and not os.path.lexists(name) and shutil.which(first):
        raise InputError(
            f"no program is called {name!r}; leave out the quotes, or write -- bash -c {shlex.quote(name)}"
        )
    if script_options and has_directives(name):
        raise InputError(
            f"{name} is a batch script already, and its #SBATCH lines would not count inside another; "
            f"use --sbatch for it, or write -- bash {shlex.quote(name)}"
        )
    is_here = "/" not in name and os.path.isfile(name)
    if script_options and is_here and not name.endswith(".py") and not shutil.which(name):
        return (f"./{name}", *words[1:])  # bash does not look in the current folder
    return with_python(words)


def _input(words: list[str], batch: bool, scripts: bool) -> Input:
    """The words as a pasted line, a script with its options, or the options of salloc or sbatch."""
    if line := _whole_line(words):
        return line_input(line) if scripts else Input("command line", line)
    if scripts and "--" not in words and (rest := read_arguments(as_words(words), "sbatch", Dialect()).rest):
        if not os.path.lexists(rest[0].text):
            raise unknown_word(rest[0].text, stands_first=False)
        return script_input(rest[0].text, CommandLine("sbatch", words))
    as_salloc = read_arguments(as_words(words), "salloc", Dialect())
    only_sbatch = any(mistake.finding.code == Code.UNKNOWN_OPTION for mistake in as_salloc.mistakes)
    return Input("command line", CommandLine("sbatch" if batch or only_sbatch else "salloc", words))


def _whole_line(words: list[str]) -> CommandLine | None:
    """The line, if the words are one that was pasted in quotes or begins with Slurm's command."""
    first = words[0] if words else ""
    if len(words) == 1 and is_pasted(first) and not os.path.exists(first) and not first.startswith("--job-name"):
        return read_line(first)
    return CommandLine(first, words[1:]) if first in TOOLS else None


def _script_options(args: CliArgs, base: ScriptOptions | None) -> ScriptOptions | None:
    wants_script = "--script" in args.flags or any(flag in args.flags for flag in SCRIPT_FLAGS)
    return with_flags(base or ScriptOptions(), args.flags) if wants_script else base
