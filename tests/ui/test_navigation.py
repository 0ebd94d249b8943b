"""Moving between the tabs and the pages, and what the form's keys say and save on the way."""

from contextlib import nullcontext
from pathlib import Path

import pytest

from gputui.host import presets
from gputui.host.python_envs import PythonEnvironment
from gputui.model.codes import Code
from gputui.model.errors import InputError
from gputui.model.format import capitalised
from gputui.model.script_options import ScriptOptions
from gputui.ui.actions.form_actions import Editing
from gputui.ui.form.opening import Notice
from tests.support import IDLE
from tests.ui.test_background import store_of
from tests.ui.test_draft import NOTHING_HERE, draft_of
from tests.ui.user import on_screen, screen


def editing(line=""):
    store = store_of(draft_of(line))
    return store, Editing(store)


@on_screen
async def test_the_brackets_go_round_the_tabs_and_a_pages_key_also_leaves_it():
    async with screen(snapshot=IDLE) as user:
        await user.press("ctrl+f")
        for key, place in (
            ("[", ("cluster", "form")),
            ("[", ("jobs", "form")),
            ("]", ("cluster", "form")),
            ("f2", ("new", "more")),
            ("f2", ("new", "form")),
        ):
            await user.press(key)
            assert (user.state.tab, user.state.page, user.state.notice) == (*place, Notice())
        await user.press("f6", *"my run", "f6")
        user.sees("Saved. Open it with: gputui --preset 'my run'")
        assert (user.state.page, presets.preset_names()) == ("more", ["my run"])


@on_screen
async def test_escape_leaves_one_thing_at_a_time():
    async with screen(job_id="") as user:
        await user.press("f8", "/", "a", "enter", "f4", "/", "8", "enter", "enter")
        seen = []
        for _ in range(3):
            await user.press("escape")
            seen.append((user.state.tab, dict(user.state.filters), user.state.jobs.is_enlarged))
        kept = {"cluster": "a"}
        assert seen == [("jobs", kept, True), ("jobs", kept, False), ("new", kept, False)]
        assert (await user.leaves("escape")).printed == ""


@on_screen
async def test_an_unsaved_script_is_what_is_copied_and_is_given_up_only_at_the_second_asking():
    Path("job.sh").write_bytes(text := b"#!/bin/bash\r\n#SBATCH -p gpu -G 1\r\ntrue\r\n")
    async with screen("job.sh", snapshot=IDLE) as user:
        await user.press("ctrl+f", "f3", "ctrl+y")
        assert user.app.clipboard == "#!/bin/bash\n#SBATCH -p gpu -G 1\ntrue\n"
        user.sees("The script: ")
        await user.press("escape", "escape")
        assert user.state.notice.urgent and user.app.return_value is None
        await user.leaves("escape")
    assert Path("job.sh").read_bytes() == text


@on_screen
async def test_an_unreadable_field_is_neither_saved_nor_fixed_and_a_name_saves_a_preset_of_a_script(script):
    before = script("-G 1").read_text()
    async with screen("job.sbatch", snapshot=IDLE) as user:
        await user.press("tab", "1", "x", "ctrl+f")
        assert user.state.notice == Notice()
        await user.press("f6")
        user.sees("A field cannot be read; mend it first.")
        await user.press("backspace", "backspace", "2")
        await user.press("f2", *["tab"] * 7, *"two", "f6")
    assert (presets.load_preset("two").request.get("gpus"), Path("job.sbatch").read_text()) == ("2", before)


def test_the_runs_go_round_in_both_directions(script):
    store, edits = editing()
    edits.step_run(-1)
    assert store.state.draft.run == "sweep"
    edits.step_run(1)
    assert store.state.draft.run == "shell"
    store, edits = editing(script("-G 1").name)
    edits.step_run(1)
    assert store.state.draft.run == "shell"


def test_a_pick_changes_its_own_option_and_no_other():
    store, edits = editing("--monitor -- true")
    found = (PythonEnvironment("venv", "a", "/a", False, False), PythonEnvironment("conda", "b", "b", False, False))
    store.update(workspace=NOTHING_HERE._replace(environments=found))
    for key, value, options in (
        ("environment", "a", {"venv": "/a"}),
        ("environment", "b", {"conda": "b"}),
        ("environment", "", {}),
        ("check_gpus", True, {"check_gpus": True}),
    ):
        edits.pick(key, value)
        assert store.state.draft.choices.script_options == ScriptOptions(monitor=True, **options)


def test_a_kept_shell_can_be_unticked():
    store, edits = editing("--keep")
    edits.pick("keep", False)
    assert "--no-shell" not in store.state.draft.build.assessment.argv


@pytest.mark.parametrize(("line", "typed"), [("", "true"), ("-- true", "")])
def test_the_script_stays_after_a_look_if_it_was_edited_or_has_a_program(line, typed):
    store, edits = editing(line)
    edits.begin_script()
    if typed:
        edits.type("program", typed)
    edits.drop_unused_script()
    assert store.state.draft.build.assessment.argv == ("sbatch", "gputui.sbatch")


def test_the_fixes_go_round_and_the_one_that_was_applied_is_named():
    store, edits = editing("--gres=gpu:RTX2080:4 --mem=410G")
    for _ in store.state.draft.build.assessment.fixes:
        edits.next_fix()
    edits.apply_fix()
    assert store.state.notice.text.startswith("Applied: ") and "--mem=400G" in store.state.notice.text


def test_porting_names_what_was_given_up_and_keeps_the_edits(script):
    store, edits = editing(script(base="-p far-away --gres=gpu:h200:1 -t 60").name)
    edits.type("time", "2h")
    edits.apply_fix()
    named = [
        change.code for change in store.state.ported if capitalised(str(change.message)) in store.state.notice.text
    ]
    assert (named, store.state.draft.texts["time"]) == ([Code.GIVEN_UP], "2h")


def test_a_save_that_loses_no_directive_names_none_and_is_told_again_on_leaving(script):
    store, edits = editing(script("-G 1").name)
    edits.type("cpus", "6")
    edits.save_script()
    assert (store.state.notice, store.state.notes) == (Notice("Saved job.sbatch."), ("Saved job.sbatch",))


def test_the_editor_is_visual_then_editor_then_vi_and_gets_the_saved_script(fake, monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.delenv("EDITOR", raising=False)
    store, edits = editing("--script -- true")
    store.app.suspend = nullcontext
    for variable, name in (("UNUSED", "vi"), ("EDITOR", "second"), ("VISUAL", "first")):
        fake(name, f'echo "echo {name}" >>"$1"')
        monkeypatch.setenv(variable, name)
        edits.edit_script()
    assert store.state.draft.opened.data.endswith(b"true\necho vi\necho second\necho first\n")
    monkeypatch.setenv("VISUAL", "no-such-editor")
    edits.edit_script()
    assert store.state.notice.urgent and "no-such-editor" in store.state.notice.text
    monkeypatch.setenv("VISUAL", "edit 'unclosed")
    with pytest.raises(InputError, match="closing quotation"):
        edits.edit_script()
