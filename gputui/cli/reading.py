"""Reads the cluster for a command that is about the user's GPUs or jobs."""

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.flow.kept import kept_notice
from gputui.flow.load import ClusterReading, load


def load_cluster(args: CliArgs) -> ClusterReading:
    """Reads the cluster, and reminds the user of any job that `--keep` still holds."""
    reading = load(args.origin, args.batch)
    if notice := kept_notice(reading):
        output.tell(notice)
    return reading


def poll_cluster(args: CliArgs) -> ClusterReading:
    """Reads what a list of the user's jobs needs. A kept job's own row is its reminder."""
    from gputui.flow.poll import poll

    return poll(args.origin)
