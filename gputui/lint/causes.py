"""A verdict's cause as a finding."""

from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.verdict.result import Cause


def finding_of(cause: Cause) -> Finding:
    """Only what keeps a job from ever starting counts as a fault."""
    finding = Finding(cause.code, cause.message, options=cause.options)
    return finding if cause.outcome == "never" or finding.severity == "advice" else finding._replace(code=Code.HIDDEN)
