"""The table of cards: how much VRAM each has, how many are free, and when this request would start there."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import CardNeed
from gputui.model.choices import GpuKindKey
from gputui.report import model_need
from gputui.report.inventory import CardList, GpuRow, card_list, card_names, cards_found, starts_in, total_of, vram_of
from gputui.ui.controls import COMMAND_SIGNS, FilterField, StrayKeys, entitle
from gputui.ui.form.draft import NARROWING_OPTIONS, Draft
from gputui.ui.form.estimates import QueuedGpus, StartOnCard
from gputui.ui.new_tab.run_panels import RunStepped
from gputui.ui.state import ScreenState
from gputui.ui.table import Column, Table, width_of
from gputui.ui.text import ACCENT, TONES, action_text, clipped, meter, text
from gputui.verdict.result import Verdict

_SHORTEST_METER, _LONGEST_METER = 4, 12
_ROOMY = 60  # columns
_Starts = Mapping[GpuKindKey | None, StartOnCard]


class _Entry(NamedTuple):
    """A row of the table, before the widths are known."""

    name: str
    vram: str
    counted: Sequence[GpuRow]  # the kinds whose GPUs it counts
    starts: Text
    is_dim: bool = False


class CardTable(Table):
    """Its first row is for any card. The cards that are too small or closed are folded into its last."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step_run(-1)", show=False),
        Binding("right", "step_run(1)", show=False),
    ]

    class CardChosen(Message):
        def __init__(self, kind: GpuKind | None) -> None:
            super().__init__()
            self.kind = kind

    class Unfolded(Message):
        pass

    def __init__(self) -> None:
        super().__init__("cards")
        self._kinds: list[GpuKind | None] = []  # of the rows, but for the fold
        self._sought: str | None = None  # what has been typed since /
        self._keys = StrayKeys()
        self._title = self._footnote = self._instead_of_typing = text()

    def show_state(self, state: ScreenState, width: int, room: int) -> None:
        draft, self._sought = state.draft, state.filters.get("new")
        cards, chosen = card_list(draft.reading.cluster, draft.build.need), [kind.key for kind in draft.chosen_cards]
        unsuitable = [*cards.ruled_out, *cards.closed]
        is_unfolded = state.is_unfolded or self._sought or any(row.kind.key in chosen for row in unsuitable)
        listed = [*cards.suitable, *(unsuitable if is_unfolded else ())]
        fold = "" if is_unfolded else _fold_words(cards, draft.build.need)
        if self._sought:  # the chosen card stays in view, above the matches, so that Down goes through them
            found = cards_found(draft.reading.cluster, self._sought)
            listed = [*(row for row in listed if row.kind.key in chosen and row not in found), *found]
            fold = "" if found else "No card is called so"
        self._kinds = [None, *(row.kind for row in listed)]

        entries = _entries(draft, _starts_on_cards(state, chosen), cards.suitable, listed, width >= _ROOMY)
        columns, rows = _drawn(entries, state.estimates.queued, width)
        if fold:
            rows.append([text((fold, "dim"))])
        marked = [at for at, kind in enumerate(self._kinds) if kind and kind.key in chosen]
        self.show(columns, rows, min(marked, default=0), marked)
        count = f"  {len(cards.suitable) + len(unsuitable)} kinds ↑↓" if len(rows) > room else ""
        self._title = _title(draft, width)
        if self._sought is not None:
            self._title = text("GPU", (" · find: ", "not bold"), self._sought, (" ", "reverse"))
        self._footnote = text(
            action_text("/", "Find", "filter"), "  ", action_text("F9", "Model…", "model"), (count, "dim")
        )
        self._instead_of_typing = _where_to_type(draft)
        self._entitle()

    def _entitle(self) -> None:
        entitle(self, self._title, self._instead_of_typing if self._keys.is_typing else self._footnote)

    def on_table_moved(self, message: Table.Moved) -> None:
        message.stop()
        is_a_card = message.at < len(self._kinds)
        self.post_message(self.CardChosen(self._kinds[message.at]) if is_a_card else self.Unfolded())

    def action_step(self, rows: int) -> None:
        if self.cursor_row + rows < 0:
            self.screen.focus_previous()
        else:
            super().action_step(rows)

    def action_step_run(self, step: int) -> None:
        self.post_message(RunStepped(step))

    async def on_key(self, event: events.Key) -> None:
        """After /, keys narrow the list and Tab takes the match. Other typing only brings up the keys that act here."""
        if self._sought is not None and (event.is_printable or event.key == "backspace"):
            self._sought = self._sought + (event.character or "") if event.is_printable else self._sought[:-1]
            self.post_message(FilterField.Filtered("new", self._sought))
            event.stop()
        elif self._sought is not None and event.key == "tab":
            await self.screen.run_action("do('take_card')")
        elif event.character == "/":
            self._keys.forget()
        elif self._keys.is_stray(event, COMMAND_SIGNS):
            event.stop()
        self._entitle()


def _where_to_type(draft: Draft) -> Text:
    keys = [("/", "finds a card"), ("←→", "what to run"), ("Tab", "fields")]
    if draft.choices.request.program and not draft.opened:
        keys[1:] = [("Shift-Tab", "up to the program")]
    return Text("  ").join(text((key, f"bold {ACCENT}"), f" {does}") for key, does in keys)


def _fold_words(cards: CardList, need: CardNeed) -> str:
    reasons = [
        *sorted({_why_not(row, need) for row in cards.ruled_out}, reverse=True)[:2],
        *["no access"] * bool(cards.closed),
    ]
    words = ", or ".join(reasons) if len(reasons) < 3 else ", ".join(reasons)
    return f"{len(cards.ruled_out) + len(cards.closed)} more: {words}" if reasons else ""


def _why_not(row: GpuRow, need: CardNeed) -> str:
    is_large_enough = row.kind.identity.least_gb >= need.gb
    return (is_large_enough and need.lacking_in(row.kind)) or "too small"


def _title(draft: Draft, width: int) -> Text:
    need, note = draft.build.need, " · counts are of nodes" * draft.reading.cluster.topology.has_undeclared_gpus
    if need.model and need.model.mib >= need.vram:
        name, _, rest = model_need.headline(need.model).rpartition(", ")
        rest += " each" * (need.model.gpus > 1) + note
        note = f" · {clipped(name, max(8, width - len(rest) - 12))}, {rest}"
    elif need:
        note = f" · {need.shown} or more{note}"
    return text("GPU", (note, "not bold"))


def _starts_on_cards(state: ScreenState, chosen: Sequence[GpuKindKey]) -> _Starts:
    """When the request would start on each card. For its own row, its own verdict is newer than any estimate."""
    draft, starts = state.draft, dict(state.estimates.on_cards)
    if draft.build.verdict.is_refused_by_site:  # which may hold for any card, and it was asked about this one only
        unknown = StartOnCard(Verdict("unknown"))
        starts = {key: start if start.verdict.answer else unknown for key, start in starts.items()}
    if len(chosen) < 2 and not draft.errors:
        own = chosen[0] if chosen else None
        wait = state.estimates.wait or (starts[own].wait if own in starts else None)
        starts[own] = StartOnCard(draft.build.verdict, wait)
    return starts


def _entries(
    draft: Draft, starts: _Starts, suitable: Sequence[GpuRow], listed: Sequence[GpuRow], is_roomy: bool
) -> list[_Entry]:
    names, need = card_names(draft.reading.cluster), draft.build.need
    entries = [_any_card(draft, starts, suitable, is_roomy)]
    for row in listed:
        if will_do := row.usable and need.is_met_by(row.kind):
            when = _when(starts.get(row.kind.key), is_roomy)
        else:
            when = text((_why_not(row, need).removeprefix("too ") if row.usable else "closed", "dim"))
        entries.append(_Entry(names[row.kind.key], vram_of(row.kind), [row], when, is_dim=not will_do))
    return entries


def _any_card(draft: Draft, starts: _Starts, suitable: Sequence[GpuRow], is_roomy: bool) -> _Entry:
    """The first row. It is called Soonest only if no card is clearly sooner.

    One can be, since this row keeps the request's partition, features and nodes, which a chosen card puts aside.
    """
    name, start = "Soonest", starts.get(None)
    if draft.wants_no_gpu:
        return _Entry("No GPU", "", [], _when(start, is_roomy))
    counted = [row for row in suitable if row.kind.gres == "gpu"]
    on_whole_cards = (starts[row.kind.key] for row in counted if row.kind.is_whole and row.kind.key in starts)
    if start and any(other.is_clearly_before(start) for other in on_whole_cards):
        name = _name_of_narrowed(draft)
        counted = [row for row in counted if row.kind.nodes & start.verdict.capable]
    least = draft.build.need.shown.replace(" ", "+ ") if draft.build.need else "any"
    return _Entry(name, least, counted, _when(start, is_roomy))


def _name_of_narrowed(draft: Draft) -> str:
    asked = draft.choices.request
    partition = asked.get("partition") or draft.displaced.get("partition")
    return f"In {partition}" if partition and not asked.first_of(*NARROWING_OPTIONS) else "As asked"


def _when(start: StartOnCard | None, is_roomy: bool) -> Text:
    if start is None:
        return text(("…", "dim"))
    outcome = start.verdict.outcome
    words = starts_in(start.verdict, start.wait, at_length=is_roomy)
    return text((words, "dim" if outcome == "never" else TONES[outcome]))


def _drawn(entries: Sequence[_Entry], queued: QueuedGpus, width: int) -> tuple[list[Column], list[list[Text]]]:
    """The columns, and each entry's cells."""
    free = [FreeGpus.of(entry.counted) for entry in entries]
    digits = max(len("Free"), *(len(str(gpus)) for gpus in free))
    columns, meter_cells = _columns(entries, digits, width)
    rows = []
    for entry, gpus in zip(entries, free):
        free_cell = gpus.cell(meter_cells, digits)
        counts = (free_cell, queue_cell(queued, entry.counted)) if entry.counted else (text(), text())
        cells = [text(entry.name), text(entry.vram), *counts, entry.starts]
        if entry.is_dim:
            for cell in cells:
                cell.stylize("dim")
        rows.append(cells)
    return columns, rows


def _columns(entries: Sequence[_Entry], digits: int, width: int) -> tuple[list[Column], int]:
    """The columns, and the meter's cells. Where the width is short the meter goes, and then the names are cut."""
    is_roomy = width >= _ROOMY
    vram = Column("VRAM", max(len(entry.vram) for entry in entries) + is_roomy, is_right=True)
    queue = Column("Queued", 7, is_right=True) if is_roomy else Column("Queue", 5, is_right=True)
    starts = Column("Starts", 11 if is_roomy else 7)
    left = width - width_of([vram, FreeGpus.column(0, digits), queue, starts]) - 1
    card = Column("Card", max(7, min(max(len(entry.name) for entry in entries), left)))
    cells = min(left - card.width - 1, _LONGEST_METER if is_roomy else 2 * _SHORTEST_METER)
    cells = cells if cells >= _SHORTEST_METER else 0
    columns = [card, vram, FreeGpus.column(cells, digits), queue]
    return [*columns, starts._replace(width=max(starts.width, width - width_of(columns) - 1))], cells


class FreeGpus(NamedTuple):
    free: int | None  # None where Slurm does not tell
    total: int
    out: int

    @classmethod
    def of(cls, rows: Sequence[GpuRow]) -> "FreeGpus":
        free, total = total_of([row.free for row in rows]), sum(row.kind.total for row in rows)
        return cls(free, total, sum(row.out for row in rows))

    @staticmethod
    def column(cells: int, digits: int) -> Column:
        over_meter = ("Used" if cells < 6 else "In use").ljust(cells + 1) if cells else ""
        return Column(over_meter + "Free".rjust(digits), len(over_meter) + digits)

    def cell(self, cells: int, digits: int) -> Text:
        """A meter of those in service, dashes for the others, and the count."""
        count, in_service = (str(self).rjust(digits), "green" if self.free else "dim"), self.total - self.out
        if not cells:
            return text(count)
        dashes = min(cells - bool(in_service), round(cells * self.out / self.total)) if self.out else 0
        used = None if self.free is None else max(0, in_service - self.free)
        bar = text(meter(used, in_service, cells - dashes, "dim"), ("-" * dashes, "dim"))
        return text(bar, " ", count)

    def __str__(self) -> str:
        return f"{'?' if self.free is None else self.free}/{self.total}"


def queue_cell(queued: QueuedGpus, rows: Sequence[GpuRow]) -> Text:
    """How many GPUs of these kinds the pending jobs ask for."""
    if not queued:
        return text(("…", "dim"))
    count = total_of([queued.get(row.kind.key) for row in rows])
    return text(("?" if count is None else str(count), "" if count else "dim"))
