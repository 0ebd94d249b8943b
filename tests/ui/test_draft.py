"""A request while it is edited: what each edit changes, and what it leaves alone."""

from functools import cache
from pathlib import Path

import pytest

from gputui.cli.args import read_args
from gputui.cli.choices import choices_of
from gputui.flow.load import load
from gputui.host.python_envs import PythonEnvironment, Workspace
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.model.request import Request
from gputui.model.script_options import ScriptOptions, Sweep
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.form.draft import Draft
from tests.support import BUSY, IDLE

NOTHING_HERE = Workspace((), (), ())


def reading_of(snapshot=IDLE):
    return load(ClusterSource(str(snapshot)))


_shared_reading = cache(reading_of)


def draft_of(line="", snapshot=IDLE, *, reading=None):
    """What the screen opens on for these words."""
    reading = reading or _shared_reading(snapshot)
    return Draft.of(
        reading, *choices_of(read_args("", ["--from", str(snapshot), *line.split()]), reading, scripts=True)
    )


def card(draft, name):
    return next(kind for kind in draft.reading.cluster.topology.kinds if kind.name == name)


def on(draft, *names):
    for name in names:
        draft = draft.on_card(card(draft, name) if name else None)
    return draft


def through(draft, *runs, workspace=NOTHING_HERE):
    for run in runs:
        draft = draft.with_run(run, workspace)
    return draft


def filled(draft):
    return {key: text for key, text in draft.texts.items() if text}


def fixed(draft):
    return draft.fixed(draft.build.assessment.fixes[0])


# The fields


def test_only_what_the_user_gave_has_a_text():
    assert filled(draft_of()) == {}
    assert filled(draft_of("-c6 -t 120 -J run")) == {"cpus": "6", "time": "2h", "name": "run"}


def test_each_unreadable_field_keeps_its_text_and_its_error_until_it_is_mended():
    draft = draft_of("-c6").typed("cpus", "many").typed("time", "soon")
    assert (set(draft.errors), draft.texts["cpus"]) == ({"cpus", "time"}, "many")
    assert draft.build.request.get("cpus-per-task") == "6"
    assert set(draft.typed("cpus", "2").errors) == {"time"}


def test_blanks_stay_in_a_field_and_out_of_the_request():
    draft = draft_of().typed("partition", " gpu ")
    assert (draft.texts["partition"], draft.build.request.get("partition")) == (" gpu ", "gpu")


def test_asking_for_vram_lets_go_of_the_card_but_not_of_the_count():
    assert draft_of("--gres=gpu:t4:2").typed("vram", "60").build.request.get("gres") == "gpu:a100:2"
    assert on(draft_of(), "T4").typed("vram", "60").choices.kind is None
    assert draft_of("--gres=gpu:t4:2").typed("vram", "").build.request.get("gres") == "gpu:t4:2"


def test_texts_stay_as_typed_when_another_card_is_chosen():
    draft = draft_of().typed("memory", "1.5 GB").typed("time", "120m").typed("model", "1B").typed("cpus", "many")
    moved = on(draft, "T4")
    assert filled(moved) == {"memory": "1.5 GB", "time": "120m", "model": "1B", "cpus": "many"}
    assert set(moved.errors) == {"cpus"}


def test_the_field_to_fill_next_is_the_program_and_then_the_sweep(script):
    runs = ("shell", "notebook", "program", "sweep")
    assert [through(draft_of(), run).empty_field for run in runs] == [None, None, "program", "program"]
    sweep = through(draft_of(), "sweep").typed("program", "echo {a}")
    assert (sweep.empty_field, sweep.typed("sweeps", "a=1,2").empty_field) == ("sweeps", None)
    assert through(sweep, "program").empty_field is draft_of(script().name).empty_field is None


# The card


@pytest.mark.parametrize(
    ("line", "names"),
    [("", []), ("-p gpu -G1", []), ("--gres=gpu:t4:1", ["T4"]), ("-G1 -C 2080ti", ["RTX 2080 Ti"]),
     ("--gres=gpu:t4:9", ["T4"])],
)  # fmt: skip
def test_a_type_or_a_feature_counts_as_choosing_a_card(line, names):
    assert [kind.name for kind in draft_of(line).chosen_cards] == names


def test_a_partition_without_the_card_is_put_aside_and_comes_back():
    away = on(draft_of("-p win -G1"), "T4")
    assert (away.build.request.get("partition"), away.texts["partition"]) == ("gpu", "")
    assert away.chosen_cards == [card(away, "T4")]
    assert on(away, "P100", "RTX 2080 Ti").texts["partition"] == on(away, None).texts["partition"] == "win"


def test_a_list_of_partitions_stays_if_one_has_the_card():
    assert on(draft_of("-p win,gpu -G1"), "T4").texts["partition"] == "win,gpu"


@pytest.mark.parametrize(("name", "value"), [("nodelist", "rtx01"), ("exclude", "mixed01"), ("constraint", "skylake")])
def test_what_narrows_the_nodes_is_put_aside_only_where_it_rules_the_card_out(name, value):
    away = on(draft_of(f"-G1 --{name}={value}"), "T4")
    assert (name in away.build.request, away.build.verdict.outcome) == (False, "starts")
    assert on(away, "RTX 2080").build.request.get(name) == value
    assert name not in on(away, None).build.request
    assert on(away, None, "RTX 2080").build.request.get(name) == value


def test_a_partition_that_the_user_has_cleared_does_not_come_back():
    away = on(draft_of("-p win -G1"), "T4").typed("partition", "")
    assert "partition" not in on(away, None).choices.request


def test_a_card_that_is_too_small_drops_the_wish_for_vram():
    draft = draft_of().typed("vram", "10")
    assert on(draft, "T4").texts["vram"] == "10"
    small = on(draft, "RTX 2080")
    assert (small.choices.vram, filled(small)) == (0, {})


# What it runs


@pytest.mark.parametrize(
    ("line", "run"),
    [("", "shell"), ("-- true", "program"), ("--sbatch", "program"), ("--jupyter", "notebook"),
     ("--jupyter --sweep a=1,2 -- true", "sweep")],
)  # fmt: skip
def test_the_kind_of_run_follows_from_the_command_line(line, run):
    assert draft_of(line).run == run


def test_a_program_and_its_script_survive_a_visit_to_the_other_runs():
    draft = draft_of("--monitor -- python a.py")
    shell, notebook = through(draft, "shell"), through(draft, "notebook")
    assert (shell.choices.request.tool, shell.choices.request.program, filled(shell)) == ("salloc", (), {})
    assert (notebook.choices.request.program, notebook.choices.script_options) == ((), ScriptOptions(jupyter=True))
    assert through(draft, "notebook", "shell", "program").choices == draft.choices


def test_a_notebook_keeps_its_own_settings():
    notebook = through(draft_of(), "notebook").typed("modules", "cuda")
    assert through(notebook, "program").choices.script_options == ScriptOptions()
    assert through(notebook, "program", "notebook").texts["modules"] == "cuda"


def test_a_sweep_shares_its_program_and_keeps_its_values_to_itself():
    program = through(draft_of("--sweep a=1,2 -- true").typed("program", "echo {a}"), "program")
    assert (program.texts["program"], program.choices.script_options.sweeps) == ("echo {a}", ())
    again = through(program.typed("program", "ls {a}"), "sweep")
    assert (again.texts["program"], again.choices.script_options.sweeps) == ("ls {a}", (Sweep("a", ("1", "2")),))


@pytest.mark.parametrize(("run", "venv"), [("program", "plain"), ("notebook", "lab")])
def test_a_new_run_starts_in_the_environment_that_suits_it(run, venv):
    found = tuple(PythonEnvironment("venv", name, name, name == "plain", name == "lab") for name in ("plain", "lab"))
    assert through(draft_of(), run, workspace=Workspace((), found, ())).texts["venv"] == venv


def test_another_run_forgets_the_errors_of_fields_that_it_lacks():
    draft = draft_of("--script -- true").typed("copies", "x").typed("cpus", "x")
    assert (set(draft.errors), set(through(draft, "shell").errors)) == ({"copies", "cpus"}, {"cpus"})


def test_an_opened_script_is_submitted_or_lends_its_options_to_a_shell(script):
    draft = draft_of(script("-G 2").name)
    assert through(draft, "notebook") is through(draft, "sweep") is through(draft, "program") is draft
    for shell in (through(draft, "shell"), draft.with_other_tool()):
        argv = shell.build.assessment.argv
        assert (shell.run, argv[0], "--gpus=2" in argv, "job.sbatch" in argv) == ("shell", "salloc", True, False)
        assert through(shell, "program").build.assessment.argv == ("sbatch", "job.sbatch")


def test_the_other_tool_runs_the_same_program_and_its_script_comes_back():
    draft = draft_of("--monitor -- python a.py")
    attended = draft.with_other_tool()
    assert (attended.run, attended.choices.script_options) == ("program", None)
    assert (attended.build.request.tool, attended.build.assessment.argv[-2:]) == ("salloc", ("python", "a.py"))
    assert attended.with_other_tool().choices == draft.choices


def test_a_sweep_without_values_stays_a_sweep_until_it_is_made_a_notebook():
    sweep = through(draft_of("--script -- true"), "sweep")
    assert sweep.with_script_options(ScriptOptions(monitor=True)).run == "sweep"
    assert sweep.with_script_options(ScriptOptions(jupyter=True)).run == "notebook"


def test_a_batch_script_typed_as_the_program_is_not_put_inside_another(script):
    script("-G 1")
    build = draft_of("--script -- true").typed("program", "job.sbatch").build
    assert (build.choices.script_options, build.assessment.argv[-1]) == (None, "job.sbatch")


@pytest.mark.parametrize(
    ("line", "name"),
    [("--script -- python src/fit.py eval.py", "fit"), ("--script -- Rscript plot.R", "plot"),
     ("--jupyter", "notebook"), ("--script -J mine -- python fit.py", "mine"), ("--script -- cat a.pyc", None),
     ("-- python fit.py", None)],
)  # fmt: skip
def test_a_generated_script_is_named_after_its_first_source_file(line, name):
    assert draft_of(line).build.choices.request.get("job-name") == name


def test_a_stored_wrap_becomes_a_program_in_a_script():
    draft = Draft.of(reading_of(), UserChoices(Request({"wrap": "echo hi"}, tool="salloc")))
    assert (draft.run, draft.texts["program"], draft.was_wrapped) == ("program", "echo hi", True)
    assert "wrap" not in draft.build.request and draft.build.script.endswith(b"echo hi\n")


def test_two_scripts_of_one_name_do_not_run_the_same_if_they_ask_for_different_things():
    draft = draft_of("--script -- true")
    assert draft.runs_the_same_as(draft.typed("preset", "x")) and not draft.runs_the_same_as(draft.typed("cpus", "3"))


# Fixes, new readings and the opened script


def test_a_fix_rewrites_its_field_and_keeps_the_chosen_card():
    draft = fixed(on(draft_of(), "RTX 2080").typed("memory", "410 GB"))
    assert (filled(draft), draft.choices.kind) == ({"memory": "400G"}, card(draft, "RTX 2080").key)


def test_every_fix_gives_the_request_that_it_promised():
    for draft in (on(draft_of("-G3"), "T4"), on(draft_of(snapshot=BUSY), "T4"), draft_of("--gres=gpu:a100:9")):
        fixes = draft.build.assessment.fixes
        assert fixes and all(draft.fixed(fix).build.request.options == fix.request.options for fix in fixes)


def test_a_new_reading_judges_the_same_choices_again():
    draft = draft_of("--gres=gpu:t4:1").typed("time", "120m")
    later = draft.reloaded(reading_of(BUSY))
    assert (draft.build.verdict.outcome, later.build.verdict.outcome, later.texts) == ("starts", "waits", draft.texts)


def test_a_new_text_for_the_script_replaces_the_fields_and_is_unsaved_until_it_is_written(script):
    path = script("-G 1 -c 2")
    text = path.read_bytes().replace(b"-c 2", b"-c 3")
    draft = draft_of(path.name).typed("time", "soon").with_script_text(text)
    assert (draft.texts["cpus"], draft.texts["time"], draft.errors) == ("3", "1h", {})
    assert draft.has_unsaved_script and draft.build.needs_saving
    saved = draft.with_script_saved()
    assert (path.read_bytes(), saved.has_unsaved_script, saved.build.needs_saving) == (text, False, False)


def test_a_script_can_be_saved_twice_and_after_it_was_deleted(script):
    path = script("-G 1 -c 2")
    draft = draft_of(path.name).typed("cpus", "3").with_script_saved().typed("cpus", "4").with_script_saved()
    path.unlink()
    draft.with_script_saved()
    assert "-c 4" in path.read_text()


def test_the_same_edit_made_elsewhere_is_no_conflict(script):
    path = script("-G 1 -c 2")
    draft = draft_of(path.name).typed("cpus", "3")
    script("-G 1 -c 3")
    assert draft.with_script_saved().build.assessment.argv == ("sbatch", "job.sbatch")


def test_a_script_is_linted_as_it_would_be_saved(script):
    draft = draft_of(script("-G 1 -c 4 --mem=16G", "torchrun --nproc_per_node=2 a.py").name)

    def complains(draft):
        return any(found.severity != "advice" and "torchrun" in str(found.message) for found in draft.build.findings())

    assert complains(draft) and not complains(draft.typed("gpus", "2"))


def test_a_refused_script_that_is_not_open_is_left_to_check_fix():
    Path("job.sh").write_bytes(b"#!/bin/bash\r\n#SBATCH -p gpu -G 1\r\ntrue\r\n")
    fix = draft_of("-G 99").build.assessment.fixes[0]
    with pytest.raises(InputError, match=r"`gputui check --fix job\.sh` mends"):
        draft_of("--script -- true").typed("program", "job.sh").fixed(fix)
