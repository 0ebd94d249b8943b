"""What the screen opens on, and what it says then."""

import contextlib
import os
from dataclasses import replace
from itertools import chain
from typing import Literal, NamedTuple

from gputui.flow.build import choices_from
from gputui.flow.inputs import line_input
from gputui.flow.kept import kept_notice
from gputui.flow.load import ClusterReading
from gputui.host import presets
from gputui.lint.site_rules import broken_amounts, broken_options
from gputui.model import format
from gputui.model.errors import InputError
from gputui.suggest.partitions import usable_kinds
from gputui.syntax.source import read_line
from gputui.ui.form.draft import FRESH, Draft


class Notice(NamedTuple):
    text: str = ""
    urgent: bool = False
    warns_of: Literal["quitting", "replacing a preset"] | None = None  # while it stands, the same key goes ahead


class Opening(NamedTuple):
    draft: Draft
    notice: Notice = Notice()


def opening_on(draft: Draft, remark: str = "") -> Opening:
    findings = draft.findings() if draft.opened else ()
    told = {cause.code for cause in draft.build.verdict.causes}  # the verdict has these
    if faults := [finding for finding in findings if finding.severity != "advice" and finding.code not in told]:
        first, others = faults[0], f" F1 lists all {len(faults)}." if len(faults) > 1 else ""
        return Opening(draft, Notice(f"Line {first.line or 1}: {format.ended(str(first.message))}{others}", True))
    if kept := kept_notice(draft.reading):
        return Opening(draft, Notice(f"{kept} {remark}".strip(), True))
    site = draft.reading.cluster.site
    return Opening(draft, Notice(remark or f"{site.notice} {site.link}".strip()))


def resumed(reading: ClusterReading) -> Opening:
    """On the last request for this cluster, if there is one that can still be used."""
    with contextlib.suppress(InputError):
        choices = replace(presets.load(_last_path(reading)), keep=False) if last_left(reading) else FRESH
        if choices != FRESH and choices.kind in (None, *(kind.key for kind in usable_kinds(reading.cluster))):
            return opening_on(Draft.of(reading, choices), "This is your last request; ^N starts afresh.")
    return opening_on(Draft.of(reading, FRESH))


def pasted(reading: ClusterReading, text: str) -> Opening:
    header = [line for line in text.splitlines() if line.startswith("#SBATCH")]
    given = line_input(read_line("\n".join(header) or text))
    source = given.read_for(reading, environment=given.data is not None)
    draft = Draft.of(reading, choices_from(source), given if source.script else None)
    if mistakes := [str(finding.message) for finding in source.findings if finding.severity != "advice"]:
        return Opening(draft, Notice(f"Read as meant, but {mistakes[0]}"))
    done = "Opened its #SBATCH lines; `gputui FILE` opens a whole script." if header else "Opened the pasted line."
    return Opening(draft, Notice(done))


def standing_notice(draft: Draft) -> str:
    """What stays in view for as long as it holds."""
    cluster, assessment = draft.reading.cluster, draft.build.assessment
    broken = (
        *broken_options(cluster.site, draft.build.request, assessment.resources),
        *broken_amounts(cluster, assessment.resources, assessment.verdict),
    )
    facts = [*(finding.message for finding in broken), *(problem.message for problem in cluster.problems)]
    return next(chain(draft.reading.site_problems, map(str, facts)), "")


def remember(draft: Draft) -> None:
    """For the next start. A home that is full or read-only must not get in the way."""
    if not draft.opened:
        with contextlib.suppress(InputError):
            presets.save(_last_path(draft.reading), draft.choices)


def last_left(reading: ClusterReading) -> float | None:
    """When the screen was last closed on this cluster."""
    try:
        return os.path.getmtime(_last_path(reading))
    except OSError:
        return None


def _last_path(reading: ClusterReading) -> str:
    return presets.last_path(reading.cluster.config.name + ("" if reading.origin.is_live else "-offline"))
