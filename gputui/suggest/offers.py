"""A fix as the user is offered it: what to type, what that gives up, and what it brings."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gputui.forecast.wait import Wait, rough
from gputui.gpus.kinds import GpuKind
from gputui.gpus.vram import vram_span
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message
from gputui.model.format import amount, duration, ended, listed, size
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Changes, gpus_of
from gputui.suggest.loss import least_vram
from gputui.suggest.original import Original
from gputui.suggest.search import Candidate
from gputui.syntax.arguments import OptionSetting, spell
from gputui.syntax.script import respelt
from gputui.syntax.source import RequestSource
from gputui.verdict.result import Outcome, Verdict

_TRIFLE = 1 - 0.98  # of the CPUs or RAM: to lose this share is not worth telling
_DEARER = 1.25
_MISSPELT = (Code.UNKNOWN_GPU, Code.UNKNOWN_FEATURE, Code.UNKNOWN_PARTITION)
_THEN: dict[Outcome, str] = {"starts": "starts now", "unknown": "then it may start now", "waits": "then it only waits"}


class MovesTo(NamedTuple):
    """A fix puts the job on other cards."""

    kinds: tuple[GpuKind, ...]
    less_than_gb: int | None  # the VRAM that it asked for, if one of them has less

    def __str__(self) -> str:
        span, names = vram_span(self.kinds), listed((kind.name for kind in self.kinds), "or", 3)
        told = f"{names}: {span} of VRAM" if span else f"{names}: VRAM unknown"
        if not self.less_than_gb:
            return told
        return f"{told}, {'maybe ' if len(self.kinds) > 1 else ''}less than {self.less_than_gb} GB"


class BilledMore(NamedTuple):
    """A fix costs this many times as much."""

    times: float

    def __str__(self) -> str:
        return f"billed {round(self.times, 1 if self.times < 3 else 0):g} times as much"


Tradeoff = MovesTo | BilledMore | str


class Fix(NamedTuple):
    """A change that makes a request run, or start sooner."""

    request: Request
    verdict: Verdict
    change: Message  # what to do, with the tradeoffs
    prospect: Message | None = None  # what the change brings
    command: str = ""  # for a queued job
    wait: Wait | None = None  # where it was forecast
    tradeoffs: tuple[Tradeoff, ...] = ()
    only_waits: bool = False  # the prospect says no more than that, so a forecast improves on it
    choices: UserChoices | None = None  # where it changes only those, and the builder fills in the rest
    runs: int = 0  # where it adds --checkpoint, with so many runs
    program_needs: tuple[str, ...] = ()  # lines that say what the user's program must do for it

    @property
    def flags(self) -> tuple[str, ...]:
        """gputui's own flags that go with its options."""
        return ("--checkpoint", "--runs", str(self.runs)) if self.runs else ()


def fix_to(before: Request, after: Request, verdict: Verdict, tradeoffs: Sequence[Tradeoff]) -> Fix:
    change, outcome = change_in_words(after.changes_from(before), tradeoffs), verdict.outcome
    return Fix(after, verdict, change, _THEN[outcome], tradeoffs=tuple(tradeoffs), only_waits=outcome == "waits")


def fix_of(original: Original, candidate: Candidate) -> Fix:
    tradeoffs = [*_other_cards(original, candidate), *_given_up(original, candidate)]
    return fix_to(original.request, candidate.request, candidate.verdict, tradeoffs)


def with_wait(fix: Fix, wait: Wait | None) -> Fix:
    if wait and fix.only_waits:
        prospect = f"{'may start' if wait.is_hard_to_tell else 'starts'} in about {rough(wait.likely)}"
        return fix._replace(wait=wait, prospect=prospect, only_waits=False)
    return fix._replace(wait=wait)


def change_in_words(changes: Changes, tradeoffs: Sequence[Tradeoff] = (), flags: Sequence[str] = ()) -> str:
    """Such as "Use --mem=400G and drop --exclusive (it may be preempted)"."""
    use, drop = " ".join((options_set(changes), *flags)), listed(options_dropped(changes))
    action = f"Use {use}" if use else f"Drop {drop}"
    if use and drop:
        action += f" and drop {drop}"
    return f"{action} ({'; '.join(map(str, tradeoffs))})" if tradeoffs else action


def options_set(changes: Changes) -> str:
    """The options that the changes set, as they are typed into a shell."""
    given = ((name, value) for name, value in changes.items() if value is not None)
    return " ".join(f"--{name}={shlex.quote(value)}" if value else spell(name, value) for name, value in given)


def options_dropped(changes: Changes) -> list[str]:
    return [f"--{name}" for name, value in changes.items() if value is None]


def other_amount(resource: str, left: int, had: int) -> str:
    """Such as "2 GPUs instead of 3"."""
    if resource == "time":
        return f"{duration(left)} instead of {duration(had)}"
    return f"{amount(resource, left)} instead of {size(had) if resource == 'mem' else had}"


def _other_cards(original: Original, fix: Candidate) -> Iterator[Tradeoff]:
    asked, goal, changes = original.resources, original.goal, fix.request.changes_from(original.request)
    names_card = asked.gpu and (asked.gpu.type or asked.constraint or asked.nodelist)
    had_a_card = names_card or original.kinds or goal.vram_gb
    is_respelt = all(_is_only_in_case(value, original.request.get(name)) for name, value in changes.items())
    if is_respelt or not had_a_card or set(fix.kinds) <= set(original.kinds):
        return
    yield MovesTo(tuple(fix.kinds), goal.vram_gb if 0 < least_vram(fix.kinds) < goal.vram_gb else None)
    if foreign := next(filter(goal.is_of_other_maker, fix.kinds), None):
        yield f"the program must be built for {foreign.maker}"


def _is_only_in_case(new: str | None, old: str | None) -> bool:
    return (new or "").lower() == (old or "").lower()


def _given_up(original: Original, fix: Candidate) -> Iterator[Tradeoff]:
    """What a fix gives up besides its card. Of a request that never starts, what its faults name is not told again."""
    before, after, gpus = original.verdict, fix.verdict, original.goal.shape.gpus
    if fix.resources.gpu and fix.loss.gpus:
        yield other_amount(f"gres/{fix.resources.gpu.name}", gpus_of(fix.resources), gpus)
    if before.resources and before.outcome == "waits":
        yield from _given_up_to_start_sooner(original, fix, before.resources.min_minutes)
    elif before.resources and after.minutes < before.resources.minutes and not _is_too_long(before):
        yield other_amount("time", after.minutes, before.resources.minutes)
    if after.preemptable and not before.preemptable:
        yield "it may be preempted"


def _is_too_long(verdict: Verdict) -> bool:
    return any(short.resource == "time" for cause in verdict.causes for short in cause.shortfalls)


def _given_up_to_start_sooner(original: Original, fix: Candidate, old_time_min: int) -> Iterator[Tradeoff]:
    before, after = original.verdict, fix.verdict
    for resource, lost in (("cpu", fix.loss.cpus), ("mem", fix.loss.ram)):
        if lost > _TRIFLE:
            yield other_amount(resource, after.totals[resource], before.totals[resource])
    if after.minutes < before.minutes:
        yield other_amount("time", after.minutes, before.minutes)
    elif 0 < fix.resources.min_minutes != old_time_min:
        yield f"it may be stopped after {duration(fix.resources.min_minutes)}"
    if (times := original.price_ratio(fix)) >= _DEARER:
        yield BilledMore(times)


def with_fixes(
    source: RequestSource, verdict: Verdict, found: Sequence[Finding], fixes: Callable[[], Sequence[Fix]]
) -> tuple[Finding, ...]:
    """Tells each finding that keeps the request from ever starting what to write instead."""
    hopeless = {cause.as_finding() for cause in verdict.causes if cause.outcome == "never"}
    return tuple(
        _with_fix(source, verdict, finding, fixes())
        if hopeless and finding._replace(line=None) in hopeless
        else finding
        for finding in found
    )


def _with_fix(source: RequestSource, verdict: Verdict, finding: Finding, fixes: Sequence[Fix]) -> Finding:
    """Adds the value that the first fix gives to an option at fault, and what must change with it."""
    request, plain = source.request, (fix for fix in fixes if not fix.program_needs)
    changes = next((fix.request.changes_from(request) for fix in plain if fix.request is not request), {})
    name = next((name for name in finding.options if name in changes), None)
    if name is None:
        return finding
    elsewhere = _told_with_other_faults(verdict, finding, name)
    told = {other: value for other, value in changes.items() if value != "" and other not in elsewhere}
    finding = finding._replace(message=f"{ended(str(finding.message))} {change_in_words(told)}")
    if finding.code in _MISSPELT and _is_only_in_case(changes[name], request.get(name)):
        return _with_repair(source, finding, name, changes[name] or "")
    return finding


def _told_with_other_faults(verdict: Verdict, finding: Finding, mended: str) -> set[str]:
    """The options that only another fault is blamed on, or that another is likeliest to be blamed on."""
    blamed = {name for cause in verdict.causes for name in cause.options if name not in finding.options}
    return blamed | {name for cause in verdict.causes for name in cause.options[:1] if name != mended}


def _with_repair(source: RequestSource, finding: Finding, name: str, value: str) -> Finding:
    setting = next((setting for setting in reversed(source.settings) if setting.name == name), None)
    if not (source.script and setting and setting.line):
        return finding
    return finding._replace(repair=respelt(source.script.lines, OptionSetting(name, value, setting.words)))
