"""A spelling as the user meets it: what was changed and why, and fixes that the site takes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import listed
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Changes, Suits, gpus_of
from gputui.suggest.loss import as_run
from gputui.suggest.offers import Fix, change_in_words, fix_to, options_dropped, options_set, other_amount
from gputui.suggest.search import Built
from gputui.suggest.spelling.parts import NAMED, size_of
from gputui.suggest.spelling.wish import Spell, Spelling, Trial, Wish
from gputui.syntax.resources import parse_resources
from gputui.verdict.result import Verdict

_NEARLY_ALL = 0.95


class AtSite(NamedTuple):
    """What an assessment may ask of a site with a submit plugin."""

    own_spelling: Callable[[], Spelling]  # of the request
    spell: Spell  # a fix
    given: Request  # the user's own options


def spelling_findings(wish: Wish, taken: Request, overruled: frozenset[str], why: str) -> Iterator[Finding]:
    """Tells how the request was written for the site, and which of the user's options had to yield."""
    if changes := taken.changes_from(wish.request):
        yield Finding(Code.RESPELT, _respelt(changes, why))
    if names := tuple(sorted(overruled)):
        lost = listed(options_set({name: wish.choices.request.options[name]}) for name in names)
        yield Finding(Code.OVERRULED, f"the site does not take it with your {lost}", options=names)


def _respelt(changes: Changes, why: str) -> str:
    used, dropped = options_set(changes), listed(options_dropped(changes), "or")
    how = " and ".join(filter(None, (used and f"with {used}", dropped and f"without {dropped}")))
    reason = f'as it says "{why}"' if why else "as it refuses the usual form, or gives that a worse job"
    return f"written for this site {how}, {reason}"


def spelling_as_fix(cluster: Cluster, request: Request, spelling: Spelling) -> list[Fix]:
    """The spelling that the site takes, as the fix for a request that it refuses."""
    best = spelling.best
    if not best.worth or best.request.options == request.options:
        return []
    return [fix_to(request, best.request, best.verdict, list(_other_amounts(cluster, request, best.verdict)))]


def _other_amounts(cluster: Cluster, request: Request, verdict: Verdict) -> Iterator[str]:
    """Where the site's job has less than the request asks for, or more GPUs."""
    asked, totals = parse_resources(request, cluster.config.release), verdict.totals
    size, nodes = size_of(asked), totals.get("node", 1)
    for resource, had in (("cpu", size.cpus * nodes), ("mem", size.memory * nodes)):
        if 0 < totals.get(resource, 0) < _NEARLY_ALL * had:
            yield other_amount(resource, totals[resource], had)
    if verdict.minutes < asked.minutes:
        yield other_amount("time", verdict.minutes, asked.minutes)
    if totals.get("gres/gpu", 0) > gpus_of(asked) > 0:
        yield other_amount("gres/gpu", totals["gres/gpu"], gpus_of(asked))


def taken_by_site(
    cluster: Cluster, request: Request, verdict: Verdict, fixes: Sequence[Fix], site: AtSite | None, suits: Suits | None
) -> list[Fix]:
    """Writes each fix as the site takes it, or drops it. The fixes were made for the job as the site runs it."""
    found: list[Fix] = []
    for fix in fixes:
        changes = fix.request.changes_from(as_run(request, verdict))
        choices = UserChoices((site.given if site else request).edited(dict.fromkeys(changes)), as_written=True)
        built = Built(request.edited(changes), fix.verdict)
        wish = Wish(cluster, choices, built, serves=suits, partition=fix.verdict.partition)
        best = site.spell(wish).best if site else Trial(wish.plain, wish.verdict)
        is_taken = best.worth > 0 if best.verdict.answer else _is_likely_taken(changes, verdict, site)
        is_new = best.request.options not in (request.options, *(other.request.options for other in found))
        if is_taken and is_new and _keeps_its_promise(fix, best.verdict, verdict):
            change = fix.change if fix.choices else change_in_words(best.request.changes_from(request), fix.tradeoffs)
            found.append(fix._replace(request=best.request, verdict=best.verdict, change=change))
    return found


def _is_likely_taken(changes: Changes, original: Verdict, site: AtSite | None) -> bool:
    """Guesses the answer to a fix. A site that chooses the place itself is unlikely to take our choice."""
    chooses = original.rewritten or (site and site.own_spelling().why)
    return not (chooses and changes.keys() & NAMED) and not original.is_refused_by_site


def _keeps_its_promise(fix: Fix, at_site: Verdict, original: Verdict) -> bool:
    """Whether a fix does as well at the site. One that was to shorten a wait must not wait somewhere else."""
    waits_elsewhere = at_site.partition != fix.verdict.partition and at_site.outcome != "starts"
    return at_site.outcome_rank <= fix.verdict.outcome_rank and not (waits_elsewhere and original.outcome == "waits")
