"""A job that looks like a GPU job, and asks for none."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from gputui.cluster.state import Cluster
from gputui.model.codes import Code
from gputui.model.findings import Finding, Said
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.resources import Resources
from gputui.syntax.source import Source
from gputui.verdict.layout import kinds_on, layout_of
from gputui.verdict.result import Verdict

if TYPE_CHECKING:
    from gputui.lint.body.reading import Body


def no_gpu(
    source: Source, resources: Resources, cluster: Cluster | None, verdict: Verdict, body: "Body | None"
) -> Iterator[Finding]:
    if resources.gpu or source.undecided or layout_of(resources, verdict).gpus_per_node != 0:
        return
    if cluster and kinds_on(cluster, resources, cluster.topology.in_partition.get(verdict.partition, 0)):
        return  # undeclared ones, which come with the node
    asks_for_none = any(re.search(r"(^|gpu:.*?)\b0$|^none$", source.request.get(name) or "") for name in GPU_OPTIONS)
    uses = list(_uses_of_a_gpu(body)) if body else []
    if body and body.is_for_this_cluster and not body.mentions("gloo"):  # elsewhere, a node may bring its GPUs unasked
        uses += [step.launch.launcher.name for step in body.steps if step.launch and not step.is_for_cpus]
    used = next((use for use in uses if use == "--device cuda" or not asks_for_none), None)  # the others do no harm
    only_submits = body and any(command.name == "sbatch" for command in body.commands) and not body.steps
    if cluster:
        nodes = cluster.topology.in_partition.get(verdict.partition, 0)
        gpu_partition = bool(nodes) and not nodes & ~cluster.topology.having("gpu")
    else:
        gpu_partition = any("gpu" in name.lower() for name in resources.partitions)
    gpu_partition &= not asks_for_none and not only_submits
    if gpu_partition or used:
        fact = Said("no-gpu-requested", command=None if gpu_partition else used)
        yield Finding(Code.NO_GPU_REQUESTED, fact, options=("partition",))


def _uses_of_a_gpu(body: "Body") -> Iterator[str]:
    for command in body.commands:
        if command.conditional or command.tested or command.started_by("ssh"):
            continue
        words = [part for word in command.words for part in word.text.split("=", 1)]
        container, devices = command.started_by("container"), command.assigned.get("CUDA_VISIBLE_DEVICES")
        if command.name in ("nvidia-smi", "rocm-smi"):
            yield command.name
        elif container and container.has("nv"):
            yield "--nv"
        elif devices and devices.text.startswith("0"):
            yield "CUDA_VISIBLE_DEVICES=0"
        elif command.name != "sbatch" and any(
            pair[0] == "--device" and pair[1].startswith("cuda") for pair in pairwise(words)
        ):
            yield "--device cuda"
