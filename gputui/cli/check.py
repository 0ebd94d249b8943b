"""gputui check: the verdict, findings and fixes for requests exactly as written."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import unified_diff
from functools import cache

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.dispatch import failure_of
from gputui.cli.verdicts import show_assessment
from gputui.flow.assess import SharedForecast, assess, assess_as_written, repaired, why_left_alone
from gputui.flow.inputs import Input, inputs_of, login_node_for
from gputui.flow.load import ClusterReading, load
from gputui.host import files
from gputui.host.site_file import load_site
from gputui.lint.site_rules import pointer_to_port
from gputui.model.codes import Code
from gputui.model.errors import InputError, NoSlurmError
from gputui.model.site_answer import MOST_QUESTIONS
from gputui.report import as_json
from gputui.report.assessment import Assessment
from gputui.syntax.source import RequestSource
from gputui.syntax.text import decode

_MOST_FORECAST_ALONE = 5  # more share one forecast
_MOST_WITH_ALL_FIXES = 100  # among more, another cluster's scripts only point to port
_MOST_QUESTIONS_FOR_SEVERAL = 8


class _OnCluster:
    """What the inputs that are meant for one cluster share. Without Slurm there is no reading."""

    def __init__(self, reading: ClusterReading | None, inputs: int) -> None:
        self.reading, self._inputs = reading, inputs
        self._login_node = login_node_for(reading)
        if reading:
            self._ask = reading.site_check.asker(MOST_QUESTIONS if inputs == 1 else _MOST_QUESTIONS_FOR_SEVERAL)
            self._forecast = SharedForecast(reading)

    def assess(self, source: RequestSource) -> Assessment:
        if not self.reading:
            return assess(source, None, self._login_node)
        assessment = assess_as_written(source, self.reading, self._login_node, self._ask)
        if self._inputs > _MOST_WITH_ALL_FIXES and any(pointer_to_port(self.reading.cluster, source)):
            assessment = replace(assessment, fix_search="none")
        return self._forecast.joined_by(assessment) if self._inputs > _MOST_FORECAST_ALONE else assessment


def run(args: CliArgs) -> int:
    inputs = [(name, cache(open_input)) for name, open_input in inputs_of(args.words)]  # stdin can be read only once
    if (reading := _load(args, args.origin.cluster)) is None:
        for problem in load_site()[1]:
            output.tell(f"gputui: {problem}")
    results = _assess_all(args, inputs, reading)
    if reading and not reading.is_fresh and any(map(_fails, results)) and (fresh := reading.afresh()) is not reading:
        results = _assess_all(args, inputs, fresh)
    return max(_answer(args, name, result, alone=len(inputs) == 1) for (name, _), result in zip(inputs, results))


def _assess_all(
    args: CliArgs, inputs: Sequence[tuple[str, Callable[[], Input]]], reading: ClusterReading | None
) -> list[Assessment | Exception]:
    """Assesses all before any is told: a shared forecast needs each, and the site is asked for verdicts first."""

    @cache
    def cluster_named(name: str | None) -> _OnCluster:
        return _OnCluster(reading if name == args.origin.cluster else _load(args, name), len(inputs))

    return [_assess(args, open_input, cluster_named) for _, open_input in inputs]


def _fails(result: Assessment | Exception) -> bool:
    with suppress(Exception):  # it comes again when the input is reported
        return isinstance(result, Assessment) and result.fails
    return False


def _load(args: CliArgs, cluster: str | None) -> ClusterReading | None:
    try:
        return load(args.origin._replace(cluster=cluster), args.batch if cluster == args.origin.cluster else None)
    except NoSlurmError:
        return None


def _assess(
    args: CliArgs, open_input: Callable[[], Input], cluster_named: Callable[[str | None], _OnCluster]
) -> Assessment | Exception:
    """Assesses one input on the cluster that it names. A failure is returned, to be told in its turn."""
    try:
        given, cluster = open_input(), cluster_named(args.origin.cluster)
        source = given.read_for(cluster.reading)
        if (named := source.request.get("clusters")) and not source.undecided and args.origin.is_live:
            cluster = cluster_named(named)
            source = given.read_for(cluster.reading)
        if "--diff" in args.flags or "--fix" in args.flags:
            source = _repair(args, given, cluster.reading).read_for(cluster.reading)
        return cluster.assess(source)
    except Exception as error:
        return error


def _answer(args: CliArgs, name: str, result: Assessment | Exception, alone: bool) -> int:
    """Prints one input's result or its failure, and gives its exit status."""
    try:
        if isinstance(result, Exception):
            raise result
        fails = result.fails
        _report(args, result, alone)
        return int(fails)
    except BrokenPipeError:
        raise
    except Exception as error:  # whatever it is, the other inputs get their results
        failure = failure_of(error)
        output.tell(f"gputui: {failure}" if alone or isinstance(error, InputError) else f"gputui: {name}: {failure}")
        if "--json" in args.flags:
            output.show_json(as_json.unanswered(name, str(failure)))
        return failure.status


def _repair(args: CliArgs, given: Input, reading: ClusterReading | None) -> Input:
    """Shows the certain repairs for --diff, and makes them for --fix. Returns the input as it stands afterwards."""
    if reason := why_left_alone(given):
        output.tell(f"gputui: {reason}")
        return given
    mended = repaired(given, reading)
    if given.data is None or mended.data is None or mended.data == given.data:
        return given
    if "--diff" in args.flags:
        before, after = (
            [f"{line}\n" for line in decode(data, given.name).removesuffix("\n").split("\n")]
            for data in (given.data, mended.data)
        )
        diff = "".join(unified_diff(before, after, given.name, given.name))
        (output.tell if "--json" in args.flags else output.show_exact)(diff)
    if "--fix" not in args.flags:
        return given
    if given.name == "-":
        raise InputError("--fix cannot write to standard input; use --diff, or name the file")
    files.write_in_place(given.name, mended.data)
    output.tell(f"gputui: repaired {given.name}")
    return mended


def _report(args: CliArgs, assessment: Assessment, alone: bool) -> None:
    if "--json" in args.flags:
        output.show_json(as_json.of_assessment(assessment))
        return
    stream = sys.stderr if "--diff" in args.flags else sys.stdout  # so that the diff can be piped to patch
    script = assessment.source.script
    name = assessment.source.name if script or not alone else ""
    told = {cause.message for cause in assessment.verdict.causes if cause.outcome != "never"}
    shown = [
        finding
        for finding in assessment.findings
        if finding.severity != "advice" or (alone and finding.code != Code.VRAM and finding.message not in told)
    ]
    lines: Sequence[str] = ()
    if script:
        lines = script.raw if len(script.raw) == len(script.lines) else script.lines
    output.findings(shown, stream, name, lines)
    show_assessment(assessment, stream, name)
