"""Which keys act in the present state, and which of those the footer offers."""

from typing import Literal

from gputui.ui.keys import KEYS, TYPED, Key
from gputui.ui.state import JobsState, ScreenState, job_in_view

Focus = Literal["field", "log", "other"]
_CHANGE_A_JOB = ("enter_job", "retry_job", "cancel_job", "fix_job")


def unavailable(state: ScreenState, focus: Focus = "other") -> set[str]:
    """The actions that do not apply now: all but one of those that share a key, and those that the job rules out."""
    row, is_typing = job_in_view(state), focus == "field"
    jobs = state.jobs
    is_in_the_list = focus == "other" and not jobs.is_enlarged
    is_in_the_log = state.tab == "jobs" and (jobs.is_enlarged or focus == "log" or bool(jobs.search))
    has_matches = bool(jobs.search and jobs.search.words)
    opens = bool(row and row.is_array and not is_typing and not jobs.is_enlarged and not jobs.search)
    is_finding = state.tab == "new" and "new" in state.filters
    is_at_the_top = (state.tab, state.page) == ("new", "form") and not is_finding
    applies = {
        "launch": not state.prints and not is_finding,
        "launch_prints": state.prints and not is_finding,
        "take_card": is_finding,
        "back": not is_at_the_top,
        "leave": is_at_the_top,
        "end_typing": is_typing and state.tab != "new",
        "use_card": not is_typing,
        "show_job": bool(row and not (is_typing or opens or jobs.is_enlarged or has_matches)),
        "open_array": opens,
        "close_array": bool(jobs.array and is_in_the_list),
        "search": bool(row and is_in_the_log),
        "filter": not (row and is_in_the_log),
        "next_match": has_matches,
        "previous_match": has_matches,
        "fix_job": bool(row and jobs.fixes),
        "next_job_fix": bool(row and jobs.fixes),
        "enter_job": bool(row and row.phase == "running"),
        "cancel_job": bool(row and row.phase != "ended"),
        "retry_job": bool(row and (row.phase == "ended" or row.failed)),
        "load_job": bool(row),
    }
    return {action for action, does in applies.items() if not does}


def offered_keys(state: ScreenState, focus: Focus) -> list[Key]:
    if state.stage == "submitting":
        return []
    left_out = unavailable(state, focus) | _only_explained(state)
    here = (key for key in KEYS if key.label and key.tab in (None, state.tab) and key.action not in left_out)
    return [key for key in here if focus != "field" or key.keys.partition(",")[0] not in TYPED]


def _can_apply_fix(jobs: JobsState) -> bool:
    from gputui.flow.job_fixes import can_be_applied  # the start does not wait for it

    return can_be_applied(jobs.fixes[0])


def _only_explained(state: ScreenState) -> set[str]:
    """The actions whose keys stay bound, but as things stand would only say why they cannot act."""
    draft, jobs = state.draft, state.jobs
    found = set(() if draft.reading.origin.is_live else _CHANGE_A_JOB)
    if draft.errors or draft.build.forbidden:
        found |= {"launch", "launch_prints", "copy", "print"}
    if draft.errors or not (state.estimates.fixes or state.estimates.needs_porting):
        found.add("fix")
    if not (jobs.fixes and _can_apply_fix(jobs)):
        found.add("fix_job")
    if jobs.chosen and not jobs.chosen.focus.is_batch:
        found.add("retry_job")
    if not jobs.log:
        found.add("search")
    if jobs.search:  # its own keys need the room
        found |= {"enter_job", "retry_job", "cancel_job", "load_job"}
    if not (jobs.search and jobs.search.matches and jobs.search.matches.found):
        found |= {"next_match", "previous_match"}
    return found
