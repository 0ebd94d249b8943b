"""Taking out of a request what belongs to another site, or cannot be read."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.lint.directives import log_folders, with_log_patterns
from gputui.model import releases
from gputui.model.findings import Message, Said
from gputui.model.request import Request
from gputui.suggest.needs import as_gpus
from gputui.suggest.porting.card import gres_meant
from gputui.suggest.porting.signs import directives_of
from gputui.syntax.keywords import left_to_the_site
from gputui.syntax.options import GPU_OPTIONS, options_of
from gputui.syntax.resources import tres_per_task
from gputui.syntax.script import Script
from gputui.syntax.values import value_fault
from gputui.verdict.access import account_names

# Names that no query here can confirm, and the wiring of the other site's nodes.
_OF_THE_SITE = frozenset(
    """licenses clusters cluster-constraint wckey mcs-label bb bbf network switches contiguous segment uid gid priority
    core-spec thread-spec batch prefer power delay-boot reboot nodefile deadline cores-per-socket extra-node-info
    ntasks-per-socket resources""".split()  # noqa: SIM905
)
_OF_THE_SITE_WITH_VALUE = {
    "dependency": r".*:\d.*",  # its job ids
    "gpu-bind": ".*(map|mask)_gpu.*",
    "mem-bind": ".*(map|mask)_mem.*",
    "threads-per-core": "[2-9]",
}
_MAY_BE_GUESSED = ("chdir", "time", "mem", "mem-per-cpu", "cpus-per-task", "ntasks", "nodes", "job-name")


class Surroundings(NamedTuple):
    """What the cluster's own answers do not tell."""

    plugin_options: Collection[str]
    can_enter: Callable[[str], bool]
    can_write_in: Callable[[str], bool]


class Edit(NamedTuple):
    option: str
    value: str | None
    why: Message | None = None  # where it deserves a remark of its own
    is_loss: bool = False


class Cleaned(NamedTuple):
    request: Request
    edits: tuple[Edit, ...]


def cleaned(cluster: Cluster, script: Script, around: Surroundings) -> Cleaned:
    request, made = directives_of(script), []
    steps: tuple[Callable[[Request], Iterator[Edit]], ...] = (
        _older_spellings,
        lambda request: _unknown_options(cluster, script, request, around),
        lambda request: _gpu_spellings(cluster, script, request),
        lambda request: _unreadable_values(cluster, request),
        lambda request: _of_the_other_site(cluster, request),
        lambda request: _working_folder(request, around),
        lambda request: _logs(cluster, script, request, around),
    )
    for step in steps:
        edits = list(step(request))
        request = request.edited({edit.option: edit.value for edit in edits})
        made += edits
    return Cleaned(request, tuple(made))


def _older_spellings(request: Request) -> Iterator[Edit]:
    """Every release has these."""
    if older := tres_per_task(request.get("tres-per-task") or ""):
        yield from (Edit(name, value) for name, value in {"tres-per-task": None, **older}.items())


def _unknown_options(cluster: Cluster, script: Script, request: Request, around: Surroundings) -> Iterator[Edit]:
    for name, value in request.options.items():
        if name in options_of("sbatch", cluster.config.version) or name in around.plugin_options:
            continue
        guess = script.guesses.get(name)
        if guess and guess in _MAY_BE_GUESSED and guess not in request and value and not value_fault(guess, value):
            yield from (Edit(name, None), Edit(guess, value))
        else:
            yield Edit(name, None, Said("port-unknown-option", option=name), is_loss=True)


def _gpu_spellings(cluster: Cluster, script: Script, request: Request) -> Iterator[Edit]:
    for name in filter(request.get, GPU_OPTIONS):
        is_only_way = name == "gres" and not request.first_of(*GPU_OPTIONS[1:])
        value = gres_meant(script.settings) if is_only_way else request.options[name]
        value = "_".join(value.split())  # "Tesla V100"
        if name == "gres":
            value = as_gpus(cluster, value) or value
        if value != request.options[name]:
            yield Edit(name, value)


def _unreadable_values(cluster: Cluster, request: Request) -> Iterator[Edit]:
    for name, value in request.options.items():
        is_placeholder = bool(re.match("[${<]", value))
        if name in GPU_OPTIONS and (not value or is_placeholder or value_fault(name, value)):
            if name == "gres" and "gpu" not in value and not is_placeholder:
                yield Edit(name, None)
                continue
            last = value.rpartition(":")[2]
            count = last if last.isdecimal() else "1"
            why = Said("port-gpus-unreadable", option=name, value=value, count=int(count))
            yield Edit(name, f"gpu:{count}" if name == "gres" else count, why, is_loss=True)
        elif value_fault(name, value, cluster.config.version):
            yield Edit(name, None, Said("port-value-unreadable", option=name, value=value), is_loss=True)


def _of_the_other_site(cluster: Cluster, request: Request) -> Iterator[Edit]:
    """A cluster that enforces nothing takes any account and QOS, so a verdict would not find them out."""
    foreign = {*_OF_THE_SITE, *cluster.site.forbidden, *left_to_the_site(request.options)}
    foreign |= {name for name, value in _OF_THE_SITE_WITH_VALUE.items() if re.fullmatch(value, request.get(name) or "")}
    if (request.get("account") or "").lower() not in account_names(cluster):
        foreign.add("account")
    if (request.get("qos") or "").lower() not in (cluster.accounting.qos or ()):
        foreign.add("qos")
    for name in request.options:
        if name in foreign and name not in GPU_OPTIONS:
            yield Edit(name, None)


def _working_folder(request: Request, around: Surroundings) -> Iterator[Edit]:
    if (folder := request.get("chdir")) and not around.can_enter(folder):
        yield Edit("chdir", None, Said("port-no-working-folder", folder=folder), is_loss=True)


def _logs(cluster: Cluster, script: Script, request: Request, around: Surroundings) -> Iterator[Edit]:
    """A job whose log cannot be opened dies as it starts, and leaves no word of why."""
    patterned = with_log_patterns(script)
    is_made = cluster.config.release in releases.LOG_FOLDER_IS_MADE
    for name in filter(request.get, ("output", "error")):
        path = patterned.get(name) or request.options[name]
        folder = log_folders(request.edited({name: path}), cluster.user.name if cluster.user else "").get(name)
        is_usable = not os.path.dirname(path) or path.startswith("/dev/")
        if folder and not is_usable:
            is_usable = around.can_write_in(folder) or (is_made and not os.path.isabs(os.path.dirname(path)))
        file = os.path.basename(path)
        if not file or re.search("[$`]", file):
            yield Edit(name, None, Said("port-value-unreadable", option=name, value=path))
        elif not is_usable:
            yield Edit(name, file, Said("port-no-log-folder", folder=os.path.dirname(path)))
        elif path != request.options[name]:
            yield Edit(name, path)
