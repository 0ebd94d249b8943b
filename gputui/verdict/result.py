"""What a verdict is made of."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from gputui.cluster.nodeset import NodeSet, union
from gputui.model.codes import Code
from gputui.model.findings import Message, Said, old
from gputui.model.node import Hardware
from gputui.model.site_answer import SiteAnswer
from gputui.syntax.resources import Resources

Outcome = Literal["starts", "waits", "unknown", "never"]
BEST_FIRST: tuple[Outcome, ...] = ("starts", "waits", "unknown", "never")
_WEAKEST_FIRST: tuple[Outcome, ...] = ("starts", "unknown", "waits", "never")
DEPENDS_ON_NODE_CHOICE = Said("depends-on-node-choice")


class Shortfall(NamedTuple):
    """By how much a request is off. `resource` is a TRES name, "time" or "tasks"."""

    resource: str
    asked: int
    allowed: int


class Cause(NamedTuple):
    outcome: Outcome
    code: Code
    message: Message
    options: tuple[str, ...] = ()  # those at fault, likeliest first
    shortfalls: tuple[Shortfall, ...] = ()  # each is one way out
    until: float | None = None  # a moment that is fixed: --begin, or the start of its reservation
    refused: bool = False  # at submission, instead of being left pending
    after: tuple[str, ...] = ()  # what is still to be met of its --dependency
    is_open_ended: bool = False  # a person decides when it ends, or a budget does: there is no forecast
    has_room: bool = False  # all is free for it, and only a hidden queue could stand in its way
    is_own_limit: bool = False  # a limit that counts this user's jobs alone


def refusal(code: Code, fact: Message, *options: str, shortfalls: tuple[Shortfall, ...] = ()) -> Cause:
    return Cause("never", code, fact, options, shortfalls, refused=True)


def uncertainty(fact: Message, *options: str) -> Cause:
    return Cause("unknown", Code.HIDDEN, fact, options)


class AllocatedGres(NamedTuple):
    name: str
    type: str | None
    number: int

    @property
    def resource(self) -> str:
        return f"gres/{self.name}" + (f":{self.type}" if self.type else "")


class NodeAllocation(NamedTuple):
    """What a job is given on one node."""

    cpus: int
    memory: int
    gres: tuple[AllocatedGres, ...]
    tasks: int
    asked_cpus: int
    needs_cpus: int  # must be free, even where fewer are given
    needs_memory: int

    @property
    def gpus(self) -> int:
        return sum(count for name, _, count in self.gres if name == "gpu")


class NodeGroup(NamedTuple):
    """Alike nodes, and what each gives."""

    hardware: Hardware
    nodes: NodeSet
    allocation: NodeAllocation


def nodes_of(groups: Iterable[NodeGroup]) -> NodeSet:
    return union(group.nodes for group in groups)


class Fit(NamedTuple):
    partition: str
    hardware: Hardware
    allocation: NodeAllocation
    nodes: NodeSet
    free_now: NodeSet


class Misfit(NamedTuple):
    hardware: Hardware
    nodes: NodeSet
    short: tuple[Shortfall, ...]


class Verdict(NamedTuple):
    outcome: Outcome
    causes: tuple[Cause, ...] = ()
    fits: tuple[Fit, ...] = ()
    misfits: tuple[Misfit, ...] = ()
    barred: tuple[NodeGroup, ...] = ()  # large enough, but ruled out otherwise
    partition: str = ""
    account: str = ""
    qos: str = ""
    minutes: int = 0
    totals: dict[str, int] = {}  # noqa: RUF012 (never changed)
    doubts: tuple[Message, ...] = ()  # what could overturn it
    notes: tuple[Message, ...] = ()  # what happens first: a boot, a preemption
    preemptable: bool = False
    resources: Resources | None = None  # the request as `judge` parsed it
    answer: SiteAnswer | None = None  # of the submit plugins, where they were asked
    rewritten: tuple[tuple[str, str | None], ...] = ()  # the options that they are taken to set or remove
    # For the forecast:
    job_priority: float = 0  # the request's own part of its priority
    chances: tuple["Verdict", ...] = ()  # the verdict in each partition that could take it
    reservation: str = ""
    queued_as: str = ""

    @property
    def capable(self) -> NodeSet:
        return union(fit.nodes for fit in self.fits)

    @property
    def is_taken_by_site(self) -> bool:
        return bool(self.answer and self.answer.accepts)

    @property
    def is_refused_by_site(self) -> bool:
        return any(cause.code == Code.SITE_REFUSES for cause in self.causes)

    @property
    def may_start(self) -> bool:
        return bool(self.causes) and all(cause.has_room for cause in self.causes)

    @property
    def merit(self) -> float:  # INTERIM: use job_priority
        return self.job_priority

    @property
    def prospect(self) -> float:  # INTERIM: use outcome_rank
        return self.outcome_rank

    @property
    def outcome_rank(self) -> float:
        """Lower is better. Room that may be promised to someone beats a certain wait."""
        return 0.5 if self.may_start else BEST_FIRST.index(self.outcome)

    @property
    def until(self) -> float | None:
        ends = [cause.until for cause in self.causes]
        return None if None in ends else max(filter(None, ends), default=None)


def concluded(causes: list[Cause]) -> Verdict:
    """The worst cause decides, and only its like are worth telling: first those that no job's end will cure."""
    outcome: Outcome = max((cause.outcome for cause in causes), key=_WEAKEST_FIRST.index, default="starts")
    alike = (cause for cause in causes if cause.outcome == outcome)
    return Verdict(outcome, tuple(sorted(alike, key=lambda cause: not cause.is_open_ended)))


class OfKind(NamedTuple):  # INTERIM: stands for a `fact`
    kind: str
    flag: str = ""

    def made(self, message: Message) -> bool:
        return old(message).kind == self.kind and bool(not self.flag or old(message).values[self.flag])
