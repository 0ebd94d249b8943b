"""gputui check: the verdict, findings and fixes for requests exactly as written."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from gputui.cli import output
from gputui.cli.args import CliArgs
from gputui.cli.running import failure_of
from gputui.cli.verdicts import show_assessment
from gputui.flow.assess import SharedForecast, assess, assess_as_written, repaired, why_left_alone
from gputui.flow.inputs import Input, inputs_of, login_node_for
from gputui.flow.load import ClusterReading, load
from gputui.host import files
from gputui.host.site_file import load_site
from gputui.model.codes import Code
from gputui.model.errors import InputError, NoSlurmError
from gputui.report import as_json
from gputui.report.assessment import Assessment
from gputui.suggest.porting.signs import pointer_to_port
from gputui.suggest.spelling.trials import MOST_QUESTIONS
from gputui.syntax.options import Dialect

_MOST_FORECAST_ALONE = 5  # more share one forecast
_MOST_WITH_ALL_FIXES = 100  # among more, another cluster's scripts only point to port
_MOST_QUESTIONS_FOR_SEVERAL = 8


class _Checker:
    """It reads each cluster once, however many scripts name it."""

    def __init__(self, args: CliArgs, inputs: int) -> None:
        self._args, self._seeks_all_fixes = args, inputs <= _MOST_WITH_ALL_FIXES
        self.shares_runs = inputs > _MOST_FORECAST_ALONE
        self._cluster, self._machine_for, self._runs_for = (
            cache(self._load),
            cache(login_node_for),
            cache(self._shared_runs),
        )
        most = MOST_QUESTIONS if inputs == 1 else _MOST_QUESTIONS_FOR_SEVERAL
        self._asker_for = cache(lambda reading: reading.site_check.asker(most))
        self.reading = self._cluster(args.origin.cluster)

    def _load(self, name: str | None) -> ClusterReading | None:
        origin = self._args.origin
        try:
            return load(origin._replace(cluster=name), self._args.batch if name == origin.cluster else None)
        except NoSlurmError:
            return None

    def _shared_runs(self, reading: ClusterReading | None) -> SharedForecast | None:
        return SharedForecast(reading) if reading and self.shares_runs else None

    def assessed(self, open_input: Callable[[], Input]) -> Assessment | Exception:
        try:
            return self._assess(open_input())
        except Exception as error:  # it is told in its turn
            return error

    def _assess(self, given: Input) -> Assessment:
        args, reading = self._args, self.reading
        source = given.read_for(reading) if reading else given.read(Dialect())
        if (named := source.request.get("clusters")) and not source.undecided and args.origin.is_live:
            source = given.read_for(reading := self._cluster(named))
        if "--diff" in args.flags or "--fix" in args.flags:
            source = _repair(args, given, reading).read_for(reading)
        login_node = self._machine_for(reading)
        if not reading:
            return assess(source, None, login_node)
        assessment = assess_as_written(source, reading, login_node, self._asker_for(reading))
        if not self._seeks_all_fixes and any(pointer_to_port(reading.cluster, source)):
            assessment = replace(assessment, fix_search="none")
        shared = self._runs_for(reading)
        return shared.joined_by(assessment) if shared else assessment


def run(args: CliArgs) -> int:
    inputs = inputs_of(args.words)
    checker = _Checker(args, len(inputs))
    if checker.reading is None:
        _, site_problems = load_site()
        for problem in site_problems:
            output.tell(f"gputui: {problem}")
    status = 0
    results: Iterable[Assessment | Exception] = (checker.assessed(open_input) for _, open_input in inputs)
    if len(inputs) > 1:  # a shared forecast needs every request first, and verdicts are asked for before fixes
        results = list(results)
    for (name, _), assessment in zip(inputs, results):
        try:
            if isinstance(assessment, Exception):
                raise assessment
            status = max(status, int(assessment.fails))
            _report(args, assessment, alone=len(inputs) == 1)
        except BrokenPipeError:
            raise
        except Exception as error:  # whatever it is, the other inputs get their results
            failure = failure_of(error)
            status = max(status, failure.status)
            names_itself = isinstance(error, InputError) or len(inputs) == 1
            output.tell(f"gputui: {failure}" if names_itself else f"gputui: {name}: {failure}")
            if "--json" in args.flags:
                output.show_json(as_json.unanswered(name, str(failure)))
    return status


def _repair(args: CliArgs, given: Input, reading: ClusterReading | None) -> Input:
    """The input as it stands afterwards."""
    from difflib import unified_diff

    from gputui.syntax.text import decode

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
