"""The help, the palette, and how a dialog is answered."""

from types import SimpleNamespace

import pytest

from gputui.cli.args import read_args
from gputui.cli.screen import opener_for
from gputui.flow.build import Build
from gputui.forecast.wait import Basis, Wait
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.findings import Finding
from gputui.suggest.offers import Fix
from gputui.ui import dialogs
from gputui.ui.dialogs import Dialog, DialogKey, help_dialog, open_palette, text_width
from gputui.ui.form.estimates import Estimates
from gputui.ui.form.opening import Notice
from gputui.ui.main_screen import first_state
from gputui.ui.text import text
from tests.support import BUSY
from tests.ui.user import on_screen, screen

EVERYWHERE = "Everywhere; letters and signs only outside a field"


def opened(*words, snapshot=BUSY):
    """The state that the screen opens with, without a notice."""
    args = read_args("", ["--from", str(snapshot), *map(str, words)])
    return first_state(args.origin, args.batch, opener_for(args), "new")._replace(notice=Notice())


@pytest.fixture
def help_on(monkeypatch):
    """The sections of the help, each as its rows."""
    monkeypatch.setattr(dialogs, "Dialog", lambda title, body, *_: body.plain)
    return lambda state, width=200: [part.splitlines() for part in help_dialog(state, width).split("\n\n")]


def headings(sections):
    return [rows[0] for rows in sections]


def test_a_dialogs_text_has_the_screens_width_within_bounds():
    assert [text_width(width) for width in (10, 80, 200)] == [20, 76, 92]


def test_the_help_leaves_a_column_for_its_scroll_bar(help_on):
    assert [len(row) for row in help_on(opened()._replace(trouble="x" * 100), 80)[0]] == [75, 25]


def test_the_help_begins_with_the_request_only_if_something_is_wrong(help_on):
    keys, quiet = ["Keys on New", EVERYWHERE], opened()
    assert headings(help_on(quiet)) == [*keys, "This request", "VRAM is not --mem"]
    assert headings(help_on(opened("--gres=gpu:99"))) == ["This request", *keys, "VRAM is not --mem"]
    assert headings(help_on(quiet._replace(notice=Notice("No", True))))[:2] == ["No", "This request"]
    assert headings(help_on(quiet._replace(notice=Notice("Saved"), trouble="Down")))[:2] == ["Saved", "Keys on New"]


def test_the_help_lists_each_key_of_its_tab_once(help_on):
    on_new, on_jobs = help_on(opened()), help_on(opened()._replace(tab="jobs", trouble="Down"))
    assert headings(on_jobs) == ["Down", "Keys on Jobs", EVERYWHERE]
    shown = [row[:7].strip() for row in on_jobs[1][1:] if row[0] != " "]
    assert {"Enter", "s", "r", "c", "l", "^Y", "u", "^O"} <= set(shown) and len(set(shown)) == len(shown)
    assert [row[:7].strip() for row in on_new[0][1:]] == [
        *("Enter", "^Y", "^O", "← →", "^F", "^G", "^T", "F6", "F7", "Tab", "Paste")
    ]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('notice = "Be kind."', "Be kind."),
        ('link = "https://example.org"', "https://example.org"),
        ('notice = "Be kind."\nlink = "https://example.org"', "Be kind. https://example.org"),
    ],
)
def test_the_help_ends_with_what_the_site_has_to_say(help_on, tmp_path, monkeypatch, keys, words):
    (tmp_path / "site.toml").write_text(keys)
    monkeypatch.setenv("GPUTUI_SITE", str(tmp_path / "site.toml"))
    assert help_on(opened())[-1] == ["From the site", words]


def test_the_help_gives_the_forecast_every_fix_and_every_finding_with_its_line(help_on, monkeypatch):
    monkeypatch.setattr(Build, "findings", lambda _: (Finding(Code.FEW_CPUS, "few"),))
    fixes = (Fix(None, None, "Less", "starts now"), Fix(None, None, "Later"))
    estimates = Estimates(wait=Wait(7200, 3600, 10800, Basis(jobs_ahead=3)), fixes=fixes)
    state = opened()._replace(estimates=estimates, ported=(Finding(Code.STRAY_WORD, "stray", 4),))
    rows = help_on(state)[2]
    assert rows[2].startswith("forecast: about 2 h (1 to 3 h); 3 jobs ahead")
    assert rows[-4:] == ["fix: Less: starts now", "fix: Later", "error, line 4: stray", "advice: few"]
    assert help_on(state._replace(estimates=Estimates(wait=Wait(0, 0, 0))))[2][2:] == rows[-2:]


def test_the_help_tells_why_a_request_has_no_findings(help_on, monkeypatch):
    def refuse(_):
        raise InputError("it cannot be read")

    monkeypatch.setattr(Build, "findings", refuse)
    heading, verdict, error = help_on(opened())[2]
    assert (heading, "winb" in verdict, error) == ("This request", True, "error: it cannot be read")


@on_screen
async def test_the_palette_has_the_tabs_own_commands_and_each_does_what_it_says():
    found = {}

    async def search(commands, placeholder):
        found.update({name: do() for name, do in commands})

    state = SimpleNamespace(tab="cluster", draft=SimpleNamespace(offered_runs=("sweep",)))
    await open_palette(SimpleNamespace(app=SimpleNamespace(search_commands=search)), state, lambda *given: given)
    assert found["Ask for this card in New  (Enter)"] == ("use_card",) and found["Run a sweep"] == ("run", "sweep")
    assert {action for action, *_ in found.values()} == {
        *("more", "model", "script", "afresh", "use_card", "filter"),
        *("jobs", "cluster", "refresh", "help", "quit", "run"),
    }


@on_screen
async def test_a_dialog_takes_only_its_answers_and_the_help_closes_on_each_of_its_keys():
    done = []
    answers = [
        DialogKey(("y", "j"), "y", "Yes", lambda: done.append("yes")),
        DialogKey(("m",), "m", "More", lambda: done.append("more"), closes=False),
        DialogKey(("n",), "n", ""),
    ]
    async with screen() as user:
        await user.app.push_screen(Dialog("Sure?", text("Think"), answers))
        await user.press("x", "m")
        assert (user.row("Yes").count("y Yes m More"), "More n" in user.row("Yes"), done) == (1, False, ["more"])
        await user.press("j")
        assert (user.app.screen, done) == (user.app.main, ["more", "yes"])
        for key in ("f1", "?", "q", "enter"):
            await user.press("?")
            user.sees("Keys on New")
            await user.press(key)
            assert user.app.screen is user.app.main and user.app.return_value is None
