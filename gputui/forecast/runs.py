"""Plays a queue many times with drawn run times, and once by the time limits."""

from collections.abc import Sequence
from math import inf
from statistics import median, mode
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.forecast.deep_queue import shortened
from gputui.forecast.inputs import SimJob, SimQueue
from gputui.forecast.run_times import RunTimes
from gputui.forecast.scheduler import Simulation
from gputui.forecast.simulation_input import SimulationInput
from gputui.forecast.wait import Pause, no_pause

MOST_RUNS = 100
_WORK_TO_FINISH = 1_500_000  # what a run may take in any case, since one finished run beats any guess
_SETUP_WORK = 40  # for each job


class Played(NamedTuple):
    """One job's waits in the simulations. They are inf where it cannot start."""

    runs: tuple[float, ...]  # without those that were cut off before its start
    by_limits: float
    earliest: float  # if no other job were there
    nodes: NodeSet  # where it most often lands
    jobs_ahead: int

    @property
    def median(self) -> float:
        """Of the runs; inf where none reached its start."""
        return median(self.runs or [inf])


class Player:
    """Plays queues, and counts the work. It is counted, not timed, so that one reading gives one answer."""

    def __init__(self, run_times: RunTimes, pause: Pause = no_pause) -> None:
        self._run_times, self._pause = run_times, pause
        self.work = 0.0

    def play(
        self, queue: SimQueue, asked_jobs: Sequence[SimJob], budget: float, *, are_queued: bool, most_runs: float = inf
    ) -> list[Played]:
        """Each job's waits if it alone were submitted, unless they `are_queued`."""
        given = SimulationInput(shortened(queue, asked_jobs), asked_jobs, are_queued, self._run_times, self._pause)
        present, runs, most = Simulation(given), list[Simulation](), max(budget, _WORK_TO_FINISH)
        plan = present.future(None)
        plan.play(most)
        work = plan.work + _SETUP_WORK * len(given.jobs)
        while not runs or (len(runs) < min(most_runs, MOST_RUNS) and work + runs[-1].work <= budget):
            runs.append(present.future(len(runs)))
            runs[-1].play(most)
            work += runs[-1].work
        self.work += work
        ahead = present.jobs_ahead()
        return [
            Played(
                tuple(_wait_in(run, asked) for run in runs if asked in run.starts or run.work < most),
                _wait_in(plan, asked),
                given.earliest.get(asked, 0),
                mode([run.starts[asked].nodes for run in runs if asked in run.starts] or [0]),
                _in_all(queue, job, ahead.get(asked, 0)),
            )
            for asked, job in enumerate(asked_jobs)
        ]


def _wait_in(run: Simulation, asked: int) -> float:
    return run.starts[asked].wait if asked in run.starts else inf


def _in_all(queue: SimQueue, asked: SimJob, jobs_ahead: int) -> int:
    """Scales the jobs ahead in a sample up to the whole cluster."""
    nodes = union(request.nodes for request in asked.requests)
    played = (nodes & queue.sampled).bit_count() / max(1, nodes.bit_count())
    return round(jobs_ahead / max(played, queue.share_of_jobs)) if played else jobs_ahead
