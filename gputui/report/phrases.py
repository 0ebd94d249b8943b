"""The type of the tables of wordings."""

from collections.abc import Callable

Wordings = dict[str, Callable[..., str]]  # by a fact's kind: from its values to its words
