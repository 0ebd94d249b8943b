"""What Slurm will do with the request, the fix, and the command."""

import textwrap

from rich.cells import chop_cells
from rich.text import Text

from gputui.model.codes import Code
from gputui.model.format import capitalised
from gputui.report import summary, waits
from gputui.report.fix_rows import gain_first
from gputui.suggest.fixes import Fix
from gputui.syntax.command import option_words, wrapped
from gputui.ui.form.draft import Draft
from gputui.ui.form.fields import FIELDS
from gputui.ui.form.hints import AMISS, OF_THE_SITE
from gputui.ui.form.outlook import Outlook, is_being_asked
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, BADGES, URGENT, action_text, folded, lines, text
from gputui.ui.widgets.panel import Words, entitle, set_height
from gputui.verdict.result import Outcome

_WORDS = {"starts": "STARTS NOW", "waits": "WAITS", "never": "NEVER", "unknown": "UNKNOWN"}
_PORT = "Port it from another cluster: only #SBATCH lines change"


class VerdictPanel(Words):
    def __init__(self) -> None:
        super().__init__(classes="panel")

    def show(self, state: ScreenState, width: int, height: int) -> int:
        """Gives its height, which follows from the draft alone: a forecast or a fix moves nothing when it comes."""
        draft, outlook, is_roomy = state.draft, state.outlook, height > 30
        outcome = outcome_of(draft)
        most = 3 if is_roomy or outcome in ("never", "unknown") else 1
        rows = [text(row) for row in folded(_detail(draft, outlook), width, most, " … (F1)")]
        room = min(3, height // 14) if is_roomy else 1
        advice = _advice(state, width, room)
        rows += advice + [text()] * (room - len(advice))
        command = command_lines(draft, width)
        rows += [text()] * max(0, min(2, height // 12) - len(command)) + command
        self.say(lines(rows))
        set_height(self, len(rows) + 2)
        for name in _WORDS:
            self.set_class(name == ("unknown" if is_being_asked(draft, outlook) else outcome), name)
        basis = waits.basis(outlook.wait) if outcome == "waits" and outlook.wait else ""
        entitle(self, headline(draft, outlook), (basis, "dim"))
        return len(rows) + 2


def outcome_of(draft: Draft) -> Outcome:
    return "unknown" if draft.errors or draft.build.script_fault else draft.build.assessment.verdict.outcome


def headline(draft: Draft, outlook: Outlook) -> Text:
    assessment, outcome = draft.build.assessment, outcome_of(draft)
    if is_being_asked(draft, outlook):
        return text((" ASKING THE SITE… ", BADGES["unknown"]))
    word = _WORDS[outcome]
    if outcome != "unknown" and summary.is_doubtful(assessment.cluster, assessment.verdict):
        word = f"PROBABLY {word}"
    badge = text((f" {word} ", BADGES[outcome]))
    if outcome == "never" and assessment.verdict.is_refused_by_site:
        return text(badge, (" the site refuses it", "bold"))
    if outcome == "waits" and outlook.wait:
        return text(badge, (f" {waits.about(outlook.wait)}", "bold"))
    return text(badge, (" estimating…", "not bold dim")) if outcome == "waits" and not outlook.is_forecast else badge


def _detail(draft: Draft, outlook: Outlook) -> str:
    for key, message in draft.errors.items():
        return f"{FIELDS[key].label}: {message}"
    if draft.build.script_fault:
        return capitalised(draft.build.script_fault)
    cluster, verdict = draft.build.assessment.cluster, draft.build.assessment.verdict
    detail = summary.detail(cluster, verdict)
    if is_being_asked(draft, outlook):
        return detail
    if verdict.doubts and verdict.outcome != "unknown" and summary.is_doubtful(cluster, verdict):
        return f"{detail} ({verdict.doubts[0]!s})"
    return detail


def _advice(state: ScreenState, width: int, room: int) -> list[Text]:
    """The fixes, from the one that ^F applies, and then what is amiss."""
    outlook = state.outlook
    if state.draft.errors:
        return []
    offers = [_PORT] if outlook.ports else []
    offers += (_worded(fix, width - 3 - len("  ^G 1/2")) for fix in outlook.fixes or ())
    rows, later = [], []
    if offers:
        at = state.fix_at % len(offers)
        others = text("  ", action_text("^G", (f"{at + 1}/{len(offers)}", "dim"), "next_fix")) if offers[1:] else text()
        first, *rest = folded(offers[at], width - 3 - len(others), min(2, room))
        rows = [text(action_text("^F", (first, "bold"), "fix"), others), *(text((f"   {row}", "bold")) for row in rest)]
        later = [text((f"   {offer}", "dim")) for offer in (*offers[at + 1 :], *offers[:at])]
    told = {cause.code for cause in state.draft.build.assessment.verdict.causes}
    amiss = [
        found for found in outlook.findings if found.severity != "advice" or found.code in (*AMISS, Code.PREEMPTABLE)
    ]
    rows += [text(("! ", URGENT), str(found.message)) for found in amiss if found.code not in told]
    of_the_site = (found for found in outlook.findings if found.code in OF_THE_SITE)
    remarks = [
        text((row, "dim"))
        for found in of_the_site
        for row in folded(capitalised(str(found.message)), width, 1, " … (F1)")
    ]
    return [*rows, *remarks, *later][:room]


def _worded(fix: Fix, width: int) -> str:
    whole = summary.of_fix(fix)
    return whole if len(whole) <= width else capitalised(gain_first(fix))


def command_lines(draft: Draft, width: int, most_for_header: int = 2) -> list[Text]:
    """After the command of a generated script, a comment gives the options that are inside it."""
    build, style = draft.build, "dim" if draft.errors else ACCENT
    rows = [part for row in wrapped(list(build.assessment.argv), width) for part in chop_cells(row, width)]
    drawn = [text((row, style)) for row in rows]
    if not build.choices.script_options:
        return drawn
    inside = build.request.edited({"job-name": None})  # the script's name tells it
    options = " ".join(word for word in option_words(inside) if word not in build.assessment.argv)
    beside = " " * (len(rows[-1]) + 2)
    comment = textwrap.wrap(
        options,
        max(width, len(beside) + 12),
        initial_indent=f"{beside}# ",
        subsequent_indent="  # ",
        max_lines=most_for_header,
        placeholder=" … (F3)",
        break_on_hyphens=False,
    )
    first, *rest = comment or [""]
    return [*drawn[:-1], text(drawn[-1], (first[len(rows[-1]) :], "dim")), *(text((row, "dim")) for row in rest)]
