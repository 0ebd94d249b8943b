"""Prints a verdict, with its wait and its fixes."""

from collections.abc import Iterable
from typing import TextIO

from gputui.cli import output
from gputui.report import summary
from gputui.report.assessment import Assessment
from gputui.report.summary import Summary
from gputui.suggest.offers import Fix


def show_verdict(told: Summary, fixes: Iterable[Fix], stream: TextIO, name: str = "") -> None:
    output.marked_line(stream, name, told.heading, told.outcome, told.detail)
    _show_wait(told, stream)
    _show_fixes(fixes, stream)


def show_assessment(assessment: Assessment, stream: TextIO, name: str = "") -> None:
    """Prints each line as soon as it is known: the verdict, the wait, and then the fixes."""
    may_rest_on_others = summary.untold_nodes(assessment.verdict)  # then the sentence depends on the forecast
    told = summary.of_request(assessment.cluster, assessment.verdict, assessment.wait if may_rest_on_others else None)
    output.marked_line(stream, name, told.heading, told.outcome, told.detail)
    stream.flush()
    _show_wait(summary.of_request(assessment.cluster, assessment.verdict, assessment.wait), stream)
    _show_fixes(assessment.fixes, stream)


def _show_wait(told: Summary, stream: TextIO) -> None:
    if told.forecast:
        output.show(f"  wait: {told.forecast}", stream)
        stream.flush()


def _show_fixes(fixes: Iterable[Fix], stream: TextIO) -> None:
    for fix in fixes:
        below = filter(None, (fix.command, *fix.program_needs))
        output.show("\n       ".join((f"  fix: {summary.of_fix(fix)}", *below)), stream)
