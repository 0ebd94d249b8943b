"""How a card is spelt, by itself and in a sentence."""

import pytest

from gputui.gpus.identify import identify
from gputui.gpus.kinds import GpuKind
from gputui.gpus.vram import cards_in_words
from gputui.model.node import Hardware


def kind(type):
    return GpuKind("gpu", type, identify(type, (), Hardware(1, 1)), 1, 1)


@pytest.mark.parametrize(
    ("type", "label"),
    [
        ("a6000", "RTX A6000 48 GB"),
        ("nvidia_a100-sxm4-80gb", "A100 80 GB"),
        ("RTX2080", "RTX 2080 8 GB"),
        ("1g.10gb", "MIG 1g.10gb"),
        ("a100_3g.40gb", "A100 3g.40gb"),
        ("fast", "fast"),
        (None, "unnamed"),
    ],
)
def test_a_card_has_the_catalogues_name_whatever_slurm_calls_it(type, label):
    assert kind(type).label == label


@pytest.mark.parametrize(
    ("types", "count", "words"),
    [
        (["a100_40gb"], 1, "an A100 with 40 GB"),
        (["a100_40gb", "a100_80gb"], 1, "an A100 with 40 or 80 GB"),
        (["l40s"], 4, "4 L40S GPUs with 48 GB each"),
        (["l40s"], 1, "an L40S with 48 GB"),
        (["a6000"], 1, "an RTX A6000 with 48 GB"),
        (["mi210"], 1, "an MI210 with 64 GB"),
        (["1g.10gb"], 1, "a MIG 1g.10gb with 10 GB"),
        (["t4", "l4"], 1, "a T4 or L4 with 16 or 24 GB"),
        (["t4", "l4", "a40"], 1, "any of 3 kinds with 16 to 48 GB"),
        (["t4", "fast"], 1, "a T4 or fast"),
        ([None], 1, ""),
        ([], 1, ""),
    ],
)
def test_a_sentence_names_every_card_that_the_job_may_get(types, count, words):
    assert cards_in_words(list(map(kind, types)), count) == words


def test_the_vram_gives_way_where_the_room_is_short():
    assert cards_in_words([kind("t4"), kind("l4")], 4, widest=30) == "4 T4 or L4 GPUs"
