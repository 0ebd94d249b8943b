"""What stands beside each field, and the sentence on its value."""

import pytest

from gputui.ui.form.hints import Hint, remark, size_hints
from tests.ui.test_draft import draft_of, reading_of


@pytest.mark.parametrize(
    ("line", "key", "text"),
    [
        ("-N2 --gres=gpu:RTX2080:3", "gpus", "6 in all"),
        ("--gres=gpu:RTX2080:3", "gpus", ""),
        ("--cpus-per-gpu=4", "cpus", "each GPU: 4 to 8"),
        ("-c4", "cpus", "4 to 8 per GPU"),
        ("--mem-per-gpu=8G", "memory", "for each GPU"),
        ("--mem-per-cpu=2G", "memory", "for each CPU"),
        ("--mem=8G", "memory", "system RAM"),
        ("-p gpu", "time", "up to 2 days"),
        ("-p debug", "time", "up to 30 min"),
        ("-p staff", "time", ""),
        ("-p nowhere", "time", ""),
    ],
)
def test_a_hint_tells_how_its_field_counts(line, key, text):
    assert size_hints(draft_of(line))[key].text == text


@pytest.mark.parametrize(
    ("options", "keys"), [("-c4 --mem=16G", []), ("-c1 --mem=16G", ["cpus"]), ("-c4 --mem=400G", ["memory"])]
)
def test_only_the_field_that_starves_or_strands_a_gpu_stands_out(options, keys):
    hints = size_hints(draft_of(f"-p gpu --gres=gpu:RTX2080:1 {options}"))
    assert [key for key, hint in hints.items() if hint.urgent] == keys


@pytest.mark.parametrize(("key", "other"), [("cpus", "memory"), ("memory", "cpus")])
def test_an_amount_that_is_left_out_is_the_sites_choice_except_in_a_script(script, key, other):
    hints = size_hints(draft_of().typed(key, "none"))
    assert hints[key].text == "site's choice" != hints[other].text
    assert size_hints(draft_of(script("-G 1").name))[key].text != "site's choice"


def test_an_unreadable_field_says_so_and_why():
    draft = draft_of().typed("memory", "lots")
    assert size_hints(draft)["memory"] == Hint("cannot be read", urgent=True)
    assert "'lots' is not a size" in remark(draft, "memory")


def test_the_range_of_cpus_is_the_sites(monkeypatch, tmp_path):
    (tmp_path / "site.toml").write_text("version = 1\ncpus_per_gpu = [2, 3]\n")
    monkeypatch.setenv("GPUTUI_SITE", "site.toml")
    assert size_hints(draft_of(reading=reading_of()))["cpus"].text == "2 to 3 per GPU"


@pytest.mark.parametrize(
    ("line", "key", "sentence"),
    [
        ("--gres=gpu:RTX2080:3 -c 10", "cpus", "3.33 for each GPU; this node's share is 10"),
        ("--gres=gpu:99", "cpus", ""),
        ("--gres=gpu:RTX2080:4 -t 180", "time", "At most 12 GPU-hours"),
        ("--gres=gpu:RTX2080:1", "partition", "With this GPU: gpu and debug"),
        ("-p gpu --gres=gpu:t4:9", "partition", "With this GPU: gpu"),
        ("", "account", "You have physics"),
        ("", "qos", "You have normal and short"),
        ("", "model", ""),
        ("", "name", ""),
    ],
)
def test_a_remark_has_the_requests_own_figures(line, key, sentence):
    assert remark(draft_of(line), key) == sentence


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("--gres=gpu:t4:1 --mem=20G", "20G of system RAM; the GPU's 16 GB of VRAM is on top."),
        ("--gres=gpu:t4:2 --mem=20G", "20G of system RAM. Each GPU has its own 16 GB of VRAM, not one pool."),
        ("--gres=gpu:t4:1 --mem-per-cpu=2G", "System RAM; the GPU's 16 GB"),
        ("--gres=gpu:t4:1 --mem=900G", "900G of system RAM; the GPU's 16 GB"),
    ],
)
def test_ram_is_told_apart_from_the_cards_vram(line, start):
    assert remark(draft_of(line), "memory").startswith(start)


def test_at_most_three_cards_are_described():
    assert remark(draft_of("--gres=gpu:t4:1"), "cards").startswith("T4: 16 GB (")
    assert remark(draft_of("-p gpu -G1 -c1 --mem=1G"), "cards").count(" GB (") == 3
