"""Reads the cluster for a list of the user's jobs, which programs ask for again and again.

One question is always put: squeue's list of the user's own jobs. All else may come from the cache. What depends on
those jobs, their records and their waits, serves only for as long as that list is unchanged.
"""

import json
from contextlib import suppress
from functools import cached_property
from hashlib import blake2s
from typing import NamedTuple

from gputui.flow.load import ClusterReading, keep_answers, load
from gputui.forecast.wait import Basis, Wait
from gputui.host import process
from gputui.model.job import Job, JobId
from gputui.model.job_record import ENDED_STATES
from gputui.slurm import history, live, queries
from gputui.slurm.answer_cache import AnswerCache, Clocks
from gputui.slurm.cluster_source import ClusterSource, has_slurm
from gputui.slurm.history import JobHistory, Row
from gputui.slurm.policy import seconds_remembered
from gputui.slurm.queue import rows_of_owner
from gputui.slurm.reading import Answers
from gputui.verdict.dependencies import stranded

KEPT_SECONDS = 30
_KEPT_WHILE_BEHIND = 2  # an answer of a database that has yet to learn of a job's end
_WAITS_ITS_TURN = ("None", "Priority", "Resources")
_WITHOUT_A_FORECAST = ("nodes", "partitions", "config", "assoc_mgr")
_IN_THE_ACCOUNTING = ("JobID", "State", "Submit", "Restarts", "NodeList", "TimeLimit", "JobName")


class _OwnQueue:
    """The user's jobs as the controller has them now, and the answers that were kept while they were just so."""

    def __init__(self, cluster: str | None) -> None:
        self.which, self.asked, self.cache = f"--user={queries.user_name()}", Clocks.now(), AnswerCache(cluster)
        self.rows = history.queue_rows(self.which, cluster)
        self.has_pending = any(row["State"] == "PENDING" for row in self.rows.values())

    def digest(self, columns: tuple[str, ...] | None = None) -> str:
        """Changes when any job does, in these columns or in any."""
        cells = sorted([row[name] for name in columns or row] for row in map(_without_plan, self.rows.values()))
        return blake2s(ascii(cells).encode()).hexdigest()


def _without_plan(row: Row) -> Row:
    """A row without what each pass of the scheduler may rewrite, though the job waits as before."""
    if row["State"] != "PENDING":
        return row
    return row | {"Start": "", "End": "", "Reason": "" if row["Reason"] in _WAITS_ITS_TURN else row["Reason"]}


class _Outlook(NamedTuple):
    """What is kept of everyone's queue: only the user's own rows, and their waits."""

    listing: str
    waits: dict[str, Wait | None]


def poll(origin: ClusterSource) -> ClusterReading:
    """A reading that serves a list of the user's jobs. No request is judged on it, for it may lack the queue.

    It has the user's own rows of the queue if any of them is pending.
    """
    if not (origin.is_live and has_slurm()):
        return load(origin)
    queue = _OwnQueue(origin.cluster)
    outlook = _recall_outlook(queue) if queue.has_pending else _Outlook("", {})
    names, recalls = (_WITHOUT_A_FORECAST, _WITHOUT_A_FORECAST) if outlook else (queries.ALL, queries.STEADY)
    batch = queries.QueryBatch(origin.cluster, names, queries.DATABASE_TIMEOUT, recalls)
    batch.wait()
    answers = live.answers_of(batch)
    if outlook:
        answers.texts["jobs"] = outlook.listing
    reading = _PolledReading(origin, answers, queue, outlook)
    keep_answers(reading, batch, (*queries.STEADY, *_WITHOUT_A_FORECAST))
    if not outlook:
        _keep_outlook(reading, answers, queue)
    return reading


def _keep_outlook(reading: ClusterReading, answers: Answers, queue: _OwnQueue) -> None:
    """Keeps the waits, unless a failed query or another person's job has a part in what is said of them."""
    cluster, own = reading.cluster, {job.id for job in reading.cluster.my_jobs}
    is_behind_another = any(job in own and first not in own for job, first in stranded(cluster).behind.items())
    if is_behind_another or not cluster.missing.isdisjoint(("jobs", *queries.ESSENTIAL)):
        return
    waits = {job.id: reading.wait_of_job(job) for job in cluster.my_jobs if job.pending}
    stored = {job: wait and [*wait[:4], wait.is_hard_to_tell] for job, wait in waits.items()}
    listing = rows_of_owner(answers.texts["jobs"], queries.user_name())
    queue.cache.keep("outlook", json.dumps([listing, stored]), queue.asked, queue.digest())


def _recall_outlook(queue: _OwnQueue) -> _Outlook | None:
    """The kept outlook, with its waits counted from now. None once a job is due: only fresh nodes can tell that."""
    if not (kept := queue.cache.recall("outlook", KEPT_SECONDS, queue.digest())):
        return None

    def aged(likely: int, low: int, high: int, basis: list[object], is_hard_to_tell: bool) -> Wait:
        likely, low, high = (max(0, seconds - int(kept.age)) for seconds in (likely, low, high))
        return Wait(likely, low, high, Basis._make(basis), is_hard_to_tell=is_hard_to_tell)

    with suppress(ValueError, TypeError):  # another release kept it
        listing, stored = json.loads(kept.text)
        waits = {job: wait and aged(*wait) for job, wait in stored.items()}
        if all(wait.likely for wait in waits.values() if wait):
            return _Outlook(listing, waits)
    return None


class _PolledReading(ClusterReading):
    def __init__(self, origin: ClusterSource, answers: Answers, queue: _OwnQueue, outlook: _Outlook | None) -> None:
        super().__init__(origin, answers)
        self._queue, self._outlook = queue, outlook
        self._seconds_remembered = seconds_remembered(answers.texts.get("config", ""))

    def job_history(self) -> JobHistory:
        return _PolledHistory(self, self._queue, self._seconds_remembered)

    def wait_of_job(self, job: Job, task: int | None = None) -> Wait | None:
        if not self._outlook:
            return super().wait_of_job(job, task)
        tasks = job.id.task_list
        is_next = task is None or not tasks or all(span.start >= task for span in tasks.ranges)
        if is_next and job.id in self._outlook.waits:
            return self._outlook.waits[job.id]
        return self._whole.wait_of_job(self._whole.cluster.job(job.id) or job, task)

    @cached_property
    def _whole(self) -> ClusterReading:
        return load(self.origin, self.origin.ask(recalls=queries.STEADY))


class _PolledHistory(JobHistory):
    """The user's jobs, from the squeue that was just asked, and from sacct's last answer while that still holds."""

    def __init__(self, reading: ClusterReading, queue: _OwnQueue, seconds_remembered: float) -> None:
        super().__init__(reading.origin.cluster, reading.cluster.config.release)
        self._queue, self._seconds_remembered = queue, seconds_remembered
        self._is_own = False  # whether it reads the user's jobs, for only their changes show in that squeue
        self._subject = (queue.digest(_IN_THE_ACCOUNTING), self._fields)

    def _read_queue(self, which: str) -> None:
        own = self._queue.rows
        if which != self._queue.which:
            own = {raw_id: row for raw_id, row in own.items() if which == f"--jobs={JobId(row['JobID']).number}"}
        self._is_own = bool(own) or which == self._queue.which
        if self._is_own:
            self._queued = own
        else:
            super()._read_queue(which)

    def _ask(self, where: list[str], timeout: float = 0) -> queries.Asked:
        # A job may come and go between two looks, if the controller forgets it that soon.
        seconds = min(KEPT_SECONDS, self._seconds_remembered or KEPT_SECONDS)
        self._is_own |= self._queue.which in where
        for is_behind, serves in ((False, seconds), (True, _KEPT_WHILE_BEHIND)) if self._is_own else ():
            if kept := self._queue.cache.recall(_name(where), serves, (where, self._subject, is_behind)):
                return _Recalled("sacct", 0, kept.text)
        return super()._ask(where, timeout)

    def _take(self, sacct: process.Result, where: list[str]) -> None:
        super()._take(sacct, where)
        if self._is_own and sacct.ok and not (isinstance(sacct, _Recalled) or self.accounting_trouble):
            is_behind = any(row["State"] in ENDED_STATES and self._lacks_end(row) for row in self._queued.values())
            self._queue.cache.keep(_name(where), sacct.out, self._queue.asked, (where, self._subject, is_behind))

    def _lacks_end(self, queued: Row) -> bool:
        """Whether the database has yet to learn of this end. A task that never ran may get no record at all."""
        state = self._accounted(queued["JobIDRaw"]).get("State", "").partition(" ")[0]
        return self._lags(queued) or bool(state and state not in ENDED_STATES)


class _Recalled(process.Result):
    def result(self) -> process.Result:
        return self


def _name(where: list[str]) -> str:
    return f"sacct-{blake2s(ascii(where).encode(), digest_size=4).hexdigest()}"
