"""The table of cards: how much VRAM each has, how many are free, and when this request would start there."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip

from gputui.gpus.kinds import GpuKind
from gputui.gpus.need import CardNeed
from gputui.model.choices import GpuKindKey
from gputui.report import model_need
from gputui.report.inventory import CardList, GpuRow, card_list, card_names, starts_in, total_of, vram_of
from gputui.ui.controls import Column, Table, entitle, width_of
from gputui.ui.form.draft import NARROWING_OPTIONS, Draft
from gputui.ui.form.estimates import QueuedGpus, StartOnCard
from gputui.ui.new_tab.run_panels import RunStepped
from gputui.ui.state import ScreenState
from gputui.ui.text import TONES, action_text, clipped, meter, text
from gputui.verdict.result import Verdict

_SHORTEST_METER, _LONGEST_METER = 4, 12
_ROOMY = 60  # columns
_TYPING_SECONDS = 1.5  # between two letters of one name
_COMMAND_KEYS = "q?/[]"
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

    class CardChosen(Message):
        def __init__(self, kind: GpuKind | None) -> None:
            super().__init__()
            self.kind = kind

    class ArgumentBegun(Message):
        """The user typed what starts no card's name, and so is adding to the program."""

        def __init__(self, character: str) -> None:
            super().__init__()
            self.character = character

    class Unfolded(Message):
        pass

    def __init__(self) -> None:
        super().__init__("cards")
        self._kinds: list[GpuKind | None] = []  # of the rows, but for the fold
        self._fold = ""  # the words of the last row, while cards are folded into it
        self._names: list[tuple[str, GpuKind | None]] = []  # by which typing finds each card, the folded ones too
        self._typed, self._typed_at = "", 0.0

    def show_state(self, state: ScreenState, width: int, room: int) -> None:
        draft = state.draft
        cards, chosen = card_list(draft.reading.cluster, draft.build.need), [kind.key for kind in draft.chosen_cards]
        unsuitable = [*cards.ruled_out, *cards.closed]
        unfolded = unsuitable if state.is_unfolded or any(row.kind.key in chosen for row in unsuitable) else []
        self._kinds = [None, *(row.kind for row in (*cards.suitable, *unfolded))]
        self._fold = "" if unfolded else _fold_words(cards, draft.build.need)
        self._names = _findable_names(draft, [*cards.suitable, *unsuitable])

        entries = _entries(draft, _starts_on_cards(state, chosen), cards.suitable, unfolded, width >= _ROOMY)
        columns, rows = _drawn(entries, state.estimates.queued, width)
        if self._fold:
            rows.append([text() for _ in columns])
        marked = [at for at, kind in enumerate(self._kinds) if kind and kind.key in chosen]
        self.show(columns, rows, min(marked, default=0), marked)
        count = f"{len(cards.suitable) + len(unsuitable)} kinds ↑↓" if len(rows) > room else ""
        entitle(
            self,
            _title(draft, width),
            text(action_text("F9", "Model…", "model"), (f"  {count}" if count else "", "dim")),
        )

    def render_line(self, y: int) -> Strip:
        """Draws the fold's words across the columns."""
        if y and self._fold and y - 1 + self.scroll_offset.y == len(self._kinds):
            style = self.rich_style + Style(dim=True, meta={"row": len(self._kinds), "column": 0})
            return Strip([Segment(self._fold, style)]).crop_extend(0, self.size.width, self.rich_style)
        return super().render_line(y)

    def on_table_moved(self, message: Table.Moved) -> None:
        message.stop()
        is_a_card = message.at < len(self._kinds)
        self.post_message(self.CardChosen(self._kinds[message.at]) if is_a_card else self.Unfolded())

    def action_cursor_up(self) -> None:
        if self.cursor_row:
            super().action_cursor_up()
        else:
            self.screen.focus_previous()

    def action_cursor_left(self) -> None:
        self.post_message(RunStepped(-1))

    def action_cursor_right(self) -> None:
        self.post_message(RunStepped(1))

    def start_finding(self) -> None:
        """Takes the letters of the next few seconds as a card's name, even q."""
        self._typed, self._typed_at = "", time.monotonic() + 5
        self.focus()

    def on_key(self, event: events.Key) -> None:
        """Chooses the card whose name is being typed."""
        is_typing = time.monotonic() - self._typed_at < _TYPING_SECONDS
        letter = (event.character or "").lower() if event.is_printable else ""
        if letter in (" ", "-") and not is_typing:
            event.stop()
            self.post_message(self.ArgumentBegun(letter))
            return
        # After a card's name, q quits. In the middle of other typing it must not.
        is_a_letter = letter == "q" and is_typing and not self._named(self._typed)
        if not letter or (letter in _COMMAND_KEYS and not is_a_letter):
            self._typed_at = 0
            return
        event.stop()
        self._typed, self._typed_at = (self._typed if is_typing else "") + letter, time.monotonic()
        if found := self._named(self._typed):
            self.post_message(self.CardChosen(found[0]))

    def _named(self, typed: str) -> list[GpuKind | None]:
        """The cards with a word that starts so, or else those that have these letters anywhere."""
        letters = typed.replace(" ", "")
        starting = [kind for name, kind in self._names if f" {typed}" in f" {name}"]
        holding = [kind for name, kind in self._names if letters in name.replace(" ", "")]
        return (starting or holding) if letters else []


def _findable_names(draft: Draft, rows: Sequence[GpuRow]) -> list[tuple[str, GpuKind | None]]:
    names = card_names(draft.reading.cluster)
    kinds = (row.kind for row in rows)
    return [("soonest any", None), *((f"{names[k.key]} {k.type or ''} {vram_of(k)}".lower(), k) for k in kinds)]


def _fold_words(cards: CardList, need: CardNeed) -> str:
    reasons = [
        *sorted({_why_not(row, need) for row in cards.ruled_out}, reverse=True)[:2],
        *["no access"] * bool(cards.closed),
    ]
    words = ", or ".join(reasons) if len(reasons) < 3 else ", ".join(reasons)
    return f"  {len(cards.ruled_out) + len(cards.closed)} more: {words}" if reasons else ""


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
    draft: Draft, starts: _Starts, suitable: Sequence[GpuRow], unsuitable: Sequence[GpuRow], is_roomy: bool
) -> list[_Entry]:
    names = card_names(draft.reading.cluster)
    entries = [_any_card(draft, starts, suitable, is_roomy)]
    for row in suitable:
        when = _when(starts.get(row.kind.key), is_roomy)
        entries.append(_Entry(names[row.kind.key], vram_of(row.kind), [row], when))
    for row in unsuitable:
        why_not = text((_why_not(row, draft.build.need).removeprefix("too ") if row.usable else "closed", "dim"))
        entries.append(_Entry(names[row.kind.key], vram_of(row.kind), [row], why_not, is_dim=True))
    return entries


def _any_card(draft: Draft, starts: _Starts, suitable: Sequence[GpuRow], is_roomy: bool) -> _Entry:
    """The first row. It is called Soonest only if no card is clearly sooner.

    One can be, since this row keeps the request's partition, features and nodes, which a chosen card puts aside.
    """
    name, start = "Soonest", starts.get(None)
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
    digits = max(len(str(gpus)) for gpus in free)
    columns = _columns(entries, digits, width)
    rows = []
    for entry, gpus in zip(entries, free):
        bar = meter(gpus.free, gpus.total, columns[2].width - digits - 1)
        free_cell = text(bar, " ", (str(gpus).rjust(digits), "" if gpus.free else "dim"))
        cells = [text(entry.name), text(entry.vram), free_cell, queue_cell(queued, entry.counted), entry.starts]
        if entry.is_dim:
            for cell in cells:
                cell.stylize("dim")
        rows.append(cells)
    return columns, rows


def _columns(entries: Sequence[_Entry], digits: int, width: int) -> list[Column]:
    """Shares out the width. The names give way where it is short; what is left goes to the meter, then to the wait."""
    is_roomy = width >= _ROOMY
    vram = Column("VRAM", max(len(entry.vram) for entry in entries) + is_roomy, is_right=True)
    free = Column("Free", _SHORTEST_METER + 1 + digits)
    queue = Column("Queued", 7, is_right=True) if is_roomy else Column("Queue", 5, is_right=True)
    starts = Column("Starts", 11 if is_roomy else 7)
    left = width - width_of([vram, free, queue, starts]) - 1
    card = Column("Card", max(7, min(max(len(entry.name) for entry in entries), left)))
    spare = max(0, left - card.width)
    for_meter = min(spare, _LONGEST_METER - _SHORTEST_METER if is_roomy else 4)
    free, starts = free._replace(width=free.width + for_meter), starts._replace(width=starts.width + spare - for_meter)
    return [card, vram, free, queue, starts]


class FreeGpus(NamedTuple):
    free: int | None  # None where Slurm does not tell
    total: int

    @classmethod
    def of(cls, rows: Sequence[GpuRow]) -> "FreeGpus":
        return cls(total_of([row.free for row in rows]), sum(row.kind.total for row in rows))

    def __str__(self) -> str:
        return f"{'?' if self.free is None else self.free}/{self.total}"


def queue_cell(queued: QueuedGpus, rows: Sequence[GpuRow]) -> Text:
    """How many GPUs of these kinds the pending jobs ask for."""
    if not queued:
        return text(("…", "dim"))
    count = total_of([queued.get(row.kind.key) for row in rows])
    return text(("?" if count is None else str(count), "" if count else "dim"))
