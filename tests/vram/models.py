"""Writes models' files. Their weights are holes, which take no room on the disk."""

import json
import struct

LLAMA_8B = {
    "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32,
    "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072, "hidden_act": "silu",
    "tie_word_embeddings": False, "torch_dtype": "bfloat16",
}  # fmt: skip
LLAMA_8B_PARAMETERS = 8_030_261_248


def write_weights(path, size, dtype="BF16", tensors=1):
    each = size // tensors
    offsets = [[at * each, (at + 1) * each] for at in range(tensors)]
    header = {f"layers.{ends[0]}": {"dtype": dtype, "shape": [each // 2], "data_offsets": ends} for ends in offsets}
    data = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(data)) + data)
        file.truncate(8 + len(data) + size)


def write_model(folder, config=LLAMA_8B, size=2 * LLAMA_8B_PARAMETERS, shards=1, dtype="BF16", tensors=1):
    folder.mkdir(parents=True, exist_ok=True)
    if config is not None:
        (folder / "config.json").write_text(json.dumps(config))
    names = [f"model-{at:05}-of-{shards:05}.safetensors" for at in range(1, shards + 1)]
    for name in ["model.safetensors"] if shards == 1 else names:
        write_weights(folder / name, size // shards, dtype, tensors)
    if shards > 1:
        places = {f"{name}.layers.{at}.weight": name for name in names for at in range(tensors)}
        index = {"metadata": {"total_size": size}, "weight_map": places}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def gguf_head():
    """Llama 3 8B's, up to its vocabulary."""

    def string(text):
        return struct.pack("<Q", len(text)) + text.encode()

    sizes = {"block_count": 32, "embedding_length": 4096, "feed_forward_length": 14336, "context_length": 8192,
             "attention.head_count": 32, "attention.head_count_kv": 8}  # fmt: skip
    pairs = [string("general.architecture") + struct.pack("<I", 8) + string("llama")]
    pairs += [string("general.tags") + struct.pack("<IIQ", 9, 8, 2) + string("a") + string("b")]
    pairs += [string(f"llama.{key}") + struct.pack("<II", 4, value) for key, value in sizes.items()]
    pairs += [string("tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, 128256)]
    return b"GGUF" + struct.pack("<IQQ", 3, 291, len(pairs)) + b"".join(pairs)


def write_gguf(path, size):
    with open(path, "wb") as file:
        file.write(gguf_head())
        file.truncate(size)
    return path
