"""Opens a request, from the command line, a paste or the last visit, and saves one for later."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Literal, NamedTuple

from gputui.flow.build import choices_from
from gputui.flow.inputs import Input, line_input
from gputui.flow.kept import kept_notice
from gputui.flow.load import ClusterReading, load
from gputui.host import presets
from gputui.lint.site_rules import broken_amounts, broken_options
from gputui.model import format
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.suggest.partitions import usable_kinds
from gputui.syntax.source import read_line
from gputui.ui.form.draft import FRESH, Draft
from gputui.verdict.layout import layout_of


class Notice(NamedTuple):
    """A remark above the keys. It stands until the next edit."""

    text: str = ""
    urgent: bool = False
    warns_of: Literal["quitting", "replacing a preset"] | None = None  # while it stands, the same key goes ahead


class Opening(NamedTuple):
    """A request to show, and what to say as it appears."""

    draft: Draft
    notice: Notice = Notice()


Opener = Callable[[ClusterReading], Opening]


class FailingRequestError(InputError):
    """The request can never start, or has an error."""


def opening_on(draft: Draft, remark: str = "", *, is_first: bool = False) -> Opening:
    """Opens a draft with this remark, or else the site's. An opened script's faults and any warning come first."""
    findings = draft.build.findings() if draft.opened else ()
    told = {cause.code for cause in draft.build.verdict.causes}  # the verdict has these
    if faults := [finding for finding in findings if finding.severity != "advice" and finding.code not in told]:
        first, others = faults[0], f" F1 lists all {len(faults)}." if len(faults) > 1 else ""
        return Opening(draft, Notice(f"Line {first.line or 1}: {format.ended(str(first.message))}{others}", True))
    if warning := wrap_warning(draft):
        return Opening(draft, Notice(f"{warning} {remark}".strip(), True))
    if is_first and (reminder := kept_notice(draft.reading)):
        return Opening(draft, Notice(reminder, True))
    site = draft.reading.cluster.site
    return Opening(draft, Notice(remark or f"{site.notice} {site.link}".strip()))


def on_command_line(
    reading: ClusterReading, read_choices: Callable[[ClusterReading], tuple[UserChoices, Input | None]], preset: str
) -> Opening:
    """Opens the request that gputui was started with, and saves it if a `preset` is named."""
    is_unsure = reading.cluster.missing or not reading.is_fresh  # a limit that is still loading may rule it out
    if preset and reading.origin.is_live and is_unsure:
        reading = load(reading.origin)
    draft = Draft.of(reading, *read_choices(reading))
    if preset:
        try:
            save_preset(draft, preset)
        except FailingRequestError as error:
            return Opening(draft, Notice(str(error), urgent=True))
    return opening_on(draft, is_first=True)


def on_last_request(reading: ClusterReading) -> Opening:
    """Opens the last request for this cluster, or a fresh one if that can no longer be used."""
    with contextlib.suppress(InputError):
        choices = replace(presets.load(_last_path(reading)), keep=False) if last_left(reading) else FRESH
        if choices != FRESH and choices.kind in (None, *(kind.key for kind in usable_kinds(reading.cluster))):
            return opening_on(Draft.of(reading, choices), "This is your last request; ^N starts afresh.", is_first=True)
    return opening_on(Draft.of(reading, FRESH), is_first=True)


def on_paste(reading: ClusterReading, text: str) -> Opening:
    """Opens a pasted command, or the #SBATCH lines of a pasted script."""
    header = [line for line in text.splitlines() if line.startswith("#SBATCH")]
    given = line_input(read_line("\n".join(header) or text))
    source = given.read_for(reading, environment=given.data is not None)
    draft = Draft.of(reading, choices_from(source), given if source.script else None)
    if mistakes := [str(finding.message) for finding in source.findings if finding.severity != "advice"]:
        return Opening(draft, Notice(f"Read as meant, but {mistakes[0]}"))
    if warning := wrap_warning(draft):
        return Opening(draft, Notice(warning, urgent=True))
    done = "Opened its #SBATCH lines; `gputui FILE` opens a whole script." if header else "Opened the pasted line."
    return Opening(draft, Notice(done))


def after_refusal(draft: Draft, slurms_words: str, reading: ClusterReading) -> Opening:
    """Opens a request again that Slurm has refused. The refusal counts as the site's answer."""
    draft.build.was_refused(slurms_words, reading)
    return Opening(draft.reloaded(reading), Notice(f"Slurm refused it: {slurms_words}", urgent=True))


def wrap_warning(draft: Draft) -> str:
    """Warns where the script that stands for a --wrap may not do the same, which is in a job of several tasks."""
    if (
        draft.was_wrapped
        and draft.build.choices.script_options
        and layout_of(draft.build.assessment.resources).tasks > 1
    ):
        return "--wrap ran this command once, but a script may start it once for each task. F3 shows the script."
    return ""


def standing_notice(draft: Draft) -> str:
    """What stays in view for as long as it holds: a fault in the site's file, a broken rule, or a failed query."""
    cluster, assessment = draft.reading.cluster, draft.build.assessment
    broken = (
        *draft.build.forbidden,
        *broken_options(cluster.site, draft.build.request, assessment.resources),
        *broken_amounts(cluster, assessment.resources, assessment.verdict),
    )
    messages = [*(finding.message for finding in broken), *(problem.message for problem in cluster.problems)]
    return next(chain(draft.reading.site_problems, map(str, messages)), "")


def replaces_preset(draft: Draft, name: str) -> bool:
    """Whether saving would lose another request. One that cannot be read is kept anyway."""
    try:
        return not draft.build.assessment.fails and presets.load_preset(name) != _as_preset(draft)
    except InputError:
        return False


def save_preset(draft: Draft, name: str) -> None:
    """Saves the request under a name, unless it fails: it must not replace one that can run."""
    path = presets.preset_path(name)
    if draft.build.assessment.fails:
        raise FailingRequestError(f"The preset {name} was not saved, because this request fails. F1 tells why.")
    presets.save(path, _as_preset(draft))


def _as_preset(draft: Draft) -> UserChoices:
    return replace(draft.choices, as_written=False)


def remember(draft: Draft) -> None:
    """Saves the request for the next start. A home that is full or read-only must not get in the way."""
    if not draft.opened:
        with contextlib.suppress(InputError):
            presets.save(_last_path(draft.reading), draft.choices)
            presets.load(_last_path(draft.reading))  # checks it now, so that the next start need not


def last_left(reading: ClusterReading) -> float | None:
    """When the screen was last closed on this cluster."""
    try:
        return os.path.getmtime(_last_path(reading))
    except OSError:
        return None


def _last_path(reading: ClusterReading) -> str:
    return presets.last_path(reading.cluster.config.name + ("" if reading.origin.is_live else "-offline"))
