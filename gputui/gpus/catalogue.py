"""The cards that clusters have."""

import os
from functools import cache
from typing import NamedTuple


class RealSize(NamedTuple):
    """A card holds less than it is sold with: ECC takes a part, and some are sold in decimal gigabytes."""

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
    def all_sizes(self) -> tuple[int, ...]:
        return tuple(sorted((*self.sizes, *self.rare_sizes)))


@cache
def cards() -> dict[str, Card]:
    """By each key: the model's letters and digits, without vendor, separators or size."""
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
