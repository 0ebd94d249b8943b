"""Reads what the user types about a model, for the flags and for the screen's fields."""

import os
import re
from typing import Literal

from gputui.model import format
from gputui.model.errors import InputError
from gputui.model.workload import PRECISIONS, USES, Precision, Use, Workload
from gputui.syntax.quantities import whole_number

WorkloadField = Literal["model", "use", "precision", "batch_size", "tokens"]
_MOST = 2**30
_USE_WORDS: dict[str, Use] = {"train": "full", "training": "full", "inference": "infer", "serving": "serve"}
_PRECISION_WORDS: dict[str, Precision] = {
    "float32": "fp32",
    "bfloat16": "bf16",
    "float16": "fp16",
    "half": "fp16",
    "8bit": "int8",
    "4bit": "int4",
    "nf4": "int4",
}
_USE_WORDS |= {use: use for use in USES}
_PRECISION_WORDS |= {precision: precision for precision in PRECISIONS}


def with_workload_text(workload: Workload, field: WorkloadField, text: str) -> Workload:
    """Sets a field from its text. An empty one leaves the choice to gputui."""
    word = text.strip().lower()
    match field:
        case "model":
            return _with_model(workload, text.strip())
        case "use" if word in _USE_WORDS:
            return workload._replace(use=_USE_WORDS[word])
        case "precision" if not word or word in _PRECISION_WORDS:
            return workload._replace(precision=_PRECISION_WORDS.get(word))
        case "batch_size":
            return workload._replace(batch_size=_count(word))
        case "tokens":
            return workload._replace(tokens=_count(word))
    raise InputError(f"{text!r} is none of {format.listed(USES if field == 'use' else PRECISIONS, 'or')}")


def _count(word: str) -> int:
    """Reads `4096`, `4,096` or `4k`."""
    digits = re.sub(r"[,_](?=\d{3})", "", word)
    number = whole_number(digits.removesuffix("k")) * (1024 if word.endswith("k") else 1) if word else 0
    if number > _MOST:
        raise InputError(f"{word} is over {_MOST:,}")
    return number


def _with_model(workload: Workload, text: str) -> Workload:
    """A precision and a use may follow the model, as in `70B int4` or `1B fp32 training`."""
    from gputui.host.model_files import find_model

    name, _, last = text.rpartition(" ")
    if name and not os.path.exists(text) and (word := last.lower()) in (*_USE_WORDS, *_PRECISION_WORDS):
        return with_workload_text(
            _with_model(workload, name.rstrip(", ")), "use" if word in _USE_WORDS else "precision", word
        )
    if workload.model and workload.model.text == text:
        return workload
    return workload._replace(model=find_model(text) if text else None)
