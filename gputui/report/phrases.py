"""The type of the tables of wordings."""

from collections.abc import Callable

from gputui.gpus.vram import vram_span as vram_span  # FORWARD
from gputui.syntax.hostlist import where as where  # FORWARD

Wordings = dict[str, Callable[..., str]]  # by a fact's kind: from its values to its words
