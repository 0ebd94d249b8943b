"""Which of the requests that the builder could make is the best."""

from typing import NamedTuple

from gputui.cluster.nodeset import positions, union
from gputui.cluster.state import Cluster
from gputui.lint.site_rules import broken_amounts, broken_options
from gputui.model.request import Request
from gputui.suggest.filling import MINUTES
from gputui.syntax.resources import Resources, parse_resources
from gputui.verdict.doubts import gpu_counter_is_closed
from gputui.verdict.layout import kinds_on
from gputui.verdict.purposes import is_for_whole_nodes, is_only_for_shells, suits_the_tool
from gputui.verdict.quotas import jobs_allowed
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Verdict


class Rank(NamedTuple):
    """Lower is better, and an earlier field outweighs all later ones."""

    never_starts: bool
    broken_site_rules: int  # to keep them and wait is better than to break them and start
    several_mig_slices: bool  # so is waiting for whole cards, since slices cannot work together
    leaves_default_partition: bool  # the site's
    may_be_closed: bool  # by a limit that only the site's plugin applies
    is_only_for_shells: bool  # the partition or the QOS, by its name, where this is a batch job
    prospect: float
    may_get_mig_slice: bool
    cuts_default_time: bool  # the site's
    tasks_left_waiting: int  # of an array that starts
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
            self.leaves_default_partition,
            self.may_be_closed,
            self.is_only_for_shells,
            self.prospect,
            self.may_get_mig_slice,
            self.cuts_default_time,
        )


def rank_of(cluster: Cluster, request: Request, verdict: Verdict) -> Rank:
    resources = parse_resources(request, cluster.config.release)
    partition = cluster.partitions.get(verdict.partition)
    untyped = resources.gpu is not None and not resources.gpu.type
    sliced = untyped and any(kind.identity.slice for kind in kinds_on(cluster, resources, verdict.capable))
    never, gpus = verdict.outcome == "never", verdict.totals.get("gres/gpu", 0)
    obstacles = verdict.causes if never else ()
    shortfalls = [short for cause in obstacles for short in cause.shortfalls[:1] if short.asked]
    takes_a_part = any(fit.allocation.gpus < fit.hardware.count("gpu") for fit in verdict.fits)
    return Rank(
        never_starts=never,
        broken_site_rules=broken_site_rules(cluster, request, verdict),
        several_mig_slices=sliced and gpus > 1,
        leaves_default_partition=not never and cluster.site.default_partition not in ("", verdict.partition),
        may_be_closed=any(map(gpu_counter_is_closed.made, verdict.doubts)),
        is_only_for_shells=not never and is_only_for_shells(request.tool, verdict.partition, verdict.qos),
        prospect=verdict.prospect,
        may_get_mig_slice=sliced,
        cuts_default_time=not never and verdict.minutes < (cluster.site.default_time or 0),
        tasks_left_waiting=_tasks_left_waiting(cluster, resources, verdict),
        obstacles=len(obstacles),
        off_by=sum(1 - min(1, short.allowed / short.asked) for short in shortfalls),
        depends_on_node_choice=DEPENDS_ON_NODE_CHOICE in verdict.doubts,
        preemptable=verdict.preemptable,
        boots_or_preempts=bool(verdict.notes),
        hidden_partition=bool(partition and partition.hidden),
        gpus=gpus,
        starves_gpus=not never and verdict.totals.get("cpu", 0) < cluster.site.cpus_per_gpu[0] * gpus,
        misuses_whole_nodes=takes_a_part and is_for_whole_nodes(verdict.partition),
        billing=billing_of(cluster, verdict),
        is_brief=not never and verdict.minutes < MINUTES,
        is_for_other_work=not never and gpus > 0 and not suits_the_tool(request.tool, verdict.partition),
    )


def _tasks_left_waiting(cluster: Cluster, resources: Resources, verdict: Verdict) -> int:
    """Roughly, by the limits and the free GPUs."""
    tasks, gpu = resources.array.tasks, resources.gpu
    if tasks < 2 or not gpu or verdict.outcome != "starts":
        return 0
    nodes = positions(union(fit.free_now for fit in verdict.fits))
    free = sum(cluster.nodes[at].free(gpu.name, gpu.type) or 0 for at in nodes)
    with_room = free // max(1, verdict.totals.get(f"gres/{gpu.name}", 1))
    return tasks - int(min(tasks, with_room, jobs_allowed(cluster, verdict)))


def broken_site_rules(cluster: Cluster, request: Request, verdict: Verdict) -> int:
    resources = verdict.resources or parse_resources(request, cluster.config.release)
    return len([*broken_options(cluster.site, request, resources), *broken_amounts(cluster, resources, verdict)])


def billing_of(cluster: Cluster, verdict: Verdict) -> float:
    qos = (cluster.accounting.qos or {}).get(verdict.qos)
    return verdict.totals.get("billing", 0) * (qos.usage_factor if qos else 1)
