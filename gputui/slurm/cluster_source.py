"""Where the cluster's text comes from. This module loads fast, so that the queries run during the heavy imports."""

from typing import NamedTuple

from gputui.host import process
from gputui.slurm import queries


class ClusterSource(NamedTuple):
    path: str | None = None  # a snapshot
    demo: bool = False
    cluster: str | None = None  # -M

    @property
    def is_live(self) -> bool:
        return not self.demo and self.path is None

    def ask(self, *, for_screen: bool = False, recalls: tuple[str, ...] = ()) -> queries.QueryBatch | None:
        """Starts a live cluster's queries. The screen waits longer for the database: it shows a verdict meanwhile."""
        if not self.is_live:
            return None
        timeout = queries.TIMEOUT if for_screen else queries.DATABASE_TIMEOUT
        return queries.QueryBatch(self.cluster, database_timeout=timeout, recalls=recalls, at_leisure=for_screen)


def has_slurm() -> bool:
    return process.is_on_path("scontrol")
