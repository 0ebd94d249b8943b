"""Learns how long jobs ran here: one `sacct` query, boiled down to counts without names, and cached."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import tzinfo
from functools import cache
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.run_times import EDGES, AccountedJob, RunTimeHistory, Tally, digest, summarize
from gputui.host import files
from gputui.model.errors import InputError
from gputui.model.job import JobId
from gputui.slurm import queries
from gputui.slurm.records import timestamp

VERSION = 1
_CACHE_VERSION = 2
_FIELDS = "JobID,User,Start,End,TimelimitRaw,State"
_HOUR = 3600
_SHORTEST_SPAN, _LONGEST_SPAN = _HOUR, 7 * 24 * _HOUR
_RUNNING_FOR_LONGEST_SPAN = 300  # where more jobs run at a time, a shorter span holds as many
_KEPT_AT_LEAST, _KEPT_AT_MOST, _KEPT_AFTER_FAILURE = 120, 6 * _HOUR, _HOUR
_NOT_THE_JOBS_DOING = ("CANCELLED by 0", "NODE_FAIL", "PREEMPTED", "REQUEUED", "BOOT_FAIL")
_LARGEST_FILE, _KEY_BYTES = 16 * 2**20, 32


class _Cached(NamedTuple):
    """The cache's content."""

    history: RunTimeHistory  # by sealed digests
    controller: str  # another one, or the same after a restart, may have another past
    taken: float
    expires: float
    next_span: float


_lock = threading.Lock()
_kept_by_path: dict[str, _Cached] = {}  # serves a screen whose user has no cache folder to write in


def live_history(cluster: Cluster, named: str | None) -> RunTimeHistory | None:
    """The run times on a live cluster, from the cache or from sacct. `named` is the cluster of -M."""
    config = cluster.config
    if not (cluster.site.query_history and config.has_accounting) or "jobs" in config.private:
        return None
    path = files.cache_file("history", config.name)
    with _lock:
        key = _key(os.path.join(files.state_folder(), "history-key"))
        kept = _kept_by_path.get(path) or _load(path, key)
        if kept and kept.controller != config.boot_time:
            kept = None
        if not (kept and kept.taken <= time.time() <= kept.expires):
            kept = _ask(cluster, named, kept, key)
            _store(path, kept, key)
        _kept_by_path[path] = kept
    if not kept.history.tallies:
        return None
    present = {job.owner for job in cluster.jobs}
    known = {_sealed(digest(owner), key): digest(owner) for owner in (*present, queries.user_name())}
    return _renamed(kept.history, lambda sealed: known.get(sealed, sealed))


@cache
def _key(path: str) -> bytes:
    """The secret that seals the users' digests. It lies apart from the cache, which then names nobody."""
    with suppress(InputError):
        if len(key := files.read_bytes(path, _KEY_BYTES, "a key")) == _KEY_BYTES:
            return key
    key = os.urandom(_KEY_BYTES)
    with suppress(InputError):
        files.store(path, key)
    return key


def _sealed(owner: str, key: bytes) -> str:
    from hashlib import blake2s  # it loads OpenSSL

    return blake2s(owner.encode(), key=key, digest_size=8).hexdigest()


def _renamed(history: RunTimeHistory, rename: Callable[[str], str]) -> RunTimeHistory:
    return history._replace(tallies={rename(owner): tally for owner, tally in history.tallies.items()})


def _ask(cluster: Cluster, named: str | None, earlier: _Cached | None, key: bytes) -> _Cached:
    """Asks sacct for a span of time that suits the cluster's size."""
    running = max(len(cluster.occupancy.running), _RUNNING_FOR_LONGEST_SPAN)
    span = min(_LONGEST_SPAN * _RUNNING_FOR_LONGEST_SPAN / running, earlier.next_span if earlier else _LONGEST_SPAN)
    hours, now, controller = max(span, _SHORTEST_SPAN) // _HOUR, time.time(), cluster.config.boot_time
    argv = ["sacct", "-a", "-X", "-n", "-P", "-S", f"now-{hours:.0f}hours", "-E", "now", "-o", _FIELDS]
    result = queries.ask(argv, named, queries.DATABASE_TIMEOUT).result()
    if not result.ok:  # too slow, or over MaxQueryTimeRange: less may do
        return _Cached(
            earlier.history if earlier else RunTimeHistory({}, 0), controller, now, now + _KEPT_AFTER_FAILURE, span / 8
        )
    history = _renamed(_read_history(result.out, now, hours * _HOUR, None), lambda owner: _sealed(owner, key))
    # A history of days serves for hours. A short one is soon outgrown, and costs little to read again.
    young = history.span < hours * _HOUR
    serves = min(max(history.span / 2, _KEPT_AT_LEAST), _KEPT_AT_MOST) if young else _KEPT_AT_MOST
    return _Cached(history, controller, now, now + serves, 2 * hours * _HOUR)


def _read_history(text: str, now: float, span: float, zone: tzinfo | None) -> RunTimeHistory:
    jobs = list(_past_jobs(text, now, now - span, zone))
    return summarize(jobs, min(span, max((job.age for job in jobs), default=0)))


def _past_jobs(text: str, now: float, since: float, zone: tzinfo | None) -> Iterator[AccountedJob]:
    for row in (line.split("|") for line in text.splitlines()):
        if len(row) < _FIELDS.count(",") + 1:
            continue
        job_id, owner, start, end, minutes, state, *_ = row
        started, ended = timestamp(start, zone), timestamp(end, zone)
        if not started or not minutes.isdecimal() or not int(minutes) or started > (ended or now):
            continue
        if started == ended and state.startswith("CANCELLED"):  # before it began
            continue
        limit = 60 * int(minutes)
        yield AccountedJob(
            owner,
            share=((ended or now) - started) / limit,
            ended=bool(ended) and state not in _NOT_THE_JOBS_DOING,
            array=JobId(job_id).without_task if JobId(job_id).in_array else "",
            seen_from=max(0, since - started) / limit,
            age=now - started,
        )


def as_stored(history: RunTimeHistory) -> dict[str, object]:
    tallies = {
        owner: {name: [round(count, 3) for count in counts] for name, counts in tally._asdict().items()}
        for owner, tally in history.tallies.items()
    }
    return {"version": VERSION, "span": history.span, "tallies": tallies}


def from_stored(text: str, version: int = VERSION) -> RunTimeHistory:
    """Reads a stored history, which a forecast can do without. Loading pydantic would take as long as the forecast."""

    def counts(stored: list[float]) -> tuple[float, ...]:
        if len(stored) != len(EDGES) - 1 or not all(0 <= count < 1e12 for count in stored):
            raise ValueError
        return tuple(stored)

    try:
        stored = json.loads(text)
        tallies = {
            owner: Tally(counts(own["entered"]), counts(own["ended"])) for owner, own in stored["tallies"].items()
        }
        if stored["version"] == version and 0 <= stored["span"] < 1e12:
            return RunTimeHistory(tallies, stored["span"])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise InputError(f"it is not a history of format {version}")


def _load(path: str, key: bytes) -> _Cached | None:
    with suppress(ValueError, TypeError, KeyError):
        text = files.read_bytes(path, _LARGEST_FILE, "a history").decode()
        history, stored = from_stored(text, _CACHE_VERSION), json.loads(text)
        taken, expires, next_span = (float(stored[name]) for name in ("taken", "expires", "next_span"))
        if stored["seal"] == _sealed("", key):
            return _Cached(history, stored["controller"], taken, min(expires, taken + _KEPT_AT_MOST), next_span)
    return None


def _store(path: str, kept: _Cached, key: bytes) -> None:
    stored = kept._asdict() | as_stored(kept.history) | {"version": _CACHE_VERSION, "seal": _sealed("", key)}
    del stored["history"]
    with suppress(InputError):  # it is only a cache
        files.store(path, json.dumps(stored).encode())
