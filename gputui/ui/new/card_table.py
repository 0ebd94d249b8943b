"""The cards: how much each has, how many are free, and when this request would start there."""

import time
from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip

from gputui.gpus.kinds import GpuKind
from gputui.report.card_rows import card_list, card_names, starts_in, total_of, vram_of
from gputui.report.inventory import Row
from gputui.ui.form.draft import Draft
from gputui.ui.form.outlook import Queued, Start
from gputui.ui.new.run_panel import RunTurned
from gputui.ui.state import ScreenState
from gputui.ui.text import TONES, meter, text
from gputui.ui.widgets.panel import entitle
from gputui.ui.widgets.table import Column, Table, width_of
from gputui.verdict.result import Verdict

_SHORTEST_METER, _LONGEST_METER = 4, 12
_ROOMY = 60  # columns
_TYPING_SECONDS = 1.5
_COMMAND_KEYS = "q?/[]"


class CardTable(Table):
    class Chosen(Message):
        def __init__(self, kind: GpuKind | None) -> None:
            super().__init__()
            self.kind = kind

    class ArgumentBegun(Message):
        """No card's name starts so: the user is adding to the program."""

        def __init__(self, character: str) -> None:
            super().__init__()
            self.character = character

    class Unfolded(Message):
        pass

    def __init__(self) -> None:
        super().__init__("cards")
        self._kinds: list[GpuKind | None] = []  # of the rows, but for the fold
        self._names: list[tuple[str, GpuKind | None]] = []
        self._typed, self._typed_at = "", 0.0
        self._fold = ""

    def show_state(self, state: ScreenState, width: int, room: int) -> None:
        draft = state.draft
        cluster, chosen = draft.reading.cluster, [kind.key for kind in draft.chosen]
        cards, names = card_list(cluster, draft.choices), card_names(cluster)
        folded = [*cards.too_small, *cards.closed]
        unfolds = state.is_unfolded or any(row.kind.key in chosen for row in folded)
        listed = [*cards.suitable, *folded] if unfolds else cards.suitable
        self._kinds = [None, *(row.kind for row in listed)]
        self._names = [("soonest any", None)]
        self._names += [
            (f"{names[row.kind.key]} {row.kind.type or ''} {vram_of(row.kind)}", row.kind)
            for row in (*cards.suitable, *folded)
        ]

        # The request itself is the best source for its own row.
        starts = dict(state.outlook.on_cards)
        if draft.build.verdict.is_refused_by_site:  # which may be for any card, and it was asked about this one only
            starts = {
                key: start if start.verdict.answer else Start(Verdict("unknown")) for key, start in starts.items()
            }
        if len(chosen) < 2 and not draft.errors:
            own = chosen[0] if chosen else None
            wait = state.outlook.wait or (starts[own].wait if own in starts else None)
            starts[own] = Start(draft.build.verdict, wait)
        is_roomy = width >= _ROOMY
        whole = [row for row in cards.suitable if row.kind.gres == "gpu"]
        least = f"{draft.choices.vram / 1024:.3g}+ GB" if draft.choices.vram else "any"
        name = _name_of_any(draft, starts.get(None), [starts.get(row.kind.key) for row in whole if row.kind.is_whole])
        if name != "Soonest":
            whole = [row for row in whole if row.kind.nodes & starts[None].verdict.capable]
        entries = [(name, least, whole, _starts(starts.get(None), is_roomy))]
        for row in listed:
            when = _starts(starts.get(row.kind.key), is_roomy)
            if row in folded:
                when = text(("small" if row.usable else "closed", "dim"))
            entries.append((names[row.kind.key], vram_of(row.kind), [row], when))

        counts = max(len(_free(rows)) for _, _, rows, _ in entries)
        columns = _columns(
            width, max(len(name) for name, *_ in entries), max(len(vram) for _, vram, *_ in entries), counts
        )
        cells = columns[2].width - counts - 1
        drawn = [
            [text(name), text(vram), _meter(rows, cells, counts), queue_cell(state.outlook.queued, rows), when]
            for name, vram, rows, when in entries
        ]
        for row_cells in drawn[1 + len(cards.suitable) :]:
            for cell in row_cells:
                cell.stylize("dim")
        self._fold = ""
        if folded and not unfolds:
            reasons = ["too small"] if cards.too_small else []
            reasons += ["no access"] if cards.closed else []
            self._fold = f"  {len(folded)} more: {', or '.join(reasons)}"
            drawn.append([text() for _ in columns])
        marked = [at for at, kind in enumerate(self._kinds) if kind and kind.key in chosen]
        self.show(columns, drawn, min(marked, default=0), marked)
        need = f" · {draft.choices.vram / 1024:.3g} GB or more" if draft.choices.vram else ""
        need += " · counts are of nodes" if cluster.topology.has_undeclared_gpus else ""
        more = f"{len(cards.suitable) + len(folded)} kinds ↑↓" if len(drawn) > room else ""
        entitle(self, text("GPU", (need, "not bold")), (more, "dim"))

    def render_line(self, y: int) -> Strip:
        """The fold's words run across the columns."""
        if y and self._fold and y - 1 + self.scroll_offset.y == len(self._kinds):
            style = self.rich_style + Style(dim=True, meta={"row": len(self._kinds), "column": 0})
            return Strip([Segment(self._fold, style)]).crop_extend(0, self.size.width, self.rich_style)
        return super().render_line(y)

    def on_table_moved(self, message: Table.Moved) -> None:
        message.stop()
        self.post_message(self.Chosen(self._kinds[message.at]) if message.at < len(self._kinds) else self.Unfolded())

    def action_cursor_up(self) -> None:
        if self.cursor_row:
            super().action_cursor_up()
        else:
            self.screen.focus_previous()

    def action_cursor_left(self) -> None:
        self.post_message(RunTurned(-1))

    def action_cursor_right(self) -> None:
        self.post_message(RunTurned(1))

    def start_finding(self) -> None:
        """The next letters are a name, even q."""
        self._typed, self._typed_at = "", time.monotonic() + 5
        self.focus()

    def on_key(self, event: events.Key) -> None:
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
            self.post_message(self.Chosen(found[0]))

    def _named(self, typed: str) -> list[GpuKind | None]:
        letters = typed.replace(" ", "")
        starting = [kind for name, kind in self._names if f" {typed}" in f" {name.lower()}"]
        holding = [kind for name, kind in self._names if letters in name.lower().replace(" ", "")]
        return (starting or holding) if letters else []


def _name_of_any(draft: Draft, start: Start | None, on_cards: Sequence[Start | None]) -> str:
    """The first row keeps the request's partition, features and nodes, which a chosen card puts aside."""
    if not start or not any(other and other.is_clearly_before(start) for other in on_cards):
        return "Soonest"
    asked = draft.choices.request
    partition = asked.get("partition") or draft.displaced.get("partition")
    return f"In {partition}" if partition and not asked.first_of("constraint", "nodelist", "exclude") else "As asked"


def _columns(width: int, name: int, vram: int, counts: int) -> list[Column]:
    """The names give way where room is short. What is left goes to the meter, and then to the wait."""
    is_roomy = width >= _ROOMY
    others = [
        Column("VRAM", vram + is_roomy, is_right=True),
        Column("Free", _SHORTEST_METER + 1 + counts),
        Column("Queued" if is_roomy else "Queue", 5 + 2 * is_roomy, is_right=True),
        Column("Starts", 11 if is_roomy else 7),
    ]
    card = Column("Card", max(7, min(name, width - width_of(others) - 1)))
    spare = max(0, width - width_of([card, *others]))
    meter_gains = min(spare, _LONGEST_METER - _SHORTEST_METER) if is_roomy else min(spare, 4)
    others[1] = Column("Free", others[1].width + meter_gains)
    others[3] = Column("Starts", others[3].width + spare - meter_gains)
    return [card, *others]


def _free(rows: Sequence[Row]) -> str:
    free = total_of([row.free for row in rows])
    return f"{'?' if free is None else free}/{sum(row.kind.total for row in rows)}"


def _meter(rows: Sequence[Row], cells: int, counts: int) -> Text:
    free, total = total_of([row.free for row in rows]), sum(row.kind.total for row in rows)
    return text(meter(free, total, cells), " ", (_free(rows).rjust(counts), "" if free else "dim"))


def queue_cell(queued_on: Queued, rows: Sequence[Row]) -> Text:
    if not queued_on:
        return text(("…", "dim"))
    queued = total_of([queued_on.get(row.kind.key) for row in rows])
    return text(("?" if queued is None else str(queued), "" if queued else "dim"))


def _starts(start: Start | None, is_roomy: bool) -> Text:
    if start is None:
        return text(("…", "dim"))
    outcome = start.verdict.outcome
    words = starts_in(start.verdict, start.wait, at_length=is_roomy)
    return text((words, "dim" if outcome == "never" else TONES[outcome]))
