"""`squeue` → every job with what it asks for. A verdict needs that of few, so it is read on demand."""

import re
from contextlib import suppress
from datetime import tzinfo
from functools import cache
from math import inf
from operator import itemgetter

from gputui.cluster.giving_way import give_way
from gputui.model.job import JobId
from gputui.model.releases import SQUEUE_HAS_EXCLUSIVE_COLUMN, Release
from gputui.model.scheduling import GresNeed, Needs, QueueRow
from gputui.model.units import UNLIMITED
from gputui.slurm.jobs import COLUMN, UNSET, WAITING, amounts_of, job_rows, priority_of
from gputui.slurm.queries import SEPARATOR
from gputui.slurm.records import timestamp
from gputui.syntax import hostlist
from gputui.syntax.gres import asked_gres
from gputui.syntax.quantities import slurm_time

_OF_NEEDS = (
    *("Partition", "Account", "QOS", "tres-alloc", "TimeLimit", "NumTasks", "tres-per-node", "tres-per-job"),
    *("tres-per-task", "Feature", "ReqNodes", "OverSubscribe", "Reservation", "Nice"),
)
_OF_ROW = (
    *("JobArrayID", "UserName", "State", "NodeList", "SchedNodes", "Reason", "Dependency", "PriorityLong"),
    *("SubmitTime", "EligibleTime", "AccrueTime", "StartTime", "EndTime"),
)
_cells_of_needs, _cells_of_row = (itemgetter(*map(COLUMN.__getitem__, names)) for names in (_OF_NEEDS, _OF_ROW))


def read_queue(text: str, zone: tzinfo | None, release: Release) -> tuple[QueueRow, ...]:
    """A row that cannot be read is left out."""
    whole_node = ("NODE",) if release in SQUEUE_HAS_EXCLUSIVE_COLUMN else ("NODE", "NO")

    @cache
    def needs_of(cells: tuple[str, ...]) -> Needs:
        return _needs({name: cell for name, cell in zip(_OF_NEEDS, cells) if cell not in UNSET}, whole_node)

    rows = []
    for row in job_rows(text):
        give_way()
        with suppress(ValueError, IndexError):
            rows.append(_row(_cells_of_row(row), needs_of(_cells_of_needs(row)), zone))
    return tuple(rows)


def lines_of(text: str, ids: set[str]) -> str:
    return "\n".join(line for line in text.split("\n") if line.partition(SEPARATOR)[0] in ids) if ids else ""


def _row(cells: tuple[str, ...], needs: Needs, zone: tzinfo | None) -> QueueRow:
    job_id, owner, state, running_on, planned_on, reason, dependency, priority, *moments = cells
    submitted, eligible, accrued, start, end = moments
    pending = state in WAITING
    nodes, begins = planned_on if pending else running_on, timestamp(start, zone)
    if not priority and begins and (ends := timestamp(end, zone)):  # format 1 has no limit for other people's jobs
        needs = needs._replace(time_limit=max(60, ends - begins))
    return QueueRow(
        JobId(job_id),
        owner,
        pending,
        needs,
        () if nodes in UNSET else hostlist.expand(nodes),
        reason,
        "" if dependency in UNSET else dependency,
        priority_of(priority),
        timestamp(submitted, zone),
        timestamp(eligible, zone),
        begins,
        timestamp(accrued or eligible, zone),  # an old snapshot has no such column
    )


def _needs(row: dict[str, str], whole_node: tuple[str, ...]) -> Needs:
    totals = dict(amounts_of(row.get("tres-alloc", "")))
    minutes = _minutes(row["TimeLimit"]) if "TimeLimit" in row else UNLIMITED
    return Needs(
        row.get("Partition", ""),
        row.get("Account", ""),
        row.get("QOS", ""),
        max(1, totals.get("node", 1)),
        totals.get("cpu", 1),
        totals.get("mem", 0),
        totals.get("billing", 0),
        _gres(row, totals),
        inf if minutes >= UNLIMITED else 60 * max(1, minutes),
        row.get("Feature", ""),
        row.get("ReqNodes", ""),
        row.get("OverSubscribe") in whole_node,
        row.get("Reservation", ""),
        int(row.get("Nice", 0)),
    )


_minutes = cache(slurm_time)


def _gres(row: dict[str, str], totals: dict[str, int]) -> tuple[GresNeed, ...]:
    """The request names the type. Accounting has only what it tracks, and its types in lower case."""
    found = {}
    for resource in sorted(name for name in totals if name.startswith("gres/")):
        name, _, tracked_type = resource.removeprefix("gres/").partition(":")
        found[name] = GresNeed(name, tracked_type or None, max(totals[resource], totals.get(f"gres/{name}", 0)))
    times = {"tres-per-node": totals.get("node", 1), "tres-per-task": int(row.get("NumTasks", 1)), "tres-per-job": 1}
    for column in filter(row.get, times):
        for name, type, count in _items(row[column]):
            total = totals.get(f"gres/{name}", count * max(1, times[column]))
            found[name] = GresNeed(name, type or (found[name].type if name in found else None), total)
    return tuple(need for need in found.values() if need.total)


@cache
def _items(cell: str) -> list[tuple[str, str | None, int]]:
    listed = (re.sub("^gres[:/]", "", item).replace("=", ":") for item in cell.split(","))
    items = (item for text in listed if not text.startswith("cpu:") for item in asked_gres(text))
    return [(item.name, item.type, item.count) for item in items]
