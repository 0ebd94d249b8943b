"""What the names of a node's partitions tell of its card. Where Slurm is told of no GPUs, little else does."""

import re

from gputui.gpus.identify import Identity, identify
from gputui.gpus.names import read_name
from gputui.model.node import Hardware

_SAYS_GPU = re.compile(r"(?<!no)(?<!no[-_])(?<!non)(?<!non[-_])gpu|^[gr]tx", re.IGNORECASE)
# Any other word, such as "small" or "mig", may mean a part of the card.
_OF_A_QUEUE = re.compile(
    r"(?<![a-z])(dev|devel|debug|test|short|medium|long|normal|batch|shared|preempt\w*|interac\w*|queue|q|x\d)(?![a-z])",
    re.IGNORECASE,
)


def with_partitions(
    known: Identity, partitions: tuple[str, ...], features: tuple[str, ...], hardware: Hardware
) -> Identity:
    """For GPUs of no type, whose features leave the card or its size open."""
    words = {name: _OF_A_QUEUE.sub("", name) for name in partitions}
    told = {name: identify(word, features, hardware) for name, word in words.items() if read_name(word).exact}
    told = {name: identity for name, identity in told.items() if identity.card}
    cards = {identity.card for identity in told.values()} | ({known.card} if known.card else set())
    if len(known.sizes) == 1 or not told or len(cards) > 1:
        return known
    name = min(told, key=lambda name: (len(told[name].sizes), told[name].least_gb))
    is_news = not known.card or len(told[name].sizes) < len(known.sizes)
    return told[name]._replace(source=f"the name of the partition {name}") if is_news else known


def undeclared_card(partitions: tuple[str, ...], features: tuple[str, ...], hardware: Hardware) -> Identity | None:
    """None for a node that shows no sign of a GPU."""
    identity = with_partitions(identify(None, features, hardware), partitions, features, hardware)
    # By itself, a short name such as a10 is as likely to be a rack's.
    is_unmistakable = identity.card and re.search(r"\d{3}", identity.card.model)
    return identity if is_unmistakable or any(map(_SAYS_GPU.search, (*partitions, *features))) else None
