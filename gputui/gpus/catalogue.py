"""The cards that clusters have, and what one word, a GPU type or a feature, says about a card."""

import os
import re
from functools import cache, lru_cache
from typing import NamedTuple

_NOISE = re.compile(
    r"nvidia|tesla|geforce|amd|instinct|radeon|intel|habana|gpus?|nvlink|pcie?|sxm(\d(?!\d))?|hbm(\de?(?!\d))?|oam"
    r"|generation|server|edition|workstation|max.?q|data.?center|[hd]gx|sku|model|type|card"
)
_MIG_PROFILE = re.compile(r"(?P<sevenths>[1-7])g[._-]?(?P<gb>\d{1,3})gb?")
_MIG_FRACTION = re.compile(r"(?<![a-z0-9])[1-7]g(?![a-z0-9])|(?<![a-z])mig(?![a-z])")
_FAMILY = re.compile(r"^(quadro)?(rtx|gtx)?")
_UNITS = ("g", "gb", "gib", "go")
_OTHER_PRODUCT = {"laptop", "mobile", "embedded"}
_VRAM_FEATURE = re.compile(
    r"(?:gpu[-_:=.]?(?:mem(?:ory)?|v?ram)|vram|gmem)[-_:=.]?(?P<a>\d+)(?P<mib>mi?b?)?(?:gi?b?)?"
    r"|(?:gpu|hbm)[-_:=.]?(?P<b>\d+)gi?b?|(?P<c>\d+)gi?b?[-_]?(?:gpu|vram)"
)
_BARE_SIZE = re.compile(r"(\d+)gi?b?|gpu[-_]?(40|48|80)")  # a lower number is more often a count, or a name


class RealSize(NamedTuple):
    """What a card really holds. It is less than is sold: ECC takes a part, and some count in decimal gigabytes."""

    sold_gb: int
    mib: int


class Card(NamedTuple):
    model: str
    sizes: tuple[int, ...]  # in GB, as sold
    real_sizes: tuple[RealSize, ...]
    architecture: str
    compute: str
    bf16: bool | None
    fp8: bool | None
    rare_sizes: tuple[int, ...] = ()  # taken only where something points to them

    @property
    def maker(self) -> str:
        return self.model.partition(" ")[0]

    @property
    def short_name(self) -> str:
        return self.model.partition(" ")[2]

    @property
    def capability(self) -> float | None:
        """NVIDIA's compute capability. None for other makers, whose cards have names in its place."""
        return float(self.compute) if self.compute[:1].isdecimal() else None

    @property
    def all_sizes(self) -> tuple[int, ...]:
        return tuple(sorted((*self.sizes, *self.rare_sizes)))


@cache
def cards() -> dict[str, Card]:
    """The catalogue, by each key of a card: its model's letters and digits, without vendor, separators or size."""
    with open(os.path.join(os.path.dirname(__file__), "catalogue.tsv"), encoding="utf-8") as file:
        rows = [line.rstrip("\n").split("\t") for line in file if not line.startswith("#")][1:]
    known = {"yes": True, "no": False, "": None}
    return {
        key: Card(model, _sizes(sizes), _real(real), architecture, compute, known[bf16], known[fp8], _sizes(sizes, "("))
        for model, keys, sizes, real, architecture, compute, bf16, fp8, _source in rows
        for key in keys.split()
    }


def _sizes(text: str, mark: str = "") -> tuple[int, ...]:
    return tuple(int(size.strip("()")) for size in text.split(",") if size.rstrip("0123456789)") == mark)


def _real(text: str) -> tuple[RealSize, ...]:
    return tuple(RealSize(*map(int, pair.split(":"))) for pair in text.split(",") if pair)


class CardName(NamedTuple):
    card: Card | None = None
    size: int | None = None  # where the word states one
    slice: str = ""  # a MIG profile
    exact: bool = False  # nothing else stands in the word


class SizeFeature(NamedTuple):
    gb: int
    is_of_gpu: bool  # the feature says so


@lru_cache(32768)
def read_name(word: str) -> CardName:
    """Reads the card, the size and the MIG profile out of a GPU type or a feature."""
    text = word.lower()[:120]
    profile = _MIG_PROFILE.search(text)
    if profile:
        text = text.replace(profile[0], "_")
    tokens = re.findall(r"[a-z]+|\d+", _NOISE.sub("_", text))
    card, rest = _card_in(tokens)
    if profile:
        return CardName(card, int(profile["gb"]), f"{profile['sevenths']}g.{profile['gb']}gb")
    if _OTHER_PRODUCT & set(rest):
        return CardName()
    size, rest = _size_in(rest, card)
    if card and max(card.sizes) > 20 and (fraction := _MIG_FRACTION.search(text)):
        return CardName(card, size if size and 7 < size < max(card.sizes) / 2 + 1 else None, fraction[0])
    return CardName(card, size, exact=not rest)


def _card_in(tokens: list[str]) -> tuple[Card | None, list[str]]:
    """The card with the longest key that neighbouring tokens spell, and the tokens left over."""
    longest, best, rest = 0, None, tokens
    for start in range(len(tokens)):
        for end in range(start + 1, min(start + 5, len(tokens)) + 1):
            joined = "".join(tokens[start:end])
            # A size may be glued to the model's number, as in a10080gb.
            for glued in range(4 if tokens[end - 1].isdigit() else 1):
                key, size = joined[: len(joined) - glued], joined[len(joined) - glued :]
                card = cards().get(key) or cards().get(_FAMILY.sub("", key))
                if card and len(key) > longest and (not size or (size[0] != "0" and int(size) in card.all_sizes)):
                    longest, best, rest = len(key), card, [*tokens[:start], *filter(None, [size]), *tokens[end:]]
    return best, rest


def _size_in(tokens: list[str], card: Card | None) -> tuple[int | None, list[str]]:
    for at, token in enumerate(tokens):
        has_unit = "".join(tokens[at + 1 : at + 2]) in _UNITS
        if token.isdigit() and (has_unit or (card and int(token) in card.all_sizes)):
            return int(token), tokens[:at] + tokens[at + (2 if has_unit else 1) :]
    return None, tokens


@lru_cache(32768)
def size_feature(feature: str) -> SizeFeature | None:
    """The size that a feature such as `vram40` or `80gb` states, if it states one."""
    text = feature.lower()
    if found := _VRAM_FEATURE.fullmatch(text):
        number = int(found["a"] or found["b"] or found["c"])
        return SizeFeature(round(number / 1024) if found["mib"] or number > 1024 else number, is_of_gpu=True)
    bare = _BARE_SIZE.fullmatch(text)
    return SizeFeature(int(bare[1] or bare[2]), is_of_gpu=False) if bare else None


def says_something(feature: str) -> bool:
    """Whether a feature names a card or a size."""
    named = read_name(feature)
    return bool((named.card and named.exact) or size_feature(feature))
