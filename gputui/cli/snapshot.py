"""gputui snapshot: save what gputui reads."""

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.flow.load import ClusterReading
from gputui.model.errors import InputError
from gputui.slurm import live, snapshot
from gputui.slurm.snapshot import anonymous


def run(args: CliArgs) -> int:
    folders = args.arguments(1)
    if not folders:
        raise InputError("name the folder to save into: gputui snapshot FOLDER")
    if args.batch:
        args.batch.wait()
        answers, options = live.answers_of(args.batch), None
    else:
        answers, options = snapshot.load(args.origin.path or snapshot.DEMO)
    reading = ClusterReading(args.origin, answers, options)
    answers = answers._replace(history=lambda: reading.history)
    if answers.user is None:
        answers = answers._replace(user=live.this_user())
    snapshot.save(folders[0], anonymous(answers), reading.dialect.plugin_options)
    for problem in reading.cluster.problems:
        output.tell(f"gputui: {problem.message!s}")
    output.tell(f"Saved in {folders[0]}, without other people's names or any job's name. Replay it with --from.")
    return 0
