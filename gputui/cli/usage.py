"""gputui's commands and its own flags. This module imports next to nothing, to keep --help quick."""

from typing import NamedTuple

from gputui.model.script_options import SCRIPT_OPTIONS


class Flag(NamedTuple):
    value: str  # its name in the help; empty for a flag that takes none
    help: str


class Command(NamedTuple):
    arguments: str
    purpose: str
    flags: tuple[str, ...]


SCRIPT_FLAGS = {row.flag: Flag(row.usage.partition(" ")[2], row.help) for row in SCRIPT_OPTIONS.values()}
FLAGS = {
    "--json": Flag("", "print JSON, one object a line"),
    "--demo": Flag("", "use the bundled demo cluster"),
    "--from": Flag("PATH", "use a snapshot folder, or a file of `scontrol show nodes` output"),
    "--vram": Flag("SIZE", "land only on cards with this much VRAM, such as 60G"),
    "--model": Flag("SIZE", "rule out cards too small for a model, such as 7B"),
    "--precision": Flag("NAME", "with --model: fp32, bf16 (the default), fp16, fp8, int8 or int4"),
    "--training": Flag("", "with --model: count gradients and Adam's state too"),
    "--preset": Flag("NAME", "start from a saved request"),
    "--save-preset": Flag("NAME", "save this request under a name"),
    "--keep": Flag("", "keep the shell's GPU when the connection drops; `gputui shell` returns to it"),
    "--sbatch": Flag("", "an sbatch line instead of salloc"),
    "--script": Flag("", "a whole batch script"),
    **SCRIPT_FLAGS,
    "--diff": Flag("", "show the repairs that are certain"),
    "--fix": Flag("", "make those repairs in the file"),
    "--log": Flag("FILE", "tell the cause of death from a log alone"),
    "--on": Flag("NODE", "in a job with several nodes, enter this one"),
}
_CLUSTER = ("--demo", "--from")
_MODEL = ("--model", "--precision", "--training")
_BUILDER = (*_CLUSTER, "--vram", *_MODEL, "--preset", "--save-preset", "--keep", "--sbatch", "--script", *SCRIPT_FLAGS)

COMMANDS = {
    "": Command("[OPTIONS | SCRIPT]", "open the builder, filled in from Slurm's options or a script", _BUILDER),
    "gpus": Command(
        "", "list each kind of GPU: VRAM, free and total, partitions", ("--json", *_CLUSTER, "--vram", *_MODEL)
    ),
    "build": Command(
        "[OPTIONS] [-- PROGRAM...]",
        "fill in what is missing, and print the command or the script",
        ("--json", *_BUILDER),
    ),
    "check": Command(
        "SCRIPT... | OPTIONS | 'PASTED LINE'",
        "say what Slurm will do with a request as written",
        ("--json", *_CLUSTER, "--diff", "--fix"),
    ),
    "port": Command("SCRIPT", "print another cluster's script, rewritten for this one", ("--json", *_CLUSTER)),
    "jobs": Command("", "list your jobs: running, queued, and those that ended in the last day", ("--json",)),
    "watch": Command("[JOBID]", "follow a job: its wait, its log, and how it ends", ()),
    "shell": Command("[JOBID] [-- PROGRAM...]", "open a shell inside a running job, with its GPUs", ("--on",)),
    "why": Command("[JOBID...]", "say why your pending jobs wait, and whether they ever start", ("--json", *_CLUSTER)),
    "review": Command("[JOBID]", "show why a job died, what it used, and how to run it again", ("--json", "--log")),
    "doctor": Command("", "inside a job: show which GPUs this process really has", ("--json",)),
    "snapshot": Command("FOLDER", "save what gputui reads, for bug reports and offline use", _CLUSTER),
    "completion": Command("bash | zsh", "print the shell's completion script", ()),
}


def help_for(command: str) -> str:
    arguments, purpose, flags = COMMANDS[command]
    lines = [" ".join(filter(None, ("usage: gputui", command, arguments))), "", f"{purpose[0].upper()}{purpose[1:]}."]
    if not command:
        lines += ["", "Commands:", *(f"  {name:<11}{about.purpose}" for name, about in COMMANDS.items() if name)]
        flags = tuple(flag for flag in flags if flag not in SCRIPT_FLAGS)
    if flags:
        lines += ["", "Flags:", *(f"  {f'{flag} {FLAGS[flag].value}':<19}{FLAGS[flag].help}" for flag in flags)]
    if "OPTIONS" in arguments:
        lines += ["", "OPTIONS are salloc's and sbatch's own, such as --gres=gpu:2 --time=2:00:00."]
    if not command:
        lines += ["`gputui COMMAND --help` tells more; `gputui --version` tells the version."]
    return "\n".join(lines)
