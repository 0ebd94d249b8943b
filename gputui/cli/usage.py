"""gputui's commands and its own flags. This module imports next to nothing, to keep --help quick."""

from typing import NamedTuple

from gputui import __version__
from gputui.model.script_options import SCRIPT_OPTIONS


class Flag(NamedTuple):
    value: str  # its name in the help; empty for a flag that takes none
    help: str


class Subcommand(NamedTuple):
    arguments: str
    purpose: str
    flags: tuple[str, ...]
    reads_cluster: bool = True

    @property
    def takes_slurm_options(self) -> bool:
        return "OPTIONS" in self.arguments

    @property
    def takes_program(self) -> bool:
        return self.takes_slurm_options or "PROGRAM" in self.arguments


HELP, VERSION = ("--help", "-h"), ("--version", "-V")
SCRIPT_FLAGS = {row.flag: Flag(row.usage.partition(" ")[2], row.help) for row in SCRIPT_OPTIONS.values()}
FLAGS = {
    "--json": Flag("", "print JSON, one object a line"),
    "--demo": Flag("", "use the bundled demo cluster"),
    "--from": Flag("PATH", "use a snapshot folder, or a file of `scontrol show nodes` output"),
    "--vram": Flag("SIZE", "land only on cards with this much VRAM, such as 60G"),
    "--model": Flag("MODEL", "take a card that holds it: Qwen/Qwen3-8B, a folder or 7B"),
    "--for": Flag("USE", "infer (the default), serve, lora, qlora or full"),
    "--training": Flag("", "the same as --for full"),
    "--precision": Flag("NAME", "of its weights: fp32, bf16, fp16, fp8, int8 or int4"),
    "--batch-size": Flag("N", "the sequences on each GPU at once; 1 by default"),
    "--tokens": Flag("N", "the tokens in each sequence, such as 8192 or 8k"),
    "--no-recompute": Flag("", "train without gradient checkpointing"),
    "--preset": Flag("NAME", "start from a saved request"),
    "--save-preset": Flag("NAME", "save this request under a name"),
    "--keep": Flag("", "keep the shell's GPU when the connection drops; `gputui shell` returns to it"),
    "--sbatch": Flag("", "an sbatch line instead of salloc"),
    "--script": Flag("", "a whole batch script"),
    "--no-env": Flag("", "take no environment by default"),
    **SCRIPT_FLAGS,
    "--diff": Flag("", "show the repairs that are certain"),
    "--fix": Flag("", "make those repairs in the file"),
    "--since": Flag("TIME", "look further back than a day: 3d, 2w or a date"),
    "--log": Flag("FILE", "tell the cause of death from a log alone"),
    "--config": Flag("", "print the block for ~/.ssh/config on your own computer"),
    "--on": Flag("NODE", "in a job with several nodes, enter this one"),
}
_CLUSTER = ("--demo", "--from")
MODEL_FLAGS = ("--model", "--for", "--training", "--precision", "--batch-size", "--tokens", "--no-recompute")
_BUILDER = (
    *_CLUSTER,
    "--vram",
    *MODEL_FLAGS,
    "--preset",
    "--save-preset",
    "--keep",
    "--sbatch",
    "--script",
    "--no-env",
    *SCRIPT_FLAGS,
)

COMMANDS = {
    "": Subcommand("[OPTIONS | SCRIPT]", "open the builder, filled in from Slurm's options or a script", _BUILDER),
    "gpus": Subcommand(
        "", "list each kind of GPU: VRAM, free and total, partitions", ("--json", *_CLUSTER, "--vram", *MODEL_FLAGS)
    ),
    "build": Subcommand(
        "[OPTIONS] [-- PROGRAM...]",
        "fill in what is missing, and print the command or the script",
        ("--json", *_BUILDER),
    ),
    "submit": Subcommand(
        "[OPTIONS] [SCRIPT | -- PROGRAM...]",
        "submit a batch job as the screen would, and print its id",
        ("--json", "--vram", *MODEL_FLAGS, "--preset", "--sbatch", "--script", "--no-env", *SCRIPT_FLAGS),
    ),
    "check": Subcommand(
        "SCRIPT... | OPTIONS | 'PASTED LINE'",
        "say what Slurm will do with a request as written",
        ("--json", *_CLUSTER, "--diff", "--fix"),
    ),
    "port": Subcommand("SCRIPT", "print another cluster's script, rewritten for this one", ("--json", *_CLUSTER)),
    "jobs": Subcommand(
        "[JOBID]", "list your running, queued and lately ended jobs, or an array's tasks", ("--json", "--since")
    ),
    "watch": Subcommand("[JOBID]", "follow a job: its wait, its log, and how it ends", ()),
    "shell": Subcommand(
        "[JOBID] [-- PROGRAM...]", "open a shell inside a running job, with its GPUs", ("--on",), reads_cluster=False
    ),
    "connect": Subcommand(
        "[JOBID]", "let ssh and your editor into a running job", ("--config", "--on"), reads_cluster=False
    ),
    "why": Subcommand(
        "[JOBID...]", "say why your pending jobs wait, and whether they ever start", ("--json", *_CLUSTER)
    ),
    "review": Subcommand("[JOBID]", "show why a job died, what it used, and how to run it again", ("--json", "--log")),
    "doctor": Subcommand("", "inside a job: show which GPUs this process really has", ("--json",), reads_cluster=False),
    "snapshot": Subcommand("FOLDER", "save what gputui reads, for bug reports and offline use", _CLUSTER),
    "completion": Subcommand("bash | zsh", "print the shell's completion script", (), reads_cluster=False),
}


def help_or_version(command: str, words: list[str]) -> str:
    """The help or the version, if one of these words asks for it."""
    if any(word in HELP for word in words) or (not command and words == ["help"]):
        return _help(command)
    return f"gputui {__version__}" if any(word in VERSION for word in words) else ""


def _help(command: str) -> str:
    arguments, purpose, flags, _ = COMMANDS[command]
    lines = [" ".join(filter(None, ("usage: gputui", command, arguments))), "", f"{purpose[0].upper()}{purpose[1:]}."]
    if not command:
        lines += ["", "Commands:", *(f"  {name:<11}{about.purpose}" for name, about in COMMANDS.items() if name)]
        flags = tuple(flag for flag in flags if flag not in SCRIPT_FLAGS or flag in ("--jupyter", "--editor"))
    if flags:
        lines += ["", "Flags:", *(f"  {f'{flag} {FLAGS[flag].value}':<19}{FLAGS[flag].help}" for flag in flags)]
    if COMMANDS[command].takes_slurm_options:
        lines += ["", "OPTIONS are salloc's and sbatch's own, such as --gres=gpu:2 --time=2:00:00."]
    if not command:
        lines += ["`gputui COMMAND --help` tells more; `gputui --version` tells the version."]
    return "\n".join(lines)
