"""Saved requests. Each has a file of its own, so that two instances never overwrite each other's."""

import contextlib
import json
import os
import re
from dataclasses import asdict

from gputui.host import checked, files
from gputui.model import format
from gputui.model.choices import UserChoices
from gputui.model.errors import InputError
from gputui.model.workload import Workload
from gputui.syntax.text import decode, plain_lines

VERSION = 6


def preset_path(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise InputError(f"{name!r} cannot name a preset: use letters, digits, blanks and . _ + -")
    return os.path.join(files.presets_folder(), f"{name}.json")


def last_path(cluster: str) -> str:
    """Where the request is kept that the screen was last left on."""
    name = re.sub(r"[^\w-]", "_", cluster) or "cluster"
    return os.path.join(files.state_folder(), "last", f"{name}.json")


def preset_names() -> list[str]:
    with contextlib.suppress(OSError):
        names = os.listdir(files.presets_folder())
        return sorted(name.removesuffix(".json") for name in names if name.endswith(".json"))
    return []


def load_preset(name: str) -> UserChoices:
    if not os.path.exists(preset_path(name)):
        raise InputError(f"there is no preset {name}; you have {format.listed(preset_names(), most=20) or 'none yet'}")
    return load(preset_path(name))


def load(path: str) -> UserChoices:
    try:
        return checked.once("requests", files.read_bytes(path, 2**20, "a preset"), _read)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the saved request {path} cannot be read: {error}") from None


def _read(data: bytes) -> UserChoices:
    from gputui.host.formats import Preset

    stored = Preset.read(json.loads(plain_lines(decode(data, "it"))))
    vram, workload = stored.vram, stored.workload
    if stored.model_vram > 0:  # it becomes a model with weights of that size
        from gputui.gpus.model_names import model_by_name

        workload = Workload(model_by_name(f"{max(0.001, stored.model_vram * 2**20 / 2e9):.4g}B"))
        vram = vram if vram > stored.model_vram else 0
    return UserChoices(stored.given, stored.kind, vram, stored.recipe, stored.as_written, workload, stored.keep)


def save(path: str, choices: UserChoices) -> None:
    """Saves the choices. A file there that this release cannot read is set aside: a person or a newer release may."""
    if os.path.exists(path):
        try:
            load(path)
        except InputError:
            with contextlib.suppress(OSError):
                os.link(path, f"{path}.unread-{os.urandom(3).hex()}")
    values = asdict(choices) | {name: _with_keys(getattr(choices, name)) for name in ("script_options", "workload")}
    stored = {"version": VERSION, "given": values.pop("request"), "recipe": values.pop("script_options"), **values}
    files.store(path, json.dumps(stored, indent=1).encode() + b"\n")


def _with_keys(value: object) -> object:
    """Named tuples as objects, which JSON would make lists."""
    if hasattr(value, "_asdict"):
        return {name: _with_keys(field) for name, field in value._asdict().items()}
    return list(map(_with_keys, value)) if isinstance(value, tuple) else value
