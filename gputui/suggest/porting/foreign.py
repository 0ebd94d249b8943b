"""Takes out of a script what belongs to another cluster."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.lint.directives import log_folders, with_log_patterns
from gputui.lint.site_rules import directives_of
from gputui.model import releases
from gputui.model.node import SHARED_GRES
from gputui.model.request import Request
from gputui.suggest.gpu_choice import Changes, as_gpus, in_one_option, shape_of, untyped_value
from gputui.syntax.arguments import OptionSetting, spell
from gputui.syntax.gres import asked_gres
from gputui.syntax.options import GPU_OPTIONS, options_of
from gputui.syntax.resources import Resources, parse_resources, tres_per_task
from gputui.syntax.script import Script
from gputui.syntax.values import left_to_the_site, value_fault
from gputui.verdict.access import account_names
from gputui.verdict.layout import layout_of

# Names that no query here can confirm, and the wiring of the other site's nodes.
_OF_THE_SITE = frozenset(
    """licenses clusters cluster-constraint wckey mcs-label bb bbf network switches contiguous segment uid gid priority
    core-spec thread-spec batch prefer power delay-boot reboot nodefile deadline cores-per-socket extra-node-info
    ntasks-per-socket resources""".split()  # noqa: SIM905
)
_PLACE_OPTIONS = ("partition", "qos", "reservation", "constraint", "nodelist", "exclude")
_OF_THE_SITE_WITH_VALUE = {
    "dependency": r".*:\d.*",  # its job ids
    "gpu-bind": ".*(map|mask)_gpu.*",
    "mem-bind": ".*(map|mask)_mem.*",
    "threads-per-core": "[2-9]",
}
_MAY_BE_GUESSED = ("chdir", "time", "mem", "mem-per-cpu", "cpus-per-task", "ntasks", "nodes", "job-name")


class LocalChecks(NamedTuple):
    """What only the login node can tell."""

    plugin_options: Collection[str]
    can_enter: Callable[[str], bool]
    can_write_in: Callable[[str], bool]


class Cleanup(NamedTuple):
    """A change to one option, before the request is placed."""

    option: str
    value: str | None
    why: str = ""  # where it deserves a remark of its own
    is_loss: bool = False


class Cleaned(NamedTuple):
    request: Request
    cleanups: tuple[Cleanup, ...]


def cleaned(cluster: Cluster, script: Script, local: LocalChecks) -> Cleaned:
    """The script's request without what belongs to the other site or cannot be read."""
    request, made = directives_of(script), []
    steps: tuple[Callable[[Request], Iterator[Cleanup]], ...] = (
        _older_spellings,
        lambda request: _unknown_options(cluster, script, request, local),
        lambda request: _gpu_spellings(cluster, script, request),
        lambda request: _unreadable_values(cluster, request),
        lambda request: _of_the_other_site(cluster, request),
        lambda request: _working_folder(request, local),
        lambda request: _logs(cluster, script, request, local),
    )
    for step in steps:
        cleanups = list(step(request))
        request = request.edited({cleanup.option: cleanup.value for cleanup in cleanups})
        made += cleanups
    return Cleaned(request, tuple(made))


def _older_spellings(request: Request) -> Iterator[Cleanup]:
    """Writes --tres-per-task with options that every release has."""
    if older := tres_per_task(request.get("tres-per-task") or ""):
        yield from (Cleanup(name, value) for name, value in {"tres-per-task": None, **older}.items())


def _unknown_options(cluster: Cluster, script: Script, request: Request, local: LocalChecks) -> Iterator[Cleanup]:
    for name, value in request.options.items():
        if name in options_of("sbatch", cluster.config.version) or name in local.plugin_options:
            continue
        guess = script.guesses.get(name)
        if guess and guess in _MAY_BE_GUESSED and guess not in request and value and not value_fault(guess, value):
            yield from (Cleanup(name, None), Cleanup(guess, value))
        else:
            yield Cleanup(
                name, None, f"this cluster's sbatch has no --{name}; the commands may depend on it", is_loss=True
            )


def gres_meant(settings: Sequence[OptionSetting]) -> str:
    """The --gres that names the GPUs. A second one, for a resource of the site's own, is not meant to replace it."""
    values = [setting.value for setting in settings if setting.name == "gres"]
    return max(reversed(values), key=lambda value: bool(re.search(r"\bgpu\b", value)), default="")


def _gpu_spellings(cluster: Cluster, script: Script, request: Request) -> Iterator[Cleanup]:
    for name in filter(request.get, GPU_OPTIONS):
        is_only_way = name == "gres" and not request.first_of(*GPU_OPTIONS[1:])
        value = gres_meant(script.settings) if is_only_way else request.options[name]
        value = "_".join(value.split())  # "Tesla V100"
        if name == "gres":
            value = as_gpus(cluster, value) or value
        if value != request.options[name]:
            yield Cleanup(name, value)


def _unreadable_values(cluster: Cluster, request: Request) -> Iterator[Cleanup]:
    for name, value in request.options.items():
        is_placeholder = bool(re.match("[${<]", value))
        if name in GPU_OPTIONS and (not value or is_placeholder or value_fault(name, value)):
            if name == "gres" and "gpu" not in value and not is_placeholder:
                yield Cleanup(name, None)
                continue
            last = value.rpartition(":")[2]
            count = last if last.isdecimal() else "1"
            why = f"{spell(name, value)} cannot be read, and was taken as {int(count)}"
            yield Cleanup(name, f"gpu:{count}" if name == "gres" else count, why, is_loss=True)
        elif value_fault(name, value, cluster.config.version):
            yield Cleanup(name, None, _cannot_work(name, value), is_loss=True)


def _cannot_work(option: str, value: str) -> str:
    return f"{spell(option, value)} cannot work here, so the default applies"


def _of_the_other_site(cluster: Cluster, request: Request) -> Iterator[Cleanup]:
    """Drops the other site's names. No verdict would find them out on a cluster that enforces nothing."""
    foreign = {*_OF_THE_SITE, *cluster.site.forbidden, *left_to_the_site(request.options)}
    foreign |= {name for name, value in _OF_THE_SITE_WITH_VALUE.items() if re.fullmatch(value, request.get(name) or "")}
    if (request.get("account") or "").lower() not in account_names(cluster):
        foreign.add("account")
    if (request.get("qos") or "").lower() not in (cluster.accounting.qos or ()):
        foreign.add("qos")
    for name in request.options:
        if name in foreign and name not in GPU_OPTIONS:
            yield Cleanup(name, None)


def _working_folder(request: Request, local: LocalChecks) -> Iterator[Cleanup]:
    if (folder := request.get("chdir")) and not local.can_enter(folder):
        yield Cleanup("chdir", None, f"there is no folder {folder}, so the job runs where you submit it", is_loss=True)


def _logs(cluster: Cluster, script: Script, request: Request, local: LocalChecks) -> Iterator[Cleanup]:
    """Moves a log that cannot be opened, since the job would die as it starts and leave no word of why."""
    patterned = with_log_patterns(script)
    is_made = cluster.config.release in releases.LOG_FOLDER_IS_MADE
    for name in filter(request.get, ("output", "error")):
        path = patterned.get(name) or request.options[name]
        folder = log_folders(request.edited({name: path}), cluster.user.name if cluster.user else "").get(name)
        is_usable = not os.path.dirname(path) or path.startswith("/dev/")
        if folder and not is_usable:
            is_usable = local.can_write_in(folder) or (is_made and not os.path.isabs(os.path.dirname(path)))
        file = os.path.basename(path)
        if not file or re.search("[$`]", file):
            yield Cleanup(name, None, _cannot_work(name, path))
        elif not is_usable:
            why = f"there is no folder {os.path.dirname(path)} to write in, so the log goes where the job runs"
            yield Cleanup(name, file, why)
        elif path != request.options[name]:
            yield Cleanup(name, path)


def unplaced(cluster: Cluster, request: Request) -> Request:
    """The request with nothing that chooses nodes or a card, and no two options that Slurm refuses together."""
    implied = _implied_counts(request, parse_resources(request, cluster.config.release))
    request = request.edited(dict.fromkeys(_PLACE_OPTIONS) | implied | _untyped_gpus(request))
    if "gres" in request:
        request = request.edited({"gpus-per-node": None})  # --gres wins
    if not request.first_of(*GPU_OPTIONS):
        request = request.edited(dict.fromkeys(("cpus-per-gpu", "mem-per-gpu", "gpu-bind", "gpu-freq", "gres-flags")))
    return _without_conflicts(cluster, request)


def _implied_counts(request: Request, written: Resources) -> Changes:
    """Spells out the numbers of nodes, GPUs and tasks that would otherwise change with the place."""
    changes: Changes = {}
    if "nodes" not in request and len(written.nodelist) > 1 and (written.tasks > 1 or written.tasks_per_node):
        changes["nodes"] = str(len(written.nodelist))  # for a single task, the list is a choice
    if written.gpu and written.gpu.option == "ntasks-per-gpu":
        changes["gpus"] = str(written.gpu.per_job)
    counts_tasks = written.tasks_per_node or request.first_of("ntasks", "ntasks-per-gpu", "gpus")
    if written.gpu and written.gpu.per_task and not counts_tasks:
        changes["ntasks"] = str(layout_of(written).tasks)  # or Slurm derives the tasks, and so the GPUs, from the CPUs
    return changes


def _untyped_gpus(request: Request) -> Changes:
    changes: Changes = {}
    for name in filter(request.get, GPU_OPTIONS):
        items = asked_gres(request.options[name], "" if name == "gres" else "gpu:")
        count = sum(item.count for item in items if item.name == "gpu")
        if not count and any(item.name in SHARED_GRES and item.count for item in items):
            count = 1  # shares are cut differently at every site
        changes[name] = untyped_value(name, count) if count else None
    return changes


def _without_conflicts(cluster: Cluster, request: Request) -> Request:
    while (resources := parse_resources(request, cluster.config.release)).faults:
        options = resources.faults[0].options
        if resources.gpu and resources.gpu.per_task and not resources.tasks:
            request = request.edited({"ntasks": str(layout_of(resources).tasks)})
        elif resources.gpu and options and options[0] in GPU_OPTIONS:
            request = in_one_option(request, shape_of(resources), "gres")
        elif options:
            request = request.edited({options[0]: None})
        else:
            break
    return request
