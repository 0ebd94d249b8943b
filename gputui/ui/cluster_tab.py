"""The Cluster tab: every kind of GPU, and the nodes that have the chosen one."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from gputui.cluster.nodeset import NodeSet, grouped, positions, union
from gputui.cluster.state import Cluster, remembered
from gputui.gpus.kinds import GpuKind
from gputui.model import format
from gputui.model.node import Node
from gputui.report.inventory import GpuRow, best_first, card_names, vram_of
from gputui.report.node_rows import Bar, bars_of, why_out
from gputui.ui.controls import FilterField, entitle, set_height
from gputui.ui.form.estimates import QueuedGpus
from gputui.ui.new_tab.card_table import FreeGpus, queue_cell
from gputui.ui.state import WIDE, ScreenState
from gputui.ui.table import Column, Table, width_of
from gputui.ui.text import clipped, meter, text

_STATES = {"sleeping": ("asleep: boots for a job", "asleep"), "planned": ("promised to a queued job", "promised")}
_STATE_WIDTH = max(len(words) for words, _ in _STATES.values())
_AMOUNTS = (("GPUs", 5), ("CPUs", 7), ("RAM", 5))  # with the width of their figures


class ClusterTab(Widget):
    def __init__(self) -> None:
        super().__init__(id="cluster")
        self.table, self.filter, self._node_list = Table("kinds"), FilterField("cluster"), NodeList()
        self._drawn_from: tuple[object, ...] = ()
        self._kinds: list[GpuKind | None] = []

    def compose(self) -> ComposeResult:
        yield from (self.filter, self.table, self._node_list)

    def kind_at(self, at: int) -> GpuKind | None:
        """The kind in a row. None for All, and where a new reading has shortened the list since the key."""
        return self._kinds[at] if at < len(self._kinds) else None

    def show(self, state: ScreenState) -> None:
        cluster, wanted, (width, height) = state.draft.reading.cluster, state.filters.get("cluster", ""), self.app.size
        self.filter.show_filter(state)
        drawn_from = (state.draft.reading, wanted, state.cluster_card, state.estimates.queued, width, height)
        if drawn_from == self._drawn_from:
            return
        self._drawn_from, found = drawn_from, _matching(cluster, wanted)
        rows = [row for row in best_first(cluster) if row.kind.nodes & found]
        self._kinds = [None, *(row.kind for row in rows)]
        at = next((at for at, kind in enumerate(self._kinds) if kind and kind.key == state.cluster_card), 0)
        self.table.show(*_card_table(cluster, rows, state.estimates.queued, width - 2), at)
        shown = min(len(rows) + 1, max(3, (height - 4) // 2))
        set_height(self.table, 3 + shown)
        title = "Nodes with GPUs" if cluster.topology.has_undeclared_gpus else "GPUs"
        entitle(self.table, title, (f"{len(rows)} kinds ↑↓" if shown <= len(rows) else "", "dim"))
        kind = self._kinds[at]
        nodes = found & (kind.nodes if kind else union(row.kind.nodes for row in rows))
        self._node_list.show(cluster, nodes, kind)


def _card_table(
    cluster: Cluster, rows: list[GpuRow], queued: QueuedGpus, width: int
) -> tuple[list[Column], list[list[Text]]]:
    """The columns and the cells of the table of cards. Its first row is for all the whole cards together."""
    is_wide = width >= WIDE - 2
    groups = [[row for row in rows if row.kind.gres == "gpu"], *([row] for row in rows)]
    digits, meter_cells = max(4, *(len(str(FreeGpus.of(group))) for group in groups)), 24 if is_wide else 8
    free = FreeGpus.column(meter_cells, digits)
    lines = []
    for row, group in zip([None, *rows], groups):
        out = (union(member.kind.nodes for member in group) & cluster.occupancy.in_state("out")).bit_count()
        counts = {
            free.heading: FreeGpus.of(group).cell(meter_cells, digits),
            "Queued": queue_cell(queued, group),
            "Out": text((format.count(out, "node"), "red") if out else ("-", "dim")),
        }
        lines.append(counts | (_about_card(cluster, row) if row else {"Card": text(("All", "bold"))}))

    def widest(heading: str) -> int:
        return max(len(line.get(heading, "")) for line in lines)

    def right_aligned(heading: str) -> Column:
        return Column(heading, max(len(heading), widest(heading)), is_right=True)

    columns = [
        Column("Card", min(width // 4, widest("Card"))),
        right_aligned("VRAM"),
        free,
        Column("Queued", 6, is_right=True),
        right_aligned("Out"),
        right_aligned("Max time"),
    ]
    if is_wide:
        columns += [Column("CPUs/GPU", 8, is_right=True), Column("RAM/GPU", 7, is_right=True)]
    columns.append(Column("Partitions", max(4, width - width_of(columns) - 1)))
    return columns, [[line.get(column.heading, text()) for column in columns] for line in lines]


def _about_card(cluster: Cluster, row: GpuRow) -> dict[str, Text]:
    """The cells that only a single kind has, by their headings."""
    return {
        "Card": text(card_names(cluster)[row.kind.key]),
        "VRAM": text(vram_of(row.kind)),
        "Max time": text(format.duration(row.max_minutes) if row.max_minutes else ""),
        "CPUs/GPU": text(str(row.share.cpus)),
        "RAM/GPU": text(format.size(row.share.memory)),
        "Partitions": text(" ".join(row.open) if row.usable else ("no access", "dim")),
    }


class NodeList(ScrollView, can_focus=True):
    """The list of nodes. It draws only the rows in view; a DataTable takes seconds to fill with 10,000."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("left,right", "app.focus_previous", show=False)]

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self._listed: list[Node] = []
        self._kind: GpuKind | None = None
        self._shown: NodeSet = 0
        self._widest = 4

    @property
    def allow_vertical_scroll(self) -> bool:
        return True  # Textual says no until the first layout, which a burst of keys outruns

    def show(self, cluster: Cluster, nodes: NodeSet, kind: GpuKind | None) -> None:
        """Lists these nodes, those that are out of service first."""
        out = nodes & cluster.occupancy.in_state("out")
        self._listed = [cluster.nodes[at] for part in (out, nodes & ~out) for at in positions(part)]
        self._widest = min(20, max((len(node.name) for node in self._listed), default=0))
        self._kind, self.virtual_size = kind, Size(0, len(self._listed) + 1)
        if nodes != self._shown:
            self._shown = nodes
            self.scroll_home(animate=False)
        title = f" · {len(self._listed):,}" + (f" with {card_names(cluster)[kind.key]}" if kind else "")
        entitle(self, text("Nodes", (title, "not bold")), ("■ in use  · free", "dim"))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        at, name = y - 1 + self.scroll_offset.y, max(4, self._widest) + 2
        room = self.size.width - name - sum(figures + 3 for _, figures in _AMOUNTS)
        is_wide = self.size.width >= WIDE - 4
        cells = 16 if is_wide else max(4, min(8, (room - _STATE_WIDTH) // len(_AMOUNTS)))
        if y == 0:
            amounts = "".join(f"{what:<{cells}} {'free':>{figures}}  " for what, figures in _AMOUNTS)
            line = text(
                (f"{'Node':<{name}}{amounts}{'State':<{_STATE_WIDTH}}{'  Partitions' * is_wide}".rstrip(), "dim")
            )
        elif at < len(self._listed):
            node = self._listed[at]
            line = text(clipped(node.name, name - 2).ljust(name), self._use_of(node, cells))
            if not why_out(node):
                state = _state_of(node, room - cells * len(_AMOUNTS))
                words = f"{state:<{_STATE_WIDTH}}  {' '.join(node.partitions)}" if is_wide else state
                line = text(line, (words, "dim"))
        else:
            line = text()
        line.truncate(self.size.width, overflow="ellipsis", pad=True)
        return Strip(line.render(self.app.console)).apply_style(self.rich_style)

    def _use_of(self, node: Node, cells: int) -> Text:
        kind, out = self._kind, why_out(node)
        gpus, cpus, memory = bars_of(node, kind.gres, kind.type) if kind else bars_of(node)

        def drawn(bar: Bar, words: str, width: int) -> Text:
            free = None if bar.used is None or not bar.total else bar.total - bar.used
            dashes = text(("-" * cells, "dim")) if node.availability == "out" else None
            free = 0 if dashes else free
            amount = "?" if free is None else words.format(free=free, total=bar.total, size=format.size(free))
            return text(
                dashes or meter(bar.used, bar.total, cells, "dim"),
                " ",
                (amount.rjust(width), "" if free else "dim"),
                "  ",
            )

        forms = ("{free}/{total}", "{free}/{total}", "{size}")
        parts = [drawn(bar, form, width) for bar, form, (_, width) in zip((gpus, cpus, memory), forms, _AMOUNTS)]
        if out:  # its reason tells more than its idle CPUs
            return text(parts[0], (out, "red" if node.availability == "out" else ""))
        return text(*parts)


def _state_of(node: Node, room: int) -> str:
    if wordings := _STATES.get(node.availability):
        return wordings[0] if len(wordings[0]) <= room else wordings[1]
    return "idle" if node.free_cpus == node.hardware.cpus else "in use"


@remembered
def _descriptions(cluster: Cluster) -> dict[str, NodeSet]:
    """The words by which the filter finds nodes, other than their names, and the nodes that each describes."""
    found = grouped(
        (at, " ".join((why_out(node), node.state, *node.partitions, *node.features)).lower())
        for at, node in enumerate(cluster.nodes)
    )
    for kind in cluster.topology.kinds:
        words = f"{card_names(cluster)[kind.key]} {kind.type or ''}".lower()
        found[words] = found.get(words, 0) | kind.nodes
    return found


def _matching(cluster: Cluster, wanted: str) -> NodeSet:
    """The nodes that match every word of the filter."""
    nodes = cluster.topology.everything
    for word in wanted.lower().split():
        named = int("".join("1" if word in node.name.lower() else "0" for node in reversed(cluster.nodes)) or "0", 2)
        nodes &= named | union(alike for words, alike in _descriptions(cluster).items() if word in words)
    return nodes
