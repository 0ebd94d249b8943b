"""A spelling as the user meets it: what was changed and why, and fixes that the site takes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding, Message, Said, old
from gputui.model.request import Request
from gputui.suggest.defaults import Built
from gputui.suggest.fixes import Fix
from gputui.suggest.gpu_choice import Suits
from gputui.suggest.needs import gpus_of
from gputui.suggest.original import change_between, used_and_dropped
from gputui.suggest.spelling.parts import NAMED, size_of
from gputui.suggest.spelling.trials import Spelling, Trial
from gputui.suggest.spelling.verdicts import as_run
from gputui.suggest.spelling.wish import Wish
from gputui.syntax.resources import parse_resources
from gputui.verdict.result import Verdict

_NEARLY_ALL = 0.95


class AtSite(NamedTuple):
    """What an assessment may ask of a site with a submit plugin."""

    own_spelling: Callable[[], Spelling]  # of the request
    spell: Callable[[Wish], Spelling]  # a fix
    given: Request  # the user's own options


def spelling_findings(wish: Wish, taken: Request, overruled: frozenset[str], why: str) -> Iterator[Finding]:
    used, dropped = used_and_dropped(wish.request, taken)
    if used or dropped:
        yield Finding(Code.RESPELT, Said("respelt", used=used, dropped=dropped, why=why))
    if lost := tuple((name, wish.choices.request.options[name]) for name in sorted(overruled)):
        yield Finding(Code.OVERRULED, Said("overruled", options=lost), options=tuple(name for name, _ in lost))


def site_findings(verdict: Verdict) -> Iterator[Finding]:
    if not verdict.answer or not verdict.answer.accepts:
        return
    if verdict.answer.said:
        yield Finding(Code.SITE_NOTICE, Said("site-says", words=verdict.answer.said))
    rewritten = dict(verdict.rewritten)
    partition, cpus = (
        rewritten.get("partition"),
        verdict.answer.cpus if rewritten.keys() & {"cpus-per-task", "exclusive"} else 0,
    )
    if partition or cpus:
        yield Finding(Code.ALLOCATION_DIFFERS, Said("site-rewrites", partition=partition, cpus=cpus))


def spelling_as_fix(cluster: Cluster, request: Request, spelling: Spelling) -> list[Fix]:
    best = spelling.best
    if not best.worth or best.request.options == request.options:
        return []
    prospect = Said("outcome-of-fix", outcome=best.verdict.outcome)
    change = change_between(request, best.request, tuple(_given_up(cluster, request, best.verdict)))
    return [Fix(best.request, best.verdict, change, prospect)]


def _given_up(cluster: Cluster, request: Request, verdict: Verdict) -> Iterator[Message]:
    asked, totals = parse_resources(request, cluster.config.release), verdict.totals
    size, nodes = size_of(asked), totals.get("node", 1)
    for resource, had in (("cpu", size.cpus * nodes), ("mem", size.memory * nodes)):
        if 0 < totals.get(resource, 0) < _NEARLY_ALL * had:
            yield Said("gives-up-amount", resource=resource, left=totals[resource], had=had)
    if verdict.minutes < asked.minutes:
        yield Said("gives-up-time", left=verdict.minutes, had=asked.minutes)
    if totals.get("gres/gpu", 0) > gpus_of(asked) > 0:
        yield Said("gives-up-amount", resource="gres/gpu", left=totals["gres/gpu"], had=gpus_of(asked))


def taken_by_site(
    cluster: Cluster, request: Request, verdict: Verdict, fixes: Sequence[Fix], site: AtSite | None, suits: Suits | None
) -> list[Fix]:
    """The fixes were made for the job as the site runs it. Each is written as the site takes it, or goes."""
    found: list[Fix] = []
    for fix in fixes:
        changes = fix.request.changes_from(as_run(request, verdict))
        written = request.edited(changes)
        choices = UserChoices((site.given if site else request).edited(dict.fromkeys(changes)), as_written=True)
        wish = Wish(cluster, choices, Built(written, fix.verdict), serves=suits, partition=fix.verdict.partition)
        best = site.spell(wish).best if site else Trial(wish.plain, wish.verdict)
        if best.verdict.answer is None:  # a site that chooses the place itself is unlikely to take our choice
            chooses = verdict.rewritten or (site and site.own_spelling().why)
            is_taken = not (chooses and changes.keys() & NAMED) and not verdict.is_refused_by_site
        else:
            is_taken = best.worth > 0
        is_as_good = best.verdict.prospect <= fix.verdict.prospect
        is_elsewhere = best.verdict.partition != fix.verdict.partition and best.verdict.outcome != "starts"
        is_new = best.request.options not in (request.options, *(other.request.options for other in found))
        if is_taken and is_as_good and is_new and not (is_elsewhere and verdict.outcome == "waits"):
            notes = old(fix.change).values["notes"]
            assert isinstance(notes, tuple)
            change = change_between(request, best.request, notes)
            found.append(fix._replace(request=best.request, verdict=best.verdict, change=change))
    return found
