"""What a model's name tells: `8B`, `8x7B`, `30B-A3B`, `-AWQ`, `-FP8`."""

import re

from gputui.model.errors import InputError
from gputui.model.workload import WEIGHT_BYTES, Model, ModelShape, Precision, bytes_of

MOST_PARAMETERS = 10**14
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12, "": 1}
_NUMBER = r"(?P<number>\d{1,15}(?:[.,]\d{1,9})?)"
_BARE_SIZE = re.compile(rf"{_NUMBER} ?(?P<scale>[kmbt]?)")
# 1_8B and 7b1 are how some write 1.8B and 7.1B.
_SIZE_IN_NAME = re.compile(
    r"(?<![a-z\d])(?:(?P<experts>\d{1,3})x|(?P<effective>e))?"
    r"(?P<number>(?<=-)[01]_\d|\d{1,4}(?:\.\d{1,3})?)(?P<scale>[bm])(?P<tenths>(?<=b)\d)?(?![a-z\d])"
)
_ACTIVE = re.compile(r"(?<![a-z\d])a\d[\d.]*[bm](?![a-z\d])")
_COUNTS_EXPERTS = re.compile(r"b-\d+e(?![a-z\d])|llama-?4[-:]")
_SHARED, _OF_EACH_EXPERT = 0.25, 0.8  # Mixtral 8x7B has 47B parameters
_BEYOND_EFFECTIVE = 3.6e9  # Gemma's E4B has 8B
_PACKING = re.compile(r"awq|gptq|gguf")
_GGUF_BITS = re.compile(r"(?<![a-z\d])i?q([1-8])(?:_[01kxsmn]|(?![a-z\d]))")
# The first that a name has counts.
_STORED_AS: tuple[tuple[str, Precision], ...] = (
    (r"fp8", "fp8"),
    (r"int8|8.?bit|w8a", "int8"),
    (r"int4|4.?bit|w4a|nf4|fp4|awq|gptq", "int4"),
    (r"(?<![a-z])fp?32", "fp32"),
    (r"bf16", "bf16"),
    (r"(?<![a-z])fp?16", "fp16"),
    (r"gpt-oss", "int4"),
)
OVERFLOWS_FP16 = re.compile(r"(?i)gemma-?[2-9](?![\db])|glm-?4")


def model_by_name(text: str) -> Model:
    """The model that a name or a size stands for, with a usual shape."""
    name = text.rstrip("/").rpartition("/")[2]
    lower = name.lower()
    parameters = _parameters_in(lower, text)
    shape, packing = usual_shape(parameters), _PACKING.search(lower)
    precision = next((stored for pattern, stored in _STORED_AS if re.search(pattern, lower)), None)
    bits, is_gguf = _GGUF_BITS.search(lower), "gguf" in lower or ":" in lower  # as in Ollama's llama3.1:8b
    if bits or (is_gguf and not precision):  # llama.cpp quantises the embeddings too
        each = ((int(bits[1]) if bits else 4) + 0.9) / 8
        return Model(text, name, parameters, precision_for(each), round(parameters * each), shape, "name", "gguf")
    precision = precision or "bf16"
    stored = bytes_of(parameters, shape, WEIGHT_BYTES[precision])
    overflows = bool(OVERFLOWS_FP16.search(name))
    return Model(text, name, parameters, precision, stored, shape, "name", packing[0] if packing else "", overflows)


def _parameters_in(name: str, text: str) -> int:
    if bare := _BARE_SIZE.fullmatch(name):
        parameters = float(bare["number"].replace(",", ".")) * _SCALES[bare["scale"]]
        if not 1e4 <= parameters <= MOST_PARAMETERS:
            raise InputError(f"{text!r} is no number of parameters, such as 7B or 350M")
        return round(parameters)
    if re.fullmatch(rf"{_NUMBER} ?gi?b?", name):
        raise InputError(f"{text} is no number of parameters, such as 7B. For a size of card, give --vram {text}")
    sizes = list(_SIZE_IN_NAME.finditer(_ACTIVE.sub("", name)))
    if _COUNTS_EXPERTS.search(name) or (_ACTIVE.search(name) and not sizes):
        raise InputError(f"the name {text} counts only the experts that are active. {_what_to_give(text)}")
    # A later figure counts something else: its context, or the tokens that it was trained on.
    counts = [_counted(size) for size in sorted(sizes, key=lambda size: size["scale"])]
    if not counts or not counts[0]:
        unfound = f"{text} is no folder, is not in your Hugging Face cache, and has no size in its name"
        raise InputError(f"{unfound}. {_what_to_give(text)}")
    return max(counts) if "moe" in name else counts[0]


def _counted(size: re.Match[str]) -> int:
    number = (float(size["number"].replace("_", ".")) + int(size["tenths"] or 0) / 10) * _SCALES[size["scale"]]
    if size["experts"]:
        number *= _SHARED + int(size["experts"]) * _OF_EACH_EXPERT
    return round(number + _BEYOND_EFFECTIVE * bool(size["effective"]))


def _what_to_give(text: str) -> str:
    fetching = f", or first run: hf download {text} config.json" if re.fullmatch(r"\w[\w.-]*/[\w.-]+", text) else ""
    return f"Give its whole size, such as 8B, or its folder{fetching}"


def precision_for(bytes_each: float) -> Precision:
    """The precision of weights that take so many bytes each."""
    return "fp32" if bytes_each > 3 else "fp16" if bytes_each > 1.5 else "int8" if bytes_each > 0.8 else "int4"


def usual_shape(parameters: float) -> ModelShape:
    """The shape of today's language models of this size. At 8B it is about Llama 3's."""
    heads = max(1, round(32 * (parameters / 8e9) ** (1 / 3)))
    hidden, layers = 128 * heads, max(2, min(96, round(32 * (parameters / 8e9) ** 0.4)))
    vocab = min(128_256, int(parameters / 3 / hidden))
    tables = vocab * hidden * (2 if parameters > 5e9 else 1)
    return ModelShape(layers, hidden, 4 * hidden, heads, min(8, heads), 128, vocab, tables)
