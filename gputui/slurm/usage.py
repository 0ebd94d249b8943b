"""Works out what a job used from its steps, as sacct and sstat report them."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

from gputui.model import releases
from gputui.model.releases import Release
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.slurm import queries
from gputui.slurm.history import JobHistory, Row, limit_of
from gputui.slurm.records import timestamp
from gputui.syntax import hostlist
from gputui.syntax.gres import pairs, tres
from gputui.syntax.quantities import typed_size, write_size, write_time


def usage_of(history: JobHistory, raw_id: str) -> Usage:
    """What a job that has started used, over all its runs."""
    runs = history.runs(raw_id)
    job, recorded = runs[-1]
    steps = [step for run in runs for step in run.steps.values()]
    times = [_seconds(step["TotalCPU"]) for step in steps if step["State"] != "RUNNING"]
    if job["State"] == "RUNNING" and not history.cluster:  # sstat knows no -M
        live = _running_steps(raw_id)
        unrecorded = {"Start": "", "End": "Unknown", "NodeList": job["NodeList"]}
        steps += [recorded.get(step["JobID"].partition(".")[2], unrecorded) | step for step in live]
        times += [_seconds(dict(pairs(step["TRESUsageInTot"])).get("cpu", "")) for step in live]
    usage = _usage(job, steps, sum(times) or None, history.release)
    return replace(usage, seconds=sum(_elapsed(run.job) for run in runs), runs=len(runs))


def _elapsed(job: Row) -> int:
    if job["ElapsedRaw"]:
        return int(job["ElapsedRaw"])
    now = time.time()
    return round(min(now, timestamp(job["End"], None) or now) - (timestamp(job["Start"], None) or now))


def _running_steps(job_id: str) -> list[Row]:
    fields = ("JobID", "MaxRSS", "NTasks", "TRESUsageInTot", "TRESUsageInMax")
    result = queries.ask(["sstat", "-anP", f"--jobs={job_id}", f"--format={','.join(fields)}"], timeout=10).result()
    return [
        dict(zip(fields, cells)) for line in result.out.splitlines() if len(cells := line.split("|")) == len(fields)
    ]


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):([\d.]+)", text)
    return sum(float(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1))) if found else 0


def _mib(text: str) -> float:
    """Reads a size. A bare number is in bytes here."""
    return int(text) / 2**20 if text.isdecimal() else typed_size(text or "0")


def _peak(amounts: Iterable[tuple[Row, float]]) -> float:
    """The most that steps held together, taking each to be at its peak for as long as it ran."""
    changes = []
    for step, amount in amounts:
        # Times sort as text, and "Unknown" last. A step that ends in the second in which another starts leaves first.
        changes += [(step["Start"], amount), (max(step["End"], step["Start"] + "+"), -amount)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)


def _on_the_fullest_node(amounts: Iterable[tuple[Row, float]]) -> float:
    by_node: dict[str, list[tuple[Row, float]]] = {}
    for step, amount in amounts:
        nodes = hostlist.expand(step["NodeList"]) if amount else ()
        for node in nodes:
            by_node.setdefault(node, []).append((step, amount / len(nodes)))
    return max(map(_peak, by_node.values()), default=0)


def _for_each_gpu(steps: list[Row], resource: str, gpus: int, release: Release) -> float:
    """The peak of a resource, for one GPU. Slurm adds up a step's GPUs, but 23.11 sees only one of each task."""

    def amount(step: Row, column: str) -> float:
        text = dict(pairs(step[column])).get(resource, "")
        return _mib(text) if resource == "gres/gpumem" else float(text or 0)

    if release in releases.GPU_USE_IS_OF_THE_LAST_DEVICE:
        return max((amount(step, "TRESUsageInMax") for step in steps), default=0)
    return _peak((step, amount(step, "TRESUsageInTot")) for step in steps) / max(1, gpus)


def _usage(job: Row, steps: list[Row], cpu_seconds: float | None, release: Release) -> Usage:
    allocated = dict(tres(job["AllocTRES"]))
    used = [dict(pairs(step["TRESUsageInTot"])) for step in steps]
    tasks = [int(step["NTasks"]) if step["NTasks"].isdecimal() else 1 for step in steps]
    if release in releases.MEMORY_TOTAL_IS_THE_PEAK:
        peaks = [_mib(step.get("mem", "")) for step in used]
    else:
        peaks = [_mib(step["MaxRSS"]) * count for step, count in zip(steps, tasks)]
    gpus = allocated.get("gres/gpu", 0)
    gpu_memory = _for_each_gpu(steps, "gres/gpumem", gpus, release)
    gpu_load = _for_each_gpu(steps, "gres/gpuutil", gpus, release) / 100
    limit = limit_of(job)
    nodes = hostlist.expand(job["NodeList"])
    most_tasks = max(tasks, default=1)
    return Usage(
        job_id=job["JobID"],
        raw_id=job["JobIDRaw"],
        state=job["State"].partition(" ")[0],
        exit_code=job["ExitCode"],
        request=_request(job, allocated, len(nodes), most_tasks, limit),
        nodes=nodes,
        seconds=_elapsed(job),
        limit_minutes=limit,
        cpus=allocated.get("cpu", 0),
        memory=allocated.get("mem") or dict(tres(job["ReqTRES"])).get("mem", 0),
        gpus=gpus,
        cpu_seconds=cpu_seconds,
        peak_memory=_peak(zip(steps, peaks)) or None,
        peak_node_memory=_on_the_fullest_node(zip(steps, peaks)) or None,
        killed_for_memory=any(row.get("State") == "OUT_OF_MEMORY" for row in (job, *steps)),
        gpu_load=min(1, gpu_load) if gpu_memory or gpu_load else None,  # Slurm records 0 where it measures nothing
        gpu_memory=gpu_memory or None,
        gpu_source="peak, from Slurm",
    )


def _request(job: Row, allocated: dict[str, int], nodes: int, tasks: int, limit: int | None) -> Request:
    """The options that would ask for what the job was given."""
    asked = {name: count for name, count in tres(job["ReqTRES"]) if name.startswith("gres/")} or allocated
    gres = max(
        (name for name in asked if name.startswith(("gres/gpu", "gres/shard", "gres/mps")) and asked[name]),
        key=lambda name: ":" in name,
        default=None,
    )
    per_node = -(-tasks // nodes)
    options = {
        "partition": job["Partition"],
        "account": job["Account"] or None,
        "qos": job["QOS"] if job["QOS"] not in ("", "normal") else None,
        "nodes": str(nodes),
        "ntasks-per-node": str(per_node),
        "gres": gres and f"{gres.removeprefix('gres/')}:{-(-asked[gres] // nodes)}",
        "constraint": job["Constraints"] or None,
        "cpus-per-task": str(max(1, allocated.get("cpu", 1) // (per_node * nodes))),
        "mem": write_size(allocated["mem"] // nodes) if "mem" in allocated else None,
        "time": write_time(limit) if limit else None,
        "job-name": job["JobName"],
    }
    return Request({}).edited(options)
