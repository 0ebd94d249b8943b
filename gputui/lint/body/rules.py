"""Holds a body against every rule on its commands. Each file of rules lists its own in `RULES`."""

import re
from collections.abc import Iterator

from gputui.lint.body import devices, ending, rendezvous, surroundings, tasks, workers
from gputui.lint.body.job import JobBody
from gputui.lint.shell.mistakes import mistake_finding
from gputui.model.codes import Code
from gputui.model.findings import Finding

_OTHER_SHELL = re.compile(r"#!.*[/ ](z|k|t?c)sh\b")
# One wrong number breaks several of these rules, and the first tells of it best.
_OF_COUNTS = frozenset(
    (Code.STEP_TOO_LARGE, Code.LAUNCHER_TASKS, Code.MORE_WORKERS_THAN_GPUS, Code.LIGHTNING_TASKS, Code.TASKS_SHARE_GPUS)
)
_OF_IDLENESS = frozenset((Code.UNUSED_GPUS, Code.UNUSED_NODES))
_OF_MEETING = frozenset((Code.SAME_RANK, Code.RENDEZVOUS_ADDRESS, Code.UNJOINED_NODES))
# By a finding's code: those that would only follow from it.
_FOLLOW = dict.fromkeys((*_OF_COUNTS, Code.UNJOINED_NODES), _OF_IDLENESS)
_FOLLOW |= dict.fromkeys((Code.CUT_COMMAND, Code.HOST_LIST), _OF_IDLENESS | _OF_MEETING)


def shell_mistakes(body: JobBody) -> Iterator[Finding]:
    if not _OTHER_SHELL.match(body.text):
        yield from map(mistake_finding, body.mistakes)


_RULES = (
    shell_mistakes,
    tasks.step_too_large,  # it explains what the launcher's rules would find
    *workers.RULES,
    *tasks.RULES,
    *rendezvous.RULES,
    *devices.RULES,
    *ending.RULES,
    *surroundings.RULES,
    workers.describe_processes,
)


def body_findings(body: JobBody) -> list[Finding]:
    """The findings that hold whether or not the commands behind the script's own switches run."""
    if body.runs_a_written_script:
        return list(shell_mistakes(body))
    found, rest = list(_findings(body)), body.without_switched()
    if rest is body or not found:
        return found
    confirmed = set(_findings(rest))
    return [finding for finding in found if finding in confirmed]


def _findings(body: JobBody) -> Iterator[Finding]:
    """Runs the rules. A finding is told once for its line, and not at all if an earlier one explains it."""
    told: set[tuple[str, int | None]] = set()
    explained: set[str] = set()
    for rule in _RULES:
        for finding in rule(body):
            topic = "counts" if finding.code in _OF_COUNTS else finding.code
            if (topic, finding.line) not in told and finding.code not in explained:
                told.add((topic, finding.line))
                explained.update(_FOLLOW.get(finding.code, ()))
                yield finding
