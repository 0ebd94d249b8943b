"""Asks this machine about its GPUs, and reads what the vendors' tools print, here, in a job or under --monitor."""

import csv
import json
import os
import re
import shutil
from collections.abc import Callable, Sequence

from gputui.host import process
from gputui.jobs.doctor import Framework, ProbedHost
from gputui.model.usage import Device
from gputui.scripts.vendors import AMD_NAMES, PROBES

TOOL_SECONDS = 5
FRAMEWORK_SECONDS = 60
_AMD_FIELD = re.compile(
    r'"(gpu|market_name|gfx_activity|total_vram|used_vram)":\s*(?:\{\s*"value":\s*)?("[^"]*"|[0-9.]+)'
)
# For each framework: whether it was built for GPUs, and how many it sees. They run on any Python 3.
_QUESTIONS = {
    "torch": (
        "any(getattr(m.version, kind, None) for kind in ('cuda', 'hip', 'xpu')), "
        "sum(d.device_count() for d in (m.cuda, getattr(m, 'xpu', None)) if d and d.is_available())"
    ),
    "tensorflow": (
        "m.test.is_built_with_cuda() or m.test.is_built_with_rocm(), "
        "len(m.config.list_physical_devices('GPU') or m.config.list_physical_devices('XPU'))"
    ),
    "jax": "None, sum(d.platform != 'cpu' for d in m.devices())",
}
_PROBE = """import importlib.util, json
if importlib.util.find_spec({name!r}):
    import {name} as m
    print("\\ngputui", json.dumps([getattr(m, "__version__", ""), {question}]))"""


def probe_host() -> ProbedHost:
    """Asks the vendors' tools, and then each framework in the user's Python, which GPUs they see."""
    python = shutil.which("python") or shutil.which("python3") or ""
    env = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # or JAX would take most of the VRAM
    tools = {argv: process.BackgroundProcess(argv, TOOL_SECONDS) for argv in (*PROBES.values(), AMD_NAMES)}
    devices, trouble = devices_from(lambda argv: tools[argv].result())  # first, or the frameworks' VRAM would show
    asked = {
        name: process.BackgroundProcess(
            [python, "-c", _PROBE.format(name=name, question=question)], FRAMEWORK_SECONDS, env
        )
        for name, question in _QUESTIONS.items()
        if python
    }
    frameworks = filter(None, (_framework(name, running.result()) for name, running in asked.items()))
    host = os.uname().nodename.partition(".")[0]
    return ProbedHost(dict(os.environ), host, devices, trouble, python, tuple(frameworks))


def _framework(name: str, result: process.Result) -> Framework | None:
    """Reads a framework's answer. Returns None if it is not installed."""
    if found := re.search(r"(?m)^gputui (\[.*\])$", result.out):
        version, gpu_build, sees = json.loads(found[1])
        return Framework(name, str(version), gpu_build, sees)
    if result.ok:
        return None
    last_line = (result.err.strip() or result.complaint).splitlines()[-1]
    return Framework(name, trouble=last_line[:200], timed_out=result.status == process.TIMED_OUT)


def devices_from(answer_to: Callable[[tuple[str, ...]], process.Result]) -> tuple[tuple[Device, ...] | None, str]:
    """Returns the GPUs that the first of the probes to answer lists, or else None and what went wrong."""
    readers: dict[str, Callable[[str], tuple[Device, ...]]] = {
        "mig": _nvidia,
        "nvidia": _nvidia,
        "rocm": _rocm,
        "amd": lambda text: _amd(text + answer_to(AMD_NAMES).out),
        "intel": _intel,
    }
    troubles = []
    for name, argv in PROBES.items():
        result = answer_to(argv)
        if result.ok and (devices := readers[name](result.out)):
            return devices, ""
        if "No devices were found" in result.out:
            return (), ""
        if result.status != process.NOT_FOUND and name != "mig":  # the next tells what ails nvidia-smi
            troubles.append(f"{result.program} printed nothing that we can read" if result.ok else result.complaint)
    return None, "; ".join(troubles) or "none of nvidia-smi, amd-smi, rocm-smi and xpu-smi is on your PATH"


def _figure(text: object, scale: float = 1) -> float | None:
    """Reads a number, with or without its unit. Returns None for what a tool could not measure, such as [N/A]."""
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(MiB|%)?\s*", str(text))
    return float(found[1]) / scale if found else None


def _nvidia(text: str) -> tuple[Device, ...]:
    rows = (map(str.strip, line.split(",")) for line in text.splitlines() if line.count(",") == 5)
    return tuple(
        Device(index, model, uuid, _figure(used), _figure(total), _figure(load, 100))
        for index, uuid, model, used, total, load in rows
    )


def _intel(text: str) -> tuple[Device, ...]:
    rows = (row for row in csv.reader(text.splitlines()) if len(row) == 3)
    return tuple(Device(index, model, memory_total=_figure(total)) for index, model, total in rows if index.isdecimal())


def _amd(text: str) -> tuple[Device, ...]:
    """Reads amd-smi's JSON key by key: its shape differs between releases, and --monitor logs only these keys."""
    cards: dict[str, dict[str, str]] = {}
    card: dict[str, str] = {}
    for key, value in _AMD_FIELD.findall(text):
        if key == "gpu":
            card = cards.setdefault(value, {})
        card.setdefault(key, value.strip('"').removesuffix("MB"))  # its MB are MiB
    return tuple(
        Device(
            index,
            card.get("market_name", "AMD GPU"),
            memory_used=_figure(card.get("used_vram")),
            memory_total=_figure(card.get("total_vram")),
            load=_figure(card.get("gfx_activity"), 100),
        )
        for index, card in cards.items()
        if index.isdecimal()
    )


def _rocm(text: str) -> tuple[Device, ...]:
    try:
        cards = json.loads(text[text.index("{") :])
        named = {
            name: {key.lower(): value for key, value in fields.items()}
            for name, fields in cards.items()
            if name.startswith("card")
        }
    except (ValueError, AttributeError):
        return ()
    return tuple(
        Device(
            str(at),
            str(next(filter(_is_told, map(fields.get, ("card series", "card model"))), "AMD GPU")),
            memory_used=_figure(fields.get("vram total used memory (b)"), 2**20),
            memory_total=_figure(fields.get("vram total memory (b)"), 2**20),
            load=_figure(fields.get("gpu use (%)"), 100),
        )
        for at, fields in enumerate(named.values())
    )


def _is_told(name: object) -> bool:
    return bool(name) and name != "N/A"


def _own_amd_cards(line: str) -> list[Device]:
    """Returns the job's cards in a line of --monitor. Under a device cgroup the tool may list only those, from 0."""
    own = re.findall("[^,]+", line.partition(" ")[0].removeprefix("gpus=")) if line.startswith("gpus=") else []
    cards = _rocm(line) or _amd(line)
    return [card for card in cards if not own or len(cards) <= len(own) or card.index in own]


def samples_in(line: str) -> Sequence[Device]:
    """Reads a line of the log that --monitor writes."""
    match line.split(","):
        case _ if line.startswith(("gpus=", "{")):  # an older script's lines do not name the job's cards
            return _own_amd_cards(line)
        case [index, load, used, total] if index.isdecimal():
            return [Device(index, "", "", _figure(used), _figure(total), _figure(load, 100))]
        case [_, index, load, used] if index.strip().isdecimal():  # xpu-smi puts the time first
            return [Device(index.strip(), "", memory_used=_figure(used), load=_figure(load, 100))]
    return [device for device in _nvidia(line) if device.index.isdecimal()]
