"""Reads the cluster for a command that is about the user's GPUs or jobs."""

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.flow.load import ClusterReading, load
from gputui.flow.shells import kept_notice


def load_cluster(args: CliArgs) -> ClusterReading:
    """Reads the cluster, and reminds the user of any job that `--keep` still holds."""
    return _with_reminder(load(args.origin, args.batch))


def poll_cluster(args: CliArgs) -> ClusterReading:
    """The same for a list of the user's jobs, with as few questions to Slurm as that needs."""
    from gputui.flow.poll import poll

    return _with_reminder(poll(args.origin))


def _with_reminder(reading: ClusterReading) -> ClusterReading:
    if notice := kept_notice(reading):
        output.tell(notice)
    return reading
