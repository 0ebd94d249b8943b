"""Rules on the options of a request, wherever they are written."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from gputui.cluster.state import Cluster
from gputui.lint.directives import log_folders, repeated_options
from gputui.lint.environment import Environment
from gputui.model import releases
from gputui.model.codes import Code
from gputui.model.findings import Finding
from gputui.model.format import count
from gputui.model.node import GPU_GRES
from gputui.model.request import Request
from gputui.syntax.gres import asked_gres, names_gpus
from gputui.syntax.options import GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.quantities import slurm_time
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.source import RequestSource
from gputui.syntax.values import value_fault
from gputui.verdict.layout import kinds_on, layout_of
from gputui.verdict.result import Verdict

if TYPE_CHECKING:
    from gputui.lint.body.job import JobBody
    from gputui.lint.shell.commands import ShellCommand


# Below these, a bare number was more likely meant as gigabytes.
_FEWEST_PLAUSIBLE_MIB = {"mem": 1000, "mem-per-gpu": 500, "mem-per-cpu": 100}


class RequestInContext(NamedTuple):
    """What a rule on a request may look at."""

    request: Request
    source: RequestSource
    resources: Resources
    verdict: Verdict
    cluster: Cluster | None
    environment: Environment
    body: "JobBody | None"
    faulty_options: set[str]  # those that have a finding already
    as_given: Request  # before the builder filled it in


def typed_twice(given: RequestInContext) -> Iterator[Finding]:
    return repeated_options([typed for typed in given.source.settings if typed.words and typed.line is None])


def priority_is_ignored(given: RequestInContext) -> Iterator[Finding]:
    if "priority" in given.request:
        message = (
            "--priority does nothing for an ordinary user, and Slurm does not say so. "
            "Priority comes from the QOS and fair share; a shorter or smaller job starts sooner"
        )
        yield Finding(Code.PRIORITY_IGNORED, message, options=("priority",))


def memory_without_unit(given: RequestInContext) -> Iterator[Finding]:
    for name in MEMORY_OPTIONS:
        value = given.request.get(name) or ""
        if value.isdecimal() and 0 < int(value) < _FEWEST_PLAUSIBLE_MIB[name]:
            message = f"--{name}={value} means {value} MiB; write {value}G if you meant gigabytes, or {value}M"
            yield Finding(Code.MEMORY_WITHOUT_UNIT, message, options=(name,))


def overridden_options(given: RequestInContext) -> Iterator[Finding]:
    request = given.request
    gres, gpus = request.get("gres") or "", request.get("gpus-per-node")
    if gpus is not None and names_gpus(gres) and gres.removeprefix("gpu:") != gpus:
        message = f"--gres={gres} silently wins over --gpus-per-node={gpus}; keep one"
        yield Finding(Code.OVERRIDDEN_OPTION, message, options=("gpus-per-node",))
    nodes, tasks, per_node = (request.get(name) or "" for name in ("nodes", "ntasks", "ntasks-per-node"))
    if not tasks.isdecimal():
        return
    if nodes.isdecimal() and 0 < int(tasks) < int(nodes):
        message = f"--ntasks={tasks} cannot fill --nodes={nodes}, so Slurm gives fewer nodes; use --ntasks-per-node"
        yield Finding(Code.OVERRIDDEN_OPTION, message, options=("ntasks", "nodes"))
    if per_node.isdecimal() and 0 < int(tasks) < int(per_node):
        message = (
            f"--ntasks={tasks} silently wins over --ntasks-per-node={per_node}, so the job has "
            f"{count(int(tasks), 'task')}; keep one"
        )
        yield Finding(Code.OVERRIDDEN_OPTION, message, options=("ntasks", "ntasks-per-node"))


def time_in_minutes(given: RequestInContext) -> Iterator[Finding]:
    time = given.request.get("time") or ""
    if re.fullmatch("[0-9]{1,2}:[0-9]{2}", time) and (minutes := slurm_time(time)) < 5:
        message = f"--time={time} is minutes and seconds: {minutes} min. For hours, write {time}:00"
        yield Finding(Code.TIME_IN_MINUTES, message, options=("time",))


def shared_array_log(given: RequestInContext) -> Iterator[Finding]:
    if "array" not in given.request or parse_resources(given.request, None).array.tasks < 2:
        return
    if given.request.options["array"].endswith("%1") and given.request.get("open-mode") == "append":
        return  # one after the other
    for name in ("output", "error"):
        path = given.request.get(name)
        if path and path != "/dev/null" and not re.search(r"%\d*[ajJ]", path):
            message = f"every task of the array writes to {path}; put %A_%a in its name"
            yield Finding(Code.SHARED_ARRAY_LOG, message, options=(name,))


def missing_log_folders(given: RequestInContext) -> Iterator[Finding]:
    request, environment = given.request, given.environment
    release = given.cluster.config.version if given.cluster else None
    if request.tool != "sbatch" or given.source.step_of or (release and release in releases.LOG_FOLDER_IS_MADE):
        return
    # Away from the cluster, its absolute paths tell us nothing.
    if not environment.is_live and any(map(os.path.isabs, log_folders(request, "").values())):
        return
    option_of = {folder: name for name, folder in reversed(log_folders(request, environment.user).items())}
    for folder, name in option_of.items():
        if folder not in environment.log_folders and "%x" not in folder and (release or not os.path.isabs(folder)):
            dies = "the job dies" if release else "before Slurm 23.02 the job then dies"
            message = (
                f"the folder {folder} does not exist, and the log is opened before the script runs: "
                f"{dies} with no log. Make it before you submit"
            )
            yield Finding(Code.MISSING_LOG_FOLDER, message, options=(name,), downgrade_to_advice=not release)


def asks_for_no_gpu(request: Request) -> bool:
    """Whether it says so, as with --gres=none or --gpus=0, and no other option asks for one."""
    values = {name: value for name in GPU_OPTIONS if (value := request.get(name)) and not value_fault(name, value)}
    items = (item for name, value in values.items() for item in asked_gres(value, "" if name == "gres" else "gpu:"))
    counts = [item.count for item in items if item.name in GPU_GRES]
    return not any(counts) and (bool(counts) or values.get("gres", "").lower() == "none")


def no_gpu_requested(given: RequestInContext) -> Iterator[Finding]:
    """Finds a job that looks like a GPU job, by its partition or its commands, and asks for none."""
    if not _surely_gets_no_gpu(given):
        return
    body = given.body
    asks_for_none = asks_for_no_gpu(given.as_given)
    only_submits = body and _only_submits(body)
    # With gpu:0 on purpose, only `--device cuda` does harm.
    uses = [use for use in _uses_of_a_gpu(body) if use == "--device cuda" or not asks_for_none] if body else []
    if _is_in_a_gpu_partition(given) and not asks_for_none and not only_submits:
        because = "a GPU partition gives no GPU by itself"
    elif uses:
        because = f"the script uses {uses[0]}"
    else:
        return
    message = f"{because}, and the job asks for none; add --gres=gpu:1"
    yield Finding(Code.NO_GPU_REQUESTED, message, options=("partition",))


def _only_submits(body: "JobBody") -> bool:
    submits = any(command.name == "sbatch" for command in body.commands)
    return submits and all(run.command.may_be_off for run in body.runs)


def _surely_gets_no_gpu(given: RequestInContext) -> bool:
    cluster, resources, verdict = given.cluster, given.resources, given.verdict
    if resources.gpu or given.source.step_of or given.source.undecided or given.faulty_options & set(GPU_OPTIONS):
        return False
    if layout_of(resources, verdict).gpus_per_node != 0:
        return False
    # GPUs that Slurm is not told of come with the node.
    return not (cluster and kinds_on(cluster, resources, cluster.topology.in_partition.get(verdict.partition, 0)))


def _is_in_a_gpu_partition(given: RequestInContext) -> bool:
    if not given.cluster:
        return any("gpu" in name.lower() for name in given.resources.partitions)
    nodes = given.cluster.topology.in_partition.get(given.verdict.partition, 0)
    return bool(nodes) and not nodes & ~given.cluster.topology.having("gpu")


def _uses_of_a_gpu(body: "JobBody") -> Iterator[str]:
    for command in body.commands:
        if not (command.conditional or command.tested or command.started_by("ssh")) and (use := _use_by(command)):
            yield use
    if body.is_for_this_cluster and not body.mentions("gloo"):  # elsewhere, a node may bring its GPUs unasked
        runs = (run for run in body.runs if not run.command.may_be_off)
        yield from (run.launch.launcher.name for run in runs if run.launch and not run.may_be_for_cpus)


def _use_by(command: "ShellCommand") -> str | None:
    container, devices = command.started_by("container"), command.assigned.get("CUDA_VISIBLE_DEVICES")
    if command.name in ("nvidia-smi", "rocm-smi"):
        return command.name
    if container and container.has("nv"):
        return "--nv"
    if devices and devices.text.startswith("0"):
        return "CUDA_VISIBLE_DEVICES=0"
    words = [part for word in command.words for part in word.text.split("=", 1)]
    names_cuda = any(option == "--device" and value.startswith("cuda") for option, value in pairwise(words))
    return "--device cuda" if names_cuda and command.name != "sbatch" else None


RULES = (
    typed_twice,
    priority_is_ignored,
    memory_without_unit,
    overridden_options,
    time_in_minutes,
    shared_array_log,
    missing_log_folders,
    no_gpu_requested,
)
