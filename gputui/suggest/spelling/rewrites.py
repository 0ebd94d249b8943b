"""Other ways to write a request, one aspect at a time. Converting keeps more of its worth than dropping."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from gputui.cluster.nodeset import NodeSet, union
from gputui.gpus.catalogue import says_something
from gputui.lint.guidance import PerGpuShare, share_of
from gputui.model.request import Request
from gputui.model.site_answer import Part, Version
from gputui.suggest.defaults import complete
from gputui.suggest.filling import default_log
from gputui.suggest.gpu_choice import (
    Changes,
    in_one_option,
    restrict_to_gpu,
    restrict_to_nodes,
    shape_of,
    with_gpu,
    with_type,
)
from gputui.suggest.partitions import accounts_to_try, allowed_nodes, candidate_partitions, nodes_in, with_free_gpus
from gputui.suggest.spelling.parts import ONLY_ADDED, TUNING, Size, Vocabulary, size_of
from gputui.suggest.spelling.wish import Wish
from gputui.syntax.constraint import features_in
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS, belongs_elsewhere
from gputui.syntax.quantities import write_size, write_time
from gputui.syntax.resources import Resources, parse_resources
from gputui.syntax.values import value_fault
from gputui.verdict.access import associations_in, project_of
from gputui.verdict.effective import ceiling, plain_memory
from gputui.verdict.layout import kinds_on, layout_of

_OVERRULES = 0.3  # what is left of a request's worth when an option that the user gave has to yield
_MOST_PARTITIONS, _MOST_NAMES = 8, 10
_USUAL_MINUTES = (1440, 240, 60)
_USUAL_MEMORY = 16 * 1024  # for each GPU


class Rewriter:
    """Offers other versions of a version, each with the share of its worth that it keeps."""

    def __init__(self, wish: Wish, own_wckey: Callable[[], str]) -> None:
        self._wish, self._cluster, self._own_wckey = wish, wish.cluster, own_wckey
        self._in_partition: dict[str, Request] = {}
        self.leads: Sequence[Part] = ()  # values that the site, its queue or an earlier lesson has put forward
        self.vocabulary = Vocabulary()

    @property
    def steps(self) -> list[tuple[str, Callable[[Version], Iterator[Version]]]]:
        """Each aspect with its rewrite. Later ones build on earlier ones, as memory does on the CPUs."""
        return [
            ("partition", self._partitions),
            ("account", self._accounts),
            ("qos", self._qos),
            ("type", self._types),
            ("constraint", self._constraints),
            ("count", self._all_gpus_of_a_node),
            ("tasks", self._tasks),
            ("gpu-option", self._gpu_options),
            ("gres", self._other_gres),
            ("cpus", self._cpus),
            ("memory", self._memory),
            ("nodes", self._nodes),
            ("time", self._times),
            *((name, partial(self._other, name)) for name in self.vocabulary.options),
        ]

    def values_for(self, option: str) -> list[str]:
        """What an option that the site demands can be set to without asking the user."""
        log = default_log(self._wish.request)
        known = {
            "clusters": self._cluster.config.name,
            "job-name": "gputui",
            "output": f"{log}.out",
            "error": f"{log}.err",
        }
        value = self._own_wckey() if option == "wckey" else known.get(option)
        return [value] if value else []

    def _changed(
        self, version: Version, to: Request | Changes, worth: float, *gives_up: str, cost: float = _OVERRULES
    ) -> Version:
        """The version after a change, which costs more if it `gives_up` an option that the user gave."""
        request = to if isinstance(to, Request) else version.request.edited(to)
        overruled = {name for name in gives_up if self._wish.has_given(name)} - version.overruled
        worth *= version.worth * (cost if overruled else 1)
        return version._replace(request=request, worth=worth, overruled=version.overruled | overruled)

    def _resources(self, version: Version) -> Resources:
        return parse_resources(version.request, self._cluster.config.release)

    def _nodes_of(self, version: Version) -> NodeSet:
        resources, topology = self._resources(version), self._cluster.topology
        with_gpu = topology.having(resources.gpu.name, resources.gpu.type) if resources.gpu else topology.everything
        return nodes_in(self._cluster, [version.partition]) & allowed_nodes(self._cluster, resources) & with_gpu

    def _led_to(self, aspect: str) -> list[str]:
        return [part.name for part in self.leads if part.aspect == aspect and part.name is not None]

    def _amounts_led_to(self, aspect: str) -> list[float]:
        return [float(value) for value in self._led_to(aspect) if value.replace(".", "", 1).isdecimal()]

    def _share(self, version: Version) -> PerGpuShare:
        hardware = [found for found, _ in self._cluster.topology.by_hardware(self._nodes_of(version))]
        return min(map(share_of, hardware), default=PerGpuShare(0, 0))

    # Where it runs

    def _partitions(self, version: Version) -> Iterator[Version]:
        cluster, wish = self._cluster, self._wish
        serving = union(kind.nodes for kind in cluster.topology.kinds if wish.is_served_by(kind))
        nodes = serving if wish.kinds else cluster.topology.everything & ~cluster.topology.having("gpu")
        free = with_free_gpus(cluster, wish.resources)
        found = candidate_partitions(cluster, nodes, free, wish.request.tool, wish.resources.minutes)
        led_to = self._led_to("partition")
        names = sorted((partition.name for partition in found), key=lambda name: name not in led_to)
        if version.request.get("partition"):
            yield self._changed(version, {"partition": None}, 0.9, "partition")
        for at, name in enumerate(islice(dict.fromkeys([version.partition, *names]), _MOST_PARTITIONS)):
            moved, is_same = version._replace(partition=name), name == version.partition
            request = version.request.edited({"partition": name}) if is_same else self._moved_to(name)
            yield self._changed(moved, request, 0.95 if is_same else 0.9 * 0.98**at, "partition")
            if not is_same:
                yield self._changed(moved, request.edited({"partition": None}), 0.8 * 0.98**at, "partition")

    def _moved_to(self, name: str) -> Request:
        """The wish in that partition, with the defaults, the account, the QOS and the card that go with it."""
        if name not in self._in_partition:
            cluster, wish = self._cluster, self._wish
            given = wish.request if wish.choices.as_written else wish.choices.request
            moved = given.edited(
                {"partition": name} | dict.fromkeys({"account", "qos"} - wish.choices.request.options.keys())
            )
            if wish.choices.as_written:
                request = moved.edited(accounts_to_try(cluster, moved, cluster.partitions[name])[0])
            else:
                request = complete(cluster, replace(wish.choices, request=moved)).request
            resources = parse_resources(request, cluster.config.release)
            kinds = kinds_on(cluster, resources, nodes_in(cluster, [name]) & allowed_nodes(cluster, resources))
            serving = [*filter(wish.is_served_by, kinds)]
            if serving and serving != kinds and not cluster.topology.has_undeclared_gpus:
                request = restrict_to_gpu(cluster, request, serving[0], nodes_in(cluster, [name]), wish.is_served_by)
            self._in_partition[name] = request.edited({"partition": name})
        return self._in_partition[name]

    def _accounts(self, version: Version) -> Iterator[Version]:
        """Other accounts, but only of the same project if the user named one."""
        named, accounts = version.request.get("account"), [*associations_in(self._cluster, version.partition)]
        project = project_of(named or next(iter(accounts), ""))
        for account in dict.fromkeys([None, *accounts[:_MOST_NAMES], project]):
            is_same_project = project_of(account or next(iter(accounts), "")) == project
            if account not in (named, "") and (is_same_project or not self._wish.has_given("account")):
                worth = 0.6 if not is_same_project else 0.96 if account in accounts else 0.85
                yield self._changed(version, {"account": account}, worth, "account")

    def _qos(self, version: Version) -> Iterator[Version]:
        """Other QOS: first those named after the partition, and then those with the shortest limit."""
        mine = associations_in(self._cluster, version.partition)
        association = mine.get(version.request.get("account") or "") or next(iter(mine.values()), None)
        known = self._cluster.accounting.qos or {}
        names = [name for name in (association and association.qos) or known if name in known]
        minutes, led_to = self._resources(version).minutes, self._led_to("qos")
        akin = {name for name in names if name in version.partition or version.partition in name}
        fitting = [name for name in names if known[name].max_minutes >= minutes]
        fitting.sort(key=lambda name: (name not in led_to, name not in akin, known[name].max_minutes, len(name)))
        if "qos" in version.request:
            yield self._changed(version, {"qos": None}, 0.9, "qos")
        for at, name in enumerate(fitting[:_MOST_NAMES]):
            yield self._changed(version, {"qos": name}, (0.97 if name in akin else 0.9) * 0.98**at, "qos")

    # Its GPUs

    def _types(self, version: Version) -> Iterator[Version]:
        cluster, request, resources = self._cluster, version.request, self._resources(version)
        if not resources.gpu or resources.gpu.name != "gpu":
            return
        members = nodes_in(cluster, [version.partition])
        kinds = [kind for kind in cluster.topology.kinds if kind.gres == "gpu" and kind.nodes & members]
        for at, type in enumerate(dict.fromkeys(kind.type for kind in kinds if self._wish.is_served_by(kind))):
            if type and type != resources.gpu.type:
                yield self._changed(version, with_type(request, type), 0.96 * 0.99**at)
        if resources.gpu.type:
            right = self._nodes_of(version)
            wrong = union(kind.nodes for kind in cluster.topology.kinds if not self._wish.is_served_by(kind))
            yield self._changed(
                version, restrict_to_nodes(cluster, with_type(request, None), right, wrong, members), 0.9
            )

    def _constraints(self, version: Version) -> Iterator[Version]:
        cluster, resources, nodes = self._cluster, self._resources(version), self._nodes_of(version)
        written, has = version.request.get("constraint"), set(features_in(resources.constraint))
        of_cards = [
            name
            for kind in kinds_on(cluster, resources, nodes)
            for name in cluster.topology.first(kind.nodes & nodes).features
            if says_something(name)
        ]
        if written:
            yield self._changed(version, {"constraint": None}, 0.9, "constraint")
        for at, name in enumerate(islice(dict.fromkeys([*self.vocabulary.features, *of_cards]), _MOST_NAMES)):
            if name not in has and cluster.topology.with_feature(name) & nodes:
                yield self._changed(version, {"constraint": f"{written}&{name}" if written else name}, 0.94 * 0.995**at)
                if written:
                    yield self._changed(version, {"constraint": name}, 0.85, "constraint")

    def _all_gpus_of_a_node(self, version: Version) -> Iterator[Version]:
        resources, nodes = self._resources(version), self._nodes_of(version)
        if resources.gpu and nodes and resources.gpu.name == "gpu" and layout_of(resources).nodes == 1:
            count = min(
                found.count("gpu", resources.gpu.type) for found, _ in self._cluster.topology.by_hardware(nodes)
            )
            if count > size_of(resources).gpus and not resources.gpu.per_task:
                yield self._changed(version, with_gpu(version.request, count=count), 0.5, *GPU_OPTIONS)

    def _gpu_options(self, version: Version) -> Iterator[Version]:
        """The same GPUs in other options. Leaving --gpus-per-task also changes which task sees which GPU."""
        resources = self._resources(version)
        shape, tasks = shape_of(resources), layout_of(resources).tasks_per_node
        if not resources.gpu or not shape.gpus or shape.gpus % shape.nodes:
            return
        unbinds = ("gpus-per-task",) if tasks > 1 else ()
        for option, worth in (("gres", 0.97), ("gpus", 0.95), ("gpus-per-node", 0.95)):
            if [name for name in GPU_OPTIONS if name in version.request] != [option]:
                yield self._changed(version, in_one_option(version.request, shape, option), worth, *unbinds)
        if tasks == 1 and not resources.gpu.per_task:
            request = in_one_option(version.request, shape, "gpus-per-task")
            yield self._changed(version, request.edited({"ntasks": str(shape.nodes)}), 0.9)

    def _other_gres(self, version: Version) -> Iterator[Version]:
        for item in self._led_to("gres"):
            listed = version.request.get("gres")
            if f"{item.partition(':')[0]}:" not in (listed or "") and not value_fault("gres", item):
                yield self._changed(version, {"gres": f"{listed},{item}" if listed else item}, 0.85)

    # Its size

    def _tasks(self, version: Version) -> Iterator[Version]:
        resources, choices = self._resources(version), self._wish.choices
        layout, size, none = layout_of(resources), size_of(resources), dict.fromkeys(TASK_OPTIONS)
        if "ntasks-per-gpu" in version.request or layout.tasks % layout.nodes:
            return
        nodes = {"nodes": version.request.get("nodes") or str(layout.nodes)}
        yield self._changed(version, none | nodes | {"ntasks": str(layout.tasks)}, 0.95)
        yield self._changed(version, none | nodes | {"ntasks-per-node": str(size.tasks)}, 0.95)
        if size.tasks == 1:
            yield self._changed(version, none | nodes, 0.93)
        runs_once = not (choices.as_written or choices.script_options or version.request.program)
        if runs_once and size.tasks == 1 < size.gpus:  # srun would start a program once for each task
            cpus = {"cpus-per-task": str(ceiling(size.cpus, size.gpus))} if resources.cpus_per_task else {}
            changes = none | nodes | cpus | {"ntasks-per-node": str(size.gpus)}
            yield self._changed(version, changes, 0.7, *TASK_OPTIONS, *CPU_OPTIONS)

    def _with_cpus(self, version: Version, option: str, cpus: float, worth: float) -> Version:
        """The version with so many CPUs on each node, in that option."""
        size = size_of(self._resources(version))
        count = max(1, round(cpus / (size.gpus if option == "cpus-per-gpu" else size.tasks)))
        gives_up = () if cpus == size.cpus else CPU_OPTIONS
        return self._changed(version, dict.fromkeys(CPU_OPTIONS) | {option: str(count)}, worth, *gives_up)

    def _cpus(self, version: Version) -> Iterator[Version]:
        resources, own = self._resources(version), version.request.first_of(*CPU_OPTIONS)
        size, usual = size_of(resources), self._cluster.site.cpus_per_gpu[0]
        led_to = {each * size.gpus: 0.85 for each in self._amounts_led_to("cpus") if each >= 1}
        guessed = {usual * size.gpus: 0.8, self._share(version).cpus * size.gpus: 0.75} if resources.gpu else {}
        for cpus, worth in (guessed | led_to | {size.cpus: 1}).items():
            for option in CPU_OPTIONS if resources.gpu else CPU_OPTIONS[:1]:
                if cpus and (cpus != size.cpus or option != own):
                    yield self._with_cpus(version, option, cpus, worth * (1 if option == own else 0.93))
        if own:
            yield self._changed(version, dict.fromkeys(CPU_OPTIONS), 0.55, *CPU_OPTIONS)

    def _memory(self, version: Version) -> Iterator[Version]:
        resources, own = self._resources(version), version.request.first_of(*MEMORY_OPTIONS)
        size, none = size_of(resources), dict.fromkeys(MEMORY_OPTIONS)
        divisors = {"mem": 1, "mem-per-cpu": size.cpus or size.tasks, "mem-per-gpu": size.gpus if resources.gpu else 0}
        for mib, worth in self._amounts_of_memory(version, size).items():
            for option, among in divisors.items():
                if mib >= among > 0 and (mib != size.memory or option != own):
                    gives_up = () if mib == size.memory else MEMORY_OPTIONS
                    changes = none | {option: write_size(mib // among)}
                    yield self._changed(version, changes, worth * (1 if option == own else 0.93), *gives_up)
        if own:
            dropped = self._changed(version, none, 0.75, *MEMORY_OPTIONS)
            yield dropped
            yield from self._cpus_for_memory(dropped, size)

    def _amounts_of_memory(self, version: Version, size: Size) -> dict[int, float]:
        """The MiB on each node to try, each with the worth that it keeps."""
        led_to = {round(each * size.gpus): 0.85 for each in self._amounts_led_to("memory")}
        with_its_cpus, usual = self._memory_per_cpu(version) * (size.cpus or size.tasks), _USUAL_MEMORY * size.gpus
        if not version.request.first_of(*MEMORY_OPTIONS):
            return {with_its_cpus or usual: 0.9} | led_to
        less = (self._share(version).memory * size.gpus, usual, with_its_cpus)
        return {mib: 0.7 for mib in less if mib < size.memory} | led_to | {size.memory: 1}

    def _cpus_for_memory(self, version: Version, had: Size) -> Iterator[Version]:
        """Where memory comes with the CPUs, asks for more of those in place of the memory that was dropped."""
        for_each_cpu, cpus = self._memory_per_cpu(version), had.cpus or had.tasks
        is_given = self._wish.has_given(*MEMORY_OPTIONS)
        wanted = had.memory if is_given else min(had.memory, _USUAL_MEMORY * had.gpus)
        if for_each_cpu and for_each_cpu * cpus < 0.9 * wanted and not self._wish.has_given(*CPU_OPTIONS):
            more = min(self._share(version).cpus, ceiling(wanted, for_each_cpu * had.gpus)) * had.gpus
            if more > cpus:
                option = version.request.first_of(*CPU_OPTIONS) or "cpus-per-task"
                yield self._with_cpus(version, option, more, 1.1 if is_given else 0.9)

    def _memory_per_cpu(self, version: Version) -> int:
        """The partition's DefMemPerCPU, or 0."""
        default = plain_memory(self._cluster, self._cluster.partitions[version.partition])
        return default.mib if default and default.per == "cpu" else 0

    def _nodes(self, version: Version) -> Iterator[Version]:
        layout = layout_of(self._resources(version))
        if "nodes" not in version.request:
            yield self._changed(version, {"nodes": str(layout.nodes)}, 0.95)
        elif layout.nodes == layout.tasks == 1:
            gpu = self._resources(version).gpu
            may_spread = gpu and gpu.per_job > 1 and "ntasks" not in version.request
            yield from [] if may_spread else [self._changed(version, {"nodes": None}, 0.9)]

    def _times(self, version: Version) -> Iterator[Version]:
        """Other time limits. One that the user gave is the last thing to yield."""
        minutes, by_default = self._resources(version).minutes, self._wish.verdict.minutes
        guessed = [] if minutes else list(dict.fromkeys(min(by_default or limit, limit) for limit in _USUAL_MINUTES))
        for at, limit in enumerate(dict.fromkeys([*guessed[:1], *map(round, self._amounts_led_to("time")), *guessed])):
            if limit and limit != minutes:
                worth = 0.1 if self._wish.has_given("time") else 0.7 if minutes else 0.9**at
                yield self._changed(version, {"time": write_time(limit)}, worth, "time")

    def _other(self, option: str, version: Version) -> Iterator[Version]:
        if belongs_elsewhere(option, version.request.tool):
            return
        cost = 0.9 if option in TUNING else _OVERRULES
        if option in ONLY_ADDED and option in version.request:
            return
        if option in version.request:
            yield self._changed(version, {option: None}, 0.85, option, cost=cost)
        for value in dict.fromkeys([*self.values_for(option), *self._led_to(option)]):
            if value != version.request.get(option) and not value_fault(option, value):
                yield self._changed(version, {option: value}, 0.85, option, cost=cost)
