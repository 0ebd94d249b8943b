"""A fix where there is one line for it: what it gains comes first, and then what it costs."""

from gputui.model.format import listed
from gputui.suggest.offers import BilledMore, Fix, MovesTo, Tradeoff


def gain_first(fix: Fix) -> str:
    return f"{fix.prospect!s}: {in_brief(fix)}" if fix.prospect else in_brief(fix)


def in_brief(fix: Fix) -> str:
    """What a fix changes for the user; only where that is nothing, its options."""
    return "; ".join(map(_shortened, fix.tradeoffs)) or str(fix.change)


def _shortened(tradeoff: Tradeoff) -> str:
    match tradeoff:
        case BilledMore(times):
            return f"billed {round(times, 1):g}x"
        case MovesTo(kinds, less_than_gb=None):
            return listed((kind.label for kind in kinds), "or", 3)
    return str(tradeoff)
