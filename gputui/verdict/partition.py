"""One request in one partition."""

import re

from gputui.cluster.nodeset import union
from gputui.cluster.state import Cluster
from gputui.model.cluster import Partition
from gputui.model.codes import Code
from gputui.model.findings import Message, Said
from gputui.model.node import GPU_GRES
from gputui.model.request import Request
from gputui.syntax.resources import Resources
from gputui.verdict.access import account_and_qos_in
from gputui.verdict.allocation import may_miscount_cores
from gputui.verdict.availability import Attempt, StartCheck, start_now
from gputui.verdict.breaches import Counted, LimitCheck
from gputui.verdict.claims import blocks_for
from gputui.verdict.effective import effective_in, too_few_in_a_list, too_long
from gputui.verdict.eligible import EligibleNodes
from gputui.verdict.fits import depends_on_node_choice, fits_of
from gputui.verdict.hidden_nodes import allowing_for_hidden
from gputui.verdict.limits import limits_of
from gputui.verdict.place import Place, place_in_queue
from gputui.verdict.placement import Placement, empty, even_share, may_miscount_gpus, place, survey
from gputui.verdict.preemption import is_preemptable
from gputui.verdict.priority import merit, sure_standing
from gputui.verdict.reservations import nodes_under
from gputui.verdict.result import DEPENDS_ON_NODE_CHOICE, Cause, Fit, Verdict, concluded
from gputui.verdict.shortfall import why_unplaced

_DEFAULT_NICE = 100  # of --nice without a value


class PartitionCheck:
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
        self.account_qos = account_qos = account_and_qos_in(
            cluster, partition, request.get("account"), request.get("qos")
        )
        effective, oversized = effective_in(cluster, request, resources, partition, account_qos)
        self.members, unreserved = nodes_under(cluster, request.get("reservation"), partition, account_qos.account)
        self.causes = [*account_qos.causes, *oversized]
        if partition.state == "DOWN":
            fact = Said("partition-down", name=partition.name)
            self.causes.append(Cause("waits", Code.NODES_OUT, fact, ("partition",), is_open_ended=True))
        self.causes += unreserved
        limits = limits_of(cluster, account_qos)
        if queued_as:
            limits = [limit for limit in limits if limit.rule.measure != "submitted"]
        if resources.max_nodes:  # of a range of nodes, it takes no more than its limits allow
            rules = (limit.rule for limit in limits)
            allowed = [rule.value for rule in rules if rule.measure == "amount" and rule.resource == "node"]
            effective = effective._replace(max_nodes=max(effective.min_nodes, min([effective.max_nodes, *allowed])))
        self.effective, self.limits = effective, LimitCheck(cluster, effective, account_qos, limits)

    def verdict(self, listed: list[Partition]) -> Verdict:
        """`listed` are all the partitions that the job is sent to."""
        cluster, effective, eligible, partition = self.cluster, self.effective, self.eligible, self.partition
        resources, account_qos, causes = effective.resources, self.account_qos, [*self.causes]
        if len(resources.partitions) > 1:
            causes += too_few_in_a_list(resources, partition, account_qos, listed)
        capable = place(cluster, effective, eligible, self.members, empty)
        count = capable.node_count if capable else effective.min_nodes
        groups, misfits = survey(cluster, effective, self.members & eligible.nodes, even_share(effective, count))
        counted, now, fits = Counted({}, resources.minutes, []), StartCheck(None), []
        doubts: list[Message] = []
        if cluster.user and not partition.submit_hosts.admits(cluster.user.host):
            doubts.append(Said("submit-host-unlisted", partition=partition.name, host=cluster.user.host))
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
            fits = fits_of(partition.name, capable, now.placement, eligible.required, self.limits)
            slurm_picks = count == 1 and not eligible.required
            if slurm_picks and depends_on_node_choice(now.placement or capable, fits, self.limits):
                doubts.append(DEPENDS_ON_NODE_CHOICE)
            doubts += self._closed_counters(fits)
            miscounted = [may_miscount_cores(effective, fit.hardware, fit.allocation) for fit in fits]
            if any(miscounted) and (count > 1 or all(miscounted)):
                doubts.append(Said("tasks-share-cores", cpus=effective.cpus_per_task))
            if now.placement and may_miscount_gpus(cluster, effective, self.members & eligible.nodes, now.placement):
                doubts.append(Said("gpus-miscounted"))
        found = concluded(allowing_for_hidden(cluster, resources, [partition], causes))
        return found._replace(
            fits=tuple(fits),
            misfits=tuple(misfits),
            barred=tuple(groups) if found.outcome == "never" else (),
            partition=partition.name,
            account=account_qos.account,
            qos=account_qos.qos,
            minutes=counted.minutes,
            totals=counted.totals,
            job_priority=self._merit(counted.minutes),
            notes=now.notes,
            doubts=tuple(doubts),
            preemptable=is_preemptable(cluster, partition, account_qos.qos),
        )

    def _closed_counters(self, fits: list[Fit]) -> list[Message]:
        """A plugin may count each GPU as a second GRES of its node, so that a limit of 0 on that closes the node."""
        rules = (limit.rule for limit in self.limits.binding if self.cluster.config.submit_plugins)
        names = (rule.resource.removeprefix("gres/") for rule in rules if rule.measure == "amount" and not rule.value)
        return [
            Said("counter-is-closed", gres=name)
            for name in names
            if fits
            and name not in GPU_GRES
            and all(fit.hardware.count(name) == fit.hardware.count("gpu") > 0 for fit in fits)
        ]

    def _counted_now(self, placement: Placement, when_empty: Counted) -> Counted:
        totals, minutes, breaches = self.limits.counted_on(placement.chosen)
        lasting = [cause for cause in when_empty.breaches if cause.outcome == "never"]
        if not lasting:  # it may break a limit on the nodes that are free, but would not on others
            breaches = [cause if cause.refused else cause._replace(outcome="waits") for cause in breaches]
        elif breaches:
            breaches = lasting
        return Counted(totals, minutes, breaches)

    def _attempt(self, minutes: int) -> Attempt:
        cluster, effective, reservation = self.cluster, self.effective, self.request.get("reservation")
        in_queue = place_in_queue(cluster, self.partition, self._priority(minutes), self.queued_as)
        if reservation:  # its jobs go before all others
            in_queue = Place((), 0, False)
        blocks = blocks_for(cluster, in_queue.ahead, self.account_qos.account, reservation)
        favoured = union(limit.nodes for limit in self.limits.binding)  # nodes that count against a node limit already
        qos, shortest = self.account_qos.qos, effective.resources.min_minutes or minutes
        return Attempt(
            cluster,
            effective,
            self.eligible,
            self.members,
            qos,
            shortest,
            blocks,
            in_queue,
            favoured,
            bool(reservation),
        )

    def _merit(self, minutes: int) -> float:
        nice = self.request.get("nice")
        points = merit(self.cluster, self.partition, self.account_qos.qos, self.limits.submitted, minutes)
        if nice is None:
            return points
        return points - (int(nice) if re.fullmatch(r"[-+]?[0-9]{1,10}", nice) else _DEFAULT_NICE)

    def _priority(self, minutes: int) -> float | None:
        """The least that the job would get. None where the queue's are not known, or this user's part in it."""
        own = sure_standing(self.cluster, self.account_qos.association)
        if own is None or not self.cluster.rivals or self.cluster.rivals[0].priority is None:
            return None
        return max(1, own + self._merit(minutes))
