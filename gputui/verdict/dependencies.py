"""Which jobs wait for which, and so which are stuck behind one that does not start."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gputui.cluster.state import Cluster, remembered
from gputui.model.codes import Code
from gputui.model.findings import fact
from gputui.model.format import listed
from gputui.model.job import Job, JobId
from gputui.model.reasons import Reason, reason_of
from gputui.syntax.dependency import Condition, Dependency, read_dependency
from gputui.verdict.result import Cause, uncertainty

_SINGLETON = Condition("singleton")


@remembered
def _jobs_by_number(cluster: Cluster) -> dict[str, list[Job]]:
    found: dict[str, list[Job]] = {}
    for job in cluster.jobs:
        found.setdefault(job.id.number, []).append(job)
    return found


def awaited_jobs(cluster: Cluster, condition: Condition) -> list[Job]:
    """The jobs in the queue that a condition is about."""
    awaited = JobId(condition.job)
    jobs, task = _jobs_by_number(cluster).get(awaited.number, []), awaited.task
    if task is None or (len(jobs) == 1 and not jobs[0].id.in_array):
        return jobs
    if job := cluster.job(awaited):
        return [job]
    return [job for job in jobs if (tasks := job.id.task_list) and tasks.may_have(task)]


@remembered
def dependencies_in(cluster: Cluster) -> dict[str, Dependency]:
    """Each pending job's dependency, by its id. This user's `singleton` is spelt out as the jobs that it awaits."""
    found: dict[str, Dependency] = {job.id: _dependency_of(job) for job in cluster.pending_jobs if job.dependency}
    earlier: dict[str, list[str]] = {}
    for job in sorted(cluster.my_jobs, key=lambda job: (job.pending, job.id.number.zfill(10))):
        if job.name:
            namesakes, dependency = earlier.setdefault(job.name, []), found.get(job.id, Dependency())
            if _SINGLETON in dependency.conditions and (others := set(namesakes) - {job.id.number}):
                found[job.id] = _spelt_out(dependency, sorted(others, key=int))
                namesakes.clear()  # whatever waits for this one waits for them too
            namesakes.append(job.id.number)
    return found


@remembered
def dependants_in(cluster: Cluster) -> dict[str, list[str]]:
    """The numbers of this user's pending jobs that depend on a job, by that job's number."""
    found: dict[str, list[str]] = {}
    for job in cluster.my_jobs:
        text = job.request.get("dependency") if job.pending and job.request else None
        for condition in read_dependency(text or "").conditions:
            found.setdefault(JobId(condition.job).number, []).append(job.id.number)
    return found


def _dependency_of(job: Job) -> Dependency:
    """Reads a job's dependency. Under aftercorr a task waits only for the one with its own index."""
    dependency, task = read_dependency(job.dependency), job.id.task
    if task is None:
        return dependency
    conditions = (
        each._replace(job=f"{JobId(each.job).number}_{task}") if each.kind == "aftercorr" else each
        for each in dependency.conditions
    )
    return dependency._replace(conditions=tuple(conditions))


def _spelt_out(dependency: Dependency, namesakes: list[str]) -> Dependency:
    others = (condition for condition in dependency.conditions if condition.kind != "singleton")
    awaited = (Condition("afterany", job) for job in (namesakes[-1:] if dependency.any_one else namesakes))
    return dependency._replace(conditions=(*others, *awaited))


class Stuck:
    """Some pending jobs that do not start, and all that wait for them, through any chain of dependencies."""

    def __init__(self, cluster: Cluster, first: Iterable[str]) -> None:
        self._cluster = cluster
        self.behind = {job_id: job_id for job_id in first}  # each job, and the one of `first` that holds it up
        if self.behind:
            self._add_dependants()

    def _add_dependants(self) -> None:
        dependencies, dependants = dependencies_in(self._cluster), dict[str, dict[str, None]]()
        for job_id, dependency in dependencies.items():
            for condition in dependency.conditions:
                dependants.setdefault(JobId(condition.job).number, {})[job_id] = None
        unvisited = dict.fromkeys(JobId(job_id).number for job_id in self.behind)
        while unvisited:
            for job_id in dependants.get(unvisited.popitem()[0], ()):
                if job_id not in self.behind and (blocker := self.blocker_of(dependencies[job_id], job_id)):
                    self.behind[job_id] = blocker
                    unvisited[JobId(job_id).number] = None

    def blocker_of(self, dependency: Dependency, dependant: str = "") -> str | None:
        """The job at the root of the chain that keeps this dependency from being met, if one does."""
        blockers = [self._blocker(each, dependant) for each in dependency.conditions if not each.has_failed]
        return None if dependency.any_one and None in blockers else next(filter(None, blockers), None)

    def open_conditions(self, dependency: Dependency, dependant: str = "") -> list[Condition]:
        """The conditions that can still be met."""
        return [each for each in dependency.conditions if not (each.has_failed or self._blocker(each, dependant))]

    def _blocker(self, condition: Condition, dependant: str) -> str | None:
        stuck = [job.id for job in awaited_jobs(self._cluster, condition) if job.id in self.behind]
        if condition.kind == "aftercorr" and JobId(dependant).task_list:  # each task needs only its own
            covered = {task for job_id in stuck for task in job_id.tasks}
            if covered and not covered >= JobId(dependant).tasks:
                return None
        return self.behind[stuck[0]] if stuck else None


@remembered
def stranded(cluster: Cluster) -> Stuck:
    """The jobs behind a dependency that can no longer be met. Slurm says so only of the first job of a chain."""
    failed = {job_id for job_id, dependency in dependencies_in(cluster).items() if dependency.has_failed}
    jobs = cluster.pending_jobs
    return Stuck(
        cluster, (job.id for job in jobs if job.id in failed or reason_of(job.reason) is Reason.DEAD_DEPENDENCY)
    )


def dependency_causes(cluster: Cluster, text: str, job_name: str | None) -> Iterator[Cause]:
    """What a request's --dependency means for its start. A cause's `after` has what is still to be met."""
    dependency = _with_namesakes(cluster, read_dependency(text), job_name)
    if blocker := stranded(cluster).blocker_of(dependency):
        yield Cause("never", Code.DEAD_DEPENDENCY, _after_stranded_job(blocker))
        return
    unmet = tuple(condition for condition in dependency.conditions if _is_unmet(cluster, condition))
    ended = [condition.job for condition in dependency.conditions if _is_undecided(cluster, condition)]
    if dependency.any_one and len(unmet) + len(ended) < len(dependency.conditions):
        return
    if ended and (dependency.any_one or not unmet):
        yield uncertainty(after_ended_jobs(tuple(dict.fromkeys(ended))), "dependency")
    elif unmet:
        told = _after_jobs(tuple(dict.fromkeys(condition.job for condition in unmet)))
        yield Cause("waits", Code.HELD, told, ("dependency",), after=(str(dependency._replace(conditions=unmet)),))


def _with_namesakes(cluster: Cluster, dependency: Dependency, job_name: str | None) -> Dependency:
    """Spells a request's `singleton` out as this user's jobs of that name."""
    if _SINGLETON not in dependency.conditions:
        return dependency
    namesakes = {job.id.number for job in cluster.my_jobs if (job.name or None) == job_name}
    return _spelt_out(dependency, sorted(namesakes, key=int)) if namesakes else dependency


@fact
def _after_stranded_job(job: str) -> str:
    return f"it comes after job {job}, whose own dependency can no longer be met; see `gputui why {job}`"


@fact
def after_ended_jobs(jobs: tuple[str, ...]) -> str:
    return f"job {listed(jobs)}, which it depends on, is not in the queue, and how it ended decides"


@fact
def _after_jobs(jobs: tuple[str, ...]) -> str:
    return f"it depends on job{'s' if len(jobs) > 1 else ''} {listed(jobs)}"


def _is_unmet(cluster: Cluster, condition: Condition) -> bool:
    return any(
        not condition.awaits_start or job.pending or (job.start or 0) + 60 * condition.minutes > cluster.now
        for job in awaited_jobs(cluster, condition)
    )


def _is_undecided(cluster: Cluster, condition: Condition) -> bool:
    """Whether its job has left the queue, and it matters how or when."""
    is_gone = bool(condition.job) and not awaited_jobs(cluster, condition)
    return is_gone and bool(condition.minutes or not condition.awaits_start)


def with_failed_arrays(cluster: Cluster, numbers: Iterable[str]) -> Cluster:
    """The cluster as if Slurm had given up on `afterok` of these arrays, which it does only once they are over."""
    jobs = cluster.jobs
    for number in numbers:
        unmet, lost = f"afterok:{number}_*(unfulfilled)", f"afterok:{number}_*(failed)"
        jobs = tuple(job._replace(dependency=job.dependency.replace(unmet, lost)) for job in jobs)
    return replace(cluster, jobs=jobs)
