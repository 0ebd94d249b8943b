"""A request, a cluster and an environment → the verdict, the fixes and the findings. Nothing else is read."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from gputui.cluster.state import Cluster
from gputui.flow.environment import Environment
from gputui.flow.findings import RequestFindings
from gputui.flow.load import ClusterReading
from gputui.flow.together import SharedRuns
from gputui.forecast.wait import Wait, wait_for
from gputui.gpus.kinds import GpuKind
from gputui.lint import inside_job
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.model.request import Request
from gputui.report.assessment import Assessment
from gputui.suggest.defaults import Built
from gputui.suggest.fixes import Fix, fixes_for
from gputui.suggest.spelling.changes import AtSite, spelling_as_fix, taken_by_site
from gputui.suggest.spelling.trials import Ask
from gputui.suggest.spelling.verdicts import as_run, judge_at_site
from gputui.suggest.spelling.wish import Wish
from gputui.syntax.arguments import spell
from gputui.syntax.command import argv_of
from gputui.syntax.keywords import left_to_the_site
from gputui.syntax.resources import parse_resources
from gputui.syntax.source import Source
from gputui.verdict.judge import judge
from gputui.verdict.result import Cause, Verdict, concluded


def assess(
    source: Source,
    cluster: Cluster | None,
    environment: Environment,
    *,
    judged: Verdict | None = None,
    argv: Sequence[str] = (),
    suits: Callable[[GpuKind], bool] | None = None,
    seeks_fixes: bool = True,
    shared: SharedRuns | None = None,
    site: AtSite | None = None,
    of_the_build: Sequence[Finding] = (),
) -> Assessment:
    """`judged` spares judging the request again; `suits` tells which GPUs a fix may move to.

    With `shared` runs, a request that waits gets only the fixes that start it now.
    """
    request, node_files = source.request, environment.node_files
    resources = parse_resources(node_files.listed, cluster.config.version if cluster else None)
    after_repairs = _verdict_after_repairs(source, cluster, environment, judged)
    found = RequestFindings(source, cluster, environment, resources, after_repairs, of_the_build)
    verdict = _as_written(found) if cluster else after_repairs

    is_a_new_job = not source.step_of and not node_files.causes
    can_be_fixed = seeks_fixes and is_a_new_job and verdict.outcome in ("never", "waits")

    @cache
    def mends() -> list[Fix]:
        """With no forecast, so that the findings need none."""
        if not cluster or not can_be_fixed:
            return []
        respelt = (
            spelling_as_fix(cluster, node_files.listed, site.own_spelling())
            if site and verdict.outcome == "never"
            else []
        )
        if respelt or all(cause.code == Code.SITE_REFUSES for cause in after_repairs.causes):
            return respelt
        return as_taken(fixes_for(cluster, as_run(node_files.listed, after_repairs), after_repairs, suits))

    def as_taken(edits: list[Fix]) -> list[Fix]:
        if not cluster or not (site or after_repairs.rewritten):
            return edits
        return taken_by_site(cluster, node_files.listed, after_repairs, edits, site, suits)

    def as_offered(edits: list[Fix]) -> tuple[Fix, ...]:
        edits = [fix._replace(request=node_files.with_paths(fix.request)) for fix in edits]
        if not can_be_fixed or verdict is after_repairs or after_repairs.outcome not in ("starts", "waits"):
            return tuple(edits)
        prospect = Said("once-mended", starts=after_repairs.outcome == "starts")
        return (Fix(request, after_repairs, Said("mend-refusals", tool=request.tool), prospect), *edits)

    @cache
    def fixes() -> tuple[Fix, ...]:
        if not cluster or not can_be_fixed:
            return ()
        from gputui.suggest.sooner_fixes import sooner_fixes, with_wait, with_waits

        if shared:
            return as_offered([with_wait(fix, shared.wait_for(fix.verdict)) for fix in mends()])
        if after_repairs.outcome == "waits":
            sooner = sooner_fixes(cluster, as_run(node_files.listed, after_repairs), after_repairs, suits)
            return as_offered(as_taken(sooner))
        return as_offered(with_waits(cluster, mends()))

    def wait() -> Wait | None:
        if shared:
            return shared.wait_for(verdict)
        return wait_for(cluster, verdict) if cluster else None

    if shared:
        shared.add(verdict, mends)
    with_fixes = partial(found.with_fixes, fixes=lambda: as_offered(mends()))
    command = tuple(argv or argv_of(request))
    return Assessment(source, cluster, resources, verdict, command, wait, fixes, cache(found.in_order), with_fixes)


def assess_as_written(
    source: Source, reading: ClusterReading, environment: Environment, ask: Ask, **how: Any
) -> Assessment:
    """With the site's own answer, where it has a submit plugin. Only if a fix is wanted is it asked for more."""
    cluster, check, request = reading.cluster, reading.site_check, environment.node_files.listed
    is_whole = not (source.undecided or source.step_of or environment.node_files.causes)
    if not (check.can_ask(cluster) and is_whole) or parse_resources(request, cluster.config.release).faults:
        return assess(source, cluster, environment, **how)
    verdict = judge_at_site(cluster, request, ask(request))
    wish = Wish(cluster, UserChoices(request, as_written=True), Built(request, verdict))
    site = AtSite(cache(partial(check.spelling, wish, ask, as_written=True)), partial(check.spelling, ask=ask), request)
    return assess(source, cluster, environment, judged=verdict, site=site, **how)


def waits_of_kinds(cluster: Cluster, kinds: Sequence[GpuKind]) -> list[Wait | None]:
    """For the default request of one such GPU."""
    from gputui.suggest.sooner import on_each_card

    return [found.wait for found in on_each_card(cluster, UserChoices(Request({})), kinds)]


def _verdict_after_repairs(
    source: Source, cluster: Cluster | None, environment: Environment, judged: Verdict | None
) -> Verdict:
    """As if what sbatch refuses in the way that it is written were mended."""
    if cluster is None:
        return Verdict("unknown", (Cause("unknown", Code.HIDDEN, Said("no-slurm-here")),))
    node_files, request = environment.node_files, environment.node_files.listed
    if source.step_of:
        verdict = inside_job.judge_step(cluster, request, source.step_of, environment.variables, environment.is_live)
    elif node_files.causes:
        verdict = concluded([*node_files.causes, *judge(cluster, request).causes])
    else:
        is_judged = judged and (judged.answer or judged.rewritten or request is node_files.written)
        verdict = judged if judged and is_judged else judge_at_site(cluster, request, None)
    if verdict.outcome in ("starts", "waits") and not verdict.answer and (names := left_to_the_site(request.options)):
        doubt = Said("site-may-refuse", options=tuple(spell(name, request.options[name]) for name in names))
        return verdict._replace(doubts=(*verdict.doubts, doubt))
    return verdict


def _as_written(found: RequestFindings) -> Verdict:
    source, verdict = found.source, found.verdict
    if refusals := [finding for finding in source.findings if finding.refused]:
        causes = [Cause("never", refusal.code, refusal.message, refusal.options, refused=True) for refusal in refusals]
        if verdict.outcome == "never":
            causes += verdict.causes
        return verdict._replace(outcome="never", causes=tuple(causes))
    if source.undecided or any(finding.code == Code.FOREIGN_DIRECTIVE for finding in found.of_the_script):
        cause = Cause("unknown", Code.HIDDEN, source.undecided or Said("has-foreign-directives"))
        return verdict._replace(outcome="unknown", causes=(cause,))
    return verdict
