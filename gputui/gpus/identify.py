"""A GPU's card and VRAM, from its type, then the node's features, then the site's own GRES."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputui.gpus.catalogue import Card, cards
from gputui.gpus.names import CardName, read_name, size_feature
from gputui.model.node import Hardware

_VRAM_GRES = ("gpumem", "gpu_mem", "vram", "gmem", "vmem")
_NAMES_CPU_MEMORY = "NVIDIA GH200"
_HAS_SMALLER_CARDS = ("NVIDIA H100", 4, 80)  # the card, GPUs and cores of MareNostrum 5's nodes


class Identity(NamedTuple):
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


def identify(type: str | None, features: Iterable[str], hardware: Hardware) -> Identity:
    named = read_name(type or "")
    card, source = named.card, "the type's name"
    if named.slice:
        return Identity(card, (named.size,) if named.size else (), source, named.slice)
    has_one_type = len({gres.type for gres in hardware.gres if gres.name == "gpu"}) <= 1
    readings = {word: reading for word in features if (reading := read_name(word)).card and reading.exact}
    if has_one_type and (narrowed := _feature_naming_card(readings, card)):
        card, source = readings[narrowed].card, f"the feature {narrowed}"
    if named.size and (size := _plausible_size(named.size, card)):
        return Identity(card, (size,), "the type's name")

    stated = {word: reading.size for word, reading in readings.items() if reading.card == card and reading.size}
    sizes: dict[int, str] = {
        size: f"the feature {word}" for word, gb in stated.items() if (size := _plausible_size(gb, card))
    }
    if has_one_type and not sizes:
        sizes = dict(_node_sizes(card, features, hardware))
    if sizes:
        return Identity(card, tuple(sorted(sizes)), " and ".join(sizes.values()))
    if card is None:
        return Identity(None, (), None)
    shape = card.model, hardware.count("gpu"), (hardware.cpus + hardware.kept_cpus) // hardware.threads
    possible = card.all_sizes if shape == _HAS_SMALLER_CARDS else card.sizes
    return Identity(card, possible, f"the catalogue, by {source}")


def _feature_naming_card(readings: dict[str, CardName], named: Card | None) -> str | None:
    """The feature that names the card, unless the type is as precise or the features disagree."""
    found = {reading.card: word for word, reading in readings.items() if reading.card}
    if named:
        found = {card: word for card, word in found.items() if _refines(card, named)}
    precise = [card for card in found if all(other == card or _refines(card, other) for other in found)]
    return found[precise[0]] if precise else None


def _refines(card: Card, general: Card) -> bool:
    """As "RTX 6000 Ada" does "RTX 6000", and "RTX 2080 Ti" does "RTX 2080"."""
    return set(general.model.split()) < set(card.model.split())


def _sold_as(size: float, known: Iterable[int]) -> int | None:
    """Sites write what the driver reports, which is a little less than the data sheet's figure."""
    close = (sold for sold in known if abs(sold - size) <= 0.08 * sold)
    return min(close, key=lambda sold: abs(sold - size), default=None)


def _plausible_size(size: int, card: Card | None) -> int | None:
    if card is None:
        return size if size <= 320 else None
    # Less than the card has is a part of it; more is a board of two devices, or not VRAM.
    part = size if size < max(card.sizes) and card.model != _NAMES_CPU_MEMORY else None
    return _sold_as(size, card.all_sizes) or part


def _node_sizes(card: Card | None, features: Iterable[str], hardware: Hardware) -> Iterator[tuple[int, str]]:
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
    """Sites count VRAM in bytes, MiB or GB."""
    if count >= 2**30:
        return count / 2**30
    return count / 1024 if count > 1024 else count
