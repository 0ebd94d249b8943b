"""The options of a retry. They go on the command line, where they beat the script's, and the script is left alone.

They are what the next request changes and what the job had from SBATCH_* variables, less what the user has edited.
"""

import math
import os
import re
from collections.abc import Set

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.jobs.next_request import NextRequest, kinds_used
from gputui.jobs.rows import JobRow, tasks_of
from gputui.jobs.submission import PastSubmission
from gputui.model.job import array_of
from gputui.model.request import Request
from gputui.model.usage import Usage
from gputui.suggest.gpu_choice import gpu_item, with_gpu
from gputui.suggest.loss import least_vram
from gputui.syntax import hostlist
from gputui.syntax.gres import GresItem
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS
from gputui.syntax.quantities import write_size
from gputui.syntax.resources import parse_resources
from gputui.verdict.judge import judge
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Verdict

Changes = dict[str, str | None]  # None removes an option

_NAMES_THE_JOB = re.compile(r"%\d*[jJA]")
_PLACE = (*GPU_OPTIONS, "partition", "constraint", "prefer", "batch", "nodelist", "account", "qos", "reservation")
_ALTERNATIVES = (MEMORY_OPTIONS, CPU_OPTIONS, GPU_OPTIONS, ("time", "time-min"))  # ways to ask for one thing
_ACCOUNTED: tuple[str, ...] = ("partition", "account", "qos", "constraint", "time", "mem", "job-name")
_NEARLY_ALL = 0.9


# What the next request changes


def changes_for(cluster: Cluster, submission: PastSubmission, usage: Usage, wanted: NextRequest) -> Changes:
    """Puts the next request, which is in the accounting's terms, in those of the job's line and script."""
    submitted, differing = submission.request, wanted.request.changes_from(usage.request)
    asked = parse_resources(submitted, cluster.config.version)
    changes = _size_changes(cluster, submitted, usage, wanted)
    if "time" in differing or ("partition" in differing and "time" not in submitted):  # whose default may differ
        changes["time"] = wanted.request.get("time") or submitted.get("time")
    next_time = parse_resources(wanted.request, cluster.config.version)
    if 0 < next_time.minutes < asked.min_minutes:
        changes["time-min"] = wanted.request.get("time")
    to_exclude = set(next_time.exclude if wanted.moves else wanted.bad_nodes)
    if to_exclude.difference(asked.exclude):
        changes["exclude"] = hostlist.compress(sorted(to_exclude.union(asked.exclude)))
    if wanted.moves:
        changes |= _place_changes(submitted, differing, wanted)
        if gpu := gpu_item(wanted.request):
            changes |= _gpu_changes(cluster, submitted, gpu.item)
    if asked.nodelist and (wanted.moves or to_exclude.intersection(asked.nodelist)):
        changes["nodelist"] = _other_nodelist(cluster, submission.directives, wanted.verdict, len(usage.nodes))
    return changes


def _size_changes(cluster: Cluster, submitted: Request, usage: Usage, wanted: NextRequest) -> Changes:
    """CPUs and memory, in the script's own units: sbatch refuses --mem beside its --mem-per-cpu."""
    before, after, asked = (
        parse_resources(request, cluster.config.version) for request in (usage.request, wanted.request, submitted)
    )
    nodes, cpus = max(1, len(usage.nodes)), max(1, usage.cpus)
    changes: Changes = {}
    is_comparable = after.cpus_per_task and before.cpus_per_task and asked.exclusive is None
    factor = after.cpus_per_task / before.cpus_per_task if is_comparable else 1
    if factor > 1 or (factor < 1 and "cpus-per-task" in submitted):
        name = "cpus-per-gpu" if "cpus-per-gpu" in submitted else "cpus-per-task"
        written = submitted.get(name) or ""
        had = int(written) if written.isdecimal() and int(written) else before.cpus_per_task
        changes[name] = str(for_each := math.ceil(round(had * factor, 6)))
        cpus = math.ceil(cpus * for_each / had)
    follows_defaults = asked.memory is None and (
        after.partitions != before.partitions or (bool(changes) and factor < 1)
    )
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


def _place_changes(submitted: Request, differing: Changes, wanted: NextRequest) -> Changes:
    """Moves the job to other nodes. sbatch refuses an empty partition, account or QOS, so the default is named."""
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


def _gpu_changes(cluster: Cluster, submitted: Request, wanted: GresItem) -> Changes:
    """Gives the new type to every option that names GPUs. A count of shards, or of none, is no count of cards."""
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


def _other_nodelist(cluster: Cluster, directives: Request, verdict: Verdict, count: int) -> str | None:
    """None for a list that was typed. sbatch refuses an empty one, so a script's own is replaced by nodes that fit."""
    if "nodelist" not in directives:
        return None
    free, suitable = union(fit.free_now for fit in verdict.fits), union(fit.nodes for fit in verdict.fits)
    names = cluster.topology.names(free if free.bit_count() >= count else suitable)[:count]
    return hostlist.compress(names) or directives.get("nodelist")


def without_dependency(request: Request, directives: Request) -> Changes:
    """Drops the dependency of a job that ran: it was met, and Slurm may have forgotten that other job."""
    if request.get("dependency") in (None, "singleton"):
        return {}
    return {"dependency": "" if "dependency" in directives else None}


def logs_of_its_own(request: Request) -> Changes:
    """Puts the job's id in the names of its logs, since Slurm empties one that is there already."""
    changes: Changes = {}
    for name in ("output", "error"):
        pattern = request.get(name) or "none"
        if "\\" in pattern:  # which turns every % off
            changes["open-mode"] = "append"
        elif not (re.match("(?i)none$|/dev/(?!shm)", pattern) or _NAMES_THE_JOB.search(pattern.replace("%%", ""))):
            stem, ending = os.path.splitext(pattern)
            changes[name] = f"{stem}-{'%A' if 'array' in request else '%j'}{ending}"
    return changes


# What the user has edited in the script since. It stands, whatever gputui would do.


def edited_options(cluster: Cluster, submission: PastSubmission, usage: Usage) -> set[str]:
    """The directives that the user has changed, with the options that would beat them from the command line."""
    if submission.edit and submission.edit.earlier is None:
        return _unlike_the_job(cluster, submission.typed, submission.directives, usage)
    return changed_directives(submission)


def changed_directives(submission: PastSubmission) -> set[str]:
    """The same, as far as the earlier script is known."""
    if not (submission.edit and submission.edit.earlier):
        return set()
    directives = submission.directives
    return _with_alternatives(directives.changes_from(submission.edit.earlier).keys() & directives.options.keys())


def left_to_the_user(edited: Set[str]) -> Set[str]:
    """The options that a retry leaves alone. Half of its move to another card and half of theirs would fit no node."""
    return edited if edited.isdisjoint(_PLACE) else {*edited, *_PLACE}


def _with_alternatives(edited: set[str]) -> set[str]:
    return edited.union(*(options for options in _ALTERNATIVES if edited.intersection(options)))


def _unlike_the_job(cluster: Cluster, typed: Request, directives: Request, usage: Usage) -> set[str]:
    """Guesses the edits from what the job had. Where the line beat a directive, only asking for more shows as one."""
    asked = parse_resources(directives, cluster.config.version)
    units = {"cpu": usage.cpus, "gpu": usage.gpus}
    memory = asked.memory.mib * units.get(asked.memory.per, len(usage.nodes)) if asked.memory else 0
    found = set(() if typed.first_of(*CPU_OPTIONS) else CPU_OPTIONS)
    for options, now, had in ((MEMORY_OPTIONS, memory, usage.memory), (("time",), asked.minutes, usage.limit_minutes)):
        if now > (had or 0) or (now != had and not typed.first_of(*options)):
            found.update(options)
    if _wants_other_cards(cluster, typed, directives, usage):
        found.update(name for name in _PLACE if name not in typed or name in GPU_OPTIONS)
    return _with_alternatives(found & directives.options.keys())


def _wants_other_cards(cluster: Cluster, typed: Request, directives: Request, usage: Usage) -> bool:
    """Whether the script now asks for other GPUs than the job had or, where the line beat it, for more or larger."""
    is_beaten = bool(typed.first_of(*GPU_OPTIONS) and directives.first_of(*GPU_OPTIONS))
    line = typed.edited(dict.fromkeys(GPU_OPTIONS)) if is_beaten else typed
    request = Request(directives.options | line.options)
    verdict = judge(cluster, request)
    suitable, gpus = union(fit.nodes for fit in verdict.fits), verdict.totals.get("gres/gpu", usage.gpus)
    if not is_beaten:
        return gpus != usage.gpus or not suitable & cluster.topology.named(usage.nodes)
    asked = kinds_on(cluster, parse_resources(request, cluster.config.version), suitable)
    return gpus > usage.gpus or least_vram(asked) > least_vram(kinds_used(cluster, usage))


# What the job had although neither its line nor its script says so. SBATCH_* variables leave no trace.


def unwritten_options(cluster: Cluster, row: JobRow, submission: PastSubmission, usage: Usage) -> Request:
    """The options that only the accounting shows."""
    if submission.unknown:
        return Request({})
    found = _unwritten_resources(cluster, submission, usage)
    if row.is_array and "array" not in submission.request and not (submission.edit or row.unlisted_rest):
        return found.edited({"array": array_of(tasks_of(row.records))})
    return found


def _unwritten_resources(cluster: Cluster, submission: PastSubmission, usage: Usage) -> Request:
    written = submission.request
    settled = written if submission.edit else submission.typed  # a variable beats a directive, but so does an edit
    found = Request({})
    if _lost_gpus(cluster, written, settled, usage):
        found = found.edited({"gres": usage.request.get("gres")})
    if found.options or not (submission.edit or cluster.config.submit_plugins):
        names = _ACCOUNTED
    elif cluster.config.submit_plugins:  # one will choose as it did before, and may refuse a job that names its choice
        names = ()
    else:
        names = ("partition",)
    for name in names:
        if name not in settled and _differs(cluster, written.edited(found.options), usage, name):
            found = found.edited({name: usage.request.get(name)})
    # Staff may have given the job what its owner cannot ask for.
    is_barred = bool(found.options) and judge(cluster, written.edited(found.options)).outcome == "never"
    return Request({}) if is_barred and judge(cluster, written).outcome != "never" and "gres" not in found else found


def _lost_gpus(cluster: Cluster, written: Request, settled: Request, usage: Usage) -> bool:
    """Whether the job had GPUs that its line and its script do not ask for."""
    had, asked = gpu_item(usage.request), parse_resources(written, cluster.config.version).gpu
    if not had or "gres" in settled:
        return False
    if not asked:
        return True
    is_retyped = bool(had.item.type and asked.type) and (had.item.type or "").lower() != (asked.type or "").lower()
    is_comparable = asked.option == "gres" and asked.name == had.item.name and "exclusive" not in written
    return is_comparable and (is_retyped or had.item.count != asked.per_node)


def _differs(cluster: Cluster, written: Request, usage: Usage, name: str) -> bool:
    """Whether the job had something else than its line and script would be given, with the cluster's defaults."""
    had = usage.request.get(name)
    if not had:
        return False
    if name == "constraint":
        return had != written.get(name) and "prefer" not in written
    if name == "job-name":
        return had != (written.get(name) or os.path.basename(written.program[0] if written.program else "wrap"))
    if name == "partition":
        defaults = [partition.name for partition in cluster.partitions.values() if partition.is_default]
        return had not in (parse_resources(written, cluster.config.version).partitions or defaults)
    given = judge(cluster, written.edited({"partition": usage.request.get("partition")}))
    if name == "time":
        return given.minutes not in (0, usage.limit_minutes) and not written.first_of("time-min", "deadline")
    if name == "mem":
        is_more = 0 < given.totals.get("mem", 0) < usage.memory
        return is_more and not written.first_of(*MEMORY_OPTIONS[1:]) and not _had_whole_nodes(cluster, usage)
    return (given.account if name == "account" else given.qos) not in ("", had)


def _had_whole_nodes(cluster: Cluster, usage: Usage) -> bool:
    return usage.memory >= _NEARLY_ALL * sum(node.hardware.memory for node in cluster.nodes if node.name in usage.nodes)
