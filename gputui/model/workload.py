"""A machine-learning model, and what the user does with it."""

from typing import Literal, NamedTuple, get_args

Use = Literal["infer", "serve", "lora", "qlora", "full"]
USES: dict[Use, str] = {
    "infer": "inference",
    "serve": "serving",
    "lora": "LoRA",
    "qlora": "QLoRA",
    "full": "full training",
}
Precision = Literal["fp32", "bf16", "fp16", "fp8", "int8", "int4"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
QUANTISED = ("fp8", "int8", "int4")
# Four-bit formats keep a scale for each group of weights.
WEIGHT_BYTES: dict[Precision, float] = {"fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "int8": 1, "int4": 0.56}
# What moves the Hugging Face cache: these name its folder, and the last two one that lies above it.
HUB_VARIABLES = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE")
CACHE_VARIABLES = (*HUB_VARIABLES, "HF_HOME", "XDG_CACHE_HOME")


class ModelShape(NamedTuple):
    """The sizes of a transformer that its memory depends on."""

    layers: int
    hidden: int
    intermediate: int  # of a mixture, the width of all the experts that one token meets
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int  # the logits for each token
    embeddings: int  # the parameters of its input and output tables, which are never quantised
    context: int = 0  # the most tokens; 0 where nothing tells
    window: int = 0  # the tokens that a sliding layer looks back on
    sliding_layers: int = 0
    latent: int = 0  # what a layer caches of a token, where it compresses keys and values


class Model(NamedTuple):
    text: str  # what finds it again: a name, a size or a whole path
    name: str
    parameters: int  # with all of a mixture's experts
    precision: Precision  # as it is stored
    stored_bytes: int
    shape: ModelShape
    known_from: Literal["files", "config", "weights", "name"]  # the last two assume a usual shape
    packing: str = ""  # such as awq or gguf
    overflows_fp16: bool = False

    @property
    def shape_is_known(self) -> bool:
        return self.known_from in ("files", "config")


class Workload(NamedTuple):
    """What the user said of the work. None and 0 leave the choice to gputui."""

    model: Model | None = None
    use: Use = "infer"
    precision: Precision | None = None
    batch_size: int = 0
    tokens: int = 0
    recompute: bool = True  # gradient checkpointing

    @property
    def trains(self) -> bool:
        return self.use not in ("infer", "serve")


def bytes_of(parameters: float, shape: ModelShape, each: float) -> int:
    """The size of weights that take `each` bytes, but for the embeddings, which take at least two."""
    tables = min(shape.embeddings, parameters)
    return round((parameters - tables) * each + tables * max(each, 2))
