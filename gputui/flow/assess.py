"""Assesses a request: gathers what this machine and the site know of it, and repairs a script."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial

from gputui.flow.inputs import Input, login_node_for
from gputui.flow.load import ClusterReading
from gputui.forecast.wait import Wait
from gputui.gpus.kinds import GpuKind
from gputui.host.login_node import LoginNode
from gputui.model.choices import UserChoices
from gputui.model.request import Request
from gputui.model.site_answer import Ask
from gputui.report.assessment import Assessment
from gputui.suggest.gpu_choice import Suits
from gputui.suggest.search import Built
from gputui.suggest.spelling.verdicts import judge_at_site
from gputui.syntax.options import Dialect
from gputui.syntax.resources import parse_resources
from gputui.syntax.script import is_batch_script, with_line_edits
from gputui.syntax.source import RequestSource
from gputui.verdict.result import Verdict

_SHARED_EFFORT = 1.5  # of a forecast, for all the requests together
_MOST_REPAIRS = 200


def assess(
    source: RequestSource, reading: ClusterReading | None, login_node: LoginNode, judged: Verdict | None = None
) -> Assessment:
    """Assesses a request without asking the site. `judged` is its verdict, where that is known already."""
    environment = login_node.environment_for(source)
    if reading is None:
        return Assessment(source, None, environment, _no_waits)
    return Assessment(source, reading.cluster, environment, reading.waits_for, judged)


def _no_waits(verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:
    return [None] * len(verdicts)


def assess_as_written(
    source: RequestSource,
    reading: ClusterReading,
    login_node: LoginNode,
    ask: Ask,
    suits: Suits | None = None,
) -> Assessment:
    """Assesses a request with the answer of the site's submit plugin, if it has one. Only a fix asks the site again."""
    assessment = replace(assess(source, reading, login_node), suits=suits)
    cluster, check, node_files = reading.cluster, reading.site_check, assessment.environment.node_files
    request = node_files.listed
    is_whole = not (source.undecided or source.step_of or node_files.causes)
    if not (check.can_ask(cluster) and is_whole) or parse_resources(request, cluster.config.release).faults:
        return assessment
    from gputui.flow.site_check import spell_for_site
    from gputui.suggest.spelling.changes import AtSite
    from gputui.suggest.spelling.wish import Wish

    verdict = judge_at_site(cluster, request, ask(request))
    wish = Wish(cluster, UserChoices(request, as_written=True), Built(request, verdict))
    spell = partial(spell_for_site, check, ask=ask)
    site = AtSite(cache(partial(spell, wish, as_written=True)), spell, request)
    return replace(assessment, judged=verdict, site=site)


class SharedForecast:
    """One forecast for many requests and their fixes. It is made when the first wait is asked for."""

    def __init__(self, reading: ClusterReading) -> None:
        self._reading = reading
        self._assessments: list[Assessment] = []

    def joined_by(self, assessment: Assessment) -> Assessment:
        """The same assessment, with its waits taken from this forecast."""
        search = "quick" if assessment.fix_search == "full" else assessment.fix_search
        joined = replace(assessment, forecast=self._waits_for, fix_search=search)
        self._assessments.append(joined)
        return joined

    def _waits_for(self, verdicts: Sequence[Verdict], effort: float = 1) -> list[Wait | None]:
        return [self._waits[id(verdict)] for verdict in verdicts]

    @cached_property
    def _waits(self) -> dict[int, Wait | None]:
        verdicts = []
        for assessment in self._assessments:
            with suppress(Exception):  # it comes again when that request is reported, and costs no other its answer
                verdicts.append(assessment.verdict)
                verdicts += [fix.verdict for fix in assessment.quick_fixes]
        return dict(zip(map(id, verdicts), self._reading.waits_for(verdicts, _SHARED_EFFORT)))


def waits_of_kinds(reading: ClusterReading, kinds: Sequence[GpuKind]) -> list[Wait | None]:
    """The wait of the default request for one GPU of each kind."""
    from gputui.suggest.sooner import on_each_card

    return [found.wait for found in on_each_card(reading.cluster, UserChoices(Request({})), kinds, reading.waits_for)]


def why_left_alone(given: Input) -> str | None:
    """Why gputui must not change this file, or None if it may."""
    script = given.read(Dialect()).script
    if script is None or is_batch_script(given.name, script.lines):
        return None
    return f"{given.name} is no batch script, so it stays as it is"


def repaired(given: Input, reading: ClusterReading | None) -> Input:
    """The script with all of its certain repairs. It is read again after each, since two may edit one line."""
    if why_left_alone(given):
        return given
    login_node = login_node_for(reading)
    for _ in range(_MOST_REPAIRS):
        source = given.read_for(reading)
        if source.script is None:
            break
        findings = [finding for finding in assess(source, reading, login_node).findings if finding.repair]
        if not findings:
            break
        # Those of the file's form first, since the others are worded in the lines as they were meant.
        form = [finding for finding in source.script.findings if finding in findings]
        given = given._replace(data=with_line_edits(source.script.raw, (form or findings)[0].repair))
    return given
