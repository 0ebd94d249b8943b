"""How far back the list of jobs looks, as the user types it and as it is told."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from gputui.model.base import UNLIMITED
from gputui.model.errors import InputError
from gputui.syntax.quantities import read_moment, typed_time

DAY = 86400
_EARLIEST = 2 * DAY  # in epoch seconds; no zone puts it before 1970


def read_since(text: str, now: datetime) -> float:
    """Reads a length of time, such as `3d`, or a moment that has passed, such as `09:00`. Gives epoch seconds."""
    words, latest = text.strip(), now.timestamp()
    if not re.fullmatch(r"[0-9]{1,2}:[0-9]{2}", words):  # nobody means minutes and seconds by that
        with suppress(InputError):
            if (minutes := typed_time(words.removesuffix("ago"))) < UNLIMITED:
                return max(_EARLIEST, now.timestamp() - 60 * minutes)
    today = f"{now:%F}"
    if "yesterday" in words.lower():
        words, now = re.sub("(?i)yesterday", "today", words), now - timedelta(days=1)
    # Slurm's moments lie ahead where the day or the year is left out, so read them from as long before.
    days_back = (0,) if re.search("(?i)now|today|tomorrow", words) else (0, 1, 366)
    try:
        moments = [read_moment(words, now - timedelta(days=days)).timestamp() for days in days_back]
    except InputError:
        raise InputError(f"{text[:80]!r} is not a time such as 12h, 3d or 2w, nor a date such as {today}") from None
    if past := [moment for moment in moments if moment <= latest]:
        return max(_EARLIEST, *past)
    raise InputError(f"{text[:80]!r} lies in the future")


def since_in_words(since: float | None, now: float) -> str:
    """Such as "since Jan 2 09:00". None is the last day."""
    if since is None:
        return "in the last day"
    then = datetime.fromtimestamp(since)
    return f"since {then:%b} {then.day} {then:%H:%M}" if now - since < 300 * DAY else f"since {then:%F}"
