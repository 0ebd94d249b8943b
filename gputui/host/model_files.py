"""Finds a model in a folder, a file or the Hugging Face cache. It reads heads of files alone, and never the network."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from gputui.gpus.model_configs import Config, Weights, model_from
from gputui.gpus.model_names import model_by_name, precision_for
from gputui.host import files, gguf
from gputui.model import format
from gputui.model.errors import InputError
from gputui.model.workload import HUB_VARIABLES, Model, Precision
from gputui.syntax.text import decode

_LARGEST_CONFIG, _LARGEST_HEADER, _LONGEST_NAME = 2**23, 2**26, 4096
_HEADER_TAIL, _INDEX_HEAD = 512, 2**23
_MOST_SHRUNK = 8  # times, from one copy of the weights to another
_SHARD = re.compile(r"[-_.]\d+-of-(\d+)")
_NOT_WEIGHTS = re.compile(r"optim|training_args|rng_state|scheduler|adapter_model|mmproj|tokenizer|^\.")
_ENDINGS = (".safetensors", ".bin", ".pth", ".pt", ".ckpt")  # a folder may have the same weights in several
_NOT_WHOLE = "it is damaged, or its download is not complete"
_DTYPES: dict[str, Precision] = {"F32": "fp32", "BF16": "bf16", "F16": "fp16", "F8_E4M3": "fp8", "F8_E5M2": "fp8"}


def find_model(text: str, variables: Mapping[str, str] = os.environ) -> Model:
    """The model that a path, a hub name or a size stands for."""
    if len(text) > _LONGEST_NAME or "\0" in text:
        raise InputError(f"{text!r:.40}… names no model")
    path = os.path.expanduser(text)
    if os.path.exists(path) and (_is_path(text) or not os.path.isdir(path) or _holds_a_model(path)):
        path = os.path.abspath(path)
        return _read(path, path, variables)
    if _is_path(text):
        raise InputError(f"there is no folder or file {text}")
    hub_name, _, tag = re.sub(r"^(https?://)?(huggingface\.co|hf\.co)/", "", text).rstrip("/").partition(":")
    if not (snapshot := _snapshot_of(hub_name, variables)):
        return model_by_name(text)
    try:
        return _read(text, snapshot, variables, tag)
    except InputError:
        with suppress(InputError):
            return model_by_name(text)
        raise


def _is_path(text: str) -> bool:
    return text.startswith(("/", ".", "~"))


def _holds_a_model(folder: str) -> bool:
    return any(name.endswith(("config.json", "index.json", ".gguf", *_ENDINGS)) for name in _listed(folder))


def _listed(folder: str) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))
    return []


# The Hugging Face cache


def _caches(variables: Mapping[str, str]) -> Iterator[str]:
    home = variables.get("HF_HOME") or f"{variables.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    named = map(variables.get, HUB_VARIABLES)
    return map(os.path.expanduser, filter(None, (*named, f"{home}/hub")))


def cached_models(variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The folder of each model in the cache, by its hub name."""
    found: dict[str, str] = {}
    for cache in _caches(variables):
        for entry in _listed(cache):
            if entry.startswith("models--"):
                found.setdefault(entry.removeprefix("models--").replace("--", "/"), os.path.join(cache, entry))
    return found


def _snapshot_of(hub_name: str, variables: Mapping[str, str]) -> str | None:
    """The model's files in the cache. Its owner may be left out of the name."""
    wanted = hub_name.lower()
    named = (path for name, path in cached_models(variables).items() if f"/{name.lower()}".endswith(f"/{wanted}"))
    return next(filter(None, map(_snapshot_in, named)), None)


def _snapshot_in(repository: str) -> str | None:
    """The snapshot of the main branch, or else any that has the model."""
    main = files.read_tail(os.path.join(repository, "refs", "main"), 100).strip()
    revisions = sorted(_listed(os.path.join(repository, "snapshots")), key=lambda revision: revision != main)
    return next(filter(_holds_a_model, (os.path.join(repository, "snapshots", one) for one in revisions)), None)


# The files


def _read(text: str, path: str, variables: Mapping[str, str], tag: str = "") -> Model:
    if os.path.isdir(path):
        return _read_folder(text, _snapshot_in(path) or path, variables, tag)
    if path.endswith(".json"):
        return _read_folder(text, os.path.dirname(path), variables, tag)
    if not os.path.isfile(path):
        raise InputError(f"{path} is no folder or plain file")
    folder, name = os.path.split(path)
    shards = _families(folder, _listed(folder), "").get(_SHARD.sub("-*", name), [path])
    if not name.endswith(_ENDINGS):
        return _read_gguf(text, shards)
    with _reading(path):
        if not (weights := _weights_in(shards)):
            raise InputError(_NOT_WHOLE)
        return model_from(text, _name_of(folder), _config_in(folder), weights)


def _read_folder(text: str, folder: str, variables: Mapping[str, str], tag: str) -> Model:
    with _reading(folder):
        names = sorted(os.listdir(folder))
    if "adapter_config.json" in names and "config.json" not in names:  # an adapter runs on its base model
        base = str(_json_in(os.path.join(folder, "adapter_config.json")).get("base_model_name_or_path"))
        if not os.path.exists(os.path.join(base, "adapter_config.json")) and base != text:
            return find_model(base, variables)._replace(text=text)
    weights = _weights_of_folder(folder, names)
    if not weights.bytes and (ggufs := _families(folder, names, ".gguf")):
        chosen = [shards for family, shards in ggufs.items() if tag.lower() in family.lower()] or [*ggufs.values()]
        if len(chosen) > 1:
            raise InputError(f"{text} has {format.listed(ggufs, most=4)}; name one of these files")
        return _read_gguf(text, chosen[0])
    if not weights.bytes and not os.path.isfile(os.path.join(folder, "config.json")):
        raise InputError(f"{folder} has neither a config.json nor a model's whole weights")
    try:
        config = _config_in(folder)
    except InputError:
        if not weights.bytes:
            raise
        config = {}
    with _reading(os.path.join(folder, "config.json")):
        return model_from(text, _name_of(folder), config, weights)


def _name_of(folder: str) -> str:
    cached = re.search(r"models--(?:[^/]+--)?([^/]+)/snapshots/", folder)
    return cached[1] if cached else os.path.basename(folder)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _config_in(folder: str) -> Config:
    path = os.path.join(folder, "config.json")
    return _json_in(path) if os.path.isfile(path) else {}


def _json_in(path: str) -> Config:
    text = decode(files.read_bytes(path, _LARGEST_CONFIG, "a model's config"), path)
    try:
        config = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a model's config")
    return config


def _families(folder: str, names: list[str], ending: str) -> dict[str, list[str]]:
    """The files with this ending, with the shards of one whole together."""
    families: dict[str, list[str]] = {}
    for name in names:
        if name.endswith(ending) and not _NOT_WEIGHTS.search(name) and os.path.isfile(os.path.join(folder, name)):
            families.setdefault(_SHARD.sub("-*", name), []).append(os.path.join(folder, name))
    return families


def _weights_of_folder(folder: str, names: list[str]) -> Weights:
    """By the files where all are here, since an index may be that of another precision. Else by their index."""
    if "model_index.json" in names:  # a Diffusers pipeline has a folder for each part
        inner = (path for name in names if os.path.isdir(path := os.path.join(folder, name)))
        parts = [_weights_of_folder(path, [n for n in _listed(path) if n != "model_index.json"]) for path in inner]
        return max(parts, key=lambda part: part.bytes, default=Weights())._replace(bytes=sum(p.bytes for p in parts))
    found = [weights for ending in _ENDINGS if (weights := _weights_of_type(folder, names, ending))]
    largest = max(found, key=lambda weights: weights.bytes, default=Weights())
    if sure := [weights for weights in found if weights.is_sure and weights.bytes > largest.bytes / _MOST_SHRUNK]:
        return sure[0]
    for name in names:
        if name.endswith(".index.json") and os.path.isfile(os.path.join(folder, name)):
            # To parse an index would take too long, since it can have megabytes of tensors' names.
            with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
                if total := re.search(rb'"total_size"\s*:\s*"?(\d{1,18})', file.read(_INDEX_HEAD)):
                    return Weights(int(total[1]))
    return largest


def _weights_of_type(folder: str, names: list[str], ending: str) -> Weights | None:
    """The file or the shards that Transformers would load; or else all the files with this ending."""
    families = _families(folder, names, ending)
    usual = [shards for name, shards in families.items() if re.fullmatch(rf"(\w+_)?model(-\*)?\{ending}", name)]
    if usual:
        return next(filter(None, map(_weights_in, usual)), None)
    weights = _weights_in([path for shards in families.values() for path in shards])
    return weights and weights._replace(is_sure=False)


def _weights_in(shards: list[str]) -> Weights | None:
    """None unless all the shards are here, and whole."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if shards and (size := _size_of(shards)):
            if not shards[0].endswith(".safetensors"):
                return Weights(size, is_sure=False) if size > 2**16 else None  # or it is Git LFS's pointer
            if all(map(_is_whole, shards)):
                return Weights(size, _DTYPES.get(_main_dtype(shards[len(shards) // 2])))
    return None


def _size_of(shards: list[str]) -> int:
    """0 if one is missing."""
    of = _SHARD.search(os.path.basename(shards[0]))
    return 0 if of and len(shards) < int(of[1]) else sum(map(os.path.getsize, shards))


def _is_whole(path: str) -> bool:
    """Whether a safetensors file reaches the end of the last tensor in its header. All headers would take too long."""
    with open(path, "rb", buffering=0) as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _LARGEST_HEADER:
            return False
        file.seek(max(0, length - _HEADER_TAIL), os.SEEK_CUR)
        ends = re.findall(rb'"data_offsets":\s*\[\s*\d+,\s*(\d{1,18})', file.read(min(length, _HEADER_TAIL)))
        return file.seek(0, os.SEEK_END) >= 8 + length + max(map(int, ends), default=0)


def _main_dtype(path: str) -> str:
    """The type that most of a safetensors file's bytes are of."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    sizes: Counter[str] = Counter()
    for tensor in (header[name] for name in header if name != "__metadata__"):
        sizes[tensor["dtype"]] += tensor["data_offsets"][1] - tensor["data_offsets"][0]
    return sizes.most_common(1)[0][0]


def _read_gguf(text: str, shards: list[str]) -> Model:
    name = _SHARD.sub("", os.path.basename(shards[0])).removesuffix(".gguf")
    with _reading(shards[0]), open(shards[0], "rb") as file:
        config, size = gguf.config_in(file), _size_of(shards)
        model = model_from(text, name, config, Weights(size, "int4", "gguf")) if size else None
        if not model or size < model.parameters / 16:  # half a bit each
            raise InputError(_NOT_WHOLE)
    return model._replace(precision=precision_for(size / model.parameters))
