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
from gputui.report.card_rows import card_names, total_of, vram_of
from gputui.report.inventory import Row, inventory
from gputui.report.node_rows import Bar, bars_of, why_out
from gputui.ui.form.outlook import Queued
from gputui.ui.new.card_table import queue_cell
from gputui.ui.state import WIDE, ScreenState
from gputui.ui.text import clipped, meter, text
from gputui.ui.widgets.filter import FilterField
from gputui.ui.widgets.panel import entitle, set_height
from gputui.ui.widgets.table import Column, Table, width_of

_STATES = {"sleeping": "asleep: boots for a job", "planned": "promised to a queued job"}


class ClusterTab(Widget):
    def __init__(self) -> None:
        super().__init__(id="cluster")
        self.table, self.filter, self._node_list = Table("kinds"), FilterField("cluster"), NodeList()
        self._drawn_from: tuple[object, ...] = ()
        self._kinds: list[GpuKind | None] = []

    def compose(self) -> ComposeResult:
        yield from (self.filter, self.table, self._node_list)

    def kind_at(self, at: int) -> GpuKind | None:
        """A new reading may have shortened the list since the key was pressed."""
        return self._kinds[at] if at < len(self._kinds) else None

    def show(self, state: ScreenState) -> None:
        cluster, wanted, (width, height) = state.draft.reading.cluster, state.filters.get("cluster", ""), self.app.size
        self.filter.show_filter(state)
        drawn_from = (state.draft.reading, wanted, state.cluster_card, state.outlook.queued, width, height)
        if drawn_from == self._drawn_from:
            return
        self._drawn_from, found = drawn_from, _matching(cluster, wanted)
        rows = [row for row in inventory(cluster) if row.kind.nodes & found]
        self._kinds = [None, *(row.kind for row in rows)]
        at = next((at for at, kind in enumerate(self._kinds) if kind and kind.key == state.cluster_card), 0)
        self._show_cards(cluster, rows, state.outlook.queued, width - 2, at)
        shown = min(len(rows) + 1, max(3, (height - 8) // 2))
        set_height(self.table, 3 + shown)
        title = "Nodes with GPUs" if cluster.topology.has_undeclared_gpus else "GPUs"
        entitle(self.table, title, (f"{len(rows)} kinds ↑↓" if shown <= len(rows) else "", "dim"))
        kind = self._kinds[at]
        nodes = found & (kind.nodes if kind else union(row.kind.nodes for row in rows))
        self._node_list.show(cluster, nodes, kind)

    def _show_cards(self, cluster: Cluster, rows: list[Row], queued_on: Queued, width: int, at: int) -> None:
        names, out = card_names(cluster), cluster.occupancy.in_state("out")
        whole = [row for row in rows if row.kind.gres == "gpu"]
        entries = [("All", "", whole), *((names[row.kind.key], vram_of(row.kind), [row]) for row in rows)]
        totals = [(total_of([row.free for row in part]), sum(row.kind.total for row in part)) for *_, part in entries]
        counts = [f"{'?' if free is None else free}/{total}" for free, total in totals]
        digits, cells, is_wide = max(map(len, counts)), 8 if width < WIDE - 2 else 24, width >= WIDE - 2
        drawn = []
        for (name, vram, part), (free, total), count in zip(entries, totals, counts):
            down = (union(row.kind.nodes for row in part) & out).bit_count()
            row = part[0] if vram else None
            line = [
                text((name, "" if row else "bold")),
                text(vram),
                text(meter(free, total, cells), " ", count.rjust(digits)),
                queue_cell(queued_on, part),
                text((format.count(down, "node"), "red") if down else ("-", "dim")),
                text(format.duration(row.max_minutes) if row and row.max_minutes else ""),
            ]
            if is_wide:
                line += [text(str(row.share.cpus) if row else ""), text(format.size(row.share.memory) if row else "")]
            partitions = " ".join(row.open) if row else ""
            drawn.append([*line, text(("no access", "dim") if row and not row.usable else partitions)])
        columns = [
            Column("Card", min(width // 4, max(len(line[0]) for line in drawn))),
            Column("VRAM", max(4, *(len(line[1]) for line in drawn)), is_right=True),
            Column("Free", cells + 1 + digits),
            Column("Queued", 6, is_right=True),
            Column("Out", max(3, *(len(line[4]) for line in drawn)), is_right=True),
            Column("Max time", max(8, *(len(line[5]) for line in drawn)), is_right=True),
        ]
        if is_wide:
            columns += [Column("CPUs/GPU", 8, is_right=True), Column("RAM/GPU", 7, is_right=True)]
        self.table.show([*columns, Column("Partitions", max(4, width - width_of(columns) - 1))], drawn, at)


class NodeList(ScrollView, can_focus=True):
    """Only the rows in view are drawn; a DataTable takes seconds to fill with 10,000."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("left,right", "app.focus_previous", show=False)]

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self._listed: list[Node] = []
        self._kind: GpuKind | None = None
        self._shown: NodeSet = 0
        self._widest = 4

    def show(self, cluster: Cluster, nodes: NodeSet, kind: GpuKind | None) -> None:
        """Those that are out of service come first."""
        out = nodes & cluster.occupancy.in_state("out")
        self._listed = [cluster.nodes[at] for part in (out, nodes & ~out) for at in positions(part)]
        self._widest = min(20, max((len(node.name) for node in self._listed), default=0))
        self._kind, self.virtual_size = kind, Size(0, len(self._listed) + 1)
        if nodes != self._shown:
            self._shown = nodes
            self.scroll_home(animate=False)
        title = f" · {len(self._listed):,}" + (f" with {card_names(cluster)[kind.key]}" if kind else "")
        entitle(self, text("Nodes", (title, "not bold")), text(("■", "green"), (" free  · taken", "dim")))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        at, cells = y - 1 + self.scroll_offset.y, 6 if self.size.width < WIDE - 4 else 16
        name = max(4, self._widest)
        if y == 0:
            last = f"{'State':<26}Partitions" if cells > 6 else "State"
            line = text(
                (f"{'Node':<{name}}  {'GPUs':<{cells + 8}}{'CPUs':<{cells + 10}}{'RAM':<{cells + 8}}{last}", "dim")
            )
        elif at < len(self._listed):
            line = self._row(self._listed[at], name, cells)
        else:
            line = text()
        line.truncate(self.size.width, overflow="ellipsis", pad=True)
        return Strip(line.render(self.app.console)).apply_style(self.rich_style)

    def _row(self, node: Node, name: int, cells: int) -> Text:
        kind, out = self._kind, why_out(node)
        gpus, cpus, memory = bars_of(node, kind.gres, kind.type) if kind else bars_of(node)

        def drawn(bar: Bar, words: str, width: int) -> Text:
            free = None if bar.used is None or not bar.total else bar.total - bar.used
            if node.availability == "out":
                free = 0
            amount = "?" if free is None else words.format(free=free, total=bar.total, size=format.size(free))
            return text(meter(free, bar.total, cells, "dim" if out else "green"), " ", amount.ljust(width), "  ")

        row = text(clipped(node.name, name).ljust(name + 2), drawn(gpus, "{free}/{total}", 5))
        if out:  # its reason tells more than its idle CPUs
            return text(row, (out, "red" if node.availability == "out" else ""))
        state = _STATES.get(node.availability, "idle" if node.free_cpus == node.hardware.cpus else "in use")
        partitions = " ".join(node.partitions) if cells > 6 else ""
        return text(
            row,
            drawn(cpus, "{free}/{total}", 7),
            drawn(memory, "{size}", 5),
            (f"{state:<26}{partitions}".rstrip(), "dim"),
        )


@remembered
def _descriptions(cluster: Cluster) -> dict[str, NodeSet]:
    """What a filter can find of a node, but for its name."""
    found = grouped(
        (at, " ".join((why_out(node), node.state, *node.partitions, *node.features)).lower())
        for at, node in enumerate(cluster.nodes)
    )
    for kind in cluster.topology.kinds:
        words = f"{card_names(cluster)[kind.key]} {kind.type or ''}".lower()
        found[words] = found.get(words, 0) | kind.nodes
    return found


def _matching(cluster: Cluster, wanted: str) -> NodeSet:
    nodes = cluster.topology.everything
    for word in wanted.lower().split():
        named = int("".join("1" if word in node.name.lower() else "0" for node in reversed(cluster.nodes)) or "0", 2)
        nodes &= named | union(alike for words, alike in _descriptions(cluster).items() if word in words)
    return nodes
