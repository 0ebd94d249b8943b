"""Sizes (MiB), times (minutes), moments and counts: as Slurm takes them, as people type them, and as we write them."""

import math
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gputui.model.base import UNLIMITED
from gputui.model.errors import InputError
from gputui.syntax.grammar import DIGITS, matched, number, parse

if TYPE_CHECKING:
    from pyparsing import ParserElement

_MIB_IN = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2, "p": 1024**3}
_MINUTES_IN = {"w": 10080, "d": 1440, "h": 60, "m": 1, "s": 1 / 60}
# "1,5" is a decimal comma; "1,500" could be either, so it is refused.
_DECIMAL = r"[0-9]{1,12}(?:\.[0-9]{0,9}|,[0-9]{1,2}(?![0-9]))?|\.[0-9]{1,9}"
_SIZE_UNIT = r"(?i:gigs?|(?:kilo|mega|giga|tera)bytes?|[kmgtp]i?[bo]?)"

_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_DAYS_AHEAD = {"today": 0, "tomorrow": 1}
_SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_MONTH, _DAY = r"(?P<month>1[0-2]|0[1-9]|[1-9](?![0-9]))", r"(?P<day>3[01]|[12][0-9]|0[1-9]|[1-9](?![0-9]))"
_A_MOMENT = "a moment such as 16:00, tomorrow, now+1hour or 2030-01-20T12:34"


class ArrayExtent(NamedTuple):
    tasks: int = 1
    highest_index: int = 0


class NodeRange(NamedTuple):
    least: int = 0
    most: int = 0


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


@cache
def _time_grammar() -> "ParserElement":
    import pyparsing as pp

    decimal = pp.Regex(_DECIMAL).set_parse_action(lambda found: _decimal(found[0]))
    unit = pp.Regex(r"(?i)(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)(?![a-z])")
    return pp.OneOrMore(pp.Group(decimal + unit) + pp.Opt(",").suppress()) + pp.Opt(number())


@lru_cache(4096)
def slurm_size(text: str) -> int:
    """Reads a size as Slurm does, into MiB."""
    what = "a size that Slurm takes: a whole number with K, M, G or T"
    value, unit = matched(rf"\+?({DIGITS})(?:([KMGTkmgt])[Bb]?)?\s*", text, what).groups("m")
    return math.ceil(int(value) * _MIB_IN[unit.lower()])


@lru_cache(4096)
def typed_size(text: str, bare_unit: str = "m") -> int:
    """Reads a size as people type it, such as `1.5 GB`, into MiB."""
    what = "a size such as 20G, 1.5G or 500M"
    value, unit = matched(rf"\s*({_DECIMAL})\s*(?:({_SIZE_UNIT})\s*)?", text, what).groups(bare_unit)
    return math.ceil(_decimal(value) * _MIB_IN[unit[0].lower()])


def write_size(mib: int) -> str:
    if not mib:
        return "0"
    return f"{mib}M" if mib % 1024 else f"{mib // 1024}G"


@lru_cache(4096)
def slurm_time(text: str) -> int:
    """Reads a time as Slurm does, into minutes. Seconds round up, and 0 means no limit."""
    if text.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return UNLIMITED
    what = "a time that Slurm takes: minutes, H:M:S or D-H:M:S"
    days, written = matched(rf"(?=[0-9])(?:({DIGITS})-)?({DIGITS}(?::{DIGITS}){{0,2}})?\s*", text, what).groups("")
    clock = [int(part) for part in written.split(":") if part]
    if not days and len(clock) < 3:
        clock = [0, *clock]
    hours, minutes, seconds = [*clock, 0, 0, 0][:3]
    total = int(days or 0) * 1440 + hours * 60 + minutes + (seconds + 59) // 60
    return min(total, UNLIMITED) or UNLIMITED


def typed_time(text: str) -> int:
    """Reads a time as Slurm or people write it, such as `1h30`, into minutes."""
    try:
        return slurm_time(text.strip())
    except InputError:
        parts = parse(_time_grammar(), text, "a time such as 90m, 2h or 1-12:00:00")
    if isinstance(parts[-1], int):  # as in 1h30
        _, last_unit = parts[-2]
        parts[-1] = [parts[-1], {"d": "h", "h": "m", "m": "s"}.get(last_unit[0].lower(), "d")]
    total: float = sum(value * _MINUTES_IN[unit[0].lower()] for value, unit in parts)
    if not total:
        raise InputError(f"{text!r} is no time at all")
    return min(math.ceil(round(total, 6)), UNLIMITED)


def write_time(minutes: int) -> str:
    if minutes >= UNLIMITED:
        return "UNLIMITED"
    days, rest = divmod(minutes, 1440)
    return (f"{days}-" if days else "") + f"{rest // 60:02}:{rest % 60:02}:00"


def short_time(minutes: int) -> str:
    """Writes a time as a person would type it, such as `1d12h`."""
    if minutes >= UNLIMITED:
        return "unlimited"
    days, rest = divmod(minutes, 1440)
    return "".join(f"{value}{unit}" for value, unit in zip((days, *divmod(rest, 60)), "dhm") if value)


def whole_number(text: str, least: int = 1) -> int:
    digits = text.strip().removeprefix("+")
    if digits.isascii() and digits.isdigit() and len(digits) >= 10:
        raise InputError(f"{text[:80]!r} is too large")
    if not (digits.isascii() and digits.isdigit() and int(digits) >= least):
        raise InputError(f"{text[:80]!r} is not a whole number of {least} or more")
    return int(digits)


def _node_count(text: str) -> int:
    if text[-1:] in ("k", "K"):
        return 1024 * whole_number(text[:-1])
    return whole_number(text)


def node_range(text: str) -> NodeRange:
    """Reads --nodes: `2`, `2-4`, or from 23.02 a list of counts such as `2,4-8:2`."""
    parts = [part.partition(":")[0].removeprefix("0-") for part in text.split(",")]
    spans = [[_node_count(end) for end in part.split("-", 1)] for part in parts]
    if any(span[0] > span[-1] for span in spans):
        raise InputError(f"{text!r} counts downwards")
    least = 1 if text.startswith("0-") else min(span[0] for span in spans)
    return NodeRange(least, max(span[-1] for span in spans))


def array_extent(text: str) -> ArrayExtent:
    """How many tasks `0-9:2,15%4` makes, and its highest index."""
    body = text.partition("%")[0]  # Slurm takes any text for how many run at once
    tasks = highest = 0
    try:
        for part in body.strip("[]").split(","):
            span, stepped, step = part.partition(":")
            ends = [whole_number(end, 0) for end in span.split("-", 1)]
            indices = range(ends[0], ends[-1] + 1, whole_number(step) if stepped else 1)
            tasks, highest = tasks + len(indices), max(highest, indices[-1])
    except (InputError, IndexError):
        raise InputError(f"{text[:80]!r} is not an array such as 0-9, 1,3,5 or 0-99%4") from None
    return ArrayExtent(tasks, highest)


@cache
def _moment_grammar() -> "ParserElement":
    import pyparsing as pp

    patterns = (
        r"uts(?P<epoch>[1-9][0-9]{6,10})",
        rf"(?P<now>now)(\s*(?P<sign>[+-])\s*(?P<count>[0-9]{{1,12}})\s*((?P<unit>{'|'.join(_SECONDS_IN)})s?)?)?",
        rf"(?P<named_day>{'|'.join(_DAYS_AHEAD)})",
        rf"(?P<named_hour>{'|'.join(_HOURS)})",
        r"(?P<hour>2[0-3]|[01]?[0-9]):(?P<minute>[0-5][0-9])(:(?P<second>[0-5][0-9]))?\s*(?P<half>[ap]m)?",
        rf"(?P<year>[0-9]{{4}})-{_MONTH}-{_DAY}",
        rf"{_MONTH}[./]?{_DAY}[./]?(?P<short_year>[0-9]{{2}})?",
    )
    part = pp.MatchFirst(pp.Regex(f"(?i){pattern}") for pattern in patterns)
    part.set_parse_action(lambda found: {name: text.lower() for name, text in found.items() if text})
    return pp.OneOrMore(pp.Regex(r"[-T\s]*").suppress() + part)


def read_moment(text: str, now: datetime) -> datetime:
    """Reads a moment as --begin takes it: `16:00`, `noon`, `12/24`, `2030-01-20T12:34`, `now+1hour`.

    What is left out is filled in so that the moment lies ahead, as Slurm does. A naive `now` is local.
    """
    parts = {name: value for part in parse(_moment_grammar(), text, _A_MOMENT) for name, value in part.items()}
    try:
        return _moment(parts, now).astimezone(now.tzinfo)
    except (OSError, OverflowError, ValueError):
        raise InputError(f"{text[:80]!r} is not {_A_MOMENT}") from None


def _moment(parts: dict[str, str], now: datetime) -> datetime:
    if "epoch" in parts:
        return datetime.fromtimestamp(int(parts["epoch"]), now.tzinfo)
    today, clock = now.replace(hour=0, minute=0, second=0, microsecond=0), _clock(parts)
    if "now" in parts:
        seconds = int(parts.get("sign", "+") + parts.get("count", "0")) * _SECONDS_IN[parts.get("unit", "second")]
        then = datetime.fromtimestamp(now.timestamp() + seconds, now.tzinfo)  # the clocks may change meanwhile
        return then if clock is None else then.replace(hour=0, minute=0, second=0, microsecond=0) + clock
    clock = clock or timedelta()
    if "named_day" in parts:
        return today + timedelta(days=_DAYS_AHEAD[parts["named_day"]]) + clock
    # Slurm compares whole minutes, so a second later in this minute counts as past.
    next_minute = now.replace(second=0, microsecond=0) + timedelta(minutes=1)
    if "month" not in parts:
        return today + clock + timedelta(days=0 if today + clock >= next_minute else 1)

    def in_year(year: int) -> datetime:  # February 31 runs on into March
        return today.replace(year, int(parts["month"]), 1) + timedelta(days=int(parts["day"]) - 1) + clock

    if "year" in parts:
        return in_year(int(parts["year"]))
    if "short_year" in parts:
        return in_year(2000 + int(parts["short_year"]))
    return in_year(now.year if in_year(now.year) >= next_minute else now.year + 1)


def _clock(parts: dict[str, str]) -> timedelta | None:
    if "named_hour" in parts:
        return timedelta(hours=_HOURS[parts["named_hour"]])
    if "hour" not in parts:
        return None
    hour = int(parts["hour"])
    if "half" in parts:
        if hour > 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    return timedelta(hours=hour, minutes=int(parts["minute"]), seconds=int(parts.get("second", 0)))
