"""What the screen opens on, what it says then, and what it keeps for later."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from gputui.flow.load import load
from gputui.host import presets
from gputui.slurm.cluster_source import ClusterSource
from gputui.ui.form import opening
from gputui.ui.form.draft import FRESH
from gputui.ui.form.opening import Notice
from tests.support import BUSY, altered
from tests.ui.test_draft import draft_of, on, reading_of

SOUND = "-G 1 -c 4 --mem=16G"
TOO_MANY_WORKERS = "torchrun --nproc_per_node=4 a.py"


@pytest.fixture
def site(monkeypatch):
    def reading_with(rules):
        Path("site.toml").write_text(f"version = 1\n{rules}\n")
        monkeypatch.setenv("GPUTUI_SITE", "site.toml")
        return reading_of()

    return reading_with


def test_the_sites_notice_and_link_greet_unless_there_is_something_else_to_say(site):
    draft = draft_of(reading=site('notice = "Be kind."\nlink = "https://example.org"'))
    assert opening.opening_on(draft).notice == Notice("Be kind. https://example.org")
    assert opening.opening_on(draft, "Opened big.").notice == Notice("Opened big.")


def test_a_scripts_first_fault_is_named_by_its_line_and_the_others_are_counted(script):
    one = opening.opening_on(draft_of(script(SOUND, TOO_MANY_WORKERS).name), "Opened.").notice
    assert one.urgent and one.text.startswith("Line 4: torchrun") and "F1" not in one.text
    two = opening.opening_on(draft_of(script(f"{SOUND} -o nowhere/log", TOO_MANY_WORKERS).name)).notice
    assert two.text.startswith("Line 3: ") and two.text.endswith(". F1 lists all 2.")


@pytest.mark.parametrize("header", ["-G 1 -c 1", "-G 1 -c 4 --mem=9000G"])
def test_neither_advice_nor_what_the_verdict_says_is_a_fault_to_open_on(script, header):
    assert opening.opening_on(draft_of(script(header).name)).notice == Notice()


def test_the_last_request_comes_back_without_its_kept_shell():
    draft = draft_of("-c6")
    opening.remember(draft.rebuilt(replace(draft.choices, keep=True)))
    again, notice = opening.on_last_request(draft.reading)
    assert (again.choices, notice) == (draft.choices, Notice("This is your last request; ^N starts afresh."))


def test_an_untouched_form_and_an_opened_script_are_no_last_request(script):
    opening.remember(draft_of())
    opening.remember(draft_of(script(SOUND).name))
    draft, notice = opening.on_last_request(reading_of())
    assert (draft.choices, notice) == (FRESH, Notice())


def test_a_last_request_for_a_card_that_has_gone_is_dropped(tmp_path):
    opening.remember(on(draft_of("-c6"), "T4"))
    assert opening.on_last_request(reading_of()).draft.choices.kind.type == "t4"
    assert opening.on_last_request(reading_of(altered(tmp_path, nodes=("t4", "l4")))).draft.choices == FRESH


def test_a_snapshot_leaves_the_live_clusters_last_request_alone():
    reading = reading_of()
    assert opening.last_left(reading) is None
    opening.remember(draft_of("-c6"))
    assert not os.path.exists(presets.last_path("lab"))
    os.utime(presets.last_path("lab-offline"), (5, 1000))
    assert opening.last_left(reading) == 1000


def test_the_live_cluster_has_a_last_request_of_its_own(replay):
    draft = draft_of("-c6", reading=load(ClusterSource()))
    opening.remember(draft)
    assert presets.load(presets.last_path("lab")) == draft.choices


def test_a_pasted_line_says_that_it_was_opened_or_what_was_wrong():
    assert opening.on_paste(reading_of(), "salloc -G1").notice == Notice("Opened the pasted line.")
    draft, notice = opening.on_paste(reading_of(), "salloc -G1 --time=12h")
    assert notice.text.startswith("Read as meant, but ") and draft.texts["time"] == "12h"


def test_a_pasted_line_that_names_a_script_opens_it_with_the_environments_options(script, monkeypatch):
    monkeypatch.setenv("SBATCH_QOS", "short")
    draft, _ = opening.on_paste(reading_of(), f"sbatch -c 6 {script(SOUND).name}")
    assert (draft.opened.name, draft.texts["cpus"], draft.texts["qos"]) == ("job.sbatch", "6", "short")


@pytest.mark.parametrize(("tasks", "warns"), [(1, False), (2, True)])
def test_a_pasted_wrap_warns_only_in_a_job_of_several_tasks(tasks, warns):
    draft, notice = opening.on_paste(reading_of(), f"sbatch -p gpu -G2 -n{tasks} --wrap='echo hi'")
    assert (notice.text.startswith("--wrap ran this command once"), notice.urgent) == (warns, warns)
    later = opening.opening_on(draft, "Opened.").notice
    assert (later.urgent, later.text.endswith("Opened.")) == (warns, True)


def test_a_script_that_never_was_a_wrap_gets_no_warning():
    assert opening.wrap_warning(draft_of("--script -p gpu -G2 -n2 -- true")) == ""


def test_a_refusal_is_shown_on_the_new_reading():
    busy = reading_of(BUSY)
    draft, notice = opening.after_refusal(draft_of("-c6", reading=reading_of()), "Invalid qos", busy)
    assert (draft.reading, draft.texts["cpus"]) == (busy, "6")
    assert notice == Notice("Slurm refused it: Invalid qos", urgent=True)


def test_a_broken_rule_stays_in_view_behind_a_fault_in_the_sites_file(site):
    rules = 'forbidden = ["exclusive"]\nmax_gpus_per_user = 2'
    reading = site(rules)
    assert opening.standing_notice(draft_of(reading=reading)) == ""
    assert "--exclusive" in opening.standing_notice(draft_of("--exclusive", reading=reading))
    assert "it takes 3 GPUs" in opening.standing_notice(draft_of("-G3", reading=reading))
    assert "colour" in opening.standing_notice(draft_of("--exclusive", reading=site(f"{rules}\ncolour = 1")))


def test_only_a_different_request_that_can_run_replaces_a_preset():
    assert not opening.replaces_preset(draft_of("-c6"), "big")
    opening.save_preset(draft_of("-c6"), "big")
    assert [opening.replaces_preset(draft_of(line), "big") for line in ("-c6", "-c8", "-G99")] == [False, True, False]


def test_a_preset_from_a_script_is_completed_like_any_other(script):
    draft = draft_of(script(SOUND).name)
    opening.save_preset(draft, "mine")
    assert not presets.load_preset("mine").as_written and not opening.replaces_preset(draft, "mine")
