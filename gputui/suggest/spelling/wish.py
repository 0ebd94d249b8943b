"""What the user wants, apart from how it is written, and how well a way of writing it serves that."""

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import NamedTuple

from gputui.cluster.state import Cluster
from gputui.gpus.kinds import GpuKind
from gputui.model.choices import UserChoices
from gputui.model.codes import Code
from gputui.model.format import listed
from gputui.model.request import Request
from gputui.model.site_answer import Lesson, SiteAnswer, Version
from gputui.suggest.defaults import suits
from gputui.suggest.filling import left_out
from gputui.suggest.gpu_choice import Suits, gpu_item, gpus_of
from gputui.suggest.loss import least_vram
from gputui.suggest.search import Built
from gputui.suggest.spelling.verdicts import at_best, ruled_out
from gputui.syntax.resources import parse_resources
from gputui.verdict.access import is_for_whole_nodes, is_only_for_shells, project_of
from gputui.verdict.layout import kinds_on
from gputui.verdict.result import Cause, Verdict

_LEAST_MEMORY = 8 * 1024  # for each GPU


class Flaw(NamedTuple):
    """What is wrong with the job of a request that the site takes."""

    worth: float  # the share that is left; 0 if it does not serve at all
    aspects: tuple[str, ...]  # where another spelling may do better


class Trial(NamedTuple):
    """A version, and what came of putting it to the site."""

    version: Version
    verdict: Verdict  # with the site's answer, if it gave one
    worth: float = 0  # of the job that it gets; 0 if that is of no use
    weak_aspects: tuple[str, ...] = ()  # where another version may mend a flaw of that job

    @property
    def request(self) -> Request:
        return self.version.request

    @property
    def refusal(self) -> SiteAnswer | None:
        answer = self.verdict.answer
        return answer if answer and not answer.accepts else None

    @property
    def is_good(self) -> bool:
        return self.worth > 0 and not self.weak_aspects


class Spelling(NamedTuple):
    """The outcome of asking the site about a wish."""

    first: Trial  # it keeps all that the user gave
    best: Trial  # one that the site takes, or else the one that got furthest
    why: str  # the site's words on what had to change
    lessons: list[Lesson]  # all that is known now, the latest first


class Wish:
    """What the user wants, apart from how it is written."""

    def __init__(
        self,
        cluster: Cluster,
        choices: UserChoices,
        built: Built,
        pinned: frozenset[str] = frozenset(),
        serves: Suits | None = None,
        partition: str = "",
    ) -> None:
        """`built` is what the choices come to by Slurm's tables. The `pinned` options cannot be left out.

        `serves` tells the cards that will do, and `partition` where it is meant to go, if the choices do not.
        """
        self.cluster, self.choices, self.request = cluster, choices, built.request
        self._serves, self.resources = serves, parse_resources(built.request, cluster.config.release)
        is_routed = not choices.as_written and not built.request.get("partition") and built.verdict.outcome != "never"
        self.partition = built.verdict.partition if is_routed else partition
        self._left_out = left_out(cluster, choices).union(cluster.site.forbidden) - built.request.options.keys()
        self._pinned, self.is_shell = pinned & built.request.options.keys(), built.request.tool != "sbatch"

    @cached_property
    def verdict(self) -> Verdict:
        return at_best(self.cluster, self.request, self.partition)

    @cached_property
    def kinds(self) -> list[GpuKind]:
        return kinds_on(self.cluster, self.resources, self.verdict.capable)

    @property
    def gpus(self) -> int:
        return gpus_of(self.resources)

    @property
    def plain(self) -> Version:
        return Version(self.request, self.verdict.partition)

    @property
    def can_run(self) -> bool:
        """Whether Slurm's tables let it run. If not, it needs a fix and no other spelling."""
        return self.verdict.outcome != "never" and self.verdict.partition in self.cluster.partitions

    def allows(self, request: Request) -> bool:
        """Whether a request has all the pinned options, and none that must be left out."""
        return self._pinned <= request.options.keys() and self._left_out.isdisjoint(request.options)

    def has_given(self, *options: str) -> bool:
        return any(self.choices.request.get(name) is not None for name in options)

    def is_served_by(self, kind: GpuKind) -> bool:
        """Whether this card will do. One that the user named stays, and a place that they named stands for its VRAM."""
        if self._serves:
            return self._serves(kind)
        asked = gpu_item(self.choices.request)
        if asked and asked.item.type and kind.type != asked.item.type and not self.cluster.topology.has_undeclared_gpus:
            return False
        names_place = self.has_given("partition", "constraint", "nodelist")
        is_smaller = names_place and kind.identity.least_gb < least_vram(self.kinds)
        return suits(self.choices)(kind) and not is_smaller and (kind.is_whole or kind in self.kinds)

    def flaws_of(self, verdict: Verdict) -> list[Flaw]:
        """How the job falls short of what Slurm's tables promised for the wish."""
        if verdict.outcome == "never" or not verdict.resources:
            options = {name for cause in verdict.causes for name in cause.options}
            return [Flaw(0, ("partition", "qos", *options & {"account"}))]
        promised, totals, flaws = self.verdict.totals, verdict.totals, []
        kinds = kinds_on(self.cluster, verdict.resources, verdict.capable)
        if (self.kinds and not kinds) or not all(map(self.is_served_by, kinds)):
            flaws.append(Flaw(0, ("type", "constraint", "partition")))
        gpus = promised.get("gres/gpu", 0)
        if totals.get("gres/gpu", 0) > max(gpus, gpus_of(verdict.resources)):
            flaws.append(Flaw(0.3, ("partition", "qos")))
        if totals.get("cpu", 0) < min(promised.get("cpu", 0), self.cluster.site.cpus_per_gpu[0] * gpus):
            flaws.append(Flaw(0.4, ("cpus",)))
        if verdict.outcome == "unknown" != self.verdict.outcome and not verdict.may_start:
            flaws.append(Flaw(0.4, ("qos", "account")))
        return flaws

    def appeal_of(self, request: Request, verdict: Verdict) -> float:
        """The share of its worth that a job keeps, after the drawbacks that are not worth another question."""
        before, tool = self.verdict, request.tool
        kinds = kinds_on(self.cluster, verdict.resources or self.resources, verdict.capable)
        is_misplaced, was_misplaced = (is_only_for_shells(tool, one.partition, one.qos) for one in (verdict, before))
        drawbacks = (
            (0.5, verdict.preemptable > before.preemptable),
            (0.5, any(kind.is_whole for kind in self.kinds) > any(kind.is_whole for kind in kinds)),
            (0.5, is_misplaced > was_misplaced),
            (0.6, verdict.outcome_rank > before.outcome_rank),
            (0.6, verdict.totals.get("mem", 0) < min(before.totals.get("mem", 0), _LEAST_MEMORY * self.gpus)),
            (0.7, is_for_whole_nodes(verdict.partition) > is_for_whole_nodes(before.partition)),
            (0.7, project_of(verdict.account) != project_of(before.account)),
            (0.85, "partition" in request and "partition" in dict(verdict.rewritten)),  # it names one in vain
        )
        return prod(factor for factor, applies in drawbacks if applies)

    def holding_to_its_card(self, verdict: Verdict) -> Verdict:
        """Rules out a job that the site would put on a card which the user does not want."""
        kinds = kinds_on(self.cluster, verdict.resources or self.resources, verdict.capable)
        if wrong := [kind.name for kind in kinds if not suits(self.choices)(kind)]:
            message = f"the site would run it on {listed(wrong, 'or', 3)}, however it is written"
            return ruled_out(verdict, Cause("never", Code.VRAM_TOO_SMALL, message))
        return verdict


Spell = Callable[[Wish], Spelling]
