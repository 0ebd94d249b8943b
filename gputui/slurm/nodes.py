"""Reads `scontrol show nodes`, even where a person has pasted or trimmed the listing."""

import re
from functools import lru_cache, partial

from gputui.model.findings import Problem
from gputui.model.node import SHARED_GRES, Availability, Gres, Hardware, Node
from gputui.slurm.records import Fields, fields_of, read_each, whole, words
from gputui.syntax import hostlist
from gputui.syntax.gres import GresItem, listed_gres, tres

_FREE_TEXT = re.compile(r"\s(?:Reason|Comment|Extra)=")
_REASON = re.compile(r"\sReason=(.*?)(?: \[\S+@[^\]]*\]| Comment=| Extra=|$)", re.MULTILINE)
_MARKS = {
    "*": "NOT_RESPONDING",
    "~": "POWERED_DOWN",
    "#": "POWERING_UP",
    "%": "POWERING_DOWN",
    "$": "MAINT",
    "@": "REBOOT",
}
_AVAILABILITY: dict[Availability, str] = {
    "out": "DOWN DRAIN DRAINED DRAINING FAIL FAILING NOT_RESPONDING INVALID_REG INVAL FUTURE UNKNOWN ERROR",
    "reserved": "RESERVED MAINTENANCE MAINT",
    "passing": "COMPLETING POWERING_DOWN POWER_DOWN REBOOT REBOOT_REQUESTED REBOOT_ISSUED BLOCKED",
    "planned": "PLANNED",
    "sleeping": "POWERED_DOWN POWERING_UP POWER",
    "up": "IDLE MIXED ALLOCATED",
}
_HARDWARE_KEYS = (
    *("CPUTot", "CPUEfctv", "CPUSpecList", "CoreSpecCount", "Sockets", "CoresPerSocket"),
    *("RealMemory", "MemSpecLimit", "TmpDisk", "Weight", "Gres"),
)
_QUOTED = re.compile(r"""=(["'])([^"'=\n]*)\1""")
_USUAL = frozenset(("CPUTot", "CPUAlloc", "RealMemory", "AllocMem", "Sockets"))


def read_nodes(text: str, problems: list[Problem]) -> tuple[Node, ...]:
    """Every node in the listing. Of two records with one name, the later wins."""
    return tuple({node.name: node for node in read_each(text, "NodeName", partial(_node, problems), problems)}.values())


def _node(problems: list[Problem], record: str) -> Node:
    # Free text can look just like fields, and all that we need stands before it.
    text = _tidied(_FREE_TEXT.split(record, 1)[0])
    fields = _completed(fields_of(text), text)
    hardware = _hardware(tuple(map(fields.get, _HARDWARE_KEYS)))
    used_cpus = whole(fields, "CPUAlloc", hardware.cpus)
    tracked = fields.get("CfgTRES", "").partition("gres/")[2] if "AllocTRES=" in text else ""
    allocated = fields.get("AllocTRES", "").partition("gres/")[2]
    free, largest_share = _free_gres(hardware.gres, fields.get("GresUsed"), tracked, allocated, not used_cpus)
    if lacking := [key for key in ("State", "CPUAlloc") if key not in fields]:
        told = f"NodeName={fields['NodeName'][:70]} has no {lacking[0]}, so what is free there is unknown"
        problems.append(Problem("nodes", told))
    if "State" not in fields:
        free, largest_share = (None,) * len(free), 0
    reason = _REASON.search(record)
    return Node(
        fields["NodeName"],
        hardware,
        words(fields.get("AvailableFeatures") or fields.get("Features", "")),
        words(fields.get("Partitions", "")),
        _availability(fields["State"]) if "State" in fields else "up",
        fields.get("State", "UNKNOWN"),
        reason[1].strip() if reason else "",
        max(0, hardware.cpus - used_cpus),
        max(0, hardware.memory - whole(fields, "AllocMem", 0)),
        free,
        largest_share,
    )


def _tidied(record: str) -> str:
    """The record without the quotes around values, and the dots that stand for a part of a list."""
    record = record.replace(",...", "").replace(",…", "")
    if '"' not in record and "'" not in record:
        return record
    return _QUOTED.sub(lambda found: "=" + found[2].replace(" ", ""), record)


def _completed(fields: Fields, record: str) -> Fields:
    """Adds the fields that were trimmed, where others imply them. `record` tells an empty field from a lost one."""
    if fields.keys() >= _USUAL and "Gres=" in record:
        return fields
    configured, allocated = (dict(tres(fields.get(key, ""))) for key in ("CfgTRES", "AllocTRES"))
    derived = _derived_cpus(fields, configured)
    if "mem" in configured:
        derived["RealMemory"] = configured["mem"]
    if "AllocTRES=" in record or fields.get("State", "").startswith("IDLE"):
        derived |= {"CPUAlloc": allocated.get("cpu", 0), "AllocMem": allocated.get("mem", 0)}
    gres = {} if "Gres=" in record else {"Gres": _derived_gres(configured)}
    return {key: str(number) for key, number in derived.items()} | gres | fields


def _derived_cpus(fields: Fields, configured: dict[str, int]) -> dict[str, int]:
    per_socket = whole(fields, "CoresPerSocket", 0) * whole(fields, "ThreadsPerCore", 1)
    usable = whole(fields, "CPUEfctv", configured.get("cpu", 0))
    total = whole(fields, "CPUTot", usable or whole(fields, "Sockets", 0) * per_socket)
    derived = {"CPUTot": total} if total else {}
    if usable and "CPUTot" not in fields:
        derived["CPUEfctv"] = usable  # what the system keeps is taken off already
    if per_socket:
        derived["Sockets"] = -(-total // per_socket)
    return derived


def _derived_gres(configured: dict[str, int]) -> str:
    """The Gres field that CfgTRES implies. That counts a GRES once for its type, if tracked, and again in the total."""
    counts = {name.removeprefix("gres/"): count for name, count in configured.items() if name.startswith("gres/")}
    for typed in [name for name in counts if ":" in name]:
        name = typed.partition(":")[0]
        counts[name] = counts.get(name, 0) - counts[typed]
    return ",".join(f"{name}:{count}" for name, count in counts.items() if count > 0)


@lru_cache(256)
def _availability(state: str) -> Availability:
    flags = {*re.findall("[A-Z_]+", state.upper()), *(flag for mark, flag in _MARKS.items() if mark in state)}
    if "POWERED_DOWN" in flags or "POWERING_UP" in flags:
        flags.discard("NOT_RESPONDING")  # of course it does not
    for availability, names in _AVAILABILITY.items():
        if not flags.isdisjoint(names.split()):
            return availability
    raise ValueError(f"State={state[:40]} is no state that we know")


@lru_cache(4096)
def _hardware(values: tuple[str | None, ...]) -> Hardware:
    fields: Fields = {key: value for key, value in zip(_HARDWARE_KEYS, values) if value is not None}
    total, sockets = whole(fields, "CPUTot"), whole(fields, "Sockets", 1) or 1
    threads = max(1, total // (sockets * (whole(fields, "CoresPerSocket", total) or 1)))
    kept = (
        len(_numbers(fields["CPUSpecList"])) if "CPUSpecList" in fields else whole(fields, "CoreSpecCount", 0) * threads
    )
    cpus = whole(fields, "CPUEfctv", max(0, total - kept))
    gres: dict[tuple[str, str | None], Gres] = {}
    for item in listed_gres(fields.get("Gres", "")):
        bound = _numbers(item.detail[2:]) if item.detail.startswith("S:") else ()
        earlier = gres.get((item.name, item.type), Gres(item.name, item.type, 0))
        gres[item.name, item.type] = Gres(
            item.name, item.type, earlier.count + item.count, earlier.sockets + bound, item.consumable
        )
    return Hardware(
        cpus=cpus,
        memory=max(0, whole(fields, "RealMemory") - whole(fields, "MemSpecLimit", 0)),
        sockets=sockets,
        threads=threads,
        kept_cpus=max(0, total - cpus),
        kept_memory=whole(fields, "MemSpecLimit", 0),
        tmp_disk=whole(fields, "TmpDisk", 0),
        weight=whole(fields, "Weight", 1),
        gres=tuple(gres.values()),
    )


def _numbers(ranges: str) -> tuple[int, ...]:
    return tuple(map(int, hostlist.expand(f"[{ranges}]"))) if ranges != "N/A" else ()


@lru_cache(4096)
def _free_gres(
    gres: tuple[Gres, ...], used_text: str | None, tracked: str, allocated: str, idle: bool
) -> tuple[tuple[int | None, ...], int]:
    """How much of each GRES is free, and the most shards or MPS that one GPU has free.

    `used_text` is GresUsed. `tracked` and `allocated` are what follows the first "gres/" in CfgTRES and AllocTRES.
    """
    listed = listed_gres(used_text) if used_text else ()
    counted = dict.fromkeys(dict(tres(f"gres/{tracked}".lower())) if tracked else (), 0)
    counted |= tres(f"gres/{allocated}".lower()) if allocated else ()
    used = [0 if idle or not entry.consumable else _used(entry, gres, listed, counted) for entry in gres]
    free = [None if taken is None else max(0, entry.count - taken) for entry, taken in zip(gres, used)]
    shares = [_set_against_gpus(at, gres, listed, used, free) for at, own in enumerate(gres) if own.name in SHARED_GRES]
    return tuple(free), max([0, *shares])


def _set_against_gpus(
    at: int, gres: tuple[Gres, ...], listed: tuple[GresItem, ...], used: list[int | None], free: list[int | None]
) -> int:
    """Corrects `free` for the shared GRES at that index and its GPUs. Returns the most that one GPU has free of it.

    A GPU that holds a share is not free, and one that is taken whole has no shares to give.
    """
    share, spare = gres[at], free[at]
    gpus = [i for i, entry in enumerate(gres) if entry.name == "gpu" and share.type in (None, entry.type)]
    count = sum(gres[i].count for i in gpus)
    if not count:
        return 0
    each = share.count // count
    loads = _loads(share, listed, used[at] or 0, each)
    if any(free[i] is None for i in gpus) or (spare is None and not loads):
        for i in (at, *gpus):
            free[i] = None
        return 0
    if spare is not None:
        free[at] = max(0, spare - each * sum(used[i] or 0 for i in gpus))
    holding = len(loads)
    for i in gpus:
        before = free[i] or 0
        free[i], holding = max(0, before - holding), max(0, holding - before)
    return each if any(free[i] for i in gpus) else each - min(loads, default=each)


def _used(gres: Gres, all_gres: tuple[Gres, ...], listed: tuple[GresItem, ...], counted: dict[str, int]) -> int | None:
    """How much of a GRES is in use, by GresUsed or else by AllocTRES. None if neither tells."""
    siblings = [other for other in all_gres if other.name == gres.name]
    items = [item for item in listed if item.name == gres.name]
    own = [item for item in items if item.type == gres.type or len(siblings) == 1]
    if gres.name == "shard" and any(item.count and item.detail.startswith("IDX") for item in own):
        items = own = []  # before 23.11, GresUsed counts the GPUs that hold shards
    if own:
        return sum(item.count for item in own)
    return _used_by_totals(gres, siblings, counted, sum(item.count for item in items) if items else None)


def _used_by_totals(gres: Gres, siblings: list[Gres], counted: dict[str, int], listed_total: int | None) -> int | None:
    """How much of a GRES is in use, where it may be known only for all its types together."""
    resource = f"gres/{gres.name.lower()}"  # as accounting has it
    if gres.type and (typed := f"{resource}:{gres.type.lower()}") in counted:
        return counted[typed]
    total = counted.get(resource, listed_total)
    if not total or len(siblings) == 1:
        return total
    return gres.count if total >= sum(other.count for other in siblings) else None


def _loads(share: Gres, listed: tuple[GresItem, ...], used: int, each: int) -> list[int]:
    """The shares taken on each GPU that holds any; spread evenly where Slurm gives only their sum."""
    details = [item.detail for item in listed if item.name == share.name and share.type in (None, item.type)]
    per_card = [int(taken) for detail in details for taken in re.findall(r"(\d+)/\d+", detail) if int(taken)]
    holding = sum(len(_numbers(detail[4:])) for detail in details if detail.startswith("IDX:"))
    holding = holding or -(-used // max(1, each))
    if per_card or not holding:
        return per_card
    return [-(-used // holding)] * holding
