"""When a request or a pending job will start: by simulations, by the time limits, and by how long like jobs waited."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache

from gputui.cluster.state import Cluster
from gputui.forecast.blend import from_all, from_runs
from gputui.forecast.from_cluster import QueueAtStart, job_for_verdict
from gputui.forecast.inputs import SimJob, SimQueue
from gputui.forecast.like_jobs import LikeJobs
from gputui.forecast.past import History, RecentJob, accounted, recent_jobs
from gputui.forecast.run_times import RunTimes
from gputui.forecast.runs import Played, Player
from gputui.forecast.track_record import TrackRecord, trials
from gputui.forecast.wait import NO_WAIT, Basis, Pause, Wait, no_pause, plain_wait
from gputui.model.job import Job
from gputui.verdict.result import Verdict

_LEAST_WORK, _WORK_PER_JOB, _MOST_WORK = 250_000, 600, 1_200_000


class Forecaster:
    """Forecasts on one reading of a cluster, and remembers its answers."""

    def __init__(self, cluster: Cluster, history: History | None, pause: Pause = no_pause) -> None:
        self._cluster, self._history, self._pause = cluster, history or History({}, 0), pause
        self._of_new_jobs = lru_cache(self._simulate_new_jobs)
        self._of_my_jobs = lru_cache(self._simulate_my_jobs)

    def waits_for(self, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:
        """Each request's wait if it alone were submitted. None where a person decides, or too much is hidden."""
        waits = list(map(plain_wait, verdicts))
        if self._cluster.queue_is_hidden:
            return waits
        waiting = (at for at, verdict in enumerate(verdicts) if verdict.outcome == "waits")
        jobs = {at: job for at in waiting if (job := job_for_verdict(self._cluster, self._present, verdicts[at]))}
        if jobs:
            distinct = tuple(dict.fromkeys(jobs.values()))
            replaced = frozenset(verdicts[at].queued_as for at in jobs)
            found = dict(zip(distinct, self._of_new_jobs(distinct, replaced, effort)))
            for at, job in jobs.items():
                waits[at] = found[job]
        return waits

    def wait_of_job(self, job: Job, task: int | None = None) -> Wait | None:
        """The wait of one of this user's jobs. For an array it is that of `task`, or else of its next one."""
        if not job.pending:
            return NO_WAIT
        if self._cluster.queue_is_hidden:
            return None
        tasks = job.id.task_list
        before = sum(bisect_left(span, task) for span in tasks.ranges) if tasks and task is not None else 0
        return self._of_my_jobs((job.id, before) if before else None).get(job.id)

    @cached_property
    def _present(self) -> QueueAtStart:
        return QueueAtStart(self._cluster, self._pause)

    def _simulate_new_jobs(
        self, jobs: tuple[SimJob, ...], replaced: frozenset[str], effort: float
    ) -> list[Wait | None]:
        """Simulates the queue without the pending jobs that these would replace."""
        present = self._present
        gone = [present.waiting[job_id] for job_id in replaced if job_id in present.waiting]
        queue = present.queue._replace(jobs=tuple(job for job in present.queue.jobs if job not in gone))
        return self._waits(queue, jobs, effort, are_queued=False)

    def _simulate_my_jobs(self, later_task: tuple[str, int] | None) -> dict[str, Wait | None]:
        """Simulates all of them together, at the cost of one. `later_task` is an array, and its `tasks_before`."""
        present, ids = self._present, (job.id for job in self._cluster.my_jobs)
        mine: dict[str, SimJob] = {job_id: present.waiting[job_id] for job_id in ids if job_id in present.waiting}
        if not mine:
            return {}
        own = set(map(id, mine.values()))
        queue = present.queue._replace(jobs=tuple(job for job in present.queue.jobs if id(job) not in own))
        if later_task and (array := mine.get(later_task[0])):
            mine[later_task[0]] = array._replace(tasks_before=min(later_task[1], array.tasks - 1))
        return dict(zip(mine, self._waits(queue, list(mine.values()), 1, are_queued=True)))

    def _waits(self, queue: SimQueue, jobs: Sequence[SimJob], effort: float, *, are_queued: bool) -> list[Wait | None]:
        budget = effort * min(_LEAST_WORK + _WORK_PER_JOB * (len(queue.jobs) + len(jobs)), _MOST_WORK)
        player = Player(self._run_times, self._pause)
        return list(map(self._wait, jobs, player.play(queue, jobs, budget, are_queued=are_queued)))

    def _wait(self, job: SimJob, played: Played) -> Wait | None:
        queue = self._present.queue
        has_history = self._run_times.are_learned or bool(self._recent_jobs)
        basis = Basis(played.jobs_ahead, has_history, queue.is_whole, bool(queue.sampled))
        if not _waits_its_turn(job, played):
            return from_runs(played, basis, queue.backfill.interval, is_bounded=job.is_at_own_limit)
        like = self._like_jobs.waits(job, self._cluster.now)
        basis = basis._replace(like_jobs=str(like) if like and like.are_many else "")
        return from_all(played, like, self._track_record, basis, queue.backfill.interval, self._like_jobs.slack)

    @cached_property
    def _run_times(self) -> RunTimes:
        history = self._history
        return RunTimes(history.tallies, accounted(history.jobs, history.whole_until, history.begins))

    @cached_property
    def _recent_jobs(self) -> list[RecentJob]:
        """Nothing without everyone's past jobs: the queue alone has too many of those that wait long."""
        me = self._cluster.user and self._cluster.user.name
        is_known = any(job.owner != me for job in self._history.jobs)
        return recent_jobs(self._cluster, self._history) if is_known else []

    @cached_property
    def _like_jobs(self) -> LikeJobs:
        return LikeJobs(self._present, self._recent_jobs, self._history.begins)

    @cached_property
    def _track_record(self) -> TrackRecord:
        player = Player(self._run_times, self._pause)
        return TrackRecord(trials(self._present, self._history, self._recent_jobs, self._like_jobs, player))


def _waits_its_turn(job: SimJob, played: Played) -> bool:
    """Whether it waits as other jobs do, and not for a fixed moment, for certain jobs, or just for the next pass."""
    if job.after or job.tasks_before or job.is_at_own_limit or played.earliest > 0:
        return False
    return job.is_blocked or played.median > 0
