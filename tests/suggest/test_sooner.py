"""On the demo, whose partition `pool` is full: what starts sooner, by its own forecast."""

import shutil

import pytest

from gputui.forecast import runs
from tests.support import DEMO

HALF_A_DAY = "--partition=pool", "--cpus-per-task=4", "--mem=16G", "--time=12:00:00"


@pytest.fixture
def ask(gputui, monkeypatch, tmp_path):
    """Without the past jobs' waits, unless another snapshot is named."""
    monkeypatch.setattr(runs, "MOST_RUNS", 20)
    plain = shutil.copytree(DEMO, tmp_path / "demo", ignore=shutil.ignore_patterns("past.txt"))
    return lambda *words, snapshot=plain: gputui(*words, "--json", "--from", snapshot).json


@pytest.fixture
def only_pool(monkeypatch, tmp_path):
    (tmp_path / "site.toml").write_text('version = 1\nhidden_partitions = ["gpu", "debug", "win", "whole"]')
    monkeypatch.setenv("GPUTUI_SITE", str(tmp_path / "site.toml"))


def test_a_shorter_time_fits_a_gap_that_opens_later(ask, only_pool):
    answer = ask("check", "-G1", *HALF_A_DAY)
    first = answer["fixes"][0]
    assert first["summary"].startswith("Use --time=") and "instead of 12 h" in first["summary"]
    assert 0 < first["wait"]["likely"] <= answer["wait"]["likely"] / 2


def test_a_fix_has_the_wait_that_the_changed_request_gets_with_the_past_jobs_counted_in(ask, only_pool):
    first = ask("check", "-G1", *HALF_A_DAY, snapshot=DEMO)["fixes"][0]
    alone = ask("check", *first["options"], snapshot=DEMO)["wait"]
    assert first["wait"]["likely"] == pytest.approx(alone["likely"], rel=0.2)
    assert first["wait"]["basis"] == alone["basis"] and "jobs like it waited" in alone["basis"]


def test_more_partitions_never_look_slower_for_having_fewer_like_jobs(ask):
    asked = "-N1", "-G3", "-c12", "--mem=144G", "-t60", "--exclude=amp01,rtx01,rtx02,mixed01"
    one, both = (ask("check", "-p", names, *asked, snapshot=DEMO)["wait"] for names in ("pool", "pool,gpu"))
    assert both["likely"] <= one["likely"] and "jobs like it waited" in both["basis"]


def test_a_shell_is_offered_a_least_time_instead(ask, only_pool):
    assert ask("build", "-G1", *HALF_A_DAY)["fixes"][0]["summary"].startswith("Use --time-min=")


def test_the_fixes_keep_the_vram_and_come_soonest_first(ask):
    fixes = ask("check", "--gres=gpu:a6000:1", *HALF_A_DAY)["fixes"]
    waits = [fix["wait"]["likely"] for fix in fixes]
    assert waits == sorted(waits) and waits[0] == 0 < waits[-1]
    assert "A100: 80 GB" in fixes[0]["summary"] and not any("less than" in fix["summary"] for fix in fixes)


def test_fewer_gpus_are_not_offered_where_the_work_would_end_no_sooner(ask):
    answer = ask("check", "--partition=whole", "-G4", "-N1", "--time=12:00:00")
    assert answer["verdict"] == "waits" and not any("instead of 4" in fix["summary"] for fix in answer["fixes"])


def test_the_builder_waits_on_every_card_that_suffices(ask, monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 100)
    built = ask("build", "--vram", "45G", "-G3", "-t", "60")
    assert "--partition=pool,gpu" in built["options"]
    assert {name[:3] for fit in built["fits"] for name in fit["nodes"]} == {"poo", "amp"}
    assert not any("amp01" in fit["nodes"] for fit in built["fits"])  # its cards have 40 GB
