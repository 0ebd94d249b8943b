"""Why the user's jobs wait, with what only a further question to Slurm tells of them."""

import os
from contextlib import suppress
from functools import cache, cached_property

from gputui.cluster.state import Cluster
from gputui.flow.load import ClusterReading
from gputui.forecast.estimate import Forecaster
from gputui.host.giving_way import give_way
from gputui.jobs.chains import arrays_that_must_succeed
from gputui.jobs.pending import ExplainedJob, explain
from gputui.jobs.updates import JobCommands, SubmitDetails
from gputui.model.errors import SlurmError
from gputui.model.job import Job, JobId
from gputui.model.job_record import FAILED_STATES, JobRecord
from gputui.slurm import history
from gputui.verdict.dependencies import with_failed_arrays

_MOST_ASKED = 10  # jobs, in one list


def my_jobs(reading: ClusterReading) -> list[Job]:
    """The user's rows of the queue, by id. Raises SlurmError if the queue could not be read."""
    if "jobs" in reading.cluster.missing:
        problems = (str(problem.message) for problem in reading.cluster.problems if problem.query == "jobs")
        raise SlurmError(next(problems, "the snapshot has no queue"))
    return sorted(reading.cluster.my_jobs, key=lambda job: job.id.sort_key)


class WaitExplainer:
    """Explains why jobs wait. It asks Slurm about a job only where the answer matters, and then once."""

    def __init__(self, reading: ClusterReading) -> None:
        self.reading = reading
        self._records: dict[JobId, list[JobRecord]] = {}
        self._details_of = cache(self._submit_details)

    def explain(self, job: Job, about: JobId, *, forecasts_fixes: bool = True) -> ExplainedJob:
        """`about` is the job's id, or that of one task of its row."""
        reading = self.reading
        depends = reading.origin.is_live and job.request and "dependency" in job.request
        cluster = self._with_failed_arrays if depends else reading.cluster
        commands = JobCommands(cluster, reading.origin.cluster, lambda job: self._details_of(job.id.number))
        waits = reading if cluster is reading.cluster else self._forecaster_with_failed_arrays
        return explain(commands, waits, job, about, forecasts_fixes=forecasts_fixes)

    def _records_of(self, number: JobId) -> list[JobRecord]:
        if number not in self._records and len(self._records) < _MOST_ASKED:
            past = history.JobHistory(self.reading.origin.cluster, self.reading.cluster.config.release)
            with suppress(SlurmError):
                past.read_queue(number)
                if self.reading.cluster.config.has_accounting:
                    past.read_accounting(number)
            self._records[number] = past.records()
        return self._records.get(number, [])

    def _submit_details(self, number: JobId) -> SubmitDetails:
        if not self.reading.origin.is_live:
            return SubmitDetails()
        records = self._records_of(number)
        is_batch = bool(records) and all(record.is_batch for record in records)
        line = next((record.submit_line for record in records if record.submit_line), "")
        script = is_batch and line and history.stored_script(number, self.reading.origin.cluster)
        variables = (name for name in os.environ if name.startswith(("SBATCH_", "SLURM_")))
        text = "\n".join((line, script, *variables)) if script else ""
        return SubmitDetails(is_batch, text, has_begun=any(record.nodes for record in records))

    @cached_property
    def _with_failed_arrays(self) -> Cluster:
        """The cluster with `afterok` failed for each array that has a failed task. Slurm waits for the array's end."""
        cluster = self.reading.cluster
        arrays = arrays_that_must_succeed(cluster)
        failed = [number for number in arrays if any(task.state in FAILED_STATES for task in self._records_of(number))]
        return with_failed_arrays(cluster, failed) if failed else cluster

    @cached_property
    def _forecaster_with_failed_arrays(self) -> Forecaster:
        return Forecaster(self._with_failed_arrays, self.reading.history, give_way)
