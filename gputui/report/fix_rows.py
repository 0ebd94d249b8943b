"""A fix where there is one line for it: what it gains comes first, and then what it costs."""

from typing import cast

from gputui.gpus.kinds import GpuKind
from gputui.model import format
from gputui.model.findings import Message, old
from gputui.report.card_rows import card_name
from gputui.suggest.fixes import Fix


def gain_first(fix: Fix) -> str:
    return f"{fix.prospect!s}: {in_brief(fix)}" if fix.prospect else in_brief(fix)


def in_brief(fix: Fix) -> str:
    """What it changes for the user; only where that is nothing, its options."""
    notes = cast(tuple[Message, ...], old(fix.change).values.get("notes", ()))
    return "; ".join(map(_note, notes)) or str(fix.change)


def _note(note: Message) -> str:
    if old(note).kind == "is-billed-more":
        return f"billed {round(cast(float, old(note).values['times']), 1):g}x"
    if old(note).kind == "moves-to-other-gpus" and not old(note).values["less_than_gb"]:
        kinds = cast(tuple[GpuKind, ...], old(note).values["kinds"])
        return format.listed((f"{card_name(kind)} {kind.identity.vram}" for kind in kinds), "or", 3)
    return str(note)
