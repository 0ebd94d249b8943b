"""The line that submits a job's script again. Options on the command line beat the script's, which is left alone."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.jobs.next_request import NextRequest
from gputui.model.findings import Message
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.suggest.gpu_choice import gpu_item, with_gpu
from gputui.syntax import hostlist
from gputui.syntax.arguments import spell
from gputui.syntax.command import option_words
from gputui.syntax.gres import Item
from gputui.syntax.options import GPU_OPTIONS
from gputui.syntax.quantities import write_size
from gputui.syntax.resources import parse_resources
from gputui.verdict.result import Verdict

Changes = dict[str, str | None]
_ONLY_THAT_TIME = ("begin", "deadline", "hold", "wait", "parsable", "quiet")
_NAMES_THE_JOB = re.compile(r"%\d*[jJA]")


class Retry(NamedTuple):
    argv: list[str]
    folder: str
    changes: tuple[str, ...]  # the options that differ from last time
    request: Request  # with the script's directives
    log_folder: str = ""  # one that is missing
    variables: Mapping[str, str | None] = {}  # None unsets one
    copies: tuple[tuple[str, str], ...] = ()  # of logs that the script itself would overwrite
    doubts: tuple[Message, ...] = ()  # that it is the same experiment

    @property
    def line(self) -> list[str]:
        return [*env_words(self.variables), *self.argv]

    @property
    def command(self) -> str:
        making = [["mkdir", "-p", self.log_folder]] if self.log_folder else []
        return " && ".join(map(shlex.join, (["cd", self.folder], *making, *self.copying, self.line)))

    @property
    def copying(self) -> list[list[str]]:
        return [["cp", "-p", "--backup=numbered", "--", *pair] for pair in self.copies]


def env_words(variables: Mapping[str, str | None]) -> list[str]:
    unset = [word for name, value in variables.items() if value is None for word in ("-u", name)]
    words = [*unset, *(f"{name}={value}" for name, value in variables.items() if value is not None)]
    return ["env", *words] if words else []


def retry_of(folder: str, typed: Request, directives: Request, changes: Changes) -> Retry:
    """A directive cannot be taken back, only given an empty value. `changes_for` replaces those that allow none."""
    before = Request(directives.options | typed.options, typed.program)
    line = typed.edited(dict.fromkeys(_ONLY_THAT_TIME))
    line = line.edited(without_dependency(before, directives))
    differing = {name: value for name, value in changes.items() if value != before.get(name)}
    edits = {name: "" if value is None and name in directives else value for name, value in differing.items()}
    line = line.edited(edits)
    argv = ["sbatch", *option_words(line), *line.program]
    shown = tuple(spell(name, value) for name, value in edits.items() if value is not None)
    return Retry(argv, folder, shown, Request(directives.options | line.options, line.program).edited(differing))


def without_dependency(request: Request, directives: Request) -> Changes:
    """For a job that ran: it was met, and Slurm may have forgotten that other job."""
    if request.get("dependency") in (None, "singleton"):
        return {}
    return {"dependency": "" if "dependency" in directives else None}


def changes_for(
    cluster: Cluster, submitted: Request, directives: Request, usage: Usage, wanted: NextRequest
) -> Changes:
    """The next request is in accounting's terms, and sbatch refuses --mem beside a script's --mem-per-cpu."""
    differing = wanted.request.changes_from(usage.request)
    changes = _sizes(cluster, submitted, usage, wanted)
    if "time" in differing or ("partition" in differing and "time" not in submitted):  # whose default may differ
        changes["time"] = wanted.request.get("time") or submitted.get("time")
    newly_excluded = _excluded(cluster, wanted.request) if wanted.moves else set(wanted.bad_nodes)
    asked_for = parse_resources(submitted, cluster.config.version)
    if 0 < parse_resources(wanted.request, cluster.config.version).minutes < asked_for.min_minutes:
        changes["time-min"] = wanted.request.get("time")
    listed = asked_for.nodelist
    if newly_excluded - _excluded(cluster, submitted):
        changes["exclude"] = hostlist.compress(sorted(newly_excluded | _excluded(cluster, submitted)))
    if wanted.moves:
        changes |= _place_changes(submitted, differing, wanted)
        if asked := gpu_item(wanted.request):
            changes |= _gpu_changes(cluster, submitted, asked.item)
    if listed and (wanted.moves or newly_excluded.intersection(listed)):
        # sbatch refuses an empty --nodelist, so a script's own can only be replaced.
        others = _nodes_that_fit(cluster, wanted.verdict, len(usage.nodes)) or directives.get("nodelist")
        changes["nodelist"] = others if "nodelist" in directives else None
    return changes


def _place_changes(submitted: Request, differing: Changes, wanted: NextRequest) -> Changes:
    """sbatch refuses an empty partition, account or QOS, so the default is named."""
    request, verdict = wanted.request, wanted.verdict
    changes: Changes = {
        "partition": request.get("partition") or verdict.partition or submitted.get("partition"),
        "constraint": request.get("constraint"),
    }
    # These name features of the old nodes, and even an empty --prefer takes the place of --constraint.
    changes |= {name: request.get("constraint") for name in ("prefer", "batch") if name in submitted}
    for name, default in (("account", verdict.account or submitted.get("account")), ("qos", verdict.qos or "normal")):
        if name in differing:
            changes[name] = request.get(name) or (default if name in submitted else None)
    if "reservation" in differing:
        changes["reservation"] = request.get("reservation")
    return changes


def _gpu_changes(cluster: Cluster, submitted: Request, wanted: Item) -> Changes:
    """Every option that names GPUs gets the new type. A count of shards, or of none, is no count of cards."""
    had = gpu_item(submitted)
    if not had or not had.item.count or had.item.name != wanted.name:
        refuses_all = (submitted.get("gres") or "").lower() == "none"
        request = submitted.edited({"gres": None}) if refuses_all else submitted
        spelling = "gres" if refuses_all else cluster.site.gpu_option
        return with_gpu(request, wanted.name, wanted.type, wanted.count, spelling).changes_from(submitted)
    changes: Changes = {}
    for option in GPU_OPTIONS:
        alone = Request({option: submitted.get(option) or ""})
        if (asked := gpu_item(alone)) and asked.item.name == wanted.name:
            changes |= with_gpu(alone, type=wanted.type).changes_from(alone)
    return changes


def _nodes_that_fit(cluster: Cluster, verdict: Verdict, count: int) -> str:
    free, suitable = union(fit.free_now for fit in verdict.fits), union(fit.nodes for fit in verdict.fits)
    return hostlist.compress(cluster.topology.names(free if free.bit_count() >= count else suitable)[:count])


def _excluded(cluster: Cluster, request: Request) -> set[str]:
    return set(parse_resources(request, cluster.config.version).exclude)


def _sizes(cluster: Cluster, submitted: Request, usage: Usage, wanted: NextRequest) -> Changes:
    before, after, asked = (
        parse_resources(request, cluster.config.version) for request in (usage.request, wanted.request, submitted)
    )
    nodes, cpus = max(1, len(usage.nodes)), max(1, usage.cpus)
    changes: Changes = {}
    if after.cpus_per_task < before.cpus_per_task and "cpus-per-task" in submitted and asked.exclusive is None:
        for_each = math.ceil(asked.cpus_per_task * after.cpus_per_task / before.cpus_per_task)
        changes["cpus-per-task"] = str(for_each)
        cpus = math.ceil(cpus * for_each / asked.cpus_per_task)
    follows_defaults = asked.memory is None and (after.partitions != before.partitions or bool(changes))
    follows_cpus = asked.memory is not None and asked.memory.per == "cpu" and bool(changes)
    if not after.memory or (after.memory == before.memory and not follows_defaults and not follows_cpus):
        return changes
    if "mem-per-cpu" in submitted:
        changes["mem-per-cpu"] = write_size(math.ceil(after.memory.mib * nodes / cpus))
    elif "mem-per-gpu" in submitted:
        changes["mem-per-gpu"] = write_size(math.ceil(after.memory.mib * nodes / max(1, usage.gpus)))
    else:
        changes["mem"] = write_size(after.memory.mib)
    return changes


def logs_of_its_own(request: Request) -> Changes:
    """Slurm empties a log that is there already."""
    changes: Changes = {}
    for name in ("output", "error"):
        pattern = request.get(name) or "none"
        if "\\" in pattern:  # which turns every % off
            changes["open-mode"] = "append"
        elif not (re.match("(?i)none$|/dev/(?!shm)", pattern) or _NAMES_THE_JOB.search(pattern.replace("%%", ""))):
            stem, ending = os.path.splitext(pattern)
            changes[name] = f"{stem}-{'%A' if 'array' in request else '%j'}{ending}"
    return changes
