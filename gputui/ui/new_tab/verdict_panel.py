"""The bottom panel of New: what Slurm will do with the request, the fix, and the command."""

import textwrap

from rich.cells import chop_cells
from rich.text import Text

from gputui.model.codes import Code
from gputui.model.format import capitalised
from gputui.report import summary
from gputui.report.fix_rows import gain_first
from gputui.suggest.offers import Fix
from gputui.syntax.arguments import option_words, wrapped
from gputui.ui.controls import TextBox, entitle, set_height
from gputui.ui.form.draft import Draft
from gputui.ui.form.estimates import Estimates, is_being_asked
from gputui.ui.form.fields import FIELDS
from gputui.ui.form.hints import PRESSING_ADVICE, SITE_REMARKS
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, BADGES, URGENT, action_text, folded, lines, text
from gputui.verdict.result import Outcome

TALL = 31  # rows from which the timeline has a panel, and the verdict more lines
_BADGE_WORDS = {"starts": "STARTS NOW", "waits": "WAITS", "never": "NEVER", "unknown": "UNKNOWN"}
_INSIDE = "  in it: "
_PORT = "Port it from another cluster: only #SBATCH lines change"


class VerdictPanel(TextBox):
    def __init__(self) -> None:
        super().__init__(classes="panel")

    def show(self, state: ScreenState, width: int, height: int) -> int:
        """Shows the verdict, and gives its height. That follows from the draft alone, so no estimate moves a panel."""
        draft, estimates, is_roomy = state.draft, state.estimates, height >= TALL
        outcome = _outcome_of(draft)
        most = 3 if is_roomy or outcome in ("never", "unknown") else 1
        room = min(3, height // 14) if is_roomy else 1
        advice = _advice(state, width, room)
        above = len(folded(_detail(draft, Estimates(is_asked=True)), width, most)) + room
        rows = [text(row) for row in folded(_detail(draft, estimates), width, max(1, above - len(advice)), " … (F1)")]
        rows += advice + [text()] * (above - len(rows) - len(advice))
        command = command_lines(draft, width)
        rows += [text()] * max(0, min(2, height // 12) - len(command)) + command
        self.say(lines(rows))
        set_height(self, len(rows) + 2)
        for name in _BADGE_WORDS:
            self.set_class(name == ("unknown" if is_being_asked(draft, estimates) else outcome), name)
        basis = estimates.wait.explanation if outcome == "waits" and estimates.wait else ""
        entitle(self, headline(draft, estimates, width - 2), (basis, "dim"))
        return len(rows) + 2


def _outcome_of(draft: Draft) -> Outcome:
    return "unknown" if draft.errors or draft.build.script_fault else draft.build.assessment.verdict.outcome


def headline(draft: Draft, estimates: Estimates, width: int = 76) -> Text:
    """The verdict as a badge, with the wait and the card beside it."""
    assessment, outcome = draft.build.assessment, _outcome_of(draft)
    cluster = assessment.cluster
    if is_being_asked(draft, estimates):
        return text((" ASKING THE SITE… ", BADGES["unknown"]))
    word = _BADGE_WORDS[outcome]
    if outcome != "unknown" and summary.is_doubtful(cluster, assessment.verdict):
        word = f"PROBABLY {word}"
    badge = text((f" {word} ", BADGES[outcome]))
    if outcome == "never" and assessment.verdict.is_refused_by_site:
        return text(badge, (" the site refuses it", "bold"))
    if outcome == "waits" and estimates.wait:
        badge = text(badge, (f" {estimates.wait.about}", "bold"))
    joint = {"starts": " on ", "waits": " for "}.get(outcome)
    if joint and cluster and (cards := summary.cards_of(cluster, assessment.verdict, width - len(badge) - len(joint))):
        badge = text(badge, (joint + cards, "not bold"))
    is_pending = outcome == "waits" and not (estimates.wait or estimates.is_forecast)
    return text(badge, (" · estimating…" * is_pending, "not bold dim"))


def _detail(draft: Draft, estimates: Estimates) -> str:
    if draft.errors:
        key, message = next(iter(draft.errors.items()))
        return f"{FIELDS[key].label}: {message}"
    if draft.build.script_fault:
        return capitalised(draft.build.script_fault)
    cluster, verdict = draft.build.assessment.cluster, draft.build.assessment.verdict
    detail = summary.detail(cluster, verdict, estimates.wait, names_card=False)
    if is_being_asked(draft, estimates):
        return detail
    if verdict.doubts and verdict.outcome != "unknown" and summary.is_doubtful(cluster, verdict):
        return f"{detail} ({verdict.doubts[0]})"
    return detail


def _advice(state: ScreenState, width: int, room: int) -> list[Text]:
    """The fix that ^F applies, then what is amiss, the site's remarks and the other fixes, as far as there is room."""
    if state.draft.errors:
        return []
    offers = [_PORT] if state.estimates.needs_porting else []
    offers += (_worded(fix, width - 3 - len("  ^G 1/2")) for fix in state.estimates.fixes or ())
    if not offers:
        return _findings(state, width)[:room]
    at = state.fix_at % len(offers)
    next_key = text("  ", action_text("^G", (f"{at + 1}/{len(offers)}", "dim"), "next_fix")) if offers[1:] else text()
    first, *rest = folded(offers[at], width - 3 - len(next_key), min(2, room))
    shown = [text(action_text("^F", (first, "bold"), "fix"), next_key), *(text((f"   {row}", "bold")) for row in rest)]
    others = [text((f"   {offer}", "dim")) for offer in (*offers[at + 1 :], *offers[:at])]
    return [*shown, *_findings(state, width), *others][:room]


def _findings(state: ScreenState, width: int) -> list[Text]:
    """A row for each fault that the verdict does not name, and then for each remark of the site."""
    told = {cause.code for cause in state.draft.build.assessment.verdict.causes}
    faults, remarks = [], []
    for finding in state.estimates.findings:
        is_pressing = finding.severity != "advice" or finding.code in (*PRESSING_ADVICE, Code.PREEMPTABLE)
        if is_pressing and finding.code not in told:
            faults.append(text(("! ", URGENT), str(finding.message)))
        if finding.code in SITE_REMARKS:
            remarks += [text((row, "dim")) for row in folded(capitalised(str(finding.message)), width, 1, " … (F1)")]
    return [*faults, *remarks]


def _worded(fix: Fix, width: int) -> str:
    whole = summary.of_fix(fix)
    return whole if len(whole) <= width else capitalised(gain_first(fix))


def command_lines(draft: Draft, width: int, most_rows: int = 2) -> list[Text]:
    """The command, wrapped. A generated script's options follow its name, in so many rows at most."""
    build, style = draft.build, "dim" if draft.errors else f"bold {ACCENT}"
    rows = [part for row in wrapped(list(build.assessment.argv), width) for part in chop_cells(row, width)]
    drawn = [text((row, style)) for row in rows]
    if not build.choices.script_options:
        return drawn
    inside = build.request.edited({"job-name": None})  # the script's name tells it
    options = " ".join(word for word in option_words(inside) if word not in build.assessment.argv)
    beside = len(rows[-1] + _INSIDE)
    first, *rest = textwrap.wrap(
        options,
        max(width, beside + 12),
        initial_indent=" " * beside,
        subsequent_indent="  ",
        max_lines=most_rows,
        placeholder=" … (F3)",
        break_on_hyphens=False,
    ) or [""]
    style = "dim" if draft.errors else ACCENT
    last = text(drawn[-1], _INSIDE if first else "", (first[beside:], style))
    return [*drawn[:-1], last, *(text((row, style)) for row in rest)]
