"""A model from its name, its folder, its GGUF file or the cache."""

import contextlib
import io
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.gpus.model_configs import Weights, model_from
from gputui.gpus.model_names import model_by_name
from gputui.gpus.need import need_of
from gputui.host import gguf
from gputui.host.model_files import find_model
from gputui.model.errors import InputError
from gputui.model.workload import USES, Workload
from tests.vram.models import LLAMA_8B, LLAMA_8B_PARAMETERS, gguf_head, write_gguf, write_model, write_weights

BYTES = 2 * LLAMA_8B_PARAMETERS


@pytest.mark.parametrize(
    ("name", "billions", "precision"),
    [
        ("7B", 7, "bf16"),
        ("350 m", 0.35, "bf16"),
        ("1,5b", 1.5, "bf16"),
        ("meta-llama/Llama-3.1-8B", 8, "bf16"),
        ("https://huggingface.co/Qwen/Qwen2.5-7B-Instruct-1M/", 7, "bf16"),
        ("mistralai/Mixtral-8x7B-v0.1", 46.7, "bf16"),
        ("Mixtral-8x22B", 141, "bf16"),
        ("Qwen/Qwen3-30B-A3B-FP8", 30, "fp8"),
        ("allenai/OLMoE-1B-7B-0924", 7, "bf16"),
        ("Qwen2.5-72B-Instruct-AWQ", 72, "int4"),
        ("Qwen2.5-7B-Instruct-GPTQ-Int8", 7, "int8"),
        ("unsloth/llama-3-8b-bnb-4bit", 8, "int4"),
        ("openai/gpt-oss-120b", 120, "int4"),
        ("gpt-oss-20b-BF16", 20, "bf16"),
        ("bloom-7b1", 7.1, "bf16"),
        ("Qwen-1_8B", 1.8, "bf16"),
        ("llama3_1_8b", 8, "bf16"),
        ("esm2_t33_650M_UR50D", 0.65, "bf16"),
        ("TinyLlama-1.1B-intermediate-step-1431k-3T", 1.1, "bf16"),
        ("gemma-3n-E4B-it", 7.8, "bf16"),
        ("llama3.1:8b", 8, "int4"),
        ("bartowski/Llama-3.2-3B-GGUF:Q8_0", 3, "int8"),
    ],
)
def test_a_name_tells_the_size_and_the_precision(name, billions, precision):
    model = find_model(name)
    assert (model.parameters / 1e9, model.precision) == (pytest.approx(billions, rel=0.04), precision)
    assert model.known_from == "name"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("microsoft/phi-4", "no size in its name.*hf download microsoft/phi-4 config.json"),
        ("Qwen1.5-MoE-A2.7B", "only the experts that are active"),
        ("Llama-4-Scout-17B-16E", "only the experts that are active"),
        ("80G", "give --vram 80G"),
        ("7", "no number of parameters"),
        ("./Llama-70B", "there is no folder or file"),
    ],
)
def test_a_name_that_tells_no_whole_size_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        find_model(name)


MIXTRAL = LLAMA_8B | {"vocab_size": 32000, "num_local_experts": 8, "num_experts_per_tok": 2}
QWEN3_MOE = LLAMA_8B | {
    "num_hidden_layers": 48, "hidden_size": 2048, "intermediate_size": 6144, "num_key_value_heads": 4, "head_dim": 128,
    "vocab_size": 151936, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
}  # fmt: skip
DEEPSEEK_V3 = LLAMA_8B | {
    "num_hidden_layers": 61, "hidden_size": 7168, "intermediate_size": 18432, "num_attention_heads": 128,
    "num_key_value_heads": 128, "vocab_size": 129280, "n_routed_experts": 256, "n_shared_experts": 1,
    "moe_intermediate_size": 2048, "first_k_dense_replace": 3, "kv_lora_rank": 512, "q_lora_rank": 1536,
    "qk_rope_head_dim": 64, "v_head_dim": 128,
}  # fmt: skip
GPT2 = {"n_layer": 12, "n_embd": 768, "n_head": 12, "vocab_size": 50257, "activation_function": "gelu_new"}


@pytest.mark.parametrize(
    ("config", "billions"),
    [(LLAMA_8B, 8.03), ({"text_config": LLAMA_8B}, 8.03), (MIXTRAL, 46.7), (QWEN3_MOE, 30.5), (DEEPSEEK_V3, 671),
     (GPT2, 0.124)],
)  # fmt: skip
def test_a_config_alone_counts_every_expert(tmp_path, config, billions):
    model = find_model(str(write_model(tmp_path / "m", config, shards=0)))
    assert (model.parameters / 1e9, model.known_from) == (pytest.approx(billions, rel=0.01), "config")


@pytest.mark.parametrize(
    ("told", "precision"),
    [
        ({"quant_method": "awq", "bits": 4}, "int4"),
        ({"quant_method": "gptq", "bits": 8}, "int8"),
        ({"quant_method": "fp8"}, "fp8"),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, "int8"),
        ({"config_groups": {"group_0": {"weights": {"num_bits": 8, "type": "float"}}}}, "fp8"),
    ],
)
def test_a_quantised_model_has_its_real_bytes_and_all_its_parameters(tmp_path, told, precision):
    model = find_model(str(write_model(tmp_path / "m", LLAMA_8B | {"quantization_config": told}, 5_700_000_000)))
    assert (model.precision, model.parameters) == (precision, pytest.approx(LLAMA_8B_PARAMETERS, rel=0.001))
    assert need_of(Workload(model)).model.weight_bytes == pytest.approx(5.7e9, rel=0.001)


def test_other_copies_and_an_optimizer_do_not_count(tmp_path):
    folder = write_model(tmp_path / "m", shards=4)
    for name in ("consolidated.safetensors", "model.fp16.safetensors", "pytorch_model.bin", "optimizer.pt"):
        write_weights(folder / name, BYTES)
    assert find_model(str(folder)).stored_bytes == pytest.approx(BYTES, rel=0.001)


@pytest.mark.parametrize(
    "files",
    [
        {"mm_projector.bin": 42 * 10**6},
        {"pytorch_model.bin": BYTES, "value_head.safetensors": 10**5},
        {"pytorch_model.bin": BYTES // 2},
        {"model.safetensors": BYTES, **{f"model-0000{at}-of-00002.safetensors": BYTES // 2 for at in (1, 2)}},
    ],
)
def test_stray_and_partial_files_do_not_pass_for_the_model(tmp_path, files):
    folder = write_model(tmp_path / "m", shards=0)
    os.mkfifo(folder / "pipe.gguf")
    for name, size in files.items():
        write_weights(folder / name, size)
    assert find_model(str(folder)).stored_bytes == pytest.approx(BYTES, rel=0.001)


def test_whole_files_overrule_an_index_and_a_config_of_another_precision(tmp_path):
    folder = write_model(tmp_path / "m", LLAMA_8B | {"torch_dtype": "float32"}, shards=4)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {"total_size": 2 * BYTES}}))
    model = find_model(str(folder))
    assert (model.precision, model.parameters) == ("bf16", pytest.approx(LLAMA_8B_PARAMETERS, rel=0.001))


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 999), lambda path: path.write_text("oid")])
@pytest.mark.parametrize("shard", range(1, 6))
def test_a_download_that_is_not_complete_counts_in_full(tmp_path, harm, shard):
    folder = write_model(tmp_path / "m", shards=5)
    harm(folder / f"model-0000{shard}-of-00005.safetensors")
    assert find_model(str(folder)).stored_bytes == BYTES


BROKEN = [
    ('{"hidden_size": 40', "is not valid JSON"),
    ("[]", "is not a model's config"),
    ('{"model_type": "resnet"}', "it has no num_hidden_layers"),
    (json.dumps(LLAMA_8B | {"hidden_size": "big"}), "its hidden_size is 'big'"),
    (json.dumps(LLAMA_8B | {"vocab_size": -1}), "its vocab_size is -1"),
]


@pytest.mark.parametrize(("text", "cause"), BROKEN)
def test_a_broken_config_is_named_or_the_weights_tell_the_size(tmp_path, text, cause):
    folder = write_model(tmp_path / "m", shards=0)
    (folder / "config.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        find_model(str(folder))
    write_weights(folder / "model.safetensors", BYTES)
    model = find_model(str(folder))
    assert (model.known_from, model.parameters) == ("weights", pytest.approx(LLAMA_8B_PARAMETERS, rel=0.001))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_an_editor_saves_it(tmp_path, encoding):
    folder = write_model(tmp_path / "m", shards=0)
    clean = find_model(str(folder))
    (folder / "config.json").write_bytes(json.dumps(LLAMA_8B, indent=1).replace("\n", "\r\n").encode(encoding))
    assert find_model(str(folder)) == clean


def test_the_cache_is_read_at_its_main_branch(tmp_path, monkeypatch):
    repository = tmp_path / "hf" / "hub" / "models--acme--Chat-1B"
    write_model(repository / "snapshots" / "aaa", GPT2, shards=0)
    write_model(repository / "snapshots" / "bbb")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("bbb")
    assert find_model("acme/Chat-1B").known_from == "name"
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for text in ("acme/Chat-1B", "chat-1b", str(repository), f"{repository}/snapshots/bbb/config.json"):
        model = find_model(text)
        assert (model.name, model.known_from, round(model.parameters / 1e9)) == ("Chat-1B", "files", 8)


def test_an_adapter_counts_as_its_base_model(tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "org/Base-13B"}')
    assert find_model(str(tmp_path)).parameters == 13e9
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(tmp_path)}))
    with pytest.raises(InputError, match="neither a config"):
        find_model(str(tmp_path))


def test_a_pipeline_adds_up_its_parts(tmp_path):
    (tmp_path / "model_index.json").write_text("{}")
    write_model(tmp_path / "unet", None, 5 * 10**9)
    write_model(tmp_path / "text_encoder", None, 10**9)
    assert find_model(str(tmp_path)).stored_bytes == pytest.approx(6e9, rel=0.001)


def test_a_gguf_file_has_its_own_size_and_shape(tmp_path):
    model = find_model(str(write_gguf(tmp_path / "x.gguf", 4_900_000_000)))
    assert (model.stored_bytes, model.precision, model.shape[:7]) == (
        4.9e9,
        "int4",
        (32, 4096, 14336, 32, 8, 128, 128256),
    )
    for part in (1, 2):
        write_gguf(tmp_path / f"y-0000{part}-of-00002.gguf", 4 * 10**9)
    assert find_model(str(tmp_path / "y-00002-of-00002.gguf")).stored_bytes == 8e9
    with pytest.raises(InputError, match=r"has x\.gguf and y-\*\.gguf; name one"):
        find_model(str(tmp_path))


@pytest.mark.parametrize(("size", "cause"), [(2, "no GGUF file"), (60, "cut short"), (10**6, "not complete")])
def test_a_gguf_file_that_is_cut_short_is_refused(tmp_path, size, cause):
    with pytest.raises(InputError, match=cause):
        find_model(str(write_gguf(tmp_path / "x.gguf", size)))


def has_a_need(model):
    return all(0 < need_of(Workload(model, use), gpus=gpus).gb < 1e30 for use in USES for gpus in (1, 3))


@given(st.text("0123456789.-_xXbBmMaAeEq:/ ", max_size=14) | st.text(max_size=20))
def test_any_name_has_a_need_or_a_message(name):
    with contextlib.suppress(InputError):
        assert has_a_need(model_by_name(name))


VALUES = st.none() | st.booleans() | st.integers(-1, 2**31) | st.floats() | st.text(max_size=3)
KEYS = st.sampled_from([*DEEPSEEK_V3, "text_config", "vision_config", "quantization_config", "layer_types", "bits"])


@given(
    st.dictionaries(KEYS, VALUES | st.lists(VALUES) | st.dictionaries(KEYS, VALUES), max_size=3), st.integers(0, 10**12)
)
def test_any_config_has_a_need_or_a_message(changes, size):
    with contextlib.suppress(InputError):
        assert has_a_need(model_from("m", "m", DEEPSEEK_V3 | changes, Weights(size)))


@given(st.integers(0, len(gguf_head())), st.binary(max_size=9))
def test_any_gguf_head_has_sizes_or_a_message(at, noise):
    with contextlib.suppress(InputError):
        assert isinstance(gguf.config_in(io.BytesIO(gguf_head()[:at] + noise + gguf_head()[at + len(noise) :])), dict)


@pytest.mark.parametrize(
    ("name", "published_bytes"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 134_515_008 * 2),
        ("sentence-transformers/all-MiniLM-L6-v2", 22_713_728 * 4),
        ("openai/whisper-tiny", 37_760_640 * 4),
    ],
)
def test_the_weights_of_real_models(request, monkeypatch, gputui, name, published_bytes):
    hub, cache = pytest.importorskip("huggingface_hub"), request.config.cache.mkdir("models")
    try:
        for file in ("config.json", "model.safetensors"):
            hub.hf_hub_download(name, file, cache_dir=cache)
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    answer = gputui("gpus", "--demo", "--json", "--model", name).json
    assert answer["model"]["known_from"] == "files"
    assert answer["vram_parts"]["weights"] * 2**30 == pytest.approx(published_bytes, rel=0.01)
