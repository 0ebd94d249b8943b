"""Learns from the past jobs here: one `sacct` query, boiled down, rid of names, and cached."""

import json
import os
import threading
import time
from contextlib import suppress
from datetime import UTC
from functools import cache
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.forecast.past import History
from gputui.forecast.run_times import EDGES, Tally, digest
from gputui.host import files
from gputui.model.errors import InputError
from gputui.slurm import queries
from gputui.slurm.past_listing import FIELDS, listing, read_history, read_jobs, renamed, with_jobs

VERSION = 1
_CACHE_VERSIONS = (2, 3)  # the first has no jobs
_HOUR = 3600
_SHORTEST_SPAN, _LONGEST_SPAN = _HOUR, 7 * 24 * _HOUR
_RUNNING_FOR_LONGEST_SPAN = 300  # where more jobs run at a time, a shorter span holds as many
_KEPT_AT_LEAST, _KEPT_AT_MOST, _KEPT_AFTER_FAILURE = 120, 6 * _HOUR, _HOUR
_LARGEST_FILE, _KEY_BYTES = 16 * 2**20, 32


class _Cached(NamedTuple):
    """The cache's content."""

    history: History  # by sealed digests
    controller: str  # another one, or the same after a restart, may have another past
    taken: float
    expires: float
    next_span: float


_lock = threading.Lock()
_kept_by_path: dict[str, _Cached] = {}  # serves a screen whose user has no cache folder to write in


def live_history(cluster: Cluster, named: str | None) -> History | None:
    """The past jobs of a live cluster, from the cache or from sacct. `named` is the cluster of -M."""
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
    if not (kept.history.tallies or kept.history.jobs):
        return None
    present = {queries.user_name(), *(job.owner for job in cluster.jobs)}
    names = {_sealed(digest(owner), key): owner for owner in present}
    digests = {sealed: digest(owner) for sealed, owner in names.items()}
    return renamed(kept.history, lambda sealed: digests.get(sealed, sealed), lambda sealed: names.get(sealed, sealed))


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


def _ask(cluster: Cluster, named: str | None, earlier: _Cached | None, key: bytes) -> _Cached:
    """Asks sacct for a span of time that suits the cluster's size."""
    running = max(len(cluster.occupancy.running), _RUNNING_FOR_LONGEST_SPAN)
    span = min(_LONGEST_SPAN * _RUNNING_FOR_LONGEST_SPAN / running, earlier.next_span if earlier else _LONGEST_SPAN)
    hours, now, controller = max(span, _SHORTEST_SPAN) // _HOUR, time.time(), cluster.config.boot_time
    argv = ["sacct", "-a", "-X", "-n", "-P", "-S", f"now-{hours:.0f}hours", "-E", "now", "-o", FIELDS]
    result = queries.ask(argv, named, queries.DATABASE_TIMEOUT).result()
    if not result.ok:  # too slow, or over MaxQueryTimeRange: less may do
        return _Cached(
            earlier.history if earlier else History({}, 0), controller, now, now + _KEPT_AFTER_FAILURE, span / 8
        )
    found = read_history(result.out, time.time(), None, hours * _HOUR)
    history = renamed(found, lambda owner: _sealed(owner, key), cache(lambda name: _sealed(digest(name), key)))
    # A history of days serves for hours. A short one is soon outgrown, and costs little to read again.
    young = history.span < hours * _HOUR
    serves = min(max(history.span / 2, _KEPT_AT_LEAST), _KEPT_AT_MOST) if young else _KEPT_AT_MOST
    return _Cached(history, controller, now, now + serves, 2 * hours * _HOUR)


def as_stored(history: History) -> dict[str, object]:
    tallies = {
        owner: {name: [round(count, 3) for count in counts] for name, counts in tally._asdict().items()}
        for owner, tally in history.tallies.items()
    }
    return {"version": VERSION, "span": history.span, "tallies": tallies}


def from_stored(text: str, versions: tuple[int, ...] = (VERSION,)) -> History:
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
        if stored["version"] in versions and 0 <= stored["span"] < 1e12:
            return History(tallies, stored["span"])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise InputError(f"it is not a history of format {versions[-1]}")


def _load(path: str, key: bytes) -> _Cached | None:
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        text = files.read_bytes(path, _LARGEST_FILE, "a history").decode()
        history, stored = from_stored(text, _CACHE_VERSIONS), json.loads(text)
        taken, expires, next_span = (float(stored[name]) for name in ("taken", "expires", "next_span"))
        if stored["seal"] == _sealed("", key):
            history = with_jobs(history, read_jobs(stored.get("jobs", ""), expires, UTC))
            return _Cached(history, stored["controller"], taken, min(expires, taken + _KEPT_AT_MOST), next_span)
    return None


def _store(path: str, kept: _Cached, key: bytes) -> None:
    stored = kept._asdict() | as_stored(kept.history) | {"version": _CACHE_VERSIONS[-1], "seal": _sealed("", key)}
    stored["jobs"] = listing(kept.history.jobs, UTC)
    del stored["history"]
    with suppress(InputError):  # it is only a cache
        files.store(path, json.dumps(stored).encode())
