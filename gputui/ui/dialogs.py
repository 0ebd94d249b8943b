"""What opens over the main screen: a question, the help, and the palette of commands."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from gputui.host import presets
from gputui.model.errors import InputError
from gputui.report import model_need, summary
from gputui.report.fix_rows import in_brief
from gputui.suggest.offers import Fix
from gputui.suggest.resuming import SAVES_ON_SIGNAL
from gputui.ui.controls import entitle
from gputui.ui.form.opening import standing_notice
from gputui.ui.keys import KEYS, TabName
from gputui.ui.state import ScreenState
from gputui.ui.text import ACCENT, URGENT, Part, action_text, hanging, lines, text

_WIDEST = 96
_VRAM_LESSON = (
    "VRAM is the card's own memory. It is fixed, and comes with the card. --mem is system RAM, on top of that, so "
    'raising --mem never cures "CUDA out of memory": a smaller batch or a larger card does. '
    "Several cards are not one pool."
)
_MORE_KEYS_ON_NEW = (
    ("Tab", "The next field. One that you leave alone follows the others"),
    ("Paste", "Paste an salloc, sbatch or srun line to open it"),
)
_NOT_IN_PALETTE = ("", "palette", "back", "next_tab", "previous_tab")


class DialogKey(NamedTuple):
    """One answer to a dialog."""

    keys: tuple[str, ...]
    shown: str
    label: str  # empty: not listed
    then: Callable[[], object] = lambda: None
    closes: bool = True  # or else `then` sees to that


class Dialog(ModalScreen[None]):
    """A text, and the keys that answer it. Each answer acts before the next key is read."""

    def __init__(self, title: Part, body: Text, answers: Sequence[DialogKey], classes: str = "") -> None:
        super().__init__(classes=classes)
        self._title, self._body = title, Static(body)
        self._panel = VerticalScroll(self._body, classes="panel")
        self._panel.auto_links = False
        self.offer(answers)

    def offer(self, answers: Sequence[DialogKey]) -> None:
        self._answers = answers
        listed = (action_text(answer.shown, answer.label, answer.keys[0]) for answer in answers if answer.label)
        entitle(self._panel, self._title, Text("   ").join(listed))

    def compose(self) -> ComposeResult:
        yield self._panel

    def say(self, body: Text) -> None:
        self._body.update(body)

    def on_key(self, event: events.Key) -> None:
        if self.action_do(event.key):
            event.stop()

    def action_do(self, key: str) -> bool:
        answer = next((answer for answer in self._answers if key in answer.keys), None)
        if answer and self.is_active:
            if answer.closes:
                self.app.pop_screen()
            answer.then()
        return answer is not None


def text_width(screen_width: int) -> int:
    """The columns that a dialog has for its text."""
    return max(20, min(_WIDEST, screen_width) - 4)


async def open_palette(screen: Screen[None], state: ScreenState, do: Callable[..., object]) -> None:
    """Lets the user find any command or preset by its name. `do` takes an action's name, and its argument if any."""
    keys = [key for key in KEYS if key.tab in (None, state.tab) and key.about and key.action not in _NOT_IN_PALETTE]
    commands = [(f"{key.about}  ({key.shown})", partial(do, key.action)) for key in keys]
    commands += [
        (f"Run {'an' if run == 'editor' else 'a'} {run}", partial(do, "run", run)) for run in state.draft.offered_runs
    ]
    commands += [(f"Open the preset {name}", partial(do, "open_preset", name)) for name in presets.preset_names()]
    await screen.app.search_commands(commands, placeholder="Find a command or a preset…")


def help_dialog(state: ScreenState, screen_width: int) -> Dialog:
    """The keys, and all that there is to say about the request.

    What is wrong with the request comes first, since other messages send the user here for it.
    """
    draft, site = state.draft, state.draft.reading.cluster.site
    width = text_width(screen_width) - 1  # for the scroll bar
    sections = [_keys(state.tab, width), _keys(None, width)]
    if state.tab == "new":
        is_quiet = draft.build.assessment.verdict.outcome == "starts" and not state.notice.urgent
        sections.insert(len(sections) if is_quiet else 0, _about_request(state, width))
        sections.append([_heading("VRAM is not --mem"), *hanging("", _VRAM_LESSON, width)])
    if notice := state.notice.text or state.trouble or standing_notice(draft):
        sections.insert(0, hanging("", notice, width, "bold"))
    if site.notice or site.link:
        sections.append([_heading("From the site"), *hanging("", f"{site.notice} {site.link}".strip(), width)])
    close = DialogKey(("escape", "f1", "question_mark", "q", "enter"), "Esc", "Close")
    return Dialog("Help", Text("\n\n").join(map(lines, sections)), [close], "help")


def program_needs_dialog(fix: Fix) -> Dialog:
    """What the user's program must do for a fix that has just been applied."""
    close = DialogKey(("escape", "enter", "q"), "Esc", "Close")
    return Dialog(f"Applied: {in_brief(fix)}", lines(map(text, fix.program_needs), wrap=True), [close])


def _heading(words: str) -> Text:
    return text((words, "bold"))


def _keys(tab: TabName | None, width: int) -> list[Text]:
    listed = [(key.shown, key.about) for key in KEYS if key.tab == tab and key.about]
    listed += _MORE_KEYS_ON_NEW if tab == "new" else ()
    rows = (row for shown, about in listed for row in hanging((f"{shown:<7}", f"bold {ACCENT}"), about, width))
    return [_heading(f"Keys on {tab.title()}" if tab else "Everywhere; letters and signs only outside a field"), *rows]


def _about_request(state: ScreenState, width: int) -> list[Text]:
    assessment, wait = state.draft.build.assessment, state.estimates.wait
    rows = [
        _heading("This request"),
        *hanging("", summary.sentence(assessment.cluster, assessment.verdict, wait), width),
    ]
    if wait and wait.likely:
        rows += hanging(("forecast: ", "dim"), f"{wait.about}; {wait.explanation}", width)
    if need := state.draft.build.need.model:
        for line in model_need.explanation(need, with_flags=False).splitlines():
            rows += [text(line)] if line.startswith(" ") else hanging("", line, width)
    for fix in state.estimates.fixes or ():
        rows += hanging(("fix: ", "dim"), summary.of_fix(fix), width)
        rows += [text(line) for line in fix.program_needs]
    if (options := state.draft.build.choices.script_options) and options.checkpoint:
        rows += [text(line) for line in SAVES_ON_SIGNAL]
    try:
        findings = (*state.ported, *state.draft.build.findings())
    except InputError as error:
        return [*rows, *hanging(("error: ", URGENT), str(error), width)]
    for finding in findings:
        label = f"{finding.severity}, line {finding.line}" if finding.line else finding.severity
        rows += hanging((f"{label}: ", "dim" if finding.severity == "advice" else URGENT), str(finding.message), width)
    return rows
