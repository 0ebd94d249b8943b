"""Reads and writes sacct's listing of everyone's recent jobs, which a snapshot has as past.txt."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, tzinfo
from functools import cache
from math import inf
from operator import attrgetter
from sys import intern

from gputui.forecast.past import NOT_THE_JOBS_DOING, History, RecentJob, accounted
from gputui.forecast.queued_requests import gres_amounts
from gputui.forecast.run_times import tallies_of
from gputui.host.giving_way import give_way
from gputui.model.job import JobId, JobNeeds
from gputui.slurm.queue import accounted_needs
from gputui.slurm.records import timestamp

FIELDS = "JobID,User,Partition,QOS,Submit,Eligible,Start,End,TimelimitRaw,NNodes,AllocTRES,State"
LATEST_KEPT, OLDER_KEPT = 4_000, 2_000  # of the jobs that have ended


def read_history(text: str, now: float, zone: tzinfo | None, span: float | None = None) -> History:
    """The run times of all jobs in the listing, and the latest jobs themselves. `span` is what sacct was asked for."""
    jobs = list(read_jobs(text, now, zone))
    since = now - span if span else min((job.end for job in jobs if job.end < inf), default=-inf)
    oldest = min((job.start for job in jobs), default=now)
    tallies = tallies_of(accounted(jobs, now, since))
    return with_jobs(History(tallies, now - max(since, oldest)), jobs)


def with_jobs(history: History, jobs: Iterable[RecentJob]) -> History:
    """Adds the jobs that run, the latest that ended, and of the older ones the first of each kind in each hour."""
    running, ended = list[RecentJob](), list[RecentJob]()
    for job in sorted(jobs, key=attrgetter("end", "start")):
        (ended if job.end < inf else running).append(job)
    older, latest = ended[:-LATEST_KEPT], ended[-LATEST_KEPT:]
    firsts = {(job.owner, job.needs, job.eligible // 3600): job for job in reversed(older)}
    kept = (*list(firsts.values())[:OLDER_KEPT], *latest, *running)
    return history._replace(jobs=kept, whole_since=latest[0].end if latest else inf)


def read_jobs(text: str, now: float, zone: tzinfo | None) -> Iterator[RecentJob]:
    """The jobs that had started by `now`. A row that cannot be read is left out."""

    def moment(cell: str) -> float:
        return seconds if (seconds := timestamp(cell, zone) or 0) > 0 else inf

    needs_of = cache(_needs)
    for line in text.splitlines():
        if len(row := line.strip().split("|")) <= FIELDS.count(","):
            continue
        job_id, owner, partition, qos, submit, eligible, start, end, minutes, nodes, amounts, state, *_ = row
        started, ended = moment(start), moment(end)
        needs = needs_of(partition, qos, minutes, nodes, amounts)
        if needs and started <= min(ended, now) and not (started == ended and state.startswith("CANCELLED")):
            submitted, since = min(started, moment(submit)), moment(eligible)
            since = min(started, since) if since < inf else submitted
            state = state if state in NOT_THE_JOBS_DOING else state.partition(" ")[0]  # "by" names a user
            ended = ended if ended <= now else inf
            yield RecentJob(JobId(job_id), intern(owner), needs, since, started, ended, intern(state), submitted)


def _needs(partition: str, qos: str, minutes: str, nodes: str, amounts: str) -> JobNeeds | None:
    give_way()
    try:
        limit = 60 * float(minutes) if minutes.isdecimal() else inf
        return accounted_needs(partition, qos, limit or inf, f"node={nodes or 1},{amounts}")
    except (ValueError, OverflowError):
        return None


def listing(jobs: Iterable[RecentJob], zone: tzinfo | None) -> str:
    """The jobs as sacct prints them."""

    def stamp(moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, zone):%Y-%m-%dT%H:%M:%S}" if moment < inf else "Unknown"

    def line(job: RecentJob) -> str:
        needs, moments = job.needs, map(stamp, (job.submitted, job.eligible, job.start, job.end))
        minutes = round(needs.time_limit / 60) if needs.time_limit < inf else "UNLIMITED"
        amounts = [f"billing={needs.billing},cpu={needs.cpus},mem={needs.memory}M,node={needs.nodes}"]
        amounts += [f"{name}={total}" for gres in needs.gres for name, total in gres_amounts(*gres)]
        cells = (
            job.id,
            job.owner,
            needs.partition,
            needs.qos,
            *moments,
            minutes,
            needs.nodes,
            ",".join(amounts),
            job.state,
        )
        return "|".join(map(str, cells)) + "\n"

    return "".join(map(line, jobs))


def renamed(history: History, tally_owner: Callable[[str], str], job_owner: Callable[[str], str]) -> History:
    """The history under other names. Tallies go by a digest of the name, and jobs by the name."""
    return history._replace(
        tallies={tally_owner(owner): tally for owner, tally in history.tallies.items()},
        jobs=tuple(job._replace(owner=job_owner(job.owner)) for job in history.jobs),
    )
