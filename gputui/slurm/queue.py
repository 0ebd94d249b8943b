"""Reads squeue's listing into `Job`s. What only a forecast needs of most jobs is read on demand."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo
from functools import cache, lru_cache
from math import inf
from operator import itemgetter
from sys import intern

from gputui.host.giving_way import give_way
from gputui.model import releases
from gputui.model.base import UNLIMITED
from gputui.model.cluster import User
from gputui.model.findings import Problem
from gputui.model.job import GresNeed, Job, JobDetails, JobId, JobNeeds, Tres
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.slurm.queries import JOB_FIELDS, SEPARATOR
from gputui.slurm.records import Fields, timestamp
from gputui.syntax import hostlist
from gputui.syntax.gres import asked_gres, tres
from gputui.syntax.quantities import slurm_time, typed_size, write_size, write_time

COLUMN = {name: at for at, name in enumerate(JOB_FIELDS)}

_ROW = re.compile(rf"(?m)^[0-9][^\n{SEPARATOR}]*{SEPARATOR}.*")
_UNSET = frozenset(("", "(null)", "N/A", "n/a", "NOT_SET", "INVALID"))
_WAITING = ("PENDING", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")  # all but the first are holds
_EXCLUSIVE = {"NODE": "", "USER": "user", "MCS": "mcs", "TOPO": "topo"}  # squeue's word, and the value of --exclusive
_IN_OLD_SNAPSHOTS = (COLUMN["PriorityLong"], COLUMN["AccrueTime"])  # how many columns stand before the name

_JOB_COLUMNS = (
    *("JobArrayID", "UserName", "State", "Partition", "Account", "QOS", "Reason", "PriorityLong"),
    *("tres-alloc", "Dependency"),
)
_NEEDS_COLUMNS = (
    *("Partition", "Account", "QOS", "tres-alloc", "TimeLimit", "NumTasks", "tres-per-node", "tres-per-job"),
    *("tres-per-task", "Feature", "ReqNodes", "OverSubscribe", "Reservation", "Nice"),
)
_TIME_COLUMNS = ("SubmitTime", "EligibleTime", "AccrueTime", "StartTime", "EndTime")
_job_cells, _needs_cells, _time_cells = (
    itemgetter(*map(COLUMN.__getitem__, names)) for names in (_JOB_COLUMNS, _NEEDS_COLUMNS, _TIME_COLUMNS)
)


def read_jobs(
    text: str, user: User | None, zone: tzinfo | None, release: Release, problems: list[Problem]
) -> tuple[Job, ...]:
    """Every job in the listing. A row that cannot be read is left out, and added to `problems`."""
    reader, jobs = _RowReader(user.name if user else None, zone, release), []
    for line in _ROW.findall(text):
        try:
            jobs.append(reader.job(line))
        except ValueError as error:
            problems.append(Problem("jobs", f"job {_cells(line)[0][:40]} was skipped: {error}"))
    return tuple(jobs)


def job_rows(text: str) -> Iterator[list[str]]:
    """The listing's rows as cells, in the order of `JOB_FIELDS`."""
    return map(_cells, _ROW.findall(text))


def rows_of_owner(text: str, owner: str) -> str:
    """The listing without other people's jobs."""
    own = (row for row in _ROW.findall(text) if row.split(SEPARATOR, 2)[1] == owner)
    return "".join(f"{row}\n" for row in own)


def with_exclusiveness(text: str, listing: str) -> str:
    """Copies squeue's Exclusive column, from `listing`, to where older releases have it, for snapshots to keep."""
    cells = (row.split(SEPARATOR) for row in _ROW.findall(listing))
    exclusive = {job_id: kind for job_id, kind, *_ in cells if kind in _EXCLUSIVE}
    column = COLUMN["OverSubscribe"]

    def marked(found: re.Match[str]) -> str:
        row = found[0].split(SEPARATOR)
        if row[0] in exclusive and len(row) > column:
            row[column] = exclusive[row[0]]
        return SEPARATOR.join(row)

    return _ROW.sub(marked, text) if exclusive else text


def _cells(line: str) -> list[str]:
    """Splits a row, and leaves empty what an old snapshot lacks. The name may hold anything, so it stands last."""
    row = line.removesuffix(SEPARATOR).split(SEPARATOR, len(JOB_FIELDS) - 1)
    if len(row) - 1 in _IN_OLD_SNAPSHOTS:
        row[-1:-1] = [""] * (len(JOB_FIELDS) - len(row))
    return row


class _RowReader:
    """Reads the rows of one listing. It lives as long as their jobs, which ask it for their details."""

    def __init__(self, me: str | None, zone: tzinfo | None, release: Release) -> None:
        self._me, self._zone, self._release = me, zone, release
        self._details, self._needs = cache(self._read_details), cache(self._read_needs)

    def job(self, line: str) -> Job:
        row = _cells(line)
        if len(row) < len(JOB_FIELDS):
            raise ValueError("its line is cut short")
        job_id, owner, state, partition, account, qos, reason, priority, amounts, dependency = _job_cells(row)
        is_pending, is_mine = state in _WAITING, owner == self._me
        hosts = row[COLUMN["SchedNodes" if is_pending else "NodeList"]]
        nodes, start, end = () if hosts in _UNSET else hostlist.expand(hosts), None, None
        if nodes or is_mine:
            start, end = (timestamp(row[COLUMN[name]], self._zone) for name in ("StartTime", "EndTime"))
        return Job(
            JobId(job_id),
            intern(owner),
            "PENDING" if is_pending else intern(state),
            intern(partition),
            intern(account),
            intern(qos),
            intern(reason),
            int(priority) if priority.isdecimal() else None,
            nodes,
            start,
            end,
            _tres(amounts),
            "" if dependency in _UNSET else dependency,
            _request(_set_fields(JOB_FIELDS, row), self._release) if is_mine else None,
            line,
            self._details,
        )

    def _read_details(self, line: str) -> JobDetails:
        give_way()
        row, zone = _cells(line), self._zone
        needs = self._needs(_needs_cells(row))
        submitted, eligible, accrued, start, end = _time_cells(row)
        begins = timestamp(start, zone)
        is_format_1 = not row[COLUMN["PriorityLong"]]  # which has no time limit for other people's jobs
        if is_format_1 and begins and (ends := timestamp(end, zone)):
            needs = needs._replace(time_limit=max(60, ends - begins))
        accrued = accrued or eligible  # an old snapshot has no such column
        return JobDetails(
            needs, timestamp(submitted, zone), timestamp(eligible, zone), timestamp(accrued, zone), begins
        )

    def _read_needs(self, cells: tuple[str, ...]) -> JobNeeds:
        """What the job asks for. A cell that cannot be read counts as empty."""
        row = _set_fields(_NEEDS_COLUMNS, cells)
        return _amounts(row)._replace(
            account=row.get("Account", ""),
            time_limit=_seconds(row["TimeLimit"]) if "TimeLimit" in row else inf,
            constraint=row.get("Feature", ""),
            nodelist=row.get("ReqNodes", ""),
            exclusive=_exclusive(row, self._release) == "",
            reservation=row.get("Reservation", ""),
            nice=_integer(row.get("Nice", ""), 0),
        )


def accounted_needs(partition: str, qos: str, time_limit: float, amounts: str) -> JobNeeds:
    """As much as the accounting tells of what a job asked for."""
    return _amounts({"Partition": partition, "QOS": qos, "tres-alloc": amounts})._replace(time_limit=time_limit)


def _amounts(row: Fields) -> JobNeeds:
    totals = dict(_tres(row.get("tres-alloc", "")))
    return JobNeeds(
        partition=row.get("Partition", ""),
        qos=row.get("QOS", ""),
        nodes=max(1, totals.get("node", 1)),
        cpus=totals.get("cpu", 1),
        memory=totals.get("mem", 0),
        billing=totals.get("billing", 0),
        gres=_gres_needs(row, totals),
    )


def _set_fields(names: Sequence[str], cells: Sequence[str]) -> Fields:
    return {name: cell for name, cell in zip(names, cells) if cell not in _UNSET}


def _integer(cell: str, default: int) -> int:
    return int(cell) if cell.removeprefix("-").isdecimal() else default


@lru_cache(4096)
def _tres(cell: str) -> Tres:
    """Reads a list of TRES. It goes item by item, since few lists are alike, and most items are."""
    return () if cell in _UNSET else tuple(amount for item in cell.lower().split(",") for amount in tres(item))


@lru_cache(1024)
def _seconds(time_limit: str) -> float:
    try:
        minutes = slurm_time(time_limit)
    except ValueError:
        return inf
    return inf if minutes >= UNLIMITED else 60 * max(1, minutes)


def _exclusive(row: Fields, release: Release) -> str | None:
    """The job's value of --exclusive: "" for whole nodes, and None where it shares them."""
    sharing = row.get("OverSubscribe", "")
    if sharing == "NO" and release not in releases.SQUEUE_HAS_EXCLUSIVE_COLUMN:
        return ""
    return _EXCLUSIVE.get(sharing)


@lru_cache(1024)
def _gres_items(cell: str) -> tuple[str, ...]:
    """The items of a tres-per-… column, as --gres spells them."""
    items = (re.sub("^gres[:/]", "", item).replace("=", ":") for item in cell.split(","))
    return tuple(item for item in items if item and not item.startswith("cpu:"))


def _gres_needs(row: Fields, totals: dict[str, int]) -> tuple[GresNeed, ...]:
    """The job's GRES. Its request names the type; accounting has only what it tracks, with types in lower case."""
    found = {}
    for resource in sorted(name for name in totals if name.startswith("gres/")):
        name, _, tracked_type = resource.removeprefix("gres/").partition(":")
        found[name] = GresNeed(name, tracked_type or None, max(totals[resource], totals.get(f"gres/{name}", 0)))
    tasks = _integer(row.get("NumTasks", ""), 1)
    for column, times in (("tres-per-node", totals.get("node", 1)), ("tres-per-task", tasks), ("tres-per-job", 1)):
        for text in _gres_items(row.get(column, "")):
            with suppress(ValueError):
                for name, type, count, *_ in asked_gres(text):
                    total = totals.get(f"gres/{name}", count * max(1, times))
                    found[name] = GresNeed(name, type or (found[name].type if name in found else None), total)
    return tuple(need for need in found.values() if need.total)


def _request(row: Fields, release: Release) -> Request:
    """The options that would ask for this job again."""
    options = {
        "partition": row.get("Partition"),
        "account": row.get("Account"),
        "qos": row.get("QOS"),
        **_task_options(row),
        **_gpu_and_cpu_options(row),
        **_memory_option(row),
        "time": write_time(slurm_time(row["TimeLimit"])) if "TimeLimit" in row else None,
        "constraint": row.get("Feature"),
        "nodelist": row.get("ReqNodes"),
        "exclusive": _exclusive(row, release),
        "reservation": row.get("Reservation"),
        "dependency": re.sub(r"\([a-z]+\)|_\*", "", row["Dependency"]) if "Dependency" in row else None,
        "job-name": row.get("Name"),
    }
    return Request({}).edited(options)


def _of_gpus(row: Fields, column: str) -> str | None:
    """What a …-per-… column says of GPUs, as the --gpus options spell it."""
    items = _gres_items(row.get(column, ""))
    return ",".join(item.removeprefix("gpu:") for item in items if item.startswith("gpu:")) or None


def _task_options(row: Fields) -> dict[str, str | None]:
    nodes, tasks, per_node = row.get("NumNodes", "1"), row.get("NumTasks"), row.get("NTPerNode", "0")
    if per_node != "0":
        return {"nodes": nodes, "ntasks-per-node": per_node}
    spreads = _of_gpus(row, "tres-per-job") and not _of_gpus(row, "tres-per-task") and tasks == "1" and nodes != "1"
    return {"nodes": nodes, "ntasks": None if spreads or tasks == "0" else tasks}


def _gpu_and_cpu_options(row: Fields) -> dict[str, str | None]:
    per_task = _of_gpus(row, "tres-per-task")
    cpus_per_gpu = _of_gpus(row, "cpus-per-tres") if row.get("cpus-per-task", "1") == "1" else None
    return {
        "gres": ",".join(_gres_items(row.get("tres-per-node", ""))) or None,
        "gpus": None if per_task else _of_gpus(row, "tres-per-job"),
        "gpus-per-task": per_task,
        "cpus-per-task": None if cpus_per_gpu else row.get("cpus-per-task"),
        "cpus-per-gpu": cpus_per_gpu,
    }


def _memory_option(row: Fields) -> dict[str, str]:
    """The job's --mem or its like. Only the total tells whether MinMemory is for each node, CPU or GPU."""
    least, totals = typed_size(row.get("MinMemory", "0")), dict(_tres(row.get("tres-alloc", "")))
    each, total = typed_size(_of_gpus(row, "mem-per-tres") or "0"), totals.get("mem", 0)
    if each and (not least or total == each * totals.get("gres/gpu", total // each if least == each else 0)):
        return {"mem-per-gpu": write_size(each)}
    if each and least == each:  # the partition's DefMemPerGPU hides the job's own --mem
        least = total // max(1, totals.get("node", 1)) or least
    is_per_cpu = total > 1.01 * least * totals.get("node", 1)
    return {"mem-per-cpu" if is_per_cpu else "mem": write_size(least)} if least else {}
