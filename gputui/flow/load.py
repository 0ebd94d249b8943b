"""Reads a cluster, live or saved, together with the site's rules."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from gputui.forecast.wait import NO_WAIT, Wait, plain_wait
from gputui.host.giving_way import give_way
from gputui.host.site_file import load_site, misnamed_partitions
from gputui.model.errors import InputError, SlurmError
from gputui.model.job import Job
from gputui.slurm import live, queries
from gputui.slurm.cluster_source import ClusterSource
from gputui.slurm.dry_run import SiteCheck
from gputui.slurm.reading import Answers, read_cluster
from gputui.syntax.options import Dialect
from gputui.verdict.result import Verdict

if TYPE_CHECKING:  # a request that starts now needs none of these
    from gputui.forecast.estimate import Forecaster
    from gputui.forecast.past import History
    from gputui.slurm.history import JobHistory
    from gputui.slurm.snapshot import SiteOptions


class ClusterReading:
    """A cluster at one moment, where it came from, and what is fetched for it only on demand."""

    def __init__(
        self,
        origin: ClusterSource,
        answers: Answers,
        site_options: "SiteOptions" = None,
        site_check: SiteCheck | None = None,
        recalled: tuple[str, ...] = (),
    ) -> None:
        """`recalled` are the queries whose answers came from the cache."""
        self.origin, self._recalled = origin, recalled
        self._answers = answers if recalled else None
        self.site_check = site_check or SiteCheck(origin.is_live)
        self._saved_options, self._saved_history = site_options, answers.history
        site, self.site_problems = load_site()
        self.cluster = read_cluster(answers, site)
        if "partitions" not in self.cluster.missing:
            self.site_problems += misnamed_partitions(site, self.cluster.partitions)
        # Kept for the next refresh, which asks only some of the queries again. The large ones are always among them.
        self.steady = answers._replace(
            texts={name: text for name, text in answers.texts.items() if name in queries.STEADY}
        )

    @property
    def is_fresh(self) -> bool:
        """Whether none of it came from the cache. Only then may it say that a request fails, or never starts."""
        return not self._recalled

    def afresh(self) -> "ClusterReading":
        """The reading with fresh answers in place of the recalled. It is this very one if they tell nothing new."""
        if not self._answers:
            return self
        batch = queries.QueryBatch(self.origin.cluster, self._recalled, queries.DATABASE_TIMEOUT)
        batch.wait()
        others = {name: text for name, text in self._answers.texts.items() if name not in self._recalled}
        answers = live.answers_of(batch, self._answers._replace(texts=others))._replace(taken=self._answers.taken)
        fresh = ClusterReading(self.origin, answers, site_check=self.site_check)
        keep_answers(fresh, batch, self._recalled)
        if fresh.cluster != self.cluster:
            return fresh
        self._answers, self._recalled = None, ()
        return self

    def job_history(self) -> "JobHistory":
        """A reader of the user's jobs on this cluster."""
        from gputui.slurm.history import JobHistory

        return JobHistory(self.origin.cluster, self.cluster.config.release)

    @cached_property
    def dialect(self) -> Dialect:
        """The options that this cluster's sbatch takes, the site's own included. It costs a call of `sbatch --help`."""
        release = self.cluster.config.version
        return Dialect(release, live.site_options(release) if self.origin.is_live else self._saved_options)

    @cached_property
    def history(self) -> "History | None":
        """The past jobs here. On a live cluster it may cost a call of `sacct`."""
        from gputui.slurm.past_cache import live_history

        return live_history(self.cluster, self.origin.cluster) if self.origin.is_live else self._saved_history()

    def waits_for(self, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:
        """Each request's wait, if it alone were submitted."""
        if all(verdict.outcome != "waits" for verdict in verdicts):
            return [plain_wait(verdict) for verdict in verdicts]
        return self._forecaster.waits_for(verdicts, effort)

    def wait_of_job(self, job: Job, task: int | None = None) -> Wait | None:
        """The wait of one of this user's jobs, or of one task of it."""
        return self._forecaster.wait_of_job(job, task) if job.pending else NO_WAIT

    @cached_property
    def _forecaster(self) -> "Forecaster":
        """The history is fetched for it only if it has a queue to simulate."""
        from gputui.forecast.estimate import Forecaster

        return Forecaster(self.cluster, None if self.cluster.queue_is_hidden else self.history, give_way)


def load(origin: ClusterSource, batch: queries.QueryBatch | None = None) -> ClusterReading:
    """Reads the cluster. `batch` holds its queries, if they were started already."""
    batch = batch or origin.ask()
    if batch:
        batch.wait()
        return so_far(origin, batch)
    from gputui.slurm import snapshot

    answers, site_options = snapshot.load(origin.path or snapshot.DEMO)
    try:
        return ClusterReading(origin, answers, site_options)
    except SlurmError as error:
        raise InputError(f"{origin.path}: {error}") from None


def history_meanwhile(batch: queries.QueryBatch | None) -> "JobHistory | None":
    """A reader of the user's jobs, as soon as the release is known: sacct need not wait for sacctmgr."""
    from gputui.slurm.history import JobHistory

    if not (batch and batch.wait(["config"]) and (version := live.version_in(batch.answers()["config"].out))):
        return None
    return JobHistory(batch.cluster, version)


def so_far(origin: ClusterSource, batch: queries.QueryBatch, earlier: ClusterReading | None = None) -> ClusterReading:
    """Reads the answers that have arrived. What the batch does not ask for is taken from `earlier`."""
    answers = live.answers_of(batch, earlier.steady if earlier else None)
    reading = ClusterReading(origin, answers, None, earlier.site_check if earlier else None, tuple(batch.recalled))
    if batch.wait(within=0):
        keep_answers(reading, batch, batch.recalls)
    return reading


def keep_answers(reading: ClusterReading, batch: queries.QueryBatch, names: Sequence[str]) -> None:
    """Puts these answers of a batch in the cache, without other people's names. One with any fault is left out."""
    cluster, results = reading.cluster, batch.answers()
    faulty = cluster.missing | {problem.query for problem in cluster.problems if problem.query != "nodes"}
    for name in (results.keys() - faulty).intersection(names):
        if cluster.user and (result := results[name]).ok and "error" not in result.err:
            from gputui.slurm.snapshot import without_names

            text = result.out if name == "config" else without_names(name, result.out, cluster.user)
            batch.cache.keep(name, text, batch.began)
