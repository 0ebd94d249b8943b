"""When a request or a pending job will start: the median of many simulations, and a range that holds four in five."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import exp, hypot, inf, log, sqrt
from statistics import mode

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.forecast.from_cluster import QueueAtStart, job_for_verdict
from gputui.forecast.inputs import SimJob, SimQueue
from gputui.forecast.run_times import RunTimeHistory, RunTimes
from gputui.forecast.scheduler import JobsAhead, SimStart, Simulation
from gputui.forecast.simulation_input import SimulationInput
from gputui.forecast.wait import NO_WAIT, Basis, Pause, Wait, no_pause
from gputui.model.job import Job
from gputui.verdict.result import Verdict

MOST_RUNS = 200
_MANY_RUNS = 20
_TAIL = 0.1
_LEAST_WORK, _WORK_PER_JOB, _MOST_WORK = 400_000, 800, 1_500_000
# How far the logarithm of a wait strays for reasons that the simulations leave out.
_DOUBT = 0.25
_DOUBT_WITHOUT_HISTORY = 0.45
_DOUBT_OF_A_PART = 0.6  # of the queue
_DOUBT_OF_ONE_RUN = 0.8
_DOUBT_OF_A_GUESS = 0.8


class Forecaster:
    """Forecasts on one reading of a cluster, and remembers its answers."""

    def __init__(self, cluster: Cluster, history: RunTimeHistory | None, pause: Pause = no_pause) -> None:
        self._cluster, self._history, self._pause = cluster, history, pause
        self._of_new_jobs = lru_cache(self._simulate_new_jobs)
        self._of_my_jobs = lru_cache(self._simulate_my_jobs)

    def waits_for(self, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:
        """Each request's wait if it alone were submitted. None where a person decides, or too much is hidden."""
        waits = [NO_WAIT if verdict.outcome == "starts" else None for verdict in verdicts]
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
        return simulate(queue, self._history, jobs, effort=effort, pause=self._pause)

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
        return dict(zip(mine, simulate(queue, self._history, list(mine.values()), are_queued=True, pause=self._pause)))


def simulate(
    queue: SimQueue,
    history: RunTimeHistory | None,
    asked_jobs: Sequence[SimJob],
    *,
    are_queued: bool = False,
    effort: float = 1,
    pause: Pause = no_pause,
) -> list[Wait | None]:
    """Each job's wait if it alone were submitted, unless they `are_queued`. None where it does not start."""
    run_times = RunTimes(history)
    usage_span = min(queue.priority.half_life or inf, _known_span(queue, history))
    given = SimulationInput(queue, asked_jobs, are_queued, run_times, usage_span, pause)
    present = Simulation(given)
    budget = effort * _budget(queue, len(asked_jobs))
    forks = 1 if are_queued else len(asked_jobs)
    each = min(budget, max(budget * forks / 8, 250 * len(queue.jobs)))
    runs, work = list[dict[int, SimStart]](), 0.0
    while len(runs) < MOST_RUNS and work + work / max(1, len(runs)) <= budget:
        run = present.future(len(runs))
        run.play(run.work + each)
        runs.append(run.starts)
        work += run.work
    basis = Basis(0, run_times.site.mean, run_times.past_jobs, queue.is_whole, bool(queue.sampled))
    return [
        _wait(
            [starts.get(asked) for starts in runs],
            given.earliest.get(asked, 0),
            queue.backfill.interval,
            basis._replace(jobs_ahead=_in_all(queue, job, present.ahead_at_first.get(asked, JobsAhead()).jobs)),
            is_bounded=job.is_at_own_limit,
        )
        for asked, job in enumerate(asked_jobs)
    ]


def _budget(queue: SimQueue, asked_jobs: int) -> float:
    """The work that one forecast may take. It is counted, not timed, so that one reading gives one answer."""
    most = _MOST_WORK / 2 if queue.sampled else _MOST_WORK  # reading so long a queue takes its share
    return min(_LEAST_WORK + _WORK_PER_JOB * (len(queue.jobs) + asked_jobs), most)


def _in_all(queue: SimQueue, asked: SimJob, jobs_ahead: int) -> int:
    """Scales the jobs ahead in a sample up to the whole cluster."""
    nodes = union(request.nodes for request in asked.requests)
    played = nodes & queue.sampled
    return jobs_ahead * nodes.bit_count() // played.bit_count() if played else jobs_ahead


def _known_span(queue: SimQueue, history: RunTimeHistory | None) -> float:
    return max(1, history.span if history else 0, *(-job.submitted for job in queue.jobs))


def _wait(
    outcomes: list[SimStart | None], earliest: float, interval: float, basis: Basis, *, is_bounded: bool
) -> Wait | None:
    """Sums up one job's starts as a `Wait`. Only what comes after `earliest` is a matter of doubt."""
    starts = [start for start in outcomes if start]
    if 2 * len(starts) <= len(outcomes):
        return None
    waits = sorted(log(max(0, start.wait - earliest) + max(1, interval)) for start in starts)
    low, likely, high = (_quantile(waits, share) for share in (_TAIL, 1 / 2, 1 - _TAIL))
    doubt = hypot(
        _DOUBT,
        0 if basis.past_jobs else _DOUBT_WITHOUT_HISTORY,
        0 if basis.whole_queue and not basis.is_sampled else _DOUBT_OF_A_PART,
        _DOUBT_OF_ONE_RUN / sqrt(len(starts)),
        _DOUBT_OF_A_GUESS * sum(not start.reached for start in starts) / len(starts),
    )
    floor = waits[0] if len(waits) >= _MANY_RUNS else -inf  # what none of many runs undercuts
    ceiling = waits[-1] if is_bounded and len(waits) >= _MANY_RUNS else inf
    return Wait(
        likely=round(earliest + exp(likely)),
        low=round(earliest + exp(max(floor, likely - hypot(likely - low, doubt)))),
        high=round(earliest + exp(min(ceiling, likely + hypot(high - likely, doubt)))),
        basis=basis,
        nodes=mode([start.nodes for start in starts if start.nodes] or [0]),
        samples=tuple(start.wait if start else inf for start in outcomes),
    )


def _quantile(ordered: list[float], share: float) -> float:
    at, beyond = divmod(share * (len(ordered) - 1), 1)
    below, above = ordered[int(at)], ordered[min(int(at) + 1, len(ordered) - 1)]
    return below + (above - below) * beyond
