import pytest

from gputui.gpus.catalogue import cards, read_name
from tests.support import IDLE


@pytest.mark.parametrize(
    ("type", "flags", "sold", "ruled_out"),
    [
        *[(type, "--model 20.5B", [48], True) for type in ("l40s", "l40", "a40")],
        ("a6000", "--model 20.5B", [48], False),
        ("l40s", "--model 19B", [48], False),
        ("l40s", "--vram 48G", [48], False),
        ("l40s", "--vram 48G --model 7B", [48], False),
        ("l40s", "--vram 48G --model 20.5B", [48], True),
        ("b300", "--model 127B", [288], False),
        ("b300", "--model 129B", [288], True),
        ("a100", "--model 20.5B", [40, 80], None),
        ("gb10", "--model 54B", [128], False),
        ("mi308x", "--model 88B", [192], False),
    ],
)
def test_a_model_counts_real_bytes_and_vram_those_sold(gputui, tmp_path, type, flags, sold, ruled_out):
    (tmp_path / "nodes").write_text(f"NodeName=n CPUAlloc=0 CPUTot=8 Gres=gpu:{type}:1 RealMemory=9000 State=IDLE")
    (row,) = gputui("gpus", "--json", "--from", "nodes", *flags.split()).json["gpus"]
    assert (row["vram_gb"], row["ruled_out"]) == (sold, ruled_out)


def test_the_table_says_why_a_card_that_seems_large_enough_is_not(gputui):
    assert "ruled out: 46,068 MiB" in gputui("gpus", "--from", IDLE, "--model", "20.5B").out


def test_real_sizes_lie_a_little_under_those_sold():
    for card in cards().values():
        for real in card.real_sizes:
            assert real.sold_gb in card.sizes
            assert 0.9 < real.mib / (real.sold_gb * 1024) <= 1


@pytest.mark.parametrize("word", ["10gb", "1g.10gb", "ib100gb"])
def test_a_size_is_no_gb10(word):
    assert read_name(word).card is None


def test_build_counts_real_bytes_for_a_model_alone(gputui):
    build = ("build", "--json", "--from", IDLE, "--gres=gpu:l40s:1")
    assert "46,068 MiB" in gputui(*build, "--model", "20.5B").json["summary"]
    assert gputui(*build, "--vram", "48G").json["verdict"] == "starts"


def test_a_preset_keeps_its_model(gputui):
    build = ("build", "--json", "--from", IDLE)
    saved = gputui(*build, "--model", "20.5B", "--save-preset", "big").json["options"]
    assert "l40s" not in " ".join(saved)
    assert gputui(*build, "--preset", "big").json["options"] == saved
