"""Which jobs wait for which, and so which are stuck behind one that does not start."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gputui.cluster.state import Cluster, remembered
from gputui.model.codes import Code
from gputui.model.findings import fact
from gputui.model.format import listed
from gputui.model.job_record import number_of
from gputui.model.reasons import reason_of
from gputui.model.scheduling import QueueRow
from gputui.syntax.dependency import Condition, Dependency, read_dependency
from gputui.syntax.tasks import read_tasks, task_of, task_ranges
from gputui.verdict.result import Cause, uncertainty


@remembered
def _rows_by_number(cluster: Cluster) -> dict[str, list[QueueRow]]:
    found: dict[str, list[QueueRow]] = {}
    for row in cluster.queue():
        found.setdefault(number_of(row.id), []).append(row)
    return found


@remembered
def _rows_by_id(cluster: Cluster) -> dict[str, QueueRow]:
    return {row.id: row for row in cluster.queue()}


def row_of(cluster: Cluster, row_id: str) -> QueueRow:
    return _rows_by_id(cluster)[row_id]


def awaited_rows(cluster: Cluster, condition: Condition) -> list[QueueRow]:
    """Those in the queue that a condition is about."""
    number, task = number_of(condition.job), condition.job.partition("_")[2]
    rows = _rows_by_number(cluster).get(number, [])
    if not task or (len(rows) == 1 and "_" not in rows[0].id):
        return rows
    if row := _rows_by_id(cluster).get(f"{number}_{task}"):
        return [row]
    return [row for row in rows if (tasks := read_tasks(row.id)) and tasks.may_have(int(task))]


@remembered
def dependencies_in(cluster: Cluster) -> dict[str, Dependency]:
    """By the id of each pending row that has one. This user's `singleton` is spelt out as the jobs that it awaits."""
    found = {row.id: _of_row(row) for row in cluster.queue() if row.pending and row.dependency}
    earlier: dict[str, list[str]] = {}
    for job in sorted(cluster.my_jobs, key=lambda job: (job.pending, number_of(job.id).zfill(10))):
        if name := job.request and job.request.get("job-name"):
            namesakes, dependency = earlier.setdefault(name, []), found.get(job.id, Dependency())
            if Condition("singleton") in dependency.conditions and (others := set(namesakes) - {number_of(job.id)}):
                found[job.id] = _spelt_out(dependency, sorted(others, key=int))
                namesakes.clear()  # whatever waits for this one waits for them too
            namesakes.append(number_of(job.id))
    return dict(found.items())


@remembered
def dependants_in(cluster: Cluster) -> dict[str, list[str]]:
    """By a job's number, this user's jobs that name it."""
    found: dict[str, list[str]] = {}
    for job in cluster.my_jobs:
        text = job.request.get("dependency") if job.pending and job.request else None
        for condition in read_dependency(text or "").conditions:
            found.setdefault(number_of(condition.job), []).append(number_of(job.id))
    return found


def _of_row(row: QueueRow) -> Dependency:
    """Under aftercorr a task waits only for the one with its own index."""
    dependency, task = read_dependency(row.dependency), task_of(row.id)
    if task is None:
        return dependency
    conditions = (
        each._replace(job=f"{number_of(each.job)}_{task}") if each.kind == "aftercorr" else each
        for each in dependency.conditions
    )
    return dependency._replace(conditions=tuple(conditions))


def _spelt_out(dependency: Dependency, namesakes: list[str]) -> Dependency:
    others = (condition for condition in dependency.conditions if condition.kind != "singleton")
    awaited = (Condition("afterany", job) for job in (namesakes[-1:] if dependency.any_one else namesakes))
    return dependency._replace(conditions=(*others, *awaited))


class Stuck:
    """Some pending rows that do not start, and all that wait for them, through any chain of dependencies."""

    def __init__(self, cluster: Cluster, first: Iterable[str]) -> None:
        self._cluster = cluster
        self.behind = {row_id: row_id for row_id in first}  # each row, and the one of `first` that holds it up
        dependencies, dependants = dependencies_in(cluster), dict[str, dict[str, None]]()
        for row_id, dependency in dependencies.items() if self.behind else ():
            for condition in dependency.conditions:
                dependants.setdefault(number_of(condition.job), {})[row_id] = None
        unvisited = dict.fromkeys(map(number_of, self.behind))
        while unvisited:
            for row_id in dependants.get(unvisited.popitem()[0], ()):
                if row_id not in self.behind and (blocker := self.blocker_of(dependencies[row_id], row_id)):
                    self.behind[row_id] = blocker
                    unvisited[number_of(row_id)] = None

    def blocker_of(self, dependency: Dependency, dependant: str = "") -> str | None:
        blockers = [self._blocker(each, dependant) for each in dependency.conditions if not each.has_failed]
        return None if dependency.any_one and None in blockers else next(filter(None, blockers), None)

    def open_conditions(self, dependency: Dependency, dependant: str = "") -> list[Condition]:
        """Those that can still be met."""
        return [each for each in dependency.conditions if not (each.has_failed or self._blocker(each, dependant))]

    def _blocker(self, condition: Condition, dependant: str) -> str | None:
        rows = awaited_rows(self._cluster, condition)
        stuck = [row.id for row in rows if row.id in self.behind]
        if condition.kind == "aftercorr" and (own := read_tasks(dependant)):  # each task needs only its own
            covered = {task for row_id in stuck for span in task_ranges(row_id) for task in span}
            if covered and not covered.issuperset(task for span in own.ranges for task in span):
                return None
        return self.behind[stuck[0]] if stuck else None


@remembered
def stranded(cluster: Cluster) -> Stuck:
    """Behind a dependency that can no longer be met. Slurm says so only of the first job of a chain."""
    dependencies = dependencies_in(cluster)
    return Stuck(
        cluster,
        (
            row.id
            for row in cluster.queue()
            if row.pending
            and (
                reason_of(row.reason).code == Code.DEAD_DEPENDENCY or dependencies.get(row.id, Dependency()).has_failed
            )
        ),
    )


def dependency_causes(cluster: Cluster, text: str, job_name: str | None) -> Iterator[Cause]:
    """Of a request. Each cause's `after` has what is still to be met, as --dependency would spell it."""
    dependency = read_dependency(text)
    mine = (job for job in cluster.my_jobs if job.request and job.request.get("job-name") == job_name)
    if Condition("singleton") in dependency.conditions and (namesakes := {number_of(job.id) for job in mine}):
        dependency = _spelt_out(dependency, sorted(namesakes, key=int))
    if blocker := stranded(cluster).blocker_of(dependency):
        yield Cause("never", Code.DEAD_DEPENDENCY, _after_stranded_job(blocker))
        return
    unmet = [condition for condition in dependency.conditions if _is_unmet(cluster, condition)]
    ended = [
        condition.job
        for condition in dependency.conditions
        if condition.job and not awaited_rows(cluster, condition) and (condition.minutes or not condition.awaits_start)
    ]
    if dependency.any_one and len(unmet) + len(ended) < len(dependency.conditions):
        return
    if ended and (dependency.any_one or not unmet):
        yield uncertainty(_after_ended_jobs(tuple(dict.fromkeys(ended))), "dependency")
    elif unmet:
        told = _after_jobs(tuple(dict.fromkeys(condition.job for condition in unmet)))
        yield Cause(
            "waits", Code.HELD, told, ("dependency",), after=(str(dependency._replace(conditions=tuple(unmet))),)
        )


@fact
def _after_stranded_job(job: str) -> str:
    return f"it comes after job {job}, whose own dependency can no longer be met; see `gputui why {job}`"


@fact
def _after_ended_jobs(jobs: tuple[str, ...]) -> str:
    return f"job {listed(jobs)}, which it depends on, is not in the queue, and how it ended decides"


@fact
def _after_jobs(jobs: tuple[str, ...]) -> str:
    return f"it depends on job{'s' if len(jobs) > 1 else ''} {listed(jobs)}"


def _is_unmet(cluster: Cluster, condition: Condition) -> bool:
    return any(
        not condition.awaits_start or row.pending or (row.start or 0) + 60 * condition.minutes > cluster.now
        for row in awaited_rows(cluster, condition)
    )


def with_failed_arrays(cluster: Cluster, numbers: Iterable[str]) -> Cluster:
    """The cluster as if Slurm had given up on `afterok` of these arrays, which it does only once they are over."""
    rows = cluster.queue()
    for number in numbers:
        unmet, lost = f"afterok:{number}_*(unfulfilled)", f"afterok:{number}_*(failed)"
        rows = tuple(row._replace(dependency=row.dependency.replace(unmet, lost)) for row in rows)
    return replace(cluster, queue=lambda: rows)
