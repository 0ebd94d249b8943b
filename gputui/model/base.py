"""What all of the model shares. Memory is in MiB, durations in minutes, and moments in epoch seconds."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

UNLIMITED = 2**40  # larger than any count of minutes, CPUs or MiB, so that it compares like a number
T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def record(cls: type[T]) -> type[T]:
    """Makes a frozen dataclass with slots, which save much memory at 10,000 nodes."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or dataclass makes one up, slowly
    return dataclass(frozen=True, slots=True)(cls)
