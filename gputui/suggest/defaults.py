"""The builder: keeps all that the user gave, and fills in the rest so that the job starts now and bills least."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.cluster.nodeset import NodeSet
from gputui.cluster.state import Cluster
from gputui.forecast.wait import Pause, no_pause
from gputui.gpus.catalogue import read_name
from gputui.gpus.kinds import GpuKind
from gputui.lint.request_rules import asks_for_no_gpu
from gputui.model.choices import UserChoices
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.request import Request, Tool
from gputui.suggest.arrays import is_one_kind, needs_one_kind, rounds_of
from gputui.suggest.card_need import need_for, unmet, vram_words
from gputui.suggest.filling import MINUTES, left_out, with_defaults
from gputui.suggest.gpu_choice import Changes, Suits, gpu_item, on_whole_nodes, restrict_to_gpu, with_gpu, without_gpus
from gputui.suggest.loss import Goal, billing_of, broken_site_rules
from gputui.suggest.partitions import (
    accounts_to_try,
    allowed_nodes,
    candidate_partitions,
    for_cpu_work_first,
    offered_partitions,
    unfit_without_gpu,
    usable_kinds,
    with_free_gpus,
    without_any_gpu,
)
from gputui.suggest.search import Built, Candidate, Judge, Search
from gputui.suggest.shrink import cuts_for, obstacles_to, shrink
from gputui.syntax.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, TASK_OPTIONS
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.access import is_for_whole_nodes, is_only_for_shells, suits_the_tool
from gputui.verdict.dependencies import after_ended_jobs
from gputui.verdict.eligible import eligible_nodes, may_use_hidden
from gputui.verdict.layout import kinds_on
from gputui.verdict.partition import gpu_counter_is_closed
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Cause, Verdict

_MOST_JUDGED, _MOST_ONCE_ONE_STARTS, _LEAST_FOR_A_CARD, _MOST_ACCOUNTS, _MOST_CUTS = 12, 4, 3, 8, 3
_WHERE = ("clusters", "partition", "account", "qos", "nodes")
_ORDER = (*_WHERE, *TASK_OPTIONS, *GPU_OPTIONS, "constraint", "exclude", *CPU_OPTIONS, *MEMORY_OPTIONS, "time")
# Another account or QOS may lift these.
_LIMITS = (Code.JOB_LIMIT, Code.LIMIT_IN_USE, Code.TIME_LIMIT, Code.PARTITION_LIMIT)


class Preference(NamedTuple):
    """The builder's order of requests that all keep what the user gave. Lower is better, earlier fields first."""

    never_starts: bool
    broken_site_rules: int  # to keep them and wait is better than to break them and start
    several_mig_slices: bool  # so is waiting for whole cards, since slices cannot work together
    unfit_without_gpu: int  # the partition, for a job that wants none
    mixes_cards: bool  # among a sweep's tasks
    leaves_default_partition: bool  # the site's
    may_be_closed: bool  # by a limit that only the site's plugin applies
    is_only_for_shells: bool  # the partition or the QOS, by its name, where this is a batch job
    outcome_rank: float
    may_get_mig_slice: bool
    cuts_default_time: bool  # the site's
    rounds: int  # that an array's tasks take
    obstacles: int  # to a request that never starts
    off_by: float  # and by what fraction it misses them
    depends_on_node_choice: bool
    preemptable: bool
    boots_or_preempts: bool
    hidden_partition: bool
    gpus: int  # a whole node brings GPUs that nobody asked for
    starves_gpus: bool  # with fewer CPUs than the guidance, which would otherwise win by billing less
    misuses_whole_nodes: bool  # the partition is named for them, and the job takes a part of one
    billing: float
    is_brief: bool  # its partition cuts the usual time
    is_for_other_work: bool  # the partition, by its name

    @property
    def essentials(self) -> tuple[float, ...]:
        """What no shorter wait makes up for."""
        return (
            self.never_starts,
            self.broken_site_rules,
            self.unfit_without_gpu,
            self.mixes_cards,
            self.leaves_default_partition,
            self.may_be_closed,
            self.is_only_for_shells,
            self.outcome_rank,
            self.may_get_mig_slice,
            self.cuts_default_time,
        )


def complete(cluster: Cluster, choices: UserChoices, pause: Pause = no_pause) -> Built:
    """The best request for the user's choices."""
    return next(ranked_requests(cluster, choices, pause))[1]


def suits(choices: UserChoices) -> Suits:
    """Tells whether a kind of GPU is what the user chose."""
    need = need_for(choices)
    return lambda kind: choices.kind in (None, kind.key) and need.is_met_by(kind)


def ranked_requests(cluster: Cluster, choices: UserChoices, pause: Pause) -> Iterator[tuple[Preference, Built]]:
    """All the requests that the builder tried, the best first. There is at least one."""
    given = choices.request.edited(dict.fromkeys(left_out(cluster, choices)))
    if has_no_gpu := not choices.as_written and asks_for_no_gpu(given):
        given, choices = without_gpus(given), replace(choices, kind=None)
    judge = Judge(cluster, Goal(suits=suits(choices)), pause=pause)
    if adds_gpu := not has_no_gpu and _gets_default_gpu(cluster, choices, given):
        allowed = (name for name in GPU_OPTIONS[:3] if name not in cluster.site.forbidden)
        given = with_gpu(given, spelling=cluster.site.gpu_option or next(allowed, None))
    kinds = [None] if has_no_gpu else _kinds_to_try(cluster, choices, given)
    if not kinds:
        hopeless = judge.with_verdict(given, Verdict("never", (_no_card_will_do(cluster, choices, given),)))
        yield preference_for(hopeless), hopeless.built
        return
    search = _Builder(judge, choices, given, kinds)
    found = search.run()
    if search.keeps_to_one_kind and found[0].order.never_starts:  # such as where the site takes no type
        yield from ranked_requests(cluster, _on_any_kind(choices), pause)
        return
    if kinds == [None] and search.may_gain_by_a_type(adds_gpu):
        whole = [kind for kind in _usable(cluster, given) if kind.is_whole and kind.type]
        typed = [ranked for ranked in _Builder(judge, choices, given, whole).run() if not ranked.order.never_starts]
        found = sorted([*found, *typed], key=lambda ranked: ranked.order)
    for preference, candidate in found:
        yield preference, presented(choices, candidate)


class _Builder(Search[GpuKind | None, Preference]):
    """Tries each card, the smallest first, in each partition and under each account. None lets Slurm pick the card."""

    def __init__(self, judge: Judge, choices: UserChoices, given: Request, kinds: Sequence[GpuKind | None]) -> None:
        super().__init__(judge)
        self._choices, self._given, self._kinds = choices, given, kinds
        self._left_out, self._need = left_out(self.cluster, choices), need_for(choices)
        self.keeps_to_one_kind = needs_one_kind(choices) and None not in kinds
        self._has_no_gpu = not choices.as_written and asks_for_no_gpu(choices.request)

    def leads(self) -> Sequence[GpuKind | None]:
        return self._kinds

    def candidates(self, kind: GpuKind | None) -> Iterator[Candidate]:
        topology = self.cluster.topology
        typed = with_gpu(self._given, kind.gres, kind.type) if kind else self._given
        resources = parse_resources(typed, self.cluster.config.release)
        nodes = _nodes_with_gpus(self.cluster, resources, kind)
        will_do = kind.__eq__ if kind and self.keeps_to_one_kind else self.goal.is_met_by
        for partition in self._partitions(kind, resources, nodes):
            request, within = typed, topology.everything
            if partition and not resources.partitions:
                request = typed.edited({"partition": partition.name or None})
            if partition and len(resources.partitions) < 2:
                within = topology.in_partition[partition.name]
            if kind and partition and topology.has_undeclared_gpus:
                if not within & nodes:
                    yield self.judge.with_verdict(request, _lacks_such_gpus(partition))
                    continue
                request = on_whole_nodes(self.cluster, request, partition, kind, will_do)
            elif kind:
                among = within if within & nodes else topology.everything
                request = restrict_to_gpu(self.cluster, request, kind, among, will_do)
            elif self._has_no_gpu:
                within = within & without_any_gpu(self.cluster) or within
            yield from self._filled_in(request, partition, nodes & within)

    def order(self, kind: GpuKind | None, candidate: Candidate) -> Preference:
        preference = preference_for(candidate)
        if self.keeps_to_one_kind:
            return preference._replace(mixes_cards=not is_one_kind(candidate.kinds))
        if self._has_no_gpu:
            verdict = candidate.verdict
            unfit = unfit_without_gpu(self.cluster, self._given.tool, verdict.partition, verdict.capable)
            return preference._replace(unfit_without_gpu=unfit)
        return preference

    def ends_lead(self, kind: GpuKind | None, candidate: Candidate, number: int) -> bool:
        most = _MOST_ONCE_ONE_STARTS if self._best_starts() else _MOST_JUDGED
        return number >= _LEAST_FOR_A_CARD and len(self.found) >= most

    def is_settled(self, next_kind: GpuKind | None) -> bool:
        """A larger card is tried only until one starts with no fault that the user did not choose."""
        if not self.found or not self._best_starts():
            return False
        best, given = self.found[0].order, self._given
        if self.keeps_to_one_kind and (best.rounds > 1 or best.mixes_cards):  # another may have more room
            return False
        strays = best.leaves_default_partition and "partition" not in given
        is_cut = best.cuts_default_time and "time" not in given
        starves = best.starves_gpus and not self._need and not given.first_of(*CPU_OPTIONS)
        return not (best.broken_site_rules or best.may_get_mig_slice or strays or is_cut or starves)

    def may_gain_by_a_type(self, has_default_gpu: bool) -> bool:
        """Whether to name a card after all. A limit may demand one, or rule out the nodes that Slurm would pick."""
        best = self.found[0].order
        causes = (cause for _, candidate in self.found for cause in candidate.verdict.causes)
        is_limited = best.never_starts and any(cause.code == Code.JOB_LIMIT for cause in causes)
        is_poor = is_limited or best.misuses_whole_nodes or (has_default_gpu and best.may_get_mig_slice)
        return is_poor and not self._choices.as_written and _asks_for_any_gpu(self._given)

    def _best_starts(self) -> bool:
        preference, candidate = self.found[0]
        return candidate.verdict.outcome == "starts" and not preference.may_be_closed

    def _partitions(self, kind: GpuKind | None, resources: Resources, nodes: NodeSet) -> Sequence[Partition | None]:
        cluster = self.cluster
        if resources.partitions:
            return [cluster.partitions.get(resources.partitions[0])]
        found: Sequence[Partition] = ()
        if "partition" in self._left_out and not cluster.config.submit_plugins:
            found = [partition for partition in cluster.partitions.values() if partition.is_default]
        elif kind or not self._choices.as_written:
            found = _partitions_to_try(cluster, self._given.tool, resources, nodes)
        if self._has_no_gpu:
            found = for_cpu_work_first(cluster, self._given.tool, found)
        return found or [None]

    def _filled_in(self, request: Request, partition: Partition | None, nodes: NodeSet) -> Iterator[Candidate]:
        """The request with its defaults, under each account and QOS until no limit stands in its way."""
        if self._choices.as_written:
            yield self.judge(request)
            return
        request = with_defaults(self.cluster, self._choices, request, partition, nodes)
        for account_and_qos in accounts_to_try(self.cluster, request, partition)[:_MOST_ACCOUNTS]:
            filled = request.edited(account_and_qos | dict.fromkeys(self._left_out - {"partition"}))
            trail = shrink(self.judge, filled, self._smaller_defaults, steps=_MOST_CUTS)
            best = min(trail, key=lambda candidate: candidate.verdict.outcome_rank)
            yield best
            if not any(cause.code in _LIMITS for cause in best.verdict.causes):
                break

    def _smaller_defaults(self, candidate: Candidate) -> Iterator[Changes]:
        """A default gives way to a limit, and by up to a half to what is free just now, but not the RAM for a model."""
        to_load = model.ram_mib_for(model.gpus) if (model := self._need.model) else 0
        for cause in candidate.verdict.causes:
            fixed = {*self._given.options, *self._left_out, *GPU_OPTIONS, *TASK_OPTIONS}
            for shortfall, changes in cuts_for(candidate, cause):
                least = to_load if shortfall.resource == "mem" else 0
                is_mild = cause.outcome != "waits" or shortfall.allowed >= max(least, shortfall.asked / 2)
                if shortfall.resource in ("cpu", "mem", "time", "billing") and is_mild and fixed.isdisjoint(changes):
                    yield changes


def preference_for(candidate: Candidate) -> Preference:
    cluster, request, verdict, resources = candidate.cluster, candidate.request, candidate.verdict, candidate.resources
    site, partition = cluster.site, cluster.partitions.get(verdict.partition)
    sliced, gpus = _may_get_mig_slice(cluster, resources, verdict), verdict.totals.get("gres/gpu", 0)
    runs = verdict.outcome != "never"
    takes_a_part = any(fit.allocation.gpus < fit.hardware.count("gpu") for fit in verdict.fits)
    # That doubt is the same everywhere, and must not send the job to a busy node, where it is certain to wait.
    has_room_after_ended_job = all(after_ended_jobs.made(cause.message) for cause in verdict.causes) and verdict.causes
    return Preference(
        never_starts=not runs,
        broken_site_rules=broken_site_rules(cluster, request, verdict),
        several_mig_slices=sliced and gpus > 1,
        unfit_without_gpu=0,
        mixes_cards=False,
        leaves_default_partition=runs and site.default_partition not in ("", verdict.partition),
        may_be_closed=any(map(gpu_counter_is_closed.made, verdict.doubts)),
        is_only_for_shells=runs and is_only_for_shells(request.tool, verdict.partition, verdict.qos),
        outcome_rank=0 if has_room_after_ended_job else verdict.outcome_rank,
        may_get_mig_slice=sliced,
        cuts_default_time=runs and verdict.minutes < (site.default_time or 0),
        rounds=rounds_of(cluster, request, verdict),
        obstacles=obstacles_to(candidate),
        off_by=0 if runs else _off_by(verdict),
        depends_on_node_choice=DEPENDS_ON_NODE_CHOICE in verdict.doubts,
        preemptable=verdict.preemptable,
        boots_or_preempts=bool(verdict.notes),
        hidden_partition=bool(partition and partition.hidden),
        gpus=gpus,
        starves_gpus=runs and verdict.totals.get("cpu", 0) < site.cpus_per_gpu[0] * gpus,
        misuses_whole_nodes=takes_a_part and is_for_whole_nodes(verdict.partition),
        billing=billing_of(cluster, verdict) if runs else verdict.totals.get("billing", 0),  # no cheap QOS in vain
        is_brief=runs and verdict.minutes < MINUTES,
        is_for_other_work=runs and gpus > 0 and not suits_the_tool(request.tool, verdict.partition),
    )


def _may_get_mig_slice(cluster: Cluster, resources: Resources, verdict: Verdict) -> bool:
    is_untyped = resources.gpu is not None and not resources.gpu.type
    return is_untyped and any(kind.identity.slice for kind in kinds_on(cluster, resources, verdict.capable))


def _off_by(verdict: Verdict) -> float:
    shortfalls = (short for cause in verdict.causes for short in cause.shortfalls[:1] if short.asked)
    return sum(1 - min(1, short.allowed / short.asked) for short in shortfalls)


def presented(choices: UserChoices, candidate: Candidate) -> Built:
    """The request as the user sees it. A partition that is left out stays in the verdict, as the expected one."""
    request = candidate.request.edited(dict.fromkeys(left_out(candidate.cluster, choices)))
    return in_users_terms(choices, Built(request if choices.as_written else in_usual_order(request), candidate.verdict))


def in_users_terms(choices: UserChoices, built: Built) -> Built:
    """Where the user named a size and no card, says which size a partition's missing card stands for."""
    if choices.kind or not choices.request.get("partition") or not (need := need_for(choices)):
        return built

    def with_size(cause: Cause) -> Cause:
        return cause._replace(message=f"for {vram_words(need)}, {cause.message}")

    causes = (with_size(cause) if cause.code == Code.NO_GPU_HERE else cause for cause in built.verdict.causes)
    return built._replace(verdict=built.verdict._replace(causes=tuple(causes)))


def in_usual_order(request: Request) -> Request:
    ordered = {name: request.options[name] for name in (*_ORDER, "job-name", *request.options) if name in request}
    return Request(ordered, request.program, request.tool)


def _gets_default_gpu(cluster: Cluster, choices: UserChoices, given: Request) -> bool:
    if choices.as_written or gpu_item(given) or any(name in given for name in GPU_OPTIONS if name != "gres"):
        return False
    # Options that count for each GPU are at fault only until the default GPU is added.
    plain = given.edited({"cpus-per-gpu": None, "mem-per-gpu": None})
    return not parse_resources(plain, cluster.config.release).faults


def _asks_for_any_gpu(request: Request) -> bool:
    asked = gpu_item(request)
    return bool(asked and asked.item.name == "gpu" and asked.item.count and not asked.item.type)


def _usable(cluster: Cluster, given: Request) -> list[GpuKind]:
    return usable_kinds(cluster, parse_resources(given, cluster.config.release).partitions)


def _kinds_to_try(cluster: Cluster, choices: UserChoices, given: Request) -> Sequence[GpuKind | None]:
    """The cards to try in turn; None leaves the choice to Slurm. Empty if no card has the VRAM that was asked for."""
    asked, need = gpu_item(given), need_for(choices)
    type, count = (asked.item.type, asked.item.count) if asked else (None, 0)
    if cluster.topology.has_undeclared_gpus and count and not choices.as_written:
        kinds = _undeclared_kinds(cluster, choices, given, type)
    elif choices.kind or need or (cluster.site.typed_gpus and not type and not choices.as_written):
        wants_whole = count > 1 or not need  # slices do not add up, so several GPUs mean whole ones
        kinds = _suitable_kinds(cluster, choices, given, type)
        kinds.sort(key=lambda kind: (wants_whole and not kind.is_whole, kind.identity.least_gb))
    elif needs_one_kind(choices) and asked and asked.item.name == "gpu":
        kinds = _suitable_kinds(cluster, choices, given, type)
    else:
        kinds = []
    if needs_one_kind(choices) and not need:
        kinds = [kind for kind in kinds if kind.is_whole] or kinds
    if not kinds and need.model and not need.vram and not any(kind.identity.sizes for kind in _usable(cluster, given)):
        return [None]  # the estimate rules out no card whose size is unknown
    return kinds if kinds or need else [None]


def _undeclared_kinds(cluster: Cluster, choices: UserChoices, given: Request, type: str | None) -> list[GpuKind]:
    """Where Slurm is told of no GPUs, a type can only be read as the name of a card."""
    card, suitable = read_name(type or "").card, filter(suits(choices), _usable(cluster, given))
    return [kind for kind in suitable if not type or (card and kind.identity.card == card)]


def _suitable_kinds(cluster: Cluster, choices: UserChoices, given: Request, type: str | None) -> list[GpuKind]:
    """The cards that suit the choices: those within the request's reach, or else any whose verdict says why."""
    topology, resources = cluster.topology, parse_resources(given, cluster.config.release)
    suitable = list(filter(suits(choices), topology.kinds))
    if not choices.kind:
        suitable = [kind for kind in suitable if kind.gres == "gpu" and type in (None, kind.type)]
    within = eligible_nodes(cluster, resources).nodes
    if resources.partitions:
        within &= topology.in_partition.get(resources.partitions[0]) or topology.everything
    usable = [kind for kind in _usable(cluster, given) if kind in suitable]
    return [kind for kind in usable if kind.nodes & within] or usable or (suitable if choices.kind else [])


def _on_any_kind(choices: UserChoices) -> UserChoices:
    assert choices.script_options
    return replace(choices, script_options=choices.script_options._replace(sweeps=()))


def _nodes_with_gpus(cluster: Cluster, resources: Resources, kind: GpuKind | None) -> NodeSet:
    """The nodes to size the defaults by. Where the request rules out all of them, its verdict will say so."""
    topology = cluster.topology
    nodes = kind.nodes if kind else topology.everything
    if resources.gpu and not kind:
        nodes = topology.having(resources.gpu.name, resources.gpu.type) or topology.having("gpu")
    return nodes & allowed_nodes(cluster, resources) or nodes


def _partitions_to_try(cluster: Cluster, tool: Tool, resources: Resources, nodes: NodeSet) -> list[Partition]:
    """The open partitions that have these nodes or may hide some; failing that a closed one, whose verdict says why."""
    shown = candidate_partitions(cluster, nodes, with_free_gpus(cluster, resources), tool, resources.minutes)
    others = [partition for partition in offered_partitions(cluster) if partition not in shown]
    asleep = [partition for partition in others if may_use_hidden(cluster, resources, partition)]
    members = cluster.topology.in_partition
    unhidden = (other for other in cluster.partitions.values() if other.name not in cluster.site.hidden_partitions)
    return shown + asleep or [closed for closed in unhidden if members[closed.name] & nodes][:1]


def _lacks_such_gpus(partition: Partition) -> Verdict:
    message = f"nothing shows that the nodes of {partition.name or 'the cluster'} have such GPUs"
    return Verdict("never", (Cause("never", Code.NO_GPU_HERE, message, ("partition",)),))


def _no_card_will_do(cluster: Cluster, choices: UserChoices, given: Request) -> Cause:
    usable = [kind for kind in _usable(cluster, given) if kind.gres == "gpu"]
    chosen = [kind for kind in usable if kind.key == choices.kind]
    if not choices.kind and (asked := gpu_item(given)) and asked.item.type:
        chosen = [kind for kind in usable if kind.type == asked.item.type]
    return unmet(need_for(choices), usable, chosen)
