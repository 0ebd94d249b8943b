import pytest

from gputui.gpus.identify import identify, undeclared_card, with_partitions
from gputui.model.node import Gres, Hardware
from tests.support import CORPUS, needs_corpus


def sizes(type, features="", ram_gb=512, *gres):
    return identify(type, features.split(), Hardware(32, ram_gb * 1024, gres=(Gres("gpu", type, 4), *gres))).sizes


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        *[("a100", (40, 80)), ("NVIDIA-A100-SXM4-80GB", (80,)), ("a10080gb", (80,)), ("TeslaV100_32", (32,))],
        *[("gh200_480gb", (96, 144)), ("nvidia_gh200_120gb", (96, 144)), ("gh200_96gb", (96,))],
        *[("mi250x", (64,)), ("amd_mi250_128gb", (64,)), ("k80_24gb", (12,)), ("h100_3g.40gb", (40,))],
        *[("a100_1g", ()), ("a100_mig", ()), ("a100_20gb", (20,)), ("a10g", (24,)), ("a1000", (8,))],
        *[("a100_64", (64,)), ("h10064gb", (64,)), ("h100", (80, 94)), ("rtx_a400", (4,)), ("rtx_a4000", (16,))],
        *[("amd_radeon_ai_pro_r9700", (32,)), ("r9700", (32,)), ("a10000", ())],
        *[("RTX6000Ada", (48,)), ("rtx6000", (24, 48, 96)), ("rtxa6000", (48,)), ("geforce_rtx_2080_ti", (11,))],
        *[("h100-nvl", (94,)), ("l40s", (48,)), ("max_1100", (48,)), ("rtx_4090_laptop", ()), ("volta", ())],
    ],
)
def test_types(type, expected):
    assert sizes(type) == expected


@pytest.mark.parametrize(
    ("type", "features", "ram_gb", "expected"),
    [
        ("a100", "80gb nvlink", 512, (80,)),
        ("a100", "64gb", 512, (64,)),
        ("h100", "gpu_mem:64GB", 512, (64,)),
        ("a100", "64gb", 64, (40, 80)),
        ("a100", "hbm80g", 512, (80,)),
        ("a100", "gpu40", 512, (40,)),
        ("a100", "gpu01", 512, (40, 80)),
        ("a100", "256gb", 256, (40, 80)),
        ("v100", "32gb", 32, (16, 32)),
        (None, "GPU_SKU:L40S GPU_MEM:48GB", 512, (48,)),
        (None, "H100-92GB", 512, (94,)),
        (None, "192gb", 192, ()),
        (None, "node4090 rack2", 512, ()),
        (None, "a100 v100", 512, ()),
        ("tesla", "v100 vram16", 512, (16,)),
        ("1g.10gb", "a100 80gb", 512, (10,)),
    ],
)
def test_features(type, features, ram_gb, expected):
    assert sizes(type, features, ram_gb) == expected


def test_an_h100_on_a_node_like_marenostrums_may_have_64_gb():
    identity = identify("h100", [], Hardware(160, 500_000, threads=2, gres=(Gres("gpu", "h100", 4),)))
    assert (identity.sizes, identity.holds(80 * 1024, 0)) == ((64, 80, 94), None)


def test_site_gres():
    assert sizes("a100", "", 512, Gres("gpumem", None, 80 * 2**30, consumable=False)) == (80,)


def test_a_size_feature_is_not_applied_where_a_node_has_two_types():
    assert sizes("p100", "16gb", 512, Gres("gpu", "t4", 2)) == (12, 16)


@needs_corpus
def test_the_names_that_sites_use():
    rows = [line.split("\t") for line in (CORPUS / "gpu-names.tsv").read_text().splitlines()[1:]]
    for name, truth in rows:
        ours = sizes(name)
        if truth == "?":
            assert len(ours) != 1, name
        else:
            true = [int(size) for size in truth.split(",")]
            assert ours and min(ours) <= 1.08 * min(true) and max(ours) >= 0.92 * max(true), name


@pytest.mark.parametrize(
    ("partitions", "features", "expected"),
    [
        ("gpu-v100 gpu-v100-32gb", "", (32,)),
        ("gpu_h200_debug all", "", (141,)),
        ("gpu-a100 gpu-h100", "", ()),
        ("gpu-a100-small", "", ()),
        ("gpu-a100-80gb", "l40s", (48,)),
    ],
)
def test_an_untyped_card_by_its_partitions(partitions, features, expected):
    features, hardware = tuple(features.split()), Hardware(32, 2**19, gres=(Gres("gpu", None, 4),))
    known = identify(None, features, hardware)
    assert with_partitions(known, tuple(partitions.split()), features, hardware).sizes == expected


@pytest.mark.parametrize(
    ("partition", "has_gpus"),
    [("gpu", True), ("h100", True), ("rtx-dev", True), ("normal", False), ("nogpu", False), ("a10", False)],
)
def test_a_node_that_declares_no_gpus(partition, has_gpus):
    assert (undeclared_card((partition,), (), Hardware(32, 2**19)) is not None) == has_gpus
