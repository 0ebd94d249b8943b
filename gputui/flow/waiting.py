"""Why this user's jobs wait, with what only a further question to Slurm tells of them."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from gputui.cluster.state import Cluster
from gputui.flow.load import ClusterReading
from gputui.jobs.pending import QueuedJob, explain
from gputui.jobs.updates import Commands, Origin
from gputui.model.cluster import Job
from gputui.model.errors import SlurmError
from gputui.model.job_record import FAILED_STATES, JobRecord, number_of
from gputui.slurm import history
from gputui.syntax.dependency import Dependency
from gputui.verdict.dependencies import awaited_rows, dependencies_in

_MOST_ASKED = 10  # jobs, in one list


class Waiting:
    def __init__(self, reading: ClusterReading) -> None:
        self.reading, self._records = reading, dict[str, list[JobRecord]]()
        self._origin_of = cache(self._origin)

    def explain(self, job: Job, about: str, *, forecasts_fixes: bool = True) -> QueuedJob:
        reading = self.reading
        depends = reading.origin.is_live and job.request and "dependency" in job.request
        cluster = self._with_failed_arrays if depends else reading.cluster
        commands = Commands(cluster, reading.origin.cluster, lambda job: self._origin_of(number_of(job.id)))
        return explain(commands, job, about, forecasts_fixes=forecasts_fixes)

    def _records_of(self, number: str) -> list[JobRecord]:
        if number not in self._records and len(self._records) < _MOST_ASKED:
            past = history.History(self.reading.origin.cluster, self.reading.cluster.config.release)
            with suppress(SlurmError):
                past.read_queue(number)
                if self.reading.cluster.config.has_accounting:
                    past.read_accounting(number)
            self._records[number] = past.records()
        return self._records.get(number, [])

    def _origin(self, number: str) -> Origin:
        if not self.reading.origin.is_live:
            return Origin()
        records = self._records_of(number)
        is_batch = bool(records) and all(record.is_batch for record in records)
        line = next((record.submit_line for record in records if record.submit_line), "")
        script = is_batch and line and history.stored_script(number, self.reading.origin.cluster)
        variables = (name for name in os.environ if name.startswith(("SBATCH_", "SLURM_")))
        return Origin(is_batch, "\n".join((line, script, *variables)) if script else "")

    @cached_property
    def _with_failed_arrays(self) -> Cluster:
        """Slurm gives up on `afterok` only when the whole array is over, though one failed task has settled it."""
        cluster = self.reading.cluster
        mine = (job.id for job in cluster.my_jobs if job.request and "afterok" in (job.request.get("dependency") or ""))
        arrays = {
            each.job: None
            for job_id in mine
            for each in dependencies_in(cluster).get(job_id, Dependency()).conditions
            if each.kind == "afterok" and "_" not in each.job
            if any("_" in row.id for row in awaited_rows(cluster, each))
        }
        failed = [number for number in arrays if any(task.state in FAILED_STATES for task in self._records_of(number))]
        if not failed:
            return cluster
        rows = cluster.queue()
        for number in failed:
            unmet, lost = f"afterok:{number}_*(unfulfilled)", f"afterok:{number}_*(failed)"
            rows = tuple(row._replace(dependency=row.dependency.replace(unmet, lost)) for row in rows)
        return replace(cluster, jobs=rows)
