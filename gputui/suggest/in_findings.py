"""Adds to a finding the fix that mends it."""

from collections.abc import Callable, Sequence

from gputui.lint.causes import finding_of
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.suggest.fixes import Fix
from gputui.syntax.arguments import Setting
from gputui.syntax.script import respelt
from gputui.syntax.source import Source
from gputui.verdict.result import Verdict

_SPELLING = (Code.UNKNOWN_GPU, Code.UNKNOWN_FEATURE, Code.UNKNOWN_PARTITION)


def with_fixes(
    source: Source, verdict: Verdict, found: Sequence[Finding], fixes: Callable[[], Sequence[Fix]]
) -> tuple[Finding, ...]:
    """Tells each finding that keeps the request from ever starting what to write instead."""
    hopeless = {finding_of(cause) for cause in verdict.causes if cause.outcome == "never"}
    return tuple(
        _with_fix(source, verdict, finding, fixes())
        if hopeless and finding._replace(line=None) in hopeless
        else finding
        for finding in found
    )


def _with_fix(source: Source, verdict: Verdict, finding: Finding, fixes: Sequence[Fix]) -> Finding:
    """It names the value that the first fix gives to an option at fault, and what must change with it."""
    request, script = source.request, source.script
    changes = next((fix.request.changes_from(request) for fix in fixes if fix.request is not request), {})
    name = next((name for name in finding.options if name in changes), None)
    if name is None:
        return finding
    value, old = changes[name] or "", request.get(name) or ""
    # What another fault is likeliest to be blamed on is told with that fault.
    at_fault = {other for cause in verdict.causes for other in cause.options if other not in finding.options}
    at_fault |= {other for cause in verdict.causes for other in cause.options[:1] if other != name}
    used = tuple((other, new) for other, new in changes.items() if new and other not in at_fault)
    dropped = tuple(other for other, new in changes.items() if new is None and other not in at_fault)
    change = Said("change-options", used=used, dropped=dropped, notes=())
    finding = finding._replace(message=Said("use-this-value", fault=finding.message, change=change))
    setting = next((setting for setting in reversed(source.settings) if setting.name == name), None)
    if finding.code in _SPELLING and value.lower() == old.lower() and script and setting and setting.line:
        return finding._replace(repair=respelt(script.lines, Setting(name, value, setting.words)))
    return finding
