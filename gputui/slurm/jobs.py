"""`squeue` → Job. Of other people's waiting jobs only the planned and the next in line are read in full."""

import re
from collections.abc import Iterator
from datetime import tzinfo
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from gputui.model import releases
from gputui.model.cluster import Job, User
from gputui.model.findings import Problem
from gputui.model.job import JobId
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.model.scheduling import Rival
from gputui.slurm.queries import JOB_FIELDS, SEPARATOR
from gputui.slurm.records import timestamp
from gputui.syntax import hostlist
from gputui.syntax.gres import tres
from gputui.syntax.quantities import slurm_time, typed_size, write_size, write_time

_EXCLUSIVE = {"NODE": "", "USER": "user", "MCS": "mcs", "TOPO": "topo"}
WAITING = ("PENDING", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")  # all but the first are holds
UNSET = frozenset(("", "(null)", "N/A", "n/a", "NOT_SET", "INVALID"))
COLUMN = {name: at for at, name in enumerate(JOB_FIELDS)}
_SHARING = COLUMN["OverSubscribe"]
_IN_OLD_SNAPSHOTS = (COLUMN["PriorityLong"], COLUMN["AccrueTime"])  # the columns before the name
_cells_of_rival = itemgetter(
    *(COLUMN[name] for name in ("JobArrayID", "UserName", "State", "Partition", "Reason", "PriorityLong", "SchedNodes"))
)
_ROW = re.compile(rf"(?m)^[0-9][^\n{SEPARATOR}]*{SEPARATOR}.*")


class Queued(NamedTuple):
    jobs: tuple[Job, ...] = ()
    rivals: tuple[Rival, ...] = ()


def job_rows(text: str) -> Iterator[list[str]]:
    """A name may hold anything, even a new line, so it stands last. What an old snapshot lacks is left empty."""
    for line in _ROW.findall(text):
        row = line.removesuffix(SEPARATOR).split(SEPARATOR, len(JOB_FIELDS) - 1)
        if len(row) - 1 in _IN_OLD_SNAPSHOTS:
            row[-1:-1] = [""] * (len(JOB_FIELDS) - len(row))
        yield row


def priority_of(cell: str) -> int | None:
    return int(cell) if cell.isdecimal() else None


@lru_cache(4096)
def amounts_of(cell: str) -> tuple[tuple[str, int], ...]:
    """Item by item, since few lists are alike, and most items are."""
    return () if cell in UNSET else tuple(amount for item in cell.lower().split(",") for amount in tres(item))


def with_exclusiveness(text: str, listing: str) -> str:
    """Moves squeue's Exclusive into the OverSubscribe column, where it used to be, so that a snapshot has it."""
    cells = (row.split(SEPARATOR) for row in _ROW.findall(listing))
    exclusive = {job_id: kind for job_id, kind, *_ in cells if kind in _EXCLUSIVE}

    def marked(found: re.Match[str]) -> str:
        row = found[0].split(SEPARATOR)
        if row[0] in exclusive and len(row) > _SHARING:
            row[_SHARING] = exclusive[row[0]]
        return SEPARATOR.join(row)

    return _ROW.sub(marked, text) if exclusive else text


def read_jobs(text: str, user: User | None, zone: tzinfo | None, release: Release, problems: list[Problem]) -> Queued:
    jobs, rivals, me = [], [], user.name if user else None
    for row in job_rows(text):
        try:
            if len(row) < len(JOB_FIELDS):
                raise ValueError("its line is cut short")
            job_id, owner, state, partition, reason, priority, planned_on = _cells_of_rival(row)
            is_planned = planned_on not in UNSET
            if state not in WAITING or is_planned or reason == "Resources" or owner == me:
                jobs.append(_job(dict(zip(JOB_FIELDS, row)), user, zone, release))
            if state in WAITING:
                rivals.append(Rival(JobId(job_id), owner, partition, reason, priority_of(priority), is_planned))
        except ValueError as error:
            problems.append(Problem("jobs", f"job {row[0][:40]} was skipped: {error}"))
    return Queued(tuple(jobs), tuple(rivals))


def _job(row: dict[str, str], user: User | None, zone: tzinfo | None, release: Release) -> Job:
    mine = user is not None and row["UserName"] == user.name
    state = "PENDING" if row["State"] in WAITING else row["State"]
    nodes = row["SchedNodes" if state == "PENDING" else "NodeList"]
    return Job(
        JobId(row["JobArrayID"]),
        mine,
        state,
        row["Partition"],
        row["Account"],
        row["QOS"],
        () if nodes in UNSET else hostlist.expand(nodes),
        timestamp(row["StartTime"], zone),
        timestamp(row["EndTime"], zone),
        amounts_of(row["tres-alloc"]),
        row["Reason"],
        _request({key: value for key, value in row.items() if value not in UNSET}, release) if mine else None,
        priority_of(row["PriorityLong"]),
        row["UserName"],
    )


def _request(row: dict[str, str], release: Release) -> Request:
    """The options that would ask for this job again."""

    def gres(field: str) -> list[str]:
        items = (re.sub("^gres[:/]", "", item).replace("=", ":") for item in row.get(field, "").split(","))
        return [item for item in items if item and not item.startswith("cpu:")]

    def gpus(field: str) -> str | None:
        return ",".join(item.removeprefix("gpu:") for item in gres(field) if item.startswith("gpu:")) or None

    per_node, per_gpu = row.get("NTPerNode", "0"), gpus("mem-per-tres")
    nodes = row.get("NumNodes", "1")
    spreads = gpus("tres-per-job") and not gpus("tres-per-task") and row.get("NumTasks") == "1" and nodes != "1"
    cpus_per_gpu = gpus("cpus-per-tres") if row.get("cpus-per-task", "1") == "1" else None
    exclusive = _EXCLUSIVE if release in releases.SQUEUE_HAS_EXCLUSIVE_COLUMN else _EXCLUSIVE | {"NO": ""}
    options = {
        "partition": row.get("Partition"),
        "account": row.get("Account"),
        "qos": row.get("QOS"),
        "nodes": nodes,
        "ntasks": None if per_node != "0" or spreads or row.get("NumTasks") == "0" else row.get("NumTasks"),
        "ntasks-per-node": None if per_node == "0" else per_node,
        "gres": ",".join(gres("tres-per-node")) or None,
        "gpus": None if gpus("tres-per-task") else gpus("tres-per-job"),
        "gpus-per-task": gpus("tres-per-task"),
        "cpus-per-task": None if cpus_per_gpu else row.get("cpus-per-task"),
        "cpus-per-gpu": cpus_per_gpu,
        **_memory(row, per_gpu),
        "time": write_time(slurm_time(row["TimeLimit"])) if "TimeLimit" in row else None,
        "constraint": row.get("Feature"),
        "nodelist": row.get("ReqNodes"),
        "exclusive": exclusive.get(row.get("OverSubscribe", "")),
        "reservation": row.get("Reservation"),
        "dependency": re.sub(r"\([a-z]+\)|_\*", "", row["Dependency"]) if "Dependency" in row else None,
        "job-name": row.get("Name"),
    }
    return Request({}).edited(options)


def _memory(row: dict[str, str], per_gpu: str | None) -> dict[str, str]:
    """squeue does not say whether MinMemory is for each node, each CPU or each GPU; the total does."""
    least, totals = typed_size(row.get("MinMemory", "0")), dict(amounts_of(row.get("tres-alloc", "")))
    each, total = typed_size(per_gpu or "0"), totals.get("mem", 0)
    if each and (not least or total == each * totals.get("gres/gpu", total // each if least == each else 0)):
        return {"mem-per-gpu": write_size(each)}
    if each and least == each:  # the partition's DefMemPerGPU hides the job's own --mem
        least = total // max(1, totals.get("node", 1)) or least
    per_cpu = totals.get("mem", 0) > 1.01 * least * totals.get("node", 1)
    option = "mem-per-cpu" if per_cpu else "mem"
    return {option: write_size(least)} if least else {}
