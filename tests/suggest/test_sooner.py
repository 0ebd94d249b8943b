"""On the demo, whose partition `pool` is full: what starts sooner, by its own forecast."""

import pytest

from gputui.forecast import estimate

HALF_A_DAY = "--partition=pool", "--cpus-per-task=4", "--mem=16G", "--time=12:00:00"


@pytest.fixture
def ask(gputui, monkeypatch):
    monkeypatch.setattr(estimate, "MOST_RUNS", 20)
    return lambda *words: gputui(*words, "--json", "--demo").json


@pytest.fixture
def only_pool(monkeypatch, tmp_path):
    (tmp_path / "site.toml").write_text('version = 1\nhidden_partitions = ["gpu", "debug", "win", "whole"]')
    monkeypatch.setenv("GPUTUI_SITE", str(tmp_path / "site.toml"))


def test_a_shorter_time_fits_a_gap_that_opens_later(ask, only_pool):
    answer = ask("check", "-G1", *HALF_A_DAY)
    first = answer["fixes"][0]
    assert first["summary"].startswith("Use --time=") and "instead of 12 h" in first["summary"]
    assert 0 < first["wait"]["likely"] <= answer["wait"]["likely"] / 2


def test_a_shell_is_offered_a_least_time_instead(ask, only_pool):
    assert ask("build", "-G1", *HALF_A_DAY)["fixes"][0]["summary"].startswith("Use --time-min=")


def test_the_fixes_keep_the_vram_and_come_soonest_first(ask):
    fixes = ask("check", "--gres=gpu:a6000:1", *HALF_A_DAY)["fixes"]
    waits = [fix["wait"]["likely"] for fix in fixes]
    assert waits == sorted(waits) and waits[0] == 0 < waits[-1]
    assert "a100: 80 GB" in fixes[0]["summary"] and not any("less than" in fix["summary"] for fix in fixes)


def test_fewer_gpus_are_not_offered_where_the_work_would_end_no_sooner(ask):
    answer = ask("check", "--partition=whole", "-G4", "-N1", "--time=12:00:00")
    assert answer["verdict"] == "waits" and not any("instead of 4" in fix["summary"] for fix in answer["fixes"])


def test_the_builder_waits_on_every_card_that_suffices(ask):
    built = ask("build", "--vram", "45G", "-G3", "-t", "60")
    assert "--partition=pool,gpu" in built["options"]
    assert {name[:3] for fit in built["fits"] for name in fit["nodes"]} == {"poo", "amp"}
    assert not any("amp01" in fit["nodes"] for fit in built["fits"])  # its cards have 40 GB
