"""The verdict on one request in one partition."""

import re
from collections.abc import Iterator

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Message, fact
from gputui.model.node import GPU_GRES
from gputui.model.request import Request
from gputui.syntax.resources import Resources
from gputui.verdict.access import account_and_qos_in
from gputui.verdict.allocation import may_miscount_cores
from gputui.verdict.availability import StartAttempt, StartCheck, start_now
from gputui.verdict.breaches import Counted, LimitCheck
from gputui.verdict.effective import effective_in, too_few_in_a_list, too_long
from gputui.verdict.eligible import EligibleNodes, allowing_for_hidden, nodes_under
from gputui.verdict.limits import limits_of
from gputui.verdict.no_fit import why_unplaced
from gputui.verdict.placement import Placement, empty, even_share, may_miscount_gpus, place, survey
from gputui.verdict.preemption import is_preemptable
from gputui.verdict.priority import job_priority, least_user_priority
from gputui.verdict.queue_position import QueuePosition, bookings_for, position_in_queue
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Cause, Fit, Verdict, concluded, nodes_of
from gputui.verdict.stalled import Stall, stall_beside

_DEFAULT_NICE = 100  # of --nice without a value


@fact
def gpu_counter_is_closed(gres: str) -> str:
    return f"the site may count these GPUs as {gres}, of which your limit is 0"


@fact
def _room_is_not_given(stall: Message) -> str:
    return f"there is room for it, but {stall}"


class PartitionCheck:
    """A request as one partition sees it: with its account, its defaults and its limits."""

    def __init__(
        self,
        cluster: Cluster,
        request: Request,
        resources: Resources,
        eligible: EligibleNodes,
        partition: Partition,
        queued_as: str,
    ) -> None:
        self.cluster, self.request, self.eligible = cluster, request, eligible
        self.partition, self.queued_as = partition, queued_as
        account_qos = account_and_qos_in(cluster, partition, request.get("account"), request.get("qos"))
        effective, oversized = effective_in(cluster, request, resources, partition, account_qos)
        self.members, of_reservation = nodes_under(cluster, request.get("reservation"), partition, account_qos.account)
        self.causes = [*account_qos.causes, *oversized]
        if partition.state == "DOWN":
            message = f"the partition {partition.name} is down, until an administrator brings it back"
            self.causes.append(Cause("waits", Code.NODES_OUT, message, ("partition",), is_open_ended=True))
        self.causes += of_reservation
        limits = limits_of(cluster, account_qos)
        if queued_as:
            limits = [limit for limit in limits if limit.rule.measure != "submitted"]
        if resources.max_nodes:  # of a range of nodes, it takes no more than its limits allow
            rules = (limit.rule for limit in limits)
            allowed = [rule.value for rule in rules if rule.measure == "amount" and rule.resource == "node"]
            effective = effective._replace(max_nodes=max(effective.min_nodes, min([effective.max_nodes, *allowed])))
        self.account_qos, self.effective = account_qos, effective
        self.limits = LimitCheck(cluster, effective, account_qos, limits)

    def verdict(self, listed: list[Partition]) -> Verdict:
        """Places the job on the empty cluster, then on the present one. `listed` are all of its partitions."""
        cluster, effective, eligible, partition = self.cluster, self.effective, self.eligible, self.partition
        resources, account_qos, causes = effective.resources, self.account_qos, [*self.causes]
        if len(resources.partitions) > 1:
            causes += too_few_in_a_list(resources, partition, account_qos, listed)
        capable = place(cluster, effective, eligible, self.members, empty)
        count = capable.node_count if capable else effective.min_nodes
        groups, misfits = survey(cluster, effective, self.members & eligible.nodes, even_share(effective, count))
        counted, now, fits = Counted({}, resources.minutes, []), StartCheck(None), []
        doubts = [*self._doubts_about_the_host()]
        if capable is None:
            causes += too_long(cluster, resources, resources.minutes, partition, account_qos)
            if not eligible.causes:
                causes += why_unplaced(cluster, self.request, effective, eligible, groups, misfits)
        else:
            counted = self.limits.counted_on(capable.chosen)
            if all(cause.outcome != "never" for cause in causes):
                now = start_now(self._attempt(counted.minutes), capable)
            if now.placement:
                counted = self._counted_now(now.placement, counted)
            causes += [*counted.breaches, *now.causes]
            fits = self._fits(capable, now.placement)
            doubts += self._doubts_about_the_nodes(capable, now.placement, fits)
            if now.placement and not causes and (stall := self._stall_beside(now.placement)):
                if stall.is_general:
                    causes.append(Cause("unknown", Code.HIDDEN, _room_is_not_given(stall.message), has_room=True))
                else:
                    doubts.insert(0, stall.message)
        found = concluded(allowing_for_hidden(cluster, resources, [partition], causes))
        return Verdict(
            found.outcome,
            found.causes,
            fits=tuple(fits),
            misfits=tuple(misfits),
            barred=tuple(groups) if found.outcome == "never" else (),
            partition=partition.name,
            account=account_qos.account,
            qos=account_qos.qos,
            minutes=counted.minutes,
            totals=counted.totals,
            job_priority=self._job_priority(counted.minutes),
            notes=now.notes,
            doubts=tuple(doubts),
            preemptable=is_preemptable(cluster, partition, account_qos.qos),
        )

    def _fits(self, capable: Placement, now: Placement | None) -> list[Fit]:
        """The nodes on which the job could run within its limits, and which of them are free."""
        name, required, single = self.partition.name, self.eligible.required, capable.node_count == 1
        differs_now = now and (now.node_count == 1) != single
        free = nodes_of(now.candidates) if now and not differs_now else 0
        fits = []
        for group in capable.candidates:
            nodes = group.nodes & required if single and required else group.nodes
            if nodes and not (single and self.limits.rules_out(group)):
                fits.append(Fit(name, group.hardware, group.allocation, nodes, nodes & free))
        if now and differs_now:  # no one node has room, so it spreads
            fits += [Fit(name, hardware, allocation, nodes, nodes) for hardware, nodes, allocation in now.chosen]
        return fits

    def _stall_beside(self, now: Placement) -> Stall | None:
        if self.request.get("reservation"):
            return None
        free, wants_gpus = nodes_of(now.candidates), bool(self.effective.resources.gres)
        return stall_beside(self.cluster, self.partition.name, free, wants_gpus=wants_gpus, own_job=self.queued_as)

    def _doubts_about_the_host(self) -> Iterator[Message]:
        user, partition = self.cluster.user, self.partition
        if user and not partition.submit_hosts.admits(user.host):
            yield f"{partition.name} takes jobs only from certain hosts, and {user.host} is not listed"

    def _doubts_about_the_nodes(self, capable: Placement, now: Placement | None, fits: list[Fit]) -> Iterator[Message]:
        effective, count = self.effective, capable.node_count
        slurm_picks = count == 1 and not self.eligible.required
        if slurm_picks and self._depends_on_node_choice(now or capable, fits):
            yield DEPENDS_ON_NODE_CHOICE
        if fits and self.cluster.config.submit_plugins:
            yield from self._closed_counters(fits)
        miscounted = [may_miscount_cores(effective, fit.hardware, fit.allocation) for fit in fits]
        if any(miscounted) and (count > 1 or all(miscounted)):
            yield (
                f"this Slurm release may refuse GPU tasks of {effective.cpus_per_task} CPUs, which share a core; "
                "--mem avoids that"
            )
        if now and may_miscount_gpus(self.cluster, effective, self.members & self.eligible.nodes, now):
            yield (
                "this Slurm release may hold --gpus on one node while other nodes have fewer free; "
                "--gpus-per-node avoids that"
            )

    def _depends_on_node_choice(self, placement: Placement, fits: list[Fit]) -> bool:
        """Whether Slurm has both kinds to choose from: nodes on which the job keeps its limits, and others."""
        weight = placement.chosen[0].hardware.weight
        choices = nodes_of(group for group in placement.candidates if group.hardware.weight == weight)
        allowed = union(fit.nodes for fit in fits)
        for limit in self.limits.binding:
            if limit.nodes and limit.used >= limit.rule.value:
                allowed &= limit.nodes
        return bool(choices & allowed and choices & ~allowed)

    def _closed_counters(self, fits: list[Fit]) -> Iterator[Message]:
        """Doubts about limits of 0 on a GRES that the nodes have once for each GPU: a plugin may add it to the job."""
        for rule in (limit.rule for limit in self.limits.binding):
            name = rule.resource.removeprefix("gres/")
            is_closed = rule.measure == "amount" and not rule.value and name not in GPU_GRES
            if is_closed and all(fit.hardware.count(name) == fit.hardware.count("gpu") > 0 for fit in fits):
                yield gpu_counter_is_closed(name)

    def _counted_now(self, placement: Placement, when_empty: Counted) -> Counted:
        """The job against its limits on the nodes that are free now."""
        totals, minutes, breaches = self.limits.counted_on(placement.chosen)
        lasting = [cause for cause in when_empty.breaches if cause.outcome == "never"]
        if not lasting:  # it may break a limit on the nodes that are free, but would not on others
            breaches = [cause if cause.refused else cause._replace(outcome="waits") for cause in breaches]
        elif breaches:
            breaches = lasting
        return Counted(totals, minutes, breaches)

    def _attempt(self, minutes: int) -> StartAttempt:
        cluster, effective, reservation = self.cluster, self.effective, self.request.get("reservation")
        in_queue = position_in_queue(cluster, self.partition, self._least_priority(minutes), self.queued_as)
        if reservation:  # its jobs go before all others
            in_queue = QueuePosition((), 0, False)
        bookings = bookings_for(cluster, in_queue.ahead, self.account_qos.account, reservation)
        favoured = union(limit.nodes for limit in self.limits.binding)  # nodes that count against a node limit already
        qos, shortest = self.account_qos.qos, effective.resources.min_minutes or minutes
        return StartAttempt(
            cluster,
            effective,
            self.eligible,
            self.members,
            qos,
            shortest,
            bookings,
            in_queue,
            favoured,
            bool(reservation),
        )

    def _job_priority(self, minutes: int) -> float:
        """The request's own part of its priority, with --nice."""
        nice = self.request.get("nice")
        points = job_priority(self.cluster, self.partition, self.account_qos.qos, self.limits.submitted, minutes)
        if nice is None:
            return points
        return points - (int(nice) if re.fullmatch(r"[-+]?[0-9]{1,10}", nice) else _DEFAULT_NICE)

    def _least_priority(self, minutes: int) -> float | None:
        """The least priority that Slurm would give the job. None if the queue's or the user's part is hidden."""
        own = least_user_priority(self.cluster, self.account_qos.association)
        if own is None or not self.cluster.shows_priorities:
            return None
        return max(1, own + self._job_priority(minutes))
