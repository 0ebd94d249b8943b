"""A request's verdict as --json prints it. The reference promises these keys: add to them, and change none."""

import shlex
from collections.abc import Iterable, Sequence

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Wait
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.request import Request
from gputui.report import summary
from gputui.report.assessment import Assessment
from gputui.suggest.offers import Fix
from gputui.syntax.arguments import option_words
from gputui.verdict.result import Fit, Verdict

Json = dict[str, object]


def options(request: Request) -> list[str]:
    return option_words(request.edited({"wrap": None}))


def of_wait(wait: Wait | None) -> Json | None:
    return wait.as_json() if wait else None


def of_assessment(found: Assessment, findings: Sequence[Finding] | None = None) -> Json:
    """`findings` stand for the assessment's own."""
    told = summary.of_request(found.cluster, found.verdict, found.wait)
    return {
        **head(found.source.name, told, found.source.request, found.argv),
        **details(found.cluster, found.verdict, found.findings if findings is None else findings, found.fixes),
        "wait": of_wait(found.wait),
        "site": _site(found.verdict),
    }


def unanswered(name: str, message: str) -> Json:
    """The answer for an input that cannot be read, so that every input gets its line of JSON."""
    return {
        **head(name, summary.Summary("unknown", "Unknown", f"{message}."), Request({}), ()),
        **details(None, Verdict("unknown"), [Finding(Code.UNREADABLE, message)], ()),
        "wait": None,
        "site": None,
    }


def _site(verdict: Verdict) -> Json | None:
    return {"accepts": verdict.answer.accepts, "words": verdict.answer.words} if verdict.answer else None


def head(name: str, told: summary.Summary, request: Request, argv: Sequence[str]) -> Json:
    """The keys that every answer begins with."""
    verdict = {"source": name, "verdict": told.outcome, "summary": str(told)}
    return {**verdict, "options": options(request), "command": shlex.join(argv)}


def details(cluster: Cluster | None, verdict: Verdict, findings: Iterable[Finding], fixes: Iterable[Fix]) -> Json:
    fits = _fits(cluster, verdict) if cluster else []
    return {"fits": fits, "findings": of_findings(findings), "fixes": [_fix(fix) for fix in fixes]}


def _fits(cluster: Cluster, verdict: Verdict) -> list[Json]:
    """One entry for each partition and size of allocation."""
    alike: dict[tuple[str, int, int, int], list[Fit]] = {}
    for fit in verdict.fits:
        given = fit.allocation
        alike.setdefault((fit.partition, given.gpus, given.cpus, given.memory), []).append(fit)
    return [
        {
            "partition": partition,
            "nodes": cluster.topology.names(union(fit.nodes for fit in fits)),
            "free_now": cluster.topology.names(union(fit.free_now for fit in fits)),
            "gpus": gpus,
            "cpus": cpus,
            "memory_mib": memory,
        }
        for (partition, gpus, cpus, memory), fits in alike.items()
    ]


def of_findings(findings: Iterable[Finding]) -> list[Json]:
    return [finding.as_json() for finding in findings]


def _fix(fix: Fix) -> Json:
    told: Json = {
        "summary": summary.of_fix(fix),
        "verdict": fix.verdict.outcome,
        "options": options(fix.request),
        "wait": of_wait(fix.wait),
    }
    if fix.program_needs:
        told |= {"flags": list(fix.flags), "program_needs": "\n".join(fix.program_needs)}
    return told | {"command": fix.command} if fix.command else told
