"""Reading a cluster, live or saved, together with the site's rules."""

from collections.abc import Sequence
from functools import cached_property

from gputui.cluster.state import Cluster
from gputui.flow.site_check import SiteCheck
from gputui.forecast.wait import Wait, waits_for
from gputui.host.site_file import load_site, misnamed_partitions
from gputui.model.errors import InputError, SlurmError
from gputui.model.scheduling import History
from gputui.slurm import live, queries, snapshot
from gputui.slurm.cluster_source import ClusterSource
from gputui.slurm.reading import Answers, read_cluster
from gputui.syntax.options import Dialect
from gputui.verdict.result import Verdict


class ClusterReading:
    def __init__(
        self,
        origin: ClusterSource,
        answers: Answers,
        site_options: snapshot.SiteOptions = None,
        site_check: SiteCheck | None = None,
    ) -> None:
        self.site_check = site_check or SiteCheck(origin.is_live)
        self.origin, self._site_options = origin, site_options
        site, self.site_problems = load_site()
        asking = (self._ask_history, live.own_wckey) if origin.is_live else ()
        self.cluster = read_cluster(answers, site, *asking)
        if "partitions" not in self.cluster.missing:
            self.site_problems += misnamed_partitions(site, self.cluster.partitions)
        # Kept for the next refresh, which asks only some of the queries again. The large ones are always among them.
        self.steady = answers._replace(
            texts={name: text for name, text in answers.texts.items() if name in queries.STEADY}
        )

    def _ask_history(self, cluster: Cluster) -> History | None:
        from gputui.slurm.habits import live_history

        return live_history(cluster, self.origin.cluster)

    def waits_for(self, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:
        return waits_for(self.cluster, verdicts, effort)

    @cached_property
    def dialect(self) -> Dialect:
        """With the site's own options, which costs a call of `sbatch --help`."""
        release = self.cluster.config.version
        return Dialect(release, live.site_options(release) if self.origin.is_live else self._site_options)


def load(origin: ClusterSource, batch: queries.QueryBatch | None = None) -> ClusterReading:
    batch = batch or origin.ask()
    if batch is None:
        answers, site_options = snapshot.load(origin.path or snapshot.DEMO)
        try:
            return ClusterReading(origin, answers, site_options)
        except SlurmError as error:
            raise InputError(f"{origin.path}: {error}") from None
    batch.wait()
    return so_far(origin, batch)


def so_far(origin: ClusterSource, batch: queries.QueryBatch, earlier: ClusterReading | None = None) -> ClusterReading:
    answers = live.answers_of(batch, earlier.steady if earlier else None)
    return ClusterReading(origin, answers, site_check=earlier.site_check if earlier else None)
