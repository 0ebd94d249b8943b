"""Small queues for the simulator, on nodes with 8 CPUs and 4 GPUs, whose waits can be reasoned out."""

from gputui.cluster.nodeset import positions
from gputui.forecast.blend import from_runs
from gputui.forecast.inputs import NodeUse, SimJob, SimQueue, SimRequest
from gputui.forecast.run_times import AccountedJob, RunTimes, tallies_of
from gputui.forecast.runs import Player
from gputui.forecast.wait import Basis, no_pause
from gputui.model.cluster import Backfill, PriorityRules

HOUR = 3600
NODE = (("cpu", 8), ("gres/gpu", 4))
FULL_LENGTH = tallies_of([AccountedJob("other", 1, True), AccountedJob("third", 1, True)] * 2500)


def job(gpus, hours, id="", nodes=1, count=1, tier=1, quotas=(), exclusive=False, owner="other", runs=False, **rest):
    """One that `runs` does so on all of its `nodes`."""
    per_node = (("cpu", rest.pop("cpus", 1)), ("gres/gpu", gpus))
    request = SimRequest(nodes, count, per_node, hours * HOUR, 0b11, tier, quotas=quotas, exclusive=exclusive)
    holds = tuple(NodeUse(node, per_node) for node in positions(nodes)) if runs else ()
    return SimJob(id, owner, (request,), holds=holds, **rest)


def asking(job, **changes):
    return job._replace(requests=(job.requests[0]._replace(**changes),))


def either(job, other):
    """The job, with the other's request as that for a second partition."""
    return job._replace(requests=(*job.requests, *other.requests))


def cluster(*jobs, size=2, in_service=None, reservations=(), priority=None, **backfill):
    rules = Backfill(**{"interval": 1, "resolution": 1} | backfill)
    return SimQueue((NODE,) * size, in_service or 2**size - 1, jobs, reservations, rules, priority or PriorityRules())


def played(queue, tallies, asked, *, are_queued=False, effort=1, pause=no_pause):
    return Player(RunTimes(tallies or {}), pause).play(queue, asked, 300_000 * effort, are_queued=are_queued)


def simulate(queue, tallies, asked, **how):
    """The waits by the runs alone."""
    basis = Basis(0, bool(tallies), queue.is_whole, bool(queue.sampled))
    return [
        from_runs(
            one, basis._replace(jobs_ahead=one.jobs_ahead), queue.backfill.interval, is_bounded=job.is_at_own_limit
        )
        for job, one in zip(asked, played(queue, tallies, asked, **how))
    ]


def hours(queue, *requests, **how):
    waits = simulate(queue, FULL_LENGTH, requests, effort=0.05, **how)
    found = [wait and round(wait.likely / HOUR) for wait in waits]
    return found if len(found) > 1 else found[0]
