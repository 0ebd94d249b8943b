"""Help: the keys, VRAM against --mem, and all that there is to say about the request."""

from rich.text import Text

from gputui.model.errors import InputError
from gputui.report import summary, waits
from gputui.ui.form.opening import standing_notice
from gputui.ui.keys import KEYS, Tab
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, URGENT, hanging, lines, text

_LESSON = (
    "VRAM is the card's own memory. It is fixed, and comes with the card. --mem is system RAM, on top of that, so "
    'raising --mem never cures "CUDA out of memory": a smaller batch or a larger card does. '
    "Several cards are not one pool."
)
_ON_NEW = (
    ("Tab", "The next field. One that you leave alone follows the others"),
    ("Paste", "Paste an salloc, sbatch or srun line to open it"),
)


def help_text(state: ScreenState, width: int) -> Text:
    """What is wrong with the request comes first, since other messages send the user here for it."""
    draft, site = state.draft, state.draft.reading.cluster.site
    sections = [_keys(state.tab, width), _keys(None, width)]
    if state.tab == "new":
        is_quiet = draft.build.assessment.verdict.outcome == "starts" and not state.notice.urgent
        sections.insert(len(sections) if is_quiet else 0, _request(state, width))
        sections.append([_heading("VRAM is not --mem"), *hanging("", _LESSON, width)])
    if notice := state.notice.text or state.trouble or standing_notice(draft):
        sections.insert(0, hanging("", notice, width, "bold"))
    if site.notice or site.link:
        sections.append([_heading("From the site"), *hanging("", f"{site.notice} {site.link}".strip(), width)])
    return Text("\n\n").join(map(lines, sections))


def _heading(words: str) -> Text:
    return text((words, "bold"))


def _keys(tab: Tab | None, width: int) -> list[Text]:
    listed = [(key.shown, key.about) for key in KEYS if key.tab == tab and key.about]
    listed += _ON_NEW if tab == "new" else ()
    rows = (row for shown, about in listed for row in hanging((f"{shown:<7}", f"bold {ACCENT}"), about, width))
    return [_heading(f"Keys on {tab.title()}" if tab else "Everywhere; letters and signs only outside a field"), *rows]


def _request(state: ScreenState, width: int) -> list[Text]:
    assessment, outlook = state.draft.build.assessment, state.outlook
    rows = [_heading("This request"), *hanging("", summary.sentence(assessment.cluster, assessment.verdict), width)]
    if outlook.wait and outlook.wait.likely:
        rows += hanging(("forecast: ", "dim"), f"{waits.about(outlook.wait)}; {waits.basis(outlook.wait)}", width)
    for fix in outlook.fixes or ():
        rows += hanging(("fix: ", "dim"), summary.of_fix(fix), width)
    try:
        findings = (*state.ported, *state.draft.findings())
    except InputError as error:
        return [*rows, *hanging(("error: ", URGENT), str(error), width)]
    for finding in findings:
        label = f"{finding.severity}, line {finding.line}" if finding.line else finding.severity
        rows += hanging((f"{label}: ", "dim" if finding.severity == "advice" else URGENT), str(finding.message), width)
    return rows
