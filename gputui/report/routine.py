from collections.abc import Iterable, Iterator

from gputui.model.findings import Finding


def worth_saying(findings: Iterable[Finding]) -> Iterator[Finding]:  # INTERIM: inline it in cli/output.py
    return (
        finding._replace(message=finding.brief or finding.message) for finding in findings if not finding.is_routine
    )
