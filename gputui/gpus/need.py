"""What a card must have for the user's work: the VRAM that a model takes, and the precisions that it computes in.

docs/vram.md gives the formula in words. tests/vram holds it against published peaks.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gputui.gpus.identify import GpuIdentity
from gputui.gpus.kinds import GpuKind
from gputui.model.workload import QUANTISED, WEIGHT_BYTES, Model, Precision, Use, Workload, bytes_of

GB = 2**30
HEADROOM = 0.1
SPLITS = (2, 4, 8, 16, 32, 64)  # the numbers of GPUs that are offered for one model
_CUDA, _TRAINING_BUFFERS = 1 * GB, 2.5 * GB
_LOADER = 4 * GB  # of system RAM, for Python and its libraries
_TOKENS = {"infer": 4096, "serve": 32768, "lora": 2048, "qlora": 2048, "full": 2048}
_LORA_RANK = 32
_UNDERSTATED, _MOST_UNDERSTATED = 0.7e9, 0.25  # parameters that a name leaves out: Qwen2.5-7B has 7.6B
# NVIDIA's compute capability
_FIRST_WITH_FP16, _FIRST_FOR_KERNELS, _FIRST_FOR_AWQ = 6.0, 7.0, 7.5


class VramParts(NamedTuple):
    """On each GPU, in GB."""

    weights: float
    gradients: float
    optimizer: float
    activations: float
    kv_cache: float
    overhead: float  # CUDA's own share, and headroom


@dataclass(frozen=True)
class ModelNeed:
    """A workload on so many GPUs, with a default for all that the user left out."""

    model: Model
    given: Workload
    gpus: int = 1

    def on(self, gpus: int) -> "ModelNeed":
        return replace(self, gpus=max(1, gpus))

    @property
    def on_each(self) -> str:
        """The words that follow a size, where several GPUs share the model."""
        return f" on each of {self.gpus} GPUs" if self.gpus > 1 else ""

    @property
    def use(self) -> Use:
        """Whole numbers have no gradients, so to train such weights means to train adapters."""
        return "qlora" if self.given.use == "full" and self.precision in ("int8", "int4") else self.given.use

    @property
    def trains(self) -> bool:
        return self.given.trains

    @cached_property
    def precision(self) -> Precision:
        """Of the weights on the GPU."""
        named, stored = self.given.precision, self.model.precision
        if quantised := next((one for one in (named, stored) if one in QUANTISED), None):
            return quantised
        if self.given.use == "qlora":
            return "int4"
        is_recast = stored == ("fp16" if self.trains else "fp32" if self.given.use == "serve" else None)
        return named or ("bf16" if is_recast else stored)

    @property
    def batch_size(self) -> int:
        return self.given.batch_size or 1

    @property
    def tokens(self) -> int:
        return self.given.tokens or min(_TOKENS[self.use], self.model.shape.context or _TOKENS[self.use])

    @property
    def split(self) -> str | None:
        """How the model is taken to be spread over several GPUs."""
        if self.gpus == 1:
            return None
        if self.trains:
            return "FSDP or ZeRO-3"
        if self.use == "infer":
            return "layers or tensor parallel"
        heads = self.model.shape.heads if self.model.shape_is_known else SPLITS[-1]
        return "pipeline parallel" if heads % self.gpus else "tensor parallel"

    # The formula. Sizes are in bytes, and of all the GPUs together unless they say otherwise.

    @cached_property
    def weight_bytes(self) -> int:
        model, each = self.model, WEIGHT_BYTES[self.precision]
        if self.use == "full":  # fp8 training keeps 16-bit weights too
            each = max(each, 2)
        is_as_stored = each == WEIGHT_BYTES[model.precision]
        return model.stored_bytes if is_as_stored else bytes_of(model.parameters, model.shape, each)

    @property
    def _number_bytes(self) -> int:
        """Of the numbers that it computes with."""
        return 4 if "fp32" in (self.precision, self.given.precision) else 2

    @property
    def trained_parameters(self) -> int:
        shape = self.model.shape
        adapters = _LORA_RANK * shape.layers * (10 * shape.hidden + 3 * shape.intermediate)
        return self.model.parameters if self.use == "full" else adapters * self.trains

    @property
    def kv_bytes(self) -> float:
        """On each GPU. Tensor parallel gives each at least one head."""
        shape, tokens = self.model.shape, self.tokens
        kept = shape.layers * tokens - shape.sliding_layers * max(0, tokens - shape.window)
        width, pieces = 2 * shape.kv_heads * shape.head_dim, shape.kv_heads
        if shape.latent and self.use == "serve":  # Transformers caches the keys and values whole
            width, pieces = shape.latent, 1
        gpus = min(self.gpus, pieces) if self.split == "tensor parallel" else self.gpus
        return 0 if self.trains else self.batch_size * kept * width * self._number_bytes / gpus

    @property
    def _activation_bytes(self) -> float:
        """On each GPU."""
        shape, tokens, each = self.model.shape, self.batch_size * self.tokens, self._number_bytes
        if not self.trains:  # one layer at a time, and a server reads long prompts in chunks
            tokens = min(tokens, 8192) if self.use == "serve" else tokens
            return tokens * (2 * shape.hidden + 3 * shape.intermediate) * each
        layer = (10 * shape.hidden + 4 * shape.intermediate) * each * (1.5 if self.precision in QUANTISED else 1)
        kept = shape.layers * shape.hidden * each + 2 * layer if self.given.recompute else shape.layers * layer
        return tokens * (kept + 12 * shape.vocab)  # the loss holds three copies of the logits in fp32

    @property
    def _training_bytes(self) -> float:
        """What training keeps on each GPU besides: buffers, and what is not sharded."""
        if not self.trains:
            return 0
        model, tables = self.model, self.model.shape.embeddings
        in_fp32 = 2 * tables / self.gpus if self.precision in QUANTISED else 0  # PEFT widens what is not quantised
        # FSDP gathers the embeddings and two layers, with any gradients.
        gathered = (tables + 2 * (model.parameters - tables) / model.shape.layers) * self._number_bytes
        return _TRAINING_BUFFERS + in_fp32 + gathered * (self.gpus > 1) * (2 if self.use == "full" else 1)

    @cached_property
    def parts(self) -> VramParts:
        model, trained, each = self.model, self.trained_parameters, self._number_bytes
        # AdamW keeps two moments in fp32, and the trained weights once more unless the model's own are in fp32.
        gradients, optimizer = (each, 8 if each == 4 else 12) if self.use == "full" else (4, 12)
        sharded = [size / self.gpus for size in (self.weight_bytes, trained * gradients, trained * optimizer)]
        counted = [*sharded, self._activation_bytes, self.kv_bytes]
        overhead = HEADROOM * sum(counted) + _CUDA + self._training_bytes
        if model.known_from == "name":
            overhead += sum(sharded) * min(_MOST_UNDERSTATED, _UNDERSTATED / model.parameters)
        return VramParts(*(size / GB for size in (*counted, overhead)))

    @property
    def gb(self) -> float:
        """The VRAM that each card must have."""
        return sum(self.parts)

    @property
    def mib(self) -> int:
        return math.ceil(self.gb * 1024)

    def ram_mib_for(self, gpus: int) -> int:
        """The system RAM, in whole GiB, through which a node loads the weights for so many of the GPUs."""
        share = min(1, gpus / self.gpus) or 1
        return 1024 * math.ceil((max(self.weight_bytes, self.model.stored_bytes) * share + _LOADER) / GB)

    # The precision

    @property
    def _prefers_bf16(self) -> bool:
        """Whether it computes in bf16 unless it is told otherwise."""
        is_half = self.precision == "fp16" or self.model.packing in ("gguf", "awq", "gptq")
        return (
            self.given.precision not in ("fp16", "fp32") and self.precision != "fp32" and (self.trains or not is_half)
        )

    @property
    def required(self) -> tuple[str, ...]:
        """The precisions that a card must have in hardware."""
        needs_bf16 = self.given.precision == "bf16" or (
            self._prefers_bf16 and (self.trains or self.model.overflows_fp16)
        )
        return ("bf16",) * needs_bf16 + ("fp8",) * (self.precision == "fp8")

    def falls_back_to_fp16(self, kind: GpuKind) -> bool:
        return self._prefers_bf16 and kind.has_bf16 is False

    def lacking_in(self, identity: GpuIdentity) -> str | None:
        """What the card is known to lack, as in "no bf16"."""
        if not (card := identity.card):
            return None
        if lacking := next((name for name in reversed(self.required) if getattr(card, name) is False), None):
            return f"no {lacking}"
        has_own_kernels = self.use == "serve" or self.precision in QUANTISED
        least = _FIRST_FOR_KERNELS if has_own_kernels else _FIRST_WITH_FP16 * (self._number_bytes == 2)
        least = {"awq": _FIRST_FOR_AWQ, "gguf": 0}.get(self.model.packing, least)
        return "too old" if (card.capability or least) < least else None


class CardNeed(NamedTuple):
    """All that the user's choices demand of a card."""

    vram: int = 0  # MiB, against a card's size as sold
    model: ModelNeed | None = None  # against what it really holds

    def __bool__(self) -> bool:
        return bool(self.vram or self.model)

    @property
    def mib(self) -> int:
        return max(self.vram, self.model.mib if self.model else 0)

    @property
    def gb(self) -> float:
        """Rounded up, so that a card of this size is enough."""
        return math.ceil(self.mib / 102.4 - 1e-9) / 10

    @property
    def shown(self) -> str:
        """Its size in words. An estimate has no decimals."""
        return f"{math.ceil(self.gb):,} GB" if self.mib > self.vram else f"{self.gb:g} GB"

    def on(self, gpus: int) -> "CardNeed":
        return self._replace(model=self.model and self.model.on(gpus))

    def lacking_in(self, kind: GpuKind) -> str | None:
        """What rules the card out, however large it is."""
        if self.model and self.model.gpus > 1 and kind.identity.slice:
            return "a slice"  # slices cannot work together
        return self.model.lacking_in(kind.identity) if self.model else None

    def fits(self, kind: GpuKind) -> bool | None:
        """Whether the card will do; None where its size does not settle that, or it may lack fp8, as most do."""
        identity = kind.identity
        holds = not self.lacking_in(kind) and identity.holds(self.vram, self.model.mib if self.model else 0)
        may_lack_fp8 = self.model and "fp8" in self.model.required and not (identity.card and identity.card.fp8)
        return None if holds and may_lack_fp8 else holds

    def is_met_by(self, kind: GpuKind) -> bool:
        """A card whose size is unsettled counts at its smallest."""
        return not self or bool(self.fits(kind))

    def fewest_of(self, kind: GpuKind) -> int | None:
        """How many of these cards hold the model, if the cluster has so many. Plain inference stays on one node."""
        most = kind.total // kind.nodes.bit_count() if self.model and self.model.use == "infer" else kind.total
        return next((gpus for gpus in (1, *SPLITS) if gpus <= most and self.on(gpus).fits(kind)), None)


def need_of(workload: Workload, vram: int = 0, gpus: int = 1) -> CardNeed:
    return CardNeed(vram, workload.model and ModelNeed(workload.model, workload)).on(gpus)
