"""What a model's config.json and the size of its weights tell."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from gputui.gpus.model_names import MOST_PARAMETERS, OVERFLOWS_FP16, precision_for, usual_shape
from gputui.model.errors import InputError
from gputui.model.workload import QUANTISED, WEIGHT_BYTES, Model, ModelShape, Precision, bytes_of

Config = Mapping[str, Any]
# Each family of models has its own word for a size.
_KEYS = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers", "depth"),
    "decoder_layers": ("decoder_layers", "num_decoder_layers"),
    "hidden": ("hidden_size", "n_embd", "n_embed", "d_model", "dim"),
    "intermediate": (
        "intermediate_size",
        "ffn_hidden_size",
        "ffn_dim",
        "n_inner",
        "d_ff",
        "decoder_ffn_dim",
        "hidden_dim",
    ),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num"),
    "head_dim": ("head_dim", "d_kv", "kv_channels"),
    "vocab": ("vocab_size", "padded_vocab_size"),
    "context": ("max_position_embeddings", "n_positions", "seq_length", "max_seq_len", "max_source_positions"),
    "experts": ("num_local_experts", "num_experts", "n_routed_experts"),
    "active_experts": ("num_experts_per_tok", "experts_per_token", "moe_topk"),
    "expert_width": ("moe_intermediate_size",),
}
_OF_THE_LANGUAGE_MODEL = ("text_config", "llm_config", "language_config")
_DTYPES: dict[str, Precision] = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
_LARGEST_SIZE = 2**30
_LARGEST_FOR_IMAGES, _AN_IMAGE = 10**9, 512  # parameters; the tokens that an image counts as
_UNSTATED_VOCAB = 2**18  # Gemma 3 leaves its own out


class Weights(NamedTuple):
    bytes: int = 0  # 0 where they are not here
    precision: Precision | None = None  # where their header tells
    packing: str = ""
    is_sure: bool = True  # or else the files may be cut short, or be only a part of the model


def model_from(text: str, name: str, config: Config, weights: Weights) -> Model:
    """The model that a config and its weights describe. Either will do alone."""
    inner: Config = next((config[key] for key in _OF_THE_LANGUAGE_MODEL if isinstance(config.get(key), dict)), {})
    merged = {"vocab_size": _UNSTATED_VOCAB, **config, **inner} if inner else config
    try:
        shape, counted = _shape_and_parameters(merged)
        counted += _of_vision_tower(config)
    except InputError:
        if not weights.bytes:
            raise
        shape, counted = None, 0
    packing, precision = _quantisation(merged)
    if not weights.is_sure and weights.bytes < counted * (0.45 if precision else 1.8):
        weights = Weights()
    named = _DTYPES.get(str(merged.get("dtype") or merged.get("torch_dtype")))
    if weights.bytes and counted and not (precision or weights.precision or named):
        named = precision_for(weights.bytes / counted)
    precision = precision or weights.precision or named or "fp32"  # which is Transformers' default
    each, parameters = WEIGHT_BYTES[precision], counted
    if weights.bytes and not (counted and precision in QUANTISED):
        parameters = max(1, round(weights.bytes / each))
    if parameters > MOST_PARAMETERS:
        raise InputError(f"no model has {parameters:.3g} parameters")
    usual = usual_shape(parameters)
    if config and "vocab_size" not in merged and parameters < _LARGEST_FOR_IMAGES:  # it reads no text
        usual = usual._replace(vocab=0, embeddings=0, context=_AN_IMAGE)
    if shape and "tie_word_embeddings" not in merged and parameters >= counted + 0.9 * shape.embeddings:
        shape = shape._replace(embeddings=2 * shape.embeddings)  # the weights show an output table of its own
    return Model(
        text,
        name,
        parameters,
        precision,
        weights.bytes or bytes_of(parameters, shape or usual, each),
        shape or usual,
        ("files" if weights.bytes else "config") if shape else "weights",
        weights.packing or packing,
        bool(OVERFLOWS_FP16.search(str(merged.get("model_type")))),
    )


def _size(config: Config, *keys: str) -> int:
    """The first of these that the config has; 0 for none. Of a size for each layer, the largest."""
    for key in keys:
        value = config.get(key)
        if isinstance(value, list) and value and all(type(each) is int for each in value):
            value = max(value)
        if value is not None:
            if type(value) not in (int, float) or not 0 <= value <= _LARGEST_SIZE:
                raise InputError(f"its {key} is {value!r:.40}, which is no size")
            return int(value)
    return 0


def _shape_and_parameters(config: Config) -> tuple[ModelShape, int]:
    size = {name: _size(config, *keys) for name, keys in _KEYS.items()}
    if lacking := next((name for name in ("layers", "hidden", "heads") if not size[name]), None):
        raise InputError(f"it has no {_KEYS[lacking][0]}, and the weights are not here. Give a size, such as 7B")
    layers, hidden, heads, vocab = size["layers"] + size["decoder_layers"], size["hidden"], size["heads"], size["vocab"]
    has_one_kv_head = config.get("multi_query") is True and not config.get("new_decoder_architecture")
    kv_heads, head_dim = 1 if has_one_kv_head else size["kv_heads"] or heads, size["head_dim"] or hidden // heads
    rank = _size(config, "kv_lora_rank")
    attention = 2 * hidden * head_dim * (heads + kv_heads)
    if rank:
        head_dim = _size(config, "v_head_dim") + _size(config, "qk_rope_head_dim") // 2 or head_dim
        attention = heads * head_dim * (hidden + 2 * rank + (_size(config, "q_lora_rank") or hidden))
    met, in_all = _widths(config, size, layers)
    matrices = 3 if _is_gated(config) else 2
    tables = vocab * hidden * (2 if config.get("tie_word_embeddings") is False else 1)
    parameters = (layers + size["decoder_layers"]) * attention + matrices * hidden * in_all + tables
    window, context = _size(config, "sliding_window"), size["context"]
    if not vocab and (patch := _size(config, "patch_size")):
        context = (_size(config, "image_size") // patch) ** 2
    if context and (written := _size(config, "max_target_positions")):  # Whisper writes far fewer tokens than it hears
        vocab = vocab * written // context
    shape = ModelShape(layers, hidden, met, heads, kv_heads, head_dim, vocab, tables, context, window)
    latent = rank and rank + _size(config, "qk_rope_head_dim")
    return shape._replace(sliding_layers=_sliding_layers(config, layers) if window else 0, latent=latent), parameters


def _of_vision_tower(config: Config) -> int:
    with suppress(InputError):
        if isinstance(tower := config.get("vision_config"), dict):
            return _shape_and_parameters(tower)[1]
    return 0


def _widths(config: Config, size: Mapping[str, int], layers: int) -> tuple[int, int]:
    """The width of the feed-forward part that a token meets in one layer, and that of all layers and experts."""
    dense = size["intermediate"] or 4 * size["hidden"]
    if size["experts"] < 2:
        return dense, layers * dense
    expert = size["expert_width"] or dense
    shared = _size(config, "shared_expert_intermediate_size") or expert * _size(config, "n_shared_experts")
    step = _size(config, "interleave_moe_layer_step", "decoder_sparse_step", "expert_layer_period") or 1
    mixtures = max(1, layers - _size(config, "first_k_dense_replace")) // step
    if isinstance(pattern := config.get("hybrid_override_pattern"), str):  # a letter for each layer
        mixtures = layers = pattern.count("E")
    in_all = mixtures * (size["experts"] * expert + shared) + (layers - mixtures) * dense
    return (size["active_experts"] or 2) * expert + shared, in_all


def _is_gated(config: Config) -> bool:
    """Whether its feed-forward part has a third matrix, as Llama's has and GPT-2's has not."""
    words = " ".join(str(config.get(key)) for key in ("hidden_act", "hidden_activation", "feed_forward_proj"))
    has_layer_norm = any(key.startswith("layer_norm_eps") for key in config) or "activation_function" in config
    if config.get("mlp_hidden_act") == "relu2":
        return False
    return any(word in words for word in ("silu", "glu", "gated")) or not (has_layer_norm or "activation" in config)


def _sliding_layers(config: Config, layers: int) -> int:
    if isinstance(kinds := config.get("layer_types"), list):
        return min(layers, kinds.count("sliding_attention"))
    every = _size(config, "sliding_window_pattern") or {"gemma2": 2, "gemma3_text": 6}.get(
        str(config.get("model_type"))
    )
    return layers - layers // every if every else 0


def _quantisation(config: Config) -> tuple[str, Precision | None]:
    told = config.get("quantization_config")
    if not isinstance(told, dict) or not told:
        return "", None
    method, groups = str(told.get("quant_method") or "").lower(), told.get("config_groups")
    group = next(iter(groups.values()), None) if isinstance(groups, dict) else None
    weights = group.get("weights") if isinstance(group, dict) else None
    weights = weights if isinstance(weights, dict) else {}
    bits = told.get("bits") or weights.get("num_bits") or (8 if told.get("load_in_8bit") else 4)
    if "fp8" in f"{method} {told.get('quant_algo')}".lower() or (bits == 8 and weights.get("type") == "float"):
        return "", "fp8"
    return method if method in ("awq", "gptq") else "", "int8" if bits == 8 else "int4"
