"""The formula, and the cards that it chooses."""

from statistics import median

import pytest

from tests.support import IDLE, TESTS, codes
from tests.vram.models import LLAMA_8B, write_model
from tests.vram.score import rows_of, times_the_peak


@pytest.mark.parametrize("name", ["peaks.tsv", "more_peaks.tsv", "unseen_peaks.tsv"])
def test_it_is_enough_for_nine_in_ten_published_peaks(name):
    ratios = [times_the_peak(row) for row in rows_of(TESTS / "vram" / name)]
    assert sum(ratio < 1 for ratio in ratios) <= len(ratios) / 10
    assert median(ratios) <= 1.4


@pytest.fixture
def build(gputui, tmp_path):
    write_model(tmp_path / "llama")
    return lambda words: gputui("build", "--json", "--from", IDLE, *words.split()).json


@pytest.fixture
def ruled_out(gputui):
    def of(words):
        rows = gputui("gpus", "--json", "--from", IDLE, *words.split()).json["gpus"]
        return {row["model"].removeprefix("NVIDIA ") for row in rows if row["ruled_out"]}

    return of


@pytest.mark.parametrize("use", ["infer", "serve", "lora", "qlora", "full"])
def test_the_parts_add_up_to_the_need(build, use):
    answer = build(f"--model llama --for {use}")
    parts, trains = answer["vram_parts"], use not in ("infer", "serve")
    assert 0 <= answer["vram_needed_gb"] - sum(parts.values()) < 0.11
    assert [bool(parts[name]) for name in ("gradients", "optimizer", "kv_cache")] == [trains, trains, not trains]


def test_the_kv_cache_has_128_kib_a_token(build):
    assert build("--model llama --for serve --tokens 8k --batch-size 4")["vram_parts"]["kv_cache"] == 4


def test_sliding_layers_and_latent_attention_cache_less(build, tmp_path):
    write_model(tmp_path / "sliding", LLAMA_8B | {"sliding_window": 1024, "sliding_window_pattern": 2})
    write_model(tmp_path / "latent", LLAMA_8B | {"kv_lora_rank": 448, "qk_rope_head_dim": 64})
    caches = [
        build(f"--model {name} --for serve --tokens 8k")["vram_parts"]["kv_cache"] for name in ("sliding", "latent")
    ]
    assert caches == [0.5625, 0.25]


def test_only_what_shards_is_divided(build):
    for use, split in (("serve", "tensor parallel"), ("full", "FSDP or ZeRO-3")):
        one, four = (build(f"--model llama --for {use} {gpus}") for gpus in ("-G1", "-N2 --gres=gpu:2"))
        assert (one["model"]["split"], four["model"]["split"]) == (None, split)
        for part in ("weights", "gradients", "optimizer", "kv_cache"):
            assert four["vram_parts"][part] == pytest.approx(one["vram_parts"][part] / 4, rel=1e-4)
        assert four["vram_parts"]["activations"] == one["vram_parts"]["activations"]
    eight, sixteen = (build(f"--model llama --for serve -G{gpus}")["vram_parts"]["kv_cache"] for gpus in (8, 16))
    assert eight == sixteen  # it has 8 heads of keys
    for model in ("llama", "70B"):
        assert build(f"--model {model} --for serve -G3")["model"]["split"] == "pipeline parallel"


def test_a_server_halves_an_fp32_checkpoint(build, tmp_path):
    write_model(tmp_path / "wide", size=2**35, dtype="F32")
    assert [round(build(f"--model wide --for {use}")["vram_parts"]["weights"]) for use in ("infer", "serve")] == [
        32,
        16,
    ]


def test_a_card_of_unknown_size_is_taken_with_a_warning(gputui, tmp_path):
    (tmp_path / "nodes").write_text("NodeName=n CPUAlloc=0 CPUTot=8 Gres=gpu:1 RealMemory=90000 State=IDLE")
    answer = gputui("build", "--json", "--from", "nodes", "--model", "1B").json
    assert (answer["verdict"] != "never", "model-too-large" in codes(answer)) == (True, True)


def test_the_earlier_flags_keep_their_meaning(build):
    def need(words):
        return build(f"--model {words}")["vram_needed_gb"]

    assert need("7B --training") == need("7B --for full")
    assert need("7B --training --precision int4") == need("7B --for qlora") < need("7B --for lora")
    assert need("7B --for lora") < need("7B --for lora --no-recompute")
    assert need("7B --vram 60G") == 60


def test_a_precision_that_is_needed_rules_cards_out(ruled_out):
    older = {"P100", "T4", "V100", "RTX 2080", "RTX 2080 Ti"}
    assert ruled_out("--model 100M") == ruled_out("--model 100M --for lora --precision fp16") == set()
    assert ruled_out("--model 100M --precision bf16") == ruled_out("--model 100M --for full") == older
    assert ruled_out("--model gemma-3-270m") == older
    assert ruled_out("--model 100M --for serve") == {"P100"}
    assert {"A100", "L40S", "H100"} & ruled_out("--model Qwen3-0.6B-FP8") == {"A100"}


def test_where_fp16_serves_it_says_so(build):
    assert "use-fp16" in codes(build("--model 3B --gres=gpu:t4:1"))
    assert "use-fp16" not in codes(build("--model 3B --gres=gpu:t4:1 --precision fp16")) | codes(build("--model 20B"))
    refused = build("--model 100M --training --gres=gpu:p100:1")
    assert (refused["verdict"], "--precision fp16" in refused["summary"]) == ("never", True)
    assert "p100" not in " ".join(refused["fixes"][0]["options"])


def test_more_cards_are_offered_where_one_is_not_enough(build):
    answer = build("--model 70B")
    (fix,) = answer["fixes"]
    assert (answer["verdict"], fix["verdict"]) == ("never", "starts")
    assert fix["summary"].startswith("Use --gres=gpu:a100:2 --constraint=80gb (2 GPUs, split by")
    assert build(f"--model 70B {' '.join(fix['options'])}")["verdict"] == "starts"
    assert build("--model 70B -G4")["verdict"] == "starts"


@pytest.mark.parametrize(
    ("words", "lower"),
    [
        ("70B -G2 --for serve", "--tokens 16384"),
        ("70B", "--precision int4"),
        ("8B --for full", "--for lora"),
        ("8B --for lora --batch-size 32", "--batch-size 8"),
    ],
)
def test_the_mildest_change_that_fits_is_named(build, words, lower):
    assert build(f"--model {words}")["summary"].endswith(f"With {lower} it fits.")
    assert build(f"--model {words} {lower}")["verdict"] == "starts"


def test_a_chosen_card_is_offered_twice_over_and_so_is_a_larger_one(build):
    offered = [" ".join(fix["options"]) for fix in build("--model 30B --gres=gpu:l40s:1")["fixes"]]
    assert ["gpu:a100:1" in offered[0], "gpu:l40s:2" in offered[1]] == [True, True]


def test_no_fix_takes_away_gpus_that_the_model_needs(build):
    def fewest(words):
        return min(
            sum(f"gpu:a100:{n}" in " ".join(fix["options"]) and n for n in range(9)) for fix in build(words)["fixes"]
        )

    assert fewest("--vram 80G --gres=gpu:a100:8") == 4
    assert build("--model 200B --gres=gpu:a100:8")["fixes"] == []


def test_system_ram_is_enough_to_load_the_weights(build):
    assert "--mem=135G" in build("--model 70B --for qlora")["options"]
    assert "ram-for-model" in codes(build("--model 30B --mem=16G"))
    assert "ram-for-model" not in codes(build("--model 30B"))


def test_a_preset_outlives_its_folder_and_takes_other_flags(build, tmp_path):
    saved = build("--model llama --for lora --save-preset tune")
    (tmp_path / "llama").rename(tmp_path / "gone")
    assert build("--preset tune")["model"] == saved["model"]
    assert build("--preset tune --tokens 512")["vram_needed_gb"] < saved["vram_needed_gb"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--for lora", "--for goes with --model"),
        ("--model 7B --for tune", "--for: 'tune' is none of infer, serve, lora, qlora or full"),
        ("--model 7B --precision fp7", "--precision: 'fp7' is none of"),
        ("--model 7B --tokens 0", "--tokens: "),
        ("--model 7B --batch-size 99999999999", "--batch-size: "),
        ("--model 7B --training --for serve", "--training means --for full"),
    ],
)
def test_a_wrong_flag_is_named(gputui, words, cause):
    ran = gputui("gpus", "--demo", *words.split())
    assert (ran.status, cause in ran.err) == (2, True)


def test_a_scripts_own_batch_size_stays_its_own(gputui, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/bash\n#SBATCH -G1\npython t.py $@\n")
    for command in ("build", "check"):
        ran = gputui(command, "--demo", "--json", "sbatch", "job.sh", "--batch-size", "32")
        assert (ran.json["command"].endswith("job.sh --batch-size 32"), ran.err) == (True, "")
    ran = gputui("build", "--demo", "--json", "job.sh", "--model", "7B", "--batch-size", "32")
    assert (ran.json["model"]["batch_size"], "takes --model, --batch-size for itself" in ran.err) == (32, True)
