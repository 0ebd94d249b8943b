from collections.abc import Callable, Sequence

from gputui.lint.linter import Linter
from gputui.model.findings import Finding
from gputui.suggest.fixes import Fix
from gputui.suggest.in_findings import with_fixes


class RequestFindings(Linter):  # INTERIM: use lint.linter.Linter and suggest.in_findings.with_fixes
    def with_fixes(self, found: Sequence[Finding], fixes: Callable[[], Sequence[Fix]]) -> tuple[Finding, ...]:
        return with_fixes(self.source, self.verdict, found, fixes)
