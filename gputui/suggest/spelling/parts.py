"""A request, taken apart into the things that a site may refuse, and how often sites take each."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.catalogue import says_something
from gputui.model.request import Request
from gputui.model.site_answer import Part
from gputui.suggest.gpu_choice import other_gres
from gputui.syntax.constraint import features_in
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.layout import layout_of

ABSENT, ANY = "", "*"
NAMED = ("partition", "account", "qos")
# These only tune a job, and suit one site's nodes better than another's.
TUNING = frozenset(
    """gres-flags hint threads-per-core ntasks-per-core ntasks-per-socket sockets-per-node cores-per-socket mincpus tmp
    network gpu-freq cpu-freq mem-bind distribution prefer switches oversubscribe overcommit""".split()  # noqa: SIM905
)
# These leave the job's work as it is, so the site may have one added, changed or dropped.
_MAY_CHANGE = """exclusive licenses gpu-bind nodelist exclude requeue no-requeue time-min nice priority comment wckey
    mail-type mail-user job-name extra mcs-label use-min-nodes spread-job contiguous"""
# And these only added: what the user gave for one stays.
ONLY_ADDED = frozenset(("clusters", "output", "error", "export", "signal", "open-mode"))
OTHER_OPTIONS = TUNING.union(_MAY_CHANGE.split(), ONLY_ADDED)
ASPECT_OF = {
    **{name: name for name in (*NAMED, "constraint", "nodes", "time", *OTHER_OPTIONS)},
    **dict.fromkeys(GPU_OPTIONS, "gpu-option"),
    **dict.fromkeys(CPU_OPTIONS, "cpus"),
    **dict.fromkeys(MEMORY_OPTIONS, "memory"),
    **dict.fromkeys(TASK_OPTIONS, "tasks"),
}
# Rough shares, from clusters' published rules. "=" stands for any one name or number, and "no" for any one feature.
_SHARE_OF_SITES: dict[str, dict[str, float]] = {
    "partition": {ABSENT: 0.62, ANY: 0.85, "=": 0.88, "list": 0.6},
    "account": {ABSENT: 0.86, ANY: 0.98, "=": 0.93},
    "qos": {ABSENT: 0.83, ANY: 0.93, "=": 0.75},
    "type": {ABSENT: 0.85, ANY: 0.96, "=": 0.96},
    "count": {"some": 0.97, "all": 0.97},
    "gpu-option": {"--gres": 0.9, "--gpus": 0.8, "--gpus-per-node": 0.82, "--gpus-per-task": 0.6},
    "constraint": {"no card": 0.92, "card": 0.97, "no gpu": 0.72, "no": 0.98, "=": 0.98},
    "cpus": {ABSENT: 0.82, ANY: 0.94, "=": 0.86, "--cpus-per-task": 0.98, "--cpus-per-gpu": 0.85},
    "memory": {ABSENT: 0.93, ANY: 0.84, "=": 0.93, "--mem": 0.94, "--mem-per-cpu": 0.94, "--mem-per-gpu": 0.88},
    "tasks": {ABSENT: 0.88, ANY: 0.96, "--ntasks": 0.98, "--ntasks-per-node": 0.97, "fewer than GPUs": 0.97},
    "nodes": {ABSENT: 0.85},
    **{name: {ANY: 0.85} for name in (*TUNING, "exclusive", "nodelist", "exclude", "licenses")},
    "time": {ABSENT: 0.6, "=": 0.95},
}
_USUAL = 0.98


class Vocabulary(NamedTuple):
    """The features, options and GRES that the site may demand: a request that lacks one has a part that says so."""

    features: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    has_gres: bool = False  # besides GPUs


class Size(NamedTuple):
    """What a request has on one node, as it is written; 0 for what it leaves to the defaults."""

    gpus: int  # at least 1
    tasks: int
    cpus: int
    memory: int


def size_of(resources: Resources) -> Size:
    layout = layout_of(resources._replace(exclusive=None))
    gpus, tasks, memory = layout.gpus_per_node or 1, layout.tasks_per_node, resources.memory
    cpus = resources.cpus_per_gpu * gpus or resources.cpus_per_task * tasks
    times = {"node": 1, "gpu": gpus, "cpu": cpus or tasks}
    return Size(gpus, tasks, cpus, memory.mib * times[memory.per] if memory else 0)


def amount(aspect: str, number: float) -> Part:
    return Part(aspect, f"={round(number, 2):.10g}")


def share_of_sites(part: Part) -> float:
    """Roughly the share of sites that take a request with this part."""
    shares = _SHARE_OF_SITES.get(part.aspect, {})
    general = "no" if part.lacked else "=" if part.name is not None else part.value
    return shares.get(part.value) or shares.get(general, _USUAL)


def parts_of(cluster: Cluster, request: Request, vocabulary: Vocabulary) -> frozenset[Part]:
    resources = parse_resources(request, cluster.config.release)
    return frozenset((*_of_the_place(request, resources, vocabulary), *_of_the_size(cluster, request, resources)))


def _named(aspect: str, value: str | None) -> list[Part]:
    return [Part(aspect, ABSENT)] if value is None else [Part(aspect, ANY), Part(aspect, f"={value}")]


def _of_the_place(request: Request, resources: Resources, vocabulary: Vocabulary) -> Iterator[Part]:
    for option in NAMED:
        for name in request.options[option].split(",") if request.get(option) else [None]:
            yield from _named(option, name)
    if len(resources.partitions) > 1:
        yield Part("partition", "list")
    features = set(features_in(resources.constraint))
    yield from (Part("constraint", f"={name}") for name in features)
    yield from (Part("constraint", f"no {name}") for name in vocabulary.features if name not in features)
    yield Part("constraint", "card" if any(map(says_something, features)) else "no card")
    others = other_gres(request)
    yield from (Part("gres", f"={item}") for item in others)
    if vocabulary.has_gres and not others:
        yield Part("gres", ABSENT)
    for option in OTHER_OPTIONS.intersection((*request.options, *vocabulary.options)):
        is_free_text = option in ("job-name", "mail-user", "output", "error") and option in request
        yield from [Part(option, ANY)] if is_free_text else _named(option, request.get(option))


def _of_the_size(cluster: Cluster, request: Request, resources: Resources) -> Iterator[Part]:
    size, gpu = size_of(resources), resources.gpu
    if gpu:
        yield from _named("type", gpu.type)
        yield Part("gpu-option", f"--{gpu.option}")
        with_gpu = cluster.topology.by_hardware(cluster.topology.having(gpu.name, gpu.type))
        yield Part("count", "all" if any(found.count(gpu.name) == size.gpus for found, _ in with_gpu) else "some")
    for aspect, options, number in (("cpus", CPU_OPTIONS, size.cpus), ("memory", MEMORY_OPTIONS, size.memory)):
        if option := request.first_of(*options):
            yield from (Part(aspect, ANY), Part(aspect, f"--{option}"), amount(aspect, number / size.gpus))
        else:
            yield Part(aspect, ABSENT)
    yield Part("tasks", ANY if request.first_of(*TASK_OPTIONS) else ABSENT)
    yield from (Part("tasks", f"--{name}") for name in TASK_OPTIONS if name in request)
    if size.tasks < size.gpus:
        yield Part("tasks", "fewer than GPUs")
    yield Part("nodes", ANY if "nodes" in request else ABSENT)
    yield amount("time", resources.minutes) if resources.minutes else Part("time", ABSENT)
