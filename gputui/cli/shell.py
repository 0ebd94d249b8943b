"""gputui shell: a shell, or a program, inside a running job."""

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.flow.shells import enter, entry_to
from gputui.jobs.rows import TYPED_ID
from gputui.model.errors import InputError, NoSlurmError, SlurmError
from gputui.slurm.cluster_source import has_slurm


def run(args: CliArgs) -> int:
    end = args.words.index("--") if "--" in args.words else len(args.words)
    ours, program = args.words[:end], args.words[end + 1 :]
    job_id = ours.pop(0) if ours and TYPED_ID.fullmatch(ours[0]) else ""
    if ours:
        raise InputError(
            f"shell does not take {ours[0]}. It takes a job's id, such as 1234 or 1234_5, and a program after --"
        )
    if program and (not program[0] or program[0].startswith("-")):  # srun would take it for an option
        raise InputError(f"{program[0]!r} is no program's name")
    if not has_slurm():
        raise NoSlurmError("there is no Slurm on this machine; run this on the cluster's login node")
    outcome = enter(entry_to(args.origin, job_id, program, args.value("--on")), output.tell)
    return SlurmError.status if outcome.refusal else outcome.status
