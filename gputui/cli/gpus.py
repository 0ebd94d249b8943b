"""gputui gpus: each kind of GPU."""

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.choices import need_of, vram_of
from gputui.flow.assess import waits_of_kinds
from gputui.flow.kept import kept_notice
from gputui.flow.load import load
from gputui.forecast.wait import Wait
from gputui.model import format
from gputui.model.findings import Said
from gputui.report import as_json
from gputui.report.inventory import HEADINGS, Row, inventory
from gputui.report.vram import arithmetic
from gputui.report.waits import brief

_AFTER_FREE = HEADINGS.index("Free") + 1


def run(args: CliArgs) -> int:
    args.arguments(0)
    need, vram = need_of(args), vram_of(args)
    model_vram = need.mib if need else 0
    reading = load(args.origin, args.batch)
    if notice := kept_notice(reading):
        output.tell(notice)
    cluster, rows = reading.cluster, inventory(reading.cluster)
    with_waits = list(zip(rows, waits_of_kinds(cluster, [row.kind for row in rows])))
    problems = [*(str(problem.message) for problem in cluster.problems), *reading.site_problems]
    unsaid = sorted(cluster.missing - {problem.query for problem in cluster.problems})
    # A snapshot that simply lacks a file has no fault, so that is told apart from the problems.
    if "--json" in args.flags:
        output.show_json(as_json.of_inventory(cluster, with_waits, problems, vram, model_vram))
        return 0
    if need:
        output.show("\n".join(arithmetic(need)) + "\n")
    if rows:
        headings = (
            *HEADINGS[:_AFTER_FREE],
            "Queued",
            "Wait",
            *HEADINGS[_AFTER_FREE:],
            f"{vram / 1024:.3g} GB" if vram else "",
        )
        output.table([headings, *(_cells(*pair, vram, model_vram) for pair in with_waits)], right=range(1, 7))
    else:
        output.show("This cluster has no GPUs.")
    if cluster.topology.has_undeclared_gpus:
        output.tell(f"gputui: {Said('gpus-come-with-node', kinds=tuple(cluster.topology.kinds))!s}")
    for problem in problems:
        output.tell(f"gputui: {problem}")
    if unsaid:
        output.tell(f"gputui: the snapshot has no {format.listed((f'{name}.txt' for name in unsaid), 'or', 8)}")
    return 0


def _judgement(row: Row, vram: int, model_vram: int) -> str:
    identity = row.kind.identity
    holds = identity.holds(vram, model_vram)
    if holds is False and identity.holds(vram, 0) is not False:  # by its size as sold it would do
        return f"ruled out: {max(identity.real_mib):,} MiB"
    return {False: "ruled out", True: "not ruled out", None: "cannot tell"}[holds]


def _cells(row: Row, wait: Wait | None, vram: int, model_vram: int) -> tuple[str, ...]:
    cells = [*row.cells, _judgement(row, vram, model_vram) if vram else ""]
    if len(row.open) > 3:
        cells[HEADINGS.index("Partitions")] = f"{' '.join(row.open[:2])} +{len(row.open) - 2}"
    unforeseen = "?" if row.usable else ""
    cells[_AFTER_FREE:_AFTER_FREE] = "?" if row.queued is None else str(row.queued), brief(wait) or unforeseen
    return tuple(cells)
