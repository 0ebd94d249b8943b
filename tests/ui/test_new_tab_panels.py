"""The panels of the New tab: Run, the cards, Size, Fit and the verdict."""

import math
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from gputui.forecast.node_schedule import Span
from gputui.forecast.wait import Wait
from gputui.gpus.model_names import model_by_name
from gputui.gpus.need import CardNeed, need_of
from gputui.host.python_envs import Workspace
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.script_options import ScriptOptions
from gputui.model.workload import Workload
from gputui.report.inventory import card_list
from gputui.report.node_rows import Bar, Bars, NodeRow
from gputui.suggest.offers import Fix
from gputui.ui.controls import Picker
from gputui.ui.form.estimates import Estimates
from gputui.ui.new_tab import card_table, fit_figures, fit_panel, run_panels, verdict_panel
from gputui.ui.new_tab.tab import _sizes_in_effect
from tests.support import DEMO, cluster_of
from tests.ui.test_dialogs import opened
from tests.ui.user import on_screen, screen

HOUR, DAY = 3600, 86400


def words_of(rows):
    return [row.plain for row in rows]


def span(kind, start, end, gpus=1):
    return Span(kind, start, end, gpus, kind == "this")


# Fit


def node(name="n1", gpus=(2, 1, 1), cpus=(8, 0, 0), outcome="waits"):
    return NodeRow(1, name, Bars(Bar(*gpus), Bar(*cpus), Bar(8, 0, 0)), outcome, "its status")


@pytest.mark.parametrize(
    ("cpus", "bar"),
    [
        ((16, 4, 8), "■■████··"),
        ((100, 1, 1), "■█······"),
        ((100, 99, 1), "■■■■■■■█"),
        ((16, 13, 4), "■■■■■■××"),
        ((16, 0, 64), "××××××××"),
        ((0, 0, 0), "········"),
        ((16, None, 4), "?"),
    ],
)
def test_a_bar_shows_what_is_used_what_the_job_takes_and_what_it_lacks(cpus, bar):
    (row,) = fit_panel._Drawing([node(cpus=cpus)], {}, 80).body(5)
    assert row.plain.split()[3] == bar


def test_the_time_axis_uses_the_largest_unit_that_is_exact_and_cuts_no_label():
    labels = [fit_panel._label(seconds) for seconds in (1800, HOUR, 4500, 5400, DAY, 36 * HOUR)]
    assert labels == ["+30 min", "+1 h", "+75 min", "+1.5 h", "+1 d", "+36 h"]
    assert fit_panel._axis(HOUR, 24) == "now       +1 h      +2 h"
    assert fit_panel._axis(HOUR, 23) == "now       +1 h"


@pytest.mark.parametrize(
    ("spans", "seconds"),
    [
        ([span("this", 0, HOUR)], 2 * HOUR),
        ([span("this", 0, 60)], 1200),
        ([span("this", 0, 7 * DAY)], 2 * DAY),
        ([span("running", 0, HOUR), span("this", HOUR, 3 * HOUR)], 1.15 * 3 * HOUR),
        ([span("this", DAY, 9 * DAY)], 1.15 * 4 * DAY),
        ([span("running", 0, 5 * HOUR), span("running", 0, 2 * HOUR), span("queued", 0, HOUR)], 4 * HOUR),
        ([span("running", 0, 60)], 600),
        ([], 2 * HOUR),
    ],
)
def test_the_timeline_reaches_past_this_jobs_start_or_else_past_the_next_end(spans, seconds):
    assert fit_panel._seconds_to_show(spans) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("spans", "gpu", "is_ours", "lane"),
    [
        ([span("running", 0, 2), span("queued", 1, 4)], 0, False, "■■░░··"),
        ([span("running", 0, 2), span("queued", 1, 4)], 1, False, "·░····"),
        ([span("running", 0, math.inf), span("this", 2, 4)], 0, True, "■■██··"),
        ([span("running", 0, math.inf), span("this", 2, 4)], 0, False, "■■■■■■"),
        ([span("this", 0, 2), span("queued", 3, 5)], 0, True, "██·░░·"),
        ([span("running", 0, 2), span("reserved", 1, 4, 0)], 0, False, "■■▚▚··"),
        ([span("this", 1, 1.1)], 0, True, "·█····"),
    ],
)
def test_a_lane_shows_who_has_the_gpu_in_each_second(spans, gpu, is_ours, lane):
    assert "".join(mark.glyph for mark in fit_panel._lane(spans, gpu, is_ours, 10, 6)) == lane


def test_each_gpu_gets_a_lane_only_if_all_the_nodes_that_matter_still_fit():
    rows = [node(), node("n2", outcome="never"), node("n3", outcome=None)]
    drawing = fit_panel._Drawing(rows, {"n1": [span("running", 0, HOUR), span("this", 0, HOUR)]}, 54)
    assert drawing.heading().plain == "  Node  GPUs  CPUs      RAM       now       +1 h"
    assert words_of(drawing.body(3)) == [
        "◔ n1    ■█    ········  ········  ■■■■■■■■■■··········",
        "        its status                ██████████··········",
        "✗ n2    ■█    ········  ········  its status",
    ]
    assert [row.plain[-10:] for row in drawing.body(2)] == ["··········", "its status"]
    assert "██████████" in drawing.body(2)[0].plain
    assert drawing.legend().plain == "◔ later  ✗ never  ■ in use  █ this job  · free"


@pytest.mark.parametrize(
    ("cpus", "outcome", "words"),
    [
        ((8, 2, 4), "starts", "✓ CPUs 4 of 6 free"),
        ((8, 2, 4), "waits", "· CPUs 4 of 6 free"),
        ((8, 6, 4), "waits", "◔ CPUs 4, 2 free"),
        ((8, 8, 4), "waits", "◔ CPUs 4, none free"),
        ((8, None, 4), "waits", "· CPUs 4, use unknown"),
        ((8, 0, 9), "never", "✗ CPUs 9, has 8"),
    ],
)
def test_a_figure_sets_what_the_job_takes_against_what_is_free(cpus, outcome, words):
    assert fit_figures.figures(node(cpus=cpus, outcome=outcome), 4)[1].plain == words


@on_screen
async def test_the_timeline_and_the_other_nodes_wait_for_a_tall_terminal():
    async with screen("-p", "gpu", "--gres=gpu:a100:1", "-C", "40gb") as user:
        user.sees("Fit · amp01", "✓ GPUs 1 of 3 free", "STARTS NOW on an A100 with 40 GB")
        assert "this job" not in user.text and "not asked for" not in user.text
        await user.resize(80, 40)
        user.sees("amp01: ✓ GPUs 1 of 3 free", "█ this job", "not asked for: RTX 2080")
        assert user.text.count("Fit ·") == 1
        await user.resize(80, 24)
        user.sees("Fit · amp01", "✓ GPUs 1 of 3 free")


@on_screen
async def test_fit_tells_what_keeps_a_job_from_a_node_that_has_room():
    async with screen("-p", "win", "-w", "wina", "--gres=gpu:1") as user:
        assert "drained" in user.row("/ Find") and "✓" not in user.text


@pytest.mark.parametrize(("gpus", "lanes"), [(8, 8), (9, 1)])
def test_a_node_with_more_than_eight_gpus_has_one_lane(gpus, lanes):
    assert len(fit_panel._Drawing([node(gpus=(gpus, 0, 1))], {"n1": []}, 80).body(30)) == lanes


@pytest.mark.parametrize(("width", "cells"), [(89, 8), (90, 12)])
def test_the_bars_grow_on_a_wide_panel(width, cells):
    assert fit_panel._Drawing([node()], {}, width).body(1)[0].plain.split()[3] == "·" * cells


# The verdict


def test_the_headline_of_a_wait_says_whether_a_forecast_is_still_to_come():
    draft = opened("--gres=gpu:t4:1").draft
    steps = (Estimates(), Estimates(is_forecast=True), Estimates(wait=Wait(7200, 7200, 7200)))
    assert words_of(verdict_panel.headline(draft, step) for step in steps) == [
        " WAITS  for a T4 with 16 GB · estimating…",
        " WAITS  for a T4 with 16 GB",
        " WAITS  about 2 h for a T4 with 16 GB",
    ]


def test_a_doubt_makes_the_verdict_probable_and_is_named():
    assessment = opened().draft.build.assessment
    doubtful = SimpleNamespace(cluster=assessment.cluster, verdict=assessment.verdict._replace(doubts=("one", "two")))
    draft = SimpleNamespace(
        errors={}, awaits_the_site=False, build=SimpleNamespace(assessment=doubtful, script_fault="")
    )
    assert verdict_panel.headline(draft, Estimates()).plain == " PROBABLY STARTS NOW  on an RTX 2080 Ti with 11 GB"
    assert verdict_panel._detail(draft, Estimates()) == "1 GPU, 4 CPUs and 16G of RAM on winb (one)"
    draft.awaits_the_site = True
    assert verdict_panel.headline(draft, Estimates()).plain == " ASKING THE SITE… "
    assert verdict_panel._detail(draft, Estimates()) == "1 GPU, 4 CPUs and 16G of RAM on winb"


def test_a_field_that_cannot_be_read_is_named_and_hides_the_fixes():
    state = opened()._replace(estimates=Estimates(fixes=(Fix(None, None, "Less"),)))
    draft = replace(state.draft, errors={"memory": "no size", "time": "no time"})
    assert verdict_panel._detail(draft, state.estimates) == "RAM: no size"
    assert verdict_panel._advice(state._replace(draft=draft), 76, 3) == []


def test_the_chosen_fix_comes_first_then_the_faults_then_the_other_fixes_in_turn():
    fixes = tuple(Fix(None, None, name) for name in "ABC")
    estimates = Estimates(fixes=fixes, findings=(Finding(Code.STRAY_WORD, "stray"),))
    state = opened()._replace(estimates=estimates, fix_at=4)
    assert words_of(verdict_panel._advice(state, 76, 9)) == ["^F B  ^G 2/3", "! stray", "   C", "   A"]
    assert words_of(verdict_panel._advice(state, 76, 1)) == ["^F B  ^G 2/3"]
    porting = state._replace(estimates=estimates._replace(needs_porting=True), fix_at=0)
    assert verdict_panel._advice(porting, 76, 1)[0].plain.startswith("^F Port it from another cluster")


def test_a_fix_that_is_too_long_puts_its_gain_first_and_takes_a_second_row_if_there_is_one():
    state = opened()._replace(estimates=Estimates(fixes=(Fix(None, None, "Take fewer cards", "starts now"),)))
    assert words_of(verdict_panel._advice(state, 39, 3)) == ["^F Take fewer cards: starts now"]
    assert words_of(verdict_panel._advice(state, 38, 3)) == ["^F Starts now: Take fewer cards"]
    assert words_of(verdict_panel._advice(state, 30, 3)) == ["^F Starts now: Take fewer", "   cards"]
    assert words_of(verdict_panel._advice(state, 30, 1)) == ["^F Starts now: Take fewer …"]


def test_faults_and_pressing_advice_come_before_the_sites_remarks_and_no_cause_is_told_twice():
    state = opened("--gres=gpu:99")
    told = state.draft.build.assessment.verdict.causes[0].code
    codes = (Code.SITE_NOTICE, told, Code.HETEROGENEOUS_JOB, Code.FEW_CPUS, Code.PREEMPTABLE, Code.REPEATED_OPTION)
    state = state._replace(estimates=Estimates(findings=tuple(Finding(code, code.name.lower()) for code in codes)))
    shown = ["! few_cpus", "! preemptable", "! repeated_option", "Site_notice"]
    assert words_of(verdict_panel._advice(state, 76, 9)) == shown
    assert words_of(verdict_panel._advice(state, 76, 2)) == shown[:2]


# The cards


@pytest.mark.parametrize(
    ("need", "words"),
    [
        (CardNeed(), "1 more: no access"),
        (CardNeed(41 * 1024), "10 more: too small, or no access"),
        (need_of(Workload(model_by_name("7B"), "lora")), "8 more: too small, no bf16, no access"),
    ],
)
def test_the_fold_counts_its_cards_and_says_why_they_are_there(need, words):
    assert card_table._fold_words(card_list(cluster_of(DEMO), need), need) == words


def test_a_queue_or_a_use_that_is_hidden_is_not_shown_as_none():
    rows = [SimpleNamespace(kind=SimpleNamespace(key=key, total=4), free=None, out=0) for key in "ab"]
    queues = ({}, {"a": None, "b": None}, {"a": 0, "b": 0}, {"a": 2, "b": 3, "c": 9})
    assert [card_table.queue_cell(queued, rows).plain for queued in queues] == ["…", "?", "0", "5"]
    assert str(card_table.FreeGpus.of(rows)) == "?/8"


@on_screen
async def test_the_folded_cards_open_under_the_cursor_and_tell_why_they_do_not_suit():
    async with screen("--vram", "40G", size=(80, 44)) as user:
        user.sees("8 more: too small, or no access")
        await user.press("end")
        assert user.row("T4 ").split()[-1] == "small" and user.row("H100  ").split()[-1] == "closed"
        assert "8 more" not in user.text


@pytest.mark.parametrize(
    ("free", "out", "cell"),
    [(8, 0, "···· 8/8"), (2, 0, "■■■· 2/8"), (0, 0, "■■■■ 0/8"), (2, 4, "■·-- 2/8"), (0, 8, "---- 0/8")],
)
def test_a_cards_meter_is_filled_by_what_is_in_use(free, out, cell):
    assert card_table.FreeGpus(free, 8, out).cell(4, 3).plain == cell


@on_screen
async def test_at_80_by_24_every_whole_card_of_the_demo_is_in_view_the_largest_first():
    async with screen("--demo", snapshot=None) as user:
        names = re.findall(r"│  (\S.*?)  +[\d/]+ GB", user.text)
    assert names == ["A100", "L40S", "RTX A6000", "A100", "V100", "T4", "P100", "RTX 2080 Ti", "RTX 2080"]


# Run, Size and the script's page


@pytest.mark.parametrize(
    ("words", "remark", "description"),
    [
        (("job.sbatch",), "your script; F3 shows it", "job.sbatch"),
        (("--jupyter",), "", "JupyterLab on a GPU node, in your browser"),
        ((), "", "A shell on a GPU node, in this terminal"),
    ],
)
def test_the_run_panel_says_what_runs(script, words, remark, description):
    script()
    draft = opened(*words).draft
    assert (run_panels._remark(draft), run_panels._description(draft, 50).plain) == (remark, description)


def test_the_options_that_have_no_place_of_their_own_are_listed():
    options = ScriptOptions(launcher="torchrun", venv=".venv", conda="ml", check_gpus=True, jupyter=True)
    assert run_panels._options_in_use(options) == ["launcher torchrun", "conda ml", "check-gpus"]
    assert run_panels._options_in_use(ScriptOptions(conda="ml")) == []


def test_the_lower_border_offers_six_programs_or_else_names_the_modules_that_the_job_inherits():
    here = Workspace(tuple(SimpleNamespace(path=name) for name in "abcdefg"), (), ("cuda", "gcc"))
    requests = (("--script",), ("--monitor", "--", "true"), ("--module", "x", "--", "true"), ())
    assert [run_panels._footnote(opened(*words).draft, here).plain for words in requests] == [
        "↓ a · b · c · d · e · f",
        "monitor  with your modules: cuda gcc",
        "modules x",
        "",
    ]


def test_a_picker_explains_its_option_or_the_launcher_that_it_shows():
    launcher = Picker("launcher", "", ["single", "torchrun"])
    launcher.show("torchrun")
    assert run_panels.about_picker(launcher).startswith("One torchrun on each node")
    assert run_panels.about_picker(Picker("nsys", "")) == "Run under nsys profile."
    assert run_panels.about_picker(Picker("keep", "")).startswith("The GPU stays yours")


def test_the_preview_sets_off_directives_and_comments_or_says_why_there_is_no_script():
    assert [run_panels._style_of(row) for row in ("#SBATCH -G1", "  # note", "echo # x")] == ["cyan", "dim", ""]
    assert words_of(run_panels._script_lines(opened().draft)) == ["This request has no script of gputui's making."]


def test_the_size_fields_show_what_slurm_gives_a_script_that_leaves_them_out(script):
    assert _sizes_in_effect(opened(script("-G1 -c3 --mem-per-cpu=2G")).draft) == {"cpus": "3", "memory": "6G"}


@on_screen
async def test_the_line_above_the_keys_explains_a_rare_field_unless_the_size_panel_has_room_for_that():
    async with screen("--vram", "40G") as user:
        await user.press("f2")
        assert user.text.splitlines()[-2].strip() == "With this GPU: gpu and whole"
        user.sees("Account physics QOS normal", "Min VRAM 40G")
        assert "Soonest" not in user.text and "←→" not in user.text
        await user.resize(130, 40)
        assert user.text.splitlines()[-2].strip() == "" and user.text.count("With this GPU") == 1
        user.sees("Soonest", "Job 824 · running")
        await user.resize(129, 40)
        assert "Job 824" not in user.text


@on_screen
async def test_a_program_has_an_environment_under_sbatch_and_is_called_attended_under_salloc():
    Path(".venv/bin").mkdir(parents=True)
    for name in ("bin/activate", "pyvenv.cfg"):
        Path(".venv", name).touch()
    async with screen("--script", "--venv", ".venv", "--", "python", "a.py") as user:
        user.sees("Env ‹ .venv ›")
        await user.click("Env ‹")
        assert "Env ‹ none ›" in user.text and "Keep if" not in user.text
        await user.press("ctrl+t")
        assert "attended; ^T for sbatch" in user.text and "Env ‹" not in user.text
