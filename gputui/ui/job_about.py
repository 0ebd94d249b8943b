"""What the Jobs tab says of the chosen job: its wait and its fixes, its time and its GPUs, or why it died."""

import time

from rich.text import Text

from gputui.flow.follow import JobView
from gputui.flow.job_fixes import can_be_applied
from gputui.jobs.rows import JobRow
from gputui.model.format import capitalised, span
from gputui.report import summary
from gputui.report.job_rows import (
    ENDS_UNUSED,
    OPEN_IN_EDITOR,
    PASTE_ONCE,
    death_lines,
    detail_of,
    state_of,
    values_in_words,
)
from gputui.syntax import hostlist
from gputui.ui.meter_rows import LABEL, bar_cells, meter_rows, nodes_of_gpus
from gputui.ui.state import JobsState, ScreenState
from gputui.ui.text import ACCENT, TONES, URGENT, action_text, clipped, folded, hanging, meter, text


def nothing_to_show(state: ScreenState) -> Text:
    if state.jobs.rows is None or (state.jobs.chosen_id and not state.jobs.chosen):
        return text(("Slurm did not list your jobs; F5 asks again." if state.jobs.trouble else "Asking Slurm…", "dim"))
    if state.jobs.listed:
        return text("No job matches the filter.")
    return text("You have no jobs. ", action_text("Esc", "goes to New, where you start one.", "back"))


def about_job(state: ScreenState, row: JobRow, width: int, height: int) -> list[Text]:
    """`height` is the rows that show without scrolling."""
    view = state.jobs.view if state.jobs.view and state.jobs.view.job_id == row.id else JobView(row.id)
    rows = hanging("", values_in_words(row), width, ACCENT)[:3] if row.values else []
    if row.phase == "queued":
        can_copy = not (state.jobs.fixes and state.jobs.fixes[0].command)
        return [*rows, *_waiting(row, view, width), *_fixes(state.jobs, width), *_access(row, width, can_copy=can_copy)]
    death = _death(row, width)
    rows += _running(state, row, width, height - len(rows) - len(death)) if row.phase == "running" else []
    rows += death
    if row.phase == "ended":
        rows.append(text((_ending(row), "dim" if row.diagnosis.trouble else "")))
        rows += _concerns(row, width, height - len(rows))
    return rows


def _death(row: JobRow, width: int) -> list[Text]:
    if not row.diagnosis.trouble:
        return []
    headline, *evidence, advice = death_lines(row.diagnosis)
    if row.failed_records and row.phase == "running":
        headline = f"Task {row.failed_records[0].id} died: {row.diagnosis.headline}."
    return [
        *hanging("", headline, width, "bold red" if row.failed else "bold"),
        *(line for words in evidence for line in hanging(("│ ", "red"), words, width)[:3]),
        *hanging("", advice, width),
    ]


def _ending(row: JobRow) -> str:
    job, state = row.focus, capitalised(state_of(row).lower())
    if row.is_array or not job.nodes:
        return f"{state}."
    ran = f" after {span(job.ended - job.started)}" if job.started and job.ended else ""
    return f"{state}{ran} on {hostlist.compress(job.nodes)}."


def _waiting(row: JobRow, view: JobView, width: int) -> list[Text]:
    rows = hanging("", capitalised(detail_of(row)), width, "bold") if row.wait or not view.why_it_waits else []
    if row.wait and row.wait.likely:
        rows += hanging("", capitalised(row.wait.explanation), width, "dim")
    if why := view.why_it_waits:
        rows += hanging("", capitalised(why.detail if row.wait else str(why)), width, TONES[why.outcome])
    return rows


def _fixes(jobs: JobsState, width: int) -> list[Text]:
    """The fix that the keys act on, with its command, and then the one that comes next."""
    if not (fixes := jobs.fixes):
        return []
    fix, rows = fixes[0], hanging(("fix: ", "dim"), summary.of_fix(fixes[0]), width)
    if not fix.command:
        rows.append(text("  ", action_text("l ", ("loads the job, for a new request", "dim"), "load_job")))
    else:
        key, action = ("^F", "fix_job") if can_be_applied(fix) else ("^Y", "copy_job")
        rows.append(text("  ", action_text(key, (fix.command, ACCENT), action)))
    if fixes[1:]:
        others = f" (and {len(fixes) - 2} more)" if fixes[2:] else ""
        next_one = clipped(f"or: {summary.of_fix(fixes[1])}", width - 5 - len(others))
        rows.append(text("  ", action_text("^G", (next_one + others, "dim"), "next_job_fix")))
    return rows


def _running(state: ScreenState, row: JobRow, width: int, height: int) -> list[Text]:
    """Its time, its meters, and what is amiss. What matters less is left out where the rows are few."""
    job, meters = row.focus, state.jobs.meters
    rows = [text((f"{'Time':<{LABEL}}", "dim"), capitalised(detail_of(row)))]
    if row.seconds_left is not None and job.limit_minutes:
        limit, style = job.limit_minutes * 60, "red" if row.seconds_left < 600 else ACCENT
        used = meter(max(0, limit - row.seconds_left), limit, bar_cells(width), style)
        rows = [text((f"{'Time':<{LABEL}}", "dim"), used, " ", detail_of(row))]
    access = _access(row, width)
    if meters:
        spare = height - len(access) - 2 - (max(2, len(row.concerns)) if row.concerns else 0)
        rows += meter_rows(meters, job.cpus, time.time(), width, most_gpus=max(2, spare))
    remarks = _concerns(row, width, height - len(rows) - len(access))
    if meters:
        shared = "Other jobs may share this GPU." if meters.shares_its_card else nodes_of_gpus(meters)
        told = f"Not measured: {meters.trouble}." if meters.trouble else shared
        remarks += [text((line, "dim")) for line in folded(told, width, 2)]
    return [*access, *rows, *remarks] if row.editor else [*rows, *remarks, *access]


def _concerns(row: JobRow, width: int, height: int) -> list[Text]:
    most, rows = max(1, height // max(1, len(row.concerns))), []
    for concern in row.concerns:
        told = f"Task {row.focus.id}: {concern.message}." if row.is_array else f"{capitalised(concern.message)}."
        first, *rest = folded(told, width - 2, most, " … (Enter)")
        rows += [text(("! ", URGENT), first), *(text("  ", line) for line in rest)]
    return rows


def _access(row: JobRow, width: int, *, can_copy: bool = True) -> list[Text]:
    """How to reach the job from the user's own computer."""
    if row.server:
        rows = [text(action_text("^Y", "On your own computer, run:", "copy_job")), text((row.server.tunnel, ACCENT))]
        rows += [text(action_text("u ", "Then open:", "copy_link")), text((row.server.url, ACCENT))]
        return [*rows, *_warning(row.server.warning, width)]
    if not row.editor:
        return []
    rows = [text(PASTE_ONCE, "  ", action_text("^Y", "Copy", "copy_job") if can_copy else "")]
    rows += [text((line, ACCENT)) for line in row.editor.ssh_config.splitlines()]
    rows += [*hanging("", OPEN_IN_EDITOR, width), *hanging("", ENDS_UNUSED, width, "dim")]
    return [*_warning(row.editor.warning, width), *rows]


def _warning(words: str, width: int) -> list[Text]:
    return hanging(("! ", URGENT), words, width, URGENT) if words else []
