"""The record of what gputui submitted. Each job has a file of its own, so that two instances lose nothing."""

import contextlib
import json
import os
import re
from dataclasses import asdict
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from gputui.host import files
from gputui.model.errors import InputError

if TYPE_CHECKING:  # the start does not wait for these
    from gputui.model.choices import UserChoices
    from gputui.model.job_record import JobRecord, SubmittedJob

VERSION = 3
MOST_JOBS = 200  # of each cluster
_LARGEST = 2**20
_CLOCKS_DIFFER = 600  # seconds


def _folder(cluster: str) -> str:
    name = re.sub(r"[^\w-]", "_", cluster) or "cluster"
    return os.path.join(files.state_folder(), "submitted", name)


def _ids(cluster: str) -> list[str]:
    """The numbers of the recorded jobs, the latest first."""
    written: dict[str, tuple[int, int]] = {}
    with contextlib.suppress(OSError), os.scandir(_folder(cluster)) as entries:
        for entry in entries:
            if found := re.fullmatch(r"([0-9]+)\.json", entry.name):
                with contextlib.suppress(OSError):
                    written[found[1]] = (entry.stat().st_mtime_ns, int(found[1]))
    return sorted(written, key=written.__getitem__, reverse=True)


def _choices_path(cluster: str, number: str) -> str:
    return os.path.join(_folder(cluster), f"{number}.choices.json")


def _forget_choices(cluster: str, number: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_choices_path(cluster, number))


def remember(job: "SubmittedJob", choices: "UserChoices | None" = None) -> None:
    """Records a job, and forgets the oldest. It never raises: a full home must not get in the way of a job.

    The `choices` that it was built from are kept beside it, in a preset's format.
    """
    from gputui.host import presets

    folder = _folder(job.cluster)
    data = json.dumps({"version": VERSION, "job": asdict(job)}, indent=1).encode() + b"\n"
    with contextlib.suppress(OSError, InputError):
        _forget_choices(job.cluster, job.job_id)  # of an earlier job with this id
        files.store(os.path.join(folder, f"{job.job_id}.json"), data)
        if choices:
            presets.save(_choices_path(job.cluster, job.job_id), choices)
        for old in _ids(job.cluster)[MOST_JOBS:]:
            _forget_choices(job.cluster, old)
            os.unlink(os.path.join(folder, f"{old}.json"))


def _stored(cluster: str, number: str) -> bytes:
    """The text of a job's record. Empty if there is none."""
    path = os.path.join(_folder(cluster), f"{number}.json")
    with contextlib.suppress(InputError):
        return files.read_bytes(path, _LARGEST, "a job's record") if os.path.isfile(path) else b""
    return b""


def find(cluster: str, job_id: str, submitted_at: float | None = None) -> "SubmittedJob | None":
    """The record of a job, or of a task's array. Ids come round again, so give Slurm's submit time if it is known."""
    number = re.match("[0-9]+", job_id)
    if not number or not (text := _stored(cluster, number[0])) or not (job := _read(text)):
        return None
    return job if submitted_at is None or abs(job.time - submitted_at) <= _CLOCKS_DIFFER else None


@lru_cache(64)  # each task of an array asks for the same
def _read(text: bytes) -> "SubmittedJob | None":
    from gputui.host.formats import SubmittedFile

    try:
        return SubmittedFile.read_json(text).job
    except InputError:
        return None


def choices_for(job: "SubmittedJob") -> "UserChoices | None":
    """What a job was built from, if gputui wrote its script."""
    from gputui.host import presets

    try:
        return presets.load(_choices_path(job.cluster, job.job_id))
    except InputError:
        return None


def record_of(cluster: str, job: "JobRecord") -> "SubmittedJob | None":
    """The record of this very job, and not of an earlier one with its id. A job may be renamed or requeued."""
    record = find(cluster, job.number, None if job.restarts else job.submitted)
    if record and job.submit_line:
        return record if record.name == job.name or job.submit_line == " ".join(record.argv) else None
    return record


def name_if(kind: Literal["kept", "editor"], cluster: str, job_id: str) -> str | None:
    """The name of a job, if it is kept for a shell, or is an editor job."""
    # Every start asks this, and pydantic is slow to load.
    if f'"{kind}": true'.encode() not in _stored(cluster, job_id):
        return None
    job = find(cluster, job_id)
    return job.name if job and getattr(job, kind) else None


def latest(cluster: str, since: float = 0) -> "list[SubmittedJob]":
    """The jobs submitted since then, the latest first."""
    jobs = []
    for job_id in _ids(cluster):
        if job := find(cluster, job_id):
            if job.time < since:
                break
            jobs.append(job)
    return jobs


def note_look(cluster: str) -> None:
    """Notes that the user is looking at the list of their jobs. The file's date is all that it holds."""
    with contextlib.suppress(OSError, InputError):
        files.store(os.path.join(_folder(cluster), "looked"), b"")


def last_look(cluster: str) -> float | None:
    try:
        return os.path.getmtime(os.path.join(_folder(cluster), "looked"))
    except OSError:
        return None
