"""gputui gpus: each kind of GPU."""

from typing import NamedTuple

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.choices import need_of, vram_asked
from gputui.cli.reading import load_cluster
from gputui.cluster.state import Cluster
from gputui.flow.assess import waits_of_kinds
from gputui.forecast.wait import Wait
from gputui.gpus.identify import GpuIdentity
from gputui.gpus.vram import arithmetic
from gputui.lint.guidance import gpus_come_with_node
from gputui.model import format
from gputui.report import inventory
from gputui.report.inventory import GpuRow, queued_gpus

_HEADINGS = ("GPU", "VRAM", "Free", "Queued", "Wait", "CPUs/GPU", "RAM/GPU", "Partitions", "Max time")


class _VramNeeded(NamedTuple):
    """In MiB; 0 where the user did not say."""

    as_sold: int
    by_model: int


def run(args: CliArgs) -> int:
    args.arguments(0)
    model = need_of(args)
    needed = _VramNeeded(vram_asked(args), model.mib if model else 0)
    reading = load_cluster(args)
    cluster, rows = reading.cluster, inventory.inventory(reading.cluster)
    waits = waits_of_kinds(reading, [row.kind for row in rows])
    problems = [*(str(problem.message) for problem in cluster.problems), *reading.site_problems]
    if "--json" in args.flags:
        gpus = [_as_json(cluster, row, wait, needed) for row, wait in zip(rows, waits)]
        asked = {"vram_needed_gb": round(needed.as_sold / 1024, 1)} if needed.as_sold else {}
        output.show_json({"gpus": gpus, "problems": problems, "missing": sorted(cluster.missing), **asked})
        return 0
    if model:
        output.show("\n".join(arithmetic(model)) + "\n")
    if rows:
        headings = (*_HEADINGS, f"{needed.as_sold / 1024:.3g} GB" if needed.as_sold else "")
        cells = (_cells(cluster, row, wait, needed) for row, wait in zip(rows, waits))
        output.table([headings, *cells], right=range(1, 7))
    else:
        output.show("This cluster has no GPUs.")
    _tell_what_is_unknown(cluster, problems)
    return 0


def _tell_what_is_unknown(cluster: Cluster, problems: list[str]) -> None:
    if cluster.topology.has_undeclared_gpus:
        output.tell(f"gputui: {gpus_come_with_node(cluster.topology.kinds)}")
    for problem in problems:
        output.tell(f"gputui: {problem}")
    # A snapshot that simply lacks a file has no fault, so that is told apart from the problems.
    if lacking := sorted(cluster.missing - {problem.query for problem in cluster.problems}):
        output.tell(f"gputui: the snapshot has no {format.listed((f'{name}.txt' for name in lacking), 'or', 8)}")


def _cells(cluster: Cluster, row: GpuRow, wait: Wait | None, needed: _VramNeeded) -> tuple[str, ...]:
    queued, unit = queued_gpus(cluster, row.kind), " nodes" if cluster.topology.has_undeclared_gpus else ""
    partitions = " ".join(row.open) if len(row.open) <= 3 else f"{' '.join(row.open[:2])} +{len(row.open) - 2}"
    unforeseen = "?" if row.usable else ""
    return (
        row.name,
        inventory.vram_of(row.kind),
        f"{'?' if row.free is None else row.free}/{row.kind.total}{unit}",
        "?" if queued is None else str(queued),
        wait.brief if wait else unforeseen,
        str(row.share.cpus),
        format.size(row.share.memory),
        partitions if row.usable else "no access",
        format.duration(row.max_minutes) if row.max_minutes else "",
        _whether_it_holds(row.kind.identity, needed) if needed.as_sold else "",
    )


def _whether_it_holds(identity: GpuIdentity, needed: _VramNeeded) -> str:
    holds = identity.holds(*needed)
    if holds is False and identity.holds(needed.as_sold, 0) is not False:  # by its size as sold it would do
        return f"ruled out: {max(identity.real_mib):,} MiB"
    return {False: "ruled out", True: "not ruled out", None: "cannot tell"}[holds]


def _as_json(cluster: Cluster, row: GpuRow, wait: Wait | None, needed: _VramNeeded) -> dict[str, object]:
    kind, identity, card = row.kind, row.kind.identity, row.kind.identity.card
    are_counted = not cluster.topology.has_undeclared_gpus
    told: dict[str, object] = {
        "gres": kind.gres,
        "type": kind.type,
        "model": identity.model,
        "vram_gb": list(identity.sizes),
        "total": kind.total if are_counted else None,
        "free": row.free if are_counted else None,
        "queued": queued_gpus(cluster, kind),
        "nodes": cluster.topology.names(kind.nodes),
        "partitions": row.partitions,
        "usable": row.usable,
        "vram_source": identity.source,
        "architecture": card and (card.architecture or None),
        "compute_capability": card and (card.compute or None),
        "bf16": card and card.bf16,
        "fp8": card and card.fp8,
    }
    if needed.as_sold:
        holds = identity.holds(*needed)
        told["ruled_out"] = None if holds is None else not holds
    return told | {"wait": wait and wait.as_json()}
