"""The sizes at the head of a GGUF file. The format's own package needs NumPy, and seconds for a vocabulary."""

import struct
from typing import Any, BinaryIO

from gputui.model.errors import InputError

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MOST_KEYS, _LONGEST = 1000, 2**16  # of a string or an array before the vocabulary
_AS_IN_CONFIG = {
    "block_count": "num_hidden_layers",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.sliding_window": "sliding_window",
    "context_length": "max_position_embeddings",
    "vocab_size": "vocab_size",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
}


def config_in(file: BinaryIO) -> dict[str, Any]:
    """The file's sizes, under the names that config.json has for them. It stops at the vocabulary."""
    if file.read(4) != b"GGUF":
        raise InputError("it is no GGUF file")
    if (version := _number(file, "I")) not in (2, 3):
        raise InputError(f"it is of GGUF version {version}, and gputui reads 2 and 3")
    _tensors, keys = _number(file, "Q"), _number(file, "Q")
    config: dict[str, Any] = {}
    for _ in range(min(keys, _MOST_KEYS)):
        key, type = _value(file, _STRING), _number(file, "I")
        if key == "tokenizer.ggml.tokens":
            _type, config["vocab_size"] = _number(file, "I"), _number(file, "Q")
            break
        config[_AS_IN_CONFIG.get(key.partition(".")[2], key)] = _value(file, type)
    return config


def _number(file: BinaryIO, code: str) -> Any:
    try:
        return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]
    except struct.error:
        raise InputError("its header is cut short") from None


def _value(file: BinaryIO, type: int) -> Any:
    if type in _NUMBERS:
        return _number(file, _NUMBERS[type])
    inner = _number(file, "I") if type == _ARRAY else None
    length = _number(file, "Q")
    if type not in (_STRING, _ARRAY) or inner == _ARRAY or length > _LONGEST:
        raise InputError("its header is damaged")
    return file.read(length).decode(errors="replace") if inner is None else [_value(file, inner) for _ in range(length)]
