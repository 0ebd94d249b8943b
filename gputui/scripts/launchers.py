"""The line that starts the program, for each launcher."""

import re
from typing import NamedTuple

from gputui.model.errors import InputError
from gputui.model.script_options import SCRIPT_LAUNCHERS, ScriptOptions
from gputui.scripts.quoting import command, quote
from gputui.scripts.sweep_values import bash_words
from gputui.scripts.vendors import Vendor
from gputui.verdict.layout import Layout

# Under sbatch's --export=NONE a step would get neither PATH nor what the script has set up.
SRUN = "srun --export=ALL"


class ScriptContext(NamedTuple):
    options: ScriptOptions
    program: tuple[str, ...]
    layout: Layout
    has_cpus_per_task: bool
    on_one_node: bool  # for certain
    vendor: Vendor
    array: bool
    scratch: str
    login_host: str


def preparation(job: ScriptContext) -> list[str]:
    if job.options.launcher != "torchrun" or not job.program:
        return []
    return [
        "# This is the first node; the job's id keeps ports apart.",
        'gputui_rendezvous="$(hostname):$((20000 + SLURM_JOB_ID % 12000))"',
    ]


def on_each_node(line: str, *options: str) -> list[str]:
    """A chore in a step beside the program's."""
    return [
        "# srun would ask again for what these name, and this step needs no GPU.",
        'unset "${!SLURM_GPU@}" "${!SLURM_TRES_@}" "${!SLURM_NTASKS_PER_@}" SLURM_{CPUS,MEM}_PER_GPU',
        f'{SRUN} --overlap --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \\',
        f"    {' '.join(('--cpus-per-task=1 --mem=0 --gres=none', *options))} \\",
        f"    {line}",
    ]


def uses_srun(job: ScriptContext) -> bool:
    return SCRIPT_LAUNCHERS[job.options.launcher].spans_nodes or job.layout.tasks > 1


def start_line(job: ScriptContext) -> str:
    options = job.options
    quoted = bash_words(job.program, options.sweeps)
    line = _torchrun(job, quoted) if options.launcher == "torchrun" else command(job.program, quoted)
    if options.apptainer:
        bind = ' --bind "$DATA_DIR"' if options.stage else ""
        line = f"{job.vendor.apptainer_exec}{bind} {quote(_undashed(options.apptainer))} {line}"
    if options.nsys:
        copy = "-$gputui_copy" if options.launcher == "share" else ""
        line = f'nsys profile --force-overwrite=true --output="nsys-$SLURM_JOB_ID-%h-%p{copy}" {line}'
    return f"{_srun(job)} {line}" if uses_srun(job) else line


def _srun(job: ScriptContext) -> str:
    words = [SRUN]
    if job.has_cpus_per_task:  # spelt out, because srun does not inherit it on Slurm 22.05 and 23.02
        words.append('--cpus-per-task="$SLURM_CPUS_PER_TASK"')
    if job.layout.tasks > 1:
        words.append("--kill-on-bad-exit=1")
    if job.options.launcher == "share":
        words.append("--overlap")
    return " ".join(words)


def _undashed(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _torchrun(job: ScriptContext, quoted: list[str]) -> str:
    """Without the --, torchrun takes an argument such as --r or --log for a short form of its own."""
    from gputui.lint.body.launchers import launcher_in

    program, *arguments = job.program
    if launcher := launcher_in(job.program):
        raise InputError(
            f"--launcher=torchrun adds torchrun itself, and {launcher} would start workers again in each worker; "
            "give only your program, such as `python train.py`"
        )
    names_code = arguments and (arguments[0] == "-m" or not arguments[0].startswith("-"))
    if names_code and re.fullmatch(r"python[\d.]*", program):
        target = " ".join(["-m", "--", *quoted[2:]] if arguments[0] == "-m" else ["--", *quoted[1:]])
    else:
        whole = command(job.program, quoted)
        target = f"-- {whole}" if program.endswith(".py") else f"--no_python -- {whole}"
    workers = job.layout.gpus_per_node or "gpu"
    return (
        f'\\\n    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc_per_node={workers} \\\n'
        '    --rdzv_backend=c10d --rdzv_id="$SLURM_JOB_ID" --rdzv_endpoint="$gputui_rendezvous" \\\n'
        f"    {target}"
    )
