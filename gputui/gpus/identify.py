"""A GPU's card and VRAM: from its type, the node's features, the site's own GRES, and last the partitions' names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputui.gpus.catalogue import Card, CardName, cards, read_name, size_feature
from gputui.model.node import Hardware

_VRAM_GRES = ("gpumem", "gpu_mem", "vram", "gmem", "vmem")
_NAMES_CPU_MEMORY = "NVIDIA GH200"
_HAS_SMALLER_CARDS = ("NVIDIA H100", 4, 80)  # the card, GPUs and cores of MareNostrum 5's nodes
_SAYS_GPU = re.compile(r"(?<!no)(?<!no[-_])(?<!non)(?<!non[-_])gpu|^[gr]tx", re.IGNORECASE)
# Any other word, such as "small" or "mig", may mean a part of the card.
_OF_A_QUEUE = re.compile(
    r"(?<![a-z])(dev|devel|debug|test|short|medium|long|normal|batch|shared|preempt\w*|interac\w*|queue|q|x\d)(?![a-z])",
    re.IGNORECASE,
)


class GpuIdentity(NamedTuple):
    """What is known of a GPU's card and VRAM."""

    card: Card | None
    sizes: tuple[int, ...]  # in GB; several where nothing settles it
    source: str | None  # what tells the size
    slice: str = ""

    @property
    def model(self) -> str | None:
        name = self.card.model if self.card else ""
        return f"{name} MIG {self.slice.removeprefix('mig')}".strip() if self.slice else name or None

    @property
    def least_gb(self) -> int:
        return min(self.sizes, default=0)

    @property
    def real_mib(self) -> tuple[int, ...]:
        """For each of the sizes, what the driver reports; as sold where the catalogue does not say."""
        known = {real.sold_gb: real.mib for real in self.card.real_sizes} if self.card else {}
        return tuple(known.get(size, size * 1024) for size in self.sizes)

    def holds(self, vram: int, model_vram: int) -> bool | None:
        """Whether it is sold with `vram` MiB and really has `model_vram`; None where its size does not settle that."""
        answers = {sold * 1024 >= vram and real >= model_vram for sold, real in zip(self.sizes, self.real_mib)}
        return answers.pop() if len(answers) == 1 else None

    @property
    def vram(self) -> str:
        if len(self.sizes) > 2:
            return f"{self.sizes[0]}-{self.sizes[-1]} GB"
        return "/".join(map(str, self.sizes)) + " GB" if self.sizes else "?"


def identify(type: str | None, features: Iterable[str], hardware: Hardware) -> GpuIdentity:
    """Works out the card and the VRAM of a node's GPUs of this type."""
    named = read_name(type or "")
    card, source = named.card, "the type's name"
    if named.slice:
        return GpuIdentity(card, (named.size,) if named.size else (), source, named.slice)
    has_one_type = len({gres.type for gres in hardware.gres if gres.name == "gpu"}) <= 1
    readings = _features_naming_cards(features)
    if has_one_type and (narrowed := _most_precise_feature(readings, card)):
        card, source = readings[narrowed].card, f"the feature {narrowed}"
    if named.size and (size := _plausible_size(named.size, card)):
        return GpuIdentity(card, (size,), "the type's name")

    sizes = dict(_sizes_beside_the_name(card, readings))
    if has_one_type and not sizes:
        sizes = dict(_node_sizes(card, features, hardware))
    if sizes:
        return GpuIdentity(card, tuple(sorted(sizes)), " and ".join(sizes.values()))
    if card is None:
        return GpuIdentity(None, (), None)
    shape = card.model, hardware.count("gpu"), (hardware.cpus + hardware.kept_cpus) // hardware.threads
    possible = card.all_sizes if shape == _HAS_SMALLER_CARDS else card.sizes
    return GpuIdentity(card, possible, f"the catalogue, by {source}")


def _features_naming_cards(features: Iterable[str]) -> dict[str, CardName]:
    return {word: reading for word in features if (reading := read_name(word)).card and reading.exact}


def _sizes_beside_the_name(card: Card | None, readings: dict[str, CardName]) -> Iterator[tuple[int, str]]:
    """The sizes in features that name this card, such as `a100-80gb`, each with its source."""
    for word, reading in readings.items():
        if reading.card == card and reading.size and (size := _plausible_size(reading.size, card)):
            yield size, f"the feature {word}"


def _most_precise_feature(readings: dict[str, CardName], named: Card | None) -> str | None:
    """The feature that names the card, unless the type is as precise or the features disagree."""
    found = {reading.card: word for word, reading in readings.items() if reading.card}
    if named:
        found = {card: word for card, word in found.items() if _refines(card, named)}
    precise = [card for card in found if all(other == card or _refines(card, other) for other in found)]
    return found[precise[0]] if precise else None


def _refines(card: Card, general: Card) -> bool:
    """Whether a card is a variant of another, as "RTX 2080 Ti" is of "RTX 2080"."""
    return set(general.model.split()) < set(card.model.split())


def _sold_as(size: float, known: Iterable[int]) -> int | None:
    """The known size that this one is close to. Sites write what the driver reports, which is a little less."""
    close = (sold for sold in known if abs(sold - size) <= 0.08 * sold)
    return min(close, key=lambda sold: abs(sold - size), default=None)


def _plausible_size(size: int, card: Card | None) -> int | None:
    if card is None:
        return size if size <= 320 else None
    # Less than the card has is a part of it; more is a board of two devices, or not VRAM.
    part = size if size < max(card.sizes) and card.model != _NAMES_CPU_MEMORY else None
    return _sold_as(size, card.all_sizes) or part


def _node_sizes(card: Card | None, features: Iterable[str], hardware: Hardware) -> Iterator[tuple[int, str]]:
    """The sizes of VRAM that the node's other features and GRES state, each with its source."""
    possible = card.all_sizes if card else {size for known in cards().values() for size in known.sizes}
    ram_gb = hardware.memory / 1024
    for word in features:
        number, of_gpu = size_feature(word) or (0, False)
        may_be_ram = abs(number - ram_gb) < 0.12 * ram_gb or (not card and (number > ram_gb / 2 or number > 96))
        if of_gpu and (size := _sold_as(number, possible) if card else _plausible_size(number, None)):
            yield size, f"the feature {word}"
        elif number in possible and not may_be_ram:
            yield number, f"the feature {word}"
    for gres in hardware.gres:
        if gres.name in _VRAM_GRES and (card or not gres.consumable):
            gb = _in_gb(gres.count)
            each = gb / max(1, hardware.count("gpu")) if gres.consumable else gb
            if size := _sold_as(each, possible):
                yield size, f"the GRES {gres.name}"


def _in_gb(count: int) -> float:
    """A count of VRAM in GB. Sites count it in bytes, MiB or GB."""
    if count >= 2**30:
        return count / 2**30
    return count / 1024 if count > 1024 else count


def with_partitions(
    known: GpuIdentity, partitions: tuple[str, ...], features: tuple[str, ...], hardware: Hardware
) -> GpuIdentity:
    """Adds what the partitions' names tell of untyped GPUs, whose features leave the card or its size open."""
    words = {name: _OF_A_QUEUE.sub("", name) for name in partitions}
    told = {name: identify(word, features, hardware) for name, word in words.items() if read_name(word).exact}
    told = {name: identity for name, identity in told.items() if identity.card}
    cards = {identity.card for identity in told.values()} | ({known.card} if known.card else set())
    if len(known.sizes) == 1 or not told or len(cards) > 1:
        return known
    name = min(told, key=lambda name: (len(told[name].sizes), told[name].least_gb))
    is_news = not known.card or len(told[name].sizes) < len(known.sizes)
    return told[name]._replace(source=f"the name of the partition {name}") if is_news else known


def undeclared_card(partitions: tuple[str, ...], features: tuple[str, ...], hardware: Hardware) -> GpuIdentity | None:
    """The card of a node whose GPUs Slurm is not told of. None if the node shows no sign of a GPU."""
    identity = with_partitions(identify(None, features, hardware), partitions, features, hardware)
    # By itself, a short name such as a10 is as likely to be a rack's.
    is_unmistakable = identity.card and re.search(r"\d{3}", identity.card.model)
    return identity if is_unmistakable or any(map(_SAYS_GPU.search, (*partitions, *features))) else None
