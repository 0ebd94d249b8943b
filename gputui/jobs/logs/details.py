"""The names and numbers in an error message that a remedy can use."""

import re
from typing import NamedTuple


class Details(NamedTuple):
    name: str | None = None  # of the missing package, module, command, library or environment
    node: str | None = None  # where the fault showed
    port: int | None = None
    wanted_mib: float | None = None  # the allocation that failed
    held_mib: float | None = None  # by the program, when it failed
    idle_mib: float | None = None  # of that, what PyTorch had reserved in pieces too small to use
    lacking_mib: float | None = None  # for a server's KV cache
    card_mib: float | None = None
    card_capability: float | None = None  # compute capability, such as 7.5
    lowest_capability: float | None = None  # that the program runs on
    highest_capability: float | None = None  # that the program was built for
    driver_cuda: str | None = None  # the newest CUDA that the driver runs, such as "11.4"
    tokens_that_fit: int | None = None

    @property
    def least_mib(self) -> float:
        """The VRAM that the program is known to need. It had not reached its peak, so that is more."""
        return (self.held_mib or 0) + (self.wanted_mib or 0)


_NAME = r"([\w.+/@-]{1,200})"
_NAMES = (
    rf"no module named '?{_NAME}",
    rf"no package (?:called|metadata was found for) \W?{_NAME}",
    rf'module\(s\) are unknown:\s{{1,9}}"{_NAME}',
    rf'cannot be loaded as requested:\s{{1,9}}"{_NAME}',
    rf"modulefile for '{_NAME}",
    rf"conda environment: {_NAME}",
    rf"(?<![^\s:]){_NAME}: (?:command not found|cannot open shared object|not found)",
    rf"execve\(\): {_NAME}:",
    rf"(?<![^\s:]){_NAME}: permission denied",
)
_NODES = (
    r"node failure on ([\w.-]{1,64})",
    r"failed on node ([\w.-]{1,64})",
    r"srun: error: ([\w.-]{1,64}): task",
    r"(?<![\w.:-])([a-z][\w.-]{0,63}):\d{1,8}:\d{1,8} \[\d",
    r"\bhost {2,9}: ([\w.-]{1,64})",
)
_SIZE = r"(\d{1,18}(?:\.\d{1,9})?) ?([kmgt]i?b|bytes|b)\b"
_CAPABILITY = r"(\d{1,2}\.\d|\d{2,3})"
_CARD_CAPABILITIES = (
    rf"with cuda capability sm_{_CAPABILITY}",
    rf"(?:has|is of|#\d \()\s?(?:compute|cuda) capability {_CAPABILITY}",
    rf"current capability: {_CAPABILITY}",
    rf"on device with compute capability {_CAPABILITY}",
    rf"value 'sm_{_CAPABILITY}a?' is not defined",
)
_LOWEST_CAPABILITIES = (
    rf"capability of at least {_CAPABILITY}",
    rf"min(?:imum)? capability: {_CAPABILITY}",
    rf"requires \.target sm_{_CAPABILITY}",
    rf"capability (?:>= ?)?{_CAPABILITY} or (?:higher|greater|newer)",
    rf"version of pytorch is\s{{1,20}}\(?{_CAPABILITY}",
)
_FIRST_WITH_FEATURE = {"ampere": 8.0, "bf16": 8.0, "bfloat16": 8.0, "fp8e4nv": 8.9, "hopper": 9.0}


def details_in(message: str, later: str) -> Details:
    """Reads the details out of an error's message. `later` is what followed it, where a launcher may name the node."""
    built_for = _first(message, r"supports cuda capabilities ((?:sm_\d{2,3}a? ?){1,30})") or ""
    capabilities = [int(number) / 10 for number in re.findall(r"\d+", built_for)]
    for_feature = next((first for word, first in _FIRST_WITH_FEATURE.items() if word in message.lower()), None)
    highest = _capability(message, r"pytorch is\s{1,20}\([\d.]{3,4}\) - \((\d{1,2}\.\d)")
    driver = _whole(message, r"found version (\d{4,5})\b")
    cache, left = _mib(message, "", " kv cache is needed"), _mib(message, r"available kv cache memory \(")
    node = _first(message, *_NODES) or _first(later, *_NODES)
    return Details(
        name=_first(message, *_NAMES),
        node=node.partition(".")[0] if node else None,
        port=_whole(message, r"(?:port:? |\]:|0\.0\.0\.0:)(\d{4,5})\b"),
        wanted_mib=_mib(message, r"(?:to allocate|allocating) "),
        held_mib=_held_mib(message),
        idle_mib=_mib(message, "", " is reserved by pytorch but unallocated"),
        lacking_mib=cache - left if cache and left is not None else None,
        card_mib=_mib(message, r"total capaci?ty of ") or _mib(message, r"\(gpu \d{1,2}; "),
        card_capability=_capability(message, *_CARD_CAPABILITIES),
        lowest_capability=min(capabilities, default=_capability(message, *_LOWEST_CAPABILITIES) or for_feature),
        highest_capability=max(capabilities, default=highest),
        driver_cuda=f"{driver // 1000}.{driver % 1000 // 10}" if driver else None,
        tokens_that_fit=_whole(message, r"stored in kv cache \((\d{1,9})", r"maximum model length is (\d{1,9})"),
    )


def _first(text: str, *patterns: str) -> str | None:
    matches = (re.search(pattern, text, re.IGNORECASE) for pattern in patterns)
    return next((match[1] for match in matches if match), None)


def _whole(text: str, *patterns: str) -> int | None:
    digits = _first(text, *patterns)
    return int(digits) if digits else None


def _capability(text: str, *patterns: str) -> float | None:
    written = _first(text, *patterns)
    if written is None:
        return None
    return float(written) if "." in written else int(written) / 10


def _held_mib(text: str) -> float | None:
    """The process's whole use where PyTorch tells it, and else its allocator's."""
    if whole := _mib(text, "this process has "):
        return whole
    if allocated := _mib(text, "of the allocated memory "):
        return allocated + (_mib(text, "", " is reserved by pytorch") or 0)
    return _mib(text, "", " reserved in total") or _mib(text, "", " already allocated")


def _mib(text: str, lead: str, tail: str = "") -> float | None:
    match = re.search(rf"{lead}(?<![\d.]){_SIZE}{tail}", text.lower())
    if match is None:
        return None
    number, unit = match.groups()
    return float(number) * {"b": 2**-20, "k": 2**-10, "m": 1.0, "g": 2**10, "t": 2**20}[unit[0]]
