"""gputui gpus: each kind of GPU."""

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.choices import with_card_flags
from gputui.cli.reading import load_cluster
from gputui.cluster.state import Cluster
from gputui.flow.assess import waits_of_kinds
from gputui.forecast.wait import Wait
from gputui.gpus.catalogue import read_name
from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import CardNeed
from gputui.lint.guidance import gpus_come_with_node
from gputui.model import format
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.report import inventory, model_need
from gputui.report.inventory import GpuRow, queued_gpus
from gputui.suggest.card_need import need_for
from gputui.verdict.allowance import allowance

_HEADINGS = ("GPU", "VRAM", "Free", "Queued", "Wait", "CPUs/GPU", "RAM/GPU", "Partitions", "Max time")


def run(args: CliArgs) -> int:
    args.arguments(0)
    need = need_for(with_card_flags(UserChoices(Request({})), args))
    reading = load_cluster(args)
    cluster, rows = reading.cluster, inventory.inventory(reading.cluster)
    waits = waits_of_kinds(reading, [row.kind for row in rows])
    problems = [*(str(problem.message) for problem in cluster.problems), *reading.site_problems]
    if "--json" in args.flags:
        gpus = [_as_json(cluster, row, wait, need) for row, wait in zip(rows, waits)]
        more = {"allowance": allowance(cluster).as_json(), **model_need.as_json(need)}
        output.show_json({"gpus": gpus, "problems": problems, "missing": sorted(cluster.missing), **more})
        return 0
    if need.model:
        output.show(model_need.explanation(need.model) + "\n")
    if rows:
        headings = (*_HEADINGS, need.shown if need else "")
        table = [headings, *(_cells(cluster, row, wait, need) for row, wait in zip(rows, waits))]
        if need.model:  # its column takes the room of the two shares
            table = [(*cells[:5], *cells[7:]) for cells in table]
        output.table(table, right=range(1, 5 if need.model else 7))
        if types := dict.fromkeys(_type_of(row.kind) for row in rows if row.usable and row.kind.type):
            output.show(f"\nTypes for --gres: {', '.join(types)}")
    else:
        output.show("This cluster has no GPUs.")
    if standing := allowance(cluster).sentence:
        output.show(f"Your allowance: {standing}")
    _tell_what_is_unknown(cluster, problems)
    return 0


def _type_of(kind: GpuKind) -> str:
    """Slurm's word for the card, and the card too where that word does not tell it."""
    type, card = kind.type or "", kind.identity.card
    return f"{type} ({kind.name})" if card and not read_name(type).card else type


def _tell_what_is_unknown(cluster: Cluster, problems: list[str]) -> None:
    if cluster.topology.has_undeclared_gpus:
        output.tell(f"gputui: {gpus_come_with_node(cluster.topology.kinds)}")
    for problem in problems:
        output.tell(f"gputui: {problem}")
    # A snapshot that simply lacks a file has no fault, so that is told apart from the problems.
    if lacking := sorted(cluster.missing - {problem.query for problem in cluster.problems}):
        output.tell(f"gputui: the snapshot has no {format.listed((f'{name}.txt' for name in lacking), 'or', 8)}")


def _cells(cluster: Cluster, row: GpuRow, wait: Wait | None, need: CardNeed) -> tuple[str, ...]:
    queued, unit = queued_gpus(cluster, row.kind), " nodes" if cluster.topology.has_undeclared_gpus else ""
    partitions = " ".join(row.open) if len(row.open) <= 3 else f"{' '.join(row.open[:2])} +{len(row.open) - 2}"
    unforeseen = "?" if row.usable else ""
    return (
        inventory.card_names(cluster)[row.kind.key],
        inventory.vram_of(row.kind),
        f"{'?' if row.free is None else row.free}/{row.kind.total}{unit}",
        "?" if queued is None else str(queued),
        wait.brief if wait else unforeseen,
        str(row.share.cpus),
        format.size(row.share.memory),
        partitions if row.usable else "no access",
        format.duration(row.max_minutes) if row.max_minutes else "",
        _whether_it_will_do(row.kind, need) if need else "",
    )


def _whether_it_will_do(kind: GpuKind, need: CardNeed) -> str:
    fits = need.fits(kind)
    if fits is not False:
        is_half = need.model and need.model.falls_back_to_fp16(kind)
        return "cannot tell" if fits is None else "enough, in fp16" if is_half else "enough"
    if lacking := need.lacking_in(kind):
        return f"ruled out: {lacking}"
    if max(kind.identity.sizes) >= need.gb:  # by its size as sold it would do
        return f"ruled out: {max(kind.identity.real_mib):,} MiB"
    return f"ruled out; {fewest} would do" if (fewest := need.fewest_of(kind)) else "ruled out"


def _as_json(cluster: Cluster, row: GpuRow, wait: Wait | None, need: CardNeed) -> dict[str, object]:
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
    if need:
        told["ruled_out"] = None if (fits := need.fits(kind)) is None else not fits
    if need.model:
        told["gpus_needed"] = need.fewest_of(kind)
    return told | {"wait": wait and wait.as_json()}
