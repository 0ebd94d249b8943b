"""`scontrol show nodes` → Node."""

import re
from functools import lru_cache, partial

from gputui.model.findings import Problem
from gputui.model.node import SHARED_GRES, Availability, Gres, Hardware, Node
from gputui.slurm.records import Fields, fields_of, read_each, whole, words
from gputui.slurm.trimmed import completed, tidied
from gputui.syntax import hostlist
from gputui.syntax.gres import Item, listed_gres, tres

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


def read_nodes(text: str, problems: list[Problem]) -> tuple[Node, ...]:
    return tuple({node.name: node for node in read_each(text, "NodeName", partial(_node, problems), problems)}.values())


def _node(problems: list[Problem], record: str) -> Node:
    # Free text can look just like fields, and all that we need stands before it.
    text = tidied(_FREE_TEXT.split(record, 1)[0])
    fields = completed(fields_of(text), text)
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
    listed = listed_gres(used_text) if used_text else None
    counted = dict.fromkeys(dict(tres(f"gres/{tracked}".lower())) if tracked else (), 0)
    counted |= tres(f"gres/{allocated}".lower()) if allocated else ()
    used = [0 if idle or not entry.consumable else _used(entry, gres, listed, counted) for entry in gres]
    free = [None if taken is None else max(0, entry.count - taken) for entry, taken in zip(gres, used)]

    largest = 0
    for at, share in enumerate(gres):
        gpus = [i for i, entry in enumerate(gres) if entry.name == "gpu" and share.type in (None, entry.type)]
        count, spare = sum(gres[i].count for i in gpus), free[at]
        if share.name not in SHARED_GRES or not count:
            continue
        each = share.count // count
        loads = _loads(share, listed or (), used[at] or 0, each)
        if any(free[i] is None for i in gpus) or (spare is None and not loads):
            for i in (at, *gpus):
                free[i] = None
            continue
        # A GPU that holds a share is not free, and entry taken whole has no shares to give.
        free[at] = None if spare is None else max(0, spare - each * sum(used[i] or 0 for i in gpus))
        holding = len(loads)
        for i in gpus:
            taken = min(holding, free[i] or 0)
            free[i], holding = (free[i] or 0) - taken, holding - taken
        largest = max(largest, each if any(free[i] for i in gpus) else each - min(loads, default=each))
    return tuple(free), largest


def _used(
    gres: Gres, all_gres: tuple[Gres, ...], listed: tuple[Item, ...] | None, counted: dict[str, int]
) -> int | None:
    siblings = [other for other in all_gres if other.name == gres.name]
    items = [item for item in listed or () if item.name == gres.name]
    own = [item for item in items if item.type == gres.type or len(siblings) == 1]
    counts_cards = gres.name == "shard" and any(item.count and item.detail.startswith("IDX") for item in own)
    if own and not counts_cards:  # before 23.11, GresUsed counts the GPUs that hold shards
        return sum(item.count for item in own)
    resource = f"gres/{gres.name.lower()}"  # as accounting has it
    if gres.type and (typed := f"{resource}:{gres.type.lower()}") in counted:
        return counted[typed]
    total = counted.get(resource, sum(item.count for item in items) if items and not counts_cards else None)
    if total is None or len(siblings) == 1 or total == 0:
        return total
    return gres.count if total >= sum(other.count for other in siblings) else None


def _loads(share: Gres, listed: tuple[Item, ...], used: int, each: int) -> list[int]:
    """The shares taken on each GPU that holds any; spread evenly where Slurm gives only their sum."""
    details = [item.detail for item in listed if item.name == share.name and share.type in (None, item.type)]
    per_card = [int(taken) for detail in details for taken in re.findall(r"(\d+)/\d+", detail) if int(taken)]
    holding = sum(len(_numbers(detail[4:])) for detail in details if detail.startswith("IDX:"))
    holding = holding or -(-used // max(1, each))
    if per_card or not holding:
        return per_card
    return [-(-used // holding)] * holding
