"""The Cluster tab. Its figures are from the nodes.txt of the lab's busy campus."""

import re

import pytest

from gputui.cluster.nodeset import positions
from gputui.ui.cluster_tab import _matching
from tests.support import BUSY, IDLE, altered, cluster_of
from tests.ui.user import on_screen, screen


def figures(user, words):
    """A row without its meters."""
    return " ".join(re.sub("[■·▸]", "", user.row(words)).split())


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ("AMP", "amp01 amp02"),
        ("nvlink", "amp02 hop01 hop02"),
        ("nvlink amp", "amp02"),
        ("whole", "amp02"),
        ("drained", "wina"),
        ("idle hopper", "hop02"),
        ("p100", "mixed01"),
        ("hbm3", "hop01 hop02"),
        ("2080 ti", "winb"),
        ("amp hop", ""),
    ],
)
def test_the_filter_finds_nodes_by_name_feature_partition_state_and_card(wanted, names):
    cluster = cluster_of(BUSY)
    assert [cluster.nodes[at].name for at in positions(_matching(cluster, wanted))] == names.split()


@on_screen
async def test_a_wide_screen_adds_each_gpus_share_and_each_nodes_partitions():
    async with screen(size=(130, 40)) as user:
        await user.press("f8")
        assert figures(user, "Card") == "Card VRAM In use Free Queued Out Max time CPUs/GPU RAM/GPU Partitions"
        assert figures(user, "RTX 2080  ") == "RTX 2080 8 GB 5/8 0 - 2 days 10 100G gpu debug"
        assert figures(user, "V100") == "V100 32 GB " + "-" * 24 + " 0/2 0 1 node 5 days 8 128G win"
        assert figures(user, "H100") == "H100 80 GB 10/16 0 - 12 250G no access"
        assert f" {'■' * 9}{'·' * 15} " in user.row("RTX 2080  ") and "kinds" not in user.text
        assert user.row("rtx01") == (
            f"rtx01 {'■' * 12}{'·' * 4} 1/4 {'■' * 5}{'·' * 11} 28/40 {'■' * 4}{'·' * 12} 300G in use gpu debug"
        )
        heading, row = (next(row for row in user.text.splitlines() if words in row) for words in ("State", "rtx01"))
        assert (heading.index("State"), heading.index("Partitions")) == (row.index("in use"), row.index("gpu debug"))
        await user.resize(129, 40)
        assert "CPUs/GPU" not in user.text and figures(user, "rtx01") == "rtx01 1/4 28/40 300G in use"


@on_screen
async def test_a_chosen_card_lists_its_own_nodes_and_gpus_and_enter_asks_for_it():
    async with screen() as user:
        await user.press("f8", *["down"] * 8)
        user.sees("Nodes · 2 with RTX 2080")
        await user.press("up", "up")
        user.sees("Nodes · 1 with P100")
        assert figures(user, "mixed01") == "mixed01 2/2 10/12 85G in use"
        await user.press("up")
        assert figures(user, "mixed01") == "mixed01 0/2 10/12 85G in use"
        await user.press("enter")
        assert "--gres=gpu:t4:1" in user.command


@on_screen
async def test_the_list_of_nodes_scrolls_and_starts_afresh_for_a_filter():
    async with screen() as user:
        await user.press("f8")
        await user.comes_to_see("wina")
        await user.press("tab", "end")
        await user.comes_to_see("winb")
        assert "wina" not in user.text
        await user.press("/", "1")
        await user.comes_to_see("wina")
        await user.press("backspace", *"amp02", "enter")
        user.sees("Nodes · 1")
        assert figures(user, "All").startswith("All 2/4") and "RTX" not in user.text
        assert user.app.focused.id == "kinds"


@pytest.mark.parametrize(
    ("state", "words"), [("IDLE+POWERED_DOWN", "asleep: boots for a job"), ("IDLE+PLANNED", "promised to a queued job")]
)
@on_screen
async def test_a_node_that_only_seems_idle_says_why(tmp_path, state, words):
    async with screen(snapshot=altered(tmp_path, IDLE, nodes=("State=IDLE ", f"State={state} "))) as user:
        await user.press("f8")
        user.sees(words)
